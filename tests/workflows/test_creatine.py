"""The paper's procedure on a simulated trial of its size."""

import json

import numpy as np
import pytest

import brjax
from benchmarks import numpy_smaa
from brjax.io.cohort import read_cohort
from brjax.io.tables import Table


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("creatine")
    return brjax.simulate("creatine", out=folder), brjax.demo("creatine", out=folder), folder


def test_the_simulation_follows_the_paper(study):
    (spec, trial, aside, truth), _, folder = study
    assert trial["arm"].value_counts().to_dict() == {"placebo": 828, "creatine": 824}
    table_b1 = [0.15, 0.1, 0.2, 0.1, 0.1, 0.1, 0.05, 0.05, 0.1, 0.05]
    weights = trial[[f"weight_{name}" for name in spec["criteria"]]]
    np.testing.assert_allclose(weights.mean(), table_b1, atol=4 * np.sqrt(0.2 * 0.8 / 11 / 1652))
    assert trial["confidence"].between(1, 10).all()
    assert aside[["id", "age", "sex", "updrs", "confidence"]].to_numpy().tolist() == [
        ["A", 73, "male", 44, 1],
        ["B", 73, "male", 21, 1],
    ]
    assert json.loads((folder / "truth.json").read_text()) == truth


def test_true_parameters_are_recovered(study):
    (*_, truth), result, _ = study
    assert result.converged
    fit, traits = result.fit, result.summary["latent_traits"]
    pairs = [(traits["rho"], truth["rho"])]
    for name, true in truth["criteria"].items():
        pairs.append((result.summary["treatment_effects"][name]["creatine"], true["treatment_effect"]))
        pairs.append((traits["loadings"][name][fit.spec.criteria[name].role], true["loading"]))
        j = fit.model.criteria.index(name)
        for k, covariate in enumerate(fit.model.covariates):
            if covariate.name != "sex":
                slope = fit.parameters.slopes[:, :, j, k] * fit.model.link_scales[j] / covariate.sd
                pairs.append(({"mean": slope.mean(), "sd": slope.std()}, true["slopes"][covariate.name]))
    z = np.array([(one["mean"] - true) / one["sd"] for one, true in pairs])
    assert np.abs(z).max() < 4
    assert abs(np.mean(z**2) - 1) < 4 * np.sqrt(2 / len(z))


def test_scores_match_the_papers_procedure_in_numpy(study):
    simulation, result, _ = study
    table = simulation.trial[:100]
    cohort = read_cohort(Table(table), result.fit.model, [], with_outcomes=False)
    concentrations = cohort.preferences.mean * cohort.preferences.confidence[:, None]
    plain = numpy_smaa.score(result.fit, cohort.covariates, concentrations, np.random.default_rng(0))
    ours = brjax.score(result, table)
    error = np.sqrt(2 / 10_000)
    np.testing.assert_allclose(ours["rank_1"], plain["rank_1"], atol=4.5 * 0.5 * error)
    np.testing.assert_allclose(ours["utility"], plain["utility"], atol=4.5 * 0.25 * error)
    for column in ("utility_difference", "utility_difference_sd"):
        assert (
            (ours[column] - plain[column]).abs()
            <= 4.5 * error * plain["utility_difference_sd"] * (1 if column.endswith("e") else 2)
        ).all()


def test_patients_a_and_b_are_profiled_as_new_patients(study):
    _, result, folder = study
    assert [(one.id, one.confidence, one.conditioned) for one in result.profiles] == [
        ("A", 1, False),
        ("B", 1, False),
    ]
    assert result.summary["prediction"] == "outcome"
    assert "Patient B" in (folder / "report.html").read_text()


def test_examples_do_not_overwrite_other_files(tmp_path):
    brjax.simulate("creatine", out=tmp_path, patients=10)
    brjax.simulate("creatine", out=tmp_path, patients=12, seed=1)
    (tmp_path / "spec.toml").write_text("title = 'mine'")
    with pytest.raises(brjax.InputError, match="edited"):
        brjax.simulate("creatine", out=tmp_path)
    assert (tmp_path / "spec.toml").read_text() == "title = 'mine'"
