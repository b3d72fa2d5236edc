"""One simulated trial with every outcome type, through assess, score, profile and the estimator."""

import dataclasses
import json
import shutil

import h5py
import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import brjax
from brjax.io.cohort import read_cohort
from brjax.io.tables import Table
from brjax.latent import population
from brjax.report.assessment import page as render
from tests import brute_force
from tests.trials import ARMS, EFFECTS, mixed_spec, mixed_trial, prepared

NUMBERS = ["utility", "utility_difference", "utility_difference_sd", "rank_1", "rank_2", "rank_3"]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """An assessment with every outcome type, an effect modifier and missing values; and its folder."""
    folder = tmp_path_factory.mktemp("mixed")
    return brjax.assess(mixed_spec(), mixed_trial(), out=folder), folder


@pytest.fixture(scope="module")
def result(mixed):
    return mixed[0]


def coded(fit, table):
    return read_cohort(Table(table), fit.model, [], with_outcomes=False).covariates


def assert_same_rows(a, b, draws=10_000):
    """Up to float32 rounding, which may turn a draw or two."""
    np.testing.assert_allclose(a[NUMBERS[:3]], b[NUMBERS[:3]], atol=1e-4)
    np.testing.assert_allclose(a[NUMBERS[3:]], b[NUMBERS[3:]], atol=3 / draws)


def test_true_effects_are_recovered(result):
    assert result.converged
    for name, arms in result.summary["treatment_effects"].items():
        for arm, dose in (("low", 0.5), ("high", 1)):
            assert abs(arms[arm]["mean"] - dose * EFFECTS[name]) < 3.5 * arms[arm]["sd"]
    rho = result.summary["latent_traits"]["rho"]
    assert abs(rho["mean"] - 0.4) < 3.5 * rho["sd"]


def test_the_effect_modifier_is_found(result):
    gain = result.predictions["score"].unstack().eval("high - control")
    assert gain.corr(mixed_trial().set_index("id")["age"]) > 0.9


def test_files_follow_the_contract(mixed):
    result, folder = mixed
    assert sorted(path.name for path in folder.iterdir()) == [
        "fit.nc",
        "patients.csv",
        "report.html",
        "summary.json",
    ]
    summary = json.loads((folder / "summary.json").read_text(), parse_constant=pytest.fail)
    assert summary == result.summary
    assert list(summary["effects"]) == list(mixed_spec()["criteria"])
    assert summary["effects"]["score"]["low"]["n"] == mixed_trial().query("arm == 'low'")["score"].count()
    assert {"max_rhat", "min_ess", "divergences", "monte_carlo_error"} <= set(summary["diagnostics"])
    assert summary["utility_difference"]["control"] == {"mean": 0, "sd": 0, "lower": 0, "upper": 0}
    assert any("'age' is missing for" in warning for warning in summary["warnings"])
    patients = pd.read_csv(folder / "patients.csv", dtype={"id": str})
    assert list(patients)[:8] == ["id", "arm", *NUMBERS]
    assert patients[["id", "arm"]][2:4].to_numpy().tolist() == [["0000", "high"], ["0001", "control"]]
    ranks = patients[NUMBERS[3:]].to_numpy().reshape(-1, 3, 3)
    np.testing.assert_allclose([ranks.sum(1), ranks.sum(2)], 1, atol=1e-5)


def test_population_effects_match_simulated_patients(result):
    fit, rng, draws = result.fit, np.random.default_rng(0), 60_000
    x = coded(fit, mixed_trial())
    values = brute_force.new_patient(fit, x[rng.integers(len(x), size=draws)], rng, draws)
    assert (np.abs(fit.effects.mean((0, 1)) - values.mean(1)) < 4 * values.std(1) / np.sqrt(draws)).all()
    j = fit.model.criteria.index("marker")
    np.testing.assert_allclose(fit.ranges[:, j], np.quantile(values[..., j], [0.975, 0.025]), atol=0.03)


