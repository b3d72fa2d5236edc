"""Reading a table, and its columns as numbers, flags or labels, with all its faults listed together."""

import copy
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from brjax.errors import InputError, listing, suggest
from brjax.io import formats
from brjax.io.cells import MISSING, Decimals, Parsed, fold, text_of


class ArrowTable(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source: TypeAlias = str | PathLike[str] | pd.DataFrame | ArrowTable

_FLAGS = {"y": 1.0, "yes": 1.0, "true": 1.0, "n": 0.0, "no": 0.0, "false": 0.0}
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


class Reader:
    """An open table. Its header is the row that holds the `expected` columns.

    Naming the columns that will be read as `numeric` loads a file whole, and faster.
    """

    def __init__(
        self, source: Source, unnamed: str, expected: Iterable[str], numeric: Iterable[str] = ()
    ) -> None:
        self.path = Path(source) if isinstance(source, str | PathLike) else None
        self.name = str(self.path or unnamed)
        self.decimals: Decimals | None = None
        if not (self.path or hasattr(source, "__arrow_c_stream__")):
            raise InputError(
                f"{unnamed} is a {type(source).__name__}. Give a path, or a pandas, Polars or Arrow table."
            )
        with self._reading():
            wanted = set(map(fold, expected))
            self.opened = (
                formats.from_path(self.path, wanted, set(map(fold, numeric)))
                if self.path
                else formats.in_memory(source)
            )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise InputError(f"{self.name} does not exist.") from None
        except MemoryError:
            raise
        except Exception as error:  # each format's library has its own
            raise InputError(
                f"{self.name} cannot be read: {str(error).rstrip('.')}. A table is a CSV or TSV file in "
                "UTF-8 or a Windows encoding (also gzipped), or an Excel, Parquet, SAS transport or sas7bdat "
                "file."
            ) from None

    def frames(self, rows: int | None = None) -> Iterator[pd.DataFrame]:
        """The table in frames of `rows` rows, or whole."""
        held: list[pd.DataFrame] = []
        while True:
            with self._reading():
                while not rows or sum(map(len, held)) < rows:
                    if (frame := next(self.opened.frames, None)) is None:
                        break
                    held.append(frame)
                joined = pd.concat(held) if len(held) > 1 else held[0] if held else pd.DataFrame()
            if joined.empty:
                if not self.decimals:
                    raise InputError(f"{self.name} has no rows.")
                return
            frame, held = joined.iloc[:rows], [joined.iloc[rows or len(joined) :]]
            frame = frame.set_axis(list(map(text_of, frame.columns)), axis=1)
            self.decimals = self.decimals or Decimals(frame, semicolons=self.opened.semicolons)
            yield frame

    def tables(self, rows: int | None) -> Iterator["Table"]:
        return (Table(self, frame=frame) for frame in self.frames(rows))


class Table:
    """A table or a part of one. Readers of columns note faults and go on; `check` raises them together."""

    def __init__(
        self,
        source: Source | Reader,
        unnamed: str = "The patient table",
        expected: Iterable[str] = (),
        *,
        numeric: Iterable[str] = (),
        frame: pd.DataFrame | None = None,
    ) -> None:
        reader = source if isinstance(source, Reader) else Reader(source, unnamed, expected, numeric)
        self.frame = next(reader.frames()) if frame is None else frame
        assert reader.decimals
        self.path, self.name, self.decimals = reader.path, reader.name, reader.decimals
        self.faults: list[str] = []
        self._parsed: dict[str, Parsed] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return fold(column) in map(fold, self.frame.columns)

    def where(self, kept: Bool[np.ndarray, " row"] | None = None) -> "Table":
        """Those rows, or all, as a table with no faults so far."""
        part = copy.copy(self)
        part.frame = self.frame.copy(deep=False) if kept is None else self.frame[kept]
        part.faults, part._parsed = [], {}
        return part

    def put(self, column: str, values: Any) -> None:
        self.frame[column] = values
        self._parsed.pop(column, None)

    def digest(self) -> str:
        if self.path and self.path.is_file():
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        plain = self.frame.astype(dict.fromkeys(self.frame.select_dtypes(object, exclude="str"), str))
        return hashlib.sha256(pd.util.hash_pandas_object(plain).to_numpy()).hexdigest()

    def check(self) -> None:
        if self.faults:
            raise InputError(
                f"{self.name}:\n" + "\n".join(f"- {fault}" for fault in dict.fromkeys(self.faults))
            )

    def require(self, columns: Iterable[str]) -> None:
        """Find each column, in another letter case if need be, so that it can be read by the name given."""
        names = list(self.frame.columns)
        for column in columns:
            found = [name for name in names if name == column] or [
                n for n in names if fold(n) == fold(column)
            ]
            if len(found) > 1:
                self.faults.append(f"Column {column!r} appears more than once. Rename all but one.")
            elif found == [column]:
                continue
            elif found:
                self.put(column, self.frame[found[0]])
            else:
                self.faults.append(f"Column {column!r} is missing. {suggest(column, names)}")
        self.check()

    def refuse(self, column: str, bad: Bool[np.ndarray, " patient"], problem: str, remedy: str) -> None:
        """Note a fault if any row is `bad`, with the first few rows and what they hold."""
        if bad.any():
            found = self.frame[column][bad]
            shown = ", ".join(f"row {row}: {text_of(value)!r}" for row, value in found.head(5).items())
            more = f", and {len(found) - 5:,} more" if len(found) > 5 else ""
            self.faults.append(f"Column {column!r} {problem} ({shown}{more}). {remedy}")

    def labels(
        self, column: str, *, missing: Sequence[str] = ()
    ) -> tuple[Int[np.ndarray, " patient"], list[str]]:
        """Each row's position among the column's distinct texts, and those. Blanks and `missing` are ""."""
        codes, distinct = pd.factorize(self.frame[column], use_na_sentinel=False)
        kept = ["" if text.lower() in missing else text for text in map(text_of, distinct)]
        merged, texts = pd.factorize(np.array(kept, object))
        return merged[codes], list(texts)

    def ids(self, column: str) -> pd.Series:
        ids = _as_typed(self.frame[column])
        blank = (ids.isna() | (ids == "")).to_numpy(bool)
        self.refuse(column, blank, "has blank ids", "Give every patient an id.")
        if ids.dtype != "str" or not (ids.array[:-1] < ids.array[1:]).all():  # sorted ids need no hashing
            twice = ids.duplicated(keep=False).to_numpy() & ~blank
            self.refuse(column, twice, "has duplicate ids", "Give one row per patient.")
        if fold(text_of(ids.iloc[-1])) in _TOTALS:
            self.refuse(
                column, np.arange(len(ids)) == len(ids) - 1, "ends in a row of totals", "Remove that row."
            )
        return ids.reset_index(drop=True)

    def parse(self, column: str) -> Parsed:
        if column not in self._parsed:
            self._parsed[column] = self.decimals.parse(self.frame[column], column)
            self._parsed[column].numbers.flags.writeable = False
        return self._parsed[column]

    def numbers(
        self, column: str, remedy: str = "Leave a missing value blank."
    ) -> Float[np.ndarray, " patient"]:
        numbers, text = self.parse(column)
        if text.any():
            doubtful = text & self.frame[column].astype("str").str.fullmatch(
                r"\s*[+-]?[\d.,]*\d[.,]\d+\s*"
            ).to_numpy(bool)
            self.refuse(
                column,
                doubtful,
                "has numbers whose decimal mark is in doubt",
                "Use one decimal mark throughout, and no mark between thousands.",
            )
            self.refuse(column, text & ~doubtful, "has text where numbers are expected", remedy)
        if not max(np.fmax.reduce(numbers, initial=0), -np.fmin.reduce(numbers, initial=0)) > 1e100:
            return numbers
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
        bad = (numbers != 0) & (numbers != 1) & ~np.isnan(numbers)
        self.refuse(column, bad, "must be yes or no", "Use 1 and 0, Y and N, or TRUE and FALSE.")
        return np.where(bad, np.nan, numbers) if bad.any() else numbers

    def positions(
        self, column: str, levels: Sequence[str], what: str, *, missing: Sequence[str] = MISSING
    ) -> Int[np.ndarray, " patient"]:
        """Each row's position in `levels`, or -1 where it is missing. `1.0` is `1`, and `a` is `A`."""
        codes, texts = self.labels(column)
        by_number = {_number(level): k for k, level in enumerate(levels) if _number(level) is not None}
        folded = list(map(fold, levels))
        by_fold = {level: k for k, level in enumerate(folded) if folded.count(level) == 1}

        def position(text: str) -> int:
            if text in levels:
                return levels.index(text)
            return (
                -1 if text.lower() in missing else by_fold.get(fold(text), by_number.get(_number(text), -2))
            )

        found = np.array(list(map(position, texts)), int)
        self.refuse(
            column,
            found[codes] == -2,
            f"has values that are not among {what}",
            f"Those are {listing(filter(None, levels), 20)}.",
        )
        return np.maximum(found[codes], -1)


def _as_typed(ids: pd.Series) -> pd.Series:
    """Excel and SAS store every number as a float, which would be written as 7.0 or 1.2e+10."""
    if pd.api.types.is_string_dtype(ids):
        return ids.str.strip()
    ids = ids.infer_objects()
    if pd.api.types.is_float_dtype(ids):
        numbers = ids.to_numpy(float, na_value=np.nan)
        whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
        return ids.astype("int64") if whole.all() else ids
    mixed = ids.dtype == object and any(isinstance(one, str) for one in ids)
    return ids.map(text_of).astype("str") if mixed else ids


def _number(text: str) -> float | None:
    """Also with a decimal comma, unless that could mark thousands."""
    try:
        return float(text if text[-4:-3] == "," else text.replace(",", "."))
    except ValueError:
        return None
