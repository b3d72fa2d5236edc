"""The model abrantes_2020 on the trial clock in plain NumPy and SciPy, for boluses.

It shares no code with brjax: the benchmarks' baseline, and the tests' brute force.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr

VARIANCES = np.array([0.0913, 0.0226, 0.398, 1.8496])
FREE = {"pk": [0, 1, 2], "bleed": [3], "pk_bleed": [0, 1, 2, 3]}
RULE = np.polynomial.legendre.leggauss(12)


def activity(
    eta: np.ndarray, lbw: float, dose_times: np.ndarray, amounts: np.ndarray, t: np.ndarray
) -> np.ndarray:
    """Before any dose at the same time. The cost is linear in doses and times."""
    v1 = 30.3 * (lbw / 51.1) ** 0.958 * np.exp(eta[1])
    k10, k12, k21 = 1.93 * (lbw / 51.1) ** 0.646 * np.exp(eta[0]) / v1, 1.69 / v1, 1.69 / 6.29
    total = k10 + k12 + k21
    rates = (total + np.array([[1], [-1]]) * np.sqrt(total**2 - 4 * k10 * k21)) / 2
    shares = (rates - k21) / (rates - rates[::-1])
    sums = np.logaddexp.accumulate(
        np.hstack([np.full((2, 1), -np.inf), np.log(amounts) + rates * dose_times]), axis=1
    )
    return (shares * np.exp(sums[:, np.searchsorted(dose_times, t)] - rates * t)).sum(0) / v1


def hazard(t: np.ndarray, activity: np.ndarray) -> np.ndarray:
    return 2.96 / 8760 * np.exp(-0.566 * (np.minimum(t, 394 * 24) / 8760 - 1)) * 10.2 / (10.2 + activity)


def quadrature(dose_times: np.ndarray, begin: float, end: float) -> tuple[np.ndarray, np.ndarray]:
    edges = np.concatenate([[begin], dose_times[(begin < dose_times) & (dose_times < end)], [end]])
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + RULE[0])).ravel(), (half * RULE[1]).ravel()


@dataclass
class Day:
    """What is known of a patient, given as a `brjax.fviii.Record`, at the hour `start`."""

    record: Any
    lbw: float
    start: float
    scenario: str

    @cached_property
    def _known(self) -> tuple[Any, ...]:
        doses, samples, bleeds = self.record[:3]
        given, drawn = doses.time <= self.start, (samples.time <= self.start) & (self.scenario != "bleed")
        bled, (nodes, weights) = bleeds.time[bleeds.time <= self.start], quadrature(doses.time, 0, self.start)
        if self.scenario == "pk":
            bled, nodes, weights = np.zeros((3, 0))
        times = np.concatenate([samples.time[drawn], bled, nodes])
        return (
            (doses.time[given], doses.amount[given], times),
            samples.value[drawn],
            samples.below[drawn],
            weights,
        )

    def objective(self, eta: np.ndarray) -> float:
        """Minus the log posterior, up to a constant."""
        course, value, below, weights = self._known
        predicted, count = activity(eta, self.lbw, *course), len(value)
        sd = np.exp(eta[2]) * np.hypot(0.203 * predicted[:count], 1.52)
        residual = (value - predicted[:count]) / sd
        rates = hazard(course[2][count:], predicted[count:]) * np.exp(eta[3])
        bleeds = len(rates) - len(weights)
        samples = np.where(below, log_ndtr(residual), -np.log(sd) - residual**2 / 2).sum()
        return (
            (eta**2 / VARIANCES).sum() / 2 - samples - np.log(rates[:bleeds]).sum() + rates[bleeds:] @ weights
        )

    def mode(self, guess: np.ndarray) -> np.ndarray:
        axes = np.eye(4)[:, FREE[self.scenario]] * VARIANCES[:, None] ** 0.5
        start = (guess / VARIANCES**0.5)[FREE[self.scenario]]
        return (
            axes
            @ minimize(lambda z: self.objective(axes @ z), start, method="BFGS", options={"gtol": 1e-4}).x
        )

    def chance(self, eta: np.ndarray) -> float:
        """Of a bleed in the next 24 hours, under the record's doses."""
        doses = self.record.doses
        t, weights = quadrature(doses.time, self.start, self.start + 24)
        return -np.expm1(
            -np.exp(eta[3]) * weights @ hazard(t, activity(eta, self.lbw, doses.time, doses.amount, t))
        )
