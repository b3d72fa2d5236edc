"""Reading a table, and its columns as numbers, flags or labels, with all its faults listed together."""

import hashlib
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from jaxtyping import Bool, Float, Int

from brjax.errors import InputError, listing, suggest

Source: TypeAlias = str | PathLike[str] | pd.DataFrame

MISSING = ("", ".", "na", "n/a", "nan", "null")
_FLAGS = {"y": 1.0, "yes": 1.0, "true": 1.0, "n": 0.0, "no": 0.0, "false": 0.0}


def _read(path: Path) -> pd.DataFrame:
    """The table with its row numbers as index. Text files stay text: `007` and `None` are as typed."""
    if path.suffix.lower() == ".parquet":
        return _numbered(pd.read_parquet(path))
    layout = pyarrow.csv.ParseOptions(
        delimiter="\t" if ".tsv" in map(str.lower, path.suffixes) else ",",
        newlines_in_values=True,
        ignore_empty_lines=False,
    )
    with pyarrow.csv.open_csv(path, parse_options=layout) as header:
        text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header.schema.names, pa.string()))
    frame = pyarrow.csv.read_csv(path, parse_options=layout, convert_options=text).to_pandas()
    frame.index += 2  # as a spreadsheet numbers them
    return frame[(frame != "").any(axis=1)]


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


