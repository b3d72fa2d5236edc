import numpy as np
import pandas as pd
import pytest

import brjax
from brjax.io import output
from tests.summaries import criterion
from tests.trials import mixed_spec, mixed_trial, prepared


def changed(column, value, rows=(3,)):
    def change(table):
        table[column] = table[column].astype(object)
        table.loc[list(rows) or table.index, column] = value
        return table

    return change


def with_weights(**own):
    return lambda table: table.assign(**({f"weight_{name}": 1.0 for name in mixed_spec()["criteria"]} | own))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.rename(columns={"score": "Scores"}), r"'score' is missing. Did you mean 'Scores'\?"),
        (lambda t: pd.concat([t, t["rash"]], axis=1), "'rash' appears more than once"),
        (lambda t: t[:0], "has no rows"),
        (changed("score", "high"), r"'score' has text where numbers are expected \(row 5: 'high'\)"),
        (changed("age", "unknown"), r"'age' has text .*row 5: 'unknown'.*model.categorical"),
        (lambda t: t.assign(age=[f"{40 + i % 9} y" for i in t.index]), "'age' looks like numbers"),
        (changed("score", "50,125"), "decimal mark is in doubt"),
        (lambda t: t.assign(site=pd.date_range("2024-01-01", periods=3)[t.index % 3]), "holds dates"),
        (changed("site", "north."), "final punctuation"),
        (changed("score", np.inf), "infinite"),
        (changed("id", "0000"), r"duplicate ids \(row 2: '0000', row 5: '0000'\)"),
        (changed("id", "Total", [59]), "ends in a row of totals"),
        (changed("site", "<b>north</b>"), "only in markup"),
        (changed("id", None), "blank ids"),
        (changed("arm", "medium"), r"not among the spec's arms \(row 5: 'medium'\)"),
        (changed("arm", None), "not among the spec's arms"),
        (lambda t: t[t["arm"] != "low"], "Arm 'low' has no patients"),
        (changed("score", 3.0, ()), "'score'.* is constant"),
        (changed("rash", None, ()), "'rash'.* is wholly missing"),
        (lambda t: t.assign(rash=t["rash"].map({1: "Y"})), "A blank counts as missing"),
        (lambda t: t.assign(died=t["died"].map({1: "Y"})), "blank flag"),
        (lambda t: t.assign(score=t["score"].mask(t["arm"] == "high")), "missing for everyone in arm 'high'"),
        (changed("age", 50, ()), "Covariate 'age' is constant"),
        (changed("rash", 2), "'rash' must be yes or no"),
        (changed("grade", 5), "not among the spec's levels"),
        (changed("attacks", 1.5), "must hold counts"),
        (changed("years", 0), "'years' must be positive"),
        (changed("months", -1), "negative times"),
        (changed("died", 0, ()), "no events"),
        (lambda t: t.assign(months=t["months"] / 12), "beyond the longest follow-up"),
        (with_weights(weight_rash=-1), "'weight_rash' has negative weights"),
        (with_weights(weight_rash=np.nan), "'weight_rash' has blank or NaN weights"),
        (lambda t: t.assign(weight_rash=1), "'weight_score' is missing"),
        (lambda t: t.assign(confidence=0), "'confidence' must be a positive number"),
    ],
)
def test_bad_tables_are_refused_with_nothing_written(change, message, tmp_path):
    change(mixed_trial(60)).to_csv(tmp_path / "trial.csv", index=False)
    with pytest.raises(brjax.InputError, match=message) as error:
        brjax.assess(mixed_spec(), tmp_path / "trial.csv", out=tmp_path / "out")
    assert "trial.csv" in str(error.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("drawz", 5, r"Unknown key 'drawz'. Did you mean 'draws'\?"),
        ("criteria.score.colum", "x", r"criteria.score: Unknown key 'colum'. Did you mean 'column'\?"),
        ("criteria.score.type", "continous", r"Did you mean 'continuous'\?"),
        ("criteria.score.best", 40, "criteria.score: worst equals best"),
        ("criteria.score.better", "lower", "contradicts"),
        ("criteria.rash.worst", 60, "probabilities"),
        ("criteria.grade.scores", [0, 2, 1, 3], "rise or fall"),
        ("criteria.survival.horizon", None, "horizon is needed"),
        ("weights.mean.rash", -1, "weights.mean.rash: Must not be negative"),
        ("weights.mean.rash", float("nan"), "weights.mean.rash: Must be a finite number"),
        ("weights.mean.rush", 1, r"Did you mean 'rash'\?"),
        ("weights.mean", {"rash": 1}, "lacks 'score'"),
        ("weights.confidence", 0, "greater than 0"),
        ("arms", ["low", "low"], "more than once"),
        ("draws", 10**9, "less than or equal to 1000000"),
        ("model.effect_modifiers", ["bmi"], "also be listed in covariates"),
        ("model.covariates", ["age", "rash"], "is an outcome"),
        ("model.loadings", "full", "needs anchors"),
        ("model.anchors", ["score", "grade"], "one benefit and one risk"),
        ("report", {"patients": ["nobody"]}, "'nobody'"),
    ],
)
def test_bad_specs_are_refused(path, value, message):
    spec = section = mixed_spec()
    *parents, key = path.split(".")
    for parent in parents:
        section = section[parent]
    section[key] = value
    with pytest.raises(brjax.InputError, match=message):
        brjax.assess(spec, mixed_trial(60))


