"""The spec: what to assess, with which model and preferences."""

from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from brjax.errors import listing, suggest
from brjax.schema import Labels, Name, Names, Number, Section, Whole

MAX_ARMS = 20
MAX_CRITERIA = 100
MAX_DRAWS = 1_000_000


class Data(Section):
    path: Annotated[Name, BeforeValidator(str)] | None = None
    id: Name = "id"
    arm: Name = "arm"


class Model(Section):
    kind: Literal["per_arm", "latent_trait"] = "per_arm"
    covariates: Names = []
    categorical: Names = []
    effect_modifiers: Names = []
    prediction: Literal["expected", "outcome"] = "expected"
    loadings: Literal["by_role", "full"] = "by_role"
    anchors: Annotated[Names, Field(min_length=2, max_length=2)] | None = None
    priors: Literal["default", "vague"] = "default"
    chains: Whole = Field(2, ge=2, le=64)
    warmup: Whole = Field(150, ge=20, le=100_000)
    samples: Whole = Field(1000, ge=20, le=100_000)
    max_samples: Whole | None = Field(None, ge=20, le=800_000)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key in ("categorical", "effect_modifiers"):
            if strays := [name for name in getattr(self, key) if name not in self.covariates]:
                raise ValueError(f"{key} has {listing(strays)}, which must also be listed in covariates.")
        if self.loadings == "full" and not self.anchors:
            raise ValueError(
                'loadings = "full" needs anchors: one benefit and one risk, each on one trait only.'
            )
        if self.max_samples and self.max_samples < self.samples:
            raise ValueError(f"max_samples ({self.max_samples}) is below samples ({self.samples}).")
        return self


class _Criterion(Section):
    role: Literal["benefit", "risk"]
    label: Name | None = None
    worst: Number | None = None
    best: Number | None = None
    better: Literal["higher", "lower"] | None = None
    column_keys: ClassVar[tuple[str, ...]] = ("column",)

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
        return self

    @property
    def higher_is_better(self) -> bool:
        return self.better == "higher" if self.worst is None or self.best is None else self.best > self.worst

    @property
    def columns(self) -> dict[str, str]:
        """The table's columns that it reads, by their key here."""
        return {key: getattr(self, key) for key in self.column_keys if getattr(self, key)}

    def _require_probabilities(self) -> None:
        if not all(x is None or 0 <= x <= 1 for x in (self.worst, self.best)):
            raise ValueError("worst and best are probabilities here, between 0 and 1 (5% is 0.05).")


class ContinuousCriterion(_Criterion):
    type: Literal["continuous"]
    column: Name


class BinaryCriterion(_Criterion):
    type: Literal["binary"]
    column: Name

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        self._require_probabilities()
        return self


class OrdinalCriterion(_Criterion):
    type: Literal["ordinal"]
    column: Name
    levels: Annotated[Labels, Field(min_length=2, max_length=50)]
    scores: list[Number]

    @model_validator(mode="before")
    @classmethod
    def _numeric_levels_score_themselves(cls, given: Any) -> Any:
        levels = given.get("levels") if isinstance(given, dict) else None
        numeric = isinstance(levels, list) and all(isinstance(level, int | float) for level in levels)
        return {"scores": levels, **given} if numeric else given

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if len(self.scores) != len(self.levels):
            raise ValueError(f"There are {len(self.levels)} levels but {len(self.scores)} scores.")
        if len({b > a for a, b in pairwise(self.scores) if a != b}) != 1:
            raise ValueError(f"scores must rise or fall along the levels; found {self.scores}.")
        return self


class CountCriterion(_Criterion):
    type: Literal["count"]
    column: Name
    exposure: Name | None = None
    column_keys = ("column", "exposure")


