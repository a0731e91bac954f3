"""What a teacher gives on the suite: the prism beside its teacher, with each part of the method left out in turn.

Run: python benchmarks/teachers.py --data DATA [--jobs conll banking] [--variants full no-facet] [--split test]
     python benchmarks/teachers.py --data DATA --variants names

A job's teacher is fitted once, and serves all its variants and seeds. So only the first run's CPU time is that of a
whole command. A finished run is skipped when the command is started again. Use one thread.

`names` trains from the classes' names and the raw text, with no labelled example.
"""

import json
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import suite
from common import arguments, update_row

from modeling_prism import Predictor, train
from modeling_prism.distillation import run, states

JOBS = ("conll", "ncbi", "snips", "swahili", "banking", "finance")
JOBS_FROM_NAMES = ("banking", "clinc", "emotion", "finance")


def changed(function: Any, **keywords: Any) -> Any:
    """Patch one of run.py's functions so that it always gets these keywords."""
    return patch.object(run, function.__name__, lambda *given, **others: function(*given, **others | keywords))


VARIANTS = {
    "full": patch.dict({}),
    "no-facet": patch.object(states, "FACET_WORDS", 0),
    "cross-entropy": changed(run._soft_labels, may_choose=False),
    "names": patch.dict({}),
}


def measure(job: str, variant: str, folder: Path, args: Any) -> dict[str, Any]:
    """Train in the job's one output folder, where its teacher is kept."""
    data, model = args.data / "suite" / job, folder / "model"
    keywords = {
        "teacher": args.teacher,
        "unlabeled_file": f"{data}/raw.txt.gz" + (f",limit={args.words}" if args.words else ""),
        "test_file": data / f"{args.split}.jsonl.gz",
    }
    if args.epochs:
        keywords["num_train_epochs"] = args.epochs
    if variant == "names":
        names = sorted({row["label"] for row in suite.read_rows(data, "train")})
        keywords["classes"] = folder / "classes.txt"
        keywords["classes"].write_text("\n".join(names), encoding="utf-8")
    else:
        keywords["train_file"] = data / "train.jsonl.gz"

    started = time.process_time()
    with VARIANTS[variant]:
        train(output_dir=model, overwrite_output_dir=True, seed=args.seed, **keywords)
    seconds = round(time.process_time() - started)

    teacher = json.loads((model / "config.json").read_text())["provenance"]["teacher"]
    predict = suite.prism_answers(Predictor(model, threads=1))
    return {
        "dev": suite.scores(predict, job, suite.read_rows(data, "dev"), all_forms=False)["clean"],  # to choose by
        "prism": suite.scores(predict, job, suite.read_rows(data, args.split), all_forms=False)["clean"],
        "teacher": round(100 * teacher["metrics"]["test_f1" if job in suite.TAGGING else "test_macro_f1"], 2),
        "name": teacher["name"],
        "raw_words": teacher["words"],
        "cpu_seconds": seconds,
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--jobs", nargs="+")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["full"])
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--teacher", default="auto")
    parser.add_argument("--words", type=int, help="the budget of raw text, in place of the default")
    parser.add_argument("--epochs", type=int, help="the prism's, in place of the default")
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--save", action="store_true", help="write the figures to results/teachers.json")
    args = parser.parse_args()

    for variant in args.variants:
        for job in args.jobs or (JOBS_FROM_NAMES if variant == "names" else JOBS):
            folder = args.runs / "teachers" / job
            folder.mkdir(parents=True, exist_ok=True)
            size = f"{args.words or 'default'} words, {args.epochs or 'default'} epochs"
            name = f"{variant}, {Path(args.teacher).name}, {size}, seed {args.seed}, {args.split}"
            path = folder / f"{name}.json"
            if not path.exists():
                path.write_text(json.dumps(measure(job, variant, folder, args)))
            print(job, name, path.read_text(), flush=True)
            if args.save:
                update_row("teachers", name, {job: json.loads(path.read_text())})


if __name__ == "__main__":
    main()
