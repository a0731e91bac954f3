import itertools

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import pipeline

from modeling_prism import InputError
from modeling_prism.core.decoding import Chain
from modeling_prism.core.layers import BiLstm
from modeling_prism.model.fast_layers import FastDropout


def is_legal(tags):
    return all(tag[0] != "I" or before[1:] == tag[1:] for before, tag in zip(["O", *tags], tags, strict=False))


@pytest.mark.parametrize("width", [6, 90])  # a wide input is multiplied before the fused kernel
@pytest.mark.parametrize("texts", [3, 300])
def test_the_encoder_equals_a_packed_bidirectional_lstm(texts, width):
    torch.manual_seed(0)
    ours, reference = BiLstm(input_dim=width, hidden_size=5, layers=2), torch.nn.LSTM(width, 5, 2, bidirectional=True)
    for theirs, own in zip(reference.parameters(), ours.parameters(), strict=True):
        theirs.data = own.data
    lengths = torch.randint(0, 9, (texts,))
    lengths[1] = 90  # so that the texts form several groups
    vectors, index = torch.randn(7, width), torch.randint(7, (int(lengths.sum()),))
    expected = torch.cat([reference(text)[0] for text in vectors[index].split(lengths.tolist()) if len(text)])
    found = ours(vectors, index, lengths)
    torch.testing.assert_close(found, expected)
    gradients = torch.autograd.grad(found.square().mean(), list(ours.parameters()))
    torch.testing.assert_close(gradients, torch.autograd.grad(expected.square().mean(), list(reference.parameters())))
    with torch.no_grad():
        torch.testing.assert_close(ours(vectors, index, lengths), expected)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(lengths=st.lists(st.integers(0, 4), min_size=1, max_size=4), seed=st.integers(0, 99), ties=st.booleans())
def test_max_marginals_equal_a_search_of_all_paths(lengths, seed, ties):
    scores = tiny.vectors(sum(lengths), 5, seed) * 2
    scores = scores.round() if ties else scores
    found = Chain(tiny.TAGS, crf=False).max_marginals(scores, np.array(lengths))
    for own, result in zip(*(np.split(each, np.cumsum(lengths)[:-1]) for each in (scores, found)), strict=True):
        places, best = np.arange(len(own)), np.full(own.shape, -1e9)
        for path in itertools.product(range(5), repeat=len(own)):
            if path and is_legal([tiny.TAGS[tag] for tag in path]):
                best[places, path] = np.maximum(best[places, path], own[places, path].sum())
        if len(own):
            np.testing.assert_allclose(result, np.maximum(best - best.max(), -1e4), atol=1e-4)
            assert is_legal([tiny.TAGS[tag] for tag in result.argmax(1)])
            assert own[places, result.argmax(1)].sum() == pytest.approx(best.max(), abs=1e-4)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    "options", [{}, {"method": "cdme"}, {"encoder": "bag"}, {"crf": True}, {"crf": True, "documents": True}], ids=str
)
@pytest.mark.parametrize("kind", ["tagging", "text", "pair"])
def test_a_result_depends_on_neither_batch_nor_padding(kind, options, side):
    model, tokenizer = tiny.build(kind, **options)
    tokenizer.padding_side = side
    pairs = tiny.TEXTS[::-1] if kind == "pair" else None
    inputs = tokenizer(tiny.TEXTS, pairs, padding="max_length", max_length=40, return_tensors="pt")
    together = model(**inputs).logits
    for row, text in enumerate(tiny.TEXTS):
        alone = tiny.logits(model, tokenizer, text, pairs and pairs[row])[0]
        own = together[row][inputs["attention_mask"][row].bool()] if kind == "tagging" else together[row]
        torch.testing.assert_close(own, alone, atol=1e-4, rtol=0)


def test_the_loss_uses_raw_scores_in_both_modes():
    model, tokenizer = tiny.build(dropout=0.0, word_dropout=0.0)
    inputs, labels = tokenizer("Ana flew to Oslo", return_tensors="pt"), torch.tensor([[2, 0, -100, 3]])
    evaluated, trained = model(**inputs, labels=labels), model.train()(**inputs, labels=labels)
    torch.testing.assert_close(evaluated.loss, torch.nn.functional.cross_entropy(trained.logits[0], labels[0]))
    assert model(**inputs, labels=labels, return_dict=False)[0] == trained.loss


@pytest.mark.parametrize("documents", [False, True])
@pytest.mark.parametrize(("kind", "crf"), [("tagging", False), ("tagging", True), ("text", False)])
def test_a_batch_of_empty_texts_trains(kind, crf, documents):
    model, tokenizer = tiny.build(kind, crf=crf, documents=documents, facet_dropout=0.1)
    labels = torch.zeros(2, 0, dtype=torch.long) if kind == "tagging" else torch.tensor([0, 1])
    loss = model.train()(**tokenizer(["", " "], padding=True, return_tensors="pt"), labels=labels).loss
    loss.backward()
    assert loss.isfinite()


def test_missing_or_foreign_pieces_are_refused():
    model, tokenizer = tiny.build()
    inputs = tokenizer("Ana flew", return_tensors="pt")
    with pytest.raises(InputError, match="piece_ids and piece_counts"):
        model(inputs["input_ids"])
    with pytest.raises(InputError, match="do not belong together"):
        model(**{**inputs, "piece_ids": inputs["piece_ids"][:, :-1]})
    with pytest.raises(InputError, match="another model's tokenizer"):
        model(**{**inputs, "piece_ids": inputs["piece_ids"] + 10_000})


