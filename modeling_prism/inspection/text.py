"""An `Inspection` as text for a terminal."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ..data.columns import flag
from ..data.examples import KIND_NAMES, count
from .data_summary import DataSummary
from .report import FacetSummary, Inspection, ModelSummary

_MOST_LABELS = 30


def inspection_text(report: Inspection) -> str:
    sections = []
    if report.data is not None:
        sections += [_data(report.data), _labels(report.data), _overlap(report.data)]
    if report.model is not None:
        sections.append(_model(report.model))
    sections += map(_facet, report.facets)
    embeddings = [each for each in (report.model, *report.facets) if each is not None]
    sections += [_coverage(embeddings), _neighbours(report)]
    return "\n\n".join(filter(None, ("\n".join(map(_printable, lines)) for lines in sections)))


def _printable(text: str) -> str:
    """Words and labels come from files, and must not move the cursor or break a row."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _table(rows: Sequence[Sequence[str]], left: int = 1) -> Iterator[str]:
    """Indented rows whose first `left` columns are flush left, and the others flush right."""
    rows = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [cell + gaps[place] if place < left else gaps[place] + cell for place, cell in enumerate(row)]
        yield "  " + "  ".join(cells).rstrip()


def _data(data: DataSummary) -> Iterator[str]:
    schemes = {None: "", "plain": ", plain tags", "IOB2": ", IOB2 spans"}
    yield f"Data {data.name}: {KIND_NAMES[data.kind]}" + schemes.get(data.scheme, f", {data.scheme} spans read as IOB2")
    numbers = ("examples", "tokens", "longest", "repeated", "conflicting")
    rows = [[name, s.format, *(f"{getattr(s, number):,}" for number in numbers)] for name, s in data.splits.items()]
    yield from _table([["split", "format", *numbers], *rows], left=2)
    readings: dict[str, list[str]] = {}
    for name, split in data.splits.items():
        if split.columns:
            flags = (f"{flag(option)} {column}" for option, column in sorted(split.columns.items())[::-1])
            readings.setdefault(" ".join(flags), []).append(name)
    for reading, names in readings.items():
        yield f"  Read as with {reading}" + f" ({', '.join(names)})" * (len(readings) > 1)


def _labels(data: DataSummary) -> Iterator[str]:
    has_spans = any(split.spans for split in data.splits.values())
    counts: list[Mapping[str, int]] = [(s.spans or {}) if has_spans else s.labels for s in data.splits.values()]
    ranked = [label for label, _ in sum(map(Counter, counts), Counter()).most_common()]
    yield count(len(ranked), "span type" if has_spans else "tag" if data.kind == "tagging" else "label")
    rows = [[label, *(f"{each.get(label, 0):,}" for each in counts)] for label in ranked[:_MOST_LABELS]]
    yield from _table([["", *data.splits], *rows])
    if len(ranked) > _MOST_LABELS:
        yield f"  and {len(ranked) - _MOST_LABELS:,} rarer ones, which --json lists"


def _overlap(data: DataSummary) -> Iterator[str]:
    if data.overlap:
        yield "Overlap"
    for overlap in data.overlap:
        share = overlap.examples / data.splits[overlap.split].examples
        yield f"  {overlap.split}: {count(overlap.examples, 'example')} ({share:.1%}) also in {overlap.also_in}"


def _model(model: ModelSummary) -> Iterator[str]:
    yield f"Model {model.name}: {model.architecture}, {'collapsed' if model.collapsed else 'not collapsed'}"
    labels = ", ".join(model.labels[:_MOST_LABELS]) + ", ..." * (len(model.labels) > _MOST_LABELS)
    rows = [["method", model.method + f", projection {model.projection}" * (model.method == "prism")]]
    rows.append(["vocabulary", count(model.vocab_size, "word")])
    if model.labels:
        rows.append([count(len(model.labels), "label"), labels])
    for facet in model.facets:
        weight = f", weight {facet['weight']:.3f}" if isinstance(facet.get("weight"), int | float) else ""
        rows.append(["facet", f"{facet['name']}, {facet['dim']} wide{weight}"])
    yield from _table(rows, left=2)


def _facet(facet: FacetSummary) -> Iterator[str]:
    pieces = " and pieces for others" if facet.subword else ""
    yield f"Facet {facet.name}: {count(facet.words, 'word')}{pieces}, {facet.dim} wide"
    yield from _table([[key, str(value)[:100]] for key, value in facet.origin.items()], left=2)


def _coverage(embeddings: Sequence[ModelSummary | FacetSummary]) -> Iterator[str]:
    measured = [(each.name, each.coverage) for each in embeddings if each.coverage is not None]
    if not measured:
        return
    yield "Coverage of the tokens"
    shares = ("listed", "fallback", "pieces", "missing")
    yield from _table([["", *shares], *([name, *(f"{getattr(c, s):.1%}" for s in shares)] for name, c in measured)])
    for name, coverage in measured:
        if missing := coverage.commonest_missing:
            yield f"  Missing from {name}: " + ", ".join(f"{word[:40]} ({n:,})" for word, n in missing.items())


def _neighbours(report: Inspection) -> Iterator[str]:
    model, searched = report.model, [(each.name, each.neighbours) for each in report.facets]
    if model is not None:
        own = [(f"its facet {each['name']}", each.get("neighbours")) for each in model.facets]
        searched = [(model.name, model.neighbours), *own, *searched]
    if not (found := [(name, neighbours) for name, neighbours in searched if neighbours is not None]):
        return
    yield f"Neighbours of {report.word}, with their cosines"
    rows = [
        [
            name,
            ", ".join(f"{other} {cosine:.2f}" for other, cosine in neighbours.items()) or "(no vector for this word)",
        ]
        for name, neighbours in found
    ]
    yield from _table(rows, left=2)
    if model is not None and model.collapsed and not report.facets:
        yield "  A collapsed model does not keep its facets apart. Name them in --facets to see their neighbours too."
