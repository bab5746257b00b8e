"""A detector that learns from an analyst's verdicts."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skoutlier._core.adapters import outlier_scores
from skoutlier._core.frames import select_rows
from skoutlier._core.labels import Labels, read_labels
from skoutlier._core.lookup import fingerprints, recall_or_score
from skoutlier._core.types import Array, Rows, TableLike
from skoutlier._core.validation import check_count
from skoutlier._findings.explainer import Explainer
from skoutlier._meta.base import DetectorWrapper, own_raw_table, seeded_clone
from skoutlier._meta.features import Features
from skoutlier._meta.feedback.baseline import Baseline
from skoutlier._meta.feedback.evidence import lift_threshold
from skoutlier._meta.feedback.forest import SimilarityForest
from skoutlier._meta.feedback.resemblance import Resemblance
from skoutlier._meta.feedback.suggestions import suggest
from skoutlier.base import Finding, as_shares

#: The most that resembling known outliers adds to a score, and that resembling known
#: normal rows takes off. A unit is a factor of e in the detector's tail probability.
_BONUS, _DISCOUNT = 40.0, 5.0


class FeedbackDetector(DetectorWrapper):
    """Improve a detector with a few labels, and suggest which rows to label next.

    Rows that resemble known outliers move up the detector's ranking, and rows that
    resemble its false alarms move down. Its other alarms stand, so a new kind of outlier
    is still flagged. Alarms are added only once the known outliers that the detector
    misses resemble each other beyond chance. Labelled rows keep their labels. Without
    any, ranking and labels are the detector's. See :doc:`/labels`.

    ``fit(X, y)`` takes True for an outlier, False for a normal row and NaN for the rest,
    or any other coding that the scorers read. A refit on the same rows reuses the
    fitted detector, so a round of feedback is quick.

    Parameters
    ----------
    estimator : outlier detector or Pipeline, default=None
        Any detector with scikit-learn's API. It never sees the labels. By default,
        :class:`AutoDetector`, which takes raw tables.
    random_state : int, RandomState instance or None, default=None
        Seeds the trees, and the detector if that has no seed. With None, a seed is drawn
        at the first fit and kept for later rounds.
    n_jobs : int, default=None
        The number of threads for the trees, and for the default detector. ``None`` uses
        the available cores.

    Attributes
    ----------
    estimator_ : outlier detector or Pipeline
        The fitted clone of ``estimator``. The next round may reuse it, so do not refit it.
    outlier_scores_ : ndarray of shape (n_samples,)
        The training rows' scores. Higher is more outlying.
    labels_ : ndarray of shape (n_samples,)
        -1 for an outlier, +1 otherwise.
    offset_ : float
        Minus the threshold.

    Examples
    --------
    >>> import numpy as np
    >>> from skoutlier import FeedbackDetector
    >>> X = np.random.default_rng(0).normal(size=(1000, 4))
    >>> X[:30, :2] = 0.1 * X[:30, :2] + [1.5, -1.5]  # Faults within the usual range.
    >>> y = np.full(1000, np.nan)
    >>> y[:8] = -1  # Eight of them are known.
    >>> detector = FeedbackDetector(random_state=0).fit(X, y)
    >>> bool((detector.suggest(5) < 30).all())
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        random_state: Any = None,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.random_state = random_state
        self.n_jobs = n_jobs

    def suggest(self, n: int = 10) -> Array:
        """Return the unlabelled training rows to review next, most suspect first.

        A near-duplicate of a labelled row or of an earlier suggestion is passed over, as
        its verdict would teach nothing. While every verdict is a false alarm, the
        suggestions are spread more widely.

        Parameters
        ----------
        n : int, default=10
            How many rows to suggest.

        Returns
        -------
        positions : ndarray of shape (n,)
            Positions in the training table, as for ``iloc``. There are fewer only if
            fewer rows are unlabelled.
        """
        check_is_fitted(self)
        check_count(n, "n", minimum=0)
        return suggest(self._baseline, self._priorities, self._known, int(n))

    def _fit(self, X: TableLike, y: Any) -> None:
        if self.random_state is not None or not hasattr(self, "_seed"):
            self._seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        estimator = seeded_clone(self._given_estimator(), self._seed)
        baseline = Baseline.fit(estimator, X, getattr(self, "_baseline", None))
        n_rows = len(baseline.scores)
        y = np.full(n_rows, np.nan) if y is None else y
        self._learn(baseline, read_labels(y, n_rows))

    def _learn(self, baseline: Baseline, known: Labels) -> None:
        self._adopt(baseline, known)

        outliers, normal = np.flatnonzero(known.outlier), np.flatnonzero(known.normal)
        others, unknown = np.flatnonzero(~known.outlier), np.flatnonzero(~known.known)
        self._outlier_forest, like_outliers = SimilarityForest.fit(
            baseline.rows, outliers, normal, others, self._seed, self.n_jobs
        )
        self._normal_forest, like_normal = SimilarityForest.fit(
            baseline.rows, normal, outliers, unknown, self._seed, self.n_jobs
        )
        surprisals = self._discounted(baseline.surprisal(baseline.scores), like_normal)
        self._priorities = surprisals + _BONUS * like_outliers
        self._choose_threshold(passed=surprisals <= baseline.threshold)

        scores = self._combine(surprisals, like_outliers)
        self._calibration_scores = np.sort(scores[others])
        self.outlier_scores_ = self._with_verdicts(scores)
        self.labels_ = self._label(self.outlier_scores_)

    def _adopt(self, baseline: Baseline, known: Labels) -> None:
        self._baseline, self._known = baseline, known
        highest = baseline.scores.max(where=known.normal, initial=-np.inf)
        self._highest_normal = baseline.surprisal(highest)
        self.estimator_, self._explainer = baseline.estimator, baseline.explainer

    def _choose_threshold(self, passed: Array) -> None:
        """Only outliers that the detector passes can show that alarms are lacking."""
        is_outlier, lowest = self._known.outlier, self._baseline.threshold
        others = self._priorities[passed & ~is_outlier]
        threshold = lift_threshold(self._priorities[passed & is_outlier], others)
        self._gap = 0.0
        if threshold == np.inf:  # Put the alarms beyond the reach of any resemblance.
            self._gap = _BONUS if self._outlier_forest else 0.0
            threshold = others.max(initial=lowest) + self._gap
        self.offset_ = -float(max(threshold, lowest))

    def _discounted(self, surprisals: Array, like_normal: Array) -> Array:
        """Lower the rows that resemble known normal rows more than unlabelled ones.

        No normal row vouches for one that the detector finds worse than all of them.
        """
        excess = np.maximum(2 * like_normal - 1, 0)
        return surprisals - _DISCOUNT * excess * (surprisals <= self._highest_normal)

    def _combine(self, surprisals: Array, like_outliers: Array) -> Array:
        """Add the bonus, and keep the detector's alarms above the higher threshold."""
        margins = surprisals - self._baseline.threshold
        scores = surprisals + _BONUS * like_outliers
        as_alarms = np.maximum(scores + self._gap, margins - self.offset_)
        return np.where(margins > 0, as_alarms, scores)

    def _with_verdicts(self, scores: Array) -> Array:
        """Give duplicates one score, on the side of the threshold that a label asks for."""
        baseline, known, threshold = self._baseline, self._known, -self.offset_
        groups = baseline.duplicate_groups
        scores = scores[baseline.lookup.rows][groups]
        is_outlier = np.isin(groups, groups[known.outlier]) & ~known.normal
        is_normal = np.isin(groups, groups[known.normal])
        as_outlier = np.maximum(scores, threshold) + _BONUS
        as_normal = np.minimum(scores, threshold - 1)
        return np.select([is_outlier, is_normal], [as_outlier, as_normal], scores)

    def _score_rows(self, X: TableLike) -> Array:
        rows = self._baseline.transform(X)

        def score_new(new: Array) -> Array:
            is_all = len(new) == rows.shape[0]
            given = (X, rows) if is_all else (select_rows(X, new), rows[new])
            return self._combine(*self._evidence(*given))

        lookup = self._baseline.lookup
        return recall_or_score(
            rows, lookup, self.outlier_scores_, score_new, self.n_jobs
        )

    def _p_values(self, outlier_scores: Array) -> Array:
        p_values = super()._p_values(outlier_scores)
        return np.minimum(p_values + np.interp(p_values, *self._baseline.optimism), 1)

    def _evidence(self, X: TableLike, rows: Rows) -> tuple[Array, Array]:
        """Return the discounted surprisals, and the similarities to known outliers."""
        surprisals = self._baseline.surprisal(outlier_scores(self.estimator_, X))
        like_outliers, like_normal = (
            forest.similarity(rows, self.n_jobs)
            if forest
            else np.zeros(len(surprisals))
            for forest in (self._outlier_forest, self._normal_forest)
        )
        return self._discounted(surprisals, like_normal), like_outliers

    def _learnt_shares(self, X: TableLike) -> tuple[Array, Array, Array]:
        """Return the labels' part in each score, its features' shares, and the alarms.

        An alarm that the detector raises by itself is left to the detector to explain.
        """
        assert self._outlier_forest is not None
        rows = self._baseline.transform(X)
        surprisals, like_outliers = self._evidence(X, rows)
        contributions = self._outlier_forest.contributions(rows)
        is_learnt = (surprisals <= self._baseline.threshold) & contributions.any(axis=1)
        bonus = _BONUS * like_outliers * is_learnt
        weights = bonus / (bonus + np.maximum(surprisals, 1))
        return weights, as_shares(contributions), surprisals + bonus > -self.offset_

    def _explain_rows(self, X: TableLike) -> Rows:
        shares = super()._explain_rows(X)
        if self._outlier_forest is None:
            return shares
        weights, learnt, _ = self._learnt_shares(X)
        sources = self._baseline.features.sources(self._baseline.rows.shape[1])
        columns = sources[self._outlier_forest.columns]
        to_columns = sparse.eye_array(shares.shape[1], format="csr")[columns]
        learnt = sparse.csr_array(learnt * weights[:, None]) @ to_columns
        return as_shares(shares) * (1 - weights[:, None]) + learnt

    def _findings(self, X: TableLike) -> list[Finding]:
        found = super()._findings(X)
        if self._outlier_forest is not None:
            weights, shares, is_alarm = self._learnt_shares(X)
            resemblance = Resemblance(self._baseline, self._known.outlier, X)
            for row in np.flatnonzero(weights > 0.5).tolist():
                top = np.argsort(-shares[row], kind="stable")[:2]
                top = top[shares[row, top] >= shares[row].max() / 2]
                features = self._outlier_forest.columns[top]
                found[row] = (
                    resemblance.finding(row, features, is_alarm[row]) or found[row]
                )
        prints = fingerprints(self._baseline.transform(X), self.n_jobs)
        matches = self._baseline.lookup.find(prints)
        for row in np.flatnonzero(
            (matches >= 0) & self._known.outlier[matches]
        ).tolist():
            found[row] = found[row]._replace(remarks=("labelled",))
        return found

    def _definition(self) -> dict[str, Any]:
        """Return what defines the model.

        ``estimator`` is the fitted detector, and ``detector_scores`` its training scores.
        ``optimism`` holds some p-values, and below them what is added to each.
        ``explainer`` and ``features`` are the definitions of those objects. ``sample``
        has all training rows, and ``is_outlier`` and ``is_normal`` mark the labelled
        ones. ``outlier_forest`` and ``normal_forest`` hold the fields of a
        ``SimilarityForest``, or None. ``priorities`` rank the training rows for
        ``suggest``, ``gap`` is added to the scores of the detector's alarms, and ``seed``
        is the seed that was drawn.
        """
        table = self._baseline.raw_table
        return {
            "estimator": self.estimator_,
            "detector_scores": self._baseline.scores,
            "optimism": self._baseline.optimism,
            "explainer": self._explainer.definition(),
            "features": self._baseline.features.definition(),
            "sample": self._baseline.rows if table is None else table,
            "is_outlier": self._known.outlier,
            "is_normal": self._known.normal,
            "outlier_forest": self._outlier_forest and self._outlier_forest._asdict(),
            "normal_forest": self._normal_forest and self._normal_forest._asdict(),
            "priorities": self._priorities,
            "gap": self._gap,
            "seed": self._seed,
        }

    def _restore(self, definition: dict[str, Any]) -> None:
        estimator, table = definition["estimator"], definition["sample"]
        explainer = Explainer.from_definition(estimator, definition["explainer"])
        features = Features.from_definition(definition["features"])
        rows = features.transform(table)
        table = own_raw_table(table, features, rows)
        scores, optimism = definition["detector_scores"], definition["optimism"]
        self._adopt(
            Baseline(estimator, explainer, features, table, rows, scores, optimism),
            Labels(definition["is_outlier"], definition["is_normal"]),
        )
        self._priorities, self._seed = definition["priorities"], definition["seed"]
        self._gap = definition["gap"]
        self._outlier_forest, self._normal_forest = (
            SimilarityForest(**fields).checked(rows.shape[1]) if fields else None
            for fields in (definition["outlier_forest"], definition["normal_forest"])
        )

    def _learn_again(self, definition: dict[str, Any]) -> None:
        self._seed = definition["seed"]
        self._learn(
            Baseline.learn_again(definition["estimator"], definition),
            Labels(definition["is_outlier"], definition["is_normal"]),
        )
