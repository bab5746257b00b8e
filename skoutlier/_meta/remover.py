"""Dropping outliers from a training set."""

from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import validate_data

import skoutlier
from skoutlier._core.adapters import check_detector, score_threshold, training_scores
from skoutlier._core.frames import as_table, is_frame, select_rows, to_pandas
from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_choice
from skoutlier._meta.base import inherit_input_tags, seeded_clone
from skoutlier._meta.class_labels import class_codes, wrong_labels
from skoutlier._meta.features import Features
from skoutlier._tables.table import Table


class OutlierRemover(BaseEstimator):
    """Drop the training rows that a detector flags, from ``X`` and ``y`` alike.

    It is a step for imbalanced-learn's ``Pipeline``, which calls ``fit_resample`` while
    fitting and skips the step otherwise. So every test row gets its prediction. See
    :doc:`/labels`.

    Parameters
    ----------
    estimator : outlier detector or Pipeline, default=None
        Any detector with scikit-learn's API. By default, :class:`AutoDetector`, which
        takes raw tables.
    use_target : bool, default=False
        Also drop the rows whose target is wrong. The detector sees ``y`` as one more
        column, and a class label is wrong if next to none of the row's neighbours have it.
    random_state : int, RandomState instance or None, default=None
        Seeds the detector, if that has no seed.

    Attributes
    ----------
    estimator_ : outlier detector or Pipeline
        The fitted clone of ``estimator``.
    sample_indices_ : ndarray of shape (n_kept,)
        The positions of the training rows that were kept.
    n_features_in_ : int
        The number of columns seen in :meth:`fit`.

    Examples
    --------
    >>> import numpy as np
    >>> from skoutlier import OutlierRemover
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(300, 2))
    >>> y = 10 * X[:, 0] + rng.uniform(size=300)
    >>> y[7] *= 100  # Entered in cents.
    >>> remover = OutlierRemover(use_target=True, random_state=0)
    >>> X_clean, y_clean = remover.fit_resample(X, y)
    >>> 7 in remover.sample_indices_
    False
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        use_target: bool = False,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.use_target = use_target
        self.random_state = random_state

    def fit(self, X: TableLike, y: Any = None) -> Self:
        """Find the rows to keep.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            Their targets, of any kind. They are never read as outlier labels.

        Returns
        -------
        self : object
            The fitted remover.
        """
        self._check_parameters()
        detector = seeded_clone(self._given_estimator(), self.random_state)
        seen = X = as_table(X)
        if y is not None:
            check_consistent_length(X, y)
        if self.use_target:
            seen = _with_target(X, targets := _target_columns(y))
        scores = training_scores(detector.fit(seen, None), seen)
        is_flagged = scores > score_threshold(detector)
        if self.use_target:
            is_flagged |= _has_wrong_class(X, targets)
        validate_data(self, X, skip_check_array=True)
        self.estimator_, self.sample_indices_ = detector, np.flatnonzero(~is_flagged)
        self._fitted_params = SimpleNamespace(**self.get_params(deep=False))
        return self

    def fit_resample(self, X: TableLike, y: Any = None) -> tuple[TableLike, Any]:
        """Return the training rows and their targets, without the outliers.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            Their targets, of any kind. They are never read as outlier labels.

        Returns
        -------
        X_kept, y_kept : as ``X`` and ``y``
            A DataFrame or Series keeps its index and its dtypes.
        """
        kept = self.fit(X, y).sample_indices_
        return select_rows(as_table(X), kept), None if y is None else select_rows(
            y, kept
        )

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), self._given_estimator())

    def _given_estimator(self) -> Any:
        return skoutlier.AutoDetector() if self.estimator is None else self.estimator

    def _check_parameters(self) -> None:
        check_choice(self.use_target, "use_target", (False, True))
        check_detector(self._given_estimator())

    def _definition(self) -> dict[str, Any]:
        """``estimator`` is the fitted detector, and ``kept`` is ``sample_indices_``."""
        return {"estimator": self.estimator_, "kept": self.sample_indices_}

    def _restore(self, definition: dict[str, Any]) -> None:
        self.estimator_, self.sample_indices_ = (
            definition["estimator"],
            definition["kept"],
        )


def _target_columns(y: Any) -> pd.DataFrame:
    if y is None:
        raise ValueError(
            "use_target=True requires y to be passed, but the target y is None."
        )
    if is_frame(y):
        return to_pandas(y)
    return pd.DataFrame(y if isinstance(y, pd.Series) else np.asarray(y))


def _has_wrong_class(X: TableLike, targets: pd.DataFrame) -> Array:
    """Mark the rows with a wrong label in a target that holds classes."""
    codes = [class_codes(target) for _, target in targets.items()]
    if all(classes is None for classes in codes):
        return np.zeros(len(targets), bool)
    features = Features(None if sparse.issparse(X) else Table.learn(X).schema)
    given = features.transform(X), features.labelled()
    return np.any([wrong_labels(*given, c) for c in codes if c is not None], axis=0)


def _with_target(X: TableLike, targets: pd.DataFrame) -> TableLike:
    """Append the targets as columns, row by row whatever their index."""
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(targets.to_numpy(float))], "csr")
    if not is_frame(X):
        return np.hstack([np.asarray(X), targets.to_numpy()])
    table = to_pandas(X).copy(deep=False)
    for name, values in targets.items():
        # scikit-learn wants all column labels to be text, or none.
        if not isinstance(table.columns[0], str):
            name = table.shape[1]
        elif not isinstance(name, str):
            name = "target"
        while name in table:
            name += "_" if isinstance(name, str) else 1
        table[name] = values.array
    return table
