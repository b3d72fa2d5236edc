"""An assessment in sentences: the answer, what would change it, and the method."""

from brjax.decision.aggregation import AGGREGATIONS
from brjax.errors import listing
from brjax.report import sensitivity_tables, tables
from brjax.report.sensitivity_tables import leader_of
from brjax.report.text import chance
from brjax.results.assessment import Assessment
from brjax.spec import Spec
from brjax.spec.criteria import TimeToEventCriterion

_MODELS = {
    "binary": "beta-binomial",
    "continuous": "Student's t",
    "ordinal": "Dirichlet-multinomial",
    "count": "gamma-Poisson",
    "time_to_event": "constant-hazard",
}


def _first_ranks(result: Assessment) -> dict[str, float]:
    return {arm: shares[0] for arm, shares in result.summary["rank_acceptability"].items()}


def verdict(result: Assessment) -> str:
    first, patients = _first_ranks(result), result.summary.get("patients")
    leader, second = sorted(first, key=lambda arm: -first[arm])[:2]
    text = (
        f"For the population, the arm {leader!r} is most likely to be best, with a chance of "
        f"{chance(first[leader])} under these weights, against {chance(first[second])} for {second!r}."
    )
    if first[leader] == first[second]:
        text = (
            f"For the population, {leader!r} and {second!r} are level: each is best with a chance of "
            f"{chance(first[leader])}."
        )
    if patients:
        text += (
            f" {leader!r} leads for {patients['arms'][leader]['best_for']:,} of {patients['n']:,} patients."
        )
    return text


def against_reference(result: Assessment) -> str:
    """The go or no-go figure, for the arm most likely to beat the reference."""
    content, spec = result.summary, result.fit.spec
    arm = leader_of(content["chance_above_margin"])
    by = f" by more than {spec.margin:g} in utility" if spec.margin else ""
    text = (
        f"The chance that {arm!r} is better than {spec.arms[0]!r}{by} is "
        f"{chance(content['chance_above_margin'][arm])}"
    )
    if content["loss"]:
        return f"{text}."
    return (
        f"{text}; the difference in utility is {tables.utility_estimate(content['utility_difference'][arm])}."
    )


def what_would_change_it(result: Assessment) -> list[str]:
    content, labels = result.summary["sensitivity"], result.fit.spec.labels
    winner, leader, sentences = content["winner"], leader_of(_first_ranks(result)), []
    tips = [
        (abs(one[side]["weight"] - one["weight"]), name, side)
        for name, one in content["one_weight"].items()
        for side in ("below", "above")
        if one[side]
    ]
    if winner != leader:
        sentences.append(f"At the mean effects and weights, {winner!r} is best instead.")
    if tips:
        _, name, side = min(tips)
        one = content["one_weight"][name]
        sentences.append(
            f"{one[side]['winner']!r} would overtake {winner!r} on average if the weight of "
            f"{labels[name]} went from {one['weight']:.0%} to {side} {one[side]['weight']:.0%}."
        )
    else:
        sentences.append(
            f"No change in a single weight would put another arm ahead of {winner!r} on average."
        )
    cases = list(sensitivity_tables.scenarios_of(result))
    if upsets := [name for name, one in cases if one["first_rank"][leader] < max(one["first_rank"].values())]:
        sentences.append(
            f"Another arm leads under {len(upsets)} of {len(cases)} other assumptions: {listing(upsets, 3)}."
        )
    else:
        sentences.append(f"{leader!r} still leads under all {len(cases)} other assumptions that were tried.")
    for name, worth in sensitivity_tables.worth_learning(result)[:1]:
        if worth["chance_of_change"] >= 0.005:
            sentences.append(
                f"Most worth learning next: {name}. "
                f"Exact knowledge would change the choice with a chance of {worth['chance_of_change']:.0%}."
            )
    return sentences


def diagnostics(result: Assessment) -> str:
    content = result.summary["diagnostics"]
    if not (sampler := result.fit.diagnostics):
        return "No sampler was needed."
    if "pareto_k" in content:
        return (
            f"A Laplace APPROXIMATION that {'passed' if result.converged else 'FAILED'} its check by "
            f"importance sampling: Pareto k {content['pareto_k']:.2f}, "
            f"effective sample size {sampler.min_ess:,.0f}."
        )
    return (
        f"{'Converged' if result.converged else 'NOT CONVERGED'}: {content['chains']} chains of "
        f"{content['samples']:,} draws, largest R-hat {sampler.max_rhat:.3f}, smallest effective sample size "
        f"{sampler.min_ess:,.0f}, {sampler.divergences} divergences."
    )


def _source(spec: Spec, name: str) -> str:
    criterion = spec.criteria[name]
    if criterion.relative:
        return f"a baseline with correlated effects on the {criterion.relative.link} scale"
    if isinstance(criterion, TimeToEventCriterion) and criterion.time:
        return "a piecewise exponential model of patients' times"
    forms = {entry.form(criterion.type)[0] for entry in criterion.entries.values()}
    if criterion.variable or "variable" in forms:
        return "posterior draws from another model"
    if criterion.columns or forms <= {"events", "mean", "counts"}:
        rows = "patients' rows" if criterion.columns else "summaries"
        priors = ", with stated priors" if criterion.priors else ""
        return f"a {_MODELS[criterion.type]} model of {rows}{priors}"
    return "distributions or estimates as stated"


def method(result: Assessment) -> str:
    spec, model = result.fit.spec, result.fit.spec.model
    if model.kind == "latent_trait":
        laplace = model.sampler == "laplace"
        fitted = "approximated at its mode, by Laplace's method" if laplace else "fitted by NUTS"
        text = (
            "A latent trait model with one trait for benefits and one for risks "
            f'(loadings = "{model.loadings}", priors = "{model.priors}") was {fitted}'
        )
        if model.covariates:
            text += f", adjusted for {', '.join(model.covariates)}"
        if model.effect_modifiers:
            text += f", with effects modified by {', '.join(model.effect_modifiers)}"
    else:
        sources: dict[str, list[str]] = {}
        for name, label in spec.labels.items():
            sources.setdefault(_source(spec, name), []).append(label)
        text = "The evidence was " + "; ".join(f"for {', '.join(x)}, {how}" for how, x in sources.items())
    chance_of_gaps = "at random" if model.kind == "latent_trait" else "completely at random within an arm"
    missing = (
        f" Missing outcomes were taken to be missing {chance_of_gaps}." if result.fit.missing.any() else ""
    )
    return (
        f"{text}. Arms were ranked by {AGGREGATIONS[spec.aggregation].description} in "
        f"{result.summary['draws']:,} draws, over the uncertainty in both effects and weights. "
        f"{tables.weights_in_words(result)}{missing}"
    )
