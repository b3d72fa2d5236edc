"""What `assess` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from brjax.decision.population import Choice
from brjax.results import frames
from brjax.results.fit import Fit
from brjax.results.patients import Profile


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    summary: dict[str, Any]
    """The content of summary.json."""
    fit: Fit
    choice: Choice
    """The population's draws as arrays, with the criteria in the order `fit.criteria`."""
    patients: pd.DataFrame | None
    """The content of patients.csv: one row per patient and arm. It needs a latent trait model."""
    predictions: pd.DataFrame | None
    """Each patient's posterior mean criteria under each arm."""
    profiles: list[Profile]

    @property
    def converged(self) -> bool:
        return self.fit.converged

    @property
    def warnings(self) -> list[str]:
        return self.summary["warnings"]

    @property
    def effects(self) -> pd.DataFrame:
        """The criteria under each arm, with 95% intervals."""
        return self._by_criterion_and_arm("effects")

    @property
    def differences(self) -> pd.DataFrame:
        """Each later arm's criteria less the first arm's."""
        return self._by_criterion_and_arm("differences")

    @property
    def contributions(self) -> pd.DataFrame:
        """Each criterion's part in the difference in additive utility from the first arm."""
        return self._by_criterion_and_arm("contributions")

    @property
    def utility(self) -> pd.DataFrame:
        """Draws by arms."""
        return pd.DataFrame(self.choice.utility.T, columns=self.fit.spec.arms).rename_axis("draw")

    @property
    def treatment_effects(self) -> pd.DataFrame:
        """The paper's Table 1: effects against the first arm on the link scale, given the traits."""
        return self._by_criterion_and_arm("treatment_effects")

    @property
    def rank_acceptability(self) -> pd.DataFrame:
        """Arms by ranks, for the population."""
        return frames.rank_table(self.fit.spec.arms, list(self.summary["rank_acceptability"].values()))

    def _by_criterion_and_arm(self, key: str) -> pd.DataFrame:
        if not self.summary.get(key):
            raise AttributeError(f"This model and aggregation have no {key}.")
        return frames.by_criterion_and_arm(self.summary[key])

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """All of the summary's tables, and the patients'."""
        return frames.tables(self.summary) | ({} if self.patients is None else {"patients": self.patients})

    def _repr_html_(self) -> str:
        shown = {"Rank acceptability": self.rank_acceptability, "Effects": self.effects}
        return frames.notebook_html(self.fit.spec.title, self.warnings, shown)

    def __repr__(self) -> str:
        return f"{self.fit!r}\n{self.rank_acceptability.round(3)}"
