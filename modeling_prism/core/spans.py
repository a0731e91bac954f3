"""Span tags in the IOB2 scheme. Needs no torch."""

from collections.abc import Iterable, Sequence

UNTYPED = "ENTITY"  # the type of a span whose tags are a bare B and I


def split_tag(tag: str) -> tuple[str, str]:
    """("B", "PER") for "B-PER", and ("O", "") for a tag that is no part of a span."""
    if tag in ("B", "I"):
        return tag, UNTYPED
    return (tag[0], tag[2:]) if tag.startswith(("B-", "I-")) else ("O", "")


def is_span_scheme(labels: Iterable[str]) -> bool:
    """Whether these labels are IOB2 tags, and not plain ones such as parts of speech."""
    inside = [label for label in labels if label != "O"]
    return bool(inside) and all(split_tag(label)[0] != "O" for label in inside)


def tags_to_spans(tags: Sequence[str]) -> list[tuple[str, int, int]]:
    """(type, first word, last word + 1) of each span. As in conlleval, an I tag that continues nothing opens one."""
    spans: list[tuple[str, int, int]] = []
    for position, tag in enumerate(tags):
        if tag == "O":
            continue
        prefix, kind = split_tag(tag)
        if prefix == "I" and spans and spans[-1][0] == kind and spans[-1][2] == position:
            spans[-1] = (kind, spans[-1][1], position + 1)
        elif prefix != "O":
            spans.append((kind, position, position + 1))
    return spans
