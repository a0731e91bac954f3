"""Finding a folder on disk or on the Hub, and reading a saved model's files without torch or transformers."""

import difflib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import (
    CHECKSUMS_FILE,
    EARLIER_DEFAULTS,
    FORMAT_VERSION,
    PIECES_FILE,
    PQ,
    InputError,
    check_format_version,
)
from ..core.words import Splitter, splitter_from_dict
from .saving import (
    EXPORT_FILES,
    MODEL_FILES,
    MODEL_TYPE,
    TASK_FILE,
    check_saved,
    entry_names,
    finish_save,
    matches,
    read_object,
    visible_entries,
)
from .streams import local_path, reporting_damage
from .tables import TableData, arrays_under, read_safetensors

_REMEDIES = {
    401: "Use a valid token. Run: hf auth login",
    403: "Use a token with the permission for that. Run: hf auth login",
    429: "Wait a few minutes, and try again. The Hub allows more requests with a token than without.",
}
_HUB_ID = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_NAME = re.compile(r".*\.(?:txt|vec|bin|ftz|gz|bz2|xz|zip|npy|[ct]sv|json|safetensors|onnx|kv)", re.IGNORECASE)


def fetch_folder(
    source: str | os.PathLike[str], *, revision: str | None = None, patterns: Sequence[str] | None = None
) -> Path:
    """A local folder as it is, or the files of a Hub repository that match the globs in `patterns` (default: all)."""
    name = os.fspath(source)
    path = local_path(name)
    if name and os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises for a name that is too long
        finish_save(path)
        return path
    if os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"{name} is a file. Give the folder that holds the model, or a Hub id.")
    if not _HUB_ID.fullmatch(name) or _FILE_NAME.fullmatch(name):
        raise InputError(f"{name or repr(name)} does not exist. {_suggestion(path) or 'Check the path.'}")
    return _download(name, revision, patterns)


def fetch_model(source: str | os.PathLike[str], *, revision: str | None = None) -> Path:
    """A local folder as it is, or a Hub repository's model or export. Another kind of model is not downloaded."""
    folder = fetch_folder(source, revision=revision, patterns=["config.json", TASK_FILE])
    if folder == local_path(source):
        return folder
    if "format_version" in read_object(folder / TASK_FILE):
        wanted = EXPORT_FILES
    elif read_object(folder / "config.json").get("model_type") == MODEL_TYPE:
        wanted = MODEL_FILES
    else:
        raise InputError(f"{source} is not a word prism. To train one on its embeddings, pass it to --facets.")
    return fetch_folder(source, revision=folder.name, patterns=[*wanted, CHECKSUMS_FILE])  # the name is the commit


def list_hub_files(repo_id: str, commit: str) -> list[str]:
    """All the files of a commit that `fetch_folder` has fetched some of. Works offline."""
    from huggingface_hub import HfApi, errors, get_cached_repo_tree

    with suppress(errors.CachedRepoTreeNotFoundError):
        return [file.path for file in get_cached_repo_tree(repo_id, revision=commit)]
    with _explaining_failure(repo_id, commit):
        return HfApi().list_repo_files(repo_id, revision=commit)


def _suggestion(path: Path) -> str:
    try:
        close = difflib.get_close_matches(path.name, entry_names(path.parent), n=1, cutoff=0.75)
    except (OSError, ValueError):
        return ""
    return f"Did you mean {path.with_name(close[0])}?" if close else ""


