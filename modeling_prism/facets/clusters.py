"""The facet of Brown clusters (Brown et al. 1992), from the word lists of the package spacy-lookups-data.

A transformer's table must spell most names from pieces. These lists have many of them whole, and since a cluster's
words share one row, they add little to a model.
"""

import gzip
import json
from collections import defaultdict
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..core.errors import InputError, check_choice
from ..files.tables import Table, WordTable
from .cache import parse_once
from .facet import Facet
from .rows import FacetOptions, Parsed

WORD_CLUSTERS = "word-clusters"
_PACKAGE = "spacy-lookups-data"
_LANGUAGES = ("en", "de", "es")
_WIDTH = 128


def cluster_facet(options: FacetOptions) -> Facet:
    options.allow_only(("limit", "language"), WORD_CLUSTERS, "a list of clusters")
    language = options.language or "en"
    check_choice(f"language of {WORD_CLUSTERS}", language, _LANGUAGES)
    try:
        package = metadata.distribution(_PACKAGE)
    except metadata.PackageNotFoundError as error:
        raise InputError(f"The facet {WORD_CLUSTERS} needs a package. Run: pip install {_PACKAGE}") from error
    file = Path(str(package.locate_file(f"spacy_lookups_data/data/{language}_lexeme_cluster.json.gz")))
    parsed, values = parse_once(file, options.given(), partial(_parse, file, options.limit))
    table = WordTable(parsed.words, Table(np.array(values)), np.array(parsed.rows))
    origin = {"source": WORD_CLUSTERS, "package": f"{_PACKAGE} {package.version}", "license": "mit"}
    return Facet(WORD_CLUSTERS, word_table=table, origin=origin)


def _parse(file: Path, limit: int | None, sink: BinaryIO) -> Parsed:
    """Write each cluster's vector to `sink`, and return the words with their rows."""
    cluster_of = json.loads(gzip.decompress(file.read_bytes()))  # the most frequent words first
    words = [word for word, cluster in cluster_of.items() if cluster][:limit]  # 0 stands for none
    clusters, rows = np.unique([cluster_of[word] for word in words], return_inverse=True)
    sink.write(_vectors(clusters.tolist()).data)
    return Parsed(dim=_WIDTH, words=words, rows=rows.tolist())


def _vectors(clusters: list[int]) -> np.ndarray:
    """The sum of a random vector for each node on a cluster's path, so that clusters on one branch are alike.

    A cluster's number is its path from the root of a binary tree, with the first turn in the lowest bit.
    """
    random = np.random.default_rng(0)
    of_node: dict[str, np.ndarray] = defaultdict(lambda: random.standard_normal(_WIDTH))
    vectors = np.empty((len(clusters), _WIDTH), dtype=np.float32)
    for row, cluster in enumerate(clusters):
        path = f"{cluster:b}"[::-1]
        nodes = [of_node[path[: depth + 1]] for depth in range(len(path))]
        vectors[row] = np.sum(nodes, axis=0) / np.sqrt(len(path))
    return vectors
