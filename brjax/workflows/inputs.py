"""All that an assessment reads, checked before any fitting."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from brjax.errors import InputError
from brjax.io import dependence, outcomes
from brjax.io.adam import Study
from brjax.io.draws import UserDraws
from brjax.io.evidence import Cell
from brjax.io.tables import Table
from brjax.results.model import Model
from brjax.results.observed import Measured
from brjax.spec import Spec
from brjax.workflows import patients, per_arm


@dataclass
class Inputs:
    spec: Spec
    notes: list[Warning] = field(default_factory=list)
    paths: list[Path | None] = field(default_factory=list)
    digests: dict[str, str] = field(default_factory=dict)
    table: Table | None = None
    arm: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    measured: dict[str, Measured] = field(default_factory=dict)
    latent: tuple[Model, patients.Cohorts] | None = None
    cells: dict[str, list[Cell]] = field(default_factory=dict)
    correlated: dependence.Correlated | None = None
    variables: dict[str, np.ndarray] = field(default_factory=dict)

    def counts(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The criteria in the table, and their observed and missing patients by arm."""
        arms = len(self.spec.arms)
        seen = np.array(
            [np.bincount(self.arm[one.observed], minlength=arms) for one in self.measured.values()]
        )
        seen = seen.reshape(-1, arms).T
        return list(self.measured), seen, np.bincount(self.arm, minlength=arms)[:, None] - seen


def read_inputs(spec: Spec, study: Study | None, posterior: Any, folder: Path) -> Inputs:
    inputs = Inputs(spec)
    spec.weights.check(list(spec.criteria))
    spec.value_functions(list(spec.criteria), np.zeros((2, len(spec.criteria))))
    posterior = folder / spec.posterior.path if posterior is None and spec.posterior.path else posterior
    if posterior is not None and not spec.variables:
        raise InputError("A posterior was given, but no criterion names one of its variables with variable.")
    if spec.reads_table:
        study = study or Study(spec, None, folder)
        inputs.table = table = study.trial(inputs.notes)
        inputs.paths, inputs.digests = study.paths, study.digests()
    if spec.model.kind == "latent_trait":
        columns, path = spec.columns(with_outcomes=False), spec.report.new_patients
        aside = Table(folder / path, expected=columns) if path else None
        inputs.paths += [aside.path] if aside else []
        inputs.latent = patients.read(table, aside, spec, inputs.notes)
        trial = inputs.latent[1].trial
        inputs.arm, inputs.measured = np.asarray(trial.arm), trial.measured or {}
        return inputs
    if inputs.table:
        inputs.arm, inputs.measured = outcomes.read_for_arms(table, spec, inputs.notes)
    inputs.cells = per_arm.read_cells(spec, inputs.arm, inputs.measured, inputs.notes)
    inputs.correlated = dependence.correlations(spec, inputs.arm, inputs.measured, inputs.notes)
    user = None if posterior is None else UserDraws(posterior, spec)
    inputs.variables = per_arm.read_variables(spec, inputs.cells, user, inputs.notes)
    if user:
        inputs.paths.append(user.path)
        inputs.digests["posterior"] = user.digest()
    return inputs
