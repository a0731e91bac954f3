"""What a user of transformers does with a prism: the example scripts, a base checkpoint, and pushing."""

import json
import shutil
from pathlib import Path

import hub_server
import pytest
import stock_scripts
import tiny
import torch
from transformers import (
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForTokenClassification,
    Trainer,
    default_data_collator,
    pipeline,
)

from modeling_prism import Predictor, PrismModel, PrismTokenizer, train

STORED = Path(__file__).parents[1] / "stored"


def save_base(folder, facets, **settings):
    tokenizer = PrismTokenizer.from_facets(facets)
    PrismModel.from_facets(facets, tokenizer, embedding_dim=12, **settings).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root, facets = tmp_path_factory.mktemp("models"), tiny.facets()
    facets[0].origin["license"] = "cc-by-nc-4.0"
    save_base(root / "base", facets, hidden_size=32, word_dropout=0.0)
    tiny.save(root / "tagger", crf=True, hidden_size=32)
    several = {"problem_type": "multi_label_classification", "thresholds": [0.1, 0.2, 0.3]}
    tiny.save(root / "classifier", "text", classifier_head="pooled", text_pair=False, **several)
    return root


@pytest.mark.parametrize("name", stock_scripts.STEPS)
def test_the_example_scripts_steps(models, tmp_path, name):
    step, source, *others = stock_scripts.STEPS[name]
    step(models / source, tmp_path, *others)


def test_the_same_steps_without_the_package(models, tmp_path):
    shutil.copytree(models, tmp_path, dirs_exist_ok=True)
    tiny.save(tmp_path / "glue", "text")  # its checksums must not outlive it
    tiny.python(stock_scripts.__file__, cwd=tmp_path, env={"HF_MODULES_CACHE": str(tmp_path / "modules")})
    assert Predictor(tmp_path / "ner_from_a_base")(["Li Ken likes Rome"])[0]["tags"] == stock_scripts.FOUR[0]
    assert Predictor(tmp_path / "glue")(["Li Ken likes Rome"])[0]["label"] == "likes"


@pytest.mark.integration
def test_a_tokenizer_without_the_package_has_one_hash_in_every_process(models, tmp_path):
    env = {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    assert len({tiny.python(stock_scripts.__file__, "map", cwd=models, env=env) for _ in range(2)}) == 1


@pytest.mark.parametrize("kind", ["tagging", "text"])
def test_a_base_gives_the_network_of_prism_train(tmp_path, kind):
    base = save_base(tmp_path / "base", tiny.facets())
    write = tiny.write_conll if kind == "tagging" else tiny.write_csv
    data = write(tmp_path / ("data.conll" if kind == "tagging" else "data.csv"))
    train(train_file=data, facets=tiny.facets(), embedding_dim=12, max_steps=1, output_dir=tmp_path / "trained")
    auto_class = AutoModelForTokenClassification if kind == "tagging" else AutoModelForSequenceClassification
    trained = auto_class.from_pretrained(tmp_path / "trained")
    model = auto_class.from_pretrained(base, num_labels=trained.config.num_labels)
    model.config.id2label = trained.config.id2label
    shapes = [{name: weight.shape for name, weight in each.named_parameters()} for each in (model.collapse(), trained)]
    assert shapes[0] == shapes[1] and ("crf.transitions" in shapes[0]) == (kind == "tagging")


def test_labels_named_after_training_keep_their_weights():
    model, tokenizer = tiny.build(id2label=None, num_labels=5, crf=True, dropout=0.0, word_dropout=0.0)
    inputs = tokenizer(tiny.TEXTS, padding=True, return_tensors="pt")
    scores = model.train()(**inputs).logits
    model.config.id2label = dict(enumerate(tiny.TAGS))
    torch.testing.assert_close(model(**inputs).logits, scores)
    decoded = model.eval()(**inputs).logits
    model.config.id2label = {number: tag.replace("LOC", "PLACE") for number, tag in enumerate(tiny.TAGS)}
    assert model(**inputs).logits.equal(decoded)


@pytest.mark.parametrize("kind", ["tagging", "text"])
def test_more_labels_get_a_head_that_an_earlier_optimiser_trains_and_that_loads(tmp_path, kind):
    model, tokenizer = tiny.build(kind)
    optimizer = torch.optim.AdamW(model.parameters())
    model.config.num_labels = 7
    inputs = tokenizer("Ana", return_tensors="pt")
    weights = []
    for _ in range(2):
        model(**inputs, labels=torch.tensor([[6]])).loss.backward()
        optimizer.step()
        weights.append(model.classifier.weight.clone())
    assert not weights[0].equal(weights[1])
    model.config.num_labels = 4
    model.save_pretrained(tmp_path)
    assert type(model).from_pretrained(tmp_path)(**inputs).logits.shape[-1] == 4


def test_a_head_for_pairs_is_trained_over_a_frozen_encoder():
    model, tokenizer = tiny.build("text", classifier_head="pooled")
    model.base_model.requires_grad_(False)
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad])
    weights = []
    for _ in range(2):
        model.train()(**tokenizer("Ana", "Oslo", return_tensors="pt"), labels=torch.tensor([1])).loss.backward()
        optimizer.step()
        weights.append(model.classifier.weight.clone())
    assert not weights[0].equal(weights[1])


