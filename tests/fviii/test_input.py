import contextlib
import io
import json

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import brjax
from brjax.fviii.days import Days
from brjax.io.fviii import expressions
from brjax.io.fviii.models import read_model, shipped_models
from tests.fviii.cases import read
from tests.trials import shared

NONMEM = """ID,TIME,EVID,AMT,DV,MDV,RATE,II,ADDL,SS,BLQ,BLEED,LBW
007,8,1,2000,.,1,0,0,0,0,0,0,50
007,8.5,0,.,61,0,0,0,0,0,0,0,.
007,30,2,.,.,1,0,0,0,0,0,1,.
007,80,0,.,.,0,0,0,0,0,1,0,.
007,80,1,2000,.,1,0,0,0,0,0,0,.
007,320,2,.,.,1,0,0,0,0,0,0,.
"""
DIARY = """id,time,event,value,lbw
007,2024-03-01 08:00,dose,2000,50
007,2024-03-01 08:30,sample,61,
007,2024-03-02 06:00,bleed,,
007,2024-03-04 08:00,sample,<1.5,
007,2024-03-04 08:00,dose,2000,
007,2024-03-14 08:00,end,,
"""


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def edited(text, row, **cells):
    table = frame(text)
    for column, value in cells.items():
        table.loc[row, column] = str(value)
    return table


def assert_same(found, expected):
    assert found.ids == expected.ids
    for a, b in zip(*(jax.tree.leaves(one.records) for one in (found, expected)), strict=True):
        np.testing.assert_allclose(a, b)


def test_a_file_in_nonmem_style(tmp_path):
    (tmp_path / "events.csv").write_text(NONMEM)
    patients = read(tmp_path / "events.csv")
    (record,) = patients.records
    assert patients.ids == ["007"]
    assert (record.doses.time.tolist(), record.bleeds.time.tolist(), record.end) == ([8, 80], [30], 320)
    assert (record.samples.value.tolist(), record.samples.below.tolist()) == ([61, 1.5], [False, True])
    assert record.samples.order[1] < record.doses.order[1]
    np.testing.assert_allclose(record.design, np.log(50 / 51.1))


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S-05:00",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%m/%d/%y %H:%M",
        "%d.%m.%Y %H:%M",
        "%d-%b-%Y %H:%M",
        "%d %B %Y %H:%M",
        "%b %d, %Y %I:%M %p",
        "%d%b%Y:%H:%M:%S",
        "%Y%m%dT%H%M%S",
        None,
    ],
)
def test_a_diary_in_any_spelling_of_dates_is_the_same_record(form):
    diary = frame(DIARY)
    moments = pd.to_datetime(diary["time"])
    diary["time"] = moments.dt.strftime(form) if form else moments
    assert_same(read(diary), read(frame(NONMEM)))


def test_a_diary_as_people_save_it():
    diary = frame(DIARY.replace("<1.5", "< 1.5 ").replace("dose", " Dose").replace("bleed", "BLEED "))
    diary[["Date", "time"]] = diary["time"].str.split(expand=True)
    assert_same(
        read(diary.rename(columns={"id": " ID", "event": "Event", "lbw": "LBM"})), read(frame(NONMEM))
    )


@pytest.mark.parametrize("form", ["1900-01-01 %H:%M:%S", "0 days %H:%M:%S", "%H:%M:%S+01:00"])
def test_a_time_of_day_beside_a_date(form):
    moments = pd.to_datetime(frame(DIARY)["time"])
    diary = frame(DIARY).assign(date=moments.dt.normalize(), time=moments.dt.strftime(form))
    assert_same(read(diary), read(frame(NONMEM)))


@pytest.mark.parametrize("kind", [str, "datetime64[s]"])
def test_an_event_with_a_date_alone_is_in_that_days_forecast_and_unknown_at_its_start(kind):
    dates = pd.Series(["2024-03-01", "2024-03-03", "2024-03-03", "2024-03-05"]).astype(kind)
    diary, notes = frame(DIARY).iloc[[0, 2, 4, 5]].assign(time=dates.array), []
    (record,) = read(diary, notes=notes).records
    assert Days.of(record).bleeds.tolist() == [0, 1, 0, 0]
    assert min(record.bleeds.time[0], record.doses.time[1]) > 48
    assert "3 doses or bleeds have a date but no time" in str(notes[0])


