"""What `fit_pk` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from brjax.results.frames import notebook_html


@dataclass(frozen=True, eq=False, repr=False)
class PopulationFit:
    model: dict[str, Any]
    """The content of model.toml. Pass it as `model` to `forecast` or `dose`."""
    summary: dict[str, Any]
    draws: dict[str, Float[np.ndarray, "chain draw"]]
    statistics: dict[str, np.ndarray]
    samples: pd.DataFrame
    """Each sample, with the activity predicted from the covariates alone and with the patient's etas."""
    etas: pd.DataFrame
    """Each patient's approximate posterior means."""

    @property
    def converged(self) -> bool:
        return self.summary["converged"]

    @property
    def warnings(self) -> list[str]:
        return self.summary["warnings"]

    @property
    def parameters(self) -> pd.DataFrame:
        """The prior's centre, and the posterior with its diagnostics."""
        return pd.DataFrame.from_dict(self.summary["parameters"], orient="index").rename_axis("parameter")

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"parameters": self.parameters, "etas": self.etas, "samples": self.samples}

    def _repr_html_(self) -> str:
        return notebook_html(self.model["name"], self.warnings, {"Parameters": self.parameters})

    def __repr__(self) -> str:
        heading = f"PopulationFit({self.summary['patients']:,} patients, converged={self.converged})"
        return f"{heading}\n{self.parameters}"
