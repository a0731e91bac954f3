"""What 100,000 rules cost a tagger, as a share of its speed on one thread.

Run: python benchmarks/rules.py --data DATA --model ner

The phrases are every name in CoNLL-2003's training set, and then made-up names of two or three of those names' words.
The texts are its validation and test sentences, so that the rules match about as often as a real list of names would.
The two predictors take turns, in CPU time, and each one's best round counts.
"""

import csv
import random
import tempfile
import time
from pathlib import Path

from common import arguments, save

from modeling_prism import Predictor, read_dataset
from modeling_prism.tasks import tags_to_spans

PHRASES = 100_000
ROUNDS = 7


def phrases(train_file: Path) -> dict[str, str]:
    types = {}
    for row in read_dataset(train_file):
        for entity_type, first, stop in tags_to_spans(row["tags"]):
            types[" ".join(row["tokens"][first:stop])] = entity_type
    words = " ".join(types).split()
    rng = random.Random(0)
    while len(types) < PHRASES:
        types.setdefault(" ".join(rng.choices(words, k=rng.randint(2, 3))), "ORG")
    return types


def cpu_seconds(predictor: Predictor, texts: list[str]) -> float:
    started = time.process_time()
    predictor(texts)
    return time.process_time() - started


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", required=True, help="a tagger trained on CoNLL-2003")
    args = parser.parse_args()
    folder = args.data / "conll2003"
    texts = [" ".join(words) for file in sorted(folder.glob("eng.test*")) for words in read_dataset(file)["tokens"]]
    plain = Predictor(args.model, threads=1)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "rules.csv")
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("phrase", "type"), *phrases(folder / "eng.train.gz").items()])
        started = time.process_time()
        ruled = Predictor(args.model, threads=1, rules=path)
        loading = time.process_time() - started

    rounds = [(cpu_seconds(plain, texts), cpu_seconds(ruled, texts)) for _ in range(ROUNDS)]
    without_rules, with_rules = map(min, zip(*rounds, strict=True))
    words = sum(len(answer["tokens"]) for answer in plain(texts))
    results = {
        "engine": plain.engine,
        "phrases": PHRASES,
        "words": words,
        "seconds_to_load_with_rules": round(loading, 2),
        "words_a_second": {"without rules": round(words / without_rules), "with rules": round(words / with_rules)},
        "share_of_speed_lost": round(1 - without_rules / with_rules, 3),
    }
    save("rules", results)


if __name__ == "__main__":
    main()
