"""Each patient's covariates, from any of their rows, with lean body weight derived where it is absent."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from brjax.errors import DataWarning, listing
from brjax.io.cells import MISSING
from brjax.io.fviii.models import ModelFile
from brjax.io.fviii.rows import spelt
from brjax.io.tables import Table

_SPELLINGS = {
    "weight": ("wt", "wgt", "bw"),
    "height": ("ht", "hgt"),
    "lbw": ("lbm", "ffm"),
    "ffm": ("lbw", "lbm"),
}
_RANGES = {
    "weight": (1, 400, "in kg"),
    "lbw": (1, 150, "in kg"),
    "ffm": (1, 150, "in kg"),
    "height": (30, 250, "in cm"),
    "age": (0, 120, "in years"),
    "vwf": (5, 1000, "in IU/dL"),
    "prior_bleeds": (0, 100_000, "as a count, or leave it blank"),
    "asian": (0, 1, "as 1 or 0"),
    "fc_fusion": (0, 1, "as 1 or 0"),
}
_HIGHEST_BMI = 90
"""In kg/m2. A height in inches gives more."""
_LEAN = ("lbw", "ffm")
_MALE = {"m": 1, "male": 1, "1": 1, "f": 0, "female": 0, "2": 0, "": np.nan}


def fat_free_mass(weight: np.ndarray, height: np.ndarray, age: np.ndarray, male: np.ndarray) -> np.ndarray:
    """In kg, by Al-Sallami et al. (2015): Janmahasatian's adult formula, with a factor for maturation."""
    index = weight / (height / 100) ** 2
    boy = (1 - 0.12 / (1 + (age / 13.4) ** 12.7)) / (6680 + 216 * index)
    girl = (1 + 0.11 / (1 + (age / 7.1) ** 1.1)) / (8780 + 244 * index)
    return 9270 * weight * (male * boy + (1 - male) * girl)


class Covariates:
    """`rows` are the table's rows in the order in which they count: a patient's first value is taken."""

    def __init__(self, table: Table, patient: Int[np.ndarray, " row"], rows: Int[np.ndarray, " row"]) -> None:
        self.table, self.patient, self.rows = table, patient, rows
        self.first = rows[np.unique(patient[rows], return_index=True)[1]]
        self.varying: list[str] = []

    def _column(self, name: str) -> str | None:
        return spelt(self.table, name, *_SPELLINGS.get(name.lower(), ()))

    def _by_patient(self, name: str, values: np.ndarray) -> np.ndarray:
        groups = pd.Series(values[self.rows]).groupby(self.patient[self.rows])
        if name != "age" and (groups.max() - groups.min() > 0.1 * groups.min().abs()).any():
            self.varying.append(name)
        return groups.first().to_numpy()

    def _numbers(self, name: str) -> np.ndarray:
        if (column := self._column(name)) is None:
            return np.full(len(self.first), np.nan)
        values = self.table.numbers(column)
        if name.lower() in _RANGES:
            low, high, unit = _RANGES[name.lower()]
            bad = (values < low) | (values > high)
            self.table.refuse(column, bad, f"lies outside {low} to {high}", f"Give {name} {unit}.")
            values = values.clip(low, high)
        return self._by_patient(name, values)

    def _male(self, needed: np.ndarray) -> np.ndarray:
        if (column := spelt(self.table, "sex", "gender")) is None:
            return np.full(len(self.first), np.nan)
        codes, texts = self.table.labels(column, missing=MISSING)
        male = np.array([_MALE.get(text.lower(), -1) for text in texts], float)[codes]
        unclear = (male < 0) & needed[self.patient]
        self.table.refuse(column, unclear, "is unclear", "Use M and F, or 1 for male and 2 for female.")
        return self._by_patient("sex", male.clip(0))

    def _refuse(self, patients: np.ndarray, problem: str, remedy: str) -> None:
        bad = np.isin(np.arange(len(self.table)), self.first[patients])
        self.table.refuse(spelt(self.table, "id") or "id", bad, problem, remedy)

    def _fat_free_mass(self, needed: np.ndarray) -> np.ndarray:
        weight, height, age = map(self._numbers, ("weight", "height", "age"))
        self._refuse(
            needed & (weight / (height / 100) ** 2 > _HIGHEST_BMI),
            f"has patients whose body mass index is over {_HIGHEST_BMI}",
            "Give weight in kg and height in cm.",
        )
        return fat_free_mass(weight, height, age, self._male(needed))

    def read(self, model: ModelFile, also_needed: list[str], notes: list[Warning]) -> pd.DataFrame:
        """What the model needs and its random covariates, and the age where there is one."""
        needed = list(dict.fromkeys([*model.needed_covariates, *also_needed]))
        found = pd.DataFrame(
            {name: self._numbers(name) for name in (*needed, *model.random_covariates, "age")}
        )
        for name in needed:
            remedy, absent = "Give it in at least one of each patient's rows.", found[name].isna().to_numpy()
            if name.lower() in _LEAN and absent.any():
                found.loc[absent, name] = self._fat_free_mass(absent)[absent]
                notes.append(
                    DataWarning(
                        f"{name} of {absent.sum():,} patients was derived from weight, height, age and sex, "
                        "by the formula of Al-Sallami et al. (2015)."
                    )
                )
                remedy = f"Give the column {name.upper()}, or weight, height, age and sex to derive it from."
            self._refuse(
                found[name].isna().to_numpy(),
                f"has patients with the covariate {name.upper()} missing",
                remedy,
            )
        for effect, x in zip(model.effects, model.design(found).T, strict=True):
            self._refuse(
                ~(np.abs(x) < 1e6) & found[effect.covariates].notna().all(axis=1).to_numpy(),
                f"has patients whose {listing(effect.covariates)} gives {effect.parameter} no positive value",
                "Check the covariate's value and unit.",
            )
        for name, covariate in model.random_covariates.items():
            self._refuse(
                np.abs(covariate.standardise(found[name].to_numpy())) > 8,
                f"has patients whose {name} is over 8 SDs from the model's {covariate.centre:g}",
                "Check its unit, or leave it blank.",
            )
        return found
