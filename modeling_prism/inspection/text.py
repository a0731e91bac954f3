"""What `inspect` found, as text for a terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ..core.errors import printable
from ..data.base import KIND_NAMES, MULTI_LABEL, REGRESSION, TOKEN_CLASSIFICATION
from ..facets.coverage import WORD_SOURCES
from ..files.messages import count, flag, format_table
from .report import Summary

_MOST_LABELS = 30  # so that a report fits on a screen or two
_LONGEST_WORD, _LONGEST_VALUE = 40, 100
_PROBLEM_NOTES = {MULTI_LABEL: ", multi-label", REGRESSION: ", regression"}
_SCHEME_NOTES = {None: "", "plain": ", plain tags", "IOB2": ", IOB2 spans"}


def inspection_text(report: Summary) -> str:
    sections = []
    embeddings = report["facets"]
    if report["data"]:
        sections += [_data(report["data"]), _labels(report["data"]), _overlap(report["data"])]
    if report["model"]:
        sections.append(_model(report["model"]))
        embeddings = [report["model"], *embeddings]
    sections += map(_facet, report["facets"])
    sections += [_coverage(embeddings), _neighbours(report, embeddings)]
    paragraphs = ["\n".join(map(printable, lines)) for lines in sections]
    return "\n\n".join(filter(None, paragraphs))


def _table(rows: Iterable[Sequence[str]], left: int = 1) -> list[str]:
    return format_table(rows, left=left, indent=2).splitlines()


def _data(data: Summary) -> Iterator[str]:
    problem = _PROBLEM_NOTES.get(data["problem_type"], "")
    scheme = _SCHEME_NOTES.get(data["scheme"], f", {data['scheme']} spans read as IOB2")
    yield f"Data {data['name']}: {KIND_NAMES[data['kind']]}{problem}{scheme}"

    numbers = ("examples", "tokens", "longest", "repeated", "conflicting")
    rows = [["split", "format", *numbers]]
    readings: dict[str, list[str]] = {}
    for name, split in data["splits"].items():
        cells = [f"{split[number]:,}" for number in numbers]
        rows.append([name, split["format"], *cells])
        columns = sorted(split["columns"].items(), reverse=True)
        flags = [f"{flag(option)} {column}" for option, column in columns]
        if flags:
            readings.setdefault(" ".join(flags), []).append(name)
    yield from _table(rows, left=2)
    for reading, names in readings.items():
        which = f" ({', '.join(names)})" if len(readings) > 1 else ""
        yield f"  Read as with {reading}{which}"


def _labels(data: Summary) -> Iterator[str]:
    splits = data["splits"]
    if data["problem_type"] == REGRESSION:
        yield "The values to predict"
        yield from _by_split(splits, "values", ".4g")
        return
    key = "labels"
    noun = "tag" if data["problem_type"] == TOKEN_CLASSIFICATION else "label"
    if any(split["spans"] for split in splits.values()):
        key, noun = "spans", "span type"
    totals = sum((Counter(split[key]) for split in splits.values()), Counter[str]())
    yield count(len(totals), noun)
    yield from _by_split(splits, key, ",", list(dict(totals.most_common(_MOST_LABELS))))
    if len(totals) > _MOST_LABELS:
        yield f"  and {len(totals) - _MOST_LABELS:,} rarer ones, which --json lists"
    if data["problem_type"] == MULTI_LABEL:
        yield from ("", "Examples by their number of labels")
        yield from _by_split(splits, "labels_per_example", ",")


def _by_split(splits: Summary, key: str, number_format: str, names: Sequence[str] = ()) -> list[str]:
    """A column for each split, and a row for each of the numbers under `key`, or for those that are named."""
    columns = [Counter(split[key]) for split in splits.values()]
    rows = [["", *splits]]
    for name in names or columns[0]:
        rows.append([name, *(format(column[name], number_format) for column in columns)])
    return _table(rows)


def _overlap(data: Summary) -> Iterator[str]:
    if data["overlap"]:
        yield "Overlap"
    for overlap in data["overlap"]:
        split, examples = overlap["split"], overlap["examples"]
        share = examples / data["splits"][split]["examples"]
        yield f"  {split}: {count(examples, 'example')} ({share:.1%}) also in {overlap['also_in']}"


def _model(model: Summary) -> Iterator[str]:
    problem = _PROBLEM_NOTES.get(model["problem_type"], "")
    state = "collapsed" if model["collapsed"] else "not collapsed"
    yield f"Model {model['name']}: {model['architecture']}{problem}, {state}"

    method = f"prism, projection {model['projection']}" if model["method"] == "prism" else model["method"]
    rows = [["method", method], ["vocabulary", count(model["vocab_size"], "word")]]
    labels = model["labels"]
    title = count(len(labels), "label")
    if model["thresholds"]:
        title += ", with thresholds"
        labels = list(map("{} {:.2f}".format, labels, model["thresholds"]))
    if len(labels) > _MOST_LABELS:
        labels = [*labels[:_MOST_LABELS], "..."]
    if labels and model["problem_type"] != REGRESSION:
        rows.append([title, ", ".join(labels)])
    for facet in model["facets"]:
        about = "{name}, {dim} wide".format_map(facet)
        if isinstance(facet.get("weight"), int | float):
            about += f", weight {facet['weight']:.3f}"
        rows.append(["facet", about])
    yield from _table(rows, left=2)


def _facet(facet: Summary) -> Iterator[str]:
    pieces = " and pieces for others" if facet["subword"] else ""
    yield f"Facet {facet['name']}: {count(facet['words'], 'word')}{pieces}, {facet['dim']} wide"
    rows = [[key, str(value)[:_LONGEST_VALUE]] for key, value in facet["origin"].items()]
    yield from _table(rows, left=2)


def _coverage(embeddings: Sequence[Summary]) -> Iterator[str]:
    rows, notes = [], []
    for each in embeddings:
        coverage = each["coverage"]
        if coverage is None:
            continue
        shares = [f"{coverage[source]:.1%}" for source in WORD_SOURCES]
        rows.append([each["name"], *shares])
        missing = [f"{word[:_LONGEST_WORD]} ({times:,})" for word, times in coverage["commonest_missing"].items()]
        if missing:
            notes.append(f"  Missing from {each['name']}: {', '.join(missing)}")
    if rows:
        yield "Coverage of the tokens"
        yield from _table([["", *WORD_SOURCES], *rows])
        yield from notes


def _neighbours(report: Summary, embeddings: Sequence[Summary]) -> Iterator[str]:
    rows = []
    for each in embeddings:
        held = [(f"its facet {facet['name']}", facet) for facet in each.get("facets", ())]
        for name, searched in [(each["name"], each), *held]:
            if searched.get("neighbours") is not None:
                found = ", ".join(f"{word} {cosine:.2f}" for word, cosine in searched["neighbours"].items())
                rows.append([name, found or "(no vector for this word)"])
    if not rows:
        return
    yield f"Neighbours of {report['word']}, with their cosines"
    yield from _table(rows, left=2)
    if not report["facets"] and report["model"]["collapsed"]:
        yield "  A collapsed model does not keep its facets apart. Name them in --facets to see their neighbours too."
