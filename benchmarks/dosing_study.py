"""Simulated patients are observed for six months, then dosed in three ways with the same total of factor.

Everyone doses on Monday, Wednesday and Friday, with whole vials, at 20 to 50 IU/kg. The policies are 35 IU/kg
for all; the dose whose predicted trough, from samples alone, is nearest to a common target; and the dose of
highest expected utility from samples and bleeds, under common weights. The target and the weights are set to
use as much factor as the first policy. The outcome is the true expected bleeds in the following year.

Two more show what is possible: weighing factor by the IU instead of by the IU/kg, and that with each
patient's true parameters known, which no policy can beat.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd

import brjax
from brjax.fviii import Regimen, outlook
from brjax.io.fviii import fitted
from brjax.io.fviii.models import read_model
from brjax.workflows.leopold import draw_cohort

PATIENTS = 1000
PLAN = {"schedules": [{"days": ["Mon", "Wed", "Fri"], "unequal": False}], "draws": 500}

ASSUMED = fitted.without(read_model("abrantes_2020"), {"vwf", "prior_bleeds"})
_CONTENT = ASSUMED.content() | {"hazard": {"trend": "constant", "rate": 2.96, "if50": 10.2}}
TRUTHS: dict[str, dict[str, Any]] = {
    "as assumed": {},
    "if50 three times as high": {"hazard": {"trend": "constant", "rate": 2.0, "if50": 30.6}},
    "if50 a third as high": {"hazard": {"trend": "constant", "rate": 5.0, "if50": 3.4}},
    "clearance 30% higher, frailty SD 0.8": {
        "typical": _CONTENT["typical"] | {"cl": 1.3 * 1.93},
        "omega2": _CONTENT["omega2"] | {"haz": 0.64},
    },
    "half of the frailty's variance is new": {},
}


def _options(truth: str, patients: int, seed: int) -> dict[str, np.ndarray]:
    """Patients by doses: the factor, the true bleeds, and what each policy believes. The last dose pads."""
    model = read_model(_CONTENT | TRUTHS[truth])
    cohort, population = draw_cohort(model, patients, seed, days=183), model.population()
    eta = np.array([cohort.truth["patients"][f"eta_{name}"] for name in model.etas])
    if "new" in truth:
        eta[-1] = (
            eta[-1] + np.random.default_rng(seed + 1).normal(0, model.omega2["haz"] ** 0.5, patients)
        ) / 2**0.5
    bodies = cohort.events.groupby("ID").first().rename(columns=str.lower)
    # A stated current regimen that no policy can choose keeps the candidates to one schedule.
    own = {name: {"current": {"every": 28, "doses": [1]}} for name in bodies.index}
    joint, kinetic = (
        brjax.dose(cohort.events, one, PLAN | {"patients": own})
        for one in (ASSUMED, fitted.without(ASSUMED, {"haz"}))
    )
    rows = []
    for k, (name, design) in enumerate(zip(bodies.index, model.design(bodies), strict=True)):
        table = joint.of(name).regimens[1:]
        amounts = table["iu_per_year"] * 7 / 365 / 3
        regimens = [Regimen((8.0, 56.0, 104.0), (amount,) * 3) for amount in amounts]
        true = outlook(
            population.individual(design[:, None], eta[:, [k] * 500]), population.hazard, regimens, [1, 3, 5]
        )
        columns = {
            "factor": table["iu_per_year"],
            "per_kg": amounts / bodies["weight"][name],
            "believed": table["bleeds_per_year"],
            "trough": kinetic.of(name).regimens["trough"][1:],
            "true": true.bleeds[:, 0],
        }
        rows.append(pd.DataFrame(columns).iloc[np.minimum(np.arange(16), len(table) - 1)].to_numpy())
    return dict(zip(columns, np.moveaxis(np.array(rows), -1, 0), strict=True))


def compare(options: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, Any]:
    """Monte Carlo errors are from a bootstrap of the patients, with the policies set anew each time."""
    per_kg, count = options["per_kg"], len(options["true"])

    def outcomes(cost: np.ndarray) -> np.ndarray:
        chosen = np.arange(count), cost.argmin(1)
        return np.stack([options["factor"][chosen], options["true"][chosen]])

    by_weight = outcomes(np.abs(per_kg - 35))
    prices = np.geomspace(1, 1e-4, 300)
    per_iu = options["factor"] * per_kg.mean() / options["factor"].mean()
    costs = {
        "trough": (np.abs(np.log(options["trough"] / x)) for x in np.geomspace(0.05, 50, 300)),
        "pk_with_bleeds": (options["believed"] + x * per_kg for x in prices),
        "pk_with_bleeds_priced_per_iu": (options["believed"] + x * per_iu for x in prices),
        "knowing_the_truth": (options["true"] + x * per_iu for x in prices),
    }
    policies = [np.stack([outcomes(cost) for cost in rising]) for rising in costs.values()]

    def bleeds(shares: np.ndarray) -> np.ndarray:
        factor, first = by_weight @ shares
        return np.array([first, *(np.interp(factor, *(policy @ shares).T) for policy in policies)])

    even = np.full(count, 1 / count)
    found = np.array([bleeds(x) for x in (even, *rng.multinomial(count, even, 500) / count)]).T

    def estimate(x: np.ndarray) -> dict[str, float]:
        return {"mean": x[0], "error": x[1:].std()}

    return {
        name: {
            "bleeds_per_year": estimate(x),
            "percent_fewer_than_weight": estimate(100 * (1 - x / found[0])),
            "percent_fewer_than_trough": estimate(100 * (1 - x / found[1])),
        }
        for name, x in zip(("weight", *costs), found, strict=True)
    }


def run(patients: int = PATIENTS, truths: tuple[str, ...] = tuple(TRUTHS)) -> dict[str, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {truth: compare(_options(truth, patients, 0), np.random.default_rng(0)) for truth in truths}
