"""What the factor VIII commands begin with: a model, and the patients of an event table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from brjax.errors import InputError, ModelWarning
from brjax.fviii import Forecaster, Population, tables
from brjax.io import output
from brjax.io.fviii.events import COLUMNS, read_events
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

    def forecaster(self) -> Forecaster:
        if (nodes := tables.nodes(self.population)) > tables.MOST_NODES:
            raise InputError(
                f"Daily forecasts under this model need {nodes:,} solves for each patient, above the limit "
                f"of {tables.MOST_NODES:,}. Give it fewer kinetic etas."
            )
        return Forecaster(self.population)

    def each(
        self, work: Callable[[int], T], stage: str, progress: Progress, chosen: Sequence[int] = ()
    ) -> Iterator[T]:
        """`work` for the patients, in order. The first goes alone, so that nothing is compiled twice."""
        chosen = chosen or range(len(self.patients))
        progress(stage, 0, len(chosen))
        for done, result in enumerate(chain([work(chosen[0])], in_threads(work, chosen[1:])), 1):
            progress(stage, done, len(chosen))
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
    model, table = read_model(source), Table(events, "The event table", COLUMNS)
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
