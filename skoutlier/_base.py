"""The contract that every detector keeps: scores, then a cut, then labels."""

from abc import ABCMeta, abstractmethod
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from skoutlier._confusion import matthews_score
from skoutlier._cut import contamination_cut, fence_cut
from skoutlier._types import Array, Rows, Table
from skoutlier._validation import check_n_jobs, check_number, check_rows, is_frame


class BaseDetector(OutlierMixin, BaseEstimator, metaclass=ABCMeta):
    """The public methods of a detector, on top of three private ones.

    A subclass writes ``_fit``, ``_score_rows`` and ``_explain_rows``. Each gets
    validated rows, and works with outlier scores: higher is more outlying.
    """

    n_jobs: int | None
    outlier_scores_: Array
    labels_: Array
    offset_: float

    @abstractmethod
    def _fit(self, X: Rows, y: Any) -> None:
        """Set ``outlier_scores_``, ``offset_`` and ``labels_``."""

    @abstractmethod
    def _score_rows(self, X: Rows) -> Array:
        """Return outlier scores; a training row gets its training score."""

    @abstractmethod
    def _explain_rows(self, X: Rows) -> Rows:
        """Return each column's non-negative part in each row's score, in any unit."""

    def _check_parameters(self) -> None:
        check_n_jobs(self.n_jobs)

    def _check_rows(self, X: Table, *, reset: bool) -> Rows:
        return check_rows(self, X, reset=reset)

    def _as_numbers(self, X: Table) -> Table:
        """Return the numbers that this detector judges, if it makes its own."""
        return X

    def _names_of_numbers(self, names: list[Any]) -> list[Any]:
        """Return for each of those numbers the name of the column that it comes from."""
        return names

    def fit(self, X: Table, y: Any = None) -> Self:
        """Score and label the training rows. A fit that fails changes nothing.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            Ignored by every detector but :class:`~skoutlier.FPReducer`.

        Returns
        -------
        self : object
            The fitted detector.
        """
        before = dict(vars(self))
        try:
            self._check_parameters()
            self._fit(self._check_rows(X, reset=True), y)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def fit_predict(self, X: Table, y: Any = None) -> Array:
        """Fit, and return the labels of the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            Passed on to :meth:`fit`.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an outlier, +1 otherwise.
        """
        return self.fit(X, y).labels_.copy()

    def score_samples(self, X: Table) -> Array:
        """Return minus the outlier score of each row: lower is more outlying.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Minus the outlier scores.
        """
        return -self._outlier_scores(X)

    def decision_function(self, X: Table) -> Array:
        """Return ``score_samples(X) - offset_``, which is negative for an outlier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        margins : ndarray of shape (n_samples,)
            How far each row's outlier score lies below the cut.
        """
        return -self._outlier_scores(X) - self.offset_

    def predict(self, X: Table) -> Array:
        """Label each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an outlier, +1 otherwise.
        """
        return self._label(self._outlier_scores(X))

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        """Return the Matthews correlation between the predicted labels and ``y``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.
        y : array-like of shape (n_samples,)
            True labels: -1 for an outlier and 1 for a normal row, or 1 (True) for an
            outlier and 0 (False) for a normal row. Rows labelled NaN are left out.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        correlation : float
            1 for perfect labels, about 0 for labels no better than chance. If ``y``
            lacks outliers or normal rows it is 0, with a warning that says so.
        """
        return matthews_score(
            y, self._label(self._outlier_scores(X)) == -1, sample_weight
        )

    def explain(self, X: Table) -> Table:
        """Return each column's share of each row's outlyingness.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        shares : ndarray, DataFrame or sparse array of shape (n_samples, n_features)
            Non-negative, and each row sums to 1. A DataFrame gives a DataFrame with
            the same index and columns, and sparse input gives a sparse array.
        """
        check_is_fitted(self)
        shares = as_shares(self._explain_rows(self._check_rows(X, reset=False)))
        if sparse.issparse(X):
            return sparse.csr_array(shares)
        if sparse.issparse(shares):
            shares = shares.toarray()
        if not is_frame(X):
            return shares
        if hasattr(X, "index"):
            import pandas as pd

            return pd.DataFrame(shares, index=X.index, columns=X.columns)
        return type(X)(shares, schema=X.columns, orient="row")

    def _outlier_scores(self, X: Table) -> Array:
        """Validate and score ``X``. Unlike ``score_samples``, LOF always has it."""
        if not hasattr(self, "offset_"):  # The check takes as long as a forest's walk.
            check_is_fitted(self)
        return self._score_rows(self._check_rows(X, reset=False))

    def _label(self, outlier_scores: Array) -> Array:
        return np.where(outlier_scores > -self.offset_, -1, 1)


class ThresholdDetector(BaseDetector):
    """A detector whose cut comes from ``threshold`` or ``contamination``.

    A subclass writes ``_fit_scores`` in place of ``_fit``.
    """

    contamination: float | str
    threshold: float | None

    @abstractmethod
    def _fit_scores(self, X: Rows) -> Array:
        """Learn from the training rows, and return their outlier scores."""

    def _automatic_cut(self) -> float:
        return fence_cut(self.outlier_scores_)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if isinstance(self.contamination, str):
            if self.contamination != "auto":
                raise ValueError(
                    "contamination must be 'auto' or a number from 0 to 0.5, got "
                    f"{self.contamination!r}."
                )
        else:
            check_number(self.contamination, "contamination", min_val=0, max_val=0.5)
        if self.threshold is not None:
            check_number(self.threshold, "threshold")
            if self.contamination != "auto":
                raise ValueError(
                    "threshold and contamination each set the cut: give only one."
                )

    def _fit(self, X: Rows, y: Any) -> None:
        self.outlier_scores_ = self._fit_scores(X)
        if self.threshold is not None:
            cut = self.threshold
        elif isinstance(self.contamination, str):
            cut = self._automatic_cut()
        else:
            cut = contamination_cut(self.outlier_scores_, self.contamination)
        self.offset_ = -float(cut)
        self.labels_ = self._label(self.outlier_scores_)


def as_shares(parts: Rows) -> Rows:
    """Scale each row to sum to 1, in place. Where no column stands out, all share alike."""
    totals = np.asarray(parts.sum(axis=1)).reshape(-1, 1)
    blank = totals == 0
    if not sparse.issparse(parts):
        parts[blank[:, 0]], totals[blank] = 1, parts.shape[1]
        parts /= totals
        return np.ascontiguousarray(parts)
    shares = sparse.csr_array(parts)
    if blank.any():
        shares += sparse.csr_array(blank) @ sparse.csr_array(
            np.ones((1, parts.shape[1]))
        )
    from sklearn.preprocessing import normalize

    return normalize(shares, "l1", copy=False)
