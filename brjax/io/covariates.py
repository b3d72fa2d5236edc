"""Baseline covariates, from a table."""

import re

import numpy as np
from jaxtyping import Float

from brjax.errors import Counted
from brjax.io.cells import MISSING, fold
from brjax.io.tables import Table
from brjax.results.coding import Categorical, Covariate, Numeric
from brjax.spec import Spec

MAX_LEVELS = 100
_DRESSED_NUMBER = re.compile(r"[-+$€£]?\d[\d.,]* ?(%|[a-zA-Z/]{1,6})?")
_DATE = re.compile(r"\d{1,4}([-/.]\d{1,2}[-/.]|[- ]?[A-Za-z]{3}[- ]?)\d{2,4}([ T:][\d:.+Z]+)?")
_MARKUP = re.compile(r"</?[a-z]+>|&nbsp;|\*\*|\x1b\[\d*m")
_TEXT_REMEDY = "Leave a missing value blank; if the column holds categories, list it in model.categorical."


def learn(table: Table, spec: Spec) -> list[Covariate]:
    """A column of text is categorical and one of numbers is numeric; a mix must be declared."""
    learnt: list[Covariate] = []
    for name in spec.model.covariates:
        numbers, text = table.parse(name)
        declared = name in spec.model.categorical or table.frame[name].dtype == "category"
        if declared or (text.any() and np.isnan(numbers).all()):
            codes, levels = table.labels(name, missing=() if declared else MISSING)
            counts = dict(zip(levels, np.bincount(codes).tolist(), strict=True))
            counts = counts if declared else _one_spelling(counts)
            distinct = len(counts)
            learnt.append(Categorical.learn(name, counts))
            _check_levels(table, name, codes, levels, declared=declared)
        else:
            numbers = table.numbers(name, _TEXT_REMEDY)
            distinct = 1 + int(np.fmin.reduce(numbers) < np.fmax.reduce(numbers))
            learnt += [Numeric.learn(name, numbers)] if distinct > 1 else []
        if distinct < 2:
            table.faults.append(
                f"Covariate {name!r} is constant or wholly missing. Remove it from model.covariates."
            )
    return learnt


def _check_levels(table: Table, name: str, codes: np.ndarray, levels: list[str], *, declared: bool) -> None:
    if len(levels) > MAX_LEVELS:
        table.faults.append(
            f"Covariate {name!r} has {len(levels):,} different texts; the limit is {MAX_LEVELS} levels."
        )
    elif not declared:
        # Either would otherwise pass as categories, and give other results than the clean table.
        numeric = np.array([bool(_DRESSED_NUMBER.fullmatch(level)) for level in levels])
        if numeric.mean() > 0.5:
            table.refuse(
                name,
                numeric[codes],
                "looks like numbers but holds text",
                f"Write plain numbers with a decimal point. {_TEXT_REMEDY}",
            )
        dates = np.array([bool(_DATE.fullmatch(level)) for level in levels])
        remedy = (
            "Give a number, such as the days before randomisation, or list the column in model.categorical."
        )
        table.refuse(name, dates[codes] & (dates.mean() > 0.5), "holds dates", remedy)
        folded = set(map(fold, levels))
        bare = [_bare(level) for level in folded]
        twins = np.array([bare.count(_bare(fold(level))) > 1 for level in levels])
        table.refuse(
            name,
            twins[codes],
            "has levels that differ only in markup or final punctuation",
            "Spell each level one way, or list the column in model.categorical.",
        )


def _bare(level: str) -> str:
    return _MARKUP.sub("", level).strip(".,; ")


def _one_spelling(counts: dict[str, int]) -> dict[str, int]:
    """Levels that differ only in letter case or spacing go by their commonest spelling."""
    spellings: dict[str, list[str]] = {}
    for level in sorted(counts, key=lambda level: (-counts[level], level)):
        spellings.setdefault(fold(level), []).append(level)
    return {alike[0]: sum(counts[level] for level in alike) for alike in spellings.values()}


def encode(
    table: Table, covariates: list[Covariate], notes: list[Warning]
) -> Float[np.ndarray, "patient term"]:
    columns: list[np.ndarray] = []
    for covariate in covariates:
        name = covariate.name
        if isinstance(covariate, Numeric):
            values = table.numbers(name)
            missing, distance = np.isnan(values), np.abs(values - covariate.mean) / covariate.sd
            table.refuse(
                name, distance > 1e6, "is over a million SDs from the trial's mean", "Check its units."
            )
            if far := int((distance > 10).sum()):
                problem = (
                    f" value(s) of {name!r} lie over 10 SDs from the trial's mean of {covariate.mean:.4g}."
                )
                notes.append(Counted("", far, None, f"{problem} Check units and codes for missing."))
            treatment = "the trial's mean" + (", with an indicator" if covariate.missing_share else "")
        else:
            values = table.positions(name, covariate.levels, "the trial's levels")
            blank = covariate.levels.index("") if "" in covariate.levels else -1
            values = np.where(values < 0, blank, values)
            missing = values == blank
            treatment = "a level of their own" if blank >= 0 else "the trial's mix of levels"
        if missing.any():
            notes.append(
                Counted(
                    f"{name!r} is missing for ", missing.sum(), len(table), f" patients, who get {treatment}."
                )
            )
        columns += covariate.encode(values)
    return np.array(columns).reshape(-1, len(table)).T
