"""What would change the winner. The winner here is the best arm at the mean partial values and the mean
weights, which under additive utility is the arm with the highest expected utility."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import minimize

from brjax.decision.aggregation import Aggregation
from brjax.decision.values import Shape

_GRID = np.linspace(0, 1, 257)
_PRECISION = 1e-9


class Stretch(NamedTuple):
    start: float
    stop: float
    winner: int


def _winners(utility: Float[np.ndarray, "arm ..."]) -> Int[np.ndarray, "..."]:
    """The first of the arms that are level up to rounding."""
    return (utility >= utility.max(0) - 1e-13).argmax(0)


def _stretches(utility: Callable[[np.ndarray], np.ndarray]) -> list[Stretch]:
    """Who wins from 0 to 1, with each change found on ever finer grids."""
    found: list[Stretch] = []
    start, winner = 0.0, int(_winners(utility(np.zeros(1)))[0])
    while True:
        low, high, successor = start, 1.0, winner
        while high - low > _PRECISION:
            grid = low + (high - low) * _GRID
            winners = _winners(utility(grid))
            if not (changed := int((winners != winner).argmax())):
                break
            low, high, successor = grid[changed - 1], grid[changed], int(winners[changed])
        if high - start > 2 * _PRECISION:
            found.append(Stretch(found[-1].stop if found else 0.0, float(high), winner))
        if successor == winner or high == 1:
            return [*found[:-1], found[-1]._replace(stop=1.0)]
        start, winner = high, successor


@dataclass(frozen=True, eq=False)
class Point:
    values: Float[np.ndarray, "criterion arm"]
    weights: Float[np.ndarray, " criterion"]
    aggregation: Aggregation

    def utility(self, weights: Float[np.ndarray, "criterion case"]) -> Float[np.ndarray, "arm case"]:
        return self.aggregation.utility(list(self.aggregation.scale(self.values[..., None])), list(weights))

    @cached_property
    def winner(self) -> int:
        return int(_winners(self.utility(self.weights[:, None]))[0])

    def with_weight(self, criterion: int, weight: np.ndarray) -> Float[np.ndarray, "criterion case"]:
        """The other weights keep their proportions, or are equal if all were zero."""
        own = np.arange(len(self.weights)) == criterion
        others = np.where(own, 0, self.weights if self.weights[~own].any() else 1)
        return np.outer(own, weight) + np.outer(others / others.sum(), 1 - weight)

    def along_weight(self, criterion: int) -> list[Stretch]:
        if len(self.weights) == 1:
            return [Stretch(0.0, 1.0, self.winner)]
        return _stretches(lambda weight: self.utility(self.with_weight(criterion, weight)))

    def tipping_weights(
        self, criterion: int, stretches: list[Stretch]
    ) -> tuple[Stretch | None, Stretch | None]:
        """Of the stretches along a weight, the other arms' that lie next below and next above it."""
        now = self.weights[criterion]
        for k, one in enumerate(stretches):
            if one.winner == self.winner and one.start - 4 * _PRECISION <= now <= one.stop + 4 * _PRECISION:
                before, after = stretches[:k], stretches[k + 1 :]
                break
        else:  # the winner leads at this very weight only
            before = [one._replace(stop=now) for one in stretches if one.start + one.stop < 2 * now]
            after = [one._replace(start=now) for one in stretches[len(before) :]]
        return before[-1] if before else None, after[0] if after else None

    def along_effect(self, criterion: int, shape: Shape) -> list[Stretch]:
        """Who wins as the winner's own criterion runs from its worst, 0, to its best, 1.

        A winner that needs more than the best is followed on, until it wins.
        """

        def utility(u: np.ndarray) -> np.ndarray:
            values = self.values[..., None].repeat(len(u), -1)
            values[criterion, self.winner] = shape(u)
            return self.aggregation.utility(list(self.aggregation.scale(values)), list(self.weights))

        ends = 2.0 ** np.arange(30)
        end = float(ends[(_winners(utility(ends)) == self.winner).argmax()])
        stretches = _stretches(lambda share: utility(end * share))
        return [Stretch(end * one.start, end * one.stop, one.winner) for one in stretches]

    def nearest_change(self) -> tuple[int, Float[np.ndarray, " criterion"]] | None:
        """The weights nearest in Euclidean distance at which another arm draws level, and that arm."""
        rivals = np.flatnonzero((self.values > self.values[:, [self.winner]]).any(0)).tolist()
        found = [(arm, w) for arm in rivals if (w := self._level_with(arm)) is not None]
        return min(found, key=lambda one: np.square(one[1] - self.weights).sum(), default=None)

    def _level_with(self, rival: int) -> Float[np.ndarray, " criterion"] | None:
        """Under a product or a loss, an arm is worthless once a criterion that it fails has any weight."""
        rivals, winners = self.aggregation.scale(self.values[:, [rival, self.winner]]).T
        if np.isinf(winners).any():
            return self.weights
        free = np.isfinite(rivals)
        count, now = free.sum(), self.weights[free]

        def lead(weights: np.ndarray) -> np.ndarray:
            return self.aggregation.lead(list(rivals[free]), list(winners[free]), list(weights))

        corners = lead(np.eye(count))
        unit = np.abs(corners[np.isfinite(corners)]).max(initial=1e-300)
        found = minimize(
            lambda w: (np.square(w - now).sum() / 2, w - now),
            (now + np.eye(count)[corners.argmax()]) / 2,
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * count,
            constraints=[
                {"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
                {
                    "type": "ineq",
                    "fun": lambda w: lead(w) / unit,
                    "jac": lambda w: (lead(w[:, None] + 1e-7 * np.eye(count)) - lead(w)) / (1e-7 * unit),
                },
            ],
            options={"ftol": 1e-12, "maxiter": 300},
        )
        weights = np.zeros(len(free))
        weights[free] = found.x
        return weights if abs(found.x.sum() - 1) < 1e-6 and lead(found.x) / unit > -1e-6 else None
