"""The kinetics in diffrax, by a solver that takes the exact step from each event to the next.

Patients have their events at different times, so the solver's clock counts steps: within step k the
modes obey du/ds = hours[k] * (infusion[k] - rate * u). All patients then share one loop.
"""

from functools import partial
from typing import Any, ClassVar

import diffrax
import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, Int, PyTree

from brjax.fviii.hazards import Hazard
from brjax.fviii.kinetics import Kinetics, Modes, advance
from brjax.fviii.timeline import Steady, Timeline


def steady_amount(rate: Array, steady: Steady) -> Array:
    """What an endless series of doses leaves in each mode, just before the next."""
    interval = jnp.where(steady.amount > 0, steady.interval, 1)
    slow = steady.duration > 0
    flow = slow * steady.amount / jnp.where(slow, steady.duration, 1)
    # An infusion longer than the interval is some that never stop, and one that does.
    endless, rest = jnp.divmod(steady.duration, interval)
    one = (~slow * steady.amount - flow * jnp.expm1(-rate * rest) / rate) * jnp.exp(-rate * (interval - rest))
    return endless * flow / rate - one / jnp.expm1(-rate * interval)


def dosed(amounts: Array, rate: Array, step: Timeline) -> Array:
    """The modes' amounts after the dose that ends a step."""
    amounts = (1 - step.reset) * amounts + step.bolus
    return amounts if step.steady is None else amounts + steady_amount(rate, step.steady)


class ExactStep(diffrax.AbstractSolver):
    """`args` are the modes' rates and a timeline; the solver's state is the step's number."""

    term_structure: ClassVar = diffrax.AbstractTerm
    interpolation_cls: ClassVar = diffrax.LocalLinearInterpolation

    def propagate(self, y: PyTree, rate: Array, step: Timeline) -> PyTree:
        return dosed(advance(y, rate, step.infusion, step.hours), rate, step)

    def init(self, terms: Any, t0: Any, t1: Any, y0: PyTree, args: Any) -> Array:
        return jnp.zeros((), jnp.int32)

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any, solver_state: Any, made_jump: Any
    ) -> Any:
        rate, timeline = args
        y1 = self.propagate(y0, rate, _step(timeline, solver_state))
        return y1, None, {"y0": y0, "y1": y1}, solver_state + 1, diffrax.RESULTS.successful

    def func(self, terms: Any, t0: Any, y0: PyTree, args: Any) -> PyTree:
        return terms.vf(t0, y0, args)


def _step(timeline: PyTree, number: Array) -> PyTree:
    return jax.tree.map(lambda x: jax.lax.dynamic_index_in_dim(x, number), timeline)


def _field(s: Any, y: PyTree, args: tuple[Array, Timeline]) -> PyTree:
    rate, timeline = args
    step = _step(timeline, jnp.asarray(s, jnp.int32))
    return jax.tree.map(lambda u: step.hours * (step.infusion - rate * u), y)


def integrate(solver: ExactStep, rate: Array, timeline: Timeline, y0: PyTree) -> PyTree:
    """The state at the start, and after every step."""
    steps = len(timeline.hours)
    zero = jnp.zeros((), jnp.float32)
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(_field),
        solver,
        zero,
        zero + steps,
        None,
        y0,
        (rate, timeline),
        stepsize_controller=_EachStep(),
        saveat=diffrax.SaveAt(t0=True, steps=True),
        adjoint=diffrax.ForwardMode(),
        max_steps=steps,
        throw=False,
    )
    return solution.ys


class _EachStep(diffrax.AbstractStepSizeController):
    """`StepTo(0, 1, 2, ...)` without its run-time checks, whose callbacks defeat the compilation cache."""

    def wrap(self, direction: Any) -> "_EachStep":
        return self

    def init(self, terms: Any, t0: Any, *_: Any) -> tuple[Any, None]:
        return t0 + 1, None

    def adapt_step_size(self, t0: Any, t1: Any, *_: Any) -> Any:
        return True, t1, t1 + 1, False, None, diffrax.RESULTS.successful


def _scan(solver: ExactStep, rate: Array, timeline: Timeline, y0: Array) -> Array:
    """`integrate` in a plain loop, for `shard_map`, which rejects diffrax's, and derivatives by the doses."""
    y0 = y0 * timeline.hours[:1]  # zero still, but sharded as the timeline is
    _, ys = jax.lax.scan(
        lambda y, step: (solver.propagate(y, rate, step),) * 2,
        y0,
        jax.tree.map(lambda x: x[:, None], timeline),
    )
    return jnp.concatenate([y0[None], ys])


def _derivatives(
    order: int, rate: Array, timeline: Timeline, at: Array | None, scan: bool = False
) -> tuple[Array, ...]:
    """The amounts, and their derivatives by their own rate up to `order`."""
    if order == 0:
        loop = _scan if scan or jax.sharding.get_abstract_mesh().manual_axes else integrate
        amounts = loop(ExactStep(), rate, timeline, jnp.zeros_like(rate))
        return (amounts if at is None else jnp.take_along_axis(amounts, at[:, None] + 1, axis=0),)
    lower = partial(_derivatives, order - 1, timeline=timeline, at=at, scan=scan)
    values, slopes = jax.jvp(lower, (rate,), (jnp.ones_like(rate),))
    return (*values, slopes[-1])


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _amounts(order: int, rate: Array, timeline: Timeline, at: Array | None) -> tuple[Array, ...]:
    return _derivatives(order, rate, timeline, at)


@partial(_amounts.defjvp, symbolic_zeros=True)
def _(order: int, primals: Any, tangents: Any) -> Any:
    """Each amount depends on one rate alone, so one forward solve gives the whole Jacobian.

    Reverse mode then needs no checkpoints.
    """
    rate, timeline, at = primals
    if all(isinstance(x, SymbolicZero) for x in jax.tree.leaves(tangents[1])):
        found = _amounts(order + 1, rate, timeline, at)
        return found[:-1], tuple(slope * tangents[0][None] for slope in found[1:])
    dense = jax.tree.map(
        lambda x, dx: jnp.zeros_like(x) if isinstance(dx, SymbolicZero) else dx, primals[:2], tangents[:2]
    )
    return jax.jvp(partial(_derivatives, order, at=at, scan=True), primals[:2], dense)


def solve_modes(
    kinetics: Kinetics, timeline: Timeline, at: Int[Array, "mark #lane"] | None = None
) -> tuple[Modes, Float[Array, "step mode lane"]]:
    """The modes, and their amounts: at the start and after every step, or after the steps `at`."""
    modes = kinetics.modes()
    lanes = max(timeline.hours.shape[1], modes.baseline.size)
    modes = jax.tree.map(lambda x: x if modes.baseline.ndim else x[..., None], modes)
    timeline = jax.tree.map(lambda x: jnp.asarray(x, modes.rate.dtype), timeline)
    return modes, _amounts(0, jnp.full((2, lanes), modes.rate, modes.rate.dtype), timeline, at)[0]


def solve(
    kinetics: Kinetics, timeline: Timeline, hazard: Hazard | None = None
) -> tuple[Float[Array, "step lane"], Float[Array, "step lane"] | None]:
    """The activity after each step and, given a hazard, the expected bleeds in each with eta_haz at 0.

    The timeline has the axes `step lane`, and the kinetics `lane`; either may have a single lane.
    """
    modes, amounts = solve_modes(kinetics, timeline)
    activity = modes.activity(amounts[1:])
    if hazard is None:
        return activity, None
    return activity, hazard.integral(modes, amounts[:-1], timeline.infusion, timeline.end, timeline.hours)
