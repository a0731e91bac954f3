"""Compiles the native engine when the package is built. Without a working compiler, the package is built without it."""

import os
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

NATIVE = Path("modeling_prism", "inference", "native")
# Operations are fused only where the source says so, so that all processors round alike. The rest help vectorising.
GCC_FLAGS = [
    "-std=c11",
    "-O3",
    "-g0",
    "-ffp-contract=off",
    "-fno-trapping-math",
    "-fno-math-errno",
    "-fvisibility=hidden",
]
WARNINGS = ["-Wall", "-Wextra"]


def compile_engine(root: Path, destination: Path) -> Path:
    """Build the extension under `destination`, at its place in the package. CFLAGS and CC apply as usual."""
    is_windows = sys.platform == "win32"
    extension = Extension(
        ".".join((*NATIVE.parts, "compiled")),
        sources=sorted(str(file) for file in (root / NATIVE / "c").rglob("*.c")),
        extra_compile_args=["/std:c11"] if is_windows else GCC_FLAGS + WARNINGS,
        libraries=[] if is_windows else ["m"],
        py_limited_api=True,
    )
    command = build_ext(Distribution({"ext_modules": [extension]}))
    with tempfile.TemporaryDirectory() as objects:
        command.build_lib, command.build_temp, command.force = str(destination), objects, True
        command.ensure_finalized()
        command.run()
    return Path(command.get_ext_fullpath(extension.name))


class NativeEngineHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        self._scratch = tempfile.TemporaryDirectory()
        is_editable = version == "editable"
        try:
            library = compile_engine(root, root if is_editable else Path(self._scratch.name))
        except (BaseError, CCompilerError) as error:
            if os.environ.get("CIBUILDWHEEL"):  # a published wheel must have it
                raise
            self.app.display_warning(f"Building word-prisms without its native engine: {error}")
            return
        if not is_editable:
            build_data["force_include"][str(library)] = (NATIVE / library.name).as_posix()
            build_data["pure_python"] = False
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data["tag"] = f"cp311-abi3-{platform}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


if __name__ == "__main__":  # rebuilds it in a checkout, after a change to the C
    checkout = Path(__file__).resolve().parents[1]
    print(compile_engine(checkout, checkout))
