"""A forecast's tables and sentences, for the terminal and the report."""

from typing import Any

from brjax.report.fviii.forecast_plots import GROUPS
from brjax.report.text import TextTable
from brjax.results.fviii.forecast import Forecast
from brjax.results.fviii.study import KINDS

_MOST_PATIENTS = 10
_NAMES = {"p_bleed": "True forecast (p_bleed)", "p_bleed_map": "Retrospective (p_bleed_map)"}


def _number(x: float | None, form: str = ".2f") -> str:
    return "-" if x is None else format(x, form)


def _with_interval(one: dict[str, Any] | None, method: str, form: str = ".2f", gap: str = "\n") -> str:
    """In a table, the interval goes under the value."""
    if not one:
        return "-"
    limits = one[method]
    return _number(one["value"], form) + (
        f"{gap}({' to '.join(_number(x, form) for x in limits)})" if limits else ""
    )


def verdict(result: Forecast) -> str:
    summary, best = result.summary, result.scenarios[-1]
    size = (
        f"{summary['patients']:,} patient{'s' * (summary['patients'] > 1)}, {summary['patient_days']:,} days."
    )
    if not result.population.hazard:
        return f"{size} The model has no hazard, so there are estimates of the kinetics alone."
    if summary["patients"] == 1:
        chance = result.estimates["p_bleed"].iloc[-1]
        return f"{size} The chance of a bleed in the next 24 hours is {chance:.1%} (scenario {best})."
    if not (everyone := summary["evaluation"].get("everyone")):
        return size
    found = everyone["scenarios"][best]["p_bleed"]
    text = (
        f"{size} Scenario {best} forecast {found['forecast_days']:,.0f} days with a bleed; there were "
        f"{everyone['days_with_bleed']:,}."
    )
    if not found["auc"]:
        return text
    return f"{text} Its area under the ROC curve is {_with_interval(found['auc'], 'by_patient', gap=' ')}."


def latest(result: Forecast) -> TextTable:
    estimates, forecasting = result.estimates, result.population.hazard is not None
    rows = estimates[estimates["scenario"] == result.scenarios[-1]].sort_values(
        "p_bleed", ascending=False, kind="stable"
    )
    cells = []
    for row in rows.head(_MOST_PATIENTS).itertuples():
        record, day = result.patients.records[result.patients.position(row.id)], result.of(row.id).iloc[-1]
        cells.append(
            [
                str(row.id),
                str(len(record.samples.time)),
                f"{row.cl:.2f}",
                f"{row.v1:.1f}",
                f"{row.half_life:.1f}",
            ]
        )
        if forecasting:
            cells[-1] += [
                str(len(record.bleeds.time)),
                f"{day['assumed_iu']:,.0f} IU, {day['doses']}",
                f"{row.p_bleed:.1%}",
            ]
    header = ["Patient", "Samples", "Clearance (dL/h)", "V1 (dL)", "Half-life (h)"]
    header += ["Bleeds", "Doses assumed", "Chance of a bleed"] * forecasting
    which = "The patients at highest risk" if forecasting else "The first patients"
    note = f"Scenario {result.scenarios[-1]}."
    if len(rows) > _MOST_PATIENTS:
        note = f"{which}; estimates.csv has them all. {note}"
    return TextTable("The day after follow-up" if forecasting else "Latest estimates", header, cells, note)


def alerts(result: Forecast) -> TextTable:
    alert = result.summary["alert"]
    found = alert["patients"]
    rows = [[str(one["id"]), str(one["days_above"]), f"{one['p_bleed']:.1%}"] for one in found[:50]]
    note = (
        f"{len(found):,} patients' forecasts have been above {alert['threshold']:.2%} for "
        f"{alert['days']} days or more."
    )
    note += " summary.json lists them all." * (len(found) > len(rows))
    return TextTable(
        "Alerts", ["Patient", "Days above", "Latest chance of a bleed"], rows or [["None", "", ""]], note
    )


def _each(result: Forecast, kind: str) -> list[tuple[list[str], dict[str, Any], dict[str, Any]]]:
    return [
        ([GROUPS[group] * (k == 0), name], found, kinds[kind])
        for group, found in result.summary["evaluation"].items()
        for k, (name, kinds) in enumerate(found["scenarios"].items())
    ]


