"""Reading a spec, or other settings, from TOML or from Python objects."""

import json
import tomllib
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from brjax.errors import InputError, suggest
from brjax.io import addis
from brjax.io.formats import encoding_of
from brjax.outcomes import OUTCOMES
from brjax.schema import UNKNOWN
from brjax.spec import Spec

S = TypeVar("S", bound=BaseModel)
SpecSource = str | PathLike[str] | Mapping[str, Any] | Spec


def read_spec(source: SpecSource) -> tuple[Spec, Path | None]:
    given, name, path = unchecked_spec(source)
    return given if isinstance(given, Spec) else validate(given, Spec, name), path


def unchecked_spec(source: SpecSource) -> tuple[Spec | dict[str, Any], str, Path | None]:
    """A spec's content, what to call it, and its file."""
    if not isinstance(source, str | PathLike):
        return source if isinstance(source, Spec) else dict(source), "The spec", None
    if (path := Path(source)).suffix.lower() != ".json":
        return read_toml(path, "spec"), str(path), path
    workspace = validate(_parse(path, "workspace", json.loads, "JSON"), addis.Workspace, str(path))
    return addis.as_spec(workspace, str(path)), f"{path}, read as a spec", path


def read_settings(
    source: str | PathLike[str] | Mapping[str, Any] | S, schema: type[S], what: str
) -> tuple[S, Path | None]:
    """The checked settings, and their TOML file if they came from one. `what` names them in messages."""
    if isinstance(source, BaseModel):
        return source, None
    if isinstance(source, Mapping):
        return validate(dict(source), schema, f"The {what}"), None
    return validate(read_toml(Path(source), what), schema, str(source)), Path(source)


def read_toml(path: Path, what: str) -> dict[str, Any]:
    return _parse(path, what, tomllib.loads, "TOML")


def _parse(path: Path, what: str, loads: Callable[[str], Any], language: str) -> Any:
    try:
        content = path.read_bytes()
        return loads(content.decode(encoding_of(content)))
    except OSError as error:
        raise InputError(f"The {what} {path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"The {what} {path} is not valid {language}: {error}.") from None


def validate(given: dict[str, Any], schema: type[S], name: str) -> S:
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        raise InputError(
            f"{name}:\n" + "\n".join(f"- {explain(fault)}" for fault in error.errors())
        ) from None


def place_of(fault: Mapping[str, Any]) -> list[Any]:
    place = list(fault["loc"])
    if place[:1] == ["criteria"] and place[2:3] and place[2] in OUTCOMES:
        del place[2:3]  # pydantic inserts the criterion's type
    return place


def explain(fault: Mapping[str, Any]) -> str:
    place = place_of(fault)
    place = place[:-2] if place[-1:] == [UNKNOWN] else place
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
