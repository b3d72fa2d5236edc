"""The spec's weights, in each form that they can be stated in."""

from collections.abc import Sequence
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from brjax.decision.polytope import Polytope, Statement, feasible
from brjax.decision.weights import Dirichlet, Distribution, Priorities, priorities
from brjax.errors import DataWarning, listing, suggest
from brjax.schema import Name, Names, NotNegative, Positive, Section

_MOST_INCONSISTENT = 0.1
_ROUNDING = 0.05
"""Lets 0.33 stand for 1/3 and 0.13 for 1/8."""


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(f"The lower limit comes first; found {list(pair)}.")
    return pair


def _fraction(given: Any) -> Any:
    try:
        return float(Fraction(given.replace(" ", ""))) if isinstance(given, str) and len(given) < 8 else given
    except (ValueError, ArithmeticError):
        return given


Interval = Annotated[tuple[NotNegative, NotNegative], AfterValidator(_ascending)]
Share = Annotated[NotNegative, Field(le=1)]
Multiple = Annotated[Positive, Field(ge=1e-6, le=1e6)]


class Ratio(Section):
    of: Name
    to: Name
    equals: Multiple | None = None
    between: Annotated[tuple[NotNegative, Multiple], AfterValidator(_ascending)] | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if (self.equals is None) == (self.between is None) or self.of == self.to:
            raise ValueError("A ratio is of one criterion to another, with either equals or between.")
        return self


class Comparisons(Section):
    """The analytic hierarchy process: `matrix[i][j]` is how many times more important i is than j."""

    criteria: Names
    matrix: list[list[Annotated[Multiple, BeforeValidator(_fraction)]]]
    method: Literal["eigenvector", "geometric_mean"] = "eigenvector"

    @model_validator(mode="after")
    def _reciprocal(self) -> Self:
        size = len(self.criteria)
        if not size or {len(self.matrix), *map(len, self.matrix)} != {size}:
            raise ValueError(f"matrix must be {size} by {size}, in the order of criteria.")
        matrix = np.array(self.matrix)
        for i, j in np.argwhere(np.abs(matrix * matrix.T - 1) > _ROUNDING)[:1]:
            raise ValueError(
                f"The matrix is not reciprocal: {self.criteria[i]!r} over {self.criteria[j]!r} is "
                f"{matrix[i, j]:g} and the reverse is {matrix[j, i]:g}. Their product must be 1."
            )
        return self

    @property
    def priorities(self) -> Priorities:
        given = np.array(self.matrix)
        # The entry above 1 is the judgement, and the other its rounded reciprocal.
        exact = np.where(given > given.T, given, np.where(given < given.T, 1 / given.T, 1))
        return priorities(exact, geometric=self.method == "geometric_mean")


