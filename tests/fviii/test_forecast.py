import json

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import qmc, t
from typer.testing import CliRunner

import brjax
from benchmarks.calibration import standard_scores
from benchmarks.numpy_fviii import VARIANCES, Day
from brjax.cli.main import app
from brjax.fviii import (
    SCENARIOS,
    Bleeds,
    Cohort,
    Doses,
    Forecaster,
    Record,
    Samples,
    Scenario,
    daily,
    log_likelihood,
    tables,
)
from brjax.fviii.days import Days
from brjax.io.fviii.models import read_model
from tests.fviii.cases import events, plots_of, record, reference

MODEL = "abrantes_2020"
ETAS = ["eta_cl", "eta_v1", "eta_res", "eta_haz"]
PATIENTS = reference("map_estimates")["patients"]


def forecast(table, **options):
    return brjax.forecast(table, MODEL, **{"clock": "trial", "evaluate": False} | options)


@pytest.mark.parametrize("patient", reference("daily_forecasts")["patients"], ids=lambda one: one["name"])
def test_every_day_matches_r(patient):
    whole, windowed = forecast(events(patient)), forecast(events(patient), scenarios="bleed", window=15)
    for name, expected in patient["results"].items():
        rows = windowed.forecasts if "window" in name else whole.of(patient["name"], name)
        assert rows["start"].tolist() == [*patient["forecast_start"], patient["end_time"]]
        assert rows["bled"].tolist() == [*patient["bleed_observed"], pd.NA]
        np.testing.assert_allclose(rows[ETAS][:-1], expected["eta"], atol=1e-5)
        np.testing.assert_allclose(rows["p_bleed_map"][:-1], expected["p_bleed"], rtol=1e-5)


def test_the_last_day_matches_r():
    result = forecast(pd.concat(map(events, PATIENTS)))
    assert result.forecasts["converged"].all()
    estimates = result.estimates.set_index(["id", "scenario"])
    for patient in PATIENTS:
        for name in ("pk", "bleed", "pk_bleed"):
            expected, last = patient["results"][name], result.of(patient["name"], name).iloc[-1]
            np.testing.assert_allclose(last[ETAS].to_numpy(float), expected["eta"], atol=1e-5)
            assert last["p_bleed_map"] == pytest.approx(expected["p_bleed_next_24h"], rel=1e-5)
            sd = estimates.loc[patient["name"], name][[f"sd_{eta}" for eta in expected["free"]]].to_numpy(
                float
            )
            np.testing.assert_allclose(sd**2, np.diag(expected["laplace_covariance"]), rtol=1e-3)
        exact = patient["results"]["bleed"]["exact_posterior"]["p_bleed_next_24h"]
        assert estimates.loc[patient["name"], "bleed"]["p_bleed"] == pytest.approx(exact, rel=2e-5)


@pytest.mark.parametrize("k", [0, 2, 3, 5, 7])
def test_the_forecast_is_the_posterior_mean_by_brute_force(k):
    patient = PATIENTS[k]
    result = forecast(events(patient))
    for name in ("pk", "pk_bleed"):
        day = Day(record(patient), patient["lbw"], patient["end_time"], name)
        centre, scale = day.mode(np.zeros(4)), np.diag(VARIANCES) ** 0.5
        if name == "pk":
            centre[3] = 0.9
        for power in (11, 14 if k == 7 else 12):
            z = t.ppf(qmc.Sobol(4, seed=0).random_base2(power), 5)
            etas = centre + z @ scale.T
            log_weights = -np.array([day.objective(eta) for eta in etas]) - t.logpdf(z, 5).sum(1)
            weights = np.exp(log_weights - log_weights.max())
            centre, scale = np.average(etas, 0, weights), np.linalg.cholesky(np.cov(etas.T, aweights=weights))
        expected = np.average([day.chance(eta) for eta in etas], weights=weights)
        assert result.of(patient["name"], name)["p_bleed"].iloc[-1] == pytest.approx(expected, rel=0.005)


def test_patients_far_from_the_population_match_a_direct_fit():
    doses = Doses.of(8 + 48.0 * np.arange(100), 2000)
    inhibitor = Samples.of([8.3, 9, 10, 12, 14, 16, 20, 32], [52, 40, 25, 11, 6, 4, 2, 1.5], [0] * 7 + [1])
    at_troughs = Bleeds.of(np.concatenate([doses.time[1:] - 1, doses.time[1:] - 3]))
    forecaster = Forecaster(read_model(MODEL).population("trial"))
    reach = []
    for one in (
        Record(doses, inhibitor),
        Record(doses, bleeds=at_troughs),
        Record(doses, bleeds=Bleeds.of(doses.time + 1)),
    ):
        one = one._replace(end=4800, design=np.zeros(2))
        _, (found,) = forecaster(one, [SCENARIOS["pk_bleed"]])
        assert found.converged.all()
        reach.append(np.abs(found.eta[0]).max() / VARIANCES[0] ** 0.5)
        np.testing.assert_allclose(
            found.eta[:, -1], Day(one, 51.1, 4800, "pk_bleed").mode(found.eta[:, -1] + 0.05), atol=1e-4
        )
    assert min(reach[0] / 2, reach[2]) > 2.5  # beyond the first table


