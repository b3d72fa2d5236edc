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


def interval(draws: np.ndarray) -> dict[str, float]:
    draws = np.asarray(draws, float)
    lower, upper = np.quantile(draws, [0.025, 0.975])
    return {
        "mean": draws.mean(),
        "sd": draws.std(ddof=1) if draws.size > 1 else math.nan,
        "lower": lower,
        "upper": upper,
    }
