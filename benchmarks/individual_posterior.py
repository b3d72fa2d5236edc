"""Simulation-based calibration of one patient's posterior (Talts et al., 2018), and its coverage."""

from typing import Any

import numpy as np
from scipy.stats import chisquare

from brjax.examples import leopold
from brjax.fviii import SCENARIOS, Forecaster, draw_posterior
from brjax.io.fviii.models import read_model
from brjax.runtime import in_threads

_BINS = 10


def ranks(patients: int, seed: int = 0) -> np.ndarray:
    """The share of each patient's draws that lie below their true etas. It is uniform if all is right."""
    model, rng = read_model("abrantes_2020"), np.random.default_rng(seed)
    population, bodies = model.population(), leopold.bodies(patients, rng)
    forecaster, designs, streams = Forecaster(population), model.design(bodies), rng.spawn(patients)
    etas = np.asarray(population.prior().at(rng.normal(size=(len(model.etas), patients))))

    def rank(k: int) -> np.ndarray:
        record = leopold.record(
            population, bodies.iloc[k], designs[k], etas[:, k], model.lloq, streams[k], 183
        )
        _, (found,) = forecaster(record, [SCENARIOS["pk_bleed"]])
        draws, _ = draw_posterior(
            population, record, found.eta[:, -1], found.covariance, streams[k], draws=600
        )
        return (draws < etas[:, [k]]).mean(1)

    return np.array([rank(0), *in_threads(rank, range(1, patients))])


def run(patients: int = 2000) -> dict[str, Any]:
    return {
        name: {
            "coverage_of_95": np.mean(np.abs(x - 0.5) <= 0.475),
            "uniformity_p_value": chisquare(np.histogram(x, _BINS, (0, 1))[0]).pvalue,
        }
        for name, x in zip(read_model("abrantes_2020").etas, ranks(patients).T, strict=True)
    }
