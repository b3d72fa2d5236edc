"""The patients of an event table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from brjax.errors import InputError, suggest
from brjax.fviii import Record


@dataclass(frozen=True, eq=False, repr=False)
class Patients:
    """In the order of their first rows."""

    ids: list[str]
    labels: pd.Index
    """The ids as the results' tables have them: whole numbers if the events' were, and otherwise text."""
    records: list[Record]
    covariates: pd.DataFrame
    standardised: Float[np.ndarray, "patient covariate"]
    """The model's random covariates; NaN where one is missing."""
    origins: np.ndarray | None
    """The date of time 0, if the table was a diary."""

    def __len__(self) -> int:
        return len(self.ids)

    def position(self, patient: object) -> int:
        if str(patient) not in self.ids:
            raise InputError(f"There is no patient {patient!r}. {suggest(str(patient), self.ids)}")
        return self.ids.index(str(patient))
