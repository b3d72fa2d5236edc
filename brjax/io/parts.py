"""A large output made of parts that survive a crash, and appear as one file only when all are there.

A part is named by a digest of all that went into it. A rerun therefore reuses exactly those whose inputs are
unchanged, and needs no other record of what was done.
"""

import json
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from filelock import FileLock, Timeout

from brjax.errors import InputError
from brjax.io import output
from brjax.results.subgroups import Totals

_HASHES_AT_ONCE = 2**22


class Parts:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.part"

    def _write(self, target: Path, write: Callable[[Path], object]) -> None:
        staged = self.folder / "unfinished.tmp"
        try:
            write(staged)
            with staged.open("r+b") as file:
                os.fsync(file.fileno())
            staged.replace(target)
        finally:
            staged.unlink(missing_ok=True)

    def has(self, key: str) -> bool:
        """A damaged part counts as absent."""
        try:
            with zipfile.ZipFile(self._path(key)) as archive:
                return archive.testzip() is None
        except (OSError, zipfile.BadZipFile):
            return False

    def put(self, key: str, rows: pd.DataFrame, totals: Totals) -> None:
        sink, table = pa.BufferOutputStream(), pa.Table.from_pandas(rows, preserve_index=False)
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        arrays: dict[str, Any] = {
            "rows": np.frombuffer(sink.getvalue(), np.uint8),
            "labels": json.dumps(totals.labels),
            **totals.sums,
        }

        def write(path: Path) -> None:
            with path.open("wb") as file:
                np.savez(file, **arrays)

        self._write(self._path(key), write)

    def rows(self, key: str) -> pd.DataFrame:
        with np.load(self._path(key)) as part:
            return pa.ipc.open_stream(part["rows"]).read_pandas()

    def totals(self, key: str) -> Totals:
        with np.load(self._path(key)) as part:
            labels = [(column, level) for column, level in json.loads(str(part["labels"]))]
            return Totals(labels, {name: part[name] for name in part if name not in ("rows", "labels")})

    def publish(
        self, target: Path, keys: Iterable[str], attrs: dict[str, Any], beside: dict[str, output.Writer]
    ) -> None:
        """The files `beside` it come first, and the target last."""

        def write(path: Path) -> None:
            _join(path, map(self.rows, keys), attrs, as_csv=target.suffix.lower() == ".csv")
            output.publish(target.parent, beside)

        self._write(target, write)


def _join(path: Path, frames: Iterator[pd.DataFrame], attrs: dict[str, Any], *, as_csv: bool) -> None:
    def table(frame: pd.DataFrame) -> pa.Table:
        return output.inert(frame) if as_csv else pa.Table.from_pandas(frame, preserve_index=False)

    first = table(next(frames))
    if as_csv:
        writer = pyarrow.csv.CSVWriter(path, first.schema, write_options=output.csv_options(first))
    else:
        schema = first.schema.with_metadata(first.schema.metadata | {"PANDAS_ATTRS": json.dumps(attrs)})
        writer = pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=["arm"])
    with writer:
        writer.write_table(first)
        for frame in frames:
            writer.write_table(table(frame).cast(first.schema))


@contextmanager
def parts_of(target: Path) -> Iterator[Parts]:
    """The folder of unfinished work beside `target`. One run holds it at a time, and success removes it."""
    folder = target.with_name(f"{target.name}.partial")
    lock, finished = FileLock(folder / "lock", blocking=False), False
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
        yield Parts(folder)
        finished = True
    except Timeout:
        raise InputError(f"Another run is writing {target}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error}. Earlier results are intact, and a rerun goes on from "
            f"the work in {folder}."
        ) from None
    finally:
        if lock.is_locked:
            for pattern in ("*.ids", "*.tmp", *["*.part"] * finished):
                for path in folder.glob(pattern):
                    path.unlink()
            lock.release()
            with suppress(OSError):  # it stays if it holds finished parts, or anything that is not ours
                (folder / "lock").unlink(missing_ok=True)
                folder.rmdir()


class IdLedger:
    """Finds ids that may occur twice in a long table, keeping their hashes on disk if given a folder."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self.count = folder, 0
        self.runs: list[np.ndarray | Path] = []

    @staticmethod
    def hashes(ids: pd.Series) -> np.ndarray:
        return pd.util.hash_pandas_object(ids, index=False, categorize=False).to_numpy()

    def add(self, ids: pd.Series) -> np.ndarray:
        """Their hashes, in order."""
        hashes = self.hashes(ids)
        self.count += len(hashes)
        if self.folder:
            (path := self.folder / f"{len(self.runs)}.ids").write_bytes(np.sort(hashes).tobytes())
        self.runs.append(path if self.folder else np.sort(hashes))
        return hashes

    def repeated(self) -> np.ndarray:
        """A few hashes that occur more than once, found one range of hashes at a time."""
        passes, found = -(-self.count // _HASHES_AT_ONCE), []
        for k in range(passes if len(self.runs) > 1 else 0):
            low, high = (np.uint64(x) for x in (2**64 * k // passes, 2**64 * (k + 1) // passes - 1))
            runs = (np.fromfile(run, np.uint64) if isinstance(run, Path) else run for run in self.runs)
            hashes = np.sort(
                np.concatenate(
                    [run[run.searchsorted(low) : run.searchsorted(high, "right")].copy() for run in runs]
                )
            )
            found += hashes[1:][hashes[1:] == hashes[:-1]][:20].tolist()
        return np.array(found[:20], np.uint64)
