"""The spec's evidence for the per-arm model: published summaries, distributions, relative effects, priors."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from brjax.errors import listing
from brjax.schema import Label, Name, NotNegative, Number, Positive, Section, Whole

Count = Annotated[Whole, Field(ge=0, le=10**12)]
Shapes = tuple[Positive, Positive]

SUMMARIES: dict[str, list[tuple[str, ...]]] = {
    "binary": [("events", "n")],
    "continuous": [("mean", "sd", "n"), ("mean", "se", "n")],
    "ordinal": [("counts",)],
    "count": [("events", "exposure")],
    "time_to_event": [("events", "exposure"), ("hazard",)],
}
"""What each type of criterion is summarised by."""
DISTRIBUTIONS = ("beta", "normal", "lognormal", "student_t", "gamma", "uniform", "exact")
_ANY_TYPE = [("estimate", "lower", "upper"), ("variable",), *((name,) for name in DISTRIBUTIONS)]


class ArmEvidence(Section):
    n: Annotated[Count, Field(ge=1)] | None = None
    missing: Count = 0
    events: Count | None = None
    exposure: Positive | None = None
    follow_up: Positive | None = None
    mean: Number | None = None
    sd: NotNegative | None = None
    se: NotNegative | None = None
    counts: list[Count] | None = None
    hazard: Shapes | None = None
    estimate: Number | None = None
    lower: Number | None = None
    upper: Number | None = None
    beta: Shapes | None = None
    normal: tuple[Number, NotNegative] | None = None
    lognormal: tuple[Number, NotNegative] | None = None
    student_t: tuple[Number, NotNegative, Positive] | None = None
    gamma: Shapes | None = None
    uniform: tuple[Number, Number] | None = None
    exact: Number | None = None
    variable: Name | None = None

    def form(self, kind: str) -> tuple[str, ...]:
        """Which of the forms open to a type of criterion this is. Any form may also state `n`."""
        given = {key for key, value in self if value is not None} - {"missing"}
        given -= {"follow_up"} if kind == "time_to_event" and self.constant_hazard else set()
        for form in SUMMARIES[kind] + _ANY_TYPE:
            if given in (set(form), {*form, "n"}):
                return form
        own = " or ".join("{ " + ", ".join(form) + " }" for form in SUMMARIES[kind])
        raise ValueError(
            f"has {listing(sorted(given), 9) or 'nothing'}. A {kind} criterion takes {own}, "
            f"{{ estimate, lower, upper }}, or one of {', '.join(DISTRIBUTIONS)} and variable."
        )

    @property
    def constant_hazard(self) -> bool:
        return self.hazard is not None or self.exposure is not None

    @property
    def observed(self) -> int | None:
        return sum(self.counts) if self.counts else self.n

    def check(self, kind: str, limits: tuple[float, float]) -> None:
        """`limits` are the values that the criterion can take at all."""
        form, (low, high) = self.form(kind), limits
        if kind != "count" and self.events and self.n and self.events > self.n:
            raise ValueError(f"has {self.events} events, above n = {self.n}.")
        if "mean" in form and self.n == 1:
            raise ValueError("needs n of 2 or more to have an SD.")
        if self.counts is not None and (not any(self.counts) or self.n not in (None, sum(self.counts))):
            raise ValueError(f"has counts that sum to {sum(self.counts)}; they must sum to a positive n.")
        if self.missing and not self.observed:
            raise ValueError("needs n, the number observed, beside missing.")
        if self.uniform and self.uniform[0] > self.uniform[1]:
            raise ValueError("must give uniform = [low, high] in that order.")
        stated = [x for x in (self.lower, self.estimate, self.upper) if x is not None]
        if stated != sorted(stated):
            raise ValueError(f"needs lower <= estimate <= upper; found {stated}.")
        centres = [
            self.exact,
            *(self.uniform or ()),
            *(one[0] for one in (self.normal, self.student_t) if one),
        ]
        if any(x is not None and not low <= x <= high for x in (*stated, *centres)):
            percent = " (5% is 0.05)" if limits == (0, 1) else ""
            raise ValueError(f"lies outside the criterion's possible values, {low:g} to {high:g}{percent}.")


class Relative(Section):
    """Effects against a baseline arm, jointly normal on the link scale, as from a network meta-analysis."""

    link: Literal["identity", "log", "logit", "cloglog"]
    baseline: ArmEvidence | None = None
    baseline_on_link: ArmEvidence | None = None
    mean: Annotated[dict[Label, Number], Field(min_length=1)]
    covariance: list[list[Number]]

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if (self.baseline is None) == (self.baseline_on_link is None):
            raise ValueError("Give one of baseline (on the criterion's scale) and baseline_on_link.")
        size = len(self.mean)
        if {len(self.covariance), *map(len, self.covariance)} != {size}:
            raise ValueError(f"covariance must be {size} by {size}, in the order of mean.")
        matrix = np.array(self.covariance)
        scale = np.abs(matrix).max()
        if np.abs(matrix - matrix.T).max() > 1e-6 * scale:
            raise ValueError("covariance is not symmetric.")
        # Published matrices are rounded, so a singular one may dip just below zero.
        if np.linalg.eigvalsh(matrix)[0] < -1e-4 * scale:
            raise ValueError("covariance is not positive semi-definite: it implies a negative variance.")
        return self


PRIORS = {
    "binary": [{"beta"}],
    "continuous": [{"mean", "sd", "n"}],
    "ordinal": [{"dirichlet"}],
    "count": [{"gamma"}],
    "time_to_event": [{"dependent"}, {"first"}, {"dependent", "first"}, {"independent"}],
}


class Prior(Section):
    """Gammas are [shape, rate]. A continuous prior is an earlier sample, pooled with the data."""

    beta: Shapes | None = None
    dirichlet: Positive | list[Positive] | None = None
    gamma: tuple[Positive, NotNegative] | None = None
    mean: Number | None = None
    sd: NotNegative | None = None
    n: Positive | None = None
    dependent: Positive | None = None
    first: tuple[Positive, NotNegative] | None = None
    independent: tuple[Positive, NotNegative] | None = None

    def check(self, kind: str) -> None:
        if {key for key, value in self if value is not None} not in PRIORS[kind]:
            forms = " or ".join("{ " + ", ".join(sorted(form)) + " }" for form in PRIORS[kind])
            raise ValueError(f"The prior of a {kind} criterion is {forms}.")
