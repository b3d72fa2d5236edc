"""Two-compartment kinetics, as two modes that each decay at their own rate."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from brjax.runtime import Held, namespace

PARAMETERS = ("cl", "v1", "q", "v2", "f", "baseline")


class Kinetics(eqx.Module):
    """Clearances in dL/h, volumes in dL, and the endogenous `baseline` in IU/dL. `f` scales every dose.

    With `q = 0` there is one compartment. Fields are numbers, or arrays that broadcast together.
    """

    cl: Any
    v1: Any
    q: Any = 0.0
    v2: Any = 1.0
    f: Any = 1.0
    baseline: Any = 0.0

    def spectrum(self) -> tuple[Any, Any, Any]:
        """The fast and slow rates per hour, and the share of a bolus that decays at the fast one.

        The share lies in 0..1 however close the rates are, so equal eigenvalues need no special case.
        """
        k10, k12, k21 = self.cl / self.v1, self.q / self.v1, self.q / self.v2
        lead = k10 + k12 - k21
        spread = namespace(lead).sqrt(lead**2 + 4 * k12 * k21 + 1e-24)
        fast = (k10 + k12 + k21 + spread) / 2
        # With one compartment the slow mode is empty, and any positive rate serves.
        return fast, k10 * k21 / fast + (self.q == 0) * fast, (1 + lead / spread) / 2

    def modes(self) -> "Modes":
        fast, slow, share, scale, baseline = jnp.broadcast_arrays(
            *self.spectrum(), self.f / self.v1, self.baseline
        )
        return Modes(jnp.stack([fast, slow]), jnp.stack([share * scale, (1 - share) * scale]), baseline)


class Modes(eqx.Module):
    """Each mode holds an amount u in IU, with du/dt = infusion - rate * u, and gains every bolus whole."""

    rate: Float[Array, "mode lane"]
    weight: Float[Array, "mode lane"]
    baseline: Float[Array, " lane"]

    def from_doses(self, amounts: Float[Array, "step mode lane"]) -> Float[Array, "step lane"]:
        return self.weight[None, 0] * amounts[:, 0] + self.weight[None, 1] * amounts[:, 1]

    def activity(self, amounts: Float[Array, "step mode lane"]) -> Float[Array, "step lane"]:
        """In IU/dL."""
        return self.from_doses(amounts) + self.baseline[None]


def advance(amount: Array, rate: Array, infusion: Held, hours: Held) -> Array:
    """A mode's amount after `hours` of a constant infusion in IU/h."""
    plateau = infusion * (1 / rate)
    return plateau + (amount - plateau) * jnp.exp(-rate * hours)
