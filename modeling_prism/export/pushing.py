"""Uploading a model, an export or a facet to the Hub, in one commit."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, RepoCard, errors, get_token
from huggingface_hub.repocard import REGEX_YAML_BLOCK

from ..core.errors import CHECKSUMS_FILE, CODE_FILES, InputError
from ..facets.facet import read_facet
from ..files.folders import MODEL_RESULT, card_metadata, folder_size, is_our_card, own_files, own_paths, read_card
from ..files.loading import hub_failure
from ..files.saving import CARD_FILE, FACET_FILE, RESULTS_FILE, TASK_FILE, check_saved, read_object, staged_folder
from ..files.streams import decode, local_path
from .cards import FACET_TAGS, MODEL_TAGS, NAME_LINE, name_line, render, save_model, write_facet_card

Token = str | bool | None

_MODEL_ENDINGS = (
    *(".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".onnx", ".gguf", ".h5", ".keras", ".msgpack", ".tflite"),
    *(".pkl", ".pickle", ".joblib", ".skops", ".ftz", "config.cfg"),  # of scikit-learn, fastText and spaCy
)
_SETTINGS = (CARD_FILE, CHECKSUMS_FILE, "config.json", "tokenizer_config.json", FACET_FILE, TASK_FILE)
_PLAIN_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)  # all of ours are such, and any file system takes them
_END_OF_OWN_TEXT = "<!-- A push keeps the text above this line, and replaces the text below it. -->"


class _Published(NamedTuple):
    """What a repository holds now."""

    repo_id: str
    ours: list[str]  # the files of the model, export or facet
    others: list[str]
    card: str
    config: Mapping[str, Any]


@contextmanager
def _explaining_failure(repo_id: str) -> Iterator[None]:
    try:
        yield
    except errors.HFValidationError as error:
        raise InputError(f"{repo_id!r} is no name for a repository: {error}") from error
    # The client reports a failed upload of a large file as a RuntimeError.
    except (errors.HTTPError, errors.HfHubHTTPError, errors.OfflineModeIsEnabled, RuntimeError) as error:
        cause, remedy = hub_failure(error)
        remedy = remedy or "Check your connection, and push again."
        raise InputError(f"The Hub did not take {repo_id} ({cause}). {remedy}") from error


def open_repository(repo_id: str, *, token: Token = None, **options: Any) -> str:
    """Create the repository if it is new, make sure that a model would be taken, and return its full id."""
    return _open(HfApi(token=token), repo_id, MODEL_RESULT, **options).repo_id


def _open(
    api: HfApi,
    repo_id: str,
    writes: Collection[str],
    private: bool | None = None,
    revision: str | None = None,
    create_pr: bool = False,
) -> _Published:
    """Create the repository if it is new, and refuse one that would not take a push of the files `writes`."""
    if not isinstance(api.token, str) and get_token() is None:
        raise InputError("Pushing to the Hub needs a token, and none was found. Run `hf auth login`, or set HF_TOKEN.")
    with _explaining_failure(repo_id):
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        if private and api.model_info(repo_id).private is False:  # `create_repo` leaves an existing one as it is
            raise InputError(
                f"{repo_id} exists and is public, and a private push was asked for, so nothing was uploaded. "
                "Make it private in its settings on the Hub, or push to a new repository."
            )
        # `create_repo` succeeds with a read-only token if the repository exists. An upload's first step doesn't,
        # and a file as small as this one is only announced by it.
        api.preupload_lfs_files(repo_id, [CommitOperationAdd(CARD_FILE, b"\n")], create_pr=create_pr)
        published = _published(api, repo_id, revision)
    if not any(name.endswith(_MODEL_ENDINGS) for name in published.ours):
        found = [name for name in published.others if name.endswith(_MODEL_ENDINGS) or name == "config.json"]
        if found:
            raise InputError(
                f"{repo_id} holds another kind of model ({', '.join(found[:3])}), whose card a push would replace. "
                "Push to another repository, or delete those files on the Hub first."
            )
    for name in published.others:
        if name in writes and name != CARD_FILE:  # cards are merged
            raise InputError(
                f"A push would replace {name} in {repo_id}, which no prism command wrote. "
                "Push to another repository, or rename that file on the Hub first."
            )
    return published


def push_folder(source: str | os.PathLike[str], repo_id: str, **options: Any) -> str:
    """Upload what is ours in a folder, and return the commit's address. A model is collapsed first, if it can be."""
    folder = local_path(source)
    files = _files_of(folder)
    if not files:
        raise InputError(f"{source} holds no model or facet. Give the output folder of a prism command.")
    check_saved(folder)
    with tempfile.TemporaryDirectory(prefix="prism-") as temporary:
        scratch = Path(temporary)  # for what a folder that was saved from Python lacks
        if "config.json" in files and "modules.json" not in files:
            from ..inference.torch_engine import load_model

            model, tokenizer = load_model(folder)  # which also shows that it is whole
            if _should_collapse(model) or not {CARD_FILE, *CODE_FILES} <= set(files):
                with staged_folder(scratch) as staging:
                    save_model(model.collapse() if _should_collapse(model) else model, tokenizer, staging, name=repo_id)
                    for kept in {CARD_FILE, RESULTS_FILE} & set(files):
                        shutil.copyfile(files[kept], staging / kept)
                files = _files_of(scratch)
        elif CARD_FILE not in files and FACET_FILE in files:
            write_facet_card(scratch, read_facet(folder), name=repo_id, size=folder_size(folder))
            files[CARD_FILE] = scratch / CARD_FILE
        return _push(files, repo_id, **options)


