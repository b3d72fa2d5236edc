"""A fit, however the caller names it."""

from os import PathLike

from brjax.results.assessment import Assessment
from brjax.results.fit import Fit, LatentFit

FitSource = Fit | Assessment | str | PathLike[str]


def open_fit(fit: FitSource) -> Fit:
    if isinstance(fit, Assessment | Fit):
        return fit.fit if isinstance(fit, Assessment) else fit
    from brjax.io.stored import load  # xarray is slow to import

    return load(fit)


def open_latent_fit(source: FitSource) -> LatentFit:
    return open_fit(source).for_patients()
