"""The spec: what to assess, with which model and preferences."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from brjax.decision.values import ValueFunctions
from brjax.errors import listing, suggest
from brjax.inference.nuts import Settings
from brjax.schema import Labels, Name, Names, NotNegative, Section, Whole
from brjax.spec.criteria import PER_ARM_KEYS, Criterion
from brjax.spec.rows import Derived, Filter
from brjax.spec.weights import Weights

MAX_ARMS = 20
MAX_CRITERIA = 100
MAX_DRAWS = 1_000_000
MAX_CELLS = 100_000_000
"""Of draws x arms x criteria, which the per-arm model holds whole."""

_LATENT_KEYS = ("covariates", "prediction", "loadings", "anchors", "priors")


class Data(Section):
    path: Annotated[Name, BeforeValidator(str)] | None = None
    id: Name = "id"
    arm: Name = "arm"
    exposure: Name | None = None
    where: Filter | None = None
    columns: dict[Name, Derived] | None = None


class Posterior(Section):
    path: Annotated[Name, BeforeValidator(str)] | None = None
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
    independent: bool | None = None
    sampler: Literal["exact", "nuts", "laplace"] | None = None
    chains: Whole = Field(2, ge=2, le=64)
    warmup: Whole = Field(150, ge=20, le=100_000)
    samples: Whole = Field(1000, ge=20, le=100_000)
    max_samples: Whole | None = Field(None, ge=20, le=800_000)

    @model_validator(mode="before")
    @classmethod
    def _small_models_sample_longer(cls, given: Any) -> Any:
        per_arm = isinstance(given, dict) and given.get("kind", "per_arm") == "per_arm"
        return {"samples": 5000, **given} if per_arm and "max_samples" not in given else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        unused = [key for key in _LATENT_KEYS if getattr(self, key) != Model.model_fields[key].default]
        if self.kind == "per_arm" and unused:
            raise ValueError(f'{listing(unused)} would be ignored. It needs kind = "latent_trait".')
        if self.kind != "per_arm" and self.independent:
            raise ValueError('independent would be ignored. It needs kind = "per_arm".')
        if self.sampler == ("laplace" if self.kind == "per_arm" else "exact"):
            raise ValueError(
                f'The {self.kind} model has no {self.sampler} sampler. Remove the key "sampler".'
            )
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

    @property
    def settings(self) -> Settings:
        return Settings(self.chains, self.warmup, self.samples, self.max_samples or 8 * self.samples)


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
    aggregation: Literal["additive", "product", "scale_loss"] = "additive"
    margin: NotNegative = 0.0
    data: Data = Data()
    posterior: Posterior = Posterior()
    model: Model = Model.model_validate({})
    criteria: Annotated[dict[Name, Criterion], Field(min_length=1, max_length=MAX_CRITERIA)]
    weights: Weights = Weights()
    report: Report = Report()

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        self.weights.check_names(list(self.criteria))
        for name in self.model.anchors or ():
            if name not in self.criteria:
                raise ValueError(
                    f"model.anchors has {name!r}, which is no criterion. {suggest(name, self.criteria)}"
                )
        if self.model.anchors and len({self.criteria[name].role for name in self.model.anchors}) != 2:
            raise ValueError("model.anchors must name one benefit and one risk.")
        taken = {self.data.id: "the id", self.data.arm: "the arm"}
        taken |= {column: "an outcome" for name in self.criteria for column in self.columns_of(name).values()}
        for name in self.model.covariates:
            if name in taken:
                raise ValueError(
                    f"Column {name!r} is {taken[name]}, so it cannot be a baseline covariate too."
                )
        return self

    @model_validator(mode="after")
    def _suits_the_model(self) -> Self:
        per_arm = self.model.kind == "per_arm"
        for name, criterion in self.criteria.items():
            if not per_arm and (keys := [key for key in PER_ARM_KEYS if getattr(criterion, key) is not None]):
                raise ValueError(f'criteria.{name}: {keys[0]} needs kind = "per_arm" under [model].')
            if per_arm and self.weights.stated and criterion.worst is None:
                raise ValueError(
                    f"criteria.{name}: stated weights need stated ranges, since a weight is the worth of "
                    "going from worst to best. Give worst and best in place of better."
                )
            try:
                criterion.check_arms(self.arms)
            except ValueError as error:
                raise ValueError(f"criteria.{name}: {error}") from None
        if per_arm and self.report != Report():
            raise ValueError('report: patients can be profiled only under kind = "latent_trait".')
        if per_arm and (cells := self.draws * len(self.arms) * len(self.criteria)) > MAX_CELLS:
            raise ValueError(
                f"draws x arms x criteria is {cells:,}; the limit is {MAX_CELLS:,}. Lower draws."
            )
        return self

    def columns_of(self, name: str) -> dict[str, str]:
        """A criterion's columns in the patient table. Those from a table of its own bear its name."""
        criterion = self.criteria[name]
        if not criterion.table:
            return criterion.columns
        if criterion.type == "time_to_event":
            return {"time": f"{name}_time", "event": f"{name}_event"}
        return criterion.columns | {"column": name}

    def columns(self, *, with_outcomes: bool) -> list[str]:
        """The patient table's columns that it names."""
        measured = [column for name in self.criteria for column in self.columns_of(name).values()]
        return [self.data.id, *self.model.covariates, *([self.data.arm, *measured] if with_outcomes else [])]

    @property
    def labels(self) -> dict[str, str]:
        return {name: criterion.label or name for name, criterion in self.criteria.items()}

    def of_role(self, role: str) -> list[str]:
        return [name for name, criterion in self.criteria.items() if criterion.role == role]

    @property
    def numeric_columns(self) -> set[str]:
        """Those that are numbers if they look like numbers, and whose spelling never matters."""
        preferences = ["confidence", *(f"weight_{name}" for name in self.criteria)]
        labels = [
            self.data.id,
            self.data.arm,
            *self.model.categorical,
            *(c for one in self.data.where or () for c in one),
        ]
        labels += [
            str(one.columns.get("column"))
            for one in self.criteria.values()
            if one.type == "ordinal" or getattr(one, "blank", None)
        ]
        return {*self.columns(with_outcomes=True), *preferences} - set(labels)

    @property
    def reads_table(self) -> bool:
        return any(map(self.columns_of, self.criteria))

    @property
    def variables(self) -> bool:
        """Whether any evidence is in the user's own posterior."""
        baselines = [one.relative.baseline_on_link for one in self.criteria.values() if one.relative]
        entries = [entry for one in self.criteria.values() for entry in one.entries.values()]
        return any(one and one.variable for one in (*self.criteria.values(), *entries, *baselines))

    @property
    def clips(self) -> bool:
        """Whether straight lines stop at the ends of their range, as curves always do."""
        return self.out_of_range == "clip" or self.aggregation != "additive"

    def extends(self, name: str) -> bool:
        """Whether a criterion's partial value goes on changing outside its range."""
        return not self.clips and self.criteria[name].value.shape in ("linear", "piecewise")

    def value_functions(self, criteria: list[str], ranges: np.ndarray) -> ValueFunctions:
        """`ranges` are the worst and best values of `criteria`, in the units that the functions will get."""
        chosen = [self.criteria[name] for name in criteria]
        shapes = (one.value.build(one.worst or 0, one.best or 0, clip=self.clips) for one in chosen)
        return ValueFunctions(ranges[0], ranges[1], tuple(shapes))

    def rng(self, *purpose: str) -> np.random.Generator:
        """The seed gives each purpose a stream of its own."""
        return np.random.default_rng([self.seed, *"\0".join(purpose).encode()])

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)
