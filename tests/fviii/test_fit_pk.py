import json
import tomllib

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import multivariate_normal
from typer.testing import CliRunner

import brjax
from brjax.cli.main import app
from brjax.fviii import hierarchy
from brjax.io.fviii import fitted
from brjax.io.fviii.models import read_model
from brjax.workflows.fit_pk import _structure
from brjax.workflows.leopold import draw_cohort
from brjax.workflows.records import read_inputs
from tests.fviii.cases import events, reference
from tests.trials import TESTS

TRUTH = {
    "name": "truth",
    "observed_span": 28,
    "dose_range": [20, 50],
    "lloq": 1.5,
    "typical": {"cl": 2.6, "v1": 24.0},
    "effects": [
        {"parameter": name, "covariate": "lbw", "reference": 51.1, "exponent": x}
        for name, x in (("cl", 0.5), ("v1", 1.0))
    ],
    "omega2": {"cl": 0.06, "v1": 0.04, "res": 0.1, "haz": 0.6},
    "correlation": {"cl,v1": 0.4, "cl,vwf": -0.6},
    "residual": {"sd_prop": 0.12, "sd_add": 1.0},
    "hazard": {"trend": "constant", "rate": 150.0, "if50": 6.0},
    "random_covariates": {"vwf": {"log": True, "centre": 130.0, "sd": 0.3}},
}
START = TRUTH | {
    "typical": {"cl": 1.7, "v1": 33.0},
    "effects": [effect | {"exponent": 0.75} for effect in TRUTH["effects"]],
    "omega2": {"cl": 0.1, "v1": 0.02, "res": 0.15, "haz": 1.0},
    "correlation": {"cl,v1": 0.0},
    "residual": {"sd_prop": 0.2, "sd_add": 1.5},
    "hazard": {"trend": "constant", "rate": 50.0, "if50": 10.0},
    "random_covariates": {"vwf": {"log": True, "centre": 100.0, "sd": 0.45}},
}


def test_the_command_recovers_simulated_parameters(tmp_path):
    table = draw_cohort(read_model(TRUTH), 60, 0, days=28).events
    table.assign(VWF=table["VWF"].where(table["ID"] % 5 > 0)).to_csv(tmp_path / "events.csv", index=False)
    fitted.toml(START)(tmp_path / "start.toml")
    run = CliRunner().invoke(
        app,
        [
            "fit-pk",
            *map(str, (tmp_path / "events.csv", "--model", tmp_path / "start.toml", "--out", tmp_path)),
        ],
    )
    assert run.exit_code == 0, run.output

    found = pd.DataFrame(json.loads((tmp_path / "summary.json").read_text())["parameters"]).T
    truth = pd.Series(
        {"cl": 2.6, "v1": 24, "sd_prop": 0.12, "sd_add": 1, "hazard_rate": 150, "hazard_if50": 6}
        | {"exponent_cl_lbw": 0.5, "exponent_v1_lbw": 1, "vwf_centre": 130, "vwf_sd": 0.3}
        | {f"omega2_{name}": x for name, x in TRUTH["omega2"].items()}
        | {"correlation_cl_v1": 0.4, "correlation_cl_vwf": -0.6}
        | {f"correlation_{name}_vwf": 0 for name in ("v1", "res", "haz")}
    )
    assert set(found.index) == set(truth.index)
    assert ((found["mean"] - truth[found.index]).abs() < 3.5 * found["sd"]).all(), found
    moved = ["cl", "v1", "sd_prop", "hazard_rate", "vwf_centre", "correlation_cl_vwf"]
    assert not found["prior"].between(found["lower"], found["upper"])[moved].any()

    model, tree = (
        read_model(tmp_path / "model.toml"),
        xr.load_datatree(tmp_path / "fit.nc", engine="h5netcdf"),
    )
    assert model.typical.cl == pytest.approx(
        float(tree["posterior"]["cl"].median(("chain", "draw"))), rel=1e-5
    )
    assert model.correlation["cl,vwf"] == pytest.approx(found["mean"]["correlation_cl_vwf"], rel=1e-5)
    assert "diverging" in tree["sample_stats"]
    assert "The sampler converged" in (tmp_path / "report.html").read_text()