def accuracy(result: Forecast, kind: str = KINDS[0]) -> TextTable:
    rows = [
        [
            *names,
            _with_interval(one["auc"], "by_patient"),
            _number(one["pr_auc"], ".3f"),
            f"{group['days_with_bleed']:,} / {one['forecast_days']:,.0f}",
            _with_interval(one["observed_over_forecast"], "by_patient"),
            _with_interval(one["brier"], "by_patient", ".4f"),
        ]
        for names, group, one in _each(result, kind)
    ]
    header = ["Age", "Scenario", "ROC area", "PR area", "Observed / forecast", "Their ratio", "Brier score"]
    note = "Counts are of days with a bleed. 95% intervals are from a bootstrap by patient."
    return TextTable(_NAMES[kind], header, rows, note, 2)


def thresholds(result: Forecast, kind: str) -> TextTable:
    """The paper's Table 2."""
    rows = [
        [
            *names,
            _with_interval(one["auc"], "stratified"),
            _with_interval(one["threshold"], "stratified", ".2%"),
            *(_with_interval(one[key], "stratified") for key in ("sensitivity", "specificity")),
            _number(one["youden_j"]["value"]),
        ]
        for names, _, one in _each(result, kind)
        if one["auc"]
    ]
    header = ["Age", "Scenario", "ROC area", "Youden's threshold", "Sensitivity", "Specificity", "J"]
    note = (
        "95% intervals are from the paper's stratified bootstrap of days. "
        "A patient's days are not independent, so they are too narrow; summary.json also has them by patient."
    )
    return TextTable(_NAMES[kind], header, rows, note, 2)


def differences(result: Forecast) -> TextTable:
    found = result.summary["evaluation"]["everyone"]["auc_differences"]
    rows = [
        [pair, *(_with_interval(kinds[kind], "by_patient", "z.3f", " ") for kind in KINDS)]
        for pair, kinds in found.items()
    ]
    return TextTable(
        "Differences in ROC area",
        ["Scenarios", *_NAMES.values()],
        rows,
        "Everyone, paired, with 95% intervals by patient.",
    )


def windows(result: Forecast) -> TextTable:
    found = result.summary["windows"]
    rows = [
        [GROUPS[group], kind, *(_number(kinds[kind]["auc"]) for kinds in by_window.values())]
        for group, by_window in found.items()
        for kind in KINDS
    ]
    header = [
        "Age",
        "Forecast",
        *(f"{days} days" if days.isdigit() else "Whole record" for days in found["everyone"]),
    ]
    return TextTable("ROC area by look-back window", header, rows, "Scenario bleed.", 2)


def beside_the_paper(result: Forecast) -> TextTable:
    rows = []
    for group, paper in result.summary["published"].items():
        ours = result.summary["evaluation"][group]
        for name, theirs in paper["scenarios"].items():
            one = ours["scenarios"][name]["p_bleed_map"]
            area = _with_interval(
                {"value": theirs["auc"], "interval": theirs["auc_interval"]}, "interval", gap=" "
            )
            forms = {"threshold": ".2%", "sensitivity": ".2f", "specificity": ".2f"}
            rows += [
                [f"{GROUPS[group]}, {name}", "Simulated", _with_interval(one["auc"], "stratified", gap=" ")]
                + [format(one[key]["value"], form) for key, form in forms.items()]
                + [f"{one['pr_auc']:.3f}", f"{ours['bleeds']} / {one['forecast_days']:.0f}"],
                ["", "Paper", area]
                + [format(theirs[key], form) for key, form in forms.items()]
                + [f"{theirs['pr_auc']:.3f}", f"{paper['bleeds']} / {theirs['forecast_days']}"],
            ]
    header = [
        "",
        "Cohort",
        "ROC area",
        "Threshold",
        "Sensitivity",
        "Specificity",
        "PR area",
        "Bleeds / forecast",
    ]
    note = (
        "Both by the paper's retrospective method. "
        "The paper is Abrantes et al. (2019), on the LEOPOLD trials, whose data are not public. "
        "A cohort simulated from its model is expected to resemble it, not to match it."
    )
    return TextTable("Beside the paper", header, rows, note, 2)
