import json
import tomllib

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from typer.testing import CliRunner

import brjax
from benchmarks import dosing_study, individual_posterior, numpy_fviii
from brjax.cli.main import app
from brjax.fviii import Doses, Kinetics, Record, Regimen, draw_bleeds, outlook, regimens
from brjax.fviii.steady_state import hours_above
from brjax.io.fviii import fitted
from brjax.io.fviii.models import read_model
from brjax.io.fviii.plans import Plan
from tests.fviii.cases import events, plots_of, reference
from tests.trials import examples

MODEL = "abrantes_2020"
POPULATION = read_model(MODEL).population()
PATIENTS = reference("map_estimates")["patients"]
EVENTS = events(PATIENTS[0], WT=70)
NAME = PATIENTS[0]["name"]
WEIGHTS = {"mean": {"bleeds": 5, "consumption": 3, "infusions": 2}}
REGIMENS = [
    Regimen((8.0, 56.0, 104.0), (1000.0, 1500.0, 3000.0)),
    Regimen((20.0,), (2000.0,), 72.0),
    Regimen((8.0,), (1500.0,)),
]


def drawn(etas, draws=2000):
    return POPULATION.individual(np.zeros((2, 1)), np.resize(etas, (draws, 4)).T)


def course(regimen, hours):
    times = (np.arange(-20, hours / regimen.period)[:, None] * regimen.period + regimen.times).ravel()
    return times, np.resize(regimen.amounts, len(times))


def test_the_outlook_matches_following_the_regimen_minute_by_minute():
    etas = np.random.default_rng(0).normal(size=(4, 4)) * 1.5 * numpy_fviii.VARIANCES**0.5
    found = outlook(drawn(etas), POPULATION.hazard, REGIMENS, [1, 3, 20])
    t = (np.arange(504 * 60) + 0.5) / 60
    for r, regimen in enumerate(REGIMENS):
        for d, eta in enumerate(etas):
            activity = numpy_fviii.activity(eta, 51.1, *course(regimen, 504), t)
            assert found.bleeds[r, d] == pytest.approx(
                8760 * numpy_fviii.hazard(8760, activity).mean() * np.exp(eta[3]), rel=1e-5
            )
            assert (found.trough[r, d], found.peak[r, d]) == pytest.approx(
                (activity.min(), activity.max()), rel=3e-3
            )
            np.testing.assert_allclose(
                found.hours_below[:, r, d], [168 * np.mean(activity < x) for x in (1, 3, 20)], atol=0.03
            )


def test_expected_bleeds_and_the_chance_of_none_match_simulated_years():
    rng = np.random.default_rng(0)
    etas = rng.normal(size=(500, 4)) * [0.3, 0.15, 0, 0.7]
    expected = outlook(drawn(etas), POPULATION.hazard, REGIMENS[:1], [1, 3, 5]).bleeds[0, :500]
    doses = Doses.of(*course(REGIMENS[0], 8760))
    counts = np.array(
        [
            len(
                draw_bleeds(POPULATION.hazard, POPULATION.individual(np.zeros(2), eta), doses, 8760, rng).time
            )
            for eta in etas
        ]
    )
    assert counts.sum() == pytest.approx(expected.sum(), abs=4 * expected.sum() ** 0.5)
    none = np.exp(-expected)
    assert np.sum(counts == 0) == pytest.approx(none.sum(), abs=4 * (none @ (1 - none)) ** 0.5)


def test_hours_above_match_desolve():
    for case in reference("profiles_desolve")["cases"]:
        time, amount, duration = map(np.array, case["doses"].values())
        if len(time) and not duration.any():
            kinetics, edges = (
                Kinetics(*np.array([[*case["individual"].values()]], float).T),
                np.unique(np.append(time, [0, case["times"][-1]]).clip(0, case["times"][-1])),
            )
            lags = edges[:-1, None] - time
            amounts = np.stack(
                [
                    np.where(lags >= 0, np.exp(-rate * np.abs(lags)), 0) @ amount
                    for rate in kinetics.spectrum()[:2]
                ],
                1,
            )
            with jax.enable_x64(True):
                padded = [
                    np.resize(x, (200, *x.shape[1:])) for x in (amounts[..., None], np.diff(edges)[:, None])
                ]
                found = [
                    np.sum(np.asarray(jax.jit(hours_above)(kinetics.modes(), *padded, x))[: len(lags)])
                    for x in case["thresholds"]
                ]
            np.testing.assert_allclose(found, case["hours_above"], rtol=1e-6, atol=1e-4)


