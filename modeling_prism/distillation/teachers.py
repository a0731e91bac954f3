"""The kinds of teacher, and which of them `--teacher` stands for."""

import io
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from datasets import Dataset
from torch import Tensor
from torch.nn.functional import normalize, one_hot
from transformers.trainer_pt_utils import LengthGroupedSampler

from ..core.errors import InputError
from ..core.layers import IGNORED_LABEL
from ..data.base import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TOKEN_CLASSIFICATION
from ..data.language import Language
from ..data.splits import example_keys
from ..evaluation.scoring import gold_labels
from ..files.folders import read_json, replacing
from ..files.loading import fetch_folder
from ..files.tables import chunks
from ..inference.torch_engine import load_model, task_spec, with_head
from ..tasks import Task, task_for
from .encoder import Cache, Encoder, Text, Window, loading, mixed_precision, progress_bar, without_all_caps

Source = str | os.PathLike[str]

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
FEW_EXAMPLES, FEW_EXAMPLES_A_CLASS = 500, 150
_SMALL_PARAMETERS = 30_000_000  # in the layers: MiniLM has 11 to 21 million, and BERT-base 85


class Teacher(ABC):
    """A model that labels texts.

    Attributes:
        task: with the teacher's own labels.
        fitting: how it is fitted to the labelled data: "fine-tuned", "frozen", or None if it comes with a head.
        temperature: softens a classifier's probabilities (Hinton et al. 2015). A trained network is overconfident.
        is_slow: whether it has BERT's size and runs on a CPU.
    """

    task: Task
    fitting: str | None = None
    temperature = 2.0
    is_slow = False

    def fit(self, train: Dataset, raw_texts: Sequence[Text]) -> None:  # noqa: B027 - most come fitted
        """Learn from the labelled data, or load what an earlier run learned."""

    @abstractmethod
    def logits(self, texts: Sequence[Text], title: str | None = None) -> list[np.ndarray]:
        """Return each text's logits: (words, labels) from a tagger, and (labels,) otherwise."""


class TransformerTeacher(Teacher):
    """Any transformers tagger, classifier or regressor, used as it is."""

    def __init__(self, source: Source, output_dir: Path, device: torch.device, *, per_word: bool) -> None:
        self._load(source, device, per_word=per_word)
        if self.encoder.missing:
            lacking = self.encoder.missing[0]
            raise InputError(f"The teacher {source} lacks the weights {lacking}. Give a fine-tuned model.")
        config = self.encoder.model.config
        labels = [config.id2label[number] for number in range(config.num_labels)]
        problem_type = config.problem_type or (REGRESSION if len(labels) == 1 else SINGLE_LABEL)
        if problem_type == REGRESSION and len(labels) > 1:
            raise InputError(f"The teacher {source} predicts {len(labels)} numbers. Give a regressor of one.")
        self.task = task_for(TOKEN_CLASSIFICATION if per_word else problem_type, labels)
        self.cache = Cache(output_dir, self.encoder.model, self.encoder.settings())

    def _load(self, source: Source, device: torch.device, *, per_word: bool, **settings: Any) -> None:
        head = "Token" if per_word else "Sequence"
        self.encoder = Encoder(source, getattr(transformers, f"AutoModelFor{head}Classification"), device, **settings)
        self.is_slow = _is_slow(self.encoder.model)

    def _windows(self, texts: Sequence[Text]) -> list[Window]:
        return self.encoder.word_windows(texts) if self.task.per_word else self.encoder.text_windows(texts)

    def logits(self, texts: Sequence[Text], title: str | None = None) -> list[np.ndarray]:
        return self.cache.get("logits", texts, self._tag if self.task.per_word else self._classify, title)

    def _forward(self, inputs: dict[str, Any]) -> Any:
        return self.encoder.model(**inputs).logits

    def _classify(self, texts: Sequence[Text]) -> list[np.ndarray]:
        logits = np.zeros((len(texts), len(self.task.labels)), dtype=np.float32)
        for window, row in self.encoder.run(self._windows(texts), self._forward):
            logits[window.text] = row
        return list(logits)

    def _tag(self, texts: Sequence[Text]) -> list[np.ndarray]:
        """Return for each text the logits of each word's first piece."""
        labels = self.task.labels
        # A word that the tokenizer deletes, such as a zero-width space, is certainly O.
        deleted = np.zeros(len(labels), dtype=np.float32)
        deleted[labels.index("O") if "O" in labels else 0] = 10
        rows = [np.tile(deleted, (len(words), 1)) for words in texts]
        for window, output in self.encoder.run(self._windows(texts), self._forward):
            rows[window.text][list(window.first_pieces)] = output[list(window.first_pieces.values())]
        return rows


