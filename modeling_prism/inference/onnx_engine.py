"""Running an ONNX export for `Predictor`: its facet gives the words' vectors, and its graph does the rest."""

import json
import os
from pathlib import Path

import numpy as np

from ..core.decoding import length_groups
from ..core.errors import InputError, check_format_version
from ..core.words import word_hash
from ..facets.facet import read_facet
from ..files.messages import import_extra
from ..files.saving import GRAPH_FILE, TASK_FILE
from ..tasks import TaskSpec
from .engine import Engine

FORMAT_VERSION = 3


class OnnxEngine(Engine):
    name = "onnx"

    def __init__(self, folder: Path, source: str, *, threads: int | None = None) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it on import
        runtime = import_extra("onnxruntime", "onnx", "Running an ONNX export")
        runtime.disable_telemetry_events()  # in case it was imported before
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        try:
            saved = json.loads((folder / TASK_FILE).read_bytes())
            check_format_version(f"The export in {source}", saved.pop("format_version", None), FORMAT_VERSION)
            super().__init__(TaskSpec(**saved))
            self._session = runtime.InferenceSession(folder / GRAPH_FILE, options, providers=["CPUExecutionProvider"])
        except InputError:
            raise
        except Exception as error:  # onnxruntime's errors have no common base
            raise InputError(f"The export in {source} is damaged ({error}). Export it again.") from error
        self._needs_hashes = any(each.name == "hashes" for each in self._session.get_inputs())
        self._outputs = self._session.get_outputs()[0].shape[-1]
        self._facet = read_facet(folder)

    def scores(self, words: list[str], index: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        word_inputs = {"vectors": self._facet.embed(words)}
        if self._needs_hashes:
            word_inputs["hashes"] = np.array([word_hash(word) for word in words], dtype=np.int64)

        starts = (np.cumsum(lengths) - lengths.ravel()).reshape(lengths.shape)
        parts = 2 if self.spec.takes_pairs else 1
        padded_lengths = lengths.max(axis=1)
        rows = len(index) if self.task.per_word else len(lengths)
        scores = np.zeros((rows, self._outputs), dtype=np.float32)  # an empty text is in no group, and keeps these
        for texts in length_groups(padded_lengths):
            # The graph takes (positions, parts): all the first texts, and then all the second texts of pairs.
            part_lengths = lengths[texts, :parts].T.ravel()
            positions = np.arange(padded_lengths[texts[0]])[:, None]
            is_word = positions < part_lengths
            places = np.where(is_word, starts[texts, :parts].T.ravel() + positions, 0)
            found = self._run(word_inputs, index[places], part_lengths)
            if self.task.per_word:
                scores[places[is_word]] = found[is_word]
            else:
                scores[texts] = found
        return scores

    def _run(self, word_inputs: dict[str, np.ndarray], index: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The graph multiplies every vector that it is given, so it gets only those that `index` uses."""
        used, narrowed_index = np.unique(index, return_inverse=True)
        inputs = {name: values[used] for name, values in word_inputs.items()}
        inputs["index"] = narrowed_index.reshape(index.shape)
        inputs["lengths"] = lengths.astype(np.int32)
        return self._session.run(None, inputs)[0]
