"""Cards for models and facets, from the templates beside this file and the record in `config.provenance`."""

import html
import json
import math
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from huggingface_hub import EvalResult, ModelCardData

from ..core.decoding import is_span_scheme, split_tag
from ..facets.facet import Facet
from ..files.folders import folder_size
from ..files.messages import quiet_transformers
from ..files.saving import CARD_FILE, CARD_TAG

MODEL_TAGS, FACET_TAGS = (CARD_TAG, "meta-embeddings"), (CARD_TAG, "embeddings")
NAME_LINE = re.compile(r'^name = ".*"  # a folder or a Hub id$', re.MULTILINE)  # a push puts the Hub id there

_PIPELINES = {
    "PrismForTokenClassification": "token-classification",
    "PrismForSequenceClassification": "text-classification",
}
_LANGUAGES = {"en": "English", "de": "German", "es": "Spanish", "zh": "Chinese", "ja": "Japanese"}
_PERMISSIVE = re.compile(  # licences that ask for no more than credit
    r"mit(-0)?|apache([- ]?2\.0)?|bsd([- ][23]-clause)?|isc|unlicense|pddl|public domain|cc0(-1\.0)?|cc[- ]by[- ]\d\.\d"
)
_MARKUP = re.compile(r"[\\`*\[\]|~#!$]|(?<![^\W_])_|_(?![^\W_])")
_THIS_MODEL = "this model"
_PATH_FLAGS = ("_file", "_dir", "_path", "facets", "teacher", "classes", "dataset_name", "deepspeed", "_config")
_SWITCHES = ("no_collapse", "lowercase")  # take no value; TrainingArguments' flags take True or False

# A card is public, so its example never comes from the training data. Each row is a language, words of the labels
# that the example suits, and the example. The first row that fits is used.
_TAGGER_EXAMPLES = (
    ("en", "email phone", "Write to Ana Berg at ana.berg@example.com, or call 202-555-0142."),
    ("en", "disease chemical drug", "Aspirin did not relieve the patient's migraine."),
    ("en", "noun nn", "The committee approved the new budget on Monday."),
    ("en", "per person loc location org", "Ana Berg flew to Oslo for Siemens."),
    ("de", "per loc org noun", "Anna Berg flog für Siemens nach Oslo."),
    ("es", "per loc org noun", "Ana García voló a Oslo para Telefónica."),
    ("zh", "per loc org noun", "王明飞往北京。"),
)
_CLASSIFIER_EXAMPLES = (
    ("en", "positive negative pos neg stars rating", "Sales rose, and the customers were very pleased."),
    ("en", "joy anger sadness", "I can't believe they cancelled it again!"),
    ("en", "spam", "You have won a prize. Reply now to claim it."),
)
_PAIR_EXAMPLE = ["A dog runs on the beach.", "An animal is outside."]


class _ScoreRow(NamedTuple):
    split: str
    data: str
    model: str
    metrics: dict[str, float]


def save_model(model: Any, tokenizer: Any, folder: Path, *, name: str) -> None:
    """Save the model, its tokenizer, its code and its card, whose snippets load it as `name`."""
    with quiet_transformers():
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    write_model_card(folder, model.config.to_dict(), name=name, size=folder_size(folder))


