"""Running an ONNX export for `Predictor`: its facet gives the words' vectors, and its graph does the rest."""

import json
from pathlib import Path

import numpy as np

from ..errors import InputError, check_format_version, import_extra
from ..facets.facet import Facet
from ..facets.storage import read_facet
from .network import Task

FORMAT_VERSION = 1
GRAPH_FILE, TASK_FILE = "model.onnx", "predictor.json"


class OnnxNetwork:
    def __init__(self, folder: Path, *, threads: int | None = None) -> None:
        runtime = import_extra("onnxruntime", "onnx", "Running an ONNX export")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        try:
            saved = json.loads((folder / TASK_FILE).read_bytes())
            check_format_version(f"The export in {folder}", saved.pop("format_version", None), FORMAT_VERSION)
            self.task = Task(**saved)
            self._session = runtime.InferenceSession(folder / GRAPH_FILE, options, providers=["CPUExecutionProvider"])
        except InputError:
            raise
        except Exception as error:  # onnxruntime's errors have no common base
            raise InputError(f"The export in {folder} is damaged ({error}). Export it again.") from error
        self._facet = Facet(**read_facet(folder)._asdict())

    def scores(self, words: list[str], index: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        raise NotImplementedError
