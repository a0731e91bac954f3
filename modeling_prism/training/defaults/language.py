"""Moved."""

from ...data.language import UNSPACED_LETTER, Language, language_of, sampled_words, segmented_words
