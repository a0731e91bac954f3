import json

import numpy as np
import pytest
import tiny
import torch
from safetensors.numpy import load_file, save_file

from modeling_prism import InputError, Predictor, PrismForTokenClassification, PrismTokenizer, load_facet, train
from modeling_prism.core.embeddings import FrozenTable
from modeling_prism.export.shrinking import product_quantised
from modeling_prism.files.tables import Table, TableData
from modeling_prism.model.building import fill_table

SETTINGS = {"num_train_epochs": 1, "embedding_dim": 30, "hidden_size": 192}
REFINED = np.arange(3, 2000, 7)
RARE = [f"rare{number}" for number in range(2000)]
USED = sorted({word for words, _ in tiny.sentences(60) for word in words})


def errors(found, expected):
    return np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)


def export(model, folder, *flags):
    assert tiny.prism("export", model, "--output-dir", folder, *flags) == 0
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    facets = [tiny.word_facet(words=[*RARE, *USED], dim=30), tiny.ngram_facet(dim=30)]
    data = tiny.write_conll(folder / "data.conll")
    train(train_file=data, facets=facets, output_dir=folder / "model", **SETTINGS)
    return folder / "model"


@pytest.fixture(scope="module")
def coded(trained):
    return export(trained, trained.with_name("coded"), "--dtype", "pq")


def test_codes_beat_the_best_rounding_to_two_bits_at_any_scale():
    generator = np.random.default_rng(0)
    vectors = (generator.normal(size=(2000, 100)) * 10 ** generator.uniform(-3, 3, (2000, 1))).astype(np.float32)
    table = product_quantised(Table(vectors), REFINED)
    squares = errors(table.take(slice(None)), vectors) ** 2
    # For normal numbers, two bits each leave at best 0.1175 of the variance (Max 1960), and no code less than 1/16.
    assert 1 / 16 < np.delete(squares, REFINED).mean() < 0.1175
    assert squares[REFINED].mean() < 0.1175**3
    assert table.values.nbytes == (2000 + 2 * len(REFINED)) * 25


@pytest.mark.parametrize("dim", [1, 4, 30])
@pytest.mark.parametrize("refined", [REFINED, REFINED[:0]])
def test_numpy_and_torch_read_codes_as_the_format_says(dim, refined):
    table = product_quantised(Table(tiny.vectors(2000, dim, 0)), refined)
    rows = np.array([1999, 3, 0, 3, 10, 1998, 4])

    def stored(row):
        return np.concatenate([table.codebook[code] for code in table.values[row]])[:dim] * table.scales[row]

    owners = np.concatenate([np.arange(2000), np.repeat(refined, 2)])
    expected = np.array([sum(map(stored, np.flatnonzero(owners == row))) for row in rows])
    np.testing.assert_allclose(table.take(rows), expected, atol=1e-6)
    np.testing.assert_allclose(table.select(rows).take(slice(None)), expected, atol=1e-6)

    frozen = FrozenTable(TableData(table).spec, vocab_size=2)
    fill_table(frozen, TableData(table))
    np.testing.assert_allclose(frozen.take(torch.from_numpy(rows)), expected, atol=1e-6)


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_tables_of_zeros_or_of_no_rows_are_coded(rows):
    zeros = np.zeros((rows, 6), dtype=np.float32)
    np.testing.assert_array_equal(product_quantised(Table(zeros), np.arange(rows)).take(slice(None)), zeros)


def test_the_native_engine_reads_codes_as_torch_does(coded):
    texts = [*tiny.TEXTS, " ".join(RARE[::50])]
    assert Predictor(coded, engine="native")(texts) == tiny.roughly(Predictor(coded, engine="torch")(texts))


def test_an_export_keeps_the_training_words_more_exactly(trained, coded):
    before, after = load_facet(trained).word_table, load_facet(coded).word_table
    assert errors(after.embed(USED), before.embed(USED)).mean() < 0.05
    assert 0.2 < errors(after.embed(RARE), before.embed(RARE)).mean() < 0.4
    assert after.table.values.nbytes < before.table.values.nbytes / 14


def test_it_gives_the_same_codes_each_time(trained, coded, tmp_path):
    again = export(trained, tmp_path, "--dtype", "pq")
    assert (again / "model.safetensors").read_bytes() == (coded / "model.safetensors").read_bytes()