class TimeToEventCriterion(_Criterion):
    type: Literal["time_to_event"]
    time: Name
    event: Name | None = None
    censored: Name | None = None
    summary: Literal["median", "restricted_mean", "survival"]
    horizon: Number | None = Field(None, gt=0)
    intervals: Whole | None = Field(None, ge=1, le=50)
    column_keys = ("time", "event", "censored")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.event is None) == (self.censored is None):
            raise ValueError("Give one of event (1 marks an event) and censored (0 marks an event).")
        if (self.horizon is None) != (self.summary == "median"):
            raise ValueError('A horizon is needed for "restricted_mean" and "survival", and only for them.')
        if self.summary == "survival":
            self._require_probabilities()
        return self


Criterion = Annotated[
    ContinuousCriterion | BinaryCriterion | OrdinalCriterion | CountCriterion | TimeToEventCriterion,
    Field(discriminator="type"),
]


class Weights(Section):
    mean: dict[str, Annotated[Number, Field(ge=0)]] | None = None
    confidence: Number | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.mean is None and self.confidence is not None:
            raise ValueError("confidence needs the mean weights that it is about.")
        if self.mean is not None and not any(self.mean.values()):
            raise ValueError("At least one mean weight must be positive.")
        return self


class Report(Section):
    patients: Annotated[Labels, Field(max_length=12)] = []
    new_patients: Annotated[Name, BeforeValidator(str)] | None = None


class Spec(Section):
    """An assessment's settings, as in the TOML file. Nested sections may be given as dictionaries."""

    title: str = "Benefit-risk assessment"
    note: str | None = None
    arms: Annotated[Labels, Field(min_length=2, max_length=MAX_ARMS)]
    seed: Whole = Field(0, ge=0)
    draws: Whole = Field(10_000, ge=100, le=MAX_DRAWS)
    out_of_range: Literal["extend", "clip"] = "extend"
    data: Data = Data()
    model: Model = Model()
    criteria: Annotated[dict[Name, Criterion], Field(min_length=1, max_length=MAX_CRITERIA)]
    weights: Weights = Weights()
    report: Report = Report()

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        for key, names in (("weights.mean", self.weights.mean), ("model.anchors", self.model.anchors)):
            for name in names or ():
                if name not in self.criteria:
                    raise ValueError(
                        f"{key} has {name!r}, which is no criterion. {suggest(name, self.criteria)}"
                    )
        if self.weights.mean and (
            absent := [name for name in self.criteria if name not in self.weights.mean]
        ):
            raise ValueError(
                f"weights.mean lacks {listing(absent)}. Give every criterion a weight; 0 is allowed."
            )
        if self.model.anchors and len({self.criteria[name].role for name in self.model.anchors}) != 2:
            raise ValueError("model.anchors must name one benefit and one risk.")
        taken = {self.data.id: "the id", self.data.arm: "the arm"}
        taken |= {column: "an outcome" for one in self.criteria.values() for column in one.columns.values()}
        for name in self.model.covariates:
            if name in taken:
                raise ValueError(
                    f"Column {name!r} is {taken[name]}, so it cannot be a baseline covariate too."
                )
        return self

    def columns(self, *, with_outcomes: bool) -> list[str]:
        """The patient table's columns that it names."""
        measured = [column for criterion in self.criteria.values() for column in criterion.columns.values()]
        return [self.data.id, *self.model.covariates, *([self.data.arm, *measured] if with_outcomes else [])]

    @property
    def labels(self) -> dict[str, str]:
        return {name: criterion.label or name for name, criterion in self.criteria.items()}

    @property
    def preferences(self) -> tuple[dict[str, float], float]:
        """Mean weights that sum to 1, and their Dirichlet confidence: infinite for fixed weights.

        With no stated weights, this is the uniform distribution over all weights.
        """
        if self.weights.mean is None:
            return dict.fromkeys(self.criteria, 1 / len(self.criteria)), float(len(self.criteria))
        largest = max(self.weights.mean.values())
        total = sum(weight / largest for weight in self.weights.mean.values())
        mean = {name: self.weights.mean[name] / largest / total for name in self.criteria}
        return mean, self.weights.confidence or float("inf")