@pytest.mark.parametrize("planned", [1, 0])
@pytest.mark.parametrize(
    "row",
    [
        {"EVID": 2, "BLEED": 1},
        {"EVID": 0, "DV": 140},
        {"EVID": 1, "AMT": 4000},
        {"EVID": 1, "AMT": 4000, "RATE": 50},
    ],
)
def test_nothing_after_its_start_changes_a_forecast(row, planned):
    table = events(PATIENTS[0], VWF=80, PRIOR_BLEEDS=20)
    table["PLANNED"] *= planned
    before = forecast(table).forecasts
    for time in (96.001, 1201, 2300):
        extra = pd.DataFrame([{"ID": PATIENTS[0]["name"], "TIME": time, **row}])
        both = before.merge(forecast(pd.concat([table, extra])).forecasts, on=["scenario", "start"])
        earlier = both["start"] < time
        np.testing.assert_array_equal(both["p_bleed_x"][earlier], both["p_bleed_y"][earlier])
        assert time > 2200 or (both["p_bleed_x"] != both["p_bleed_y"])[~earlier].any()


def test_an_unplanned_steady_state_does_not_reach_back_into_a_running_infusion():
    rows = [(0, 1, 6000, 100, 0, 0), (40, 1, 500, 0, 48, 1), (100, 2, 0, 0, 0, 0)]
    table = pd.DataFrame(rows, columns=["TIME", "EVID", "AMT", "RATE", "II", "SS"]).assign(ID=1, LBW=55)
    first, second = (forecast(one, scenarios="bleed").forecasts for one in (table, table.drop(1)))
    assert first["p_bleed"][0] == pytest.approx(second["p_bleed"][0], rel=1e-9)
    assert first["p_bleed_map"][0] > 1.1 * second["p_bleed_map"][0]


def test_forecasts_under_planned_infusions_and_a_steady_state_follow_the_doses():
    doses = Doses.of(
        [0, 40, 71, 90, 170],
        2000,
        [30, 60, 0.2, 0, 0],
        interval=[48, 0, 0, 24, 0],
        reset=[1, 0, 0, 1, 0],
        known=-np.inf,
    )
    forecaster = Forecaster(read_model(MODEL).population())
    _, (found,) = forecaster(Record(doses, end=150, design=np.zeros(2)), [Scenario(False, False)])
    # With no data the two forecasts differ only in that one averages over the frailty.
    x, weights = np.polynomial.hermite_e.hermegauss(60)
    expected = 1 - (1 - found.p_bleed_map[:, None]) ** np.exp(1.36 * x) @ weights / weights.sum()
    np.testing.assert_allclose(found.p_bleed, expected, rtol=1e-4)


def schedule(times, amounts=2000, until=None):
    return Days.of(Record(Doses.of(times, amounts), end=until or times[-1]))


