"""Moved."""

from ..model.tokenizer import PrismTokenizer
from ..model.tokenizer import splitters_of
from ..model.tokenizer import vocabulary_of
from ..model.tokenizer import add_word_hashes
from .tokenization_word_prism import lookup_of
