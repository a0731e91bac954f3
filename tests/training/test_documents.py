import json
import random

import pytest
import tiny
import torch

from modeling_prism import Predictor, PrismForTokenClassification, train
from modeling_prism.data import sentences
from modeling_prism.data.patterns import DOCUMENT_PATTERN
from modeling_prism.data.splits import DataSource, load_splits

MARK = "-DOCSTART- O\n\n"


def write_documents(path, count, seed):
    """Only its first sentence tells whether a document's two names are people or places."""
    rng, blocks = random.Random(seed), []
    for _ in range(count):
        person, place = rng.sample(tiny.PEOPLE, 2)
        first = [f"met O\n{person} B-PER\n", f"in O\n{place} B-LOC\n"]
        later = [f"the O\n{person} B-PER\n", f"the O\n{place} B-LOC\n"]
        blocks.append(MARK + "\n".join([*rng.sample(first, 2), "and O\n" * 30, *rng.sample(later, 2)]))
    path.write_text("\n".join(blocks))
    return path


def joined(tmp_path, text):
    (tmp_path / "data").write_text(text)
    return load_splits(DataSource(test_file=tmp_path / "data"), token_pattern=DOCUMENT_PATTERN, documents=True).test


def test_the_scores_are_those_of_a_plain_loop():
    model, tokenizer = tiny.build(documents=True, id2label=dict(enumerate("abc")))
    words = ["Ana", "met", "ANA", "Zzyzx", "Qq", "ana", "zzyzx"]
    inputs = tokenizer([words, ["Ana", "Qq"]], is_split_into_words=True, padding=True, return_tensors="pt")
    states = model.prism(**inputs).last_hidden_state[0]
    for place, found in enumerate(model(**inputs).logits[0]):
        others = [other for other in range(len(words)) if other != place]
        same = [other for other in others if words[other].lower() == words[place].lower()]
        expected = model.classifier(states[place])
        for layer, group in ((model.mentions.same_word, same), (model.mentions.same_text, others)):
            expected = expected + layer(states[group].sum(0) / (len(group) + 0.5))
        torch.testing.assert_close(found.log_softmax(0), expected.log_softmax(0), atol=1e-5, rtol=0)


def test_a_tagger_learns_from_other_mentions_and_keeps_that_when_exported_or_fine_tuned(tagging, tmp_path, capsys):
    files = {f"{name}_file": write_documents(tmp_path / name, 100, seed) for seed, name in enumerate(["train", "test"])}
    apart = train(**tagging | files | {"output_dir": tmp_path / "apart", "num_train_epochs": 2})
    assert tiny.prism("train", *tiny.flags(tagging | files), "--documents") == 0
    folder, onnx = tagging["output_dir"], tmp_path / "onnx"
    f1 = json.loads((folder / "all_results.json").read_text())["test_f1"]
    assert apart["test_f1"] < 0.85 and f1 > 0.95 and "whole documents" in (folder / "README.md").read_text()

    assert tiny.prism("export", folder, "--format", "onnx", "--output-dir", onnx) == 0
    capsys.readouterr()
    assert tiny.prism("eval", onnx, "--test-file", files["test_file"], "--json") == 0
    assert json.loads(capsys.readouterr().out)["f1"] == pytest.approx(f1)
    (result,) = Predictor(onnx)(["in Ana\r\nmet Li\n" + "and " * 30 + "\nthe Li\nthe Ana"])
    assert result["tokens"][:4] == ["in", "Ana", "\n", "met"]
    assert Predictor(onnx)(["in Ana\r\nmet Li."], pretokenized=True)[0]["tokens"] == ["in", "Ana", "\n", "met", "Li."]
    assert [entity["entity_group"] for entity in result["entities"]] == ["LOC", "PER", "PER", "LOC"]

    (tmp_path / "more").write_text(files["train_file"].read_text() + f"\n{MARK}Apple B-AA\n" * 2)
    again = {"train_file": tmp_path / "more", "test_file": files["test_file"], "output_dir": tmp_path / "tuned"}
    train(**again, model_name_or_path=folder, learning_rate=0, max_steps=1)
    old, new = (PrismForTokenClassification.from_pretrained(each) for each in (folder, again["output_dir"]))
    rows = [model.mentions.same_word.weight[model.config.label2id["B-PER"]] for model in (old, new)]
    assert "B-AA" in new.config.label2id and rows[0].equal(rows[1])


def test_sentences_are_joined_after_their_tags_are_converted(tmp_path):
    found = joined(tmp_path, f"{MARK}Ana I-PER\n\nLi I-PER\nflew O\n\n{MARK}{MARK}Oslo I-LOC\n")
    assert found["tokens"][:] == [["Ana", "\n", "Li", "flew"], ["Oslo"]]
    assert found["tags"][:] == [["B-PER", "O", "B-PER", "O"], ["B-LOC"]]


def test_a_long_document_is_cut_between_sentences(tmp_path, monkeypatch):
    monkeypatch.setattr(sentences, "MAX_DOCUMENT_WORDS", 5)
    found = joined(tmp_path, "Ana B-PER\nflew O\n\n" * 5 + f"{MARK}Oslo B-LOC\n")
    assert list(map(len, found["tokens"])) == [5, 5, 2, 1]


@pytest.mark.parametrize(
    "text",
    [
        "Ana B-PER\n\nflew O\n",
        "-DOCSTART- X\n\nAna NNP\n\nflew VBD\n",
        '{"tokens": ["Ana"], "tags": ["B-PER"]}\n{"tokens": ["flew"], "tags": ["O"]}',
    ],
)
def test_sentences_that_cannot_be_joined_are_left_with_a_warning(tmp_path, text):
    with pytest.warns(UserWarning, match="each example counts as a document"):
        assert joined(tmp_path, text)["tokens"][:] == [["Ana"], ["flew"]]


def test_a_span_may_hold_a_line_break_but_not_at_its_edge(tmp_path):
    found = joined(tmp_path, json.dumps({"text": "to\nNew\nRome\nnow", "label": [[2, 12, "LOC"]]}))
    assert found["tags"][0] == ["O", "O", "B-LOC", "I-LOC", "I-LOC", "O", "O"]


def test_a_teacher_is_not_asked_about_the_sentences_of_a_labelled_document(tagging, tmp_path):
    (tmp_path / "lines").write_text("".join(f"the {name}\n" for name in tiny.PEOPLE) + "Ana flew to Oslo\n")
    files = {f"{name}_file": write_documents(tmp_path / name, 20, seed) for seed, name in enumerate(["train", "test"])}
    lesson = {"teacher": tiny.save(tmp_path / "teacher"), "unlabeled_file": tmp_path / "lines"}
    train(**tagging | files | lesson, documents=True, max_steps=1)
    assert json.loads((tagging["output_dir"] / "config.json").read_text())["provenance"]["teacher"]["examples"] == 1


def test_a_comparison_refuses_documents_for_one_method(tagging, tmp_path, capsys):
    (tmp_path / "plan.yaml").write_text("methods: [{method: prism, settings: {documents: true}}]")
    assert tiny.prism("compare", "--config", tmp_path / "plan.yaml", *tiny.flags(tagging)) == 2
    assert "settings of a task" in capsys.readouterr().err
