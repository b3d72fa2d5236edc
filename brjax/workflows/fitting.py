"""From a checked trial to a `Fit`: the posterior, the population's effects and the ranges."""

import numpy as np
from jaxtyping import Float

from brjax.errors import InputError, ModelWarning
from brjax.inference.nuts import Settings
from brjax.io.cohort import Cohort
from brjax.latent import fitting, population
from brjax.results.fit import Fit
from brjax.results.model import Model
from brjax.results.provenance import provenance
from brjax.runtime import Progress

_MOST_UNREACHED = 0.01


def fit_trial(
    model: Model, trial: Cohort, inputs: dict[str, str], notes: list[Warning], progress: Progress
) -> tuple[Fit, Float[np.ndarray, "sample criterion"]]:
    """The fit, and a sample of single-patient predictions in the data's units."""
    assert trial.observations is not None
    options, structure = model.spec.model, model.structure
    settings = Settings(
        options.chains, options.warmup, options.samples, options.max_samples or 8 * options.samples
    )
    posterior, grid, error = fitting.fit(
        structure, trial.observations, model.rng("sampler"), settings, progress
    )
    failures = posterior.diagnostics.failures
    if error > fitting.MAX_QUADRATURE_ERROR:
        failures.append(f"the quadrature's error is {error:.2g}, above {fitting.MAX_QUADRATURE_ERROR}")

    progress("Predicting", 0, 1)
    sample = population.prediction_sample(
        structure,
        posterior.draws,
        trial.covariates,
        model.rng("ranges"),
        residuals=options.prediction == "outcome",
    )
    ranges = _ranges(model, model.in_data_units(sample))
    _check_unreached(model, sample, model.on_standard_scale(ranges), notes)
    effects = model.in_data_units(population.effects(structure, posterior.draws, trial.covariates))
    progress("Predicting", 1, 1)
    observed = np.stack(
        [
            np.bincount(np.asarray(trial.arm)[seen], minlength=structure.arms)
            for seen in trial.observations.observed
        ],
        1,
    )
    fit = Fit(
        model,
        posterior.draws,
        posterior.statistics,
        effects,
        ranges,
        observed,
        grid,
        posterior.diagnostics,
        error,
        failures,
        provenance(inputs, model.spec.seed, spec=model.spec.model_dump(mode="json", exclude_none=True)),
    )
    return fit, model.in_data_units(sample)


def _ranges(model: Model, sample: Float[np.ndarray, "sample criterion"]) -> Float[np.ndarray, "2 criterion"]:
    """As stated, or else the 2.5% and 97.5% quantiles of the predictions."""
    ranges = []
    for name, x in zip(model.criteria, sample.T, strict=True):
        criterion = model.spec.criteria[name]
        if criterion.worst is not None:
            ranges.append([criterion.worst, criterion.best])
            continue
        low, high = np.quantile(x, [0.025, 0.975])
        if not low < high:
            raise InputError(
                f"Criterion {name!r} has no spread in its predictions to take a range from. Give "
                "worst and best."
            )
        ranges.append([low, high] if criterion.higher_is_better else [high, low])
    return np.array(ranges, float).T


def _check_unreached(model: Model, sample: np.ndarray, ranges: np.ndarray, notes: list[Warning]) -> None:
    """A median beyond the follow-up is unknown. Stop if that could change the partial values."""
    for name, x, bounds in zip(model.criteria, sample.T, ranges.T, strict=True):
        ceiling = model.outcomes[name].ceiling()
        if not (share := np.mean(x >= ceiling * (1 - 1e-5))):
            continue
        problem = (
            f"Criterion {name!r}: the median is not reached within follow-up in {share:.1%} of patients' "
            "predictions"
        )
        stated = model.spec.criteria[name].worst is not None
        if share > _MOST_UNREACHED and not (
            stated and model.spec.out_of_range == "clip" and bounds.max() <= ceiling
        ):
            raise InputError(f'{problem}. Use summary = "restricted_mean" or "survival", with a horizon.')
        notes.append(
            ModelWarning(f"{problem}. Those count as the longest follow-up, so its effects are lower bounds.")
        )
