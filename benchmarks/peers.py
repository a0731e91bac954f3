"""The systems that a user would run instead, each set up for its best speed on one thread."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MINILM, BERT_NER = "Xenova/all-MiniLM-L6-v2", "dslim/bert-base-NER"
System = Callable[[list[str]], Any]
Network = Callable[[np.ndarray], np.ndarray]  # from piece ids, padded with 0


def onnx_session(graph: str | Path | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _onnx_network(graph: str | Path) -> Network:
    session = onnx_session(graph)
    names = [each.name for each in session.get_inputs()]

    def run(ids: np.ndarray) -> np.ndarray:
        inputs = {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, {name: inputs[name] for name in names})[0]

    return run


def _by_length(network: Network, pieces: list[list[int]], batch_size: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each text's number and its output, from batches of about equal lengths."""
    order = sorted(range(len(pieces)), key=lambda number: len(pieces[number]))
    for start in range(0, len(order), batch_size):
        numbers = order[start : start + batch_size]
        longest = len(pieces[numbers[-1]])
        ids = np.array([pieces[number] + [0] * (longest - len(pieces[number])) for number in numbers])
        yield from zip(numbers, network(ids), strict=True)


def minilm() -> Callable[..., Any]:
    """MiniLM-L6 in int8, the fastest transformer in common use: the encoder alone, with no head and no decoding."""
    network = _onnx_network(hf_hub_download(MINILM, "onnx/model_quantized.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)

    def encode(texts: list[str], batch_size: int) -> None:
        for _ in _by_length(network, [each.ids for each in tokenizer.encode_batch_fast(texts)], batch_size):
            pass

    return encode


def bert_ner(int8_graph: Path | None = None, batch_size: int = 8) -> Callable[[list[list[str]]], list[list[str]]]:
    """From words to each one's tag, which is that of its first piece. In torch, or in int8 under ONNX Runtime."""
    import torch
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(BERT_NER)
    model = AutoModelForTokenClassification.from_pretrained(BERT_NER)

    @torch.inference_mode()
    def in_torch(ids: np.ndarray) -> np.ndarray:
        return model(torch.from_numpy(ids), attention_mask=torch.from_numpy(ids > 0)).logits.numpy()

    if int8_graph is not None and not int8_graph.exists():
        _export_int8(model, int8_graph)
    network = in_torch if int8_graph is None else _onnx_network(int8_graph)

    def tag(sentences: list[list[str]]) -> list[list[str]]:
        encoded = tokenizer(sentences, is_split_into_words=True)
        tags: list[list[str]] = [[] for _ in sentences]
        for number, logits in _by_length(network, encoded["input_ids"], batch_size):
            owners, best = encoded.word_ids(number), logits.argmax(axis=1)
            first_pieces = [owners.index(word) for word in range(len(sentences[number]))]
            tags[number] = [model.config.id2label[best[piece]] for piece in first_pieces]
        return tags

    return tag


def on_raw_text(tag: Callable[[list[list[str]]], Any], texts: list[str]) -> Any:
    return tag([text.split() for text in texts])


def _export_int8(model: Any, graph: Path) -> None:
    import torch
    from onnxruntime.quantization import quantize_dynamic

    graph.parent.mkdir(parents=True, exist_ok=True)
    names, example = ["input_ids", "attention_mask"], torch.tensor([[101, 7, 102], [101, 102, 0]])
    axes = {name: {0: "texts", 1: "pieces"} for name in names}
    floats, unfinished = graph.with_suffix(".float.onnx"), graph.with_suffix(".partial")
    model.set_attn_implementation("eager")
    torch.onnx.export(
        model, (example, (example > 0).long()), floats, dynamo=False, input_names=names, dynamic_axes=axes
    )
    quantize_dynamic(floats, unfinished, per_channel=True, reduce_range=True)  # 7-bit weights never saturate
    unfinished.rename(graph)
    floats.unlink()


def spacy_ner() -> System:
    import spacy

    nlp = spacy.load("en_core_web_sm", enable=["ner"])
    return lambda texts: [document.ents for document in nlp.pipe(texts)]
