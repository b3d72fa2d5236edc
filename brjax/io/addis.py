"""Workspaces of the ADDIS MCDA tool (mcda-elicitation-web, schema 1.3 and 1.4), read as specs."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from brjax.errors import InputError, listing

_LINKS = {
    "relative-normal": "identity",
    "relative-identity-normal": "identity",
    "relative-logit-normal": "logit",
    "relative-log-normal": "log",
    "relative-cloglog-normal": "cloglog",
    "relative-survival": "log",
}
_FAMILIES = {
    "dbeta": ("beta", "alpha", "beta"),
    "dbeta-logit": ("beta", "alpha", "beta"),
    "dbeta-cloglog": ("beta", "alpha", "beta"),
    "dnorm": ("normal", "mu", "sigma"),
    "dgamma": ("gamma", "alpha", "beta"),
    "dsurv": ("hazard", "alpha", "beta"),
    "dt": ("student_t", "mu", "stdErr", "dof"),
    "range": ("uniform", "lowerBound", "upperBound"),
}
"""The spec's name for each distribution, and the workspace's names of its parameters."""
_SUMMARIES = {"median": "median", "mean": "mean", "survivalAtTime": "survival"}


class _Part(BaseModel):
    """Keys that do not bear on the analysis are passed over."""

    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False)


class _ValueFunction(_Part):
    range: tuple[float, float] | None = None
    direction: Literal["increasing", "decreasing"] | None = None
    type: Literal["linear", "piecewise-linear", "piece-wise-linear"] = "linear"
    cutoffs: list[float] = []
    values: list[float] = []


class _Unit(_Part):
    type: str = "custom"
    label: str = ""


class _Source(_Part):
    id: str
    pvf: _ValueFunction = _ValueFunction()
    unit_of_measurement: _Unit | str | None = None
    scale: tuple[float | None, float | None] = (None, None)


class _Titled(_Part):
    title: str


class _Criterion(_Titled):
    is_favorable: bool | None = None
    data_sources: list[_Source] = Field(min_length=1)


class _Performance(_Part):
    type: str
    value: Any = None
    parameters: dict[str, Any] = {}


class _Measurement(_Part):
    effect: _Performance | None = None
    distribution: _Performance | None = None


class _Row(_Part):
    criterion: str
    data_source: str
    alternative: str | None = None
    performance: _Measurement

    @property
    def chosen(self) -> _Performance | None:
        """The distribution, or else the point value."""
        both = (self.performance.distribution, self.performance.effect)
        return next((one for one in both if one and one.type != "empty"), None)


class _Statement(_Part):
    type: Literal["ordinal", "exact swing", "ratio bound"]
    criteria: tuple[str, str]
    ratio: float | None = None
    bounds: tuple[float, float] | None = None


class Workspace(_Titled):
    schema_version: str = Field(pattern=r"^1\.[34]\.\d+$")
    criteria: dict[str, _Criterion]
    alternatives: dict[str, _Titled]
    performance_table: list[_Row]
    preferences: list[_Statement] | dict[Literal[""], None] = []


def as_spec(workspace: Workspace, name: str) -> dict[str, Any]:
    """Arms and criteria go by their titles. Straight lines extend beyond their range, as in ADDIS."""
    arms, names = _titles(workspace.alternatives, name), _titles(workspace.criteria, name)
    criteria = {}
    for row in workspace.performance_table:
        if row.criterion not in names or row.alternative not in (None, *arms):
            raise InputError(
                f"{name}: performanceTable has a row for {row.criterion!r} and {row.alternative!r}, which "
                "are not among its criteria and alternatives."
            )
    for key, criterion in workspace.criteria.items():
        rows = [row for row in workspace.performance_table if row.criterion == key and row.chosen]
        try:
            criteria[criterion.title] = _criterion(criterion, rows, arms)
        except (KeyError, IndexError, TypeError, AttributeError) as error:
            raise InputError(
                f"{name}: {criterion.title!r} has an incomplete distribution ({error!r})."
            ) from None
        except ValueError as error:
            raise InputError(f"{name}: {criterion.title!r} {error}") from None
    statements = workspace.preferences if isinstance(workspace.preferences, list) else []
    pairs = [[names.get(key, key) for key in one.criteria] for one in statements]
    weights = {
        "order": [pair for pair, one in zip(pairs, statements, strict=True) if one.type == "ordinal"],
        "ratios": [
            {"of": of, "to": to}
            | ({"equals": one.ratio} if one.type == "exact swing" else {"between": one.bounds})
            for (of, to), one in zip(pairs, statements, strict=True)
            if one.type != "ordinal"
        ],
    }
    weights = {key: given for key, given in weights.items() if given}
    return {"title": workspace.title, "arms": list(arms.values()), "criteria": criteria, "weights": weights}


def _titles(parts: dict[str, Any], name: str) -> dict[str, str]:
    titles = [part.title for part in parts.values()]
    if repeated := sorted({title for title in titles if titles.count(title) > 1}):
        raise InputError(f"{name} has the title {listing(repeated)} more than once. Rename all but one.")
    return dict(zip(parts, titles, strict=True))


def _criterion(criterion: _Criterion, rows: list[_Row], arms: dict[str, str]) -> dict[str, Any]:
    used = {row.data_source for row in rows}
    sources = [source for source in criterion.data_sources if source.id in used]
    if len(used) != 1 or len(sources) != 1:
        raise ValueError(f"has values from {len(used)} data sources. It needs exactly one of those it lists.")
    if len({row.alternative for row in rows}) < len(rows) or (
        len(rows) > 1 and not all(r.alternative for r in rows)
    ):
        raise ValueError("has more than one value for an alternative.")
    (source,), chosen = sources, [row.chosen for row in rows if row.chosen]
    if rows[0].alternative is None:
        evidence = {"relative": _relative(chosen[0], arms)}
        hazards = [chosen[0].parameters["baseline"]] if chosen[0].type == "relative-survival" else []
    else:
        entries = {arms[str(row.alternative)]: _entry(one) for row, one in zip(rows, chosen, strict=True)}
        if absent := [arm for arm in arms.values() if arm not in entries]:
            raise ValueError(f"has no value for {listing(absent)}. Fill it in, or remove the criterion.")
        evidence, hazards = {"by_arm": entries}, [one.parameters for one in chosen if one.type == "dsurv"]
    unit = source.unit_of_measurement
    unit = unit if isinstance(unit, _Unit) else _Unit(label=unit or "")
    share = unit.type in ("percentage", "decimal") or unit.label in ("%", "Proportion")
    # A difference in shares, or a range that runs past them, is no probability.
    probability = share and source.scale[0] == 0 and all(0 <= x <= 1 for x in source.pvf.range or ())
    kind = _survival(hazards) if hazards else {"type": "binary" if probability else "continuous"}
    label = {"unit": unit.label} if unit.label and not share else {}
    return kind | evidence | label | _preferences(source.pvf, criterion.is_favorable)


def _distribution(kind: str, parameters: dict[str, Any]) -> dict[str, Any]:
    if kind not in _FAMILIES:
        raise ValueError(f"has the distribution {kind!r}; brjax reads {listing(['exact', *_FAMILIES], 20)}.")
    family, *keys = _FAMILIES[kind]
    return {family: [parameters[key] for key in keys]}


def _entry(performance: _Performance) -> dict[str, Any]:
    exact = performance.type == "exact"
    return {"exact": performance.value} if exact else _distribution(performance.type, performance.parameters)


def _relative(performance: _Performance, arms: dict[str, str]) -> dict[str, Any]:
    if performance.type not in _LINKS:
        raise ValueError(
            f"has relative effects of type {performance.type!r}; brjax reads {listing(_LINKS, 9)}."
        )
    baseline, effects = performance.parameters["baseline"], performance.parameters["relative"]
    rows, columns, data = (effects["cov"][key] for key in ("rownames", "colnames", "data"))
    # A beta that carries its link, and a hazard, are on their own scale; all else is on the link's.
    own_scale = baseline["type"] in ("dbeta-logit", "dbeta-cloglog", "dsurv")
    if own_scale and performance.type not in (f"relative-{baseline['type'][6:]}-normal", "relative-survival"):
        raise ValueError(f"has a {baseline['type']} baseline, which does not suit {performance.type}.")
    if performance.type == "relative-survival" and baseline["type"] != "dsurv":
        raise ValueError("has relative survival, which needs a dsurv baseline.")
    return {
        "link": _LINKS[performance.type],
        "baseline" if own_scale else "baseline_on_link": _distribution(baseline["type"], baseline),
        "mean": {arms[key]: effects["mu"][key] for key in rows},
        "covariance": [[row[columns.index(key)] for key in rows] for row in data],
    }


def _survival(hazards: list[dict[str, Any]]) -> dict[str, Any]:
    summaries = {(one["summaryMeasure"], one.get("time", one.get("survivalAtTime"))) for one in hazards}
    (measure, time), *others = summaries
    if others or measure not in _SUMMARIES:
        raise ValueError(f"needs one summaryMeasure for all alternatives, from {listing(_SUMMARIES)}.")
    horizon = {"horizon": time} if measure == "survivalAtTime" else {}
    return {"type": "time_to_event", "summary": _SUMMARIES[measure]} | horizon


def _preferences(pvf: _ValueFunction, favourable: bool | None) -> dict[str, Any]:
    if pvf.direction is None and favourable is None:
        raise ValueError("has neither a value function nor isFavorable, so which end is better is unknown.")
    rising = pvf.direction == "increasing" if pvf.direction else favourable
    stated: dict[str, Any] = {"role": "benefit" if (rising if favourable is None else favourable) else "risk"}
    if pvf.range is None:
        stated["better"] = "higher" if rising else "lower"
    else:
        stated["worst"], stated["best"] = sorted(pvf.range, reverse=not rising)
    if pvf.type != "linear":
        if len(pvf.cutoffs) != len(pvf.values):
            raise ValueError("has a piecewise value function whose cutoffs and values differ in number.")
        stated["value"] = {"shape": "piecewise", "points": list(zip(pvf.cutoffs, pvf.values, strict=True))}
    return stated
