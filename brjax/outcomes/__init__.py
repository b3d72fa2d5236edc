"""Outcome types: each has its prior, its likelihood and the value of its criterion. Arrays only."""

from brjax.outcomes.base import Outcome
from brjax.outcomes.binary import Binary
from brjax.outcomes.continuous import Continuous
from brjax.outcomes.count import Count
from brjax.outcomes.ordinal import Ordinal
from brjax.outcomes.time_to_event import TimeToEvent

OUTCOMES: dict[str, type[Outcome]] = {
    "continuous": Continuous,
    "binary": Binary,
    "ordinal": Ordinal,
    "count": Count,
    "time_to_event": TimeToEvent,
}
