"""What brjax raises and warns of."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import SupportsInt


class InputError(ValueError):
    """A spec, table or stored fit cannot be used. The message names the cause and the remedy."""


class DataWarning(UserWarning):
    """The data were usable, but something in them was filled in or left out."""


class Counted(DataWarning):
    """A warning about a number of rows, perhaps of a total, which adds up over the parts of a table."""

    def __init__(self, before: str, count: SupportsInt, total: int | None, after: str) -> None:
        super().__init__(before, int(count), total, after)

    def __str__(self) -> str:
        before, count, total, after = self.args
        return f"{before}{count:,}{'' if total is None else f' of {total:,}'}{after}"


def added_up(notes: Iterable[Warning], rows: int) -> list[Warning]:
    """Each warning once, with the counts of all parts of a table of so many rows."""
    found: dict[object, Warning] = {}
    for note in notes:
        if isinstance(note, Counted):
            before, count, total, after = note.args
            earlier = found[before, after].args[1] if (before, after) in found else 0
            found[before, after] = Counted(before, earlier + count, total and rows, after)
        else:
            found.setdefault(str(note), note)
    return list(found.values())


class ModelWarning(UserWarning):
    """The fit converged, but the model may not suit the data."""


class ConvergenceWarning(UserWarning):
    """The sampler's draws may not represent the posterior."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence pointing from a misspelt `name` to the nearest known one, or listing them."""
    lowered = {option.lower(): option for option in known}
    if nearest := get_close_matches(name.lower(), lowered, n=1):
        return f"Did you mean {lowered[nearest[0]]!r}?"
    return f"Choose from {listing(lowered.values(), 20)}."


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, quoted, and how many follow."""
    items = list(items)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
