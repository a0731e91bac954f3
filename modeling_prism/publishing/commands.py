"""A command line for a model card: the one that was run, without the paths of the computer that it ran on."""

import json
import os
import shlex
from enum import Enum
from pathlib import Path
from typing import Any

from ..facets.facet import Facet

_PATH_FLAGS = ("_file", "_dir", "_path", "facets", "teacher", "dataset_name", "deepspeed", "_config")
_SWITCHES = ("no_collapse", "lowercase")  # take no value; TrainingArguments' flags take True or False


def command_line(command: str, *positional: Any, **flags: Any) -> str:
    words = ["prism", *command.split(), *map(without_folders, positional)]
    for name, value in flags.items():
        flag = f"--{name.replace('_', '-')}"
        if name in _SWITCHES:
            words += [flag] * bool(value)
        elif value is not None or name == "facet_norm":
            values = value if isinstance(value, list | tuple) else [value]
            words += [
                flag,
                *((without_folders if name.endswith(_PATH_FLAGS) or isinstance(v, Path) else _text)(v) for v in values),
            ]
    return shlex.join(words)


def _text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, dict) else str(value.value if isinstance(value, Enum) else value)


def without_folders(value: Any) -> str:
    """A local path's last part. A Hub id stays whole, and so do the options after a facet's source."""
    if isinstance(value, Facet):
        return str(value.origin.get("source", value.name))
    text = _text(value)
    for end in [len(text), *(place for place in range(len(text) - 1, 0, -1) if text[place] == ",")]:
        scheme = "spacy:" * text.startswith("spacy:")
        if os.path.exists(path := os.path.expanduser(text[len(scheme) : end])):  # noqa: PTH110, PTH111 - never raise
            return scheme + Path(os.path.abspath(path)).name + text[end:]  # noqa: PTH100 - keeps a link's own name
    return Path(text).name if isinstance(value, os.PathLike) or Path(text).is_absolute() else text
