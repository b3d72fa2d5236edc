"""The latent trait model as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from brjax.errors import InputError
from brjax.io.specs import SpecSource, unchecked_spec, validate
from brjax.io.tables import Table
from brjax.spec import Spec
from brjax.workflows.assess import assess
from brjax.workflows.score import score


class TreatmentRanker(TransformerMixin, BaseEstimator):
    """Learns from a trial which arm is best for whom.

    `X` holds baseline covariates, and `y` is a table of the same patients' arms and outcomes, with the
    columns that `spec` names. The covariates are those of the spec's `[model]`, or else all of `X`.
    After `fit`, `assessment_` is the whole assessment and `arms_` orders the columns of the results.
    """

    def __init__(self, spec: SpecSource | None = None) -> None:
        self.spec = spec

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _frame(self, x: Any, *, reset: bool) -> pd.DataFrame:
        """Tables keep their text and categories; arrays must be numbers."""
        if hasattr(x, "__arrow_c_stream__") and hasattr(x, "columns"):
            frame = x if isinstance(x, pd.DataFrame) else Table(x).frame
            return validate_data(self, frame, reset=reset, skip_check_array=True).reset_index(drop=True)
        least = 4 if reset else 1
        return pd.DataFrame(
            validate_data(self, x, reset=reset, ensure_all_finite="allow-nan", ensure_min_samples=least)
        )

    def fit(self, X: Any, y: Any) -> Self:
        if y is None or self.spec is None:
            raise InputError(
                "TreatmentRanker requires y to be passed, but the target y is None; or it has no spec."
            )
        x, table = self._frame(X, reset=True), Table(y, "y")
        outcomes = table.frame.reset_index(drop=True)
        if len(x) != len(outcomes):
            raise InputError(f"X has {len(x):,} rows and y has {len(outcomes):,}.")
        given, name, _ = unchecked_spec(self.spec)
        given = dict(given)
        model = dict(given.get("model", {})) | {"kind": "latent_trait"}
        named = list(model.get("covariates") or ())
        if hasattr(self, "feature_names_in_"):
            self._columns = list(self.feature_names_in_)
        elif not named or len(named) == x.shape[1]:  # an array's columns are the spec's covariates in order
            self._columns = named or [f"x{k}" for k in range(x.shape[1])]
        else:
            raise InputError(f"X has {x.shape[1]} unnamed columns, and the spec has the covariates {named}.")
        model["covariates"] = named or self._columns
        spec = validate(given | {"model": model, "report": {}}, Spec, name)
        x = self._with_ids(x, spec)
        self.assessment_ = assess(spec, x.join(outcomes.drop(columns=x.columns, errors="ignore")))
        # As they are in y, so that numbers stay numbers.
        table.require([spec.data.arm])
        first = np.unique(
            table.positions(spec.data.arm, spec.arms, "the arms", missing=()), return_index=True
        )[1]
        self.arms_ = table.frame[spec.data.arm].to_numpy()[first]
        return self

    def _with_ids(self, x: pd.DataFrame, spec: Spec) -> pd.DataFrame:
        return x.set_axis(self._columns, axis=1).assign(**{spec.data.id: np.arange(len(x))})

    def _scores(self, x: Any, column: str) -> np.ndarray:
        check_is_fitted(self)
        fit = self.assessment_.fit
        rows = score(fit, self._with_ids(self._frame(x, reset=False), fit.spec))
        return rows[column].to_numpy().reshape(-1, len(self.arms_))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each patient's chance that each arm is best."""
        return self._scores(X, "rank_1")

    def predict(self, X: Any) -> np.ndarray:
        """The arm most likely to be best for each patient."""
        best = self.predict_proba(X).argmax(1)
        return self.arms_[best]

    def transform(self, X: Any) -> np.ndarray:
        """Each patient's expected utility under each arm."""
        return self._scores(X, "utility")

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"utility_{arm}" for arm in self.arms_], object)
