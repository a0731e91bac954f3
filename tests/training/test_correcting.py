"""Fine-tuning a saved model on a few rows."""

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
