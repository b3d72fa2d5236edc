"""How baseline covariates become centred columns of the design. Learnt once, from the trial."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int


@dataclass(frozen=True)
class Numeric:
    """Standardised. A missing value gets the mean, with an indicator if the trial had any."""

    name: str
    mean: float
    sd: float
    missing_share: float

    @classmethod
    def learn(cls, name: str, values: Float[np.ndarray, " patient"]) -> "Numeric":
        seen = np.sort(values[~np.isnan(values)])
        return cls(name, float(seen.mean()), float(seen.std(ddof=1)), 1 - len(seen) / len(values))

    @property
    def terms(self) -> list[str]:
        return [self.name, f"{self.name} missing"][: 1 + (self.missing_share > 0)]

    def encode(self, values: Float[np.ndarray, " patient"]) -> list[np.ndarray]:
        missing = np.isnan(values)
        standardised = np.where(missing, 0, (values - self.mean) / self.sd)
        return [standardised, missing - self.missing_share][: len(self.terms)]

    def decode(self, coded: Float[np.ndarray, "patient term"]) -> Float[np.ndarray, " patient"]:
        return np.where((coded[:, 1:] > 0).any(1), np.nan, self.mean + self.sd * coded[:, 0])

    @property
    def units(self) -> list[tuple[float, float]]:
        """Each term's centre and scale."""
        return [(self.mean, self.sd), (self.missing_share, 1.0)][: len(self.terms)]


@dataclass(frozen=True)
class Categorical:
    """Indicators of all levels but the commonest. A missing value is a level, "", if the trial had any,
    and otherwise gets the trial's mix of levels."""

    name: str
    levels: list[str]
    shares: list[float]

    @classmethod
    def learn(cls, name: str, counts: dict[str, int]) -> "Categorical":
        levels = sorted(counts, key=lambda level: (-counts[level], level))
        return cls(name, levels, [counts[level] / sum(counts.values()) for level in levels])

    @property
    def terms(self) -> list[str]:
        return [f"{self.name} = {level}" if level else f"{self.name} missing" for level in self.levels[1:]]

    def encode(self, codes: Int[np.ndarray, " patient"]) -> list[np.ndarray]:
        """`codes` are positions in `levels`, and -1 for a missing value that is no level."""
        return [np.where(codes < 0, 0, (codes == k) - self.shares[k]) for k in range(1, len(self.levels))]

    def decode(self, coded: Float[np.ndarray, "patient term"]) -> Int[np.ndarray, " patient"]:
        return (coded + self.shares[1:] > 0.99) @ np.arange(1, len(self.levels))

    @property
    def units(self) -> list[tuple[float, float]]:
        return [(share, 1.0) for share in self.shares[1:]]


Covariate = Numeric | Categorical
