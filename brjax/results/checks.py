"""What a reader should be told about a fit before trusting it."""

import numpy as np

from brjax.errors import ConvergenceWarning, ModelWarning
from brjax.results.fit import Fit
from brjax.results.model import ROLES


def convergence(fit: Fit) -> list[Warning]:
    if fit.failures:
        return [
            ConvergenceWarning(
                f"The sampler did not converge: {'; '.join(fit.failures)}. Do not rely on these results."
            )
        ]
    if count := fit.diagnostics.divergences:
        return [
            ConvergenceWarning(
                f"{count} of {fit.diagnostics.draws:,} draws diverged, within the 0.1% allowed."
            )
        ]
    return []


def loadings(fit: Fit) -> list[Warning]:
    """Loadings that the data do not set, that oppose their role, or that suggest overlapping criteria."""
    model, notes = fit.model, []
    sizes = np.linalg.norm(np.asarray(fit.parameters.loadings), axis=-1)
    for group, extra in zip(model.structure.groups, fit.parameters.extras, strict=True):
        if (sd := group.outcome.residual_sd(extra.transpose(3, 0, 1, 2))) is not None:
            sizes[..., group.rows] /= sd
    for role in ROLES:
        names = [name for name, criterion in fit.spec.criteria.items() if criterion.role == role]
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
