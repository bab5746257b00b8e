"""Distance-based outliers, DB(p, D), found by counting rows in cells."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, check_is_fitted

from skoutlier._core.frames import as_table
from skoutlier._core.types import Array, Rows, TableLike
from skoutlier._detectors.cells.grid import CellGrid, count_cells
from skoutlier._detectors.cells.passes import Passes
from skoutlier._detectors.cells.probabilistic import RedShares
from skoutlier._detectors.cells.rule import Rule, Settings
from skoutlier._detectors.cells.sampling import AUTO_SAMPLE, HashSampler
from skoutlier._detectors.cells.scorer import Scorer
from skoutlier._detectors.cells.source import ArraySource
from skoutlier.base import BaseDetector, Finding


class CellDBOutlier(BaseDetector):
    """Flag the rows that have at most M rows, themselves included, within a radius D.

    These are Knorr and Ng's DB(p, D) outliers, under the Euclidean distance. Most rows
    are cleared by counting, so a fit is far quicker than a search for neighbours. The
    score is the distance to the M-th nearest other row, and D is the threshold. A new
    row counts itself. For data that does not fit in memory, see
    :func:`skoutlier.external.find_db_outliers`.

    Parameters
    ----------
    radius : "auto" or float, default="auto"
        D. A row at exactly this distance, to a relative 1e-9, is within it. "auto"
        is the automatic threshold of all detectors, on the scores of a sample.
    far_fraction : float, default=None
        p, between 0 and 1: an outlier has at least this share of the N rows beyond D.
        If given, M is ``floor(N * (1 - p))``.
    max_count : int, default=10
        M, where ``far_fraction`` is None. With ``radius="auto"`` it shrinks, with a
        warning, if there are too few rows.
    method : {"exact", "probabilistic"}, default="exact"
        "probabilistic" estimates how many rows of a red cell are near a row, in place
        of measuring. It errs in both directions, and is seldom quicker.
    random_state : int, RandomState instance or None, default=None
        Picks another sample for ``radius="auto"``. With None the sample depends on the
        rows' values alone, so each fit gives the same radius.
    n_jobs : int, default=None
        The number of threads. ``None`` uses all cores that the process may use.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        -1 for an outlier, +1 otherwise.
    outlier_indices_ : ndarray of shape (n_outliers,)
        The positions of the outliers, worst first.
    radius_ : float
        The D that was used. "auto" gives 0 if nearly all rows have M duplicates.
    max_count_ : int
        The M that was used.
    offset_ : float
        Minus D.

    References
    ----------
    Knorr and Ng (1998), "Algorithms for mining distance-based outliers in large
    datasets". De Armas, Rossi and Kuna added occupied cells only, rows that stay in a
    database, parallel passes and the probabilistic method.

    Examples
    --------
    >>> from skoutlier import CellDBOutlier
    >>> X = [[0, 0], [1, 0.1], [0, 2], [3, 1.2], [2, 4], [9, 1]]
    >>> detector = CellDBOutlier(radius=2.5, max_count=2).fit(X)
    >>> detector.labels_
    array([ 1,  1,  1, -1, -1, -1])
    >>> detector.outlier_scores_.round(2)
    array([2.  , 2.15, 2.15, 2.97, 2.97, 7.62])
    >>> detector.predict([[0.5, 0.5], [20, 20]])
    array([ 1, -1])
    """

    def __init__(
        self,
        radius: float | str = "auto",
        *,
        far_fraction: float | None = None,
        max_count: int = 10,
        method: str = "exact",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.radius = radius
        self.far_fraction = far_fraction
        self.max_count = max_count
        self.method = method
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def outlier_scores_(self) -> Array:  # type: ignore[override]
        """Each training row's distance to its M-th nearest other row.

        Labels do not need these for most rows, so they are computed on first use.
        """
        return self._fitted_scorer().training_scores

    @property
    def _calibration_scores(self) -> Array:  # type: ignore[override]
        return self._fitted_scorer().calibration_scores

    @property
    def cells_(self) -> CellGrid:
        """The occupied cells of Knorr and Ng's grid, computed on first use.

        A named tuple: ``side``; for each cell its lower corner in ``corners``, its
        number of rows in ``counts`` and "red", "pink" or "white" in ``colors``; and
        the totals ``n_red``, ``n_pink`` and ``n_white``. A red cell has more than M
        rows, and a pink one touches a red one. Only white cells can hold outliers.
        """
        return self._fitted_scorer().grid

    def __dir__(self) -> list[str]:
        # scikit-learn's own __dir__, and its display in a notebook, read each name.
        lazy = {"outlier_scores_", "_calibration_scores", "cells_"}
        return sorted(set(object.__dir__(self)) - lazy)

    def predict(self, X: TableLike) -> Array:
        """Label each row, mostly by counting alone.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an outlier, +1 otherwise.
        """
        scorer = self._fitted_scorer()
        rows = self._check_rows(as_table(X, self._column_labels), reset=False)
        return np.where(scorer.flags(rows), -1, 1)

    def _settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in Settings._fields})

    def _check_parameters(self) -> None:
        self._settings().check()

    def _fit(self, X: Rows, y: Any) -> None:
        X, settings = X.copy(), self._settings()
        # With few rows beside the sample of "auto", it is quicker to score them all.
        is_small = settings.is_auto and len(X) <= 4 * AUTO_SAMPLE
        if is_small and settings.method == "exact":
            self._scorer, positions = _score_all(X, settings)
        else:
            found = Passes(ArraySource(X), settings).run()
            self._scorer = Scorer(X, found.rule, found.red_shares, self.n_jobs)
            positions = found.ids
        self.radius_, self.max_count_ = self._scorer.rule
        if self.max_count_ >= len(X):
            warnings.warn(
                f"max_count ({self.max_count_}) is not less than the number of rows "
                f"({len(X)}), so every row is an outlier, with an infinite score.",
                stacklevel=3,
            )
        self.offset_ = -self.radius_
        self.outlier_indices_ = positions
        self.labels_ = np.ones(len(X), int)
        self.labels_[positions] = -1

    def _definition(self) -> dict[str, Any]:
        """Return the training ``rows``, ``radius``, ``max_count`` and ``outlier_indices``.

        ``is_estimated`` says whether red cells are estimated. The training scores are
        not saved: they are computed from the rows on first use.
        """
        scorer = self._fitted_scorer()
        return {
            "rows": scorer.X,
            **scorer.rule._asdict(),
            "outlier_indices": self.outlier_indices_,
            "is_estimated": scorer.red_shares is not None,
        }

    def _restore(self, definition: dict[str, Any]) -> None:
        X = check_array(definition["rows"], dtype=[np.float64, np.float32], order="C")
        rule = Rule(float(definition["radius"]), int(definition["max_count"]))
        if X.shape[1] != self.n_features_in_ or not min(rule) >= 0:
            raise ValueError("The rows, radius or count do not fit the model.")
        red_shares = None
        if definition["is_estimated"]:
            cells = count_cells(ArraySource(X), rule.radius, self.n_jobs)
            red_shares = RedShares.of(cells, rule, self.n_jobs)
        self._scorer = Scorer(X, rule, red_shares, self.n_jobs)
        self.radius_, self.max_count_ = rule
        self.outlier_indices_ = definition["outlier_indices"]

    def _fitted_scorer(self) -> Scorer:
        if not hasattr(self, "_scorer"):
            check_is_fitted(self)
        self._scorer.n_jobs = self.n_jobs
        return self._scorer

    def _sample_inliers(self, X: Rows) -> None:
        """Do nothing: ``_findings`` samples on first use, which keeps ``fit`` quick."""

    def _findings(self, X: TableLike) -> list[Finding]:
        self._inliers = self._inliers or super()._sample_inliers(self._scorer.X)
        return super()._findings(X)

    def _score_rows(self, X: Rows) -> Array:
        return self._fitted_scorer().scores(X)

    def _explain_rows(self, X: Rows) -> Rows:
        return self._fitted_scorer().contributions(X)


def _score_all(X: Array, settings: Settings) -> tuple[Scorer, Array]:
    """Score every row in one search. The radius and outliers equal those of the passes."""
    max_count, n_jobs = settings.count_for(len(X)), settings.n_jobs
    scorer = Scorer(X, Rule(np.inf, max_count), None, n_jobs)
    scores = scorer.training_scores
    sampler = HashSampler(AUTO_SAMPLE, settings.seed(), X.shape[1], n_jobs)
    sample = ArraySource(X).scan(lambda: sampler)
    radius = sample.radius(scores[sample.ids], len(X))
    scorer.rule = Rule(radius, max_count)
    scores = scorer.training_scores = scorer.rule.snap(scores)
    return scorer, np.argsort(-scores, kind="stable")[: (scores > radius).sum()]
