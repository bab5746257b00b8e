"""Judging each value of a table by what the rest of its row predicts.

A *predictor* (a forest, a grouping or a formula) gives one column's values a *deviation*,
and its fitted tail turns that into a *surprise*: about minus the logarithm of a tail
probability. What it predicts is a *target*: a label's code, or a number on a common
scale. Most arrays are transposed, with a row for each column or predictor.

Start with ``detector`` (the estimator), then ``model`` (from rows to scores).

Fitting and scoring
    ``sampling``: which rows the model learns from.
    ``margins``: each column on its own. ``spelling``: its misspelt labels.
    ``dependence``: which columns are worth trying as another's predictors.
    ``learning``: fits forests and groupings, with the kernels in ``trees`` and ``groups``.
    ``formulas``: fits and applies sums and products.
    ``predictors``: packs all three kinds into flat arrays, and applies them.
    ``tails``: from deviations to surprises.

Explaining, which changes no score
    ``blame``: which value of a row is the wrong one.
    ``reasons``: the sentences, with comparable rows from ``peers`` and formulas written
    by ``equations``.

The constants were chosen with ``benchmarks/planted_errors.py``. ``AutoDetector``'s weights
are fitted on these scores, so fit them again after any change to the scores.
"""
