"""The detector for a table that one knows nothing about."""

from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skoutlier._core.magnitude import largest_size
from skoutlier._core.types import Array, Table
from skoutlier._detectors.sampled import (
    MahalanobisDetector,
    ResidualDetector,
    SampledKNNDetector,
    TailDetector,
)
from skoutlier._detectors.sampled.base import SampledDetector
from skoutlier._detectors.sampled.gaps import GapFiller
from skoutlier._detectors.sampled.sample import Sample
from skoutlier._tables.encoding import Encoding, encode_table

#: Each member, and the standard deviations that it must be ahead to have the say. The
#: first two rank best on real tables; the others speak up where those two are blind.
_HANDICAPS = {
    "mahalanobis": 0.0,
    "residual": 0.0,
    "distance": 0.75,
    "local": 1.5,
    "tail": 2.5,
}
# Where most rows tie, a member's scores hardly spread. The tail's has a unit of its own,
# and its floor is the spread that it has on many normal columns.
_LEAST_SPREADS = 0.02, 0.02, 0.02, 0.02, 0.2
# The automatic cut stays in this range. A group of a share p of the rows scores about
# sqrt((1 - p) / p) at most, so one of more than a seventh counts as usual.
_LOWEST_CUT, _HIGHEST_CUT = 2.5, 3.0


class AutoDetector(SampledDetector):
    """Find outliers of several kinds in a raw table, with nothing to choose.

    Five members each look for one kind of outlier: far out or off a correlation,
    clumped, isolated, just outside a dense cluster, or extreme in one column. A row's
    score is the highest of theirs, in standard deviations above their means.

    A pandas or polars DataFrame is taken as it is: numbers in any units, text,
    categories, booleans, dates and gaps. A rare category can make a row an outlier; an
    id column or a gap cannot. Time grows linearly with the rows.

    Read more in :doc:`/methods/auto`.

    Parameters
    ----------
    max_samples : int, default=5000
        The most rows to learn from. Larger tables are sampled; every row is scored.
    contamination : "auto" or float, default="auto"
        The share of training rows to flag, from 0 to 0.5. ``"auto"`` flags scores
        above Q3 + 3 IQR of the training scores, kept between 2.5 and 3.
    threshold : float, default=None
        Flag scores above this value, in place of ``contamination``.
    n_jobs : int, default=None
        The number of threads. ``None`` uses the available cores.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample.

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        The training rows' scores. Higher is more outlying.
    labels_ : ndarray of shape (n_samples,)
        -1 for an outlier, +1 otherwise.
    offset_ : float
        Minus the cut.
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

    _fence_reach = 3.0
    _encoding: Encoding

    def member_scores(self, X: Table) -> Table:
        """Return what each member says of each row. The highest is the row's score.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        scores : pandas.DataFrame of shape (n_samples, 5)
            The columns ``mahalanobis``, ``residual``, ``distance``, ``local`` and
            ``tail``, in the units of ``outlier_scores_``, with the index of ``X``.
        """
        import pandas as pd

        check_is_fitted(self)
        scores = self._map_rows(self._member_scores, self._check_rows(X, reset=False))
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(scores, index=index, columns=list(_HANDICAPS))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _check_rows(self, X: Table, *, reset: bool) -> Array:
        """Return the table as numbers, with NaN for gaps and maybe more columns."""
        rows, encoding = encode_table(self, X, None if reset else self._encoding)
        if reset:
            self._encoding, self.column_kinds_ = encoding, encoding.kinds
        return rows

    def _as_numbers(self, X: Table) -> Array:
        return self._map_rows(lambda rows: rows, self._check_rows(X, reset=False))

    def _names_of_numbers(self, names: list[Any]) -> list[Any]:
        return self._encoding.feature_names(names)

    def _sample(self, X: Array) -> Sample:
        sample = super()._sample(X)
        self._fill_gaps = GapFiller(sample.rows, sample.scaling)
        if np.isnan(largest_size(sample.rows)):
            sample.rows = sample.map(self._fill_gaps)
        return sample

    def _standardise(self, X: Array) -> Array:
        return self._fill_gaps(super()._standardise(X))

    def _learn(self, sample: Sample) -> Array:
        self._mahalanobis = MahalanobisDetector(damped=True)
        self._residual = ResidualDetector()
        self._knn, self._tail = SampledKNNDetector(), TailDetector()
        scores = self._evened(
            self._mahalanobis._learn(sample),
            self._residual._learn(sample),
            self._knn._learn_both(sample),
            self._tail._learn(sample),
        )
        self._means, self._spreads = _means_and_spreads(scores)
        return self._on_one_scale(scores).max(axis=1)

    def _evened(
        self, mahalanobis: Array, residual: Array, knn: Array, tail: Array
    ) -> Array:
        """Bend the members' scores to have about equally long tails."""
        distance = np.log(knn[:, 0] + self._knn._usual_reach / 3 + 1e-6)
        local = np.log(np.maximum(knn[:, 1], 0.8))
        return np.column_stack([mahalanobis, residual, distance, local, np.sqrt(tail)])

    def _on_one_scale(self, evened: Array) -> Array:
        return (evened - self._means) / self._spreads - list(_HANDICAPS.values())

    def _member_scores(self, rows: Array) -> Array:
        return self._on_one_scale(
            self._evened(
                self._mahalanobis._scores(rows),
                self._residual._scores(rows),
                self._knn._both(rows),
                self._tail._scores(rows),
            )
        )

    def _scores(self, rows: Array) -> Array:
        return self._member_scores(rows).max(axis=1)

    def _parts(self, rows: Array) -> Array:
        """Let the member that gave a row its score explain it."""
        members = self._mahalanobis, self._residual, self._knn, self._knn, self._tail
        highest = self._member_scores(rows).argmax(axis=1)
        parts = np.empty(rows.shape)
        for position in np.unique(highest):
            own = highest == position
            parts[own] = members[position]._parts(rows[own])
        return parts

    def _explain_rows(self, X: Array) -> Array:
        parts = super()._explain_rows(X)
        parts[np.isnan(X)] = 0
        return self._encoding.by_column(parts, X)

    def _automatic_threshold(self) -> float:
        return min(max(super()._automatic_threshold(), _LOWEST_CUT), _HIGHEST_CUT)


def _means_and_spreads(scores: Array) -> tuple[Array, Array]:
    """Measure each member's scores, without letting a few wild ones set the scale."""
    ordered = np.sort(scores, axis=0)
    median, high = ordered[len(scores) // 2], ordered[-1 - max(1, len(scores) // 100)]
    tamed = np.minimum(scores, np.maximum(2 * high - median, median))
    return tamed.mean(axis=0), np.maximum(tamed.std(axis=0), _LEAST_SPREADS)
