"""One patient's candidate regimens: laid out, predicted and ranked."""

from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from brjax.decision.aggregation import AGGREGATIONS
from brjax.decision.population import Problem, choose
from brjax.fviii.hazards import Hazard
from brjax.fviii.population import Individual
from brjax.fviii.records import DAY
from brjax.fviii.regimens import WEEKDAYS, Regimen, on_schedule, whole_vials
from brjax.fviii.steady_state import Outlook, outlook, through_the_week
from brjax.io.fviii.plans import Plan, Target

SHORTLIST = 4
MOST_REGIMENS = 5000
MOST_CELLS = 20_000_000
"""Regimens times draws."""


def most_regimens(plan: Plan) -> int:
    return min(MOST_REGIMENS, MOST_CELLS // plan.draws)


def candidates(plan: Plan, weight: float) -> list[Regimen]:
    """For a patient of that many kg. It stops one past the most that can be ranked."""
    assert plan.dose_range is not None
    least, most = (weight * limit for limit in plan.dose_range)
    amounts = whole_vials(plan.vials, least, most, plan.most_vials).astype(float).tolist()
    laid_out = (
        on_schedule(one.regimen(plan.hour), amounts, unequal=one.unequal) for one in plan.schedules or ()
    )
    stated = (one.regimen(plan.hour, one.doses) for one in plan.regimens)
    return list(islice(chain(*laid_out, stated), most_regimens(plan) + 1))


def distinct(regimens: list[Regimen]) -> list[Regimen]:
    first: dict[Any, Regimen] = {}
    for regimen in regimens:
        first.setdefault(regimen.pattern, regimen)
    return list(first.values())


def _with_interval(name: str, draws: Float[np.ndarray, "row draw"]) -> dict[str, np.ndarray]:
    """The mean and central 95%. Sorting is vectorised, which makes it faster than `np.quantile`."""
    ranks = np.round(np.array([0.025, 0.975]) * (draws.shape[1] - 1)).astype(int)
    lower, upper = np.sort(draws)[:, ranks].T
    return {name: draws.mean(1), f"{name}_lower": lower, f"{name}_upper": upper}


def _efficient(costs: Float[np.ndarray, "criterion regimen"]) -> Bool[np.ndarray, " regimen"]:
    """Those that no other equals on every criterion and beats on one."""
    return np.array([not ((costs <= own).all(0) & (costs < own).any(0)).any() for own in costs.T[..., None]])


def compare(
    plan: Plan,
    regimens: list[Regimen],
    patient: Individual,
    hazard: Hazard | None,
    weight: float,
    weights: Float[np.ndarray, "criterion draw"],
    target: Target,
) -> pd.DataFrame:
    """A row for each regimen, of which the first is the current one. Every regimen sees the same draws."""
    thresholds = sorted(set(plan.thresholds))
    found = outlook(patient, hazard, regimens, thresholds)
    factor, infusions = np.array([(one.iu_per_year, one.infusions_per_week) for one in regimens]).T
    reached = (found.trough >= target.trough).mean(1)
    # Of those that meet the target with the least factor, the one with fewest infusions, then the surest.
    meeting = [
        k for k in np.lexsort((-reached, infusions, factor.round(6))) if reached[k] >= target.probability
    ]
    rows = np.arange(len(regimens))
    least = np.isin(rows, meeting[:1])
    columns = {
        "regimen": [one.name for one in regimens],
        "iu_per_year": factor,
        "bleeds_per_year": np.nan,
        "utility": np.nan,
        "recommended": np.isin(rows, [k for k in meeting if infusions[k] > 0][:1]),
        "current": rows == 0,
        "iu_per_kg_per_year": factor / weight,
        "infusions_per_week": infusions,
        **_with_interval("trough", found.trough),
        **_with_interval("peak", found.peak),
        "p_target": reached,
        "least_for_target": least,
    }
    for threshold, hours in zip(thresholds, found.hours_below, strict=True):
        columns |= _with_interval(f"hours_below_{threshold:g}", hours)
    if hazard:
        columns |= _with_interval("bleeds_per_year", found.bleeds)
        columns |= _with_interval("p_no_bleeds", np.exp(-found.bleeds))
        columns |= _with_interval("bleeds_difference", found.bleeds - found.bleeds[:1])
        columns |= _rank(plan, found, factor / weight, infusions, weights)
    return pd.DataFrame(columns)


def _rank(
    plan: Plan, found: Outlook, consumption: np.ndarray, infusions: np.ndarray, weights: np.ndarray
) -> dict[str, Any]:
    """By expected utility, which no other regimen's presence changes. Going untreated is only a reference."""
    value, aggregation = plan.value_functions(), AGGREGATIONS[plan.aggregation]
    effects = (found.bleeds, consumption[:, None], infusions[:, None])
    utility = aggregation.utility([aggregation.scale(x) for x in value(effects)], list(weights))
    expected, treated = utility.mean(1), infusions > 0
    costs = np.stack([found.bleeds.mean(1), consumption.round(6), infusions])
    efficient = _efficient(costs) & treated
    # Clipped values can tie a regimen with one that dominates it.
    best_first = [k for k in np.lexsort((~efficient, -expected)) if treated[k]]
    # Near-duplicates would split their acceptabilities, so each frequency enters with its best regimen.
    leaders = pd.Series(infusions)[[k for k in best_first if efficient[k]]].drop_duplicates().index
    shortlist = list(dict.fromkeys([0, best_first[0], *leaders]))[:SHORTLIST]
    listed = np.full((len(effects), SHORTLIST, utility.shape[1]), np.nan)  # an arm of NaN comes last
    for row, x in zip(listed, effects, strict=True):
        row[: len(shortlist)] = x[shortlist]
    ranks = np.full((SHORTLIST, len(expected)), np.nan)
    ranking = choose(Problem(listed, weights, value, aggregation)).ranking
    ranks[:, shortlist] = ranking.rank_acceptability[: len(shortlist)].T
    return {
        "recommended": np.arange(len(expected)) == best_first[0],
        **_with_interval("utility", utility),
        "expected_regret": utility.max(0).mean() - expected,
        "p_better_than_current": (utility > utility[:1]).mean(1),
        "efficient": efficient,
        **{f"rank_{r}": shares for r, shares in enumerate(ranks, 1)},
    }


def week(patient: Individual, hazard: Hazard | None, regimen: Regimen) -> pd.DataFrame:
    """`relative_risk` is against the regimen's own mean over the week."""
    activity, rate = through_the_week(patient, hazard, regimen)
    day, hour = np.divmod(np.arange(len(activity)), int(DAY))
    columns = {"regimen": regimen.name, "day": np.array(WEEKDAYS)[day], "hour": hour}
    columns |= _with_interval("activity", activity) | _with_interval("bleeds_per_year", rate)
    return pd.DataFrame(columns | {"relative_risk": rate.mean(1) / rate.mean()})
