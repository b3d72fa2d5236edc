"""Whole assessments against R's smaa, hitandrun and brisk, ADDIS's files, and MCADA's printed numbers."""

import json

import numpy as np
import pytest

import brjax
from tests.summaries import criterion, demo_spec, one_criterion, reference_spec
from tests.trials import reference, shared

FILES = {
    name: reference(f"smaa_{name}.json")
    for name in ("antidepressants", "thrombolytics", "network_meta_analysis")
}


def assert_matches(summary, expected, tolerance):
    def column(key, part):
        return [one[part] for one in summary[key].values()]

    for ours, theirs, kind in [
        (list(summary["rank_acceptability"].values()), "rank_acceptability", "probability"),
        ([list(row.values()) for row in summary["pairwise"].values()], "pairwise_winning", "probability"),
        (column("utility", "mean"), "mean_utility", "utility"),
        (column("utility", "lower"), "utility_q025", "utility"),
        (column("utility", "upper"), "utility_q975", "utility"),
        (list(summary["weights"]["mean"].values()), "mean_weights", "mean_weights"),
        (summary["entropy"]["choice"], "choice_entropy_bits", "entropy"),
    ]:
        np.testing.assert_allclose(
            ours, expected[theirs], atol=tolerance[f"{kind}_abs"], rtol=0, err_msg=theirs
        )
    for k, arm in enumerate(summary["arms"]):
        if expected["rank_acceptability"][k][0] >= 0.05:
            central = list(summary["central_weights"][arm].values())
            assert central == pytest.approx(
                expected["central_weights"][k], abs=tolerance["central_weights_abs"]
            )
            assert summary["confidence_factors"][arm] == pytest.approx(
                expected["confidence_factors"][k], abs=tolerance["confidence_factors_abs"]
            )


@pytest.mark.parametrize(
    ("file", "case"),
    [
        pytest.param(file, case, id=f"{name}-{case['id']}")
        for name, file in FILES.items()
        for case in file["cases"]
    ],
)
def test_smaa_cases(file, case):
    assert_matches(brjax.assess(reference_spec(file, case)).summary, case["expected"], file["tolerance"])


def test_the_antidepressant_demo_is_tervonens_analysis():
    file = FILES["antidepressants"]
    assert_matches(brjax.assess(demo_spec()).summary, file["cases"][0]["expected"], file["tolerance"])


def test_point_values_are_exact():
    file = reference("deterministic_getreal.json")
    for case in file["cases"]:
        summary, expected = brjax.assess(reference_spec(file, case)).summary, case["expected"]
        assert [one["mean"] for one in summary["utility"].values()] == pytest.approx(
            expected["total_value"], abs=1e-9
        )
        first, second = np.array(expected["weighted_partial_values"])
        parts = [one["Control"] for one in summary["contributions"].values()]
        assert [one["mean"] for one in parts] == pytest.approx(second - first, abs=1e-9)
        assert all(one["sd"] == 0 for one in parts)
        assert None in summary["central_weights"].values()
        assert None in summary["confidence_factors"].values()


def test_brisk():
    file = reference("brisk.json")
    criteria = {
        name: criterion(
            "binary",
            *((0, 1) if points["value"][0] == 0 else (1, 0)),
            by_arm={arm: {"beta": one[name]} for arm, one in file["beta_posteriors"].items()},
            value={"shape": "piecewise", "points": list(zip(points["x"], points["value"], strict=True))},
        )
        for name, points in file["value_functions"].items()
    }
    weights = {"mean": dict(zip(criteria, file["weights"], strict=True))}
    spec = {
        "arms": ["placebo", "drug"],
        "criteria": criteria,
        "weights": weights,
        "draws": 100_000,
        "margin": 0.05,
    }
    summary, expected, tolerance = brjax.assess(spec).summary, file["expected"], file["tolerance"]
    for key, theirs in (("utility", "score"), ("utility_difference", "difference_to_reference")):
        for arm, one in expected[theirs].items():
            ours = summary[key][arm]
            assert ours["mean"] == pytest.approx(one["mean"], abs=tolerance["mean_abs"])
            assert [ours["lower"], ours["upper"]] == pytest.approx(
                [one["q025"], one["q975"]], abs=tolerance["quantile_abs"]
            )
    assert [summary["pairwise"]["drug"]["placebo"], summary["chance_above_margin"]["drug"]] == pytest.approx(
        [expected[f"prob_difference_above_{x}"]["drug"] for x in (0, 0.05)], abs=tolerance["probability_abs"]
    )


