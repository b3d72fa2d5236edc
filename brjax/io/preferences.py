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
    confidence = confidence.repeat(len(table))
    if not own_weights:
        mean = np.broadcast_to(mean, (len(table), len(criteria)))
    else:
        given, total = _weights(table, columns)
        stated = total > 0
        np.divide(given, total, out=given, where=stated)
        given[:, ~stated] = mean.T
        mean = given.T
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


def _weights(table: Table, columns: list[str]) -> tuple[Float[np.ndarray, "criterion patient"], np.ndarray]:
    """The weights as given, and each patient's total."""
    given = np.stack([table.numbers(column) for column in columns])
    total = given.sum(0)
    partial = np.isnan(total)
    partial[partial] = ~np.isnan(given[:, partial]).all(0)
    for column, weights in zip(columns, given, strict=True):
        table.refuse(column, weights < 0, "has negative weights", "Weights are relative, and zero or more.")
        table.refuse(
            column,
            partial & np.isnan(weights),
            "has blank or NaN weights",
            "Give all of a patient's weights, or none.",
        )
    table.refuse(
        columns[0],
        total == 0,
        f"is zero in rows where all of {listing(columns)} are",
        "At least one weight must be positive.",
    )
    return given, total
