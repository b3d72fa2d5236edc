"""New preferences on a stored fit, without fitting again."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from brjax.errors import DataWarning, InputError, listing, suggest
from brjax.io import results
from brjax.io.adam import Sources, Study
from brjax.io.cohort import Cohort, read_cohort
from brjax.io.specs import SpecSource, read_toml, validate
from brjax.results import ranges
from brjax.results.assessment import Assessment
from brjax.results.fit import LatentFit, PerArmFit
from brjax.results.observed import model_checks
from brjax.runtime import Progress, silent
from brjax.schema import Section
from brjax.spec import Spec
from brjax.spec.criteria import PREFERENCE_KEYS
from brjax.workflows import patients
from brjax.workflows.assess import conclude
from brjax.workflows.fits import FitSource, open_fit
from brjax.workflows.fitting import prediction_sample, survival_curve
from brjax.workflows.per_arm import with_ranges

_CHANGEABLE = ("title", "note", "out_of_range", "aggregation", "margin", "weights", "report")
_RANGE_KEYS = {"worst", "best", "better"}


def rerank(
    fit: FitSource,
    preferences: SpecSource | None = None,
    data: Sources | None = None,
    *,
    out: str | PathLike[str] | None = None,
    progress: Progress = silent,
) -> Assessment:
    """Assess a fit under other preferences: a spec's keys that are to change, or a whole edited spec.

    The population's choice needs only the fit. For a latent trait model, `data` is the trial's table, and
    gives the patient-level results too.
    """
    paths = [Path(x) for x in (fit, preferences, data) if isinstance(x, str | PathLike)]
    old = open_fit(fit)
    spec = _changed(old.spec, preferences)
    if out is not None:
        # The stored fit is an input, and keeps the preferences that it was made with.
        results.check(Path(out), spec, paths)
    new = replace(old.with_spec(spec), provenance=old.provenance | {"spec": spec.as_json()})
    notes: list[Warning] = [DataWarning(text) for text in old.cautions]
    if isinstance(new, PerArmFit):
        if data is not None:
            raise InputError("A per-arm fit has no patient-level results, so it takes no table.")
        return conclude(with_ranges(new, notes), None, None, notes, out, progress)
    assert isinstance(new, LatentFit)
    new = replace(new, ranges=_latent_ranges(new, old.spec))
    if data is None:
        return conclude(new, None, None, notes, out, progress)
    trial, found = _read_again(new, data)
    notes += [note for note in found if str(note) not in old.cautions]
    sample = prediction_sample(new.model, new.parameters, trial.covariates)
    cohorts = patients.Cohorts(trial, patients.named_rows(spec, trial), sample=sample)
    observed = model_checks(spec, np.asarray(trial.arm), trial.measured or {}, survival_curve(new, trial))
    return conclude(new, cohorts, observed, notes, out, progress)


def _read_again(fit: LatentFit, data: Sources) -> tuple[Cohort, list[Warning]]:
    """The trial and its warnings. The table may have changed since the fit, as by new preference columns."""
    notes: list[Warning] = []
    table = Study(fit.spec, data, None).trial(notes)
    trial = read_cohort(table, fit.model, notes, with_outcomes=True)
    sizes = np.bincount(np.asarray(trial.arm), minlength=len(fit.spec.arms)).tolist()
    if sizes != list(fit.model.arm_sizes):
        notes.append(
            DataWarning(
                f"{table.name} is not the trial that was fitted: its arms have {sizes} patients, and the "
                f"trial's had {list(fit.model.arm_sizes)}. The population's results are still the trial's."
            )
        )
    return trial, notes


def _changed(old: Spec, preferences: SpecSource | None) -> Spec:
    """`[weights]` is replaced whole, and so is a criterion's range; other keys one by one."""
    if isinstance(preferences, str | PathLike):
        given, name = read_toml(Path(preferences), "file of preferences"), str(preferences)
    else:
        given, name = dict(preferences or {}), "The preferences"
    criteria = given.pop("criteria", {})
    if not isinstance(criteria, Mapping):
        raise InputError(f"{name}: criteria must be a table of criteria.")
    merged = {key: dict(one) for key, one in old.criteria.items()}
    for key, change in criteria.items():
        if key not in merged or not isinstance(change, Mapping | Section):
            raise InputError(f"{name}: criteria.{key} is no criterion of the fit. {suggest(key, merged)}")
        change = dict(change)
        dropped = _RANGE_KEYS if _RANGE_KEYS & set(change) else set()
        merged[key] = {k: x for k, x in merged[key].items() if k not in dropped} | change
    # A whole spec means what it would to `assess`: preferences that it leaves out are the defaults.
    if "arms" in given:
        spec = validate(given | {"criteria": criteria}, Spec, name)
    else:
        spec = validate(dict(old) | given | {"criteria": merged}, Spec, name)
    if fixed := _evidence_changes(old, spec):
        raise InputError(f"{name}: {listing(fixed)} cannot change without a new fit. Run assess.")
    return spec


def _evidence_changes(old: Spec, new: Spec) -> list[str]:
    def fixed(spec: Spec) -> dict[str, Any]:
        keys = {key: x for key, x in spec if key not in (*_CHANGEABLE, "criteria", "data", "posterior")}
        keys |= {"criteria": list(spec.criteria), "data": spec.data.model_copy(update={"path": None})}
        for name, criterion in spec.criteria.items():
            keys |= {f"criteria.{name}.{key}": x for key, x in criterion if key not in PREFERENCE_KEYS}
            if spec.model.kind == "latent_trait":  # it sets the sign of the loading
                keys[f"the direction of {name}"] = criterion.higher_is_better
        return keys

    before = fixed(old)
    return [key for key, x in fixed(new).items() if before.get(key) != x]


def _latent_ranges(fit: LatentFit, old: Spec) -> np.ndarray:
    """A range from the predictions stays as stored, since the patients behind it are not."""
    ends = fit.ranges.copy()
    for j, name in enumerate(fit.criteria):
        criterion, follow_up = fit.spec.criteria[name], fit.model.follow_up(name)
        if criterion.worst is not None:
            ends[:, j] = criterion.worst, criterion.best
        elif old.criteria[name].worst is not None:
            raise InputError(f"criteria.{name}: a range from the predictions needs a new fit. Run assess.")
        relied = follow_up < np.inf and ranges.ends_within(old, name, follow_up)
        if relied and not ranges.ends_within(fit.spec, name, follow_up):
            raise InputError(
                f"criteria.{name}: the median may not be reached, so its range must stay clipped and within "
                f"the follow-up of {follow_up:g}. For another, run assess."
            )
    return ends
