"""Raw text to entities, beside dslim/bert-base-NER and spaCy's small pipeline, all on one thread in one run.

Run: python benchmarks/speed.py --data DATA    (after accuracy.py, whose CoNLL-2003 tagger it uses)

The texts are CoNLL-2003's test sentences. BERT gets every fifth of them, in batches sorted by length. Tokenising and
decoding are timed, loading is not. Each system is loaded anew for each of three rounds, so that nothing which it
remembers of a word helps it, and its best round counts.
"""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

import statistics
import time
from collections.abc import Callable
from typing import Any

import spacy
from common import arguments, save
from transformers import pipeline

from modeling_prism import Predictor, read_dataset
from modeling_prism.cli import main as prism

Tagger = Callable[[list[str]], Any]


def bert() -> Tagger:
    tagger = pipeline("token-classification", "dslim/bert-base-NER", aggregation_strategy="simple", device="cpu")
    return lambda texts: tagger(sorted(texts, key=len), batch_size=32)


def spacy_ner() -> Tagger:
    nlp = spacy.load("en_core_web_sm", enable=["ner"])
    return lambda texts: [document.ents for document in nlp.pipe(texts)]


def seconds(tagger: Tagger, texts: list[str]) -> float:
    started = time.perf_counter()
    tagger(texts)
    return time.perf_counter() - started


def measure(load: Callable[[], Tagger], texts: list[str], singles: list[str]) -> dict[str, float]:
    rounds = []
    for _ in range(3):
        tagger = load()
        tagger(["Warming up."])
        rounds.append(seconds(tagger, texts))
    tagger = load()
    return {
        "words_per_second": round(sum(len(text.split()) for text in texts) / min(rounds)),
        "one_sentence_ms": round(1000 * statistics.median(seconds(tagger, [text]) for text in singles), 2),
    }


def main() -> None:
    args = arguments(__doc__).parse_args()
    model, onnx = args.runs / "conll2003", args.runs / "conll2003-onnx"
    if prism(["export", str(model), "--format", "onnx", "--output-dir", str(onnx), "--overwrite-output-dir"]):
        raise SystemExit(2)
    texts = [" ".join(words) for words in read_dataset(args.data / "conll2003/eng.testb.gz")["tokens"]]
    singles = [text for text in texts if 15 <= len(text.split()) <= 25][:50]
    results = {
        "prism, torch": measure(lambda: Predictor(model, threads=1), texts, singles),
        "prism, ONNX": measure(lambda: Predictor(onnx, threads=1), texts, singles),
        "spaCy en_core_web_sm": measure(spacy_ner, texts, singles),
        "bert-base-NER": measure(bert, texts[::5], singles),
    }
    for result in results.values():
        result["times_bert"] = round(result["words_per_second"] / results["bert-base-NER"]["words_per_second"], 1)
    save("speed", {"systems": results})


if __name__ == "__main__":
    main()
