import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval import scheme as reference

from modeling_prism.data.base import Examples, Origin
from modeling_prism.data.schemes import to_iob2
from modeling_prism.tasks import tags_to_spans

# A sentence as stretches of (type, length), where None is outside any span.
STRETCHES = st.lists(st.tuples(st.sampled_from([None, "PER", "LOC", "x-ray"]), st.integers(1, 3)), min_size=1)
# The prefixes of a span of one token, and of a longer one's first, middle and last.
PREFIXES = {"IOB2": "BBII", "IOB1": "IIII", "IOE2": "EIIE", "IOBES": "SBIE", "BILOU": "UBIL"}


def written(stretches, name):
    single, first, middle, last = PREFIXES[name]
    tags, before = [], None
    for kind, length in stretches:
        prefixes = single if length == 1 else first + middle * (length - 2) + last
        if name == "IOB1" and kind == before:
            prefixes = "B" + prefixes[1:]
        tags += [f"{prefix}-{kind}" if kind else "O" for prefix in prefixes]
        before = kind
    return tags


def convert(*sentences):
    (examples,), name = to_iob2([Examples({"tags": list(sentences)}, Origin("tags", range(1, len(sentences) + 1)))])
    return examples.columns["tags"], name


@pytest.mark.parametrize("name", PREFIXES)
@settings(max_examples=60, derandomize=True, deadline=None)
@given(stretches=STRETCHES)
def test_spans_are_those_that_seqeval_finds(name, stretches):
    tags = written([*stretches, (None, 1)], name)
    (converted,), _ = convert(tags)
    (entities,) = reference.Entities([tags], getattr(reference, name)).entities
    assert tags_to_spans(converted) == [(entity.tag, entity.start, entity.end) for entity in entities]
    assert converted == written([*stretches, (None, 1)], "IOB2")


@pytest.mark.parametrize(
    ("tags", "iob2", "name"),
    [
        ("I-A I-A B-A O I-B", "B-A I-A B-A O B-B", "IOB1"),
        ("B-A M-A E-A S-A O", "B-A I-A I-A B-A O", "BMES"),
        ("B-A L-A U-A O", "B-A I-A B-A O", "BILOU"),
        ("B-A E-A S-A", "B-A I-A B-A", "BIOES"),
        ("I-A E-A E-A O", "B-A I-A B-A O", "IOE"),
        ("B_A I_A O", "B-A I-A O", "IOB2"),
        ("A-B A-I O", "B-A I-A O", "IOB2"),
        ("b-a i-a O", "B-a I-a O", "IOB2"),
        ("B I O B", "B I O B", "IOB2"),
        ("B M E S", "B I I B", "BMES"),
        ("I I O I", "B I O B", "IOB1"),
        ("O NAME NAME E-MAIL O", "O B-NAME I-NAME B-E-MAIL O", "IO"),
        ("O O", "O O", "IOB2"),
        ("DT NN -LRB- IN", "DT NN -LRB- IN", "plain"),
        ("N V O D N P S E", "N V O D N P S E", "plain"),
    ],
)
def test_schemes(tags, iob2, name):
    assert convert(tags.split()) == ([iob2.split()], name)


def test_mended_tags_warn():
    with pytest.warns(UserWarning, match="line 2: a span starts without a B tag"):
        assert convert(["B-A", "O"], ["O", "I-A"])[0] == [["B-A", "O"], ["O", "B-A"]]
    with pytest.warns(UserWarning, match="'0' was read as O"):
        assert convert(["B-A", "0"])[0] == [["B-A", "O"]]
