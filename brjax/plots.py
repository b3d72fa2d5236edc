"""Every plot of the reports, as a function of a result and, optionally, matplotlib axes `ax`."""

from brjax.report.fviii.dosing_plots import dose_activity, dose_frontier, dose_risk, dose_target
from brjax.report.fviii.fit import fit_pk_changes, fit_pk_goodness_of_fit
from brjax.report.fviii.forecast_plots import (
    forecast_activity,
    forecast_calibration,
    forecast_counts,
    forecast_daily_risk,
    forecast_eta_paths,
    forecast_precision_recall,
    forecast_prediction_error,
    forecast_roc,
    forecast_separation,
)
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
    "dose_activity",
    "dose_frontier",
    "dose_risk",
    "dose_target",
    "fit_pk_changes",
    "fit_pk_goodness_of_fit",
    "forecast_activity",
    "forecast_calibration",
    "forecast_counts",
    "forecast_daily_risk",
    "forecast_eta_paths",
    "forecast_precision_recall",
    "forecast_prediction_error",
    "forecast_roc",
    "forecast_separation",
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
