import pickle

import pytest
import tiny
from datasets import Dataset
from datasets.fingerprint import Hasher
from transformers import AutoTokenizer, DataCollatorForTokenClassification, DataCollatorWithPadding

from modeling_prism import InputError, PrismTokenizer


@pytest.fixture
def tokenizer():
    return PrismTokenizer.from_facets(tiny.facets())


def test_words_are_cut_as_in_the_treebank(tokenizer):
    text = "Mr. O'Neil didn't pay Acme Corp. $3,000.50 on 1996-08-22 (see https://a.org/b)..."
    words = [
        "Mr.",
        "O'Neil",
        "did",
        "n't",
        "pay",
        "Acme",
        "Corp.",
        "$",
        "3,000.50",
        "on",
        "1996-08-22",
        "(",
        "see",
        "https://a.org/b",
        ")",
        "...",
    ]
    assert tokenizer.tokenize(text) == words
    assert [text[start:end] for start, end in tokenizer(text, return_offsets_mapping=True)["offset_mapping"]] == words


def test_the_vocabulary_is_the_union_by_rank(tokenizer):
    assert tokenizer.convert_ids_to_tokens(range(6)) == ["[PAD]", "[UNK]", "Ana", "ana", "Omar", "to"]
    assert len(tokenizer) == 2 + len({*tiny.facets()[0].words, *tiny.facets()[2].words})


def test_a_fallback_travels_with_the_pieces_and_not_as_the_input_id():
    tokenizer = PrismTokenizer.from_facets([tiny.word_facet()])
    encoded = tokenizer("Apple APPLE BRCA1 42 zzz [ PAD")
    assert tokenizer.convert_ids_to_tokens(encoded["input_ids"]) == ["Apple"] + ["[UNK]"] * 6
    assert tokenizer.convert_ids_to_tokens(encoded["piece_ids"]) == ["Apple", "brca1", "00"]
    assert encoded["piece_counts"] == [0, 1, 1, 1, 0, 0, 0]
    assert PrismTokenizer.from_facets([tiny.word_facet()], fallbacks=())("APPLE")["piece_counts"] == [0]


def test_given_words_are_never_cut_or_dropped(tokenizer):
    words = ["Corp.,", "New York", "", "[PAD]", "Ana", "\ud800", "x" * 500]
    encoded = tokenizer(words, is_split_into_words=True)
    assert encoded.word_ids() == list(range(7))
    assert encoded["input_ids"] == [1, 1, 1, 1, 2, 1, 1]
    assert len(tokenizer("Corp., New York")["input_ids"]) == 4


def test_entries_that_look_like_continuations_do_not_split_a_word():
    tokenizer = PrismTokenizer.from_facets([tiny.word_facet(words=["play", "##ing", "##"])])
    assert tokenizer(["playing", "##ing"], is_split_into_words=True)["input_ids"] == [1, 3]


def test_truncation_cuts_the_pieces_too(tokenizer):
    assert tokenizer("Ana flew to Zzyzx", truncation=True, max_length=2) == tokenizer("Ana flew")
    windows = tokenizer("Ana flew to Zzyzx", truncation=True, max_length=2, return_overflowing_tokens=True)
    assert windows["piece_ids"][1] == tokenizer("to Zzyzx")["piece_ids"]
    assert len(tokenizer("Ana " * 3000, truncation=True)["input_ids"]) == 3000


@pytest.mark.parametrize("side", ["left", "right"])
def test_map_and_the_stock_collators_give_what_the_tokenizer_does(tokenizer, side):
    tokenizer.padding_side = side
    data = Dataset.from_dict({"text": tiny.TEXTS, "text_pair": tiny.TEXTS[::-1]})
    expected = tokenizer(tiny.TEXTS, tiny.TEXTS[::-1], padding=True, return_tensors="pt")
    mapped = data.map(lambda rows: tokenizer(rows["text"], rows["text_pair"]), batched=True, batch_size=2)
    for encoded in (mapped.remove_columns(data.column_names), tokenizer.encode_dataset(data)):
        for collator in (DataCollatorWithPadding, DataCollatorForTokenClassification):
            for rows in (encoded, encoded.with_format("torch")):
                batch = collator(tokenizer)(list(rows))
                assert {key: value.tolist() for key, value in batch.items()} == {
                    key: value.tolist() for key, value in expected.items()
                }