def test_the_density_of_etas_and_covariates_and_the_change_of_variables():
    rng, model = np.random.default_rng(0), read_model("abrantes_2020")
    population = model.population("trial")
    family = fitted.family(model, population, np.ones((3, 2)))
    observed = np.array([[True, True], [False, True], [False, False]])
    known = hierarchy.Covariates(rng.normal(size=(3, 2)) * observed, observed, np.arange(3))
    roots, u, z = rng.normal(size=(3, 4, 4)), rng.normal(size=len(family.free)), rng.normal(size=(3, 4))
    guide = hierarchy.Guide(
        rng.normal(size=(3, 4)), rng.normal(size=(3, 4, len(u))), roots @ roots.swapaxes(1, 2)
    )

    @jax.jit
    def parts(u):
        values = family.values(u)
        drawn = family.population(values)
        prior = hierarchy._given_covariates(drawn, values.means, known)
        jacobian = jax.jacobian(lambda z: hierarchy._etas(drawn, prior, guide, u, z)[0])(z)
        return drawn, values.means, prior, *hierarchy._etas(drawn, prior, guide, u, z), jacobian

    with jax.enable_x64(True):
        drawn, means, prior, eta, log_jacobian, jacobian = jax.tree.map(np.asarray, parts(u))
        for a, b in zip(*map(jax.tree.leaves, (parts(0 * u)[0], population)), strict=True):
            np.testing.assert_allclose(a, b, atol=1e-12)
    assert log_jacobian == pytest.approx(np.linalg.slogdet(jacobian.reshape(12, 12))[1])
    expected = 0
    for own, values, seen in zip(eta, known.values, observed, strict=True):
        kept = np.append([True] * 4, seen)
        x = np.append(own, values - means)[kept]
        expected += (
            multivariate_normal(cov=drawn.covariance[np.ix_(kept, kept)]).logpdf(x)
            + len(x) * np.log(2 * np.pi) / 2
        )
    distance = np.einsum("pi,pij,pj->", eta - prior.mean, prior.precision, eta - prior.mean)
    assert prior.log_constant - distance / 2 == pytest.approx(expected)


def test_what_the_records_say_nothing_about_is_left_out():
    model = fitted.without(read_model("abrantes_2020"), {"haz", "prior_bleeds"})
    assert (model.hazard, model.etas, model.correlation) == (None, ("cl", "v1", "res"), {"cl,vwf": -0.54})


@pytest.mark.parametrize("clock", ["trial", "held"])
def test_a_trend_fitted_to_a_few_months_is_warned_of(clock):
    table = events(reference("map_estimates")["patients"][0])
    inputs = read_inputs(table[table["TIME"] < 2000], "abrantes_2020", clock, 0, None, ())
    _structure(inputs, clock, bled=True)
    assert any("extrapolated" in str(note) for note in inputs.notes) == (clock == "trial")


def test_one_patient_is_refused():
    with pytest.raises(brjax.InputError, match="at least 2 patients"):
        brjax.fit_pk(events(reference("map_estimates")["patients"][0]), "abrantes_2020")


def test_a_model_that_an_earlier_version_fitted_is_read_as_it_was_written():
    path = TESTS / "stored" / "fit_pk_1.toml"
    written, population = tomllib.loads(path.read_text()), read_model(path).population()
    assert (population.typical.cl, population.hazard.trend.rate) == (
        written["typical"]["cl"],
        written["hazard"]["rate"],
    )
    assert population.covariance[0, -1] == pytest.approx(
        written["correlation"]["cl,vwf"] * written["omega2"]["cl"] ** 0.5
    )
