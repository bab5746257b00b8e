"""How far into its own column's tail a value lies."""

import numpy as np

from skoutlier._members._base import SampledDetector
from skoutlier._members._sample import Sample
from skoutlier._parallel import kernel
from skoutlier._types import Array

# The shares of rows beyond three quantiles, each a third of the last.
_BEYOND = np.array([0.3, 0.1, 0.1 / 3])
_TAIL_START = -np.log(_BEYOND[-1])


class TailDetector(SampledDetector):
    """Score each row by its most surprising single value.

    Each side of each column gets a generalised Pareto tail, fitted to three quantiles.
    The score is minus the logarithm of the chance of a value so far out, so a long
    tail excuses values that a short one does not. It finds a row that is extreme in
    one column of many, which distances dilute. Columns need no scaling.

    Read more in :doc:`/methods/members`.

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> import numpy as np
    >>> from skoutlier import TailDetector
    >>> X = np.random.default_rng(0).normal(size=(500, 100))
    >>> X[0, 42] = 7.0
    >>> detector = TailDetector(random_state=0).fit(X)
    >>> int(detector.outlier_scores_.argmax()), int(detector.explain(X[:1]).argmax())
    (0, 42)
    """

    _fence_reach = 1.5

    def _learn(self, sample: Sample) -> None:
        # A much repeated row would bend the tails; but it is never part of one.
        quantiles = _outward_quantiles(sample.rows[sample.earlier_copies < 20])
        start = quantiles[:, 2]
        if sample.earlier_copies.max() >= 20:
            start = np.maximum(start, _outward_quantiles(sample.rows)[:, 2])
        # Quantiles of a column with few values may coincide, and say nothing of a tail.
        steps = np.maximum(np.diff(quantiles, axis=1), 0.25 + sample.scaling.ties)
        shape = np.clip(np.log(steps[:, 1] / steps[:, 0]) / np.log(3), 1e-3, 1)
        scale = shape * steps[:, 1] / (1 - 3**-shape)
        # A constant column's own value must cause no surprise at all.
        start = np.where(sample.scaling.spread > 0, start, _TAIL_START * scale)
        self._tails = np.array([start, scale, shape])

    def _surprises(self, rows: Array) -> Array:
        surprises = np.empty(rows.shape)
        _surprises(rows, *self._tails, surprises)
        return surprises

    def _scores(self, rows: Array) -> Array:
        return self._surprises(rows).max(axis=1)

    def _parts(self, rows: Array) -> Array:
        return np.maximum(self._surprises(rows) - _TAIL_START, 0)


def _outward_quantiles(rows: Array) -> Array:
    """Return the three quantiles of each side, negated for the lower one."""
    ordered = np.sort(rows.T)
    places = np.maximum(_BEYOND * len(rows), 1).astype(int)
    return np.array([-ordered[:, places].T, ordered[:, -1 - places].T])


@kernel
def _surprises(
    rows: Array, start: Array, scale: Array, shape: Array, surprises: Array
) -> None:
    """The tails have a row for each side. Before its start, a tail is exponential."""
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            below = (-rows[i, j] - start[0, j]) / scale[0, j]
            above = (rows[i, j] - start[1, j]) / scale[1, j]
            excess = max(below, above)
            if excess > 0:
                bend = shape[int(above > below), j]
                excess = np.log1p(bend * excess) / bend
            surprises[i, j] = max(_TAIL_START + excess, 0.0)
