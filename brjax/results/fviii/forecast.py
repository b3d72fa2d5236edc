"""What `forecast` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from brjax.errors import InputError, suggest
from brjax.fviii import Population, profile
from brjax.fviii.days import day_count
from brjax.results.frames import notebook_html
from brjax.results.fviii.patients import Patients
from brjax.results.fviii.study import Sketches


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
    sketches: Sketches

    @property
    def warnings(self) -> list[str]:
        return self.summary["warnings"]

    @property
    def scenarios(self) -> list[str]:
        return self.summary["scenarios"]

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.cumsum(
            [0, *np.repeat([day_count(one) for one in self.patients.records], len(self.scenarios))]
        )

    def _scenario(self, name: str | None) -> str:
        if name and name not in self.scenarios:
            raise InputError(f"The scenario {name!r} was not run. {suggest(name, self.scenarios)}")
        return name or self.scenarios[-1]

    def of(self, patient: object, scenario: str | None = None) -> pd.DataFrame:
        """One patient's rows of `forecasts`. The scenario is by default the last, the best informed."""
        first = self.patients.position(patient) * len(self.scenarios)
        k = first + self.scenarios.index(self._scenario(scenario))
        return self.forecasts.iloc[self._edges[k] : self._edges[k + 1]]

    def activity(self, patient: object, times: np.ndarray, scenario: str | None = None) -> np.ndarray:
        """A patient's activity in IU/dL at ascending times, at their last etas."""
        record = self.patients.records[self.patients.position(patient)]
        eta = self.of(patient, scenario)[[f"eta_{name}" for name in self.population.etas]].to_numpy()[-1]
        return profile(self.population.individual(record.design, eta).kinetics, record.doses, times)[0]

    def alerts(self, threshold: float, days: int, scenario: str | None = None) -> pd.DataFrame:
        """Patients whose latest `days` values of `p_bleed` are all above `threshold`."""
        rows = self.forecasts[self.forecasts["scenario"] == self._scenario(scenario)]
        chances = rows.groupby("id", sort=False, observed=True)["p_bleed"]
        found = chances.agg(days_above=lambda x: days_above(x.to_numpy(), threshold), p_bleed="last")
        return found[found["days_above"] >= days].sort_values("p_bleed", ascending=False).reset_index()

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"estimates": self.estimates, "evaluation": self.evaluation, "forecasts": self.forecasts}

    @property
    def evaluation(self) -> pd.DataFrame:
        """The summary's point estimates, for each age group, scenario and kind of forecast."""
        rows = [
            {
                "group": group,
                "scenario": scenario,
                "forecast": kind,
                "days_with_bleed": found["days_with_bleed"],
            }
            | {
                key: x["value"] if isinstance(x, dict) else x
                for key, x in one.items()
                if key != "calibration"
            }
            for group, found in self.summary["evaluation"].items()
            for scenario, kinds in found["scenarios"].items()
            for kind, one in kinds.items()
        ]
        return pd.DataFrame(rows)

    def _repr_html_(self) -> str:
        shown = {"Latest estimates": self.estimates, "Evaluation": self.evaluation}
        return notebook_html("Daily bleed forecasts", self.warnings, shown)

    def __repr__(self) -> str:
        heading = f"Forecast({len(self.patients):,} patients, scenarios {', '.join(self.scenarios)})"
        return f"{heading}\n{self.estimates}"
