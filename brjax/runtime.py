"""How compiled work is laid out and run: compiler options, fusion boundaries, threads, progress."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from threading import Event
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Int

T = TypeVar("T")
R = TypeVar("R")

Held: TypeAlias = Array | np.ndarray
"""An array in a structure: NumPy's on the host, JAX's inside a compiled program."""

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the work done and the total."""


def silent(stage: str, done: int, total: int) -> None:
    """The default `Progress`."""


# Chains and tiles of patients already fill the cores, one thread each. Letting XLA split every
# cache-sized operation as well halves the speed. Programs compiled so cannot be nested in another jit.
_SINGLE_CORE = {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
single_core_jit = partial(jax.jit, compiler_options=_SINGLE_CORE)

# For programs that take longer to compile than to run. jax 0.10, the last for Python 3.11, still has XLA's
# older emitter, which needs half the time but leaves some loops scalar.
_OLDER_EMITTER = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
brief_jit = partial(jax.jit, compiler_options=_SINGLE_CORE | _OLDER_EMITTER)


def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    """In full precision: NVIDIA GPUs otherwise round float32 operands to 10 bits.

    A CPU always has it, and asking for it there keeps jax 0.12 from vectorising a sum along a row.
    """
    plain, full = (partial(jnp.matmul, precision=precision) for precision in ("default", "highest"))
    return lax.platform_dependent(a, b, cpu=plain, default=full)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def tile_cells() -> int:
    """How many (draw, weight, patient) cells fill a CPU core's cache, or keep a GPU busy."""
    return 5200 if on_cpu() else 2**23


def zeros_like(shape: Any) -> Array:
    """Zeros of the type that `eval_shape` gave, which inside `shard_map` says what devices it varies over."""
    varying = getattr(getattr(shape, "manual_axis_type", None), "varying", None) or getattr(
        shape, "vma", None
    )
    zeros = jnp.zeros(shape.shape, shape.dtype)
    return lax.pcast(zeros, tuple(varying), to="varying") if varying else zeros


def materialise(compute: Callable[[], T], index: Int[Array, ""]) -> T:
    """`compute()`, stored in memory instead of being fused into the loops that use it.

    XLA's CPU compiler repeats a cheap expression in each consumer, leaves a loop scalar when an indexed
    load is fused into it, and drops `optimization_barrier` before it fuses. It cannot fuse across a
    branch, so the work goes into one that is always taken: `index` is any non-negative loop counter.
    """
    if not on_cpu():
        return compute()
    traced_once = jax.jit(compute)
    shapes = traced_once.eval_shape()
    return lax.cond(index >= 0, traced_once, lambda: jax.tree.map(zeros_like, shapes))


def namespace(*arrays: Any) -> Any:
    """NumPy for arrays on the host, where each JAX operation would cost a compilation; otherwise JAX."""
    return jnp if any(isinstance(x, jax.Array) for x in jax.tree.leaves(arrays)) else np


def at_least(x: Any, floor: ArrayLike) -> Array:
    """`jnp.maximum` for a floor that is never NaN: one vector instruction instead of four."""
    return namespace(x, floor).where(x < floor, floor, x)


def at_most(x: Any, ceiling: ArrayLike) -> Array:
    return namespace(x, ceiling).where(x > ceiling, ceiling, x)


def to_numpy(tree: T) -> T:
    return jax.tree.map(np.asarray, tree)


def to_float32(tree: T) -> T:
    """The floating-point leaves in single precision, on the device."""

    def convert(leaf: Any) -> np.ndarray:
        leaf = np.asarray(leaf)
        return leaf.astype(np.float32) if leaf.dtype.kind == "f" else leaf

    return jax.device_put(jax.tree.map(convert, tree))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(work: Callable[[T], R], items: Iterable[T], *, stop: Event | None = None) -> Iterator[R]:
    """`map` over the cores, in order, with only a few results held at a time.

    Compiled JAX programs release the interpreter lock. Each thread takes the caller's precision. `stop`
    is set on the way out, so that long work can notice an error or an interrupt.
    """
    x64 = bool(jax.enable_x64.value)

    def run(item: T) -> R:
        with jax.enable_x64(x64):
            return work(item)

    workers = cores() if on_cpu() else 2
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(run, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if stop:
            stop.set()
        pool.shutdown(cancel_futures=True)
