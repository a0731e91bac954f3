"""Output folders: which files in them are ours, guarding an earlier result, and saving a model with its card."""

import os
import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..facets.storage import FACET_FILES
from ..hub_files import local_path
from ..layout import PIECES_FILE, WEIGHT_FILES
from .cards import CARD_FILE, write_model_card
from .onnx_network import GRAPH_FILE, TASK_FILE

if TYPE_CHECKING:
    from ..pretrained import PrismPreTrainedModel
    from ..tokenization_prism import PrismTokenizer

RESULTS_FILE = "all_results.json"
RUNTIME_FOLDER = "prism_runtime"
PACKAGE = Path(__file__).parents[1]

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", PIECES_FILE)
# Each kind of folder that we write: the file that marks it, and the others. A model also has its code.
_KINDS = {
    "config.json": (*WEIGHT_FILES, *_TOKENIZER_FILES, "modules.json", RESULTS_FILE),
    TASK_FILE: (GRAPH_FILE, "predict.py", RUNTIME_FOLDER, RESULTS_FILE),
    FACET_FILES[0]: FACET_FILES[1:],
    "vectors.txt": (),
}


@cache
def code_files() -> frozenset[str]:
    """The files that travel with a model: those that modeling_prism.py reaches."""
    found, waiting = set(), ["modeling_prism.py"]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            imported = re.findall(r"^from \.(\w+) import", (PACKAGE / name).read_text(encoding="utf-8"), re.MULTILINE)
            waiting += [f"{module}.py" for module in imported]
    return frozenset(found)


def _matches(folder: Path, markers: list[str]) -> list[str]:
    patterns = [CARD_FILE, *markers, *(name for marker in markers for name in _KINDS[marker])]
    patterns += code_files() if "config.json" in markers else ()
    return sorted({entry.name for pattern in patterns for entry in folder.glob(pattern)})


def own_files(folder: Path) -> list[str]:
    """The entries that make up the model, export or facet in `folder`: no checkpoint, and nothing of the user's."""
    markers = [marker for marker in _KINDS if (folder / marker).is_file()]
    return _matches(folder, markers) if markers else []


def check_output_dir(output_dir: str | os.PathLike[str], *, overwrite: bool) -> Path:
    """Refuse a folder in which a result could replace something, or cannot be written."""
    folder = local_path(output_dir)
    nearest = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file. Give a folder as --output-dir.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not writable. Choose another --output-dir.")
    if not overwrite and (taken := _matches(folder, list(_KINDS))):
        shown = next((name for name in taken if name in _KINDS), taken[0])
        raise InputError(
            f"{folder} already holds {shown}. Choose another --output-dir, or pass --overwrite-output-dir."
        )
    return folder


def folder_size(folder: Path) -> int:
    """The bytes of what is ours in it."""
    entries = [folder / name for name in own_files(folder)]
    files = [file for entry in entries for file in (entry.rglob("*.py") if entry.is_dir() else [entry])]
    return sum(file.stat().st_size for file in files)


def save_model(model: "PrismPreTrainedModel", tokenizer: "PrismTokenizer", folder: Path, *, name: str) -> None:
    """The model, its tokenizer, its code and its card, whose snippet loads it as `name`."""
    from .torch_network import quiet_transformers

    with quiet_transformers():
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    write_model_card(folder, model.config.to_dict(), name=name, size=folder_size(folder))
