import json
import math
import re
import statistics

import numpy as np
import pytest
import tiny
import torch
from html_page import Page

from modeling_prism import Facet, load_facet, train
from modeling_prism.comparison import geometry, workers

MODELS = ["words alone", "pieces alone", "average", "concat", "dme", "prism"]


def test_each_model_is_run_with_each_seed_and_printed(finished):
    runs = finished.results["runs"]
    assert [(run["model"], run["seed"]) for run in runs] == [(model, seed) for model in MODELS for seed in (1, 2)]
    described = [[run[key] for key in ("task", "facets", "method", "projection")] for run in (runs[0], runs[-1])]
    assert described == [
        ["train.conll", ["words"], "single", None],
        ["train.conll", ["words", "pieces"], "prism", "orthogonal"],
    ]
    (task,) = finished.results["tasks"]
    for model in task["models"]:
        scores = [finished.metrics(model["model"], seed)["test_f1"] for seed in (1, 2)]
        assert (model["mean"], model["deviation"]) == pytest.approx((statistics.mean(scores), statistics.stdev(scores)))
        assert re.search(rf"^  {model['model']} +{100 * model['mean']:.2f} ", finished.printed.out, re.MULTILINE)
    assert [model["width"] for model in task["models"]] == [12, 20, 12, 32, 256, 12]
    assert "Did combining help?" in finished.printed.out
    assert "Epoch" not in finished.printed.out
    assert not list(finished.out.rglob("checkpoint*"))


def test_a_run_is_what_prism_train_gives_and_so_are_its_neighbours(again):
    metrics = train(**again.settings, seed=1, output_dir=again.folder / "model")
    assert again.metrics("prism", 1) == metrics
    assert again.metrics("prism", 2) != metrics
    facets = json.loads((again.folder / "model" / "config.json").read_text())["facets"]
    assert again.results["runs"][-2]["facet_weights"] == {facet["name"]: facet["weight"] for facet in facets}

    assert "0 to do" in again.compare(methods="prism", seeds=1, word=["Oslo", "Zzyzx"]).err
    facet = load_facet(again.folder / "model")
    nearest = "".join(f"{word} {cosine:.2f}\n" for word, cosine in geometry.nearest_words(facet, "Oslo", 6).items())
    assert nearest in Page(again.report).text
    assert "no vector for this word" in again.report


def test_the_baseline_is_picked_on_validation_scores_and_verdicts_follow_the_predictions(again):
    gold = [tags for _, tags in tiny.sentences(30, seed=2)]
    scores = {
        "words alone": (0.2, 1),
        "pieces alone": (0.3, 0),
        "average": (0.9, 1),
        "concat": (0.1, 1),
        "prism": (0.8, 1),
    }
    for run in again.results["runs"]:
        validation, test = scores.get(run["model"], (0, 0))
        record = json.loads((path := again.out / run["folder"] / "record.json").read_text())
        path.write_text(json.dumps(record | {"metrics": record["metrics"] | {"eval_f1": validation, "test_f1": test}}))
        path.with_name("predictions.json").write_text(json.dumps([t if test else ["O"] * len(t) for t in gold]))
    printed = again.compare(seeds=[1, 2]).out
    (task,) = again.results["tasks"]
    assert [(each["model"], each["against"], each["outcome"], each["interval"]) for each in task["verdicts"]] == [
        ("average", "pieces alone", "better", [1, 1]),
        ("prism", "average", "no real difference", [0, 0]),
    ]
    outcomes = [model["comparison"] and model["comparison"]["outcome"] for model in task["models"]]
    assert outcomes == ["no real difference", "worse", None, "no real difference", "worse", "no real difference"]
    assert "Did combining help? Yes." in printed
    assert "baseline? No real difference." in printed


def test_the_report_has_its_figures_and_needs_nothing_else(finished):
    page = Page(finished.report)
    assert page.tags["polyline"] == 2 * len(MODELS)
    assert re.findall(r"(Before projection|After: \w+) k-means score -?\d\.\d{3}", page.text) == [
        "Before projection",
        "After: dme",
        "After: prism",
    ]
    assert f"{statistics.mean(run['facet_weights']['words'] for run in finished.results['runs'][-2:]):.3f}" in page.text
    assert re.search(r"the prism starts from have a k-means score of -?\d\.\d{3}", page.text)
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
    assert not re.search(r"url\(|@import|https?:|\bnan\b", finished.report)
    assert str(finished.folder) not in finished.report + json.dumps(finished.results)


