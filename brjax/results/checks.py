"""What a reader should be told about a fit before trusting it."""

from typing import Any

import numpy as np

from brjax.errors import ConvergenceWarning, ModelWarning, listing
from brjax.inference.diagnostics import Diagnostics
from brjax.results.fit import Fit, LatentFit
from brjax.results.model import ROLES

_MOST_OUTSIDE = 0.1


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
    return _loadings(fit) if isinstance(fit, LatentFit) else []


def decision(fit: Fit, content: dict[str, Any]) -> list[Warning]:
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
    return notes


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
