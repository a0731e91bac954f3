"""Presidio with a prism as its recogniser, beside Presidio on en_core_web_lg, in CPU time on one thread.

Run: python benchmarks/presidio_speed.py --data DATA --model ner

Both read the same paragraphs of Wikipedia, in turns. Both are then scored on the people in the suite's pii test set.
"""

import gzip
import json
import logging
import os
import tempfile
import time
from collections import Counter
from itertools import islice
from typing import Any

from common import ONE_THREAD, arguments, save

ROUNDS = 5
BATCH_SIZE = 64
NAMES = ["PERSON", "LOCATION"]


def analyzer_for(pipeline: str) -> Any:
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.nlp_engine import SpacyNlpEngine

    return AnalyzerEngine(nlp_engine=SpacyNlpEngine([{"lang_code": "en", "model_name": pipeline}]))


def analyze(analyzer: Any, texts: list[str], entities: list[str] | None) -> list[Any]:
    from presidio_analyzer import BatchAnalyzerEngine

    return BatchAnalyzerEngine(analyzer).analyze_iterator(texts, "en", batch_size=BATCH_SIZE, entities=entities)


def people_scores(analyzer: Any, rows: list[dict[str, Any]]) -> dict[str, float]:
    """Precision and recall over exact spans."""
    results = analyze(analyzer, [row["text"] for row in rows], ["PERSON"])
    found = {(number, each.start, each.end) for number, result in enumerate(results) for each in result}
    gold = {(number, *span[:2]) for number, row in enumerate(rows) for span in row["label"] if span[2] == "PERSON"}
    right = len(found & gold)
    return {"precision": round(right / len(found), 3), "recall": round(right / len(gold), 3)}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", required=True, help="a tagger trained on CoNLL-2003")
    parser.add_argument("--paragraphs", type=int, default=400)
    args = parser.parse_args()
    os.environ |= ONE_THREAD | {"TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": ""}  # or Presidio downloads that list
    logging.getLogger("presidio-analyzer").setLevel(logging.ERROR)
    import spacy

    with gzip.open(args.data / "corpus" / "wikipedia.txt.gz", "rt", encoding="utf-8") as file:
        paragraphs = list(islice(filter(str.strip, file), 2 * args.paragraphs))
    with gzip.open(args.data / "suite" / "pii" / "test.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = list(map(json.loads, file))

    nlp = spacy.blank("en")
    nlp.add_pipe("prism", config={"model": args.model, "threads": 1})
    nlp.add_pipe("lemmatizer", config={"mode": "lookup"}).initialize()
    with tempfile.TemporaryDirectory() as folder:
        nlp.to_disk(folder)
        analyzers = {"prism": analyzer_for(folder), "en_core_web_lg": analyzer_for("en_core_web_lg")}

    # Scoring comes first, so that whatever is loaded or compiled on first use is not timed.
    results: dict[str, Any] = {"people": {name: people_scores(each, rows) for name, each in analyzers.items()}}
    for analyzer in analyzers.values():
        analyze(analyzer, [row["text"] for row in rows[:20]], None)
    jobs = {"all_recognisers": (paragraphs[0::2], None), "people_and_places": (paragraphs[1::2], NAMES)}
    for job, (texts, entities) in jobs.items():
        seconds = Counter[str]()
        for turn in range(ROUNDS):
            for name, analyzer in analyzers.items():
                started = time.process_time()
                analyze(analyzer, texts[turn::ROUNDS], entities)
                seconds[name] += time.process_time() - started
        megabytes = sum(len(text.encode()) for text in texts) / 1e6
        results[job] = {
            "megabytes": round(megabytes, 2),
            "cpu_seconds_a_megabyte": {name: round(spent / megabytes, 1) for name, spent in seconds.items()},
            "ratio": round(seconds["en_core_web_lg"] / seconds["prism"], 1),
        }
    save("presidio", results)


if __name__ == "__main__":
    main()