class FineTunedTeacher(TransformerTeacher):
    """A bare encoder, which is fine-tuned on the labelled data. Its seed is fixed, so it serves every `--seed`."""

    fitting = "fine-tuned"
    batch_size = 16
    encoder_rate, head_rate = 1e-4, 1e-3
    frozen_share = 1 / 3  # of the layers. The lowest change little, and frozen they need no backward pass
    usual_steps = 250  # about what an encoder needs to settle on a thousand examples. The epochs follow from it
    min_epochs, max_epochs = 2, 20
    max_cpu_steps = 2000
    save_steps = 100

    def __init__(self, source: Source, output_dir: Path, device: torch.device, task: Task, train: Dataset) -> None:
        settings: dict[str, Any] = {"id2label": dict(enumerate(task.labels))}
        if not task.per_word:
            settings["problem_type"] = task.problem_type
        torch.manual_seed(0)  # for the new head
        # Not with add_prefix_space: after a leading space, RoBERTa mistags a text's first word far more often.
        self._load(source, device, per_word=task.per_word, **settings)
        model = self.encoder.model
        prefix = f"{model.base_model_prefix}."
        if lacking := [name for name in self.encoder.missing if name.startswith(prefix) and ".pooler." not in name]:
            raise InputError(f"The teacher {source} lacks the weights {lacking[0]}. Give a pretrained encoder.")
        if self.encoder.tokenizer.pad_token is None or model.config.is_encoder_decoder:
            raise InputError(f"The teacher {source} is not an encoder such as BERT or RoBERTa. Give one, or auto.")
        self.task = task

        steps_an_epoch = math.ceil(len(train) / self.batch_size)
        epochs = min(max(round(self.usual_steps / steps_an_epoch), self.min_epochs), self.max_epochs)
        self._steps = epochs * steps_an_epoch
        if device.type == "cpu":
            self._steps = min(self._steps, self.max_cpu_steps)
        self.cache = Cache(output_dir, model, [*self.encoder.settings(), self._steps, train.to_dict()])

    def _windows(self, texts: Sequence[Text]) -> list[Window]:
        return super()._windows(list(map(without_all_caps, texts)) if self.task.per_word else texts)

    def fit(self, train: Dataset, raw_texts: Sequence[Text]) -> None:
        """Fine-tune on one device. `Trainer` would take a batch for each GPU or process, and so multiply the epochs."""
        model, tokenizer, steps = self.encoder.model, self.encoder.tokenizer, self._steps
        rows = self._rows(train)
        lengths = [len(row["input_ids"]) for row in rows]
        sampler = LengthGroupedSampler(self.batch_size, lengths=lengths, generator=torch.Generator().manual_seed(0))
        batches = chain.from_iterable(repeat(torch.utils.data.BatchSampler(sampler, self.batch_size, drop_last=False)))
        collator = "DataCollatorForTokenClassification" if self.task.per_word else "DataCollatorWithPadding"
        collate = getattr(transformers, collator)(tokenizer)
        optimizer = self._optimizer()
        schedule = transformers.get_linear_schedule_with_warmup(optimizer, math.ceil(steps / 10), steps)
        weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}

        with self.cache.writing() as folder:
            path, done = folder / "checkpoint.pt", 0
            if path.is_file():
                saved = torch.load(path, map_location="cpu", weights_only=True)
                model.load_state_dict(saved["weights"], strict=False)
                if "optimizer" not in saved:  # it has finished
                    return
                optimizer.load_state_dict(saved["optimizer"])
                schedule.load_state_dict(saved["schedule"])
                done = schedule.last_epoch

            model.train()
            with progress_bar("Fitting the teacher", total=steps, initial=done, unit="step") as bar:
                for step, batch in enumerate(islice(batches, done, steps), start=done + 1):
                    torch.manual_seed(step)  # so that a resumed run has the same dropout
                    inputs = collate([rows[row] for row in batch]).to(model.device)
                    with mixed_precision(model.device):
                        loss = model(**inputs).loss
                    loss.backward()
                    torch.nn.utils.clip_grad_norm_(weights.values(), max_norm=1.0)
                    optimizer.step()
                    schedule.step()
                    optimizer.zero_grad()
                    bar.update()
                    if step % self.save_steps == 0:
                        _save(path, weights=weights, optimizer=optimizer.state_dict(), schedule=schedule.state_dict())
            model.eval()
            _save(path, weights=weights)

    def _rows(self, train: Dataset) -> list[dict[str, Any]]:
        """Return the inputs and labels of each window of the training data."""
        targets = self.task.targets(gold_labels(train))
        rows = []
        for window in self._windows(example_keys(train)):
            labels = targets[window.text]
            if self.task.per_word:
                by_place = {place: labels[word] for word, place in window.first_pieces.items()}
                if not by_place:
                    continue  # its loss would be NaN
                labels = [by_place.get(place, IGNORED_LABEL) for place in range(window.length)]
            rows.append({**window.inputs, "labels": np.asarray(labels).tolist()})
        return rows

    def _optimizer(self) -> torch.optim.Optimizer:
        """Freeze the embeddings and the lowest layers, and return AdamW for the rest."""
        model = self.encoder.model
        model.get_input_embeddings().requires_grad_(False)
        getattr(model.base_model, "embeddings", torch.nn.Identity()).requires_grad_(False)
        lists = [module for module in model.base_model.modules() if isinstance(module, torch.nn.ModuleList)]
        layers = max(lists, key=len, default=torch.nn.ModuleList())
        layers[: int(self.frozen_share * len(layers))].requires_grad_(False)

        pretrained = set(model.base_model.parameters())
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        groups = [
            {"params": [weight for weight in trained if weight in pretrained], "lr": self.encoder_rate},
            {"params": [weight for weight in trained if weight not in pretrained], "lr": self.head_rate},
        ]
        return torch.optim.AdamW(groups, fused=True)


