"""Tables and numbers as plain text, for the terminal and every report alike."""

import math
from typing import NamedTuple


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str
    text_columns: int = 1
    """How many columns come before the numbers."""


def decimals(scale: float) -> int:
    """Enough for two significant digits of `scale`."""
    return min(12, max(0, 1 - math.floor(math.log10(scale)))) if scale > 0 else 2


def estimate(one: dict[str, float], *, percent: bool = False, places: int | None = None) -> str:
    factor, unit = (100, "%") if percent else (1, "")
    mean, lower, upper = (factor * one[key] for key in ("mean", "lower", "upper"))
    places = decimals(upper - lower) if places is None else places
    return f"{mean:z.{places}f}{unit} ({lower:z.{places}f} to {upper:z.{places}f})"


def chance(share: float) -> str:
    """A probability estimated from draws, which is never shown as certain."""
    return "<0.1%" if share < 0.0005 else ">99.9%" if share >= 0.9995 else f"{share:.1%}"
