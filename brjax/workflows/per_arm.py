"""From a spec's evidence, patient rows and the user's draws to a `PerArmFit`."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from brjax.decision.pairing import evenly
from brjax.errors import ConvergenceWarning, InputError
from brjax.inference.diagnostics import diagnose
from brjax.io import dependence, evidence
from brjax.io.dependence import Correlated
from brjax.io.draws import UserDraws
from brjax.io.evidence import Cell
from brjax.outcomes.survival import cumulative_hazard
from brjax.per_arm import sampling, survival
from brjax.per_arm.dependence import couple
from brjax.per_arm.stated import LINKS, relative_to
from brjax.results import ranges
from brjax.results.fit import PerArmFit
from brjax.results.observed import Curve, Measured
from brjax.results.provenance import provenance
from brjax.runtime import Progress, in_threads
from brjax.spec import Spec
from brjax.spec.criteria import Criterion, TimeToEventCriterion
from brjax.spec.evidence import Prior

_CURVE_DRAWS = 1000


def read_cells(
    spec: Spec, arm: np.ndarray, measured: dict[str, Measured], notes: list[Warning]
) -> dict[str, list[Cell]]:
    """Each criterion's evidence: for every arm, for a baseline alone, or none for a variable."""
    cells = {}
    for name, criterion in spec.criteria.items():
        priors = [(criterion.prior_by_arm or {}).get(one, criterion.prior) or Prior() for one in spec.arms]
        rows = [measured[name].of(arm == k) for k in range(len(spec.arms))] if name in measured else []
        if rows:
            dispersions = dependence.dispersions(spec, name, rows, notes)
            cells[name] = [
                evidence.from_rows(criterion, own.columns, int((~own.observed).sum()), prior, dispersion)
                for own, prior, dispersion in zip(rows, priors, dispersions, strict=True)
            ]
        elif relative := criterion.relative:
            entry, prior = relative.baseline or relative.baseline_on_link, criterion.prior or Prior()
            assert entry is not None
            cells[name] = [evidence.from_summary(criterion, entry, prior, on_link=not relative.baseline)]
        else:
            entries = [criterion.by_arm[one] for one in spec.arms] if criterion.by_arm else []
            cells[name] = [
                evidence.from_summary(criterion, *one) for one in zip(entries, priors, strict=False)
            ]
        notes += evidence.cautions(name, criterion, cells[name])
    return cells


def read_variables(
    spec: Spec, cells: dict[str, list[Cell]], user: UserDraws | None, notes: list[Warning]
) -> dict[str, np.ndarray]:
    """The user's draws that the spec names, checked and spread over the decision's."""
    found = {}
    for name, criterion in spec.criteria.items():
        named = [one.evidence for one in cells[name] if isinstance(one.evidence, str)]
        for variable in [criterion.variable] if criterion.variable else named:
            if user is None:
                raise InputError(
                    f"criteria.{name} names the variable {variable!r}. Give the file of draws as path under "
                    "[posterior], or pass them as posterior."
                )
            x = user.by_arm(variable) if criterion.variable else user.single(variable)
            low, high = criterion.limits
            on_link = criterion.relative and criterion.relative.baseline_on_link
            if not on_link and (x.min() < low - 1e-6 or x.max() > high + 1e-6):
                raise InputError(
                    f"{user.name}: {variable!r} runs from {x.min():.4g} to {x.max():.4g}, but {name!r} lies "
                    f"within {low:g} and {high:g}. Give draws on the criterion's own scale."
                )
            found[variable] = x.take(evenly(spec.draws, x.shape[1]), 1)
    notes += _check_chains(user) if user else []
    return found