@pytest.mark.parametrize(
    ("names", "trains", "keeps"), [("abc", True, True), ("xyz", False, True), ("xyz", True, False)]
)
def test_thresholds_go_when_other_labels_are_learned(names, trains, keeps):
    model, tokenizer = tiny.build("text", problem_type="multi_label_classification", thresholds=[0.1, 0.2, 0.3])
    model.config.id2label = dict(enumerate(names))
    model.train(trains)(**tokenizer("Ana", return_tensors="pt"))
    assert model.eval().config.thresholds == ([0.1, 0.2, 0.3] if keeps else None)


@pytest.mark.parametrize("side", ["left", "right"])
def test_max_length_gives_one_shape_and_the_same_logits(side):
    model, tokenizer = tiny.build(given=[*tiny.facets(), tiny.ngram_facet()], documents=True)
    tokenizer.padding_side = side
    texts = [*tiny.TEXTS, "Zq" * 5000 + " Ana", " ".join(["Xy" * 40] * 30)]
    rows = [tokenizer(text, padding="max_length", max_length=20, truncation=True) for text in texts]
    batch = default_data_collator(rows)
    logits = model(**batch).logits
    for text, row, mask in zip(tiny.TEXTS, logits, batch["attention_mask"].bool(), strict=False):
        torch.testing.assert_close(row[mask], tiny.logits(model, tokenizer, [text])[0], atol=1e-5, rtol=0)
    assert logits.isfinite().all()


def test_tokens_and_decode_give_the_words():
    tokenizer = PrismTokenizer.from_facets([tiny.piece_facet()])
    encoded = tokenizer(["the Ana Zzyzx", "Ana"], padding=True)
    assert [encoded.tokens(0), encoded.tokens(1)] == [["the", "Ana", "Zzyzx"], ["Ana", "[PAD]", "[PAD]"]]
    assert tokenizer.decode(encoded["input_ids"][0]) == "the Ana [UNK]"


@pytest.mark.parametrize("line_breaks", ["lines", "paragraphs", "whole", "stored"])
def test_the_pipeline_cuts_at_line_breaks_as_the_predictor_does(tmp_path, line_breaks):
    if line_breaks == "stored":
        folder = STORED / "v2-complete" / "tagger"
    else:
        folder = tiny.save(tmp_path, crf=True, line_breaks=line_breaks)
    texts = ["\nAna Omar\nLi Ken\n\nMaria flew to\r\nOslo\n", "Ana", "Omar\n\n\nNew Rome"]
    tagger = pipeline("token-classification", str(folder), ignore_labels=[], batch_size=2)
    found = tagger(texts)
    assert [[word["entity"] for word in text] for text in found] == [each["tags"] for each in Predictor(folder)(texts)]
    parts = {"lines": ["Ana Omar", "Li Ken", "Maria flew to", "Oslo"], "whole": [" ".join(texts[0].split())]}
    apart = tagger(parts.get(line_breaks, ["Ana Omar Li Ken", "Maria flew to Oslo"]))
    assert [word["score"] for word in found[0]] == pytest.approx([w["score"] for text in apart for w in text], abs=1e-4)


