"""The part of this package that an ONNX export carries, found by following the imports of its entry points."""

import ast
import sys
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

PACKAGE = Path(__file__).parents[1]
_ENTRY_POINTS = ("cli.predict", "inference.predictor", "inference.onnx_engine")
_LIBRARIES = {"numpy", "tokenizers", "onnxruntime", *sys.stdlib_module_names}
_COMPILED = "inference.native"  # it would run only on the machine that made the export


class _Imports(NamedTuple):
    at_start: set[str]  # our modules that a module imports at its top
    later: set[str]  # and those within its functions
    libraries: set[str]  # at its top


def runtime_files() -> list[Path]:
    """The files that the entry points need, relative to `PACKAGE`.

    A module that is imported within a function comes along if it runs on numpy, tokenizers and onnxruntime alone.
    """
    found: set[str] = set()
    waiting = list(_ENTRY_POINTS)
    while waiting:
        module = waiting.pop()
        if module not in found:
            found.add(module)
            waiting += _imports(module).at_start
            waiting += filter(_is_portable, _imports(module).later)
    return sorted(map(_path, found))


def _path(module: str) -> Path:
    return Path(*module.split(".")).with_suffix(".py")


@cache
def _is_portable(module: str) -> bool:
    if module.startswith(_COMPILED) or not (PACKAGE / _path(module)).is_file():
        return False
    imports = _imports(module)
    return imports.libraries <= _LIBRARIES and all(map(_is_portable, imports.at_start))


@cache
def _imports(module: str) -> _Imports:
    tree = ast.parse((PACKAGE / _path(module)).read_bytes())
    imports = _Imports(set(), set(), set())
    for node in ast.walk(tree):
        at_top = node in tree.body
        if isinstance(node, ast.ImportFrom) and node.level:
            (imports.at_start if at_top else imports.later).update(_own_modules(node, module))
        elif isinstance(node, ast.ImportFrom) and at_top:
            imports.libraries.add(str(node.module).partition(".")[0])
        elif isinstance(node, ast.Import) and at_top:
            imports.libraries.update(alias.name.partition(".")[0] for alias in node.names)
    return imports


def _own_modules(node: ast.ImportFrom, importer: str) -> list[str]:
    """The modules that a relative import names: `x` for `from .x import y`, and `y` for `from . import y`."""
    package = f"{PACKAGE.name}.{importer}".rpartition(".")[0]
    relative = [node.module] if node.module else [alias.name for alias in node.names]
    return [resolve_name("." * node.level + name, package).partition(".")[2] for name in relative]
