"""Cutting patients into cache-sized blocks that each have one pattern of missing Gaussian outcomes."""

import jax
import numpy as np
from jaxtyping import Int

from brjax.latent.structure import Observations, Structure
from brjax.outcomes import Continuous

_BLOCK_COST = 200
"""The fixed cost of a block, in patients."""


def merge_identical(patients: Observations) -> Observations:
    """One row for each distinct patient, in an order that does not depend on the table's."""
    columns = np.concatenate([np.reshape(x, (-1, x.shape[-1])) for x in jax.tree.leaves(patients)])
    _, first, counts = np.unique(columns.T, axis=0, return_index=True, return_counts=True)
    merged = jax.tree.map(lambda x: x[..., first], patients)
    return Observations(merged.design, merged.y, merged.observed, merged.count * counts)


def plan(
    structure: Structure, patients: Observations, *, sizes: Int[np.ndarray, " size"]
) -> Int[np.ndarray, "block patient"]:
    """Row numbers for each block, padded with -1. The block size is the cheapest of `sizes`."""
    gaussian = [
        j for g in structure.groups if isinstance(g.outcome, Continuous) for j in range(g.start, g.stop)
    ]
    _, pattern, counts = np.unique(
        np.asarray(patients.observed)[gaussian].T, axis=0, return_inverse=True, return_counts=True
    )
    size = sizes[np.argmin((-(-counts // sizes[:, None])).sum(1) * (sizes + _BLOCK_COST))]
    runs = np.split(np.argsort(pattern, kind="stable"), counts.cumsum()[:-1])
    return np.concatenate([np.pad(run, (0, -len(run) % size), constant_values=-1) for run in runs]).reshape(
        -1, size
    )


def gather(patients: Observations, rows: Int[np.ndarray, "block patient"]) -> Observations:
    """The planned blocks. Padding repeats the block's first patient, with a count of zero."""
    filled = np.where(rows < 0, rows[:, :1], rows)
    blocks = jax.tree.map(lambda x: np.ascontiguousarray(np.moveaxis(x[..., filled], -2, 0)), patients)
    return Observations(blocks.design, blocks.y, blocks.observed, blocks.count * (rows >= 0))
