"""The detector for a table that one knows nothing about."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from skoutlier._core.calibration import automatic_threshold, contamination_threshold
from skoutlier._core.frames import (
    as_table,
    is_frame,
    row_index,
    select_rows,
    to_pandas,
)
from skoutlier._core.lookup import without_surplus_duplicates
from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_count
from skoutlier._detectors.auto.combination import (
    MAX_SHARE,
    SPECIALISTS,
    SURE,
    WEIGHTS,
    Combination,
)
from skoutlier._detectors.auto.ensemble import SampleEnsemble, row_detectors
from skoutlier._detectors.auto.reasons import Describer
from skoutlier._detectors.old_conditional.detector import ConditionalDetector
from skoutlier._findings.finding import Finding, worded
from skoutlier._numba.compiling import read_only
from skoutlier._numba.threads import map_rows
from skoutlier._tables.encoding import EncodedTable, TableEncoder, encode_rows
from skoutlier.base import ThresholdDetector

#: A wrong value is the plainest explanation. So ``group`` or ``conditional`` explains a
#: row even if its score is this far below the highest.
_PRECEDENCE = 3.0


class AutoDetector(ThresholdDetector):
    """Find outliers of several kinds in a raw table, with nothing to choose.

    A row is an outlier if it holds a value that the rest of the row makes surprising,
    or if a few base detectors agree that it is unusual: far from the other rows, rare
    in one column, or low in several.

    A pandas, polars or Arrow table is taken as it is: numbers in any units, text,
    categories, booleans, dates and missing values. A rare label can make a row an
    outlier; an id or a missing value cannot. Time grows linearly with the rows.

    Read more in :doc:`/methods/auto`.

    Parameters
    ----------
    novelty : bool, default=False
        Whether the training rows are known to be normal. Finer structure then counts,
        and a small group of training rows is no longer suspect. All methods are
        available either way.
    column_kinds : dict, default=None
        Maps columns to kinds, such as ``"number"``, ``"category"`` or ``"id"``, to
        overrule what their values suggest. See :doc:`/columns`.
    max_samples : int, default=5000
        The most rows that whole rows are compared with. Larger tables are sampled.
        Every row is scored, and wrong values are looked for with a larger sample.
    contamination : "auto" or float, default="auto"
        The share of training rows to flag, from 0 to 0.5. With ``"auto"`` the threshold
        follows the tail of their scores.
    threshold : float, default=None
        Flag scores above this value, in place of ``contamination``.
    n_jobs : int, default=None
        The number of threads. ``None`` uses the available cores.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples.

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        The training rows' scores. Higher is more outlying.
    labels_ : ndarray of shape (n_samples,)
        -1 for an outlier, +1 otherwise.
    offset_ : float
        Minus the threshold.
    column_kinds_ : list of str
        How each column was read: ``"number"``, ``"counter"``, ``"date"``,
        ``"category"``, or one of the ignored kinds, ``"id"`` and ``"empty"``.
    n_features_in_ : int
        The number of columns seen in :meth:`fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from skoutlier import AutoDetector
    >>> rng = np.random.default_rng(0)
    >>> orders = pd.DataFrame(
    ...     {
    ...         "order": [f"A-{i}" for i in range(500)],
    ...         "price": rng.normal(40, 5, 500),
    ...         "country": rng.choice(["DE", "FR", None], 500),
    ...     }
    ... )
    >>> orders.loc[7, "country"] = "AQ"
    >>> detector = AutoDetector(random_state=0).fit(orders)
    >>> int(detector.outlier_scores_.argmax())
    7
    >>> detector.explain(orders).loc[7].idxmax()
    'country'
    >>> detector.column_kinds_
    ['id', 'number', 'category']
    """

    _encoder: TableEncoder

    def __init__(
        self,
        *,
        novelty: bool = False,
        column_kinds: dict[Any, str] | None = None,
        max_samples: int = 5000,
        contamination: float | str = "auto",
        threshold: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.novelty = novelty
        self.column_kinds = column_kinds
        self.max_samples = max_samples
        self.contamination = contamination
        self.threshold = threshold
        self.n_jobs = n_jobs
        self.random_state = random_state

    def member_scores(self, X: TableLike) -> TableLike:
        """Return what each base detector says of each row. The highest is its score.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        scores : pandas.DataFrame of shape (n_samples, n_base_detectors)
            The columns ``mahalanobis``, ``density``, ``low``, ``floor``, ``pattern``,
            ``local``, ``far``, ``group`` and ``conditional``, in the units of
            ``outlier_scores_``, with the index of ``X``. With ``novelty=True``,
            ``distance`` replaces ``mahalanobis``, ``floor`` and ``pattern``.
        """
        import pandas as pd

        check_is_fitted(self)
        X = as_table(X, self._column_labels)
        rows = self._check_rows(X, reset=False)
        scores = map_rows(self._member_scores, rows, self.n_jobs)
        return pd.DataFrame(scores, row_index(X), self._combination.names)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_scalar(self.novelty, "novelty", (bool, np.bool_))
        check_count(self.max_samples, "max_samples", minimum=2)

    def _check_rows(self, X: TableLike, *, reset: bool) -> Array:
        return encode_rows(self, X, reset=reset)

    def _fit_scores(self, X: Array) -> Array:
        if len(X) < 2:
            raise ValueError(
                "A single row has no others to differ from: n_samples = 1."
            )
        seed = int(check_random_state(self.random_state).randint(2**31))
        shared: dict[str, Any] = {"n_jobs": self.n_jobs, "random_state": seed}
        self._conditional = ConditionalDetector(**shared)
        self._conditional.fit(EncodedTable(self._encoder, X)).set_params(n_jobs=1)

        size = min(len(X), self.max_samples)
        drawn = np.random.default_rng(seed).choice(len(X), size, replace=False)
        drawn = drawn[without_surplus_duplicates(read_only(X[drawn]), self.n_jobs)]
        novelty = bool(self.novelty)
        detectors = row_detectors(novelty, len(drawn), **shared)
        self._ensemble = SampleEnsemble(X[drawn], self._is_label(), detectors, len(X))

        weights, surprises = WEIGHTS[novelty], self._conditional.outlier_scores_
        others = [*weights, *SPECIALISTS][:-1]
        scores = map_rows(partial(self._ensemble.scores, names=others), X, self.n_jobs)
        scores = np.column_stack([scores, surprises])
        self._combination = Combination.of(scores[drawn], X.shape, weights)
        members = map_rows(self._combination.member_scores, scores, self.n_jobs)
        return members.max(axis=1)

    def _is_label(self) -> Array:
        return np.array([bool(feature.labels) for feature in self._encoder.features])

    def _automatic_threshold(self) -> float:
        scores = self._calibration_scores
        threshold = min(automatic_threshold(scores, MAX_SHARE), SURE)
        if self.novelty:  # However far a group of clean rows lies out, it is normal.
            return max(threshold, contamination_threshold(scores, MAX_SHARE))
        return threshold

    def _base_scores(self, X: Array) -> Array:
        """Return a column for each base detector, in its own units."""
        scores = self._ensemble.scores(X, self._combination.names[:-1])
        surprises = -self._conditional.score_samples(EncodedTable(self._encoder, X))
        return np.column_stack([scores, surprises])

    def _member_scores(self, X: Array) -> Array:
        if not len(X):
            return np.empty((0, len(self._combination.names)))
        return self._combination.member_scores(self._base_scores(X))

    def _score_rows(self, X: Array) -> Array:
        return map_rows(self._member_scores, X, self.n_jobs).max(axis=1)

    def _explain_rows(self, X: Array) -> Array:
        return map_rows(self._explain_block, X, self.n_jobs)

    def _explain_block(self, X: Array) -> Array:
        has_wrong_value, contributions = self._blame(X)
        shares = self._encoder.by_column(contributions)
        if has_wrong_value.any():
            wrong = EncodedTable(self._encoder, read_only(X[has_wrong_value]))
            has_value = self._encoder.by_column(1.0 - np.isnan(wrong.rows)) > 0
            shares[has_wrong_value] = self._conditional.explain(wrong) * has_value
        return shares

    def _blame(self, X: Array) -> tuple[Array, Array]:
        """Mark the rows that the conditional detector explains, and explain the others.

        Each of those gets the features' contributions to its highest base detector.
        """
        names, members = self._combination.names[:-1], self._member_scores(X)
        members[:, -2:] += _PRECEDENCE
        highest = members.argmax(axis=1)
        contributions = 1e-12 * np.isfinite(X)  # A missing value is never to blame.
        for position, name in enumerate(names):
            if (own := highest == position).any():
                contributions[own] += self._ensemble.contributions(X[own], name)
        return highest == len(names), contributions

    def _sample_inliers(self, X: Array) -> None:
        return None

    def _findings(self, X: TableLike) -> list[Finding]:
        rows, features = self._encoder.transform(X), self._encoder.features
        has_wrong_value, contributions = self._blame(rows)
        wrong = np.flatnonzero(has_wrong_value)
        findings = dict(zip(wrong.tolist(), self._wrong_values(X, wrong), strict=True))
        describer = Describer(self._ensemble, features)
        for i in np.flatnonzero(~has_wrong_value).tolist():
            j, expected, reason = describer.describe(rows[i], contributions[i])
            value, feature = self._encoder.cell(X, i, j), features[j]
            findings[i] = worded(
                feature.column_label, value, feature.decode(expected), reason
            )
        return [findings[i] for i in range(len(rows))]

    def _wrong_values(self, X: TableLike, positions: Array) -> list[Finding]:
        """Return the conditional detector's findings for some rows, in their order."""
        if not len(positions):
            return []
        table = select_rows(X, positions)
        if is_frame(table):
            table = to_pandas(table).reset_index(drop=True)
        # The batch has been checked, and its worst rows are bound to look changed.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            reasons = self._conditional.reasons(table, top=len(positions)).sort_index()
        fields = reasons[["column", "value", "expected", "reason"]]
        return [worded(*row) for row in fields.itertuples(index=False)]

    def _definition(self) -> dict[str, Any]:
        """Return the model.

        ``encoder`` says how columns are read, and ``sample`` has the encoded rows that
        were drawn. ``conditional`` and ``detectors`` (by name) are fitted estimators.
        ``combination`` has the base detectors' ``names``, the voters' ``means``,
        ``deviations`` and ``weights``, the ``shift`` of distances before their logarithm
        is taken, and the ``limits`` at which ``local``, ``far`` and ``conditional`` are
        sure.
        """
        return {
            "encoder": self._encoder.definition(),
            "sample": self._ensemble.sample,
            "conditional": self._conditional,
            "detectors": self._ensemble.detectors,
            "combination": self._combination._asdict(),
        }

    def _restore(self, definition: dict[str, Any]) -> None:
        self._encoder = TableEncoder.from_definition(definition["encoder"])
        self.column_kinds_ = list(self._encoder.kinds)
        self._conditional = definition["conditional"]
        sample, detectors = definition["sample"], definition["detectors"]
        n_rows = len(self.outlier_scores_)
        self._ensemble = SampleEnsemble(sample, self._is_label(), detectors, n_rows)
        self._combination = Combination(**definition["combination"])
