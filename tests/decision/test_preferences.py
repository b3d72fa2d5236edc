"""Weights, value functions and aggregation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import brjax
from brjax.decision.polytope import Polytope, Statement
from brjax.decision.weights import Dirichlet, random_index
from brjax.spec.values import Value
from brjax.spec.weights import Weights
from tests.summaries import demo_spec, exact, one_criterion
from tests.trials import reference

POLYTOPES = reference("weight_polytopes.json")


def as_weights(constraints):
    given = {"order": [], "ratios": [], "bounds": {}}
    for one in constraints:
        i, j = f"c{one['i']}", f"c{one.get('j')}"
        if one["type"] == "ordinal":
            given["order"].append([i, j])
        elif one["type"] in ("lower", "upper"):
            given["bounds"].setdefault(i, [0, 1])[one["type"] == "upper"] = one["value"]
        else:
            limits = {"equals": one["value"]} if "value" in one else {"between": [one["low"], one["high"]]}
            given["ratios"].append({"of": i, "to": j, **limits})
    return Weights(**given)


def sample(weights, count, draws=40_000):
    return weights.distribution([f"c{j}" for j in range(count)]).sample(np.random.default_rng(0), draws)


@pytest.mark.parametrize("case", POLYTOPES["cases"], ids=lambda case: case["id"])
def test_polytopes_match_hitandrun(case):
    weights, expected, tolerance = as_weights(case["constraints"]), case["expected"], POLYTOPES["tolerance"]
    if not expected["feasible"]:
        with pytest.raises(brjax.InputError, match=r"contradict.*c0 in \[0.6, 1\]; c1 in \[0.5, 1\]\."):
            sample(weights, case["n_criteria"])
        return
    w = sample(weights, case["n_criteria"])
    np.testing.assert_allclose(w.sum(0), 1, atol=1e-12)
    assert w.mean(1) == pytest.approx(case.get("exact_mean", expected["mean"]), abs=tolerance["mean_abs"])
    assert w.std(1) == pytest.approx(expected["sd"], abs=tolerance["sd_abs"])
    for level, key in ((0.025, "q025"), (0.975, "q975")):
        assert np.quantile(w, level, axis=1) == pytest.approx(expected[key], abs=tolerance["quantile_abs"])


def test_a_full_order_of_twenty_is_a_sorted_dirichlet():
    w = sample(Weights(order=[[f"c{j}" for j in range(20)]]), 20, 10_000)
    assert (np.diff(w, axis=0) <= 0).all()
    sorted_draws = -np.sort(-np.random.default_rng(1).dirichlet(np.ones(20), 100_000)).T
    # At least half of the draws are effective.
    assert max(stats.ks_2samp(*pair).statistic for pair in zip(w, sorted_draws, strict=True)) < 2.2 / np.sqrt(
        5000
    )


def test_a_thin_polytope_with_an_equality_is_uniform():
    statements = [Statement.bounds("", 5, 0, 0.2, 0.2 + 1e-7), Statement.ratio("", 5, 1, 2, 3, 3)]
    w = Polytope.of(statements, 5).sample(np.random.default_rng(0), 20_000)
    np.testing.assert_allclose(w[1], 3 * w[2], atol=1e-12)
    for x, expected in (((w[0] - 0.2) / 1e-7, stats.uniform), ((w[1] + w[2]) / 0.8, stats.beta(1, 2))):
        assert stats.kstest(x, expected.cdf).statistic < 2.2 / np.sqrt(10_000)


def test_swings_are_ratios_to_the_top_rating():
    assert sample(Weights(swing={"c0": 50, "c1": 100, "c2": 50}), 3)[:, 0] == pytest.approx([0.25, 0.5, 0.25])
    w = sample(Weights(swing={"c0": [20, 60], "c1": 100, "c2": 50}), 3)
    assert [(w[0] / w[1]).min(), (w[0] / w[1]).max()] == pytest.approx([0.2, 0.6], abs=1e-3)
    np.testing.assert_allclose(w[2] / w[1], 0.5)


def test_dirichlet_draws_never_underflow():
    w = Dirichlet(np.array([0.001, 0.3, 0.699, 0]), 2.0).sample(np.random.default_rng(0), 50_000)
    assert (w[:3] > 0).all()
    assert (w[3] == 0).all()
    assert stats.kstest(w[1], stats.beta(0.6, 1.4).cdf).statistic < 2.2 / np.sqrt(50_000)


@pytest.mark.parametrize("case", reference("ahp.json")["cases"], ids=lambda case: case["id"])
def test_ahp_matches_r(case):
    expected, names = case["expected"], [f"c{j}" for j in range(len(case["matrix"]))]
    for method in ("eigenvector", "geometric_mean"):
        weights = Weights(ahp={"criteria": names, "matrix": case["matrix"], "method": method})
        assert weights.distribution(names[::-1]).mean[::-1] == pytest.approx(
            expected[f"{method}_weights"], abs=1e-6
        )
    assert weights.ahp.priorities[1:] == pytest.approx(
        [expected[key] for key in ("lambda_max", "consistency_index", "consistency_ratio_r_ahp")], abs=1e-6
    )
    assert len(weights.cautions()) == (case["id"] == "cyclic")


@pytest.mark.parametrize("size", [*range(3, 16), 20])
def test_the_random_index_is_that_of_random_matrices(size):
    scale = np.r_[1 / np.arange(2, 10), np.arange(1, 10)]
    upper = np.triu(np.log(np.random.default_rng(0).choice(scale, (4000, size, size))), 1)
    index = (np.linalg.eigvals(np.exp(upper - upper.swapaxes(1, 2))).real.max(1) - size) / (size - 1)
    # The last size comes from a fitted line.
    assert abs(index.mean() - random_index(size)) < 4 * index.std() / np.sqrt(4000) + 0.01 * (size > 14)


def ratio(of, to, low, high):
    return {"of": of, "to": to, "between": [low, high]}


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"order": [["c0", "c1"], ["c1", "c2", "c0"]]}, "order is cyclic: c1 >= c2 >= c0 >= c1"),
        (
            {
                "order": [["c0", "c1"], ["c2", "c3"]],
                "ratios": [ratio("c1", "c0", 2, 3)],
                "bounds": {"c3": [0, 0.5]},
            },
            r"contradict each other.*: c0 >= c1; c1 / c0 in \[2, 3\]\. ",
        ),
        (
            {"ratios": [ratio("c0", "c1", 2, 3), ratio("c1", "c2", 2, 3), ratio("c2", "c0", 2, 3)]},
            "contradict",
        ),
        ({"bounds": {f"c{j}": [0, 0.2] for j in range(4)}}, "given that weights sum to 1"),
        ({"bounds": {"c0": [0.5, 0.2]}}, "lower limit comes first"),
        ({"order": [["c0", "c11"]]}, "Did you mean 'c1'"),
        ({"mean": {"c0": 1}, "order": [["c0", "c1"]]}, "order cannot be given too"),
        ({"order": [["c0", "c1"]], "confidence": 3}, "confidence needs"),
        (
            {"ahp": {"criteria": ["c0", "c1"], "matrix": [[1, 3], [3, 1]]}},
            "not reciprocal: 'c0' over 'c1' is 3",
        ),
        ({"ahp": {"criteria": ["c0", "c1"], "matrix": [[1, 3], [0.33, 1]]}}, "lacks 'c2', 'c3'"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(brjax.InputError, match=message):
        brjax.assess(exact(np.eye(4, 2), weights=weights))


def test_piecewise_functions_match_r():
    for case in reference("smaa_exact.json")["piecewise_linear"]:
        worst, best = (0, 1) if case["values"][0] == 0 else (1, 0)
        value = Value(shape="piecewise", points=list(zip(case["cutoffs"], case["values"], strict=True)))
        u = (np.array(case["x"]) - worst) / (best - worst)
        for clip, key in ((True, "clip"), (False, "extrapolate")):
            for x in (u, jnp.asarray(u)):
                np.testing.assert_allclose(
                    value.build(worst, best, clip=clip)(x), case["expected"][key], atol=1e-6
                )


def test_curves_span_0_to_1_by_default():
    u = np.array([-1, 0, 0.3, 1, 2])
    assert Value(shape="emax", u50=0.3).build(0, 1, clip=False)(u) == pytest.approx([0, 0, 0.65, 1, 1])
    logistic = Value(shape="logistic", u50=0.3, delta=0.2).build(0, 1, clip=False)
    low, high = stats.logistic(0.3, 0.2).cdf([0, 1])
    assert logistic(u) == pytest.approx([0, 0, (0.5 - low) / (high - low), 1, 1])


def test_a_function_from_python_is_used_but_never_stored(tmp_path):
    spec = one_criterion(
        "continuous", {"exact": 5}, {"exact": 40}, worst=0, best=20, value=jnp.sqrt, draws=10_000
    )
    result = brjax.assess(spec)
    assert [one["mean"] for one in result.summary["utility"].values()] == [0.5, 1]
    brjax.save(result.fit, tmp_path / "fit.nc")
    with pytest.raises(brjax.InputError, match="'sqrt' is Python code"):
        brjax.rerank(tmp_path / "fit.nc")
    again = brjax.rerank(tmp_path / "fit.nc", {"criteria": {"x": {"value": lambda u: u**2}}})
    assert again.summary["utility"]["a"]["mean"] == 0.0625


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"shape": "piecewise", "points": [[0.3, 0.6], [0.6, 0.4]]}, "not monotone"),
        ({"shape": "piecewise", "points": [[1.5, 1]]}, "between worst"),
        (lambda u: 4 * u * (1 - u), "not monotone.*near u = 0.50"),
        (lambda u: 2 * u, "values from 0 to 1"),
        (lambda u: 1.0 if u > 0.5 else 0.0, "must be a JAX function"),
        ({"shape": "emax", "u50": 0.3, "u0": 0.1}, "rescale = false"),
        ({"shape": "logistic", "u50": 0.3}, "needs 'delta'"),
        ({"shape": "logistic", "u50": 0.3, "delta": 0.1, "u0": 0.6, "rescale": False}, "u0 < 0.5"),
        ({"u50": 0.3}, "takes no 'u50'"),
    ],
)
def test_bad_value_functions_are_refused(value, message):
    with pytest.raises(brjax.InputError, match=message):
        brjax.assess(one_criterion("continuous", {"exact": 0.5}, value=value))


@pytest.mark.parametrize("aggregation", ["product", "scale_loss"])
def test_other_aggregations_match_their_formulas(aggregation):
    rng = np.random.default_rng(0)
    values = rng.uniform(-0.1, 1.1, (400, 3, 4))
    weights = rng.random((400, 2, 4)) * [1, 1, 1, 0]
    u, w = values.clip(0, 1)[:, None], (weights / weights.sum(-1, keepdims=True))[:, :, None]
    with np.errstate(divide="ignore"):
        utility = (u**w).prod(-1) if aggregation == "product" else -(u**-w).sum(-1)
    with jax.enable_x64(True):
        ranking = brjax.smaa(values, weights, aggregation=aggregation)
    best = utility == utility.max(-1, keepdims=True)
    np.testing.assert_allclose(
        np.asarray(ranking.rank_acceptability)[:, 0], (best / best.sum(-1, keepdims=True)).mean((0, 1))
    )
    np.testing.assert_allclose(ranking.pairwise, (utility[..., None] > utility[..., None, :]).mean((0, 1)))
    if aggregation == "product":
        np.testing.assert_allclose(ranking.utility_difference, (utility - utility[..., :1]).mean((0, 1)))
    # Worse only where the weight is tiny, in single precision.
    tiny = brjax.smaa([[[0.7, 0.5], [0.7, 0.499]]], [[[1, 1e-12]]], aggregation=aggregation)
    assert np.asarray(tiny.rank_acceptability)[1, 0] == 0


def test_the_scale_loss_score_reports_medians_and_nulls(tmp_path):
    result = brjax.assess(demo_spec(aggregation="scale_loss", draws=10_000), out=tmp_path)
    summary, infinite = result.summary, (result.choice.values <= 0).any(0).mean(1)
    assert [one["infinite_share"] for one in summary["loss"].values()] == pytest.approx(infinite)
    assert summary["loss"]["Placebo"]["median"] == pytest.approx(
        -result.utility["Placebo"].median(), abs=0.01
    )
    assert summary["utility"]["Placebo"]["mean"] is None
    assert summary["contributions"] is None
    assert summary["value_of_information"]["everything"]["value"] is None
    np.testing.assert_allclose(result.rank_acceptability.sum(axis=1), 1)


@pytest.mark.parametrize(
    "given",
    [
        {"swing": {"a": 100, "b": [40, 70], "c": 0, "d": [1, 50]}},
        {"swing": {"a": 100, "b": [50, 50], "c": 0, "d": 30}},
        {"bounds": {"c": [0, 0]}},
    ],
)
@pytest.mark.parametrize("criteria", ["abcd", "dcba"])
def test_a_constrained_weight_of_zero_is_exactly_zero(given, criteria):
    # Under a product, any weight at all on a worthless result makes the arm worthless.
    weights, zero = Weights(**given).distribution(list(criteria)), criteria.index("c")
    draws = weights.sample(np.random.default_rng(0), 100)
    assert weights.mean[zero] == draws[zero].max() == 0
    np.testing.assert_allclose(draws.sum(0), 1)
