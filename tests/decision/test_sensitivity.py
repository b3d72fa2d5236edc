"""What would change the answer, against closed forms and brute force."""

import numpy as np
import pytest
from scipy import stats

import brjax
from brjax.decision.aggregation import AGGREGATIONS
from brjax.decision.tipping import Point
from brjax.results.effects import number_needed
from brjax.results.plain import interval
from tests.summaries import criterion, demo_spec, exact
from tests.trials import reference

WEIGHTS = {"mean": {"response": 0.5, "nausea": 0.25, "insomnia": 0.1, "anxiety": 0.15}, "confidence": 10}


def test_tipping_points_in_closed_form():
    # arm0 leads by 0.6 w - 0.2 (1 - w); arm2 is dominated.
    found = brjax.assess(
        exact([[0.9, 0.3, 0.2], [0.4, 0.6, 0.5]], weights={"mean": {"c0": 1, "c1": 1}})
    ).summary
    content = found["sensitivity"]
    assert content["winner"] == "arm0"
    assert content["one_weight"]["c0"]["below"] == {"weight": pytest.approx(0.25), "winner": "arm1"}
    assert content["one_weight"]["c0"]["above"] is None
    assert content["one_weight"]["c1"]["above"]["weight"] == pytest.approx(0.75)
    assert content["smallest_change"]["distance"] == pytest.approx(0.25 * np.sqrt(2))
    assert content["one_effect"] == {"c0": {"effect": pytest.approx(0.5), "winner": "arm1"}, "c1": None}
    assert found["central_weights"]["arm2"] is None


def test_a_dominant_or_identical_arm_has_no_tipping_point():
    for values in ([[0.9, 0.3, 0.2], [0.7, 0.6, 0.7]], [[0.5] * 3] * 2):
        result = brjax.assess(exact(values))
        content = result.summary["sensitivity"]
        assert (
            result.tables["tipping_points"][["below_weight", "above_weight", "nearest"]].isna().all(axis=None)
        )
        assert content["smallest_change"] is None
        assert all(len(one["winners"]) == 1 for one in content["one_weight"].values())


@pytest.mark.parametrize(
    ("aggregation", "values"), [("additive", [[0.5, 0.5], [0.2, 0.5]]), ("product", [[0.9, 0.3], [0, 0.5]])]
)
def test_a_winner_that_any_change_of_weight_defeats(aggregation, values):
    point = Point(np.array(values), np.array([1.0, 0.0]), AGGREGATIONS[aggregation])
    assert point.winner == 0
    assert point.tipping_weights(0, point.along_weight(0)) == ((0, 1, 1), None)
    assert point.tipping_weights(1, point.along_weight(1)) == (None, (0, 1, 1))
    assert point.nearest_change() == (1, pytest.approx(point.weights, abs=1e-6))