class Weights(Section):
    mean: dict[str, NotNegative] | None = None
    swing: dict[str, NotNegative | Interval] | None = None
    ahp: Comparisons | None = None
    confidence: Positive | None = None
    order: list[Annotated[list[Name], Field(min_length=2)]] | None = Field(None, max_length=1000)
    bounds: dict[str, Annotated[tuple[Share, Share], AfterValidator(_ascending)]] | None = None
    ratios: list[Ratio] | None = Field(None, max_length=1000)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        whole = [key for key in ("mean", "swing", "ahp") if getattr(self, key) is not None]
        partial = [key for key in ("order", "bounds", "ratios") if getattr(self, key)]
        if len(whole) > 1 or (self.central is not None and partial):
            raise ValueError(
                f"{whole[0]} gives all the weights, so {(whole + partial)[1]} cannot be given too."
            )
        if self.central is None and self.confidence is not None:
            raise ValueError("confidence needs the mean weights that it is about: mean, ahp or exact swings.")
        if self.central is not None and not any(self.central.values()):
            raise ValueError("At least one mean weight must be positive.")
        if self.swing and not any(isinstance(x, float) and x for x in self.swing.values()):
            raise ValueError(
                "swing needs one exact, positive rating, such as 100, that the intervals refer to."
            )
        self._check_order()
        return self

    @property
    def central(self) -> dict[str, float] | None:
        """Relative weights, if they were stated as single numbers."""
        if self.ahp:
            return dict(zip(self.ahp.criteria, self.ahp.priorities.weights.tolist(), strict=True))
        if self.swing is not None:
            exact = {name: x for name, x in self.swing.items() if isinstance(x, float)}
            return exact if len(exact) == len(self.swing) else None
        return self.mean

    @property
    def stated(self) -> bool:
        return any(value for _, value in self)

    @property
    def _pairs(self) -> list[tuple[str, str]]:
        return list(dict.fromkeys(pair for chain in self.order or () for pair in pairwise(chain)))

    def _check_order(self) -> None:
        """Two criteria ordered both ways are a stated tie. A longer circle is a slip."""
        sorter: TopologicalSorter[str] = TopologicalSorter()
        pairs = self._pairs
        for more, less in pairs:
            if more == less or (less, more) not in pairs:
                sorter.add(less, more)
        try:
            sorter.prepare()
        except CycleError as error:
            raise ValueError(
                f"order is cyclic: {' >= '.join(error.args[1])}. Remove a step; for equal weights use ratios."
            ) from None

    def check_names(self, criteria: Sequence[str]) -> None:
        whole = {"mean": self.mean, "swing": self.swing, "ahp.criteria": self.ahp and self.ahp.criteria}
        partial = {
            "order": [name for chain in self.order or () for name in chain],
            "bounds": self.bounds,
            "ratios": [name for one in self.ratios or () for name in (one.of, one.to)],
        }
        for key, names in (whole | partial).items():
            for name in names or ():
                if name not in criteria:
                    raise ValueError(
                        f"weights.{key} has {name!r}, which is no criterion. {suggest(name, criteria)}"
                    )
            if key in whole and names and (absent := [name for name in criteria if name not in names]):
                raise ValueError(
                    f"weights.{key} lacks {listing(absent)}. Give every criterion a weight; 0 is allowed."
                )

    def cautions(self) -> list[Warning]:
        notes, pairs = [], self._pairs
        if self.ahp and (ratio := self.ahp.priorities.consistency_ratio) > _MOST_INCONSISTENT:
            notes.append(
                f"The pairwise comparisons have a consistency ratio of {ratio:.2f}, above "
                f"{_MOST_INCONSISTENT}: they contradict each other. Review them."
            )
        notes += [
            f"weights.order has {a!r} both above and below {b!r}, so their weights are equal."
            for a, b in pairs
            if a < b and (b, a) in pairs
        ]
        return [DataWarning(note) for note in notes]

    def check(self, criteria: Sequence[str]) -> None:
        """Raise `InputError` for statements in conflict, without preparing to sample."""
        if self.central is None and (statements := self._statements(list(criteria))):
            feasible(statements, len(criteria))

    def distribution(self, criteria: Sequence[str]) -> Distribution:
        """The weights of `criteria`, in that order. Statements in conflict raise `InputError`."""
        if (central := self.central) is not None:
            mean = np.array([central[name] for name in criteria]) / max(central.values())
            return Dirichlet(mean / mean.sum(), self.confidence or np.inf)
        if statements := self._statements(list(criteria)):
            return Polytope.of(statements, len(criteria))
        return Dirichlet(np.full(len(criteria), 1 / len(criteria)), float(len(criteria)))

    def _statements(self, criteria: list[str]) -> list[Statement]:
        def ratio(of: str, to: str, low: float, high: float) -> Statement:
            limits = f"= {low:g}" if low == high else f"in [{low:g}, {high:g}]"
            text = f"{of} >= {to}" if high == np.inf else f"{of} / {to} {limits}"
            return Statement.ratio(text, len(criteria), criteria.index(of), criteria.index(to), low, high)

        statements = [ratio(more, less, 1, np.inf) for more, less in self._pairs]
        statements += [
            ratio(one.of, one.to, *(one.between or (one.equals or 0,) * 2)) for one in self.ratios or ()
        ]
        statements += [
            Statement.bounds(f"{name} in [{low:g}, {high:g}]", len(criteria), criteria.index(name), low, high)
            for name, (low, high) in (self.bounds or {}).items()
        ]
        if self.swing:
            rating, top = max((x, name) for name, x in self.swing.items() if isinstance(x, float))
            statements += [
                ratio(name, top, *np.broadcast_to(x, 2) / rating)
                for name, x in self.swing.items()
                if name != top
            ]
        return statements
