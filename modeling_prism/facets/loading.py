"""`load_facet`: find out where a source is, and note it in the facet's origin."""

import os
import re
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..files.hub import fetch_folder, local_path
from .clusters import WORD_CLUSTERS, cluster_facet
from .facet import Facet
from .folder import Folder
from .formats import MARKER_FILES, read_file, read_folder
from .rows import FacetOptions, check_text
from .shapes import WORD_SHAPES, WORD_SPELLINGS, shape_facet, spelling_facet
from .spacy_vectors import installed_pipeline

_BUILT_IN = {WORD_SHAPES: shape_facet, WORD_SPELLINGS: spelling_facet}
_SPEC_KEYS = ("name", "limit", "member", "language", "encoding", "revision")
_LAST_OPTION = re.compile(r"(.*),\s*(\w+)\s*=\s*(.*)", re.DOTALL)


def load_facet(
    source: str | os.PathLike[str],
    *,
    name: str | None = None,
    limit: int | None = None,
    member: str | None = None,
    language: str | None = None,
    encoding: str | None = None,
    revision: str | None = None,
) -> Facet:
    """Read word vectors, recognised by their content. Nothing is unpickled. docs/facets.md lists the formats.

    Args:
        source: a file, a folder, a Hub id, `spacy:NAME` for an installed spaCy pipeline, `word-shapes`,
            `word-spellings` or `word-clusters`.
        name: the facet's name. By default the source's, without its owner, folder and file type.
        limit: read only the first so many words, which in most files are the most frequent.
        member: the file to read in a zip, a folder or a Hub repository that holds several.
        language: the language to take from multilingual Numberbatch or `word-clusters`, such as "en".
        encoding: the encoding of the file's words, if it is not UTF-8 and has no byte-order mark.
        revision: a branch, tag or commit of a Hub repository.
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A facet's source is a path, a Hub id or spacy:NAME, not a {type(source).__name__}. "
            "For vectors in memory, use Facet.from_vectors."
        )
    check_text("name", name)
    check_text("revision", revision)
    options = FacetOptions(limit=limit, member=member, language=language, encoding=encoding)
    label = os.fsdecode(source)
    try:
        path = _find_locally(label)
        if path is None and label in _BUILT_IN and revision is None:
            options.allow_only((), label, "a built-in table")
            facet = _BUILT_IN[label]()
        elif path is None and label == WORD_CLUSTERS and revision is None:
            facet = cluster_facet(options)
        elif path is None:
            facet = _read_repository(label, revision, options)
        elif revision is not None:
            raise InputError(f"revision= is for Hub repositories, and {label} is on this computer. Leave it out.")
        elif path.is_dir():
            facet = read_folder(Folder(path, label, _last_part(path)), options)
        else:
            facet = read_file(path, label, options)
    except OSError as error:
        raise InputError(f"{label} cannot be read ({error}). Check its permissions and the disk.") from error
    if path is not None:
        facet.origin.setdefault("source", _last_part(path))
    facet.origin |= options.given()
    if revision is not None:
        facet.origin["revision"] = revision
    facet.name = name or facet.name
    return facet


def load_spec(spec: str | os.PathLike[str] | Facet) -> Facet:
    """The facet for `SOURCE[,key=value...]`, whose keys are `load_facet`'s. A Facet is returned as it is."""
    if isinstance(spec, Facet):
        return spec
    if not isinstance(spec, str | os.PathLike):
        return load_facet(spec)
    source = os.fsdecode(spec)
    keywords: dict[str, Any] = {}
    while not _exists(source):  # options come off the end, since a path may hold commas too
        option = _LAST_OPTION.fullmatch(source)
        if option is None:
            break
        source, key, value = option.groups()
        if key not in _SPEC_KEYS or key in keywords:
            problem = f"gives {key} twice" if key in keywords else f"has the unknown option {key!r}"
            raise InputError(f"The facet {os.fsdecode(spec)} {problem}. The options are: {', '.join(_SPEC_KEYS)}.")
        keywords[key] = int(value) if key == "limit" and re.fullmatch(r"\d(_?\d){0,30}", value) else value
    if "," in source and not _exists(source) and _exists(source.partition(",")[0]):
        raise InputError(f"{source} does not exist. Separate facets with spaces, and write options as ,key=value.")
    return load_facet(source, **keywords)


def _exists(source: str) -> bool:
    return bool(source) and os.path.exists(local_path(source))  # noqa: PTH110 - Path.exists raises for a long name


def _last_part(path: Path) -> str:
    return path.name if path.name not in ("", "..") else path.resolve().name or "facet"


def _find_locally(source: str) -> Path | None:
    if _exists(source):
        return local_path(source)
    package = source.removeprefix("spacy:")
    path = installed_pipeline(package)
    if path is None and package != source and _exists(package):
        return local_path(package)
    if path is None and (package != source or re.fullmatch(r"[a-z]{2,3}_core_(web|news)_\w+", package)):
        raise InputError(f"The spaCy pipeline {package!r} is not installed. Run: python -m spacy download {package}")
    return path


def _read_repository(repo_id: str, revision: str | None, options: FacetOptions) -> Facet:
    path = fetch_folder(repo_id, revision=revision, patterns=(*MARKER_FILES, "README.md", ".gitattributes"))
    folder = Folder(path, repo_id, repo_id.rpartition("/")[2], repo_id)
    facet = read_folder(folder, options)
    facet.origin = {**facet.origin, **folder.card_license(), "source": repo_id, "commit": path.name}
    return facet
