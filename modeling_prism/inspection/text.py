"""An `Inspection` as text for a terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..core.errors import printable
from ..data.base import KIND_NAMES, MULTI_LABEL, REGRESSION, TOKEN_CLASSIFICATION
from ..files.messages import count, flag, format_table
from .report import DataSummary, FacetSummary, Inspection, ModelSummary, MultiLabelSplitSummary, RegressionSplitSummary

_MOST_LABELS = 30  # so that a report fits on a screen or two
_LONGEST_WORD, _LONGEST_VALUE = 40, 100
_PROBLEM_NOTES = {MULTI_LABEL: "multi-label", REGRESSION: "regression"}
_SCHEME_NOTES = {"plain": "plain tags", "IOB2": "IOB2 spans"}


def inspection_text(report: Inspection) -> str:
    sections = []
    if report.data is not None:
        labels = _values if report.data.problem_type == REGRESSION else _labels
        sections += [_data(report.data), labels(report.data), _overlap(report.data)]
    if report.model is not None:
        sections.append(_model(report.model))
    sections += map(_facet, report.facets)
    embeddings = [each for each in (report.model, *report.facets) if each is not None]
    sections += [_coverage(embeddings), _neighbours(report)]
    paragraphs = ["\n".join(map(printable, lines)) for lines in sections]
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _table(rows: Iterable[Sequence[str]], left: int = 1) -> list[str]:
    return format_table(rows, left=left, indent=2).splitlines()


def _data(data: DataSummary) -> Iterator[str]:
    notes = [KIND_NAMES[data.kind]]
    if data.problem_type in _PROBLEM_NOTES:
        notes.append(_PROBLEM_NOTES[data.problem_type])
    if data.scheme is not None:
        notes.append(_SCHEME_NOTES.get(data.scheme, f"{data.scheme} spans read as IOB2"))
    yield f"Data {data.name}: {', '.join(notes)}"

    numbers = ("examples", "tokens", "longest", "repeated", "conflicting")
    rows = [["split", "format", *numbers]]
    splits_by_reading = defaultdict(list)
    for name, split in data.splits.items():
        rows.append([name, split.format, *(f"{getattr(split, number):,}" for number in numbers)])
        flags = [f"{flag(option)} {column}" for option, column in sorted(split.columns.items(), reverse=True)]
        if flags:
            splits_by_reading[" ".join(flags)].append(name)
    yield from _table(rows, left=2)
    for reading, names in splits_by_reading.items():
        which = f" ({', '.join(names)})" if len(splits_by_reading) > 1 else ""
        yield f"  Read as with {reading}{which}"


def _labels(data: DataSummary) -> Iterator[str]:
    splits = data.splits.values()
    if any(split.spans for split in splits):
        noun, counts = "span type", [Counter(split.spans) for split in splits]
    else:
        noun = "tag" if data.problem_type == TOKEN_CLASSIFICATION else "label"
        counts = [Counter(split.labels) for split in splits]
    ranked = [label for label, _ in sum(counts, Counter()).most_common()]
    yield count(len(ranked), noun)
    rows = [[label, *(f"{each[label]:,}" for each in counts)] for label in ranked[:_MOST_LABELS]]
    yield from _table([["", *data.splits], *rows])
    if len(ranked) > _MOST_LABELS:
        yield f"  and {len(ranked) - _MOST_LABELS:,} rarer ones, which --json lists"

    sizes = [split.labels_per_example for split in splits if isinstance(split, MultiLabelSplitSummary)]
    if sizes:
        yield from ("", "Examples by their number of labels")
        yield from _table_by_split(data, sizes, ",")


def _values(data: DataSummary) -> Iterator[str]:
    values = [split.values for split in data.splits.values() if isinstance(split, RegressionSplitSummary)]
    yield "The values to predict"
    yield from _table_by_split(data, values, ".4g")


def _table_by_split(data: DataSummary, columns: Sequence[Mapping[str, float]], number_format: str) -> list[str]:
    """A column for each split, and a row for each of the numbers that the splits have."""
    rows = [["", *data.splits]]
    for name in columns[0]:
        rows.append([name, *(format(column[name], number_format) for column in columns)])
    return _table(rows)


def _overlap(data: DataSummary) -> Iterator[str]:
    if data.overlap:
        yield "Overlap"
    for overlap in data.overlap:
        share = overlap.examples / data.splits[overlap.split].examples
        yield f"  {overlap.split}: {count(overlap.examples, 'example')} ({share:.1%}) also in {overlap.also_in}"


def _model(model: ModelSummary) -> Iterator[str]:
    notes = [model.architecture, "collapsed" if model.collapsed else "not collapsed"]
    if model.problem_type in _PROBLEM_NOTES:
        notes.insert(1, _PROBLEM_NOTES[model.problem_type])
    yield f"Model {model.name}: {', '.join(notes)}"

    method = f"prism, projection {model.projection}" if model.method == "prism" else model.method
    rows = [["method", method], ["vocabulary", count(model.vocab_size, "word")]]
    if model.labels and model.problem_type != REGRESSION:
        rows.append([count(len(model.labels), "label"), _first_few(model.labels)])
    if model.thresholds:
        pairs = zip(model.labels, model.thresholds, strict=False)
        rows.append(["thresholds", _first_few([f"{label} {threshold:.2f}" for label, threshold in pairs])])
    for facet in model.facets:
        weight = f", weight {facet['weight']:.3f}" if isinstance(facet.get("weight"), int | float) else ""
        rows.append(["facet", f"{facet['name']}, {facet['dim']} wide{weight}"])
    yield from _table(rows, left=2)


def _first_few(labels: Sequence[str]) -> str:
    shown = labels if len(labels) <= _MOST_LABELS else [*labels[:_MOST_LABELS], "..."]
    return ", ".join(shown)


def _facet(facet: FacetSummary) -> Iterator[str]:
    pieces = " and pieces for others" if facet.subword else ""
    yield f"Facet {facet.name}: {count(facet.words, 'word')}{pieces}, {facet.dim} wide"
    yield from _table([[key, str(value)[:_LONGEST_VALUE]] for key, value in facet.origin.items()], left=2)


def _coverage(embeddings: Sequence[ModelSummary | FacetSummary]) -> Iterator[str]:
    measured = [(each.name, each.coverage) for each in embeddings if each.coverage is not None]
    if not measured:
        return
    yield "Coverage of the tokens"
    shares = ("listed", "fallback", "pieces", "missing")
    rows = [[name, *(f"{getattr(coverage, share):.1%}" for share in shares)] for name, coverage in measured]
    yield from _table([["", *shares], *rows])
    for name, coverage in measured:
        missing = [f"{word[:_LONGEST_WORD]} ({times:,})" for word, times in coverage.commonest_missing.items()]
        if missing:
            yield f"  Missing from {name}: {', '.join(missing)}"


def _neighbours(report: Inspection) -> Iterator[str]:
    model = report.model
    searched = []
    if model is not None:
        searched.append((model.name, model.neighbours))
        searched += [(f"its facet {facet['name']}", facet.get("neighbours")) for facet in model.facets]
    searched += [(facet.name, facet.neighbours) for facet in report.facets]
    rows = [[name, _with_cosines(neighbours)] for name, neighbours in searched if neighbours is not None]
    if not rows:
        return
    yield f"Neighbours of {report.word}, with their cosines"
    yield from _table(rows, left=2)
    if model is not None and model.collapsed and not report.facets:
        yield "  A collapsed model does not keep its facets apart. Name them in --facets to see their neighbours too."


def _with_cosines(neighbours: dict[str, float]) -> str:
    return ", ".join(f"{word} {cosine:.2f}" for word, cosine in neighbours.items()) or "(no vector for this word)"
