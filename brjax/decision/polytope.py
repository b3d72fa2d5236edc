"""Weights that are uniform on the part of the simplex that meets linear statements.

Linear programs find the polytope's own subspace and a point inside it. Coordinate hit-and-run then runs
many chains at once, in coordinates where the polytope is round, so a thin one mixes as fast as any.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import null_space
from scipy.optimize import linprog

from brjax.errors import InputError

_FLAT = 1e-9
"""A polytope narrower than this in some direction is taken to have an equality there."""
_CHAINS = 1000
_MOST_SWEEPS = 40
_MEMORY = 0.1
"""The correlation between a chain's consecutive draws at which thinning stops."""


class Statement(NamedTuple):
    """`rows @ weights <= limits`. An equality is two rows."""

    text: str
    rows: Float[np.ndarray, "row criterion"]
    limits: Float[np.ndarray, " row"]
    divisor: int | None = None
    """The weight that a ratio divides by, which the other statements must leave room above zero."""

    @classmethod
    def bounds(cls, text: str, criteria: int, of: int, low: float, high: float) -> "Statement":
        return cls(text, np.outer([-1, 1], np.eye(criteria)[of]), np.array([-low, high]))

    @classmethod
    def ratio(cls, text: str, criteria: int, of: int, to: int, low: float, high: float) -> "Statement":
        above, below = np.eye(criteria)[[of, to]]
        rows = [low * below - above] + ([above - high * below] if np.isfinite(high) else [])
        # An order, which has no upper limit, also holds between two zeros.
        return cls(text, np.array(rows), np.zeros(len(rows)), None if (low, high) == (1, np.inf) else to)


def _maximise_last(rows: np.ndarray, limits: np.ndarray, **equalities: Any) -> Any:
    """The linear program whose last variable, at most 1, is as large as it can be."""
    return linprog(
        -np.eye(rows.shape[1])[-1],
        rows,
        limits,
        bounds=[(None, None)] * (rows.shape[1] - 1) + [(None, 1)],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        **equalities,
    )


