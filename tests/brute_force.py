"""The model written out plainly with SciPy, from the table itself, to check the fast code against."""

import jax
import numpy as np
from scipy import stats
from scipy.special import expit, logsumexp

from brjax.latent.structure import Parameters


def random_parameters(model, rng, rho):
    structure, count = model.structure, len(model.criteria)
    own_trait = structure.traits[:, None] == np.arange(2)
    loadings = (
        rng.uniform(0.3, 1, (count, 2)) * rng.choice([-1, 1], (count, 2)) * (own_trait | structure.full)
    )

    def extra(name):
        size = len(model.outcomes[name].extra_names())
        return (
            np.linspace(-1, 1.5, size)
            if model.spec.criteria[name].type == "ordinal"
            else rng.uniform(0.4, 1, size)
        )

    extras = tuple(np.array([extra(name) for name in model.criteria[g.rows]]) for g in structure.groups)
    return Parameters(
        rng.normal(0, 0.3, count),
        rng.normal(0, 0.2, (count, structure.terms)),
        loadings,
        np.float64(rho),
        extras,
    )


def log_density(model, name, table, eta, extra):
    """Of one outcome for every patient (last axis), on the standard scale; zero where it is missing."""
    criterion, outcome = model.spec.criteria[name], model.outcomes[name]
    y = table[next(iter(criterion.columns.values()))].to_numpy(float)
    seen, y = ~np.isnan(y), np.nan_to_num(y, nan=1)
    if criterion.type == "continuous":
        density = stats.norm.logpdf((y - outcome.centre) / outcome.scale, eta, extra[0])
    elif criterion.type == "binary":
        density = stats.bernoulli.logpmf(y, expit(eta))
    elif criterion.type == "ordinal":
        cuts = np.r_[-np.inf, extra, np.inf]
        density = np.log(expit(eta - cuts[y.astype(int) - 1]) - expit(eta - cuts[y.astype(int)]))
    elif criterion.type == "count":
        mean = table[criterion.exposure].to_numpy() * outcome.rate * np.exp(eta)
        density = stats.nbinom.logpmf(y, 1 / extra[0], 1 / (1 + extra[0] * mean))
    else:
        time = y / outcome.follow_up
        cumulative = np.interp(time, outcome.edges, np.r_[0, np.cumsum(extra * np.diff(outcome.edges))])
        hazard = extra[(time[:, None] > outcome.edges[1:-1]).sum(1)]
        density = table[criterion.event].to_numpy() * (np.log(hazard) + eta) - cumulative * np.exp(eta)
    return np.where(seen, density, 0)


def joint(model, table, design, parameters, nodes=71):
    """Trait values `[node, 2]`, and the log of prior weight times likelihood `[node, patient]`."""
    z = np.stack(np.meshgrid(*[np.linspace(-7, 7, nodes)] * 2), -1).reshape(-1, 2)
    traits = z @ np.linalg.cholesky([[1, parameters.rho], [parameters.rho, 1]]).T
    total = stats.norm.logpdf(z).sum(1, keepdims=True) + 2 * np.log(14 / (nodes - 1))
    extras = [row for group in parameters.extras for row in group]
    for j, name in enumerate(model.criteria):
        eta = (
            parameters.intercept[j]
            + parameters.slopes[j] @ design
            + (traits @ parameters.loadings[j])[:, None]
        )
        total = total + log_density(model, name, table, eta, extras[j])
    return traits, total


def log_likelihood(model, table, design, parameters):
    return logsumexp(joint(model, table, design, parameters)[1], axis=0).sum()


def criterion(model, name, eta, extra):
    """The criterion in the data's units, at linear predictors `[..., draw]` with `extra[draw, :]`."""
    spec, outcome = model.spec.criteria[name], model.outcomes[name]
    if spec.type == "continuous":
        return outcome.centre + outcome.scale * eta
    if spec.type == "binary":
        return expit(eta)
    if spec.type == "ordinal":
        return np.diff(expit(extra - eta[..., None]), prepend=0, append=1) @ spec.scores
    if spec.type == "count":
        return outcome.rate * np.exp(eta)
    # The area under the survival curve, by the midpoint rule.
    times = (np.arange(60) + 0.5) / 60 * spec.horizon / outcome.follow_up
    cumulative = extra @ np.clip(times - outcome.edges[:-1, None], 0, np.diff(outcome.edges)[:, None])
    return spec.horizon * np.exp(-cumulative * np.exp(eta)[..., None]).mean(-1)


def new_patient(fit, covariates, rng, draws):
    """Criteria `[arm, draw, criterion]` of a patient whose traits come from their prior."""
    model, arms = fit.model, len(fit.spec.arms)
    one = jax.tree.map(np.asarray, fit.parameters.spread_over(draws))
    z = rng.standard_normal((2, draws))
    traits = np.stack([z[0], one.rho * z[0] + np.sqrt(1 - one.rho**2) * z[1]], -1)
    x = np.broadcast_to(covariates, (draws, covariates.shape[-1]))
    designs = np.stack([model.structure.design(x, np.full(draws, arm)) for arm in range(arms)])
    eta = (
        one.intercept
        + np.einsum("adt,dct->adc", designs, one.slopes)
        + np.einsum("dt,dct->dc", traits, one.loadings)
    )
    extras = [group[:, k] for group in one.extras for k in range(group.shape[1])]
    return np.stack(
        [criterion(model, name, eta[..., j], extras[j]) for j, name in enumerate(model.criteria)], -1
    )