def test_mcadas_printed_utilities():
    file = reference("mcada_published.json")
    tolerance, emax = file["tolerance"], {"shape": "emax", "u50": 0.3, "rescale": False}
    for case in file["adverse_events"]["cases"]:
        for value, printed, recomputed in (({}, "linear", "linear"), (emax, "nonlinear", "emax")):
            if f"published_{printed}" in case:
                entry = {"events": case["events"], "n": case["n"]}
                spec = one_criterion("binary", entry, worst=0.5, best=0, value=value) | {
                    "out_of_range": "clip"
                }
                one = brjax.assess(spec).summary["partial_values"]["x"]["a"]
                ours, published = [one["mean"], one["lower"], one["upper"]], case[f"published_{printed}"]
                assert ours == pytest.approx(
                    case[f"recomputed_{recomputed}"], abs=tolerance["recomputed_abs_at_100000_draws"]
                )
                assert ours[0] == pytest.approx(published[0], abs=tolerance["published_mean_abs"])
                assert ours[1:] == pytest.approx(published[1:], abs=tolerance["published_quantile_abs"])
    logistic = file["overall_survival_logistic"]
    value = {"shape": "logistic", "u0": 0.25, "u50": 0.5, "delta": 0.05, "rescale": False}
    shape = (
        brjax.Spec(**one_criterion("continuous", {"exact": 0}, value=value))
        .criteria["x"]
        .value.build(0, 1, clip=True)
    )
    assert shape(np.array(logistic["u"])) == pytest.approx(logistic["recomputed"], abs=1e-4)


@pytest.mark.parametrize(("name", "printed"), [("lung", -0.09), ("pancreatic", -0.06)])
def test_the_mcada_demos_reach_the_papers_conclusion(name, printed):
    result = brjax.assess(demo_spec(name))
    difference = list(result.summary["utility_difference"].values())[1]
    assert difference["lower"] < printed < difference["upper"]
    assert difference["mean"] < 0
    assert list(result.summary["weights"]["mean"].values()) == pytest.approx([4 / 7, 2 / 7, 1 / 7])
    assert "stand-ins" in result.fit.spec.note


@pytest.mark.parametrize(
    ("workspace", "name"),
    [
        ("nemeroff", "antidepressants"),
        ("thrombolytics", "thrombolytics"),
        ("hansen", "network_meta_analysis"),
    ],
)
def test_addis_workspaces(workspace, name):
    from brjax.io.specs import read_spec

    spec, _ = read_spec(shared(f"reference/mcda/workspaces/{workspace}.json"))
    summary = brjax.assess(dict(spec) | {"draws": 100_000}).summary
    assert summary["arms"] == FILES[name]["alternatives"]
    assert_matches(summary, FILES[name]["cases"][0]["expected"], FILES[name]["tolerance"])


def test_an_addis_workspace_of_percentages():
    summary = brjax.assess(shared("reference/mcda/workspaces/getreal.json")).summary
    assert [one["mean"] for one in summary["partial_values"]["2-year survival"].values()] == pytest.approx(
        [0.75, 0.25]
    )
    # The new treatment wins when 0.5 w1 > 0.5 w2 + 0.75 w3: a triangle that is 1/2 x 2/5 of the simplex.
    assert summary["rank_acceptability"]["New treatment"][0] == pytest.approx(
        0.2, abs=4 * np.sqrt(0.16 / 10_000)
    )


