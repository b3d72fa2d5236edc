"""A prophylaxis regimen for each patient, from their kinetics, their bleeds and their preferences."""

import hashlib
import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from brjax.errors import ConvergenceWarning, DataWarning, InputError, ModelWarning, listing, suggest
from brjax.fviii import SCENARIOS, Forecaster, draw_posterior, regimens
from brjax.fviii.records import DAY
from brjax.fviii.regimens import NO_PROPHYLAXIS, Regimen
from brjax.inference.diagnostics import MIN_ESS
from brjax.io import output
from brjax.io.fviii.models import ModelSource
from brjax.io.fviii.plans import CRITERIA, EXTENDED, STANDARD, Own, Plan, PlanSource
from brjax.io.specs import read_settings
from brjax.io.tables import Source
from brjax.results.fviii.dosing import Advice, Dosing
from brjax.results.fviii.forecast import days_above
from brjax.results.plain import interval, strict
from brjax.runtime import Progress, silent
from brjax.workflows.records import Inputs, read_inputs
from brjax.workflows.regimens import candidates, compare, distinct, most_regimens, week

FILES = ("regimens.csv", "week.csv", "summary.json", "report.html")
FORMAT = 1
_EXTENDED_HALF_LIFE = 24


def dose(
    events: Source,
    model: ModelSource,
    plan: PlanSource | None = None,
    *,
    patients: Sequence[object] | str | int | None = None,
    out: str | PathLike[str] | None = None,
    progress: Progress = silent,
) -> Dosing:
    """Rank prophylaxis regimens for each patient of an event table, or for the `patients` named.

    `model` is a shipped model's name, a file or a dictionary, and `plan` a file or a dictionary. With
    `out`, the results are also written into that folder. This is research software, not a medical device.
    """
    plan, path = read_settings(plan or {}, Plan, "plan")
    inputs = read_inputs(events, model, "held", plan.seed, out, FILES, latest=True, needs=["weight"])
    if out is not None:
        output.check_destination(Path(out), FILES, [path])
    plan, ids = _completed(plan, inputs), inputs.patients.ids
    if strangers := [name for name in plan.patients if name not in ids]:
        raise InputError(
            f"The plan has patients that the records lack: {listing(strangers)}. {suggest(strangers[0], ids)}"
        )
    named = [patients] if isinstance(patients, str | int | np.integer) else patients
    named = () if named is None else named
    chosen = list(dict.fromkeys(map(inputs.patients.position, named))) or list(range(len(ids)))
    by_weight = _candidates(plan, inputs.patients.covariates["weight"].set_axis(ids).iloc[chosen])
    forecaster = inputs.forecaster()

    def advise(k: int) -> Advice:
        return _advise(inputs, forecaster, plan, by_weight[inputs.patients.covariates["weight"][k]], k)

    advice = {one.id: one for one in inputs.each(advise, "Ranking regimens", progress, chosen)}
    general = inputs.notes + _cautions(inputs, plan)
    notes = _of_patients(advice, ranked=inputs.model.hazard is not None) + general
    if out is not None:
        from brjax.report.fviii import pages  # matplotlib is slow to import

        notes += pages.leftovers(Path(out), advice)
    summary = {
        "format": FORMAT,
        "converged": all(one.summary["converged"] for one in advice.values()),
        "model": inputs.model.content(),
        "plan": plan.model_dump(mode="json", exclude_none=True),
        "patients": {name: one.summary for name, one in advice.items()},
        "warnings": [str(note) for note in notes],
        "provenance": inputs.provenance,
    }
    result = Dosing(strict(summary), advice, [str(note) for note in general])
    if out is not None:
        tables = (output.csv(result.regimens), output.csv(result.week), output.strict_json(result.summary))
        files = dict(zip(FILES, tables, strict=False)) | pages.dosing_pages(result, progress)
        output.publish(Path(out), files)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return result


def _completed(plan: Plan, inputs: Inputs) -> Plan:
    """With the defaults that depend on the product."""
    extended = np.log(2) / inputs.population.typical.spectrum()[1] > _EXTENDED_HALF_LIFE
    schedules = (EXTENDED if extended else STANDARD) if plan.schedules is None else plan.schedules
    return plan.model_copy(
        update={"dose_range": plan.dose_range or inputs.model.dose_range, "schedules": schedules}
    )


def _candidates(plan: Plan, weights: pd.Series) -> dict[float, list[Regimen]]:
    found = {}
    for weight in weights.unique():
        found[weight] = candidates(plan, weight)
        if len(found[weight]) > most_regimens(plan):
            raise InputError(
                f"The plan gives a patient of {weight:g} kg over {most_regimens(plan):,} regimens, the limit "
                f"at {plan.draws:,} draws. Give fewer schedules, vial sizes or draws, or set unequal = false."
            )
    if none := [name for name, weight in weights.items() if not found[weight]]:
        least, most = plan.dose_range or (0, 0)
        weight = weights[none[0]]
        cause = (
            f"no whole vials of {listing(plan.vials, 10)} IU make {least:g} to {most:g} IU/kg, "
            f"which for {weight:g} kg is {least * weight:,.0f} to {most * weight:,.0f} IU. "
            "In the plan, add smaller vials, raise most_vials or widen dose_range."
        )
        raise InputError(
            f"There is no candidate regimen for {listing(none)}: "
            f"{cause if plan.schedules else 'the plan lists no schedule.'}"
        )
    return found


