"""Withdrawing a detector's false alarms."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

import skoutlier
from skoutlier._core.adapters import (
    Explainer,
    detector_and_rows,
    outlier_scores,
    score_threshold,
    training_scores,
)
from skoutlier._core.calibration import automatic_threshold
from skoutlier._core.labels import Labels, read_labels
from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.sentences import format_number
from skoutlier._core.types import Array, Rows, Table
from skoutlier._core.validation import check_choice, check_count, check_number
from skoutlier._meta.base import DetectorWrapper
from skoutlier._meta.features import Features
from skoutlier._meta.reducer.evidence import Cases, ConformalScorer, Roles, thinned
from skoutlier._tables.frames import as_table, count_rows, row_index, select_rows
from skoutlier.base import Finding

#: With fewer normal rows, one that is left out may not have two neighbours.
_MIN_NORMAL_ROWS = 4
#: A sample of this size fixes the p-values well enough, and keeps their guarantee. It
#: grows for a small alpha, so that this many of its rows lie beyond the threshold.
_CALIBRATING_ROWS, _ROWS_IN_THE_TAIL = 10_000, 100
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
        rows, scores, _ = self._detect(X)
        if self._scorer is None or not len(scores):
            return np.ones(len(scores))
        return self._scorer.p_values(
            Cases(rows, scores, self._relevant(X, rows)), self.n_jobs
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
            shares of the columns whose z-scores against the normal neighbours lie beyond
            2 and 3; and the ``column`` that :meth:`reasons` blames, with its ``z_score``.
        """
        import pandas as pd

        check_is_fitted(self)
        X = self._check_rows(as_table(X, self._column_labels), reset=False)
        rows, scores, is_known = self._detect(X)
        at = np.flatnonzero(scores > -self.offset_)
        p_values, beyond, z = np.ones(len(at)), np.full((len(at), 2), np.nan), np.nan
        kept, found = np.ones(len(at), bool), []
        if len(at):
            flagged = select_rows(X, at)
            cases, found = (
                Cases(rows[at], scores[at], self._relevant(flagged, rows[at])),
                self._findings(flagged),
            )
            kept = self._keeps(cases) | is_known[at]
        if len(at) and self._scorer is not None:
            p_values = self._scorer.p_values(cases, self.n_jobs)
            beyond = self._columns_beyond(cases.rows) / rows.shape[1]
            places = {name: j for j, name in enumerate(self._explainer.names(X))}
            blamed = self._features.sources(rows.shape[1]).searchsorted(
                [places[f.column] for f in found]
            )
            z = self._scorer.neighbors.z_scores(cases.rows, blamed, self.n_jobs)
        reasons = map(
            self._reason, found, kept, is_known[at], scores[at], p_values, beyond
        )
        columns = {
            "detector_score": scores[at],
            "kept": kept,
            "reason": np.array(list(reasons), object),
            "p_value": p_values,
            "beyond_2_sigma": beyond[:, 0],
            "beyond_3_sigma": beyond[:, 1],
            "column": np.fromiter((finding.column for finding in found), object),
            "z_score": z,
        }
        return pd.DataFrame(columns, row_index(X)[at])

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

    def _fit(self, X: Table, y: Any) -> None:
        self._known = None if y is None else read_labels(y, count_rows(X))
        self.estimator_ = clone(self._given_estimator()).fit(X, y)
        scores = training_scores(self.estimator_, X)
        if self.estimator is None and y is None:
            # LOF's 1.5 flags a tenth of a skewed table, and no label says which are false.
            threshold = automatic_threshold(np.sort(scores))
            if threshold > score_threshold(self.estimator_):
                self.estimator_.set_params(threshold=threshold).fit(X)
        self.offset_ = -score_threshold(self.estimator_)
        self._explainer = Explainer(self.estimator_, X, scores <= -self.offset_)
        self._features, rows = Features.fit_transform(
            *detector_and_rows(self.estimator_, X)
        )
        training = self._learn(Cases(rows, scores, self._relevant(X, rows)))
        if self._shortage:
            warnings.warn(
                f"Too few rows are known to be normal: {self._shortage}. Every alarm is kept.",
                stacklevel=3,
            )
        if self._scorer and (k := self._scorer.neighbors.k) < self.n_neighbors:
            warnings.warn(
                f"n_neighbors ({self.n_neighbors}) is too many for the normal rows, and is "
                f"set to {k}.",
                stacklevel=3,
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

        order = groups.argsort()
        if known is None:
            normal, others, reference = (
                order[training.scores[order] <= threshold],
                order[:0],
                order,
            )
        else:
            normal, others = order[known.normal[order]], order[~known.normal[order]]
            reference = normal
        size = max(_CALIBRATING_ROWS, _ROWS_IN_THE_TAIL / params.alpha)
        roles = Roles(order, normal, others, reference, thinned(reference, size))
        self._scorer, self._shortage = None, None
        # The neighbour index holds the normal rows, so only the others are kept here.
        self._indexed = (
            normal.astype(np.int32) if len(normal) >= _MIN_NORMAL_ROWS else order[:0]
        )
        self._training = training._replace(
            rows=training.rows[np.delete(np.arange(len(order)), self._indexed)]
        )
        if len(normal) < _MIN_NORMAL_ROWS:
            self._shortage = (
                f"there are {len(normal)}, and a review needs {_MIN_NORMAL_ROWS}"
            )
            return training
        self._scorer = ConformalScorer(
            training, roles, self._features, threshold, params.n_neighbors, self.n_jobs
        )
        self._highest = training.scores[reference].max()
        # Without labels, a training row is itself one of the calibrating rows.
        least_p_value = (1 + (known is None)) / (len(reference) + 1)
        if params.rule == "calibrated" and least_p_value > params.alpha:
            self._shortage = (
                f"there are {len(normal)}, too few for alpha={params.alpha:g}"
            )
        return training

    def _detect(self, X: Table) -> tuple[Rows, Array, Array]:
        """Return the features, the detector's scores, and a mask of the known outliers."""
        detector, seen = detector_and_rows(self.estimator_, X)
        rows = self._features.transform(seen)
        found = self._lookup.find(fingerprints(rows, self.n_jobs))
        scores = self._training.scores[found]
        if len(new := np.flatnonzero(found < 0)):
            scores[new] = outlier_scores(
                detector, seen if len(new) == len(found) else select_rows(seen, new)
            )
        return rows, scores, (found >= 0) & self._is_outlier[found]

    def _relevant(self, X: Table, rows: Rows) -> Array | None:
        """Mark the features of a raw table that the detector finds remarkable in each row."""
        if self._features.encoder is None:
            return None
        shares = self._explainer.contributions(X)
        is_remarkable = shares >= _REMARKABLE * shares.max(axis=1, keepdims=True)
        relevant = is_remarkable[:, self._features.sources(rows.shape[1])]
        open_ended = self._features.open_ended()
        relevant[:, open_ended] &= ~np.isnan(rows[:, open_ended])
        return relevant

    def _keeps(self, alarms: Cases) -> Array:
        params = self._fitted_params
        if self._scorer is None or self._shortage or not len(alarms.scores):
            return np.ones(len(alarms.scores), bool)
        if params.rule == "ratio":
            beyond_2, beyond_3 = self._columns_beyond(alarms.rows).T
            return params.ratio * beyond_3 >= beyond_2
        p_values = self._scorer.p_values(alarms, self.n_jobs)
        return (p_values <= params.alpha) | (alarms.scores > self._highest)

    def _columns_beyond(self, rows: Rows) -> Array:
        assert self._scorer is not None
        return self._scorer.neighbors.summarise(
            rows, lambda local, _: local.columns_beyond(), self.n_jobs
        )

    def _reason(
        self,
        finding: Finding,
        kept: bool,
        is_known: bool,
        score: float,
        p_value: float,
        beyond: Array,
    ) -> str:
        params = self._fitted_params
        if is_known:
            why = "it is labelled as an outlier"
        elif self._shortage:
            why = "too few rows are known to be normal"
        elif params.rule == "ratio":
            why = (
                f"of its columns, {100 * beyond[0]:.3g}% beyond 2 sigma is "
                f"{'at most' if kept else 'above'} {params.ratio:g} times the "
                f"{100 * beyond[1]:.3g}% beyond 3"
            )
        elif score > self._highest:
            why = "it scores higher than every normal row"
        else:
            share = format_number(100 * p_value, digits=2)
            why = f"{'only ' if kept else ''}{share}% of normal rows stand out as much"
        return f"{'kept' if kept else 'withdrawn'}: {why} ({finding.reason})"

    def _score_rows(self, X: Table) -> Array:
        rows, scores, is_known = self._detect(X)
        if len(at := np.flatnonzero((scores > -self.offset_) & ~is_known)):
            alarms = Cases(
                rows[at], scores[at], self._relevant(select_rows(X, at), rows[at])
            )
            scores[at[~self._keeps(alarms)]] = -self.offset_
        return scores

    def _p_values_at(self, X: Table, positions: Array, outlier_scores: Array) -> Array:
        return (
            self.p_values(select_rows(X, positions)) if len(positions) else np.ones(0)
        )

    def _definition(self) -> dict[str, Any]:
        """Return what defines the model.

        ``estimator`` is the fitted detector, and ``explainer`` and ``features`` are the
        definitions of those objects. Of the training rows, ``rows`` holds the features,
        ``scores`` the detector's scores, ``relevant`` the features that count (or None),
        ``known`` the masks ``outlier`` and ``normal`` (or None), and ``withdrawn`` the verdicts.
        """
        rows = self._training.rows
        if self._scorer is not None:
            stack = sparse.vstack if sparse.issparse(rows) else np.vstack
            others = np.delete(np.arange(len(self.labels_)), self._indexed)
            rows = stack([rows, self._scorer.neighbors.rows])
            rows = rows[np.argsort(np.r_[others, self._indexed])]
        return self._training._asdict() | {
            "rows": rows,
            "estimator": self.estimator_,
            "explainer": self._explainer.definition(),
            "features": self._features.definition(),
            "known": self._known and self._known._asdict(),
            "withdrawn": self.withdrawn_,
        }

    def _restore(self, definition: dict[str, Any]) -> None:
        self.estimator_, self.withdrawn_ = (
            definition["estimator"],
            definition["withdrawn"],
        )
        self._explainer = Explainer.from_definition(
            self.estimator_, definition["explainer"]
        )
        self._features = Features.from_definition(definition["features"])
        self._known = definition["known"] and Labels(**definition["known"])
        self._learn(Cases(*(definition[field] for field in Cases._fields)))
