"""From a fit's array axes to its spec's names."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Float

from brjax.results.fit import Fit
from brjax.results.plain import interval


def by_arm(fit: Fit, x: Iterable[Any]) -> dict[str, Any]:
    return dict(zip(fit.spec.arms, x, strict=True))


def by_later_arm(fit: Fit, x: Iterable[Any]) -> dict[str, Any]:
    """For comparisons with the first arm."""
    return dict(zip(fit.spec.arms[1:], x, strict=True))


def by_criterion(fit: Fit, x: Iterable[Any]) -> dict[str, Any]:
    """From the fit's order to the spec's."""
    found = dict(zip(fit.criteria, x, strict=True))
    return {name: found[name] for name in fit.spec.criteria}


def intervals(fit: Fit, draws: Float[np.ndarray, "criterion arm ..."]) -> dict[str, dict[str, Any]]:
    return by_criterion(fit, (by_arm(fit, map(interval, x)) for x in draws))
