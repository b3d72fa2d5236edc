"""The piecewise exponential model against R's BayesSurvival and SciPy's Kaplan-Meier."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import brjax
from brjax.io.outcomes import read_for_arms
from brjax.io.tables import Table
from brjax.per_arm import sampling, survival
from brjax.runtime import silent
from brjax.workflows.per_arm import read_cells
from tests.summaries import criterion
from tests.trials import mixed_trial, shared


def timed(summary, **keys):
    return criterion("time_to_event", **{"time": "time", "event": "event", "summary": summary} | keys)


def test_matches_bayes_survival():
    file = json.loads(shared("reference/mcda/survival.json").read_text())
    cases, tolerance, cells = file["cases"], file["tolerance"], []
    for case in cases:
        given = case["prior"]
        prior = (
            {"dependent": given["alpha"], "first": [given["alpha0"], given["beta0"]]}
            if given["type"] == "dependent"
            else {"independent": [given["shape"], given["rate"]]}
        )
        spec = brjax.Spec(
            arms=["a", "b"], criteria={"x": timed("median", intervals=case["n_intervals"], prior=prior)}
        )
        rows = pd.DataFrame({key: case[key] for key in ("time", "event")})
        cells.append(
            read_cells(
                spec, *read_for_arms(Table(pd.concat([rows.assign(arm=arm) for arm in "ab"])), spec, []), []
            )["x"][0]
        )
    draws, diagnostics = sampling.sample(
        [cell.evidence for cell in cells],
        np.random.default_rng,
        10_000,
        spec.model.settings,
        silent,
        always_nuts=False,
    )
    assert not diagnostics.failures
    assert diagnostics.min_ess > tolerance["for_effective_draws_at_least"]
    for case, cell, hazards in zip(cases, cells, draws, strict=True):
        expected = case["expected"]
        np.testing.assert_array_equal(cell.evidence.events, case["events_per_interval"])
        np.testing.assert_allclose(
            cell.evidence.exposure, case["exposure_per_interval"], rtol=tolerance["interval_counts_rel"]
        )
        medians = survival.criterion(hazards, cell.edges, "median", None)
        means = survival.criterion(hazards, cell.edges, "restricted_mean", case["tau"])
        for ours, theirs in (
            (medians, expected["median_capped_at_tau"]),
            (means, expected["restricted_mean_to_tau"]),
        ):
            assert abs(ours.mean() - theirs["mean"]) < tolerance["mean_in_posterior_sd"] * theirs["sd"]
            assert np.quantile(ours, [0.025, 0.5, 0.975]) == pytest.approx(
                [theirs[q] for q in ("q025", "q500", "q975")],
                abs=tolerance["quantile_in_posterior_sd"] * theirs["sd"],
            )
        unreached = np.isclose(medians, case["tau"]).mean()
        assert unreached == pytest.approx(
            expected["prob_median_beyond_tau"], abs=tolerance["probability_abs"]
        )
        for time, mean, sd in zip(
            *(expected[f"survival_{key}"] for key in ("times", "mean", "sd")), strict=True
        ):
            ours = survival.criterion(hazards, cell.edges, "survival", time).mean()
            assert abs(ours - mean) < tolerance["mean_in_posterior_sd"] * sd
        enough = np.array(case["events_per_interval"]) >= 5
        np.testing.assert_allclose(
            np.median(hazards, 1)[enough],
            np.array(expected["hazard_median"])[enough],
            rtol=tolerance["hazard_median_rel_where_interval_has_5_events"],
        )


def assert_follows_kaplan_meier(result, table):
    """Within half a posterior SD; a median within one, as Kaplan-Meier's own moves in steps."""
    for name, one in result.fit.spec.criteria.items():
        for arm, ours in result.summary["effects"][name].items():
            rows = table[table["arm"] == arm].dropna(subset=[one.time, one.event])
            curve = stats.ecdf(stats.CensoredData.right_censored(rows[one.time], rows[one.event] == 0)).sf
            if one.summary == "median":
                expected = curve.quantiles[curve.probabilities <= 0.5 + 1e-9][0]
            elif one.summary == "survival":
                expected = curve.evaluate(one.horizon)
            else:
                expected = (
                    curve.evaluate((np.arange(20_000) + 0.5) / 20_000 * one.horizon).mean() * one.horizon
                )
            assert abs(ours["mean"] - expected) < (1 if one.summary == "median" else 0.5) * ours["sd"], (
                name,
                arm,
            )


def test_defaults_follow_kaplan_meier_on_real_trials():
    """One arm of the spec for each arm of four trials, with time in units of each trial's horizon."""
    veteran = json.loads(shared("reference/mcda/survival.json").read_text())["cases"][:2]
    parts = [
        pd.DataFrame({"arm": case["id"], "time": np.array(case["time"]) / 12, "event": case["event"]})
        for case in veteran
    ]
    for file, arm, event, horizon in [
        ("ist.csv.gz", "aspirin", "died", 180),
        ("pbc.csv", "arm", "died", 3650),
        ("actg175.csv", "arm", "event", 1000),
    ]:
        trial = pd.read_csv(shared(f"data/{file}"))
        parts.append(
            pd.DataFrame(
                {
                    "arm": file + trial[arm].astype(str),
                    "time": trial["time_days"] / horizon,
                    "event": trial[event],
                }
            )
        )
    table = pd.concat(parts)
    criteria = {name: timed(name, horizon=1) for name in ("survival", "restricted_mean")}
    result = brjax.assess(
        {"arms": list(table["arm"].unique()), "criteria": criteria, "model": {"samples": 1000}}, table
    )
    assert result.converged
    assert_follows_kaplan_meier(result, table)
    medians = brjax.assess(
        {"arms": [case["id"] for case in veteran], "criteria": {"x": timed("median")}}, pd.concat(parts[:2])
    )
    assert_follows_kaplan_meier(medians, table)


def test_the_time_unit_changes_nothing_and_an_unreached_median_stops():
    table = mixed_trial().rename(columns={"months": "time", "died": "event"})
    table.loc[:5, "time"] = 0
    spec = {"arms": ["control", "low", "high"], "criteria": {"x": timed("median")}}
    months, seconds = (brjax.assess(spec, table.assign(time=table["time"] * unit)) for unit in (1, 2.6e6))
    assert_follows_kaplan_meier(months, table)
    error = months.effects["sd"] * np.sqrt(2 / months.summary["diagnostics"]["min_ess"])
    assert ((seconds.effects["mean"] / 2.6e6 - months.effects["mean"]).abs() < 4 * error).all()

    early = table.assign(event=table["event"] * (table["time"] < 15), time=table["time"].clip(upper=15))
    exact = {"prior": {"independent": [0.5, 0]}}
    with pytest.raises(brjax.InputError, match=r"median is not reached.*arm 'control'.*restricted_mean"):
        brjax.assess(spec | {"criteria": {"x": timed("median", best=14, **exact)}}, early)
    with pytest.warns(brjax.ModelWarning, match="lower bounds"):
        capped = brjax.assess(
            spec | {"criteria": {"x": timed("median", best=14, **exact)}, "out_of_range": "clip"}, early
        )
    with pytest.raises(brjax.InputError, match="median is not reached"):
        brjax.rerank(capped, {"criteria": {"x": {"worst": 0, "best": 30}}})
    with pytest.raises(brjax.InputError, match="beyond the longest follow-up of 15 in arm 'control'"):
        brjax.assess(spec | {"criteria": {"x": timed("survival", horizon=20)}}, early)