def test_the_input_embeddings_are_the_meta_embeddings():
    model, tokenizer = tiny.build()
    inputs = tokenizer(tiny.TEXTS, padding=True, return_tensors="pt")
    expected = model(**inputs, output_hidden_states=True).hidden_states[0]
    assert model.get_input_embeddings()(**inputs).equal(expected)


def test_documents_do_not_mix_where_unique_keeps_32_bits_as_on_mps(monkeypatch):
    model, tokenizer = tiny.build(documents=True)
    texts, unique = ["Ana met Li", "Omar", "Li flew to Ana"], torch.Tensor.unique
    expected = tiny.logits(model, tokenizer, texts)
    monkeypatch.setattr(torch.Tensor, "unique", lambda keys, **options: unique(keys.int().long(), **options))
    assert tiny.logits(model, tokenizer, texts).equal(expected)


@pytest.mark.parametrize(
    ("settings", "limit"), [({"num_labels": 10**9}, "100,000"), ({"num_labels": 2001, "crf": True}, "2,000")]
)
def test_too_many_labels_are_refused_at_once(settings, limit):
    with pytest.raises(InputError, match=f"at most {limit}"):
        tiny.build(id2label=None, **settings)


def test_a_single_text_model_refuses_a_pair():
    model, tokenizer = tiny.build("text", text_pair=False)
    with pytest.raises(InputError, match="single texts"):
        tiny.logits(model, tokenizer, "Ana", "Oslo")


@pytest.mark.parametrize(("batch_size", "crf"), [(1, False), (4, False), (4, True)])
def test_the_token_pipeline_gives_the_written_words_and_legal_tags(batch_size, crf):
    model, tokenizer = tiny.build(crf=crf)
    model.classifier.bias.data[[2, 4]] += 2  # so that an argmax of the raw scores would open spans with I
    tagger = pipeline("token-classification", model=model, tokenizer=tokenizer, ignore_labels=[])
    for text, words in zip(tiny.TEXTS, tagger(tiny.TEXTS, batch_size=batch_size), strict=True):
        assert [word["word"] for word in words] == tokenizer.tokenize(text)
        assert all(text[word["start"] : word["end"]] == word["word"] and 0 < word["score"] <= 1 for word in words)
        assert is_legal([word["entity"] for word in words])
    grouped = [tagger(tiny.TEXTS, aggregation_strategy=strategy) for strategy in ("simple", "first")]
    assert grouped[0] == grouped[1]


def test_the_text_pipeline_takes_empty_texts_and_pairs():
    model, tokenizer = tiny.build("pair")
    classifier = pipeline("text-classification", model=model, tokenizer=tokenizer)
    pairs = [{"text": text, "text_pair": pair} for text, pair in zip(tiny.TEXTS, tiny.TEXTS[::-1], strict=True)]
    expected = tiny.logits(model, tokenizer, pairs=tiny.TEXTS[::-1]).softmax(1).amax(1)
    assert [result["score"] for result in classifier(pairs, batch_size=4)] == pytest.approx(expected, abs=1e-5)
    assert classifier("")[0]["label"] in model.config.label2id


def test_a_text_of_100_000_words_is_tagged_whole():
    model, tokenizer = tiny.build(given=[tiny.word_facet()])
    text = "Ana flew to Oslo . " * 20_000
    words = pipeline("token-classification", model=model, tokenizer=tokenizer, ignore_labels=[])(text)
    assert len(words) == 100_000 and words[-1]["end"] == len(text) - 1
    assert is_legal([word["entity"] for word in words])


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.9])
def test_dropout_drops_its_share_independently_and_follows_torchs_seed(share):
    ones, dropout = torch.ones(40_001, 5, requires_grad=True), FastDropout(share)
    torch.manual_seed(0)
    found = dropout(ones)
    dropped = (found == 0).float()
    assert dropped.mean(dim=0).tolist() == pytest.approx([share] * 5, abs=0.01)
    assert (dropped[:, 1:] * dropped[:, :-1]).mean() == pytest.approx(share**2, abs=0.01)
    assert found.max().item() == pytest.approx(1 / (1 - share), rel=1e-3)
    assert torch.equal(torch.autograd.grad(found.sum(), ones)[0], found)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones), found)
    assert torch.equal(dropout.eval()(ones), ones)


@pytest.mark.parametrize("width", [6, 90])
def test_the_encoder_trains_under_autocast(width):
    torch.manual_seed(0)
    encoder, vectors, lengths = BiLstm(input_dim=width, hidden_size=5), torch.randn(9, width), torch.tensor([4, 5])
    with torch.autocast("cpu", torch.bfloat16):
        low = encoder(vectors, None, lengths)
    results = [low, encoder(vectors, None, lengths)]
    torch.testing.assert_close(*results, atol=0.05, rtol=0)
    gradients = [torch.autograd.grad(each.mean(), list(encoder.parameters())) for each in results]
    torch.testing.assert_close(*gradients, atol=0.003, rtol=0)


@pytest.mark.parametrize("kind", ["tagging", "pair"])
@pytest.mark.parametrize("method", ["prism", "average", "concat", "dme", "cdme"])
def test_the_spare_rows_of_bfloat16_change_no_score(method, kind):
    model, tokenizer = tiny.build(kind, method=method)
    inputs = tokenizer(*[tiny.TEXTS] * (1 + (kind == "pair")), padding=True, return_tensors="pt")
    rows = []
    model.prism.embeddings.method.register_forward_pre_hook(lambda _, given: rows.append(len(given[0][0])))
    with torch.autocast("cpu", torch.bfloat16):
        low = model(**inputs).logits
    exact = model(**inputs).logits
    assert rows[0] % 32 == 0 != rows[1] % 32
    torch.testing.assert_close(low.float(), exact, atol=0.15, rtol=0.02)
