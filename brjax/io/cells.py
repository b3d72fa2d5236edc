"""What a table's cell says: as a label, and as a number in either decimal convention."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float

MISSING = ("", ".", "na", "n/a", "#n/a", "nan", "null")
_INVISIBLE = re.compile("[\0\u200b-\u200f\u2060\ufeff]")
_SPACE = " \u00a0\u202f'\u2019"
_EVIDENCE_ROWS = 1000


def text_of(value: object) -> str:
    if pd.isna(value) is True:
        return ""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if whole else _INVISIBLE.sub("", str(value)).strip()  # type: ignore[call-overload]


def fold(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _pattern(mark: str) -> str:
    """A number with that decimal mark, whose thousands may be set apart."""
    grouped = rf"[1-9]\d{{0,2}}([{',' if mark == '.' else '.'}{_SPACE}]\d{{3}})+"
    return rf"^[+-]?(({grouped}|\d+)(\{mark}\d*)?|\{mark}\d+)([eE][+-]?\d+)?$"


def _read_as(texts: pa.Array, mark: str) -> Float[np.ndarray, " cell"]:
    valid = pc.if_else(pc.match_substring_regex(texts, _pattern(mark)), texts, None)
    plain = pc.replace_substring_regex(valid, f"[{',' if mark == '.' else '.'}{_SPACE}]", "")
    return pc.cast(pc.replace_substring(plain, ",", "."), pa.float64()).to_numpy(zero_copy_only=False)


def _texts(column: pd.Series) -> pa.Array:
    texts = pa.array(column.astype("str"), pa.large_string())
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    return pc.utf8_trim_whitespace(texts)


def _only_text(column: pd.Series) -> pd.Series:
    """A spreadsheet's column mixes numbers, which need no reading, with text."""
    return column.where([isinstance(x, str) for x in column]) if column.dtype == object else column


def decimal_mark(texts: list[str]) -> str | None:
    """The decimal mark, if some of the texts can be read with it alone and none with the other alone."""
    fits = {mark: set(filter(re.compile(_pattern(mark)).match, texts)) for mark in ".,"}
    marks = [mark for mark, other in (".,", ",.") if fits[mark] - fits[other]]
    return marks[0] if len(marks) == 1 else None


class Parsed(NamedTuple):
    numbers: Float[np.ndarray, " row"]
    """NaN where there is none."""
    text: Bool[np.ndarray, " row"]
    """Where a cell holds something else, or a number such as 1,234 that the table leaves in doubt."""


class Decimals:
    """A table's convention, from its first rows: a column's own if they show one, or else the others'."""

    def __init__(self, frame: pd.DataFrame, *, semicolons: bool) -> None:
        self.head, self.semicolons = frame.iloc[:_EVIDENCE_ROWS], semicolons
        self.has_commas: bool | None = None

    def _mark(self, name: str | None = None) -> str | None:
        """As one column shows it, or all together."""
        frame = self.head if name is None else self.head.loc[:, self.head.columns == name]
        cells = frame.select_dtypes([object, "str"]).to_numpy().ravel()
        return decimal_mark(
            [x.strip(" <>") for x in set(cells) if isinstance(x, str) and ("," in x or "." in x)]
        )

    def parse(self, column: pd.Series, name: str) -> Parsed:
        if pd.api.types.is_numeric_dtype(column):
            return Parsed(column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool))
        if (
            column.dtype != object
            and len(column) > _EVIDENCE_ROWS
            and column.head(_EVIDENCE_ROWS).nunique() < 50
        ):
            codes, distinct = pd.factorize(column, use_na_sentinel=False)  # flags and levels: read each once
            return Parsed(*(x[codes] for x in self._each(pd.Series(distinct), name)))
        return self._each(column, name)

    def _each(self, column: pd.Series, name: str) -> Parsed:
        texts = _texts(written := _only_text(column))
        blank = pc.fill_null(pc.is_in(pc.ascii_lower(texts), pa.array(MISSING)), True)
        numbers = self._numbers(pc.if_else(blank, None, texts), name)
        unread = np.isnan(numbers) & texts.is_valid().to_numpy(False) & ~blank.to_numpy(False)
        if column.dtype == object:
            others = column.where(written.isna())
            typed = pd.to_numeric(others.where([not hasattr(x, "year") for x in others]), errors="coerce")
            typed = typed.to_numpy(float, na_value=np.nan)
            numbers, unread = np.fmax(numbers, typed), unread | (others.notna().to_numpy() & np.isnan(typed))
        return Parsed(numbers, unread)

    def _numbers(self, texts: pa.Array, name: str) -> Float[np.ndarray, " row"]:
        commas, points = (pc.any(pc.match_substring(texts, mark)).as_py() for mark in ",.")
        # Where commas may be decimal, 1.234 may be a thousand.
        doubtful = commas or (points and (self.semicolons or self._shows_commas()))
        own = self._mark(name) if doubtful else "."
        mark, points_in_doubt = own or self._mark(), self.semicolons
        if mark == "," and not (own or commas or self.semicolons):  # another column's 1,2 may be a list
            mark, points_in_doubt = None, True
        if mark and not (commas if mark == "." else points):
            try:
                plain = pc.replace_substring(texts, ",", ".") if commas else texts
                return pc.cast(plain, pa.float64()).to_numpy(zero_copy_only=False)
            except pa.ArrowInvalid:
                pass  # some cell is no plain number
        encoded = pc.dictionary_encode(texts, null_encoding="encode")
        distinct = pc.replace_substring(encoded.dictionary, "\u2212", "-")
        if mark:
            numbers = _read_as(distinct, mark)
            if commas and points:  # among decimals, a lone 50,125 may be a slip for 50.125
                lone = pc.match_substring_regex(distinct, rf"^[+-]?\d+[{',' if mark == '.' else '.'}]\d+$")
                numbers = np.where(pc.fill_null(lone, False).to_numpy(False), np.nan, numbers)
        else:
            point, comma = (_read_as(distinct, one) for one in ".,")
            with_comma = pc.fill_null(pc.match_substring(distinct, ","), False).to_numpy(False)
            certain = ~(with_comma | points_in_doubt)
            numbers = np.where(
                np.isnan(point), comma, np.where(np.isnan(comma) | (point == comma) | certain, point, np.nan)
            )
        infinite = pc.fill_null(pc.match_substring_regex(distinct, r"(?i)^\+?inf(inity)?$"), False).to_numpy(
            False
        )
        return np.where(infinite, np.inf, numbers)[encoded.indices.to_numpy()]

    def _shows_commas(self) -> bool:
        if self.has_commas is None:
            texts = self.head.select_dtypes([object, "str"]).items()
            self.has_commas = any(column.astype("str").str.contains(r"\d,\d").any() for _, column in texts)
        return self.has_commas