def _save(path: Path, **state: Any) -> None:
    buffer = io.BytesIO()  # given a file, torch reports a full disk as an internal error
    torch.save(state, buffer)
    with replacing(path) as file:
        file.write(buffer.getbuffer())


class SentenceEncoder:
    """A sentence-transformers model, run by that library, and so with its own pooling, layers, prompt and limit."""

    def __init__(self, source: Source, output_dir: Path, device: torch.device) -> None:
        from sentence_transformers import SentenceTransformer  # it takes seconds, and only this teacher needs it

        with loading(source) as name:
            model = self.model = SentenceTransformer(name, device=str(device)).float()
        tokenizer = getattr(model.tokenizer, "backend_tokenizer", model.tokenizer)
        config = getattr(model.transformers_model, "config", None)
        prompt = model.prompts.get(model.default_prompt_name or "")
        settings = [repr(model), repr(config), tokenizer.to_str(), prompt, model.max_seq_length, model.truncate_dim]
        self.cache = Cache(output_dir, model, settings)

    def vectors(self, texts: Sequence[str], title: str | None = None) -> np.ndarray:
        """Return (texts, width), each of length 1."""

        def encode(part: list[Text]) -> list[np.ndarray]:
            with mixed_precision(self.model.device):
                return list(self.model.encode([text for (text,) in part], normalize_embeddings=True))

        return np.stack(self.cache.get("vectors", [(text,) for text in texts], encode, title))


class FrozenTeacher(Teacher):
    """A sentence encoder under a linear head. With few labels, that beats fine-tuning."""

    fitting = "frozen"
    temperature = 1.0  # the penalty keeps it from being overconfident
    # The weight of half the head's squared length, beside the summed loss. The vectors have length 1, so classes need
    # large weights. Squared errors overfit sooner.
    penalties = {SINGLE_LABEL: 0.02, MULTI_LABEL: 0.1, REGRESSION: 2.0}  # noqa: RUF012 - never changed
    cosine_scale = 5.0  # a pair's cosine is its best single feature, so the penalty should hardly touch its weight

    def __init__(self, source: Source, output_dir: Path, device: torch.device, task: Task) -> None:
        self.encoder, self.task = SentenceEncoder(source, output_dir, device), task
        self.is_slow = _is_slow(self.encoder.model.transformers_model)

    def fit(self, train: Dataset, raw_texts: Sequence[Text]) -> None:
        """Fit the head. The problem is convex, so L-BFGS solves it without a rate or a seed."""
        features = self._features(example_keys(train), "Fitting the teacher")
        targets = torch.from_numpy(np.array(self.task.targets(gold_labels(train))))
        head = self._head = torch.nn.Linear(features.shape[1], len(self.task.labels))
        for parameter in head.parameters():
            torch.nn.init.zeros_(parameter)
        # Some encoders put all texts close together. Their heads need larger weights to tell them apart.
        penalty = self.penalties[self.task.problem_type] * min(1.0, float(features.var(dim=0, correction=0).sum()))
        optimizer = torch.optim.LBFGS(head.parameters(), max_iter=200, line_search_fn="strong_wolfe")

        def evaluate() -> Tensor:
            optimizer.zero_grad()
            loss: Tensor = targets.numel() * self.task.loss(head(features), targets)
            loss = loss + penalty * head.weight.square().sum() / 2
            loss.backward()
            return loss

        optimizer.step(evaluate)

    @torch.no_grad()
    def logits(self, texts: Sequence[Text], title: str | None = None) -> list[np.ndarray]:
        return list(self._head(self._features(texts, title)).numpy())

    def _features(self, texts: Sequence[Text], title: str | None) -> Tensor:
        """Return each text's vector, or for a pair, both vectors and how they compare."""
        sides = [torch.from_numpy(self.encoder.vectors(side, title)) for side in zip(*texts, strict=True)]
        if len(sides) == 1:
            return sides[0]
        first, second = sides
        cosine = (first * second).sum(dim=1, keepdim=True)
        return torch.cat([first, second, first * second, (first - second).abs(), self.cosine_scale * cosine], dim=1)


