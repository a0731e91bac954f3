"""One reader for each format. The first entry that recognises a source reads it.

To add a format, write a module with `recognises` and `read`, and list it here.
"""

from collections.abc import Callable
from typing import NamedTuple

from ...files.streams import Stream
from ..facet import Facet
from . import (
    fasttext_model,
    glove_binary,
    npy_folder,
    saved,
    spacy_pipeline,
    static_model,
    text,
    transformer,
    word2vec_binary,
)
from .folder import Folder
from .options import FacetOptions
from .rows import Parsed, VectorRows


class FileReader(NamedTuple):
    """`recognises` sees the first unpacked bytes. `read` hands the rows to `VectorRows` and returns its `finish()`."""

    recognises: Callable[[bytes], bool]
    read: Callable[[Stream, VectorRows], Parsed]


class FolderReader(NamedTuple):
    """`recognises` sees a Hub repository's `MARKER_FILES` only. `options` are those that `read` honours."""

    recognises: Callable[[Folder], bool]
    read: Callable[[Folder, FacetOptions], Facet]
    options: tuple[str, ...] = ()


FILE_READERS = {
    "fastText model": FileReader(fasttext_model.recognises, fasttext_model.read),
    "word2vec binary": FileReader(word2vec_binary.recognises, word2vec_binary.read),
    "text vectors": FileReader(text.recognises, text.read),
}
FOLDER_READERS = {
    "saved facet": FolderReader(saved.is_facet, saved.read_saved_facet, ("limit",)),
    "prism model": FolderReader(saved.is_model, saved.read_model, ("limit",)),
    "spaCy pipeline": FolderReader(spacy_pipeline.recognises, spacy_pipeline.read, ("limit",)),
    "V.npy and dictionary": FolderReader(npy_folder.recognises, npy_folder.read, ("limit", "encoding")),
    "GloVe binary": FolderReader(glove_binary.recognises, glove_binary.read, ("limit", "encoding")),
    "static model": FolderReader(static_model.recognises, static_model.read),
    "transformer": FolderReader(transformer.recognises, transformer.read),
}
MARKER_FILES = ("facet.json", "config.json", "meta.json", "dictionary", "modules.json")
