"""The dosing plan: which regimens are candidates, and what their outcomes are worth."""

import math
from collections.abc import Mapping
from os import PathLike
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from brjax.decision.population import runs
from brjax.decision.values import ValueFunctions
from brjax.errors import suggest
from brjax.fviii.records import DAY, WEEK
from brjax.fviii.regimens import WEEKDAYS, Regimen
from brjax.schema import Label, NotNegative, Positive, Section, Whole
from brjax.spec.values import Value
from brjax.spec.weights import Weights

CRITERIA = ("bleeds", "consumption", "infusions")
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_Vial = Annotated[Whole, Field(ge=1, le=100_000)]


def _weekday(name: str) -> str:
    for short, full in zip(WEEKDAYS, _DAYS, strict=True):
        if len(name.strip()) >= 3 and full.startswith(name.strip().lower()):
            return short
    raise ValueError(f"{name!r} is no day of the week. {suggest(name, WEEKDAYS)}")


class _Timing(Section):
    days: Annotated[list[Annotated[str, AfterValidator(_weekday)]], Field(min_length=1)] | None = None
    every: Annotated[Positive, Field(ge=0.5, le=28)] | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.days is None) == (self.every is None):
            raise ValueError('Give either days, as in ["Mon", "Thu"], or every, a number of days.')
        if self.days and len(set(self.days)) < len(self.days):
            raise ValueError("A day is listed twice.")
        return self

    def regimen(self, hour: float, doses: list[float] | None = None) -> Regimen:
        doses = doses or [0.0]
        if self.every:
            gap = DAY * self.every
            return Regimen(tuple(hour + gap * k for k in range(len(doses))), tuple(doses), gap * len(doses))
        times = [hour + DAY * WEEKDAYS.index(day) for day in self.days or ()]
        amounts = np.resize(doses, len(times))[np.argsort(times)]
        return Regimen(tuple(sorted(times)), tuple(amounts.tolist()), WEEK)


class Schedule(_Timing):
    unequal: bool = True
    """Whether the dose before the longest gap may be larger than the others."""


class Stated(_Timing):
    doses: Annotated[list[Annotated[Positive, Field(le=1e6)]], Field(min_length=1, max_length=14)]

    @model_validator(mode="after")
    def _one_each(self) -> Self:
        if self.days and len(self.doses) not in (1, len(self.days)):
            raise ValueError("Give one dose, or one for each of the days.")
        return self


class Range(Section):
    worst: Positive
    best: NotNegative = 0.0
    value: Value = Value()

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.worst <= self.best:
            raise ValueError("Less is better here, so worst must be above best.")
        self.value.knots(self.worst, self.best)
        return self


class Criteria(Section):
    """Bleeds a year, IU/kg a year and infusions a week. The last two reach 50 IU/kg every day."""

    bleeds: Range = Range(worst=5.0)
    consumption: Range = Range(worst=18250.0)
    infusions: Range = Range(worst=7.0)


class Target(Section):
    trough: Positive = 1.0
    probability: Annotated[Positive, Field(lt=1)] = 0.9


class Alert(Section):
    """The default threshold is the paper's for all information at ages 12 and over."""

    threshold: Annotated[Positive, Field(lt=1)] = 0.014
    days: Annotated[Whole, Field(ge=1)] = 7


class Own(Section):
    """What one patient has in place of the plan's."""

    weights: Weights | None = None
    target: Target | None = None
    current: Stated | None = None


def _usual_schedules(*cycles: list[str] | float) -> list[Schedule]:
    return [Schedule(days=one) if isinstance(one, list) else Schedule(every=one) for one in cycles]


STANDARD = _usual_schedules(["Mon", "Thu"], ["Mon", "Wed", "Fri"], 3.0, 2.0)
EXTENDED = _usual_schedules(["Mon"], 5.0, 4.0, ["Mon", "Thu"])


class Plan(Section):
    vials: Annotated[list[_Vial], Field(min_length=1, max_length=50)] = [250, 500, 1000, 2000, 3000]
    most_vials: Annotated[Whole, Field(ge=1)] | None = None
    dose_range: tuple[Positive, Annotated[Positive, Field(le=1000)]] | None = None
    schedules: Annotated[list[Schedule], Field(max_length=200)] | None = None
    regimens: Annotated[list[Stated], Field(max_length=5000)] = []
    hour: Annotated[NotNegative, Field(lt=24)] = 8.0
    thresholds: Annotated[list[Positive], Field(min_length=1, max_length=8)] = [1.0, 3.0, 5.0]
    target: Target = Target()
    alert: Alert = Alert()
    criteria: Criteria = Criteria()
    weights: Weights = Weights()
    aggregation: Literal["additive", "product"] = "additive"
    out_of_range: Literal["extend", "clip"] = "extend"
    draws: Annotated[Whole, Field(ge=100, le=20_000), AfterValidator(lambda n: math.prod(runs(n)))] = 2000
    seed: Annotated[Whole, Field(ge=0)] = 0
    patients: dict[Label, Own] = {}

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.dose_range and self.dose_range[0] > self.dose_range[1]:
            raise ValueError("dose_range gives the lower limit first, in IU/kg.")
        for weights in (self.weights, *(own.weights for own in self.patients.values() if own.weights)):
            weights.check_names(CRITERIA)
            weights.check(CRITERIA)
        return self

    def value_functions(self) -> ValueFunctions:
        ranges = [one for _, one in self.criteria]
        shapes = tuple(
            one.value.build(one.worst, one.best, clip=self.out_of_range == "clip") for one in ranges
        )
        return ValueFunctions(
            np.array([one.worst for one in ranges]), np.array([one.best for one in ranges]), shapes
        )


PlanSource: TypeAlias = str | PathLike[str] | Mapping[str, Any] | Plan
