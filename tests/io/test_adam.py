"""ADaM tables as delivered, `--check`, drafts, and the warnings about a trial's rows."""

import tomllib

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import brjax
from brjax.io.adam import Study
from brjax.io.new_patients import NewPatients
from tests.summaries import criterion
from tests.trials import TESTS, cdisc_table, mixed_spec, mixed_trial, prepared, reference, shared

KNOWN = reference("cdisc_summaries.json")


def test_the_original_cdisc_files_give_the_known_summaries(tmp_path):
    events = (
        pyreadstat.read_xport(shared("data/cdisc_pilot/adae.xpt"))[0]
        .query("TRTEMFL == 'Y'")["TRTA"]
        .value_counts()
    )
    result = brjax.assess(TESTS / "specs" / "cdisc.toml", out=tmp_path)
    assert result.converged
    for arm, known in KNOWN["arms"].items():
        ours = {name: arms[arm] for name, arms in result.summary["model_checks"]["observed"].items()}
        effects = {name: arms[arm] for name, arms in result.summary["effects"].items()}
        for name in ours.keys() & known["binary"].keys():
            assert {"n": effects[name]["n"], "events": round(ours[name] * known["n"], 9)} == known["binary"][
                name
            ]
        for name in ("cibic_observed", "worst_severity"):
            levels, counts = known["ordinal"][name].values()
            assert (effects[name]["n"], ours[name]) == pytest.approx(
                (sum(counts), np.average(levels, weights=counts))
            )
        adas, timed = known["continuous"]["adas_chg_locf"], known["time_to_event"]["first_dermatologic_event"]
        assert (effects["adas_chg_locf"]["n"], ours["adas_chg_locf"]) == pytest.approx(
            (adas["n"], adas["mean"])
        )
        assert ours["first_dermatologic_event"] == pytest.approx(timed["rmst"])
        assert abs(effects["first_dermatologic_event"]["mean"] - timed["rmst"]) < 0.5 * timed["rmst_se"]
        assert ours["events_per_day"] == pytest.approx(events[arm] / KNOWN["treatment_days"][arm])
    for text in (
        "Exposure is unequal",
        "'cibic_observed' is missing for",
        "74% of the patients whom 'discontinued_for_ae'",
    ):
        assert any(text in warning for warning in result.warnings), text


def test_the_demos_spec_gives_the_known_counts():
    table = cdisc_table()
    for arm, known in KNOWN["arms"].items():
        rows = table[table["TRT01P"] == arm]
        for name in ("dermatologic", "dizziness", "nausea_vomiting", "syncope"):
            assert {"n": len(rows), "events": rows[name].sum()} == known["binary"][name]
        assert rows["adas_cog"].mean() == pytest.approx(known["continuous"]["adas_chg_locf"]["mean"])
        assert rows["cibic"].value_counts().to_dict() == {
            str(level): count
            for level, count in zip(*known["ordinal"]["cibic_locf"].values(), strict=True)
            if count
        }


SUBJECTS = pd.DataFrame({"id": ["01", "02", "03", "04", "05"], "arm": list("ababa"), "safe": list("YYYYN")})
EVENTS = pd.DataFrame(
    [
        ("01", "RASH", 1, 3),
        ("01", "RASH", 3, 9),
        ("02", "PAIN", 2, 1),
        ("02", "RASH", None, 4),
        ("05", "RASH", 1, 1),
    ],
    columns=["id", "term", "grade", "day"],
)
GRADES = {"column": "grade", "reduce": "worst", "levels": [0, 1, 2, 3], "worst": 3, "best": 0}


def derived(kind, events=EVENTS, **keys):
    criteria = {"x": criterion(kind, table="ae", **keys)}
    spec = brjax.Spec(arms=["a", "b"], data={"path": "sl", "where": {"safe": True}}, criteria=criteria)
    notes = []
    table = Study(spec, {"sl": SUBJECTS, "ae": events}, None).trial(notes)
    return table.frame["x"].astype(float).fillna(-1).tolist(), " ".join(map(str, notes))


@pytest.mark.parametrize(
    ("kind", "keys", "expected", "warning"),
    [
        ("binary", {"reduce": "any", "where": {"term": "rash", "day": {"at_most": 3}}}, [1, 0, 0, 0], ""),
        (
            "count",
            {"reduce": "count", "where": [{"grade": {"above": 1}}, {"day": [3, 9]}]},
            [2, 1, 0, 0],
            "'grade' is blank in 1 row",
        ),
        (
            "binary",
            {"reduce": "any", "where": {"term": ["PAIN", "RAHS"]}},
            [0, 1, 0, 0],
            "Did you mean 'RASH'",
        ),
        ("ordinal", GRADES, [3, -1, 0, 0], "1 patient(s) have a blank value"),
        ("ordinal", GRADES | {"absent": "missing", "where": {"term": "PAIN"}}, [-1, 2, -1, -1], ""),
        ("continuous", {"column": "day", "reduce": "worst"}, [3, 1, -1, -1], ""),
        ("continuous", {"column": "day", "where": {"grade": 1}}, [3, -1, -1, -1], ""),
    ],
)
def test_reductions(kind, keys, expected, warning):
    values, notes = derived(kind, **keys)
    assert values == expected
    assert warning in notes if warning else not notes


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("continuous", {"column": "day"}, r"several rows for a patient.*row 1: '01', row 2: '01'"),
        ("continuous", {"column": "day", "where": {"term": "ITCH"}}, "no row of .* passes"),
        ("continuous", {"column": "day", "where": {"term": "term == 'RASH'"}}, "no row of .* passes"),
        ("ordinal", GRADES | {"levels": [1, 2, 3]}, "Add a level for no event"),
        ("binary", {"reduce": "any", "where": {"trem": "RASH"}}, "Did you mean 'term'"),
        (
            "binary",
            {"reduce": "any", "events": EVENTS.astype({"id": int})},
            "ids of .* are not written as in",
        ),
    ],
)
def test_bad_reductions_are_refused(kind, keys, message):
    with pytest.raises(brjax.InputError, match=message):
        derived(kind, **keys)


