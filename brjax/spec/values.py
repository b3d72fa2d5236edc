"""The spec's value functions."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from brjax.decision.values import Emax, Function, Linear, Logistic, Piecewise, Shape
from brjax.errors import InputError, listing
from brjax.schema import NotNegative, Number, Positive, Section

_KEYS = {
    "linear": ((), ()),
    "emax": (("u50",), ("u0", "rescale")),
    "logistic": (("u50", "delta"), ("u0", "rescale")),
    "piecewise": (("points",), ()),
    "function": (("name",), ("function",)),
}
"""Each shape's required and optional keys."""


class Value(Section):
    shape: Literal["linear", "emax", "logistic", "piecewise", "function"] = "linear"
    u50: Positive | None = None
    delta: Annotated[Number, Field(ge=1e-4, le=100)] | None = None
    u0: NotNegative | None = None
    rescale: Annotated[bool, Field(strict=True)] | None = None
    points: Annotated[list[tuple[Number, Number]], Field(min_length=1, max_length=50)] | None = None
    name: str | None = None
    function: Callable[[Any], Any] | None = Field(None, exclude=True)
    """Never stored: a fit holds no code."""

    @model_validator(mode="before")
    @classmethod
    def _from_function(cls, given: Any) -> Any:
        if not callable(given):
            return given
        return {"shape": "function", "function": given, "name": getattr(given, "__name__", "function")}

    @model_validator(mode="after")
    def _usable(self) -> Self:
        required, optional = _KEYS[self.shape]
        given = [key for key, value in self if value is not None and key != "shape"]
        if absent := [key for key in required if key not in given]:
            raise ValueError(f'shape = "{self.shape}" needs {listing(absent)}.')
        if strays := [key for key in given if key not in required + optional]:
            raise ValueError(f'shape = "{self.shape}" takes no {listing(strays)}.')
        if self.u0 and self.rescale is not False:
            raise ValueError("u0 drops out of a curve that spans 0 to 1. Remove it, or set rescale = false.")
        if self.shape == "logistic" and ((self.u0 or 0) >= 0.5 or (self.u50 or 0) > 1):
            raise ValueError("A logistic curve rises from worst to best only if u0 < 0.5 and u50 <= 1.")
        if self.function:
            _check_function(Function(self.function))
        return self

    def knots(self, worst: float, best: float) -> np.ndarray:
        """A piecewise function's corners as (u, value), from (0, 0) to (1, 1)."""
        given = [((x - worst) / (best - worst), value) for x, value in self.points or ()]
        knots = np.unique([(0.0, 0.0), *given, (1.0, 1.0)], axis=0)
        if knots[:, 0].min() < 0 or knots[:, 0].max() > 1:
            raise ValueError(f"value.points must lie between worst ({worst:g}) and best ({best:g}).")
        if (np.diff(knots[:, 0]) == 0).any() or (np.diff(knots[:, 1]) < 0).any():
            raise ValueError(
                f"value.points are not monotone: the value must rise from 0 at worst ({worst:g}) to 1 at "
                f"best ({best:g}), with one value for each point."
            )
        return knots

    def build(self, worst: float, best: float, *, clip: bool) -> Shape:
        u50, u0, rescale = np.float64(self.u50 or 0), np.float64(self.u0 or 0), self.rescale is not False
        match self.shape:
            case "emax":
                return Emax(np.asarray(u50), np.asarray(u0), rescale)
            case "logistic":
                return Logistic(np.asarray(u50), np.asarray(u0), rescale, np.asarray(self.delta))
            case "piecewise":
                knots, values = self.knots(worst, best).T
                return Piecewise(knots, values, clip)
            case "function" if self.function:
                return Function(self.function)
            case "function":
                raise InputError(
                    f"The value function {self.name!r} is Python code, which a spec file or a stored fit "
                    "cannot hold. Give it again, from Python, as the criterion's value in brjax.rerank."
                )
        return Linear(clip)


def _check_function(shape: Function) -> None:
    u = np.linspace(0, 1, 1001, dtype=np.float32)
    try:
        value = shape(u)
    except Exception as error:  # the caller's code may fail in any way
        raise ValueError(
            f"The value function must be a JAX function from one number to one number ({error!r:.200})."
        ) from None
    if not (np.isfinite(value).all() and value.min() > -1e-6 and value.max() < 1 + 1e-6):
        raise ValueError("The value function must give values from 0 to 1, for u from 0 (worst) to 1 (best).")
    if (fall := np.maximum.accumulate(value) - value > 1e-6).any() or value[0] == value[-1]:
        raise ValueError(
            f"The value function is not monotone: it must rise from u = 0 (worst) to u = 1 (best), and does "
            f"not near u = {u[fall.argmax()]:.2f}."
        )
