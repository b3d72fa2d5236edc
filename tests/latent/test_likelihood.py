import json
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from jax.flatten_util import ravel_pytree
from scipy.special import softmax

from brjax.inference.quadrature import Grid
from brjax.latent import blocks
from brjax.latent.fitting import first_grid, in_blocks
from brjax.latent.likelihood import log_likelihood
from brjax.latent.structure import Parameters
from brjax.latent.traits import TraitSampler
from tests import brute_force
from tests.trials import CDISC, cdisc_table, mixed_spec, mixed_trial, prepared, reference, shared

FULL = {"loadings": "full", "anchors": ["score", "marker"]}


@pytest.fixture(autouse=True)
def _double_precision():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def mixed_blocks(request, monkeypatch):
    """Whether a block may hold several patterns of missing continuous outcomes."""
    monkeypatch.setattr(blocks, "_MIXED_COST", 0 if request.param else 1e9)
    return request.param


def ours(model, trial, grid):
    patients = jax.device_put(in_blocks(model.structure, trial.observations, grid))
    return jax.jit(
        jax.value_and_grad(lambda parameters: log_likelihood(grid, model.structure, parameters, patients))
    )


@pytest.mark.parametrize(
    ("spec", "mixed_blocks"),
    [
        pytest.param(mixed_spec(), False, id="by_role"),
        pytest.param(mixed_spec(), True, id="by_role, mixed blocks"),
        pytest.param(mixed_spec(**FULL), False, id="full"),
        pytest.param(mixed_spec(["score", "rash", "marker"], **FULL), True, id="full, mixed blocks"),
        pytest.param(mixed_spec(["score", "grade", "rash"]), False, id="single precision"),
        pytest.param(mixed_spec(["score", "grade", "rash"]), True, id="single precision, mixed blocks"),
        pytest.param(mixed_spec(["grade", "survival"]), False, id="one role"),
        pytest.param(mixed_spec(["score", "marker"]), False, id="continuous"),
    ],
    indirect=["mixed_blocks"],
)
def test_value_and_gradient_match_brute_force(spec, mixed_blocks):
    table, rng = mixed_trial(60), np.random.default_rng(1)
    table = pd.concat([table, table[:10].assign(id=list("abcdefghij"))])  # identical rows are merged
    model, trial = prepared(spec, table)
    function = ours(model, trial, first_grid(model.structure))
    exact = partial(brute_force.log_likelihood, model, table, trial.observations.design)
    for rho in (-0.5, 0.9):
        parameters = brute_force.random_parameters(model, rng, rho)
        value, gradient = function(parameters)
        # A tenth of the error at which the fit would refine its grid.
        assert value == pytest.approx(exact(parameters), abs=0.01)
        position, unravel = ravel_pytree(parameters)
        for leaf in range(len(jax.tree.leaves(parameters))):
            leaves, tree = jax.tree.flatten(parameters)
            step = [1e-5 * rng.normal(size=x.shape) * (x != 0) * (k == leaf) for k, x in enumerate(leaves)]
            step = ravel_pytree(tree.unflatten(step))[0]
            ahead, behind = (exact(jax.tree.map(np.asarray, unravel(position + s))) for s in (step, -step))
            assert ravel_pytree(gradient)[0] @ step == pytest.approx((ahead - behind) / 2, rel=2e-3, abs=1e-7)


def test_a_finer_grid_converges_on_brute_force():
    table = mixed_trial(40)
    model, trial = prepared(mixed_spec(), table)
    parameters = brute_force.random_parameters(model, np.random.default_rng(2), 0.8)
    exact = brute_force.log_likelihood(model, table, trial.observations.design, parameters)
    assert ours(model, trial, Grid().finer())(parameters)[0] == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "rho", "mixed_blocks"),
    [({}, 0.3, False), ({}, 0.995, False), ({}, 0.7, True), (FULL, -0.6, True)],
    indirect=["mixed_blocks"],
)
def test_drawn_traits_follow_their_posterior(options, rho, mixed_blocks):
    table, draws = mixed_trial(45), 20_000
    model, trial = prepared(mixed_spec(**options), table)
    parameters = brute_force.random_parameters(model, np.random.default_rng(3), rho)
    repeated = jax.tree.map(lambda x: np.broadcast_to(x, (draws, *x.shape)), parameters)
    sampler = TraitSampler.of(
        model.structure, repeated, first_grid(model.structure), np.random.default_rng(0)
    )
    planned = blocks.plan(model.structure, trial.observations, sizes=np.array([16]))
    rows, block = planned.rows[0], jax.tree.map(lambda x: x[0], blocks.gather(trial.observations, planned))
    assert (
        len(np.unique(block.observed[[model.criteria.index(x) for x in ("score", "marker")]].T, axis=0))
        > mixed_blocks
    )
    drawn = np.asarray(jax.jit(TraitSampler.__call__)(sampler, block))
    traits, log_joint = brute_force.joint(model, table, trial.observations.design, parameters)
    for lane, row in enumerate(rows[rows >= 0]):
        for statistic in (lambda a, b: a, lambda a, b: b, lambda a, b: a * a, lambda a, b: (a - b) ** 2):
            sample = statistic(*drawn[:, :, lane].T)
            assert abs(
                sample.mean() - softmax(log_joint[:, row]) @ statistic(*traits.T)
            ) < 4.5 * sample.std() / np.sqrt(draws)


