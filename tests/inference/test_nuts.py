import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

from brjax.inference import nuts
from brjax.inference.density import Density
from brjax.inference.diagnostics import diagnose, rhat_and_ess
from brjax.inference.mode import laplace


@pytest.fixture(autouse=True)
def _double_precision():
    with jax.enable_x64(True):
        yield


def binomial(events):
    p = numpyro.sample("p", dist.Beta(0.5, 0.5).expand([2]))
    numpyro.sample("events", dist.Binomial(40, p), obs=events)
    return p


def run(model, *args, **options):
    density, rng, settings = Density.of(model, *args), np.random.default_rng(0), nuts.Settings(**options)
    return nuts.sample(density, laplace(density, rng), nuts.compile_ahead(density, settings), rng, settings)


def test_conjugate_posterior_with_a_zero_cell():
    posterior = run(binomial, np.array([0, 13]))
    exact = stats.beta([0.5, 13.5], [40.5, 27.5])
    assert not posterior.diagnostics.failures
    assert (
        np.abs(posterior.draws.mean((0, 1)) - exact.mean())
        < 4 * exact.std() / np.sqrt(posterior.diagnostics.min_ess)
    ).all()


def test_samples_longer_by_itself_and_gives_up_at_the_limit():
    longer = run(binomial, np.array([0, 13]), samples=50)
    assert longer.draws.shape[1] > 50
    assert not longer.diagnostics.failures
    short = run(binomial, np.array([0, 13]), samples=50, max_samples=100)
    assert short.draws.shape == (2, 100, 2)
    assert "effective sample size" in " ".join(short.diagnostics.failures)


def test_divergences_bring_smaller_steps():
    def cliff():
        x = numpyro.sample("x", dist.Normal().expand([2]))
        numpyro.factor("cliff", -jnp.exp(30 * (x[0] - 1)))
        return x

    first, retried = run(cliff, max_samples=1000), run(cliff)
    assert first.diagnostics.divergent
    assert not retried.diagnostics.failures
    assert retried.statistics["acceptance_rate"].mean() > 0.95


def test_laplace_is_exact_for_a_gaussian():
    covariance = np.array([[1.0, 0.09], [0.09, 0.01]])

    def model():
        numpyro.sample("x", dist.MultivariateNormal(jnp.array([3.0, -1.0]), covariance))

    shape = laplace(Density.of(model), np.random.default_rng(0))
    np.testing.assert_allclose(shape.centre, [3, -1], atol=1e-5)
    np.testing.assert_allclose(shape.root @ shape.root.T, covariance, atol=1e-6)


def test_effective_size_of_an_autoregressive_chain():
    x = np.random.default_rng(0).standard_normal((4, 5000, 30))
    for t in range(1, 5000):
        x[:, t] += 0.8 * x[:, t - 1]
    rhat, ess = rhat_and_ess(x)
    assert ess.mean() == pytest.approx(20_000 * 0.2 / 1.8, rel=0.06)
    assert rhat.max() < 1.01


@pytest.mark.parametrize("spoil", [lambda x: x + 0.5, lambda x: 2 * x, lambda x: 0 * x])
def test_a_chain_that_differs_in_place_or_spread_is_noticed(spoil):
    x, calm = np.random.default_rng(0).standard_normal((2, 1000, 1)), np.zeros((2, 1000), bool)
    assert not diagnose(x, calm).failures
    x[1] = spoil(x[1])
    assert "R-hat" in diagnose(x, calm).failures[0]
