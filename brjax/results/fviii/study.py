"""The paper's study of a cohort's forecasts: by age group, scenario, risk group and look-back window."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from brjax.fviii.days import Days
from brjax.results.fviii.curves import Curve, delong_variance
from brjax.results.fviii.evaluation import Outcomes, Sketch, compare
from brjax.runtime import in_threads

KINDS = ("p_bleed", "p_bleed_map")
WINDOWS = (15, 30, 60, 90, 180)
RISKS = ("low", "moderate", "high")
PERCENTILES = (2.5, 25, 50, 75, 97.5)

Chances = Float[np.ndarray, "kind day"]
Sketches = dict[tuple[str, str, str], Sketch]
"""By age group, scenario and kind of forecast."""


def _age_groups(age: pd.Series) -> dict[str, Bool[np.ndarray, " patient"]]:
    """Everyone, and the paper's two groups if both occur."""
    groups = {"under_12": (age < 12).to_numpy(), "12_and_over": (age >= 12).to_numpy()}
    return {"everyone": np.ones(len(age), bool)} | (groups if all(map(np.any, groups.values())) else {})


class Study:
    """Only days that were followed to their end count."""

    def __init__(self, days: Sequence[Days], age: pd.Series, seed: int) -> None:
        self.complete, bleeds = (
            np.concatenate([getattr(one, key) for one in days]) for key in ("complete", "bleeds")
        )
        self.patient = np.repeat(np.arange(len(days)), [len(one.start) for one in days])
        self.bled, self.seed = bleeds > 0, seed
        self.bleeds = np.bincount(self.patient, bleeds * self.complete)
        self.followed = np.bincount(self.patient, self.complete) > 0
        self.groups = {
            name: x & self.followed for name, x in _age_groups(age).items() if (x & self.followed).any()
        }
        self.risk = (self.bleeds > 0).astype(int) + (self.bleeds >= np.where(age < 12, 3, 5))

    def _days(self, group: str) -> Bool[np.ndarray, " day"]:
        return self.complete & self.groups[group][self.patient]

    def evaluation(self, chances: Mapping[str, Chances]) -> tuple[dict[str, Any], Sketches]:
        found, sketches = {}, Sketches()
        for group, members in self.groups.items():
            days = self._days(group)
            outcomes = Outcomes(self.bled[days], self.patient[days], self.seed)
            forecasts = {
                (name, kind): x[days]
                for name, both in chances.items()
                for kind, x in zip(KINDS, both, strict=True)
            }
            results = dict(zip(forecasts, in_threads(outcomes.evaluate, forecasts.values()), strict=True))
            sketches |= {(group, *key): one.sketch for key, one in results.items() if one.sketch}
            found[group] = {
                "patients": members.sum(),
                "days": days.sum(),
                "days_with_bleed": outcomes.bled.sum(),
                "bleeds": int(self.bleeds[members].sum()),
                "scenarios": {
                    name: {kind: results[name, kind].summary for kind in KINDS} for name in chances
                },
                "auc_differences": {
                    f"{b} - {a}": {kind: compare(results[b, kind], results[a, kind]) for kind in KINDS}
                    for a, b in combinations(chances, 2)
                },
            }
        return found, sketches

    def windows(self, chances: Mapping[str, Chances]) -> dict[str, Any]:
        """The prediction error is a patient's forecast bleeds less their observed ones."""

        def describe(group: str, forecast: np.ndarray) -> dict[str, Any]:
            days = self._days(group)
            error = np.bincount(self.patient, forecast * self.complete) - self.bleeds
            by_risk = {risk: error[self.groups[group] & (self.risk == k)] for k, risk in enumerate(RISKS)}
            return _area(self.bled[days], forecast[days]) | {
                "prediction_error": {
                    risk: {"patients": len(x), "percentiles": np.percentile(x, PERCENTILES)}
                    for risk, x in by_risk.items()
                    if len(x)
                }
            }

        def of_group(group: str) -> dict[str, Any]:
            return {
                window: {kind: describe(group, x) for kind, x in zip(KINDS, both, strict=True)}
                for window, both in chances.items()
            }

        return dict(zip(self.groups, in_threads(of_group, self.groups), strict=True))


def _area(bled: np.ndarray, forecast: np.ndarray) -> dict[str, Any]:
    if bled.all() or not bled.any():
        return {"auc": None, "delong_variance": None}
    curve = Curve.of(bled, forecast)
    return {"auc": curve.area(), "delong_variance": delong_variance(curve.placements(bled, forecast))}
