import json

import pytest
import tiny
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from modeling_prism import PrismForTokenClassification, PrismTokenizer, train
from modeling_prism.publishing.cards import write_model_card


@pytest.fixture
def trained(tmp_path):
    facet = tiny.word_facet("numberbatch")
    facet.origin = {"source": "numberbatch-en.txt.gz", "license": "cc-by-sa-4.0"}
    data = {"train_file": tiny.write_conll(tmp_path / "no"), "test_file": tiny.write_conll(tmp_path / "later")}
    return train(**data, facets=[facet, tiny.piece_facet()], output_dir=tmp_path / "ner", num_train_epochs=1)


def scores(folder):
    results = ModelCard.load(folder / "README.md").data.eval_results or []
    return {(each.dataset_split, each.metric_type): each.metric_value for each in results}


def test_the_card_has_the_scores_the_facets_and_their_licences(trained, tmp_path):
    card, config = (
        ModelCard.load(tmp_path / "ner" / "README.md"),
        json.loads((tmp_path / "ner/config.json").read_text()),
    )
    assert scores(tmp_path / "ner")["test", "f1"] == trained["test_f1"] and len(scores(tmp_path / "ner")) == len(
        trained
    )
    assert card.data.pipeline_tag == "token-classification"
    names = {each.dataset_split: each.dataset_name for each in card.data.eval_results}
    assert names == {"validation": "held out of no", "test": "later"} and "| test | later |" in card.text
    row = f"| numberbatch | numberbatch-en.txt.gz | 12 | {config['facets'][0]['weight']:.3f} | cc-by-sa-4.0 |"
    assert row in card.text and "under cc-by-sa-4.0, which binds" in card.text and "## Limits" in card.text


def test_scores_are_never_carried_over_to_other_weights(trained, tmp_path):
    model = tmp_path / "ner"
    assert tiny.prism("export", model, "--dtype", "int8", "--output-dir", tmp_path / "blind") == 0
    assert (
        not scores(tmp_path / "blind") and "before the tables were made" in (tmp_path / "blind/README.md").read_text()
    )
    assert tiny.prism("export", tmp_path / "blind", "--test-file", tmp_path / "no", "--output-dir", tmp_path / "s") == 0
    assert scores(tmp_path / "s")["test", "f1"] == json.loads((tmp_path / "s/all_results.json").read_text())["test_f1"]

    loaded = PrismForTokenClassification.from_pretrained(model)
    assert loaded.config.provenance["metrics"] == trained
    loaded.train()(**PrismTokenizer.from_pretrained(model)("Ana", return_tensors="pt"))
    assert loaded.eval().config.provenance is None


def test_labels_and_names_stay_text(tmp_path):
    labels = ["<img src=x>", "a | b", "[link](http://x)", "**yes**", "`{{ 7 * 7 }}`", "_x_ &amp;"]
    model = tiny.save(tmp_path / "m", "text", [tiny.word_facet("<b>|#\n---")], id2label=dict(enumerate(labels)))
    folder = tmp_path / "null: [x]"
    assert tiny.prism("export", model, "--output-dir", folder) == 0
    card = ModelCard.load(folder / "README.md")
    inline = [token.children for token in MarkdownIt().enable("table").parse(card.text) if token.type == "inline"]
    plain = ["".join(part.content for part in parts) for parts in inline if {part.type for part in parts} == {"text"}]
    assert {"null: [x]", f"Labels: {', '.join(labels)}", "<b>|# ---"} <= set(plain)


def test_a_teacher_and_a_baseline_stand_beside_the_scores(tmp_path):
    model, _ = tiny.build("text")
    teacher = {"name": "big_one", "fitting": "frozen", "examples": 1200, "words": 9000, "validation": False}
    record = {
        "data": "train.csv",
        "files": {"train": "train.csv", "validation": "dev.csv", "test": "test.csv"},
        "sizes": {"train": 10},
        "metrics": {"eval_accuracy": 0.7, "test_accuracy": 0.8},
        "teacher": teacher | {"metrics": {"test_accuracy": 0.9}},
        "baseline": {"name": "the majority class", "metrics": {"test_accuracy": 0.5}},
        "commands": [],
    }
    config = model.config.to_dict() | {"architectures": [type(model).__name__], "provenance": record}
    write_model_card(tmp_path, config, name="m", size=1)
    text = (tmp_path / "README.md").read_text()
    assert [line for line in text.splitlines() if line.startswith(("| test", "| validation"))] == [
        "| validation | dev.csv | this model | 0.7000 |",
        "| test | test.csv | this model | 0.8000 |",
        "| test | test.csv | its teacher | 0.9000 |",
        "| test | test.csv | the majority class | 0.5000 |",
    ]
    assert "a linear head on frozen big_one" in text and "1,200 texts (9,000 words) that were model-labelled" in text
    assert scores(tmp_path) == {("validation", "accuracy"): 0.7, ("test", "accuracy"): 0.8}


@pytest.mark.parametrize(
    ("kind", "settings", "answers"),
    [
        ("tagging", {}, None),
        ("text", {}, 1),
        ("pair", {}, 1),
        ("text", {"problem_type": "multi_label_classification"}, 3),
        ("pair", {"problem_type": "regression", "id2label": {0: "stars"}}, 1),
    ],
)
def test_the_snippet_runs(tmp_path, monkeypatch, capsys, kind, settings, answers):
    monkeypatch.chdir(tmp_path)
    assert tiny.prism("export", tiny.save(tmp_path / "model", kind, **settings), "--output-dir", "mine") == 0
    snippet = (tmp_path / "mine" / "README.md").read_text().split("```python\n")[1].split("```")[0]
    exec(snippet.replace(", trust_remote_code=True", ""), {})  # test_hub.py runs it as it is, without the package
    printed = capsys.readouterr().out
    assert "'score'" in printed and answers in (None, printed.count("'score'"))
