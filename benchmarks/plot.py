"""The README's plot of accuracy against speed, from the results of accuracy.py, accurate.py, documents.py and speed.py.

Run: python benchmarks/plot.py    (needs matplotlib)
"""

import json

from common import RESULTS, ROOT
from matplotlib import pyplot

BERT_F1 = 0.913  # from its model card


def main() -> None:
    fast, accurate, documents, speed = (
        json.loads((RESULTS / f"{name}.json").read_text()) for name in ("accuracy", "accurate", "documents", "speed")
    )
    speeds = {name: system["words_per_second"] for name, system in speed["systems"].items()}
    points = [
        ("prism, fast", "fast", fast["runs"]["conll2003"]["test_f1"], "tab:blue"),
        ("prism, accurate", "accurate", accurate["tasks"]["conll2003"]["means"]["test_f1"], "tab:blue"),
        ("prism, on documents", "documents", documents["means"]["test_f1"], "tab:blue"),
        ("bert-base-NER", "bert-base-NER", BERT_F1, "tab:orange"),
    ]
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "prism"}
    figure, axes = pyplot.subplots(figsize=(6.5, 3.2), layout="constrained")
    for label, system, f1, colour in points:
        point = speeds[f"{system}, ONNX"], 100 * f1
        axes.scatter(*point, color=colour, s=60)
        axes.annotate(label, point, xytext=(0, 8), textcoords="offset points", ha="center")
    spacy = speeds["spaCy en_core_web_sm"]
    axes.axvline(spacy, color="grey", linestyle=":")
    axes.text(0.92 * spacy, 88.15, "spaCy en_core_web_sm\n(other labels, so no F1)", color="grey", ha="right")
    axes.set(xscale="log", xlim=(100, 200_000), ylim=(88, 92), ylabel="CoNLL-2003 test F1")
    axes.set_xlabel("Words a second on one thread, from raw text to entities (ONNX Runtime)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs" / "accuracy-and-speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
