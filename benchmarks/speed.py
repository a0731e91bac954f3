"""Words a second by each way in, beside an earlier release and beside what a user would run instead, in one run.

Run: python benchmarks/speed.py --data DATA --release CHECKOUT [--groups server spacy spark]

It prints the tables of the README. A run without --groups starts the results afresh, and leaves out the three groups
above. With --groups, it adds to them.

CHECKOUT is another version of this repository, built in place. Each version trains its own default tagger (the suite's
conll) and classifier (banking), unless --runs has them. Peers need en_core_web_sm, fasttext-community and model2vec.

Words are counted between spaces. The work:
  sentence   CoNLL-2003's test set, one sentence a call, after reading its training set
  conll      the same sentences in one call
  short      Wikipedia's first million words, cut into sentences
  documents  film reviews of about 750 words
A slow way gets an even sample. Loading is not timed, and but for `sentence` a model starts with no word cached.
Each group runs in a process of its own, the versions take turns, and the best round counts.
"""

import os

from common import ONE_THREAD, RESULTS, ROOT, arguments, save, trained

os.environ |= ONE_THREAD | {"RAYON_NUM_THREADS": "1"}

import gc
import gzip
import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import peers

JOBS = {"tagger": "conll", "classifier": "banking"}
SENTENCE_END = re.compile(r"(?<=[a-z)][.?!]) (?=[A-Z])")
PRISM = [sys.executable, "-m", "modeling_prism"]

Figures = Iterator[tuple[str, float]]  # "way/work" and its words a second, or seconds if the name says so


class Texts:
    def __init__(self, data: Path) -> None:
        self.data = data
        self.conll, self.short = self.conll_split("testb"), self.wikipedia(1_000_000)
        self.documents = [row["text"] for row in self.rows("reviews", "test")]

    def conll_split(self, name: str) -> list[str]:
        blocks = gzip.decompress((self.data / f"conll2003/eng.{name}.gz").read_bytes()).decode().split("\n\n")
        sentences = [" ".join(line.split()[0] for line in block.strip().splitlines()) for block in blocks]
        return [sentence for sentence in sentences if sentence and "-DOCSTART-" not in sentence]

    def wikipedia(self, words: int) -> list[str]:
        sentences: list[str] = []
        with gzip.open(self.data / "corpus/wikipedia.txt.gz", "rt", encoding="utf-8") as lines:
            for line in filter(str.strip, lines):
                sentences += SENTENCE_END.split(line.strip())
                words -= len(line.split())
                if words <= 0:
                    break
        return sentences

    def rows(self, job: str, split: str) -> list[dict[str, Any]]:
        with gzip.open(self.data / f"suite/{job}/{split}.jsonl.gz", "rt", encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]


def seconds(work: Callable[[], Any]) -> float:
    gc.collect()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def speed(run: Callable[[Any], Any], texts: list[str], given: Any = None) -> float:
    """`given` is what `run` takes in place of the list."""
    return sum(len(text.split()) for text in texts) / seconds(partial(run, texts if given is None else given))


def one_a_call(run: Callable[[str], Any]) -> Callable[[list[str]], Any]:
    return lambda texts: [run(text) for text in texts]


def time_predictor(model: Path, texts: Texts) -> Figures:
    import pyarrow as pa

    from modeling_prism import Predictor

    column, seen = pa.array(texts.short), texts.conll_split("train")
    for threads, suffix in ((1, ""), (2, ", 2 threads")):
        yield f"Predictor{suffix}/short", speed(Predictor(model, threads=threads), texts.short)
        if hasattr(Predictor, "predict_arrow"):
            yield (
                f"predict_arrow{suffix}/short",
                speed(Predictor(model, threads=threads).predict_arrow, texts.short, column),
            )
    yield "Predictor/documents", speed(Predictor(model, threads=1), texts.documents)
    if hasattr(Predictor, "predict_arrow"):
        arrow = Predictor(model, threads=1).predict_arrow
        yield "predict_arrow/documents", speed(arrow, texts.documents, pa.array(texts.documents))
    for _ in range(2):
        predictor = Predictor(model, threads=1)
        yield "Predictor/conll", speed(predictor, texts.conll)
        yield "Predictor, all words known/conll", speed(predictor, texts.conll)
    predictor = Predictor(model, threads=1)
    predictor(seen)
    yield "Predictor/sentence", speed(one_a_call(predictor), texts.conll)
    yield "Predictor, all words known/sentence", speed(one_a_call(predictor), texts.conll)


