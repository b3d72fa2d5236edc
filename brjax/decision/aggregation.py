"""How one arm's partial values and one weight vector give a utility.

Each works on lists of criteria, whose entries may be NumPy or JAX arrays of any shape that broadcasts.
Weights are relative. A lead is never a difference of totals, which would round a small real lead to a tie.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any, ClassVar

import jax

from brjax.errors import InputError, suggest
from brjax.runtime import at_least, at_most, namespace

Criteria = Sequence[Any]


def _total(terms: Any) -> Any:
    return reduce(add, terms)


class Aggregation(ABC):
    """A pytree with no leaves. It is no Equinox module, whose method calls would cost more than the sums."""

    description: ClassVar[str]

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_static(cls)

    def scale(self, value: Any) -> Any:
        """A partial value as `utility` and `lead` take it."""
        return value

    @abstractmethod
    def utility(self, values: Criteria, weights: Criteria) -> Any: ...

    @abstractmethod
    def lead(self, values: Criteria, others: Criteria, weights: Criteria) -> Any:
        """The utility of `values` less that of `others`."""


class Additive(Aggregation):
    """sum(w u)."""

    description: ClassVar[str] = "additive utility"

    def utility(self, values: Criteria, weights: Criteria) -> Any:
        return _total(w * u for w, u in zip(weights, values, strict=True)) / _total(weights)

    def lead(self, values: Criteria, others: Criteria, weights: Criteria) -> Any:
        return self.utility([u - v for u, v in zip(values, others, strict=True)], weights)


class _OnLogarithms(Aggregation):
    def scale(self, value: Any) -> Any:
        """The logarithm of the value held within 0 and 1."""
        xp, none = namespace(value), value <= 0
        return xp.where(none, -xp.inf, xp.log(xp.where(none, 1, at_most(value, 1))))

    def _powers(self, logs: Criteria, weights: Criteria) -> tuple[list[Any], list[Any], Any]:
        """The shares, the logarithms with zeros made harmless, and where a zero has any weight."""
        xp, total = namespace(logs, weights), _total(weights)
        zeros = [(log == -xp.inf) & (w > 0) for log, w in zip(logs, weights, strict=True)]
        finite = [xp.where(log == -xp.inf, 0, log) for log in logs]
        return [w / total for w in weights], finite, reduce(xp.logical_or, zeros)


class Product(_OnLogarithms):
    """prod(u ** w): an arm that is worthless on one criterion is worthless."""

    description: ClassVar[str] = "product utility"

    def utility(self, values: Criteria, weights: Criteria) -> Any:
        xp, (_, logs, zero) = namespace(values, weights), self._powers(values, weights)
        return xp.where(zero, 0, xp.exp(ADDITIVE.utility(logs, weights)))

    def lead(self, values: Criteria, others: Criteria, weights: Criteria) -> Any:
        xp = namespace(values, weights)
        (_, logs, zero), (_, other_logs, other_zero) = (self._powers(x, weights) for x in (values, others))
        own, other = self.utility(values, weights), self.utility(others, weights)
        ratio = at_most(ADDITIVE.lead(logs, other_logs, weights), 80)
        return xp.where(zero | other_zero, own - other, other * xp.expm1(ratio))


class ScaleLoss(_OnLogarithms):
    """The Scale Loss Score, sum(u ** -w), negated so that higher is better. It is infinite at u = 0."""

    description: ClassVar[str] = "the Scale Loss Score"

    def utility(self, values: Criteria, weights: Criteria) -> Any:
        xp, (shares, logs, zero) = namespace(values, weights), self._powers(values, weights)
        return xp.where(zero, -xp.inf, -_total(xp.exp(-w * log) for w, log in zip(shares, logs, strict=True)))

    def lead(self, values: Criteria, others: Criteria, weights: Criteria) -> Any:
        """NaN, which is a tie, where both losses are infinite."""
        xp = namespace(values, weights)
        (shares, logs, zero), (_, other_logs, other_zero) = (
            self._powers(x, weights) for x in (values, others)
        )
        finite = -_total(
            xp.exp(-w * v) * xp.expm1(at_least(w * (v - u), -80))
            for w, u, v in zip(shares, logs, other_logs, strict=True)
        )
        return xp.where(zero, xp.where(other_zero, xp.nan, -xp.inf), xp.where(other_zero, xp.inf, finite))


ADDITIVE = Additive()
AGGREGATIONS: dict[str, Aggregation] = {"additive": ADDITIVE, "product": Product(), "scale_loss": ScaleLoss()}


def named(name: str) -> Aggregation:
    if name not in AGGREGATIONS:
        raise InputError(f"There is no aggregation {name!r}. {suggest(name, AGGREGATIONS)}")
    return AGGREGATIONS[name]
