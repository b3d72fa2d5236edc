"""What every settings file is built from: sections that refuse unknown keys, names and numbers."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from brjax.errors import listing, suggest


def _distinct(items: list[Any]) -> list[Any]:
    if repeated := sorted({item for item in items if items.count(item) > 1}, key=str):
        raise ValueError(f"{listing(repeated)} is listed more than once.")
    return items


def _label(value: Any) -> Any:
    """Arms and levels are labels, and may be written as numbers."""
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], AfterValidator(_distinct)]
Label = Annotated[Name, BeforeValidator(_label)]
Labels = Annotated[list[Label], AfterValidator(_distinct)]
Number = Annotated[float, Field(strict=True)]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Whole = Annotated[int, Field(strict=True)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        unknown = [key for key in given if key not in cls.model_fields] if isinstance(given, dict) else []
        if unknown:
            raise ValueError(
                " ".join(f"Unknown key {k!r}. {suggest(str(k), cls.model_fields)}" for k in unknown)
            )
        return given
