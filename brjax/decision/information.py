"""The expected value of perfect information, in units of utility: what is worth learning next."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float


class Worth(NamedTuple):
    value: float
    """The mean gain from choosing after learning, over choosing the best arm now."""
    chance_of_change: float


def worth(expected: Float[np.ndarray, "arm draw"]) -> Worth:
    """`expected` is each arm's expected utility, from any common origin, given what a draw reveals."""
    if not np.isfinite(expected).all():
        return Worth(np.nan, np.nan)
    gain = expected.max(0) - expected[expected.mean(1).argmax()]
    return Worth(float(gain.mean()), np.count_nonzero(gain > 1e-12) / len(gain))


def partial_worth(
    difference: Float[np.ndarray, "arm draw"], learnt: Float[np.ndarray, "quantity draw"], *, curved: bool
) -> Worth:
    """The worth of learning some quantities alone, by regressing the utility differences on them.

    A linear regression is the exact conditional mean for additive utility and independent criteria, and
    for jointly normal ones. `curved` adds squares and cubes.
    """
    if not np.isfinite(difference).all():
        return Worth(np.nan, np.nan)
    means, terms = difference.mean(1, keepdims=True), learnt - learnt.mean(1, keepdims=True)
    if curved:
        terms = np.concatenate([terms, terms**2, terms**3])
        terms -= terms.mean(1, keepdims=True)
    # einsum, since the threads of BLAS would spin on after each small product and take a core.
    gram, cross = (np.einsum("id,jd->ij", terms, x) for x in (terms, difference))
    spread = np.sqrt(gram.diagonal())
    inverse = np.divide(1, spread, where=spread > 1e-10 * np.sqrt(terms.shape[1]), out=0 * spread)[:, None]
    slopes = np.linalg.lstsq(inverse * gram * inverse.T, inverse * cross, rcond=1e-10)[0]
    return worth(means + np.einsum("ia,id->ad", inverse * slopes, terms))
