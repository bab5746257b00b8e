"""Withdrawing a detector's false alarms."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import OutlierMixin, clone, is_outlier_detector
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skoutlier._core.adapters import (
    detector_and_rows,
    outlier_scores,
    score_threshold,
    training_scores,
    transformed_names,
    unwrap,
)
from skoutlier._core.labels import read_labels
from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.types import Array, Rows, Table
from skoutlier._core.validation import (
    check_choice,
    check_column_order,
    check_count,
    check_number,
)
from skoutlier._detectors.lof.detector import LocalOutlierFactor
from skoutlier._meta.reducer import FEWEST_NORMAL_ROWS, Evidence, Rule
from skoutlier._neighbors import spread_sample
from skoutlier._tables.frames import column_names, is_frame, select_rows
from skoutlier.base import BaseDetector, as_shares

# A sample of this size fixes the p-values well enough, and keeps their guarantee. It
# grows for a small alpha, so that this many of its rows lie beyond the cut.
_CALIBRATING_ROWS, _ROWS_IN_THE_TAIL = 10_000, 100


class FPReducer(BaseDetector):
    """Review a detector's alarms against normal rows, and withdraw the false ones.

    Each flagged row is compared with its nearest rows among those known to be normal,
    never with itself. A withdrawn row's score drops to the detector's cut, and no other
    score changes. :meth:`review` gives the reason for each verdict. See
    :doc:`/methods/fp_reducer`.

    ``fit(X, y)`` learns from ``y`` which rows are normal: 0 or False (or 1, where -1
    marks outliers), with NaN for an unknown label. Label rows at random, not for their
    low scores. Without ``y``, the neighbours are the rows that the detector passes, and
    the p-values are calibrated on all rows.

    Parameters
    ----------
    estimator : outlier detector or Pipeline, default=None
        Any detector with scikit-learn's API, LOF with either ``novelty``. A Pipeline's
        alarms are reviewed on its transformed rows. A detector in a
        :class:`~sklearn.frozen.FrozenEstimator` is not fitted again. By default,
        :class:`LocalOutlierFactor`.
    n_neighbors : int, default=15
        How many normal rows each alarm is compared with. It shrinks, with a warning,
        if there are too few.
    rule : {"calibrated", "ratio"}, default="calibrated"
        "calibrated" keeps an alarm if its p-value is at most ``alpha``. "ratio" is the
        rule of Alonso Macías: it withdraws an alarm if the columns with a z-score
        beyond 2 are more than ``ratio`` times as many as those beyond 3.
    alpha : float, default=0.1
        Under the calibrated rule, at most this share of new normal rows raise an alarm,
        on average. With fewer than ``1 / alpha - 1`` normal rows no p-value can be so
        small: then ``fit`` warns, and every alarm is kept.
    ratio : float, default=4
        The factor of the ratio rule. A higher one withdraws fewer alarms.
    n_jobs : int, default=None
        The number of threads for the review, and for the default detector. ``None``
        uses all cores that the process may use.

    Attributes
    ----------
    estimator_ : outlier detector or Pipeline
        The fitted clone of ``estimator``.
    outlier_scores_ : ndarray of shape (n_samples,)
        The detector's score of each training row, or the cut for a withdrawn alarm.
    labels_ : ndarray of shape (n_samples,)
        -1 for an alarm that was kept, +1 otherwise.
    withdrawn_ : ndarray of shape (n_samples,)
        True for each training row whose alarm was withdrawn.
    offset_ : float
        Minus the detector's cut.

    References
    ----------
    Alonso Macías (2017), a thesis on reducing false positives in outlier detection.

    Examples
    --------
    >>> import numpy as np
    >>> from skoutlier import FPReducer, LocalOutlierFactor
    >>> from skoutlier.datasets import make_planted_outlier
    >>> X, y = make_planted_outlier(random_state=0)
    >>> labels = np.where(np.arange(501) < 250, 0, np.nan)  # 250 known to be normal
    >>> reducer = FPReducer(LocalOutlierFactor(contamination=0.1), alpha=0.01)
    >>> alarms = reducer.fit(X, labels).review(X)
    >>> len(alarms), int(alarms["kept"].sum())
    (50, 4)
    >>> print(alarms.loc[500, "reason"])
    kept: p = 0.00398 is at most alpha = 0.01
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_neighbors: int = 15,
        rule: str = "calibrated",
        alpha: float = 0.1,
        ratio: float = 4,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_neighbors = n_neighbors
        self.rule = rule
        self.alpha = alpha
        self.ratio = ratio
        self.n_jobs = n_jobs

    def p_values(self, X: Table) -> Array:
        """Return how likely a normal row is to differ as much from its neighbours.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones, flagged or not.

        Returns
        -------
        p_values : ndarray of shape (n_samples,)
            Conformal p-values, under either rule: that of a new normal row is at most
            ``a`` with a probability of at most ``a``.
        """
        check_is_fitted(self)
        rows = self._views(self._check_rows(X, reset=False))[2]
        return (
            self._evidence.p_values(rows) if self._has_rows else np.ones(rows.shape[0])
        )

    def review(self, X: Table) -> Any:
        """List the detector's alarms in ``X``, and why each is kept or withdrawn.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        alarms : pandas.DataFrame
            One row for each alarm, under its index in ``X``. ``detector_score`` is the
            score before the review, and ``kept`` and ``reason`` give the verdict. The
            evidence is ``p_value``; ``beyond_2_sigma`` and ``beyond_3_sigma``, the
            shares of the columns whose z-scores lie beyond 2 and 3; and the ``column``
            that differs most from the normal neighbours, with its ``z_score``.
        """
        import pandas as pd

        check_is_fitted(self)
        detector, seen, rows = self._views(self._check_rows(X, reset=False))
        scores, _ = self._detector_scores(detector, seen, rows)
        flagged = np.flatnonzero(scores > -self.offset_)
        evidence: dict[str, Any] = dict.fromkeys(Evidence.COLUMNS, np.nan)
        if self._has_rows and len(flagged):
            names = self._reviewed_names(X)
            evidence = self._evidence.table(rows[flagged], names)
        alarms = pd.DataFrame(
            {"detector_score": scores[flagged], "kept": self._keeps(rows[flagged])}
            | evidence,
            index=X.index[flagged] if hasattr(X, "iloc") else flagged,
        ).astype({"column": object})
        reasons = ["kept: too few rows are known to be normal"] * len(alarms)
        if self._can_withdraw:
            reasons = [self._rule.reason(alarm) for alarm in alarms.itertuples()]
        alarms.insert(2, "reason", np.array(reasons, object))
        return alarms

    def explain(self, X: Table) -> Table:
        """Return each column's share of each row's outlyingness.

        This is the detector's own explanation. For one that has none, it is the share
        in the squared z-scores against the row's normal neighbours.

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
        if not is_frame(X) or self._reviewed_names(X) == column_names(X):
            return super().explain(X)
        import pandas as pd

        shares = as_shares(self._explain_rows(self._check_rows(X, reset=False)))
        return pd.DataFrame(
            shares.toarray() if sparse.issparse(shares) else shares,
            index=getattr(X, "index", None),
            columns=self._reviewed_names(X),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        accepts = get_tags(self._given()).input_tags
        for name in "sparse", "allow_nan", "string", "categorical":
            setattr(tags.input_tags, name, getattr(accepts, name))
        return tags

    def _given(self) -> Any:
        if self.estimator is None:
            return LocalOutlierFactor(n_jobs=self.n_jobs)
        return self.estimator

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count(self.n_neighbors, "n_neighbors", minimum=2)
        check_choice(self.rule, "rule", ("calibrated", "ratio"))
        check_number(
            self.alpha, "alpha", min_val=0, max_val=1, include_boundaries="right"
        )
        check_number(self.ratio, "ratio", min_val=0, include_boundaries="neither")
        estimator = self.estimator
        if estimator is None:
            return
        has_tags = hasattr(estimator, "__sklearn_tags__")
        if isinstance(estimator, type) or not (
            has_tags and is_outlier_detector(estimator)
        ):
            raise TypeError(
                "estimator must be an outlier detector with scikit-learn's API, or a "
                f"Pipeline that ends in one, got {estimator!r}."
            )
        if get_tags(unwrap(estimator)[1]).input_tags.pairwise:
            raise ValueError(
                "FPReducer compares rows column by column, so it cannot review a "
                "detector that takes precomputed distances."
            )

    def _check_rows(self, X: Table, *, reset: bool) -> Table:
        """Check ``X`` and leave it as it is: a Pipeline may pick columns by name."""
        transformers, detector = unwrap(self._given())
        is_nested = isinstance(detector, FPReducer)
        is_plain = isinstance(detector, OutlierMixin) and not is_nested
        if is_plain and not (transformers or get_tags(detector).input_tags.string):
            super()._check_rows(X, reset=reset)
            return X
        check_column_order(self, X, reset=reset)
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _fit(self, X: Table, y: Any) -> None:
        is_normal = None if y is None else read_labels(y, _length(X)).normal
        self.estimator_ = clone(self._given()).fit(X, y)
        self._evidence = Evidence(self.n_neighbors, self.n_jobs)
        self._rule = Rule(self.rule, self.alpha, self.ratio)
        _, _, rows = self._views(X, reset=True)
        cut = score_threshold(self.estimator_)
        self.offset_ = -cut

        # Training rows are looked up later, since to LOF they may pass for new ones.
        self._lookup, places = RowLookup.of(fingerprints(rows, self.n_jobs))
        scores = np.full(len(self._lookup.rows), np.inf)
        np.minimum.at(scores, places, training_scores(self.estimator_, X))
        self._training_scores = scores = scores[places]

        if is_normal is None:
            is_normal, calibrating = scores <= cut, np.arange(len(scores))
        else:
            calibrating = np.flatnonzero(is_normal)
        self._has_rows = is_normal.sum() >= FEWEST_NORMAL_ROWS
        if self._has_rows:
            self._evidence.fit(rows, is_normal, self._sample(calibrating, places))
        # Without y, a training row is itself one of the calibrating rows.
        self._can_withdraw = self._has_enough(is_normal, len(calibrating) - (y is None))
        self.withdrawn_ = self._withdrawn(rows, scores > cut)
        self.outlier_scores_ = np.where(self.withdrawn_, cut, scores)
        self.labels_ = self._label(self.outlier_scores_)

    def _sample(self, positions: Array, places: Array) -> Array:
        """Pick rows by their fingerprints: at random, yet whatever their order."""
        size = max(_CALIBRATING_ROWS, _ROWS_IN_THE_TAIL / self.alpha)
        if len(positions) <= size:
            return positions
        shuffled = positions[places[positions].argsort()]
        return shuffled[spread_sample(len(positions), int(size))]

    def _has_enough(self, is_normal: Array, n_calibrating: int) -> bool:
        """Whether there are enough normal rows for a verdict; warn if they are few."""
        shortage = self._rule.shortage(is_normal.sum(), n_calibrating)
        if shortage:
            warnings.warn(
                f"Too few rows are known to be normal: there are {is_normal.sum()}, "
                f"and {shortage}. Every alarm is kept.",
                stacklevel=4,
            )
        elif (used := self._evidence.normal_.n_neighbors) < self.n_neighbors:
            warnings.warn(
                f"n_neighbors ({self.n_neighbors}) is too many for {is_normal.sum()} "
                f"normal rows, and is set to {used}.",
                stacklevel=4,
            )
        return shortage is None

    def _score_rows(self, X: Table) -> Array:
        detector, seen, rows = self._views(X)
        scores, found = self._detector_scores(detector, seen, rows)
        is_new = found < 0
        withdrawn = self._withdrawn(rows, is_new & (scores > -self.offset_))
        withdrawn[~is_new] = self.withdrawn_[found[~is_new]]
        return np.where(withdrawn, -self.offset_, scores)

    def _explain_rows(self, X: Table) -> Rows:
        detector, seen, rows = self._views(X)
        if hasattr(detector, "explain"):
            shares = detector.explain(seen)
            return shares if sparse.issparse(shares) else np.array(shares, float)
        if not self._has_rows:
            raise ValueError(f"explain needs {FEWEST_NORMAL_ROWS} known-normal rows.")
        return self._evidence.z_scores(rows) ** 2

    def _sample_inliers(self, X: Table) -> None:
        return None

    def _views(self, X: Table, *, reset: bool = False) -> tuple[Any, Table, Rows]:
        """Return the final detector, and ``X`` as that and as the review sees it."""
        detector, seen = detector_and_rows(self.estimator_, X)
        numbers = seen
        return detector, seen, self._evidence.check(numbers, reset=reset)

    def _detector_scores(
        self, detector: Any, seen: Table, rows: Rows
    ) -> tuple[Array, Array]:
        """Return the scores before the review, and each row's training row or -1."""
        found = self._lookup.find(fingerprints(rows, self.n_jobs))
        scores = self._training_scores[found]
        if len(new := np.flatnonzero(found < 0)):
            new_rows = seen if len(new) == len(found) else select_rows(seen, new)
            scores[new] = outlier_scores(detector, new_rows)
        return scores, found

    def _withdrawn(self, rows: Rows, flagged: Array) -> Array:
        withdrawn = flagged.copy()
        withdrawn[flagged] = ~self._keeps(rows[np.flatnonzero(flagged)])
        return withdrawn

    def _keeps(self, alarms: Rows) -> Array:
        if not self._can_withdraw:
            return np.ones(alarms.shape[0], bool)
        return self._rule.keeps(self._evidence, alarms)

    def _reviewed_names(self, X: Table) -> list[Any]:
        _, detector = unwrap(self.estimator_)
        n_columns: Any = getattr(
            detector, "n_features_in_", self._evidence.n_features_in_
        )
        return transformed_names(self.estimator_, column_names(X), n_columns)


def _length(X: Table) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(np.asarray(X))