def test_the_populations_median_is_that_of_all_its_patients_times():
    spec, rng, count = mixed_spec(), np.random.default_rng(0), 400_000
    spec["criteria"]["survival"] |= {"summary": "median", "horizon": None}
    model, trial = prepared(spec, mixed_trial())
    structure, j, outcome = model.structure, model.criteria.index("survival"), model.outcomes["survival"]
    parameters = brute_force.random_parameters(model, rng, 0.3)
    parameters.intercept[j] += 1.5  # so that the medians are reached
    draws = jax.tree.map(lambda x: x[None, None], parameters)
    medians = population.effects(structure, draws, trial.covariates)[0, 0, :, j]
    hazards = next(x[0] for g, x in zip(structure.groups, parameters.extras, strict=True) if g.start == j)
    cumulative = np.r_[0, np.cumsum(hazards * np.diff(outcome.edges))]
    for arm, median in enumerate(medians):
        assert median < 1
        design = structure.design(trial.covariates[np.arange(count) % len(trial)], np.full(count, arm))
        eta = rng.normal(parameters.intercept[j] + design @ parameters.slopes[j], parameters.trait_sd[j])
        times = np.interp(rng.exponential(np.exp(-eta)), cumulative, outcome.edges)
        assert (times < median).mean() == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(count))


def plain_ranking(fit, values, concentration, rng):
    """First-rank indicators and utilities, `[arm, draw]`."""
    partial = (values - fit.ranges[0]) / (fit.ranges[1] - fit.ranges[0])
    utility = np.einsum("adc,dc->ad", partial, rng.dirichlet(concentration, values.shape[1]))
    return utility == utility.max(0), utility


def test_population_ranking_matches_numpy(result):
    fit, rng = result.fit, np.random.default_rng(0)
    values = np.tile(np.concatenate(fit.effects).swapaxes(0, 1), (1, 50, 1))
    first, _ = plain_ranking(
        fit, values, [8 * mixed_spec()["weights"]["mean"][name] / 16 for name in fit.criteria], rng
    )
    np.testing.assert_allclose(
        result.rank_acceptability["rank_1"],
        first.mean(1),
        atol=4 * result.summary["diagnostics"]["monte_carlo_error"],
    )


def test_new_patients_match_numpy(result):
    fit, rng, draws = result.fit, np.random.default_rng(0), 40_000
    table = mixed_trial(4, seed=9)[["id", "age", "site"]].assign(confidence=[0.5, 3, 20, 500])
    own = rng.dirichlet(np.ones(6), 4)
    table[[f"weight_{name}" for name in fit.model.criteria]] = 7 * own
    scores = brjax.score(fit, table)
    for i, x in enumerate(coded(fit, table)):
        first, utility = plain_ranking(
            fit, brute_force.new_patient(fit, x, rng, draws), own[i] * table["confidence"][i], rng
        )
        rows, error = scores[3 * i : 3 * i + 3], np.sqrt(1 / draws + 1 / 10_000)
        for column, plain in (
            ("rank_1", first),
            ("utility", utility),
            ("utility_difference", utility - utility[0]),
        ):
            assert (np.abs(rows[column] - plain.mean(1)) <= 4 * error * plain.std(1) + 1e-6).all()
        np.testing.assert_allclose(rows["utility_difference_sd"], (utility - utility[0]).std(1), rtol=0.1)


def test_a_row_depends_only_on_its_patient(result):
    table = mixed_trial(700, seed=5)
    for conditioned in (False, True):
        everyone = brjax.score(result, table, condition_on_outcomes=conditioned).set_index("id")
        few = brjax.score(result, table[::-97], condition_on_outcomes=conditioned)
        assert_same_rows(few, everyone.loc[few["id"].unique()])


def test_outcomes_are_used_only_on_request(result):
    table = mixed_trial()
    pd.testing.assert_frame_equal(
        brjax.score(result, table), brjax.score(result, table[["id", "age", "site"]])
    )
    conditioned = brjax.score(result, table, condition_on_outcomes=True)
    pd.testing.assert_frame_equal(conditioned, result.patients)
    assert (
        conditioned.query("arm == 'low'").set_index("id")["utility"].corr(table.set_index("id")["score"])
        > 0.4
    )


