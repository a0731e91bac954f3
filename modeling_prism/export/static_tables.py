"""A facet in other libraries' formats. They list words, so they only approximate the others."""

import json
import warnings
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, models

from ..core.lookup import UNK
from ..core.tables import Table, chunks
from ..core.words import word_splitter
from ..facets.facet import Facet
from ..facets.storage import save_arrays
from ..files.names import VECTORS_FILE


def write_word2vec(facet: Facet, words: list[str], folder: Path) -> None:
    """vectors.txt, for gensim and `spacy init vectors`. Both take white space as the end of the word."""
    plain = [word for word in words if word.split() == [word]]
    if len(plain) < len(words):
        warnings.warn(
            f"{len(words) - len(plain):,} words hold white space, and are left out of vectors.txt.", stacklevel=2
        )
    numbers = " %.7g" * facet.dim
    with (folder / VECTORS_FILE).open("w", encoding="utf-8", newline="\n") as file:
        file.write(f"{len(plain)} {facet.dim}\n")
        for part in chunks(len(plain), 4096):
            rows = zip(plain[part], facet.embed(plain[part]).tolist(), strict=True)
            file.writelines(f"{word}{numbers % tuple(row)}\n" for word, row in rows)


def write_static_model(facet: Facet, words: list[str], folder: Path, *, token_pattern: str, dtype: str) -> None:
    """One folder for sentence-transformers and model2vec.

    The first averages unknown words in and the second drops them. With zeros for them, both give one direction.
    """
    words = [word for word in words if word != UNK]
    vectors = np.zeros((len(words) + 1, facet.dim), dtype=dtype)
    for part in chunks(len(words)):
        vectors[1:][part] = Table(facet.embed(words[part])).astype(dtype).values
    save_arrays({"embeddings": vectors}, folder / "model.safetensors")
    tokenizer = Tokenizer(models.WordLevel({word: row for row, word in enumerate([UNK, *words])}, unk_token=UNK))
    tokenizer.pre_tokenizer = word_splitter(token_pattern)
    module = {"idx": 0, "name": "0", "path": ".", "type": "sentence_transformers.models.StaticEmbedding"}
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
    (folder / "modules.json").write_text(json.dumps([module], indent=2) + "\n", encoding="utf-8")
    config = {"model_type": "model2vec", "hidden_dim": facet.dim, "normalize": False, "embedding_dtype": dtype}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
