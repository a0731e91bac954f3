"""The stock `Trainer` on a base checkpoint, with the settings of docs/python.md, on the suite's English jobs.

Run: python benchmarks/stock.py --data DATA [--jobs conll banking] [--split test] [--save]

Compare it with suite.py, which scores `prism train` in the same way. A model is kept, and not trained again.
"""

import json
import time
from pathlib import Path

from common import arguments, update_row
from suite import TAGGING, prism_answers, read_rows, scores
from transformers import (
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForTokenClassification,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
    set_seed,
)

from modeling_prism import Predictor, read_dataset
from modeling_prism.cli import main as prism

ENGLISH = ("conll", "ncbi", "wnut", "politics", "snips", "pii", "banking", "clinc", "emotion", "finance")
TAGGER = {"learning_rate": 8e-3, "weight_decay": 0.1, "max_steps": 500, "per_device_train_batch_size": 16}
CLASSIFIER = {"learning_rate": 6e-3, "weight_decay": 0.1, "num_train_epochs": 20, "label_smoothing_factor": 0.1}


def train(base: Path, train_file: Path, output: Path, *, is_tagger: bool, settings: dict[str, float]) -> None:
    set_seed(42)
    data = read_dataset(train_file)
    labels = sorted({tag for tags in data["tags"] for tag in tags} if is_tagger else set(data["label"]))
    auto_class = AutoModelForTokenClassification if is_tagger else AutoModelForSequenceClassification
    model = auto_class.from_pretrained(base, id2label=dict(enumerate(labels)))
    tokenizer = AutoTokenizer.from_pretrained(base)
    collator = DataCollatorForTokenClassification if is_tagger else DataCollatorWithPadding
    settings = {"per_device_train_batch_size": 32} | (TAGGER if is_tagger else CLASSIFIER) | settings
    options = TrainingArguments(output, save_strategy="no", use_cpu=True, disable_tqdm=True, **settings)
    Trainer(model, options, collator(tokenizer), tokenizer.encode_dataset(data, model.config.label2id)).train()
    tokenizer.save_pretrained(output)
    model.collapse().save_pretrained(output)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--jobs", nargs="+", choices=ENGLISH, default=ENGLISH)
    parser.add_argument("--split", nargs="+", choices=("dev", "test"), default=["dev"])
    parser.add_argument("--name", default="default", help="under which these runs are kept")
    parser.add_argument("--set", type=json.loads, default={}, help="other TrainingArguments, as a JSON object")
    parser.add_argument("--save", action="store_true", help="write the scores to results/stock.json")
    args = parser.parse_args()

    base = args.runs / "stock" / "base"
    if not base.exists():
        prism(["init", "--output-dir", str(base)])
    for job in args.jobs:
        data, output, figures = args.data / "suite" / job, args.runs / "stock" / args.name / job, {}
        if not (output / "config.json").exists():
            started = time.process_time()
            train(base, data / "train.jsonl.gz", output, is_tagger=job in TAGGING, settings=args.set)
            figures["cpu_seconds"] = round(time.process_time() - started)
        predict = prism_answers(Predictor(output, threads=1))
        for split in args.split:
            figures[split] = scores(predict, job, read_rows(data, split), all_forms=False)["clean"]
        print(job, figures, flush=True)
        if args.save:
            update_row("stock", job, figures)


if __name__ == "__main__":
    main()
