"""What the factor VIII commands begin with: a model, and the patients of an event table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from brjax.errors import InputError, ModelWarning
from brjax.fviii import Population
from brjax.io import output
from brjax.io.fviii.events import read_events
from brjax.io.fviii.models import Clock, ModelFile, ModelSource, locate, read_model
from brjax.io.tables import Source, Table
from brjax.results.fviii.patients import Patients
from brjax.results.provenance import provenance
from brjax.runtime import Progress, in_threads

T = TypeVar("T")


@dataclass(frozen=True)
class Inputs:
    model: ModelFile
    population: Population
    patients: Patients
    notes: list[Warning]
    provenance: dict[str, Any]

    def each(self, work: Callable[[int], T], stage: str, progress: Progress) -> Iterator[T]:
        """`work` for every patient, in order. The first goes alone, so that nothing is compiled twice."""
        count = len(self.patients)
        progress(stage, 0, count)
        yield work(0)
        for done, result in enumerate(in_threads(work, range(1, count)), 2):
            progress(stage, done, count)
            yield result

    def covariate_cautions(self) -> list[Warning]:
        text = "The model's covariance of etas and covariates is an approximation. fit-pk can estimate it."
        return [ModelWarning(text)] if self.model.approximate_covariates else []


def read_inputs(
    events: Source,
    model: ModelSource,
    clock: Clock,
    seed: int,
    out: str | PathLike[str] | None,
    files: Iterable[str],
    *,
    latest: bool = False,
    needs: Sequence[str] = (),
) -> Inputs:
    """Also refuses a destination that `files` could not be written to."""
    if seed < 0:
        raise InputError(f"The seed must not be negative; found {seed}.")
    source, notes = locate(model), list[Warning]()
    model, table = read_model(source), Table(events, "The event table")
    population = model.population(clock)
    if out is not None:
        output.check_destination(
            Path(out), files, [table.path, Path(source) if isinstance(source, str | PathLike) else None]
        )
    digest = table.digest()
    patients = read_events(table, model, clock, notes, latest=latest, needs=needs)
    return Inputs(
        model,
        population,
        patients,
        notes,
        provenance({"events": digest}, seed, clock=clock, model=model.content()),
    )
