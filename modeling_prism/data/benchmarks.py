"""The six benchmarks of the word-prisms paper. To add one, write its reader and list it in `TASKS`."""

import html
import os
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import InputError, check_choice
from ..files.messages import count, quote, warn
from ..files.streams import check_expansion, is_hidden, is_zip, local_path, reporting_damage
from .base import Content, Examples, NoLabelsError, Origin, ReadOptions, read_content
from .folders import PARQUET_COPY, read_hub
from .labels import as_classes
from .reading import read_examples

Parts = dict[str, Examples]

NLTK_URL = "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages"
_TIMEOUT_SECONDS = 60

CONLL2003_ID = "eriktks/conll2003"
SST2_ID, _SST2_TEST_ID = "stanfordnlp/sst2", "SetFit/sst2"
SNLI_ID = "stanfordnlp/snli"

_SENTIMENTS = {"0": "negative", "1": "positive", "negative": "negative", "positive": "positive"}

Sentence = list[tuple[str, str]]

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
_SUPERSENSE_ITEM = re.compile(r"([^ ]+) [^ ]+ (?:0|([^ ]+))")
_BROWN_ITEM = re.compile(r"(.+)/([^/]+)")
_TREE_PART = re.compile(r"\(([^\s()]++)\s++([^\s()]++)\s*+\)|[()]")


# Where the files come from: a folder, the zip archives in it, or NLTK's server.


@dataclass(frozen=True)
class CorpusFiles:
    """A corpus's files, and its zip archives. `label` names them in messages."""

    label: str
    paths: list[Path]

    @classmethod
    def under(cls, folder: Path) -> "CorpusFiles":
        if is_zip(folder):
            return cls(str(folder), [folder])
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Set --data-dir to the folder that holds the task's files.")
        paths = [path for path in folder.rglob("*") if not is_hidden(path.relative_to(folder).as_posix())]
        return cls(str(folder), sorted(filter(Path.is_file, paths)))

    def read(self, pattern: str) -> dict[str, Content]:
        """The files whose paths end in a match of `pattern`, by that ending in lower case and in its order.

        Unpacked files come before archives, and of two files with the same ending the less deeply nested counts.
        """
        ending = re.compile(rf"(?i)(?:^|/)({pattern})(?:\.gz|\.bz2|\.xz)?$")
        readers = {path.absolute().as_posix(): partial(read_content, path) for path in self.paths}
        matches = [entry for entry in readers.items() if ending.search(entry[0])] or self._archived(ending)
        found: dict[str, Content] = {}
        depths = {}
        for name, read in sorted(matches, key=lambda entry: entry[0].count("/")):
            key = ending.findall(name)[0].lower()
            if key not in found:
                found[key], depths[key] = read(), name.count("/")
            elif name.count("/") == depths[key] and read().data != found[key].data:  # another data set's file
                raise InputError(
                    f"Both {found[key].source} and {read().source} could be the task's {key}. "
                    "Set --data-dir to the folder or archive that holds only this task."
                )
        return dict(sorted(found.items()))

    def _archived(self, ending: re.Pattern[str]) -> list[Any]:
        """The name and the reader of each file in the archives that has this ending."""
        found = []
        for path in self.paths:
            if path.suffix.lower() == ".zip" or str(path) == self.label:
                with reporting_damage(str(path)), zipfile.ZipFile(path) as archive:
                    names = [name for name in archive.namelist() if ending.search(name) and not is_hidden(name)]
                    size = sum(archive.getinfo(name).file_size for name in names)
                    check_expansion(str(path), size, path.stat().st_size)
                    found += [(name, partial(Content, f"{name} in {path}", archive.read(name))) for name in names]
        return found

    def first(self, *names: str) -> Content | None:
        """The file with the first of these names that there is."""
        for name in names:
            for content in self.read(re.escape(name)).values():
                return content
        return None

    def missing(self, wanted: str) -> InputError:
        return InputError(
            f"{self.label} doesn't hold {wanted}. Set --data-dir to a folder that does, or leave it out to download."
        )


