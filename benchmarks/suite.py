"""The suite: eight small tagging jobs and six classifying ones, trained with no flags and scored from plain strings.

Run: python benchmarks/suite.py --data DATA [--jobs conll pii] [--split test] [--name NAME] [--set dropout=0.3 ...]
     python benchmarks/suite.py --data DATA --name taught --teacher auto
     python benchmarks/suite.py --data DATA --peer spacy

Choose settings on `dev`, and report `test`. A finished job is skipped when the command is started again, and a model
is kept, so that scoring it on another split costs no training. Use one thread: the times are CPU seconds.
"""

import argparse
import gzip
import json
import re
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from common import arguments, update_row

TAGGING = ("conll", "ncbi", "wnut", "politics", "snips", "swahili", "pii", "meddocan")
CLASSIFYING = ("banking", "clinc", "emotion", "finance", "germeval")
LONG_TEXTS = ("reviews",)  # apart from the classifiers' mean
PEERS = {"spacy": TAGGING, "crf": TAGGING} | dict.fromkeys(("tfidf", "minilm", "model2vec"), CLASSIFYING + LONG_TEXTS)
TEXTS_IN_A_DOCUMENT, WRAP_WIDTH = 8, 72

Span = tuple[int, int, str]
Predict = Callable[[list[str]], list[Any]]  # each text's spans, or its class


class Tagged(NamedTuple):
    text: str
    spans: list[Span]


