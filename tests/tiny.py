"""Small facets, models and data sets for the tests."""

import json
import os
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers

from modeling_prism import Facet, PrismForSequenceClassification, PrismForTokenClassification, PrismTokenizer
from modeling_prism.cli import main
from modeling_prism.core.words import NgramSplitter, TokenizerSplitter
from modeling_prism.files.tables import PieceTable, Table

PEOPLE = ["Ana", "Omar", "Li", "Maria", "Ken"]
PLACES = ["Oslo", "Cairo", "Lima", "Rome"]
OTHERS = ["flew", "to", "met", "in", "the", "and", "likes", "hates", ".", "Apple", "brca1", "00", "New"]
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
TEXTS = [
    "Ana flew to Oslo .",
    "",
    "APPLE met Zzyzx in BRCA1 , 42 times",
    "Omar",
    "naïve 東京 [PAD] [UNK] 🙂 don't",
    "the the the Ana and Li and Ken and Maria met in New Rome and flew to Lima",
]
SMALL = {"embedding_dim": 12, "hidden_size": 16, "classifier_hidden_size": 8}
PLAIN = {"crf": False, "classifier_head": "hidden", "dropout": 0.3, "facet_dropout": 0.0}


def vectors(rows, dim, seed):
    return np.random.default_rng(seed).normal(0.3, 1, (rows, dim)).astype(np.float32)


def word_facet(name="words", words=(*PEOPLE, *PLACES, *OTHERS), dim=12, seed=0):
    return Facet.from_vectors(name, words, vectors(len(words), dim, seed))


def piece_facet(name="pieces", dim=20, seed=1):
    letters = [chr(code) for code in range(33, 127)]
    pieces = ["[UNK]", *letters, *(f"##{letter}" for letter in letters), "Ana", "Os", "##lo", "the"]
    backend = Tokenizer(models.WordPiece({piece: row for row, piece in enumerate(pieces)}, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    splitter = TokenizerSplitter(tokenizer=json.loads(backend.to_str()))
    return Facet(name, piece_tables=[PieceTable(splitter, Table(vectors(len(pieces), dim, seed)))])


def ngram_facet(name="ngrams", dim=12, seed=2):
    splitter = NgramSplitter(words=["the", "Oslo", "flew"], min_n=2, max_n=3, buckets=500)
    return Facet(name, piece_tables=[PieceTable(splitter, Table(vectors(splitter.size, dim, seed)))])


def facets():
    """Words, wider pieces, and narrower words that partly overlap with the first."""
    return [word_facet(), piece_facet(), word_facet("narrow", ["ana", "to", "Oslo", "otter", "times"], dim=5, seed=3)]


def build(kind="tagging", given=None, **settings):
    """A model in evaluation mode whose every weight has been moved off its start, and its tokenizer."""
    given = facets() if given is None else given
    tokenizer = PrismTokenizer.from_facets(given)
    torch.manual_seed(0)
    model_class = PrismForTokenClassification if kind == "tagging" else PrismForSequenceClassification
    labels = TAGS if kind == "tagging" else ["a", "b", "c"]
    settings = {"id2label": dict(enumerate(labels)), **SMALL, **PLAIN, **settings}
    model = model_class.from_facets(given, tokenizer, **{"text_pair": True} if kind == "pair" else {}, **settings)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if not name.endswith("matrices"):
                parameter.add_(torch.randn_like(parameter) * 0.2)
    return model.eval(), tokenizer


def save(folder, kind="tagging", given=None, collapse=True, **settings):
    model, tokenizer = build(kind, given, **settings)
    (model.collapse() if collapse else model).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def logits(model, tokenizer, texts=TEXTS, pairs=None):
    """By torch: without a gradient, a collapsed model would ask the native engine."""
    with torch.enable_grad():
        return model(**tokenizer(texts, pairs, padding=True, return_tensors="pt")).logits.detach()


def sentences(count, seed=0):
    """(words, tags) pairs that a tagger can learn."""
    rng, found = random.Random(seed), []
    for _ in range(count):
        person, place = rng.sample(PEOPLE, rng.randint(1, 2)), ["New"] * rng.randint(0, 1) + [rng.choice(PLACES)]
        middle = rng.choices(OTHERS[:6], k=rng.randint(1, 4))
        tags = ["B-PER", "I-PER"][: len(person)] + ["O"] * len(middle) + ["B-LOC", "I-LOC"][: len(place)] + ["O"]
        found.append(([*person, *middle, *place, "."], tags))
    return found


def write_conll(path, count=60, seed=0):
    blocks = ("".join(f"{word} {tag}\n" for word, tag in zip(*each, strict=True)) for each in sentences(count, seed))
    path.write_text("\n".join(blocks))
    return path


def write_csv(path, count=80, seed=0, pairs=False):
    """The label is the verb, or for pairs whether the second text has the same."""
    rng, lines = random.Random(seed), ["text,text_pair,label" if pairs else "text,label"]
    for _ in range(count):
        verbs = rng.choices(["likes", "hates"], k=2)
        first, second = (f"{rng.choice(PEOPLE)} {verb} {rng.choice(PLACES)}" for verb in verbs)
        lines.append(
            f"{first},{second},{'same' if len(set(verbs)) == 1 else 'other'}" if pairs else f"{first},{verbs[0]}"
        )
    path.write_text("\n".join(lines) + "\n")
    return path


def prism(*words):
    """Run a command in this process, and return its exit status."""
    try:
        return main([str(word) for word in words])
    except SystemExit as stop:
        return stop.code


def python(*words, stdin="", env=None, cwd=None, executable=sys.executable):
    """Run a new interpreter, and return its standard output."""
    command = [executable, *map(str, words)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, env=os.environ | (env or {}), cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


def flags(keywords):
    """The keywords of `train` as the flags of `prism train`."""
    pairs = ((f"--{name}", *(value if isinstance(value, list) else [value])) for name, value in keywords.items())
    return [word for pair in pairs for word in pair]


def roughly(expected):
    """Predictions that compare equal to others whose scores differ only by rounding."""
    if isinstance(expected, dict):
        return {key: roughly(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return list(map(roughly, expected))
    return pytest.approx(expected, abs=1e-4) if isinstance(expected, float) else expected