def write_model_card(folder: Path, config: Mapping[str, Any], *, name: str, size: int, onnx: bool = False) -> None:
    """Write the card of a model with this configuration. `size` is in bytes."""
    head = next(iter(config.get("architectures") or ()), "")
    pipeline = _PIPELINES.get(head, "feature-extraction")
    record = config.get("provenance") or {}
    labels = list(config["id2label"].values()) if head in _PIPELINES else []
    if pipeline == "token-classification":
        kind = "spans" if is_span_scheme(labels) else "tags"
    elif pipeline == "text-classification":
        kind = config.get("problem_type") or "single_label_classification"
    else:
        kind = "base"
    if kind == "spans":
        labels = sorted({split_tag(label)[1] for label in labels} - {""})

    scores = _score_rows(record)
    results = [] if record.get("scored_before_shrinking") else _eval_results(scores, pipeline, record)
    metadata = ModelCardData(
        language=record.get("language"),
        library_name="onnx" if onnx else "transformers",
        pipeline_tag=pipeline,
        tags=list(MODEL_TAGS),
        datasets=[record["hub_id"]] if record.get("hub_id") else None,
        model_name=name.rpartition("/")[2] if results else None,
        eval_results=results or None,
    )
    language = record.get("language", "en")  # a model trained from Python has no record
    example = example_input(labels, per_word=kind in ("spans", "tags"), pair=config["text_pair"], language=language)
    values = {"config": config, "facets": config["facets"], "record": record, "scores": scores, "labels": labels}
    values |= {"kind": kind, "pipeline": pipeline, "example": example, "size": size, "onnx": onnx}
    _write_card(folder, metadata, render("model.md.jinja", name=name, **values))


def write_facet_card(
    folder: Path, facet: Facet, *, name: str, size: int, commands: Sequence[str] = (), form: str = "facet"
) -> None:
    """Write the card of a facet, saved as ours or in the `form` "word2vec" or "sentence-transformers"."""
    library = {"facet": "word-prisms", "word2vec": "gensim"}.get(form, form)
    metadata = ModelCardData(library_name=library, pipeline_tag="feature-extraction", tags=list(FACET_TAGS))
    values = {"facet": facet, "facets": facet.origin.get("facets", []), "form": form, "commands": commands}
    _write_card(folder, metadata, render("facet.md.jinja", name=name, size=size, **values))


def _write_card(folder: Path, metadata: ModelCardData, body: str) -> None:
    card = f"---\n{metadata.to_yaml()}\n---\n\n{body}"
    (folder / CARD_FILE).write_text(card, encoding="utf-8", errors="replace")


def render(template: str, **values: Any) -> str:
    """Fill one of the templates."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"text": _as_text, "fenced": _fenced, "name_line": name_line, "sources": _sources}
    environment.filters["literal"] = lambda value: json.dumps(value, ensure_ascii=False)
    environment.tests["permissive"] = _is_permissive
    return environment.get_template(template).render(languages=_LANGUAGES, **values).strip() + "\n"


def name_line(name: str) -> str:
    return f"name = {json.dumps(name)}  # a folder or a Hub id"


def _as_text(value: object) -> str:
    """Escape a user's label or name, so that Markdown shows it and does nothing else."""
    line = " ".join(str(value).split())
    return html.escape(_MARKUP.sub(r"\\\g<0>", line), quote=False)


def _fenced(commands: Sequence[str]) -> str:
    body = "\n".join(commands)
    longest_run = max(map(len, re.findall("`*", body)))
    fence = "`" * max(3, longest_run + 1)  # so that nothing in a command can close it
    return f"{fence}sh\n{body}\n{fence}"


