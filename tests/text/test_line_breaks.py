"""Where a tagger starts to read anew: at the ends of list items and sentences, but not within hard-wrapped prose."""

import textwrap
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modeling_prism.core.words import LINE_BREAK_MODES, sequence_starts

PROSE = (
    "The committee met on Tuesday in the presence of Maria Fernanda Lopez and of John F. Kennedy, who had flown in "
    "from New York City to argue that the Bank of England should lend to the United Arab Emirates on the terms "
    "which Dr. Omar Haddad had proposed, and it sat until well after midnight without reaching any decision at all."
)
LISTS = {
    "names": ["Ana Berg", "Omar Haddad", "Li Wei", "Maria Fernanda Lopez de la Vega"],
    "lower case": ["ana berg", "omar haddad", "li wei"],
    "addresses": ["12 Baker Street, London NW1 6XE", "14 Abbey Road, London NW8 9AY", "9 Mill Lane, Leeds LS1 4DY"],
    "sentences of one length": [f"The committee met on {day} and sat until well after midnight." for day in "ABC"],
    "requests": [
        "play some jazz by miles davis on my phone",
        "book a table for four at a tapas bar in madrid next friday at eight",
        "what is the weather like in cairo this week",
        "add this song to my late night playlist",
    ],
    "Chinese": ["王小明", "北京大学", "他在北京大学工作了很多年。", "李华"],
    "one long item": [
        "Ana Berg",
        "The Royal Society for the Prevention of Cruelty to Animals, London",
        "Li Wei",
        "Omar",
    ],
    "long names between sentences": [
        "Please invite the following.",
        "Alexander Hamilton Johnson",
        "Margaret Elizabeth Windsor",
        "van Buren Johannes Maria",
        "That is all for today.",
    ],
    "companies": ["Deutsche Bank Holdings Ltd", "General Motors Corporation", "Royal Bank of Scotland plc."],
    "bullets": [f"- {name} will write the minutes of the meeting and send them to all" for name in ("Ana", "Ken")],
    "a paragraph a line": [PROSE, PROSE],
}


def sequences(text, line_breaks="lines"):
    return [text[start:end].strip() for start, end in pairwise([0, *sequence_starts(text, line_breaks), None])]


@pytest.mark.parametrize("ending", ["\n", "\r\n", " \n", "\n\n", " \t\t ", *"\t\r\v\f\x85\u2028\u2029"])
@pytest.mark.parametrize("kind", LISTS)
def test_items_on_lines_of_their_own_are_read_apart(kind, ending):
    assert sequences(ending.join(LISTS[kind]) + ending) == LISTS[kind]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\r\n", "\r"])
@pytest.mark.parametrize("indent", ["", "    "])
def test_hard_wrapped_prose_is_read_whole(ending, indent):
    for width in range(30, 133):
        lines = textwrap.wrap(PROSE, width, initial_indent=indent, subsequent_indent=indent)
        assert sequence_starts(ending.join(lines), "lines") == [], width


def test_a_letter_is_cut_around_its_wrapped_body():
    link = f"https://example.org/{'minutes/' * 12}"
    parts = ["Dear Ana,", textwrap.fill(PROSE, 72), link, "Omar Haddad", "Harrow Inc", "Oslo"]
    assert sequences("\n".join(parts)) == parts


def test_the_other_modes():
    text = "Ana\nOmar\n \r\nLi\n\n\nKen"
    assert sequences(text, "paragraphs") == ["Ana\nOmar", "Li", "Ken"]
    assert sequences(text, "whole") == [text]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*" \n\n\r\t.\u2028\x1c東A", "word " * 8])).map("".join), st.sampled_from(LINE_BREAK_MODES)
)
def test_sequences_start_after_breaks_and_are_never_blank(text, line_breaks):
    starts = sequence_starts(text, line_breaks)
    assert starts == sorted(set(starts)) and all(text[start - 1] in "\n\r\u2028\t " for start in starts)
    assert all(sequences(text, line_breaks)) or not text.strip()


@pytest.mark.parametrize("unit", [" ", "\n", "\r", " \n", "\t", "\ta", "a", "a\n", "."])
def test_a_long_text_takes_linear_time(unit):
    """In quadratic time, this would outlast the suite's timeout."""
    assert len(sequence_starts(f"a\n{unit * 200_000}", "lines")) <= 200_000


def test_wrapped_prose_that_is_full_of_names_is_read_whole():
    text = "The Liberal Party, the New Democratic Party, Bloc Québécois and Canadian Action Party all stood."
    assert sequence_starts(textwrap.fill(text, 72), "lines") == []
