"""Tiny transformers to serve as teachers, and sentences for them to read."""

import json

import tiny
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

WORDS = [*tiny.PEOPLE, *tiny.PLACES, *tiny.OTHERS]
SENTENCES = tiny.sentences(150, seed=5)


def bert_config(folder, **settings):
    """Of a BERT that reads 14 pieces at once, and its pieces. Its tokenizer is saved."""
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "Os", "##lo", *(word for word in WORDS if word != "Oslo")]
    vocabulary = {piece: row for row, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_attention_heads": 1, "intermediate_size": 8, "max_position_embeddings": 16}
    return transformers.BertConfig(vocab_size=len(pieces), **sizes, **settings), pieces


def bare_encoder(folder, *, for_sentences=False):
    config, _ = bert_config(folder, num_hidden_layers=1, hidden_dropout_prob=0, initializer_range=0.1)
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    if for_sentences:
        modules = [
            {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"},
            {"idx": 1, "name": "1", "path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
        ]
        (folder / "modules.json").write_text(json.dumps(modules))
        (folder / "1_Pooling").mkdir(exist_ok=True)
        (folder / "1_Pooling" / "config.json").write_text(json.dumps({"word_embedding_dimension": 32}))
    return folder


def bert(folder, labels, head="Token", **settings):
    """A ready teacher. Without layers, it labels a piece whatever its window."""
    settings = {"num_hidden_layers": 0, "initializer_range": 1.0, "id2label": dict(enumerate(labels))} | settings
    config, pieces = bert_config(folder, **settings)
    torch.manual_seed(0)
    model = getattr(transformers, f"BertFor{head}Classification")(config)
    if head == "Token":
        wanted = dict.fromkeys(tiny.PEOPLE, 1) | dict.fromkeys(["Os", "New", *tiny.PLACES], 2) | {"##lo": 1}
        model.bert.embeddings.position_embeddings.weight.data.zero_()
        model.bert.embeddings.token_type_embeddings.weight.data.zero_()
        model.bert.embeddings.word_embeddings.weight.data = torch.eye(32)[[wanted.get(piece, 0) for piece in pieces]]
        model.classifier.weight.data = torch.eye(32)[: len(labels)]
    model.save_pretrained(folder)
    return folder


def roberta(folder, model_class, **settings):
    backend = ByteLevelBPETokenizer()
    backend.train_from_iterator(tiny.TEXTS, vocab_size=280, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    saved = json.loads(backend.to_str())["model"]
    tokenizer = transformers.RobertaTokenizer(vocab=saved["vocab"], merges=list(map(tuple, saved["merges"])))
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8, "num_hidden_layers": 1}
    config = transformers.RobertaConfig(vocab_size=300, initializer_range=1.0, **sizes, **settings)
    torch.manual_seed(0)
    model_class(config).save_pretrained(folder)
    return folder
