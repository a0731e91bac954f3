from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from modeling_prism.facet_tools import counts as counting
from modeling_prism.facet_tools import descent, settings
from modeling_prism.facet_tools.svd import fit_svd


def on_disk(matrix, folder):
    files = [folder / f"{number}.csr" for number in range(3)]
    for file, block in zip(files, np.array_split(matrix.astype(np.float32), 3), strict=True):
        counting.save_block(file, csr_array(block))
    return counting.Counts(files)


def sparse_counts(height, width):
    random = np.random.default_rng(0)
    return random.integers(1, 200, (height, width)) * (random.random((height, width)) < 0.4)


def log_ratio(n, smoothing):
    shares = n.sum(0) ** smoothing / (n.sum(0) ** smoothing).sum()
    with np.errstate(divide="ignore"):
        return np.log(n / np.outer(n.sum(1), shares))


def thinned(n):
    """Every share in these small matrices is over the threshold."""
    return n * np.outer((1e-5 * n.sum() / n.sum(1)) ** 0.5, (1e-5 * n.sum() / n.sum(0)) ** 0.5)


OPTIMA = {
    "hilbert_mle": lambda n: log_ratio(n, 1),
    "sgns": lambda n: log_ratio(thinned(n), 0.75) - np.log(5),
    "glove": np.log,
}


@pytest.mark.parametrize("name", OPTIMA)
def test_descent_reaches_the_known_optimum(name, job, tmp_path, monkeypatch):
    monkeypatch.setattr(descent, "_SMALLEST_GROUP", 2)  # four tiles
    matrix = np.random.default_rng(0).integers(15, 200, (5, 7))
    counts = on_disk(matrix, tmp_path)
    loss = getattr(descent, name)(counts, job)
    words, contexts = descent.descend(counts, replace(loss, decay=0), replace(job, epochs=50))
    np.testing.assert_allclose(words @ contexts.T, OPTIMA[name](matrix), atol=0.02)


def written_out(name, n, s):
    """The losses over a dense matrix."""
    if name == "hilbert_mle":
        p = n / n.sum()
        independent = torch.outer(p.sum(1), p.sum(0))
        return n.sum() * (independent**-0.5 * (independent * s.exp() - p * s)).sum()
    if name == "sgns":
        n = torch.tensor(thinned(n.numpy()))
        q = n.sum(0) ** 0.75 / (n.sum(0) ** 0.75).sum()
        return -(n * s.sigmoid().log() + 5 * torch.outer(n.sum(1), q) * (-s).sigmoid().log()).sum()
    return ((n[n > 0] / 100).clamp(max=1) ** 0.75 * (s[n > 0] - n[n > 0].log()) ** 2).sum()


@pytest.mark.parametrize(("sampled", "draws", "error"), [(100, 1, 1e-5), (6, 300, 0.02)])
@pytest.mark.parametrize("name", OPTIMA)
def test_gradients_are_those_of_the_dense_loss(name, sampled, draws, error, job, tmp_path, monkeypatch):
    monkeypatch.setattr(descent, "SAMPLED", sampled)
    matrix, random = sparse_counts(14, 12), np.random.default_rng(1)
    counts = on_disk(matrix, tmp_path)
    loss = getattr(descent, name)(counts, job)
    descent.save_tiles(counts, loss, 1, tmp_path)
    sides = [torch.tensor(random.normal(0, 0.5, (size, 3)), requires_grad=True) for size in matrix.shape]
    expected = torch.autograd.grad(written_out(name, torch.tensor(matrix).double(), sides[0] @ sides[1].T), sides)
    weights = [torch.tensor(values).float() for values in loss.weights]
    given = (loss, tmp_path / "tile-0", *(side.detach().float() for side in sides), *weights)
    # One uniform number decides a sample, so an even sweep of it gives the expectation.
    sweep = [SimpleNamespace(random=lambda n=n: (n + 0.5) / draws) for n in range(draws)]
    found = zip(*(descent.gradients(*given, uniform) for uniform in sweep), strict=True)
    for gradients, exact in zip(found, expected, strict=True):
        assert (torch.stack(gradients).mean(0) - exact).norm() < error * exact.norm()


@pytest.mark.parametrize("room", [10**8, 100])
@pytest.mark.parametrize(("shape", "dim"), [((60, 45), 6), ((9, 30), 9)])
def test_ppmi_svd_equals_the_exact_svd(shape, dim, room, job, tmp_path):
    matrix = sparse_counts(*shape)
    vectors = fit_svd(on_disk(matrix, tmp_path), replace(job, dim=dim, room=room, epochs=12))
    left, values, _ = np.linalg.svd(np.maximum(log_ratio(matrix, 0.75), 0))
    np.testing.assert_allclose(vectors @ vectors.T, left[:, :dim] * values[:dim] @ left[:, :dim].T, atol=1e-3)
    assert len(list(job.folder.glob("rows-*"))) == (3 if room == 100 else 1)


def test_ppmi_svd_of_a_matrix_of_low_rank(job, tmp_path):
    vectors = fit_svd(on_disk(np.kron(np.eye(2), np.ones((6, 6))), tmp_path), job)
    np.testing.assert_allclose(vectors @ vectors.T, np.kron(np.eye(2), np.full((6, 6), np.log(2))), atol=1e-4)


def test_descent_gives_the_same_vectors_when_killed(job, tmp_path, monkeypatch):
    monkeypatch.setattr(descent, "_SMALLEST_GROUP", 8)
    monkeypatch.setattr(descent, "SAMPLED", 4)
    counts, job = on_disk(sparse_counts(20, 17), tmp_path), replace(job, epochs=3)
    loss = descent.hilbert_mle(counts, job)
    expected = descent.descend(counts, loss, job)[0]
    steps, gradients = [], descent.gradients

    def mortal(*given):
        steps.append(1)
        if len(steps) == 40:  # in the third epoch of 16 steps
            raise KeyboardInterrupt
        return gradients(*given)

    monkeypatch.setattr(descent, "gradients", mortal)
    monkeypatch.setattr(settings, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        descent.descend(counts, loss, job)
    np.testing.assert_array_equal(descent.descend(counts, loss, job)[0], expected)
    assert len(steps) == 40 + 16