@settings(deadline=None, max_examples=25, derandomize=True)
@given(
    st.lists(st.floats(-2, 2), min_size=4, max_size=4),
    st.dictionaries(
        st.integers(0, 167), st.tuples(st.floats(1, 1e4), st.floats(0, 1e4)), min_size=1, max_size=7
    ),
)
def test_more_factor_never_raises_the_hazard(eta, doses):
    times, (amounts, extra) = (
        tuple(map(float, sorted(doses))),
        np.transpose([doses[time] for time in sorted(doses)]),
    )
    found = outlook(
        drawn(eta),
        POPULATION.hazard,
        [Regimen(times, tuple(x)) for x in (amounts, amounts + extra)],
        [1, 3, 5],
    )
    assert found.bleeds[1, 0] <= found.bleeds[0, 0] * (1 + 1e-12)
    assert found.trough[1, 0] >= found.trough[0, 0] * (1 - 1e-12)
    assert (found.hours_below[:, 1, 0] <= found.hours_below[:, 0, 0] + 1e-6).all()


def test_whole_vials():
    assert regimens.whole_vials([500, 1500], 1400, 3500, 2).tolist() == [1500, 2000, 3000]
    assert regimens.whole_vials([300, 500], 1, 1000).tolist() == [300, 500, 600, 800, 900, 1000]


@pytest.mark.parametrize(
    ("cycle", "amounts", "period", "jitter", "name"),
    [
        ([8, 56, 104], [1000, 1000, 2000], 168, 2, "1000/1000/2000 IU Wed/Fri/Sun"),
        ([0, 72], [1500], 168, 1, "1500 IU"),
        ([20], [1250], 48, 2, "1250 IU every 2 days"),
        ([8], [500], 24, 1, "500 IU daily"),
        ([8, 8.1], [1000, 250], 72, 0, "1250 IU every 3 days"),
        ([8], [4000], 168, 2, "4000 IU Wed"),
        ([8], [4000], 240, 2, "4000 IU every 10 days"),
    ],
)
def test_the_current_regimen_is_read_from_the_doses(cycle, amounts, period, jitter, name):
    times = (period * np.arange(20)[:, None] + cycle).ravel()
    for seed in range(10):
        taken = Doses.of(
            times + np.random.default_rng(seed).uniform(-jitter, jitter, len(times)),
            np.resize(amounts, len(times)),
        )
        found = regimens.current(Record(taken, end=times[-1] + 30), weekday=2)
        assert found.name.startswith(name)
        assert found.iu_per_year == pytest.approx(np.resize(amounts, len(cycle)).sum() * 8760 / period)
    assert regimens.current(Record(taken, end=times[-1] + 1000)) == regimens.NO_PROPHYLAXIS


def test_a_steady_state_dose_is_the_current_regimen():
    assert regimens.current(Record(Doses.of(0, 2000, interval=48), end=24)).name == "2000 IU every 2 days"


@pytest.mark.parametrize(
    ("times", "interval", "name"),
    [([8, 56, 104], 168, "2000 IU Mon/Wed/Fri"), ([8, 56], 120, "2000 IU at gaps of 48/72 hours")],
)
def test_steady_states_that_add_up_are_one_regimen(times, interval, name):
    doses = Doses.of([-500, *times], 2000, interval=interval, reset=np.arange(len(times) + 1) < 2)
    assert regimens.current(Record(doses, end=120)).name == name


@pytest.fixture(scope="module")
def advice():
    return brjax.dose(EVENTS, MODEL, {"weights": WEIGHTS}, patients=np.array([NAME, NAME])).of(NAME)


def test_the_candidates_and_their_ranking(advice):
    table = advice.regimens.set_index("regimen")
    # Nine amounts from 1500 to 3500: with the unequal pairs 45 on each of two weekly schedules.
    assert len(table) == 2 * 45 + 2 * 9
    assert table.index[table["current"]].tolist() == ["2000 IU Mon/Wed/Fri"] == table.index[:1].tolist()
    assert table.loc["1500/2500 IU Mon/Thu", "iu_per_year"] == pytest.approx(4000 * 365 / 7)
    costs = table[["bleeds_per_year", "iu_per_kg_per_year", "infusions_per_week"]]
    np.testing.assert_allclose(table["utility"], 1 - costs @ (np.array([0.5, 0.3, 0.2]) / [5, 18250, 7]))
    assert table["recommended"].tolist() == (table["utility"] == table["utility"].max()).tolist()
    assert np.ptp(table["utility"] + table["expected_regret"]) < 1e-12 < table["expected_regret"].min()
    assert table["rank_1"].sum() == pytest.approx(1)
    assert table["rank_1"].notna().sum() == 4
    dominated = [
        ((costs <= own).all(axis=1) & (costs < own - 1e-9).any(axis=1)).any() for own in costs.to_numpy()
    ]
    assert (table["efficient"] != dominated).all()
    meeting = table[table["p_target"] >= 0.9]
    assert table["iu_per_year"][table["least_for_target"]].tolist() == [meeting["iu_per_year"].min()]

    week = advice.week[advice.week["regimen"] == table.index[0]]
    assert week["bleeds_per_year"].mean() == pytest.approx(table["bleeds_per_year"].iloc[0], rel=0.01)
    assert week.loc[week["relative_risk"].idxmax(), "day"] == "Mon"