class Table:
    """A patient table. Readers of columns note faults and carry on; `check` raises them together."""

    def __init__(self, source: Source, unnamed: str = "The patient table") -> None:
        self.path = None if isinstance(source, pd.DataFrame) else Path(source)
        self.name = str(self.path or unnamed)
        self.faults: list[str] = []
        try:
            frame = _read(self.path) if self.path else _numbered(source)
        except FileNotFoundError:
            raise InputError(f"{self.name} does not exist.") from None
        except (OSError, ValueError, pa.ArrowException) as error:
            raise InputError(
                f"{self.name} cannot be read: {error}. Give a comma-separated UTF-8 file (.csv, .csv.gz) "
                "with the column names in its first row, a .tsv file or a .parquet file."
            ) from None
        self.frame = frame.set_axis([str(name).strip() for name in frame.columns], axis=1)
        if self.frame.empty:
            raise InputError(f"{self.name} has no rows.")

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column.casefold() in map(str.casefold, self.frame.columns)

    def digest(self) -> str:
        if self.path and self.path.is_file():
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        return hashlib.sha256(pd.util.hash_pandas_object(self.frame.astype(str)).to_numpy()).hexdigest()

    def check(self) -> None:
        if self.faults:
            raise InputError(
                f"{self.name}:\n" + "\n".join(f"- {fault}" for fault in dict.fromkeys(self.faults))
            )

    def require(self, columns: Iterable[str]) -> None:
        """Find each column, in another letter case if need be, so that it can be read by the name given."""
        names = list(self.frame.columns)
        for column in columns:
            exact = [name for name in names if name == column]
            found = exact or [name for name in names if name.casefold() == column.casefold()]
            if len(found) > 1:
                self.faults.append(f"Column {column!r} appears more than once. Rename all but one.")
            elif found:
                self.frame[column] = self.frame[found[0]]
            elif len(names) == 1 and {";", "\t"} & set(names[0]):
                self.faults.append(
                    "Its columns are not separated by commas. Save it so, or with tabs as .tsv."
                )
            else:
                self.faults.append(f"Column {column!r} is missing. {suggest(column, names)}")
        self.check()

    def refuse(self, column: str, bad: Bool[np.ndarray, " patient"], problem: str, remedy: str) -> None:
        """Note a fault if any row is `bad`, with the first few rows and what they hold."""
        if bad.any():
            found = self.frame[column][bad]
            shown = ", ".join(f"row {row}: {_text(value)!r}" for row, value in found.head(5).items())
            more = f", and {len(found) - 5:,} more" if len(found) > 5 else ""
            self.faults.append(f"Column {column!r} {problem} ({shown}{more}). {remedy}")

    def labels(
        self, column: str, *, missing: Sequence[str] = ()
    ) -> tuple[Int[np.ndarray, " patient"], list[str]]:
        """Each row's position among the column's distinct texts, and those. Blanks and `missing` are ""."""
        codes, distinct = pd.factorize(self.frame[column], use_na_sentinel=False)
        kept = ["" if text.lower() in missing else text for text in map(_text, distinct)]
        merged, texts = pd.factorize(np.array(kept, object))
        return merged[codes], list(texts)

    def ids(self, column: str) -> pd.Series:
        ids = self.frame[column]
        ids = ids.str.strip() if pd.api.types.is_string_dtype(ids) else ids
        blank = (ids.isna() | (ids == "")).to_numpy(bool)
        self.refuse(column, blank, "has blank ids", "Give every patient an id.")
        self.refuse(
            column,
            ids.duplicated(keep=False).to_numpy() & ~blank,
            "has duplicate ids",
            "Give one row per patient.",
        )
        return ids.reset_index(drop=True)

    def parse(self, column: str) -> tuple[Float[np.ndarray, " patient"], Bool[np.ndarray, " patient"]]:
        """The column's numbers, NaN where there is none, and where it holds other text."""
        values = self.frame[column]
        if pd.api.types.is_numeric_dtype(values):
            return values.to_numpy(float, na_value=np.nan), np.zeros(len(self), bool)
        codes, distinct = pd.factorize(values.astype(str).fillna(""))
        distinct = distinct.str.strip()
        numbers = pd.to_numeric(distinct, errors="coerce").to_numpy(float, na_value=np.nan)
        return numbers[codes], (np.isnan(numbers) & ~distinct.str.lower().isin(MISSING))[codes]

    def numbers(
        self, column: str, remedy: str = "Leave a missing value blank."
    ) -> Float[np.ndarray, " patient"]:
        numbers, text = self.parse(column)
        self.refuse(column, text, "has text where numbers are expected", remedy)
        huge = np.abs(numbers) > 1e100
        self.refuse(column, huge, "has infinite or impossibly large values", "Leave a missing value blank.")
        return np.where(huge, np.nan, numbers)

    def flags(self, column: str, *, any_positive: bool = False) -> Float[np.ndarray, " patient"]:
        """1, 0 or NaN. With `any_positive`, every positive whole number counts as 1."""
        numbers, text = self.parse(column)
        if text.any():
            codes, texts = self.labels(column)
            numbers = np.where(text, np.array([_FLAGS.get(one.lower(), -1) for one in texts])[codes], numbers)
        if any_positive:
            numbers = np.where((numbers > 0) & (numbers == np.floor(numbers)), 1, numbers)
        bad = ~(np.isin(numbers, (0, 1)) | np.isnan(numbers))
        self.refuse(column, bad, "must be yes or no", "Use 1 and 0, Y and N, or TRUE and FALSE.")
        return np.where(bad, np.nan, numbers)

    def positions(
        self, column: str, levels: Sequence[str], what: str, *, missing: Sequence[str] = MISSING
    ) -> Int[np.ndarray, " patient"]:
        """Each row's position in `levels`, or -1 where it is missing. `1.0` is the level `1`."""
        codes, texts = self.labels(column)
        by_number = {_number(level): k for k, level in enumerate(levels) if _number(level) is not None}
        by_text = {level: k for k, level in enumerate(levels)}
        found = np.array(
            [by_text.get(t, by_number.get(_number(t), -1 if t.lower() in missing else -2)) for t in texts]
        )
        self.refuse(
            column,
            found[codes] == -2,
            f"has values that are not among {what}",
            f"Those are {listing(filter(None, levels), 20)}.",
        )
        return np.maximum(found[codes], -1)


def _text(value: object) -> str:
    if pd.isna(value) is True:
        return ""
    return (
        str(int(value))
        if isinstance(value, float | np.floating) and float(value).is_integer()
        else str(value).strip()
    )


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