def test_other_analytes_and_commented_rows_are_not_read_as_samples():
    table = frame(NONMEM).assign(C=".", DVID=[0, 1, 0, 1, 0, 0])
    read(table)
    with pytest.raises(brjax.InputError, match="'DVID' differs between samples"):
        read(table.assign(DVID=[0, 1, 0, 2, 0, 0]))
    with pytest.raises(brjax.InputError, match=r"'C' comments rows out \(row 2"):
        read(table.assign(C=list(".C....")))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (edited(NONMEM, 4, DV=4, MDV=0), "DV is ignored in doses and in rows with EVID 2 (rows 5)"),
        (edited(NONMEM, 5, TIME=9000), "over 90 days with no dose, sample or bleed"),
    ],
)
def test_doubtful_records_are_warned_of(table, message):
    notes = []
    read(frame(NONMEM), notes=notes)
    read(table, notes=notes)
    (note,) = notes
    assert message in str(note)


def test_dates_across_a_clock_change():
    diary = frame(DIARY).iloc[:2].assign(time=["2024-03-30 22:00+01:00", "2024-03-31 08:00+02:00"])
    zoned = diary.assign(time=pd.to_datetime(diary["time"], utc=True).dt.tz_convert("Europe/Berlin"))
    for table in (diary, zoned):
        (record,) = read(table).records
        assert (record.doses.time[0], record.samples.time[0]) == (22, 31)


def test_interleaved_patients_planned_doses_and_additional_doses():
    other = frame(NONMEM).assign(ID="P 2", PLANNED="0")
    other.loc[6] = other.loc[0].to_dict() | {
        "TIME": "400",
        "PLANNED": "1",
        "II": "48",
        "ADDL": "2",
        "RATE": "4000",
    }
    patients = read(pd.concat([frame(NONMEM), other]).sort_values("TIME", key=pd.to_numeric, kind="stable"))
    first, second = patients.records
    assert patients.ids == ["007", "P 2"]
    assert first.end == second.end == 320
    assert second.doses.time.tolist() == [8, 80, 400, 448, 496]
    assert second.doses.known.tolist() == [8, 80, 320, 320, 320]
    assert second.doses.duration.tolist() == [0, 0, 0.5, 0.5, 0.5]


def test_a_sample_before_the_first_dose():
    table, notes = edited(NONMEM, 1, TIME=2, DV=12).assign(AGE=30), []
    assert len(read(table, notes=notes).records[0].samples.time) == 2
    assert len(read(table, "chelle_2019", notes=notes).records[0].samples.time) == 1
    assert "show activity (rows 2)" in str(notes[0])
    assert "left out" in str(notes[1])