def test_a_spec_takes_numpy_integers():
    zero, one, nine = np.array([0, 1, 9])
    by_arm = {arm: {"counts": [one, nine]} for arm in (zero, one)}
    criteria = {"x": criterion("ordinal", levels=[zero, one], by_arm=by_arm)}
    spec = brjax.Spec(arms=[zero, one], seed=nine, criteria=criteria).as_json()
    assert (spec["arms"], spec["seed"], spec["criteria"]["x"]["scores"]) == (["0", "1"], 9, [0, 1])


def test_an_impossible_destination_is_bad_input(tmp_path):
    with pytest.raises(brjax.InputError, match="Cannot write into"):
        output.check_destination(tmp_path / ("x" * 300), ["a"])


def test_all_faults_are_listed_together():
    table = changed("rash", 7)(changed("arm", "x")(changed("score", "?")(mixed_trial(60))))
    with pytest.raises(brjax.InputError) as error:
        brjax.assess(mixed_spec(), table)
    assert str(error.value).count("\n- ") == 3


def test_labels_stay_as_typed(tmp_path):
    mixed_trial(60).replace({"control": "None", "low": "NA"}).to_csv(tmp_path / "a.csv")
    model, trial = prepared(mixed_spec() | {"arms": ["None", "NA", "high"]}, tmp_path / "a.csv")
    assert (trial.ids[7], model.arm_sizes) == ("0007", [20, 20, 20])


def test_numbered_categories_stay_categories():
    table = mixed_trial(60).assign(site=pd.Categorical([701, 701, 703, 710] * 15))
    assert prepared(mixed_spec(), table)[0].covariates[1].terms == ["site = 703", "site = 710"]


def test_adam_censoring_is_the_reverse_of_an_event():
    spec, table = mixed_spec(["survival"]), mixed_trial(60)
    expected = prepared(spec, table)[1].observations.y
    spec["criteria"]["survival"] |= {"event": None, "censored": "CNSR"}
    np.testing.assert_array_equal(
        prepared(spec, table.assign(CNSR=2 - 2 * table["died"]))[1].observations.y, expected
    )


def test_preference_columns_are_told_from_measurements():
    table, spec = mixed_trial(60), mixed_spec(["score", "rash"])
    stated = prepared(spec, table.assign(Weight_Score=3, Weight_Rash=1, Confidence=2))[1].preferences
    assert (stated.mean[0].tolist(), stated.confidence[0]) == ([0.75, 0.25], 2)
    spec["criteria"]["rash"]["column"] = "weight_rash"
    table = table.rename(columns={"rash": "weight_rash"})
    assert prepared(spec, table)[1].preferences.mean[0] == pytest.approx([0.6, 0.4])
    with pytest.raises(brjax.InputError, match="both a measurement and a criterion's weight"):
        prepared(spec, table.assign(weight_score=1))


def test_results_never_replace_the_data(tmp_path):
    mixed_trial(60).to_csv(tmp_path / "patients.csv")
    with pytest.raises(brjax.InputError, match="overwrite an input"):
        brjax.assess(mixed_spec(), tmp_path / "patients.csv", out=tmp_path)


def test_a_failed_write_leaves_earlier_results_intact(tmp_path):
    def full_disk(path):
        raise OSError(28, "No space left on device")

    output.publish(tmp_path, {"a": output.text("old"), "b": output.text("old")})
    with pytest.raises(brjax.InputError, match="No space left"):
        output.publish(tmp_path, {"a": output.text("new"), "b": full_disk})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "b": "old"}
