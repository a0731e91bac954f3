"""The CRF against a search of all tag sequences."""

import itertools

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from modeling_prism import InputError, PrismForTokenClassification
from modeling_prism.core.layers import Crf
from modeling_prism.model.fast_layers import FastCrf

LABELS = {"spans": ["O", "B-PER", "I-PER", "B-LOC"], "bare": ["B", "I", "O"], "plain": ["DT", "NN", "VB"]}
CASES = {
    "labels": st.sampled_from(list(LABELS.values())),
    "lengths": st.lists(st.integers(0, 3), min_size=1, max_size=4),
    "seed": st.integers(0, 999),
    "kind": st.sampled_from([Crf, FastCrf]),
}


def follows(before, tag):
    if before[0] in "BI":
        return tag[0] in "IE" and tag[1:] == before[1:]
    return tag[0] not in "IE"


def paths(crf, scores):
    """Each well-formed BIOES sequence as the labels that it shows, with its score."""
    tags = crf.chain.tags
    for path in itertools.product(range(len(tags)), repeat=len(scores)):
        if all(follows(*pair) for pair in itertools.pairwise(["O", *(tags[tag] for tag in path), "O"])):
            steps = sum(crf.transitions[pair] for pair in itertools.pairwise([-1, *path, -1]))
            shown = [tags[tag][0].translate({83: "B", 69: "I"}) + tags[tag][1:] for tag in path]
            yield [tags.index(label) for label in shown], steps + scores[range(len(path)), path].sum()


def drawn(labels, lengths, seed, kind=FastCrf):
    torch.manual_seed(seed)
    crf = kind(labels)
    torch.nn.init.normal_(crf.transitions)
    return crf, (2 * torch.randn(sum(lengths), len(crf.chain.tags))).requires_grad_()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(**CASES)
def test_the_loss_and_its_gradient(labels, lengths, seed, kind):
    crf, scores = drawn(labels, lengths, seed, kind)
    rng, gold, total = np.random.default_rng(seed), [], 0 * scores.sum() + 0 * crf.transitions.sum()
    for own in filter(len, scores.split(lengths)):
        shown, values = zip(*paths(crf, own), strict=True)
        right = [label if rng.random() > 0.2 else -100 for label in shown[rng.integers(len(shown))]]
        agree = [all(want in (have, -100) for have, want in zip(path, right, strict=True)) for path in shown]
        total = total + torch.stack(values).logsumexp(0) - torch.stack(values)[torch.tensor(agree)].logsumexp(0)
        gold += right
    expected = total / max(1, sum(label >= 0 for label in gold))
    found = crf.loss(scores, torch.tensor(gold, dtype=torch.long), torch.tensor(lengths))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(loss, [scores, crf.transitions]) for loss in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(**CASES)
def test_evidence_weighs_each_sequence_by_its_labels_probabilities(labels, lengths, seed, kind):
    crf, scores = drawn(labels, lengths, seed, kind)
    evidence = (3 * torch.randn(len(scores), len(labels))).log_softmax(dim=1)
    expected = 0 * scores.sum() + 0 * crf.transitions.sum()
    for own, its_evidence in zip(scores.split(lengths), evidence.split(lengths), strict=True):
        if len(own):
            shown, values = zip(*paths(crf, own), strict=True)
            weights = torch.stack([its_evidence[range(len(own)), path].sum() for path in shown])
            expected = expected - (torch.stack(values).log_softmax(0) + weights).logsumexp(0)
    found = crf.loss(scores, torch.full([len(scores)], -100), torch.tensor(lengths), evidence)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(loss, [scores, crf.transitions]) for loss in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(**CASES, ties=st.booleans())
@torch.no_grad()
def test_max_marginals(labels, lengths, seed, kind, ties):
    crf, scores = drawn(labels, lengths, seed, kind)
    if ties:
        scores, crf.transitions.data = (scores / 3).round(), (crf.transitions / 2).round()
    found = crf.chain.max_marginals(scores.detach().numpy(), np.array(lengths), crf.steps())
    assert found.shape == (sum(lengths), len(labels))
    for own, result in zip(scores.split(lengths), np.split(found, np.cumsum(lengths)[:-1]), strict=True):
        if len(own):
            best, every = np.full(result.shape, -1e9), list(paths(crf, own))
            for path, value in every:
                best[range(len(own)), path] = np.maximum(best[range(len(own)), path], float(value))
            np.testing.assert_allclose(result, np.maximum(best - best.max(), -1e4), atol=1e-4)
            assert result.argmax(1).tolist() in [path for path, value in every if value > best.max() - 1e-4]


def test_a_span_that_opens_with_i_is_learned_as_if_it_opened_with_b():
    crf, scores = drawn(tiny.TAGS, [4, 2], 0)
    losses = [
        crf.loss(scores, torch.tensor(tags), torch.tensor([4, 2])) for tags in ([0, 2, 2, 4, 4, 0], [0, 1, 2, 3, 3, 0])
    ]
    torch.testing.assert_close(*losses)


def test_a_type_without_a_b_label_opens_with_its_i():
    crf, _ = drawn(["O", "I-PER"], [], 0)
    scores = 9 * torch.eye(3)[[1, 1, 2, 0, 2]]
    assert crf.chain.max_marginals(scores.numpy(), np.array([5]), crf.steps()).argmax(1).tolist() == [1, 1, 1, 0, 1]
    assert crf.loss(scores, torch.tensor([1, 1, 1, 0, 1]), torch.tensor([5])) < 0.1


def test_a_label_beyond_the_last_is_refused():
    crf, scores = drawn(tiny.TAGS, [1], 0)
    with pytest.raises(InputError, match="label 5 is not in id2label"):
        crf.loss(scores, torch.tensor([5]), torch.tensor([1]))


def test_a_long_text_with_large_scores_has_a_finite_loss_and_gradient():
    crf, scores = drawn(tiny.TAGS, [3000], 0)
    crf.loss(50 * scores, torch.tensor([0, 1, 2] * 1000), torch.tensor([3000])).backward()
    assert scores.grad.isfinite().all() and crf.transitions.grad.isfinite().all()


@pytest.mark.parametrize("labels", [tiny.TAGS, ["O", "B-X", "I-X"]])
def test_a_crf_tagger_shows_iob2_and_loads_with_any_labels(tmp_path, labels):
    tiny.save(tmp_path, crf=True)
    model = PrismForTokenClassification.from_pretrained(
        tmp_path, id2label=dict(enumerate(labels)), ignore_mismatched_sizes=True
    )
    saved, tokenizer = tiny.build(crf=True)
    assert list(model.config.id2label.values()) == labels
    assert tiny.logits(model, tokenizer).shape[2] == tiny.logits(model.train(), tokenizer).shape[2] == len(labels)
    expected = saved.crf.transitions if labels == tiny.TAGS else torch.zeros(6, 6)
    torch.testing.assert_close(model.crf.transitions, expected)