def _stack(statements: Sequence[Statement], criteria: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.concatenate([-np.eye(criteria), *(one.rows for one in statements)])
    limits = np.concatenate([np.zeros(criteria), *(one.limits for one in statements)])
    length = np.linalg.norm(rows, axis=1)
    return rows / length[:, None], limits / length


def _satisfy(statements: Sequence[Statement], criteria: int) -> Float[np.ndarray, " criterion"] | None:
    """Any weights that meet the statements, with no ratio's divisor at zero."""
    rows, limits = _stack(statements, criteria)
    divisors = [one.divisor for one in statements]
    margin = [row in divisors for row in range(len(rows))]
    total = np.r_[np.ones(criteria), 0][None]
    found = _maximise_last(np.column_stack([rows, margin]), limits, A_eq=total, b_eq=[1])
    return found.x[:-1] if found.success and found.x[-1] > _FLAT else None


def _conflict(statements: Sequence[Statement], criteria: int) -> list[Statement]:
    """Statements that cannot all hold, none of which can be spared."""
    needed = list(statements)
    for one in statements:
        others = [other for other in needed if other is not one]
        if _satisfy(others, criteria) is None:
            needed = others
    return needed


def feasible(statements: Sequence[Statement], criteria: int) -> Float[np.ndarray, " criterion"]:
    """Weights that meet the statements, or an error that names those in conflict."""
    point = _satisfy(statements, criteria)
    if point is None:
        texts = "; ".join(one.text for one in _conflict(statements, criteria))
        raise InputError(
            f"weights: these statements contradict each other, given that weights sum to 1: {texts}. "
            "Loosen or remove one."
        )
    return point


@dataclass(frozen=True, eq=False)
class Polytope:
    """Weights `origin + basis @ z` with `rows @ z <= limits`, in which z has about unit covariance."""

    origin: Float[np.ndarray, " criterion"]
    basis: Float[np.ndarray, "criterion axis"]
    rows: Float[np.ndarray, "row axis"]
    limits: Float[np.ndarray, " row"]
    confidence: ClassVar[float] = 0.0
    """No Dirichlet describes these weights."""

    @classmethod
    def of(cls, statements: Sequence[Statement], criteria: int) -> "Polytope":
        point = feasible(statements, criteria)
        whole = cls(np.zeros(criteria), np.eye(criteria), *_stack(statements, criteria))
        polytope = whole._moved(point, null_space(np.ones((1, criteria))))._in_own_subspace()
        polytope = polytope._with_exact_zeros()
        return polytope._rounded() if polytope.basis.size else polytope

    @property
    def mean(self) -> Float[np.ndarray, " criterion"]:
        """The centroid, from a pilot run: within about 3% of each weight's SD."""
        return self.origin.clip(0)

    def _moved(self, centre: np.ndarray, axes: np.ndarray) -> "Polytope":
        """The same weights, with z measured from `centre` along `axes`."""
        return Polytope(
            self.origin + self.basis @ centre,
            self.basis @ axes,
            self.rows @ axes,
            self.limits - self.rows @ centre,
        )

    def _in_own_subspace(self) -> "Polytope":
        """Centred on the largest ball inside. Where none fits, the rows that prevent it are equalities."""
        length = np.linalg.norm(self.rows, axis=1)
        kept = length > 1e-12
        if not kept.any():
            return self
        rows, limits = self.rows[kept] / length[kept, None], self.limits[kept] / length[kept]
        ball = _maximise_last(np.column_stack([rows, np.ones(len(rows))]), limits)
        tidy = Polytope(self.origin, self.basis, rows, limits)
        if ball.x[-1] > _FLAT:
            return tidy._moved(ball.x[:-1], np.eye(rows.shape[1]))
        equalities = rows[ball.ineqlin.marginals < -1e-12]
        return tidy._moved(ball.x[:-1], null_space(equalities, 1e-9))._in_own_subspace()

    def _with_exact_zeros(self) -> "Polytope":
        """A weight held at zero must not round to 1e-17, which a product, a loss and a tie all feel."""
        free = (self.origin > _FLAT) | (np.abs(self.basis) > _FLAT).any(1)
        return replace(self, origin=np.where(free, self.origin, 0), basis=self.basis * free[:, None])

    def _rounded(self) -> "Polytope":
        """First by Newton's steps to the analytic centre, then by the spread of pilot chains."""
        polytope = self
        for _ in range(500):
            scaled = polytope.rows / polytope.limits[:, None]
            axes = np.linalg.inv(np.linalg.qr(scaled, mode="r"))
            step = -(scaled @ axes).sum(0)
            size = np.linalg.norm(step)
            polytope = polytope._moved(axes @ step / (1 + size), axes)
            if size < 0.1:
                break
        rng, z = np.random.default_rng(0), np.zeros((len(axes), _CHAINS), np.float32)
        for _ in range(3):
            seen = np.concatenate([polytope._sweep(rng, z).copy() for _ in range(10 + len(z))][-10:], axis=1)
            centre, axes = seen.mean(1, float), np.linalg.cholesky(np.atleast_2d(np.cov(seen)))
            polytope = polytope._moved(centre, axes)
            z = np.linalg.solve(axes, z - centre[:, None]).astype(np.float32)
        return polytope

    def _sweep(self, rng: np.random.Generator, z: Float[np.ndarray, "axis chain"]) -> np.ndarray:
        """Move each chain, in place, to a uniform point on its chord along each axis in turn."""
        rows = self.rows.astype(z.dtype)
        # The margin keeps single precision from ever crossing a face.
        slack = (self.limits * (1 - 1e-5)).astype(z.dtype)[:, None] - rows @ z
        work = np.empty_like(slack)
        for along, column, uniform in zip(z, rows.T[:, :, None], rng.random(z.shape, z.dtype), strict=True):
            np.divide(column, np.maximum(slack, 1e-12, out=work), out=work)
            low, high = 1 / work.min(0), 1 / work.max(0)
            step = low + uniform * (high - low)
            along += step
            slack -= np.multiply(column, step, out=work)
        return z

    def _thinning(self, rng: np.random.Generator, z: Float[np.ndarray, "axis chain"]) -> int:
        """After how many sweeps the slowest weight has forgotten where it was."""
        probes = self.basis[np.abs(self.basis).max(1) > 1e-12]
        start = probes @ z
        for sweeps in range(1, _MOST_SWEEPS):
            moved = np.square(probes @ self._sweep(rng, z) - start).mean(1)
            if (1 - moved / (2 * start.var(1))).max() < _MEMORY + len(z.T) ** -0.5:
                return sweeps
        return _MOST_SWEEPS

    def sample(self, rng: np.random.Generator, draws: int) -> Float[np.ndarray, "criterion draw"]:
        """Each chain's draws lie together, so the kernel's blocks see whatever correlation remains."""
        axes = self.basis.shape[1]
        if not axes:
            return self.mean[:, None].repeat(draws, 1)
        each = -(-draws // min(max(_CHAINS, draws // 25), 2**16 // len(self.rows) + 200))
        z = np.zeros((axes, -(-draws // each)), np.float32)
        for _ in range(10 + 4 * axes):
            self._sweep(rng, z)
        thinning = self._thinning(rng, z)
        kept = np.empty((*z.shape, each), np.float32)
        for k in range(each):
            for _ in range(thinning):
                self._sweep(rng, z)
            kept[..., k] = z
        offsets = np.einsum("ca,ad->cd", self.basis, kept.reshape(axes, -1)[:, :draws].astype(float))
        return (self.origin[:, None] + offsets).clip(0)
