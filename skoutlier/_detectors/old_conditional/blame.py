"""Telling the wrong value of a row from the right ones that it makes look wrong."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.old_conditional.model import Model
from skoutlier._detectors.old_conditional.predictors import KEPT, Verdicts
from skoutlier._detectors.old_conditional.tails import GROSS, USUAL

#: This many of a row's most surprising values are suspected.
_N_SUSPECTS = 6
#: A later predictor wins a near tie: its surprise counts this many times.
_PRECEDENCE = 1.2


def blame(model: Model, X: Array) -> Array:
    """Return each value's surprise, less what mending the row's culprit takes away.

    Each suspect is replaced in turn by the value that was expected there. The culprit is
    the one whose replacement leaves the least surprise in the row.
    """
    surprises = model.surprises(X)
    rows = np.flatnonzero((surprises > USUAL).sum(axis=0) > 1)
    if not len(rows):
        return surprises.T
    X, before = X[rows].astype(np.float64), surprises[:, rows]
    each = np.arange(len(rows))
    verdicts = model.judge(X)
    expected, results = _expected(model, verdicts), model.predictors.results
    columns = model.predictors.columns[results]
    expected[columns] = verdicts.expected[results]
    is_kept = verdicts.deviations[results] < KEPT
    suspicion = _suspicion(model, verdicts, before)
    least, after = np.full(len(X), np.inf), before.copy()
    culprits = before.argmax(axis=0)
    for suspects in np.argsort(-suspicion, axis=0, kind="stable")[:_N_SUSPECTS]:
        mended = X.copy()
        mended[each, suspects] = expected[suspects, each]
        n_recomputed = np.zeros(len(X))
        if len(results):  # A result that agreed with a wrong term was computed from it.
            computed = model.judge(mended).expected[results]
            is_moved = is_kept & (computed != verdicts.expected[results])
            mended[:, columns] = np.where(is_moved, computed, mended[:, columns].T).T
            n_recomputed += is_moved.sum(axis=0)
        left = model.surprises(mended)
        left[suspects, each] = 0
        # The best mend leaves little surprise, changes few values, and is of a likely
        # suspect.
        cost = np.maximum(left - USUAL / 2, 0).sum(axis=0) + USUAL * n_recomputed
        cost -= suspicion[suspects, each] / 3
        is_better = (cost < least) & (suspicion[suspects, each] > USUAL)
        least[is_better], culprits[is_better] = cost[is_better], suspects[is_better]
        after[:, is_better] = left[:, is_better]
    after = np.minimum(after, 0.99 * before)  # The culprit comes first, even in a tie.
    after[culprits, each] = before.max(axis=0)
    surprises[:, rows] = after
    return surprises.T


def _suspicion(model: Model, verdicts: Verdicts, surprises: Array) -> Array:
    """Rate each value as the culprit, to decide among mends that are equally good.

    A value that is odd on its own is likelier, and so is a broken formula's result.
    """
    results = model.predictors.results
    columns = model.predictors.columns[results]
    suspicion = surprises + 2 * np.maximum(verdicts.alone - USUAL, 0)
    is_broken = model.by_predictor(verdicts)[results] > USUAL
    above_all = surprises.max(axis=0) + USUAL
    suspicion[columns] = np.maximum(suspicion[columns], is_broken * above_all)
    # If some values are grossly wrong on their own, only those are suspects.
    is_gross = verdicts.alone >= GROSS
    return suspicion * (is_gross | ~is_gross.any(axis=0))


def _expected(model: Model, verdicts: Verdicts) -> Array:
    """Return for each value what its most surprised predictor expects, or else NaN.

    Near ties go to groupings and formulas, which come last and are more precise.
    """
    expected = np.full(verdicts.alone.shape, np.nan)
    highest = np.full(verdicts.alone.shape, -1.0)
    for j, surprises, values in zip(
        model.predictors.columns,
        model.by_predictor(verdicts),
        verdicts.expected,
        strict=True,
    ):
        is_higher = (_PRECEDENCE * surprises >= highest[j]) & ~np.isnan(values)
        highest[j, is_higher] = surprises[is_higher]
        expected[j, is_higher] = values[is_higher]
    return expected
