"""From raw text to `Predictor`'s objects, beside the systems that a user would run instead. One thread, one run.

Run: python benchmarks/speed.py --data DATA    (it trains the models that --runs lacks)

model2vec needs its `distill` and `train` extras. They bring an older transformers, so install this package after them.

The million words are the first of DATA/corpus, cut into sentences. Slow systems get an even sample of each workload.
Loading is not timed. A prism is loaded anew for each round, so it starts with nothing cached. The systems take turns,
and each one's best round counts.
"""

import os

from common import ONE_THREAD, arguments, save, trained

os.environ |= ONE_THREAD

import gc
import gzip
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import classifier_peers
import numpy as np
import peers
from onnx import TensorProto, helper, numpy_helper

from modeling_prism import Predictor, read_dataset
from modeling_prism.data.splits import DataSource, load_splits
from modeling_prism.evaluation.scoring import score_dataset
from modeling_prism.files.saved_model import SavedModel
from modeling_prism.inference.native.layers import KERNEL_VARIABLE, chosen_kernel
from modeling_prism.inference.predictor import runner_of

BANKING = "banking77/train-10-a-class.csv.gz"
MINILM = "MiniLM-L6, int8 ONNX"
MINILM_BATCH_SIZES = (4, 16)  # one for each round; larger ones are slower on one thread
SINGLE_ROUNDS = 6  # each lasts under a second, so one of them says little
THREAD_ROUNDS = 4
SENTENCE_END = re.compile(r"(?<=[a-z)][.?!]) (?=[A-Z])")


class Stopwatch:
    """Keeps each system's best words a second on each workload."""

    def __init__(self) -> None:
        self.best: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))

    def time(self, workload: str, system: str, run: Callable[[list[str]], Any], texts: list[str]) -> None:
        gc.collect()
        started = time.perf_counter()
        run(texts)
        speed = count_words(texts) / (time.perf_counter() - started)
        self.best[workload][system] = max(self.best[workload][system], speed)


def count_words(texts: list[str]) -> int:
    return sum(len(text.split()) for text in texts)


def one_at_a_time(run: Callable[[list[str]], Any]) -> Callable[[list[str]], Any]:
    return lambda texts: [run([text]) for text in texts]


def million_words(corpus: Path) -> list[str]:
    sentences: list[str] = []
    words = 0
    with gzip.open(corpus, "rt", encoding="utf-8") as lines:
        for line in filter(str.strip, lines):
            sentences += SENTENCE_END.split(line.strip())
            words += len(line.split())
            if words >= 1_000_000:
                break
    return sentences


def int8_rate() -> float:
    """Multiplications a second in a large int8 product under ONNX Runtime."""
    size = 1024
    rng = np.random.default_rng(0)
    weights = numpy_helper.from_array(rng.integers(-60, 60, (size, size), dtype=np.int8), "b")
    ends = [helper.make_tensor_value_info("a", TensorProto.UINT8, [size, size])]
    ends += [helper.make_tensor_value_info("c", TensorProto.INT32, [size, size])]
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", "b"], ["c"])], "g", ends[:1], ends[1:], [weights]
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    session, inputs = peers.onnx_session(model.SerializeToString()), rng.integers(0, 255, (size, size), dtype=np.uint8)
    return size**3 / min(seconds(partial(session.run, None, {"a": inputs})) for _ in range(20))


def network_rate(folder: Path, texts: list[str]) -> float:
    """Multiplications a second in the recurrent steps and the head, on words that the engine has met."""
    runner = runner_of(Predictor(folder, threads=1))
    batch = next(runner.batches(map(runner.split, texts)))
    words, tags = runner.scores(batch)[0].shape
    units = SavedModel(folder).config["hidden_size"] // 2
    per_word = 2 * 4 * units * units + 2 * units * tags
    return words * per_word / min(seconds(partial(runner.scores, batch)) for _ in range(5))


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def gain_of_two_threads(folder: Path, texts: list[str]) -> float:
    watch = Stopwatch()
    for _ in range(THREAD_ROUNDS):
        watch.time("million", "one", Predictor(folder, threads=1), texts)
        watch.time("million", "two", Predictor(folder, threads=2), texts)
    return watch.best["million"]["two"] / watch.best["million"]["one"]


def first_answer_seconds(folder: Path) -> float:
    """Of a whole `prism predict` process."""
    command = [sys.executable, "-m", "modeling_prism", "predict", folder]
    run = partial(subprocess.run, command, input=b"Ana flew to Oslo.\n", capture_output=True, check=True)
    return min(seconds(run) for _ in range(3))


