import json
import random
import re

import pytest
import tiny
import torch
from html_page import Page
from scipy.stats import spearmanr
from sklearn.metrics import mean_squared_error

from modeling_prism.files.tables import FacetLstm


def write_rows(lab, answer):
    """Sets the lab's data to texts of three names, and returns the test split's answers."""
    rng = random.Random(0)
    for split, size in {"train": 64, "validation": 20, "test": 30}.items():
        words = [rng.sample([*tiny.PEOPLE, *tiny.PLACES], 3) for _ in range(size)]
        path = lab.settings[f"{split}_file"] = lab.folder / f"{split}.jsonl"
        path.write_text("".join(json.dumps({"text": " ".join(each), "score": answer(each)}) + "\n" for each in words))
    lab.settings |= {"facets": lab.folder / "words", "label_column": "score", "num_train_epochs": 1}
    return [answer(each) for each in words]


def test_multi_label_data_beside_tfidf_and_the_most_frequent_labels(lab):
    write_rows(lab, lambda words: sorted(set(words) & set(tiny.PEOPLE)))
    printed = lab.compare(methods=["tfidf", "prism"], seeds=[1, 2], learning_rate=0)
    assert printed.status == 0, printed.err
    (task,) = lab.results["tasks"]
    assert [(run["model"], run["seed"]) for run in lab.results["runs"]] == [("tfidf", None), ("prism", 1), ("prism", 2)]
    assert (task["metric"], task["models"][0]["mean"]) == ("macro_f1", 1)
    assert [(each["against"], each["outcome"]) for each in task["verdicts"]] == [("tfidf", "worse")]
    trivial = task["trivial_baseline"]
    assert re.search(rf"{trivial['name']} +{100 * trivial['metrics']['macro_f1']:.2f}\n", printed.out)
    page = Page(lab.report)
    assert page.tags["polyline"] == 2
    assert {row[0] for row in page.rows} >= {*tiny.PEOPLE, trivial["name"]}
    assert "1 finished earlier, 0 to do" in lab.compare(methods="tfidf", facets="no-such-facet").err


def test_a_lower_squared_error_wins_and_is_not_in_percent(lab):
    gold = write_rows(lab, lambda words: 0.5 + 3 * ("Ana" in words) + ("Oslo" in words))
    printed = lab.compare(methods=["prism", "tfidf"], seeds=1, learning_rate=0, metric_for_best_model="mse")
    assert printed.status == 0, printed.err
    for run in lab.results["runs"]:
        values = json.loads((lab.out / run["folder"] / "predictions.json").read_text())
        assert run["metrics"]["test_mse"] == pytest.approx(mean_squared_error(gold, values))
        assert run["metrics"]["test_spearman"] == pytest.approx(spearmanr(gold, values).statistic)
    (task,) = lab.results["tasks"]
    (verdict,) = task["verdicts"]
    assert (verdict["model"], verdict["outcome"]) == ("prism", "worse") and verdict["difference"] > 0
    assert f"{task['models'][0]['mean']:.4g}" in printed.out
    assert [row[0] for row in Page(lab.report).rows[1:4]] == ["tfidf", "prism", "the mean value"]


def test_a_contextual_facet_is_compared_like_any_other(lab):
    facet, lstm = tiny.word_facet("read", dim=6), torch.nn.LSTM(6, 4, bidirectional=True).requires_grad_(False)
    weights = {name: weight.numpy() for name, weight in lstm.state_dict().items()}
    facet.lstm = FacetLstm.from_states(weights, lstm(torch.from_numpy(facet.embed(facet.words)))[0].numpy())
    facet.save(lab.folder / "read")

    facets = [lab.folder / "words", lab.folder / "read"]
    printed = lab.compare(facets=facets, methods=["single", "dme", "prism"], seeds=1, num_train_epochs=1)
    assert printed.status == 0, printed.err
    (task,) = lab.results["tasks"]
    assert {model["width"] for model in task["models"] if model["facets"] == ["read"]} == {8}  # the states' width
    assert len(lab.results["runs"]) == 4
    assert "A contextual facet has no single vector for a word." in lab.report