def read_rows(folder: Path, split: str) -> list[dict[str, Any]]:
    with gzip.open(folder / f"{split}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def as_string(row: dict[str, Any], *, typed: bool = False) -> Tagged:
    """A row's text and its spans. Tokens get a space between them, or if `typed`, only where a writer puts one."""
    if "text" in row:
        return Tagged(row["text"], [tuple(span) for span in row["label"]])
    text, spans, before = "", [], "O"
    for token, tag in zip(row["tokens"], row["tags"], strict=True):
        is_attached = typed and (re.fullmatch(r"[.,;:!?)%]|'s|n't", token) or text.endswith("("))
        text += token if is_attached or not text else f" {token}"
        if tag.startswith("I-") and before[2:] == tag[2:]:
            spans[-1] = (spans[-1][0], len(text), tag[2:])
        elif tag != "O":
            spans.append((len(text) - len(token), len(text), tag[2:]))
        before = tag
    return Tagged(text, spans)


def joined(texts: list[Tagged], separator: str) -> list[Tagged]:
    """Documents of several texts each."""
    documents = []
    for first in range(0, len(texts), TEXTS_IN_A_DOCUMENT):
        whole, spans = "", []
        for each in texts[first : first + TEXTS_IN_A_DOCUMENT]:
            whole += separator if whole else ""
            spans += [(len(whole) + start, len(whole) + end, kind) for start, end, kind in each.spans]
            whole += each.text
        documents.append(Tagged(whole, spans))
    return documents


def wrapped(paragraph: Tagged) -> Tagged:
    """With line breaks in place of some spaces, so that the offsets stay."""
    lines = textwrap.wrap(paragraph.text, WRAP_WIDTH, break_long_words=False, break_on_hyphens=False)
    return paragraph._replace(text="\n".join(lines))


def forms_of(rows: list[dict[str, Any]]) -> dict[str, list[Tagged]]:
    """The same sentences in the forms in which people send text. The first is the job's score."""
    forms = {"clean": [as_string(row) for row in rows]}
    if "text" in rows[0]:  # it is text as it came already
        return forms
    typed = [as_string(row, typed=True) for row in rows]
    paragraphs = joined([each for each in typed if each.text.endswith((".", "?", "!"))], " ")
    entities = {text[start:end]: kind for text, spans in typed for start, end, kind in spans}
    names = [Tagged(name, [(0, len(name), kind)]) for name, kind in entities.items() if " " in name]
    return forms | {
        "typed": typed,
        "questions": [Tagged(text + "?" * text[-1].isalnum(), spans) for text, spans in typed],
        "lines": joined(typed, "\n"),
        "empty_lines": joined(typed, "\n\n"),
        "paragraphs": paragraphs,
        "wrapped": [wrapped(paragraph) for paragraph in paragraphs],
        "names": names,
        "names_in_lines": joined(names, "\n"),
    }


def f1(right: int, predicted: int, gold: int) -> float:
    return round(200 * right / max(1, predicted + gold), 2)


def span_f1(texts: list[Tagged], answers: Iterable[list[Span]]) -> float:
    """A span is right if its first character, its last and its type are."""
    gold = {(number, *span) for number, each in enumerate(texts) for span in each.spans}
    predicted = {(number, *span) for number, spans in enumerate(answers) for span in spans}
    return f1(len(gold & predicted), len(predicted), len(gold))


def macro_f1(gold: list[str], answers: list[str]) -> float:
    right = Counter(label for label, answer in zip(gold, answers, strict=True) if label == answer)
    return round(fmean(f1(right[label], answers.count(label), gold.count(label)) for label in set(gold)), 2)


def scores(predict: Predict, job: str, rows: list[dict[str, Any]], *, all_forms: bool = True) -> dict[str, float]:
    """The F1 of each form of the rows."""
    if job not in TAGGING:
        return {"clean": macro_f1([row["label"] for row in rows], predict([row["text"] for row in rows]))}
    forms = [(name, texts) for name, texts in forms_of(rows).items() if texts and (all_forms or name == "clean")]
    return {name: span_f1(texts, predict([each.text for each in texts])) for name, texts in forms}


def prism_answers(predictor: Any) -> Predict:
    def predict(texts: list[str]) -> list[Any]:
        answers = predictor(texts)
        if "label" in answers[0]:
            return [answer["label"] for answer in answers]
        return [[(each["start"], each["end"], each["entity_group"]) for each in one["entities"]] for one in answers]

    return predict


def run_prism(job: str, data: Path, output: Path, record: dict[str, Any], args: argparse.Namespace) -> None:
    """Train unless that is done, and add the scores to `record`."""
    from modeling_prism import Predictor, train

    if "cpu_seconds" not in record:
        keywords = {name: parsed(value.replace("{data}", str(data))) for name, value in args.set}
        keywords = {"train_file": data / "train.jsonl.gz", "seed": args.seed, "disable_tqdm": True} | keywords
        if args.teacher:
            keywords |= {"teacher": args.teacher, "unlabeled_file": data / "raw.txt.gz"}
        started = time.process_time()
        record["reported"] = train(output_dir=output, overwrite_output_dir=True, **keywords)
        record["cpu_seconds"] = round(time.process_time() - started, 1)
    predict = prism_answers(Predictor(output, threads=1))
    record[args.split] = scores(predict, job, read_rows(data, args.split))


def run_peer(job: str, data: Path, record: dict[str, Any], args: argparse.Namespace) -> None:
    import suite_peers

    fit = suite_peers.load(args.peer, args.runs)
    rows = read_rows(data, "train")
    started = time.process_time()
    predict = fit([as_string(row) for row in rows] if job in TAGGING else rows)
    record["cpu_seconds"] = round(time.process_time() - started, 1)
    record[args.split] = scores(predict, job, read_rows(data, args.split), all_forms=False)


def parsed(value: str) -> Any:
    try:
        return json.loads(value)
    except ValueError:
        return value


def summary(records: dict[str, dict[str, Any]], split: str) -> dict[str, Any]:
    """Each job's scores and time, and the means of the groups whose jobs are all done."""
    result = {job: record[split] | {"cpu_seconds": record["cpu_seconds"]} for job, record in records.items()}
    for group, jobs in {"taggers": TAGGING, "classifiers": CLASSIFYING}.items():
        if all(job in records for job in jobs):
            result[group] = {key: round(fmean(result[job][key] for job in jobs), 2) for key in ("clean", "cpu_seconds")}
    return result


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--jobs", nargs="+", choices=TAGGING + CLASSIFYING + LONG_TEXTS)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--name", default="default", help="under which these runs are kept")
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--teacher", help="which labels each job's raw text")
    parser.add_argument("--peer", choices=PEERS, help="train this, and no prism")
    parser.add_argument(
        "--set", nargs="+", default=[], type=lambda pair: pair.split("=", 1), metavar="KEY=JSON",
        help="keywords of `train`, in which {data} stands for the job's folder",
    )  # fmt: skip
    parser.add_argument("--save", action="store_true", help="write the summary to results/suite.json")
    args = parser.parse_args()

    name = args.peer or args.name
    folder = args.runs / "suite" / f"{name}-{args.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    records = {}
    for job in args.jobs or PEERS.get(args.peer, TAGGING + CLASSIFYING + LONG_TEXTS):
        data, path = args.data / "suite" / job, folder / f"{job}.json"
        if args.teacher and not (data / "raw.txt.gz").exists():
            continue
        record = records[job] = json.loads(path.read_text()) if path.exists() else {}
        if args.split not in record:
            if args.peer:
                run_peer(job, data, record, args)
            else:
                run_prism(job, data, folder / job, record, args)
            path.write_text(json.dumps(record))
        print(name, job, record["cpu_seconds"], "s", record[args.split], flush=True)

    result = summary(records, args.split)
    print(name, {group: figures for group, figures in result.items() if group not in records})
    if args.save:
        update_row("suite", f"{name}, {args.split}", result)


if __name__ == "__main__":
    main()
