"""The tables of the evidence and of the population's choice, for the terminal and the report alike."""

from typing import Any

from brjax.report.text import TextTable, chance, decimals, estimate
from brjax.results.assessment import Assessment
from brjax.results.fit import LatentFit
from brjax.spec import Spec
from brjax.spec.values import Value


def labelled(spec: Spec, name: str) -> str:
    unit = spec.criteria[name].unit
    return f"{spec.labels[name]} ({unit})" if unit else spec.labels[name]


def on_scale(result: Assessment, name: str, x: float) -> str:
    """One value of a criterion, to the precision that its range calls for."""
    if result.fit.spec.criteria[name].is_probability:
        return f"{100 * x:z.3g}%"
    ends = result.summary["ranges"][name]
    return f"{round(x, decimals(abs(ends['best'] - ends['worst']) / 10)):z.12g}"


def _estimates(result: Assessment, name: str, intervals: list[dict[str, float]]) -> list[str]:
    """A row's intervals to the same precision. An exact value has none."""
    percent = result.fit.spec.criteria[name].is_probability
    widths = [width for one in intervals if (width := one["upper"] - one["lower"]) > 0]
    places = decimals((100 if percent else 1) * min(widths, default=0))
    return [
        estimate(one, percent=percent, places=places) if one["sd"] else on_scale(result, name, one["mean"])
        for one in intervals
    ]


def _denominator(one: dict[str, Any]) -> str:
    missing = f", {one['missing']:,} missing" if one["missing"] else ""
    return "" if one["n"] is None else f"\nn = {one['n']:,}{missing}"


def effects(result: Assessment, *, brief: bool = False) -> TextTable:
    spec, rows = result.fit.spec, []
    for name, arms in result.summary["effects"].items():
        cells, ends = _estimates(result, name, list(arms.values())), result.summary["ranges"][name]
        if not brief:
            cells = [cell + _denominator(one) for cell, one in zip(cells, arms.values(), strict=True)]
            cells.append(f"{on_scale(result, name, ends['worst'])} to {on_scale(result, name, ends['best'])}")
        rows.append([labelled(spec, name), *cells])
    averaged = ", averaged over the trial's patients" if isinstance(result.fit, LatentFit) else ""
    header = ["Criterion", *spec.arms] + ["Worst to best"] * (not brief)
    return TextTable("Effects", header, rows, f"Posterior means with 95% intervals{averaged}.")


def _needed(one: dict[str, Any]) -> str:
    def count(x: float | None) -> str:
        return "∞" if x is None or x > 1e6 else f"{x:,.1f}" if x < 10 else f"{x:,.0f}"

    if not (one["to_treat"] or one["to_harm"]):
        return ""
    point = f"\n{'NNT' if one['kind'] == 'treat' else 'NNH'} {count(one['estimate'])}"
    if one["to_treat"] and one["to_harm"]:
        return f"{point} (NNT {count(one['to_treat'][0])} to ∞ to NNH {count(one['to_harm'][0])})"
    return f"{point} ({' to '.join(map(count, one['to_treat'] or one['to_harm']))})"


def differences(result: Assessment) -> TextTable:
    spec, needed, rows = result.fit.spec, result.summary["numbers_needed"], []
    for name, arms in result.summary["differences"].items():
        cells = zip(_estimates(result, name, list(arms.values())), arms, strict=True)
        rows.append(
            [
                labelled(spec, name),
                *(x + (_needed(needed[name][arm]) if name in needed else "") for x, arm in cells),
            ]
        )
    note = "Means with 95% intervals."
    if needed:
        note += (
            " Percentages are absolute differences. NNT and NNH are the numbers to treat for one more "
            "patient to benefit or be harmed; where the difference may be zero, the interval runs through "
            "infinity."
        )
    return TextTable(f"Differences from {spec.arms[0]}", ["Criterion", *spec.arms[1:]], rows, note)


def utility_estimate(one: dict[str, Any]) -> str:
    if None in one.values():
        return "undefined"
    return estimate(one) if one["sd"] else f"{one['mean']:z.3f}"


def _loss(one: dict[str, Any]) -> str:
    median, lower, upper = (
        "∞" if one[key] is None else f"{one[key]:.2f}" for key in ("median", "lower", "upper")
    )
    return f"{median} ({lower} to {upper}); {one['infinite_share']:.1%} infinite"


