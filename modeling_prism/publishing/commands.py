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
            if value:
                words.append(flag)
        elif value is not None or name == "facet_norm":  # whose None is not its default
            words.append(flag)
            for each in value if isinstance(value, list | tuple) else [value]:
                is_path = name.endswith(_PATH_FLAGS) or isinstance(each, Path)
                words.append(without_folders(each) if is_path else _text(each))
    return shlex.join(words)


def _text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, dict) else str(value.value if isinstance(value, Enum) else value)


def without_folders(value: Any) -> str:
    """A local path's last part. A Hub id stays whole, and so do the options after a facet's source."""
    if isinstance(value, Facet):
        return str(value.origin.get("source", value.name))
    text = _text(value)
    scheme = "spacy:" if text.startswith("spacy:") else ""
    commas = [place for place, character in enumerate(text) if character == "," and place > 0]
    for end in [len(text), *reversed(commas)]:  # the longest part that exists, since a path may hold a comma too
        path = os.path.expanduser(text[len(scheme) : end])  # noqa: PTH111 - unlike Path's methods, these never raise
        if os.path.exists(path):  # noqa: PTH110
            return scheme + Path(os.path.abspath(path)).name + text[end:]  # noqa: PTH100 - keeps a link's own name
    return Path(text).name if isinstance(value, os.PathLike) or Path(text).is_absolute() else text
