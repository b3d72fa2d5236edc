"""Population models as TOML files, shipped or the user's own."""

import dataclasses
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

import numpy as np
import pandas as pd
from pydantic import AfterValidator, Field, model_validator

from brjax.errors import InputError, listing, suggest
from brjax.examples import leopold
from brjax.fviii import Hazard, Kinetics, Population, Residual
from brjax.fviii.hazards import PROTECTIONS, TRENDS
from brjax.fviii.population import ETAS
from brjax.fviii.records import DAY
from brjax.io.fviii import expressions
from brjax.io.specs import read_settings
from brjax.schema import Name, Number, Section

Clock = Literal["held", "trial"]
Size = Annotated[Number, Field(ge=1e-9, le=1e9)]
SizeOrZero = Annotated[Number, Field(ge=0, le=1e9)]


def _among(known: Any, what: str) -> Any:
    def check(name: str) -> str:
        if name not in known:
            raise ValueError(f"{name!r} is no {what}. {suggest(name, known)}")
        return name

    return Annotated[str, AfterValidator(check)]


Parameter: TypeAlias = _among(ETAS, "parameter")  # type: ignore[valid-type]


class Typical(Section):
    cl: Size
    v1: Size
    q: Size | None = None
    v2: Size | None = None
    f: Size = 1.0
    baseline: SizeOrZero = 0.0

    @model_validator(mode="after")
    def _compartments(self) -> Self:
        if (self.q is None) != (self.v2 is None):
            raise ValueError("Give both q and v2 for two compartments, or neither for one.")
        return self


class Effect(Section):
    """(x / reference) ** exponent, exp(slope * (x - reference)), or any `multiplier`."""

    parameter: Parameter
    covariate: Name | None = None
    reference: Number | None = None
    exponent: Number | None = None
    slope: Number | None = None
    multiplier: Name | None = None
    fixed: bool = False

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = {key for key, value in self if value is not None} - {"parameter", "fixed"}
        if given not in ({"multiplier"}, *({"covariate", "reference", key} for key in ("exponent", "slope"))):
            raise ValueError("Give covariate and reference with exponent or slope; or multiplier alone.")
        if self.exponent is not None and (self.reference or 0) <= 0:
            raise ValueError("A power's reference must be positive.")
        self.covariates  # noqa: B018 (parses the expression)
        return self

    @property
    def covariates(self) -> list[str]:
        return [self.covariate] if self.covariate else expressions.names(str(self.multiplier))

    @property
    def key(self) -> str | None:
        """Which key holds the coefficient."""
        return None if self.multiplier else "slope" if self.exponent is None else "exponent"

    def design(self, covariates: pd.DataFrame) -> np.ndarray:
        """Not finite for a patient whose multiplier is not positive."""
        with np.errstate(all="ignore"):
            if self.multiplier:
                value = expressions.evaluate(self.multiplier, lambda name: covariates[name].to_numpy())
                return np.log(np.broadcast_to(value, len(covariates)))
            x = covariates[self.covariate].to_numpy()
            return x - self.reference if self.exponent is None else np.log(x / self.reference)


class ResidualError(Section):
    sd_prop: SizeOrZero = 0.0
    sd_add: SizeOrZero = 0.0
    combine: Literal["variances", "sds"] = "variances"

    @model_validator(mode="after")
    def _some(self) -> Self:
        if not self.sd_prop + self.sd_add:
            raise ValueError("sd_prop or sd_add must be positive.")
        return self


class BleedingHazard(Section):
    trend: _among(TRENDS, "trend")  # type: ignore[valid-type]
    rate: Annotated[Size, Field(le=1e4)]
    shape: Annotated[Number, Field(ge=-10, le=10)] | None = None
    protection: _among(PROTECTIONS, "protection") = "inhibition"  # type: ignore[valid-type]
    if50: Size | None = None
    slope: Size | None = None
    power: Size | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        kinds = TRENDS[self.trend], PROTECTIONS[self.protection]
        needed = [field.name for kind in kinds for field in dataclasses.fields(kind)]
        if {key for key, value in self if isinstance(value, float)} != set(needed):
            raise ValueError(f"A {self.trend} trend with {self.protection} takes exactly {listing(needed)}.")
        if negative := [key for key in kinds[0].positive if getattr(self, key) <= 0]:
            raise ValueError(f"A {self.trend} trend's {negative[0]} must be positive.")
        return self

    def build(self, *clock: float) -> Hazard:
        trend, protection = (
            kind(*(getattr(self, field.name) for field in dataclasses.fields(kind)))
            for kind in (TRENDS[self.trend], PROTECTIONS[self.protection])
        )
        return Hazard(trend, protection, *clock)  # type: ignore[arg-type]


class RandomCovariate(Section):
    """Normal, or with `log` its logarithm is; `centre` is the median. Values are raised to `floor`."""

    centre: Number
    sd: Size
    log: bool = False
    floor: Number | None = None

    @model_validator(mode="after")
    def _positive(self) -> Self:
        if self.log and self.centre <= 0:
            raise ValueError("With log, centre is the median on the covariate's own scale, and so positive.")
        return self

    def standardise(self, x: np.ndarray) -> np.ndarray:
        x = x if self.floor is None else np.maximum(x, self.floor)
        with np.errstate(divide="ignore"):
            return (np.log(np.maximum(x, 0) / self.centre) if self.log else x - self.centre) / self.sd

    def value(self, z: np.ndarray) -> np.ndarray:
        return self.centre * np.exp(self.sd * z) if self.log else self.centre + self.sd * z


