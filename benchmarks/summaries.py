"""Assessments from summary data beside plain NumPy, and weights under constraints."""

import tomllib
import warnings
from functools import partial
from typing import Any

import numpy as np

import brjax
from benchmarks import numpy_mcda
from benchmarks.timing import seconds
from brjax.examples import FOLDER
from brjax.spec.weights import Weights


def _simulated(arms: int, criteria: int) -> dict[str, Any]:
    rng, names = np.random.default_rng(0), [f"arm {k}" for k in range(arms)]
    shared = {"role": "benefit", "type": "binary", "worst": 0, "best": 0.6, "prior": {"beta": [1, 1]}}
    rows = [{arm: {"events": int(rng.integers(40, 80)), "n": 200} for arm in names} for _ in range(criteria)]
    return {"arms": names, "criteria": {f"c{j}": shared | {"by_arm": row} for j, row in enumerate(rows)}}


def _assessments() -> dict[str, Any]:
    demo = tomllib.loads((FOLDER / "antidepressants.toml").read_text(encoding="utf-8"))
    names = list(demo["criteria"])
    mean = dict(zip(names, (0.5, 0.25, 0.1, 0.15), strict=True))
    cases = {
        "antidepressants": demo,
        "with Dirichlet weights": demo | {"weights": {"mean": mean, "confidence": 1}},
        "with a full order": demo | {"weights": {"order": [names]}},
        "with 10,000 draws": demo | {"draws": 10_000},
        "with 1,000 draws": demo | {"draws": 1000},
        "with 1,000,000 draws": demo | {"draws": 1_000_000},
        "6 arms, 30 criteria": _simulated(6, 30) | {"draws": 100_000},
    }
    return {
        name: {
            "seconds": seconds(partial(brjax.assess, spec), 5),
            "numpy_seconds": seconds(partial(numpy_mcda.assess, spec, everything=True), 3),
            "numpy_without_sensitivity_seconds": seconds(
                partial(numpy_mcda.assess, spec, everything=False), 3
            ),
        }
        for name, spec in cases.items()
    }


def _constrained() -> dict[str, Any]:
    """The effective size is the smallest of any weight, from the spread of the means of 500 stretches."""
    names, draws = [f"c{j}" for j in range(20)], 20_000
    ratios = [{"of": names[0], "to": name, "between": [1, 3]} for name in names[1:]]
    cases: dict[str, Any] = {
        "full order": {"order": [names]},
        "bounds": {"bounds": dict.fromkeys(names, (0.01, 0.12))},
        "ratio intervals": {"ratios": ratios},
        "thin, with an equality": {
            "order": [names[6:16]],
            "bounds": {names[5]: (0.1, 0.100001)},
            "ratios": [{"of": names[0], "to": names[1], "equals": 2}],
        },
    }
    results = {}
    for name, given in cases.items():

        def sample(given: Any = given) -> np.ndarray:
            return Weights(**given).distribution(names).sample(np.random.default_rng(0), draws)

        w = sample()
        effective = (500 * w.var(1) / w.reshape(len(w), 500, -1).mean(2).var(1, ddof=1)).min()
        results[name] = {"seconds": seconds(sample, 3), "draws": draws, "effective_draws": effective}
    return results


def run() -> dict[str, Any]:
    warnings.simplefilter("ignore", brjax.ModelWarning)
    return {"assessments": _assessments(), "constrained weights, 20 criteria": _constrained()}
