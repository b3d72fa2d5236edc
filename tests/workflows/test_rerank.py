"""Stored fits under new preferences, and the whole preference toolkit on the latent trait model."""

import json
from functools import partial
from itertools import chain, repeat

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import brjax
from brjax.decision.noise import Noise
from brjax.results import latent
from brjax.results.patients import Scores
from brjax.results.subgroups import Groups
from tests import brute_force
from tests.summaries import demo_spec
from tests.trials import RELEASED, mixed_spec, mixed_trial
from tests.workflows.test_assess import coded


class RecordedNoise(Noise):
    """The Latin hypercubes that the stored scores were made with. The weights take the first two."""

    def __init__(self, spec, *arguments):
        super().__init__(*arguments)
        self.streams = chain([spec.rng("weights")] * 2, repeat(spec.rng("predictions")))

    def uniform(self, *shape):
        rng, width, blocks = next(self.streams), np.prod(shape), []
        for size in map(len, self.orders):
            strata = rng.permuted(np.broadcast_to(np.arange(size), (width, size)), axis=1)
            blocks.append((strata + rng.random((width, size))).T / size)
        return np.concatenate(blocks).reshape(self.draws, self.weights, *shape)


def test_a_fit_of_format_1_opens_whole(monkeypatch):
    fit, expected = brjax.load(RELEASED), json.loads(RELEASED.with_suffix(".json").read_text())
    scores, patients = pd.DataFrame(expected["scores"]), mixed_trial(3, seed=5)
    with pytest.warns(brjax.ConvergenceWarning):  # its chains are short, to keep the file small
        found = brjax.score(RELEASED, patients)
    error = np.hypot(found["monte_carlo_error"], scores["monte_carlo_error"])
    assert ((found["rank_1"] - scores["rank_1"]).abs() < 3 * error).all()
    monkeypatch.setattr("brjax.results.scorer.Noise", partial(RecordedNoise, fit.spec))
    with pytest.warns(brjax.ConvergenceWarning):
        pd.testing.assert_frame_equal(brjax.score(fit, patients), scores, atol=1e-4)
    with pytest.warns(brjax.ConvergenceWarning, match="did not converge: R-hat"):
        effects = brjax.rerank(fit).summary["effects"]
    for name, arms in expected["effects"].items():
        for arm, one in arms.items():
            assert {key: effects[name][arm][key] for key in one} == pytest.approx(one)