class ModelFile(Section):
    name: Name
    product: str = ""
    assay: str = ""
    citation: str = ""
    source: str = ""
    notes: list[str] = []
    observed_span: Annotated[Size, Field(le=36500)]
    dose_range: tuple[Size, Size]
    lloq: Size
    assumed: list[Literal["observed_span", "dose_range", "lloq"]] = []
    approximate_covariates: bool = False
    typical: Typical
    effects: list[Effect] = Field([], max_length=50)
    omega2: dict[Parameter, Annotated[Number, Field(gt=0, le=9)]]
    correlation: dict[str, Annotated[Number, Field(gt=-1, lt=1)]] = {}
    covariance: dict[str, Number] = {}
    residual: ResidualError
    hazard: BleedingHazard | None = None
    random_covariates: dict[Name, RandomCovariate] = Field({}, max_length=30)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        absent = {name for name, value in self.typical if not value} | (set() if self.hazard else {"haz"})
        if unused := [x for x in (*self.omega2, *(one.parameter for one in self.effects)) if x in absent]:
            raise ValueError(f"The model has an eta or effect on {unused[0]!r}, but no value for it.")
        if not self.omega2.keys() - {"res", "haz"} or (self.hazard and "haz" not in self.omega2):
            raise ValueError("omega2 needs a kinetic parameter, such as cl, and haz if there is a hazard.")
        if clash := self.random_covariates.keys() & set(ETAS):
            raise ValueError(f"The covariate {clash.pop()!r} is named like a parameter. Rename it.")
        if self.dose_range[0] > self.dose_range[1]:
            raise ValueError("dose_range gives the lower limit first.")
        if np.linalg.eigvalsh(self.joint_covariance()).min() < 1e-9:
            raise ValueError(
                "The correlations and covariances are impossible together: not positive definite."
            )
        return self

    @property
    def etas(self) -> tuple[str, ...]:
        return tuple(name for name in ETAS if name in self.omega2)

    @property
    def needed_covariates(self) -> list[str]:
        return list(dict.fromkeys(name for effect in self.effects for name in effect.covariates))

    def joint_covariance(self) -> np.ndarray:
        """Of the etas and the standardised random covariates."""
        names = [*self.etas, *self.random_covariates]
        matrix = np.diag([self.omega2.get(name, 1.0) for name in names])
        sd = np.sqrt(matrix.diagonal())
        for key, entries, known in (
            ("correlation", self.correlation, names),
            ("covariance", self.covariance, self.etas),
        ):
            for pair, value in entries.items():
                found = {name.strip() for name in pair.split(",")}
                if len(found) != 2 or not found <= set(known):
                    raise ValueError(f"{key} has {pair!r}. Name two of {listing(known, 40)}, as in 'cl,v1'.")
                i, j = map(names.index, found)
                if matrix[i, j]:
                    raise ValueError(f"The pair {pair!r} is given twice.")
                matrix[i, j] = matrix[j, i] = value * (sd[i] * sd[j] if key == "correlation" else 1)
        return matrix

    def population(self, clock: Clock = "held") -> Population:
        """The model as arrays. The `trial` clock runs from time 0 to the end of the observed span."""
        if clock not in get_args(Clock):
            raise InputError(f"There is no clock {clock!r}. {suggest(str(clock), get_args(Clock))}")
        span = (0.0, DAY * self.observed_span) if clock == "trial" else ()
        return Population(
            Kinetics(**self.typical.model_dump(exclude_none=True)),
            Residual(self.residual.sd_prop, self.residual.sd_add, self.residual.combine == "sds"),
            self.etas,
            self.joint_covariance(),
            self.hazard.build(*span) if self.hazard else None,
            tuple(effect.parameter for effect in self.effects),
            np.array([getattr(one, one.key) if one.key else 1.0 for one in self.effects], float),
        )

    def design(self, covariates: pd.DataFrame) -> np.ndarray:
        """Patients by effects."""
        return np.reshape([effect.design(covariates) for effect in self.effects], (-1, len(covariates))).T

    def content(self) -> dict[str, Any]:
        """As its file has it."""
        return self.model_dump(mode="json", exclude_defaults=True)


ModelSource: TypeAlias = str | PathLike[str] | Mapping[str, Any] | ModelFile


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(leopold.MODELS.glob("*.toml"))}


def locate(source: ModelSource) -> ModelSource:
    """A shipped model's file in place of its name."""
    if not isinstance(source, str | PathLike):
        return source
    shipped = shipped_models()
    if source in shipped:
        return shipped[str(source)]
    if not Path(source).exists():
        raise InputError(
            f"The model {str(source)!r} is no file and no shipped model. {suggest(str(source), shipped)}"
        )
    return source


def read_model(source: ModelSource) -> ModelFile:
    """A shipped model by its name, a TOML file, or a dictionary of the same structure."""
    return read_settings(locate(source), ModelFile, "model")[0]
