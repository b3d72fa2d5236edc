"""What `assess` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from brjax.results.fit import Fit
from brjax.results.patients import Profile


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    summary: dict[str, Any]
    """The content of summary.json."""
    patients: pd.DataFrame
    """The content of patients.csv: one row per patient and arm."""
    predictions: pd.DataFrame
    """Each patient's posterior mean criteria under each arm."""
    profiles: list[Profile]
    fit: Fit

    @property
    def converged(self) -> bool:
        return self.fit.converged

    @property
    def warnings(self) -> list[str]:
        return self.summary["warnings"]

    @property
    def effects(self) -> pd.DataFrame:
        """The criteria under each arm, averaged over the trial's patients, with 95% intervals."""
        return self._by_criterion_and_arm("effects")

    @property
    def treatment_effects(self) -> pd.DataFrame:
        """The paper's Table 1: effects against the first arm on the link scale, given the traits."""
        return self._by_criterion_and_arm("treatment_effects")

    @property
    def rank_acceptability(self) -> pd.DataFrame:
        """Arms by ranks, for the population."""
        return rank_table(self.fit.spec.arms, list(self.summary["rank_acceptability"].values()))

    def _by_criterion_and_arm(self, key: str) -> pd.DataFrame:
        rows = {(name, arm): one for name, arms in self.summary[key].items() for arm, one in arms.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["criterion", "arm"])

    def __repr__(self) -> str:
        return f"{self.fit!r}\n{self.rank_acceptability.round(3)}"


def rank_table(arms: list[str], shares: Any) -> pd.DataFrame:
    return pd.DataFrame(
        shares, pd.Index(arms, name="arm"), [f"rank_{r + 1}" for r in range(len(arms))], dtype=float
    )
