"""Factor VIII kinetics and bleeds on arrays. Times are in hours, doses in IU and activities in IU/dL."""

from brjax.fviii.cohort import Cohort
from brjax.fviii.estimates import Estimates, estimate
from brjax.fviii.forecasts import SCENARIOS, Forecaster, Forecasts, Scenario
from brjax.fviii.hazards import Constant, Gompertz, Hazard, Inhibition, Power, Weibull
from brjax.fviii.kinetics import Kinetics
from brjax.fviii.model import individual_model, log_likelihood
from brjax.fviii.population import Population, Prior, Residual
from brjax.fviii.posterior import draw_posterior, sample_posterior
from brjax.fviii.records import Bleeds, Doses, Record, Samples
from brjax.fviii.regimens import Regimen
from brjax.fviii.simulation import draw_bleeds, draw_samples, profile
from brjax.fviii.solver import solve
from brjax.fviii.steady_state import Outlook, outlook
from brjax.fviii.timeline import Timeline, lay_out
from brjax.fviii.vector_field import solve_numerically

__all__ = [
    "SCENARIOS",
    "Bleeds",
    "Cohort",
    "Constant",
    "Doses",
    "Estimates",
    "Forecaster",
    "Forecasts",
    "Gompertz",
    "Hazard",
    "Inhibition",
    "Kinetics",
    "Outlook",
    "Population",
    "Power",
    "Prior",
    "Record",
    "Regimen",
    "Residual",
    "Samples",
    "Scenario",
    "Timeline",
    "Weibull",
    "draw_bleeds",
    "draw_posterior",
    "draw_samples",
    "estimate",
    "individual_model",
    "lay_out",
    "log_likelihood",
    "outlook",
    "profile",
    "sample_posterior",
    "solve",
    "solve_numerically",
]
