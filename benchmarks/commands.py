"""Whole commands in fresh processes: wall time and peak memory, with an empty compilation cache and again."""

import shutil
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from benchmarks.timing import command

STROKE = Path(__file__).parents[1] / "tests" / "specs" / "ist.toml"


def cold_and_cached(folder: str, *arguments: object) -> dict[str, Any]:
    shutil.rmtree(f"{folder}/cache", ignore_errors=True)
    return {state: command(folder, *arguments) for state in ("cold", "cached")}


def run() -> dict[str, Any]:
    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        results["demo"] = cold_and_cached(folder, "demo", "--out", f"{folder}/demo")
    with tempfile.TemporaryDirectory() as folder:
        results["demo antidepressants"] = cold_and_cached(
            folder, "demo", "antidepressants", "--out", f"{folder}/demo"
        )
    with tempfile.TemporaryDirectory() as folder:
        results["demo creatine"] = cold_and_cached(folder, "demo", "creatine", "--out", f"{folder}/demo")
        for patients in (100, 200_000):
            command(
                folder, "simulate", "creatine", "--patients", patients, "--seed", 1, "--out", f"{folder}/new"
            )
            files = (f"{folder}/demo/fit.nc", f"{folder}/new/trial.csv", "--out", f"{folder}/scores.csv")
            results[f"score {patients:,} patients"] = cold_and_cached(folder, "score", *files)
        results["help"] = command(folder, "--help")
    data = STROKE.parent / tomllib.loads(STROKE.read_text(encoding="utf-8"))["data"]["path"]
    with tempfile.TemporaryDirectory() as folder:
        results["stroke trial"] = (
            cold_and_cached(folder, "assess", STROKE, "--out", f"{folder}/out")
            if data.exists()
            else "not measured: its data are not here"
        )
    return results
