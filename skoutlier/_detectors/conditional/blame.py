"""Telling the wrong value of a row from the right ones that it makes look wrong."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.conditional.model import Model, Verdicts
from skoutlier._detectors.conditional.tails import USUAL

#: This many of a row's most surprising values are suspected.
_N_SUSPECTS = 6


def blame(model: Model, X: Array) -> Array:
    """Return each value's surprise, less what mending the row's culprit takes away.

    Each suspect is replaced in turn by the value that was expected there. The culprit is
    the one whose replacement leaves the least surprise in the row.
    """
    surprises = model.surprises(X)
    rows = np.flatnonzero((surprises > USUAL).sum(axis=0) > 1)
    if not len(rows):
        return surprises.T
    X, before, each = (
        X[rows].astype(np.float64),
        surprises[:, rows],
        np.arange(len(rows)),
    )
    verdicts = model.judge(X)
    expected, suspicion = (
        _expected(model, verdicts),
        _suspicion(model, verdicts, before),
    )
    least, after = np.full(len(X), np.inf), before.copy()
    culprits = before.argmax(axis=0)
    for suspects in np.argsort(-before, axis=0, kind="stable")[:_N_SUSPECTS]:
        mended = X.copy()
        mended[each, suspects] = expected[suspects, each]
        left = model.surprises(mended)
        left[suspects, each] = 0
        cost = (
            np.maximum(left - USUAL / 2, 0).sum(axis=0) - suspicion[suspects, each] / 3
        )
        is_better = (cost < least) & (before[suspects, each] > USUAL)
        least[is_better], culprits[is_better] = cost[is_better], suspects[is_better]
        after[:, is_better] = left[:, is_better]
    after = np.minimum(after, 0.99 * before)  # The culprit comes first, even in a tie.
    after[culprits, each] = before.max(axis=0)
    surprises[:, rows] = after
    return surprises.T


def _suspicion(model: Model, verdicts: Verdicts, surprises: Array) -> Array:
    """Weigh the suspects that mend a row equally well.

    A value that is odd on its own is the likelier culprit, and so is the result of a sum
    or product, which any of its terms would mend too.
    """
    formulas = model.predictors.formulas
    n_added = (formulas["weights"] > 0.1).sum(axis=1)
    results = formulas["column"][(n_added == formulas["n_terms"]) & (n_added > 1)]
    suspicion = surprises + 2 * np.maximum(verdicts.alone - USUAL, 0)
    suspicion[results] += surprises[results] / 2
    return suspicion


def _expected(model: Model, verdicts: Verdicts) -> Array:
    """Return for each value what its most surprised predictor expects, or else NaN."""
    expected = np.full(verdicts.alone.shape, np.nan)
    highest = np.full(verdicts.alone.shape, -1.0)
    for j, surprises, values in zip(
        model.predictors.columns,
        model.by_predictor(verdicts),
        verdicts.expected,
        strict=True,
    ):
        is_higher = (surprises > highest[j]) & ~np.isnan(values)
        highest[j, is_higher] = surprises[is_higher]
        expected[j, is_higher] = values[is_higher]
    return expected
