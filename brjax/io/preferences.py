"""Patients' own preferences: the columns `weight_<criterion>` and `confidence`."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from brjax.errors import Counted, DataWarning, listing
from brjax.io.tables import Table
from brjax.results.model import Model


class Preferences(NamedTuple):
    """Mean weights that sum to 1, and confidences; one row if all patients share the spec's.

    A confidence of 0 stands for the spec's constrained weights.
    """

    mean: Float[np.ndarray, "#patient criterion"]
    confidence: Float[np.ndarray, " #patient"]


def read(table: Table, model: Model, notes: list[Warning]) -> Preferences:
    """Whatever a patient leaves blank is the spec's."""
    spec, criteria = model.spec, model.criteria
    mean, confidence = model.weights.mean[None], np.array([model.weights.confidence])
    columns = [f"weight_{name}" for name in criteria]
    measured = {name.casefold() for name in spec.columns(with_outcomes=True)}
    own_weights = any(column in table and column.casefold() not in measured for column in columns)
    own_confidence = "confidence" in table and "confidence" not in measured
    if own_weights and (both := [column for column in columns if column.casefold() in measured]):
        table.faults.append(
            f"Column {both[0]!r} is both a measurement and a criterion's weight. Rename the criterion."
        )
    strays = [
        name
        for name in table.frame
        if name.casefold().startswith("weight_") and name.casefold() not in measured
    ]
    if not own_weights and len(strays) > 1:
        notes.append(
            DataWarning(
                f"{listing(strays)} were not read as preferences: those are the columns {listing(columns)}."
            )
        )
    if not (own_weights or own_confidence):
        return Preferences(mean, confidence)
    table.require(columns * own_weights + ["confidence"] * own_confidence)
    mean, confidence = mean.repeat(len(table), 0), confidence.repeat(len(table))
    if own_weights:
        given = _weights(table, columns)
        stated = given.sum(1) > 0
        mean[stated] = given[stated] / given[stated].sum(1, keepdims=True)
        confidence[stated] = spec.weights.confidence or np.inf
        if not stated.all():
            lack = " patients have no weights of their own and get the spec's."
            notes.append(Counted("", (~stated).sum(), len(table), lack))
    if own_confidence:
        given, text = table.parse("confidence")
        table.refuse(
            "confidence",
            text | (given <= 0),
            "must be a positive number",
            "Use inf for fixed weights, or leave it blank for the spec's.",
        )
        confidence = np.where(given > 0, given, confidence)
        if blank := int(np.isnan(given).sum()):
            lack = " patients have no confidence of their own and get the spec's."
            notes.append(Counted("", blank, len(table), lack))
    return Preferences(mean, np.where(confidence > 1e30, np.inf, confidence))


def _weights(table: Table, columns: list[str]) -> Float[np.ndarray, "patient criterion"]:
    given = np.column_stack([table.numbers(column) for column in columns])
    blank = np.isnan(given)
    for column, weights, gap in zip(columns, given.T, blank.T, strict=True):
        table.refuse(column, weights < 0, "has negative weights", "Weights are relative, and zero or more.")
        table.refuse(
            column,
            gap & ~blank.all(1),
            "has blank or NaN weights",
            "Give all of a patient's weights, or none.",
        )
    table.refuse(
        columns[0],
        (given == 0).all(1),
        f"is zero in rows where all of {listing(columns)} are",
        "At least one weight must be positive.",
    )
    return given
