"""A fit, however the caller names it."""

from os import PathLike

from brjax.errors import InputError
from brjax.results.assessment import Assessment
from brjax.results.fit import Fit, LatentFit

FitSource = Fit | Assessment | str | PathLike[str]


def open_fit(fit: FitSource) -> Fit:
    if isinstance(fit, Assessment | Fit):
        return fit.fit if isinstance(fit, Assessment) else fit
    if not isinstance(fit, str | PathLike):
        raise InputError(f"fit must be a Fit, an Assessment or a path, not a {type(fit).__name__}.")
    from brjax.io.stored import load  # xarray is slow to import

    return load(fit)


def open_latent_fit(source: FitSource) -> LatentFit:
    return open_fit(source).for_patients()
