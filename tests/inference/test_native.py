"""The native engine against the torch model, and against itself on every kernel and in every batch."""

import json
import multiprocessing
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny
import torch
from safetensors.numpy import load_file, save_file

from modeling_prism import InputError, Predictor
from modeling_prism.core.decoding import Chain
from modeling_prism.core.errors import CHECKSUMS_FILE
from modeling_prism.core.task_kind import TaskSpec
from modeling_prism.core.task_tagging import Tagging
from modeling_prism.inference.predictor import runner_of

compiled = pytest.importorskip("modeling_prism.inference.native.compiled", reason="built without a C compiler")

from modeling_prism.inference.native import engine, layers, word_store  # noqa: E402

WORDS = [*tiny.PEOPLE, *tiny.PLACES, *tiny.OTHERS, "ANA", "oslo", "Zzyzx", "42", "naïve", "東京", "x" * 70]
MANY_TAGS = ["O", *(f"{prefix}-T{number}" for number in range(10) for prefix in "BI")]  # several registers' worth
HEADS = {
    "tagger": ("tagging", {}),
    "crf": ("tagging", {"crf": True}),
    "documents": ("tagging", {"crf": True, "documents": True}),
    "plain tags": ("tagging", {"id2label": {number: f"T{number}" for number in range(70)}}),
    "hidden": ("text", {}),
    "pooled": ("text", {"classifier_head": "pooled"}),
    "multi-label": ("text", {"classifier_head": "pooled", "problem_type": "multi_label_classification"}),
    "hidden pair": ("pair", {}),
    "pooled pair": ("pair", {"classifier_head": "pooled"}),
    "regression": ("pair", {"classifier_head": "pooled", "id2label": {0: "score"}}),
}


def random_texts(rng, count, pairs=False):
    def text():
        return " ".join(rng.choices(WORDS, k=rng.choice([0, 1, 2, 5, 9, 40])))

    return [(text(), text()) if pairs else text() for _ in range(count)]


def random_model(folder, head, seed):
    rng = random.Random(f"{head} {seed}")
    kind, settings = HEADS[head]
    shape = {
        "hidden_size": 2 * rng.choice([1, 5, 16, 33]),
        "num_hidden_layers": rng.choice([1, 1, 2, 3]),
        "embedding_dim": rng.choice([7, 12, 21]),
        "method": rng.choice(["prism", "concat", "average"]),
    }
    facets = rng.choice([tiny.facets(), [tiny.piece_facet()], [tiny.word_facet(), tiny.ngram_facet()]])
    return tiny.save(folder, kind, facets, **settings, **shape), random_texts(rng, 40, kind == "pair")


def raw_scores(predictor, texts):
    runner = runner_of(predictor)
    return runner.scores([runner.split(text) for text in texts])[0]


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("tagger"), crf=True)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("head", HEADS)
def test_it_agrees_with_torch_and_exactly_with_itself(head, seed, tmp_path, monkeypatch):
    folder, texts = random_model(tmp_path, head, seed)
    native, reference = Predictor(folder), Predictor(folder, engine="torch")
    assert (native.engine, reference.engine) == ("native", "torch")
    assert (native.labels, native.problem_type) == (reference.labels, reference.problem_type)
    scores, expected = raw_scores(native, texts), raw_scores(reference, texts)
    np.testing.assert_allclose(scores, expected, atol=2e-3 * max(1, np.abs(expected).max()))

    answers = native(texts)
    assert [Predictor(folder, batch_size=3, threads=2)(texts[::-1])[::-1]] == [answers]
    assert [native([text])[0] for text in texts] == answers
    for kernel in compiled.kernels():
        monkeypatch.setenv("PRISM_KERNEL", kernel)
        forced = Predictor(folder)
        assert runner_of(forced).engine.kernel == kernel
        np.testing.assert_array_equal(raw_scores(forced, texts), scores)


@pytest.mark.parametrize("dtype", ["float16", "int8", "pq"])
def test_it_reads_shrunken_tables(tagger, dtype, tmp_path):
    assert tiny.prism("export", tagger, "--dtype", dtype, "--max-vocab", 15, "--output-dir", tmp_path) == 0
    scores = [raw_scores(Predictor(tmp_path, engine=name), tiny.TEXTS) for name in ("native", "torch")]
    np.testing.assert_allclose(*scores, atol=1e-3)


def test_every_float16_is_read_as_numpy_reads_it():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)[None]
    found = layers.means((halves, None), np.array([0]), np.array([1]))
    np.testing.assert_array_equal(found, halves.astype(np.float32))


@pytest.mark.parametrize("kernel", compiled.kernels())
def test_the_largest_sums_do_not_overflow(kernel):
    for weight in (np.ones((1, 4096), dtype=np.float32), np.eye(1, 6, dtype=np.float32) * -1e9):
        found = layers.Linear(kernel, weight)(np.concatenate([weight, -weight] * 3))
        np.testing.assert_allclose(found[:, 0], np.array([1, -1] * 3) * (weight**2).sum(), rtol=1e-3)


