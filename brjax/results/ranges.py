"""Each criterion's worst and best value, and whether a median that is not reached matters within them."""

import numpy as np
from jaxtyping import Float

from brjax.errors import InputError, ModelWarning
from brjax.spec import Spec

_MOST_UNREACHED = 0.01
UNREACHED_REMEDY = 'Use summary = "restricted_mean" or "survival", with a horizon.'


def of(spec: Spec, name: str, sample: np.ndarray) -> list[float]:
    """As stated, or else the 2.5% and 97.5% quantiles of a sample of the predictions."""
    criterion = spec.criteria[name]
    if criterion.worst is not None and criterion.best is not None:
        return [criterion.worst, criterion.best]
    low, high = np.quantile(sample, [0.025, 0.975])
    if not low < high:
        raise InputError(
            f"Criterion {name!r} has no spread in its predictions to take a range from. Give worst and best."
        )
    return [low, high] if criterion.higher_is_better else [high, low]


def ends_within(spec: Spec, name: str, follow_up: float) -> bool:
    """Whether the partial value is the same for every median beyond the follow-up."""
    criterion = spec.criteria[name]
    ends = [x for x in (criterion.worst, criterion.best) if x is not None]
    return bool(ends) and not spec.extends(name) and max(ends) <= follow_up


def check_reached(
    spec: Spec, name: str, medians: Float[np.ndarray, " draw"], follow_up: float, whose: str
) -> list[Warning]:
    """A median beyond the follow-up is unknown. Stop if that could change the partial values."""
    if follow_up == np.inf or not (share := np.mean(medians >= follow_up * (1 - 1e-5))):
        return []
    shown = f"{share:.1%}" if share >= 0.0005 else "under 0.1%"
    problem = f"Criterion {name!r}: the median is not reached within follow-up in {shown} of {whose}"
    if share > _MOST_UNREACHED and not ends_within(spec, name, follow_up):
        raise InputError(f"{problem}. {UNREACHED_REMEDY}")
    return [
        ModelWarning(f"{problem}. Those count as the longest follow-up, so its effects are lower bounds.")
    ]