def test_an_effect_beyond_the_best_tips_where_the_arms_draw_level():
    spec = exact([[2, 1.5], [0.5, 0.6]], weights={"mean": {"c0": 1, "c1": 1}})
    effect = brjax.assess(spec).summary["sensitivity"]["one_effect"]["c0"]
    assert effect == {"effect": pytest.approx(1.6), "winner": "arm1"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("aggregation", ["product", "scale_loss"])
def test_a_worthless_rival_draws_level_where_that_criterion_has_no_weight(aggregation):
    point = Point(np.array([[0.5, 0.9], [0.5, 0], [0.5, 0.6]]), np.full(3, 1 / 3), AGGREGATIONS[aggregation])
    assert point.nearest_change() == (1, pytest.approx([0.5, 0, 0.5], abs=1e-6))


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
def test_the_smallest_change_matches_brute_force(aggregation):
    rng = np.random.default_rng(0)
    grid = np.array([(i, j, 400 - i - j) for i in range(401) for j in range(401 - i)]).T / 400
    for _ in range(15):
        point = Point(rng.uniform(0.05, 1, (3, 4)), rng.dirichlet(np.ones(3)), AGGREGATIONS[aggregation])
        u, w = point.values[..., None], grid[:, None]
        utility = {"additive": (u * w).sum(0), "product": (u**w).prod(0), "scale_loss": -(u**-w).sum(0)}[
            aggregation
        ]
        lost = utility.argmax(0) != point.winner
        change = point.nearest_change()
        assert (change is None) == (not lost.any())
        if change:
            nearest = np.linalg.norm(grid[:, lost] - point.weights[:, None], axis=0).min()
            assert 0 <= nearest - np.linalg.norm(change[1] - point.weights) + 1e-6 < 0.005


def test_each_scenario_is_the_assessment_that_it_names():
    spec = demo_spec(weights=WEIGHTS, out_of_range="clip", draws=10_000)
    result = brjax.assess(spec)
    content = result.summary["sensitivity"]
    for scenario, change in [
        (content["as_specified"], {}),
        (content["equal_weights"], {"weights": {"mean": dict.fromkeys(spec["criteria"], 1)}}),
        (content["confidence"]["1"], {"weights": WEIGHTS | {"confidence": 1}}),
        (content["confidence"]["fixed"], {"weights": {"mean": WEIGHTS["mean"]}}),
        (content["ranges"]["nausea"]["halved"], {"criteria": {"nausea": {"worst": 0.27, "best": 0.04}}}),
        (content["ranges"]["response"]["doubled"], {"criteria": {"response": {"worst": 0.28, "best": 0.98}}}),
    ]:
        expected = brjax.rerank(result, change).rank_acceptability["rank_1"].to_dict()
        # Only a new confidence brings new random numbers.
        error = 4 * np.sqrt(0.5 / 10_000) if scenario is content["confidence"]["1"] else 1e-9
        assert scenario["first_rank"] == pytest.approx(expected, abs=error)
    assert content["missing"] is None


def test_missing_outcomes_count_as_best_and_as_worst():
    by_arm = {"a": {"events": 2000, "n": 8000, "missing": 2000}, "b": {"events": 3000, "n": 10_000}}
    spec = {"arms": ["a", "b"], "criteria": {"bleed": criterion("binary", 1, 0, by_arm=by_arm)}}
    content = brjax.assess(spec).summary["sensitivity"]["missing"]
    leads = [content[key]["utility_difference"]["b"] for key in ("best", "worst", "against_winner")]
    assert leads == pytest.approx([0.2 - 0.3, 0.4 - 0.3, 0.4 - 0.3], abs=5e-4)


def normal_loss(mean, sd):
    """E[max(0, d)] - max(0, E[d]) for a normal d."""
    return sd * stats.norm.pdf(mean / sd) - abs(mean) * stats.norm.sf(abs(mean) / sd)


def test_the_value_of_information_for_correlated_normal_criteria():
    covariance = np.array([[0.04, 0.012], [0.012, 0.01]])
    lead = np.random.default_rng(0).multivariate_normal([0.1, -0.02], covariance, 100_000)
    spec = {"arms": ["a", "b"], "criteria": {x: criterion(variable=x) for x in "xy"}, "draws": 100_000}
    result = brjax.assess(
        spec | {"weights": {"mean": {"x": 1, "y": 1}}}, posterior=np.stack([0 * lead, lead], 1)
    )
    content, w = result.summary["value_of_information"], np.full(2, 0.5)
    assert content["everything"]["value"] == pytest.approx(
        normal_loss(0.04, np.sqrt(w @ covariance @ w)), abs=1e-3
    )
    for name, row, variance in zip("xy", covariance, covariance.diagonal(), strict=True):
        sd = row @ w / np.sqrt(variance)
        assert content["criteria"][name]["value"] == pytest.approx(normal_loss(0.04, sd), abs=1e-3)
        assert content["criteria"][name]["chance_of_change"] == pytest.approx(
            stats.norm.sf(0.04 / sd), abs=0.006
        )
    assert content["weights"] == {"value": 0, "chance_of_change": 0}
    assert result.summary["expected_regret"]["b"] == pytest.approx(content["everything"]["value"])


def test_the_value_of_learning_the_weights():
    # The other arm leads by 0.2 - 0.8 w for w below 1/4, and w is uniform.
    content = brjax.assess(exact([[0.9, 0.3], [0.4, 0.6]], draws=100_000)).summary["value_of_information"]
    assert content["weights"] == pytest.approx({"value": 0.025, "chance_of_change": 0.25}, abs=0.005)
    assert content["weights"]["value"] == pytest.approx(content["everything"]["value"])
    assert content["criteria"]["c0"]["value"] == 0


def test_contributions_add_up_and_differences_are_paired():
    result = brjax.assess(demo_spec(weights=WEIGHTS, draws=10_000))
    for arm, total in result.contributions["mean"].groupby("arm").sum().items():
        assert total == pytest.approx(result.summary["utility_difference"][arm]["mean"])
    nausea = result.summary["differences"]["nausea"]["Venlafaxine"]
    drug, placebo = stats.beta(41, 61), stats.beta(9, 95)
    assert nausea["mean"] == pytest.approx(drug.mean() - placebo.mean(), abs=4 * nausea["sd"] / 100)
    assert nausea["sd"] == pytest.approx(np.hypot(drug.std(), placebo.std()), rel=0.03)
    assert nausea["chance_better"] == 0
    assert list(result.tables["numbers_needed"])[2:4] == ["to_treat_from", "to_treat_to"]
    assert result.summary["numbers_needed"]["nausea"]["Venlafaxine"] == {
        "kind": "harm",
        "estimate": 1 / nausea["mean"],
        "to_treat": None,
        "to_harm": [1 / nausea["upper"], 1 / nausea["lower"]],
    }


def test_a_number_needed_runs_through_infinity():
    needed = number_needed({"mean": 0.1, "lower": -0.05, "upper": 0.25}, higher_is_better=True)
    assert needed == {"kind": "treat", "estimate": 10, "to_treat": [4, np.inf], "to_harm": [20, np.inf]}


def test_entropies_match_r():
    from brjax.results.decision import _bits, _orders

    for case in reference("smaa_exact.json")["cases"]:
        utility = np.array(case["expected"]["utilities"]).T
        assert _bits(_orders(utility)) == pytest.approx(case["expected"]["ranking_entropy_bits"])


@pytest.mark.parametrize("size", [2, 41, 1000])
def test_intervals_are_numpys(size):
    x = np.random.default_rng(0).gamma(2, size=size)
    expected = [x.mean(), x.std(ddof=1), *np.quantile(x, [0.025, 0.975])]
    assert list(interval(x).values()) == pytest.approx(expected)


def test_the_monte_carlo_error_matches_other_seeds():
    spec = demo_spec(weights={"order": [list(WEIGHTS["mean"])]}, draws=10_000)
    results = [brjax.assess(spec | {"seed": seed}) for seed in range(30)]
    spread = np.var([one.rank_acceptability for one in results], axis=0, ddof=1).mean()
    reported = np.mean([np.square(one.choice.ranking.rank_acceptability_error) for one in results])
    assert 0.6 < spread / reported < 1.5
