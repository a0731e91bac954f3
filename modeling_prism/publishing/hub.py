"""Uploading a model, an export or a facet to the Hub, in one commit."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, errors, get_token

from ..core.errors import InputError
from ..core.saving import code_files
from ..facets.facet import Facet
from ..facets.storage import read_facet
from ..files.folders import folder_size, own_names, own_paths
from ..files.hub import local_path
from ..files.names import CARD_FILE, FACET_FILE, RESULTS_FILE
from .cards import card_for_hub, write_facet_card
from .model_folder import save_model

if TYPE_CHECKING:
    from ..core.pretrained import PrismPreTrainedModel
    from ..core.tokenization_prism import PrismTokenizer

Token = str | bool | None


@contextmanager
def _explaining_failure(repo_id: str) -> Iterator[None]:
    try:
        yield
    except errors.HFValidationError as error:
        raise InputError(f"{repo_id!r} is no name for a repository: {error}") from error
    except (errors.HTTPError, errors.HfHubHTTPError, errors.OfflineModeIsEnabled) as error:
        refused = getattr(getattr(error, "response", None), "status_code", None) in (401, 403)
        remedy = (
            "Use a token that may write to it: hf auth login" if refused else "Check your connection, and push again."
        )
        raise InputError(f"The Hub did not take {repo_id} ({str(error).strip().splitlines()[0]}). {remedy}") from error


def open_repository(repo_id: str, *, private: bool | None = None, token: Token = None) -> str:
    """Create the repository if it is new, which also shows that we may write, and return its full id."""
    if not isinstance(token, str) and get_token() is None:
        raise InputError("Pushing to the Hub needs a token, and none was found. Run `hf auth login`, or set HF_TOKEN.")
    with _explaining_failure(repo_id):
        return HfApi(token=token).create_repo(repo_id, private=private, exist_ok=True).repo_id


def push_folder(
    source: str | os.PathLike[str], repo_id: str, *, private: bool | None = None, token: Token = None, **commit: Any
) -> str:
    """Upload what is ours in a folder, and return the commit's address. A model is collapsed first, if it can be."""
    folder = local_path(source)
    files = _files_of(folder)
    if not files:
        raise InputError(f"{source} holds no model or facet. Give the output folder of a prism command.")
    with tempfile.TemporaryDirectory(prefix="prism-") as temporary:
        made = Path(temporary)
        if "config.json" in files and "modules.json" not in files:
            from ..inference.torch_network import load_model

            model, tokenizer = load_model(folder)  # which also shows that it is whole
            if (model._collapses and not model.config.collapsed) or not {CARD_FILE, *code_files()} <= set(files):
                save_model(model.collapse() if model._collapses else model, tokenizer, made, name=repo_id)
                files = _files_of(made) | {name: files[name] for name in (CARD_FILE, RESULTS_FILE) if name in files}
        elif CARD_FILE not in files and FACET_FILE in files:
            write_facet_card(made, Facet(**read_facet(folder)._asdict()), name=repo_id, size=folder_size(folder))
            files[CARD_FILE] = made / CARD_FILE
        return _commit(files, open_repository(repo_id, private=private, token=token), token=token, **commit)


def push_model(
    model: "PrismPreTrainedModel",
    tokenizer: "PrismTokenizer",
    repo_id: str,
    *,
    private: bool | None = None,
    token: Token = None,
    max_shard_size: object = None,  # the tables are never sharded
    **commit: Any,
) -> str:
    repo_id = open_repository(repo_id, private=private, token=token)
    commit["tags"] = [*(model.model_tags or ()), *(commit.get("tags") or ())]
    with tempfile.TemporaryDirectory(prefix="prism-") as temporary:
        save_model(model.collapse() if model._collapses else model, tokenizer, Path(temporary), name=repo_id)
        return _commit(_files_of(Path(temporary)), repo_id, token=token, **commit)


def _files_of(folder: Path) -> dict[str, Path]:
    return {file.relative_to(folder).as_posix(): file for file in own_paths(folder)}


def _published(api: HfApi, repo_id: str, revision: str | None) -> tuple[list[str], str]:
    """The files that the repository has now, and its card."""
    try:
        names = api.list_repo_files(repo_id, revision=revision)
    except (errors.EntryNotFoundError, errors.RevisionNotFoundError, errors.RepositoryNotFoundError):
        return [], ""  # it has no commit yet
    if CARD_FILE not in names:
        return names, ""
    return names, Path(api.hf_hub_download(repo_id, CARD_FILE, revision=revision)).read_text("utf-8", "replace")


def _commit(
    files: dict[str, Path],
    repo_id: str,
    *,
    token: Token,
    commit_message: str | None = None,
    revision: str | None = None,
    tags: Sequence[str] = (),
    **options: Any,
) -> str:
    """Replace what was ours in the repository. An earlier export's files would otherwise be loaded instead."""
    api, message = HfApi(token=token), commit_message or "Upload with word-prisms"
    with _explaining_failure(repo_id):
        if revision not in (None, "main") and not str(revision).startswith("refs/pr/"):
            api.create_branch(repo_id, branch=str(revision), exist_ok=True)
        names, old_card = _published(api, repo_id, revision)
        contents: dict[str, Path | bytes] = dict(files)
        if CARD_FILE in files:
            card = files[CARD_FILE].read_text(encoding="utf-8")
            contents[CARD_FILE] = card_for_hub(card, repo_id, earlier=old_card, tags=tags).encode()
        operations: list[Any] = [CommitOperationAdd(name, content) for name, content in contents.items()]
        operations += [CommitOperationDelete(n) for n in own_names(names, old_card) if n not in {*files, CARD_FILE}]
        try:
            return api.create_commit(
                repo_id, operations, commit_message=message, revision=revision, **options
            ).commit_url
        except ValueError as error:
            raise InputError(f"The Hub did not take {repo_id}: {error}") from error