def _sources(facets: Sequence[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """The facets, and those that they were made from."""
    for facet in facets:
        yield facet
        yield from _sources(facet["origin"].get("facets", ()))


def _is_permissive(licences: object) -> bool:
    return all(_PERMISSIVE.fullmatch(licence.strip()) for licence in str(licences).lower().split(","))


def example_input(labels: Sequence[str], *, per_word: bool, pair: bool | None, language: str | None) -> str | list[str]:
    """Choose a text, or a pair of texts, that suits a model with these labels."""
    placeholder = f"Put your {_LANGUAGES.get(language or '', 'own')} text here."
    if pair:
        return _PAIR_EXAMPLE if language == "en" else [placeholder, "Put the second text here."]
    label_words = [re.findall(r"[^\W\d_]+", label.lower()) for label in labels]
    all_words = {word for words in label_words for word in words}
    for code, keywords, text in _TAGGER_EXAMPLES if per_word else _CLASSIFIER_EXAMPLES:
        if code == language and all_words.intersection(keywords.split()):
            return text
    topics = [" ".join(words) for words in label_words if len("".join(words)) > 3 and words != ["label"]]
    if topics and language == "en" and not per_word:
        return f"I have a question about {topics[0]}."
    return placeholder


def _score_rows(record: Mapping[str, Any]) -> list[_ScoreRow]:
    """For each split, the model's scores, and then its teacher's and the baselines'."""
    models: list[dict[str, Any]] = [{"name": _THIS_MODEL, "metrics": record.get("metrics")}]
    if not record.get("scored_on"):  # an export was scored again, on data that the others were not
        models.append({**record.get("teacher", {}), "name": "its teacher"})
        models += [*record.get("other_baselines", ()), record.get("baseline") or {}]
    rows = []
    for split, prefix in (("validation", "eval_"), ("test", "test_")):
        for model in models:
            metrics = model.get("metrics") or {}
            own = {key.removeprefix(prefix): value for key, value in metrics.items() if key.startswith(prefix)}
            if own:
                rows.append(_ScoreRow(split, _data_name(record, split), str(model["name"]), own))
    return rows


def _data_name(record: Mapping[str, Any], split: str) -> str:
    """Name the data of one split. `files` and `scored_files` name no file for a task or a Hub data set."""
    if record.get("scored_on"):
        return str((record.get("scored_files") or {}).get(split, record["scored_on"]))
    if "files" not in record:  # in the oldest saved models
        return f"the {split} data for {record['data']}"
    if not any(record["files"].values()):
        return str(record["data"])
    return str(record["files"].get(split) or f"held out of {record['data']}")


def _eval_results(rows: Sequence[_ScoreRow], pipeline: str, record: Mapping[str, Any]) -> list[EvalResult]:
    """The model's own scores, as the Hub indexes them."""
    results = []
    for row in rows:
        if row.model != _THIS_MODEL:
            continue
        hub_id = record.get("hub_id") if row.data == record.get("data") else None
        data_id = hub_id or re.sub(r"[^\w.-]+", "-", row.data, flags=re.ASCII)
        results += [
            EvalResult(pipeline, data_id, row.data, metric, float(value), dataset_split=row.split)
            for metric, value in row.metrics.items()
            if math.isfinite(value)
        ]
    return results


def command_line(command: str, *positional: Any, **flags: Any) -> str:
    """Write the command that was run, without the paths of the computer that it ran on."""
    words = ["prism", *command.split(), *map(without_folders, positional)]
    for name, value in flags.items():
        flag = f"--{name.replace('_', '-')}"
        if name in _SWITCHES:
            if value:
                words.append(flag)
        elif value is not None or name == "facet_norm":  # whose None is not its default
            words.append(flag)
            for each in value if isinstance(value, list | tuple) else [value]:
                is_path = name.endswith(_PATH_FLAGS) or isinstance(each, Path)
                words.append(without_folders(each) if is_path else _flag_value(each))
    return shlex.join(words)


def _flag_value(value: Any) -> str:
    if isinstance(value, dict):
        return json.dumps(value)
    return str(value.value if isinstance(value, Enum) else value)


def without_folders(value: Any) -> str:
    """A local path's last part. A Hub id stays whole, and so do the options after a facet's source."""
    if isinstance(value, Facet):
        return str(value.origin.get("source", value.name))
    text = _flag_value(value)
    scheme = "spacy:" if text.startswith("spacy:") else ""
    commas = [place for place, character in enumerate(text) if character == "," and place > 0]
    for end in [len(text), *reversed(commas)]:  # the longest part that exists, since a path may hold a comma too
        path = os.path.expanduser(text[len(scheme) : end])  # noqa: PTH111 - unlike Path's methods, these never raise
        if os.path.exists(path):  # noqa: PTH110
            return scheme + Path(os.path.abspath(path)).name + text[end:]  # noqa: PTH100 - keeps a link's own name
    return Path(text).name if isinstance(value, os.PathLike) or Path(text).is_absolute() else text
