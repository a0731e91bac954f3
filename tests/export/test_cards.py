import json

import pytest
import tiny
import transformers
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from modeling_prism import PrismForTokenClassification, PrismModel, PrismTokenizer, train
from modeling_prism.export.cards import write_model_card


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
    assert row in card.text and "numberbatch is under cc-by-sa-4.0" in card.text and "## Limits" in card.text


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
    assert set(loaded.eval().config.provenance) == {"language"}


def test_labels_and_names_stay_text(tmp_path):
    labels = ["<img src=x>", "a | b", "[link](http://x)", "**yes**", "`{{ 7 * 7 }}`", "_x_ &amp;"]
    model = tiny.save(tmp_path / "m", "text", [tiny.word_facet("<b>|#\n---")], id2label=dict(enumerate(labels)))
    folder = tmp_path / "null: [x]"
    assert tiny.prism("export", model, "--output-dir", folder) == 0
    card = ModelCard.load(folder / "README.md")
    inline = [token.children for token in MarkdownIt().enable("table").parse(card.text) if token.type == "inline"]
    plain = [part.content for parts in inline for part in parts if part.type == "text"]
    assert {"null: [x]", "<b>|# ---"} <= set(plain)
    assert f"classes are {', '.join(labels)}." in [text[text.find("classes are") :] for text in plain]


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
    _, with_predictor, with_pipeline = (tmp_path / "mine" / "README.md").read_text().split("```python\n")
    exec(with_predictor.split("```")[0], {})
    assert capsys.readouterr().out.splitlines()[-1].startswith("[{")
    # test_hub.py runs it as it is, without the package.
    exec(with_pipeline.split("```")[0].replace(", trust_remote_code=True", ""), {})
    printed = capsys.readouterr().out
    assert "'score'" in printed and answers in (None, printed.count("'score'"))


def card_of(folder, kind="text", given=None, provenance=None, **settings):
    model, _ = tiny.build(kind, given, **settings)
    config = model.config.to_dict() | {"architectures": [type(model).__name__], "provenance": provenance}
    write_model_card(folder, config, name="m", size=1)
    return ModelCard.load(folder / "README.md")


def test_a_card_opens_with_the_task_and_the_speed_and_states_its_language_version_and_plan(tmp_path):
    card = card_of(tmp_path, "tagging", provenance={"language": "de", "plan": {"num_train_epochs": 7}})
    order = ["in German text. Its types are LOC, PER", "words a second", "pip install", "Predictor(name)", "pipeline("]
    assert sorted(order, key=card.text.index) == order and "flog für" in card.text and card.data.language == "de"
    assert f"transformers {transformers.__version__}" in card.text and "| num_train_epochs | 7 |" in card.text
    assert "runs on torch" in card.text  # it is not collapsed


@pytest.mark.parametrize(
    ("licence", "is_permissive"),
    [
        *((each, True) for each in ("MIT", "apache-2.0", "cc0-1.0", "bsd-3-clause", "cc-by-4.0", "mit, apache-2.0")),
        *((each, False) for each in (None, "other", "llama3", "openrail", "cc-by-nc-4.0", "odbl", "mit, gpl-3.0")),
    ],
)
def test_every_licence_that_is_not_plainly_permissive_gets_a_warning(tmp_path, licence, is_permissive):
    facet = tiny.word_facet()
    facet.origin = {"license": licence}
    assert ("**Warning" not in card_of(tmp_path, given=[facet]).text) == is_permissive
    made_from_it = tiny.word_facet("merged")
    made_from_it.origin = {"facets": [{"name": "words", "dim": 12, "origin": facet.origin}]}
    assert ("**Warning" not in card_of(tmp_path, given=[made_from_it]).text) == is_permissive


@pytest.mark.parametrize(
    ("kind", "labels", "language", "example"),
    [
        ("text", ["negative", "positive"], "en", "very pleased"),
        ("text", ["card_arrival", "exchange_rate"], "en", "about card arrival"),
        ("text", ["OTHER", "OFFENSE"], "de", "your German text"),
        ("tagging", ["O", "B-Disease", "I-Disease"], "en", "migraine"),
        ("tagging", tiny.TAGS, None, "your own text"),
    ],
)
def test_the_example_suits_the_model(tmp_path, kind, labels, language, example):
    assert example in card_of(tmp_path, kind, provenance={"language": language}, id2label=labels).text


def test_a_base_checkpoints_card_shows_how_to_give_it_a_head(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tokenizer = PrismTokenizer.from_facets(tiny.facets())
    PrismModel.from_facets(tiny.facets(), tokenizer, **tiny.SMALL).save_pretrained("base")
    tokenizer.save_pretrained("base")
    assert tiny.prism("export", "base", "--output-dir", "mine") == 0
    names = {}
    exec((tmp_path / "mine" / "README.md").read_text().split("```python\n")[1].split("```")[0], names)
    assert names["model"].config.num_labels == 3


def test_a_base_checkpoints_language_reaches_the_card_of_a_model_that_was_trained_from_python(tmp_path):
    tokenizer = PrismTokenizer.from_facets(tiny.facets())
    base = PrismModel.from_facets(tiny.facets(), tokenizer, **tiny.SMALL)
    base.config.provenance = {"language": "en", "commands": ["prism init"]}
    base.save_pretrained(tmp_path / "base")
    model = PrismForTokenClassification.from_pretrained(tmp_path / "base", id2label=dict(enumerate(tiny.TAGS)))
    model.train()(**tokenizer("Ana", return_tensors="pt"))
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "trained")
    assert tiny.prism("export", tmp_path / "trained", "--output-dir", tmp_path / "mine") == 0
    card = ModelCard.load(tmp_path / "mine" / "README.md")
    assert card.data.language == "en" and "Language: English" in card.text and "prism init" not in card.text
