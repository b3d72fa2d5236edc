"""Convergence checks, after Vehtari et al. (2021): rank-normalised split R-hat and bulk effective size."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.special import ndtri

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_DIVERGENT_SHARE = 0.001


@dataclass(frozen=True)
class Diagnostics:
    max_rhat: float
    min_ess: float
    divergences: int
    draws: int

    @property
    def divergent(self) -> bool:
        return self.divergences > MAX_DIVERGENT_SHARE * self.draws

    @property
    def shortfall(self) -> float:
        """By what factor chains that mix would have to grow to converge."""
        return max((self.max_rhat - 1) / (MAX_RHAT - 1), MIN_ESS / max(self.min_ess, 1))

    @property
    def failures(self) -> list[str]:
        checks = {
            f"R-hat is {self.max_rhat:.3f}, above {MAX_RHAT}": not self.max_rhat <= MAX_RHAT,
            f"the effective sample size is {self.min_ess:.0f}, below {MIN_ESS}": not self.min_ess >= MIN_ESS,
            f"{self.divergences} of {self.draws:,} draws diverged": self.divergent,
        }
        return [text for text, failed in checks.items() if failed]


def _normal_scores(x: Float[np.ndarray, "chain draw quantity"]) -> np.ndarray:
    flat = x.reshape(-1, x.shape[-1]).T
    ranks = np.empty(flat.shape)
    for values, out in zip(flat, ranks, strict=True):
        _, position, ties = np.unique(values, return_inverse=True, return_counts=True)
        out[:] = (ties.cumsum() - (ties - 1) / 2)[position]
    return ndtri((ranks - 3 / 8) / (flat.shape[1] + 1 / 4)).T.reshape(x.shape)


def rhat_and_ess(x: Float[np.ndarray, "chain draw quantity"]) -> tuple[np.ndarray, np.ndarray]:
    """For each quantity, the larger of the bulk and folded R-hat, and the bulk effective sample size."""
    half = x.shape[1] // 2
    split = np.concatenate([x[:, :half], x[:, -half:]])
    bulk, folded = _normal_scores(split), _normal_scores(np.abs(split - np.median(split, axis=(0, 1))))
    with np.errstate(divide="ignore", invalid="ignore"):
        ess = effective_sample_size(bulk)
        rhat = np.maximum(gelman_rubin(bulk), gelman_rubin(folded))
    # Antithetic chains can make the estimated autocorrelation time zero or negative: cap it as Stan does.
    most = split[..., 0].size * np.log10(split[..., 0].size)
    return rhat, np.where((ess < 0) | (ess > most), most, ess)


def diagnose(
    x: Float[np.ndarray, "chain draw quantity"], diverging: Bool[np.ndarray, "chain draw"]
) -> Diagnostics:
    """The worst over all quantities that vary. Chains that never moved have no effective draws."""
    varies = np.ptp(x, axis=(0, 1)) != 0
    rhat, ess = rhat_and_ess(x[..., varies]) if varies.any() else (np.full(1, np.inf), np.zeros(1))
    return Diagnostics(
        max_rhat=float(np.nan_to_num(rhat, nan=np.inf, posinf=np.inf).max()),
        min_ess=float(np.nan_to_num(ess).min()),
        divergences=int(diverging.sum()),
        draws=diverging.size,
    )
