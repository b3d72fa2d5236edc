"""summary.json as DataFrames, and how results look in a notebook."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

import pandas as pd

_BY_CRITERION_AND_ARM = ("effects", "differences", "partial_values", "contributions", "treatment_effects")
_NEEDED = ["kind", "estimate", "to_treat_from", "to_treat_to", "to_harm_from", "to_harm_to"]
_TIPPING = [
    "weight",
    "below_weight",
    "below_winner",
    "above_weight",
    "above_winner",
    "nearest",
    "effect_effect",
    "effect_winner",
]


def _frame(rows: Mapping[Any, Any], *index: str) -> pd.DataFrame:
    """The rows in their order. One that is None stays, empty."""
    return pd.DataFrame([row or {} for row in rows.values()], pd.Index(list(rows))).rename_axis(index)


def by_criterion_and_arm(nested: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    rows = {(name, arm): one for name, arms in nested.items() for arm, one in arms.items()}
    return _frame(rows, "criterion", "arm")


def rank_table(arms: list[str], shares: Any) -> pd.DataFrame:
    return pd.DataFrame(
        shares, pd.Index(arms, name="arm"), [f"rank_{r + 1}" for r in range(len(arms))], dtype=float
    )


def _flat(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Nested keys joined by underscores."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        own = _flat(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{key}_{inner}".strip("_"): x for inner, x in own.items() if x is not None}
    return flat


def _limits(needed: dict[str, Any]) -> dict[str, Any]:
    parts = {
        key: needed[key] and dict(zip(("from", "to"), needed[key], strict=True))
        for key in ("to_treat", "to_harm")
    }
    return _flat(needed | parts)


def _sensitivity(content: dict[str, Any]) -> dict[str, pd.DataFrame]:
    change = content["smallest_change"]
    tipping = {
        name: _flat(
            one | {"nearest": change and change["weights"][name], "effect": content["one_effect"][name]}
        )
        for name, one in content["one_weight"].items()
    }
    cases = {key: content[key] for key in ("as_specified", "equal_weights")}
    cases |= {
        f"{kind} {key}": one
        for kind in ("confidence", "missing")
        for key, one in (content[kind] or {}).items()
    }
    cases |= {
        f"range of {name} {key}": one for name, both in content["ranges"].items() for key, one in both.items()
    }
    rows = {
        (name, arm): {key: x[arm] for key, x in one.items()}
        for name, one in cases.items()
        for arm in one["first_rank"]
    }
    return {
        "tipping_points": _frame(tipping, "criterion").reindex(columns=_TIPPING),
        "scenarios": _frame(rows, "scenario", "arm"),
    }


def tables(summary: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """Those that the summary has."""
    found = {key: by_criterion_and_arm(summary[key]) for key in _BY_CRITERION_AND_ARM if summary.get(key)}
    found["rank_acceptability"] = rank_table(summary["arms"], list(summary["rank_acceptability"].values()))
    by_arm = ("utility", "utility_difference", "loss", "pairwise", "central_weights")
    found |= {key: _frame(summary[key], "arm") for key in by_arm if summary.get(key)}
    weights = {
        name: {"weight": summary["weights"]["mean"][name]} | one for name, one in summary["ranges"].items()
    }
    found["weights_and_ranges"] = _frame(weights, "criterion")
    if needed := summary.get("numbers_needed"):
        limits = {name: {arm: _limits(one) for arm, one in arms.items()} for name, arms in needed.items()}
        found["numbers_needed"] = by_criterion_and_arm(limits).reindex(columns=_NEEDED)
    if worth := summary.get("value_of_information"):
        rows = {("all", key): worth[key] for key in ("everything", "weights")}
        rows |= {("criterion", name): one for name, one in worth["criteria"].items()}
        found |= _sensitivity(summary["sensitivity"])
        found["value_of_information"] = _frame(rows, "kind", "learnt")
    return found


def notebook_html(title: str, warnings: Iterable[str], shown: Mapping[str, pd.DataFrame]) -> str:
    """A result's `_repr_html_`. All text is escaped."""
    parts = [f"<h3>{escape(title)}</h3>", *(f"<p><b>Warning:</b> {escape(text)}</p>" for text in warnings)]
    for name, table in shown.items():
        parts += [
            f"<h4>{escape(name)}</h4>",
            table.to_html(float_format="{:.3g}".format, max_rows=60, na_rep=""),
        ]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
