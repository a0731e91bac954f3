"""Transformers' input tables and static models, against the libraries that write them."""

import json

import numpy as np
import pytest
from facets.vector_files import PIECES, VECTORS, WORDS, wordpiece, write, write_transformer
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from modeling_prism import Facet, InputError, load_facet
from modeling_prism.facets.coverage import knows

PROBES = ["otters", "The", "otter", "the zzz"]


def byte_level():
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "Ġt", "Ġth", "Ġthe"]
    merges = [("Ġ", "t"), ("Ġt", "h"), ("Ġth", "e")]
    tokenizer = Tokenizer(models.BPE({piece: row for row, piece in enumerate(pieces)}, merges))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return tokenizer


def rows_of(*pieces):
    return [PIECES.index(piece) for piece in pieces]


def test_a_word_is_the_mean_of_its_pieces_and_long_capitals_are_title_cased(tmp_path):
    table = write_transformer(tmp_path / "tiny-bert", spare_rows=3)
    facet = load_facet(tmp_path / "tiny-bert")
    expected = [table[rows_of(*pieces)].mean(axis=0) for pieces in (["otter", "##s"], ["Otter"], ["O", "##T"])]
    np.testing.assert_allclose(facet.embed(["otters", "OTTER", "OT"]), expected)
    assert (facet.name, len(facet.piece_tables[0].table)) == ("tiny-bert", len(PIECES))
    assert facet.words == ["the", "The", "otter", "Otter", "O"]


def test_an_uncased_model_is_not_title_cased(tmp_path):
    write_transformer(tmp_path, wordpiece(lowercase=True))
    assert not load_facet(tmp_path).piece_tables[0].splitter.title_caps


def test_a_byte_level_word_starts_with_a_space(tmp_path):
    table = write_transformer(tmp_path, byte_level(), key="wte.weight")
    np.testing.assert_array_equal(load_facet(tmp_path).embed(["the"])[0], table[-1])


@pytest.mark.parametrize(
    ("kind", "dtype", "sizes"),
    [
        ("bert", "float16", {"intermediate_size": 8}),
        ("gpt2", "float32", {}),
        ("llama", "bfloat16", {"intermediate_size": 8, "num_key_value_heads": 2}),
        ("t5", "float32", {"d_ff": 8, "d_kv": 4}),
    ],
)
def test_the_table_is_the_one_that_transformers_uses(tmp_path, kind, dtype, sizes):
    import torch
    from transformers import AutoConfig, AutoModel

    config = AutoConfig.for_model(
        kind, vocab_size=20, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, **sizes
    )
    model = AutoModel.from_config(config).to(getattr(torch, dtype))
    model.save_pretrained(tmp_path, max_shard_size=1000)
    wordpiece().save(str(tmp_path / "tokenizer.json"))
    assert (tmp_path / "model.safetensors.index.json").exists()
    expected = model.get_input_embeddings().weight.detach().float().numpy()
    np.testing.assert_array_equal(load_facet(tmp_path).embed(["the", "Otter"]), expected[rows_of("the", "Otter")])


@pytest.mark.parametrize("kind", ["cased", "uncased", "byte-level"])
def test_old_tokenizer_files_give_the_pieces_of_autotokenizer(tmp_path, kind):
    from transformers import AutoTokenizer

    tokenizer = byte_level() if kind == "byte-level" else wordpiece()
    write_transformer(tmp_path, tokenizer, spare_rows=1)
    (tmp_path / "tokenizer.json").unlink()
    tokenizer.model.save(str(tmp_path))
    settings = {"tokenizer_class": "GPT2Tokenizer"} if kind == "byte-level" else {"do_lower_case": kind == "uncased"}
    write(tmp_path, json.dumps(settings), "tokenizer_config.json")
    words = [*PROBES, "óTter"]
    expected = AutoTokenizer.from_pretrained(tmp_path)([f" {word}" for word in words], add_special_tokens=False)
    assert load_facet(tmp_path).piece_tables[0].splitter.split(words) == expected["input_ids"]


def test_an_added_token_without_a_row_is_left_out(tmp_path):
    tokenizer = wordpiece()
    tokenizer.add_tokens(["<image>"])
    table = write_transformer(tmp_path, tokenizer, spare_rows=-1)
    np.testing.assert_array_equal(load_facet(tmp_path).embed(["the<image>"]), table[rows_of("the")])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: (path / "model.safetensors").rename(path / "pytorch_model.bin"), "pickle.*save_pretrained"),
        (lambda path: write(path, "version https://git-lfs.github.com", "model.safetensors"), "git lfs pull"),
        (lambda path: write(path, (path / "model.safetensors").read_bytes()[:-9], "model.safetensors"), "cut short"),
        (lambda path: (path / "tokenizer.json").unlink(), "has no tokenizer"),
        (lambda path: write(path, "{}", "tokenizer.json"), "tokenizer .* is damaged"),
        (lambda path: write_transformer(path, spare_rows=-2), "14 pieces, but its table has 12 rows"),
        (lambda path: write_transformer(path, key="conv.weight"), "no table of word pieces"),
        (lambda path: save_file({"wte.weight": np.ones((14, 4), "i1")}, path / "model.safetensors"), "quantised"),
    ],
)
def test_a_faulty_model_is_named(tmp_path, spoil, message):
    write_transformer(tmp_path / "tiny")
    spoil(tmp_path / "tiny")
    with pytest.raises(InputError, match=message) as caught:
        load_facet(tmp_path / "tiny")
    assert "tiny" in str(caught.value)