@pytest.mark.parametrize(
    ("body", "expected"),
    # An adult man has Janmahasatian's 9270 W / (6680 + 216 BMI); a young boy has 0.88 of it.
    [((80, 180, 40, "M"), 61.73), ((20, 110, 5, "male"), 15.92), ((60, 165, 30, "F"), 40.02)],
)
def test_lean_body_weight_is_derived(body, expected):
    table, notes = (
        frame(NONMEM).drop(columns="LBW").assign(**dict(zip(("WT", "HT", "AGE", "SEX"), body, strict=True))),
        [],
    )
    assert read(table, notes=notes).covariates["lbw"][0] == pytest.approx(expected, abs=0.01)
    assert "Al-Sallami" in str(notes[0])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (edited(NONMEM, 1, TIME="."), r"'TIME' has missing times \(row 2"),
        (edited(NONMEM, 1, TIME="noon"), r"'TIME' has text.*row 2"),
        (edited(NONMEM, 0, AMT=-2000), r"'AMT' has negative doses \(row 1"),
        (edited(NONMEM, 0, AMT="."), r"missing amount \(row 1"),
        (edited(NONMEM, 1, AMT=2000), r"rows that are not doses \(row 2"),
        (edited(NONMEM, 2, EVID=4), r"'EVID' has missing or unsupported codes \(row 3"),
        (edited(NONMEM, 0, RATE=-2), r"'RATE' has unsupported codes \(row 1"),
        (edited(NONMEM, 0, ADDL=3), r"'ADDL' has no positive II.*row 1"),
        (edited(NONMEM, 0, ADDL=10**12, II=24), r"'ADDL' asks for over 50,000"),
        (edited(NONMEM, 0, SS=3, II=24), r"'SS' has unsupported codes"),
        (edited(NONMEM, 1, DV="haemolysed"), r"'DV' has samples.*row 2: 'haemolysed'"),
        (edited(NONMEM, 1, DV=-3), r"'DV' has samples.*row 2"),
        (edited(NONMEM, 1, ID=""), r"missing ids \(row 2"),
        (edited(NONMEM, 2, TIME=-5), r"bleeds before time 0 \(row 3"),
        (edited(NONMEM, 5, TIME=1e9), r"longer than 30 years \(row 6"),
        (edited(NONMEM, 0, LBW="."), r"covariate LBW missing \(row 1: '007'\).*weight, height, age and sex"),
        (frame(NONMEM).drop(columns="LBW"), r"covariate LBW missing"),
        (edited(NONMEM, 0, LBW=50000), r"'LBW' lies outside.*kg"),
        (
            edited(NONMEM, 0, LBW=".", WT=70, HT=1.8, AGE=30, SEX=0),
            r"(?s)'HT' lies outside.*'SEX' is unclear",
        ),
        (edited(NONMEM, 0, LBW=".", WT=70, HT=71, AGE=30, SEX="M"), r"body mass index.*height in cm"),
        (edited(NONMEM, 0, PRIOR_BLEEDS=-99), r"'PRIOR_BLEEDS' lies outside.*row 1"),
        (frame(NONMEM).assign(DATE=[1, 1, 2, 4, 4, 14], TIME=[8, 8.5, 6, 8, 8, 8]), r"'DATE' spans days"),
        (frame(DIARY.replace(",2024-", ",24-")), r"two-digit year may come first"),
        (edited(NONMEM, 1, DV=0.61), r"suggest IU/mL \(row 2"),
        (edited(NONMEM, [0, 4], AMT=30), r"suggest IU/kg \(row 1: '30', row 5"),
        (edited(NONMEM, 0, II=2, ADDL=30), r"suggests days \(row 1"),
        (frame(NONMEM).iloc[[0, 1, 1]].assign(TIME=[0, 0.02, 2], DV=[None, 60, 5]), r"suggests days \(row 3"),
        (frame(NONMEM).drop(columns="TIME"), r"'TIME' is missing"),
        (edited(DIARY, 2, event="bled"), r"unknown events \(row 3"),
        (edited(DIARY, 0, value=""), r"missing amount \(row 1"),
        (edited(DIARY, 1, time="08:30"), r"not a date and time \(row 2"),
        (edited(DIARY, 1, time="2024-02-30 08:30"), r"not a date and time \(row 2"),
        (edited(DIARY, 1, time="2024-13-01 08:30"), r"not a date and time \(row 2"),
        (edited(DIARY, 1, time="2024-03-01"), r"no time of day \(row 2"),
        (edited(DIARY, 1, time="01/03/2024 08:30"), r"ambiguous dates.*row 2"),
        (edited(DIARY, 1, time="2024-03-01 08:30Z"), r"no UTC offset"),
        (edited(DIARY.replace("007", "a"), 1, id="A"), r"letter case"),
    ],
)
def test_bad_records_are_named(table, message):
    with pytest.raises(brjax.InputError, match=message):
        read(table)


def test_all_faults_come_together():
    table = edited(NONMEM, 0, AMT=-1, RATE=-1, TIME="", LBW="")
    with pytest.raises(brjax.InputError) as error:
        read(table)
    assert str(error.value).count("\n- ") == 4


def test_shipped_models_have_the_published_numbers():
    source = json.loads(shared("reference/fviii/fviii_models.json").read_text())
    hazards = {
        "abrantes_2020": "abrantes_2020_all_bleeds",
        "abrantes_2020_joint": "abrantes_2020_spontaneous_joint_bleeds",
    }
    for name in shipped_models():
        model, given = read_model(name), source["pk_models"][name.removesuffix("_joint")]
        content = model.content()
        assert (content["typical"], model.citation) == (given["typical"], given["citation"])
        assert given["omega2"].items() <= model.omega2.items()
        assert given.get("correlation", {}).items() <= model.correlation.items()
        assert given.get("covariance", {}) == model.covariance
        assert (model.residual.sd_prop, model.residual.sd_add) == (
            given["residual"]["sd_prop"],
            given["residual"]["sd_add"],
        )
        assert [one.exponent or one.multiplier for one in model.effects] == [
            one.get("exponent") or one["multiplier"] for one in given["covariates"]
        ]
        if model.hazard:
            hazard = source["hazard_models"][hazards.get(name, name)]
            assert [model.hazard.rate, model.hazard.shape, model.hazard.if50] == list(
                hazard["parameters"].values()
            )
            assert model.omega2["haz"] == hazard["omega2"]


def test_shipped_models_say_where_they_come_from():
    assert len(shipped_models()) == 6
    for name in shipped_models():
        model = read_model(name)
        assert (model.name, "transcription" in model.source, "doi:" in model.citation) == (name, True, True)


