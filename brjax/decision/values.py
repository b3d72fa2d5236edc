"""Value functions: from a criterion's own scale to partial values, where 0 is worst and 1 is best."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from brjax.runtime import Held, at_least, at_most


class Linear(eqx.Module):
    """(x - worst) / (best - worst), which serves both directions, for criteria on the leading axis."""

    worst: Float[Held, " criterion"]
    best: Float[Held, " criterion"]
    clip: bool = eqx.field(static=True)

    def __call__(self, x: Float[Array, "criterion ..."]) -> Float[Array, "criterion ..."]:
        shape = (-1,) + (1,) * (jnp.ndim(x) - 1)
        value = (x - self.worst.reshape(shape)) * (1 / (self.best - self.worst)).reshape(shape)
        return at_most(at_least(value, 0), 1) if self.clip else value
