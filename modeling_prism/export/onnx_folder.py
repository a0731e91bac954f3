"""The ONNX export: a facet, a graph, and the part of this package that runs them without torch."""

import json
import shutil
from pathlib import Path

from ..code_files import PACKAGE
from ..pretrained import PrismPreTrainedModel
from ..tokenization_prism import PrismTokenizer
from .folders import RUNTIME_FOLDER
from .onnx_graph import onnx_graph
from .onnx_network import FORMAT_VERSION, GRAPH_FILE, TASK_FILE
from .torch_network import TorchNetwork, with_head

_RUNTIME = (
    *("atomic", "chains", "decoding", "errors", "hub_files", "packing", "spans", "splitters", "tables", "words"),
    *("cli/predict", "cli/running", "facets/facet", "facets/storage"),
    *("export/network", "export/onnx_network", "export/predictor", "export/streaming"),
)
_PREDICT = f'''"""Predict with the model in this folder. Needs only onnxruntime, tokenizers and numpy.

From a shell, `python predict.py [FILE]` reads one text a line. In Python, call `Predictor(folder)(texts)`.
"""

import sys
from pathlib import Path

HERE = Path(__file__).absolute().parent
sys.path.insert(0, str(HERE))

from {RUNTIME_FOLDER}.cli.predict import main  # noqa: E402
from {RUNTIME_FOLDER}.export import predictor  # noqa: E402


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
    for module in _RUNTIME:
        copy = folder / RUNTIME_FOLDER / f"{module}.py"
        copy.parent.mkdir(parents=True, exist_ok=True)
        (copy.parent / "__init__.py").write_text('"""A part of word-prisms, under the Apache License 2.0."""\n')
        shutil.copyfile(PACKAGE / f"{module}.py", copy)
