"""ROC and precision-recall curves, with the statistics that pROC and PRROC give."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import ndtr
from sklearn.metrics import roc_curve


class Curve(NamedTuple):
    """How many days with and without a bleed score at least each distinct score, from none to all."""

    scores: Float[np.ndarray, " cut"]
    hits: Float[np.ndarray, "*replicate cut"]
    false_alarms: Float[np.ndarray, "*replicate cut"]

    @classmethod
    def of(cls, outcome: Bool[np.ndarray, " day"], score: Float[np.ndarray, " day"]) -> "Curve":
        """Both outcomes must occur."""
        false, true, scores = roc_curve(outcome, score, drop_intermediate=False)
        return cls(scores, np.rint(true * outcome.sum()), np.rint(false * (~outcome).sum()))

    @property
    def sensitivity(self) -> np.ndarray:
        return self.hits / self.hits[..., -1:]

    @property
    def specificity(self) -> np.ndarray:
        return 1 - self.false_alarms / self.false_alarms[..., -1:]

    @property
    def precision(self) -> np.ndarray:
        """At the first cut, where it is undefined, that of the second."""
        precision = self.hits[1:] / (self.hits + self.false_alarms)[1:]
        return np.append(precision[0], precision)

    @property
    def thresholds(self) -> np.ndarray:
        """Midway between each score and the next lower one."""
        return (self.scores + np.append(self.scores[1:], -np.inf)) / 2

    def area(self) -> np.ndarray:
        return -np.trapezoid(self.sensitivity, self.specificity)

    def youden(self) -> np.ndarray:
        """Youden's J at each cut. Whole numbers are subtracted, so that equal optima are exactly equal."""
        events, others = self.hits[..., -1:], self.false_alarms[..., -1:]
        return (self.hits * others - self.false_alarms * events) / (events * others)

    def precision_recall_area(self) -> float:
        """By Davis and Goadrich (2006): between cuts, each further hit brings its share of false alarms."""
        hits = np.arange(1, self.hits[-1] + 1)
        cut = np.searchsorted(self.hits, hits)
        slope = np.diff(self.false_alarms)[cut - 1] / np.diff(self.hits)[cut - 1]
        alarms = self.false_alarms[cut - 1] + slope * (hits - self.hits[cut - 1])
        after = hits / (hits + alarms)
        flagged = hits - 1 + alarms - slope
        before = np.divide(hits - 1, flagged, out=after.copy(), where=flagged > 1e-9)
        return float((before + after).mean() / 2)

    def corners(self, most: int) -> Int[np.ndarray, " cut"]:
        """The cuts at which the curve turns, thinned evenly along it if there are over `most`."""
        rises, runs = np.diff(self.hits) > 0, np.diff(self.false_alarms) > 0
        turns = (rises[:-1] | rises[1:]) & (runs[:-1] | runs[1:])
        cuts = np.flatnonzero(np.concatenate([[True], turns, [True]]))
        if len(cuts) <= most:
            return cuts
        length = (self.sensitivity + 1 - self.specificity)[cuts]
        chosen = cuts[np.searchsorted(length, np.linspace(0, length[-1], most))]
        return np.unique(np.append(chosen, self.youden().argmax()))

    def cut_of(self, score: Float[np.ndarray, " day"]) -> Int[np.ndarray, " day"]:
        return np.searchsorted(-self.scores, -score)

    def placements(self, outcome: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """DeLong's: for each day with a bleed, and each without, the share of the others ranked rightly."""
        cut = self.cut_of(score)
        below, above = ((x[1:] + x[:-1]) / 2 for x in (self.specificity, self.sensitivity))
        return below[cut[outcome] - 1], above[cut[~outcome] - 1]


def delong_variance(placements: tuple[np.ndarray, ...]) -> float:
    return float(sum(x.var(ddof=1) / len(x) if len(x) > 1 else np.nan for x in placements))


def delong_test(first: tuple[np.ndarray, ...], second: tuple[np.ndarray, ...]) -> tuple[float, float]:
    """The z statistic and two-sided p-value for equal areas, from two scores' placements on the same days."""
    differences = tuple(a - b for a, b in zip(first, second, strict=True))
    variance = delong_variance(differences)
    z = differences[0].mean() / variance**0.5 if variance > 0 else 0.0
    return float(z), float(2 * ndtr(-abs(z)))