def test_check_lists_the_faults_of_spec_and_data_together():
    spec, table = mixed_spec() | {"drawz": 5}, mixed_trial(60).drop(columns="marker").astype({"rash": object})
    spec["criteria"]["score"]["worst"] = "low"
    spec["criteria"]["grade"]["colour"] = "red"
    table.loc[3, "rash"], table["age"] = "maybe", 50
    with pytest.raises(brjax.InputError) as error:
        brjax.check(spec, table)
    lines = str(error.value).splitlines()
    expected = [
        "criteria.score.worst",
        "'colour'",
        "'drawz'",
        "'marker' is missing",
        "row 4: 'maybe'",
        "'age' is constant",
    ]
    assert [sum(text in line for line in lines) for text in expected] == [1] * 6
    assert len(lines) == 8


def test_a_blank_flag_is_never_silent():
    assert any("The flag 'rash' is blank in" in note for note in brjax.check(mixed_spec(), mixed_trial()))
    spec = mixed_spec()
    spec["criteria"]["rash"]["blank"] = "missing"
    assert not any("flag" in note or "twice" in note for note in brjax.check(spec, mixed_trial()))


def test_warnings_of_what_misleads():
    table = mixed_trial().assign(marker=lambda t: t["score"] + np.arange(len(t)) % 3)
    table.loc[(table["arm"] == "high") & (table.index % 2 == 0), "grade"] = None
    table.loc[table["arm"] == "low", "years"] *= 2
    notes = " ".join(brjax.check(mixed_spec(), table))
    for text in (
        "'score' and 'marker' have a correlation",
        "'grade' is missing for 5",
        "Exposure is unequal: 'years'",
    ):
        assert text in notes


def test_a_draft_spec_is_usable_and_says_that_it_guesses():
    table = mixed_trial().rename(columns={"marker": 'odd "name"\\'})
    draft = tomllib.loads(brjax.init(table))
    assert draft["arms"][0] == "control"
    assert "DRAFT" in draft["note"]
    kinds = {name: one["type"] for name, one in draft["criteria"].items()}
    assert (
        kinds.items()
        >= {"score": "continuous", "grade": "ordinal", "rash": "binary", 'odd "name"\\': "continuous"}.items()
    )
    assert isinstance(brjax.check(draft, table), list)
    timed = tomllib.loads(brjax.init(table.drop(columns="years")))["criteria"]["months"]
    assert (timed["type"], timed["event"]) == ("time_to_event", "died")
    with pytest.raises(brjax.InputError, match="--arm"):
        brjax.init(table.rename(columns={"arm": "what"}))


def test_a_drafts_horizon_is_within_the_follow_up():
    table = pd.DataFrame({"arm": list("ab") * 10, "years": 365 / 365.25, "died": 0})
    table.loc[:3, ["years", "died"]] = 0.5, 1
    brjax.check(tomllib.loads(brjax.init(table)), table)


def test_check_invents_no_fault_and_misses_none(tmp_path):
    pd.DataFrame({"p[a]": [0.1, 0.2], "p[b]": [0.3, 0.4]}).to_csv(tmp_path / "draws.csv")
    criteria = {"p": criterion(variable="p"), "x": criterion(column="absent")}
    spec = {"arms": ["a", "b"], "posterior": {"path": tmp_path / "draws.csv"}, "criteria": criteria}
    with pytest.raises(brjax.InputError, match="'absent' is missing"):
        brjax.check(spec | {"model": {"chains": 1}}, SUBJECTS)
    criteria |= {"y": criterion(by_arm={"a": {"exact": 0}, "b": {"exact": 1}})}
    with pytest.raises(brjax.InputError) as error:
        brjax.check(spec, SUBJECTS)
    assert len(str(error.value).splitlines()) == 2


def study_in(folder, events, subjects=SUBJECTS):
    folder.mkdir()
    subjects.to_csv(folder / "sl.csv", index=False)
    events.to_csv(folder / "ae.csv", index=False)
    return folder / "sl.csv"


@pytest.mark.parametrize("prefix", ["", "adam/", "../adam/", "{root}/adam/"])
def test_other_tables_are_found_beside_the_file_that_is_given(prefix, tmp_path):
    prefix = prefix.format(root=tmp_path)
    study_in(tmp_path / "adam", EVENTS)
    criteria = {"x": criterion("count", table=f"{prefix}ae.csv", reduce="count")}
    spec = brjax.Spec(arms=["a", "b"], data={"path": f"{prefix}sl.csv"}, criteria=criteria)
    table = Study(spec, study_in(tmp_path / "later", EVENTS[:1]), None).trial([])
    assert table.frame["x"].tolist() == [1, 0, 0, 0, 0]


def test_new_patients_ids_must_be_written_as_in_their_other_tables(tmp_path):
    spec = mixed_spec(covariates=["rashes"], effect_modifiers=[])
    spec["data"] = {"columns": {"rashes": {"table": "ae.csv", "reduce": "count"}}}
    model = prepared(spec, mixed_trial(60).assign(rashes=np.arange(60) % 3))[0]
    path = study_in(tmp_path / "new", EVENTS.astype({"id": int}))
    with pytest.raises(brjax.InputError, match=r"ids of .* are not written as in"):
        next(NewPatients(path, model, with_outcomes=False).parts(None))