def test_the_posterior_is_used_and_not_its_mode(advice):
    mode = np.array(PATIENTS[0]["results"]["pk_bleed"]["eta"])
    own, etas = advice.regimens.iloc[0], advice.summary["etas"]
    assert etas["cl"]["sd"] > 0.08
    assert etas["cl"]["mean"] == pytest.approx(mode[0], abs=0.05)
    assert own["bleeds_per_year_upper"] > 10 * own["bleeds_per_year_lower"]
    assert own["p_no_bleeds"] > 1.5 * np.exp(-own["bleeds_per_year"])


def test_dominated_and_duplicate_regimens_and_other_patients_change_nothing(advice):
    extra = [{"days": ["Mon", "Tue"], "doses": [x]} for x in (1500, 3000)] + [
        {"every": 2, "doses": [2000, 2000]},
        {"days": ["Tue", "Fri"], "doses": [1500]},
    ]
    table = (
        brjax.dose(
            pd.concat([events(PATIENTS[2], WT=60), EVENTS]), MODEL, {"weights": WEIGHTS, "regimens": extra}
        )
        .of(NAME)
        .regimens
    )
    assert len(table) == len(advice.regimens) + 2
    pd.testing.assert_frame_equal(table[:-2], advice.regimens)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ({"mean": {"bleeds": 1, "consumption": 0, "infusions": 0}}, "3500 IU every 2 days"),
        ({"swing": {"bleeds": 1, "consumption": 100, "infusions": 10}, "confidence": 50}, "1500 IU Mon/Thu"),
        (
            {
                "ratios": [
                    {"of": "bleeds", "to": name, "between": [50, 100]}
                    for name in ("consumption", "infusions")
                ]
            },
            "3500 IU every 2 days",
        ),
    ],
)
def test_a_patients_own_weights_decide(weights, expected):
    assert brjax.dose(
        EVENTS, MODEL, {"weights": WEIGHTS, "patients": {NAME: {"weights": weights}}}
    ).recommended["regimen"].tolist() == [expected]


def test_a_short_list_and_a_patient_with_no_prophylaxis():
    table = EVENTS[EVENTS["EVID"] != 1].query("EVID == 2")
    plan = {
        "schedules": [],
        "regimens": [{"every": 3, "doses": [2000]}],
        "weights": {"mean": {"bleeds": 0, "consumption": 1, "infusions": 1}},
    }
    found = brjax.dose(table, MODEL, plan).regimens
    assert found["regimen"].tolist() == ["No prophylaxis", "2000 IU every 3 days"]
    assert (found["recommended"].tolist(), found["rank_1"].tolist()) == ([False, True], pytest.approx([1, 0]))
    assert found["hours_below_1"][0] == 168


def test_an_impossible_target_is_said_to_be(tmp_path):
    with pytest.warns(brjax.ModelWarning, match="No candidate regimen meets the trough target"):
        result = brjax.dose(EVENTS, MODEL, {"target": {"trough": 40}}, out=tmp_path)
    assert not result.regimens["least_for_target"].any()
    assert "No candidate keeps the trough above 40 IU/dL" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"vials": [4000]}, "no candidate regimen.*1,400 to 3,500 IU"),
        ({"vials": [250], "most_vials": 2}, "no candidate regimen"),
        ({"schedules": []}, "lists no schedule"),
        ({"vials": [1]}, "over 5,000 regimens"),
        ({"schedules": [{"days": ["Mon", "Thr"]}]}, "Did you mean 'Thu'"),
        ({"schedules": [{"days": ["Mon"], "every": 2}]}, "either days"),
        ({"weights": {"mean": {"bleed": 1}}}, "Did you mean 'bleeds'"),
        ({"weights": {"bounds": {"bleeds": [0.7, 1], "infusions": [0.7, 1]}}}, "bleeds in"),
        ({"criteria": {"bleeds": {"worst": 1, "best": 5}}}, "worst must be above best"),
        ({"patients": {"nobody": {}}}, "the records lack"),
    ],
)
def test_bad_plans_are_named(plan, message):
    with pytest.raises(brjax.InputError, match=message):
        brjax.dose(EVENTS, MODEL, plan)