def workspace():
    def source(name, low, high, direction="increasing", **pvf):
        return [{"id": name, "pvf": {"range": [low, high], "direction": direction, "type": "linear", **pvf}}]

    def row(name, arm, kind, **parameters):
        performance = {"distribution": {"type": kind, "parameters": parameters}}
        return {"criterion": name, "dataSource": name, "performance": performance} | (
            {"alternative": arm} if arm else {}
        )

    effects = {
        "mu": {"p": 0, "d": -0.5},
        "cov": {"rownames": ["d", "p"], "colnames": ["p", "d"], "data": [[0, 0.04], [0, 0]]},
    }
    baseline = {"type": "dsurv", "alpha": 400, "beta": 4000, "summaryMeasure": "survivalAtTime", "time": 5}
    bent = {"type": "piecewise-linear", "cutoffs": [1, 2, 5], "values": [0.75, 0.5, 0.25]}
    return {
        "schemaVersion": "1.4.5",
        "title": "Made up",
        "alternatives": {"p": {"title": "Placebo"}, "d": {"title": "Drug"}},
        "criteria": {
            "s": {"title": "Survival", "dataSources": source("s", 0, 1)},
            "t": {"title": "Pain", "dataSources": source("t", 0, 10, "decreasing", **bent)},
            "m": {"title": "Remission", "dataSources": source("m", 0, 30)},
        },
        "performanceTable": [
            row("s", None, "relative-survival", baseline=baseline, relative=effects),
            row("t", "p", "dt", mu=3.5, stdErr=0.1, dof=30),
            row("t", "d", "range", lowerBound=1, upperBound=2),
            row("m", "p", "dsurv", alpha=101, beta=1000, summaryMeasure="mean"),
            row("m", "d", "dsurv", alpha=51, beta=1000, summaryMeasure="mean"),
        ],
        "preferences": [
            {"type": "exact swing", "criteria": ["s", "t"], "ratio": 2},
            {"type": "exact swing", "criteria": ["t", "m"], "ratio": 1},
        ],
    }


def test_the_other_parts_of_a_workspace(tmp_path):
    (path := tmp_path / "workspace.json").write_text(json.dumps(workspace()))
    summary = brjax.assess(path).summary
    hazards = 0.1 * np.exp(np.random.default_rng(0).normal(-0.5, 0.2, 100_000))
    for key, name, expected in [
        ("effects", "Survival", [(1 + 5 / 4000) ** -400, np.exp(-5 * hazards).mean()]),
        ("partial_values", "Pain", [0.375, 0.625]),
        ("effects", "Remission", [10, 20]),
    ]:
        for one, mean in zip(summary[key][name].values(), expected, strict=True):
            assert abs(one["mean"] - mean) < 4.5 * one["sd"] / 100
    assert list(summary["weights"]["mean"].values()) == pytest.approx([0.5, 0.25, 0.25])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w["performanceTable"].pop(2), "'Pain' has no value for 'Drug'"),
        (lambda w: w["performanceTable"][2].update(dataSource="other"), "from 2 data sources"),
        (
            lambda w: w["performanceTable"][1]["performance"]["distribution"]["parameters"].pop("dof"),
            "incomplete",
        ),
        (
            lambda w: w["performanceTable"][1]["performance"]["distribution"].update(type="dweibull"),
            "dweibull",
        ),
        (lambda w: w["performanceTable"].append(w["performanceTable"][1]), "more than one value"),
        (lambda w: w.update(schemaVersion="1.0.0"), "schemaVersion"),
        (lambda w: w["alternatives"]["d"].update(title="Placebo"), "more than once"),
    ],
)
def test_bad_workspaces_are_refused(change, message, tmp_path):
    change(given := workspace())
    (path := tmp_path / "workspace.json").write_text(json.dumps(given))
    with pytest.raises(brjax.InputError, match=message):
        brjax.assess(path)
