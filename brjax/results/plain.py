"""Results as plain JSON types."""

import math
from typing import Any

import numpy as np


def strict(x: Any) -> Any:
    """Plain JSON types, with null for what is undefined or infinite."""
    if isinstance(x, dict):
        return {key: strict(value) for key, value in x.items()}
    if isinstance(x, np.ndarray | np.generic):
        return strict(x.tolist())
    if isinstance(x, list | tuple):
        return [strict(value) for value in x]
    return None if isinstance(x, float) and not math.isfinite(x) else x


def _quantile(scratch: np.ndarray, level: float) -> float:
    """As `np.quantile`, which is five times slower: NumPy vectorises a partition at one place only."""
    below, part = divmod(level * (len(scratch) - 1), 1)
    scratch.partition(k := int(below))
    low, high = float(scratch[k]), float(scratch[k + 1 :].min() if part else scratch[k])
    return low if low == high else low + part * (high - low)


def interval(draws: np.ndarray) -> dict[str, float]:
    """The mean, the SD and the central 95%."""
    x = np.array(draws, float).ravel()
    lower, upper = _quantile(x, 0.025), _quantile(x, 0.975)
    with np.errstate(invalid="ignore"):
        x -= (origin := lower if math.isfinite(lower) else 0)  # a constant then has an SD of exactly 0
        x -= (shift := x.mean())
    sd = math.sqrt(np.einsum("i,i", x, x) / (len(x) - 1)) if len(x) > 1 else math.nan
    return {"mean": origin + shift, "sd": sd, "lower": lower, "upper": upper}
