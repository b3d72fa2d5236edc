"""Stored fits: an xarray DataTree in netCDF, laid out so that ArviZ opens it too."""

import dataclasses
import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from brjax.errors import InputError
from brjax.inference.diagnostics import Diagnostics
from brjax.inference.quadrature import Grid
from brjax.io.output import publish
from brjax.latent.structure import Parameters
from brjax.outcomes import OUTCOMES
from brjax.results.coding import Categorical, Numeric
from brjax.results.fit import Fit
from brjax.results.model import ROLES, Model
from brjax.spec import Spec

FORMAT = 1
_DRAW = ("chain", "draw")


def save(fit: Fit, path: str | PathLike[str]) -> None:
    """Store a fit as netCDF. The file appears whole or not at all."""
    publish(Path(path).parent, {Path(path).name: lambda staged: write(fit, staged)})


def write(fit: Fit, path: Path) -> None:
    tree = _to_tree(fit)
    tree.attrs["checksum"] = _checksum(tree)
    tree.to_netcdf(path, engine="h5netcdf")


def load(path: str | PathLike[str]) -> Fit:
    """Open a fit that `assess` or `save` stored."""
    if not Path(path).is_file():
        raise InputError(
            f"The fit {path} does not exist, or is not a file. Give the fit.nc that assess wrote."
        )
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
        version, intact = int(tree.attrs["brjax_format"]), tree.attrs["checksum"] == _checksum(tree)
    except Exception as error:  # HDF5 reports damage through many exception types
        raise InputError(
            f"{path} is damaged or is not a brjax fit ({error!r:.200}). Run assess again."
        ) from None
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, from a newer brjax; this one reads {FORMAT}. Upgrade brjax."
        )
    if not intact:
        raise InputError(f"{path} is damaged: its content does not match its checksum. Run assess again.")
    return _from_tree(tree)


def _checksum(tree: xr.DataTree) -> str:
    digest = hashlib.sha256(tree.attrs["brjax"].encode())
    for group in sorted(tree.children):
        for name, variable in sorted(tree[group].variables.items()):
            values = variable.to_numpy()
            content = (
                json.dumps(values.tolist()).encode()
                if values.dtype.kind in "OUT"
                else values.astype("<f8").tobytes()
            )
            digest.update(f"{group}/{name}{values.shape}".encode() + content)
    return digest.hexdigest()


def _extra_labels(model: Model, names: list[str]) -> list[str]:
    return [f"{name}: {label}" for name in names for label in model.outcomes[name].extra_names()]


def _to_tree(fit: Fit) -> xr.DataTree:
    model, draws = fit.model, fit.parameters
    counted = {"chain": np.arange(draws.rho.shape[0]), "draw": np.arange(draws.rho.shape[1])}
    named = {"criterion": model.criteria, "arm": fit.spec.arms}
    extras = np.concatenate([x.reshape(*draws.rho.shape, -1) for x in draws.extras], axis=-1)
    posterior = xr.Dataset(
        {
            "intercept": ((*_DRAW, "criterion"), draws.intercept),
            "slope": ((*_DRAW, "criterion", "term"), draws.slopes),
            "loading": ((*_DRAW, "criterion", "trait"), draws.loadings),
            "rho": (_DRAW, draws.rho),
        },
        {**counted, "criterion": model.criteria, "term": model.terms, "trait": list(ROLES)},
    )
    if extras.size:
        posterior["own"] = xr.DataArray(
            extras, {**counted, "parameter": _extra_labels(model, model.criteria)}
        )
    population = {
        "effect": ((*_DRAW, "arm", "criterion"), fit.effects),
        "observed": (("arm", "criterion"), fit.observed),
        "worst": ("criterion", fit.ranges[0]),
        "best": ("criterion", fit.ranges[1]),
    }
    header = {
        "spec": fit.spec.model_dump(mode="json", exclude_none=True),
        "covariates": [dataclasses.asdict(covariate) for covariate in model.covariates],
        "outcomes": {name: dataclasses.asdict(outcome) for name, outcome in model.outcomes.items()},
        "arm_sizes": model.arm_sizes,
        "grid": fit.grid._asdict(),
        "diagnostics": dataclasses.asdict(fit.diagnostics),
        "quadrature_error": fit.quadrature_error,
        "failures": fit.failures,
        "provenance": fit.provenance,
    }
    groups = {
        "/": xr.Dataset(
            attrs={"brjax_format": FORMAT, "brjax": json.dumps(header, default=np.ndarray.tolist)}
        ),
        "posterior": posterior,
        "sample_stats": xr.Dataset({name: (_DRAW, x) for name, x in fit.statistics.items()}, counted),
        "population": xr.Dataset(population, counted | named),
    }
    return xr.DataTree.from_dict(groups)


def _from_tree(tree: xr.DataTree) -> Fit:
    header: dict[str, Any] = json.loads(tree.attrs["brjax"])
    spec = Spec.model_validate(header["spec"])
    outcomes = {
        name: OUTCOMES[spec.criteria[name].type](
            **{k: v if isinstance(v, str) else np.asarray(v) for k, v in fields.items()}
        )
        for name, fields in header["outcomes"].items()
    }
    covariates = [Categorical(**one) if "levels" in one else Numeric(**one) for one in header["covariates"]]
    model = Model(spec, covariates, outcomes, header["arm_sizes"])
    posterior, population = (
        tree[group].to_dataset().sel(criterion=model.criteria) for group in ("posterior", "population")
    )
    rho = posterior["rho"].to_numpy()

    def extras(names: list[str]) -> np.ndarray:
        labels = _extra_labels(model, names)
        flat = posterior["own"].sel(parameter=labels).to_numpy() if labels else np.empty(0)
        return flat.reshape(*rho.shape, len(names), len(labels) // len(names))

    intercept, slopes, loadings = (posterior[name].to_numpy() for name in ("intercept", "slope", "loading"))
    return Fit(
        model=model,
        parameters=Parameters(
            intercept,
            slopes,
            loadings,
            rho,
            tuple(extras(model.criteria[g.rows]) for g in model.structure.groups),
        ),
        statistics={str(name): x.to_numpy() for name, x in tree["sample_stats"].data_vars.items()},
        effects=population["effect"].to_numpy(),
        ranges=np.stack([population["worst"], population["best"]]),
        observed=population["observed"].to_numpy(),
        grid=Grid(**header["grid"]),
        diagnostics=Diagnostics(**header["diagnostics"]),
        quadrature_error=header["quadrature_error"],
        failures=header["failures"],
        provenance=header["provenance"],
    )
