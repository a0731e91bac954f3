import importlib.metadata
import json
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
import tiny

from modeling_prism import Predictor, PrismForTokenClassification, PrismTokenizer, load_facet, train

WORDS = ["Ana", "Oslo", "otter", "the"]


def export(model, folder, form, *flags):
    assert tiny.prism("export", model, "--format", form, "--output-dir", folder, *flags) == 0
    return folder


def snippet(folder):
    return (folder / "README.md").read_text().split("```python\n")[1].split("```")[0]


@pytest.mark.parametrize(
    ("kind", "settings", "flags"),
    [
        ("tagging", {}, []),
        ("tagging", {"num_hidden_layers": 2, "method": "concat"}, ["--dtype", "int8", "--max-vocab", 9]),
        ("text", {"method": "average"}, ["--dtype", "float16"]),
        ("tagging", {"embedding_dim": 11}, ["--dtype", "pq", "--max-vocab", 9]),
        ("pair", {}, []),
        ("tagging", {"crf": True}, []),
        ("tagging", {"documents": True}, ["--max-vocab", 9]),
        ("pair", {"encoder": "bag"}, ["--max-vocab", 9]),
        (
            "text",
            {"classifier_head": "pooled", "problem_type": "multi_label_classification", "thresholds": [0, 0.4, 1]},
            [],
        ),
        ("pair", {"classifier_head": "pooled", "id2label": ["score"]}, []),
    ],
)
def test_onnx_predicts_as_torch_does(tmp_path, kind, settings, flags):
    model = tiny.save(tmp_path / "model", kind, [*tiny.facets(), tiny.ngram_facet()], collapse=False, **settings)
    in_torch = Predictor(export(model, tmp_path / "torch", "transformers", *flags), engine="torch")
    in_onnx = Predictor(export(model, tmp_path / "onnx", "onnx", *flags))
    for texts in (tiny.TEXTS * 50, [""], []):
        texts = [(text, other) for text in texts[:6] for other in texts[:6]] if kind == "pair" else texts
        assert in_onnx(texts) == tiny.roughly(in_torch(texts))


def test_onnx_never_reverses_a_length_of_0_which_crashes_runtimes_before_1_28(tmp_path):
    import onnx
    import onnxruntime

    graph = onnx.load(export(tiny.save(tmp_path / "model", "text"), tmp_path / "onnx", "onnx") / "model.onnx")
    names = {node.input[1] for node in graph.graph.node if node.op_type == "ReverseSequence"}
    graph.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    empty = {
        "vectors": np.ones((1, 12), "float32"),
        "index": np.zeros((1, 1), "int64"),
        "lengths": np.zeros(1, "int32"),
    }
    [lengths] = onnxruntime.InferenceSession(graph.SerializeToString()).run(list(names), empty)
    assert lengths.tolist() == [1]


def test_onnx_runs_in_an_environment_with_only_its_three_libraries(tmp_path):
    folder = export(tiny.save(tmp_path / "model"), tmp_path / "onnx", "onnx")
    venv.create(tmp_path / "bare", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(tmp_path / "bare")}))
    for name in ("numpy", "onnxruntime", "tokenizers"):
        distribution = importlib.metadata.distribution(name)
        for top in {file.parts[0] for file in distribution.files} - {".."}:
            (site / top).symlink_to(distribution.locate_file(top))
    bare = {"executable": tmp_path / "bare" / "bin" / "python", "env": {"PYTHONPATH": ""}, "cwd": tmp_path}
    assert tiny.python("-c", "import importlib.util as u; print(u.find_spec('torch'))", **bare) == "None\n"
    expected = Predictor(tmp_path / "model", engine="torch")(tiny.TEXTS)
    (tmp_path / "texts").write_text("\n".join(tiny.TEXTS))
    for words in ([], ["--threads", 1, "texts"], [folder, "--batch_size", 2]):
        printed = tiny.python(folder / "predict.py", *words, stdin="\n".join(tiny.TEXTS), **bare)
        assert [json.loads(line) for line in printed.splitlines()] == tiny.roughly(expected)
    (tmp_path / "rules.csv").write_text("flew,LOC\n")
    printed = tiny.python(folder / "predict.py", "--rules", "rules.csv", "--jsonl", stdin='{"text": "flew"}', **bare)
    assert json.loads(printed)["tags"] == ["B-LOC"]
    # An audit hook shows the environment as onnxruntime finds it on import.
    watch = """import os, sys
def hook(event, what):
    if event == "import" and what[0].startswith("onnxruntime"):
        print("telemetry off:", os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(hook)
"""
    printed = tiny.python(
        "-c", watch + snippet(folder), **bare | {"env": {"PYTHONPATH": "", "ORT_DISABLE_TELEMETRY": ""}}
    )
    assert "'Oslo'" in printed and printed.startswith("telemetry off: 1")


