"""The native engine against the torch model, and against itself in every batch."""

import json
import multiprocessing
import random
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny
import torch
from safetensors.numpy import load_file, save_file

from modeling_prism import InputError, Predictor
from modeling_prism.core.decoding import Chain
from modeling_prism.core.errors import CHECKSUMS_FILE
from modeling_prism.core.words import word_splitter
from modeling_prism.data.patterns import CHARACTER_PATTERN, DOCUMENT_PATTERN, TOKEN_PATTERN, build_pattern
from modeling_prism.inference.engine import best_tags
from modeling_prism.inference.native import chunks, decoder, engine, kernels, network
from modeling_prism.tasks import tags_to_spans

WORDS = [*tiny.PEOPLE, *tiny.PLACES, *tiny.OTHERS, "ANA", "oslo", "Zzyzx", "42", "naïve", "東京", "x" * 70]
MANY_TAGS = ["O", *(f"{prefix}-T{number}" for number in range(10) for prefix in "BI")]  # several registers' worth
HEADS = {
    "tagger": ("tagging", {"crf": False}),
    "crf": ("tagging", {"crf": True}),
    "documents": ("tagging", {"crf": True, "documents": True}),
    "plain tags": ("tagging", {"crf": False, "id2label": {number: f"T{number}" for number in range(70)}}),
    "hidden": ("text", {"classifier_head": "hidden"}),
    "pooled": ("text", {"classifier_head": "pooled"}),
    "multi-label": ("text", {"classifier_head": "pooled", "problem_type": "multi_label_classification"}),
    "hidden pair": ("pair", {"classifier_head": "hidden"}),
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


def numbers(predictor, texts):
    """All that the network says of these texts."""
    if predictor.problem_type == "regression":
        return np.array([answer["value"] or 0 for answer in predictor(texts)])
    return np.concatenate(predictor.probabilities(texts))


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("tagger"), crf=True)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("head", HEADS)
def test_it_agrees_with_torch_and_exactly_with_itself(head, seed, tmp_path):
    folder, texts = random_model(tmp_path, head, seed)
    native, reference = Predictor(folder), Predictor(folder, engine="torch")
    assert (native.engine, reference.engine) == ("native", "torch")
    assert (native.labels, native.problem_type) == (reference.labels, reference.problem_type)
    scores, expected = numbers(native, texts), numbers(reference, texts)
    np.testing.assert_allclose(scores, expected, atol=2e-3 * max(1, np.abs(expected).max()))

    answers = native(texts)
    assert [Predictor(folder, batch_size=3, threads=2)(texts[::-1])[::-1]] == [answers]
    assert [native([text])[0] for text in texts] == answers


@pytest.mark.parametrize("dtype", ["float16", "int8", "pq"])
def test_it_reads_shrunken_tables(tagger, dtype, tmp_path):
    assert tiny.prism("export", tagger, "--dtype", dtype, "--max-vocab", 15, "--output-dir", tmp_path) == 0
    scores = [numbers(Predictor(tmp_path, engine=name), tiny.TEXTS) for name in ("native", "torch")]
    np.testing.assert_allclose(*scores, atol=1e-3)


def test_the_largest_sums_do_not_overflow():
    for weight in (np.ones((1, 4096), dtype=np.float32), np.eye(1, 6, dtype=np.float32) * -1e9):
        found = network.Linear(weight)(np.concatenate([weight, -weight] * 3))
        np.testing.assert_allclose(found[:, 0], np.array([1, -1] * 3) * (weight**2).sum(), rtol=1e-3)


@pytest.mark.parametrize("crf", [False, True])
@pytest.mark.parametrize(
    "labels", [tiny.TAGS, MANY_TAGS, ["O", "I-X", "B-Y"], ["B", "I", "O"], ["NOUN", "VERB"], ["I-X"]]
)
def test_decoding_equals_numpys(labels, crf):
    rng, chain = np.random.default_rng(0), Chain(labels, crf=crf)
    tags = len(chain.tags)
    transitions = rng.normal(size=(tags + 1, tags + 1)).astype(np.float32) if crf else None
    lengths = rng.choice([0, 1, 2, 7, 300], size=30)
    scores = rng.normal(0, 2, (lengths.sum(), tags)).astype(np.float32)
    decode = decoder.Decoder(chain, transitions)
    found = decode(np.pad(scores[:, decode.order], [(0, 0), (0, -tags % kernels.WIDTH)]).copy("C"), lengths)
    expected = best_tags(chain.max_marginals(scores, lengths, transitions))
    np.testing.assert_array_equal(found.labels, expected.labels)
    np.testing.assert_allclose(found.confidences, expected.confidences, atol=1e-4)
    np.testing.assert_allclose(found.marginals, expected.marginals, atol=1e-3)


