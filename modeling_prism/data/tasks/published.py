"""The benchmarks that are published in splits: CoNLL-2003, SST-2 and SNLI."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ...files.messages import quote, warn
from ..base import Examples, NoLabelsError, ReadOptions
from ..hub import PARQUET_COPY, read_hub
from ..labels import as_classes
from ..reading import read_examples
from .sources import CorpusFiles

CONLL2003_ID = "eriktks/conll2003"
SST2_ID, _SST2_TEST_ID = "stanfordnlp/sst2", "SetFit/sst2"
SNLI_ID = "stanfordnlp/snli"

_SENTIMENTS = {"0": "negative", "1": "positive", "negative": "negative", "positive": "positive"}


@contextmanager
def _expecting(message: str) -> Iterator[None]:
    """Drop the warning about something that belongs to the task's definition."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f".*{message}", UserWarning)
        yield


def _with_classes(examples: Examples) -> Examples:
    return examples if examples.per_word else as_classes(examples)


def _read_hub(name: str, options: ReadOptions, **keywords: str) -> dict[str, Examples]:
    return {split: _with_classes(examples) for split, examples in read_hub(name, options, **keywords).items()}


def _read_splits(files: CorpusFiles, **names: tuple[str, ...]) -> dict[str, Examples]:
    parts = {}
    for split, usual in names.items():
        content = files.first(*usual)
        if content is None:
            raise files.missing(" or ".join(usual))
        try:
            parts[split] = _with_classes(read_examples(content, ReadOptions()))
        except NoLabelsError:
            if split != "test":
                raise
            warn(f"{content.source} has no labels, so there is no test split. Leave out --data-dir to download one.")
    return parts


def read_conll2003(files: CorpusFiles) -> dict[str, Examples]:
    return _read_splits(
        files,
        train=("eng.train", "train.txt"),
        validation=("eng.testa", "valid.txt", "dev.txt"),
        test=("eng.testb", "test.txt"),
    )


def download_conll2003() -> dict[str, Examples]:
    return _read_hub(CONLL2003_ID, ReadOptions(label_column="ner_tags"), revision=PARQUET_COPY)


def read_sst2(files: CorpusFiles) -> dict[str, Examples]:
    return _name_sentiments(
        _read_splits(
            files,
            train=("sentiment-train", "train.tsv"),
            validation=("sentiment-dev", "dev.tsv"),
            test=("sentiment-test", "test.tsv"),
        )
    )


def download_sst2() -> dict[str, Examples]:
    with _expecting("the test split has no labels"):
        parts = _read_hub(SST2_ID, ReadOptions())
    return _name_sentiments(parts | _read_hub(_SST2_TEST_ID, ReadOptions(), only="test"))


def _name_sentiments(parts: dict[str, Examples]) -> dict[str, Examples]:
    """The same labels from every source, where some have numbers and some have names."""
    named = {}
    for split, examples in parts.items():
        labels = examples.columns["label"]
        unknown = [row for row, label in enumerate(labels) if label not in _SENTIMENTS]
        if unknown:
            message = f"the label {quote(labels[unknown[0]])} is not SST-2's 0 or 1. Give other data as --train-file."
            raise examples.origin.error(unknown[0], message)
        named[split] = replace(examples, columns={**examples.columns, "label": [_SENTIMENTS[x] for x in labels]})
    return named


def read_snli(files: CorpusFiles) -> dict[str, Examples]:
    with _expecting("with no gold label"):
        return _read_splits(
            files,
            train=("snli_1.0_train.jsonl", "snli_1.0_train.txt", "snli_1.0_train.subset.jsonl"),
            validation=("snli_1.0_dev.jsonl", "snli_1.0_dev.txt"),
            test=("snli_1.0_test.jsonl", "snli_1.0_test.txt"),
        )


def download_snli() -> dict[str, Examples]:
    with _expecting("with no label"):
        return _read_hub(SNLI_ID, ReadOptions())
