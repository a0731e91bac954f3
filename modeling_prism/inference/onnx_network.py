"""Running an ONNX export for `Predictor`: its facet gives the words' vectors, and its graph does the rest."""

import json
from pathlib import Path

import numpy as np

from ..core.errors import InputError, check_format_version, import_extra
from ..core.packing import length_groups
from ..core.words import word_hash
from ..facets.facet import Facet
from ..facets.storage import read_facet
from ..files.names import GRAPH_FILE, TASK_FILE
from .network import Task

FORMAT_VERSION = 1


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
        self._needs_hashes = any(each.name == "hashes" for each in self._session.get_inputs())
        self._outputs = self._session.get_outputs()[0].shape[-1]
        self._facet = Facet(**read_facet(folder)._asdict())

    def scores(self, words: list[str], index: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        if not words:  # an empty text is one position of padding
            words, index = [""], np.zeros(1, dtype=np.int64)
        per_word, tagging = {"vectors": self._facet.embed(words)}, self.task.kind == "tagging"
        if self._needs_hashes:
            per_word["hashes"] = np.array(list(map(word_hash, words)), dtype=np.int64)
        starts = (np.cumsum(lengths) - lengths.ravel()).reshape(lengths.shape)
        parts = slice(2 if self.task.kind == "pair" else 1)
        scores = np.empty((lengths.sum() if tagging else len(lengths), self._outputs), dtype=np.float32)
        padded_lengths = np.maximum(lengths.max(axis=1), not tagging)
        for texts in length_groups(padded_lengths):
            own = lengths[texts, parts].T.ravel()  # all first parts, then all second parts
            steps = np.arange(padded_lengths[texts[0]])[:, None]
            places, real = starts[texts, parts].T.ravel() + steps, steps < own
            used, own_index = np.unique(index[np.where(real, places, 0)], return_inverse=True)
            inputs = {name: values[used] for name, values in per_word.items()}
            inputs |= {"index": own_index.reshape(places.shape), "lengths": own.astype(np.int32)}
            found = self._session.run(None, inputs)[0]
            scores[places[real] if tagging else texts] = found[real] if tagging else found
        return scores
