"""Factor VIII kinetics and bleeds: arrays and Equinox modules only."""

from brjax.fviii.cohort import Cohort
from brjax.fviii.estimates import Estimates, estimate
from brjax.fviii.hazards import Constant, Gompertz, Hazard, Inhibition, Power, Weibull
from brjax.fviii.kinetics import Kinetics
from brjax.fviii.model import individual_model, log_likelihood
from brjax.fviii.population import Population, Prior, Residual
from brjax.fviii.records import Bleeds, Doses, Record, Samples
from brjax.fviii.solver import solve
from brjax.fviii.timeline import Timeline, lay_out
from brjax.fviii.vector_field import solve_numerically
from brjax.fviii.forecasts import SCENARIOS, Forecaster, Forecasts, Scenario
from brjax.fviii.simulation import draw_bleeds, draw_samples, profile
