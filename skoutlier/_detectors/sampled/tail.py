"""How far into its own column's tail a value lies."""

from typing import Any

import numpy as np

from skoutlier._core.calibration import MOST_COPIES
from skoutlier._core.types import Array
from skoutlier._detectors.sampled.base import SampledDetector
from skoutlier._detectors.sampled.sample import Sample
from skoutlier._numba.compiling import kernel
from skoutlier._numba.threads import map_rows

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

    def _learn(self, sample: Sample) -> Array:
        quantiles = _outward_quantiles(sample.rows, sample.n_jobs)
        start = quantiles[:, 2]
        # A much repeated row would bend the tails; but it is never part of one.
        if not (few := sample.earlier_copies < MOST_COPIES).all():
            quantiles = _outward_quantiles(sample.take(few), sample.n_jobs)
            start = np.maximum(start, quantiles[:, 2])
        # Quantiles of a column with few values may coincide, and say nothing of a tail.
        steps = np.maximum(np.diff(quantiles, axis=1), 0.25 + sample.scaling.ties)
        shape = np.clip(np.log(steps[:, 1] / steps[:, 0]) / np.log(3), 1e-3, 1)
        scale = shape * steps[:, 1] / (1 - 3**-shape)
        # A constant column's own value must cause no surprise at all.
        start = np.where(sample.scaling.spread > 0, start, _TAIL_START * scale)
        self._tails = np.array([start, 1 / scale, shape], order="C")
        return sample.map(self._scores)

    def _scores(self, rows: Array) -> Array:
        return _surprises(rows, self._tails, None)

    def _parts(self, rows: Array) -> Array:
        parts = np.zeros(rows.shape)
        _surprises(rows, self._tails, parts)
        return parts


def _outward_quantiles(rows: Array, n_jobs: int | None) -> Array:
    """Return the three quantiles of each side, negated for the lower one."""
    places = np.maximum(_BEYOND * len(rows), 1).astype(int)

    def of_columns(columns: Array) -> Array:
        columns = columns.copy()
        columns.sort()
        return np.stack([-columns[:, places], columns[:, -1 - places]], axis=1)

    return map_rows(of_columns, rows.T, n_jobs).transpose(1, 2, 0)


@kernel
def _surprises(rows: Array, tails: Array, parts: Any) -> Array:
    """Return each row's greatest; unless None, ``parts`` gets those within the tails.

    The tails have a row for each side. Before its start, a tail is exponential.
    """
    start, rate, shape = tails[0], tails[1], tails[2]
    greatest, excesses = np.empty(len(rows)), np.empty(rows.shape[1])
    for i in range(len(rows)):
        for j in range(len(excesses)):
            below = (-rows[i, j] - start[0, j]) * rate[0, j]
            excesses[j] = max(below, (rows[i, j] - start[1, j]) * rate[1, j])
        most = -_TAIL_START
        for j, excess in enumerate(excesses):
            # Bending only lessens an excess, so few need their logarithm.
            if excess > (most if parts is None else min(most, 0.0)):
                if excess > 0:
                    bend = shape[int(rows[i, j] > start[1, j]), j]
                    excess = np.log1p(bend * excess) / bend
                    if parts is not None:
                        parts[i, j] = excess
                most = max(most, excess)
        greatest[i] = _TAIL_START + most
    return greatest
