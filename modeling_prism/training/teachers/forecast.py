"""Saying at the start how long the teacher will take, from its speed on a few of the texts."""

import random
import time
import warnings
from collections.abc import Iterable, Sequence

from .pieces import Text
from .teacher import Teacher
from .word_facet import Lender

_TIMED_CHARACTERS = 3000  # about two seconds of one core, for BERT-base
_SAMPLED_TEXTS = 99
_CHARACTERS_A_PIECE = 4
_MOST_MINUTES = 120  # beyond this, a time is given in hours
_PIECES_A_FACET_WORD = 3.7  # with the two that mark a text's start and end


def characters(texts: Iterable[Text]) -> int:
    """With one for the space after each word."""
    return sum(len(part) + 1 for text in texts for part in text)


def facet_characters(lender: Lender, words: Sequence[str], teacher: Teacher) -> float:
    """The text that takes the teacher as long as this facet takes its lender."""
    if lender.has_made(words) or teacher.encoder is None:
        return 0
    # A tagger reads two brackets more, and stops at its middle layer.
    pieces = (_PIECES_A_FACET_WORD + 2) / 2 if lender.per_word else _PIECES_A_FACET_WORD
    return len(words) * pieces * _CHARACTERS_A_PIECE * lender.encoder.size / teacher.encoder.size


def seconds_a_character(teacher: Teacher, texts: Sequence[Text]) -> float:
    """Timed on copies of a typical text, since the real work also comes in batches of one length."""
    sample = random.Random(0).sample(texts, min(len(texts), _SAMPLED_TEXTS))
    sample.sort(key=lambda text: characters([text]))
    typical = sample[2 * len(sample) // 3]  # longer texts hold more of the work
    batch = [typical] * max(1, _TIMED_CHARACTERS // characters([typical]))
    with warnings.catch_warnings(action="ignore"):  # the real work repeats them
        teacher([typical])  # the first call also reads the weights from the disk
        started = time.perf_counter()
        teacher(batch)
    return (time.perf_counter() - started) / characters(batch)


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 2:
        return "about a minute" if minutes else "under a minute"
    if minutes < _MOST_MINUTES:
        return f"about {minutes} minutes"
    return f"about {minutes / 60:.0f} hours"


def forecast(teacher: Teacher, texts: Sequence[Text], work: dict[str, float]) -> str:
    """`work` has each stage's description, and the characters of text that take as long as it does."""
    speed = seconds_a_character(teacher, texts)
    stages = [f"  {stage}: {duration(size * speed)}" for stage, size in work.items() if size]
    total = duration(sum(work.values()) * speed)
    return "\n".join([f"The teacher will take {total}, and then the prism trains. A killed run resumes.", *stages])