def agreement(folder: Path, test: Any) -> dict[str, float]:
    (native_scores, native), (torch_scores, reference) = (
        score_dataset(Predictor(folder, engine=engine), test) for engine in ("native", "torch")
    )
    tags = [np.concatenate([answer["tags"] for answer in answers]) for answers in (native, reference)]
    return {
        "tags": len(tags[0]),
        "different_tags": int((tags[0] != tags[1]).sum()),
        "native_f1": native_scores.metrics["f1"],
        "torch_f1": torch_scores.metrics["f1"],
    }


def models(data: Path, runs: Path) -> dict[str, Path]:
    """The first and the last are those of taggers.py and classifiers.py, if they have run."""
    conll = ("--train-file", data / "conll2003/eng.train.gz", "--validation-file", data / "conll2003/eng.testa.gz")
    flags = {
        "conll2003-0": (*conll, "--seed", 0),
        "speed-accurate": (*conll, "--preset", "accurate", "--max-steps", 100),  # only its size matters here
        "classifiers/banking77-10.prism.0": ("--train-file", data / BANKING, "--seed", 0),
    }
    for name, own_flags in flags.items():
        if not (runs / name / "config.json").exists():
            trained(runs / name, *own_flags)
    return {name: runs / name for name in flags}


def main() -> None:
    args = arguments(__doc__).parse_args()
    fast, accurate, classifier = models(args.data, args.runs).values()
    conll = {name: read_dataset(args.data / f"conll2003/eng.{name}.gz") for name in ("train", "testb")}
    seen, test = ([" ".join(words) for words in each["tokens"][:]] for each in conll.values())
    million = million_words(args.data / "corpus/wikipedia.txt.gz")

    minilm, spacy_ner = peers.minilm(), peers.spacy_ner()
    banking = load_splits(DataSource(train_file=args.data / BANKING))
    model2vec = classifier_peers.model2vec_pipeline(banking, "accuracy", args.runs / "classifiers").predict
    berts = {"torch": peers.bert_ner(), "int8 ONNX": peers.bert_ner(args.runs / "bert-int8.onnx")}
    watch = Stopwatch()
    gc.freeze()  # or each collection would also walk all that the peers' libraries have loaded
    for batch_size in MINILM_BATCH_SIZES:
        watch.time("million", "fast", Predictor(fast, threads=1), million)
        watch.time("million", MINILM, partial(minilm, batch_size=batch_size), million[::100])
        if chosen_kernel().startswith("avx512"):
            with patch.dict(os.environ, {KERNEL_VARIABLE: "avx2"}):
                watch.time("million", "fast, avx2 kernel", Predictor(fast, threads=1), million)
        watch.time("million", "classifier", Predictor(classifier, threads=1), million)
        watch.time("million", "model2vec's classifier", model2vec, million)

        watch.time("conll", "fast", Predictor(fast, threads=1), test)
        watch.time("conll", MINILM, partial(minilm, batch_size=batch_size), test[::6])
        watch.time("conll", "accurate", Predictor(accurate, threads=1), test)
        watch.time("conll", "fast, torch engine", Predictor(fast, engine="torch", threads=1), test)
        watch.time("conll", "spaCy's en_core_web_sm", spacy_ner, test[::4])
        for runtime, bert in berts.items():
            watch.time("conll", f"bert-base-NER, {runtime}", partial(peers.on_raw_text, bert), test[::50])

    for _ in range(SINGLE_ROUNDS):
        predictor = Predictor(fast, threads=1)
        predictor(seen)
        watch.time("single", "fast", one_at_a_time(predictor), test)
        watch.time("single", MINILM, one_at_a_time(partial(minilm, batch_size=1)), test[::10])

    workloads = {
        workload: {
            system: {"words_per_second": round(speed), "times_minilm": round(speed / speeds[MINILM], 2)}
            for system, speed in speeds.items()
        }
        for workload, speeds in watch.best.items()
    }
    rate, sentence_words = int8_rate(), count_words(test) / len(test)
    results = {
        "kernel": chosen_kernel(),
        "workloads": workloads,
        "two_threads_times_one": round(gain_of_two_threads(fast, million), 2),
        "one_sentence_ms": {
            name: round(1000 * sentence_words / each, 3) for name, each in watch.best["single"].items()
        },
        "int8_multiplications_per_second": round(rate),
        "network_share_of_int8_rate": round(network_rate(fast, million) / rate, 2),
        "first_answer_seconds": round(first_answer_seconds(fast), 2),
        "agreement_with_torch": agreement(fast, conll["testb"]),
    }
    save("speed", results)


if __name__ == "__main__":
    main()
