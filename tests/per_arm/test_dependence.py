"""Correlated outcomes and clustered counts under the per-arm model, against the bootstrap."""

import warnings

import numpy as np
import pytest
from scipy import stats

import brjax
from brjax.per_arm import dependence
from tests.trials import ARMS, mixed_spec, mixed_trial

NAMES = ["score", "grade", "survival", "rash", "attacks", "marker"]


def per_arm(names=NAMES, **model):
    spec = mixed_spec(names) | {"model": model, "weights": {}}
    if "survival" in names:  # a conjugate prior spares the sampler
        spec["criteria"]["survival"] |= {"prior": {"independent": [0.5, 0]}}
    return spec


def kaplan_meier_summary(time, event, summary, horizon):
    curve = stats.ecdf(stats.CensoredData(time[event], right=time[~event])).sf
    if summary == "median":
        return curve.quantiles[curve.probabilities <= 0.5][0]
    if summary == "survival":
        return curve.evaluate(horizon)
    steps = np.r_[0, curve.quantiles[curve.quantiles < horizon]]
    return curve.evaluate(steps) @ np.diff(steps, append=horizon)


def test_the_joint_posterior_has_the_bootstraps_correlations_and_spread():
    trial, spec, rng = mixed_trial(1500), per_arm(), np.random.default_rng(0)
    with pytest.warns(brjax.ModelWarning, match="correlated within patients|widened to match") as caught:
        draws = brjax.assess(spec, trial).fit.effects[0, :, 2]
    assert sum("independent = true" in str(one.message) for one in caught) == 2
    own, timed = trial[trial["arm"] == ARMS[2]], spec["criteria"]["survival"]
    columns = {name: x.to_numpy() for name, x in own.items()}

    def estimates(rows):
        x = {name: column[rows] for name, column in columns.items()}
        special = {
            "survival": kaplan_meier_summary(x["months"], x["died"] > 0, timed["summary"], timed["horizon"]),
            "attacks": x["attacks"].sum() / x["years"].sum(),
        }
        return [special[name] if name in special else np.nanmean(x[name]) for name in spec["criteria"]]

    resampled = np.array([estimates(rng.integers(len(own), size=len(own))) for _ in range(3000)])
    assert np.abs(np.corrcoef(resampled.T) - np.eye(6)).max() > 0.3
    np.testing.assert_allclose(np.corrcoef(draws.T), np.corrcoef(resampled.T), atol=0.06)
    np.testing.assert_allclose(draws.std(0), resampled.std(0), rtol=0.07)


@pytest.mark.parametrize(
    ("summary", "horizon"), [("survival", 1), ("restricted_mean", 1.5), ("median", None)]
)
def test_influence_on_survival_predicts_resampled_estimates(summary, horizon):
    rng = np.random.default_rng(1)
    time, censoring = np.ceil(rng.weibull(1.2, 2000) * 200) / 200, rng.uniform(0.2, 3, 2000)
    time, event = np.minimum(time, censoring), time <= censoring
    influence = dependence.influence_on_survival(time, event, summary, horizon)
    samples = rng.integers(2000, size=(100, 2000))
    estimates = [kaplan_meier_summary(time[rows], event[rows], summary, horizon) for rows in samples]
    assert np.corrcoef(influence[samples].sum(1), estimates)[0, 1] > (0.95 if horizon is None else 0.999)


def test_coupling_keeps_each_criterions_draws_and_ignores_their_order():
    trial, names = mixed_trial(), ["score", "grade", "rash", "marker"]
    coupled, apart = (
        brjax.assess(per_arm(names, independent=x), trial).fit.effects[0] for x in (False, True)
    )
    np.testing.assert_array_equal(np.sort(coupled, 0), np.sort(apart, 0))
    assert np.abs(np.corrcoef(apart[:, 0].T) - np.eye(4)).max() < 0.04
    spec = per_arm(names)
    spec["criteria"] = dict(reversed(spec["criteria"].items()))
    np.testing.assert_allclose(brjax.assess(spec, trial[::-1]).fit.effects[0, ..., ::-1], coupled, rtol=1e-9)


def test_unrelated_outcomes_and_poisson_counts_are_left_alone():
    rng = np.random.default_rng(0)
    trial = mixed_trial(900).apply(lambda column: rng.permutation(column.to_numpy(copy=True)))
    trial["attacks"], trial["rash"] = rng.poisson(2 * trial["years"]), trial["rash"] * (trial["arm"] != "low")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*independent = true")
        default, papers = (brjax.assess(per_arm(independent=x), trial).fit.effects for x in (None, True))
    np.testing.assert_array_equal(default, papers)


def test_the_latent_trait_model_refuses_independent():
    with pytest.raises(brjax.InputError, match="independent would be ignored"):
        brjax.assess(mixed_spec(independent=True), mixed_trial())
