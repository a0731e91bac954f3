"""The systems that a user would run instead, each set up for its best speed on one thread."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MINILM_INT8 = "Xenova/all-MiniLM-L6-v2"
System = Callable[[list[str]], Any]


def minilm() -> Callable[..., None]:
    """MiniLM-L6 in int8, the fastest transformer in common use: the encoder alone, with no head and no decoding.

    Texts are batched by length, and a long one is read in windows of 256 pieces.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    graph = hf_hub_download(MINILM_INT8, "onnx/model_quantized.onnx")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM_INT8, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()

    def encode(texts: list[str], batch_size: int) -> None:
        pieces = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        windows = sorted((ids[start : start + 256] for ids in pieces for start in range(0, len(ids), 256)), key=len)
        for start in range(0, len(windows), batch_size):
            batch = windows[start : start + batch_size]
            ids = np.array([window + [0] * (len(batch[-1]) - len(window)) for window in batch])
            session.run(None, {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids})

    return encode


def spacy_ner() -> System:
    import spacy

    nlp = spacy.load("en_core_web_sm", enable=["ner"])
    return lambda texts: [document.ents for document in nlp.pipe(texts)]


def fasttext_classifier(rows: list[dict[str, str]]) -> System:
    """From the package fasttext-community, with word pairs, as its tutorial recommends."""
    import fasttext

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "train.txt")
        file.write_text("".join(f"__label__{row['label']} {' '.join(row['text'].split())}\n" for row in rows))
        model = fasttext.train_supervised(str(file), epoch=25, lr=1, wordNgrams=2, thread=1, verbose=0)
    return lambda texts: model.predict([text.replace("\n", " ") for text in texts])


def model2vec_classifier(rows: list[dict[str, str]]) -> System:
    """A static model of the usual size on BERT's vocabulary, with a linear head. Its values are random."""
    from model2vec import StaticModel
    from sklearn.linear_model import LogisticRegression

    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM_INT8, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    vectors = np.random.default_rng(0).standard_normal((tokenizer.get_vocab_size(), 256), dtype=np.float32)
    model = StaticModel(vectors, tokenizer, normalize=True)
    head = LogisticRegression().fit(model.encode([row["text"] for row in rows]), [row["label"] for row in rows])
    weights, bias = head.coef_.T.astype(np.float32), head.intercept_.astype(np.float32)
    return lambda texts: head.classes_[(model.encode(texts, max_length=None) @ weights + bias).argmax(axis=1)]
