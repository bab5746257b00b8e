"""Which columns say something about which: a quick screen before any model is fitted."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import kernel

#: A column is predicted from at most this many others.
_MOST_PREDICTORS = 40
#: In a wider table, they are sought among this many neighbouring columns.
_WINDOW = 2000
#: The screen reads about this many values, within these bounds on the rows.
_VALUE_BUDGET, _FEWEST_ROWS, _MOST_ROWS = 400_000, 1000, 10_000
#: A very wide table has about this many pairs in all, but this many for each column.
_PAIR_BUDGET, _FEWEST_PREDICTORS = 8000, 8
#: Far numbers are clipped to this range of targets, so that they decide no strength.
_TARGET_RANGE = -3, 4
#: A tied strength is shrunk as if this many more ties had shown no dependence.
_PRIOR_TIES = 3


class Dependence(NamedTuple):
    """For one column: its candidate predictors, and how well each predicts it.

    A strength is Chatterjee's coefficient: 0 for independent columns, and 1 if rows that
    are next to each other in the predictor are equal in this column.
    """

    columns: Array
    strengths: Array
    #: The same among rows that tie in the predictor, and the share of rows that do.
    tied_strengths: Array
    tied_shares: Array
    #: About the standard error of a strength.
    noise: float


def screen(targets: Array, is_label: Array) -> dict[int, Dependence]:
    """Measure dependence on the first rows, of a table in random order."""
    n_wanted = max(_FEWEST_ROWS, min(_MOST_ROWS, _VALUE_BUDGET // len(targets)))
    values = np.ascontiguousarray(targets[:, :n_wanted])
    n_rows = values.shape[1]
    # Ties must stay in random order, which the quicker unstable sort would not ensure.
    order = values.argsort(kind="stable").astype(np.uint32)
    clipped = np.where(is_label[:, None], values, values.clip(*_TARGET_RANGE))
    varies = np.fmax.reduce(clipped, axis=1) > np.fmin.reduce(clipped, axis=1)
    found = {}
    for j, others in _candidates(clipped, np.flatnonzero(varies)).items():
        measures = _measure(values, clipped[j], is_label[j], order, others)
        found[j] = Dependence._make([others, *measures, 0.7 / np.sqrt(n_rows)])
    return found


def _candidates(values: Array, columns: Array) -> dict[int, Array]:
    """Pair all columns of a narrow table, and the most correlated ones of a wide one."""
    if len(columns) <= _MOST_PREDICTORS + 1:
        return {j: columns[columns != j] for j in columns.tolist() if len(columns) > 1}
    found = {}
    for window in np.array_split(columns, -(-len(columns) // _WINDOW)):
        block = values[window].astype(np.float32)
        block = np.nan_to_num(block - np.nanmean(block, axis=1, keepdims=True))
        block /= np.linalg.norm(block, axis=1, keepdims=True) + 1e-30
        sizes = np.abs(block @ block.T)
        np.fill_diagonal(sizes, 0)
        # Independent columns rarely reach this correlation with any of the others.
        chance = np.sqrt((2 * np.log(len(window)) + 8) / block.shape[1])
        n_kept = max(_FEWEST_PREDICTORS, _PAIR_BUDGET // len(columns))
        n_kept = min(_MOST_PREDICTORS, n_kept)
        for i in np.flatnonzero(sizes.max(axis=1) > chance):
            best = np.argpartition(-sizes[i], n_kept)[:n_kept]
            found[int(window[i])] = window[np.sort(best)]
    return found


@kernel
def _measure(
    values: Array, target: Array, has_classes: bool, order: Array, others: Array
) -> Array:
    """Compare the steps of a target along each other column with those in random order.

    Returns the strengths, tied strengths and tied shares. The pass with ``k = -1``
    measures the mean step in random order.
    """
    measures, chance = np.zeros((3, len(others))), 0.0
    for k in range(-1, len(others)):
        steps = tied_steps = n_steps = n_tied = 0.0
        last = last_key = np.nan
        rows, keys = order[others[k]], values[others[k]]
        for i in range(len(target)):
            row = rows[i] if k >= 0 else np.uint32(i)
            if not np.isnan(target[row]):
                if not np.isnan(last):
                    step = abs(target[row] - last)
                    step = min(step, 1) if has_classes else step
                    is_tied = keys[row] == last_key
                    steps, n_steps = steps + step, n_steps + 1
                    tied_steps, n_tied = tied_steps + step * is_tied, n_tied + is_tied
                last, last_key = target[row], keys[row]
        if k < 0:
            chance = steps / n_steps
        else:
            measures[0, k] = 1 - steps / n_steps / chance
            measures[1, k] = 1 - (tied_steps / chance + _PRIOR_TIES) / (
                n_tied + _PRIOR_TIES
            )
            measures[2, k] = n_tied / n_steps
    return measures
