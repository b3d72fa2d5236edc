"""The Laplace approximation as a posterior, checked and corrected by importance sampling."""

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from brjax.inference.density import Density
from brjax.inference.diagnostics import MIN_ESS, Diagnostics
from brjax.inference.mode import Gaussian
from brjax.inference.nuts import Posterior, Settings, returned
from brjax.runtime import Progress, in_threads

MAX_PARETO_K = 0.7
"""Beyond it importance weights cannot be trusted (Vehtari and others, 2024)."""


def pareto_k(log_weights: Float[np.ndarray, " draw"]) -> float:
    """The shape of a generalised Pareto distribution fitted to the largest weights."""
    from scipy.stats import genpareto  # slow to import

    tail = np.sort(log_weights)[-int(min(len(log_weights) / 5, 3 * np.sqrt(len(log_weights)))) - 1 :]
    excess = np.exp(tail[1:] - tail[-1]) - np.exp(tail[0] - tail[-1])
    return float(genpareto.fit(excess / excess.mean(), 0.3, floc=0)[0]) if excess.any() else 0.0


def _failures(k: float, effective: float) -> list[str]:
    checks = {
        f"the importance weights' Pareto k is {k:.2f}, above {MAX_PARETO_K}": not k <= MAX_PARETO_K,
        f"the importance sample is worth {effective:.0f} draws, below {MIN_ESS}": not effective >= MIN_ESS,
    }
    return [text for text, failed in checks.items() if failed]


def approximate(
    density: Density, shape: Gaussian, rng: np.random.Generator, settings: Settings, progress: Progress
) -> tuple[Posterior, float, list[str]]:
    """Draws of `shape`, resampled if their weights allow it; the weights' Pareto k; and any failures.

    Proposals are added until they are worth enough effective draws, or up to `settings.max_samples`.
    """
    size, most = settings.chains * settings.samples, settings.chains * settings.max_samples
    z, energies = np.empty((0, density.size)), []
    density.potential(shape.centre)  # traced before the threads start: NumPyro's handlers are not thread-safe
    while True:
        z = np.concatenate([z, rng.standard_normal((size, density.size))])
        for energy in in_threads(density.potential, shape.at(z[-size:])):
            energies.append(energy)
            progress("Checking the approximation", len(energies), len(z))
        log_weights = np.nan_to_num((z**2).sum(1) / 2 - energies, nan=-np.inf, neginf=-np.inf)
        weights, k = softmax(log_weights), pareto_k(log_weights)
        effective = float(1 / (weights @ weights))
        failures = _failures(k, effective)
        # More proposals cannot make up for too few effective ones among the first.
        hopeless = effective / len(z) * most < MIN_ESS / 2
        if not failures or hopeless or len(z) >= most:
            break
    # In order, so that a proposal's repeats lie together and the Monte Carlo error sees them.
    resampled = np.searchsorted(weights.cumsum()[:-1], (np.arange(size) + rng.random()) / size)
    chosen = (np.arange(size) if failures else resampled).reshape(settings.chains, -1)
    statistics = {"lp": -np.array(energies)[chosen]}
    diagnostics = Diagnostics(np.nan, effective, 0, size)
    return Posterior(returned(density, shape.at(z[chosen])), statistics, diagnostics, shape), k, failures
