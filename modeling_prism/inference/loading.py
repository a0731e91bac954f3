"""Choosing the engine for a folder, and loading it. Each engine's libraries are imported only if it is chosen."""

from pathlib import Path

from ..core.errors import InputError, check_choice
from ..files.names import TASK_FILE
from .engine import Engine
from .onnx_network import OnnxEngine

ENGINES = ("auto", "native", "onnx", "torch")


def load_engine(folder: Path, source: str, *, engine: str, threads: int | None) -> Engine:
    """The engine of this name, or for "auto" the fastest that runs the model. Messages call the folder `source`."""
    check_choice("engine", engine, ENGINES)
    if (folder / TASK_FILE).exists():
        if engine not in ("auto", "onnx"):
            raise InputError(f"{source} is an ONNX export. The {engine} engine runs the model that it was made from.")
        return OnnxEngine(folder, threads=threads)
    if engine == "onnx":
        raise InputError(f"{source} is not an ONNX export. Make one: prism export {source} --format onnx")

    from .torch_network import TorchEngine, load_model

    return TorchEngine(*load_model(folder), threads=threads)