def test_every_commit_of_the_stock_trainer_loads(models, tmp_path, monkeypatch):
    commits = []

    class Recording(hub_server.Handler):
        def do_POST(self):
            before = self.server.commits
            super().do_POST()
            if self.server.commits > before:
                commits.append(dict(self.server.repos["me/ner"]))

    with hub_server.serving(Recording, tmp_path, monkeypatch):
        monkeypatch.setenv("HF_TOKEN", hub_server.TOKEN)
        for tags in (stock_scripts.FOUR, stock_scripts.PLAIN):
            model, tokenizer, data = stock_scripts.tagger_and_data(models / "base", *tags)
            settings = {"push_to_hub": True, "save_strategy": "steps", "save_steps": 2, "max_steps": 2}
            arguments = stock_scripts.arguments(tmp_path / "ner", hub_model_id="me/ner", **settings)
            collator = DataCollatorForTokenClassification(tokenizer)
            trainer = Trainer(model, arguments, collator, data, processing_class=tokenizer)
            trainer.train()
            trainer.push_to_hub()
        assert AutoTokenizer.from_pretrained("me/ner").tokenize("Ana") == ["Ana"]
        assert AutoModelForTokenClassification.from_pretrained("me/ner").config.num_labels == 3

    assert len(commits) == 4 and "cc-by-nc-4.0" in commits[-1]["README.md"].decode()
    for number, files in enumerate(commits):
        folder = tmp_path / str(number)
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_bytes(content)
        config = json.loads(files["config.json"])
        assert Predictor(folder).labels == list(config["id2label"].values())
        assert all(f"{target.partition('.')[0]}.py" in files for target in config["auto_map"].values())


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("tagging", {"crf": True}),
        ("tagging", {"documents": True}),
        ("pair", {"classifier_head": "pooled"}),
        ("text", {"id2label": {0: "time"}, "label_offset": 1.7e9}),
    ],
)
def test_without_a_gradient_the_engine_gives_torchs_logits_and_never_stale_ones(kind, settings, side, monkeypatch):
    model, tokenizer = tiny.build(kind, **settings)
    model, tokenizer.padding_side = model.collapse(), side
    texts = [*tiny.TEXTS, "Ana\nOmar\n\nLi"] * (1 if side == "left" else 8)  # a large batch takes another way
    inputs = tokenizer(texts, texts[::-1] if kind == "pair" else None, padding=True, return_tensors="pt")
    lstm, table = model.prism.encoder.lstm.layers[0][0], model.get_input_embeddings().tables[1]
    for changed in (None, model.classifier.bias.data[0], lstm.weight_hh_l0.data, table.values):
        if changed is not None:
            changed += 0.3
        expected = model(**inputs).logits.detach()
        with torch.no_grad(), monkeypatch.context() as patch:
            if "label_offset" not in settings:  # a regressor stays on torch, for the digits of its value
                patch.setattr(torch.nn.LSTM, "forward", None)
            torch.testing.assert_close(model(**inputs).logits, expected, atol=5e-3, rtol=0)


@torch.no_grad()
def test_hooks_and_dropout_are_not_passed_over_without_a_gradient():
    model, tokenizer = tiny.build("text")
    model, inputs = model.collapse(), tokenizer("Ana flew to Oslo", return_tensors="pt")
    with model.classifier.register_forward_hook(lambda module, given, output: 0 * output):
        assert not model(**inputs).logits.any()
    model.dropout.train()
    assert not model(**inputs).logits.equal(model(**inputs).logits)
