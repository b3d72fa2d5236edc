"""The files of an assessment."""

import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from brjax.errors import DataWarning
from brjax.io import output
from brjax.results.assessment import Assessment
from brjax.spec import Spec

_PATIENTS = "patients.csv"


def check(folder: Path, spec: Spec, inputs: Iterable[Path | None]) -> None:
    names = ["fit.nc", "report.html", "summary.json"] + [_PATIENTS] * (spec.model.kind == "latent_trait")
    output.check_destination(folder, names, inputs)


def write(result: Assessment, report: str, folder: Path) -> None:
    from brjax.io import stored  # xarray is slow to import

    files: dict[str, output.Writer] = {"fit.nc": partial(stored.write, result.fit)}
    if result.patients is not None:
        files[_PATIENTS] = output.csv(result.patients)
    files |= {"report.html": output.text(report), "summary.json": output.strict_json(result.summary)}
    output.publish(folder, files)
    for note in leftovers(result, folder):
        warnings.warn(DataWarning(note), stacklevel=2)


def leftovers(result: Assessment, folder: Path) -> list[str]:
    """A warning if the folder holds patients' results that could be taken for this result's."""
    if result.patients is None and (folder / _PATIENTS).is_file():
        with (folder / _PATIENTS).open("rb") as file:
            if file.readline().startswith(b"id,arm,utility,"):
                return [f"{folder / _PATIENTS} is from an earlier run."]
    return []
