import json

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from brjax.results.fviii.curves import Curve
from brjax.results.fviii.evaluation import Outcomes, compare
from tests.fviii.cases import reference
from tests.trials import shared

CASES = {case["name"]: case for case in reference("roc_pr")["cases"]}


@pytest.mark.parametrize("name", [*CASES, "haemophilia_carriers_real"])
def test_statistics_match_proc_and_prroc(name):
    every = (
        CASES.values()
        if name in CASES
        else json.loads(shared("reference/fviii/roc_pr.json").read_text())["cases"]
    )
    (case,) = (one for one in every if one["name"] == name)
    bled, score = np.array(case["outcome"], bool), np.array(case["score"], float)
    outcomes, curve = Outcomes(bled, np.arange(len(bled))), Curve.of(bled, score)
    found = outcomes.evaluate(score)
    summary = found.summary
    assert summary["auc"]["value"] == pytest.approx(case["auc"])
    assert summary["auc"]["delong_variance"] == pytest.approx(case["delong_variance"])
    assert summary["pr_auc"] == pytest.approx(case["pr_auc_davis_goadrich"])
    assert summary["youden_j"]["value"] == pytest.approx(case["youden_j"])
    best = np.flatnonzero(curve.youden() == curve.youden().max())[::-1]
    thresholds = [x if np.isfinite(x) else None for x in curve.thresholds[best]]
    assert thresholds == pytest.approx(case["youden"]["threshold"])
    for key in ("sensitivity", "specificity"):
        assert getattr(curve, key)[best] == pytest.approx(case["youden"][key])
        assert summary[key]["value"] == pytest.approx(case["youden"][key][-1])
    # A 2.5% quantile of 2,000 replicates has a standard error of 0.06 SD, and both sides have one.
    slack = 4 * 0.06 * (2 * case["delong_variance"]) ** 0.5 + 1e-9
    assert summary["auc"]["stratified"] == pytest.approx(case["bootstrap_ci95"], abs=slack)
    if paired := case.get("paired"):
        difference = compare(found, outcomes.evaluate(np.array(paired["score"], float)))
        assert difference["value"] == pytest.approx(case["auc"] - paired["auc"])
        assert (difference["delong_z"], difference["delong_p_value"]) == pytest.approx(
            (paired["delong_z"], paired["p_value"])
        )


def test_the_bootstrap_by_patient_matches_resampling_patients():
    rng = np.random.default_rng(0)
    patient, frailty = np.repeat(np.arange(40), 100), rng.normal(size=(40, 1))
    forecast = 0.04 * np.exp(0.5 * frailty + rng.normal(0, 0.3, (40, 100)))
    bled = rng.random((40, 100)) < forecast * np.exp(rng.normal(size=(40, 1)))
    summary = Outcomes(bled.ravel(), patient).evaluate(forecast.ravel()).summary
    resamples = rng.integers(40, size=(500, 40))
    for key, statistic in (("auc", roc_auc_score), ("brier", brier_score_loss)):
        assert summary[key]["value"] == pytest.approx(statistic(bled.ravel(), forecast.ravel()))
        replicates = [statistic(bled[rows].ravel(), forecast[rows].ravel()) for rows in resamples]
        expected = np.quantile(replicates, [0.025, 0.975])
        assert summary[key]["by_patient"] == pytest.approx(expected, abs=4 * 0.135 * np.std(replicates))
    assert np.ptp(summary["auc"]["by_patient"]) > 1.5 * np.ptp(summary["auc"]["stratified"])

    top, decile = forecast > np.quantile(forecast, 0.9), summary["calibration"][-1]
    error = ((bled - forecast) * top).sum(1).std(ddof=1) * 40**0.5
    assert list(decile.values()) == pytest.approx(
        [400, forecast[top].sum(), bled[top].sum(), error], rel=1e-6
    )


def test_without_bleeds_there_is_no_curve():
    summary = Outcomes(np.zeros(50, bool), np.arange(50) // 25).evaluate(np.full(50, 0.01)).summary
    assert summary["auc"] is None
    assert summary["brier"]["value"] == pytest.approx(1e-4)
