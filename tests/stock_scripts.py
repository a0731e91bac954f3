"""The steps of transformers' example scripts, with their checks. This module never imports our package.

The tests call each with the package imported. As a program, in a folder of models, it runs all without the package.
"""

import sys
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from datasets.fingerprint import Hasher
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForTokenClassification,
    Trainer,
    TrainingArguments,
    default_data_collator,
    pipeline,
    set_seed,
)

REMOTE = {"trust_remote_code": True}
NAMES = [(first, second) for first in ("Ana", "Omar", "Li") for second in ("Maria", "Ken")]
WORDS = [[*name, verb, place] for name in NAMES for verb in ("likes", "hates") for place in ("Oslo", "Rome")]
FIVE_OTHERS = ["B-WHO", "I-WHO", "O", "B-CITY"], ["I-CITY"]  # the tags of each text, and one that none has
FOUR = ["B-WHO", "I-WHO", "O", "B-CITY"], []
PLAIN = ["NNP", "NNP", "VB", "NN"], []


def arguments(folder, **settings):
    quiet = {"use_cpu": True, "save_strategy": "no", "disable_tqdm": True}
    return TrainingArguments(folder, **{"learning_rate": 0.03, "max_steps": 25, **quiet, **settings})


def load(auto_class, source, **settings):
    set_seed(0)
    config = AutoConfig.from_pretrained(source, **settings, **REMOTE)
    model = auto_class.from_pretrained(source, config=config, ignore_mismatched_sizes=True, **REMOTE)
    return model, AutoTokenizer.from_pretrained(source, **REMOTE)


def tagger_and_data(source, tags, unused):
    labels = sorted({*tags, *unused})
    model, tokenizer = load(AutoModelForTokenClassification, source, num_labels=len(labels))
    if len(tokenizer) > model.get_input_embeddings().weight.shape[0]:
        raise AssertionError("the script would resize the embeddings")
    model.resize_token_embeddings(len(tokenizer))
    model.config.label2id = {label: number for number, label in enumerate(labels)}
    model.config.id2label = dict(enumerate(labels))

    def encode(rows):
        encoded = tokenizer(rows["tokens"], is_split_into_words=True, truncation=True, max_length=128)
        places = [encoded.word_ids(row) for row in range(len(rows["tokens"]))]
        encoded["labels"] = [[labels.index(tags[word]) for word in row] for row in places]
        return encoded

    return model, tokenizer, Dataset.from_dict({"tokens": WORDS}).map(encode, batched=True, remove_columns="tokens")


def check_tagger(folder, tags):
    tagger = pipeline("token-classification", str(folder), ignore_labels=[], **REMOTE)
    assert [[word["entity"] for word in text] for text in tagger([" ".join(words) for words in WORDS])] == [tags] * 24


def run_ner(source, output, tags, unused):
    model, tokenizer, data = tagger_and_data(source, tags, unused)
    trainer = Trainer(model, arguments(output), DataCollatorForTokenClassification(tokenizer), data)
    trainer.train()
    trainer.save_model()
    check_tagger(output, tags)


def resume_ner(source, output, tags, unused):
    for checkpoint in (None, f"{output}/checkpoint-20"):
        model, tokenizer, data = tagger_and_data(source, tags, unused)
        settings = arguments(output, save_strategy="steps", save_steps=20)
        trainer = Trainer(model, settings, DataCollatorForTokenClassification(tokenizer), data)
        trainer.train(resume_from_checkpoint=checkpoint)
    trainer.save_model()
    check_tagger(output, tags)


