"""The integrated, reparametrised posterior against the plain model in which every trait is sampled."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.distributions import constraints
from numpyro.infer import MCMC, NUTS, init_to_uniform
from scipy.special import logit

import brjax
from brjax.inference.approximation import pareto_k
from brjax.inference.diagnostics import rhat_and_ess
from brjax.inference.nuts import Settings
from brjax.latent import fitting
from brjax.latent.model import prior
from tests.trials import ARMS, EFFECTS, mixed_spec, mixed_trial, prepared


def plain_model(table, design):
    """The default priors as docs/model.md states them, for the criteria grade, score, rash and marker."""
    rho = numpyro.deterministic("rho", 2 * numpyro.sample("half_rho", dist.Beta(2, 2)) - 1)
    z = numpyro.sample("z", dist.Normal().expand([2, len(table)]))
    traits = {"grade": z[0], "score": z[0]} | dict.fromkeys(
        ["rash", "marker"], -(rho * z[0] + jnp.sqrt(1 - rho**2) * z[1])
    )
    for name, trait in traits.items():
        y, loading = table[name].dropna().to_numpy(), numpyro.sample(f"{name}_l", dist.HalfNormal(1.0))
        gaussian, inflation = name in ("score", "marker"), jnp.sqrt(1 + 0.346 * loading**2)
        slopes = numpyro.sample(f"{name}_b", dist.Normal(0, 1.0 if gaussian else 2.5).expand([len(design)]))
        if gaussian:
            residual = numpyro.sample(f"{name}_s", dist.LogNormal()) / jnp.sqrt(1 + loading**2)
            intercept, loading = numpyro.sample(f"{name}_a", dist.Normal(0, 2.5)), loading * residual
        elif name == "rash":
            intercept = inflation * numpyro.sample(
                "rash_a", dist.Normal(logit((y.sum() + 0.5) / (len(y) + 1)), 2.5)
            )
        else:
            counts, intercept = np.bincount(y.astype(int))[1:] + 0.5, 0.0
            cuts = numpyro.sample("cuts", dist.ImproperUniform(constraints.ordered_vector, (), (3,)))
            numpyro.factor(
                "cuts_prior",
                dist.Normal(logit(counts.cumsum()[:-1] / counts.sum()), 2.5).log_prob(cuts).sum(),
            )
        slopes = slopes if gaussian else slopes * inflation
        eta = (intercept + slopes @ design + loading * trait)[table[name].notna().to_numpy()]
        if gaussian:
            numpyro.sample(name, dist.Normal(eta, residual), obs=(y - y.mean()) / y.std(ddof=1))
        elif name == "rash":
            numpyro.sample(name, dist.Bernoulli(logits=eta), obs=y)
        else:
            numpyro.sample(name, dist.OrderedLogistic(eta, cuts * inflation), obs=y.astype(int) - 1)
        own = residual[None] if gaussian else cuts * inflation if name == "grade" else jnp.zeros(0)
        numpyro.deterministic(f"{name}_all", jnp.concatenate([jnp.array([loading, intercept]), slopes, own]))


@pytest.mark.long
def test_posterior_matches_the_model_with_every_trait_sampled():
    table = mixed_trial(120, seed=4)
    model, trial = prepared(mixed_spec(["grade", "score", "rash", "marker"], effect_modifiers=[]), table)
    draws = fitting.fit(
        model.structure, trial.observations, np.random.default_rng(0), Settings(samples=4000)
    ).posterior.draws
    extras = [group[:, :, k] for group in draws.extras for k in range(group.shape[2])]
    ours = [
        np.dstack(
            [np.abs(draws.loadings[:, :, j]).sum(-1), draws.intercept[..., j], draws.slopes[:, :, j], extra]
        )
        for j, extra in enumerate(extras)
    ]
    with jax.enable_x64(True):
        kernel = NUTS(plain_model, target_accept_prob=0.95, init_strategy=init_to_uniform(radius=0.5))
        mcmc = MCMC(kernel, num_warmup=600, num_samples=8000, progress_bar=False)
        mcmc.run(jax.random.key(0), table, trial.observations.design)
        plain = jax.tree.map(np.asarray, mcmc.get_samples(group_by_chain=True))
    ours, plain = (
        np.dstack([*ours, draws.rho]),
        np.dstack([*(plain[f"{name}_all"] for name in model.criteria), plain["rho"]]),
    )
    varies = ours.std((0, 1)) > 0
    for statistic in (lambda x: x, lambda x: np.abs(x - ours.mean((0, 1)))):
        a, b = (statistic(x)[..., varies] for x in (ours, plain))
        error = np.sqrt(sum(x.var((0, 1)) / rhat_and_ess(x)[1] for x in (a, b)))
        assert (np.abs(a.mean((0, 1)) - b.mean((0, 1))) / error).max() < 4


def test_vague_priors_are_the_papers():
    model, _ = prepared(
        mixed_spec(["score", "rash", "marker"], priors="vague", effect_modifiers=[]), mixed_trial(60)
    )
    with jax.enable_x64(True):
        seeded = numpyro.handlers.substitute(
            numpyro.handlers.seed(prior, 0), {"trait_variance": jnp.array([4.0, 9.0])}
        )
        sites = numpyro.handlers.trace(seeded).get_trace(model.structure)
    assert (sites["half_rho"]["fn"].concentration0, sites["half_rho"]["fn"].concentration1) == (1, 1)
    variances = [site["fn"] for name, site in sites.items() if name.endswith("variance")]
    assert len(variances) == 3
    assert all(np.allclose(fn.log_prob(2.0), dist.InverseGamma(0.01, 0.01).log_prob(2.0)) for fn in variances)
    np.testing.assert_allclose(sites["loadings"]["fn"].scale, [10 * 3])  # N(0, 100) on a trait with SD 3
    np.testing.assert_allclose(sites["slopes"]["fn"].scale[model.criteria.index("score")], 10)


@pytest.mark.long
def test_full_loadings_recover_the_effects():
    spec = mixed_spec(["score", "grade", "rash", "marker"], loadings="full", anchors=["score", "marker"])
    result = brjax.assess(spec, mixed_trial(300))
    assert result.converged
    for name, arms in result.summary["treatment_effects"].items():
        assert abs(arms["high"]["mean"] - EFFECTS[name]) < 3.5 * arms["high"]["sd"]
    loadings = result.summary["latent_traits"]["paper_scale"]["loadings"]
    assert list(loadings["score"]) == ["benefit"]
    assert loadings["score"]["benefit"]["mean"] == 1
    assert list(loadings["grade"]) == ["benefit", "risk"]


@pytest.mark.long
def test_vague_priors_recover_the_effects():
    study = brjax.simulate("creatine", patients=500)
    # Without the rare adverse events, whose loadings such priors leave undetermined.
    criteria = {
        name: study.spec["criteria"][name] for name in ("seadls", "pdsi", "rankin", "ambulatory", "sdmt")
    }
    criteria |= {name: criteria[name] | {"role": "risk"} for name in ("ambulatory", "sdmt")}
    spec = study.spec | {
        "criteria": criteria,
        "weights": {},
        "model": study.spec["model"] | {"priors": "vague"},
    }
    result = brjax.assess(spec, study.trial)
    assert result.converged
    for name, arms in result.summary["treatment_effects"].items():
        true = study.truth["criteria"][name]["treatment_effect"]
        assert abs(arms["creatine"]["mean"] - true) < 3.5 * arms["creatine"]["sd"]


def test_the_grid_is_refined_when_large_counts_need_it():
    rng, names = np.random.default_rng(0), ["a", "b", "c", "d"]
    rate = 200 * np.exp(0.5 * rng.standard_normal(90))
    table = mixed_trial(90).assign(**{name: rng.poisson(rate) for name in names})
    criteria = {name: {"role": "risk", "type": "count", "column": name, "better": "lower"} for name in names}
    model, trial = prepared({"arms": ARMS, "criteria": criteria}, table)
    fitted = fitting.fit(model.structure, trial.observations, rng, Settings(samples=200, max_samples=200))
    assert fitted.grid.spacing < 0.5
    assert fitted.quadrature_error <= 0.1


def test_the_laplace_fit_agrees_with_nuts_on_a_large_trial():
    spec = mixed_spec(["score", "grade", "rash", "marker"], covariates=[], effect_modifiers=[])
    model, trial = prepared(spec, mixed_trial(4000).dropna())
    exact, rough = (
        fitting.fit(
            model.structure, trial.observations, np.random.default_rng(0), Settings(), approximately=flag
        )
        for flag in (False, True)
    )
    assert not rough.failures
    error = np.sqrt(sum(1 / one.posterior.diagnostics.min_ess for one in (exact, rough)) + 1 / 2000)
    for ours, theirs in zip(*(jax.tree.leaves(one.posterior.draws) for one in (rough, exact)), strict=True):
        sd = theirs.std((0, 1))
        assert (np.abs(ours.mean((0, 1)) - theirs.mean((0, 1))) <= 4.5 * error * sd).all()
        assert (np.abs(ours.std((0, 1)) - sd) <= 4.5 * error * sd).all()


def test_pareto_k_is_the_tails_shape():
    for k in (0.2, 1.0):
        log_weights = k * np.random.default_rng(0).exponential(size=100_000)
        assert abs(pareto_k(log_weights) - k) < 4 * (1 + k) / np.sqrt(3 * np.sqrt(100_000))
