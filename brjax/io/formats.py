"""Every kind of table file as a stream of DataFrames, indexed by the row numbers that messages give.

Text stays text: `007` and `None` are as typed.
"""

import copy
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from brjax.io.cells import decimal_mark, fold, text_of

EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
SAS = (".xpt", ".sas7bdat")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_SNIFFED_BYTES = 2**25
_HEAD_ROWS = 200
_BATCH_ROWS = 2**16


class Opened(NamedTuple):
    frames: Iterator[pd.DataFrame]
    rows: int
    """For a text file, an estimate."""
    semicolons: bool = False


def _header(rows: Sequence[Sequence[Any]], expected: set[str]) -> tuple[tuple[int, int], int]:
    """The first row that holds most of the expected columns, or else most cells; and how well it fits."""
    names = [{fold(text_of(cell)) for cell in row} - {""} for row in rows]
    wanted = [len(expected & row) for row in names]
    if any(wanted):
        best = wanted.index(max(wanted))
    else:  # a header may leave a column of row names blank
        most = max(map(len, names), default=0)
        best = next((k for k, row in enumerate(names) if len(row) >= max(most - 1, min(most, 2))), 0)
    return ((wanted[best], len(names[best])) if rows else (0, 0)), best


def _numbered(frames: Iterator[pd.DataFrame], first: int = 1) -> Iterator[pd.DataFrame]:
    for frame in frames:
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        yield (frame.reset_index(named) if named else frame).set_axis(
            pd.RangeIndex(first, first + len(frame))
        )
        first += len(frame)


def in_memory(source: Any) -> Opened:
    """A pandas DataFrame, or any table that offers Arrow's stream, as Polars does."""
    if isinstance(source, pd.DataFrame):
        return Opened(_numbered(iter([source])), len(source))
    batches = pa.RecordBatchReader.from_stream(source)
    return Opened(_numbered(batch.to_pandas() for batch in batches), getattr(source, "shape", [0])[0])


