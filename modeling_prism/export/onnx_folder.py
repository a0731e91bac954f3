"""The ONNX export: a facet, a graph, and the part of this package that runs them without torch."""

import json
import shutil
from pathlib import Path
from typing import Any

from ..core.pretrained import PrismPreTrainedModel
from ..core.task_kind import TaskSpec
from ..core.task_single_label import SingleLabel
from ..core.tokenization_prism import PrismTokenizer
from ..files.names import GRAPH_FILE, RUNTIME_FOLDER, TASK_FILE
from ..inference.torch_engine import task_spec, with_head
from .onnx_graph import onnx_graph
from .runtime_code import PACKAGE, runtime_files

_PREDICT = f'''"""Predict with the model in this folder. Needs only onnxruntime, tokenizers<1 and numpy.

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
    model = with_head(model)
    (folder / GRAPH_FILE).write_bytes(onnx_graph(model))
    model.to_facet(tokenizer).save(folder)
    task = _task_record(task_spec(model, tokenizer))
    (folder / TASK_FILE).write_text(json.dumps(task, indent=2) + "\n", encoding="utf-8")
    (folder / "predict.py").write_text(_PREDICT, encoding="utf-8")
    _write_package_marker(folder / RUNTIME_FOLDER)
    for file in runtime_files():
        copy = folder / RUNTIME_FOLDER / file
        _write_package_marker(copy.parent)
        shutil.copyfile(PACKAGE / file, copy)


def _task_record(spec: TaskSpec) -> dict[str, Any]:
    """predictor.json, in version 1 where that can say it all, so that earlier releases still open the export."""
    record = spec._asdict()
    if spec.problem_type not in (None, SingleLabel.problem_type):
        return {"format_version": 2, **record}
    del record["problem_type"], record["thresholds"]
    return {"format_version": 1, **record}


def _write_package_marker(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "__init__.py").write_text('"""A part of word-prisms, under the Apache License 2.0."""\n')
