"""What a teacher adds on CoNLL-2003 when labels are few or missing, with the `fast` preset on one thread.

Run: python benchmarks/teacher.py --data DATA    (finished runs are skipped when it is started again)

The labelled data is 500 random training sentences. The raw text is the first 1,500 training sentences of NLTK's sample
of the Wall Street Journal: dslim/bert-base-NER was trained on CoNLL-2003's own, and would only repeat their labels.
"""

import json
import shutil

from common import ONE_THREAD, THREE, arguments, save, trained

from modeling_prism import read_dataset
from modeling_prism.data.splits import DataSource, load_splits


def main() -> None:
    args = arguments(__doc__).parse_args()
    args.runs.mkdir(parents=True, exist_ok=True)
    conll, few, raw = args.data / "conll2003", args.runs / "few.jsonl", args.runs / "news.txt"
    rows = read_dataset(conll / "eng.train.gz").shuffle(seed=0).select(range(500))
    few.write_text("".join(json.dumps(row) + "\n" for row in rows))
    news = load_splits(DataSource(task="wsj", data_dir=args.data / "wsj")).present()["train"]["tokens"][:1500]
    raw.write_text("".join(" ".join(words) + "\n" for words in news))

    labels, teacher = ["--train-file", few], ["--teacher", "dslim/bert-base-NER", "--unlabeled-file", raw]
    common = ["--validation-file", conll / "eng.testa.gz", "--test-file", conll / "eng.testb.gz", "--facets", *THREE]
    results = {}
    for name, flags in {"labels": labels, "teacher": teacher, "both": labels + teacher}.items():
        folder = args.runs / f"taught-{name}"
        if name == "both":  # the teacher need not answer twice
            folder.mkdir(exist_ok=True)
            for answers in args.runs.glob("taught-teacher/teacher-*.jsonl"):
                shutil.copy(answers, folder)
        results[name] = trained(folder, *flags, *common, env=ONE_THREAD)
    save("teacher", {"raw_words": sum(map(len, news)), "runs": results})


if __name__ == "__main__":
    main()
