"""The six benchmarks of the word-prisms paper. To add one, write its reader and list it in `TASKS`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ...core.errors import check_choice
from ...files.hub import local_path
from ...files.messages import count, warn
from ..base import Examples
from . import corpora, published
from .sources import CorpusFiles, download_nltk

Parts = dict[str, Examples]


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
    return read(CorpusFiles("NLTK's data", archives={package: download_nltk(package) for package in packages}))


TASKS = {
    "conll2003": Benchmark(
        metric="f1",
        sizes=(14041, 3250, 3453),
        read=published.read_conll2003,
        download=published.download_conll2003,
        hub_id=published.CONLL2003_ID,
    ),
    "semcor": Benchmark(
        metric="token_f1",
        sizes=(12686, 1410, 6042),
        read=corpora.read_semcor,
        download=partial(_from_nltk, corpora.read_semcor, "corpora/semcor"),
    ),
    "wsj": Benchmark(
        metric="accuracy",
        sizes=None,
        read=corpora.read_wsj,
        download=partial(_from_nltk, corpora.read_wsj, "corpora/treebank"),
    ),
    "brown": Benchmark(
        metric="accuracy",
        sizes=(36124, 4014, 17202),
        read=corpora.read_brown,
        download=partial(_from_nltk, corpora.read_brown, "corpora/brown", "taggers/universal_tagset"),
    ),
    "sst2": Benchmark(
        metric="accuracy",
        sizes=(67349, 872, 1821),
        read=published.read_sst2,
        download=published.download_sst2,
        hub_id=published.SST2_ID,
    ),
    "snli": Benchmark(
        metric="accuracy",
        sizes=(549367, 9842, 9824),
        read=published.read_snli,
        download=published.download_snli,
        hub_id=published.SNLI_ID,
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
