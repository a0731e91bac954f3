"""The public tokenizer: it is built from facets, encodes data sets, and saves with checksums."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, ClassVar, Self

from tokenizers import Tokenizer, models

from .. import __version__
from ..core import tokenization_word_prism as core
from ..core.configuration_word_prism import PrismConfig
from ..core.errors import CHECKSUMS_FILE, CODE_FILES, CODE_MARK, InputError
from ..core.modeling_word_prism import AUTO_MAP
from ..core.words import DEFAULT_FALLBACKS, PAD, UNK, Splitter, WordCache, valid_unicode
from ..data.patterns import TOKEN_PATTERN, WordFinder
from ..facets.facet import Facet
from ..files.saving import (
    TOKENIZER_FILES,
    check_saved,
    entry_names,
    finish_save,
    matches,
    read_object,
    saved_code,
    saved_files,
    staged_folder,
    write_settings,
)
from ..files.tables import chunks
from .preparation import check_facets

OTHER_FACETS = (
    "This tokenizer was made for other facets. Use PrismTokenizer.from_facets with the same facets in the same order, "
    "or the tokenizer that was saved with the model."
)


class PrismTokenizer(core.PrismTokenizer):
    """Cuts text into words, and gives each its row of the union vocabulary and its subword facets' pieces.

    Beside `input_ids` (a word's exact match or `[UNK]`) it returns `piece_ids`, the pieces of all words one after
    another, and `piece_counts`, how many belong to each word. The model needs all three. Build one with `from_facets`.
    """

    # The checksums are listed so that they are downloaded with the others.
    vocab_files_names: ClassVar = core.PrismTokenizer.vocab_files_names | {"checksums_file": CHECKSUMS_FILE}  # type: ignore[misc]

    def __init__(
        self, *, words: Iterable[str] | None = None, splitters: Sequence[Splitter] = (), **kwargs: Any
    ) -> None:
        checksums = kwargs.pop("checksums_file", None)
        if words is not None:
            kwargs = {"parts": (_whole_word_backend(words), list(splitters)), "token_pattern": TOKEN_PATTERN} | kwargs
        elif checksums is not None:
            check_saved(Path(checksums).parent, TOKENIZER_FILES)
        try:
            super().__init__(**kwargs)
        except Exception as error:  # tokenizers raises a bare Exception
            if words is not None or isinstance(error, InputError):
                raise
            source = kwargs.get("name_or_path")
            raise InputError(f"The tokenizer in {source} is damaged ({error}). Download or save it again.") from error

    @classmethod
    def from_facets(
        cls,
        facets: Sequence[Facet],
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
        if not lists:  # no vector then depends on the vocabulary, but `decode` can tell the words from their ids
            lists = [facet.words for facet in facets]
        by_rank = (word for word in chain.from_iterable(zip_longest(*lists)) if word is not None)
        splitters = [pieces.splitter for facet in facets for pieces in facet.piece_tables]
        return cls(words=by_rank, splitters=splitters, token_pattern=token_pattern, fallbacks=fallbacks)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        finish_save(pretrained_model_name_or_path)
        return super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)

    def encode_dataset(self, dataset: Any, label2id: Mapping[str, int] | None = None) -> Any:
        """A `datasets.Dataset` for `Trainer` from one of `read_dataset`'s. Without `label2id` it has no labels."""
        import datasets
        import pyarrow

        if isinstance(dataset, datasets.DatasetDict):
            return datasets.DatasetDict({name: self.encode_dataset(part, label2id) for name, part in dataset.items()})
        columns = getattr(dataset, "column_names", None) or []
        tagging = "tokens" in columns
        target = "tags" if tagging else "label"
        if not (tagging or "text" in columns) or (label2id is not None and target not in columns):
            raise InputError(
                f"Expected a datasets.Dataset with the columns tokens and tags, or text and label, not {columns}. "
                "Rename its columns, or read the file with read_dataset."
            )
        types = dict.fromkeys(self.model_input_names, datasets.List(datasets.Value("int32")))
        if label2id is not None:
            types["labels"] = _label_feature(datasets, dataset.features[target], label2id, tagging)
        schema = datasets.Features(types).arrow_schema

        # In memory, part by part. `dataset.map` would hash the whole vocabulary and write a cache file.
        finder, parts = WordFinder(self.token_pattern), [schema.empty_table()]
        for part in chunks(len(dataset)):
            rows = dataset[part]
            firsts = _words(rows, "tokens" if tagging else "text", finder, part.start)
            seconds: list[list[str]] = [[]] * len(firsts)
            if "text_pair" in rows and not tagging:
                seconds = _words(rows, "text_pair", finder, part.start)
            pairs = list(zip(firsts, seconds, strict=True))
            encoded = self._ids_of([first + second for first, second in pairs])
            encoded["token_type_ids"] = [[0] * len(first) + [1] * len(second) for first, second in pairs]
            encoded["attention_mask"] = [[1] * len(ids) for ids in encoded["input_ids"]]
            if label2id is not None:
                encoded["labels"] = _labels(rows, label2id, part.start, types["labels"])
            parts.append(pyarrow.table(encoded, schema=schema))
        return datasets.Dataset(pyarrow.concat_tables(parts))

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> tuple[str, ...]:
        pushes = kwargs.pop("push_to_hub", False)
        with staged_with_code(save_directory) as staging:
            files = super().save_pretrained(staging, *args, **kwargs)
        if pushes:  # the inherited way would upload the files before they have their checksums
            options = {key: kwargs[key] for key in ("commit_message", "private", "token") if key in kwargs}
            self.push_to_hub(kwargs.get("repo_id", Path(save_directory).resolve().name), **options)
        return tuple(str(Path(save_directory) / Path(file).relative_to(staging)) for file in files)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> Any:
        """Upload the tokenizer alone. A model's `push_to_hub` uploads both."""
        from ..export.pushing import open_repository

        open_repository(repo_id, private=kwargs.get("private"), token=kwargs.get("token"))  # refuses a public one
        return super().push_to_hub(repo_id, **kwargs)


@contextmanager
def staged_with_code(save_directory: str | os.PathLike[str], stale: Sequence[str] = ()) -> Iterator[Path]:
    """`staged_folder` for a model or a tokenizer. It replaces any earlier release's code, and no file of the user's."""
    folder = Path(save_directory)
    ours = saved_files(folder)
    replaced = [*saved_code(folder), *(name for name in ours if matches(name, stale))]
    with staged_folder(folder, stale=replaced) as staging:
        yield staging
        if taken := entry_names(staging) & entry_names(folder) - set(ours):
            raise InputError(f"Saving would replace {folder / min(taken)}, which no prism saved. Use another folder.")
        header = CODE_MARK + f"{__version__}. SPDX-License-Identifier: Apache-2.0 (Apache License 2.0)\n".encode()
        for name in CODE_FILES:
            (staging / name).write_bytes(header + (staging / name).read_bytes())
        # The settings that stay must not name an earlier release's code.
        for name, auto_map in (("config.json", AUTO_MAP), ("tokenizer_config.json", PrismTokenizer._auto_map)):
            settings = read_object(folder / name) if name in ours and not (staging / name).exists() else None
            if settings and settings.get("auto_map") != auto_map:
                write_settings(staging / name, settings | {"auto_map": auto_map})


def vocabulary_of(tokenizer: PrismTokenizer) -> list[str]:
    """The words in the order of their ids."""
    numbers = tokenizer.backend_tokenizer.get_vocab(with_added_tokens=False)
    words = [""] * len(numbers)
    for word, number in numbers.items():
        words[number] = word
    return words


def add_word_hashes(tokenizer: PrismTokenizer, config: PrismConfig) -> None:
    """If such a model needs them. Other models ignore them, so the tokenizer still serves those."""
    if config.encoder == "bag" or config.documents:
        tokenizer.word_hashes, tokenizer._word_cache = True, WordCache()


def check_tokenizer(tokenizer: PrismTokenizer, piece_sizes: list[int], vocab_size: int | None = None) -> None:
    """Refuse a tokenizer that does not fit piece tables and a vocabulary of these sizes."""
    if not hasattr(tokenizer, "splitters") or [splitter.size for splitter in tokenizer.splitters] != piece_sizes:
        raise InputError(OTHER_FACETS)
    if vocab_size is not None and vocab_size != tokenizer.vocab_size:
        raise InputError(OTHER_FACETS)


def _whole_word_backend(words: Iterable[str]) -> Tokenizer:
    """WordPiece with a continuation mark that no entry has. With WordLevel, `pipeline()` glues neighbours together."""
    listed = list(dict.fromkeys(chain((PAD, UNK), map(valid_unicode, words))))
    mark = "##"
    while any(word.startswith(mark) for word in listed):
        mark += "\0"
    vocabulary = {word: number for number, word in enumerate(listed)}
    longest = max(map(len, listed))
    return Tokenizer(
        models.WordPiece(vocabulary, unk_token=UNK, continuing_subword_prefix=mark, max_input_chars_per_word=longest)
    )


def _words(rows: dict[str, list[Any]], column: str, finder: WordFinder, first_row: int) -> list[list[str]]:
    """The words of each row in this column."""
    found = []
    for number, value in enumerate(rows[column], first_row):
        if column == "tokens":
            if not isinstance(value, list) or not all(isinstance(word, str) for word in value):
                raise InputError(f"Row {number} has {value!r:.60} as its tokens. Give a list of strings.")
            found.append(list(map(valid_unicode, value)))
        elif isinstance(value, str):
            found.append(finder.words(valid_unicode(value)))
        else:
            raise InputError(f"Row {number} has {value!r:.60} as its {column}. Give a string.")
    return found


def _label_feature(datasets: Any, column: Any, label2id: Mapping[str, int], tagging: bool) -> Any:
    """The type of `labels`, as transformers has it: ids for tags and classes, floats for label sets and for values."""
    if tagging:
        return datasets.List(datasets.Value("int64"))
    if hasattr(column, "feature"):  # a list in each row
        return datasets.List(datasets.Value("float32"))
    is_number = str(getattr(column, "dtype", "")).startswith(("float", "int", "uint"))
    return datasets.Value("float32" if is_number and len(label2id) <= 1 else "int64")


def _labels(rows: dict[str, list[Any]], label2id: Mapping[str, int], first_row: int, feature: Any) -> list[Any]:
    """Each row's `labels`, of the type `feature`."""

    def id_of(label: Any) -> int:
        if label not in label2id:
            raise InputError(
                f"The label {label!r} is not among the model's labels ({', '.join(map(repr, label2id))}). "
                "Add it to id2label, or map it to -100 in label2id to leave it out of the loss."
            )
        return label2id[label]

    column = "tags" if "tokens" in rows else "label"
    count = max(label2id.values(), default=-1) + 1
    scalar_type = getattr(feature, "dtype", None)
    encoded: list[Any] = []
    for number, label in enumerate(rows[column], first_row):
        if label is None:
            raise InputError(f"Row {number} has no {column}. Remove the row, or encode without label2id.")
        if column == "tags":
            words = rows["tokens"][number - first_row]
            if len(words) != len(label):
                raise InputError(f"Row {number} has {len(words)} tokens and {len(label)} tags. Give one tag a token.")
            encoded.append(list(map(id_of, label)))
        elif scalar_type == "int64":
            encoded.append(id_of(label))
        elif scalar_type == "float32":
            if not math.isfinite(label):
                raise InputError(f"Row {number} has {label} as its label. Give a finite number, or remove the row.")
            encoded.append(float(label))
        elif label and isinstance(label[0], float):  # a probability for each label
            if len(label) != count:
                raise InputError(f"Row {number} has {len(label)} numbers as its label. Give {count}, one a label.")
            encoded.append(label)
        else:
            named = set(map(id_of, label))
            encoded.append([float(label_id in named) for label_id in range(count)])
    return encoded
