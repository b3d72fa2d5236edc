"""The spec's criteria: what is measured, where its evidence is, and what it is worth."""

from itertools import pairwise
from math import inf
from numbers import Real
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from brjax.errors import listing, suggest
from brjax.schema import Label, Labels, Name, Number, Whole
from brjax.spec.evidence import ArmEvidence, Prior, Relative
from brjax.spec.rows import Rows
from brjax.spec.values import Value

PREFERENCE_KEYS = ("label", "unit", "worst", "best", "better", "value")
"""What can change on a stored fit."""
PER_ARM_KEYS = ("by_arm", "relative", "variable", "prior", "prior_by_arm")


class _Criterion(Rows):
    role: Literal["benefit", "risk"]
    type: str
    label: Name | None = None
    unit: Name | None = None
    worst: Number | None = None
    best: Number | None = None
    better: Literal["higher", "lower"] | None = None
    value: Value = Value()
    by_arm: dict[Label, ArmEvidence] | None = None
    relative: Relative | None = None
    variable: Name | None = None
    prior: Prior | None = None
    prior_by_arm: dict[Label, Prior] | None = None
    column_keys: ClassVar[tuple[str, ...]] = ("column",)
    reductions: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="after")
    def _has_direction(self) -> Self:
        if (self.worst is None) != (self.best is None) or (self.worst is None and self.better is None):
            raise ValueError('Give both worst and best, or better = "higher" or "lower".')
        if self.worst is not None and self.worst == self.best:
            raise ValueError(f"worst equals best ({self.worst:g}); the range between them must not be empty.")
        if self.better and self.higher_is_better != (self.better == "higher"):
            raise ValueError(
                f"better = {self.better!r} contradicts worst = {self.worst:g}, best = {self.best:g}."
            )
        if self.value.points:
            if self.worst is None or self.best is None:
                raise ValueError("A piecewise value function needs worst and best.")
            self.value.knots(self.worst, self.best)
        if self.is_probability and not all(x is None or 0 <= x <= 1 for x in (self.worst, self.best)):
            raise ValueError("worst and best are probabilities here, between 0 and 1 (5% is 0.05).")
        return self

    @model_validator(mode="after")
    def _has_evidence(self) -> Self:
        keys = (self.column_keys[0], "by_arm", "relative", "variable")
        given = [key for key in keys if getattr(self, key) is not None]
        given += [keys[0]] * (self.counts_rows and not self.columns.get("column"))
        if self.reduce not in (None, "value", *self.reductions):
            raise ValueError(f"A {self.type} criterion's reduce is {listing(['value', *self.reductions])}.")
        if self.counts_rows and "column" in self.columns:
            raise ValueError(
                f'reduce = "{self.reduce}" counts the rows that pass where, and takes no column.'
            )
        if self.table and given != [keys[0]]:
            raise ValueError(f"A criterion with a table needs {keys[0]}, or a reduce that counts rows.")
        if len(given) != 1 or (self.columns and given != [keys[0]]):
            raise ValueError(f"Give its evidence in one way: {', '.join(keys[:-1])} or {keys[-1]}.")
        for place, entry in self.entries.items():
            try:
                entry.check(self.type, self.limits)
            except ValueError as error:
                raise ValueError(f"{place} {error}") from None
        if self.relative and (on_link := self.relative.baseline_on_link):
            try:
                on_link.check("continuous", (-inf, inf))
            except ValueError as error:
                raise ValueError(f"relative.baseline_on_link {error}") from None
        for prior in self.priors:
            prior.check(self.type)
        return self

    def check_arms(self, arms: list[str]) -> None:
        relative = self.relative and self.relative.mean
        for key, named in (
            ("by_arm", self.by_arm),
            ("relative.mean", relative),
            ("prior_by_arm", self.prior_by_arm),
        ):
            for arm in named or ():
                if arm not in arms:
                    raise ValueError(f"{key} has {arm!r}, which is no arm. {suggest(arm, arms)}")
        if self.by_arm is not None and (absent := [arm for arm in arms if arm not in self.by_arm]):
            raise ValueError(f"by_arm lacks {listing(absent)}.")
        if relative and len(absent := [arm for arm in arms if arm not in relative]) > 1:
            raise ValueError(
                f"relative.mean lacks {listing(absent)}. Only the baseline's arm may be left out."
            )

    @property
    def entries(self) -> dict[str, ArmEvidence]:
        """The evidence that the spec itself holds on the criterion's scale, by its place."""
        if self.relative and self.relative.baseline:
            return {"relative.baseline": self.relative.baseline}
        return {f"by_arm.{arm}": entry for arm, entry in (self.by_arm or {}).items()}

    @property
    def priors(self) -> list[Prior]:
        return [prior for prior in (self.prior, *(self.prior_by_arm or {}).values()) if prior]

    @property
    def is_probability(self) -> bool:
        return False

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the most that the criterion can be."""
        return (0, 1) if self.is_probability else (-inf, inf)

    @property
    def higher_is_better(self) -> bool:
        return self.better == "higher" if self.worst is None or self.best is None else self.best > self.worst

    @property
    def columns(self) -> dict[str, str]:
        """The columns that it names, by their key here."""
        return {key: getattr(self, key) for key in self.column_keys if getattr(self, key)}


class ContinuousCriterion(_Criterion):
    type: Literal["continuous"]
    column: Name | None = None
    reductions = ("worst",)


class BinaryCriterion(_Criterion):
    type: Literal["binary"]
    column: Name | None = None
    blank: Literal["no", "missing"] | None = None
    reductions = ("any",)

    @property
    def is_probability(self) -> bool:
        return True


class OrdinalCriterion(_Criterion):
    type: Literal["ordinal"]
    column: Name | None = None
    levels: Annotated[Labels, Field(min_length=2, max_length=50)]
    scores: list[Number]
    absent: Label | None = None
    reductions = ("worst",)

    @model_validator(mode="before")
    @classmethod
    def _numeric_levels_score_themselves(cls, given: Any) -> Any:
        levels = given.get("levels") if isinstance(given, dict) else None
        numeric = isinstance(levels, list) and all(isinstance(level, Real) for level in levels)
        return {"scores": levels, **given} if numeric else given

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if len(self.scores) != len(self.levels):
            raise ValueError(f"There are {len(self.levels)} levels but {len(self.scores)} scores.")
        if len({b > a for a, b in pairwise(self.scores) if a != b}) != 1:
            raise ValueError(f"scores must rise or fall along the levels; found {self.scores}.")
        if self.absent and (self.reduce != "worst" or self.absent not in (*self.levels, "missing")):
            raise ValueError('absent goes with reduce = "worst", and is one of the levels or "missing".')
        counts = [(f"{place}.counts", entry.counts) for place, entry in self.entries.items()]
        for place, one in [*counts, *(("prior.dirichlet", prior.dirichlet) for prior in self.priors)]:
            if isinstance(one, list) and len(one) != len(self.levels):
                raise ValueError(f"{place} has {len(one)} numbers for {len(self.levels)} levels.")
        return self

    @property
    def limits(self) -> tuple[float, float]:
        return min(self.scores, default=0), max(self.scores, default=0)


class CountCriterion(_Criterion):
    type: Literal["count"]
    column: Name | None = None
    exposure: Name | None = None
    column_keys = ("column", "exposure")
    reductions = ("count",)

    @property
    def limits(self) -> tuple[float, float]:
        return 0, inf


class TimeToEventCriterion(_Criterion):
    type: Literal["time_to_event"]
    time: Name | None = None
    event: Name | None = None
    censored: Name | None = None
    summary: Literal["median", "restricted_mean", "survival", "mean"]
    horizon: Number | None = Field(None, gt=0)
    intervals: Whole | None = Field(None, ge=1, le=50)
    column_keys = ("time", "event", "censored")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.time and (self.event is None) == (self.censored is None):
            raise ValueError("Give one of event (1 marks an event) and censored (0 marks an event).")
        if (self.horizon is None) != (self.summary in ("median", "mean")):
            raise ValueError('A horizon is needed for "restricted_mean" and "survival", and only for them.')
        if self.summary == "mean" and self.time:
            raise ValueError('Censored times do not tell the mean. Use summary = "restricted_mean".')
        if self.intervals and not self.time:
            raise ValueError("intervals needs patients' times.")
        if self.relative and not (
            self.relative.link == "log" and all(one.constant_hazard for one in self.entries.values())
        ):
            raise ValueError(
                'Relative effects on a time to an event are log hazard ratios: set link = "log", and give '
                "the baseline as { events, exposure }, { hazard } or a log hazard in baseline_on_link."
            )
        for place, entry in self.entries.items():
            if (self.horizon or 0) > (entry.follow_up or inf):
                raise ValueError(f"The horizon is beyond the follow_up of {place}. Shorten it.")
        return self

    @property
    def is_probability(self) -> bool:
        return self.summary == "survival"

    @property
    def limits(self) -> tuple[float, float]:
        return 0, 1 if self.is_probability else self.horizon or inf


Criterion = Annotated[
    ContinuousCriterion | BinaryCriterion | OrdinalCriterion | CountCriterion | TimeToEventCriterion,
    Field(discriminator="type"),
]
