"""The tables and sentences of `dose`, for the terminal and the report."""

from typing import Any

import numpy as np
import pandas as pd

from brjax.report.text import TextTable, chance
from brjax.results.fviii.dosing import Advice, Dosing

_UNITS = {"bleeds": "bleeds a year", "consumption": "IU/kg a year", "infusions": "infusions a week"}


def _marked(advice: Advice, column: str) -> Any:
    rows = advice.regimens[advice.regimens[column]]
    return rows.iloc[0] if len(rows) else None


def _spread(row: Any, key: str, form: str, gap: str = "\n") -> str:
    mean, lower, upper = (format(row[key + end], form) for end in ("", "_lower", "_upper"))
    return f"{mean}{gap}({lower} to {upper})"


def verdict(advice: Advice) -> str:
    current, best = _marked(advice, "current"), _marked(advice, "recommended")
    if best is None:
        return "No regimen is recommended: none meets the trough target."
    if "efficient" not in best:
        return f"By kinetics alone: {best['regimen']}. The model says nothing of bleeds."
    bleeds = _spread(best, "bleeds_per_year", ".1f", " ")
    trough, probability = advice.summary["target"].values()
    missed = ""
    if best["p_target"] < probability:
        reached = chance(best["p_target"])
        missed = f" It misses the target: its trough stays above {trough:g} IU/dL with a chance of {reached}."
    if best["current"]:
        return f"Recommended: stay on {best['regimen']}. Expected bleeds a year: {bleeds}.{missed}"
    change = best["iu_per_year"] - current["iu_per_year"]
    factor = (
        f"{abs(change):,.0f} IU a year {'more' if change > 0 else 'less'}"
        if round(change)
        else "the same factor"
    )
    return (
        f"Recommended: {best['regimen']}. Expected bleeds a year: {bleeds}, against "
        f"{current['bleeds_per_year']:.1f} now, with {factor}.{missed}"
    )


def target(advice: Advice) -> str:
    least, (trough, probability) = _marked(advice, "least_for_target"), advice.summary["target"].values()
    aim = f"keeps the trough above {trough:g} IU/dL with a probability of {100 * probability:g}%"
    if least is None:
        return (
            f"No candidate {aim}: none has a probability above "
            f"{chance(advice.regimens['p_target'].max()).lstrip('<')}."
        )
    factor = f"{least['iu_per_kg_per_year']:,.0f} IU/kg a year"
    return f"The least factor that {aim} is {least['regimen']} ({factor})."


def sport(advice: Advice) -> str:
    hours = advice.week[advice.week["regimen"] == advice.summary["recommended"]]
    risk = hours["relative_risk"].to_numpy()
    highest = f"Just before a dose it reaches {risk.max():.1f} times that mean."
    if risk.min() >= 0.5:
        return f"On the recommended regimen the risk never falls below half its mean. {highest}"
    # The risk falls only at a dose, so a week shows as many safe spells as it has falls.
    spells = max(np.sum(risk < np.roll(risk, 1)), 1)
    return (
        f"On the recommended regimen sport is safest for about {np.sum(risk < 0.5) / spells:.0f} hours after "
        f"each dose, when the risk is under half its mean. {highest}"
    )


def regimens(advice: Advice) -> TextTable:
    """A column for each shortlisted regimen, and for the least that meets the target."""
    table = advice.regimens
    roles = {"current": "current", "recommended": "recommended", "least_for_target": "least for target"}
    listed = table["rank_1"].notna() if "rank_1" in table else False
    shown = table[table[list(roles)].any(axis=1) | listed].sort_values(
        ["current", "recommended", "utility"], ascending=False
    )
    below = [
        name for name in table if name.startswith("hours_below") and not name.endswith(("lower", "upper"))
    ]

    def cells(row: Any) -> dict[str, str]:
        found = {
            "Factor (IU a year)": f"{row['iu_per_year']:,.0f}\n{row['iu_per_kg_per_year']:,.0f} IU/kg",
            "Infusions a week": f"{row['infusions_per_week']:.2g}",
            "Trough (IU/dL)": _spread(row, "trough", ".1f"),
            "Peak (IU/dL)": _spread(row, "peak", ".0f"),
            **{
                f"Hours a week below {key.rpartition('_')[2]}": _spread(row, key, ".0f", " ") for key in below
            },
            "Chance of meeting the target": chance(row["p_target"]),
        }
        if "rank_1" not in row:
            return found
        return {
            "Bleeds a year": _spread(row, "bleeds_per_year", ".1f"),
            "Chance of a year with none": _spread(row, "p_no_bleeds", ".0%"),
            **found,
            "Expected utility": f"{row['utility']:z.3f}",
            "Expected regret": f"{row['expected_regret']:z.3f}",
            "Chance of being best of these": "-" if pd.isna(row["rank_1"]) else chance(row["rank_1"]),
        }

    columns = [cells(row) for _, row in shown.iterrows()]
    marks = (", ".join(text for key, text in roles.items() if row[key]) for _, row in shown.iterrows())
    header = [f"{mark.upper()}\n{name}".strip() for mark, name in zip(marks, shown["regimen"], strict=True)]
    note = "Means, with 95% intervals for what is unknown about this patient."
    if "rank_1" in table:
        note += " Regret is the utility lost against the regimen that would be best if all were known."
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    return TextTable(f"{len(shown)} of {len(table):,} regimens", ["", *header], rows, note)


def preferences(advice: Advice, plan: dict[str, Any]) -> str:
    weights, ranges = advice.summary["weights"], plan["criteria"]
    parts = [
        f"{weights[key]:.0%} for going from {ranges[key]['worst']:,g} to {ranges[key]['best']:,g} {unit}"
        for key, unit in _UNITS.items()
    ]
    text = f"The mean weights are {', '.join(parts[:-1])} and {parts[-1]}."
    linear = (
        all(one["value"]["shape"] == "linear" for one in ranges.values())
        and plan["aggregation"] == "additive"
    )
    if linear and all(weights.values()):
        bleed, factor, infusion = (
            weights[key] / (ranges[key]["worst"] - ranges[key]["best"]) for key in _UNITS
        )
        text += (
            f" So one bleed a year weighs as much as {bleed / factor:,.0f} IU/kg a year, or "
            f"{bleed / infusion:.1f} infusions a week."
        )
    return text


def overview(result: Dosing, most: int) -> TextTable:
    """Patients with an alert come first."""
    rows = []
    for advice in sorted(result.advice.values(), key=lambda one: not one.summary["alert"])[:most]:
        own, both = advice.summary, [_marked(advice, key) for key in ("current", "recommended")]
        rows.append(
            [advice.id, own["current"], own["recommended"] or "None", own["least_for_target"] or "None"]
        )
        if "hazard" in result.summary["model"]:
            rows[-1] += [
                " to ".join(f"{row['bleeds_per_year']:.1f}" for row in both),
                f"{own['days_above_threshold']} days" * own["alert"],
            ]
    header = ["Patient", "Current", "Recommended", "Least for the trough target", "Bleeds a year", "Alert"]
    everyone = len(result.advice)
    note = f"{len(rows)} of {everyone:,} patients; regimens.csv has them all." if len(rows) < everyone else ""
    return TextTable("Patients", header[: len(rows[0])], rows, note, 4)
