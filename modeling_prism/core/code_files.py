"""The code that is saved beside a model, for `trust_remote_code=True`."""

import os
import re
from functools import cache
from pathlib import Path

from .errors import InputError

PACKAGE = Path(__file__).parent
_ENTRIES = ("modeling_prism.py", "tokenization_prism.py")


@cache
def code_files() -> frozenset[str]:
    """The files that travel with a model: those that its classes' own files reach."""
    found, waiting = set(), [name for name in _ENTRIES if (PACKAGE / name).exists()]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            imported = re.findall(r"^from \.(\w+) import", (PACKAGE / name).read_text(encoding="utf-8"), re.MULTILINE)
            waiting += [f"{module}.py" for module in imported]
    return frozenset(found)


def refuse_foreign_code(folder: str | os.PathLike[str]) -> None:
    """Our files have common names, such as errors.py. Never save them over somebody's own."""
    present = sorted(name for name in code_files() if Path(folder, name).exists())
    if present and not set(_ENTRIES) & set(present):
        raise InputError(
            f"Saving would replace {Path(folder, present[0])} with a prism's code. Use a folder of its own."
        )
