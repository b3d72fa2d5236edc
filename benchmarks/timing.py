"""Timing warm work."""

import statistics
import time
from collections.abc import Callable

import jax


def seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """The median, after one run that compiles."""

    def once() -> float:
        start = time.perf_counter()
        jax.block_until_ready(work())
        return time.perf_counter() - start

    once()
    return statistics.median(once() for _ in range(repeats))
