"""From a criterion's patient rows or published summaries to each arm's evidence."""

from typing import Any, NamedTuple

import numpy as np

from brjax.errors import ModelWarning
from brjax.outcomes.base import Columns
from brjax.outcomes.survival import totals
from brjax.per_arm.posteriors import Categorical, Gaussian, Rates
from brjax.per_arm.sampling import Evidence
from brjax.per_arm.stated import Stated
from brjax.per_arm.survival import edges_by_events
from brjax.spec.criteria import Criterion, OrdinalCriterion, TimeToEventCriterion
from brjax.spec.evidence import DISTRIBUTIONS, ArmEvidence, Prior

_JEFFREYS_RATE = (0.5, 0.0)
_MOST_DISPERSION = 1.5


class Cell(NamedTuple):
    """One arm on one criterion. Evidence that is a name is a variable of the user's posterior."""

    evidence: Evidence | str
    observed: int | None = None
    missing: int = 0
    edges: np.ndarray | None = None
    """If the evidence is of hazards, their intervals."""


def _row(*values: object) -> list[np.ndarray]:
    return [np.array([value], float) for value in values]


def from_summary(criterion: Criterion, entry: ArmEvidence, prior: Prior, *, on_link: bool = False) -> Cell:
    kind = "continuous" if on_link else criterion.type
    first, edges = entry.form(kind)[0], None
    if kind == "time_to_event" and entry.constant_hazard:
        edges = np.array([0, entry.follow_up or np.inf])
    evidence: Evidence | str
    if entry.variable:
        evidence = entry.variable
    elif first in DISTRIBUTIONS or first == "hazard":
        evidence = Stated("gamma" if first == "hazard" else first, tuple(np.ravel(getattr(entry, first))))
    elif first == "estimate":
        stated = (entry.estimate, entry.lower, entry.upper)
        # The link keeps the draws possible. A limit on the scale's own end leaves no room for one.
        link = (
            "logit" if criterion.is_probability else "log" if criterion.limits == (0, np.inf) else "identity"
        )
        inside = not on_link and not set(stated) & set(criterion.limits)
        evidence = Stated("estimate", (link if inside else "identity", *stated))
    elif first == "mean":
        evidence = _gaussian(entry, prior)
    elif entry.exposure:
        shape, rate = prior.gamma or prior.first or prior.independent or _JEFFREYS_RATE
        evidence = Rates(*_row(entry.events, entry.exposure, shape, rate, 0))
    elif isinstance(criterion, OrdinalCriterion):
        shapes = np.broadcast_to(prior.dirichlet or 1 / len(criterion.levels), len(criterion.levels))
        evidence = Categorical(*_row(entry.counts, shapes, criterion.scores))
    else:
        events, n = entry.events or 0, entry.n or 0
        evidence = Categorical(*_row([events, n - events], prior.beta or [0.5, 0.5], [1, 0]))
    return Cell(evidence, entry.observed, entry.missing, edges)


def _gaussian(entry: ArmEvidence, prior: Prior) -> Gaussian:
    """The sample, pooled with the earlier one that the prior stands for."""
    n, mean, earlier = entry.n or 0, entry.mean or 0, prior.n or 0
    variance = (entry.sd or 0) ** 2 + n * (entry.se or 0) ** 2
    gap = (prior.mean or 0) - mean
    squares = (n - 1) * variance + max(earlier - 1, 0) * (prior.sd or 0) ** 2
    squares += n * earlier / (n + earlier) * gap**2
    return Gaussian(
        *_row(mean + gap * earlier / (n + earlier), np.sqrt(squares / (n + earlier - 1)), n + earlier)
    )


def from_rows(criterion: Criterion, columns: Columns, missing: int, prior: Prior, dispersion: float) -> Cell:
    """One arm's observed outcomes give what their published summary would.

    Counts with `dispersion` times Poisson's variance are worth that many times fewer events.
    """
    if isinstance(criterion, TimeToEventCriterion):
        return _survival(criterion, columns["time"], columns["event"] > 0, missing, prior)
    y = columns["column"]
    summary: dict[str, Any] = {"events": int(y.sum())}
    if isinstance(criterion, OrdinalCriterion):
        summary = {"counts": np.bincount(y.astype(int), minlength=len(criterion.levels)).tolist()}
    elif criterion.type == "continuous":
        summary = {"mean": np.sort(y).mean(), "sd": np.sort(y).std(ddof=1)}
    elif criterion.type == "count":
        exposure = np.sort(columns["exposure"]).sum() if "exposure" in columns else len(y)
        summary = {"events": y.sum() / dispersion, "exposure": exposure / dispersion}
    return from_summary(
        criterion, ArmEvidence.model_construct(None, n=len(y), missing=missing, **summary), prior
    )


def _survival(
    criterion: TimeToEventCriterion, time: np.ndarray, event: np.ndarray, missing: int, prior: Prior
) -> Cell:
    order = np.argsort(time)
    time, event = time[order], event[order]
    if criterion.intervals:
        edges = np.linspace(0, time[-1], criterion.intervals + 1)
    else:
        edges = edges_by_events(time, event, criterion.horizon or time[-1])
    dependent = (np.arange(len(edges) - 1) > 0) & (prior.independent is None)
    shape, rate = prior.independent or prior.first or _JEFFREYS_RATE
    shapes, rates = np.where(dependent, prior.dependent or 1.0, shape), np.where(dependent, 0.0, rate)
    return Cell(Rates(*totals(edges, time, event), shapes, rates, 1.0 * dependent), len(time), missing, edges)


def cautions(name: str, criterion: Criterion, cells: list[Cell]) -> list[Warning]:
    """Where the per-arm model's assumptions are likely to matter."""
    notes = []
    if any(isinstance(one.evidence, Gaussian) and one.evidence.n[0] < 4 for one in cells):
        notes.append(
            f"{name!r} has an arm of under 4 patients, whose mean has no finite variance. Rely on ranks and "
            "intervals, not on means."
        )
    if getattr(criterion, "summary", "") in ("median", "mean") and any(
        one.edges is not None and one.edges[-1] == np.inf for one in cells
    ):
        notes.append(
            f"{name!r} assumes a constant hazard, perhaps beyond the follow-up. Give follow_up with each "
            "arm's events and exposure to have a median checked against it."
        )
    return [ModelWarning(note) for note in notes]
