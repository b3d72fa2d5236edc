"""Means of patients' results, over everyone and over subgroups, that add up over the parts of a table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.sparse import csc_array

Label = tuple[str, str]
"""A column and one of its levels. Everyone is ("", "")."""


def leaders(
    first_rank: Float[np.ndarray, "patient arm"], difference: Float[np.ndarray, "patient arm"]
) -> Bool[np.ndarray, "patient arm"]:
    """The arms most likely to be best for each patient. Utility settles equal chances, unless it ties too."""
    likeliest = first_rank == first_rank.max(1, keepdims=True)
    utility = np.where(likeliest, np.nan_to_num(difference), -np.inf)
    return likeliest & (utility == utility.max(1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Totals:
    """Sums over each group's patients, each `[group, ...]`."""

    labels: list[Label]
    sums: dict[str, np.ndarray]

    @classmethod
    def joined(cls, parts: Iterable["Totals"]) -> "Totals":
        """Everyone first, then the levels of each column in order."""
        groups: dict[Label, dict[str, Any]] = {}
        with np.errstate(invalid="ignore"):  # infinite losses have no mean
            for part in parts:
                for k, label in enumerate(part.labels):
                    groups[label] = {
                        key: groups.get(label, {}).get(key, 0) + x[k] for key, x in part.sums.items()
                    }
        columns = list(dict.fromkeys(column for column, _ in groups))
        labels = sorted(groups, key=lambda label: (columns.index(label[0]), _natural(label[1])))
        return cls(
            labels, {key: np.stack([groups[label][key] for label in labels]) for key in groups[labels[0]]}
        )

    @property
    def errors(self) -> Float[np.ndarray, "2 group arm"]:
        """Of the mean `rank_1` and `utility_difference`. Patients share draws, so blocks give them."""
        blocks = self.sums["blocks"].swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            return blocks.std(2, ddof=1) / np.sqrt(blocks.shape[2]) / self.sums["patients"][:, None]

    def table(self, arms: list[str]) -> pd.DataFrame:
        """One row for each group and arm."""
        patients, (first, difference) = self.sums["patients"], self.errors
        means = {key: self.sums[key] / patients[:, None] for key in ("utility", "utility_difference")}
        means |= {f"rank_{r + 1}": self.sums["ranks"][..., r] / patients[:, None] for r in range(len(arms))}
        means |= {"monte_carlo_error": first, "utility_difference_error": difference}
        by, level, arm = zip(*((*label, arm) for label in self.labels for arm in arms), strict=True)
        counts = {"patients": patients.repeat(len(arms)).astype(int), "best_for": self.sums["best_for"]}
        numbers = {key: x.ravel() for key, x in (counts | means).items()}
        return pd.DataFrame({"by": by, "level": level, "arm": arm} | numbers)


def _natural(level: str) -> tuple[float, str]:
    return (float(level), "") if level.replace(".", "", 1).isdecimal() else (np.inf, level)


@dataclass(frozen=True, eq=False)
class Groups:
    labels: list[Label]
    codes: Int[np.ndarray, "patient grouping"]
    """Positions in `labels`."""

    @classmethod
    def of(cls, columns: Mapping[str, tuple[np.ndarray, list[str]]], patients: int) -> "Groups":
        """From each column's codes and levels."""
        labels, codes = [("", "")], [np.zeros(patients, int)]
        for column, (own, levels) in columns.items():
            codes.append(own + len(labels))
            labels += [(column, level) for level in levels]
        return cls(labels, np.column_stack(codes))

    def sums(
        self, x: Float[np.ndarray, "patient ..."], rows: Any = slice(None)
    ) -> Float[np.ndarray, "group ..."]:
        """`x` is of the patients in `rows`."""
        codes = self.codes[rows]
        starts = np.arange(0, codes.size + 1, codes.shape[1])
        members = csc_array((np.ones(codes.size), codes.ravel(), starts), (len(self.labels), len(x)))
        return (members @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])

    def totals(self, ranks: np.ndarray, columns: dict[str, np.ndarray], blocks: np.ndarray) -> Totals:
        """Arms that tie for a patient share that patient."""
        best = leaders(ranks[..., 0], columns["utility_difference"])
        each = {key: columns[key] for key in ("utility", "utility_difference")}
        each |= {
            "patients": np.ones(len(ranks)),
            "ranks": ranks,
            "best_for": best / best.sum(1, keepdims=True).clip(1),
        }
        return Totals(self.labels, {key: self.sums(x) for key, x in each.items()} | {"blocks": blocks})
