"""Posterior draws from the user's own model: an array, a dictionary of arrays, a table or netCDF."""

import hashlib
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from brjax.errors import InputError, listing, suggest
from brjax.io.tables import Table
from brjax.spec import Spec

if TYPE_CHECKING:
    import xarray as xr

_INDEXED = re.compile(r"(.+?)\[(.+)\]")
_DRAW_AXES = ("chain", "draw")


class UserDraws:
    """Every variable is read at the same draws, so their correlation is kept."""

    def __init__(self, source: Any, spec: Spec) -> None:
        self.arms, self.arm_column = spec.arms, spec.posterior.arm
        self.path = Path(source) if isinstance(source, str | PathLike) else None
        self.name = str(self.path or "The posterior")
        self.read: list[np.ndarray] = []
        self.source: Table | xr.Dataset | Mapping[str, Any]
        if hasattr(source, "__arrow_c_stream__") or (
            self.path and self.path.suffix.lower() not in (".nc", ".nc4")
        ):
            self.source = Table(source, self.name, [self.arm_column, *_DRAW_AXES])
        elif self.path or hasattr(source, "data_vars") or hasattr(source, "posterior"):
            self.source = self._dataset(source)
        elif isinstance(source, Mapping):
            self.source = source
        else:
            names = [one.variable for one in spec.criteria.values() if one.variable]
            array = self._numbers(source, "the array")
            if array.ndim not in (3, 4) or array.shape[-1] != len(names):
                raise InputError(
                    f"{self.name} has the shape {array.shape}. An array is [draw, arm, criterion] or [chain, "
                    f"draw, arm, criterion], for the {len(names)} criteria that have a variable, in order."
                )
            self.source = dict(zip(names, np.moveaxis(array, -1, 0), strict=True))

    def by_arm(self, variable: str) -> Float[np.ndarray, "arm draw"]:
        return self._get(variable, (len(self.arms),)).T

    def single(self, variable: str) -> Float[np.ndarray, "1 draw"]:
        return self._get(variable, ())[None]

    def chains(self) -> Float[np.ndarray, "chain draw quantity"]:
        """All that was read."""
        return np.concatenate([x.reshape(*x.shape[:2], -1) for x in self.read], axis=-1)

    def digest(self) -> str:
        return hashlib.sha256(self.chains().tobytes()).hexdigest()

    def _get(self, variable: str, own: tuple[int, ...]) -> np.ndarray:
        if isinstance(self.source, Table):
            x = self._from_table(self.source, variable, bool(own))
        elif hasattr(self.source, "data_vars"):
            x = self._from_dataset(self.source, variable, bool(own))
        else:
            x = self._from_mapping(self.source, variable, bool(own))
        if x.ndim != 2 + len(own) or x.shape[2:] != own or not x.size:
            axes = (
                f"[draw, arm] or [chain, draw, arm], with {own[0]} arms" if own else "[draw] or [chain, draw]"
            )
            raise InputError(f"{self.name}: {variable!r} has the shape {x.shape}, and must be {axes}.")
        if self.read and x.shape[:2] != self.read[0].shape[:2]:
            raise InputError(
                f"{self.name}: {variable!r} has {x.shape[:2]} chains and draws, and another variable "
                f"{self.read[0].shape[:2]}. All must come from the same draws."
            )
        if bad := np.count_nonzero(~(np.abs(x) < 1e100)):
            raise InputError(f"{self.name}: {variable!r} has {bad:,} missing or infinite draws.")
        self.read.append(x)
        return x.reshape(-1, *own)

    def _numbers(self, given: Any, what: str) -> np.ndarray:
        try:
            return np.asarray(given, float)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name}: {what} does not hold numbers ({error}).") from None

    def _lookup(self, variables: Any, name: str) -> Any:
        if name not in variables:
            raise InputError(f"{self.name} has no variable {name!r}. {suggest(name, map(str, variables))}")
        return variables[name]

    def _from_mapping(self, arrays: Mapping[str, Any], variable: str, with_arms: bool) -> np.ndarray:
        given = self._lookup(arrays, variable)
        if "draw" in getattr(given, "dims", ()):
            return self._from_dataset(given.to_dataset(name=variable), variable, with_arms)
        x = self._numbers(given, repr(variable))
        found = list(map(str, getattr(given, "columns", ())))
        if with_arms and sorted(found) == sorted(self.arms):
            x = x[:, [found.index(arm) for arm in self.arms]]
        return x[None] if x.ndim == 1 + with_arms else x

    def _dataset(self, source: Any) -> "xr.Dataset":
        import xarray as xr

        try:
            source = xr.load_datatree(self.path, engine="h5netcdf") if self.path else source
        except Exception as error:  # HDF5 reports damage through many exception types
            raise InputError(f"{self.name} cannot be read as netCDF ({error!r:.200}).") from None
        group = source if isinstance(source, xr.Dataset) else getattr(source, "posterior", source)
        return group.to_dataset() if isinstance(group, xr.DataTree) else group

    def _from_dataset(self, dataset: Any, variable: str, with_arms: bool) -> np.ndarray:
        """`name[a, b]` picks the coordinates a and b, along whichever dimensions have them."""
        indexed = None if variable in dataset else _INDEXED.fullmatch(variable)
        x = self._lookup(dataset.data_vars, indexed[1] if indexed else variable)
        if "draw" not in x.dims:
            raise InputError(f"{self.name}: {variable!r} has no dimension 'draw'; it has {listing(x.dims)}.")
        x = (x if "chain" in x.dims else x.expand_dims("chain")).transpose(*_DRAW_AXES, ...)

        def labels(dimension: str) -> list[str]:
            return x[dimension].to_numpy().astype(str).tolist()

        for label in map(str.strip, indexed[2].split(",") if indexed else ()):
            if (dimension := next((d for d in x.dims[2:] if label in labels(d)), None)) is None:
                raise InputError(f"{self.name}: no dimension of {variable!r} has the coordinate {label!r}.")
            x = x.isel({dimension: labels(dimension).index(label)})
        if with_arms and x.ndim == 3:
            found = labels(x.dims[2])
            if set(self.arms) <= set(found):
                x = x[..., [found.index(arm) for arm in self.arms]]
            elif found != list(map(str, range(len(found)))):  # unlabelled arms are in the spec's order
                raise InputError(
                    f"{self.name}: {variable!r} has the coordinates {listing(found)}, which lack "
                    f"{listing(arm for arm in self.arms if arm not in found)} of the spec's arms."
                )
        return self._numbers(x, repr(variable))

    def _from_table(self, table: Table, variable: str, with_arms: bool) -> np.ndarray:
        """One row for each draw and arm; or one for each draw, with columns such as `variable[arm]`."""
        long = with_arms and self.arm_column in table
        columns = [f"{variable}[{arm}]" for arm in self.arms] if with_arms and not long else [variable]
        keys = {axis: key for axis in _DRAW_AXES for key in (f".{axis}", axis) if key in table}
        table.require([*columns, *keys.values()] + [self.arm_column] * long)
        values = np.column_stack([table.numbers(column) for column in columns])
        # R's tidybayes may leave .chain blank throughout.
        keys = {axis: key for axis, key in keys.items() if not np.isnan(table.numbers(key)).all()}
        zeros = np.zeros(len(table))
        chain, draw = (table.numbers(keys[axis]) if axis in keys else zeros for axis in _DRAW_AXES)
        arm = table.positions(self.arm_column, self.arms, "the spec's arms", missing=()) if long else zeros
        table.check()
        where = np.column_stack([chain, draw])
        if "draw" in keys:
            table.refuse(
                keys["draw"],
                pd.DataFrame(where).assign(arm=arm).duplicated(keep=False).to_numpy(),
                f"repeats a draw of {variable!r}",
                f"Give one row for each draw{' and arm' * long}, a column for each variable, and a column "
                "chain if each chain numbers its own draws.",
            )
            table.check()
        order = np.lexsort([draw, chain, arm])
        groups = [order[arm[order] == k] for k in range(len(self.arms) if long else 1)]
        if any(not np.array_equal(where[rows], where[groups[0]]) for rows in groups):
            counts = dict(zip(self.arms, map(len, groups), strict=False))
            raise InputError(f"{self.name}: every arm needs the same draws, to pair them; found {counts}.")
        x = np.concatenate([values[rows] for rows in groups], axis=1)
        sizes = np.unique(chain[groups[0]], return_counts=True)[1]
        x = x.reshape(len(sizes) if np.ptp(sizes) == 0 else 1, -1, x.shape[1])
        return x if with_arms else x[..., 0]
