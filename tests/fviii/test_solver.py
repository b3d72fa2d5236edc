import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.linalg import expm

from benchmarks import numpy_fviii
from benchmarks.numpy_fviii import VARIANCES, Day
from brjax.fviii import (
    Cohort,
    Constant,
    Doses,
    Hazard,
    Inhibition,
    Kinetics,
    Power,
    Samples,
    Weibull,
    lay_out,
    log_likelihood,
    profile,
    solve,
    solve_numerically,
)
from brjax.fviii.hazards import Protection
from brjax.fviii.timeline import instants, side_by_side, stops
from tests.fviii.cases import HAZARD, abrantes, read, record, reference
from tests.trials import TESTS, shared

ADULT = Kinetics(1.93, 30.3, 1.69, 6.29)


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def solved(kinetics, doses, times, hazard):
    """The activity before and after any bolus at each time, and the expected bleeds since time 0."""
    marks = [Samples.of(times), instants(times), instants([0]), instants(hazard.breaks()[:-1])]
    timeline, (before, after, zero, _) = lay_out(doses, marks, stops(kinetics))
    activity, expected = (
        x[:, 0] for x in map(np.asarray, jax.jit(solve)(kinetics, side_by_side([timeline], 1024), hazard))
    )
    return activity[before], activity[after], expected.cumsum()[after] - expected.cumsum()[zero]


class Activity(Protection):
    def __call__(self, activity):
        return activity