def test_encode_dataset_names_what_is_wrong(tokenizer):
    with pytest.raises(InputError, match="'B-ORG' is not among"):
        tokenizer.encode_dataset(Dataset.from_dict({"tokens": [["a"]], "tags": [["B-ORG"]]}), {"O": 0})
    with pytest.raises(InputError, match="Row 0 has 2 tokens and 1 tags"):
        tokenizer.encode_dataset(Dataset.from_dict({"tokens": [["a", "b"]], "tags": [["O"]]}), {"O": 0})
    with pytest.raises(InputError, match="Row 1 has None as its text_pair"):
        tokenizer.encode_dataset(Dataset.from_dict({"text": ["a", "b"], "text_pair": ["c", None]}))
    for labels, message in (([1.5, float("nan")], "Row 1 has nan"), ([[1.0], [0.5, 0.5]], "Row 1 has 2 numbers")):
        with pytest.raises(InputError, match=message):
            tokenizer.encode_dataset(Dataset.from_dict({"text": ["a", "b"], "label": labels}), {"value": 0})
    with pytest.raises(InputError, match="sentence"):
        tokenizer.encode_dataset(Dataset.from_dict({"sentence": ["a"]}))


def test_it_reloads_and_pickles_with_its_settings(tmp_path):
    facets = [*tiny.facets(), tiny.ngram_facet()]
    tokenizer = PrismTokenizer.from_facets(facets, token_pattern=r"\S+", fallbacks=["lower"])
    tokenizer("a b c", truncation=True, max_length=1)
    assert all(tmp_path in (tmp_path / file).parents for file in tokenizer.save_pretrained(tmp_path))
    for loaded in (AutoTokenizer.from_pretrained(tmp_path), pickle.loads(pickle.dumps(tokenizer))):
        assert type(loaded) is PrismTokenizer and (loaded.token_pattern, loaded.fallbacks) == (r"\S+", ["lower"])
        assert loaded(tiny.TEXTS) == tokenizer(tiny.TEXTS)


def test_its_hash_does_not_change_with_use(tokenizer):
    tokenizer("first")
    before = Hasher.hash(tokenizer)
    tokenizer(tiny.TEXTS)
    assert Hasher.hash(tokenizer) == before


def test_a_bad_pattern_or_a_missing_file_is_explained(tokenizer, tmp_path):
    with pytest.raises(InputError, match="not a regular expression"):
        PrismTokenizer.from_facets(tiny.facets(), token_pattern="(")
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "pieces.json").unlink()
    with pytest.raises(InputError, match=r"pieces\.json"):
        PrismTokenizer.from_pretrained(tmp_path)


def test_a_model_without_its_tokenizer_config_is_refused(tokenizer, tmp_path):
    tokenizer.save_pretrained(tmp_path)
    assert "checksums" not in (tmp_path / "tokenizer_config.json").read_text()
    (tmp_path / "tokenizer_config.json").unlink()
    with pytest.raises(InputError, match=r"lacks tokenizer_config\.json"):
        PrismTokenizer.from_pretrained(tmp_path)


def test_a_pattern_that_backtracks_without_end_is_explained():
    tokenizer = PrismTokenizer.from_facets(tiny.facets(), token_pattern=r"(a*)*b|\S+")
    for cut in (tokenizer, tokenizer.tokenize):
        with pytest.raises(InputError, match="backtracks too much"):
            cut("a" * 40)
