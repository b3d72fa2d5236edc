"""A simulated trial shaped like the creatine study in the MLT-SMAA paper, whose patient data are not public.

From the paper: the size, covariates and criteria, the treatment effects and the traits' correlation
(Table 1), the weights (Table B1), how patients' own preferences are drawn, and patients A and B. All
other true parameters are invented. Positive changes are for the worse, as in the paper.
"""

import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

FOLDER = Path(__file__).parent
RHO = -0.135

# Mean and SD of each numeric covariate; slopes below are per SD, and for men against women.
_COVARIATES = {
    "age": (62, 9.5),
    "years_of_symptoms": (3.2, 2.1),
    "updrs": (26, 11),
    "bmi": (27.5, 5),
    "levodopa_dose": (380, 240),
}
_MEN = 0.65


class _Truth(NamedTuple):
    intercept: float
    treatment: float
    loading: float
    residual_sd: float | None
    slopes: tuple[float, ...]


_OUTCOMES = {
    "seadls": _Truth(8.0, 0.219, 2.835, 2.0, (0.9, 0.3, 1.0, 0.2, 0.2, 0.1)),
    "pdsi": _Truth(7.0, -0.552, 6.5, 9.0, (0.8, 0.4, 1.5, 0.6, 0.7, 0.3)),
    "ambulatory": _Truth(9.0, 0.688, 7.5, 9.0, (2.5, 0.5, 2.0, 0.5, 0.5, -0.5)),
    "sdmt": _Truth(2.0, 0.104, 4.0, 9.5, (2.2, 0.2, 0.8, 0.0, 0.2, 0.8)),
    "rankin": _Truth(-0.6, 0.066, 1.5, None, (0.5, 0.1, 0.3, 0.1, 0.1, 0.0)),
    "creatinine": _Truth(-4.6, 1.217, 0.49, None, (0.3, 0.0, -0.3, -0.2, 0.0, 0.4)),
    "weight_gain": _Truth(-3.8, 0.359, 0.8, None, (-0.2, 0.0, -0.2, -0.2, 0.1, 0.0)),
    "oedema": _Truth(-4.3, 1.165, 0.9, None, (0.3, 0.1, -0.3, -0.2, 0.2, -0.2)),
    "spasms": _Truth(-4.6, -1.414, 0.6, None, (0.0, 0.1, 0.6, 0.3, 0.1, 0.0)),
    "diarrhoea": _Truth(-2.6, 0.395, 0.7, None, (0.1, 0.0, -0.2, -0.1, 0.0, -0.1)),
}


def simulate(patients: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Any]]:
    """The trial, the two patients set aside, and the true parameters in the data's units."""
    spec = tomllib.loads((FOLDER / "spec.toml").read_text(encoding="utf-8"))
    treated = rng.permutation(patients) < round(patients * 824 / 1652)
    trial = pd.DataFrame({"id": np.arange(1, patients + 1), "arm": np.where(treated, "creatine", "placebo")})
    for name, (mean, sd) in _COVARIATES.items():
        trial[name] = rng.gamma((mean / sd) ** 2, sd**2 / mean, patients).round(1)
    male = rng.random(patients) < _MEN
    trial["sex"] = np.where(male, "male", "female")
    means, sds = np.array([*_COVARIATES.values(), (_MEN, 1)]).T
    x = np.column_stack([trial[list(_COVARIATES)], male])
    benefit, risk = rng.multivariate_normal([0, 0], [[1, RHO], [RHO, 1]], patients, method="cholesky").T
    traits = {"benefit": benefit, "risk": risk}

    truth: dict[str, Any] = {"rho": RHO, "criteria": {}}
    for name, one in _OUTCOMES.items():
        slopes = np.array(one.slopes) / sds
        intercept = one.intercept - means @ slopes
        # Both traits are higher where the patient is better off, so the loadings are negative.
        trait = traits[spec["criteria"][name]["role"]]
        eta = intercept + x @ slopes + one.treatment * treated - one.loading * trait
        trial[name] = (
            rng.normal(eta, one.residual_sd).round(2) if one.residual_sd else rng.binomial(1, expit(eta))
        )
        truth["criteria"][name] = {
            "intercept": float(intercept),
            "slopes": dict(zip([*_COVARIATES, "sex = male"], slopes.tolist(), strict=True)),
            "treatment_effect": one.treatment,
            "loading": -one.loading,
            "residual_sd": one.residual_sd,
        }

    weights = {f"weight_{name}": weight for name, weight in spec["weights"]["mean"].items()}
    trial[list(weights)] = rng.dirichlet(10 * np.array(list(weights.values())), patients)
    trial["confidence"] = rng.uniform(1, 10, patients).round(2)
    aside = {
        "id": ["A", "B"],
        "age": 73,
        "years_of_symptoms": [3.0, 3.2],
        "updrs": [44, 21],
        "bmi": [27.0, 26.5],
        "levodopa_dose": 400,
        "sex": "male",
    }
    return trial, pd.DataFrame({**aside, **weights, "confidence": 1}), truth
