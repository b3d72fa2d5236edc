"""Bayesian drug benefit-risk assessment in JAX.

Names are imported on first use, so `import brjax` is instant and sets no JAX option.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from brjax.decision.dirichlet import DirichletSampler as DirichletSampler
    from brjax.decision.kernel import Ranking as Ranking
    from brjax.decision.smaa import confidence_factors as confidence_factors
    from brjax.decision.smaa import smaa as smaa
    from brjax.errors import ConvergenceWarning as ConvergenceWarning
    from brjax.errors import DataWarning as DataWarning
    from brjax.errors import InputError as InputError
    from brjax.errors import ModelWarning as ModelWarning
    from brjax.estimator import TreatmentRanker as TreatmentRanker
    from brjax.io.stored import load as load
    from brjax.io.stored import save as save
    from brjax.results.assessment import Assessment as Assessment
    from brjax.results.fit import Fit as Fit
    from brjax.results.patients import Profile as Profile
    from brjax.results.scorer import Scorer as Scorer
    from brjax.spec import Spec as Spec
    from brjax.workflows.assess import assess as assess
    from brjax.workflows.check import check as check
    from brjax.workflows.covariates import covariates as covariates
    from brjax.workflows.demo import demo as demo
    from brjax.workflows.dose import dose as dose
    from brjax.workflows.export import export as export
    from brjax.workflows.fit_pk import fit_pk as fit_pk
    from brjax.workflows.forecast import forecast as forecast
    from brjax.workflows.init import init as init
    from brjax.workflows.profile import profile as profile
    from brjax.workflows.rerank import rerank as rerank
    from brjax.workflows.score import score as score
    from brjax.workflows.simulate import simulate as simulate

_MODULES = {
    "Assessment": "results.assessment",
    "ConvergenceWarning": "errors",
    "DataWarning": "errors",
    "DirichletSampler": "decision.dirichlet",
    "Fit": "results.fit",
    "InputError": "errors",
    "ModelWarning": "errors",
    "Profile": "results.patients",
    "Ranking": "decision.kernel",
    "Scorer": "results.scorer",
    "Spec": "spec",
    "TreatmentRanker": "estimator",
    "assess": "workflows.assess",
    "check": "workflows.check",
    "confidence_factors": "decision.smaa",
    "covariates": "workflows.covariates",
    "demo": "workflows.demo",
    "dose": "workflows.dose",
    "export": "workflows.export",
    "fit_pk": "workflows.fit_pk",
    "forecast": "workflows.forecast",
    "init": "workflows.init",
    "load": "io.stored",
    "profile": "workflows.profile",
    "rerank": "workflows.rerank",
    "save": "io.stored",
    "score": "workflows.score",
    "simulate": "workflows.simulate",
    "smaa": "decision.smaa",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("brjax.plots")
    if name not in _MODULES:
        raise AttributeError(f"module 'brjax' has no attribute {name!r}")
    return getattr(import_module(f"brjax.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
