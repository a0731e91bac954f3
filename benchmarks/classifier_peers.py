"""What a user would train instead of a prism classifier. Each `fit` returns a function from a data set to answers."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from datasets import Dataset
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from modeling_prism.data.base import MULTI_LABEL, REGRESSION
from modeling_prism.data.splits import Splits
from modeling_prism.evaluation.baselines import fit_head, fit_tfidf

Classifier = Callable[[Dataset], list[Any]]

MINILM, MINILM_ONNX = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
BATCH = 16
VECTOR_LENGTH = 2.0  # of MiniLM's vectors, which puts its best penalty within the range that `fit_head` tries
COSINE_WEIGHT = 3.0


def for_choosing(splits: Splits) -> Dataset:
    """Without validation data, a peer trains on all rows too, and so gets the weakest penalty that is tried."""
    return splits.train if splits.validation is None else splits.validation


def tfidf(splits: Splits, metric: str, runs: Path) -> Classifier:
    return fit_tfidf(splits.train, for_choosing(splits), problem_type=splits.problem_type, metric=metric).predict


class MiniLm:
    """Sentence vectors in int8 under ONNX Runtime, on one thread."""

    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(hf_hub_download(MINILM_ONNX, "onnx/model_quantized.onnx"), options)
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MINILM_ONNX, "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(256)

    def vectors(self, texts: list[str]) -> np.ndarray:
        pieces = [each.ids for each in self.tokenizer.encode_batch_fast(texts)]
        order = np.argsort([len(ids) for ids in pieces])
        sums = np.empty((len(texts), 384), dtype=np.float32)
        for rows in np.array_split(order, -(-len(order) // BATCH)):
            longest = len(pieces[rows[-1]])
            ids = np.array([pieces[row] + [0] * (longest - len(pieces[row])) for row in rows])
            mask = (ids > 0).astype(np.int64)
            (states,) = self.session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
            sums[rows] = (states * mask[:, :, None]).sum(axis=1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def features(self, dataset: Dataset) -> np.ndarray:
        first = self.vectors(dataset["text"][:])
        if "text_pair" not in dataset.column_names:
            return VECTOR_LENGTH * first
        second = self.vectors(dataset["text_pair"][:])
        cosine = (first * second).sum(axis=1, keepdims=True)
        return np.hstack([first, second, first * second, np.abs(first - second), COSINE_WEIGHT * cosine])


def minilm(splits: Splits, metric: str, runs: Path) -> Classifier:
    encoder = MiniLm()
    train = encoder.features(splits.train)
    held = train if splits.validation is None else encoder.features(splits.validation)
    answers, held_answers = splits.train["label"][:], for_choosing(splits)["label"][:]
    head = fit_head(train, answers, held, held_answers, problem_type=splits.problem_type, metric=metric)
    return lambda dataset: head(encoder.features(dataset))


@cache
def static_model(runs: Path) -> Any:
    """MiniLM, distilled once by model2vec with its `distill` extra. That is not counted as training."""
    from model2vec import StaticModel
    from model2vec.distill import distill

    folder = runs / "model2vec-minilm"
    if not folder.exists():
        distill(MINILM, pca_dims=256, device="cpu").save_pretrained(folder)
    return StaticModel.from_pretrained(folder)


def model2vec_pipeline(splits: Splits, metric: str, runs: Path) -> Any:
    """With its own defaults."""
    from model2vec.train import StaticModelForClassification

    options: dict[str, Any] = {}
    if splits.validation is not None:
        options = {"X_val": splits.validation["text"][:], "y_val": splits.validation["label"][:]}
    if metric == "macro_f1" and splits.problem_type != MULTI_LABEL:
        options["class_weight"] = "balanced"
    trained = StaticModelForClassification.from_static_model(model=static_model(runs))
    return trained.fit(splits.train["text"][:], splits.train["label"][:], device="cpu", **options).to_pipeline()


def model2vec(splits: Splits, metric: str, runs: Path) -> Classifier | None:
    """Its classifier takes single texts only."""
    if splits.kind == "pair" or splits.problem_type == REGRESSION:
        return None
    pipeline = model2vec_pipeline(splits, metric, runs)
    return lambda dataset: [np.asarray(answer).tolist() for answer in pipeline.predict(dataset["text"][:])]


PEERS = {"tfidf": tfidf, "minilm": minilm, "model2vec": model2vec}
