"""Simulated trials for the tests, and the way to the real ones."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import brjax
from brjax.examples import FOLDER
from brjax.io.adam import Study
from brjax.io.cohort import read_trial
from brjax.io.specs import read_spec
from brjax.io.tables import Table

TESTS = Path(__file__).parent
SHARED = TESTS.parents[1] / "shared"
CDISC = FOLDER / "cdisc"
RELEASED = TESTS / "stored" / "latent_trait_1.nc"
"""A fit of `mixed_spec`, with short chains and 400 draws."""
ARMS = ["control", "low", "high"]

# On the link scale, for the high arm at the mean age; the low arm has half of each.
EFFECTS = {"score": 4.0, "grade": 0.8, "survival": -0.6, "rash": 0.9, "attacks": 0.4, "marker": 0.3}


def shared(path):
    if not (SHARED / path).exists():
        pytest.skip(f"needs ../shared/{path}, which is not part of the repository")
    return SHARED / path


def reference(name):
    return json.loads((TESTS / "reference" / name).read_text())


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (TESTS.parent / "docs" / page).read_text(), re.DOTALL)


def mixed_trial(patients=450, seed=0):
    rng = np.random.default_rng(seed)
    arm = rng.permutation(patients) % 3
    age, site = (
        rng.normal(60, 10, patients),
        rng.choice(["north", "south", "west"], patients, p=[0.5, 0.3, 0.2]),
    )
    good, safe = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], patients).T
    old, dose = (age - 60) / 10, arm / 2
    eta = {name: effect * dose for name, effect in EFFECTS.items()}
    time = 30 * rng.weibull(1.3, patients) * np.exp(-(eta["survival"] + 0.4 * old - 0.7 * good) / 1.3)
    censor, years = rng.uniform(20, 60, patients), rng.uniform(0.5, 2, patients)
    trial = pd.DataFrame(
        {
            "id": [f"{i:04d}" for i in range(patients)],
            "arm": np.array(ARMS)[arm],
            "age": age,
            "site": site,
            "score": rng.normal(50 + eta["score"] - 2 * old + 3 * dose * old + 5 * good, 6),
            "grade": np.digitize(rng.logistic(eta["grade"] + good + 0.5 * (site == "south")), [-1, 0.5, 2])
            + 1.0,
            "months": np.minimum(time, censor),
            "died": (time <= censor).astype(int),
            "rash": rng.binomial(1, expit(-1.5 + eta["rash"] + 0.3 * old - safe)).astype(float),
            "attacks": rng.poisson(
                years * rng.gamma(4, 0.25, patients) * np.exp(0.5 + eta["attacks"] - 0.5 * safe)
            ),
            "years": years,
            "marker": rng.normal(2 + eta["marker"] - 0.6 * safe, 0.7),
        }
    )
    for column in ("age", "site", "score", "grade", "rash", "marker"):
        trial.loc[rng.random(patients) < 0.06, column] = None
    return trial


def mixed_spec(only=None, **model):
    criteria = {
        "score": {"role": "benefit", "type": "continuous", "column": "score", "worst": 40, "best": 65},
        "grade": {
            "role": "benefit",
            "type": "ordinal",
            "column": "grade",
            "levels": [1, 2, 3, 4],
            "better": "higher",
        },
        "survival": {
            "role": "benefit",
            "type": "time_to_event",
            "time": "months",
            "event": "died",
            "summary": "restricted_mean",
            "horizon": 36,
            "worst": 10,
            "best": 36,
        },
        "rash": {"role": "risk", "type": "binary", "column": "rash", "worst": 0.6, "best": 0},
        "attacks": {
            "role": "risk",
            "type": "count",
            "column": "attacks",
            "exposure": "years",
            "worst": 5,
            "best": 0,
        },
        "marker": {"role": "risk", "type": "continuous", "column": "marker", "better": "lower"},
    }
    criteria = {name: criteria[name] for name in only or criteria}
    weights = {"score": 3, "grade": 2, "survival": 4, "rash": 2, "attacks": 3, "marker": 2}
    return {
        "title": "Simulated",
        "arms": ARMS,
        "model": {
            "kind": "latent_trait",
            "covariates": ["age", "site"],
            "effect_modifiers": ["age"],
            **model,
        },
        "criteria": criteria,
        "weights": {"mean": {name: weights[name] for name in criteria}, "confidence": 8},
    }


def prepared(spec, table):
    """The model and the trial's arrays, without fitting."""
    return read_trial(Table(table), brjax.Spec(**spec), [])


def cdisc_table():
    """The demo's patient table, with the columns that its spec derives."""
    return Study(read_spec(CDISC / "spec.toml")[0], None, CDISC).trial([]).frame.reset_index(drop=True)
