"""Writers of small vector files and model folders, made without the readers' code."""

import bz2
import gzip
import io
import json
import lzma
import struct
import zipfile

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

WORDS = ["the", "otter", "café", "水", "sea_otter"]
VECTORS = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "The", "otter", "Otter", "##s", "O", "##T", "##E", "##R"]


def text_bytes(words=WORDS, vectors=VECTORS, *, header=True):
    lines = [f"{len(words)} {vectors.shape[1]}"] if header else []
    lines += [" ".join([word, *map(str, vector)]) for word, vector in zip(words, vectors, strict=True)]
    return "".join(f"{line}\n" for line in lines).encode()


def binary_bytes(words=WORDS, vectors=VECTORS, *, end=b"\n"):
    entries = (word.encode() + b" " + vector.tobytes() + end for word, vector in zip(words, vectors, strict=True))
    return b"%d %d\n" % vectors.shape + b"".join(entries)


def fasttext_bytes(words=WORDS, vectors=VECTORS, *, buckets=0, labels=(), quantised=False):
    """The last `buckets` of `vectors` are the n-grams'."""
    dim, entries = vectors.shape[1], [*words, *labels]
    data = struct.pack("<14id", 793712314, 12, dim, 5, 5, 1, 5, 1, 2, 1, buckets, 2, 3 if buckets else 0, 100, 1e-4)
    data += struct.pack("<3i2q", len(entries), len(words), len(labels), 99, -1)
    data += b"".join(word.encode() + struct.pack("<xqb", 1, word in labels) for word in entries)
    data += struct.pack("<?2q", quantised, *vectors.shape) + vectors.tobytes()
    return data + struct.pack("<?2q", False, len(words), dim) + bytes(4 * dim * len(words))


def zip_bytes(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


FORMATS = {
    "word2vec text": text_bytes,
    "GloVe": lambda *table: text_bytes(*table, header=False),
    "word2vec binary": binary_bytes,
    "Google News binary": lambda *table: binary_bytes(*table, end=b""),
    "fastText model": fasttext_bytes,
}
PACKINGS = {
    "plain": bytes,
    "gz": lambda data: gzip.compress(data, mtime=0),
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zip": lambda data: zip_bytes({"vectors.txt": data}),
    "gz in zip": lambda data: zip_bytes({"vectors.txt.gz": gzip.compress(data, mtime=0)}),
}


def write(folder, data, name="vectors.txt"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def assert_reads(facet, words=WORDS, vectors=VECTORS):
    assert facet.words == list(words)
    np.testing.assert_array_equal(facet.embed(words), np.asarray(vectors, dtype=np.float32))


def wordpiece(*, lowercase=False):
    tokenizer = Tokenizer(models.WordPiece({piece: row for row, piece in enumerate(PIECES)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    tokenizer.add_special_tokens(PIECES[:5])
    return tokenizer


def write_transformer(folder, tokenizer=None, *, key="bert.embeddings.word_embeddings.weight", spare_rows=0):
    """A model folder with an input table and one other tensor. Returns the table."""
    tokenizer = tokenizer or wordpiece()
    table = np.random.default_rng(1).normal(size=(tokenizer.get_vocab_size() + spare_rows, 4)).astype(np.float32)
    write(folder, json.dumps({"model_type": "bert"}), "config.json")
    write(folder, tokenizer.to_str(), "tokenizer.json")
    save_file({"bert.embeddings.position_embeddings.weight": -table, key: table}, folder / "model.safetensors")
    return table