@pytest.mark.parametrize(
    ("cycle", "period"),
    [
        ([8, 56, 104], 168),
        ([8, 80], 168),
        ([0], 48),
        ([20], 72),
        ([8], 24),
        ([8], 120),
        ([7, 19], 24),
        ([8], 168),
    ],
)
def test_a_regular_schedule_is_projected_exactly(cycle, period):
    times = (period * np.arange(2400 // period)[:, None] + cycle).ravel().astype(float)
    amounts = np.resize([1000, 1000, 2000], len(times)) if len(cycle) == 3 else np.full(len(times), 1500)
    days = schedule(times, amounts)
    later = (times > 480) & (times <= days.start[-1])
    chosen = (days.assumed.time > 480) & (days.assumed.time <= times[-1])
    assert not days.planned.any()
    np.testing.assert_array_equal(days.assumed.time[chosen], times[later])
    np.testing.assert_array_equal(days.assumed.amount[chosen], amounts[later])


def test_projection_survives_jitter_a_missed_dose_and_an_extra_one_and_stops_with_the_doses():
    usual = (168 * np.arange(12)[:, None] + [8, 56, 104]).ravel()
    taken = usual + np.random.default_rng(0).uniform(-2, 2, len(usual))
    days = schedule(np.sort(np.append(np.delete(taken, 16), 1150)), until=3500)
    expected = days.assumed.time[(days.assumed.time > 504) & (days.assumed.time < usual[-1] + 5)]
    np.testing.assert_allclose(expected, usual[9:], atol=2)
    assert days.assumed.time.max() < usual[-1] + 3 * 168


EVERY_OTHER_DAY = pd.DataFrame({"ID": 1, "TIME": 8 + 48.0 * np.arange(10), "AMT": 2000, "MDV": 1, "LBW": 55})


def test_planning_the_next_dose_leaves_earlier_forecasts_alone():
    plan = EVERY_OTHER_DAY.tail(1).assign(TIME=464, AMT=3000, PLANNED=1)
    before, after = (
        forecast(table, scenarios="bleed").forecasts
        for table in (EVERY_OTHER_DAY, pd.concat([EVERY_OTHER_DAY, plan]))
    )
    np.testing.assert_array_equal(after["p_bleed"][:-1], before["p_bleed"][:-1])
    assert after[["doses", "assumed_iu"]].iloc[-1].tolist() == ["planned", 3000]


@pytest.mark.parametrize(("end", "warned"), [(487, True), (470, False)])
def test_a_record_that_ends_before_the_days_usual_dose_is_warned_of(end, warned):
    table = pd.concat([EVERY_OTHER_DAY, EVERY_OTHER_DAY.tail(1).assign(TIME=end, AMT=0)])
    assert ("takes it as missed" in " ".join(forecast(table, scenarios="bleed").warnings)) == warned


def test_alerts_of_a_scenario_that_was_not_run_are_refused():
    with pytest.raises(brjax.InputError, match="'pk' was not run"):
        forecast(EVERY_OTHER_DAY, scenarios="bleed").alerts(0.001, 1, "pk")


def test_the_held_clock_ignores_when_a_record_begins():
    table = events(PATIENTS[0])
    first, later = (
        forecast(table.assign(TIME=table["TIME"] + shift), clock="held").forecasts for shift in (0, 43800)
    )
    np.testing.assert_allclose(later["p_bleed"], first["p_bleed"], rtol=1e-8)
    ratio = np.log1p(-forecast(table).forecasts["p_bleed_map"][0]) / np.log1p(-first["p_bleed_map"][0])
    assert ratio == pytest.approx(np.exp(0.566 * (1 - 36 / 8760)), rel=1e-3)


def test_covariates_shift_the_scenario_all_and_may_be_missing():
    def last(**covariates):
        return forecast(
            events(PATIENTS[5] | {"bleed_times": [], "end_time": 24}, **covariates)
        ).estimates.set_index("scenario")

    none, one, both = last(), last(VWF=50, PRIOR_BLEEDS=np.nan), last(VWF=50, PRIOR_BLEEDS=0)
    assert none.loc["all"].equals(none.loc["pk_bleed"])
    assert one["eta_cl"]["all"] - one["eta_cl"]["pk_bleed"] == pytest.approx(
        -0.36 * np.log(50 / 104), rel=0.005
    )
    assert both["eta_haz"]["all"] == pytest.approx(0.38 * np.log(0.5 / 8.2), rel=0.01)


def test_a_new_record_length_compiles_nothing():
    programs = (tables._solve, daily.search, daily.chances, daily.from_bleeds)
    forecaster = Forecaster(read_model(MODEL).population())
    sizes = []
    for days in (10, 1, 2000):
        forecaster(
            Record(Doses.of(np.arange(days) * 24.0, 500), end=24 * days, design=np.zeros(2)),
            list(SCENARIOS.values()),
        )
        sizes.append([program._cache_size() for program in programs])
    assert sizes[0] == sizes[-1]


@pytest.mark.long
def test_forecasts_are_calibrated_on_a_large_simulated_cohort():
    result = forecast(brjax.simulate("leopold", patients=600).events)
    assert result.forecasts["converged"].all()
    scores = standard_scores(result.forecasts)
    assert list(scores) == list(SCENARIOS)
    np.testing.assert_array_less(np.abs(list(scores.values())), 3)


def test_a_weibull_model_with_a_baseline_matches_the_exact_density():
    table = events(PATIENTS[0], WT=70, VWF=90)
    result = brjax.forecast(table, "bukkems_2023", scenarios="pk_bleed", clock="trial", evaluate=False)
    population = result.population
    mode = result.estimates[[f"eta_{name}" for name in population.etas]].to_numpy()[0]
    etas = mode[:, None] + 1e-4 * np.hstack([np.eye(5), -np.eye(5)])

    with jax.enable_x64(True):
        values = np.asarray(
            jax.jit(log_likelihood)(population, Cohort.of(population, result.patients.records), etas)
        )
    gradient = (values[:5] - values[5:]) / 2e-4 - np.linalg.solve(population.covariance, mode)
    variances = result.estimates[[f"sd_{name}" for name in population.etas]].to_numpy()[0] ** 2
    np.testing.assert_allclose(gradient * variances, 0, atol=1e-4)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leopold")
    return brjax.demo("leopold", out=folder), folder


def test_the_demo_replays_the_study(demo):
    result, folder = demo
    table, summary = pd.read_csv(folder / "forecasts.csv"), json.loads((folder / "summary.json").read_text())
    assert list(table)[:10] == ["id", "scenario", "start", "p_bleed", "p_bleed_map", "bled", *ETAS]
    assert (summary["patients"], summary["patient_days"], len(table)) == (172, 53_498, 4 * 53_498)
    adults = summary["evaluation"]["12_and_over"]
    paper = {name: kinds["p_bleed_map"] for name, kinds in adults["scenarios"].items()}
    assert adults["patients"] == 121
    assert paper["pk"]["forecast_days"] < 0.6 * adults["bleeds"]
    assert paper["pk"]["auc"]["value"] > adults["scenarios"]["pk"]["p_bleed"]["auc"]["value"] + 0.04
    assert adults["auc_differences"]["bleed - pk"]["p_bleed"]["by_patient"][0] > 0

    days = (
        table[(table["scenario"] == "bleed") & table["complete"]]
        .groupby("id")[["p_bleed_map", "bleeds"]]
        .sum()
    )
    high = days[(result.patients.covariates["age"].to_numpy() >= 12) & (days["bleeds"] >= 5)]
    windows = summary["windows"]["12_and_over"]
    assert list(windows) == ["15", "30", "60", "90", "180", "all"]
    median = windows["all"]["p_bleed_map"]["prediction_error"]["high"]["percentiles"][2]
    assert median == pytest.approx((high["p_bleed_map"] - high["bleeds"]).median())
    page = (folder / "report.html").read_text()
    assert len(page) < 5e6
    assert all(text in page for text in ("is simulated", "(0.76 to 0.80)", "not a medical device"))


def test_every_plot_draws_on_the_callers_axes(demo):
    for plot in plots_of("forecast_"):
        ax, one_patient = Figure().subplots(), plot.__name__.endswith(("activity", "risk"))
        assert plot(demo[0], ax, **({"patient": 1} if one_patient else {})) is ax
        assert ax.has_data()


def test_the_command_on_a_diary(tmp_path):
    doses = [f"=<b>$x$,2024-03-{day:02} 08:00,dose,2000,70,178,30,M" for day in range(1, 30, 2)]
    others = [
        f"=<b>$x$,2024-03-{when},{event},,,,"
        for when, event in [("20 09:00", "bleed,"), ("20 21:00", "bleed,"), ("30 12:00", "end,")]
    ]
    (tmp_path / "diary.csv").write_text(
        "\n".join(["id,time,event,value,weight,height,age,sex", *doses, *others])
    )
    arguments = ["forecast", str(tmp_path / "diary.csv"), "--model", MODEL, "--out", str(tmp_path / "out")]
    run = CliRunner().invoke(
        app, [*arguments, "--scenario", "bleed", "--alert-threshold", "0.009", "--alert-days", "5"]
    )
    assert run.exit_code == 0, run.output
    table = pd.read_csv(tmp_path / "out/forecasts.csv").set_index("date")
    assert table["id"].iloc[0] == "'=<b>$x$"
    assert table.loc["2024-03-20", ["bled", "bleeds"]].tolist() == [1, 2]
    assert table["bled"].isna().tolist()[-3:] == [False, True, True]
    assert table.loc["2024-03-31", ["doses", "assumed_iu", "assumed_time"]].tolist() == [
        "projected",
        2000,
        728,
    ]
    (alert,) = json.loads((tmp_path / "out/summary.json").read_text())["alert"]["patients"]
    assert alert["days_above"] == 11 == (table["p_bleed"]["2024-03-20":] > 0.009).sum()
    assert "<b>" not in (tmp_path / "out/report.html").read_text()
    for extra, message in (
        (["--scenario", "bleeds"], "Did you mean 'bleed'"),
        (["--window", "0"], "whole number of days"),
    ):
        run = CliRunner().invoke(app, arguments + extra)
        assert (run.exit_code, message in run.output) == (2, True)


def test_a_model_without_a_hazard_gives_etas_alone(tmp_path):
    content = read_model(MODEL).content()
    del content["hazard"], content["omega2"]["haz"], content["correlation"]
    result = brjax.forecast(events(PATIENTS[0]), content, out=tmp_path)
    np.testing.assert_allclose(
        result.forecasts[ETAS].iloc[-1], PATIENTS[0]["results"]["pk"]["eta"], atol=1e-6
    )
    assert result.forecasts["p_bleed"].isna().all()
    assert (result.forecasts["eta_cl"][:4] == 0).all()
    with pytest.raises(brjax.InputError, match="has no hazard"):
        brjax.forecast(events(PATIENTS[0]), content, scenarios="bleed")