def test_covariate_effects():
    model = read_model("chelle_2019")
    (design,) = model.design(pd.DataFrame({"ffm": [60.0], "age": [50.0]}))
    kinetics = model.population().typical_for(design).kinetics
    assert (kinetics.cl, kinetics.v2) == pytest.approx(
        (1.95 * (60 / 50.5) ** 0.701 * 0.698, 4.49 * (60 / 50.5) ** 0.842)
    )
    with pytest.raises(brjax.InputError, match="gives cl no positive value"):
        read(frame(NONMEM).assign(AGE=115), "chelle_2019")
    age = np.array([0.5, 30])
    found = expressions.evaluate(
        "1 - 0.1*(age - 20) if 1 <= age < 99 else exp(-age) + max(age, 2, 1)**2", lambda _: age
    )
    np.testing.assert_allclose(found, [np.exp(-0.5) + 4, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *(
            ({"effects": [{"parameter": "cl", "multiplier": text}]}, "not allowed|not an arithmetic")
            for text in ("__import__('os').getcwd()", "age.real", "[age][0]", "lambda: 1", "'a' * 9", "1 +")
        ),
        ({"effects": [{"parameter": "clearance", "multiplier": "2"}]}, "is no parameter"),
        ({"effects": [{"parameter": "cl", "covariate": "age"}]}, "with exponent or slope"),
        ({"typical": {"cl": 2, "v1": 30, "q": 1}}, "both q and v2"),
        ({"typical": {"cl": -2, "v1": 30}}, "typical.cl"),
        ({"omega2": {"cl": 0.1, "baseline": 0.1, "haz": 1}}, "no value for it"),
        ({"correlation": {"cl,v1": 0.9, "cl,res": 0.9, "v1,res": -0.9}}, "positive definite"),
        ({"correlation": {"cl,v3": 0.1}}, "Name two of"),
        ({"hazard": {"trend": "weibull", "rate": 2, "if50": 9}}, "takes exactly"),
        ({"loq": 1}, "Did you mean 'lloq'"),
    ],
)
def test_bad_models_are_named(change, message):
    with pytest.raises(brjax.InputError, match=message):
        read_model(read_model("abrantes_2020").content() | change)


def test_an_unknown_model_is_named():
    with pytest.raises(brjax.InputError, match="Did you mean 'abrantes_2020'"):
        read_model("abrantes2020")


CELLS = st.sampled_from(
    [
        "",
        ".",
        "0",
        "1",
        "2",
        "-1",
        "0.5",
        "1e9",
        "1e999",
        "nan",
        "x",
        "<",
        "<0",
        "<2",
        "24",
        "dose",
        "2024-03-02",
        "9999-01-01 00:00",
    ]
)


@settings(deadline=None, max_examples=150, derandomize=True)
@given(
    st.sampled_from([NONMEM, DIARY]),
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 12), CELLS), max_size=3),
)
def test_damaged_records_are_refused_or_read_whole(text, damage):
    table = frame(text)
    for row, column, cell in damage:
        table.iloc[row, column % table.shape[1]] = cell
    with contextlib.suppress(brjax.InputError):
        records = read(table).records
        kind = table["EVID"] == "1" if "EVID" in table else table["event"] == "dose"
        amounts = pd.to_numeric(table["AMT" if "AMT" in table else "value"][kind], errors="coerce")
        assert sum(one.doses.amount[one.doses.order < 10].sum() for one in records) == amounts.sum()
        for one in records:
            assert all(np.isfinite(x).all() for x in jax.tree.leaves(one))
            assert one.begin <= one.bleeds.time.min(initial=one.end) <= one.end


@settings(deadline=None, max_examples=150, derandomize=True)
@given(st.data())
def test_damaged_models_are_refused_or_usable(data):
    content = section = read_model("abrantes_2020").content()
    while True:
        key = data.draw(st.sampled_from(list(section) if isinstance(section, dict) else range(len(section))))
        if not isinstance(section[key], dict | list) or data.draw(st.integers(0, 3)) == 0:
            break
        section = section[key]
    section[key] = data.draw(
        st.sampled_from([0, -1, 1e300, float("nan"), True, "", "x", "9**9**9", [], [1], {}, {"x": 1}])
    )
    with contextlib.suppress(brjax.InputError):
        population = read_model(content).population()
        (record,) = read(frame(NONMEM), content).records
        assert all(
            np.isfinite(x).all()
            for x in jax.tree.leaves((population.prior(), population.typical_for(record.design)))
        )
