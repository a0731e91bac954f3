"""The benchmarks that the paper cuts from whole corpora: SemCor, Brown and the Wall Street Journal."""

import html
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ...core.errors import InputError
from ...files.messages import quote
from ..base import Examples, Origin
from ..content import Content
from .sources import CorpusFiles

Sentence = list[tuple[str, str]]
_Item = TypeVar("_Item")

_TEST_SHARE, _TEST_SEED = 0.3, 1917
_VALIDATION_SHARE, _VALIDATION_SEED = 0.1, 1848
_WSJ_SECTIONS, _WSJ_FIRST_TEST_SECTION = 25, 22

# WordNet's lexicographer files for nouns and verbs, which are numbered from 3.
_NOUNS = (
    "Tops act animal artifact attribute body cognition communication event feeling food group location motive object "
    "person phenomenon plant possession process quantity relation shape state substance time"
)
_VERBS = (
    "body change cognition communication competition consumption contact creation emotion motion perception "
    "possession social stative weather"
)
_SUPERSENSES = dict(enumerate([f"noun.{n}" for n in _NOUNS.split()] + [f"verb.{v}" for v in _VERBS.split()], 3))
_SEMCOR_ELEMENT = re.compile(r"<(?:wf|punc)([^<>]*)>([^<]*)<")
_PROPER_NAME = re.compile(r'\bpn="?(person|group|location)\b')
_SENSE_KEY = re.compile(r'\blexsn="?[12]:(\d\d):')
_TREE_PART = re.compile(r"\(([^\s()]++)\s++([^\s()]++)\s*+\)|[()]")


def shuffle_split(items: Sequence[_Item], share: float, seed: int) -> tuple[list[_Item], list[_Item]]:
    """What scikit-learn's `train_test_split(items, test_size=share, random_state=seed)` gives."""
    order = np.random.RandomState(seed).permutation(len(items))
    cut = math.ceil(share * len(items))
    return [items[place] for place in order[cut:]], [items[place] for place in order[:cut]]


def _splits(
    files: CorpusFiles, name: str, rest: list[Sentence], test: list[Sentence] | None = None
) -> dict[str, Examples]:
    if test is None:
        rest, test = shuffle_split(rest, _TEST_SHARE, _TEST_SEED)
    train, validation = shuffle_split(rest, _VALIDATION_SHARE, _VALIDATION_SEED)
    if not train or not test:
        raise InputError(f"{files.label} has too few sentences to split. Check that the corpus is complete.")
    return {
        split: Examples(
            {
                "tokens": [[word for word, _ in s] for s in sentences],
                "tags": [[tag for _, tag in s] for s in sentences],
            },
            Origin(f"{files.label} ({split})", range(1, len(sentences) + 1), "sentence"),
            format=name,
        )
        for split, sentences in {"train": train, "validation": validation, "test": test}.items()
    }


def _damaged(content: Content, line: int, item: str, form: str) -> InputError:
    return InputError(f"{content.source}, line {line}: {quote(item)} is not {form}. Download the corpus again.")


def read_semcor(files: CorpusFiles) -> dict[str, Examples]:
    tagged = files.first("sem.bi")
    if tagged is not None:
        return _splits(files, "SEM.BI", list(_supersense_lines(tagged)))
    documents = files.read(r"brown[12]/tagfiles/br-[a-z]\d\d(?:\.xml)?")
    if not documents:
        raise files.missing("SEM.BI, semcor.zip or SemCor's folders brown1 and brown2")
    sentences = [sentence for content in documents.values() for sentence in _semcor_sentences(content.text)]
    return _splits(files, "SemCor XML", sentences)


def _supersense_lines(content: Content) -> Iterator[Sentence]:
    for number, line in enumerate(content.lines, 1):
        sentence = []
        for item in line.rstrip().split("\t")[1:]:
            fields = item.split(" ")
            if len(fields) != 3:
                raise _damaged(content, number, item, "a word, its part of speech and its tag")
            sentence.append((fields[0], "O" if fields[2] == "0" else fields[2]))
        if sentence:
            yield sentence


def _semcor_sentences(text: str) -> Iterator[Sentence]:
    """Patterns rather than an XML parser, since the original release is SGML with unquoted attributes."""
    for markup in text.split("<s ")[1:]:
        sentence = []
        for attributes, phrase in _SEMCOR_ELEMENT.findall(markup):
            supersense = _supersense(attributes)
            for place, word in enumerate(html.unescape(phrase).replace("_", " ").split()):
                position = "I" if place else "B"
                sentence.append((word, f"{position}-{supersense}" if supersense else "O"))
        if sentence:
            yield sentence


def _supersense(attributes: str) -> str | None:
    name = _PROPER_NAME.search(attributes)
    if name:
        return f"noun.{name[1]}"
    key = _SENSE_KEY.search(attributes)
    return _SUPERSENSES.get(int(key[1])) if key else None


def read_brown(files: CorpusFiles) -> dict[str, Examples]:
    documents, mapping = files.read(r"c[a-r]\d\d"), files.first("en-brown.map")
    if not documents:
        raise files.missing("brown.zip or the Brown corpus's files ca01 to cr09")
    if mapping is None:
        raise files.missing("en-brown.map, from NLTK's taggers/universal_tagset")
    universal = {tag: coarse.strip() for tag, _, coarse in (line.partition("\t") for line in mapping.lines)}
    sentences = [sentence for content in documents.values() for sentence in _brown_sentences(content, universal)]
    return _splits(files, "Brown", sentences)


def _brown_sentences(content: Content, universal: dict[str, str]) -> Iterator[Sentence]:
    for number, line in enumerate(content.lines, 1):
        sentence = []
        for item in line.split():
            word, _, tag = item.rpartition("/")
            if not word or not tag:
                raise _damaged(content, number, item, "a word/tag")
            sentence.append((word, universal.get(tag.upper(), "X")))
        if sentence:
            yield sentence


def read_wsj(files: CorpusFiles) -> dict[str, Examples]:
    """Sections 22 to 24 are the test split. A sample without them is split as SemCor and Brown are."""
    documents = files.read(r"wsj_\d{4}\.mrg")
    if not documents:
        raise files.missing("treebank.zip or the Penn Treebank's files wsj_0001.mrg and so on")
    sections = {name: int(name[4:6]) for name in documents}
    rest = _leaves(documents[name] for name in documents if sections[name] < _WSJ_FIRST_TEST_SECTION)
    test = _leaves(documents[name] for name in documents if sections[name] >= _WSJ_FIRST_TEST_SECTION)
    parts = _splits(files, "Penn Treebank", rest, test or None)
    if set(sections.values()) == set(range(_WSJ_SECTIONS)):
        return parts
    sample = f"a sample of {len(rest) + len(test):,} sentences"
    return {split: replace(examples, sample=sample) for split, examples in parts.items()}


def _leaves(documents: Iterable[Content]) -> list[Sentence]:
    """The words of each bracketed tree. Traces (-NONE-) are not words."""
    sentences: list[Sentence] = []
    for content in documents:
        depth = 0
        for part in _TREE_PART.finditer(content.text):
            if part[1] is None:
                if depth == 0:
                    sentences.append([])
                depth += 1 if part[0] == "(" else -1
            if depth < 0 or (part[1] and depth == 0):
                raise _damaged(content, content.text.count("\n", 0, part.start()) + 1, part[0], "inside a tree")
            if part[1] not in (None, "-NONE-"):
                sentences[-1].append((part[2], part[1]))
        if depth:
            raise InputError(f"{content.source} ends in the middle of a tree. Download the corpus again.")
    return [sentence for sentence in sentences if sentence]