def run_ner_no_trainer(source, output, tags, unused):
    model, tokenizer, data = tagger_and_data(source, tags, unused)
    optimizer = torch.optim.AdamW([parameter for _, parameter in model.named_parameters()], lr=0.03)
    batch = DataCollatorForTokenClassification(tokenizer)(list(data))
    for _ in range(25):
        model.train()(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(output, is_main_process=True, save_function=torch.save)
    tokenizer.save_pretrained(output)
    check_tagger(output, tags)


def run_glue(source, output, columns, problem_type=None):
    """Also run_classification.py, which names the problem type."""
    count = 1 if problem_type == "regression" else 2
    model, tokenizer = load(AutoModelForSequenceClassification, source, num_labels=count, problem_type=problem_type)
    model.config.id2label = dict(enumerate(["hates", "likes"][-count:]))
    rows = {
        "first": [" ".join(words[:2]) for words in WORDS[:-1]] + ["Zq" * 2000],
        "second": [" ".join(words[2:]) for words in WORDS],
        "whole": [" ".join(words) for words in WORDS[:-1]] + ["hates " + "Zq" * 2000],
    }
    expected = [int("likes" in words) for words in WORDS]
    forms = {"regression": float, "multi_label_classification": lambda label: [1.0 - label, float(label)]}
    data = Dataset.from_dict(rows | {"label": list(map(forms.get(problem_type, int), expected))})

    def encode(batch):
        return tokenizer(*(batch[name] for name in columns), padding="max_length", max_length=8, truncation=True)

    data = data.map(encode, batched=True, batch_size=5)
    trainer = Trainer(model, arguments(output, max_steps=50), default_data_collator, data, processing_class=tokenizer)
    trainer.train()
    trainer.save_model()
    saved = AutoModelForSequenceClassification.from_pretrained(output, **REMOTE)
    logits = saved(**tokenizer(*(rows[name] for name in columns), padding=True, return_tensors="pt")).logits
    assert (logits[:, 0] > 0.5 if count == 1 else logits.argmax(1)).tolist() == expected


def warn_of_a_low_rate(source, output):
    model, tokenizer, data = tagger_and_data(source, *FOUR)
    settings = arguments(output, learning_rate=2e-5, max_steps=1, warmup_steps=10)
    with pytest.warns(UserWarning, match="rate 2e-05. Use learning_rate=8e-3"):
        Trainer(model, settings, DataCollatorForTokenClassification(tokenizer), data).train()


def cache_a_map(source, output):
    tokenizers = [AutoTokenizer.from_pretrained(source, **REMOTE) for _ in range(2)]
    tokenizers[0]("Ana")
    tokenizers[1]("Zzyzx flew", return_offsets_mapping=True, return_special_tokens_mask=True)
    assert Hasher.hash(tokenizers[0]) == Hasher.hash(tokenizers[1])
    print("hash", Hasher.hash(tokenizers[0]))


def refuse_what_would_be_wrong(source, output):
    model, tokenizer = load(AutoModelForTokenClassification, source)
    inputs = tokenizer("Ana flew", return_tensors="pt")
    with pytest.raises(ValueError, match="inputs_embeds"):
        model(**inputs, inputs_embeds=torch.zeros(1, 2, 12))
    with pytest.raises(ValueError, match="trace"):
        torch.jit.trace(model, example_kwarg_inputs=dict(inputs), strict=False)
    with pytest.raises(ValueError, match="frozen"):
        model.resize_token_embeddings(len(tokenizer) + 1)
    for add in (tokenizer.add_tokens, lambda tokens: tokenizer.add_special_tokens({"extra_special_tokens": tokens})):
        with pytest.raises(ValueError, match="Cannot add 'New York'"):
            add(["Ana", "New York"])
    assert tokenizer.add_tokens("Ana") == tokenizer.add_special_tokens({"pad_token": "[PAD]"}) == 0
    assert tokenizer("Anagram in New York").tokens() == ["Anagram", "in", "New", "York"]


STEPS = {
    "ner from a base": (run_ner, "base", *FOUR),
    "ner with another number of labels": (run_ner, "tagger", *FOUR),
    "ner with as many other labels": (run_ner, "tagger", *FIVE_OTHERS),
    "ner with plain tags": (run_ner, "tagger", *PLAIN),
    "ner from a checkpoint": (resume_ner, "base", *FOUR),
    "ner without a trainer": (run_ner_no_trainer, "base", *FIVE_OTHERS),
    "glue": (run_glue, "base", ["whole"]),
    "glue on pairs": (run_glue, "base", ["first", "second"]),
    "pairs after single texts": (run_glue, "classifier", ["first", "second"], "single_label_classification"),
    "label sets": (run_glue, "classifier", ["whole"], "multi_label_classification"),
    "regression": (run_glue, "classifier", ["whole"], "regression"),
    "a low rate": (warn_of_a_low_rate, "base"),
    "map": (cache_a_map, "base"),
    "refusals": (refuse_what_would_be_wrong, "tagger"),
}

if __name__ == "__main__":
    sys.modules["modeling_prism"] = None
    for name in sys.argv[1:] or STEPS:
        step, source, *others = STEPS[name]
        step(source, Path(name.replace(" ", "_")), *others)
