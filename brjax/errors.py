"""What brjax raises and warns of."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A spec, table or stored fit cannot be used. The message names the cause and the remedy."""


class DataWarning(UserWarning):
    """The data were usable, but something in them was filled in or left out."""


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