@pytest.mark.parametrize("flags", [["--dtype", "pq"], ["--dtype", "float32"], ["--max-vocab", 40]])
@pytest.mark.parametrize("form", ["transformers", "facet"])
def test_exporting_it_again_loses_nothing_more(coded, tmp_path, form, flags):
    again = export(coded, tmp_path, "--format", form, *flags)
    words = [*USED, *(RARE[:0] if "--max-vocab" in flags else RARE)]
    np.testing.assert_allclose(load_facet(again).embed(words), load_facet(coded).embed(words), atol=1e-6)


def test_it_is_fine_tuned_and_serves_as_a_facet(coded, tmp_path):
    data = tiny.write_conll(tmp_path / "data.conll", seed=1)
    train(train_file=data, model_name_or_path=coded, output_dir=tmp_path / "tuned", num_train_epochs=1)
    np.testing.assert_array_equal(load_facet(tmp_path / "tuned").embed(RARE), load_facet(coded).embed(RARE))

    model, tokenizer = tiny.build(given=[load_facet(coded)], embedding_dim=30)
    assert model.config.tables[0]["dtype"] == "pq"
    torch.testing.assert_close(tiny.logits(model.collapse(), tokenizer), tiny.logits(model, tokenizer))


def test_it_loads_from_its_own_code_and_in_any_precision(coded):
    tokenizer = PrismTokenizer.from_pretrained(coded)
    expected = tiny.logits(PrismForTokenClassification.from_pretrained(coded), tokenizer)
    for dtype in (torch.bfloat16, torch.float64):
        other = PrismForTokenClassification.from_pretrained(coded, dtype=dtype)
        torch.testing.assert_close(tiny.logits(other, tokenizer).float(), expected, atol=0.1, rtol=0.05)

    script = f"""
import sys
sys.modules["modeling_prism"] = None
from transformers import AutoModelForTokenClassification, AutoTokenizer
model = AutoModelForTokenClassification.from_pretrained({str(coded)!r}, trust_remote_code=True)
tokenizer = AutoTokenizer.from_pretrained({str(coded)!r}, trust_remote_code=True)
print(model(**tokenizer("Ana flew", return_tensors="pt")).logits[0].tolist())
"""
    ours = tiny.logits(PrismForTokenClassification.from_pretrained(coded), tokenizer, ["Ana flew"])
    np.testing.assert_allclose(json.loads(tiny.python("-c", script)), ours.reshape(2, -1), atol=1e-5)


def test_a_concat_model_is_coded_only_where_its_tables_stay_narrow(tmp_path, capsys):
    model = tiny.save(tmp_path / "model", method="concat")
    small = export(model, tmp_path / "small", "--dtype", "pq")
    assert Predictor(small, engine="native")(tiny.TEXTS) == tiny.roughly(Predictor(small, engine="torch")(tiny.TEXTS))
    plain = export(small, tmp_path / "plain", "--dtype", "float32")
    np.testing.assert_array_equal(load_facet(small).embed(USED), load_facet(plain).embed(USED))
    for words in ([model, "--format", "onnx", "--dtype", "pq"], [small, "--format", "facet"]):
        assert tiny.prism("export", *words, "--output-dir", tmp_path / "refused") == 2
        assert "Use --dtype int8" in capsys.readouterr().err and not (tmp_path / "refused").exists()


@pytest.mark.parametrize(
    ("form", "file", "load"),
    [("transformers", "model.safetensors", Predictor), ("facet", "facet.safetensors", load_facet)],
)
@pytest.mark.parametrize("name", ["values", "scales", "codebook", "refined"])
def test_damaged_codes_are_refused(coded, tmp_path, form, file, load, name):
    folder = export(coded, tmp_path, "--format", form)
    (folder / "prism_checksums.json").unlink()
    arrays = load_file(folder / file)
    [key] = [key for key in arrays if key.endswith((f"tables.0.{name}", f"words.{name}"))]
    arrays[key] = arrays[key][::-1].copy() if name == "refined" else arrays[key][1:]
    save_file(arrays, folder / file)
    with pytest.raises(InputError, match="damaged"):
        load(folder)
