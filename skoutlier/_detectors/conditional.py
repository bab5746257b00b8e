"""The detector of wrong values in a raw table."""

from typing import Any

import numpy as np

from skoutlier._checks.rule import SUSPECT
from skoutlier._core.calibration import ScoreScale
from skoutlier._core.types import Array, TableLike
from skoutlier._detectors.raw_table_base import RawTableDetector
from skoutlier._findings.finding import Finding
from skoutlier._tables.table import Table


class ConditionalDetector(RawTableDetector):
    """Find the values of a raw table that break a rule which the table shows.

    It learns spellings, formats, placeholders, dependencies, formulas, orders and the
    usual range of each group, however many values break them. The table may hold
    numbers, text, dates and missing values. See :doc:`/methods/conditional`.

    Parameters
    ----------
    column_kinds : dict, default=None
        Maps columns to kinds, such as ``"number"``, ``"category"`` or ``"id"``, to
        overrule what their values suggest. See :doc:`/columns`.
    max_samples : int, default=100_000
        The checks learn from at most this many rows, which the model keeps. All rows
        are scored.
    contamination : "auto" or float, default="auto"
        The share of the training rows to flag. With ``"auto"`` every row with a suspect
        value is flagged, and so are those that stand out from the other scores.
    threshold : float, default=None
        Flag the rows whose outlier score is above this, in place of ``contamination``.
    n_jobs : int, default=None
        The number of threads that score long tables. By default, one for each core.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample.

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        The score of each training row: the evidence against its most suspect value, which
        is minus the logarithm of the chance that a correct value looks like it.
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

    _scale = ScoreScale(sure=np.nextafter(SUSPECT, 0))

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

    def _fit_scores(self, X: Table) -> Array:
        judgement = self._learn_rules(X, self._fitted_params.max_samples)
        return (
            judgement.highest() if len(self._sample) == len(X) else self._score_rows(X)
        )

    def _explain_rows(self, X: Table) -> Array:
        return self._in_blocks(lambda block: self._rulebook.judge(block).shares(), X)

    def _findings(self, X: TableLike) -> list[Finding]:
        judgement = self._rulebook.judge(self._check_rows(X, reset=False))
        worst = judgement.evidence.argmax(axis=1)
        return judgement.findings(np.arange(len(worst)), worst)
