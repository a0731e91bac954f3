import json

import pytest
import tiny
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from modeling_prism import PrismForTokenClassification, PrismTokenizer, train


@pytest.fixture
def trained(tmp_path):
    facet = tiny.word_facet("numberbatch")
    facet.origin = {"source": "numberbatch-en.txt.gz", "license": "cc-by-sa-4.0"}
    data = {"train_file": tiny.write_conll(tmp_path / "no"), "test_file": tmp_path / "no"}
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
    assert card.data.pipeline_tag == "token-classification" and card.data.eval_results[0].dataset_name == "no"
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


@pytest.mark.parametrize("kind", ["tagging", "text", "pair"])
def test_the_snippet_runs(tmp_path, monkeypatch, capsys, kind):
    monkeypatch.chdir(tmp_path)
    assert tiny.prism("export", tiny.save(tmp_path / "model", kind), "--output-dir", "mine") == 0
    snippet = (tmp_path / "mine" / "README.md").read_text().split("```python\n")[1].split("```")[0]
    exec(snippet.replace(", trust_remote_code=True", ""), {})  # test_hub.py runs it as it is, without the package
    assert "'score'" in capsys.readouterr().out