def test_a_facet_export_gives_every_word_its_exact_vector(tmp_path):
    model, tokenizer = tiny.build()
    facet = load_facet(export(tiny.save(tmp_path / "model", collapse=False), tmp_path / "mine", "facet"))
    words = [*WORDS, "OSLO", "Zzyzx"]
    np.testing.assert_array_equal(facet.embed(words), model.to_facet(tokenizer).embed(words))
    assert facet.name == "mine" and [each["name"] for each in facet.origin["facets"]] == ["words", "pieces", "narrow"]


def test_word2vec_loads_in_gensim_and_spacy(tmp_path, monkeypatch):
    import spacy
    from gensim.models import KeyedVectors
    from spacy.cli.init_pipeline import init_vectors_cli

    model = tiny.save(tmp_path / "model", given=[tiny.word_facet(words=[*WORDS, "New York"]), tiny.piece_facet()])
    with pytest.warns(UserWarning, match="1 words hold white space"):
        folder = export(model, tmp_path / "text", "word2vec")
    expected, vectors = load_facet(model).embed(WORDS), KeyedVectors.load_word2vec_format(folder / "vectors.txt")
    only_pieces = [word for word in tiny.piece_facet().words if word not in WORDS]
    assert vectors.index_to_key == WORDS + only_pieces and "?" in only_pieces
    np.testing.assert_allclose(vectors[WORDS], expected, rtol=1e-6)
    options = {"prune": -1, "truncate": 0, "mode": "default", "name": None, "verbose": False, "jsonl_loc": None}
    init_vectors_cli("en", folder / "vectors.txt", tmp_path / "spacy", attr="ORTH", **options)
    np.testing.assert_allclose(spacy.load(tmp_path / "spacy").vocab["otter"].vector, expected[2], rtol=1e-6)
    monkeypatch.chdir(tmp_path)
    exec(snippet(folder), {})


@pytest.mark.parametrize("flags", [[], ["--dtype", "float16"]])
def test_a_static_model_loads_in_sentence_transformers_and_model2vec(tmp_path, flags):
    from model2vec import StaticModel
    from sentence_transformers import SentenceTransformer

    model = tiny.save(tmp_path / "model")
    folder = export(model, tmp_path / "static", "sentence-transformers", *flags)
    expected = load_facet(model).embed(["Ana", "flew", "."]).mean(axis=0)
    for library, share in ((SentenceTransformer(str(folder)), 0.75), (StaticModel.from_pretrained(folder), 1)):
        found = library.encode(["Ana flew.", "Ana flew Zzyzx."])
        np.testing.assert_allclose(found, [expected, expected * share], atol=1e-2 if flags else 1e-5)


def test_pruning_keeps_the_training_words_and_the_first_others(tmp_path, capsys):
    rare = [f"rare{number}" for number in range(300)]
    facets = [tiny.word_facet(words=[*rare, *tiny.PEOPLE, *tiny.PLACES, *tiny.OTHERS]), tiny.ngram_facet()]
    data, model = tiny.write_conll(tmp_path / "data.conll"), tmp_path / "model"
    metrics = train(train_file=data, test_file=data, facets=facets, output_dir=model, num_train_epochs=1)
    small = export(model, tmp_path / "small", "transformers", "--max-vocab", 20, "--test-file", data)
    used = {word for words, _ in tiny.sentences(60) for word in words}
    assert set(PrismTokenizer.from_pretrained(small).get_vocab()) == {"[PAD]", "[UNK]", *used, *rare[: 20 - len(used)]}
    before, after = load_facet(model), load_facet(small)
    np.testing.assert_allclose(after.embed(used), before.embed(used), atol=1e-6)
    assert len(after.piece_tables[0].table) < len(before.piece_tables[0].table) / 2
    rows = {line.split()[0]: line.split()[-2:] for line in capsys.readouterr().out.splitlines() if line}
    assert rows["test_f1"] == [f"{metrics['test_f1']:.4f}"] * 2
    assert float(rows["size"][0]) > float(rows["size"][1])
    with pytest.warns(UserWarning, match="All of them are kept"):
        smallest = export(small, tmp_path / "smallest", "facet", "--max-vocab", 2)
    assert set(load_facet(smallest).words) == used


