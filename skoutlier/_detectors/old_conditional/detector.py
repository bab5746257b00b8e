"""The detector that judges each value of a raw table by the rest of its row."""

from typing import Any

import numpy as np
from sklearn.utils import Tags, check_random_state

from skoutlier._core.calibration import automatic_threshold
from skoutlier._core.types import Array, Rows, TableLike
from skoutlier._core.validation import check_count
from skoutlier._detectors.old_conditional.blame import blame
from skoutlier._detectors.old_conditional.model import Model
from skoutlier._detectors.old_conditional.reasons import Reasons
from skoutlier._detectors.old_conditional.sampling import (
    count_labels,
    draw,
    without_copies,
)
from skoutlier._detectors.old_conditional.tails import UNREADABLE
from skoutlier._findings.finding import Finding
from skoutlier._numba.threads import map_chunks
from skoutlier._tables.encoding import TableEncoder, encode_rows
from skoutlier.base import ThresholdDetector

#: The model of a wide table keeps about this many values, but at least this many rows.
_MOST_VALUES, _FEWEST_ROWS = 2_000_000, 2000


class ConditionalDetector(ThresholdDetector):
    """Find the values of a raw table that the rest of their row makes surprising.

    Each column is predicted from the others, out of sample, by a small forest, by groups
    of rows that share a label, and by sums and products of other numbers. The table may
    hold numbers, labels, dates and missing values. See :doc:`/methods/conditional`.

    Parameters
    ----------
    column_kinds : dict, default=None
        Maps columns to kinds, such as ``"number"``, ``"category"`` or ``"id"``, to
        overrule what their values suggest. See :doc:`/columns`.
    max_samples : int, default=100_000
        The model learns from at most this many rows, among which rare labels are
        favoured, and keeps them. Labels are counted in all rows, and all are scored.
    contamination : "auto" or float, default="auto"
        The share of the training rows to flag. With ``"auto"`` the threshold follows
        the tail of their scores.
    threshold : float, default=None
        Flag the rows whose outlier score is above this, in place of ``contamination``.
    n_jobs : int, default=None
        The number of threads. By default, one for each core.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample and the trees.

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        The score of each training row: about minus the logarithm of the tail
        probability of its most surprising value. Higher is more outlying.
    labels_ : ndarray of shape (n_samples,)
        -1 for a training row that is an outlier, +1 otherwise.
    offset_ : float
        Minus the threshold.
    column_kinds_ : list of str
        How each column was read.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from skoutlier import ConditionalDetector
    >>> flights = pd.DataFrame({"dest": ["BOS", "LAX"] * 200})
    >>> flights["distance"] = np.tile([187, 2475, 200, 2454], 100)
    >>> flights.loc[1, "distance"] = 187
    >>> detector = ConditionalDetector(random_state=0).fit(flights)
    >>> np.flatnonzero(detector.labels_ == -1)
    array([1])
    """

    _encoder: TableEncoder

    def __init__(
        self,
        *,
        column_kinds: dict[Any, str] | None = None,
        max_samples: int = 100_000,
        contamination: float | str = "auto",
        threshold: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.column_kinds = column_kinds
        self.max_samples = max_samples
        self.contamination = contamination
        self.threshold = threshold
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count(self.max_samples, "max_samples", minimum=2)

    def _check_rows(self, X: TableLike, *, reset: bool) -> Rows:
        return encode_rows(self, X, reset=reset)

    def _fit_scores(self, X: Rows) -> Array:
        seed = int(check_random_state(self.random_state).randint(2**31))
        features = self._encoder.features
        counts = count_labels(X, features)
        size = min(self.max_samples, max(_FEWEST_ROWS, _MOST_VALUES // X.shape[1]))
        kept = draw(X, without_copies(X, features, self.n_jobs), counts, size, seed)
        self._model = Model(X[kept], features, counts, seed, self.n_jobs)
        return self._score_rows(X) if len(kept) < len(X) else self._model.scores

    def _automatic_threshold(self) -> float:
        """Leave out the unreadable rows, so that many of them hide no other error."""
        scores = self._calibration_scores
        n_readable = max(scores.searchsorted(UNREADABLE), len(scores) // 2 + 1)
        return automatic_threshold(scores[:n_readable])

    def _score_rows(self, X: Rows) -> Array:
        return self._model.score(X, self.n_jobs)

    def _explain_rows(self, X: Rows) -> Rows:
        return self._encoder.by_column(self._blame(X) ** 2)

    def _blame(self, X: Rows) -> Array:
        model = self._model
        return np.vstack(
            map_chunks(
                lambda a, b: blame(model, X[a:b]), len(X), model.block_size, self.n_jobs
            )
        )

    def _sample_inliers(self, X: Rows) -> None:
        return None

    def _findings(self, X: TableLike) -> list[Finding]:
        rows = self._encoder.transform(X)
        is_inlier = self._label(self._model.scores) == 1
        reasons = Reasons(
            self._model, self._encoder, is_inlier, len(self.outlier_scores_)
        )
        culprits = self._blame(rows).argmax(axis=1).tolist()
        return [reasons.finding(X, rows, i, j) for i, j in enumerate(culprits)]

    def _definition(self) -> dict[str, Any]:
        """Return what the model is learnt from.

        ``encoder`` is the table encoder's definition, ``rows`` are the encoded rows that
        were kept, ``counts`` has for each feature the count of each label in all rows
        (empty for a number), and ``seed`` seeds the trees.
        """
        return {
            "encoder": self._encoder.definition(),
            "rows": self._model.rows,
            "counts": self._model.counts,
            "seed": self._model.seed,
        }

    def _restore(self, definition: dict[str, Any]) -> None:
        self._encoder = TableEncoder.from_definition(definition["encoder"])
        self.column_kinds_, seed = list(self._encoder.kinds), int(definition["seed"])
        rows, counts = definition["rows"], definition["counts"]
        n_labels = [len(feature.labels or ()) for feature in self._encoder.features]
        if rows.shape[1:] != (len(counts),) or [*map(np.shape, counts)] != [
            (n,) for n in n_labels
        ]:
            raise ValueError("The rows and label counts do not match the columns.")
        self._model = Model(rows, self._encoder.features, counts, seed, self.n_jobs)