class ClassNameTeacher(FrozenTeacher):
    """A sentence encoder that gives a text the class whose centre is nearest. The centres start at the names."""

    rounds = 5
    name_weight = 0.2
    scale = 15.0  # of a cosine, as a logit

    def fit(self, train: Dataset, raw_texts: Sequence[Text]) -> None:
        """Move each centre towards the raw texts that are nearest to it, as k-means does."""
        classes = one_hot(torch.tensor(self.task.targets(gold_labels(train)))).float()
        names = normalize(classes.T @ self._features(example_keys(train), None))  # each with its description
        texts = self._features(raw_texts, "Labelling")
        # What all the texts share says nothing about their class, and neither does what all the names share.
        self._mean = texts.mean(dim=0)
        texts, names = normalize(texts - self._mean), normalize(names - names.mean(dim=0))

        self._centres = names
        for _ in range(self.rounds):
            shares = torch.softmax(2 * self.scale * texts @ self._centres.T, dim=1)
            means = shares.T @ texts / (shares.sum(dim=0)[:, None] + 1)
            # The texts of a topic lie close together. Those of a sentiment don't, so their short mean counts for less.
            self._centres = normalize(self.name_weight * names + means * means.norm(dim=1, keepdim=True))

    def logits(self, texts: Sequence[Text], title: str | None = None) -> list[np.ndarray]:
        cosines = normalize(self._features(texts, title) - self._mean) @ self._centres.T
        return list(self.scale * cosines.numpy())


class PrismTeacher(Teacher):
    """Another word prism."""

    batch_size = 128

    def __init__(self, source: Source) -> None:
        model, self._tokenizer = load_model(source)
        self._model = with_head(model).eval()
        spec = task_spec(self._model, self._tokenizer)
        problem_type = TOKEN_CLASSIFICATION if spec.kind == "tagging" else spec.problem_type or SINGLE_LABEL
        self.task = task_for(problem_type, spec.labels, thresholds=spec.thresholds)  # its logits have the CRF in them

    @torch.inference_mode()
    def logits(self, texts: Sequence[Text], title: str | None = None) -> list[np.ndarray]:
        """It is as quick as a cache, so it has none."""
        per_word = self.task.per_word
        found: list[np.ndarray] = []
        for part in chunks(len(texts), self.batch_size):
            batch = texts[part]
            columns = [list(map(list, batch))] if per_word else list(map(list, zip(*batch, strict=True)))
            inputs = self._tokenizer(
                *columns, is_split_into_words=per_word, padding=True, padding_side="right", return_tensors="pt"
            )
            for text, logits in zip(batch, self._model(**inputs).logits.numpy(), strict=True):
                found.append(logits[: len(text)] if per_word else logits)
        return found


def _is_slow(model: transformers.PreTrainedModel | None) -> bool:
    if model is None or model.device.type != "cpu":
        return False
    return model.num_parameters(exclude_embeddings=True) > _SMALL_PARAMETERS


def is_auto(source: Source) -> bool:
    """Whether it is that word, and not the folder of a model."""
    return source == AUTO and not Path(AUTO, "config.json").is_file()


def is_sentence_encoder(source: Source) -> bool:
    return (fetch_folder(source, patterns=["config.json", "modules.json"]) / "modules.json").is_file()


def is_few_shot(task: Task, train: Dataset) -> bool:
    return not task.per_word and len(train) < max(FEW_EXAMPLES, FEW_EXAMPLES_A_CLASS * len(task.labels))


def load_with_head(source: Source, output_dir: Path, device: torch.device) -> Teacher | None:
    """Load a teacher that can label as it is. Returns None for a bare encoder, which has to be fitted first."""
    config = read_json(fetch_folder(source, patterns=["config.json", "modules.json"]) / "config.json")
    if not isinstance(config, dict):
        if is_sentence_encoder(source):
            return None
        raise InputError(f"The teacher {source} has no readable config.json. Give a transformers model, or auto.")
    if config.get("model_type") == "prism":
        return PrismTeacher(source)
    architectures = str(config.get("architectures"))
    per_word = "ForTokenClassification" in architectures
    if per_word or "ForSequenceClassification" in architectures:
        return TransformerTeacher(source, output_dir, device, per_word=per_word)
    return None
