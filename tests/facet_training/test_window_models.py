"""The exponential families, context selection and the Gaussians."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from scipy.stats import norm

from modeling_prism import load_facet
from modeling_prism.facet_tools import settings, window_models
from modeling_prism.facet_tools.minibatches import WindowBatches, Windows, minimize, seeded
from modeling_prism.facet_tools.train import train_facets
from modeling_prism.facet_tools.window_models import ZEROS, ContextSelection, Data


def test_windows_are_each_words_neighbours_in_its_line(tmp_path, stored):
    (tmp_path / "c.txt").write_text("a b rare c a\nb\nc b\n")
    tokens = stored(tmp_path / "c.txt", min_count=2)
    found = [
        " ".join(tokens.words[rank] for rank in (word, *contexts[filled]))
        for batch in WindowBatches(tokens, 2)()
        for word, contexts, filled in zip(*batch, strict=True)
    ]
    assert sorted(found) == ["a b c", "a b c", "b a c a", "b c", "c a b a", "c b"]


@pytest.mark.parametrize("poisson", [False, True], ids=["bernoulli", "poisson"])
def test_the_known_optimum_with_contexts_of_one_word(poisson):
    """Each family's mean is then the share of ones among a pair's ones and sampled zeros."""
    counts = np.random.default_rng(0).integers(1, 9, (4, 3))  # words 0 to 3, in the contexts 4 to 6
    words, contexts = (torch.from_numpy(np.repeat(each.ravel(), counts.ravel())) for each in np.indices(counts.shape))
    batch = Windows(words, 4 + contexts[:, None], torch.ones(len(words), 1, dtype=torch.bool))

    with seeded(0):
        model = window_models.ExponentialFamilyEmbedding(7, 3, lambda size: torch.arange(size) % 4, poisson)
    model.rho.sparse = model.alpha.sparse = False
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        value = model(batch)
        value.backward()
        return value

    optimizer.step(loss)
    scores = (model.rho.weight[:4] @ model.alpha.weight[4:].T).detach()
    zeros = ZEROS * counts.sum(axis=0) / 4
    assert_allclose(scores, np.log(counts / (zeros + counts if poisson else zeros)), atol=0.01)


def test_a_repeated_word_is_a_count_and_not_its_own_context():
    batch = Windows(torch.tensor([1]), torch.tensor([[1, 2, 1, 1]]), torch.tensor([[True, True, True, False]]))
    counts, in_context = window_models.as_counts(batch)
    assert (counts.tolist(), in_context.tolist()) == ([3], [[False, True, False, False]])


def test_the_sampled_gradient_of_context_selection_is_the_enumerated_one():
    with seeded(0):
        model, scores = ContextSelection(2, 2, noise=None), (2 * torch.randn(2, 4)).requires_grad_()
        for weight in model.network.parameters():
            weight.data.normal_(0, 0.3)
        filled = torch.tensor([[True] * 4, [False, True, True, True]])
        data = Data(torch.tensor([2.0, 0.0]), torch.tensor([0.3, -0.5]), scores, filled)
        leaves = [scores, model.prior_logit, *model.network.parameters()]
        sampled = torch.autograd.grad(model.surrogate(data, draws=100_000), leaves)
    bound = 0
    for row in range(2):
        one = Data(*(each[row : row + 1] for each in data))
        bits = torch.tensor([b for b in product([0.0, 1.0], repeat=4) if any(b) and (row == 0 or not b[0])])[:, None]
        log_q, log_joint = model.posterior(one).log_prob(bits), model.log_joint(one, bits)
        for chances in (log_q, model.prior(one).log_prob(bits)):
            assert chances.exp().sum().item() == pytest.approx(1, abs=1e-5)
        own = (log_q.exp() * (log_joint - log_q)).sum()
        assert own < log_joint.logsumexp(dim=0)
        bound = bound + own
    for found, exact in zip(sampled, torch.autograd.grad(bound, leaves), strict=True):
        assert (found - exact).norm() < 0.03 * exact.norm() + 1e-3


def test_planted_noise_words_are_selected_less(job):
    """Word n of 0 to 9 has the context 10 + n, and three of the words 20 to 29 at random."""

    def planted():
        words = torch.randint(10, (64,))
        contexts = torch.column_stack([10 + words, torch.randint(20, 30, (64, 3))])
        return Windows(words, contexts, torch.ones(64, 4, dtype=torch.bool))

    with seeded(0):
        model = ContextSelection(30, 10, lambda *shape: torch.randint(10, shape))
        minimize(model, model.optimizer(), lambda: (planted() for _ in range(80)), replace(job, epochs=1))
        data = model.data(planted())
        selected = model.posterior(data).sample(100)[:, data.counts > 0].mean(dim=(0, 1))
    every = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 4)[1:]  # one bit or more is on
    chances = model.log_joint(data, every[:, None].expand(-1, len(data.counts), -1)).detach().softmax(dim=0)
    exact = chances[:, data.counts > 0].mean(dim=1) @ every
    assert_allclose(selected, exact, atol=0.04)
    # A count of 1 is at most 1.5 times as likely under the best mean as under the usual one, so the gap stays small.
    assert selected[0] > selected[1:].max() + 0.1


@pytest.mark.parametrize("components", [1, 2])
def test_energies_equal_numerical_integration(components):
    with seeded(0):
        shape = (1, 3, components)
        means, variances, scores = torch.randn(*shape, 2), 0.2 + torch.rand(shape), torch.randn(shape)
    rows = torch.tensor([[0, 1, 2], [1, 2, 0], [2, 0, 1]])
    found = window_models.energies(means[0], variances[0], scores[0].log_softmax(dim=1), rows)
    grid, step = np.linspace(-8, 8, 161, retstep=True)
    means, deviations = means[0].numpy()[..., None], variances[0].sqrt().numpy()[..., None, None]
    along = norm.pdf(grid, means, deviations)  # (words, components, axes, points)
    densities = np.einsum("wc,wcx,wcy->wxy", scores[0].softmax(dim=1).numpy(), along[:, :, 0], along[:, :, 1])
    integrals = np.einsum("wxy,vxy->wv", densities, densities) * step**2
    assert_allclose(found, np.log(np.take_along_axis(integrals, rows.numpy(), axis=1)), atol=1e-4)


def test_a_general_word_is_wider_and_the_densities_are_saved_beside_the_facet(corpus, tmp_path):
    folder = train_facets(corpus, tmp_path / "out", objective="gaussian", dim=8, epochs=2)["w5"]
    facet, saved = load_facet(folder), load_file(folder / window_models.GAUSSIANS_FILE)
    assert_array_equal(saved["means"][:, 0], facet.embed(facet.words))
    assert set(facet.words[:2]) == {"the", "of"}  # which occur in all four topics
    assert saved["variances"][:2].min() > np.median(saved["variances"][2:])
    train_facets(corpus, tmp_path / "out", contexts=["w5"], dim=4, overwrite_output_dir=True)
    assert not (folder / window_models.GAUSSIANS_FILE).exists()


def test_training_goes_on_from_its_checkpoint_to_the_same_vectors(tmp_path, stored, job, monkeypatch):
    (tmp_path / "c.txt").write_text("a b c a c b")
    tokens = stored(tmp_path / "c.txt")

    def fit(epochs, seed=0):
        with seeded(seed):
            own = replace(job, context="w2", words=tokens.words, epochs=epochs, seed=seed)
            return window_models.fit_exponential_family(tokens, own, poisson=True)

    expected = fit(epochs=2)
    monkeypatch.setattr(settings, "CHECKPOINT_SECONDS", 0)
    first = fit(epochs=1)
    assert_array_equal(fit(epochs=2), expected)
    assert not np.allclose(first, expected)
    # Both epochs are in the checkpoint now, so even another seed has nothing left to do.
    assert_array_equal(fit(epochs=2, seed=1), expected)