@pytest.mark.parametrize("case", reference("profiles_desolve")["cases"], ids=lambda case: case["name"])
def test_profiles_match_desolve(case):
    course = Kinetics(*map(float, case["individual"].values())), Doses.of(**case["doses"]), case["times"]
    before, after, cumulative = solved(*course, HAZARD)
    np.testing.assert_allclose(before, case["activity_before"], rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(after, case["activity_after"], rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(cumulative * np.exp(case["eta_haz"]), case["cumulative_hazard"], rtol=1e-6)
    np.testing.assert_allclose(
        solved(*course, Hazard(Constant(8760.0), Activity()))[2], case["auc"], rtol=1e-6
    )


def test_rate_additional_doses_and_steady_states_match_nonmem():
    table = pd.read_csv(shared("reference/fviii/nonmem_event_semantics.csv"))
    scaled = table.assign(AMT=10 * table["AMT"], RATE=10 * table["RATE"], MDV=1, LBW=50)
    patients = read(scaled)
    for name, one in zip(patients.ids, patients.records, strict=True):
        rows = table[(table["ID"] == int(name)) & (table["EVID"] == 0)]
        predicted, _ = profile(Kinetics(1.1, 20.0), one.doses, Samples.of(rows["TIME"], order=rows.index))
        np.testing.assert_allclose(predicted / 10, rows["CP"], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("duration", [0, 5, 24, 60])
def test_a_steady_state_is_a_long_series_of_doses(duration):
    times = np.array([0.5, 3, 7, 20, 30, 70, 100])
    steady = Doses.of([-30, 0], [5000, 1000], [50, duration], interval=[0, 24], reset=[False, True])
    series = Doses.of(-24.0 * np.arange(60), 1000, duration)
    np.testing.assert_allclose(profile(ADULT, steady, times)[0], profile(ADULT, series, times)[0], rtol=1e-10)


@pytest.mark.parametrize("q", [1e-3, 1e-9, 1e-15])
def test_nearly_equal_eigenvalues(q):
    k10 = 0.06
    matrix = np.array([[-k10 - q / 30, k10], [q / 30, -k10]])
    activity, _ = profile(Kinetics(30 * k10, 30.0, q, q / k10), Doses.of(0, 3000), np.array([1.0, 50, 400]))
    np.testing.assert_allclose(activity, [100 * expm(matrix * t)[0, 0] for t in (1, 50, 400)], rtol=1e-9)


@pytest.mark.parametrize(
    ("hazard", "rate"),
    [
        (
            Hazard(Weibull(6.4, 0.78), Inhibition(8.9), 0.0, 1e6),
            lambda t, c: 6.4 * 0.78 * (6.4 * t) ** -0.22 * 8.9 / (8.9 + c),
        ),
        (Hazard(Constant(20.0), Power(1.73, 0.247)), lambda t, c: 20 * np.exp(-1.73 * c**0.247)),
    ],
)
def test_other_hazards_match_adaptive_quadrature(hazard, rate):
    def per_hour(t):
        return rate(t / 8760, 0.4 + 100 * np.exp(-t / 15)) / 8760

    *_, cumulative = solved(Kinetics(2.0, 30.0, baseline=0.4), Doses.of(0, 3000), [24, 500], hazard)
    np.testing.assert_allclose(
        cumulative, [quad(per_hour, 0, end, limit=200)[0] for end in (24, 500)], rtol=1e-5
    )


def test_the_exact_solver_matches_tsit5_in_values_and_gradients():
    doses = Doses.of([2, 30, 30.1, 100], [2000, 1000, 500, 3000], [0, 12, 0.05, 0])
    kinetics = jax.tree.map(jnp.asarray, Kinetics(1.93, 30.3, 1.69, 6.29, 0.9, 0.3))
    timeline, _ = lay_out(doses, [instants([0, 31, 60, 300])], stops(ADULT))

    def outcome(solver, parameters):
        kinetics, hazard, bolus = parameters
        activity, expected = solver(kinetics, timeline._replace(bolus=bolus), hazard)
        return jnp.log(activity).sum() + 100 * expected.sum()

    def exact(kinetics, timeline, hazard):
        return solve(kinetics, jax.tree.map(lambda x: x[:, None], timeline), hazard)

    both = jax.jit(jax.value_and_grad(outcome, 1), static_argnums=0)
    ours, theirs = (both(solver, (kinetics, HAZARD, timeline.bolus)) for solver in (exact, solve_numerically))
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-10)


@pytest.mark.parametrize(("x64", "tolerance"), [(True, 1e-5), (False, 2e-3)])
def test_the_likelihood_and_its_gradient_inside_a_callers_transformations(x64, tolerance, monkeypatch):
    monkeypatch.setattr(
        numpy_fviii, "RULE", np.polynomial.legendre.leggauss(60)
    )  # for a toddler's fast decline
    patients = [reference("map_estimates")["patients"][k] for k in (0, 3)]
    population, records = abrantes(), [record(one) for one in patients]
    etas = np.random.default_rng(0).normal(size=(3, 4, 2)) * VARIANCES[:, None] ** 0.5

    def total(eta, population, cohort):
        return log_likelihood(population, cohort, eta).sum()

    def by_hand(eta):
        days = [Day(r, p["lbw"], p["end_time"], "pk_bleed") for r, p in zip(records, patients, strict=True)]
        return sum(
            (x**2 / VARIANCES).sum() / 2 - day.objective(x) for day, x in zip(days, eta.T, strict=True)
        )

    with jax.enable_x64(x64), jax.numpy_rank_promotion("raise"):
        mapped = jax.jit(jax.vmap(jax.value_and_grad(total, (0, 1)), (0, None, None)))
        values, (gradients, by_population) = mapped(etas, population, Cohort.of(population, records))
    assert values.dtype == gradients.dtype == (np.float64 if x64 else np.float32)
    constant = sum((~one.samples.below).sum() for one in records) * np.log(2 * np.pi) / 2
    np.testing.assert_allclose(values, [by_hand(eta) - constant for eta in etas], rtol=tolerance / 10)
    steps = 1e-5 * np.eye(8).reshape(8, 4, 2)
    differences = [(by_hand(etas[0] + step) - by_hand(etas[0] - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(gradients[0].ravel(), differences, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(
        1.93 * np.asarray(by_population.typical.cl[0]), sum(differences[:2]), rtol=tolerance
    )


def test_the_likelihood_under_shard_map():
    code = """
import jax, numpy as np
from jax.sharding import PartitionSpec as P
from brjax.fviii import Cohort, log_likelihood
from tests.fviii.cases import abrantes, record, reference
jax.config.update("jax_num_cpu_devices", 2)
population, eta = abrantes(), np.full((4, 2), 0.1, np.float32)
cohort = Cohort.of(population, [record(reference("map_estimates")["patients"][k]) for k in (0, 3)])
mesh = jax.make_mesh((2,), ("patient",), axis_types=(jax.sharding.AxisType.Auto,))
by_patient = P(None, "patient")
specs = {"in_specs": (P(), by_patient, by_patient), "out_specs": P("patient")}
functions = jax.shard_map(log_likelihood, mesh=mesh, **specs), log_likelihood
found = [jax.jit(jax.grad(lambda eta: f(population, cohort, eta).sum()))(eta) for f in functions]
np.testing.assert_allclose(*found, rtol=1e-3, atol=1e-4)
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=TESTS.parent)


def test_a_nonlinear_field_runs_under_the_standard_solver():
    def zero_order(kinetics, amounts):
        return jnp.array([-10.0, 0.0])

    timeline, (steps,) = lay_out(Doses.of(0, 3000), [instants([100])])
    activity, _ = eqx.filter_jit(solve_numerically)(Kinetics(1.0, 20.0), timeline, field=zero_order)
    assert activity[steps[0]] == pytest.approx(100)
