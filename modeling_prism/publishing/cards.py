"""Model cards, from the templates in model_cards/."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import yaml
from huggingface_hub import ModelCardData, RepoCard

from ..core.errors import InputError
from ..core.spans import is_span_scheme
from ..data.examples import MULTI_LABEL, REGRESSION
from ..facets.facet import Facet
from ..files.hub import card_metadata
from ..files.names import CARD_FILE, CARD_TAG
from .card_scores import eval_results, score_rows

_HERE = Path(__file__).parent
_TEMPLATES = [_HERE / "templates", _HERE.parents[1] / "model_cards" / "templates"]  # in the wheel, and in a checkout
_PIPELINES = {
    "PrismForTokenClassification": "token-classification",
    "PrismForSequenceClassification": "text-classification",
}
_MODEL_TAGS, _FACET_TAGS = (CARD_TAG, "meta-embeddings"), (CARD_TAG, "embeddings")
_BINDING_LICENCE = re.compile(r"(?i)\b(sa|nc|nd|[al]?gpl|gfdl)")  # share-alike, non-commercial, no derivatives
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#!$]|(?<![^\W_])_|_(?![^\W_])")
_NAME_LINE = re.compile(r'^name = ".*"  # a folder or a Hub id$', re.MULTILINE)


def _text(value: object) -> str:
    """A user's label or name, as Markdown that shows it and does nothing else."""
    line = " ".join(str(value).split())
    return _MARKUP.sub(lambda match: {"<": "&lt;", ">": "&gt;", "&": "&amp;"}.get(match[0], f"\\{match[0]}"), line)


def _fenced(commands: Sequence[str]) -> str:
    body = "\n".join(commands)
    longest_run = max(map(len, re.findall("`*", body)))
    fence = "`" * max(3, longest_run + 1)  # so that nothing in a command can close it
    return f"{fence}sh\n{body}\n{fence}"


def _name_line(name: str) -> str:
    return f"name = {json.dumps(name)}  # a folder or a Hub id"


def card_for_hub(card: str, repo_id: str, *, earlier: str, earlier_data: str | None, tags: Sequence[str]) -> str:
    """The card with its snippet loading `repo_id`, these tags, and what people added to the earlier card's metadata.

    `earlier_data` is the data set that we named on the earlier card. It and our tags describe the earlier model.
    """
    card = _NAME_LINE.sub(lambda _: _name_line(repo_id), card)
    if not (earlier or tags):
        return card
    try:
        new = RepoCard(card)
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"The metadata in {CARD_FILE} is not valid YAML ({error}). Correct it.") from error
    old = card_metadata(earlier)
    old_tags = [tag for tag in _as_list(old.pop("tags", None)) if tag not in (*_MODEL_TAGS, *_FACET_TAGS)]
    old_datasets = [name for name in _as_list(old.pop("datasets", None)) if name != earlier_data]
    for key, value in old.items():
        if key != "model-index" and new.data.get(key) is None:
            new.data[key] = value
    for key, added in (("tags", [*old_tags, *tags]), ("datasets", old_datasets)):
        new.data[key] = list(dict.fromkeys(map(str, [*_as_list(new.data.get(key)), *added]))) or None
    return new.content


def _as_list(value: Any) -> list[Any]:
    """The Hub takes one name in place of a list of them."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _sources(facets: Sequence[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """The facets, and those that they were made from."""
    for facet in facets:
        yield facet
        yield from _sources(facet["origin"].get("facets", ()))


def _write(folder: Path, template: str, metadata: ModelCardData, *, name: str, **values: Any) -> None:
    licences = {each["name"]: str(each["origin"].get("license") or "") for each in _sources(values["facets"])}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"text": _text, "fenced": _fenced}
    body = environment.get_template(template).render(
        title=name.rpartition("/")[2],
        name_line=_name_line(name),
        binding={facet: terms for facet, terms in licences.items() if _BINDING_LICENCE.search(terms)},
        **values,
    )
    card = f"---\n{metadata.to_yaml()}\n---\n\n{body.strip()}\n"
    (folder / CARD_FILE).write_text(card, encoding="utf-8", errors="replace")


def write_model_card(folder: Path, config: Mapping[str, Any], *, name: str, size: int, onnx: bool = False) -> None:
    """The card of a model with this configuration. `size` is in bytes."""
    head = next(iter(config.get("architectures") or ()), "")
    pipeline = _PIPELINES.get(head, "feature-extraction")
    record = config.get("provenance") or {}
    scores = score_rows(record)
    results = [] if record.get("scored_before_shrinking") else eval_results(scores, pipeline, record)
    metadata = ModelCardData(
        library_name="onnx" if onnx else "transformers",
        pipeline_tag=pipeline,
        tags=list(_MODEL_TAGS),
        datasets=[record["hub_id"]] if record.get("hub_id") else None,
        model_name=name.rpartition("/")[2] if results else None,
        eval_results=results or None,
    )
    problem_type = config.get("problem_type") if pipeline == "text-classification" else None
    has_labels = head in _PIPELINES and problem_type != REGRESSION
    labels = list((config.get("id2label") or {}).values()) if has_labels else []
    _write(
        folder,
        "model.md.jinja",
        metadata,
        name=name,
        size=size,
        onnx=onnx,
        config=config,
        facets=config["facets"],
        record=record,
        scores=scores,
        labels=labels,
        pipeline=pipeline,
        spans=pipeline == "token-classification" and is_span_scheme(labels),
        multi_label=problem_type == MULTI_LABEL,
        regression=problem_type == REGRESSION,
    )


def write_facet_card(
    folder: Path, facet: Facet, *, name: str, size: int, commands: Sequence[str] = (), form: str = "facet"
) -> None:
    """The card of a facet, saved as ours or in the `form` "word2vec" or "sentence-transformers"."""
    library = {"facet": "word-prisms", "word2vec": "gensim"}.get(form, form)
    metadata = ModelCardData(library_name=library, pipeline_tag="feature-extraction", tags=list(_FACET_TAGS))
    details = {key: value for key, value in facet.origin.items() if key != "facets"}
    values = {"facet": facet, "facets": facet.origin.get("facets", []), "details": details, "form": form}
    _write(folder, "facet.md.jinja", metadata, name=name, size=size, commands=commands, **values)
