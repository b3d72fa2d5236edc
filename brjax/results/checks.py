"""What a reader should be told about a fit before trusting it."""

from typing import Any

import numpy as np

from brjax.decision.population import Choice
from brjax.errors import ConvergenceWarning, DataWarning, ModelWarning, listing
from brjax.inference.diagnostics import Diagnostics
from brjax.results.fit import ByArm, Fit, LatentFit
from brjax.results.model import ROLES
from brjax.spec import Spec

_MOST_OUTSIDE, _FAR_OUTSIDE = 0.1, 0.25


def convergence(fit: Fit) -> list[Warning]:
    return sampling(fit.diagnostics, fit.failures)


def sampling(diagnostics: Diagnostics | None, failures: list[str]) -> list[Warning]:
    if failures:
        return [
            ConvergenceWarning(
                f"The sampler did not converge: {'; '.join(failures)}. Do not rely on these results."
            )
        ]
    if diagnostics and (count := diagnostics.divergences):
        return [
            ConvergenceWarning(f"{count} of {diagnostics.draws:,} draws diverged, within the 0.1% allowed.")
        ]
    return []


def model(fit: Fit) -> list[Warning]:
    if not isinstance(fit, LatentFit):
        return []
    return _approximation(fit) + _loadings(fit)


def decision(fit: Fit, content: dict[str, Any], choice: Choice) -> list[Warning]:
    """What could mislead in the population's choice, which `content` summarises."""
    notes = fit.spec.weights.cautions()
    outside = [
        name
        for name, one in content["ranges"].items()
        if max(one["population_draws_outside"], one.get("patient_draws_outside") or 0) > _MOST_OUTSIDE
    ]
    if clipped := [name for name in outside if not fit.spec.extends(name)]:
        notes.append(
            ModelWarning(
                f"Over 10% of draws of {listing(clipped)} lie outside the range, where clipping hides "
                "differences between arms."
            )
        )
    far = [
        name
        for name in outside
        if name not in clipped and content["ranges"][name]["population_draws_outside"] > _FAR_OUTSIDE
    ]
    if far:
        notes.append(
            ModelWarning(
                f"Over 25% of draws of {listing(far)} lie outside the range, so the weights are applied "
                "well beyond what they were stated for. Check the range and its units."
            )
        )
    return (
        notes
        + unequal_missingness(fit.spec, fit.criteria, fit.observed, fit.missing)
        + _too_close(fit, choice)
    )


def unequal_missingness(spec: Spec, criteria: list[str], observed: ByArm, missing: ByArm) -> list[Warning]:
    """Where two arms' missing shares differ by over 10 points, or by over 5 and beyond chance."""
    notes, sizes = [], observed + missing
    for name, share, size in zip(criteria, np.nan_to_num(missing / sizes).T, sizes.T, strict=True):
        most, least = share.argmax(), share.argmin()
        gap, mean = share[most] - share[least], (share[most] + share[least]) / 2
        if gap > 0.1 or gap > max(0.05, 3 * np.sqrt(mean * (1 - mean) * (1 / size[most] + 1 / size[least]))):
            notes.append(
                f"{name!r} is missing for {share[most]:.0%} in {spec.arms[most]!r} but {share[least]:.0%} in "
                f"{spec.arms[least]!r}, which can bias the comparison. See the sensitivity analysis "
                "of missing outcomes."
            )
    return [DataWarning(note) for note in notes]


def _too_close(fit: Fit, choice: Choice) -> list[Warning]:
    blocks = np.asarray(choice.ranking.block_rank_acceptability)[..., 0]
    second, first = np.argsort(blocks.mean(0))[-2:]
    lead = blocks[:, first] - blocks[:, second]
    if not lead.mean() < 2 * lead.std(ddof=1) / np.sqrt(len(lead)):
        return []
    return [
        ModelWarning(
            f"{fit.spec.arms[first]!r} and {fit.spec.arms[second]!r} are within Monte Carlo error of each "
            "other as the arm most likely to be best. Treat them as level, or raise draws and model.samples."
        )
    ]


def _approximation(fit: LatentFit) -> list[Warning]:
    if fit.pareto_k is None:
        return []
    verdict = (
        "Importance sampling bears it out." if fit.converged else 'It failed its check: use sampler = "nuts".'
    )
    return [ModelWarning(f"The posterior is a Laplace approximation. {verdict}")]


def _loadings(fit: LatentFit) -> list[Warning]:
    """Loadings that the data do not set, that oppose their role, or that suggest overlapping criteria."""
    model, notes = fit.model, []
    sizes = np.linalg.norm(np.asarray(fit.parameters.loadings), axis=-1)
    for group, extra in zip(model.structure.groups, fit.parameters.extras, strict=True):
        if (sd := group.outcome.residual_sd(extra.transpose(3, 0, 1, 2))) is not None:
            sizes[..., group.rows] /= sd
    for role in ROLES:
        names = fit.spec.of_role(role)
        if len(names) == 1:
            notes.append(
                f"{names[0]!r} is the only {role}, so the prior largely sets its loading and the "
                "traits' correlation. Population effects are little affected."
            )
            continue
        for name in names:
            size = sizes[..., model.criteria.index(name)]
            if size.mean() > 3:
                notes.append(
                    f"{name!r} has a loading of {size.mean():.1f}, above 3: it may overlap another "
                    "criterion, such as deaths counted in both."
                )
            elif not model.structure.full and np.median(size) < 0.2 and size.mean() < 1.6 * size.std():
                notes.append(
                    f"{name!r} has a loading near zero: it is unrelated to the other {role}s, or runs "
                    'against them. Check its role and direction, or use loadings = "full".'
                )
    return [ModelWarning(note) for note in notes]
