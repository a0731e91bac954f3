"""Uploading a model, an export or a facet to the Hub, in one commit."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from huggingface_hub import CommitOperationAdd, HfApi, RepoCard, errors, get_token

from ..errors import InputError
from ..facets.facet import Facet
from ..facets.storage import FACET_FILE, read_facet
from ..hub_files import local_path
from .cards import CARD_FILE, renamed, write_facet_card
from .folders import code_files, folder_size, own_files, save_model

if TYPE_CHECKING:
    from ..pretrained import PrismPreTrainedModel
    from ..tokenization_prism import PrismTokenizer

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
    names = own_files(folder)
    if not names:
        raise InputError(f"{source} holds no model or facet. Give the output folder of a prism command.")
    if "config.json" in names and "modules.json" not in names:
        from .torch_network import load_model

        model, tokenizer = load_model(folder)  # which also shows that it is whole
        if (model._collapses and not model.config.collapsed) or not {CARD_FILE, *code_files()} <= set(names):
            return push_model(model, tokenizer, repo_id, private=private, token=token, **commit)
    repo_id = open_repository(repo_id, private=private, token=token)
    if CARD_FILE in names or FACET_FILE not in names:
        return _commit(folder, repo_id, folder / CARD_FILE, token=token, **commit)
    with tempfile.TemporaryDirectory(prefix="prism-") as temporary:
        facet = Facet(**read_facet(folder)._asdict())
        write_facet_card(Path(temporary), facet, name=repo_id, size=folder_size(folder))
        return _commit(folder, repo_id, Path(temporary, CARD_FILE), token=token, **commit)


def push_model(
    model: "PrismPreTrainedModel",
    tokenizer: "PrismTokenizer",
    repo_id: str,
    *,
    private: bool | None = None,
    token: Token = None,
    tags: Sequence[str] | None = None,
    max_shard_size: object = None,  # the tables are never sharded
    **commit: Any,
) -> str:
    repo_id = open_repository(repo_id, private=private, token=token)
    with tempfile.TemporaryDirectory(prefix="prism-") as temporary:
        folder = Path(temporary)
        save_model(model.collapse() if model._collapses else model, tokenizer, folder, name=repo_id)
        if added := [*(model.model_tags or ()), *(tags or ())]:
            card = RepoCard.load(folder / CARD_FILE)
            card.data["tags"] = list(dict.fromkeys([*card.data["tags"], *added]))
            card.save(folder / CARD_FILE)
        return _commit(folder, repo_id, folder / CARD_FILE, token=token, **commit)


def _commit(
    folder: Path,
    repo_id: str,
    card: Path,
    *,
    token: Token,
    commit_message: str | None = None,
    revision: str | None = None,
    **options: Any,
) -> str:
    entries = [folder / name for name in own_files(folder) if name != CARD_FILE]
    files = [file for entry in entries for file in (sorted(entry.rglob("*.py")) if entry.is_dir() else [entry])]
    operations = [CommitOperationAdd(file.relative_to(folder).as_posix(), file) for file in files]
    if card.is_file():
        operations.append(CommitOperationAdd(CARD_FILE, renamed(card.read_text(encoding="utf-8"), repo_id).encode()))
    api, message = HfApi(token=token), commit_message or "Upload with word-prisms"
    with _explaining_failure(repo_id):
        if revision not in (None, "main") and not str(revision).startswith("refs/pr/"):
            api.create_branch(repo_id, branch=str(revision), exist_ok=True)
        return api.create_commit(repo_id, operations, commit_message=message, revision=revision, **options).commit_url
