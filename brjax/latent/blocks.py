"""Cutting patients into cache-sized blocks.

Patients with one pattern of missing Gaussian outcomes share their quadrature weights, so blocks keep
to one pattern unless there are too many.
"""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from brjax.latent.structure import Observations, Structure
from brjax.outcomes import Continuous

_BLOCK_COST = 200
"""The fixed cost of a block, in patients."""
_MIXED_COST = 5
"""Of a patient with quadrature weights of their own."""
_LARGEST_MIXED = 256


class Plan(NamedTuple):
    rows: Int[np.ndarray, "block patient"]
    """Padded with -1."""
    mixed: bool


def merge_identical(patients: Observations) -> Observations:
    """One row for each distinct patient, in an order that does not depend on the table's."""
    columns = np.concatenate([np.reshape(x, (-1, x.shape[-1])) for x in jax.tree.leaves(patients)])
    _, first, counts = np.unique(columns.T, axis=0, return_index=True, return_counts=True)
    merged = jax.tree.map(lambda x: x[..., first], patients)
    return Observations(merged.design, merged.y, merged.observed, merged.count * counts)


def plan(structure: Structure, patients: Observations, *, sizes: Int[np.ndarray, " size"]) -> Plan:
    """The cheapest blocks that have one of the `sizes`."""
    gaussian = [
        j for g in structure.groups if isinstance(g.outcome, Continuous) for j in range(g.start, g.stop)
    ]
    _, pattern, counts = np.unique(
        np.asarray(patients.observed)[gaussian].T, axis=0, return_inverse=True, return_counts=True
    )
    apart = (-(-counts // sizes[:, None])).sum(1) * (sizes + _BLOCK_COST)
    small = sizes[sizes <= max(_LARGEST_MIXED, sizes.min())]
    together = -(-len(pattern) // small) * (_MIXED_COST * small + _BLOCK_COST)
    if mixed := bool(together.min() < apart.min()):
        size, runs = small[together.argmin()], [np.arange(len(pattern))]
    else:
        size, runs = sizes[apart.argmin()], np.split(np.argsort(pattern, kind="stable"), counts.cumsum()[:-1])
    padded = [np.pad(run, (0, -len(run) % size), constant_values=-1) for run in runs]
    return Plan(np.concatenate(padded).reshape(-1, size), mixed)


def gather(patients: Observations, planned: Plan) -> Observations:
    """The planned blocks. Padding repeats the block's first patient, with a count of zero."""
    rows = planned.rows
    filled = np.where(rows < 0, rows[:, :1], rows)
    blocks = jax.tree.map(lambda x: np.ascontiguousarray(np.moveaxis(x[..., filled], -2, 0)), patients)
    return Observations(blocks.design, blocks.y, blocks.observed, blocks.count * (rows >= 0), planned.mixed)
