"""The ranking kernel against patients, draws, criteria and arms, in both precisions.

Each point has its throughput, compilation time and memory, beside NumPy and the machine's arithmetic limit.
"""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

from benchmarks import numpy_smaa, trials
from benchmarks.timing import seconds
from brjax.io.cohort import Cohort
from brjax.latent.ranker import Patients
from brjax.report.figures import OKABE_ITO
from brjax.results.fit import LatentFit
from brjax.results.scorer import ranker
from brjax.runtime import in_threads, matmul, on_cpu
from brjax.workflows.ranking import batch_shape, rank_batch

PRECISIONS = ("float32", "float64")


def _sweeps() -> tuple[dict[str, int], dict[str, tuple[int, ...]]]:
    base = {"patients": 2080 if on_cpu() else 131_072, "draws": 10_000, "criteria": 10, "arms": 2}
    patients = (208, 2080, 20_800) if on_cpu() else (2048, 16_384, 131_072, 1_048_576)
    return base, {
        "patients": patients,
        "draws": (1000, 10_000, 100_000),
        "criteria": (3, 10, 30, 100),
        "arms": (2, 3, 6, 20),
    }


def operations(criteria: int, arms: int) -> float:
    """For one patient-draw, with an exponential as 12: weights, values, sums and leads, ranks."""
    pairs = arms * (arms - 1) / 2
    return criteria * (30 + 7 * arms + 2 * arms + 3 * pairs) + 9 * arms**2 + 4 * arms


def peak_operations(dtype: str) -> float:
    """A second, as a large matrix product in full precision reaches."""
    size = 2048 if on_cpu() else 8192
    with jax.enable_x64(dtype == "float64"):
        x, product = jax.device_put(np.ones((size, size), dtype)), jax.jit(matmul)
        return 2 * size**3 / seconds(lambda: product(x, x), 3) * (1 if on_cpu() else jax.local_device_count())


def measure(fit: LatentFit, cohort: Cohort, patients: int, dtype: str) -> dict[str, float]:
    """The bare kernel: one batch that is already on the device, ranked as often as `patients` take."""
    size = int(np.prod(batch_shape(patients)))
    rows, times = np.arange(size) % len(cohort), -(-patients // size)
    mean, confidence = (x if len(x) == 1 else x[rows] for x in cohort.preferences)
    batch = Patients(cohort.covariates[rows].T, mean.T, confidence)
    inputs = ranker(fit, fit.spec.draws, conditioned=False)[0], batch
    with jax.enable_x64(dtype == "float64"):
        inputs = jax.device_put(
            jax.tree.map(lambda x: np.ascontiguousarray(x, dtype).reshape(x.shape), inputs)
        )
        jax.clear_caches()
        start = time.perf_counter()
        program = rank_batch.lower(*inputs).compile()
        compiling = time.perf_counter() - start
        taken = seconds(
            lambda: list(in_threads(lambda _: jax.block_until_ready(program(*inputs)), range(times))), 3
        )
    memory: Any = program.memory_analysis()
    return {
        "million_patient_draws_per_second": times * size * fit.spec.draws / taken / 1e6,
        "compile_seconds": compiling,
        "peak_megabytes": (
            memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
        )
        / 1e6,
    }


def _point(limits: dict[str, float], patients: int, draws: int, criteria: int, arms: int) -> dict[str, Any]:
    spec, table = trials.trial(400, arms, criteria)
    fit, cohort = trials.made_up_fit(spec | {"draws": draws}, table)
    few = replace(cohort, observations=None).take(np.arange(max(4, 400_000 // draws)))
    concentrations = few.preferences.mean * few.preferences.confidence[:, None]
    plain = seconds(
        lambda: numpy_smaa.score(fit, few.covariates, concentrations, np.random.default_rng(0)), 1
    )
    return {"numpy_million_patient_draws_per_second": len(few) * draws / plain / 1e6} | {
        dtype: measure(fit, cohort, patients, dtype)
        | {"limit": limits[dtype] / operations(criteria, arms) / 1e6}
        for dtype in PRECISIONS
    }


def run() -> dict[str, Any]:
    limits, (base, sweeps) = {dtype: peak_operations(dtype) for dtype in PRECISIONS}, _sweeps()
    centre = _point(limits, **base)
    curves = {
        axis: {
            size: centre if size == base[axis] else _point(limits, **(base | {axis: size})) for size in sizes
        }
        for axis, sizes in sweeps.items()
    }
    return {"base": base, "peak_gigaflops": {dtype: x / 1e9 for dtype, x in limits.items()}, "sweeps": curves}


def plot(results: dict[str, Any], title: str, path: Path) -> None:
    figure = Figure((12, 8), layout="constrained")
    panels = figure.subplots(3, len(results["sweeps"]), sharex="col", sharey="row")
    rows = {
        "million_patient_draws_per_second": "Million patient-draws a second",
        "compile_seconds": "Compilation, seconds",
        "peak_megabytes": "Memory of one batch, MB",
    }
    for column, (axis, points) in zip(panels.T, results["sweeps"].items(), strict=True):
        sizes = list(points)
        for dtype, colour in zip(PRECISIONS, OKABE_ITO[1:], strict=False):
            for ax, key in zip(column, rows, strict=True):
                ax.loglog(
                    sizes, [one[dtype][key] for one in points.values()], "o-", color=colour, label=dtype
                )
            column[0].plot(
                sizes,
                [one[dtype]["limit"] for one in points.values()],
                ":",
                color=colour,
                label=f"{dtype} limit",
            )
        plain = [one["numpy_million_patient_draws_per_second"] for one in points.values()]
        column[0].plot(sizes, plain, "s--", color=OKABE_ITO[0], label="NumPy, one core")
        column[-1].set(xlabel=axis.title(), xticks=sizes, xticklabels=[f"{size:,}" for size in sizes])
        column[-1].set_xticks([], minor=True)
    for ax, label in zip(panels[:, 0], rows.values(), strict=True):
        ax.set_ylabel(label)
    figure.legend(
        *panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.suptitle(title)
    figure.savefig(path, dpi=90)
