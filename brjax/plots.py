"""Every plot of the reports, as a function of a result and, optionally, matplotlib axes `ax`."""

from brjax.report.patient_plots import (
    patient_chances,
    patient_differences,
    predicted_criterion,
    profile_differences,
    profile_ranks,
    profile_sweep,
)
from brjax.report.plots import (
    contributions,
    forest,
    rank_acceptability,
    survival_check,
    utility_distributions,
    value_functions,
    weight_sensitivity,
)

__all__ = [
    "contributions",
    "forest",
    "patient_chances",
    "patient_differences",
    "predicted_criterion",
    "profile_differences",
    "profile_ranks",
    "profile_sweep",
    "rank_acceptability",
    "survival_check",
    "utility_distributions",
    "value_functions",
    "weight_sensitivity",
]
