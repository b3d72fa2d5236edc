"""Default settings on five real trials, against summaries and estimates from R."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

import brjax
from tests.trials import CDISC, TESTS, reference, shared


def assert_matches_arm_summaries(result, summaries, names):
    """Within 2.5 standard errors: the model adjusts for chance imbalance and borrows for missing outcomes."""
    assert result.converged
    for arm, known in summaries.items():
        for name, key in names.items():
            criterion, ours = result.fit.spec.criteria[name], result.summary["effects"][name][arm]
            theirs = known[criterion.type][key]
            if criterion.type == "binary":
                mean, n = theirs["events"] / theirs["n"], theirs["n"]
                error = np.sqrt((theirs["events"] + 1) * (1 - mean)) / n
            elif criterion.type == "continuous":
                mean, error, n = theirs["mean"], theirs["sd"] / np.sqrt(theirs["n"]), theirs["n"]
            elif criterion.type == "ordinal":
                scores = np.repeat(
                    [criterion.scores[criterion.levels.index(str(k))] for k in theirs["levels"]],
                    theirs["counts"],
                )
                mean, error, n = scores.mean(), scores.std() / np.sqrt(len(scores)), len(scores)
            else:
                keys = (
                    ("rmst", "rmst_se")
                    if criterion.summary == "restricted_mean"
                    else ("survival_at_horizon", "survival_se")
                )
                mean, error, n = (theirs[k] for k in (*keys, "n"))
            assert ours["n"] == n
            assert abs(ours["mean"] - mean) < 2.5 * error, (arm, name)
            assert 0.4 < ours["sd"] / error < 1.6, (arm, name)


@pytest.mark.parametrize(
    ("trial", "key"),
    [
        ("indo", "indo_rct"),
        pytest.param("ist", "ist_by_heparin", marks=pytest.mark.long),
        pytest.param("actg175", "actg175", marks=pytest.mark.long),
        pytest.param("pbc", "pbc", marks=pytest.mark.long),
    ],
)
def test_real_trial(trial, key):
    summaries = json.loads(shared("reference/mlt/arm_summaries.json").read_text())[key]
    result = brjax.assess(TESTS / "specs" / f"{trial}.toml")
    times = {"progression_free": "progression", "survival": "death"}
    names = {
        name: times.get(name) or criterion.column for name, criterion in result.fit.spec.criteria.items()
    }
    assert_matches_arm_summaries(result, summaries, names)
    assert result.summary["patients"]["n"] == sum(arm["n"] for arm in summaries.values())
    assert any("is the only risk" in warning for warning in result.warnings) == (trial != "ist")


def test_cdisc_pilot(tmp_path):
    known, result = reference("cdisc_summaries.json"), brjax.demo(out=tmp_path)
    names = {name: name for name in result.fit.spec.criteria} | {
        "adas_cog": "adas_chg_locf",
        "cibic": "cibic_locf",
    }
    assert_matches_arm_summaries(result, known["arms"], names)
    for arm, ancova in known["adas_ancova_vs_placebo"].items():
        ours = result.summary["treatment_effects"]["adas_cog"][arm]
        assert abs(ours["mean"] - ancova["est"]) < 0.5 * ancova["se"]  # its covariates differ
        assert ours["sd"] == pytest.approx(ancova["se"], rel=0.1)
    assert "CDISC" in (tmp_path / "TERMS.md").read_text()


def test_treatment_effects_match_lavaan_with_full_loadings():
    lavaan = json.loads(shared("reference/mlt/lavaan_pbc.json").read_text())
    table = pd.read_csv(shared("data/pbc.csv")).eval("platelet100 = platelet_1y / 100")
    anchors = lavaan["outcomes"][:2]
    criteria = {
        n: {
            "role": "risk" if n == anchors[1] else "benefit",
            "type": "continuous",
            "column": n,
            "better": "lower",
        }
        for n in lavaan["outcomes"]
    }
    model = {"kind": "latent_trait", "covariates": ["age", "sex"], "loadings": "full", "anchors": anchors}
    result = brjax.assess({"arms": ["placebo", "penicillamine"], "model": model, "criteria": criteria}, table)
    assert result.converged
    for name, known in lavaan["fits"]["orthogonal_fiml"]["coefficients"].items():
        ours = result.summary["treatment_effects"][name]["penicillamine"]
        assert abs(ours["mean"] - known["trt"]["est"]) < 0.2 * known["trt"]["se"]
        assert ours["sd"] == pytest.approx(known["trt"]["se"], rel=0.12)


@pytest.mark.long
def test_monte_carlo_error_matches_refits_with_other_seeds():
    spec, table = (
        tomllib.loads((CDISC / "spec.toml").read_text()),
        {path.name: path for path in CDISC.iterdir()},
    )
    summaries = [brjax.assess(spec | {"seed": seed}, table).summary for seed in range(1, 11)]
    assert all(one["converged"] for one in summaries)
    population = [
        (one["rank_acceptability"]["Placebo"][0], one["diagnostics"]["monte_carlo_error"])
        for one in summaries
    ]
    patients = [
        (x["mean"], x["monte_carlo_error"])
        for one in summaries
        for x in [one["patients"]["arms"]["Placebo"]["first_rank"]]
    ]
    for pairs in (population, patients):
        estimates, errors = np.array(pairs).T
        # The central 99.8% of an SD from ten values.
        assert 0.36 < estimates.std(ddof=1) / np.sqrt(np.mean(errors**2)) < 1.76
