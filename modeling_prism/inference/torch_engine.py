"""Loading a saved model, and running it in torch for `Predictor`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from ..core.errors import InputError
from ..core.layers import WordBatch
from ..core.tokenization_word_prism import lookup_of
from ..files.loading import SavedModel, fetch_model
from ..files.messages import quiet_transformers
from ..files.saving import finish_save
from ..model.models import (
    PrismForSequenceClassification,
    PrismForTokenClassification,
    PrismModel,
    PrismPreTrainedModel,
    raw_scores,
)
from ..model.tokenizer import PrismTokenizer, check_tokenizer
from ..tasks import TaskSpec
from .engine import Engine, spec_from_config

HeadModel = PrismForTokenClassification | PrismForSequenceClassification
_CLASSES = {each.__name__: each for each in (PrismModel, PrismForTokenClassification, PrismForSequenceClassification)}
_IMPORTING_PROCESS = os.getpid()


def load_model(source: str | os.PathLike[str]) -> tuple[PrismPreTrainedModel, PrismTokenizer]:
    """A saved model, with the head that it was saved with, and its tokenizer."""
    return load_folder(fetch_model(source), os.fspath(source))


def load_folder(folder: Path, source: str) -> tuple[PrismPreTrainedModel, PrismTokenizer]:
    """The same from a local folder, which messages call `source`."""
    finish_save(folder)
    saved = SavedModel({path.name: path.read_bytes() for path in folder.glob("config.json")}, source)
    with quiet_transformers():
        try:
            model_class = _CLASSES.get(saved.class_name, PrismModel)
            model, report = model_class.from_pretrained(folder, output_loading_info=True)
            tokenizer = PrismTokenizer.from_pretrained(folder)
        except InputError as error:  # the folder may be a temporary copy
            raise InputError(str(error).replace(str(folder), source)) from None
        except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
            raise InputError(f"{source} cannot be loaded ({error}). Download or save it again.") from error
    if missing := report["missing_keys"]:
        raise InputError(f"{source} lacks the weights {min(missing)}. Download or save it again.")
    check_tokenizer(tokenizer, model.get_input_embeddings().piece_sizes, model.config.vocab_size)
    model.name_or_path = model.config.name_or_path = str(source)
    return model, tokenizer


def with_head(model: PrismPreTrainedModel) -> HeadModel:
    if not isinstance(model, HeadModel):
        raise InputError(
            f"{model.name_or_path} has no tagging or classification head. Train one: prism train --model-name-or-path"
        )
    return model


def task_spec(model: HeadModel, tokenizer: PrismTokenizer) -> TaskSpec:
    def weight(name: str, *shape: int) -> np.ndarray:
        return model.get_parameter(name).detach().float().cpu().numpy()

    is_tagger = isinstance(model, PrismForTokenClassification)
    return spec_from_config(model.config.to_dict(), is_tagger, tokenizer.token_pattern, weight)


class TorchEngine(Engine):
    name = "torch"

    def __init__(self, model: PrismPreTrainedModel, tokenizer: PrismTokenizer, *, threads: int | None = None) -> None:
        self._model, self._lookup, self._threads = with_head(model).eval(), lookup_of(tokenizer), threads
        super().__init__(task_spec(self._model, tokenizer))

    @torch.inference_mode()
    def scores(self, words: list[str], index: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        entries = self._lookup(words).values()
        columns = (
            np.fromiter((number for number, _ in entries), dtype=np.int64),
            np.fromiter(chain.from_iterable(bag for _, bag in entries), dtype=np.int64),
            np.fromiter((len(bag) for _, bag in entries), dtype=np.int64),
        )
        batch = WordBatch(*(torch.from_numpy(array).to(self._model.device) for array in (*columns, index, lengths)))
        # A forked process has OpenMP's record of its parent's threads, but not the threads, and would wait for them.
        with _torch_threads(self._threads if os.getpid() == _IMPORTING_PROCESS else 1):
            return raw_scores(self._model, batch).float().cpu().numpy()


@contextmanager
def _torch_threads(count: int | None) -> Iterator[None]:
    usual = torch.get_num_threads()
    if count is None or count == usual:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(usual)
