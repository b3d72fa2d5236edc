"""The evidence in summary.json: effects, their differences, and numbers needed to treat or harm."""

from typing import Any

import numpy as np

from brjax.results.fit import Fit
from brjax.results.labels import by_arm, by_criterion, by_later_arm, intervals
from brjax.results.plain import interval


def summarise(fit: Fit) -> dict[str, Any]:
    draws = fit.effects.reshape(-1, *fit.effects.shape[2:]).T
    effects, differences = intervals(fit, draws), {}
    evidence = by_criterion(fit, zip(draws, fit.observed.T, fit.missing.T, strict=True))
    for name, (x, observed, missing) in evidence.items():
        for arm, (n, absent) in by_arm(fit, zip(observed, missing, strict=True)).items():
            effects[name][arm] |= {"n": None if np.isnan(n) else int(n), "missing": int(absent)}
        better = np.greater if fit.spec.criteria[name].higher_is_better else np.less
        differences[name] = by_later_arm(
            fit,
            (
                interval(one - x[0]) | {"chance_better": np.count_nonzero(better(one, x[0])) / len(one)}
                for one in x[1:]
            ),
        )
    needed = {
        name: {arm: number_needed(one, criterion.higher_is_better) for arm, one in differences[name].items()}
        for name, criterion in fit.spec.criteria.items()
        if criterion.is_probability
    }
    return {"effects": effects, "differences": differences, "numbers_needed": needed}


def number_needed(difference: dict[str, float], higher_is_better: bool) -> dict[str, Any]:
    """The reciprocal of a difference in probability, and of its limits (Altman, 1998).

    The reciprocal's own draws have no mean. An interval that spans no difference runs through infinity,
    so it has a part `to_treat` and a part `to_harm`.
    """
    sign = 1 if higher_is_better else -1
    gain, (low, high) = sign * difference["mean"], sorted(sign * difference[k] for k in ("lower", "upper"))

    def part(near: float, far: float) -> list[float] | None:
        return [1 / far, 1 / near if near > 0 else np.inf] if far > 0 else None

    return {
        "kind": "treat" if gain >= 0 else "harm",
        "estimate": 1 / abs(gain) if gain else np.inf,
        "to_treat": part(low, high),
        "to_harm": part(-high, -low),
    }
