"""Withdrawing a detector's false alarms."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

import skoutlier
from skoutlier._core.adapters import (
    detector_and_rows,
    outlier_scores,
    score_threshold,
    training_scores,
    unwrap,
)
from skoutlier._core.calibration import automatic_threshold
from skoutlier._core.frames import as_table, count_rows, row_index, select_rows
from skoutlier._core.labels import Labels, read_labels
from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.types import Array, Rows, TableLike
from skoutlier._core.validation import check_choice, check_count, check_number
from skoutlier._findings.explainer import Explainer
from skoutlier._findings.sentences import sentence
from skoutlier._findings.words import format_number
from skoutlier._meta.base import DetectorWrapper, own_raw_table
from skoutlier._meta.features import Features
from skoutlier._meta.reducer.evidence import Cases, ConformalScorer, thinned
from skoutlier._meta.reducer.local_statistics import NormalNeighbors

#: With fewer normal rows, one that is left out may not have two neighbours.
_MIN_NORMAL_ROWS = 4
#: A raw table's column counts for a row if it has this share of the top column's part in
#: the detector's explanation.
_REMARKABLE = 0.02


class FPReducer(DetectorWrapper):
    """Review a detector's alarms against normal rows, and withdraw the false ones.

    Each flagged row is compared with the rows known to be normal, never with itself. A
    withdrawn row's score drops to the detector's threshold, and no other score changes.
    The alarm of a known outlier is always kept. :meth:`review` gives the reason for each
    verdict. See :doc:`/methods/fp_reducer`.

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
        :class:`LocalOutlierFactor`, whose threshold without ``y`` rises with the tail of
        its scores.
    n_neighbors : int, default=15
        How many normal rows each alarm is compared with. It shrinks, with a warning,
        if there are too few.
    rule : {"calibrated", "ratio"}, default="calibrated"
        "calibrated" keeps an alarm if its p-value is at most ``alpha``, or its score
        above that of every known-normal row. "ratio" is the rule of Alonso Macías: it
        withdraws an alarm if the columns with a z-score beyond 2 are more than ``ratio``
        times as many as those beyond 3.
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
        The detector's score of each training row, or the threshold if it was withdrawn.
    labels_ : ndarray of shape (n_samples,)
        -1 for an alarm that was kept, +1 otherwise.
    withdrawn_ : ndarray of shape (n_samples,)
        True for each training row whose alarm was withdrawn.
    offset_ : float
        Minus the detector's threshold.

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
    (50, 6)
    >>> print(alarms.loc[500, "reason"])
    kept: it scores higher than every normal row (x3 is 18.11; normal rows have ...)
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

    def p_values(self, X: TableLike) -> Array:
        """Return how likely a normal row is to stand out as much as each row.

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
        X = self._check_rows(as_table(X, self._column_labels), reset=False)
        seen, rows, scores, _ = self._detect(X)
        if self._scorer is None or not len(scores):
            return np.ones(len(scores))
        return self._scorer.p_values(self._cases(seen, rows, scores), self.n_jobs)

    def review(self, X: TableLike) -> Any:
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
            shares of the columns whose z-scores against the normal neighbours lie beyond
            2 and 3; and the ``column`` that :meth:`reasons` blames, with its ``z_score``.
        """
        import pandas as pd

        check_is_fitted(self)
        X = self._check_rows(as_table(X, self._column_labels), reset=False)
        seen, rows, scores, is_known = self._detect(X)
        at = np.flatnonzero(scores > -self.offset_)
        index, X = row_index(X)[at], select_rows(X, at)
        rows, scores, is_known = rows[at], scores[at], is_known[at]
        p_values, z = np.ones(len(at)), np.full(len(at), np.nan)
        beyond = np.full((len(at), 2), np.nan)
        kept, found = np.ones(len(at), bool), self._findings(X) if len(at) else []
        if found and self._scorer is not None:
            cases = self._cases(select_rows(seen, at), rows, scores)
            kept = self._keeps(cases) | is_known
            p_values = self._scorer.p_values(cases, self.n_jobs)
            beyond = (
                self._scorer.neighbors.columns_beyond(rows, self.n_jobs) / rows.shape[1]
            )
            places = {name: j for j, name in enumerate(self._explainer.names(X))}
            blamed = [places[finding.column] for finding in found]
            features = self._features.sources(rows.shape[1]).searchsorted(blamed)
            z = self._scorer.neighbors.z_scores(rows, features, self.n_jobs)
        whys = map(self._verdict, kept, is_known, scores, p_values, beyond)
        reasons = [f"{why} ({sentence(f)})" for why, f in zip(whys, found, strict=True)]
        columns = {
            "detector_score": scores,
            "kept": kept,
            "reason": np.array(reasons, object),
            "p_value": p_values,
            "beyond_2_sigma": beyond[:, 0],
            "beyond_3_sigma": beyond[:, 1],
            "column": np.fromiter((finding.column for finding in found), object),
            "z_score": z,
        }
        return pd.DataFrame(columns, index)

    def _given_estimator(self) -> Any:
        if self.estimator is None:
            return skoutlier.LocalOutlierFactor(n_jobs=self.n_jobs)
        return self.estimator

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count(self.n_neighbors, "n_neighbors", minimum=2)
        check_choice(self.rule, "rule", ("calibrated", "ratio"))
        check_number(
            self.alpha, "alpha", min_val=0, max_val=1, include_boundaries="right"
        )
        check_number(self.ratio, "ratio", min_val=0, include_boundaries="neither")

    def _fit(self, X: TableLike, y: Any) -> None:
        self._known = None if y is None else read_labels(y, count_rows(X))
        self.estimator_ = clone(self._given_estimator()).fit(X, y)
        scores = training_scores(self.estimator_, X)
        if self.estimator is None and y is None:
            # LOF's 1.5 can flag a tenth of a skewed table, and no label corrects that.
            threshold = automatic_threshold(np.sort(scores))
            if threshold > score_threshold(self.estimator_):
                self.estimator_.set_params(threshold=threshold).fit(X)
        is_inlier = scores <= score_threshold(self.estimator_)
        self._explainer = Explainer(self.estimator_, X, is_inlier)
        self._review_training_rows(detector_and_rows(self.estimator_, X)[1], scores)

    def _review_training_rows(self, seen: TableLike, scores: Array) -> None:
        """Learn from the training rows as the fitted detector sees them."""
        self.offset_ = -score_threshold(self.estimator_)
        self._features, rows = Features.fit_transform(unwrap(self.estimator_)[1], seen)
        self._raw_table = own_raw_table(seen, self._features, rows)
        training = self._learn(self._cases(seen, rows, scores))
        if self._scorer and (k := self._scorer.neighbors.k) < self.n_neighbors:
            message = (
                f"n_neighbors ({self.n_neighbors}) is too many, and is set to {k}."
            )
            warnings.warn(message, stacklevel=4)
        if self._has_too_few:
            warnings.warn(
                f"Too few rows are known to be normal: a review needs {_MIN_NORMAL_ROWS}, "
                "and the calibrated rule about 1 / alpha. Every alarm is kept.",
                stacklevel=4,
            )
        scores = training.scores
        alarms = np.flatnonzero((scores > -self.offset_) & ~self._is_outlier)
        self.withdrawn_ = np.zeros(len(scores), bool)
        self.withdrawn_[alarms] = ~self._keeps(training.take(alarms))
        self.outlier_scores_ = np.where(self.withdrawn_, -self.offset_, scores)
        self.labels_ = self._label(self.outlier_scores_)

    def _learn(self, training: Cases) -> Cases:
        """Build the review. Return the training rows, with one score for duplicates."""
        params, known, threshold = self._fitted_params, self._known, -self.offset_
        # Training rows are looked up later, since to LOF they may pass for new ones.
        self._lookup, groups = RowLookup.of(fingerprints(training.rows, self.n_jobs))
        lowest = np.full(len(self._lookup.rows), np.inf)
        np.minimum.at(lowest, groups, training.scores)
        training = training._replace(scores=lowest[groups])
        self._is_outlier = np.isin(groups, groups[known.outlier] if known else [])

        order = groups.argsort()  # Random, but the same however the rows were ordered.
        is_normal = known.normal if known else training.scores <= threshold
        normal = order[is_normal[order]]
        # Passed rows were picked for their low scores, so without labels all calibrate.
        reference, others = (
            (normal, order[~is_normal[order]]) if known else (order, order[:0])
        )
        self._training, self._scorer, self._has_too_few = training, None, True
        if len(normal) < _MIN_NORMAL_ROWS:
            return training

        rows, sample = training.rows, training.rows[thinned(order, 1000)]
        neighbors = NormalNeighbors(
            rows[normal], sample, self._features, params.n_neighbors, self.n_jobs
        )
        self._scorer = ConformalScorer(
            training,
            neighbors,
            is_normal,
            reference,
            others,
            threshold,
            params.alpha,
            self.n_jobs,
        )
        # The neighbour index holds the normal rows, so only the others are kept here.
        rest = np.flatnonzero(~is_normal)
        self._training = training._replace(rows=rows[rest])
        self._places = np.argsort(np.r_[rest, normal]).astype(np.int32)
        least_p_value = (1 if known else 2) / (len(reference) + 1)
        self._has_too_few = params.rule == "calibrated" and least_p_value > params.alpha
        return training

    def _detect(self, X: TableLike) -> tuple[TableLike, Rows, Array, Array]:
        """Return the detector's input, its features and scores, and the known outliers."""
        detector, seen = detector_and_rows(self.estimator_, X)
        rows = self._features.transform(seen)
        found = self._lookup.find(fingerprints(rows, self.n_jobs))
        scores = self._training.scores[found]
        if len(new := np.flatnonzero(found < 0)):
            scores[new] = outlier_scores(
                detector, seen if len(new) == len(found) else select_rows(seen, new)
            )
        return seen, rows, scores, (found >= 0) & self._is_outlier[found]

    def _cases(self, seen: TableLike, rows: Rows, scores: Array) -> Cases:
        """In a raw table, only the features that the detector finds remarkable count."""
        detector = unwrap(self.estimator_)[1]
        if self._features.schema is None or not hasattr(detector, "explain"):
            return Cases(rows, scores, None)
        shares = np.asarray(detector.explain(seen), float)
        is_remarkable = shares >= _REMARKABLE * shares.max(axis=1, keepdims=True)
        relevant = is_remarkable[:, self._features.sources(rows.shape[1])]
        open_ended = self._features.open_ended()
        relevant[:, open_ended] &= ~np.isnan(rows[:, open_ended])
        return Cases(rows, scores, relevant)

    def _keeps(self, alarms: Cases) -> Array:
        params, scorer = self._fitted_params, self._scorer
        if scorer is None or self._has_too_few or not len(alarms.scores):
            return np.ones(len(alarms.scores), bool)
        if params.rule == "ratio":
            beyond = scorer.neighbors.columns_beyond(alarms.rows, self.n_jobs)
            return params.ratio * beyond[:, 1] >= beyond[:, 0]
        p_values = scorer.p_values(alarms, self.n_jobs)
        return (p_values <= params.alpha) | (alarms.scores > scorer.highest)

    def _verdict(
        self, kept: bool, is_known: bool, score: float, p_value: float, beyond: Array
    ) -> str:
        params = self._fitted_params
        if is_known:
            return "kept: it is labelled as an outlier"
        if self._scorer is None or self._has_too_few:
            return "kept: too few rows are known to be normal"
        if params.rule == "ratio":
            verdict, than = ("kept", "at most") if kept else ("withdrawn", "above")
            return (
                f"{verdict}: {100 * beyond[0]:.3g}% beyond 2 sigma is {than} "
                f"{params.ratio:g} times the {100 * beyond[1]:.3g}% beyond 3"
            )
        if score > self._scorer.highest:
            return "kept: it scores higher than every normal row"
        verdict = "kept: only" if kept else "withdrawn:"
        share = format_number(100 * p_value, digits=2)
        return f"{verdict} {share}% of normal rows stand out as much"

    def _score_rows(self, X: TableLike) -> Array:
        seen, rows, scores, is_known = self._detect(X)
        if len(at := np.flatnonzero((scores > -self.offset_) & ~is_known)):
            kept = self._keeps(self._cases(select_rows(seen, at), rows[at], scores[at]))
            scores[at[~kept]] = -self.offset_
        return scores

    def _p_values_at(
        self, X: TableLike, positions: Array, outlier_scores: Array
    ) -> Array:
        if not len(positions):
            return np.ones(0)
        return self.p_values(select_rows(X, positions))

    def _definition(self) -> dict[str, Any]:
        """Return what defines the model.

        ``estimator`` is the fitted detector, and ``explainer`` and ``features`` are the
        definitions of those objects. ``sample`` has all training rows as the detector
        saw them, ``scores`` its scores, ``relevant`` the features that count (or None),
        ``known`` the masks ``outlier`` and ``normal`` (or None), and ``withdrawn`` the
        verdicts.
        """
        rows = self._training.rows
        if self._raw_table is not None:
            rows = self._raw_table
        elif self._scorer is not None:
            stack = sparse.vstack if sparse.issparse(rows) else np.vstack
            rows = stack([rows, self._scorer.neighbors.rows])[self._places]
        return {
            "sample": rows,
            "scores": self._training.scores,
            "relevant": self._training.relevant,
            "estimator": self.estimator_,
            "explainer": self._explainer.definition(),
            "features": self._features.definition(),
            "known": self._known and self._known._asdict(),
            "withdrawn": self.withdrawn_,
        }

    def _restore(self, definition: dict[str, Any]) -> None:
        self._restore_detector_and_labels(definition)
        table, self.withdrawn_ = definition["sample"], definition["withdrawn"]
        self._features = Features.from_definition(definition["features"])
        rows = self._features.transform(table)
        self._raw_table = own_raw_table(table, self._features, rows)
        self._learn(Cases(rows, definition["scores"], definition["relevant"]))

    def _learn_again(self, definition: dict[str, Any]) -> None:
        self._restore_detector_and_labels(definition)
        seen, detector = definition["sample"], unwrap(self.estimator_)[1]
        self._review_training_rows(seen, outlier_scores(detector, seen))

    def _restore_detector_and_labels(self, definition: dict[str, Any]) -> None:
        self.estimator_ = estimator = definition["estimator"]
        self._explainer = Explainer.from_definition(estimator, definition["explainer"])
        self._known = definition["known"] and Labels(**definition["known"])
