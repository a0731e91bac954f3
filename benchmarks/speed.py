"""Raw text to entities, beside dslim/bert-base-NER and spaCy's small pipeline, all on one thread in one run.

Run: python benchmarks/speed.py --data DATA    (after accuracy.py, accurate.py and documents.py, whose taggers it uses)

The texts are CoNLL-2003's test sentences, joined into documents for the tagger that reads those. BERT gets every eighth
sentence, in batches sorted by length. Tokenising and decoding are timed, loading is not. Each system is loaded anew for
each round, so that nothing which it remembers of a word helps it. They take turns, and each one's best round counts.
"""

import os

from common import ONE_THREAD, arguments, matrix_rate, save

os.environ |= ONE_THREAD

import gc
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime
import spacy
import torch
from transformers import pipeline

from modeling_prism import Predictor, PrismForTokenClassification
from modeling_prism.cli import main as prism
from modeling_prism.data.splits import DataSource, load_splits

Tagger = Callable[[list[str]], Any]
PRISMS = {"fast": "conll2003", "accurate": "accurate-conll2003-1", "documents": "documents-1"}
BERT, BERT_BATCH = "bert-base-NER, torch", 16


def bert(graph: Path | None = None) -> Tagger:
    """With `graph`, the same pipeline around ONNX Runtime."""
    tagger = pipeline("token-classification", "dslim/bert-base-NER", aggregation_strategy="simple", device="cpu")
    if graph is not None:
        names = ["input_ids", "attention_mask"]
        if not graph.exists():
            example = tagger.tokenizer(["Ana flew to Oslo.", "Yes"], padding=True, return_tensors="pt")
            options = {"input_names": names, "dynamic_axes": {name: {0: "texts", 1: "pieces"} for name in names}}
            tagger.model.set_attn_implementation("eager")
            unfinished = graph.with_suffix(".partial")
            torch.onnx.export(tagger.model, tuple(example[name] for name in names), unfinished, dynamo=False, **options)
            unfinished.rename(graph)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])
        tagger.model.forward = lambda **inputs: {
            "logits": torch.from_numpy(session.run(None, {name: inputs[name].numpy() for name in names})[0])
        }
    pieces = tagger.tokenizer.tokenize
    return lambda texts: tagger(sorted(texts, key=lambda text: len(pieces(text))), batch_size=BERT_BATCH)


def spacy_ner() -> Tagger:
    nlp = spacy.load("en_core_web_sm", enable=["ner"])
    return lambda texts: [document.ents for document in nlp.pipe(texts)]


def seconds(tagger: Tagger, texts: list[str]) -> float:
    started = time.perf_counter()
    tagger(texts)
    return time.perf_counter() - started


def operations_per_word(folder: Path) -> int:
    """In the encoder's and the head's matrix products, if none were saved on repeated words."""
    weights = PrismForTokenClassification.from_pretrained(folder).parameters()
    return 2 * sum(weight.numel() for weight in weights if weight.ndim == 2)


def main() -> None:
    args = arguments(__doc__).parse_args()
    source = DataSource(test_file=args.data / "conll2003/eng.testb.gz")
    texts, documents = (
        [" ".join(words) for words in load_splits(source, documents=joined).present()["test"]["tokens"]]
        for joined in (False, True)
    )
    singles = [text for text in texts if 15 <= len(text.split()) <= 25][:30]
    systems: dict[str, tuple[Callable[[], Tagger], list[str], int]] = {}  # how to load it, its texts, its rounds
    operations = {}
    for preset, run in PRISMS.items():
        model, onnx = args.runs / run, args.runs / f"{run}-onnx"
        if prism(["export", str(model), "--format", "onnx", "--output-dir", str(onnx), "--overwrite-output-dir"]):
            raise SystemExit(2)
        own = documents if preset == "documents" else texts
        for runtime, folder in (("torch", model), ("ONNX", onnx)):
            systems[f"{preset}, {runtime}"] = partial(Predictor, folder, threads=1), own, 3
            operations[f"{preset}, {runtime}"] = operations_per_word(model)
    systems["spaCy en_core_web_sm"] = spacy_ner, texts, 3
    systems[BERT] = bert, texts[::8], 2
    systems["bert-base-NER, ONNX"] = partial(bert, args.runs / "bert.onnx"), texts[::8], 2

    results: dict[str, dict[str, float]] = {name: {"words_per_second": 0} for name in systems}
    for turn in range(3):
        for name, (load, own, rounds) in systems.items():
            if turn < rounds:
                tagger, result = load(), results[name]
                tagger(["Warming up."])
                if not turn:
                    times = [seconds(tagger, [text]) for text in singles]
                    result["one_sentence_ms"] = round(1000 * statistics.median(times), 2)
                    tagger = load()
                gc.collect()  # loading leaves a full collection due, which takes a third as long as a prism's round
                speed = round(sum(len(text.split()) for text in own) / seconds(tagger, own))
                result["words_per_second"] = max(result["words_per_second"], speed)
    rate = matrix_rate()
    for name, result in results.items():
        result["times_bert"] = round(result["words_per_second"] / results[BERT]["words_per_second"], 1)
        if name in operations:
            result["effective_share_of_matrix_rate"] = round(result["words_per_second"] * operations[name] / rate, 2)
    save("speed", {"matrix_rate_gflops": round(rate / 1e9), "systems": results})


if __name__ == "__main__":
    main()