def time_command(model: Path, texts: Texts) -> Figures:
    """Whole processes, their start included."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from modeling_prism import Predictor

    def predict(*words: object, **keywords: Any) -> None:
        subprocess.run([*PRISM, "predict", model, *map(str, words)], stdout=subprocess.DEVNULL, check=True, **keywords)

    first_answer = partial(predict, input=b"Ana flew to Oslo.\n")
    yield "first answer/seconds", min(seconds(first_answer) for _ in range(3))
    with tempfile.TemporaryDirectory() as folder:
        lines, table, output = (Path(folder, name) for name in ("texts.txt", "texts.parquet", "answers.parquet"))
        lines.write_text("\n".join(texts.short), encoding="utf-8")
        yield "prism predict/short", speed(lambda _: predict(lines, "--threads", 1), texts.short)
        if not hasattr(Predictor, "predict_arrow"):
            return
        many = texts.wikipedia(5_000_000)
        pq.write_table(pa.table({"text": many}), table)
        for threads, suffix in ((1, ""), (2, ", 2 threads")):
            flags = (table, "--text-column", "text", "--output-file", output, "--threads", threads)
            yield f"Parquet to Parquet, 5M words{suffix}/short", speed(lambda flags: predict(*flags), many, flags)
        if model.name == "tagger":
            yield (
                "first answer, compiling/seconds",
                seconds(partial(first_answer, env=os.environ | {"NUMBA_CACHE_DIR": folder})),
            )


def time_server(model: Path, texts: Texts) -> Figures:
    """One client on loopback, which waits for each reply."""
    with subprocess.Popen([*PRISM, "serve", model, "--port", "0", "--threads", "1"], stderr=subprocess.PIPE) as server:
        try:
            port = next(found[1] for line in server.stderr or () if (found := re.search(rb"http://\S+:(\d+)", line)))
            connection = http.client.HTTPConnection("127.0.0.1", int(port))

            def post(inputs: str | list[str]) -> None:
                connection.request("POST", "/predict", json.dumps({"inputs": inputs}).encode())
                reply = connection.getresponse()
                assert reply.read() and reply.status == 200

            def in_requests(size: int) -> Callable[[list[str]], Any]:
                return lambda texts: [post(texts[start : start + size]) for start in range(0, len(texts), size)]

            yield "prism serve/short", speed(in_requests(500), texts.short[:10_000])
            yield "prism serve/documents", speed(in_requests(16), texts.documents[:200])
            in_requests(500)(texts.conll_split("train"))
            yield "prism serve/sentence", speed(one_a_call(post), texts.conll)
        finally:
            server.terminate()


def time_transformers(model: Path, texts: Texts) -> Figures:
    import torch
    from transformers import pipeline

    import modeling_prism  # noqa: F401

    if model.name == "tagger":
        pipe = pipeline("token-classification", str(model), aggregation_strategy="simple")
    else:
        pipe = pipeline("text-classification", str(model))

    @torch.inference_mode()
    def forward(texts: list[str]) -> None:
        for start in range(0, len(texts), 64):
            pipe.model(**pipe.tokenizer(texts[start : start + 64], padding=True, return_tensors="pt"))

    pipe(texts.conll_split("train")[:50])
    gc.freeze()  # or each collection before a timing would walk all that the libraries have loaded
    for start in range(2):
        yield "pipeline()/sentence", speed(one_a_call(pipe), texts.conll[start::25])
        yield "pipeline()/short", speed(pipe, texts.short[start::250])
        yield "pipeline(), batches of 64/short", speed(partial(pipe, batch_size=64), texts.short[2 + start :: 125])
        yield "model(**batch)/short", speed(forward, texts.short[4 + start :: 50])
        yield "pipeline()/documents", speed(pipe, texts.documents[start::60])


def time_spacy(model: Path, texts: Texts) -> Figures:
    import spacy

    nlp = spacy.blank("en")
    nlp.add_pipe("prism", config={"model": str(model), "threads": 1})
    nlp("Ana flew to Oslo.")
    yield "spaCy/short", speed(lambda texts: list(nlp.pipe(texts)), texts.short[:6000])
    yield "spaCy/documents", speed(lambda texts: list(nlp.pipe(texts)), texts.documents[:100])
    list(nlp.pipe(texts.conll_split("train")[::2]))
    yield "spaCy/sentence", speed(one_a_call(nlp), texts.conll)


def time_spark(model: Path, texts: Texts) -> Figures:
    """Parquet to Parquet on one core. A first job has started the worker, and sent it the model."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    from pyspark.sql import SparkSession

    from modeling_prism import Predictor

    predictor, is_tagger = Predictor(model, threads=1), model.name == "tagger"
    entity = "struct<entity_group: string, word: string, start: long, end: long, score: double>"
    schema = f"entities array<{entity}>" if is_tagger else "label string, score double"

    def by_arrow(batches: Any) -> Any:
        for batch in batches:
            yield from predictor.predict_arrow(batch["text"]).to_batches()

    def by_pandas(frames: Any) -> Any:
        import pandas as pd

        for frame in frames:
            yield pd.DataFrame(predictor(frame["text"]), columns=["entities"] if is_tagger else ["label", "score"])

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    with (
        tempfile.TemporaryDirectory() as folder,
        builder.config("spark.driver.host", "127.0.0.1").getOrCreate() as spark,
    ):
        for name, own in (("first", texts.conll[:100]), ("short", texts.short)):
            pq.write_table(pa.table({"text": own}), f"{folder}/{name}.parquet")
            rows = spark.read.parquet(f"{folder}/{name}.parquet")
            has_arrow = hasattr(Predictor, "predict_arrow")
            answers = rows.mapInArrow(by_arrow, schema) if has_arrow else rows.mapInPandas(by_pandas, schema)
            figure = speed(answers.write.parquet, own, f"{folder}/{name}-answers")
        yield "Spark/short", figure


