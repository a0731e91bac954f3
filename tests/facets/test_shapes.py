import numpy as np
import pytest
import tiny

from modeling_prism import InputError, Predictor, load_facet
from modeling_prism.cli import main
from modeling_prism.training import correcting

ALIKE = [
    ["the", "naïve", "мир"],
    ["Oslo", "Émile", "McDonald", "Москва"],
    ["EU", "IBM", "I"],
    ["JAPAN", "NATO"],
    ["iPhone", "eBay"],
    ["東京", "سلام"],
    [",", "🙂"],
    ["1996", "10:30", "٣"],
    ["3.5", "1.000"],
    ["6-4", "1996-08-22", "6\u20114"],
    ["Oslo-based", "Mercedes-Benz"],
    ["BRCA1"],
    ["Mr.", "Corp."],
]


def test_words_of_one_shape_and_no_others_share_a_vector(tmp_path):
    load_facet("word-shapes").save(tmp_path / "saved")
    facet = load_facet(tmp_path / "saved")
    groups = [np.unique(facet.embed(words), axis=0) for words in ALIKE]
    assert [len(group) for group in groups] == [1] * len(ALIKE)
    assert len(np.unique(np.concatenate(groups), axis=0)) == len(ALIKE)
    assert not facet.embed([""]).any()


def test_words_of_alike_spellings_have_near_vectors(tmp_path):
    load_facet("word-spellings").save(tmp_path / "saved")
    groups = [["ana@mail.org", "O.Li7@x.com"], ["12/03/1999", "1/2/03"], ["Émile", "Москва"], ["10:30", "9:15:00"]]
    vectors = load_facet(tmp_path / "saved").embed([word for group in groups for word in group])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = (vectors @ vectors.T).argsort(axis=1)[:, -2]
    assert nearest.tolist() == [1, 0, 3, 2, 5, 4, 7, 6]


def test_a_file_of_that_name_wins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "word-shapes").write_text("round 1 2\nsquare 3 4\n")
    assert load_facet("word-shapes").words == ["round", "square"]


@pytest.mark.parametrize("engine", ["auto", "onnx"])
def test_every_engine_reads_the_shapes(tmp_path, engine):
    folder = model = tiny.save(
        tmp_path / "model", given=[tiny.piece_facet(), load_facet("word-shapes"), load_facet("word-spellings")]
    )
    if engine == "onnx":
        folder = tmp_path / "export"
        main(["export", str(model), "--format", "onnx", "--output-dir", str(folder)])
    texts = [" ".join(words) for words in ALIKE]
    expected = Predictor(model, engine="torch")(texts)
    assert [each["tags"] for each in Predictor(folder, engine=engine)(texts)] == [each["tags"] for each in expected]


def test_a_shape_does_not_make_a_word_known_to_a_model(tmp_path, capsys):
    model = tiny.save(tmp_path / "model", given=[tiny.word_facet(), load_facet("word-shapes")], collapse=False)
    (tmp_path / "odd.conll").write_text("Oslo B-LOC\nZzyzx O\n")
    assert tiny.prism("inspect", model, tmp_path / "odd.conll", "--word", "Oslo") == 0
    printed = capsys.readouterr().out
    assert "Zzyzx (1)" in printed and "no vector" not in printed


def test_shapes_take_no_options():
    with pytest.raises(InputError, match="limit= does not apply to word-shapes"):
        load_facet("word-shapes", limit=5)


def test_a_correction_rehearses_words_though_shapes_come_first():
    model, tokenizer = tiny.build(given=[load_facet("word-shapes"), tiny.piece_facet()])
    model.get_input_embeddings().seen.fill_(True)
    assert correcting._known_words(model, tokenizer) == tiny.piece_facet().words
