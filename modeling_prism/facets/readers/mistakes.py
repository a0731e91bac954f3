"""Files that people pass by mistake, and what to do about each."""

import re

from ...core.errors import InputError
from .text import has_text_rows

PICKLE = (
    "is a Python pickle, as gensim's save() and torch.save write. It can run code, so it is never loaded. "
    "If you trust it, load it there and export it with gensim's save_word2vec_format or with Facet.from_vectors."
)
_MISTAKES = {
    rb"\x80[\x02-\x05]|c(?:gensim|copy_reg|numpy)[\w.]*\n|\([dl]p\d+\n": PICKLE,
    rb"\s*<(?i:\?xml|!doctype|html|head|body|error)\b": (
        "is XML or HTML, not word vectors: a server's error page was saved under its name. Download it again."
    ),
    rb"version https://git-lfs": "is a Git LFS pointer, not the vectors. Run: git lfs pull",
    rb"\x93NUMPY": (
        "is a NumPy array, which has no words. Give a folder that holds it as V.npy beside a file named dictionary "
        "with one word a line, or use Facet.from_vectors."
    ),
    rb'.{4}\0{4}\{"': "holds tensors without their words. Give the folder that it is in.",
    rb'\s*(?:\{\s*"|\[\s*["{\[])': "is JSON. If it belongs to a model or a saved facet, give the folder that it is in.",
    rb"PK\x03\x04": "is a zip file that cannot be read in place. Unpack it first.",
    rb"\x89HDF|PAR1|SQLite format": (
        "is an HDF5, Parquet or SQLite file. Read it with its own library and use Facet.from_vectors."
    ),
}


def refuse_mistake(head: bytes, label: str) -> None:
    """Raise if the first bytes of a file show a known kind that is not vectors."""
    for start, problem in _MISTAKES.items():
        match = re.match(start, head.removeprefix(b"\xef\xbb\xbf"), re.DOTALL)
        if match:
            if has_text_rows(head):  # the first word may be "<html>"
                return
            is_text = match[0].strip()[:1] in (b"<", b"v", b"{", b"[")
            raise InputError(f"{label}, line 1: the file {problem}" if is_text else f"{label} {problem}")
