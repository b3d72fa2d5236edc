"""How well forecasts of a bleed tell days apart, and whether they are right on average."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from brjax.results.fviii.curves import Curve, delong_test, delong_variance

REPLICATES = 2000
_MOST_CUTS = 128
"""Resampling moves days between so many stretches of the curve, not between single scores."""


class Sketch(NamedTuple):
    """What the plots need, in a size that is free of the number of days."""

    sensitivity: Float[np.ndarray, " cut"]
    specificity: Float[np.ndarray, " cut"]
    precision: Float[np.ndarray, " cut"]
    ascending: Float[np.ndarray, " quantile"]
    """Evenly spaced quantiles of the forecasts."""
    bleed_places: Float[np.ndarray, " bleed"]
    """Where days with a bleed lie among the ascending forecasts, from 0 to 1."""
    counts: Float[np.ndarray, "2 patient"]
    """Patients' observed and forecast days with a bleed."""


def spread(count: int, most: int) -> Int[np.ndarray, " chosen"]:
    """At most `most` evenly spaced positions among `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


class Evaluated(NamedTuple):
    summary: dict[str, Any]
    sketch: Sketch | None = None
    areas: Float[np.ndarray, " replicate"] | None = None
    """Under the bootstrap by patient, whose replicates all forecasts of the same days share."""
    placements: tuple[np.ndarray, ...] = ()


def _limits(replicates: np.ndarray) -> list[float] | None:
    defined = replicates[~np.isnan(replicates)]
    return np.quantile(defined, [0.025, 0.975], method="nearest").tolist() if len(defined) else None


class Outcomes:
    """Days, whether each had a bleed, and whose it is. Intervals are central 95% percentile intervals."""

    def __init__(
        self, bled: Bool[np.ndarray, " day"], patient: Int[np.ndarray, " day"], seed: int = 0
    ) -> None:
        present, self.patient = np.unique(patient, return_inverse=True)
        self.bled, self.patients, self.seed = bled, len(present), seed
        self.both = bled.any() and not bled.all()

    @cached_property
    def _resampled(self) -> Float[np.ndarray, "patient replicate"]:
        """How often each patient is drawn."""
        rng, counts = np.random.default_rng([self.seed, 1]), np.empty((REPLICATES, self.patients), np.float32)
        for row in counts:
            row[:] = np.bincount(rng.integers(self.patients, size=self.patients), minlength=self.patients)
        return np.ascontiguousarray(counts.T)

    def _totals(self, values: np.ndarray, bins: np.ndarray | None = None, count: int = 1) -> csr_array:
        """Sums by bin and patient."""
        bins = np.zeros_like(self.patient) if bins is None else bins
        return csr_array((values.astype(np.float32), (bins, self.patient)), (count, self.patients))

    def _by_patient(self, numerator: np.ndarray, denominator: np.ndarray) -> list[float] | None:
        if self.patients < 2:
            return None
        above, below = (self._totals(x) @ self._resampled for x in (numerator, denominator))
        return _limits(above / np.where(below, below, np.nan))

    def evaluate(self, forecast: Float[np.ndarray, " day"]) -> Evaluated:
        squares, rate = (forecast - self.bled) ** 2, self.bled.mean()
        summary = {
            "forecast_days": forecast.sum(),
            "observed_over_forecast": {
                "value": self.bled.sum() / forecast.sum(),
                "by_patient": self._by_patient(self.bled, forecast),
            },
            "brier": {
                "value": squares.mean(),
                "by_patient": self._by_patient(squares, np.ones(len(squares))),
            },
            "brier_of_base_rate": rate * (1 - rate),
            "calibration": self.calibration(forecast),
        }
        if not self.both:
            return Evaluated(
                summary
                | dict.fromkeys(("auc", "threshold", "sensitivity", "specificity", "youden_j", "pr_auc"))
            )
        curve = Curve.of(self.bled, forecast)
        cuts = curve.corners(_MOST_CUTS)
        coarse = Curve(*(x[cuts] for x in curve))
        # Thinning the curve moves its area a little, and every replicate's with it.
        bias = coarse.area() - curve.area()
        statistics = {"value": _statistics(curve, curve.thresholds, 0)}
        for name, replicates in (
            ("stratified", self._stratified(coarse)),
            ("by_patient", self._clustered(coarse, forecast)),
        ):
            statistics[name] = _statistics(replicates, curve.thresholds[cuts], bias)
        for key, value in statistics.pop("value").items():
            summary[key] = {"value": value} | {
                name: _limits(found[key]) for name, found in statistics.items()
            }
        placements = curve.placements(self.bled, forecast)
        summary["auc"]["delong_variance"] = delong_variance(placements)
        summary["pr_auc"] = curve.precision_recall_area()
        return Evaluated(
            summary, self._sketch(curve, cuts, forecast), statistics["by_patient"]["auc"], placements
        )

    def _sketch(self, curve: Curve, cuts: np.ndarray, forecast: np.ndarray) -> Sketch:
        ascending, bleeds = np.sort(forecast), np.sort(forecast[self.bled])
        places = np.searchsorted(ascending, bleeds[spread(len(bleeds), 300)]) / len(forecast)
        counts = np.stack([np.bincount(self.patient, x) for x in (self.bled, forecast)])
        return Sketch(
            curve.sensitivity[cuts],
            curve.specificity[cuts],
            curve.precision[cuts],
            ascending[spread(len(forecast), 201)],
            places,
            counts[:, spread(self.patients, 200)],
        )

    def _stratified(self, curve: Curve) -> Curve:
        """The paper's: days with and without a bleed are resampled apart, as if independent."""
        rng = np.random.default_rng([self.seed, 0])
        drawn = (rng.multinomial(int(x[-1]), np.diff(x, prepend=0) / x[-1], REPLICATES) for x in curve[1:])
        return Curve(curve.scores, *(x.cumsum(-1, dtype=float) for x in drawn))

    def _clustered(self, curve: Curve, forecast: np.ndarray) -> Curve:
        cuts = len(curve.scores)
        if self.patients < 2:
            return Curve(curve.scores, *np.full((2, 1, cuts), np.nan))
        counts = self._totals(np.ones(len(forecast)), curve.cut_of(forecast) + cuts * ~self.bled, 2 * cuts)
        drawn = (counts @ self._resampled).T.reshape(-1, 2, cuts)
        return Curve(curve.scores, *drawn.cumsum(-1, dtype=float).swapaxes(0, 1))

    def calibration(self, forecast: Float[np.ndarray, " day"]) -> list[dict[str, float]]:
        """By decile of the forecast. The standard error, of observed less forecast days, is by patient."""
        decile = np.searchsorted(np.quantile(forecast, np.arange(1, 10) / 10), forecast)
        errors = self._totals(self.bled - forecast, decile, 10).toarray().astype(float)
        error = errors.std(1, ddof=1) * self.patients**0.5 if self.patients > 1 else np.full(10, np.nan)
        columns = [np.bincount(decile, x, 10) for x in (None, forecast, self.bled)]
        keys = ("days", "forecast", "observed", "standard_error")
        return [dict(zip(keys, row, strict=True)) for row in zip(*columns, error, strict=True) if row[0]]


def _statistics(curve: Curve, thresholds: np.ndarray, bias: Any) -> dict[str, Any]:
    """NaN for a replicate that lacks one of the outcomes."""
    with np.errstate(divide="ignore", invalid="ignore"):
        youden = curve.youden()
        best = youden.argmax(-1)
        zero_or_nan = 0 * youden[..., 0]

        def at_best(x: np.ndarray) -> np.ndarray:
            return np.take_along_axis(x, best[..., None], -1)[..., 0] + zero_or_nan

        return {
            "auc": np.clip(curve.area() - bias, 0, 1),
            "threshold": thresholds[best] + zero_or_nan,
            "sensitivity": at_best(curve.sensitivity),
            "specificity": at_best(curve.specificity),
            "youden_j": at_best(youden),
        }


def compare(one: Evaluated, other: Evaluated) -> dict[str, Any] | None:
    """The difference between two forecasts' areas under the ROC curve, on the same days."""
    if one.areas is None or other.areas is None:
        return None
    z, p_value = delong_test(one.placements, other.placements)
    return {
        "value": one.summary["auc"]["value"] - other.summary["auc"]["value"],
        "by_patient": _limits(one.areas - other.areas),
        "delong_z": z,
        "delong_p_value": p_value,
    }
