"""Patient-level results."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from jaxtyping import Float

from brjax.results.frames import notebook_html
from brjax.results.subgroups import Totals

SWEEP = np.arange(1, 51)
"""The confidences of the paper's sensitivity analysis."""


@dataclass(frozen=True, eq=False)
class Scores:
    """Each patient's ranking of the arms, in the table's order."""

    ids: pd.Series
    arms: list[str]
    rank_acceptability: Float[np.ndarray, "patient arm rank"]
    columns: dict[str, Float[np.ndarray, "patient arm"]]
    totals: Totals
    predictions: Float[np.ndarray, "patient arm criterion"] | None = None

    def keys(self) -> dict[str, pd.Series]:
        """The columns `id` and `arm` of a table with one row per patient and arm."""
        patient, arm = np.divmod(np.arange(len(self.ids) * len(self.arms)), len(self.arms))
        return {"id": self.ids.array.take(patient), "arm": pd.array(self.arms, dtype="str").take(arm)}

    def table(self) -> pd.DataFrame:
        ranks = {f"rank_{r + 1}": self.rank_acceptability[..., r] for r in range(len(self.arms))}
        order = ["utility", "utility_difference", "utility_difference_sd", *ranks]
        order += ["monte_carlo_error", "utility_difference_error"]
        numbers = self.columns | ranks
        return pd.DataFrame(self.keys() | {name: numbers[name].ravel().astype(float) for name in order})


@dataclass(frozen=True, eq=False)
class Profile:
    """One patient in depth, as in the paper's Figure 2."""

    id: str
    rank_acceptability: pd.DataFrame = field(repr=False)
    """Arms by ranks, at the patient's own confidence."""
    utility_difference: pd.DataFrame = field(repr=False)
    """Draws by arms: the difference in utility from the first arm."""
    sweep: pd.DataFrame = field(repr=False)
    """Confidences 1 to 50 by arms: the first-rank acceptability."""
    confidence: float
    conditioned: bool
    """Whether the patient's own outcomes informed their traits."""

    def _repr_html_(self) -> str:
        return notebook_html(f"Patient {self.id}", [], {"Rank acceptability": self.rank_acceptability})