def from_path(path: Path, expected: set[str], numeric: set[str]) -> Opened:
    """Given `numeric` columns, the table is wanted whole."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise FileNotFoundError
    if path.is_dir() or suffix in (".parquet", ".pq"):
        return _parquet(path, 2**24 if numeric else _BATCH_ROWS)
    if suffix in EXCEL:
        return _excel(path, expected)
    return _sas(path) if suffix in SAS else _delimited(path, expected, numeric)


def _parquet(path: Path, rows: int) -> Opened:
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq

    # A folder's name, such as site=007, holds text like any other.
    files = sorted(ds.dataset(path, format="parquet").files)
    keys = [
        dict(part.split("=", 1) for part in Path(f).relative_to(path).parts[:-1] if "=" in part)
        for f in files
    ]
    partitioning = ds.partitioning(
        pa.schema(dict.fromkeys((k for one in keys for k in one), pa.string())), flavor="hive"
    )

    def frames() -> Iterator[pd.DataFrame]:
        for file in files:
            own = ds.get_partition_keys(partitioning.parse(f"/{Path(file).relative_to(path).as_posix()}"))
            # Unlike a dataset's scanner, this reads nothing ahead.
            with pq.ParquetFile(file, pre_buffer=False, buffer_size=2**20) as parquet:
                for batch in parquet.iter_batches(rows):
                    yield batch.to_pandas(split_blocks=True).assign(**own)

    return Opened(_numbered(frames()), sum(pq.read_metadata(file).num_rows for file in files))


def _sas(path: Path) -> Opened:
    import pyreadstat  # pandas would read a zero as 5e-79

    if path.suffix.lower() == ".sas7bdat":
        return in_memory(pyreadstat.read_sas7bdat(path)[0])
    # A transport file names no encoding. Latin-1 keeps every byte, to be decoded like any other text.
    frame = pyreadstat.read_xport(path, encoding="latin1")[0]
    texts = frame.select_dtypes([object, "str"]).columns
    cells = {x for name in texts for x in frame[name].unique() if isinstance(x, str) and not x.isascii()}
    encoding = encoding_of("\n".join(cells).encode("latin1"))
    return in_memory(frame.replace({x: x.encode("latin1").decode(encoding, "replace") for x in cells}))


def _excel(path: Path, expected: set[str]) -> Opened:
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    found = {name: _header(rows[:_HEAD_ROWS], expected) for name, rows in sheets.items() if rows}
    most = max((fit[0] for fit, _ in found.values()), default=0)
    if not found:
        return Opened(iter([]), 0)
    name, *others = (name for name, (fit, _) in found.items() if fit[0] == most)
    if others:
        raise ValueError(f"the sheets {[name, *others]} could each be the table. Keep only one of them")
    rows, at = sheets[name], found[name][1]
    frame = pd.DataFrame(rows[at + 1 :], columns=list(map(text_of, rows[at])), dtype=object)
    return Opened(map(_without_empty_rows, _numbered(iter([frame]), at + 2)), len(frame))


def _head(path: Path) -> bytes:
    with pa.input_stream(path) as stream:
        return stream.read(_SNIFFED_BYTES)


def encoding_of(head: bytes) -> str:
    import chardet

    found = chardet.detect(head, max_bytes=len(head) + 1, include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise ValueError("it is not a text file")
    return found.lower()


def _delimited(path: Path, expected: set[str], numeric: set[str]) -> Opened:
    head = _head(path)
    encoding = encoding_of(head)
    sample = head[: 2**20].decode(encoding, "replace")
    if "\0" in sample.rstrip("\0"):
        raise ValueError("it is not a text file")

    def layout(delimiter: str) -> tuple[Any, ...]:
        reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
        lines = [(row, reader.line_num) for row in islice(reader, _HEAD_ROWS)]
        fit, at = _header([row for row, _ in lines], expected)
        regular = sum(len(row) == len(lines[at][0]) > 1 for row, _ in lines[at:])
        return (fit[0], regular, fit[1]), delimiter, at, lines

    _, delimiter, at, lines = max(map(layout, ",;\t|"), key=lambda one: one[0])
    rows = [row for row, _ in lines[at + 1 :] if any(map(str.strip, row))]
    if not rows:
        return Opened(iter([]), 0)
    # Separators at the ends of the lines add nameless, empty columns.
    names, width = lines[at][0], Counter(map(len, rows)).most_common(1)[0][0]
    if not any("".join(row[min(width, len(names)) :]).strip() for row in (names, *rows)):
        names = (names + [""] * width)[:width]
    size = len(head) if len(head) < _SNIFFED_BYTES else max(path.stat().st_size, len(head))
    estimate = size * sample.count("\n") // min(len(head), 2**20)
    reading = pyarrow.csv.ReadOptions(
        use_threads=False,
        block_size=2**22,
        skip_rows=lines[at][1],
        column_names=list(map(str, range(len(names)))),
        encoding="utf8" if encoding.startswith("utf-8") else encoding,
    )
    typed = numeric and _typed(path, reading, delimiter, names, rows, numeric)
    frames = _numbered(iter(typed), at + 2) if typed else _records(path, reading, delimiter, names, at + 2)
    return Opened(map(_without_empty_rows, frames), estimate, delimiter == ";")


def _typed(
    path: Path, reading: Any, delimiter: str, names: list[str], head: list[list[str]], numeric: set[str]
) -> list[pd.DataFrame]:
    """A tidy file whole, with its `numeric` columns parsed on the way, which is several times faster.

    It gives nothing if any cell or row needs a closer look.
    """
    mark = decimal_mark([cell.strip() for row in head for cell in row]) or "." * (delimiter == ",")
    plain = re.compile(rf"-?\d*[{mark or '.'}]?\d*(e[+-]?\d+)?|NA|\.")
    types = {}
    for key, name, *cells in zip(reading.column_names, names, *head, strict=False):
        others = "".join(filterfalse(plain.fullmatch, cells)) if fold(text_of(name)) in numeric else "text"
        types[key] = pa.large_string() if others else pa.float64()
        if re.search(r"\d[.,]\d", others):  # its decimal mark may need the other columns' spelling
            return []
    if not mark or mark == delimiter or len(types) < len(names):
        return []
    reading = copy.copy(reading)
    reading.use_threads = True
    try:
        table = pyarrow.csv.read_csv(
            path,
            reading,
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=["", "NA", "."], decimal_point=mark),
        )
    except pa.ArrowInvalid:
        return []
    if any(_swallower(batch, delimiter) is not None for batch in table.to_batches()):
        return []
    return [table.to_pandas(split_blocks=True).set_axis(names, axis=1)]


def _swallower(batch: pa.RecordBatch, delimiter: str) -> int | None:
    """A row with a cell that holds the following rows, as after a quotation mark that is left open.

    Unlike prose, such a cell has a row's worth of separators to each line, with no space after them.
    """
    separator = re.compile(f"{re.escape(delimiter)}(?! )")
    for column in batch.columns:
        characters = column.buffers()[2] if column.type == pa.large_string() else None
        if characters is None or not (np.frombuffer(characters, np.uint8) == ord("\n")).any():
            continue
        for row, cell in enumerate(column.to_pylist()):
            breaks = len(re.findall(r"[\r\n]+", cell.rstrip("\r\n"))) or cell.count("\n")
            if 0 < breaks * (batch.num_columns - 1) <= len(separator.findall(cell)):
                return row
    return None


def _records(
    path: Path, reading: Any, delimiter: str, names: list[str], first: int
) -> Iterator[pd.DataFrame]:
    ragged: dict[int, Any] = {}

    def note(row: Any) -> str:
        ragged[row.number - reading.skip_rows - 1] = row
        return "skip"

    parsing = pyarrow.csv.ParseOptions(
        delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=note
    )
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(reading.column_names, pa.large_string()))

    def check(before: float) -> None:
        for number, row in list(ragged.items()):
            if number < before and row.text.strip(f' \t\r\0\x1a"{delimiter}'):
                raise ValueError(
                    f"row {first + number} has {row.actual_columns} cells where the header has {len(names)}: "
                    f"{row.text:.60}. Remove any note below the table, and quote text that holds "
                    f"{delimiter!r}"
                )

    done = 0
    with pyarrow.csv.open_csv(path, reading, parsing, as_text) as batches:
        for batch in batches:
            skipped = np.sort(np.array(list(ragged), int))
            numbers = np.arange(done, done := done + len(batch))
            numbers += np.searchsorted(skipped - np.arange(len(skipped)), numbers, "right")
            check(int(numbers.max(initial=0)))
            if (row := _swallower(batch, delimiter)) is not None:
                raise ValueError(
                    f"row {first + numbers[row]} opens a quotation mark that takes in the rows below it. "
                    "Remove or close it"
                )
            yield batch.to_pandas().set_axis(names, axis=1).set_axis(first + numbers)
    check(np.inf)


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    empty = frame
    for k in range(frame.shape[1]):
        cells = empty.iloc[:, k]
        blank = cells.isna() if cells.dtype == float else cells.astype(str).str.strip() == ""
        if not blank.any():
            return frame
        empty = empty[blank]
    return frame.drop(empty.index)
