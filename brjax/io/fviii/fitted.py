"""A model file as the centre of a fit, and the fit as a model file and as netCDF."""

import json
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from brjax.fviii import Population
from brjax.fviii.family import Family, Values, scalar_names
from brjax.io import output
from brjax.io.fviii.models import ModelFile
from brjax.results.fviii.fit import PopulationFit

FORMAT = 1


def _pairs(entries: dict[str, float]) -> dict[tuple[str, ...], float]:
    return {tuple(name.strip() for name in pair.split(",")): value for pair, value in entries.items()}


def without(model: ModelFile, dropped: set[str]) -> ModelFile:
    """Less some random covariates; and for `haz`, less the hazard."""
    content = model.model_dump()
    for key in ("omega2", "random_covariates"):
        content[key] = {name: x for name, x in content[key].items() if name not in dropped}
    for key in ("correlation", "covariance"):
        content[key] = {
            ",".join(pair): x for pair, x in _pairs(content[key]).items() if dropped.isdisjoint(pair)
        }
    content["effects"] = [effect for effect in content["effects"] if effect["parameter"] not in dropped]
    return ModelFile.model_validate(content | ({"hazard": None} if "haz" in dropped else {}))


def family(model: ModelFile, centre: Population, design: np.ndarray) -> Family:
    """A slope's prior SD is 0.5 for each SD of its covariate."""
    listed = [set(pair) for pair in _pairs(model.correlation | model.covariance)]
    spreads = [
        0 if effect.fixed or not effect.key else 0.5 / (x.std() or 1) if effect.key == "slope" else 0.5
        for effect, x in zip(model.effects, design.T, strict=True)
    ]
    correlated = np.array([[{a, b} in listed for a in model.etas] for b in model.etas])
    return Family.around(centre, np.array(spreads, float), correlated)


def named(model: ModelFile, values: Values) -> dict[tuple[Any, ...], np.ndarray]:
    """The values by their place in a model file."""
    sections = {
        name: key for key in ("typical", "residual", "hazard") for name, _ in getattr(model, key) or ()
    }
    names, variables = scalar_names(model.population()), [*model.etas, *model.random_covariates]
    found: dict[tuple[Any, ...], Any] = {
        (sections[name], name): values.scalars[..., k] for k, name in enumerate(names)
    }
    found |= {
        ("effects", k, one.key): values.coefficients[..., k] for k, one in enumerate(model.effects) if one.key
    }
    found |= {("omega2", name): values.sd[..., k] ** 2 for k, name in enumerate(model.etas)}
    for k, (name, covariate) in enumerate(model.random_covariates.items()):
        found["random_covariates", name, "centre"] = covariate.value(np.asarray(values.means[..., k]))
        found["random_covariates", name, "sd"] = covariate.sd * values.sd[..., len(model.etas) + k]
    for (i, a), (j, b) in combinations(enumerate(variables), 2):
        found["correlation", f"{a},{b}"] = values.correlation[..., i, j]
    return found


def label(model: ModelFile, place: tuple[Any, ...]) -> str:
    """A name that netCDF takes."""
    if place[0] == "effects":
        effect = model.effects[place[1]]
        twins = [(one.parameter, one.covariate, one.key) for one in model.effects[: place[1]]]
        count = twins.count((effect.parameter, effect.covariate, effect.key))
        place = (effect.key, effect.parameter, effect.covariate, *([count + 1] if count else []))
    words = place[1:] if place[0] in ("typical", "residual", "random_covariates") else place
    return "_".join(map(str, words)).replace(",", "_").replace("/", "_")


def updated(model: ModelFile, draws: dict[tuple[Any, ...], np.ndarray], **changes: Any) -> ModelFile:
    """With posterior medians; for correlations the means, which stay positive definite together."""
    content: dict[str, Any] = model.model_dump() | {"correlation": {}, "covariance": {}} | changes
    for (*sections, key), x in draws.items():
        section = content
        for name in sections:
            section = section[name]
        if np.any(x != 0):
            section[key] = float(f"{np.mean(x) if sections == ['correlation'] else np.median(x):.6g}")
    return ModelFile.model_validate(content)


def toml(content: dict[str, Any]) -> output.Writer:
    return output.text(tomli_w.dumps(content))


def netcdf(fit: PopulationFit) -> output.Writer:
    """Laid out as ArviZ expects. It holds nothing of any one patient."""

    def write(path: Path) -> None:
        import xarray as xr  # slow to import

        shape = next(iter(fit.draws.values())).shape
        counted = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
        groups = {
            name: xr.Dataset({key: (tuple(counted), x) for key, x in arrays.items()}, counted)
            for name, arrays in (("posterior", fit.draws), ("sample_stats", fit.statistics))
        }
        header = {"brjax_pk_format": FORMAT, "brjax": json.dumps(fit.summary | {"model": fit.model})}
        xr.DataTree.from_dict({"/": xr.Dataset(attrs=header), **groups}).to_netcdf(path, engine="h5netcdf")

    return write
