"""`fit-pk` on simulated cohorts of the paper's size: its time, and its distance from the truth."""

import json
import tempfile
from pathlib import Path
from typing import Any

import brjax
from benchmarks.timing import command


def one_cohort(seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        brjax.simulate("leopold", out=folder, seed=seed)
        measured = command(
            folder, "fit-pk", f"{folder}/events.csv", "--model", "abrantes_2020", "--out", f"{folder}/fit"
        )
        summary = json.loads(Path(folder, "fit", "summary.json").read_text(encoding="utf-8"))
    # The priors are centred on the truth here; the tests recover it from a start that is far from it.
    scores = [abs(one["mean"] - one["prior"]) / one["sd"] for one in summary["parameters"].values()]
    covered = sum(one["lower"] <= one["prior"] <= one["upper"] for one in summary["parameters"].values())
    return (
        measured
        | summary["diagnostics"]
        | {"parameters": len(scores), "covered": covered, "largest_error_in_sds": max(scores)}
    )


def run() -> dict[str, Any]:
    return {f"seed {seed}": one_cohort(seed) for seed in range(2)}
