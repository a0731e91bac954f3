"""A folder on disk for a source that is either a local path or a Hub id."""

import difflib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..core.errors import CHECKSUMS_FILE, InputError
from .names import CARD_FILE, MODEL_TYPE, TASK_FILE
from .saving import EXPORT_FILES, MODEL_FILES, finish_save, read_object
from .streams import local_path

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
        close = difflib.get_close_matches(path.name, [entry.name for entry in path.parent.iterdir()], n=1, cutoff=0.75)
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


def read_card(folder: Path) -> str:
    """The text of the folder's README, which is empty if it has none."""
    path = folder / CARD_FILE
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def card_metadata(card: str) -> dict[str, Any]:
    """The YAML at the head of a README, or nothing if it has none that can be read."""
    import yaml
    from huggingface_hub import RepoCard

    if not card.lstrip().startswith("---"):
        return {}  # the library would log a warning
    try:
        return dict(RepoCard(card).data.to_dict())
    except (ValueError, TypeError, yaml.YAMLError):
        return {}
