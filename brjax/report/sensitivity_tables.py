"""The tables of what would change the answer, and of what is worth learning."""

from collections.abc import Iterator
from typing import Any

from brjax.decision.population import runs
from brjax.report.tables import on_scale
from brjax.report.text import TextTable, chance
from brjax.results.assessment import Assessment


def tipping_points(result: Assessment) -> TextTable:
    content, rows = result.summary["sensitivity"], []
    change = content["smallest_change"]
    for name, label in result.fit.spec.labels.items():
        one, effect = content["one_weight"][name], content["one_effect"][name]
        rows.append(
            [
                label,
                f"{one['weight']:.1%}",
                *(f"{x['weight']:.1%}\n{x['winner']}" if x else "-" for x in (one["below"], one["above"])),
                f"{change['weights'][name]:.1%}" if change else "-",
                f"{on_scale(result, name, effect['effect'])}\n{effect['winner']}" if effect else "-",
            ]
        )
    header = [
        "Criterion",
        "Weight",
        "Tips below",
        "Tips above",
        "Nearest weights that tip",
        "Effect that tips",
    ]
    nearest = (
        f"draw {change['winner']} level" if change else "do not exist, since no arm is better on anything"
    )
    note = (
        f"Where {content['winner']} stops being best at the mean partial values, and which arm takes over. "
        "One weight moves while the others keep their proportions. "
        f"The nearest weights move together and {nearest}. "
        f"The effect is that of {content['winner']}, tried down to the worst of its range. "
        "A dash means that nothing tips it."
    )
    return TextTable("Tipping points", header, rows, note)


def scenarios_of(result: Assessment) -> Iterator[tuple[str, dict[str, Any]]]:
    content = result.summary["sensitivity"]
    yield "Equal weights", content["equal_weights"]
    for confidence, one in content["confidence"].items():
        fixed = confidence == "fixed"
        yield "Weights fixed at their means" if fixed else f"Confidence {confidence} in the weights", one
    if missing := content["missing"]:
        yield "Missing outcomes at their best", missing["best"]
        yield "Missing outcomes at their worst", missing["worst"]
        yield f"Missing outcomes worst under {content['winner']}, best otherwise", missing["against_winner"]
    for name, label in result.fit.spec.labels.items():
        for change, one in content["ranges"][name].items():
            yield f"Range of {label} {change}", one


def leader_of(first_rank: dict[str, float]) -> str:
    return max(first_rank, key=first_rank.__getitem__)


def scenarios(result: Assessment) -> TextTable:
    baseline = result.summary["sensitivity"]["as_specified"]
    leader = leader_of(baseline["first_rank"])

    def moved(one: dict[str, Any]) -> float:
        changed = leader_of(one["first_rank"]) != leader
        return changed + abs(one["first_rank"][leader] - baseline["first_rank"][leader])

    every = list(scenarios_of(result))
    ranges = sorted((moved(one) for name, one in every if name.startswith("Range of")), reverse=True)
    least = ranges[:10][-1]
    rows = [
        [name + " *" * (moved(one) >= 1), *map(chance, one["first_rank"].values())]
        for name, one in [("As specified", baseline), *every]
        if not name.startswith("Range of") or moved(one) >= least
    ]
    note = (
        f"The chance of being best, from {runs(result.summary['draws'])[1]:,} draws. * Another arm leads. "
        "A range is stretched from its end nearer to zero, at the same weights."
    )
    if len(rows) <= len(every):
        note += " Only the ranges that matter most are shown."
    return TextTable("Under other assumptions", ["Assumption", *result.fit.spec.arms], rows, note)


def worth_learning(result: Assessment) -> list[tuple[str, dict[str, float]]]:
    """The criteria and the weights, the most valuable first."""
    content, labels = result.summary["value_of_information"], result.fit.spec.labels
    parts = [(labels[name], one) for name, one in content["criteria"].items()]
    parts += [("The weights", content["weights"])] * (result.summary["weights"]["kind"] != "fixed")
    return sorted(
        (part for part in parts if part[1]["value"] is not None), key=lambda part: -part[1]["value"]
    )


def information(result: Assessment) -> TextTable:
    parts = worth_learning(result)
    parts = parts and [("Everything", result.summary["value_of_information"]["everything"]), *parts]
    rows = [[name, f"{one['value']:.4f}", chance(one["chance_of_change"])] for name, one in parts]
    note = (
        "The expected value of perfect information, in utility: the most that any further study could gain."
    )
    header = ["If this were known exactly", "Expected gain", "Chance that the choice changes"]
    return TextTable("What is worth learning next", header, rows, note)
