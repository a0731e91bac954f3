import numpy as np
import tiny
import torch
from datasets import Dataset
from transformers import DataCollatorForTokenClassification

from modeling_prism.training.batching import EncodedRows, collate


def test_batches_equal_the_stock_collators():
    model, tokenizer = tiny.build()
    sentences = [*tiny.sentences(9), ([], []), (["Zzyzx", "東京"], ["B-LOC", "O"])]
    data = Dataset.from_list([{"tokens": words, "tags": tags} for words, tags in sentences]).select([10, 3, 9, 0])
    encoded = tokenizer.encode_dataset(data, model.config.label2id)
    rows = EncodedRows(data, tokenizer, lambda _: encoded["labels"][:])
    stock = DataCollatorForTokenClassification(tokenizer)(encoded.to_list())
    torch.testing.assert_close(collate([rows[row] for row in range(4)], per_word=True), dict(stock))
    assert np.array_equal(rows.lengths, stock["attention_mask"].sum(dim=1))
