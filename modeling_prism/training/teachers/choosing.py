"""From `--teacher` to a teacher: which model `auto` stands for, and how a bare encoder is fitted."""

import os

from datasets import Dataset

from ...core.errors import InputError
from ...core.task_kind import TaskKind
from ...files.hub import fetch_folder
from ...files.workspace import read_json
from ..defaults import Language, language_of
from .fine_tuning import FineTunedTeacher
from .frozen import FrozenTeacher
from .ready import PrismTeacher, TransformerTeacher
from .teacher import Teacher

AUTO = "auto"
ENCODERS = {
    Language.ENGLISH: "FacebookAI/roberta-base",
    Language.OTHER: "FacebookAI/xlm-roberta-base",
    Language.UNSPACED: "google-bert/bert-base-multilingual-cased",  # its pieces don't depend on where words are cut
}
SENTENCE_ENCODERS = {
    Language.ENGLISH: "sentence-transformers/all-MiniLM-L12-v2",
    Language.OTHER: "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    Language.UNSPACED: "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
# Below either, a fine-tuned encoder varies much from seed to seed, and a frozen sentence encoder is the safer teacher.
FEW_EXAMPLES, FEW_A_CLASS = 500, 150
_HEADS = {"ForTokenClassification": True, "ForSequenceClassification": False}  # whether it scores each word


def is_auto(teacher: str | os.PathLike[str]) -> bool:
    """The word, unless it is a model's folder. An output folder or a path object of that name is not the word."""
    return teacher == AUTO and not os.path.isfile(os.path.join(AUTO, "config.json"))  # noqa: PTH113, PTH118


def is_few_shot(kind: TaskKind, train: Dataset) -> bool:
    return not kind.per_word and len(train) < max(FEW_EXAMPLES, FEW_A_CLASS * len(kind.labels))


def choose_encoder(kind: TaskKind, train: Dataset) -> str:
    choices = SENTENCE_ENCODERS if is_few_shot(kind, train) else ENCODERS
    return choices[language_of(train)]


def ready_teacher(source: str | os.PathLike[str]) -> Teacher | None:
    """None for a model without a head, which has to be fitted first."""
    config = read_json(fetch_folder(source, patterns=["config.json"]) / "config.json")
    if not isinstance(config, dict):
        raise InputError(f"The teacher {source} has no readable config.json. Give a transformers model, or auto.")
    if config.get("model_type") == "prism":
        return PrismTeacher(source)
    saved_as = str(config.get("architectures"))
    for head, per_word in _HEADS.items():
        if head in saved_as:
            return TransformerTeacher.load(source, per_word=per_word)
    return None


def unfitted_teacher(source: str | os.PathLike[str], kind: TaskKind, train: Dataset) -> Teacher:
    is_sentence_encoder = (fetch_folder(source, patterns=["config.json", "modules.json"]) / "modules.json").is_file()
    if is_sentence_encoder and is_few_shot(kind, train):
        return FrozenTeacher(source, kind, train)
    return FineTunedTeacher(source, kind, train)