def _advise(inputs: Inputs, forecaster: Forecaster, plan: Plan, laid_out: list[Regimen], k: int) -> Advice:
    population, patients = inputs.population, inputs.patients
    name, record, weight = patients.ids[k], patients.records[k], patients.covariates["weight"][k]
    own = plan.patients.get(name, Own())
    # Seeded by the id, so that a patient's result does not depend on who else is in the table.
    seed = [plan.seed, *hashlib.sha256(name.encode()).digest()[:8]]
    for_etas, for_weights = np.random.default_rng(seed).spawn(2)
    _, (daily,) = forecaster(record, [SCENARIOS["all"]], patients.standardised[k])
    prior = population.prior(patients.standardised[k])
    eta, effective = draw_posterior(
        population, record, daily.eta[:, -1], daily.covariance, for_etas, draws=plan.draws, prior=prior
    )
    patient = population.individual(record.design[:, None], eta)

    weekday = 0 if patients.origins is None else patients.origins[k].item().weekday()
    current = (
        own.current.regimen(plan.hour, own.current.doses)
        if own.current
        else regimens.current(record, weekday)
    )
    every = distinct([current, *laid_out])
    target, preferences = own.target or plan.target, own.weights or plan.weights
    distribution = preferences.distribution(CRITERIA)
    weights = distribution.sample(for_weights, plan.draws)
    table = compare(plan, every, patient, population.hazard, weight, weights, target)
    shown = np.flatnonzero(table["current"] | table["recommended"])
    hours = pd.concat([week(patient, population.hazard, every[row]) for row in shown], ignore_index=True)
    for frame in (table, hours):
        frame.insert(0, "id", patients.labels[k])

    def marked(column: str) -> str | None:
        return next(iter(table["regimen"][table[column]]), None)

    above = days_above(daily.p_bleed, plan.alert.threshold)
    summary = {
        **{key: marked(key) for key in ("current", "recommended", "least_for_target")},
        "current_is_stated": own.current is not None,
        "target": dict(target),
        "weights": dict(zip(CRITERIA, distribution.mean, strict=True)),
        "weights_are_stated": preferences.stated,
        "alert": above >= plan.alert.days,
        "days_above_threshold": above,
        "p_bleed": daily.p_bleed[-1],
        "weight": weight,
        "days": (record.end - record.begin) / DAY,
        "samples": len(record.samples.time),
        "bleeds": len(record.bleeds.time),
        "dated": patients.origins is not None,
        "half_life": interval(np.log(2) / patient.kinetics.spectrum()[1]),
        "etas": {key: interval(x) for key, x in zip(population.etas, eta, strict=True)},
        "effective_draws": effective,
        "converged": effective >= MIN_ESS,
    }
    return Advice(name, strict(summary), table, hours)


def _of_patients(advice: dict[str, Advice], *, ranked: bool) -> list[Warning]:
    notes: list[Warning] = []
    for category, text, applies in (
        (
            ConvergenceWarning,
            "The posterior of {} could not be sampled well. Do not rely on their results.",
            lambda one: not one["converged"],
        ),
        (
            ModelWarning,
            "No candidate regimen meets the trough target for {}. "
            "Lower the target, or allow more frequent doses.",
            lambda one: not one["least_for_target"],
        ),
        (
            DataWarning,
            "No weights are stated for {}, so all weights count as equally likely.",
            lambda one: ranked and not one["weights_are_stated"],
        ),
        (
            DataWarning,
            "There is no sample of {}, whose kinetics are therefore the population's.",
            lambda one: not one["samples"],
        ),
        (
            DataWarning,
            "The records of {} end with no regular doses. The plan can state a current regimen.",
            lambda one: one["current"] == NO_PROPHYLAXIS.name,
        ),
    ):
        if names := [name for name, one in advice.items() if applies(one.summary)]:
            notes.append(category(text.format(listing(names))))
    return notes


def _cautions(inputs: Inputs, plan: Plan) -> list[Warning]:
    notes: list[Warning] = []
    (least, most), asked = inputs.model.dose_range, plan.dose_range or inputs.model.dose_range
    if not inputs.model.hazard:
        notes.append(
            ModelWarning(f"The model {inputs.model.name!r} has no hazard, so it gives kinetic results only.")
        )
    if asked[0] < least or asked[1] > most:
        notes.append(
            ModelWarning(
                f"dose_range goes beyond the model's {least:g} to {most:g} IU/kg, "
                "so some results extrapolate."
            )
        )
    for weights in (plan.weights, *(own.weights for own in plan.patients.values() if own.weights)):
        notes += weights.cautions()
    return notes + ([] if np.isnan(inputs.patients.standardised).all() else inputs.covariate_cautions())
