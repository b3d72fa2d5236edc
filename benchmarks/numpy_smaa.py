"""The baseline: the paper's procedure in NumPy, a loop over patients with every draw vectorised.

Each patient gets fresh traits, residual noise and Dirichlet weights. Whatever does not depend on the
patient is done once, draws lie on the last axis, and arithmetic is in single precision like brjax's.
"""

import numpy as np
import pandas as pd

from brjax.outcomes import Continuous
from brjax.results.fit import LatentFit


def score(
    fit: LatentFit, covariates: np.ndarray, concentrations: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """The columns of patients.csv for continuous and binary criteria, and clipping."""
    model, draws, single = fit.model, fit.spec.draws, np.float32
    parameters = fit.parameters.spread_over(draws)
    # Continuous criteria first, so that each kind is one slice.
    gaussian = np.array([isinstance(model.outcomes[name], Continuous) for name in model.criteria])
    order, split = np.argsort(~gaussian, kind="stable"), gaussian.sum()

    def last(x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(x[:, order].T, single)

    by_arm, common = model.structure.by_arm(parameters)
    intercepts, slopes = last(by_arm), last(common[:, :, 0]).reshape(covariates.shape[1], -1)
    loadings, trait = last(np.sum(parameters.loadings, -1)), model.structure.traits[order]
    residual_sd = np.concatenate(
        [np.empty((0, draws)), *(x[..., 0].T for x in parameters.extras if x.size)]
    ).astype(single)
    worst, best = model.on_standard_scale(fit.ranges)[:, order, None].astype(single)
    rho = np.asarray(parameters.rho, single)
    apart = np.sqrt(1 - rho**2)

    rows: list[tuple[float, ...]] = []
    for x, concentration in zip(covariates.astype(single), concentrations[:, order], strict=True):
        traits = rng.standard_normal((2, draws), single)
        traits[1] = rho * traits[0] + apart * traits[1]
        values = intercepts + ((x @ slopes).reshape(-1, draws) + loadings * traits[trait])
        values[:, :split] += residual_sd * rng.standard_normal((len(values), split, draws), single)
        values[:, split:] = 1 / (1 + np.exp(-values[:, split:]))
        values -= worst
        values /= best - worst
        np.clip(values, 0, 1, out=values)
        weights = rng.dirichlet(concentration, draws).T
        utility = np.einsum("acd,cd->ad", values, weights.astype(single))
        lead, place = utility - utility[0], (utility[:, None] > utility[None]).sum(0, np.uint8)
        ranks = [np.count_nonzero(place == rank, axis=1) / draws for rank in range(len(place))]
        rows += zip(utility.mean(1), lead.mean(1), lead.std(1), *ranks, strict=True)
    columns = [f"rank_{rank + 1}" for rank in range(len(fit.spec.arms))]
    return pd.DataFrame(rows, columns=["utility", "utility_difference", "utility_difference_sd", *columns])
