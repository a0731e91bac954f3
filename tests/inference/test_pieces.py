"""The shortcut for ASCII words gives the pieces that the whole tokenizer gives."""

import json
import random
import re
import string

import numpy as np
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from modeling_prism.core.words import TokenizerSplitter
from modeling_prism.inference.native.engine import BulkSplitter


def random_words(seed):
    rng = random.Random(seed)
    parts = [*string.printable, "'s", "'re", "'LL", "n't", "the", "Ana", "1996", "é", "Ġ", "[UNK]", "\x7f"]
    return ["".join(rng.choices(parts, k=rng.randrange(6))) for _ in range(3000)]


@pytest.mark.parametrize("kind", ["cased", "uncased", "byte-level", "added token"])
def test_the_shortcut_changes_nothing(kind):
    if kind == "byte-level":
        backend, trainer, prefix = Tokenizer(models.BPE()), trainers.BpeTrainer, " "
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    else:
        backend, trainer, prefix = Tokenizer(models.WordPiece(unk_token="[UNK]")), trainers.WordPieceTrainer, ""
        backend.normalizer = normalizers.BertNormalizer(lowercase=kind == "uncased")
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.train_from_iterator([" ".join(random_words(0))], trainer(vocab_size=900, special_tokens=["[UNK]"]))
    if kind == "added token":
        backend.add_tokens(["n't"])
    splitter = TokenizerSplitter(tokenizer=json.loads(backend.to_str()), prefix=prefix)
    assert (splitter.shortcut is None) == (kind == "added token")

    backend.encode_special_tokens = True
    words = random_words(1)
    expected = [backend.encode([prefix + word], is_pretokenized=True).ids if word else [] for word in words]
    assert splitter.split(words) == expected

    # The engine splits many words in one call, unless one of them is odd or has an unknown piece.
    split_in_bulk = BulkSplitter(splitter)
    printable = [word for word in words if re.fullmatch("[!-~]+", word)]
    for some in (printable, [*printable, "x" * 200], ["a", ""], ["a b", "c"], words):
        rows, counts = split_in_bulk(some)
        assert [bag.tolist() for bag in np.split(rows, counts.cumsum()[:-1])] == splitter.split(some)
