"""What all of a model's code shares: the error for bad input, and the constants of the saved format."""

import re
from collections.abc import Collection

FORMAT_VERSION = 3  # of config.json and of the pieces' file. docs/formats.md describes them
PIECES_FILE, CHECKSUMS_FILE = "pieces.json", "prism_checksums.json"
CODE_FILES = (
    *("configuration_word_prism.py", "tokenization_word_prism.py", "modeling_word_prism.py"),
    *("embeddings.py", "layers.py", "decoding.py", "words.py", "errors.py"),
)
CODE_MARK = b"# word-prisms "  # how the saved copy of each begins
# What a config.json before version 3 means where it lacks the key.
EARLIER_DEFAULTS = {"crf": False, "documents": False, "classifier_head": "hidden", "line_breaks": "paragraphs"}

# In a product-quantised table, a byte names one of CODES groups of GROUP numbers, and a refined row has CORRECTIONS
# further rows of codes.
PQ, CODES, GROUP, CORRECTIONS = "pq", 256, 4, 2

# Control characters, line separators, the marks that reorder a line, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(ValueError):
    """Bad input. The message names the file and the line, where there is one, and the remedy."""


def printable(text: object) -> str:
    """A user's text on one line, with what a terminal would obey written out as escapes."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {what} {value!r}. Choose one of: {', '.join(choices)}.")


def check_format_version(what: str, found: object, newest: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{what} has no valid format version (found {found!r}). Download or save it again.")
    if found > newest:
        raise InputError(
            f"{what} has format version {found}, which is newer than this release of word-prisms reads "
            f"(up to {newest}). Upgrade word-prisms."
        )