def odd_texts(count):
    rng = random.Random(1)
    parts = [
        *"aZ9.,'-(\t\0é東😀\xa0\u200b",
        *" " * 9,
        "\n",
        "\r\n",
        "n't",
        "Mr",
        "Ana",
        "x" * 30,
        "www.a.org/b",
        "\ud800",
    ]
    return ["".join(rng.choices(parts, k=rng.randrange(25))) for _ in range(count)]


@pytest.mark.parametrize(
    "pattern",
    [TOKEN_PATTERN, DOCUMENT_PATTERN, build_pattern(initials=True, elisions=True), CHARACTER_PATTERN, r"\w+ ?"],
    ids=range(5),
)
def test_words_and_entities_are_where_the_pattern_and_the_tags_put_them(pattern, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_POOL_SIZE", 20_000)  # so that the table is often begun anew
    settings = tiny.save(tmp_path) / "tokenizer_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_bytes()) | {"token_pattern": pattern}))
    texts, match = odd_texts(1000) * 2, word_splitter(pattern).pre_tokenize_str
    for text, answer in zip(texts, Predictor(tmp_path, batch_size=20)(texts), strict=True):
        text = text.replace("\ud800", "\ufffd")
        matches = match(text)
        assert answer["tokens"] == [word for word, _ in matches]
        spans = [(kind, matches[a][1][0], matches[b - 1][1][1]) for kind, a, b in tags_to_spans(answer["tags"])]
        found = [(each["entity_group"], each["start"], each["end"], each["word"]) for each in answer["entities"]]
        assert found == [(kind, start, end, text[start:end]) for kind, start, end in spans]


def test_a_text_beyond_the_chunk_table_gets_the_same_answer(tagger, monkeypatch):
    texts = odd_texts(100)
    expected = Predictor(tagger)(texts)
    monkeypatch.setattr(engine, "LONGEST_TEXT", 10)
    assert Predictor(tagger)(texts) == expected


def test_a_word_gets_the_same_rows_alone_and_among_many_new_ones(tagger):
    texts = [f"{word}{number} {word}" for number in range(20) for word in WORDS] + odd_texts(50)
    one_by_one = Predictor(tagger)
    assert Predictor(tagger)(texts) == [one_by_one(text) for text in texts]


@pytest.mark.parametrize("length", [8, 400])
def test_memory_stays_bounded_on_endless_new_words(tagger, length, monkeypatch):
    monkeypatch.setattr(engine, "CACHE_BYTES", 100_000)
    predictor = Predictor(tagger, threads=1)

    def memory_after(rounds):
        for number in rounds:
            predictor([" ".join(f"{number}w{word}".ljust(length, "x") for word in range(50))])
        return tracemalloc.get_traced_memory()[1]

    tracemalloc.start()
    try:
        early = memory_after(range(20))
        assert memory_after(range(20, 100)) < early + 200_000
    finally:
        tracemalloc.stop()


def test_threads_share_a_predictor_whose_cache_keeps_filling(tagger, monkeypatch):
    rng = random.Random(0)
    jobs = [[f"Ana w{rng.randrange(200)} met v{rng.randrange(200)}" for _ in range(size)] for size in [1, 5, 60] * 40]
    expected = list(map(Predictor(tagger), jobs))
    monkeypatch.setattr(engine, "CACHE_BYTES", 30_000)
    predictor, interval = Predictor(tagger, threads=3, batch_size=7), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(predictor, jobs)) == expected
    finally:
        sys.setswitchinterval(interval)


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


def test_a_kernel_refuses_what_would_take_it_out_of_bounds():
    weights, scales, _ = network.Linear(np.ones((128, 16), dtype=np.float32)).matrix
    products, states = np.zeros((3, 128), dtype=np.int16), np.zeros((2, 32), dtype=np.int16)
    right = [weights, scales, products, np.ones(3, dtype=np.float32), np.array([0, 2]), np.array([2]), states]
    kernels.bilstm(*right)
    for place, wrong in [
        (0, weights[:4]),
        (1, scales[:-1]),
        (2, products[:2]),
        (2, products.astype(np.int8)),
        (4, np.array([0, 3])),
        (4, np.array([-1, 0])),
        (4, np.array([0, 1], dtype=np.int32)),
        (4, np.arange(4)[::2]),
        (5, np.array([3, -1])),
        (5, np.array([1])),
        (6, states[:1]),
    ]:
        with pytest.raises((ValueError, TypeError)):
            kernels.bilstm(*right[:place], wrong, *right[place + 1 :])