def test_shared_own_and_fixed_weights_agree(result):
    table = mixed_trial(5, seed=6)[["id", "age", "site"]]
    own = table.assign(**{f"weight_{name}": w for name, w in mixed_spec()["weights"]["mean"].items()})
    own.loc[0, own.columns[3:]] = np.nan
    with pytest.warns(brjax.DataWarning, match="1 of 5 patients have no weights"):
        assert_same_rows(brjax.score(result, own), brjax.score(result, table))
    assert_same_rows(
        brjax.score(result, own.assign(confidence=np.inf)), brjax.score(result, own.assign(confidence=1e12))
    )


def test_profile_agrees_with_score(result):
    table = mixed_trial(2, seed=7)
    profile = brjax.profile(result, table)[1]
    rows = brjax.score(result, table)[3:]
    np.testing.assert_allclose(profile.rank_acceptability, rows[NUMBERS[3:]], atol=3e-4)
    np.testing.assert_allclose(profile.utility_difference.mean(), rows["utility_difference"][1:], atol=1e-5)
    np.testing.assert_allclose(
        profile.sweep.loc[50], brjax.score(result, table.assign(confidence=50))["rank_1"][3:], atol=3e-4
    )
    assert list(profile.sweep.index) == list(range(1, 51))


def test_who_wins_is_described_from_the_table(result):
    winner = result.patients.loc[result.patients.groupby("id")["rank_1"].idxmax()].set_index("id")["arm"]
    table = mixed_trial().set_index("id")
    for arm, described in result.summary["patients"]["arms"].items():
        group = table[winner == arm]
        assert described["best_for"] == len(group)
        if len(group):
            assert described["covariates"]["age"]["mean"] == pytest.approx(group["age"].mean())
            assert described["covariates"]["site"]["levels"]["west"] == pytest.approx(
                (group["site"] == "west").mean()
            )


@pytest.mark.long
def test_units_and_order_change_no_conclusion(result):
    table = (
        mixed_trial()
        .sample(frac=1, random_state=0)
        .eval("age = age * 365.25\nscore = 1e6 + score / 1000\nmonths = months * 30\nyears = years * 52")
    )
    spec = mixed_spec(list(mixed_spec()["criteria"])[::-1])
    spec["criteria"]["score"] |= {"worst": 1e6 + 0.04, "best": 1e6 + 0.065}
    spec["criteria"]["survival"] |= {"horizon": 36 * 30, "worst": 300, "best": 36 * 30}
    spec["criteria"]["attacks"] |= {"worst": 5 / 52}
    other = brjax.assess(spec, table)
    error = np.hypot(*(one.summary["diagnostics"]["monte_carlo_error"] for one in (result, other)))
    np.testing.assert_allclose(other.rank_acceptability, result.rank_acceptability, atol=4 * error)
    both = result.patients.merge(other.patients, on=["id", "arm"])
    assert (
        (both["rank_1_x"] - both["rank_1_y"]).abs()
        < 6 * np.hypot(both["monte_carlo_error_x"], both["monte_carlo_error_y"])
    ).all()
    ours, theirs = (one.treatment_effects.loc["score"] for one in (result, other))
    assert ((1000 * theirs["mean"] - ours["mean"]).abs() < 4 * ours["sd"] * np.sqrt(2 / 400)).all()


def test_the_estimator_in_a_pipeline(result):
    """Scaling a covariate changes nothing, so it gives the same fit again, within Monte Carlo error."""
    trial, scale = mixed_trial(), (StandardScaler(), ["age"])
    steps = make_column_transformer(scale, remainder="passthrough", verbose_feature_names_out=False)
    pipeline = make_pipeline(steps.set_output(transform="pandas"), brjax.TreatmentRanker(mixed_spec()))
    pipeline.fit(trial[["age", "site"]], pl.from_pandas(trial.drop(columns=["age", "site"])))
    table = mixed_trial(300, seed=4)
    new, expected = table[["age", "site"]], brjax.score(result, table)
    chances = pipeline.predict_proba(new)
    assert (
        np.abs(chances.ravel() - expected["rank_1"]) < 6 * np.sqrt(2) * expected["monte_carlo_error"]
    ).all()
    assert list(pipeline.predict(new)) == [ARMS[k] for k in chances.argmax(1)]
    assert list(pipeline.get_feature_names_out()) == ["utility_control", "utility_low", "utility_high"]


