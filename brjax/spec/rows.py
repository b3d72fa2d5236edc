"""The spec's row filters, and reductions of another table to one value for each patient. Data, never code."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from brjax.schema import Name, Number, Section

Cell = Annotated[bool, Field(strict=True)] | Number | Annotated[str, Field(strict=True)]
Cells = Annotated[
    list[Cell], BeforeValidator(lambda x: x if isinstance(x, list) else [x]), Field(min_length=1)
]


class Condition(Section):
    """All that are given must hold. A value, or a list of them, stands for `one_of`."""

    one_of: Cells | None = None
    none_of: Cells | None = None
    contains: Name | None = None
    at_least: Number | None = None
    at_most: Number | None = None
    above: Number | None = None
    below: Number | None = None

    @model_validator(mode="before")
    @classmethod
    def _values_stand_for_one_of(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Condition) else {"one_of": given}

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if all(value is None for _, value in self):
            raise ValueError(f"Give a value, or one of {', '.join(Condition.model_fields)}.")
        return self


Filter = Annotated[
    list[dict[Name, Condition]],
    BeforeValidator(lambda x: [x] if isinstance(x, dict) else x),
    Field(min_length=1),
]
"""A row passes if it meets all the conditions of any one entry."""


class Rows(Section):
    """Rows of another table, such as ADaM's ADAE, that has the patients' ids."""

    table: Annotated[Name, BeforeValidator(str)] | None = None
    where: Filter | None = None
    reduce: Literal["value", "any", "count", "worst"] | None = None

    @model_validator(mode="after")
    def _has_a_table(self) -> Self:
        if self.table is None and (self.where or self.reduce):
            raise ValueError("where and reduce need the table that they apply to.")
        return self

    @property
    def counts_rows(self) -> bool:
        return self.reduce in ("any", "count")


class Derived(Rows):
    """A column that the patient table gets from another table, such as a baseline value."""

    table: Annotated[Name, BeforeValidator(str)]
    reduce: Literal["value", "any", "count"] | None = None
    column: Name | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.counts_rows == (self.column is not None):
            raise ValueError('Give either a column, or reduce = "any" or "count".')
        return self

    @property
    def columns(self) -> dict[str, str]:
        return {"column": self.column} if self.column else {}