def test_a_model_without_a_hazard_gives_kinetics_only(tmp_path):
    result = brjax.dose(EVENTS, fitted.without(read_model(MODEL), {"haz"}), out=tmp_path)
    table = pd.read_csv(tmp_path / "regimens.csv")
    assert table[["bleeds_per_year", "utility"]].isna().all(axis=None)
    assert table["recommended"].equals(table["least_for_target"])
    assert "By kinetics alone" in (tmp_path / "report.html").read_text()
    assert "kinetic results only" in " ".join(result.warnings)


def test_going_untreated_is_not_recommended_by_kinetics_alone_either():
    model = fitted.without(read_model(MODEL), {"haz"}).content()
    model["typical"]["baseline"] = 3
    (own,) = brjax.dose(EVENTS.query("EVID == 2"), model).summary["patients"].values()
    assert (own["least_for_target"], own["recommended"]) == ("No prophylaxis", "1500 IU Mon/Thu")


def test_the_command_writes_a_page_for_each_patient(tmp_path):
    table = pd.concat(events(one, WT=1.25 * one["lbw"]) for one in PATIENTS[:7]).replace(
        {"ID": {NAME: "../<i>x"}}
    )
    table.to_csv(tmp_path / "events.csv", index=False)
    (tmp_path / "plan.toml").write_text("thresholds = [1, 3, 10]\n[alert]\nthreshold = 0.025\ndays = 10\n")
    run = CliRunner().invoke(
        app,
        [
            "dose",
            *map(
                str,
                (
                    tmp_path / "events.csv",
                    "--model",
                    MODEL,
                    "--plan",
                    tmp_path / "plan.toml",
                    "--out",
                    tmp_path,
                ),
            ),
        ],
    )
    assert run.exit_code == 0, run.output
    found, summary = (
        pd.read_csv(tmp_path / "regimens.csv"),
        json.loads((tmp_path / "summary.json").read_text()),
    )
    assert list(found)[:6] == ["id", "regimen", "iu_per_year", "bleeds_per_year", "utility", "recommended"]
    assert "hours_below_10" in found
    assert (found.groupby("id")["recommended"].sum() == 1).all()
    alerts = brjax.forecast(table, MODEL, evaluate=False).alerts(0.025, 10)["id"]
    assert {name for name, one in summary["patients"].items() if one["alert"]} == set(alerts)
    assert "frequent_bleeder" in set(alerts)
    assert len(list(tmp_path.glob("patient-*.html"))) == 7
    page = (tmp_path / "patient-frequent_bleeder.html").read_text()
    assert all(
        text in page for text in ("not a medical device", "observational exposure within trials", "Alert")
    )
    assert "no_samples" not in page
    assert "<i>" not in (tmp_path / "report.html").read_text()
    assert "earlier run" not in run.output
    with pytest.warns(brjax.DataWarning, match="Pages from an earlier run"):
        brjax.dose(table, MODEL, patients="frequent_bleeder", out=tmp_path)
    assert (tmp_path / "patient-frequent_bleeder.html").read_text() == page


def test_every_plot_draws_on_the_callers_axes(advice):
    for plot in plots_of("dose_"):
        ax = Figure().subplots()
        assert plot(advice, ax) is ax
        assert ax.has_data()


def test_the_individual_posterior_is_calibrated():
    for one in individual_posterior.run(150).values():
        assert one["uniformity_p_value"] > 0.001
        assert one["coverage_of_95"] == pytest.approx(0.95, abs=3.5 * (0.05 * 0.95 / 150) ** 0.5)


@pytest.mark.long
def test_dosing_by_bleeds_beats_dosing_by_trough_in_a_small_study():
    (found,) = dosing_study.run(60, ("as assumed",)).values()
    gain = found["pk_with_bleeds"]["percent_fewer_than_trough"]
    assert gain["mean"] > 2 * gain["error"]


def test_documented_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples("fviii-tutorial.md", "python")), found := {})
    last = found["result"].of("A").iloc[-1]
    assert last[["date", "doses", "assumed_iu"]].tolist() == ["2024-03-18", "projected", 2000]
    assert read_model(tomllib.loads(*examples("fviii-records.md", "toml"))).name == "my_product"
    plan = tomllib.loads(*examples("dose.md", "toml"))
    assert brjax.dose(found["diary"], MODEL, plan).regimens["regimen"][0] == "2000 IU every 3 days"
    keys = list(plan)[: list(plan).index("schedules")]
    assert Plan(**{key: plan[key] for key in keys}).model_dump() == Plan(dose_range=(20, 50)).model_dump()
