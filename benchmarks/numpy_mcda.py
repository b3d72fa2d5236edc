"""The baseline for a summary-data assessment: binary criteria and linear values, in plain NumPy."""

from typing import Any

import numpy as np


def _interval(x: np.ndarray) -> list[np.ndarray]:
    return [x.mean(-1), x.std(-1, ddof=1), *np.quantile(x, [0.025, 0.975], axis=-1)]


def _first(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    utility = np.einsum("cad,cd->ad", values, np.broadcast_to(weights, values[:, 0].shape))
    return (utility == utility.max(0)).mean(1)


def assess(spec: dict[str, Any], *, everything: bool) -> dict[str, Any]:
    """The ranks, central weights and intervals; with `everything`, the sensitivity scenarios and the value of
    information too. Tipping points, which cost little, are left out."""
    rng, draws, criteria = np.random.default_rng(0), spec["draws"], list(spec["criteria"].values())
    counts = np.array([[[x["events"], x["n"]] for x in one["by_arm"].values()] for one in criteria])
    events, n = counts[..., :1], counts[..., 1:]
    effects = rng.beta(events + 1, n - events + 1, (*counts.shape[:2], draws))
    worst, best = np.array([[one["worst"], one["best"]] for one in criteria]).T[..., None, None]
    values, given = (effects - worst) / (best - worst), spec.get("weights", {})
    if "mean" in given:
        mean = np.array(list(given["mean"].values()))
        weights = rng.dirichlet(given["confidence"] * mean / mean.sum(), draws).T
    else:
        weights = rng.dirichlet(np.ones(len(criteria)), draws).T
        weights = -np.sort(-weights, 0) if "order" in given else weights
    utility = np.einsum("cad,cd->ad", values, weights)
    beats = utility[:, None] > utility[None]
    place, difference = beats.sum(0), utility - utility[0]
    central = [weights[:, own == 0].mean(1) for own in place if (own == 0).any()]
    result: dict[str, Any] = {
        "ranks": np.array([np.bincount(own, minlength=len(place)) for own in place]) / draws,
        "pairwise": beats.mean(-1),
        "confidence_factors": [_first(values, w[:, None]) for w in central],
        "intervals": [_interval(x) for x in (effects, values, utility, difference[1:])],
    }
    if not everything:
        return result
    gaps, means = (values[:, 1:] - values[:, :1]) * weights[:, None], values.mean(-1)
    result["intervals"] += [_interval(x) for x in (effects[:, 1:] - effects[:, :1], gaps, weights)]
    mean = weights.mean(1)
    given_each = [
        w * (own - m[:, None]) + (mean @ means)[:, None]
        for w, own, m in zip(mean, values, means, strict=True)
    ]
    result["information"] = [
        x.max(0).mean() - x.mean(1).max() for x in (utility, means.T @ weights, *given_each)
    ]
    few, some = values[..., :10_000], weights[:, :10_000]
    other = [rng.dirichlet(c * mean, some.shape[1]).T for c in (1, 3, 10, 30, 100)]
    other += [some, mean[:, None], np.ones((len(mean), 1))]
    other += [some * np.where(own, factor, 1)[:, None] for own in np.eye(len(mean)) for factor in (0.5, 2)]
    return result | {"scenarios": [_first(few, w) for w in other]}
