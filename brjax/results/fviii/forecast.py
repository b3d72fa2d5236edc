"""What `forecast` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from brjax.fviii import Population, profile
from brjax.results.fviii.patients import Patients
from brjax.results.fviii.study import age_groups


def days_above(forecast: np.ndarray, threshold: float) -> int:
    """For how many days in a row, up to the last, the forecast has been above the threshold."""
    return int(np.cumprod(forecast[::-1] > threshold).sum())


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    summary: dict[str, Any]
    """The content of summary.json."""
    forecasts: pd.DataFrame
    """The content of forecasts.csv: one row per patient, scenario and day."""
    estimates: pd.DataFrame
    """The content of estimates.csv: each patient's last etas in each scenario, with Laplace SDs."""
    patients: Patients
    population: Population

    @property
    def warnings(self) -> list[str]:
        return self.summary["warnings"]

    @property
    def scenarios(self) -> list[str]:
        return self.summary["scenarios"]

    def days(self, scenario: str, group: str = "everyone") -> pd.DataFrame:
        """The rows that are evaluated: a scenario's days that were followed to their end."""
        members = np.array(self.patients.ids, object)[age_groups(self.patients.covariates["age"])[group]]
        rows = self.forecasts
        return rows[(rows["scenario"] == scenario) & rows["complete"] & rows["id"].isin(members)]

    def activity(self, patient: object, scenario: str, times: np.ndarray) -> np.ndarray:
        """A patient's activity in IU/dL at ascending times, at their last etas."""
        record = self.patients.records[self.patients.position(patient)]
        last = self.estimates.set_index(["id", "scenario"]).loc[str(patient), scenario]
        eta = last[[f"eta_{name}" for name in self.population.etas]].to_numpy(float)
        return profile(self.population.individual(record.design, eta).kinetics, record.doses, times)[0]

    def alerts(self, threshold: float, days: int, scenario: str | None = None) -> pd.DataFrame:
        """Patients whose latest `days` values of `p_bleed` are all above `threshold`.

        The scenario is by default the last, which is the best informed.
        """
        rows = self.forecasts[self.forecasts["scenario"] == (scenario or self.scenarios[-1])]
        chances = rows.groupby("id", sort=False, observed=True)["p_bleed"]
        found = chances.agg(days_above=lambda x: days_above(x.to_numpy(), threshold), p_bleed="last")
        return found[found["days_above"] >= days].sort_values("p_bleed", ascending=False).reset_index()

    def __repr__(self) -> str:
        return f"Forecast({len(self.patients):,} patients, scenarios {', '.join(self.scenarios)})\n{self.estimates}"
