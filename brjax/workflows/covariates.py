"""A table's covariates as the array that a fit's scorer takes."""

import warnings

import numpy as np
from jaxtyping import Float

from brjax.io.covariates import encode
from brjax.io.tables import Source, Table
from brjax.workflows.fits import FitSource, open_latent_fit


def covariates(fit: FitSource, patients: Source) -> Float[np.ndarray, "patient term"]:
    """Numbers in their own units, and indicators of levels and of missing values: the scorer's `terms`."""
    model = open_latent_fit(fit).model
    table, names = Table(patients, expected=model.spec.model.covariates), model.spec.model.covariates
    notes: list[Warning] = []
    table.require(names)
    coded, (centre, scale) = encode(table, model.covariates, notes), model.term_units
    table.check()
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return centre + scale * coded
