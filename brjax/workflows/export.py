"""A result's tables as an Excel workbook or as CSV files."""

import json
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from brjax.errors import ConvergenceWarning, InputError
from brjax.io import output
from brjax.results import frames


def export(result: Any, out: str | PathLike[str]) -> None:
    """Write the tables of a result, or of the folder that `assess` wrote, replacing nothing.

    `out` is an .xlsx file, or else a folder for one CSV file for each table.
    """
    if isinstance(result, str | PathLike):
        tables, converged = _stored(Path(result))
    else:
        tables, converged = result.tables, getattr(result, "converged", True)
    flat = {name: table.reset_index() if any(table.index.names) else table for name, table in tables.items()}
    if (target := Path(out)).suffix.lower() == ".xlsx":
        folder, files = target.parent, {target.name: output.excel(flat)}
    else:
        folder, files = target, {f"{name}.csv": output.csv(table) for name, table in flat.items()}
    output.check_destination(folder, files)
    if taken := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists. Remove it, or choose another --out.")
    output.publish(folder, files)
    if not converged:
        note = "The sampler did not converge, and the exported tables do not say so. Do not rely on them."
        warnings.warn(ConvergenceWarning(note), stacklevel=2)


def _stored(folder: Path) -> tuple[dict[str, pd.DataFrame], bool]:
    """The tables, and whether the sampler converged."""
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        return frames.tables(summary), summary["converged"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} holds no summary.json of an assessment ({error!r:.100}).") from None