def _download(repo_id: str, revision: str | None, patterns: Sequence[str] | None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    class LateBar(tqdm):
        """Shows nothing for files that are already in the cache."""

        def __init__(self, *args: Any, **keywords: Any) -> None:
            super().__init__(*args, **{**keywords, "delay": 2})

    allowed = None if patterns is None else list(patterns)
    with _explaining_failure(repo_id, revision):
        return Path(snapshot_download(repo_id, revision=revision, allow_patterns=allowed, tqdm_class=LateBar))


@contextmanager
def _explaining_failure(repo_id: str, revision: str | None) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError as error:
        raise InputError(f"{repo_id} is gated. Ask for access on its Hub page, then run: hf auth login") from error
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{repo_id} has no revision {revision!r}. Give a branch, a tag or a commit.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        remedy = _suggestion(Path(repo_id)) or "Check the name. For a private repository, run: hf auth login"
        raise InputError(f"{repo_id} is neither a local path nor a repository on the Hub. {remedy}") from error
    except (errors.HTTPError, errors.HfHubHTTPError, errors.EntryNotFoundError, errors.OfflineModeIsEnabled) as error:
        cause, advice = hub_failure(error)
        remedy = advice or _suggestion(Path(repo_id)) or "Check the name and your connection, or give a local folder."
        raise InputError(f"{repo_id} is not a local path, and the Hub did not serve it ({cause}). {remedy}") from error


def hub_failure(error: BaseException) -> tuple[str, str | None]:
    """What the Hub or the network said, in one line, and the remedy if the status shows one.

    The client wraps the response in other errors, and starts some messages with only the request's id.
    """
    answered: Any = error
    while getattr(answered, "response", None) is None:
        if answered.__cause__ is None:
            return str(answered).strip().partition("\n")[0] or type(answered).__name__, None
        answered = answered.__cause__
    response = answered.response
    cause = f"{response.status_code} {response.reason_phrase}"
    said = getattr(answered, "server_message", None)
    if said:
        cause += f": {' '.join(said.split())[:300]}"
    return cause, _REMEDIES.get(response.status_code)


def read_model_files(folder: Path) -> dict[str, bytes]:
    """The bytes of a model's or an ONNX export's own files, checked: no code, no card and nothing of the user's."""
    finish_save(folder)
    patterns = (*(EXPORT_FILES if (folder / TASK_FILE).exists() else MODEL_FILES), CHECKSUMS_FILE)
    paths = [path for path in visible_entries(folder) if matches(path.name, patterns) and path.is_file()]
    files = {path.name: path.read_bytes() for path in paths}
    check_saved(folder, patterns, files)
    return files


class SavedModel:
    """A model's files, each parsed when it is first needed. Use it inside `explaining_damage`.

    Args:
        files: a folder, or what `read_model_files` gives for one.
        source: what messages call the model.
    """

    def __init__(self, files: Path | Mapping[str, bytes], source: object = None) -> None:
        self.source = source or (files if isinstance(files, Path) else "the model's folder")
        self.files = read_model_files(files) if isinstance(files, Path) else files
        try:
            config = self._read("config.json")
        except ValueError as error:
            raise InputError(
                f"{self.source} has no readable config.json. "
                "Give the output folder of `prism train`, or a prism's Hub id."
            ) from error
        if not isinstance(config, dict) or config.get("model_type") != MODEL_TYPE:
            raise InputError(f"{self.source} is not a word prism. To train one on its embeddings, pass it to --facets.")
        check_format_version(f"The model in {self.source}", config.get("format_version"), FORMAT_VERSION)
        self.config: dict[str, Any] = EARLIER_DEFAULTS | {"label_offset": 0.0} | config

    def _read(self, name: str) -> Any:
        if name not in self.files:
            raise ValueError(f"it lacks {name}")
        return json.loads(self.files[name])

    def explaining_damage(self) -> AbstractContextManager[None]:
        return reporting_damage(f"The model in {self.source}")

    @property
    def class_name(self) -> str:
        """The class that it was saved from, which says what head it has."""
        return next(iter(self.config.get("architectures") or ()), "")

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """The weights and the tables, as read-only views of the files' bytes."""
        shards = [name for name in self.files if name.endswith(".safetensors")]
        if not shards or "model.safetensors" in shards:
            shards = ["model.safetensors"]
        return {name: array for shard in shards for name, array in read_safetensors(self.files[shard]).items()}

    def weight(self, name: str, *shape: int) -> np.ndarray:
        """A float32 copy of a weight, which must have this shape."""
        if name not in self.arrays:
            raise InputError(f"{self.source} lacks the weights {name}. Download or save it again.")
        if self.arrays[name].dtype.kind != "f":
            raise ValueError(f"{name} is not in float32 or float16")
        weight = self.arrays[name].astype(np.float32)
        if weight.shape != shape:
            raise ValueError(f"{name} has the shape {weight.shape}, and config.json says {shape}")
        if not np.isfinite(weight).all():
            raise ValueError(f"{name} is not finite")
        return weight

    @cached_property
    def tables(self) -> list[TableData]:
        """Each table, checked against its entry in the configuration."""
        arrays = {name.partition("embeddings.tables.")[2]: array for name, array in self.arrays.items()}
        tables = []
        for number, spec in enumerate(self.config["tables"]):
            tables.append(TableData.from_arrays(spec, arrays_under(f"{number}.", arrays)))
            if not _fits(tables[-1], spec, self.config["vocab_size"]):
                raise ValueError(f"table {number} does not match config.json")
        return tables

    @cached_property
    def tokenizer_settings(self) -> dict[str, Any]:
        return self._read("tokenizer_config.json")

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        """Each word's id."""
        ids = self._read("tokenizer.json")["model"]["vocab"]
        if len(ids) != self.config["vocab_size"] or not all(type(number) is int for number in ids.values()):
            raise ValueError("its vocabulary was made for other facets")
        return ids

    @cached_property
    def splitters(self) -> list[Splitter]:
        saved = self._read(PIECES_FILE)
        check_format_version(f"The tokenizer in {self.source}", saved.get("format_version"), FORMAT_VERSION)
        splitters = list(map(splitter_from_dict, saved["pieces"]))
        sizes = [spec["rows"] for spec in self.config["tables"] if spec["kind"] == "pieces"]
        if [splitter.size for splitter in splitters] != sizes:
            raise ValueError("its tokenizer was made for other facets")
        return splitters


def _fits(data: TableData, spec: dict[str, Any], vocab_size: int) -> bool:
    rows = spec["rows"]
    dim = spec["dim"]
    is_scaled = spec["dtype"] in ("int8", PQ)
    if not data.table.fits(rows, dim) or data.start < 0 or is_scaled != (data.table.scales is not None):
        return False
    if data.spec.get("refined") != spec.get("refined"):
        return False
    if data.rows is None or data.unknown is None:
        return True
    if data.rows.shape != (vocab_size,) or data.rows.dtype.kind != "i" or data.unknown.shape != (dim,):
        return False
    return bool(data.rows.min() >= -1 and data.rows.max() < rows)
