"""The ONNX export: a facet, a graph, and the part of this package that runs them without torch."""

import json
import shutil
from pathlib import Path

from ..core.pretrained import PrismPreTrainedModel
from ..core.tokenization_prism import PrismTokenizer
from ..files.names import GRAPH_FILE, RUNTIME_FOLDER, TASK_FILE
from ..inference.onnx_network import FORMAT_VERSION
from ..inference.torch_network import TorchNetwork, with_head
from .onnx_graph import onnx_graph

_PACKAGE = Path(__file__).parents[1]
_RUNTIME = (
    *("core/saving", "core/decoding", "core/errors", "core/packing", "core/spans"),
    *("core/splitters", "core/tables", "core/words", "files/hub", "files/names", "facets/facet", "facets/storage"),
    *("core/task_kind", "core/task_kinds", "core/task_tagging", "core/task_single_label"),
    *("core/task_multi_label", "core/task_regression", "inference/engine", "inference/loading", "inference/runner"),
    *("inference/onnx_network", "inference/predictor", "inference/streaming"),
    *("cli/predict", "cli/running"),
)
_PREDICT = f'''"""Predict with the model in this folder. Needs only onnxruntime, tokenizers and numpy.

From a shell, `python predict.py [FILE]` reads one text a line. In Python, call `Predictor(folder)(texts)`.
"""

import sys
from pathlib import Path

HERE = Path(__file__).absolute().parent
sys.path.insert(0, str(HERE))

from {RUNTIME_FOLDER}.cli.predict import main  # noqa: E402
from {RUNTIME_FOLDER}.inference import predictor  # noqa: E402


class Predictor(predictor.Predictor):
    def __init__(self, model=HERE, **options):
        super().__init__(model, **options)


if __name__ == "__main__":
    sys.exit(main(HERE))
'''


def write_onnx(model: PrismPreTrainedModel, tokenizer: PrismTokenizer, folder: Path) -> None:
    (folder / GRAPH_FILE).write_bytes(onnx_graph(with_head(model)))
    model.to_facet(tokenizer).save(folder)
    task = {"format_version": FORMAT_VERSION, **TorchNetwork(model, tokenizer).task._asdict()}
    (folder / TASK_FILE).write_text(json.dumps(task, indent=2) + "\n", encoding="utf-8")
    (folder / "predict.py").write_text(_PREDICT, encoding="utf-8")
    _write_package_marker(folder / RUNTIME_FOLDER)
    for module in _RUNTIME:
        copy = folder / RUNTIME_FOLDER / f"{module}.py"
        _write_package_marker(copy.parent)
        shutil.copyfile(_PACKAGE / f"{module}.py", copy)


def _write_package_marker(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "__init__.py").write_text('"""A part of word-prisms, under the Apache License 2.0."""\n')