def at_estimates(model, trial, table, coefficients, loadings, rho, residual_variance=None):
    """Our log-likelihood, in the data's units, at another program's estimates."""
    design = np.column_stack([np.ones(len(table)), trial.observations.design.T])
    rows, jacobian = [], 0
    for name in model.criteria:
        centre, scale = model.outcomes[name].units()
        eta = sum(one["est"] * table.assign(intercept=1)[term] for term, one in coefficients[name].items())
        rows.append(np.linalg.lstsq(design, (eta - centre) / scale)[0])
        jacobian += table[name].count() * np.log(scale)
    extras = tuple(
        np.array(
            [
                [np.sqrt(residual_variance[n]["est"]) / model.outcomes[n].scale] if residual_variance else []
                for n in model.criteria[g.rows]
            ]
        )
        for g in model.structure.groups
    )
    loadings = np.array([loadings[name] for name in model.criteria]) / model.link_scales[:, None]
    parameters = Parameters(np.array(rows)[:, 0], np.array(rows)[:, 1:], loadings, np.float64(rho), extras)
    value, gradient = ours(model, trial, first_grid(model.structure))(parameters)
    assert np.abs(gradient.slopes).max() < 0.05  # their maximum is ours
    return value - jacobian


@pytest.mark.parametrize("name", ["orthogonal", "two_zero", "simple", "orthogonal_fiml"])
def test_log_likelihood_at_lavaans_estimates(name):
    lavaan = json.loads(shared("reference/mlt/lavaan_pbc.json").read_text())
    fit, outcomes = lavaan["fits"][name], lavaan["outcomes"]
    table = pd.read_csv(shared("data/pbc.csv")).eval(
        "trt = arm == 'penicillamine'\nage10 = (age - 50) / 10\nmale = sex == 'M'\nplatelet100 = "
        "platelet_1y / 100"
    )
    table = table.dropna(subset=outcomes, how="all" if "fiml" in name else "any")
    assert len(table) == fit["n"]
    criteria = {
        n: {
            "role": "benefit" if fit["loadings"][n]["f2"]["est"] == 0 else "risk",
            "type": "continuous",
            "column": n,
            "better": "lower",
        }
        for n in outcomes
    }
    spec = {
        "arms": ["placebo", "penicillamine"],
        "model": {"kind": "latent_trait", "covariates": ["age", "sex"]},
        "criteria": criteria,
    }
    loadings = {
        n: [fit["loadings"][n][f]["est"] * np.sqrt(fit[f"var_{f}"]["est"]) for f in ("f1", "f2")]
        for n in outcomes
    }
    value = at_estimates(
        *prepared(spec, table),
        table,
        fit["coefficients"],
        loadings,
        fit["rho"]["est"],
        fit["residual_variance"],
    )
    assert value == pytest.approx(fit["loglik"], abs=1e-4)


@pytest.mark.parametrize("traits", [1, 2])
def test_log_likelihood_at_glmers_estimates(traits):
    glmer, table = reference("glmer_cdisc_ae.json"), cdisc_table()
    events = pd.read_parquet(CDISC / "adae.parquet").query("TRTEMFL == 'Y'")
    for name in ("pruritus", "erythema", "rash", "hyperhidrosis"):
        table[name] = (
            table["USUBJID"].isin(events.loc[events["AEDECOD"] == name.upper(), "USUBJID"]).astype(int)
        )
    table = table.assign(low=table["TRT01P"].str.contains("Low"), high=table["TRT01P"].str.contains("High"))
    # Two traits that are almost perfectly correlated are one trait.
    trait = {name: k % traits for k, name in enumerate(glmer["outcomes"])}
    criteria = {
        n: {"role": ["benefit", "risk"][t], "type": "binary", "column": n, "better": "lower"}
        for n, t in trait.items()
    }
    model, trial = prepared(
        {
            "arms": sorted(set(table["TRT01P"])),
            "data": {"id": "USUBJID", "arm": "TRT01P"},
            "criteria": criteria,
        },
        table,
    )
    loadings = {name: glmer["latent_sd"] * np.eye(2)[t] for name, t in trait.items()}
    value = at_estimates(
        model, trial, table, glmer["coefficients"], loadings, 0.3 if traits == 1 else 1 - 1e-9
    )
    assert value == pytest.approx(glmer["loglik"], abs=1e-3)


def test_all_blocks_at_once_as_on_a_gpu(monkeypatch):
    model, trial = prepared(mixed_spec(), mixed_trial(80))
    parameters = brute_force.random_parameters(model, np.random.default_rng(0), 0.4)
    expected = ours(model, trial, Grid(dtype="float64"))(parameters)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    at_once = ours(model, trial, Grid(dtype="float64"))(parameters)
    np.testing.assert_allclose(ravel_pytree(at_once)[0], ravel_pytree(expected)[0], atol=1e-9)
