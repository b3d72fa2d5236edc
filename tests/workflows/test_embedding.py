"""The scorer inside a caller's JAX program, its export, and the scikit-learn estimator."""

import subprocess
import sys

import equinox as eqx
import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

import brjax
from brjax.decision.values import Emax
from brjax.inference.diagnostics import Diagnostics
from brjax.inference.nuts import Posterior
from brjax.inference.quadrature import Grid
from brjax.latent import fitting
from brjax.latent.structure import Parameters
from tests.summaries import criterion
from tests.trials import RELEASED, mixed_trial

pytestmark = pytest.mark.filterwarnings("ignore::brjax.errors.ConvergenceWarning")
TABLE = mixed_trial(300, seed=4)


@pytest.fixture(scope="module")
def fit():
    return brjax.load(RELEASED)


def test_the_scorer_gives_scores_rows_under_jit_and_vmap_in_both_precisions(fit):
    scorer, x = fit.scorer(), brjax.covariates(fit, TABLE)
    seen = TABLE["age"].notna()
    np.testing.assert_allclose(x[seen, scorer.terms.index("age")], TABLE["age"][seen])
    weights = np.random.default_rng(0).random((300, 6))
    own = TABLE.assign(**{f"weight_{name}": w for name, w in zip(scorer.criteria, weights.T, strict=True)})
    single = jax.jit(lambda scorer, x: scorer(x))(scorer, x)
    with jax.enable_x64(True):
        double = jax.tree.map(np.asarray, jax.vmap(scorer)(x[:5], weights[:5]))
    assert (single.utility.dtype, double.utility.dtype) == (np.float32, np.float64)
    for ranking, table in ((single, TABLE), (double, own[:5])):
        rows = brjax.score(fit, table)
        np.testing.assert_allclose(ranking.utility.ravel(), rows["utility"], atol=1e-5)
        np.testing.assert_allclose(
            ranking.rank_acceptability[..., 0].ravel(), rows["rank_1"], atol=1.01 / 400
        )
    central = (single.central_weights * single.rank_acceptability[..., :1])[0]
    np.testing.assert_allclose(np.nansum(central, 0), scorer.weights, atol=0.01)
    with pytest.raises(brjax.InputError, match="must be the terms"):
        scorer(x[:, :2])


def test_smooth_acceptability_has_the_gradients_of_finite_differences(fit):
    scorer = eqx.tree_at(
        lambda s: s.values["rash"].shape, fit.scorer(100), Emax(np.array(0.3), np.array(0.0), True)
    )

    def free(scorer):
        return scorer.weights, scorer.confidence, scorer.values["score"].best, scorer.values["rash"].shape.u50

    @jax.jit
    def smooth(parameters, x, temperature):
        ranking = eqx.tree_at(free, scorer, parameters)(x, temperature=temperature)
        return ranking.smooth_acceptability[:, 2].sum(), ranking

    with jax.enable_x64(True):
        start = jax.tree.map(jnp.asarray, (free(scorer), brjax.covariates(fit, TABLE[:2])))
        cold = smooth(*start, 1e-7)[1]
        np.testing.assert_allclose(cold.smooth_acceptability, cold.rank_acceptability[..., 0], atol=1e-6)
        flat, unravel = jax.flatten_util.ravel_pytree(start)
        gradient = jax.flatten_util.ravel_pytree(jax.grad(smooth, (0, 1), has_aux=True)(*start, 0.05)[0])[0]
        steps = [
            [smooth(*unravel(flat + h * step), 0.05)[0] for h in (1e-6, -1e-6)] for step in np.eye(len(flat))
        ]
        np.testing.assert_allclose(gradient, -np.diff(steps)[:, 0] / 2e-6, rtol=1e-4, atol=1e-7)
        assert (np.asarray(gradient) != 0).all()


def test_an_exported_scorer_runs_without_brjax(fit, tmp_path):
    (tmp_path / "scorer.bin").write_bytes(fit.scorer().export())
    np.save(tmp_path / "x.npy", brjax.covariates(fit, TABLE).astype(np.float32))
    code = """
import sys
sys.modules.update(dict.fromkeys(["brjax", "equinox", "numpyro"]))  # importing them now fails
import jax, numpy as np
scorer = jax.export.deserialize(bytearray(open("scorer.bin", "rb").read()))
np.save("utility.npy", scorer.call(np.load("x.npy"))["utility"])
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    np.testing.assert_allclose(
        np.load(tmp_path / "utility.npy").ravel(), brjax.score(fit, TABLE)["utility"], atol=1e-5
    )


def test_an_export_for_a_gpu_keeps_full_precision_wherever_it_is_made(fit):
    program = jax.export.deserialize(bytearray(fit.scorer().export(("cuda",)))).mlir_module()
    products = [line for line in program.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


class OnAnyTarget(brjax.TreatmentRanker):
    """scikit-learn's checks give one number for each row: here it is the outcome, and the arms alternate."""

    def fit(self, X, y):
        if y is None:
            return super().fit(X, y)
        y = np.asarray(y, float).reshape(len(np.asarray(y)), -1)[:, 0]
        return super().fit(X, pd.DataFrame({"arm": np.arange(len(y)) % 2, "y": y + np.arange(len(y)) / 100}))


def test_scikit_learns_estimator_checks(monkeypatch):
    """They fit dozens of tables, so least squares stands in for the sampler, and the report is left out."""

    def least_squares(structure, patients, *_, **options):
        slopes = np.linalg.lstsq(patients.design.T, patients.y[0][0, 0])[0] + np.zeros((2, 50, 1, 1))
        zeros = np.zeros((2, 50, 1))
        draws = Parameters(zeros, slopes, zeros[..., None] + [0.5, 0], zeros[..., 0], (1 + zeros[..., None],))
        return fitting.Fitted(Posterior(draws, {}, Diagnostics(1, 1000, 0, 100), None), Grid(), 0.0, [], None)

    monkeypatch.setattr(fitting, "fit", least_squares)
    monkeypatch.setattr("brjax.latent.population.effects", lambda *_: np.zeros((2, 50, 2, 1)))
    monkeypatch.setattr(
        "brjax.workflows.assess.conclude", lambda fit, *_: brjax.Assessment({}, fit, *[None] * 4)
    )
    spec = {"arms": [0, 1], "draws": 100, "criteria": {"y": criterion(column="y")}}
    results = check_estimator(OnAnyTarget(spec), on_fail=None, on_skip=None)
    failed = {one["check_name"]: one["exception"] for one in results if one["status"] == "failed"}
    assert not failed
    assert sum(one["status"] == "passed" for one in results) > 40
