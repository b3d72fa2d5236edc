"""Trials that nothing was tuned to, through the command from cold and through Python warm."""

import json
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import jax
import tomli_w

import brjax
from benchmarks import trials
from benchmarks.timing import command, seconds

CASES: dict[str, dict[str, Any]] = {
    "60 patients": {"patients": 60, "arms": 2, "criteria": 4},
    "10 binary outcomes": {"patients": 1000, "arms": 2, "criteria": 10, "continuous": 0},
    "6 arms, 30 criteria": {"patients": 1200, "arms": 6, "criteria": 30},
    "12 continuous outcomes with gaps": {
        "patients": 1000,
        "arms": 2,
        "criteria": 16,
        "continuous": 0.75,
        "missing": 0.1,
    },
    "100,000 patients, Laplace": {"patients": 100_000, "arms": 2, "criteria": 6},
}


@jax.jit
def _within_jit(scorer: Any, x: Any) -> tuple[jax.Array, ...]:
    """What `brjax.score` gives too."""
    ranking = scorer(x)
    return ranking.rank_acceptability, ranking.utility, ranking.utility_difference_sd


def run(cases: dict[str, dict[str, Any]] = CASES) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    results = {}
    for name, shape in cases.items():
        spec, table = trials.trial(**shape)
        spec["data"] = {"path": "trial.parquet"}
        spec["model"] |= {"sampler": "laplace"} if "Laplace" in name else {}
        per_arm: dict[str, Any] = spec | {"model": {}}
        with tempfile.TemporaryDirectory() as folder:
            table.to_parquet(f"{folder}/trial.parquet")
            times: dict[str, Any] = {}
            for kind, own in (("per_arm", per_arm), ("latent_trait", spec)):
                Path(folder, "spec.toml").write_text(tomli_w.dumps(own), encoding="utf-8")
                times[f"{kind}, command"] = command(
                    folder, "assess", f"{folder}/spec.toml", "--out", f"{folder}/out"
                )
            summary = json.loads(Path(folder, "out", "summary.json").read_bytes())
            fit, new = brjax.load(f"{folder}/out/fit.nc"), table[:1000]
        scorer, x = fit.scorer(), brjax.covariates(fit, new)
        results[name] = times | {
            "min_ess": summary["diagnostics"]["min_ess"],
            "per_arm, Python": seconds(partial(brjax.assess, per_arm, table), 3),
            "rerank, Python": seconds(partial(brjax.rerank, fit, {"weights": {}}), 3),
            f"score {len(new):,}, Python": seconds(partial(brjax.score, fit, new), 3),
            f"scorer {len(new):,}, arrays": seconds(partial(scorer, x), 3),
            f"scorer {len(new):,}, within jit": seconds(partial(_within_jit, scorer, x), 3),
        }
    return results
