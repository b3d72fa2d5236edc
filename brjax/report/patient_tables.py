"""The tables of the latent trait model and its patient-level results."""

from itertools import islice

import pandas as pd

from brjax.report.text import TextTable, chance, decimals
from brjax.results.assessment import Assessment
from brjax.results.fit import LatentFit


def patients(result: Assessment) -> TextTable:
    content = result.summary["patients"]
    rows = [
        [
            arm,
            f"{one['best_for']:,} ({one['best_for'] / content['n']:.0%})",
            *(f"{one['first_rank'][key]:.1%}" for key in ("mean", "sd", "median")),
        ]
        for arm, one in content["arms"].items()
    ]
    compared = (
        "expected outcomes"
        if result.summary["prediction"] == "expected"
        else "outcomes with their residual noise"
    )
    weights = "their own weights" if content["own_preferences"] else "the spec's weights"
    note = (
        f'Patients are compared on their {compared} (prediction = "{result.summary["prediction"]}"), with '
        f"{weights}."
    )
    if content["tied"]:
        note += f" The leading arms tie for {content['tied']:,} patients, who count for none."
    return TextTable(
        "Patient by patient",
        ["Arm", "Most likely best for", "Chance of being best: mean", "SD", "Median"],
        rows,
        note,
    )


def winners(result: Assessment) -> TextTable:
    content = result.summary["patients"]
    groups = {f"All patients (n = {content['n']:,})": content["covariates"]}
    groups |= {
        f"{arm} best (n = {one['best_for']:,})": one["covariates"]
        for arm, one in content["arms"].items()
        if one["best_for"]
    }
    rows = []
    for name, overall in content["covariates"].items():
        own = [group[name] for group in groups.values()]
        if "levels" in overall:
            rows += [
                [f"{name}: {level or 'missing'}", *(f"{one['levels'][level]:.0%}" for one in own)]
                for level in overall["levels"]
            ]
        else:
            places = decimals(overall["sd"] / 2)
            cells = [
                ["-" if one[key] is None else f"{one[key]:.{places}f}" for key in ("mean", "sd")]
                for one in own
            ]
            rows.append([name, *(f"{mean} ({sd})" for mean, sd in cells)])
    note = (
        "Mean (SD) or share, by the arm most likely to be best. "
        "This describes the ranking; it is no test of a subgroup effect."
    )
    return TextTable("Who the patients are", ["Covariate", *groups], rows, note)


def treatment_effects(result: Assessment) -> TextTable:
    """The paper's Table 1."""
    fit, traits = result.fit, result.summary["latent_traits"]
    assert isinstance(fit, LatentFit)
    labels, paper = fit.spec.labels, traits["paper_scale"]

    def row(name: str, what: str, one: dict[str, float]) -> list[str]:
        return [
            name,
            what,
            *(f"{one[key]:z.{max(3, decimals(one['sd']))}f}" for key in ("mean", "sd", "lower", "upper")),
        ]

    rows = [
        row(labels[name], f"{arm}: {fit.model.outcomes[name].link}", one)
        for name, arms in result.summary["treatment_effects"].items()
        for arm, one in arms.items()
    ]
    rows += [
        row(f"{role.title()} trait", f"SD, on the scale of {labels[paper['anchors'][role]]}", one)
        for role, one in paper["trait_sd"].items()
    ]
    if traits["rho"]:
        rows.append(row("Traits", "correlation, on those scales", paper["rho"]))
        rows.append(row("Traits", "correlation, both pointing to better", traits["rho"]))
    note = (
        f"Against {fit.spec.arms[0]}, for a patient with given traits; the effects table averages over them."
    )
    return TextTable(
        "Treatment effects", ["Outcome", "Parameter", "Mean", "SD", "2.5%", "97.5%"], rows, note, 2
    )


def subgroups(result: Assessment) -> TextTable:
    rows = [
        [
            f"{one['covariate']}: {one['level'] or 'missing'}",
            f"{one['n']:,}",
            *map(chance, one["first_rank"].values()),
        ]
        for one in result.summary["patients"]["subgroups"]
    ]
    note = "The patients' mean chance that each arm is best. Numeric covariates are cut into thirds."
    return TextTable("Subgroups", ["Subgroup", "Patients", *result.fit.spec.arms], rows, note)


def scored(summary: pd.DataFrame, most: int = 40) -> TextTable:
    """From the summary that `score` gives."""
    groups = summary.groupby(["by", "level"], sort=False)
    rows = [
        [
            f"{column}: {level or 'missing'}" if column else "Everyone",
            f"{own['patients'].iloc[0]:,}",
            *(
                f"{x:.1%} ± {error:.1%}"
                for x, error in zip(own["rank_1"], own["monte_carlo_error"], strict=True)
            ),
        ]
        for (column, level), own in islice(groups, most)
    ]
    note = "With its Monte Carlo error."
    if len(groups) > most:
        note += f" The first {most} of {len(groups):,} groups."
    return TextTable("Mean chance of being best", ["Group", "Patients", *summary["arm"].unique()], rows, note)