def test_a_stored_fit_scores_the_same_and_holds_no_patient(mixed):
    result, folder = mixed
    loaded, table = brjax.load(folder / "fit.nc"), mixed_trial(30, seed=8)
    assert (loaded.spec, loaded.diagnostics, loaded.provenance) == (
        result.fit.spec,
        result.fit.diagnostics,
        result.fit.provenance,
    )
    np.testing.assert_array_equal(loaded.effects, result.fit.effects)
    for conditioned in (False, True):
        pd.testing.assert_frame_equal(
            *(brjax.score(one, table, condition_on_outcomes=conditioned) for one in (loaded, result))
        )
    tree = xr.load_datatree(folder / "fit.nc")
    assert tree["posterior"]["rho"].dims == ("chain", "draw")
    assert all(450 not in group.sizes.values() for group in tree.subtree)


def test_damaged_fits_are_refused(mixed, tmp_path):
    whole, path = (mixed[1] / "fit.nc").read_bytes(), tmp_path / "fit.nc"
    middle = len(whole) // 2
    for content in (b"", b"id,arm\n", whole[:middle], whole[:middle] + bytes(64) + whole[middle + 64 :]):
        path.write_bytes(content)
        with pytest.raises(brjax.InputError, match="damaged"):
            brjax.load(path)
    shutil.copy(mixed[1] / "fit.nc", path)
    with h5py.File(path, "r+") as file:
        file.attrs["brjax_format"] = 99
    with pytest.raises(brjax.InputError, match="newer brjax"):
        brjax.load(path)


def test_score_writes_csv_and_parquet_but_never_over_its_input(result, tmp_path):
    table = mixed_trial(3, seed=1).assign(id=["007", "=1+1", "-5"])
    table.to_csv(tmp_path / "new.csv", index=False)
    scores = brjax.score(result, tmp_path / "new.csv", out=tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), scores)
    brjax.score(result, tmp_path / "new.csv", out=tmp_path / "out.csv")
    assert list(pd.read_csv(tmp_path / "out.csv", dtype=str)["id"][::3]) == ["007", "'=1+1", "-5"]
    with pytest.raises(brjax.InputError, match="overwrite an input"):
        brjax.score(result, tmp_path / "new.csv", out=tmp_path / "new.csv")
    with pytest.raises(
        brjax.InputError, match=r"'site' has values that are not among the trial's levels \(row 1: 'east'"
    ):
        brjax.score(result, table.assign(site="east"), out=tmp_path / "never.csv")
    assert not (tmp_path / "never.csv").exists()


def test_names_stay_text_in_the_report(result):
    hostile = "<script>alert(1)</script> $x_{$ & co"
    spec = result.fit.spec
    criteria = spec.criteria | {"score": spec.criteria["score"].model_copy(update={"label": hostile})}
    model = dataclasses.replace(
        result.fit.model, spec=spec.model_copy(update={"title": hostile, "criteria": criteria})
    )
    page = render(dataclasses.replace(result, fit=dataclasses.replace(result.fit, model=model)))
    assert "<script>alert" not in page
    assert page.count("&lt;script&gt;") >= 4
    assert page.count("data:image/svg+xml") == 8 + len(result.profiles)
    assert all(arm in page for arm in ARMS)


def test_an_unreached_median_is_never_invented():
    spec = mixed_spec(["survival"], covariates=[], effect_modifiers=[])
    spec["criteria"]["survival"] |= {"summary": "median", "horizon": None}
    table = mixed_trial(150)
    with pytest.raises(brjax.InputError, match=r"median is not reached.*restricted_mean"):
        brjax.assess(spec, table)
    with pytest.warns(brjax.ModelWarning, match="lower bounds"):
        assert brjax.assess(spec | {"out_of_range": "clip"}, table).summary["latent_traits"]["rho"] is None


def test_the_layout_for_gpus_gives_the_same_rows(result, monkeypatch):
    """Large tiles and no fusion boundaries, here on whatever device there is."""
    table = mixed_trial(300, seed=11)
    expected = brjax.score(result, table, condition_on_outcomes=True)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    jax.clear_caches()
    try:
        assert_same_rows(brjax.score(result, table, condition_on_outcomes=True), expected)
    finally:
        jax.clear_caches()
