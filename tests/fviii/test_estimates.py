import json

import numpy as np
import pytest

from brjax.fviii import (
    Doses,
    Kinetics,
    Population,
    Record,
    Residual,
    Samples,
    draw_posterior,
    estimate,
    sample_posterior,
)
from tests.fviii.cases import VARIANCES, abrantes, record, reference
from tests.trials import shared

PATIENTS = reference("map_estimates")["patients"]


@pytest.mark.parametrize("scenario", ["pk", "pk_no_residual_eta", "pk_bleed"])
def test_modes_objectives_and_covariances_match_r(scenario):
    population = abrantes(["cl", "v1"] if scenario == "pk_no_residual_eta" else VARIANCES)
    found = estimate(population, [record(one) for one in PATIENTS], bleeds=scenario == "pk_bleed")
    assert found.converged.all()
    for k, patient in enumerate(PATIENTS):
        expected, free = patient["results"][scenario], len(patient["results"][scenario]["free"])
        np.testing.assert_allclose(found.eta[k], expected["eta"][: len(population.etas)], atol=1e-6)
        assert found.objective[k] == pytest.approx(expected["objective"], abs=1e-5)
        np.testing.assert_allclose(
            found.covariance[k, :free, :free], expected["laplace_covariance"], rtol=1e-3, atol=1e-5
        )


def nonmem(name, etas, typical, to_ours=None):
    """The subjects and their modes. Each subject's typical values are effects on a population of ones."""
    run = json.loads(shared(f"reference/fviii/nonmem_{name}.json").read_text())
    model, subjects = run["model"], run["subjects"]
    to_ours = np.eye(len(etas)) if to_ours is None else to_ours
    error = Residual(model["variance_proportional"] ** 0.5, model["variance_additive"] ** 0.5)
    kinetics = Kinetics(1.0, 1.0, float("q" in etas))
    population = Population(
        kinetics, error, etas, to_ours @ model["omega"] @ to_ours.T, None, etas, np.ones(len(etas))
    )
    records = [
        Record(
            Doses.of(one["dose_times"], one["dose_amounts"]),
            Samples.of(one["sample_times"], one["sample_values"]),
            design=to_ours @ np.log(typical(model, one)),
        )
        for one in subjects
    ]
    found = estimate(population, records)
    assert found.converged.all()
    return subjects, np.linalg.solve(to_ours, found.eta.T).T


def test_one_compartment_etas_match_nonmem():
    subjects, eta = nonmem(
        "phenobarbital_1cpt", ("cl", "v1"), lambda _, one: [one["typical_cl"], one["typical_v"]]
    )
    np.testing.assert_allclose(eta, [one["nonmem_eta"] for one in subjects], atol=1e-5)


def test_two_compartment_etas_match_nonmem():
    # Its etas are on k10, k12 and k21 with V1 = 1, so cl = k10, q = k12 and v2 = k12 / k21.
    subjects, eta = nonmem(
        "phenobarbital_2cpt",
        ("cl", "q", "v2"),
        lambda model, _: [model["typical"][name] for name in model["eta_order"]],
        np.array([[1, 0, 0], [0, 1, 0], [0, 1, -1]]),
    )
    np.testing.assert_allclose(eta, [one["nonmem_eta"] for one in subjects], atol=2e-5)


def test_correlated_etas_match_nonmem():
    subjects, eta = nonmem("correlated_1cpt", ("cl", "v1"), lambda model, _: list(model["typical"].values()))
    # NONMEM's parameters are given to three digits.
    np.testing.assert_allclose(
        [7.67, 97.7] * np.exp(eta), [[one["nonmem_cl"], one["nonmem_v"]] for one in subjects], rtol=2e-3
    )


def test_conditioning_on_some_covariates_is_regression_on_them():
    rng = np.random.default_rng(0)
    root = np.tril(rng.normal(size=(5, 5)))
    population = Population(Kinetics(1.0, 1.0), Residual(0.1, 0.0), ("cl", "v1"), root @ root.T)
    draws = root @ rng.normal(size=(5, 400_000))
    slopes, *_ = np.linalg.lstsq(draws[[2, 4]].T, draws[:2].T)
    prior = population.prior(np.array([1.0, np.nan, -0.5]))
    np.testing.assert_allclose(prior.mean[:, 0], [1, -0.5] @ slopes, atol=0.01)
    np.testing.assert_allclose(
        prior.root[..., 0], np.linalg.cholesky(np.cov(draws[:2] - slopes.T @ draws[[2, 4]])), atol=0.01
    )


def test_nuts_and_importance_sampling_agree():
    patient, rng = PATIENTS[-1], np.random.default_rng(0)
    posterior = sample_posterior(abrantes(), record(patient), rng)
    assert not posterior.diagnostics.failures
    # From a poor start: the prior.
    draws, effective = draw_posterior(
        abrantes(), record(patient), np.zeros(4), abrantes().covariance, rng, draws=4000
    )
    assert effective > 4000
    chains = posterior.draws.reshape(-1, 4)
    error = chains.std(0) * (1 / posterior.diagnostics.min_ess + 2 / 4000) ** 0.5
    np.testing.assert_array_less(np.abs(draws.mean(1) - chains.mean(0)), 4 * error)
    np.testing.assert_array_less(np.abs(draws.std(1) - chains.std(0)), 4 * error)


def test_importance_draws_match_an_exact_posterior():
    patient = PATIENTS[2]
    exact = patient["results"]["bleed"]["exact_posterior"]
    alone = record(patient)._replace(samples=Samples.of())
    draws, _ = draw_posterior(
        abrantes(["haz"]), alone, np.zeros(1), np.eye(1), np.random.default_rng(0), draws=8000
    )
    assert draws.mean() == pytest.approx(exact["mean"], abs=4 * exact["sd"] * (2 / 8000) ** 0.5)
    assert draws.std() == pytest.approx(exact["sd"], rel=4 / 8000**0.5)
