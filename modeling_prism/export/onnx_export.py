"""The ONNX export: a facet, a graph, and the part of this package that runs them without torch.

The graph has the encoder and the head. The tables stay outside it, where they can be mapped and pruned.

Inputs: `vectors` (distinct words, dim), `index` (positions, sequences) into them, `lengths` (sequences), and for the
bag encoder or `documents`, `hashes` (distinct words). For pairs, the sequences are all first texts and then all second
texts. The output, `scores`, is (positions, sequences, labels) for a tagger and (texts, labels) for a classifier. With
a CRF, the last axis has the tags of `decoding.Chain`.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..core.layers import COSINE_GAIN, DAMPING, HASH_RANGE, MAP_GAIN, SMALLEST_DIVISOR, Mentions, Similarity
from ..files.messages import import_extra
from ..files.saving import GRAPH_FILE, RUNTIME_FOLDER, TASK_FILE
from ..inference.onnx_engine import FORMAT_VERSION
from ..inference.torch_engine import HeadModel, task_spec, with_head
from ..model.building import head_outputs
from ..model.models import PrismForSequenceClassification, PrismPreTrainedModel
from ..model.tokenizer import PrismTokenizer

_Input = str | Tensor | float | list[int]  # the name of a value, or a constant

_OPSET, _IR_VERSION = 18, 8
_LOWEST = -1e30  # for padding under a maximum. It is finite, so that an empty text's times 0 is 0

# The modules that an export carries. They import only numpy, tokenizers, onnxruntime and each other.
_RUNTIME = {
    "cli": ("predict", "running"),
    "core": ("decoding", "errors", "words"),
    "data": ("delimited", "patterns"),
    "facets": ("facet",),
    "files": ("loading", "messages", "saving", "streams", "tables"),
    "inference": ("answers", "engine", "onnx_engine", "pickling", "predictor", "rules", "streaming"),
    "tasks": ("__init__", "calibration", "kinds", "metrics"),
}
_PACKAGE_MARKER = '"""A part of word-prisms, under the Apache License 2.0."""\n'
_PREDICT = f'''"""Predict with the model in this folder. Needs only onnxruntime, tokenizers<1 and numpy.

