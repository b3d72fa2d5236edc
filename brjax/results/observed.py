"""What was observed in each arm, to set beside what the model predicts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from brjax.outcomes.base import Columns
from brjax.outcomes.survival import kaplan_meier
from brjax.spec import Spec
from brjax.spec.criteria import Criterion, OrdinalCriterion, TimeToEventCriterion

_CURVE_POINTS = 200


class Measured(NamedTuple):
    observed: Bool[np.ndarray, " patient"]
    columns: Columns

    def of(self, patients: Bool[np.ndarray, " patient"]) -> "Measured":
        kept = patients[self.observed]
        return Measured(self.observed[patients], {key: x[kept] for key, x in self.columns.items()})


Curve = Callable[[str, int, Float[np.ndarray, " time"]], Float[np.ndarray, "time draw"]]
"""The model's survival for a criterion and an arm."""


def _statistic(criterion: Criterion, columns: Columns) -> float:
    """The criterion, with no model: a mean, a rate, or a summary of Kaplan-Meier's curve."""
    if not isinstance(criterion, TimeToEventCriterion):
        y = columns["column"]
        y = np.take(criterion.scores, y.astype(int)) if isinstance(criterion, OrdinalCriterion) else y
        return y.sum() / (columns["exposure"].sum() if "exposure" in columns else len(y))
    time, end = columns["time"], criterion.horizon or columns["time"].max()
    steps = np.unique([0, *time[time < end], end])
    survival = kaplan_meier(time, columns["event"] > 0, steps)
    if criterion.summary == "median":
        return next(iter(steps[survival <= 0.5 + 1e-9]), np.nan)
    return survival[-1] if criterion.summary == "survival" else survival[:-1] @ np.diff(steps)


def model_checks(
    spec: Spec, arm: Int[np.ndarray, " patient"], measured: dict[str, Measured], curve: Curve
) -> dict[str, Any]:
    observed: dict[str, Any] = {}
    curves: dict[str, Any] = {}
    for name, outcome in measured.items():
        criterion = spec.criteria[name]
        for k, label in enumerate(spec.arms):
            columns = outcome.of(arm == k).columns
            if not next(iter(columns.values())).size:
                continue
            observed.setdefault(name, {})[label] = _statistic(criterion, columns)
            if isinstance(criterion, TimeToEventCriterion):
                times = np.linspace(0, min(criterion.horizon or np.inf, columns["time"].max()), _CURVE_POINTS)
                draws = curve(name, k, times)
                lower, upper = np.quantile(draws, [0.025, 0.975], axis=1)
                curves.setdefault(name, {})[label] = {
                    "time": times,
                    "kaplan_meier": kaplan_meier(columns["time"], columns["event"] > 0, times),
                    "mean": draws.mean(1),
                    "lower": lower,
                    "upper": upper,
                }
    return {"observed": observed, "survival": curves}
