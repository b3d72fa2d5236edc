"""The chance of a bleed, averaged over the hazard's eta by adaptive Gauss-Hermite quadrature."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brjax.fviii.cohort import Exposure
from brjax.fviii.model import bleed_log_likelihood
from brjax.runtime import Held, at_least


def chance_of_bleed(
    history: Exposure, ahead: Float[Array, "*lane"], mean: Held, sd: Held, *, nodes: int
) -> tuple[Float[Array, "*lane"], Float[Array, "*lane"]]:
    """With a frailty that is N(mean, sd) a priori and `ahead` bleeds expected at a frailty of 0.

    Also the history's log-likelihood with the frailty integrated out, up to a constant.
    """
    # The posterior's mode is mean + sd^2 bleeds - w, and its precision (1 + w) / sd^2, where w + log w = y.
    upper = mean + sd**2 * history.bleeds
    y = at_least(jnp.log(sd**2 * history.cumulative_hazard) + upper, -30)
    w = jnp.log(1 + jnp.exp(-jnp.abs(y))) + at_least(y, 0)
    w *= (1 + y - jnp.log(w)) / (1 + w)  # one step of Newton's is near enough to centre the nodes
    mode, width = upper - w, sd / jnp.sqrt(1 + w)

    def log_density(frailty: Array) -> Array:
        return bleed_log_likelihood(history, frailty) - ((frailty - mean) / sd) ** 2 / 2

    peak, total, spared = log_density(mode), 0 * mode, 0 * mode
    for x, weight in zip(*np.polynomial.hermite_e.hermegauss(nodes), strict=True):
        frailty = mode + float(x) * width
        term = log_density(frailty) - peak + float(np.log(weight) + x**2 / 2)
        total, spared = total + jnp.exp(term), spared + jnp.exp(term - ahead * jnp.exp(frailty))
    return 1 - spared / total, peak + jnp.log(total * width)
