import jax
import numpy as np
import pytest
from scipy import integrate, optimize

from brjax.io.outcomes import parse
from brjax.io.tables import Table
from brjax.outcomes import TimeToEvent
from tests import brute_force
from tests.trials import mixed_spec, mixed_trial, prepared


@pytest.fixture(autouse=True)
def _double_precision():
    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"):
        yield


@pytest.mark.parametrize("name", list(mixed_spec()["criteria"]))
def test_log_prob_and_its_fast_path_match_scipy(name):
    table, rng = mixed_trial(90).dropna(), np.random.default_rng(0)
    model, _ = prepared(mixed_spec(), table)
    extra = [row for group in brute_force.random_parameters(model, rng, 0).extras for row in group][
        model.criteria.index(name)
    ]
    outcome, eta = model.outcomes[name], rng.normal(0, 1.5, (3, len(table)))
    y = outcome.encode(parse(Table(table), model.spec.criteria[name], model.spec.columns_of(name), []))
    expected = brute_force.log_density(model, name, table, eta, extra)
    np.testing.assert_allclose(outcome.log_prob(y, eta, extra), expected, atol=1e-9)
    if terms := outcome.logistic_terms(y, eta[0], extra):
        offset, sign, constant = map(np.asarray, terms)
        np.testing.assert_allclose(
            constant - (np.abs(sign) * np.logaddexp(0, -sign * offset)).sum(0), expected[0], atol=1e-9
        )


@pytest.mark.parametrize("summary", ["survival", "restricted_mean", "median"])
@pytest.mark.parametrize("eta", [-30, -1, 0.4, 3])
def test_survival_summaries(summary, eta):
    edges, hazards = np.array([0, 0.1, 0.5, 1]), np.array([2.0, 0.5, 3.0])
    horizon = 1.0 if summary == "median" else 0.7
    outcome = TimeToEvent(edges, np.zeros(3), np.asarray(1.0), np.asarray(horizon), summary)

    def survival(t):
        return np.exp(-np.exp(eta) * np.interp(t, edges, np.r_[0, np.cumsum(hazards * np.diff(edges))]))

    expected = {
        "survival": survival(0.7),
        "restricted_mean": integrate.quad(survival, 0, 0.7, points=[0.1, 0.5])[0],
        "median": optimize.brentq(lambda t: survival(t) - 0.5, 0, 1)
        if survival(1) < 0.5
        else outcome.ceiling(),
    }
    assert outcome.mean(np.float64(eta - 1), np.float64(1), hazards) == pytest.approx(
        expected[summary], rel=1e-7
    )


def test_events_at_time_zero_count():
    columns = {"time": np.array([0, 0, 0, 0, 2, 5.0]), "event": np.array([1, 1, 1, 0, 1, 0.0])}
    outcome = TimeToEvent.from_data(columns, {"summary": "median"})
    log_prob = outcome.log_prob(outcome.encode(columns), np.zeros((1, 6)), np.full(len(outcome.pooled), 2.0))
    np.testing.assert_allclose(log_prob[0], columns["event"] * np.log(2) - 2 * columns["time"] / 5)