def test_words_labels_and_names_stay_text(lab):
    word, label, name = "<script>alert(1)</script>", "<img/src=x>", '"><b onclick=x>\x1b[2J'
    tiny.word_facet(name, [word, *tiny.PEOPLE, *tiny.PLACES, "likes", "hates"]).save(lab.folder / "odd")
    data = tiny.write_csv(lab.folder / "<i>.csv", 40)
    data.write_text(data.read_text().replace(",likes\n", f",{label}\n"))
    only_training = {"train_file": data, "validation_file": None, "test_file": None}
    printed = lab.compare(
        **only_training,
        facets=[lab.folder / "odd", lab.folder / "words"],
        methods=["single", "prism"],
        seeds=1,
        word=[word, "Ana"],
        metric_for_best_model="macro_f1",
    )
    page = Page(lab.report)
    assert all(each in page.text for each in (word, label, name, "<i>.csv"))
    assert not {"script", "img", "b"} & set(page.tags)
    assert "onclick" not in dict(page.attributes)
    assert "\x1b" not in printed.out + printed.err

    (task,) = lab.results["tasks"]
    assert (task["split"], task["metric"], task["models"][0]["deviation"]) == ("test", "macro_f1", None)
    assert "are held out as test data" in printed.err
    assert "With one seed" in page.text


@pytest.mark.parametrize(("method", "encoder"), [("prism", "lstm"), ("concat", "bag"), ("dme", "lstm")])
def test_size_is_that_of_the_whole_saved_model_though_only_part_is_collapsed(method, encoder):
    model, tokenizer = tiny.build(method=method, encoder=encoder)
    before = tiny.logits(model, tokenizer)
    whole = model if method == "dme" else model.collapse()
    words = ["ANA", "flew", "otter", "Zzyzx"]
    measured = workers.measure_cost(model, tokenizer, [words], words)
    assert measured["bytes"] == sum(tensor.nbytes for tensor in whole.state_dict().values())
    assert tiny.logits(model, tokenizer).equal(before)
    if method != "dme":
        part, left_out = workers.collapsed_for(words, model, tokenizer)
        assert left_out > 0
        torch.testing.assert_close(*(tiny.logits(each, tokenizer, [" ".join(words)]) for each in (part, whole)))


def test_the_projected_facets_add_up_to_the_meta_embedding():
    model, tokenizer = tiny.build()
    words = ["to", "Oslo", "Zzyzx", "Ana"]
    after = geometry.facet_vectors(model.prism, tokenizer, words)
    summed = np.tensordot(list(model.facet_weights().values()), after, axes=1)
    np.testing.assert_allclose(summed, model.to_facet(tokenizer).embed(words), atol=1e-4)


def test_the_k_means_score_tells_separate_facets_from_mixed_ones():
    mixed = np.random.default_rng(0).normal(size=(3, 60, 4))
    assert geometry.separation(mixed) == pytest.approx(0, abs=0.05)
    assert geometry.separation(mixed + 30 * np.arange(3)[:, None, None]) == pytest.approx(1)


def test_the_default_words_are_common_and_long():
    common = ["the", "------", "flew", "to", "airport", *"x" * 95, "uncommonly"]
    assert geometry.content_words(common) == ["airport", "flew"]


def test_every_pair_of_models_is_in_the_results(finished):
    (task,) = finished.results["tasks"]
    means = {model["model"]: model["mean"] for model in task["models"]}
    assert len({frozenset((pair["model"], pair["against"])) for pair in task["pairs"]}) == math.comb(len(MODELS), 2)
    for pair in task["pairs"]:
        assert pair["difference"] == pytest.approx(means[pair["model"]] - means[pair["against"]], abs=1e-9)


def test_without_fallbacks_a_word_in_another_case_is_not_clustered():
    words, facets = ["Oslo", "in"], [Facet.from_vectors("f", ["oslo", "in"], np.eye(2))]
    assert geometry.shared_words(words, facets, fallbacks=True) == ["Oslo", "in"]
    assert geometry.shared_words(words, facets, fallbacks=False) == ["in"]


def test_one_facet_and_a_word_without_a_prism_are_pointed_out(again):
    with pytest.warns(UserWarning, match="the methods have no prism"):
        printed = again.compare(methods="single", seeds=1, word="Oslo")
    assert "Every model has one facet" in printed.out


def test_the_default_clusters_are_no_rival(lab, monkeypatch):
    chosen = [*lab.settings["facets"], "word-clusters,limit=100"]
    monkeypatch.setattr("modeling_prism.training.defaults.default_facets", lambda _: (chosen, ""))
    assert lab.compare(facets=None, methods=["single", "prism"], seeds=1).status == 0
    assert {run["model"] for run in lab.results["runs"]} == {"words alone", "pieces alone", "prism"}


def test_the_default_shapes_are_in_the_prism_but_are_no_rival_and_are_not_drawn(lab, monkeypatch):
    chosen = [*lab.settings["facets"], "word-shapes"]
    monkeypatch.setattr("modeling_prism.training.defaults.default_facets", lambda _: (chosen, ""))
    assert lab.compare(facets=None, methods=["single", "prism"], seeds=1, word="Oslo").status == 0
    assert {run["model"] for run in lab.results["runs"]} == {"words alone", "pieces alone", "prism"}
    neighbours = re.search(r'<table class="neighbours">.*?</table>', lab.report, re.DOTALL)[0]
    assert re.findall(r"<th><bdi>(.*?)</bdi>", neighbours) == ["words", "pieces", "prism"]
    plots = re.findall(r'<svg class="scatter".*?</svg>', lab.report, re.DOTALL)
    assert {len(set(re.findall(r'stroke="(.*?)"', plot))) for plot in plots} == {2}
