"""What `dose` returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from brjax.errors import InputError, suggest
from brjax.results.frames import notebook_html

_BRIEF = ["id", "regimen", "iu_per_year", "bleeds_per_year", "trough"]


class Advice(NamedTuple):
    """One patient's part of a `Dosing`."""

    id: str
    summary: dict[str, Any]
    regimens: pd.DataFrame
    """The current regimen is the first."""
    week: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Dosing:
    summary: dict[str, Any]
    """The content of summary.json."""
    advice: dict[str, Advice]
    general_warnings: list[str]
    """Those that name no patient, and so may stand on anyone's page."""

    @property
    def regimens(self) -> pd.DataFrame:
        """The content of regimens.csv: one row per patient and regimen."""
        return pd.concat([one.regimens for one in self.advice.values()], ignore_index=True)

    @property
    def week(self) -> pd.DataFrame:
        """The content of week.csv: activity and risk by hour, on the current and the recommended regimen."""
        return pd.concat([one.week for one in self.advice.values()], ignore_index=True)

    @property
    def recommended(self) -> pd.DataFrame:
        return self.regimens.query("recommended").reset_index(drop=True)

    @property
    def warnings(self) -> list[str]:
        return self.summary["warnings"]

    @property
    def converged(self) -> bool:
        return self.summary["converged"]

    def of(self, patient: object) -> Advice:
        if str(patient) not in self.advice:
            raise InputError(f"There is no patient {patient!r}. {suggest(str(patient), self.advice)}")
        return self.advice[str(patient)]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"recommended": self.recommended, "regimens": self.regimens, "week": self.week}

    def _repr_html_(self) -> str:
        return notebook_html("Prophylaxis regimens", self.warnings, {"Recommended": self.recommended[_BRIEF]})

    def __repr__(self) -> str:
        return f"Dosing({len(self.advice):,} patients)\n{self.recommended[_BRIEF]}"
