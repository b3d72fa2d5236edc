import jax
import numpy as np
import pytest
from scipy import stats

import brjax

DRAWS = 200_000


@pytest.fixture(scope="module")
def sampler():
    return brjax.DirichletSampler.draw(np.random.default_rng(0), draws=DRAWS, criteria=3)


@pytest.mark.parametrize("concentration", [0.001, 0.01, 0.05, 0.3, 1, 3, 30, 1000, 10_000, 100_000])
@pytest.mark.parametrize("others", [(1.0, 2.0), (0.1, 40.0)])
def test_each_weight_is_beta_distributed(sampler, concentration, others):
    alpha = concentration * np.array([1.0, *others])
    weights = np.asarray(sampler(alpha, alpha.sum()), float)[:, 0]
    np.testing.assert_allclose(weights.sum(1), 1, atol=1e-6)
    for own, w in zip(alpha, weights.T, strict=True):
        beta = stats.beta(own, alpha.sum() - own)
        # Wherever float32 can tell points apart, above the floor of exp(-60).
        points = np.r_[np.clip(beta.ppf(np.linspace(0.001, 0.999, 99)), 1e-18, 1 - 1e-4), 0.5]
        gap = np.abs(np.searchsorted(np.sort(w), points, "right") / DRAWS - beta.cdf(points)).max()
        assert gap < stats.kstwobign.isf(1e-5) / np.sqrt(DRAWS)


def test_weights_covary_as_a_dirichlet(sampler):
    alpha = np.array([0.2, 1.0, 2.5])
    weights = np.asarray(sampler(alpha, alpha.sum()), float)[:, 0]
    np.testing.assert_allclose(
        np.cov(weights.T), stats.dirichlet(alpha).cov(), atol=4 * 0.07 / np.sqrt(DRAWS)
    )


@pytest.mark.parametrize("confidence", [1e-30, 1e-3, 1, 1e30])
def test_zero_stays_zero_and_positive_stays_positive(sampler, confidence):
    weights = np.asarray(sampler([1, 0, 1e-3], confidence))[:, 0]
    assert (weights[:, 1] == 0).all()
    assert (weights[:, [0, 2]] > 0).all()


def test_infinite_confidence_fixes_the_weights(sampler):
    np.testing.assert_allclose(
        sampler([5, 0, 3], np.inf), np.tile([5 / 8, 0, 3 / 8], (DRAWS, 1, 1)), rtol=1e-6
    )


def test_gradient_of_the_mean_weight(sampler):
    def first(mean):
        return sampler(mean, 6.0)[..., 0].mean()

    np.testing.assert_allclose(jax.grad(first)(np.array([0.2, 0.3, 0.5])), [0.8, -0.2, -0.2], atol=0.005)
