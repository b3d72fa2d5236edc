"""Writing results so that files appear whole or not at all, and never replace an input."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from brjax.errors import InputError

Writer = Callable[[Path], object]


def check_destination(folder: Path, names: Iterable[str], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, what `publish` could not or must not write."""
    try:
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    except OSError as error:  # such as a folder that may not be entered
        raise InputError(f"Cannot write into {folder}: {error.strerror}.") from None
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


def inert(frame: pd.DataFrame) -> pa.Table:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cells(column: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(column):
            return column
        column = column.astype(str)
        formula = column.str.match(r"[=+\-@\t\r]") & ~column.str.fullmatch(r"[+-][0-9.]+")
        return column.mask(formula, "'" + column[formula])

    return pa.table([cells(column) for _, column in frame.items()], list(cells(pd.Series(frame.columns))))


def csv_options(table: pa.Table) -> pyarrow.csv.WriteOptions:
    plain = not set("".join(table.column_names)) & set(',"\r\n')
    return pyarrow.csv.WriteOptions(quoting_header="none" if plain else "needed")


def csv(frame: pd.DataFrame) -> Writer:
    def write(path: Path) -> None:
        table = inert(frame)
        pyarrow.csv.write_csv(table, path, csv_options(table))

    return write


def excel(sheets: dict[str, pd.DataFrame]) -> Writer:
    """Text is stored as text, never as a formula, a link or a number."""
    if long := [name for name, table in sheets.items() if len(table) >= 2**20]:
        raise InputError(f"The table {long[0]!r} has more rows than an Excel sheet. Export it as CSV.")

    def write(path: Path) -> None:
        import xlsxwriter

        with xlsxwriter.Workbook(path, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
            for name, table in sheets.items():
                sheet = book.add_worksheet(name[:31])
                sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))
                sheet.set_column(0, table.shape[1], 16)
                sheet.freeze_panes(1, 0)
                cells = table.astype(object).where(table.notna(), None).itertuples(index=False)
                for k, row in enumerate(chain([table.columns], cells)):
                    sheet.write_row(k, 0, row)

    return write
