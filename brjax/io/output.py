"""Writing results so that files appear whole or not at all, and never replace an input."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from brjax.errors import InputError

Writer = Callable[[Path], object]


def check_destination(folder: Path, names: Iterable[str], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, what `publish` could not or must not write."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Cannot write into {folder}: {existing} is not a writable folder.")
    sources = [path for path in inputs if path and path.exists()]
    for target in (folder / name for name in names):
        if target.is_dir():
            raise InputError(f"Cannot write {target}: it is a folder.")
        if target.exists() and any(target.samefile(source) for source in sources):
            raise InputError(f"Writing {target} would overwrite an input. Choose another --out.")


def publish(folder: Path, files: dict[str, Writer]) -> None:
    """Write every file aside, and move them into `folder` only when all are complete."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".brjax-", dir=folder) as staging:
            for name, write in files.items():
                write(Path(staging, name))
            for name in files:
                Path(staging, name).replace(folder / name)
    except OSError as error:
        raise InputError(f"Cannot write into {folder}: {error}. Earlier results there are intact.") from None


def publish_example(folder: Path, spec: str, files: dict[str, Writer], name: str = "spec.toml") -> Path:
    """Write an example's spec and data, unless that would replace files that are not this example's."""
    path = folder / name
    check_destination(folder, [path.name, *files])
    ours = path.exists() and path.read_bytes() == spec.encode()
    if not ours and (taken := [name for name in (path.name, *files) if (folder / name).exists()]):
        raise InputError(
            f"{folder / taken[0]} exists and was edited or is not this example's. Choose another --out."
        )
    publish(folder, {path.name: text(spec), **files})
    return path


def text(content: str) -> Writer:
    return lambda path: path.write_bytes(content.encode())


def strict_json(content: Any) -> Writer:
    return text(json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def csv(frame: pd.DataFrame) -> Writer:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(column: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(column):
            return column
        column = column.astype(str)
        formula = column.str.match(r"[=+\-@\t\r]") & ~column.str.fullmatch(r"[+-][0-9.]+")
        return column.mask(formula, "'" + column[formula])

    def write(path: Path) -> None:
        table = pa.table({name: inert(column) for name, column in frame.items()})
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_header="none"))

    return write