@pytest.mark.parametrize("crf", [False, True])
@pytest.mark.parametrize(
    "labels", [tiny.TAGS, MANY_TAGS, ["O", "I-X", "B-Y"], ["B", "I", "O"], ["NOUN", "VERB"], ["I-X"]]
)
def test_decoding_equals_numpys(labels, crf):
    rng, tags = np.random.default_rng(0), len(Chain(labels, crf=crf).tags)
    transitions = rng.normal(size=(tags + 1, tags + 1)) if crf else None
    kind = Tagging(TaskSpec("tagging", labels, "", transitions))
    lengths = rng.choice([0, 1, 2, 7, 300], size=30)
    scores = rng.normal(0, 2, (lengths.sum(), tags)).astype(np.float32)
    best, confidences = np.empty(len(scores), dtype=np.int64), np.empty(len(scores), dtype=np.float32)
    compiled.viterbi(engine._chain_arrays(kind.chain, kind.transitions), scores, lengths, best, confidences)
    expected = kind.decode(scores, lengths)
    np.testing.assert_array_equal(best, expected.labels)
    np.testing.assert_allclose(confidences, expected.confidences, atol=1e-4)


def test_threads_share_a_predictor_whose_store_keeps_filling(tagger, monkeypatch):
    rng = random.Random(0)
    jobs = [[f"Ana w{rng.randrange(200)} met v{rng.randrange(200)}" for _ in range(size)] for size in [1, 5, 60] * 40]
    expected = list(map(Predictor(tagger), jobs))
    monkeypatch.setattr(word_store, "STORE_BYTES", 30_000)
    predictor, interval = Predictor(tagger, threads=3, batch_size=7), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(predictor, jobs)) == expected
    finally:
        sys.setswitchinterval(interval)
    predictor(["y" * 1000])
    store = runner_of(predictor).engine._stores._current
    assert store.products.values.nbytes < 30_000 and max(map(len, store.slots), default=0) < 50


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", ["native", "torch", "onnx"])
def test_it_answers_in_a_forked_child(name, tmp_path):
    folder = tiny.save(tmp_path / "model", hidden_size=128)  # wide enough for the libraries to use their threads
    if name == "onnx":
        assert tiny.prism("export", folder, "--format", "onnx", "--output-dir", tmp_path / "onnx") == 0
        folder = tmp_path / "onnx"
    threads, texts = torch.get_num_threads(), tiny.TEXTS * 100
    predictor = Predictor(folder, engine=name, threads=2, batch_size=300)
    expected = [answer["tags"] for answer in predictor(texts)]
    assert torch.get_num_threads() == threads

    def check():
        assert [answer["tags"] for answer in predictor(texts)] == expected

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_a_damaged_model_is_explained(tmp_path):
    folder = tiny.save(tmp_path, crf=True, documents=True)
    (folder / CHECKSUMS_FILE).unlink()  # as in a model from before there were checksums
    weights_file, config_file = folder / "model.safetensors", folder / "config.json"
    weights, config = load_file(weights_file), json.loads(config_file.read_text())
    for name, array in weights.items():
        if name.endswith((".seen", ".centre")):
            continue
        spoiled = np.full_like(array, np.nan if array.dtype.kind == "f" else 10**6)
        for changed in ({name: array[:-1]}, {name: spoiled}, {name: array[None]}, {}):
            save_file({key: value for key, value in weights.items() if key != name} | changed, weights_file)
            with pytest.raises(InputError, match="save it again"):
                Predictor(folder)(tiny.TEXTS)
    save_file(weights, weights_file)
    assert Predictor(folder)(tiny.TEXTS)
    for key in ("hidden_size", "num_hidden_layers", "vocab_size", "tables", "id2label"):
        for value in (-2, 0, 10**9, "text", None, [{}]):
            config_file.write_text(json.dumps(config | {key: value}))
            with pytest.raises(InputError, match="save it again"):
                Predictor(folder)(tiny.TEXTS)


def test_the_core_refuses_what_would_take_it_out_of_bounds():
    kernel, recurrent = compiled.kernels()[0], layers.packed(np.ones((128, 16), dtype=np.float32))
    products = layers.Rows(np.zeros((3, 128), dtype=np.int16), np.ones(3, dtype=np.float32))
    states = layers.Rows(np.zeros((2, 32), dtype=np.int16), None)
    right = [kernel, recurrent, products, np.array([0, 2]), np.array([2]), states, 100.0]
    compiled.bilstm(*right)
    for place, wrong in [
        (0, "unknown"),
        (1, recurrent[:2]),
        (1, layers.packed(np.ones((64, 16), dtype=np.float32))),
        (2, (products.values, None)),
        (2, (products.values.astype(np.int8), products.scales)),
        (3, np.array([0, 3])),
        (3, np.array([-1, 0])),
        (3, np.array([0, 1], dtype=np.int32)),
        (3, np.arange(4)[::2]),
        (4, np.array([3, -1])),
        (4, np.array([1])),
        (5, (states.values[:1], None)),
        (6, float("nan")),
    ]:
        with pytest.raises(ValueError):
            compiled.bilstm(*right[:place], wrong, *right[place + 1 :])


def test_an_unknown_kernel_is_explained(tagger, monkeypatch):
    monkeypatch.setenv("PRISM_KERNEL", "sse9")
    with pytest.raises(InputError, match=r"has only: .*plain"):
        Predictor(tagger)