def fit_per_arm(
    spec: Spec,
    cells: dict[str, list[Cell]],
    variables: dict[str, np.ndarray],
    correlated: Correlated | None,
    inputs: dict[str, str],
    notes: list[Warning],
    progress: Progress,
) -> tuple[PerArmFit, Curve]:
    modelled = {
        (name, arm): one.evidence
        for name, own in cells.items()
        for arm, one in zip(spec.arms, own, strict=False)
        if not isinstance(one.evidence, str)
    }
    places = list(modelled)
    sampled, diagnostics = sampling.sample(
        list(modelled.values()),
        lambda k: spec.rng("sampler") if k is None else spec.rng("evidence", *places[k]),
        spec.draws,
        spec.model.settings,
        progress,
        always_nuts=spec.model.sampler == "nuts",
    )
    hazards: dict[tuple[str, int], np.ndarray] = {}
    draws = dict(zip(places, sampled, strict=True))
    effects = np.empty((len(cells), len(spec.arms), spec.draws))
    observed, missing, follow_up = (np.full(effects.shape[1::-1], x) for x in (np.nan, 0.0, np.inf))
    for j, (name, criterion) in enumerate(spec.criteria.items()):
        own = [
            variables[one.evidence] if isinstance(one.evidence, str) else draws.pop((name, arm))
            for arm, one in zip(spec.arms, cells[name], strict=False)
        ]
        arms = cells[name]
        if criterion.variable:
            effects[j] = variables[criterion.variable]
            continue
        if criterion.relative:
            own, arms = _relative(spec, name, own[0][0], arms[0])
        for k, (x, cell) in enumerate(zip(own, arms, strict=True)):
            effects[j, k] = _criterion(criterion, x, cell)
            if cell.edges is not None:
                hazards[name, k] = x[:, :: -(-spec.draws // _CURVE_DRAWS)].copy()
            observed[k, j], missing[k, j] = cell.observed or np.nan, cell.missing
            if cell.edges is not None and getattr(criterion, "summary", None) == "median":
                follow_up[k, j] = cell.edges[-1]
        if not np.abs(effects[j]).max() < 1e100:
            raise InputError(
                f"Criterion {name!r} has infinite or undefined draws. Check its evidence and link."
            )
    if correlated:
        _correlate(spec, effects, correlated)
    fit = PerArmFit(
        settings=spec,
        effects=effects.T[None],
        ranges=np.empty(0),
        observed=observed,
        unobserved=missing,
        follow_up=follow_up,
        diagnostics=diagnostics,
        failures=diagnostics.failures if diagnostics else [],
        provenance=provenance(inputs, spec.seed, spec=spec.as_json()),
        cautions=[str(note) for note in notes],
    )

    def curve(name: str, k: int, times: np.ndarray) -> np.ndarray:
        return np.exp(-cumulative_hazard(hazards[name, k], np.asarray(cells[name][k].edges), times))

    return with_ranges(fit, notes), curve


def with_ranges(fit: PerArmFit, notes: list[Warning]) -> PerArmFit:
    """The fit with its spec's ranges, if the medians allow them."""
    spec, effects = fit.spec, fit.effects[0].T
    for name, by_arm, follow_up in zip(spec.criteria, effects, fit.follow_up.T, strict=True):
        for arm, x, longest in zip(spec.arms, by_arm, follow_up, strict=True):
            notes += ranges.check_reached(spec, name, x, longest, f"draws of arm {arm!r}")
    ends = [ranges.of(spec, name, x) for name, x in zip(spec.criteria, effects, strict=True)]
    return replace(fit, ranges=np.array(ends).T)


def _correlate(spec: Spec, effects: Float[np.ndarray, "criterion arm draw"], correlated: Correlated) -> None:
    """Reorder, in place, the draws of the criteria that come from the same patients."""
    rows = [list(spec.criteria).index(name) for name in correlated.criteria]

    def in_arm(k: int) -> None:
        rngs = (spec.rng("copula", name, spec.arms[k]) for name in correlated.criteria)
        normal = np.stack([rng.standard_normal(spec.draws) for rng in rngs])
        effects[rows, k] = couple(effects[rows, k], correlated.matrices[k], normal)

    list(in_threads(in_arm, range(len(spec.arms))))


def _criterion(criterion: Criterion, x: Float[np.ndarray, "row draw"], cell: Cell) -> np.ndarray:
    if isinstance(criterion, TimeToEventCriterion) and cell.edges is not None:
        return survival.criterion(x, cell.edges, criterion.summary, criterion.horizon)
    return x[0]


def _relative(spec: Spec, name: str, baseline: np.ndarray, cell: Cell) -> tuple[list[np.ndarray], list[Cell]]:
    relative = spec.criteria[name].relative
    assert relative is not None
    link, given = LINKS[relative.link], np.array([[arm == one for one in relative.mean] for arm in spec.arms])
    with np.errstate(all="ignore"):
        on_link = relative_to(
            link.forward(baseline) if relative.baseline else baseline,
            given @ np.array(list(relative.mean.values())),
            given @ np.array(relative.covariance) @ given.T,
            spec.rng("relative", name),
        )
        draws = link.inverse(on_link)
    edges = np.array([0, np.inf]) if cell.edges is None else cell.edges
    return list(draws[:, None]), [Cell(cell.evidence, edges=edges)] * len(spec.arms)


def _check_chains(user: UserDraws) -> list[Warning]:
    chains = user.chains()
    if chains.shape[1] < 8 or len(chains) < 2 or not np.ptp(chains, axis=(0, 1)).any():
        return []
    failures = diagnose(chains, np.zeros(chains.shape[:2], bool)).failures
    return [ConvergenceWarning(f"{user.name} may not have converged: {'; '.join(failures)}.")] * bool(
        failures
    )