def test_limit_is_refused_for_pieces(tmp_path):
    write_transformer(tmp_path)
    with pytest.raises(InputError, match="limit= does not apply"):
        load_facet(tmp_path, limit=3)


@pytest.mark.parametrize("form", ["float32", "float16", "int8", "mapped and weighted"])
def test_model2vec_gives_its_own_vectors(tmp_path, form):
    from model2vec import StaticModel

    rng = np.random.default_rng(0)
    vectors = rng.integers(-99, 99, size=(len(PIECES), 4))
    if form == "mapped and weighted":
        extras = {"token_mapping": rng.integers(5, size=len(PIECES)), "weights": rng.random(len(PIECES))}
        model = StaticModel(vectors[:5].astype("float32"), wordpiece(), normalize=False, **extras)
    else:
        model = StaticModel(vectors.astype(form), wordpiece(), normalize=False)
    model.save_pretrained(tmp_path)
    np.testing.assert_allclose(load_facet(tmp_path).embed([*PROBES, "zzz"]), model.encode([*PROBES, "zzz"]), atol=1e-4)


@pytest.mark.parametrize("module", ["", "0_StaticEmbedding"])
def test_a_static_sentence_transformer_gives_its_own_vectors(tmp_path, module):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    model = SentenceTransformer(modules=[StaticEmbedding(wordpiece(), embedding_dim=4)], device="cpu")
    model.save(str(tmp_path), create_model_card=False)
    (entry,) = json.loads((tmp_path / "modules.json").read_text())
    (tmp_path / module).mkdir(exist_ok=True)
    for name in ("model.safetensors", "tokenizer.json"):
        (tmp_path / entry["path"] / name).rename(tmp_path / module / name)
    write(tmp_path, json.dumps([{**entry, "path": module}]), "modules.json")
    np.testing.assert_allclose(load_facet(tmp_path).embed(PROBES), model.encode(PROBES), atol=1e-6)


def static_model_with(folder, *layers):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    model = SentenceTransformer(modules=[StaticEmbedding(wordpiece(), embedding_dim=4), *layers], device="cpu")
    model.save(str(folder), create_model_card=False)
    return model


def test_a_static_models_linear_layers_are_applied(tmp_path):
    from sentence_transformers.sentence_transformer.modules import Dense

    layers = Dense(4, 3, activation_function=None), Dense(3, 2, activation_function=None, use_residual=True)
    model = static_model_with(tmp_path, *layers)
    np.testing.assert_allclose(load_facet(tmp_path).embed(PROBES), model.encode(PROBES), atol=1e-6)


def test_a_static_models_other_layers_are_told_or_refused(tmp_path):
    from sentence_transformers.sentence_transformer.modules import Dense, LayerNorm

    model = static_model_with(tmp_path / "tanh", Dense(4, 3))
    with pytest.warns(UserWarning, match="applies Tanh to the mean"):
        facet = load_facet(tmp_path / "tanh")
    np.testing.assert_allclose(facet.embed(["The", "otter"]), model.encode(["The", "otter"]), atol=1e-6)
    static_model_with(tmp_path / "norm", LayerNorm(4))
    with pytest.raises(InputError, match="a LayerNorm layer"):
        load_facet(tmp_path / "norm")


def test_a_word_whose_only_piece_is_the_unknown_one_is_not_known(tmp_path):
    write_transformer(tmp_path)
    assert knows(load_facet(tmp_path), ["otters", "zzz", "the zzz", ""]).tolist() == [True, False, True, False]
    assert knows(Facet.from_vectors("mine", WORDS, VECTORS), ["Otter", "otters"]).tolist() == [True, False]
    assert knows(load_facet(tmp_path), []).shape == (0,)


def test_a_collapsed_model_is_read_as_its_meta_embeddings(tmp_path):
    from modeling_prism import PrismForTokenClassification, PrismTokenizer

    write_transformer(tmp_path / "bert")
    facets = [Facet.from_vectors("mine", WORDS, VECTORS), load_facet(tmp_path / "bert")]
    tokenizer = PrismTokenizer.from_facets(facets)
    model = PrismForTokenClassification.from_facets(facets, tokenizer, id2label={0: "O", 1: "B-X"}, embedding_dim=4)
    small = model.collapse()
    for part in (small, tokenizer):
        part.save_pretrained(tmp_path / "ner")
    facet = load_facet(tmp_path / "ner")
    assert (facet.name, len(load_facet(tmp_path / "ner", limit=2).words)) == ("ner", 2)
    np.testing.assert_allclose(facet.embed(PROBES), small.to_facet(tokenizer).embed(PROBES), atol=1e-6)
