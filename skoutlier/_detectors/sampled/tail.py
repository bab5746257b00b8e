"""How far into its own column's tail a value lies."""

from typing import Any

import numpy as np

from skoutlier._core.calibration import ScoreScale
from skoutlier._core.lookup import MANY_DUPLICATES, count_copies, fingerprints
from skoutlier._core.robust import BEYOND, TAIL_START, ParetoTail
from skoutlier._core.types import Array
from skoutlier._detectors.sampled.base import SampledDetector
from skoutlier._detectors.sampled.sample import Sample
from skoutlier._detectors.sampled.scaling import SAME, shaped
from skoutlier._numba.compiling import kernel
from skoutlier._numba.threads import map_rows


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

    # Surprises have a lighter tail than lengths. Five standard deviations score about 8.
    _scale = ScoreScale(power=2, clear=8)

    def _learn(self, sample: Sample) -> tuple[Array, Array]:
        quantiles = thinned = _outward_quantiles(sample.rows, sample.n_jobs)
        tie_rate = sample.columns.tie_rate
        if tie_rate.all():  # Otherwise no row is repeated.
            steps = 1 / (sample.scaling.span * SAME)
            hashes = sample.map(lambda block: fingerprints(np.rint(block * steps), 1))
            n_earlier, _ = count_copies(hashes)
            if not (kept := n_earlier < MANY_DUPLICATES).all():
                thinned = _outward_quantiles(sample.rows[kept], sample.n_jobs)
        self._tails = _fit_tails(quantiles[0], thinned[0], tie_rate)
        left_out_tails = _fit_tails(quantiles[1], thinned[1], tie_rate)
        scores = sample.map(self._scores)
        left_out = sample.map(lambda rows: _surprises(rows, left_out_tails, None))
        # A row's leave-one-out score is never below its score with the row fitted.
        return scores, np.maximum(scores, left_out)

    def _scores(self, rows: Array) -> Array:
        return _surprises(rows, self._tails, None)

    def _contributions(self, rows: Array) -> Array:
        contributions = np.zeros(rows.shape)
        _surprises(rows, self._tails, contributions)
        return contributions

    def _definition(self) -> dict[str, Any]:
        """Add ``tails``, of shape (4, 2, n_features), as ``_fit_tails`` returns them."""
        return super()._definition() | {"tails": self._tails}

    def _restore(self, definition: dict[str, Any]) -> None:
        super()._restore(definition)
        self._tails = shaped(definition["tails"], 4, 2, self.n_features_in_)


def _outward_quantiles(rows: Array, n_jobs: int | None) -> Array:
    """Return the quantiles in shape (2, sides, 3, columns), negated for the lower side.

    The second set is what they become if a row beyond them is left out.
    """
    places = np.maximum(BEYOND * len(rows), 1).astype(int)
    places = np.minimum([places, places + 1], len(rows) - 1)

    def of_columns(columns: Array) -> Array:
        columns = columns.copy()
        columns.sort()
        return np.stack([-columns[:, places], columns[:, -1 - places]], axis=2)

    return np.moveaxis(map_rows(of_columns, rows.T, n_jobs), 0, -1)


def _fit_tails(quantiles: Array, thinned: Array, tie_rate: Array) -> Array:
    """Return each side's start, inverse scale, shape, and whether a mode is its start.

    A much repeated row would distort the shapes, so they come from ``thinned``, the
    quantiles with most duplicates dropped. A tail starts beyond both sets.
    """
    start = np.maximum(quantiles[:, 2], thinned[:, 2])
    _, scale, shape = ParetoTail.through(thinned.swapaxes(0, 1), 0.25 + tie_rate)
    at_mode = start - quantiles[:, 0] < SAME
    return np.array([start, 1 / scale, shape, at_mode], order="C")


@kernel
def _surprises(rows: Array, tails: Array, contributions: Any) -> Array:
    """Return each row's greatest surprise: minus the log of a value's tail probability.

    ``contributions``, unless it is None, gets the surprises beyond each tail's start.
    Before its start a tail is exponential. But if over a quarter of the rows sit right
    at the start, as zeros may, nothing up to there is surprising.
    """
    start, rate, shape, at_mode = tails[0], tails[1], tails[2], tails[3]
    greatest, excesses = np.empty(len(rows)), np.empty(rows.shape[1])
    for i in range(len(rows)):
        for j in range(len(excesses)):
            below = (-rows[i, j] - start[0, j]) * rate[0, j]
            above = (rows[i, j] - start[1, j]) * rate[1, j]
            below -= TAIL_START * at_mode[0, j] if below < SAME else 0.0
            above -= TAIL_START * at_mode[1, j] if above < SAME else 0.0
            excesses[j] = max(below, above)
        most = -TAIL_START
        for j, excess in enumerate(excesses):
            # The logarithm only lowers an excess, so most can be skipped.
            if excess > (most if contributions is None else min(most, 0.0)):
                if excess > 0:
                    bend = shape[int(rows[i, j] > start[1, j]), j]
                    excess = np.log1p(bend * excess) / bend
                    if contributions is not None:
                        contributions[i, j] = excess
                most = max(most, excess)
        greatest[i] = TAIL_START + most
    return greatest
