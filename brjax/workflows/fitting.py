"""From a checked trial to a `LatentFit`: the posterior, the population's effects and the ranges."""

import numpy as np
from jaxtyping import Float

from brjax.decision.pairing import evenly
from brjax.inference.quadrature import Grid
from brjax.io.cohort import Cohort
from brjax.latent import fitting, population
from brjax.latent.structure import Parameters
from brjax.outcomes import TimeToEvent
from brjax.outcomes.survival import cumulative_hazard
from brjax.results import ranges
from brjax.results.fit import LatentFit
from brjax.results.model import Model
from brjax.results.observed import Curve
from brjax.results.provenance import provenance
from brjax.runtime import Progress

_CURVE_DRAWS = 200


def fit_trial(
    model: Model, trial: Cohort, inputs: dict[str, str], notes: list[Warning], progress: Progress
) -> tuple[LatentFit, Float[np.ndarray, "sample criterion"]]:
    """The fit, and a sample of single-patient predictions in the data's units."""
    assert trial.observations is not None
    spec, structure = model.spec, model.structure
    rng, approximately = spec.rng("sampler"), spec.model.sampler == "laplace"
    posterior, grid, error, failures, pareto_k = fitting.fit(
        structure, trial.observations, rng, spec.model.settings, progress, approximately=approximately
    )

    progress("Predicting", 0, 1)
    sample = prediction_sample(model, posterior.draws, trial.covariates)
    for name, x in zip(model.criteria, sample.T, strict=True):
        notes += ranges.check_reached(spec, name, x, model.follow_up(name), "patients' predictions")
    ends = [ranges.of(spec, name, x) for name, x in zip(model.criteria, sample.T, strict=True)]
    effects = model.in_data_units(population.effects(structure, posterior.draws, trial.covariates))
    progress("Predicting", 1, 1)
    arm = np.asarray(trial.arm)
    observed = [np.bincount(arm[seen], minlength=structure.arms) for seen in trial.observations.observed]
    fit = LatentFit(
        model=model,
        parameters=posterior.draws,
        statistics=posterior.statistics,
        effects=effects,
        ranges=np.array(ends).T,
        observed=np.stack(observed, 1),
        grid=grid,
        diagnostics=posterior.diagnostics,
        quadrature_error=error,
        pareto_k=pareto_k,
        failures=failures,
        provenance=provenance(inputs, spec.seed, spec=spec.as_json()),
        cautions=[str(note) for note in notes],
    )
    return fit, sample


def prediction_sample(
    model: Model, parameters: Parameters, covariates: Float[np.ndarray, "patient covariate"]
) -> Float[np.ndarray, "sample criterion"]:
    residuals = model.spec.model.prediction == "outcome"
    rng = model.spec.rng("ranges")
    return model.in_data_units(
        population.prediction_sample(model.structure, parameters, covariates, rng, residuals=residuals)
    )


def survival_curve(fit: LatentFit, trial: Cohort) -> Curve:
    """For a sample of an arm's own patients, averaged over the traits' distribution."""
    model, draws = fit.model, fit.parameters.spread_over(_CURVE_DRAWS)
    nodes = Grid().nodes
    weights = np.exp(-(nodes**2) / 2)

    def curve(name: str, arm: int, times: np.ndarray) -> np.ndarray:
        outcome, j = model.outcomes[name], model.criteria.index(name)
        assert isinstance(outcome, TimeToEvent)
        assert trial.observations is not None
        rows = np.flatnonzero((trial.arm == arm) & trial.observations.observed[j])
        rows = rows[evenly(min(len(rows), 5000), len(rows))]
        eta = draws.intercept[:, [j]] + draws.slopes[:, j] @ trial.observations.design[:, rows]
        eta = np.quantile(eta, (np.arange(40) + 0.5) / 40, axis=1).T
        frailty = np.exp(eta[..., None] + draws.trait_sd[:, j, None, None] * nodes)
        group, extra = next(
            (g, x) for g, x in zip(model.structure.groups, draws.extras, strict=True) if j < g.stop
        )
        baseline = cumulative_hazard(
            np.asarray(extra[:, j - group.start]).T, outcome.edges, times / outcome.follow_up
        )
        return (
            np.array([(np.exp(-one[:, None, None] * frailty) @ weights).mean(1) for one in baseline])
            / weights.sum()
        )

    return curve