def time_agreement(model: Path, texts: Texts) -> Figures:
    """The native engine beside torch, on CoNLL-2003's test set."""
    from modeling_prism import Predictor, read_dataset

    test = read_dataset(texts.data / "conll2003/eng.testb.gz")
    tags = {}
    for engine in ("native", "torch"):
        predictor = Predictor(model, engine=engine, threads=1)
        tags[engine] = [answer["tags"] for answer in predictor(test["tokens"][:])]
        yield f"{engine}/F1", 100 * predictor.task.score(tags[engine], test["tags"][:]).metrics["f1"]
    pairs = [pair for both in zip(*tags.values(), strict=True) for pair in zip(*both, strict=True)]
    yield "equal tags/percent", 100 * sum(first == second for first, second in pairs) / len(pairs)


def time_peers(_: Path, texts: Texts) -> Figures:
    minilm, rows = peers.minilm(), texts.rows("banking", "train")
    for size in (1, 4, 16):  # each figure is that of its best
        encode = partial(minilm, batch_size=size)
        yield "MiniLM, int8/short", speed(encode, texts.short[::200])
        yield "MiniLM, int8/conll", speed(encode, texts.conll[::10])
        yield "MiniLM, int8/documents", speed(encode, texts.documents[::80])
        yield "MiniLM, int8/sentence", speed(one_a_call(lambda text: minilm([text], 1)), texts.conll[::20])
    for name, run, step in (
        ("spaCy's NER", peers.spacy_ner(), 50),
        ("fasttext-community", peers.fasttext_classifier(rows), 1),
        ("model2vec", peers.model2vec_classifier(rows), 1),
    ):
        for _round in range(2):
            yield f"{name}/short", speed(run, texts.short[::step])
            yield f"{name}/documents", speed(run, texts.documents[::step])
            yield (
                f"{name}/sentence",
                speed(one_a_call(lambda text, run=run: run([text])), texts.conll[:: min(step, 15)]),
            )


