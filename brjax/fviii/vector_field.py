"""The compartments' plain vector field under a standard solver: the cross-check, and nonlinear models."""

from collections.abc import Callable

import diffrax
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from brjax.fviii.hazards import Hazard
from brjax.fviii.kinetics import Kinetics
from brjax.fviii.timeline import Timeline

Field = Callable[[Kinetics, Float[Array, " 2"]], Float[Array, " 2"]]
"""From the IU in the central and peripheral compartments to their change per hour, without any dose."""


def two_compartments(kinetics: Kinetics, amounts: Float[Array, " 2"]) -> Float[Array, " 2"]:
    exchange = kinetics.q * (amounts[0] / kinetics.v1 - amounts[1] / kinetics.v2)
    return jnp.stack([-kinetics.cl * amounts[0] / kinetics.v1 - exchange, exchange])


def solve_numerically(
    kinetics: Kinetics,
    timeline: Timeline,
    hazard: Hazard | None = None,
    *,
    field: Field = two_compartments,
    tolerance: float = 1e-8,
) -> tuple[Float[Array, " step"], Float[Array, " step"]]:
    """As `solve`, for one patient, by Tsit5. It restarts at every event, so it misses no short infusion.

    A failed step gives NaN. Steady-state doses need linear kinetics, and so `solve`.
    """
    if timeline.steady is not None:
        raise ValueError("solve_numerically takes no steady-state doses. List the earlier doses instead.")

    def activity(y: Array) -> Array:
        return y[0] / kinetics.v1 + kinetics.baseline

    def change(share: Array, y: Array, step: Timeline) -> Array:
        time = step.end - (1 - share) * step.hours
        flow = field(kinetics, y[:2]).at[0].add(kinetics.f * step.infusion)
        return jnp.append(flow, hazard(time, activity(y)) if hazard else 0) * step.hours

    def take_step(y: Array, step: Timeline) -> tuple[Array, tuple[Array, Array]]:
        controller = diffrax.PIDController(rtol=tolerance, atol=tolerance * 1e-3)
        term = diffrax.ODETerm(change)  # type: ignore[arg-type]
        solution = diffrax.diffeqsolve(
            term, diffrax.Tsit5(), 0, 1, 0.1, y, step, stepsize_controller=controller, throw=False
        )
        y = jnp.where(solution.result == diffrax.RESULTS.successful, solution.ys[0], jnp.nan)
        after = ((1 - step.reset) * y).at[0].add(kinetics.f * step.bolus).at[2].set(0)
        return after, (activity(after), y[2])

    return jax.lax.scan(take_step, jnp.zeros(3), timeline)[1]
