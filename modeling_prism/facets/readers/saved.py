"""Our own folders: a saved facet, and a collapsed model."""

from ...core.checksums import CHECKSUMS_FILE
from ...core.errors import InputError
from ...files.names import FACET_FILE, FACET_FILES
from ..facet import Facet
from ..from_model import read_model_facet
from ..storage import read_facet
from .folder import Folder, first_words
from .options import FacetOptions


def is_facet(folder: Folder) -> bool:
    return folder.has(FACET_FILE)


def is_model(folder: Folder) -> bool:
    return folder.has("config.json") and folder.json("config.json").get("model_type") == "prism"


def read_saved_facet(folder: Folder, options: FacetOptions) -> Facet:
    return _cut(Facet(**read_facet(folder.fetch(*FACET_FILES, CHECKSUMS_FILE))._asdict()), folder, options.limit)


def read_model(folder: Folder, options: FacetOptions) -> Facet:
    facet = read_model_facet(folder.fetch("*.json", "*.safetensors"))
    facet.name = folder.name
    return _cut(facet, folder, options.limit)


def _cut(facet: Facet, folder: Folder, limit: int | None) -> Facet:
    if facet.word_table is not None:
        facet.word_table = first_words(facet.word_table, limit)
    elif limit is not None:
        raise InputError(f"limit= does not apply to {folder.label}, which holds only word pieces. Leave it out.")
    return facet
