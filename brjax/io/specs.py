"""Reading a spec, or other settings, from TOML or from Python objects."""

import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from brjax.errors import InputError, suggest
from brjax.outcomes import OUTCOMES
from brjax.schema import Section
from brjax.spec import Spec

S = TypeVar("S", bound=Section)
SpecSource = str | PathLike[str] | Mapping[str, Any] | Spec


def read_spec(source: SpecSource) -> tuple[Spec, Path | None]:
    return read_settings(source, Spec, "spec")


def read_settings(
    source: str | PathLike[str] | Mapping[str, Any] | S, schema: type[S], what: str
) -> tuple[S, Path | None]:
    """The checked settings, and their TOML file if they came from one. `what` names them in messages."""
    if isinstance(source, Section):
        return source, None
    if isinstance(source, Mapping):
        return validate(dict(source), schema, f"The {what}"), None
    path = Path(source)
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"The {what} {path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"The {what} {path} is not valid UTF-8 TOML: {error}.") from None
    return validate(given, schema, str(path)), path


def validate(given: dict[str, Any], schema: type[S], name: str) -> S:
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        raise InputError(
            f"{name}:\n" + "\n".join(f"- {_explain(fault)}" for fault in error.errors())
        ) from None


def _explain(fault: Mapping[str, Any]) -> str:
    place = list(fault["loc"])
    if place[:1] == ["criteria"]:
        del place[2:3]  # pydantic inserts the criterion's type
    match fault["type"]:
        case "value_error":
            message = str(fault["ctx"]["error"])
        case "missing":
            message = "This key is required."
        case "union_tag_not_found":
            message = f"The key type is required. {suggest('', OUTCOMES)}"
        case "union_tag_invalid":
            message = f"Unknown type {fault['ctx']['tag']!r}. {suggest(fault['ctx']['tag'], OUTCOMES)}"
        case "greater_than_equal" if fault["ctx"]["ge"] == 0:
            message = f"Must not be negative; found {fault['input']!r}."
        case "finite_number":
            message = f"Must be a finite number, not NaN or infinite; found {fault['input']!r}."
        case _:
            message = f"{fault['msg']}; found {fault['input']!r:.80}."
    return f"{'.'.join(map(str, place))}: {message}" if place else message
