"""The tokenizer: one id a word, and each word's pieces beside it."""

import copy
import json
import os
import threading
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from tokenizers import Encoding, Tokenizer
from transformers import BatchEncoding, TokenizersBackend

from .errors import CHECKSUMS_FILE, CODE_FILES, CODE_MARK, FORMAT_VERSION, PIECES_FILE, InputError, check_format_version
from .words import (
    DEFAULT_FALLBACKS,
    PAD,
    PAD_ID,
    UNK,
    UNK_ID,
    Lookup,
    Splitter,
    WordCache,
    check_fallbacks,
    explaining_backtracking,
    has_break,
    sequence_starts,
    splitter_from_dict,
    splitter_to_dict,
    valid_unicode,
    word_splitter,
)

BREAK_FLAGS = {"lines": 2, "paragraphs": 4}  # added to the token type of a word that begins such a sequence


class PrismTokenizer(TokenizersBackend):
    """Cuts text into words, and gives each its `input_ids`, and `piece_counts` of the text's `piece_ids`."""

    vocab_files_names: ClassVar = {"tokenizer_file": "tokenizer.json", "pieces_file": PIECES_FILE}  # type: ignore[misc]
    model_input_names: ClassVar = ["input_ids", "token_type_ids", "attention_mask", "piece_ids", "piece_counts"]  # type: ignore[misc]
    _tokenizer: Tokenizer
    unk_token_id = UNK_ID  # a pipeline asks for it at each word, and the inherited look-up is slow
    _auto_map: ClassVar = {"AutoTokenizer": ["modeling_word_prism.PrismTokenizer", None]}  # which reaches all the code

    def __init__(
        self,
        *,
        parts: tuple[Tokenizer, Sequence[Splitter]] | None = None,
        tokenizer_file: str | None = None,
        pieces_file: str | None = None,
        token_pattern: str | None = None,
        fallbacks: Sequence[str] = DEFAULT_FALLBACKS,
        word_hashes: bool = False,
        **kwargs: Any,
    ) -> None:
        source = kwargs.get("name_or_path") or "This tokenizer"
        if parts is None:
            if tokenizer_file is None or pieces_file is None:
                raise InputError(f"{source} lacks tokenizer.json or {PIECES_FILE}. Save the tokenizer there too.")
            saved = json.loads(Path(pieces_file).read_bytes())
            check_format_version(f"The tokenizer in {source}", saved.get("format_version"), FORMAT_VERSION)
            parts = Tokenizer.from_file(tokenizer_file), [splitter_from_dict(each) for each in saved["pieces"]]
        self._tokenizer, self.splitters = parts
        if token_pattern is None:
            raise InputError(f"{source} lacks tokenizer_config.json and its token pattern. Download or save it again.")
        self._tokenizer.pre_tokenizer = word_splitter(token_pattern)
        self.token_pattern, self.fallbacks = token_pattern, list(check_fallbacks(fallbacks))
        self.word_hashes, self._word_cache, self._pipeline_texts = word_hashes, WordCache(), PipelineTexts()
        kwargs = {"pad_token": PAD, "unk_token": UNK, "split_special_tokens": True} | kwargs
        super().__init__(token_pattern=token_pattern, fallbacks=self.fallbacks, word_hashes=word_hashes, **kwargs)

    def tokenize(self, text: str, pair: str | None = None, add_special_tokens: bool = False, **_: Any) -> list[str]:
        """The words as they are written, listed in the vocabulary or not."""
        return self(text, pair).tokens()

    def add_tokens(self, new_tokens: Any, special_tokens: bool = False) -> int:
        for token in new_tokens if isinstance(new_tokens, list | tuple) else [new_tokens]:
            if self._tokenizer.token_to_id(str(token)) is None:
                raise InputError(f"Cannot add {str(token)!r}: a prism's tables are frozen, and it reads new words too.")
        return 0

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        self._pipeline_texts.is_answering = True  # this is the pipeline's first call after the model's
        return super().convert_ids_to_tokens(ids, skip_special_tokens)

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        """The words with spaces between them or, within `pipeline()`, with what stands between them in the text."""
        return self._pipeline_texts.join(tokens)

    def _encode_plus(  # type: ignore[override]
        self, text: Any, text_pair: Any = None, *, return_tensors: Any = None, **kwargs: Any
    ) -> BatchEncoding:
        is_split = bool(kwargs.get("is_split_into_words"))
        is_batch = isinstance(text, list | tuple) and not (is_split and (not text or isinstance(text[0], str)))
        if not is_batch:
            text, text_pair = [text], None if text_pair is None else [text_pair]
        if not text:
            return BatchEncoding({name: [] for name in self.model_input_names})
        cutter, empty = self, ""
        if is_split:  # a twin without the pre-tokenizer, which would cut the words again. An empty one would get no id
            cutter, empty = copy.copy(self), " "
            cutter._tokenizer = Tokenizer(self._tokenizer.model)
            cutter._tokenizer.post_processor = self._tokenizer.post_processor
        with explaining_backtracking(self.token_pattern):
            found = TokenizersBackend._encode_plus(cutter, _cleaned(text, empty), _cleaned(text_pair, empty), **kwargs)
        encodings, data = found.encodings or [], found.data

        samples = _cleaned(text if text_pair is None else list(zip(text, text_pair, strict=True)), "")
        samples = [samples[owner] for owner in data.get("overflow_to_sample_mapping", range(len(text)))]
        rows = [_words_of(encoding, sample, is_split) for encoding, sample in zip(encodings, samples, strict=True)]
        for row, (encoding, sample) in enumerate(zip(encodings, samples, strict=True)):
            if isinstance(sample, str) and has_break(sample) and "token_type_ids" in data:
                _flag_breaks(data["token_type_ids"][row], encoding, sample)
            if not is_batch and kwargs.get("return_offsets_mapping") and kwargs.get("return_special_tokens_mask"):
                self._pipeline_texts.add(sample, rows[row] if isinstance(sample, str) else [], encoding.offsets)

        padding = kwargs.get("padding_strategy", "do_not_pad")
        data |= self._ids_of(rows, has_fixed_shape=padding == "max_length")
        if return_tensors is not None or padding != "do_not_pad":
            data["piece_ids"] = _padded(data["piece_ids"])
        if not is_batch and return_tensors is None and "overflow_to_sample_mapping" not in data:
            data = {key: value[0] if isinstance(value[0], list) else value for key, value in data.items()}
        if return_tensors is not None and len(set(map(len, rows))) == 1:  # NumPy reads lists faster than torch does
            arrays = {key: np.array(value, dtype=np.int64) for key, value in data.items()}
            if "offset_mapping" in arrays:  # which lacks its last axis if there are no words
                arrays["offset_mapping"] = arrays["offset_mapping"].reshape(len(rows), len(rows[0]), 2)
            data = {key: torch.from_numpy(array) if return_tensors == "pt" else array for key, array in arrays.items()}
        encoded = WordEncoding(data, encodings, tensor_type=return_tensors)
        encoded.rows = rows
        return encoded

    def _ids_of(self, rows: Sequence[Sequence[str | None]], *, has_fixed_shape: bool = False) -> dict[str, Any]:
        """The model's inputs for rows of words, in which None is padding."""
        lookup = lookup_of(self)
        entries = lookup(word for row in rows for word in row if word is not None)
        data: dict[str, Any] = {"input_ids": [], "piece_counts": [], "piece_ids": []}
        for row in rows:
            found = [(PAD_ID, []) if word is None else entries[word] for word in row]
            bags, width = [bag for _, bag in found], 1
            if has_fixed_shape:  # each word has room for the pieces of a long and rare one, and they share it
                ((_, long_bag),) = lookup(["Xylophonist"]).values()
                width = max(len(row), 32) * (len(long_bag) + 2)
                _thin_out(bags, width, list(accumulate([0, self.vocab_size, *(each.size for each in self.splitters)])))
            pieces = list(chain.from_iterable(bags))
            data["input_ids"].append([number for number, _ in found])
            data["piece_counts"].append([len(bag) for bag in bags])
            data["piece_ids"].append(pieces + [PAD_ID] * (width - len(pieces)))
        return data

    def pad(self, encoded_inputs: Any, *args: Any, **kwargs: Any) -> BatchEncoding:
        """Pad as every tokenizer does, and `piece_ids`, which have their own length, to the longest."""
        if isinstance(encoded_inputs, list | tuple) and encoded_inputs and isinstance(encoded_inputs[0], Mapping):
            encoded_inputs = {key: [example[key] for example in encoded_inputs] for key in encoded_inputs[0]}
        pieces = encoded_inputs.get("piece_ids") if isinstance(encoded_inputs, Mapping) else None
        if isinstance(pieces, list) and pieces and hasattr(pieces[0], "__len__"):
            encoded_inputs = {**encoded_inputs, "piece_ids": _padded(pieces)}
        return super().pad(encoded_inputs, *args, **kwargs)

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

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Does nothing, as `save_pretrained` saves the code itself."""

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> tuple[str, ...]:
        save_code(save_directory)
        return super().save_pretrained(save_directory, *args, **kwargs)

    def _save_pretrained(  # type: ignore[override]
        self, save_directory: str, file_names: tuple[str, ...], filename_prefix: str | None = None, **_: Any
    ) -> tuple[str, ...]:
        prefix = f"{filename_prefix}-" if filename_prefix else ""
        words, pieces = (Path(save_directory, prefix + name) for name in ("tokenizer.json", PIECES_FILE))
        self._tokenizer.no_truncation()  # the last call's settings are no part of the tokenizer
        self._tokenizer.no_padding()
        words.write_text(self._tokenizer.to_str(), encoding="utf-8")
        saved = {"format_version": FORMAT_VERSION, "pieces": [splitter_to_dict(each) for each in self.splitters]}
        pieces.write_text(json.dumps(saved, ensure_ascii=False, separators=(",", ":")), encoding="utf-8")
        return (*file_names, str(words), str(pieces))


class WordEncoding(BatchEncoding):
    """What the tokenizer returns. Its `tokens` are the words as they are written, and never `[UNK]`."""

    rows: Sequence[Sequence[str | None]]

    def tokens(self, batch_index: int = 0) -> list[str]:
        return [PAD if word is None else word for word in self.rows[batch_index]]

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchEncoding, (self.data, self.encodings)  # a worker process may be unable to import this class


class PipelineTexts(threading.local):
    """Gives `pipeline()` an entity's text as the user wrote it: `Miller's Bank`, not `Miller 's Bank`.

    The pipeline encodes a batch of texts, and then asks the tokenizer to join each entity's words, in order and without
    their offsets. So the tokenizer keeps the last batch's texts, for each thread.
    """

    def __init__(self) -> None:
        self._texts: deque[tuple[str, list[Any], list[tuple[int, int]]]] = deque(maxlen=1024)
        self._next_word = 0  # of the first text, where the last entity ended
        self.is_answering = False  # if so, the next text belongs to another batch

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return PipelineTexts, ()

    def add(self, text: str, words: list[Any], spans: list[tuple[int, int]]) -> None:
        if self.is_answering:
            self._texts.clear()
            self._next_word, self.is_answering = 0, False
        self._texts.append((text, words, spans))

    def join(self, wanted: list[str]) -> str:
        """The next stretch of text that is cut into these words. If there is none, they are joined with spaces."""
        for number, (text, words, spans) in enumerate(self._texts if len(wanted) > 1 else ()):
            for first in range(0 if number else self._next_word, len(words)):
                if words[first] == wanted[0] and words[first : first + len(wanted)] == wanted:
                    for _ in range(number):
                        self._texts.popleft()
                    self._next_word = first + len(wanted)
                    return text[spans[first][0] : spans[self._next_word - 1][1]]
        return " ".join(wanted)


def save_code(folder: str | os.PathLike[str]) -> None:
    """Copy this code into a model's folder, and clear the folder's checksums, which only the package can write."""
    for path in (Path(folder, name) for name in CODE_FILES):
        if path.exists() and not path.read_bytes().startswith(CODE_MARK):
            raise InputError(f"Saving would replace {path} with a prism's code. Use a folder of its own.")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in CODE_FILES:
        Path(folder, name).write_bytes(Path(__file__).with_name(name).read_bytes())
    Path(folder, CHECKSUMS_FILE).write_text("{}\n")


def lookup_of(tokenizer: PrismTokenizer) -> Lookup:
    return Lookup(
        word_id=tokenizer.backend_tokenizer.model.token_to_id,
        vocab_size=tokenizer.vocab_size,
        fallbacks=tokenizer.fallbacks,
        splitters=tokenizer.splitters,
        hashes=tokenizer.word_hashes,
        cache=tokenizer._word_cache,
    )


def _cleaned(nested: Any, empty: str) -> Any:
    """The same texts in valid Unicode, with `empty` in place of an empty one."""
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


def _flag_breaks(types: list[int], encoding: Encoding, text: str) -> None:
    """Add `BREAK_FLAGS` to the token types of the words that begin a new line or paragraph."""
    places = [place for place, is_word in enumerate(encoding.attention_mask) if is_word]
    offsets = encoding.offsets
    for mode, flag in BREAK_FLAGS.items():
        for start in sequence_starts(text, mode):
            word = bisect_left(places, start, key=lambda place: offsets[place][0])
            if word < len(places):
                types[places[word]] |= flag


def _padded(rows: Sequence[Any]) -> list[list[int]]:
    longest = max(map(len, rows))
    return [(row.tolist() if hasattr(row, "tolist") else list(row)) + [PAD_ID] * (longest - len(row)) for row in rows]


def _thin_out(bags: list[list[int]], most: int, first_ids: list[int]) -> None:
    """Until the bags hold at most so many pieces, take every other piece of each table out of the fullest one."""
    while sum(map(len, bags)) > most:
        fullest = bags.index(max(bags, key=len))
        by_table = groupby(bags[fullest], key=lambda piece: bisect_right(first_ids, piece))
        bags[fullest] = [piece for _, pieces in by_table for piece in list(pieces)[::2]]
