"""What every settings file is built from: sections that refuse unknown keys, names and numbers."""

from collections.abc import Callable
from numbers import Integral
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from brjax.errors import listing, suggest

UNKNOWN = "(unknown)"
"""Ends the location of an unknown key's fault."""


def _distinct(items: list[Any]) -> list[Any]:
    if repeated := sorted({item for item in items if items.count(item) > 1}, key=str):
        raise ValueError(f"{listing(repeated)} is listed more than once.")
    return items


def _plain(value: Any) -> Any:
    """A count or a level taken from a DataFrame is a NumPy integer."""
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def _label(value: Any) -> Any:
    """Arms and levels are labels, and may be written as numbers."""
    value = _plain(value)
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], AfterValidator(_distinct)]
Label = Annotated[Name, BeforeValidator(_label)]
Labels = Annotated[list[Label], AfterValidator(_distinct)]
Number = Annotated[float, Field(strict=True)]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Whole = Annotated[int, Field(strict=True), BeforeValidator(_plain)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="wrap")
    @classmethod
    def _known_keys(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        """An unknown key gets a suggestion, and hides none of the other faults."""
        unknown = [key for key in given if key not in cls.model_fields] if isinstance(given, dict) else []
        if not unknown:
            return validate(given)
        faults: list[Any] = [
            {
                "type": "value_error",
                "loc": (str(key), UNKNOWN),
                "input": key,
                "ctx": {"error": f"Unknown key {key!r}. {suggest(str(key), cls.model_fields)}"},
            }
            for key in unknown
        ]
        try:
            validate({key: value for key, value in given.items() if key not in unknown})
        except ValidationError as error:
            faults += error.errors()
        raise ValidationError.from_exception_data(cls.__name__, faults)
