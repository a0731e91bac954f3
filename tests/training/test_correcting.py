"""Fine-tuning a saved model on a few rows."""

import json

import pytest
import tiny

from modeling_prism import Predictor, train


def write_texts(path, rows):
    path.write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in rows))
    return path


def visits(places, people=tiny.PEOPLE):
    return [(f"{person} flew to {place}", place) for person in people for place in places]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A classifier that names the place, and knows three of the four."""
    folder = tmp_path_factory.mktemp("saved")
    files = dict.fromkeys(["train_file", "validation_file"], write_texts(folder / "a.csv", visits(tiny.PLACES[:3]) * 8))
    settings = {"embedding_dim": 12, "hidden_size": 16, "num_train_epochs": 1, "per_device_train_batch_size": 4}
    train(**files, **settings, facets=[tiny.word_facet()], learning_rate=0.05, dropout=0.0, output_dir=folder / "model")
    return folder / "model"


def fine_tuned(saved, folder, rows, **settings):
    file = write_texts(folder / "rows.csv", rows)
    train(model_name_or_path=saved, train_file=file, output_dir=folder / "out", **settings)
    return Predictor(folder / "out")


@pytest.mark.parametrize("old_rows", [visits(["Oslo"]), []], ids=["beside old rows", "alone"])
def test_a_new_class_is_added_and_those_without_rows_are_kept(saved, tmp_path, capsys, old_rows):
    predictor = fine_tuned(saved, tmp_path, old_rows + visits(["Rome"]))
    assert predictor.labels == [*Predictor(saved).labels, "Rome"]
    texts, places = zip(*visits(tiny.PLACES), strict=True)
    assert tuple(answer["label"] for answer in predictor(texts)) == places
    assert "to Rome: " in capsys.readouterr().err  # how the answers moved


def test_a_wholly_new_set_of_labels_replaces_the_old(saved, tmp_path, capsys):
    rows = [(text, text.split()[0]) for text, _ in visits(tiny.PLACES, ["Ana", "Omar"])]
    assert fine_tuned(saved, tmp_path, rows, max_steps=1).labels == ["Ana", "Omar"]
    assert "loses its own: " in capsys.readouterr().err


def test_a_correction_that_is_not_learned_says_so(saved, tmp_path):
    with pytest.warns(UserWarning, match="did not learn the examples of 'Cairo'"):
        fine_tuned(saved, tmp_path, [("Ana flew to Oslo", "Cairo")], max_steps=1)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    settings = {"embedding_dim": 12, "hidden_size": 32, "num_train_epochs": 6, "per_device_train_batch_size": 8}
    file = tiny.write_conll(folder / "train.conll", 96)
    train(
        train_file=file,
        **settings,
        facets=[tiny.word_facet()],
        learning_rate=0.03,
        dropout=0.1,
        output_dir=folder / "model",
    )
    return folder / "model"


def retagged(tagger, folder, count, retag, **settings):
    """The tagger, corrected with sentences whose tags `retag` gives for each word and its true tag."""
    rows = [{"tokens": words, "tags": list(map(retag, words, tags))} for words, tags in tiny.sentences(count, seed=2)]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    train(model_name_or_path=tagger, train_file=folder / "rows.jsonl", output_dir=folder / "out", **settings)
    return Predictor(folder / "out")


@pytest.mark.parametrize("new", [{"flew": "B-TRIP"}, {"flew": "B-TRIP", "met": "B-MEETING"}], ids=["one", "two"])
def test_rows_with_only_new_types_add_them_to_the_old(tagger, tmp_path, new):
    predictor = retagged(tagger, tmp_path, 60, lambda word, _: new.get(word, "O"), learning_rate=0.01)
    (answer,) = predictor(["Ana flew and met in Oslo ."])
    assert answer["tags"] == ["B-PER", "B-TRIP", "O", new.get("met", "O"), "O", "B-LOC", "O"]
    scores = json.loads((tmp_path / "out" / "all_results.json").read_text())
    assert scores["eval_precision"] == 1  # the old types that it still finds are no mistakes


@pytest.mark.filterwarnings("ignore:.*never predicts")
def test_new_names_for_the_same_entities_replace_the_old(tagger, tmp_path):
    predictor = retagged(
        tagger, tmp_path, 30, lambda _, tag: tag.replace("PER", "WHO").replace("LOC", "CITY"), max_steps=1
    )
    assert {label[2:] for label in predictor.labels} == {"", "WHO", "CITY"}


def test_many_rows_are_a_correction_too(tagger, tmp_path, capsys):
    retagged(tagger, tmp_path, 400, lambda _, tag: tag, max_steps=1)
    assert "rehearsing" in capsys.readouterr().err
