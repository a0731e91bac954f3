"""The tokenizer: one id a word, and each word's pieces beside it."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, ClassVar, Self

from tokenizers import Encoding, Tokenizer
from transformers import BatchEncoding, TokenizersBackend

from .checksums import CHECKSUMS_FILE
from .encoded_dataset import encode_dataset
from .errors import InputError
from .saving import refuse_foreign_code, staged_folder
from .spacing import PipelineTexts
from .tables import PIECES_FILE, FacetLike, check_facets
from .tokenizer_files import read_tokenizer_files, whole_word_backend, write_tokenizer_files
from .words import (
    DEFAULT_FALLBACKS,
    PAD,
    PAD_ID,
    TOKEN_PATTERN,
    UNK,
    Lookup,
    Splitter,
    WordCache,
    WordFinder,
    check_fallbacks,
    explaining_backtracking,
    valid_unicode,
    word_splitter,
)

_WORDS_FILE = "tokenizer.json"
_pipeline_texts = PipelineTexts()
_finder = lru_cache(maxsize=2)(WordFinder)  # outside the tokenizers, whose hashes must not change with use


class PrismTokenizer(TokenizersBackend):
    """Cuts text into words, and gives each its row of the union vocabulary and its subword facets' pieces.

    Beside `input_ids` (a word's exact match or `[UNK]`) it returns `piece_ids`, the pieces of all words one after
    another, and `piece_counts`, how many belong to each word. The model needs all three. Build one with `from_facets`.
    """

    vocab_files_names: ClassVar[dict[str, str]] = {  # type: ignore[misc]
        "tokenizer_file": _WORDS_FILE,
        "pieces_file": PIECES_FILE,
        "checksums_file": CHECKSUMS_FILE,
    }
    model_input_names: ClassVar[list[str]] = [  # type: ignore[misc]
        "input_ids",
        "token_type_ids",
        "attention_mask",
        "piece_ids",
        "piece_counts",
    ]
    _tokenizer: Tokenizer
    _auto_class = "AutoTokenizer"  # saving writes this code and an auto_map beside the vocabulary

    def __init__(
        self,
        *,
        words: Iterable[str] | None = None,
        splitters: Sequence[Splitter] = (),
        tokenizer_file: str | None = None,
        pieces_file: str | None = None,
        token_pattern: str | None = None,
        fallbacks: Sequence[str] = DEFAULT_FALLBACKS,
        word_hashes: bool = False,
        **kwargs: Any,
    ) -> None:
        source = kwargs.get("name_or_path")
        kwargs.pop("checksums_file", None)  # listed only so that it is downloaded with the others
        if words is None:
            self._tokenizer, splitters = read_tokenizer_files(tokenizer_file, pieces_file, source)
        else:
            self._tokenizer = whole_word_backend(words)
        if token_pattern is None:
            if words is None and source:
                raise InputError(
                    f"{source} lacks tokenizer_config.json, which says how its text is cut into words. "
                    "Download or save it again."
                )
            token_pattern = TOKEN_PATTERN
        self.token_pattern, self.fallbacks = token_pattern, list(check_fallbacks(fallbacks))
        self.word_hashes = word_hashes
        self._tokenizer.pre_tokenizer = word_splitter(token_pattern)
        self._splitters, self._word_cache = tuple(splitters), WordCache()
        defaults = {"pad_token": PAD, "unk_token": UNK, "split_special_tokens": True}
        super().__init__(
            token_pattern=token_pattern, fallbacks=self.fallbacks, word_hashes=word_hashes, **(defaults | kwargs)
        )

    @classmethod
    def from_facets(
        cls,
        facets: Sequence[FacetLike],
        *,
        token_pattern: str = TOKEN_PATTERN,
        fallbacks: Sequence[str] = DEFAULT_FALLBACKS,
    ) -> Self:
        """The tokenizer for a prism of these facets, in this order.

        Args:
            token_pattern: a regular expression that matches one word. The default gives Treebank-style tokens.
            fallbacks: the spellings tried in turn for a word that a facet lacks: "title", "lower" and "digits".
        """
        facets = check_facets(facets)
        lists = [facet.word_table.words for facet in facets if facet.word_table is not None]
        by_rank = (word for word in chain.from_iterable(zip_longest(*lists)) if word is not None)
        splitters = [pieces.splitter for facet in facets for pieces in facet.piece_tables]
        return cls(words=by_rank, splitters=splitters, token_pattern=token_pattern, fallbacks=fallbacks)

    def encode_dataset(self, dataset: Any, label2id: Mapping[str, int] | None = None) -> Any:
        """A `datasets.Dataset` for `Trainer` from one of `read_dataset`'s. Without `label2id` it has no labels."""
        return encode_dataset(dataset, label2id, lookup=lookup_of(self), finder=WordFinder(self.token_pattern))

    def tokenize(self, text: str, pair: str | None = None, add_special_tokens: bool = False, **_: Any) -> list[str]:
        """The words as they are written, listed in the vocabulary or not."""
        finder = _finder(self.token_pattern)
        return [word for part in (text, pair) if part for word in finder.words(valid_unicode(part))]

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        _pipeline_texts.begin_answers()  # the pipeline's first call after the model's
        return super().convert_ids_to_tokens(ids, skip_special_tokens)

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        """The words with spaces between them or, within `pipeline()`, with what stands between them in the text."""
        return _pipeline_texts.join(tokens)

    def _for_split_words(self) -> Self:
        """A twin without the pre-tokenizer, which would cut the given words again. It shares the vocabulary."""
        twin = copy.copy(self)
        twin._tokenizer = Tokenizer(self._tokenizer.model)
        twin._tokenizer.post_processor = self._tokenizer.post_processor
        return twin

    def _encode_plus(  # type: ignore[override]
        self,
        text: Any,
        text_pair: Any = None,
        *,
        is_split_into_words: bool = False,
        return_tensors: Any = None,
        **kwargs: Any,
    ) -> BatchEncoding:
        batched = isinstance(text, list | tuple)
        if batched and is_split_into_words:
            batched = bool(text) and not isinstance(text[0], str)
        if not batched:
            text, text_pair = [text], None if text_pair is None else [text_pair]
        if not text:
            return BatchEncoding({name: [] for name in self.model_input_names})
        text, text_pair = _cleaned(text), _cleaned(text_pair)
        given = [_cleaned(each, empty=" ") if is_split_into_words else each for each in (text, text_pair)]
        cutter = self._for_split_words() if is_split_into_words else self
        with explaining_backtracking(self.token_pattern):
            encoded = TokenizersBackend._encode_plus(
                cutter, given[0], given[1], is_split_into_words=is_split_into_words, **kwargs
            )
        encodings, data = encoded.encodings or [], dict(encoded)
        is_for_pipeline = kwargs.get("return_offsets_mapping") and kwargs.get("return_special_tokens_mask")
        if is_for_pipeline and not batched:
            for encoding in encodings:
                _pipeline_texts.add(text[0], [] if is_split_into_words else encoding.offsets)

        samples = text if text_pair is None else list(zip(text, text_pair, strict=True))
        owners = data.get("overflow_to_sample_mapping", range(len(text)))  # a long text may have several encodings
        rows = [
            _words_of(encoding, samples[owner], is_split_into_words)
            for owner, encoding in zip(owners, encodings, strict=True)
        ]
        data |= _ids_of(rows, lookup_of(self))
        if return_tensors is not None or kwargs.get("padding_strategy", "do_not_pad") != "do_not_pad":
            data["piece_ids"] = _padded(data["piece_ids"])
        if not batched and return_tensors is None and "overflow_to_sample_mapping" not in data:
            data = {key: value[0] if isinstance(value[0], list) else value for key, value in data.items()}
        return _as_integers(BatchEncoding(data, encodings, tensor_type=return_tensors))

    def pad(self, encoded_inputs: Any, *args: Any, **kwargs: Any) -> BatchEncoding:
        """Pad as every tokenizer does, and `piece_ids`, which have their own length, to the longest."""
        if isinstance(encoded_inputs, list | tuple) and encoded_inputs and isinstance(encoded_inputs[0], Mapping):
            encoded_inputs = {key: [example[key] for example in encoded_inputs] for key in encoded_inputs[0]}
        if "piece_ids" in encoded_inputs:
            pieces = encoded_inputs["piece_ids"]
            if isinstance(pieces, list) and pieces and hasattr(pieces[0], "__len__"):
                encoded_inputs = {**encoded_inputs, "piece_ids": _padded(pieces)}
        return _as_integers(super().pad(encoded_inputs, *args, **kwargs))

    def _pad(self, encoded_inputs: Any, *args: Any, padding_side: str | None = None, **kwargs: Any) -> dict[str, Any]:
        padded = super()._pad(encoded_inputs, *args, padding_side=padding_side, **kwargs)  # type: ignore[misc]
        if "piece_counts" in padded:
            counts = list(padded["piece_counts"])
            zeros = [0] * (len(padded["input_ids"]) - len(counts))
            padded["piece_counts"] = zeros + counts if (padding_side or self.padding_side) == "left" else counts + zeros
        return padded

    @classmethod
    def convert_to_native_format(cls, trust_remote_code: bool = False, **kwargs: Any) -> dict[str, Any]:
        return kwargs  # the inherited one would rebuild the vocabulary as BPE

    @classmethod
    def _patch_mistral_regex(cls, tokenizer: Tokenizer, *_: Any, **__: Any) -> Tokenizer:
        return tokenizer  # the inherited one asks the Hub about every vocabulary of over 100,000 entries

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> tuple[str, ...]:
        pushes = kwargs.pop("push_to_hub", False)
        refuse_foreign_code(save_directory)
        with staged_folder(save_directory) as staging:
            files = super().save_pretrained(staging, *args, **kwargs)
        if pushes:  # the inherited way would upload the files before they have their checksums
            options = {key: kwargs[key] for key in ("commit_message", "private", "token") if key in kwargs}
            self.push_to_hub(kwargs.get("repo_id", Path(save_directory).resolve().name), **options)
        return tuple(str(Path(save_directory) / Path(file).relative_to(staging)) for file in files)

    def _save_pretrained(
        self,
        save_directory: str | os.PathLike[str],
        file_names: tuple[str, ...],
        legacy_format: bool | None = None,
        filename_prefix: str | None = None,
    ) -> tuple[str, ...]:
        prefix = f"{filename_prefix}-" if filename_prefix else ""
        words, pieces = (Path(save_directory) / f"{prefix}{name}" for name in (_WORDS_FILE, PIECES_FILE))
        self._tokenizer.no_truncation()  # the last call's settings are no part of the tokenizer
        self._tokenizer.no_padding()
        write_tokenizer_files(words, pieces, self._tokenizer, self._splitters)
        return (*file_names, str(words), str(pieces))


def vocabulary_of(tokenizer: PrismTokenizer) -> list[str]:
    """The words in the order of their ids."""
    numbers = tokenizer.backend_tokenizer.get_vocab(with_added_tokens=False)
    words = [""] * len(numbers)
    for word, number in numbers.items():
        words[number] = word
    return words


def splitters_of(tokenizer: PrismTokenizer) -> tuple[Splitter, ...]:
    """What cuts a word for each of the piece tables."""
    return tokenizer._splitters


def lookup_of(tokenizer: PrismTokenizer) -> Lookup:
    return Lookup(
        word_id=tokenizer.backend_tokenizer.model.token_to_id,
        vocab_size=tokenizer.vocab_size,
        fallbacks=tokenizer.fallbacks,
        splitters=tokenizer._splitters,
        hashes=tokenizer.word_hashes,
        cache=tokenizer._word_cache,
    )


def add_word_hashes(tokenizer: PrismTokenizer) -> None:
    """For the `bag` encoder and for `documents`. Other models ignore them, so the tokenizer still serves those."""
    tokenizer.word_hashes, tokenizer._word_cache = True, WordCache()


def _cleaned(nested: Any, empty: str = "") -> Any:
    """The same texts in valid Unicode. An empty word would get no id at all, so `empty` stands in for it."""
    if isinstance(nested, str):
        return valid_unicode(nested) or empty
    return type(nested)(_cleaned(each, empty) for each in nested) if isinstance(nested, list | tuple) else nested


def _words_of(encoding: Encoding, sample: Any, is_split: bool) -> list[str | None]:
    """The word at each position of an encoding of `sample`, a text or a pair, and None for padding."""
    is_pair = bool(sample) and not isinstance(sample[0] if is_split else sample, str)
    texts = sample if is_pair else (sample,)
    places = encoding.word_ids if is_split else [slice(*span) for span in encoding.offsets]
    return [
        texts[side][place] if real else None
        for side, place, real in zip(encoding.type_ids, places, encoding.attention_mask, strict=True)
    ]


def _ids_of(rows: Sequence[Sequence[str | None]], lookup: Lookup) -> dict[str, list[list[int]]]:
    """The model's inputs for rows of words, in which None is padding."""
    entries = lookup(word for row in rows for word in row if word is not None)
    found = [[(PAD_ID, []) if word is None else entries[word] for word in row] for row in rows]
    return {
        "input_ids": [[number for number, _ in row] for row in found],
        "piece_counts": [[len(bag) for _, bag in row] for row in found],
        "piece_ids": [[piece for _, bag in row for piece in bag] or [PAD_ID] for row in found],
    }


def _padded(rows: Sequence[Any]) -> list[list[int]]:
    lists = [row.tolist() if hasattr(row, "tolist") else list(row) for row in rows]
    longest = max(map(len, lists))
    return [row + [PAD_ID] * (longest - len(row)) for row in lists]


def _as_integers(batch: BatchEncoding) -> BatchEncoding:
    """Tensors made from empty lists come out as floats, and offsets without their last axis."""
    for key, value in batch.items() if isinstance(batch, BatchEncoding) else ():
        if 0 in getattr(value, "shape", ()):
            value = value.long() if hasattr(value, "long") else value.astype("int64")
            batch[key] = value.reshape(len(value), 0, 2) if key == "offset_mapping" else value
    return batch
