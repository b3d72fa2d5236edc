"""The tables of an assessment as plain text, for the terminal and the report alike."""

from typing import Any

from brjax.report.text import TextTable, chance, decimals, estimate
from brjax.results.assessment import Assessment


def is_probability(criterion: Any) -> bool:
    return criterion.type == "binary" or getattr(criterion, "summary", None) == "survival"


def effects(result: Assessment) -> TextTable:
    spec, rows = result.fit.spec, []
    for name, arms in result.summary["effects"].items():
        percent = is_probability(spec.criteria[name])
        places = decimals((100 if percent else 1) * min(one["upper"] - one["lower"] for one in arms.values()))
        rows.append(
            [spec.labels[name], *(estimate(one, percent=percent, places=places) for one in arms.values())]
        )
    header = [f"{arm} (n = {n:,})" for arm, n in zip(spec.arms, result.fit.model.arm_sizes, strict=True)]
    return TextTable(
        "Effects",
        ["Criterion", *header],
        rows,
        "Posterior means with 95% intervals, averaged over the trial's patients.",
    )


def ranks(result: Assessment) -> TextTable:
    content, arms = result.summary, result.fit.spec.arms
    rows = [
        [
            arm,
            *map(chance, shares),
            "reference" if arm == arms[0] else estimate(content["utility_difference"][arm]),
        ]
        for arm, shares in content["rank_acceptability"].items()
    ]
    note = (
        f"For the population, from {content['draws']:,} draws; Monte Carlo error up to "
        f"{content['diagnostics']['monte_carlo_error']:.1%}."
    )
    return TextTable(
        "Rank acceptabilities",
        ["Arm", *(f"Rank {r + 1}" for r in range(len(arms))), "Utility difference"],
        rows,
        note,
    )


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
        "Mean (SD) or share, by the arm most likely to be best. This describes the ranking; it is no "
        "test of a subgroup effect."
    )
    return TextTable("Who the patients are", ["Covariate", *groups], rows, note)


def preferences(result: Assessment) -> TextTable:
    spec, content, rows = result.fit.spec, result.summary, []
    for name, one in content["ranges"].items():
        percent = is_probability(spec.criteria[name])
        places = decimals(abs(one["best"] - one["worst"]) / 10)
        worst, best = (
            f"{100 * x:.3g}%" if percent else f"{round(x, places):g}" for x in (one["worst"], one["best"])
        )
        observed = " / ".join(f"{arm['n']:,}" for arm in content["effects"][name].values())
        outside = f"{one['population_draws_outside']:.0%} / {one['patient_draws_outside']:.0%}"
        weight, source = (
            f"{content['weights']['mean'][name]:.1%}",
            "stated" if one["stated"] else "predictions",
        )
        rows.append(
            [spec.labels[name], spec.criteria[name].role, weight, worst, best, source, outside, observed]
        )
    if spec.weights.mean is None:
        weights = "No weights were stated, so all weights are equally likely."
    else:
        weights = (
            f"Weights are Dirichlet with confidence {spec.weights.confidence:g}."
            if spec.weights.confidence
            else "Weights are fixed."
        )
    beyond = "are clipped to it" if spec.out_of_range == "clip" else "extend the straight line"
    header = [
        "Criterion",
        "Role",
        "Weight",
        "Worst",
        "Best",
        "Range from",
        "Draws outside: population / patients",
        "Observed, by arm",
    ]
    note = f"A weight is the worth of going from worst to best. {weights} Values outside the range {beyond}."
    return TextTable("Weights and ranges", header, rows, note)


def treatment_effects(result: Assessment) -> TextTable:
    """The paper's Table 1."""
    fit, traits = result.fit, result.summary["latent_traits"]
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
    return TextTable("Treatment effects", ["Outcome", "Parameter", "Mean", "SD", "2.5%", "97.5%"], rows, note)


def verdict(result: Assessment) -> str:
    first = {arm: shares[0] for arm, shares in result.summary["rank_acceptability"].items()}
    leader, content = max(first, key=first.__getitem__), result.summary["patients"]
    return (
        f"For the population, the arm {leader!r} is most likely to be best, with a chance of "
        f"{chance(first[leader])} under "
        f"these weights. It leads for {content['arms'][leader]['best_for']:,} of {content['n']:,} patients."
    )


def diagnostics(result: Assessment) -> str:
    fit = result.fit
    chains, samples = fit.parameters.rho.shape
    return (
        f"{'Converged' if fit.converged else 'NOT CONVERGED'}: {chains} chains of {samples:,} draws, "
        "largest R-hat "
        f"{fit.diagnostics.max_rhat:.3f}, smallest effective sample size {fit.diagnostics.min_ess:,.0f}, "
        f"{fit.diagnostics.divergences} divergences."
    )