From a shell, `python predict.py [FILE]` reads one text a line. In Python, call `Predictor(folder)(texts)`.
"""

import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # also for a program that goes on to import onnxruntime itself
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
    """Write the graph, the tables, predictor.json, predict.py and the code that it runs."""
    model = with_head(model)
    (folder / GRAPH_FILE).write_bytes(_onnx_graph(model))
    model.to_facet(tokenizer).save(folder)
    task = {"format_version": FORMAT_VERSION, **task_spec(model, tokenizer)._asdict()}
    (folder / TASK_FILE).write_text(json.dumps(task, indent=2) + "\n", encoding="utf-8")

    (folder / "predict.py").write_text(_PREDICT, encoding="utf-8")
    runtime = folder / RUNTIME_FOLDER
    for package, modules in _RUNTIME.items():
        (runtime / package).mkdir(parents=True)
        (runtime / package / "__init__.py").write_text(_PACKAGE_MARKER)
        for module in modules:
            file = Path(package, f"{module}.py")
            shutil.copyfile(Path(__file__).parents[1] / file, runtime / file)
    (runtime / "__init__.py").write_text(_PACKAGE_MARKER)


class _Graph:
    """Collects the nodes and the constants of an ONNX graph."""

    def __init__(self) -> None:
        self.onnx = import_extra("onnx", "onnx", "Exporting to ONNX")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._numbers = count()

    @contextmanager
    def inner(self) -> Iterator[list[Any]]:
        """Collect the nodes of a loop's body apart."""
        outer, self.nodes = self.nodes, []
        yield self.nodes
        self.nodes = outer

    def _name(self, value: _Input) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, list):
            array: np.ndarray = np.array(value, dtype=np.int64)
        else:
            array = torch.as_tensor(value).detach().float().cpu().numpy()
        self.constants.append(self.onnx.numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return str(self.constants[-1].name)

    def __call__(self, operator: str, *inputs: _Input, outputs: int = 1, **attributes: Any) -> Any:
        """Add a node, and return the name of its output, or the names of several."""
        names = [f"{operator}_{next(self._numbers)}" for _ in range(outputs)]
        input_names = list(map(self._name, inputs))
        self.nodes.append(self.onnx.helper.make_node(operator, input_names, names, **attributes))
        return names[0] if outputs == 1 else names

    def linear(self, inputs: str, layer: nn.Linear) -> Any:
        product = self("MatMul", inputs, layer.weight.T)
        return product if layer.bias is None else self("Add", product, layer.bias)

    def numbers(self, count: str) -> Any:
        """0, 1, ... up to `count`."""
        return self("Range", self("Squeeze", [0]), self("Squeeze", count), self("Squeeze", [1]))

    def serialised(self, scores: str, dim: int, output_shape: list[str | int]) -> bytes:
        helper, types = self.onnx.helper, self.onnx.TensorProto
        inputs = [
            helper.make_tensor_value_info("vectors", types.FLOAT, ["words", dim]),
            helper.make_tensor_value_info("index", types.INT64, ["positions", "sequences"]),
            helper.make_tensor_value_info("lengths", types.INT32, ["sequences"]),
        ]
        if any("hashes" in node.input for node in self.nodes):
            inputs.append(helper.make_tensor_value_info("hashes", types.INT64, ["words"]))
        output = helper.make_tensor_value_info("scores", types.FLOAT, output_shape)
        nodes = [*self.nodes, helper.make_node("Identity", [scores], ["scores"])]
        graph = helper.make_graph(nodes, "prism", inputs, [output], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
        self.onnx.checker.check_model(model)
        return bytes(model.SerializeToString())


def _lstm(graph: _Graph, encoder: Any) -> str:
    """Unlike ONNX's own LSTM, this takes the input product, most of its arithmetic, once for each distinct word."""
    # Before 1.28, ONNX Runtime's ReverseSequence crashes on a length of 0. Reversing one position changes as little.
    lengths = graph("Max", graph("Cast", "lengths", to=graph.onnx.TensorProto.INT64), [1])
    states = ""
    for forwards, backwards in encoder.lstm.layers:
        vectors, index = "vectors", "index"
        if states:  # in a later layer, each place has a vector of its own
            vectors = graph("Flatten", states, axis=2)
            index = graph("Reshape", graph.numbers(graph("Size", "index")), graph("Shape", "index"))
        turned = _read(graph, backwards, vectors, graph("ReverseSequence", index, lengths))
        halves = _read(graph, forwards, vectors, index), graph("ReverseSequence", turned, lengths)
        states = graph("Concat", *halves, axis=2)
    return states


def _read(graph: _Graph, lstm: nn.LSTM, vectors: str, index: str) -> str:
    """(positions, sequences, hidden_size): `lstm` over `vectors[index]`."""
    inputs, recurrent, input_bias, recurrent_bias = lstm.parameters()
    products = graph("Gemm", vectors, inputs.T, input_bias + recurrent_bias)
    with graph.inner() as nodes:
        state, cell, words = (f"{name}_{products}" for name in ("state", "cell", "words"))
        gates = graph("Gemm", state, recurrent.T, graph("Gather", products, words))
        input_gate, forget_gate, cell_gate, output_gate = graph("Split", gates, axis=1, outputs=4, num_outputs=4)
        added = graph("Mul", graph("Sigmoid", input_gate), graph("Tanh", cell_gate))
        kept = graph("Mul", graph("Sigmoid", forget_gate), cell)
        next_cell = graph("Add", kept, added)
        next_state = graph("Mul", graph("Sigmoid", output_gate), graph("Tanh", next_cell))
        results = next_state, next_cell, graph("Identity", next_state)
    helper = graph.onnx.helper
    step_inputs = [helper.make_empty_tensor_value_info(name) for name in (state, cell, words)]
    step_outputs = [helper.make_empty_tensor_value_info(name) for name in results]
    state_shape = graph("Concat", graph("Shape", index, start=1), [lstm.hidden_size], axis=0)
    zeros = graph("ConstantOfShape", state_shape)
    step = helper.make_graph(nodes, "step", step_inputs, step_outputs)
    return str(graph("Scan", zeros, zeros, index, outputs=3, body=step, num_scan_inputs=1)[2])


def _bag(graph: _Graph, encoder: Any) -> str:
    states = graph("Gather", "vectors", "index")
    hashes = graph("Gather", "hashes", "index")
    after_a_zero = graph("Pad", hashes, [1, 0, 0, 0])
    previous = graph("Slice", after_a_zero, [0], [-1], [0])
    pairs = graph("Add", graph("Mul", graph("Add", previous, [1]), [encoder.multiplier]), hashes)
    table = graph("Identity", encoder.gain * encoder.bigrams.weight)  # so that it is stored once
    learned = (graph("Gather", table, graph("Mod", each, [encoder.buckets])) for each in (hashes, pairs))
    return str(graph("Concat", states, graph("Add", *learned), axis=2))


def _real(graph: _Graph) -> str:
    """(positions, sequences): true at the words, and false at the padding."""
    steps = graph("Unsqueeze", graph.numbers(graph("Shape", "index", end=1)), [1])
    return str(graph("Less", steps, graph("Cast", "lengths", to=graph.onnx.TensorProto.INT64)))


def _mentions(graph: _Graph, mentions: Mentions, states: str) -> str:
    real = _real(graph)
    texts = graph.numbers(graph("Shape", "index", start=1))
    words = graph("Add", graph("Mul", texts, [HASH_RANGE]), graph("Gather", "hashes", "index"))
    terms = (
        _mean_of_others(graph, graph.linear(states, layer), graph("Where", real, keys, [-1]))
        for layer, keys in ((mentions.same_word, words), (mentions.same_text, texts))
    )
    return str(graph("Add", *terms))


def _mean_of_others(graph: _Graph, values: str, keys: str) -> Any:
    rows = graph("Flatten", values, axis=2)
    _, _, groups, counts = graph("Unique", keys, outputs=4)
    shape = graph("Shape", rows)
    column = graph("Unsqueeze", groups, [1])
    zeros = graph("ConstantOfShape", shape)
    totals = graph("ScatterElements", zeros, graph("Expand", column, shape), rows, reduction="add")
    sizes = graph("Cast", graph("Gather", counts, column), to=graph.onnx.TensorProto.FLOAT)
    others = graph("Sub", graph("Gather", totals, groups), rows)
    means = graph("Div", others, graph("Add", sizes, DAMPING - 1))
    return graph("Reshape", means, graph("Shape", values))


def _float_lengths(graph: _Graph) -> Any:
    """(sequences, 1)"""
    return graph("Unsqueeze", graph("Cast", "lengths", to=graph.onnx.TensorProto.FLOAT), [1])


def _pool(graph: _Graph, values: str, mode: str) -> Any:
    """As `heads.pool`: (positions, sequences, width) to (sequences, width)."""
    is_word = graph("Unsqueeze", _real(graph), [2])
    lengths = _float_lengths(graph)
    if mode == "max":
        peaks = graph("ReduceMax", graph("Where", is_word, values, _LOWEST), [0], keepdims=0)
        return graph("Mul", peaks, graph("Sign", lengths))  # zeros for an empty text
    total = graph("ReduceSum", graph("Where", is_word, values, 0), [0], keepdims=0)
    return total if mode == "sum" else graph("Div", total, graph("Max", lengths, 1))


def _halves(graph: _Graph, values: str) -> Any:
    """The rows of the pairs' first texts, and those of their second texts."""
    return graph("Split", values, outputs=2, num_outputs=2)


def _hidden_layer(graph: _Graph, model: PrismForSequenceClassification, pooled: str) -> Any:
    assert model.text_layer is not None
    if model.pair_layer is None or not model.config.text_pair:
        hidden = graph.linear(pooled, model.text_layer)
    else:
        first, second = _halves(graph, pooled)
        _, has_second = _halves(graph, graph("Sign", _float_lengths(graph)))
        distance = graph("Abs", graph("Sub", first, second))
        compared = graph("Concat", second, graph("Mul", first, second), distance, axis=1)
        pair_term = graph("Mul", graph.linear(compared, model.pair_layer), has_second)
        hidden = graph("Add", graph.linear(first, model.text_layer), pair_term)
    return hidden if model.prism.encoder.linear_head else graph("Relu", hidden)


def _similarity(graph: _Graph, similarity: Similarity) -> Any:
    weights = graph("Sigmoid", graph("MatMul", "vectors", similarity.gate[:, None]))
    sums = _pool(graph, graph("Gather", graph("Mul", "vectors", weights), "index"), "sum")
    mapped = graph("Add", sums, graph("MatMul", sums, MAP_GAIN * similarity.matrix.T))
    norms = graph("Max", graph("ReduceL2", mapped, [1]), SMALLEST_DIVISOR)
    first, second = _halves(graph, graph("Div", mapped, norms))
    cosine = graph("ReduceSum", graph("Mul", first, second), [1])
    return graph("Mul", graph("Sub", cosine, 0.5), COSINE_GAIN)


def _text_features(graph: _Graph, model: PrismForSequenceClassification, states: str) -> Any:
    """(texts, features): what the classifier's last layer reads."""
    pooled = _pool(graph, states, model.prism.encoder.pooling)
    if model.config.classifier_head == "hidden":
        return _hidden_layer(graph, model, pooled)
    if model.similarity is None:
        return graph("Concat", pooled, _pool(graph, graph("Gather", "vectors", "index"), "mean"), axis=1)
    return graph("Concat", _hidden_layer(graph, model, pooled), _similarity(graph, model.similarity), axis=1)


def _onnx_graph(model: HeadModel) -> bytes:
    graph = _Graph()
    encode = _bag if model.config.encoder == "bag" else _lstm
    states = encode(graph, model.prism.encoder)
    rows: list[str | int]
    if isinstance(model, PrismForSequenceClassification):
        rows = ["texts"]
        scores = graph.linear(_text_features(graph, model, states), model.classifier)
    else:
        rows = ["positions", "sequences"]
        scores = graph.linear(states, model.classifier)
        if model.mentions is not None:
            scores = graph("Add", scores, _mentions(graph, model.mentions, states))
    return graph.serialised(scores, model.get_input_embeddings().output_dim, [*rows, len(head_outputs(model))])