def ranks(result: Assessment) -> TextTable:
    content, arms = result.summary, result.fit.spec.arms
    if content["loss"]:
        extra = {"Loss: median (95%)": list(map(_loss, content["loss"].values()))}
    else:
        later = list(content["utility_difference"].values())[1:]
        extra = {
            "Utility": list(map(utility_estimate, content["utility"].values())),
            "Utility difference": ["reference", *map(utility_estimate, later)],
        }
    rows = [
        [arm, *map(chance, shares), *cells]
        for (arm, shares), *cells in zip(content["rank_acceptability"].items(), *extra.values(), strict=True)
    ]
    note = (
        f"For the population, from {content['draws']:,} draws; Monte Carlo error up to "
        f"{content['diagnostics']['monte_carlo_error']:.1%}."
    )
    return TextTable(
        "Rank acceptabilities", ["Arm", *(f"Rank {r + 1}" for r in range(len(arms))), *extra], rows, note
    )


def pairwise(result: Assessment) -> TextTable:
    table = result.summary["pairwise"]
    rows = [[a, *("" if a == b else chance(x) for b, x in row.items())] for a, row in table.items()]
    note = "The chance that the row's arm is better than the column's."
    return TextTable("Head to head", ["Arm", *table], rows if len(table) > 2 else [], note)


def central_weights(result: Assessment) -> TextTable:
    content, spec = result.summary, result.fit.spec
    rows = [
        [label, *(f"{w[name]:.0%}" if w else "-" for w in content["central_weights"].values())]
        for name, label in spec.labels.items()
    ]
    factors = ("never best" if x is None else chance(x) for x in content["confidence_factors"].values())
    rows.append(["Chance of being best with these weights", *factors])
    note = "The mean weights in the draws that each arm wins, and its confidence factor."
    shown = rows if content["weights"]["kind"] != "fixed" else []
    return TextTable("Who would choose each arm", ["Criterion", *spec.arms], shown, note)


def shape_name(value: Value) -> str:
    given = ", ".join(f"{key} = {x:g}" for key in ("u50", "delta", "u0") if (x := getattr(value, key)))
    given += ", not rescaled" * (value.rescale is False)
    return value.name or (f"{value.shape} ({given})" if given else value.shape)


def weights_in_words(result: Assessment) -> str:
    weights = result.summary["weights"]
    text = {
        "none": "No weights were stated, so all weights are equally likely.",
        "fixed": "Weights are fixed.",
        "dirichlet": f"Weights are Dirichlet with confidence {weights['confidence'] or 0:g}.",
        "constrained": "All weights that meet the stated orders, bounds and ratios are equally likely.",
    }[weights["kind"]]
    if "ahp" in weights:
        ratio = weights["ahp"]["consistency_ratio"]
        text += f" They come from pairwise comparisons with a consistency ratio of {ratio:.2f}."
    return text


def preferences(result: Assessment) -> TextTable:
    spec, content, rows = result.fit.spec, result.summary, []
    with_patients = content.get("patients") is not None
    for name, one in content["ranges"].items():
        weight, spread = content["weights"]["mean"][name], content["weights"]["intervals"][name]
        outside = [one["population_draws_outside"], *[one.get("patient_draws_outside")] * with_patients]
        rows.append(
            [
                labelled(spec, name),
                shape_name(spec.criteria[name].value),
                f"{weight:.1%}"
                + f" ({100 * spread['lower']:.0f} to {100 * spread['upper']:.0f})" * (spread["sd"] > 0),
                *(on_scale(result, name, one[end]) for end in ("worst", "best")),
                "stated" if one["stated"] else "predictions",
                " / ".join(f"{share:.0%}" for share in outside),
            ]
        )
    header = ["Criterion", "Value function", "Weight", "Worst", "Best", "Range from"]
    header.append("Draws outside" + ": population / patients" * with_patients)
    beyond = "are clipped to it" if spec.clips else "extend a straight line, and are clipped on a curve"
    note = (
        f"A weight is the worth of going from worst to best. {weights_in_words(result)} Values outside the "
        f"range {beyond}."
    )
    return TextTable("Weights and ranges", header, rows, note, 2)


def model_checks(result: Assessment) -> TextTable:
    spec, rows = result.fit.spec, []
    for name, observed in (result.summary["model_checks"] or {}).get("observed", {}).items():
        effects = result.summary["effects"][name]
        cells = []
        for arm, predicted in zip(spec.arms, _estimates(result, name, list(effects.values())), strict=True):
            x, one = observed.get(arm), effects[arm]
            beyond = x is not None and abs(x - one["mean"]) > 2.5 * one["sd"]
            cells.append(
                f"{'not reached' if x is None else on_scale(result, name, x)}{' *' * beyond}\n{predicted}"
            )
        rows.append([labelled(spec, name), *cells])
    note = (
        "Each arm's plain mean, rate or Kaplan-Meier summary, above the model's. "
        "* They are over 2.5 SDs apart."
    )
    if isinstance(result.fit, LatentFit):
        note += (
            " The model's is for all the trial's patients, so imbalance and missing outcomes part them too."
        )
    return TextTable("Observed against predicted", ["Criterion", *spec.arms], rows, note)