def download_nltk(package: str) -> Path:
    """One of NLTK's zip archives, kept among the downloads of `datasets`."""
    import datasets
    import huggingface_hub

    url = f"{NLTK_URL}/{package}.zip"
    path = Path(datasets.config.DOWNLOADED_DATASETS_PATH, "nltk", f"{package}.zip")
    if zipfile.is_zipfile(path):  # which a download that was cut short, or a proxy's error page, is not
        return path
    remedy = "Check your connection, or download it yourself and set --data-dir to its folder."
    try:
        response = huggingface_hub.get_session().get(url, timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(response.content)
    except Exception as error:  # the errors of its HTTP client have no base class among ours
        cause = str(error).partition("\n")[0]
        raise InputError(f"Can't download {url} ({cause}). {remedy}") from error
    if not zipfile.is_zipfile(path):
        raise InputError(f"What came from {url} is not a whole zip archive. {remedy}")
    return path


# The benchmarks that are published in splits: CoNLL-2003, SST-2 and SNLI.


@contextmanager
def _expecting(message: str) -> Iterator[None]:
    """Drop the warning about something that belongs to the task's definition."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f".*{message}", UserWarning)
        yield


def _with_classes(examples: Examples) -> Examples:
    return examples if examples.per_word else as_classes(examples)


def _read_hub(name: str, options: ReadOptions, **keywords: str) -> Parts:
    return {split: _with_classes(examples) for split, examples in read_hub(name, options, **keywords).items()}


def _read_splits(files: CorpusFiles, **names: tuple[str, ...]) -> Parts:
    parts = {}
    for split, usual in names.items():
        content = files.first(*usual)
        if content is None:
            raise files.missing(" or ".join(usual))
        try:
            parts[split] = _with_classes(read_examples(content))
        except NoLabelsError:
            if split != "test":
                raise
            warn(f"{content.source} has no labels, so there is no test split. Leave out --data-dir to download one.")
    return parts


def read_conll2003(files: CorpusFiles) -> Parts:
    return _read_splits(
        files,
        train=("eng.train", "train.txt"),
        validation=("eng.testa", "valid.txt", "dev.txt"),
        test=("eng.testb", "test.txt"),
    )


def download_conll2003() -> Parts:
    return _read_hub(CONLL2003_ID, ReadOptions(label_column="ner_tags"), revision=PARQUET_COPY)


def read_sst2(files: CorpusFiles) -> Parts:
    return _name_sentiments(
        _read_splits(
            files,
            train=("sentiment-train", "train.tsv"),
            validation=("sentiment-dev", "dev.tsv"),
            test=("sentiment-test", "test.tsv"),
        )
    )


def download_sst2() -> Parts:
    with _expecting("the test split has no labels"):
        parts = _read_hub(SST2_ID, ReadOptions())
    return _name_sentiments(parts | _read_hub(_SST2_TEST_ID, ReadOptions(), only="test"))


def _name_sentiments(parts: Parts) -> Parts:
    """The same labels from every source, where some have numbers and some have names."""
    for examples in parts.values():
        examples.columns["label"] = examples.origin.map(_sentiment, examples.columns["label"])
    return parts


def _sentiment(label: str) -> str:
    if label not in _SENTIMENTS:
        raise ValueError(f"the label {quote(label)} is not SST-2's 0 or 1. Give other data as --train-file.")
    return _SENTIMENTS[label]


def read_snli(files: CorpusFiles) -> Parts:
    with _expecting("with no gold label"):
        return _read_splits(
            files,
            train=("snli_1.0_train.jsonl", "snli_1.0_train.txt", "snli_1.0_train.subset.jsonl"),
            validation=("snli_1.0_dev.jsonl", "snli_1.0_dev.txt"),
            test=("snli_1.0_test.jsonl", "snli_1.0_test.txt"),
        )


def download_snli() -> Parts:
    with _expecting("with no label"):
        return _read_hub(SNLI_ID, ReadOptions())


# The benchmarks that the paper cuts from whole corpora: SemCor, Brown and the Wall Street Journal.


def _splits(files: CorpusFiles, name: str, rest: list[Sentence], test: list[Sentence] | None = None) -> Parts:
    from sklearn.model_selection import train_test_split

    try:
        if test is None:
            rest, test = train_test_split(rest, test_size=_TEST_SHARE, random_state=_TEST_SEED)
        train, validation = train_test_split(rest, test_size=_VALIDATION_SHARE, random_state=_VALIDATION_SEED)
    except ValueError as error:
        raise InputError(f"{files.label} has too few sentences to split. Check that the corpus is complete.") from error
    parts = {}
    for split, sentences in {"train": train, "validation": validation, "test": test}.items():
        tokens = [[word for word, _ in sentence] for sentence in sentences]
        tags = [[tag for _, tag in sentence] for sentence in sentences]
        origin = Origin(f"{files.label} ({split})", range(1, len(sentences) + 1), "sentence")
        parts[split] = Examples({"tokens": tokens, "tags": tags}, origin, format=name)
    return parts


def _damaged(content: Content, line: int, item: str, form: str) -> InputError:
    return InputError(f"{content.source}, line {line}: {quote(item)} is not {form}. Download the corpus again.")


def read_semcor(files: CorpusFiles) -> Parts:
    tagged = files.first("sem.bi")
    if tagged is not None:
        return _splits(files, "SEM.BI", list(_tagged_lines(tagged, "\t", _SUPERSENSE_ITEM)))
    documents = files.read(r"brown[12]/tagfiles/br-[a-z]\d\d(?:\.xml)?")
    if not documents:
        raise files.missing("SEM.BI, semcor.zip or SemCor's folders brown1 and brown2")
    sentences = [sentence for content in documents.values() for sentence in _semcor_sentences(content.text)]
    return _splits(files, "SemCor XML", sentences)


def _tagged_lines(content: Content, separator: str | None, form: re.Pattern[str]) -> Iterator[Sentence]:
    """A sentence a line, whose items are a word and its tag in this form. With a separator, an id comes first."""
    for number, line in content.lines():
        sentence = []
        for item in line.rstrip().split(separator)[bool(separator) :]:
            match = form.fullmatch(item)
            if match is None:
                raise _damaged(content, number, item, "a word with its tag")
            sentence.append((match[1], match[2] or "O"))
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


def read_brown(files: CorpusFiles) -> Parts:
    documents, mapping = files.read(r"c[a-r]\d\d"), files.first("en-brown.map")
    if not documents:
        raise files.missing("brown.zip or the Brown corpus's files ca01 to cr09")
    if mapping is None:
        raise files.missing("en-brown.map, from NLTK's taggers/universal_tagset")
    universal = dict(re.findall(r"(\S+)\t(\S+)", mapping.text))
    sentences = []
    for content in documents.values():
        for sentence in _tagged_lines(content, None, _BROWN_ITEM):
            sentences.append([(word, universal.get(tag.upper(), "X")) for word, tag in sentence])
    return _splits(files, "Brown", sentences)


def read_wsj(files: CorpusFiles) -> Parts:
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


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """A benchmark.

    Args:
        metric: the headline metric.
        sizes: the examples in each split. Data of other sizes is a stand-in.
        read: reads the files of `--data-dir`.
        download: fetches and reads the data when there is no such folder.
    """

    metric: str
    sizes: tuple[int, int, int] | None
    read: Callable[[CorpusFiles], Parts]
    download: Callable[[], Parts]
    hub_id: str | None = None


def _from_nltk(read: Callable[[CorpusFiles], Parts], *packages: str) -> Parts:
    return read(CorpusFiles("NLTK's data", list(map(download_nltk, packages))))


TASKS = {
    "conll2003": Benchmark(
        metric="f1",
        sizes=(14041, 3250, 3453),
        read=read_conll2003,
        download=download_conll2003,
        hub_id=CONLL2003_ID,
    ),
    "semcor": Benchmark(
        metric="token_f1",
        sizes=(12686, 1410, 6042),
        read=read_semcor,
        download=partial(_from_nltk, read_semcor, "corpora/semcor"),
    ),
    "wsj": Benchmark(
        metric="accuracy",
        sizes=None,
        read=read_wsj,
        download=partial(_from_nltk, read_wsj, "corpora/treebank"),
    ),
    "brown": Benchmark(
        metric="accuracy",
        sizes=(36124, 4014, 17202),
        read=read_brown,
        download=partial(_from_nltk, read_brown, "corpora/brown", "taggers/universal_tagset"),
    ),
    "sst2": Benchmark(
        metric="accuracy",
        sizes=(67349, 872, 1821),
        read=read_sst2,
        download=download_sst2,
        hub_id=SST2_ID,
    ),
    "snli": Benchmark(
        metric="accuracy",
        sizes=(549367, 9842, 9824),
        read=read_snli,
        download=download_snli,
        hub_id=SNLI_ID,
    ),
}


def load_task(name: str, data_dir: str | os.PathLike[str] | None = None) -> tuple[Parts, str]:
    """A task's splits, and its name in results, which says so if the data is a stand-in."""
    check_choice("task", name, TASKS)
    task = TASKS[name]
    parts = task.download() if data_dir is None else task.read(CorpusFiles.under(local_path(data_dir)))
    lack = parts["train"].sample
    for split, size in zip(("train", "validation", "test"), task.sizes or (), strict=False):
        found = len(parts[split]) if split in parts else size
        if lack is None and found != size:
            lack = f"a {split} {'subset' if found < size else 'split'} of {count(found, 'example')}, not {size:,}"
    if lack is None:
        return parts, name
    warn(f"This is a stand-in for {name}: {lack}. Its scores can't be compared with published ones.")
    return parts, f"{name} (stand-in: {lack})"