def push_model(model: Any, tokenizer: Any, repo_id: str, **options: Any) -> str:
    """Upload a model from memory, collapsed if it can be, and return the commit's address."""
    options.pop("max_shard_size", None)  # the tables are never sharded
    tags = [tag for tag in model.model_tags or () if not tag.startswith("facet:")]  # our card has a table of those
    options["tags"] = [*tags, *(options.get("tags") or ())]
    with tempfile.TemporaryDirectory(prefix="prism-") as temporary:
        save_model(model.collapse() if _should_collapse(model) else model, tokenizer, Path(temporary), name=repo_id)
        return _push(_files_of(Path(temporary)), repo_id, **options)


def _should_collapse(model: Any) -> bool:
    """A base checkpoint stays as it is, since its projections are still to be trained."""
    from ..model.building import is_base
    from ..model.collapse import collapses

    return collapses(model.config) and not model.config.collapsed and not is_base(model)


def _files_of(folder: Path) -> dict[str, Path]:
    return {file.relative_to(folder).as_posix(): file for file in own_paths(folder)}


def _published(api: HfApi, repo_id: str, revision: str | None) -> _Published:
    """Tell our files from the others as in a folder, with a copy in which only settings and code have content."""
    try:
        names = api.list_repo_files(repo_id, revision=revision)
    except (errors.EntryNotFoundError, errors.RevisionNotFoundError, errors.RepositoryNotFoundError):
        # A new branch starts as the main one is, and a new repository has no commit yet.
        return _Published(repo_id, [], [], "", {}) if revision is None else _published(api, repo_id, None)

    with tempfile.TemporaryDirectory(prefix="prism-") as temporary:
        copy = Path(temporary)
        for entry in filter(_PLAIN_NAME.fullmatch, {name.partition("/")[0] for name in names}):
            if entry in names and (entry in _SETTINGS or entry.endswith(".py")):
                shutil.copyfile(api.hf_hub_download(repo_id, entry, revision=revision), copy / entry)
            else:
                (copy / entry).touch()
        own_entries = set(own_files(copy)) - {CARD_FILE}
        ours = [name for name in names if name.partition("/")[0] in own_entries]
        others = sorted(set(names) - set(ours))
        return _Published(repo_id, ours, others, read_card(copy), read_object(copy / "config.json"))


def _push(
    files: dict[str, Path],
    repo_id: str,
    *,
    private: bool | None = None,
    token: Token = None,
    commit_message: str | None = None,
    revision: str | None = None,
    tags: Sequence[str] = (),
    **options: Any,
) -> str:
    """Replace what was ours in the repository. An earlier export's files would otherwise be loaded instead."""
    api = HfApi(token=token)
    earlier = _open(api, repo_id, files, private, revision, bool(options.get("create_pr")))
    repo_id = earlier.repo_id
    message = commit_message or "Upload with word-prisms"
    with _explaining_failure(repo_id):
        if revision not in (None, "main") and not str(revision).startswith("refs/pr/"):
            api.create_branch(repo_id, branch=str(revision), exist_ok=True)
        contents: dict[str, Path | bytes] = dict(files)
        if CARD_FILE in files:
            path = files[CARD_FILE]
            card = decode(path.read_bytes(), str(path), option=None).replace("\r\n", "\n")
            facets = read_object(files["config.json"]).get("facets") if "config.json" in files else None
            if facets and "generated_from_trainer" in _as_list(card_metadata(card).get("tags")):
                card += f"\n## Facets and their licences\n\n{render('facets.md.jinja', facets=facets)}"
            card = NAME_LINE.sub(lambda _: name_line(repo_id), card)
            contents[CARD_FILE] = _merge_cards(card, earlier, tags).encode()
        operations: list[Any] = [CommitOperationAdd(name, content) for name, content in contents.items()]
        operations += [CommitOperationDelete(name) for name in earlier.ours if name not in files]
        try:
            return api.create_commit(
                repo_id, operations, commit_message=message, revision=revision, **options
            ).commit_url
        except ValueError as error:
            raise InputError(f"The Hub did not take {repo_id}: {error}") from error


def _merge_cards(card: str, earlier: _Published, tags: Sequence[str]) -> str:
    """Add `tags` to the new card, and what people wrote on the earlier one: its metadata, and text that isn't ours."""
    if not (earlier.card or tags):
        return card
    try:
        new = RepoCard(card)
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"The metadata in {CARD_FILE} is not valid YAML ({error}). Correct it.") from error

    # Our tags, our scores and the data set that we named describe the earlier model.
    old = card_metadata(earlier.card)
    earlier_data = (earlier.config.get("provenance") or {}).get("hub_id")
    old_tags = [tag for tag in _as_list(old.pop("tags", None)) if tag not in (*MODEL_TAGS, *FACET_TAGS)]
    old_datasets = [name for name in _as_list(old.pop("datasets", None)) if name != earlier_data]
    for key, value in old.items():
        if key != "model-index" and new.data.get(key) is None:
            new.data[key] = value
    for key, added in (("tags", [*old_tags, *tags]), ("datasets", old_datasets)):
        names = [*_as_list(new.data.get(key)), *added]
        new.data[key] = list(dict.fromkeys(map(str, names))) or None

    own_text, marker, _ = REGEX_YAML_BLOCK.sub("", earlier.card).partition(_END_OF_OWN_TEXT)
    is_users = bool(marker) or not is_our_card(earlier.card)
    if is_users and own_text.strip() and is_our_card(card) and _END_OF_OWN_TEXT not in card:
        new.text = f"\n{own_text.strip()}\n\n{_END_OF_OWN_TEXT}\n{new.text}"
    return new.content


def _as_list(value: Any) -> list[Any]:
    """The Hub takes one name in place of a list of them."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