def test_a_stored_per_arm_fit_reranks_as_a_new_assessment_would(tmp_path):
    spec = demo_spec(draws=10_000)
    result = brjax.assess(spec, out=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fit.nc", "report.html", "summary.json"]
    assert xr.load_datatree(tmp_path / "fit.nc")["posterior"]["effect"].dims == (
        "chain",
        "draw",
        "arm",
        "criterion",
    )
    weights, value = {"order": [["nausea", "response"]]}, {"shape": "emax", "u50": 0.3}
    edited = spec | {
        "weights": weights,
        "criteria": spec["criteria"] | {"nausea": spec["criteria"]["nausea"] | {"value": value}},
    }
    expected = brjax.assess(edited).summary
    for change in (edited, {"weights": weights, "criteria": {"nausea": {"value": value}}}):
        assert brjax.rerank(tmp_path / "fit.nc", change).summary == expected
    for change, message in [
        ({"criteria": {"nausea": {"prior": {"beta": [2, 2]}}}}, "'criteria.nausea.prior' cannot change"),
        ({"criteria": {"nausia": {"worst": 1}}}, "Did you mean 'nausea'"),
        ({"seed": 3}, "'seed' cannot change"),
    ]:
        with pytest.raises(brjax.InputError, match=message):
            brjax.rerank(tmp_path / "fit.nc", change)
    with pytest.raises(brjax.InputError, match="overwrite an input"):
        brjax.rerank(tmp_path / "fit.nc", {"weights": weights}, out=tmp_path)
    with pytest.raises(brjax.InputError, match="treats all patients alike"):
        brjax.score(tmp_path / "fit.nc", mixed_trial(3))
    with pytest.raises(brjax.InputError, match="an Assessment or a path, not a DataFrame"):
        brjax.score(mixed_trial(3), result)
    brjax.save(result, tmp_path / "again.nc")
    np.testing.assert_array_equal(brjax.load(tmp_path / "again.nc").effects, result.fit.effects)


@pytest.mark.filterwarnings("ignore::brjax.errors.ConvergenceWarning")
def test_patients_are_ranked_with_curves_constraints_and_a_product(tmp_path):
    order = ["survival", "score", "attacks", "grade", "rash", "marker"]
    change = {
        "aggregation": "product",
        "weights": {"order": [order]},
        "criteria": {
            "rash": {"value": {"shape": "emax", "u50": 0.3}},
            "score": {"worst": 20, "best": 80, "value": {"shape": "piecewise", "points": [[50, 0.8]]}},
        },
    }
    result = brjax.rerank(RELEASED, change, out=tmp_path)
    assert result.patients is None
    fit, rng, draws = brjax.load(tmp_path / "fit.nc"), np.random.default_rng(0), 40_000
    table = mixed_trial(2, seed=9)[["id", "age", "site"]]
    table[[f"weight_{name}" for name in order]] = [[np.nan] * 6, [1, 0, 0, 0, 3, 0]]
    scores, position = brjax.score(fit, table), [fit.criteria.index(name) for name in order]
    for i, x in enumerate(coded(fit, table)):
        u = (
            (brute_force.new_patient(fit, x, rng, draws) - fit.ranges[0]) / np.diff(fit.ranges, axis=0)
        ).clip(0, 1)[..., position]
        u[..., 1], u[..., 4] = (
            np.interp(u[..., 1], [0, 0.5, 1], [0, 0.8, 1]),
            1.3 * u[..., 4] / (0.3 + u[..., 4]),
        )
        w = np.array([0.25, 0, 0, 0, 0.75, 0]) if i else -np.sort(-rng.dirichlet(np.ones(6), draws))
        utility, rows = (u**w).prod(-1), scores[3 * i : 3 * i + 3]
        best = utility == utility.max(0)
        for column, plain in (("utility", utility), ("rank_1", best / best.sum(0))):
            assert (np.abs(rows[column] - plain.mean(1)) < 4 * plain.std(1) / np.sqrt(fit.spec.draws)).all()


@pytest.mark.filterwarnings("ignore::brjax.errors.ConvergenceWarning")
def test_the_table_gives_patient_level_results_again(tmp_path):
    change = {
        "aggregation": "scale_loss",
        "weights": {"swing": dict.fromkeys(mixed_spec()["criteria"], 50) | {"rash": [10, 30]}},
    }
    result = brjax.rerank(RELEASED, change, mixed_trial(), out=tmp_path)
    assert result.summary["patients"]["n"] == 450
    ranks = pd.read_csv(tmp_path / "patients.csv").filter(like="rank_").sum(axis=1)
    np.testing.assert_allclose(ranks, 1, atol=1e-5)
    with pytest.warns(brjax.DataWarning, match="patients.csv is from an earlier run"):
        brjax.rerank(RELEASED, out=tmp_path)
    for criteria, message in [
        ({"score": {"better": "higher"}}, "needs a new fit"),
        ({"rash": {"worst": 0, "best": 1}}, "the direction of rash"),
    ]:
        with pytest.raises(brjax.InputError, match=message):
            brjax.rerank(RELEASED, {"criteria": criteria})


@pytest.mark.filterwarnings("ignore::brjax.errors.ConvergenceWarning")
@pytest.mark.parametrize("name", ["latent_trait_2", "per_arm_2"])
def test_fits_of_format_2_open_whole(name):
    expected = json.loads(RELEASED.with_name(f"{name}.json").read_text())
    result = brjax.rerank(RELEASED.with_name(f"{name}.nc"))
    assert result.fit.spec == brjax.Spec(**expected["spec"])
    for criterion, arms in expected["effects"].items():
        assert result.summary["ranges"][criterion] == pytest.approx(expected["ranges"][criterion])
        for arm, one in arms.items():
            assert result.summary["effects"][criterion][arm] == pytest.approx(one)


@pytest.mark.filterwarnings("ignore::brjax.errors.ConvergenceWarning")
def test_the_tables_own_warnings_are_kept():
    table = mixed_trial()[:-3]
    table[[f"weight_{name}" for name in mixed_spec()["criteria"]]] = 1.0
    table.loc[:4, table.columns.str.startswith("weight_")] = np.nan
    notes = " ".join(brjax.rerank(RELEASED, data=table).warnings)
    assert "5 of 447 patients have no weights of their own" in notes
    assert "is not the trial that was fitted" in notes


def test_no_arm_is_best_for_a_patient_whose_arms_tie():
    fit, first = brjax.load(RELEASED), np.array([[1, 1, 1], [0, 1.5, 1.5], [1, 0, 2]]) / 3
    ranks, columns = first[..., None], {"utility": first, "utility_difference": first}
    totals = Groups.of({}, 3).totals(ranks, columns, np.zeros((1, 2, 20, 3)))
    scores = Scores(pd.Series([1, 2, 3]), fit.spec.arms, ranks, columns, totals)
    content = latent.patients(fit, scores, coded(fit, mixed_trial(3)), own_preferences=False)
    assert [one["best_for"] for one in content["arms"].values()] == [0, 0, 1]
    assert content["tied"] == 2