@pytest.mark.parametrize("method", ["prism", "dme"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 0.02), ("int8", 0.2)])
def test_narrow_tables_stay_narrow_and_close(tmp_path, method, dtype, tolerance):
    model, tokenizer = tiny.build(method=method)
    folder = export(
        tiny.save(tmp_path / "model", method=method, collapse=False),
        tmp_path / "small",
        "transformers",
        "--dtype",
        dtype,
    )
    small = PrismForTokenClassification.from_pretrained(folder)
    assert {str(table.values.dtype) for table in small.prism.embeddings.tables} == {f"torch.{dtype}"}
    assert 0 < (tiny.logits(small, tokenizer) - tiny.logits(model, tokenizer)).abs().max() < tolerance


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "gguf"], "Unknown format"),
        (["--format", "word2vec", "--dtype", "int8"], "float32"),
        (["--max-vocab", "0"], "1 or more"),
        (["--format", "onnx"], "dme model cannot collapse"),
        (["--output-dir", "model", "--overwrite-output-dir"], "which it is made from"),
        (["--output-dir", "taken"], "--overwrite-output-dir"),
    ],
)
def test_a_bad_export_is_refused_and_writes_nothing(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    tiny.save(tmp_path / "model", method="dme", collapse=False)
    tiny.word_facet().save("taken")
    before = sorted(tmp_path.rglob("*"))
    assert tiny.prism("export", "model", "--output-dir", "out", *flags) == 2
    assert message in capsys.readouterr().err and sorted(tmp_path.rglob("*")) == before


def test_overwriting_with_another_format_leaves_nothing_of_the_first(tmp_path):
    model = tiny.save(tmp_path / "model")
    export(model, tmp_path / "out", "onnx")
    export(model, tmp_path / "out", "word2vec", "--overwrite-output-dir")
    assert sorted(entry.name for entry in (tmp_path / "out").iterdir()) == ["README.md", "vectors.txt"]


@pytest.mark.parametrize(
    ("form", "name"),
    [
        *(("transformers", name) for name in ("README.md", "errors.py", "config.json")),
        *(("onnx", name) for name in ("predict.py", "model.onnx", "prism_runtime/mine.py")),
        ("word2vec", "vectors.txt"),
        ("sentence-transformers", "modules.json"),
    ],
)
def test_an_export_never_replaces_a_file_of_the_users(tmp_path, capsys, form, name):
    model, mine = tiny.save(tmp_path / "model"), tmp_path / "project" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    assert (
        tiny.prism("export", model, "--format", form, "--output-dir", tmp_path / "project", "--overwrite-output-dir")
        == 2
    )
    assert "no prism command wrote" in capsys.readouterr().err and mine.read_text() == "mine"
    assert [file for file in (tmp_path / "project").rglob("*") if file.is_file()] == [mine]


def test_an_onnx_export_reads_line_breaks_spellings_and_rules_as_its_model_does(tmp_path):
    model = tiny.save(tmp_path / "model", given=[*tiny.facets(), load_facet("word-spellings")], line_breaks="lines")
    (tmp_path / "rules.csv").write_text("met Li,LOC\n")
    texts = ["Ana\nOmar\nLi\nKen", "\n\nAna flew to\r\n\r\nOslo and met Li\n", "ana.b@example.com, 555-0142"]
    found, expected = (
        Predictor(folder, rules=tmp_path / "rules.csv")(texts)
        for folder in (export(model, tmp_path / "onnx", "onnx"), model)
    )
    assert found == tiny.roughly(expected)
    assert found[0]["tags"] == [Predictor(model)(name)["tags"][0] for name in texts[0].split()]


@pytest.mark.parametrize("flags", [[], ["--max-vocab", 2, "--dtype", "int8"]])
def test_a_model_with_only_pieces_exports_as_every_default_classifier_must(tmp_path, flags):
    model = tiny.save(tmp_path / "model", "text", [tiny.piece_facet()])
    expected = Predictor(export(model, tmp_path / "torch", "transformers", *flags), engine="torch")(tiny.TEXTS)
    assert Predictor(export(model, tmp_path / "onnx", "onnx", *flags))(tiny.TEXTS) == tiny.roughly(expected)
