"""Run the benchmarks on whatever CPU or GPU there is, and write their figures as JSON and plots."""

import argparse
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from benchmarks.timing import measure

NAMES = (
    "kernel",
    "population",
    "scale",
    "summaries",
    "reading",
    "commands",
    "shapes",
    "fit",
    "forecast",
    "fit_pk",
    "dose",
    "calibration",
    "individual_posterior",
    "dosing_study",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument(
        "--out", type=Path, default=Path("benchmark-results"), help="the folder to write into"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark {unknown.pop()!r}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the commands need the GPU too
    for name in arguments.names or NAMES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            results = fresh.submit(measure, name).result()
        print(text := json.dumps({name: results}, indent=2, default=float), flush=True)
        (arguments.out / f"{name}.json").write_text(text + "\n", encoding="utf-8")
        if name == "kernel":
            title = "brjax {brjax}, jax {jax}: {devices} x {device}, {cores} cores".format(
                **results["machine"]
            )
            import_module("benchmarks.kernel").plot(results, title, arguments.out / "kernel.png")


if __name__ == "__main__":
    main()
