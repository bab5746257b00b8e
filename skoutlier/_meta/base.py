"""What the detectors that wrap another one share."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

import skoutlier
from skoutlier._core.adapters import check_detector
from skoutlier._core.frames import as_table, column_names, is_frame, like, to_pandas
from skoutlier._core.types import Rows, TableLike
from skoutlier._core.validation import check_column_order, check_columns
from skoutlier._findings.explainer import Explainer
from skoutlier._meta.features import Features
from skoutlier.base import BaseDetector, Finding, as_shares


class DetectorWrapper(BaseDetector):
    """A detector around ``estimator``, which gets the user's table as it is.

    It accepts what that accepts, and by default gives its explanations and reasons.
    ``_fit`` and ``_restore`` set ``estimator_`` and ``_explainer``.
    """

    estimator: Any
    estimator_: Any
    _explainer: Explainer

    def explain(self, X: TableLike) -> TableLike:
        """Return each column's share of each row's outlyingness.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        shares : ndarray, DataFrame or sparse array of shape (n_samples, n_features)
            Non-negative, and each row sums to 1. A DataFrame gives a DataFrame with the
            same index. If a Pipeline makes new columns, those are the ones explained.
        """
        check_is_fitted(self)
        X = self._check_rows(as_table(X, self._column_labels), reset=False)
        if (names := self._explainer.names(X)) == column_names(X):
            return super().explain(X)
        shares = as_shares(self._explain_rows(X))
        if sparse.issparse(shares) and is_frame(X):
            shares = shares.toarray()
        return like(X, shares, names)

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), self._given_estimator())

    def _given_estimator(self) -> Any:
        """Return the detector to clone."""
        if self.estimator is None:
            return skoutlier.AutoDetector(n_jobs=self.n_jobs)
        return self.estimator

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_detector(self._given_estimator())

    def _check_rows(self, X: TableLike, *, reset: bool) -> TableLike:
        """Check the columns only. The detector refuses what it cannot read."""
        if not (is_frame(X) or sparse.issparse(X) or isinstance(X, list)):
            X = np.asanyarray(X)
        if len(getattr(X, "shape", ())) == 2:
            check_columns(self, X, reset=reset)
        elif reset or np.ndim(X) == 2:
            check_column_order(self, X, reset=reset)
            validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _explain_rows(self, X: TableLike) -> Rows:
        return self._explainer.contributions(X)

    def _findings(self, X: TableLike) -> list[Finding]:
        return self._explainer.findings(X)

    def _sample_inliers(self, X: TableLike) -> None:
        return None


def own_raw_table(X: TableLike, features: Features, rows: Rows) -> TableLike | None:
    """Copy a table to keep beside ``rows``, its features, unless those say it all."""
    if features.schema is None:
        return None
    if is_frame(X):
        return to_pandas(X).copy()
    X = X if isinstance(X, np.ndarray) else np.array(X, object)
    is_same = X.dtype.kind == "f" and np.array_equal(X, rows, equal_nan=True)
    return None if is_same else X.copy()


def inherit_input_tags(tags: Tags, estimator: Any) -> Tags:
    """Declare that a wrapper accepts the input that its estimator accepts."""
    if isinstance(estimator, BaseEstimator):
        accepts = get_tags(estimator).input_tags
        for name in "sparse", "allow_nan", "string", "categorical":
            setattr(tags.input_tags, name, getattr(accepts, name))
    return tags


def seeded_clone(estimator: Any, seed: Any) -> Any:
    """Clone an estimator, and fill in each ``random_state`` that it leaves open."""
    estimator = clone(estimator)
    unset = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unset, seed)) if unset else estimator
