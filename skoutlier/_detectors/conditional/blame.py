"""Telling the wrong value of a row from the right ones that it makes look wrong."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.conditional.model import Model
from skoutlier._detectors.conditional.tails import USUAL

#: This many of a row's most surprising values are suspected.
_N_SUSPECTS = 4


def blame(model: Model, X: Array) -> Array:
    """Return each value's surprise, less what mending the row's culprit takes away.

    Each suspect is replaced in turn by the value that was expected there. The culprit is
    the one whose replacement leaves the least surprise in the row.
    """
    surprises = model.surprises(X)
    rows = np.flatnonzero((surprises > USUAL).sum(axis=0) > 1)
    if not len(rows):
        return surprises.T
    before, each = surprises[:, rows], np.arange(len(rows))
    expected = expected_values(model, X[rows])
    least, after, culprits = (
        np.full(len(rows), np.inf),
        before.copy(),
        before.argmax(axis=0),
    )
    for suspects in np.argsort(-before, axis=0, kind="stable")[:_N_SUSPECTS]:
        mended = X[rows]
        with np.errstate(over="ignore"):
            mended[each, suspects] = expected[suspects, each]
        left = model.surprises(mended)
        left[suspects, each] = 0
        total = np.maximum(left - USUAL, 0).sum(axis=0) - before[suspects, each] / 2
        is_better = (total < least) & (before[suspects, each] > USUAL)
        least[is_better], culprits[is_better] = total[is_better], suspects[is_better]
        after[:, is_better] = left[:, is_better]
    after = np.minimum(after, 0.99 * before)
    after[culprits, each] = before.max(axis=0)
    surprises[:, rows] = after
    return surprises.T


def expected_values(model: Model, X: Array) -> Array:
    """Return for each value what its most surprised predictor expects, or else NaN."""
    verdicts = model.judge(X)
    expected, highest = np.full((2, *verdicts.alone.shape), np.nan)
    surprises = model.by_predictor(verdicts)
    for column, surprise, values in zip(
        model.predictors.columns, surprises, verdicts.expected, strict=True
    ):
        is_higher = ~(surprise <= highest[column]) & ~np.isnan(values)
        highest[column, is_higher], expected[column, is_higher] = (
            surprise[is_higher],
            values[is_higher],
        )
    return expected
