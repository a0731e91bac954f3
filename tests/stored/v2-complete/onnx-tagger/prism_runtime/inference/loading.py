"""Choosing the engine for a folder, and loading it. Each engine's libraries are imported only if it is chosen."""

import warnings
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ..core.errors import InputError, check_choice
from ..files.names import TASK_FILE
from ..files.saved_model import SavedModel
from .engine import Engine
from .onnx_engine import OnnxEngine

ENGINES = ("auto", "native", "onnx", "torch")
_NOT_COMPILED = "word-prisms was installed without its native engine. Install a C compiler, then word-prisms again."


def load_engine(folder: Path, source: str, *, engine: str, threads: int | None) -> Engine:
    """The engine of this name, or for "auto" the fastest that runs the model. Messages call the folder `source`."""
    check_choice("engine", engine, ENGINES)
    if (folder / TASK_FILE).exists():
        if engine not in ("auto", "onnx"):
            raise InputError(f"{source} is an ONNX export. The {engine} engine runs the model that it was made from.")
        return OnnxEngine(folder, threads=threads)

    saved = SavedModel(folder, source)
    if engine == "onnx":
        raise InputError(f"{source} is not an ONNX export. Run: prism export {source} --format onnx --output-dir D")
    if engine == "torch":
        return _torch_engine(saved, threads)
    with saved.explaining_damage():
        obstacle = _obstacle_to_native(saved)
    if obstacle is not None:
        if engine == "native":
            raise InputError(f"The native engine cannot run {source}: {obstacle}. Use the torch engine.")
        return _torch_engine(saved, threads)

    try:
        from .native.engine import NativeEngine
    except ImportError as error:
        if engine == "native":
            raise InputError(_NOT_COMPILED) from error
        _warn_not_compiled()
        return _torch_engine(saved, threads)
    return NativeEngine(saved, threads=threads)


def _obstacle_to_native(saved: SavedModel) -> str | None:
    config = saved.config
    if saved.class_name not in ("PrismForTokenClassification", "PrismForSequenceClassification"):
        return "it has no head"
    if not config["collapsed"]:
        return "it is not collapsed"
    if config["encoder"] != "lstm":
        return f"its encoder is {config['encoder']}"
    if config.get("dtype") in ("bfloat16", "float64"):
        return f"it is saved in {config['dtype']}"
    return None


@cache
def _warn_not_compiled() -> None:
    warnings.warn(f"{_NOT_COMPILED} Until then, torch predicts, several times slower.", stacklevel=1)


def _torch_engine(saved: SavedModel, threads: int | None) -> Engine:
    if find_spec("torch") is None or find_spec("transformers") is None:
        raise InputError(f"Only the torch engine can run {saved.source} here. Run: pip install torch transformers")
    from .torch_engine import TorchEngine, load_saved

    return TorchEngine(*load_saved(saved), threads=threads)
