"""A draft spec from a patient table."""

import json
import re
from decimal import ROUND_DOWN, Context
from os import PathLike
from pathlib import Path

import numpy as np

from brjax.errors import InputError, listing
from brjax.io.cells import fold
from brjax.io.tables import Source, Table
from brjax.spec import MAX_ARMS, MAX_CRITERIA

_ID = ("usubjid", "subjid", "id", "patient_id", "patient", "subject_id", "subject")
_ARM = ("trt01p", "trt01a", "trtp", "trta", "arm", "treatment", "trt", "group", "allocation", "rx")
_CONTROL = re.compile(r"placebo|control|none|standard|usual|sham|^0$")
_BASELINE = re.compile(
    r"^(age|sex|gender|race|ethnic|site|cent(re|er)|region|bmi|height|weight|prior)|base|bl$"
)
_GOOD = re.compile(r"respon|remission|recover|cure|improv|surviv|success|alive")
_TIME = re.compile(r"time|days|months|years|^aval$")
_EVENT = re.compile(r"^cnsr$|event|died|death$|status|censor")
_BENEFIT = 'role = "benefit"  # check\nbetter = "higher"  # check'
_RISK = 'role = "risk"  # check\nbetter = "lower"  # check'
_MOST_LEVELS = 10


def _toml(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _find(table: Table, names: tuple[str, ...]) -> str | None:
    return next((column for name in names for column in table.frame if fold(column) == name), None)


def init(data: Source, *, arm: str | None = None) -> str:
    """A spec in TOML that runs as it is. Its roles and directions are guesses, and it says so."""
    table = Table(data, expected=[arm] if arm else _ID + _ARM)
    arm = arm or _find(table, _ARM)
    if arm is None:
        raise InputError(
            f"{table.name}: name the column of arms with --arm. It has {listing(table.frame, 30)}."
        )
    table.require([arm])
    spellings = {fold(name): name for name in reversed(table.labels(arm)[1]) if name}
    arms = sorted(spellings.values(), key=lambda name: (not _CONTROL.search(fold(name)), name))
    if not 2 <= len(arms) <= MAX_ARMS:
        raise InputError(
            f"{table.name}: {arm!r} has {len(arms):,} values, and arms are 2 to {MAX_ARMS}. Use --arm."
        )
    key = _find(table, _ID)
    table.put(arm, table.positions(arm, arms, "the arms", missing=("",)))
    table = table.where(table.frame[arm].to_numpy() >= 0)
    others = [
        column
        for column in table.frame.columns[~table.frame.columns.duplicated(keep=False)]
        if column and fold(column) not in (fold(arm), *_ID, *_ARM) and not _is_preference(table, column)
    ]
    baseline = [column for column in others if _BASELINE.search(fold(column))]
    criteria = _criteria(table, [column for column in others if column not in baseline], arm)
    if not criteria:
        raise InputError(
            f"{table.name} has no column that could be an outcome. It has {listing(table.frame, 30)}."
        )
    path = Path(data).resolve().as_posix() if isinstance(data, str | PathLike) else None
    lines = [
        f"title = {_toml(table.path.name if table.path else 'Benefit-risk assessment')}",
        "# Remove this note once every role and direction below has been checked.",
        'note = "DRAFT: the criteria, their roles and their directions are unchecked guesses."',
        f"arms = {_toml(arms)}  # the first is the reference",
        "\n[data]",
        *([f"path = {_toml(path)}  # or relative to this spec"] if path else []),
        *([f"id = {_toml(key)}"] if key else []),
        f"arm = {_toml(arm)}",
        "\n# To adjust for covariates and rank the arms for each patient too:",
        '# [model]\n# kind = "latent_trait"',
        f"# covariates = {_toml(baseline)}",
        "\n# Keep the criteria that matter. Replace `better` by `worst` and `best` before stating weights.",
    ]
    for name, keys in list(criteria.items())[:MAX_CRITERIA]:
        lines += [f"[criteria.{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else _toml(name)}]", *keys, ""]
    equal = ", ".join(f"{_toml(name)} = 1" for name in criteria)
    return "\n".join(
        [*lines, "# Without weights, all are equally likely.", "# [weights]", f"# mean = {{ {equal} }}\n"]
    )


def _is_preference(table: Table, column: str) -> bool:
    name = fold(column)
    return name == "confidence" or (name.startswith("weight_") and name.removeprefix("weight_") in table)


def _criteria(table: Table, columns: list[str], arm: str) -> dict[str, list[str]]:
    kinds = {column: kind for column in columns if (kind := _kind(table, column, arm))}
    times = [c for c, kind in kinds.items() if 'type = "binary"' not in kind and _TIME.search(fold(c))]
    flags = [c for c, kind in kinds.items() if kind[0] == 'type = "binary"' and _EVENT.search(fold(c))]
    criteria = {}
    if len(times) == 1 and flags and np.nanmin(time := table.parse(times[0])[0]) >= 0:
        codes = table.labels(arm)[0]
        horizon = min(np.nanquantile(time[codes == k], 0.9) for k in np.unique(codes))
        horizon = float(Context(prec=6, rounding=ROUND_DOWN).create_decimal(str(horizon)))
        flag = min(flags, key=len)
        criteria[times[0]] = [
            _BENEFIT,
            'type = "time_to_event"',
            f"time = {_toml(times[0])}",
            f"{'censored' if re.search('cnsr|censor', fold(flag)) else 'event'} = {_toml(flag)}",
            f'summary = "restricted_mean"\nhorizon = {horizon:.6g}',
        ]
        del kinds[times[0]], kinds[flag]
    for column, kind in kinds.items():
        good = bool(_GOOD.search(fold(column))) or kind[0] != 'type = "binary"'
        criteria[column] = [_BENEFIT if good else _RISK, *kind, f"column = {_toml(column)}"]
    return criteria


def _kind(table: Table, column: str, arm: str) -> list[str]:
    """The keys that say what a column holds; none if it cannot be an outcome."""
    probe = table.where()
    flags, (numbers, text) = probe.flags(column), table.parse(column)
    binary, codes = not probe.faults, table.labels(arm)[0]
    if binary and np.isnan(flags).any() and not (flags == 0).any() and flags.size > np.isnan(flags).sum():
        return ['type = "binary"', 'blank = "no"  # check: or "missing"']
    values = flags if binary else numbers
    seen = np.isfinite(values)
    levels = np.unique(values[seen])
    if (text.any() and not binary) or len(levels) < 2 or np.bincount(codes, seen).min() < 2:
        return []
    if binary:
        return ['type = "binary"']
    if len(levels) <= _MOST_LEVELS and not (levels % 1).any():
        return ['type = "ordinal"', f"levels = {_toml(levels.astype(int).tolist())}"]
    return ['type = "continuous"']
