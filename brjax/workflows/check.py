"""Every fault of a spec and its data at once, without fitting."""

import copy
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from brjax.errors import InputError
from brjax.io.adam import Sources, Study, every_fault
from brjax.io.specs import SpecSource, explain, place_of, unchecked_spec
from brjax.results.checks import unequal_missingness
from brjax.schema import UNKNOWN
from brjax.spec import Posterior, Spec
from brjax.workflows.inputs import Inputs, read_inputs


def check(spec: SpecSource, data: Sources | None = None, *, posterior: Any = None) -> list[str]:
    """Read everything that `assess` would. Raise `InputError` with all the faults, or return the warnings.

    The data are checked against as much of the spec as is usable.
    """
    given, name, path = unchecked_spec(spec)
    folder = path.parent if path else Path()
    usable, faults = (given, []) if isinstance(given, Spec) else _usable_part(copy.deepcopy(given))
    found = [f"{name}:", *(f"- {fault}" for fault in faults)] if faults else []
    if usable:
        study = (
            Study(usable, data, folder)
            if usable.reads_table and (data is not None or usable.data.path)
            else None
        )

        def read(part: Spec) -> Inputs:
            own = copy.copy(study)
            if own:
                own.spec = part
            user = posterior
            if not part.variables and (faults or part is not usable):  # another criterion may read them
                part, user = part.model_copy(update={"posterior": Posterior()}), None
            return read_inputs(part, own if part.reads_table else None, user, folder)

        try:
            inputs = read(usable)
        except InputError as error:
            found += str(error).splitlines()
            try:
                every_fault(read, _parts(usable))
            except InputError as more:
                found += str(more).splitlines()
    if found:
        raise InputError(_grouped(found))
    assert usable is not None
    notes = inputs.notes + usable.weights.cautions() + unequal_missingness(usable, *inputs.counts())
    return [str(note) for note in notes]


def _grouped(lines: list[str]) -> str:
    """Each fault once, under its file."""
    groups: dict[str, dict[str, None]] = {}
    heading = ""
    for line in lines:
        if line.startswith("- "):
            groups[heading][line] = None
        else:
            groups.setdefault(heading := line, {})
    return "\n".join(line for heading, faults in groups.items() for line in (heading, *faults))


def _parts(spec: Spec) -> Iterator[Spec]:
    """The spec with one criterion or covariate at a time, so that no fault hides another."""

    def only(criterion: str, covariates: list[str]) -> Spec:
        model = {"covariates": covariates, "effect_modifiers": [], "anchors": None, "loadings": "by_role"}
        columns = {name: one for name, one in (spec.data.columns or {}).items() if name in covariates}
        return spec.model_copy(
            update={
                "criteria": {criterion: spec.criteria[criterion]},
                "model": spec.model.model_copy(update=model),
                "data": spec.data.model_copy(
                    update={"columns": spec.data.columns if spec.data.where else columns}
                ),
                "weights": Spec.model_fields["weights"].default,
            }
        )

    yield from (only(name, []) for name in spec.criteria)
    yield from (only(next(iter(spec.criteria)), [name]) for name in spec.model.covariates)


def _usable_part(given: dict[str, Any]) -> tuple[Spec | None, list[str]]:
    """What is left of a spec without its faulty keys and criteria, and their faults."""
    faults: list[str] = []
    while True:
        try:
            return Spec.model_validate(given), faults
        except ValidationError as error:
            errors = error.errors()
        before = copy.deepcopy(given)
        places = [place_of(one) for one in errors]
        if faults and any(place in (["arms"], ["criteria"]) for place in places):
            return None, faults  # only what was taken out is missed
        faults += map(explain, errors)
        for one, place in zip(errors, places, strict=True):
            _drop(given, place or _place_named(explain(one)))
        if given == before or "arms" not in given:
            return None, faults


def _place_named(message: str) -> list[str]:
    """A fault of the spec as a whole has no place, but its message begins with one."""
    if criterion := re.match(r"criteria\.(.+?):", message):
        return ["criteria", criterion[1]]
    return re.findall(r"^\w+", message)


def _drop(given: dict[str, Any], place: list[Any]) -> None:
    with suppress(KeyError, TypeError, IndexError):
        if place[-1] == UNKNOWN:
            section = given
            for key in place[:-2]:
                section = section[key]
            del section[place[-2]]
        elif place[0] == "criteria" and len(place) > 1:
            del given["criteria"][place[1]]
            # Weights and anchors would now name a criterion that is not there.
            given.pop("weights", None)
            given["model"] |= {"anchors": None, "loadings": "by_role"}
        elif place[0] == "model":
            latent = "kind" in given["model"] and given["model"]["kind"] != "per_arm"
            given["model"] = {"kind": "latent_trait"} if latent else {}
        elif place[0] == "data":
            del given["arms"]  # without its data section, nothing can be read
        else:
            del given[place[0]]
