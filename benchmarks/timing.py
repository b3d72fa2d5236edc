"""Timing a benchmark, warm work, and whole commands."""

import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from typing import Any

import jax

from brjax.runtime import cores

_MEASURED = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def measure(name: str) -> dict[str, Any]:
    """A benchmark's results, under what they were measured on."""
    results = import_module(f"benchmarks.{name}").run()
    libraries = {name: version(name) for name in ("brjax", "jax", "numpyro", "numpy")}
    devices = {"device": jax.devices()[0].device_kind, "devices": jax.local_device_count(), "cores": cores()}
    return {"machine": devices | {"python": platform.python_version()} | libraries, **results}


def seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """The median, after one run that compiles."""

    def once() -> float:
        start = time.perf_counter()
        jax.block_until_ready(work())
        return time.perf_counter() - start

    once()
    return statistics.median(once() for _ in range(repeats))


def command(folder: str, *arguments: object) -> dict[str, float]:
    """Wall time and peak memory of `brjax` in a fresh process, whose compilation cache is in `folder`."""
    # A child's peak starts from its parent's memory, so a small process stands between.
    line = [sys.executable, "-c", _MEASURED, sys.executable, "-m", "brjax", *map(str, arguments)]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
    start = time.perf_counter()
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    taken = time.perf_counter() - start
    if done.returncode:
        raise RuntimeError(f"{arguments} failed:\n{done.stderr}")
    peak = int(done.stdout.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": taken, "peak_gb": peak / 1e9}
