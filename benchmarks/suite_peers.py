"""What a user would train on the suite instead of a prism, each with its usual settings, on the same training data.

`load` does what is done only once, such as imports and downloads, and returns a `fit`, which returns a `predict`.
"""

import random
import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SPACY_EPOCHS = 20
PENALTIES = (1, 10, 100, 1000)  # inverse strengths of a logistic regression's, chosen by cross-validation

Predict = Callable[[list[str]], list[Any]]


def fit_spacy(texts: list[Any]) -> Predict:
    """The entity recogniser of a blank pipeline, which needs no download for any language."""
    import spacy
    from spacy.training import Example
    from spacy.training.batchers import minibatch_by_words

    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")  # for its tokenizer
    nlp.add_pipe("ner")
    examples = []
    for text, spans in texts:
        gold = nlp.make_doc(text)
        found = [gold.char_span(start, end, kind, alignment_mode="expand") for start, end, kind in spans]
        gold.ents = spacy.util.filter_spans([span for span in found if span is not None])
        examples.append(Example(nlp.make_doc(text), gold))
    optimizer = nlp.initialize(lambda: examples)
    for _ in range(SPACY_EPOCHS):
        random.shuffle(examples)
        for batch in minibatch_by_words(examples, size=400):
            nlp.update(batch, sgd=optimizer, drop=0.1)
    return lambda inputs: [[(e.start_char, e.end_char, e.label_) for e in doc.ents] for doc in nlp.pipe(inputs)]


def crf_features(words: list[str]) -> list[list[str]]:
    """The usual ones: the word, its affixes and its shape, and the words and shapes up to two places away."""
    shapes = [re.sub(r"(.)\1+", r"\1", re.sub(r"\w", shape_of, word)) for word in words]
    rows = []
    for place, word in enumerate(words):
        row = ["bias", *(f"start={word[:n]}" for n in (2, 3)), *(f"end={word[-n:]}" for n in (2, 3))]
        for other in range(max(0, place - 2), min(len(words), place + 3)):
            row += [f"word{other - place}={words[other].lower()}", f"shape{other - place}={shapes[other]}"]
        rows.append(row)
    return rows


def shape_of(character: re.Match[str]) -> str:
    return "0" if character[0].isdigit() else "X" if character[0].isupper() else "x"


def fit_crf(texts: list[Any]) -> Predict:
    import pycrfsuite

    def cut(text: str) -> list[re.Match[str]]:
        return list(re.finditer(r"\w+|\S", text))

    trainer = pycrfsuite.Trainer(params={"c1": 0.1, "c2": 0.1, "max_iterations": 100}, verbose=False)
    for text, spans in texts:
        words = cut(text)
        tags = ["O"] * len(words)
        for start, end, kind in spans:
            inside = [place for place, word in enumerate(words) if word.start() < end and word.end() > start]
            for place in inside:
                tags[place] = f"B-{kind}" if place == inside[0] else f"I-{kind}"
        trainer.append(crf_features([word[0] for word in words]), tags)
    tagger = pycrfsuite.Tagger()
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(f"{folder}/crf")
        tagger.open(f"{folder}/crf")

    def spans_of(text: str) -> list[Any]:
        words, spans, before = cut(text), [], "O"
        for word, tag in zip(words, tagger.tag(crf_features([word[0] for word in words])), strict=True):
            if tag.startswith("I-") and before[2:] == tag[2:]:
                spans[-1] = (spans[-1][0], word.end(), tag[2:])
            elif tag != "O":
                spans.append((word.start(), word.end(), tag[2:]))
            before = tag
        return spans

    return lambda inputs: list(map(spans_of, inputs))


def fit_logistic(features: Callable[[list[str]], Any], rows: list[dict[str, str]]) -> Predict:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    head = LogisticRegression(class_weight="balanced", max_iter=300)
    search = GridSearchCV(head, {"C": PENALTIES}, cv=3, scoring="f1_macro")
    search.fit(features([row["text"] for row in rows]), [row["label"] for row in rows])
    return lambda inputs: search.predict(features(inputs)).tolist()


def fit_tfidf(rows: list[dict[str, str]]) -> Predict:
    """Words, their pairs, and runs of two to five characters."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2)
    vectorizer = make_union(words, characters).fit([row["text"] for row in rows])
    return fit_logistic(vectorizer.transform, rows)


def minilm_vectors(model: Any, tokenizer: Any, texts: list[str]) -> np.ndarray:
    """The mean of the states of each text's first 256 pieces, at length 1, as sentence-transformers gives it."""
    import torch

    order = np.argsort([len(text) for text in texts])
    sums = np.empty((len(texts), model.config.hidden_size), dtype=np.float32)
    for rows in np.array_split(order, -(-len(order) // 32)):
        batch = tokenizer(
            [texts[row] for row in rows], padding=True, truncation=True, max_length=256, return_tensors="pt"
        )
        with torch.inference_mode():
            sums[rows] = (model(**batch).last_hidden_state * batch["attention_mask"][:, :, None]).sum(dim=1).numpy()
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def load(peer: str, runs: Path) -> Callable[[list[Any]], Predict]:
    if peer == "minilm":
        from transformers import AutoModel, AutoTokenizer

        vectors = partial(minilm_vectors, AutoModel.from_pretrained(MINILM), AutoTokenizer.from_pretrained(MINILM))
        return partial(fit_logistic, vectors)
    if peer == "model2vec":
        from model2vec import StaticModel
        from model2vec.distill import distill

        folder = runs / "model2vec-minilm"
        if not folder.exists():
            distill(MINILM, pca_dims=256, device="cpu").save_pretrained(folder)
        return partial(fit_logistic, StaticModel.from_pretrained(folder).encode)
    return {"spacy": fit_spacy, "crf": fit_crf, "tfidf": fit_tfidf}[peer]
