"""Stored fits: an xarray DataTree in netCDF, laid out so that ArviZ opens it too."""

import dataclasses
import hashlib
import json
from functools import partial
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
from brjax.results.assessment import Assessment
from brjax.results.coding import Categorical, Numeric
from brjax.results.fit import Fit, LatentFit, PerArmFit
from brjax.results.model import ROLES, Model
from brjax.spec import Spec

FORMAT = 2
"""Format 1 is the same for a latent trait model, but for fewer keys in its header and its spec."""
_DRAW, _BY_ARM = ("chain", "draw"), ("arm", "criterion")


def save(fit: Fit | Assessment, path: str | PathLike[str]) -> None:
    """Store a fit, or an assessment's, as netCDF. The file appears whole or not at all."""
    stored = fit.fit if isinstance(fit, Assessment) else fit
    if not isinstance(stored, Fit):
        raise InputError(f"save takes a Fit or an Assessment, then a path; found a {type(fit).__name__}.")
    publish(Path(path).parent, {Path(path).name: partial(write, stored)})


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
    counted = {axis: np.arange(size) for axis, size in zip(_DRAW, fit.effects.shape, strict=False)}
    population = xr.Dataset(
        {
            "effect": ((*_DRAW, *_BY_ARM), fit.effects),
            "observed": (_BY_ARM, fit.observed),
            "worst": ("criterion", fit.ranges[0]),
            "best": ("criterion", fit.ranges[1]),
        },
        counted | {"criterion": fit.criteria, "arm": fit.spec.arms},
    )
    header: dict[str, Any] = {
        "spec": fit.spec.as_json(),
        "diagnostics": fit.diagnostics and dataclasses.asdict(fit.diagnostics),
        "failures": fit.failures,
        "provenance": fit.provenance,
        "cautions": fit.cautions,
    }
    if isinstance(fit, LatentFit):
        model = fit.model
        header |= {
            "covariates": [dataclasses.asdict(covariate) for covariate in model.covariates],
            "outcomes": {name: dataclasses.asdict(outcome) for name, outcome in model.outcomes.items()},
            "arm_sizes": model.arm_sizes,
            "grid": fit.grid._asdict(),
            "quadrature_error": fit.quadrature_error,
            "pareto_k": fit.pareto_k,
        }
        groups = {
            "posterior": _latent_posterior(fit).assign_coords(counted),
            "sample_stats": xr.Dataset({name: (_DRAW, x) for name, x in fit.statistics.items()}, counted),
            "population": population,
        }
    else:
        assert isinstance(fit, PerArmFit)
        constants = population.drop_dims(_DRAW)
        groups = {
            "posterior": population[["effect"]],
            "population": constants.assign(
                missing=(_BY_ARM, fit.missing), follow_up=(_BY_ARM, fit.follow_up)
            ),
        }
    root = xr.Dataset(attrs={"brjax_format": FORMAT, "brjax": json.dumps(header, default=np.ndarray.tolist)})
    return xr.DataTree.from_dict({"/": root, **groups})


def _latent_posterior(fit: LatentFit) -> xr.Dataset:
    model, draws = fit.model, fit.parameters
    extras = np.concatenate([x.reshape(*draws.rho.shape, -1) for x in draws.extras], axis=-1)
    posterior = xr.Dataset(
        {
            "intercept": ((*_DRAW, "criterion"), draws.intercept),
            "slope": ((*_DRAW, "criterion", "term"), draws.slopes),
            "loading": ((*_DRAW, "criterion", "trait"), draws.loadings),
            "rho": (_DRAW, draws.rho),
        },
        {"criterion": model.criteria, "term": model.terms, "trait": list(ROLES)},
    )
    if extras.size:
        labels = {"parameter": _extra_labels(model, model.criteria)}
        posterior["own"] = xr.DataArray(extras, labels, (*_DRAW, "parameter"))
    return posterior


def _from_tree(tree: xr.DataTree) -> Fit:
    header: dict[str, Any] = json.loads(tree.attrs["brjax"])
    spec = Spec.model_validate(header["spec"])
    model = _latent_model(spec, header) if spec.model.kind == "latent_trait" else None
    posterior, population = (
        tree[group].to_dataset().sel(criterion=model.criteria if model else list(spec.criteria))
        for group in ("posterior", "population")
    )
    common: dict[str, Any] = {
        "effects": (population if model else posterior)["effect"].to_numpy(),
        "ranges": np.stack([population["worst"], population["best"]]),
        "observed": population["observed"].to_numpy(),
        "diagnostics": header["diagnostics"] and Diagnostics(**header["diagnostics"]),
        "failures": header["failures"],
        "provenance": header["provenance"],
        "cautions": header.get("cautions", []),
    }
    if model is None:
        missing, follow_up = (population[name].to_numpy() for name in ("missing", "follow_up"))
        return PerArmFit(settings=spec, unobserved=missing, follow_up=follow_up, **common)
    return LatentFit(
        model=model,
        parameters=_latent_parameters(model, posterior),
        statistics={str(name): x.to_numpy() for name, x in tree["sample_stats"].data_vars.items()},
        grid=Grid(**header["grid"]),
        quadrature_error=header["quadrature_error"],
        pareto_k=header.get("pareto_k"),
        **common,
    )


def _latent_model(spec: Spec, header: dict[str, Any]) -> Model:
    outcomes = {
        name: OUTCOMES[spec.criteria[name].type](
            **{k: v if isinstance(v, str) else np.asarray(v) for k, v in fields.items()}
        )
        for name, fields in header["outcomes"].items()
    }
    covariates = [Categorical(**one) if "levels" in one else Numeric(**one) for one in header["covariates"]]
    return Model(spec, covariates, outcomes, header["arm_sizes"])


def _latent_parameters(model: Model, posterior: xr.Dataset) -> Parameters:
    intercept, slopes, loadings, rho = (
        posterior[name].to_numpy() for name in ("intercept", "slope", "loading", "rho")
    )

    def extras(names: list[str]) -> np.ndarray:
        labels = _extra_labels(model, names)
        flat = posterior["own"].sel(parameter=labels).to_numpy() if labels else np.empty(0)
        return flat.reshape(*rho.shape, len(names), len(labels) // len(names))

    own = tuple(extras(model.criteria[group.rows]) for group in model.structure.groups)
    return Parameters(intercept, slopes, loadings, rho, own)