GROUPS = {  # each one's function and rounds
    "predictor": (time_predictor, 2),
    "peers": (time_peers, 1),
    "transformers": (time_transformers, 1),
    "command": (time_command, 1),
    "agreement": (time_agreement, 1),
    "server": (time_server, 1),
    "spacy": (time_spacy, 1),
    "spark": (time_spark, 1),
}
DEFAULT_GROUPS = ("predictor", "peers", "transformers", "command", "agreement")
WORKS = ("sentence", "short", "documents")  # the tables' columns


@cache
def default_model(kind: str, checkout: Path, folder: Path, data: Path) -> Path:
    if not (folder / kind / "config.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        trained(folder / kind, "--train-file", data / f"suite/{JOBS[kind]}/train.jsonl.gz", env=importing(checkout))
    return folder / kind


def importing(checkout: Path) -> dict[str, str]:
    paths = [str(checkout.absolute()), str(ROOT / "benchmarks"), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "PYTHONSAFEPATH": "1"}


def table(results: dict[str, dict[str, float]], systems: list[str]) -> str:
    """A row for each way in. In brackets, times the release, whose `Predictor` stands in for `predict_arrow`."""

    def cell(system: str, name: str) -> str:
        if name not in results[system]:
            return ""
        figure = results[system][name]
        earlier = results.get(f"release's {system}", {}).get(name.replace("predict_arrow", "Predictor"))
        return f"{float(f'{figure:.3g}'):,.0f}" + (f" ({figure / earlier:.2f})" if earlier else "")

    names = [name.rpartition("/") for name in results[systems[0]]]
    ways = dict.fromkeys(way for way, _, work in names if work in WORKS)
    rows = [["", *(f"{system}: {work}" for system in systems for work in WORKS)]]
    rows.append(["---"] * len(rows[0]))
    rows += [[way, *(cell(system, f"{way}/{work}") for system in systems for work in WORKS)] for way in ways]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--release", type=Path, help="a checkout of the version to compare with")
    parser.add_argument("--groups", nargs="+", choices=GROUPS)
    parser.add_argument("--model", type=Path, help="time one group on this model, in this process, and save nothing")
    args = parser.parse_args()
    if args.model:
        print(json.dumps(list(GROUPS[args.groups[0]][0](args.model, Texts(args.data)))))
        return

    saved = RESULTS / "speed.json"
    results = json.loads(saved.read_text())["systems"] if saved.exists() and args.groups else {}
    versions = {"": ROOT} | ({"release's ": args.release} if args.release else {})
    folders = {"": args.runs / "speed/current", "release's ": args.runs / "speed/release"}
    for group in args.groups or DEFAULT_GROUPS:
        jobs = [
            (version + kind, checkout, default_model(kind, checkout, folders[version], args.data))
            for kind in JOBS
            for version, checkout in versions.items()
        ]
        jobs = {"peers": [("peers", ROOT, args.runs)], "agreement": jobs[:1]}.get(group, jobs)
        rounds = jobs * GROUPS[group][1]
        if group == "predictor" and args.release:  # the default models differ in size, so this compares the engines
            rounds.append(("release's tagger on this engine", ROOT, jobs[1][2]))
        best: dict[tuple[str, str], float] = {}
        for system, checkout, model in rounds:
            command = [sys.executable, __file__, "--data", args.data, "--groups", group, "--model", model]
            printed = subprocess.check_output(command, env=os.environ | importing(checkout))
            for name, figure in json.loads(printed.splitlines()[-1]):
                best[system, name] = max(figure, best.get((system, name), 0))
        for (system, name), figure in best.items():
            results.setdefault(system, {})[name] = round(figure) if figure > 100 else round(figure, 3)
        save("speed", {"systems": results})
    for systems in (list(JOBS), ["peers"]):
        if all(system in results for system in systems):
            print(table(results, systems))


if __name__ == "__main__":
    main()
