"""Model cards, from the templates in model_cards/."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import yaml
from huggingface_hub import RepoCard

from ..core.errors import InputError
from ..core.spans import is_span_scheme
from ..facets.facet import Facet
from ..files.names import CARD_FILE

_HERE = Path(__file__).parent
_TEMPLATES = [_HERE / "templates", _HERE.parents[1] / "model_cards" / "templates"]  # in the wheel, and in a checkout
_SPLITS = {"eval": "validation", "test": "test"}
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#!$]|(?<![^\W_])_|_(?![^\W_])")
_NAME_LINE = re.compile(r'^name = ".*"  # a folder or a Hub id$', re.MULTILINE)


def _text(value: object) -> str:
    """A user's label or name, as Markdown that shows it and does nothing else."""
    line = " ".join(str(value).split())
    return _MARKUP.sub(lambda match: {"<": "&lt;", ">": "&gt;", "&": "&amp;"}.get(match[0], f"\\{match[0]}"), line)


def _fenced(commands: Sequence[str]) -> str:
    body = "\n".join(commands)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", body)))
    return f"{fence}sh\n{body}\n{fence}"


def _name_line(name: str) -> str:
    return f"name = {json.dumps(name)}  # a folder or a Hub id"


def card_for_hub(card: str, repo_id: str, *, earlier: str, tags: Sequence[str]) -> str:
    """The card with its snippet loading `repo_id`, these tags, and what people added to the earlier card's metadata."""
    card = _NAME_LINE.sub(lambda _: _name_line(repo_id), card)
    if not (earlier or tags):
        return card
    try:
        new, old = RepoCard(card), RepoCard(earlier).data.to_dict() if earlier.startswith("---") else {}
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"The metadata of the card of {repo_id} is not valid YAML ({error}). Correct it.") from error
    for key in old.keys() - new.data.to_dict().keys() - {"model-index", "datasets"}:
        new.data[key] = old[key]
    new.data["tags"] = list(dict.fromkeys([*new.data.get("tags", ()), *tags]))
    return new.content


def _sources(facets: Sequence[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """The facets, and those that they were made from."""
    for facet in facets:
        yield facet
        yield from _sources(facet["origin"].get("facets", ()))


def _write(folder: Path, template: str, metadata: dict[str, Any], *, name: str, **values: Any) -> None:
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
        binding={key: terms for key, terms in licences.items() if re.search(r"(?i)\b(sa|nc|nd|[al]?gpl|gfdl)", terms)},
        **values,
    )
    header = yaml.safe_dump(metadata, sort_keys=False, width=1 << 20)
    (folder / CARD_FILE).write_text(f"---\n{header}---\n\n{body.strip()}\n", encoding="utf-8", errors="replace")


def write_model_card(folder: Path, config: Mapping[str, Any], *, name: str, size: int, onnx: bool = False) -> None:
    """The card of a model with this configuration. `size` is in bytes."""
    head = next(iter(config.get("architectures") or ()), "")
    task = {"PrismForTokenClassification": "token", "PrismForSequenceClassification": "text"}.get(head)
    pipeline = f"{task}-classification" if task else "feature-extraction"
    record = config.get("provenance") or {}
    scores: dict[str, dict[str, float]] = {}
    for key, value in record.get("metrics", {}).items():
        prefix, _, metric = key.partition("_")
        scores.setdefault(_SPLITS[prefix], {})[metric] = float(value)

    metadata: dict[str, Any] = {"library_name": "onnx" if onnx else "transformers", "pipeline_tag": pipeline}
    metadata["tags"] = ["word-prisms", "meta-embeddings"]
    if record.get("hub_id"):
        metadata["datasets"] = [record["hub_id"]]
    if scores and not record.get("scored_before_shrinking"):
        data = record.get("scored_on") or record["data"]
        results = [
            {
                "task": {"type": pipeline},
                "dataset": {
                    "name": data,
                    "type": (data == record.get("data") and record.get("hub_id"))
                    or re.sub(r"[^\w.-]+", "-", data, flags=re.ASCII),
                    "split": split,
                },
                "metrics": [{"type": metric, "value": value} for metric, value in values.items()],
            }
            for split, values in scores.items()
        ]
        metadata["model-index"] = [{"name": name.rpartition("/")[2], "results": results}]
    labels = list((config.get("id2label") or {}).values()) if task else []
    values = {"config": config, "facets": config["facets"], "record": record, "scores": scores, "labels": labels}
    values |= {"pipeline": pipeline, "spans": task == "token" and is_span_scheme(labels), "size": size, "onnx": onnx}
    _write(folder, "model.md.jinja", metadata, name=name, **values)


def write_facet_card(
    folder: Path, facet: Facet, *, name: str, size: int, commands: Sequence[str] = (), form: str = "facet"
) -> None:
    """The card of a facet, saved as ours or in the `form` "word2vec" or "sentence-transformers"."""
    library = {"facet": "word-prisms", "word2vec": "gensim"}.get(form, form)
    metadata = {"library_name": library, "pipeline_tag": "feature-extraction", "tags": ["word-prisms", "embeddings"]}
    details = {key: value for key, value in facet.origin.items() if key != "facets"}
    values = {"facet": facet, "facets": facet.origin.get("facets", []), "details": details, "form": form}
    _write(folder, "facet.md.jinja", metadata, name=name, size=size, commands=commands, **values)
