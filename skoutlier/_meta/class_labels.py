"""Finding wrong class labels: those that next to none of a row's neighbours share.

The constants were chosen on the tables of benchmarks/class_labels.py that are not put
aside.
"""

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import OneHotEncoder, scale

from skoutlier._core.robust import Scale
from skoutlier._core.types import Array, Rows
from skoutlier._neighbors import NeighborIndex, spread_sample

_N_NEIGHBORS = 20
#: With less support than the first, a row has no vote. Below the second it is wrong.
_DOUBTFUL, _WRONG = 0.2, 0.05
#: The variance that is added within the classes, and the weight of a direction in which
#: their means do not differ, beside 1 for that in which they differ most.
_SHRINKAGE, _LEAST_WEIGHT = 0.05, 0.1
#: These keep the time linear in the rows, the columns and the labels of a column.
_MOST_VOTERS, _MOST_COLUMNS, _MOST_LABELS = 20_000, 200, 30


def class_codes(target: pd.Series) -> Array | None:
    """Number the classes, with -1 for a missing label. Return None for a measurement."""
    codes, classes = pd.factorize(target)
    if target.dtype.kind in "iufmM":
        is_whole = target.dtype.kind in "iuf" and (np.asarray(classes) % 1 == 0).all()
        if not is_whole or len(classes) ** 2 > len(target):
            return None
    return codes


def wrong_labels(rows: Rows, label_columns: list[int], classes: Array) -> Array:
    """Mark the rows whose class is wrong. Some columns of ``rows`` may hold label codes."""
    is_wrong, known = np.zeros(len(classes), bool), np.flatnonzero(classes >= 0)
    if len(known) <= _N_NEIGHBORS:
        return is_wrong
    points, classes = _standardised(rows[known], label_columns), classes[known]
    support = pd.Series(_support(points, classes, np.arange(len(classes))))
    is_voter = support >= _DOUBTFUL
    # A class that its own voters do not confirm is too rare or too mixed to be judged.
    is_distinct = support.where(is_voter).groupby(classes).transform("median") > 0.5
    if is_distinct.any():
        # Wrong labels blur the classes and vouch for each other, so vote without them.
        voters = np.flatnonzero(is_voter | ~is_distinct)
        is_wrong[known] = is_distinct & (_support(points, classes, voters) < _WRONG)
    return is_wrong


def _standardised(rows: Rows, label_columns: list[int]) -> Array:
    """Return few enough columns, each with a variance of about 1 and no wild value."""
    if not sparse.issparse(rows):
        numbers = np.delete(rows, label_columns, axis=1)
        parts = [np.nan_to_num(Scale.of(numbers).z_scores(numbers)).clip(-10, 10)]
        encoder = OneHotEncoder(max_categories=_MOST_LABELS, sparse_output=False)
        parts += [encoder.fit_transform(rows[:, [j]]) for j in label_columns]
        rows = scale(np.hstack(parts)).clip(-3, 3)
        if rows.shape[1] <= _MOST_COLUMNS:
            return rows
    if rows.shape[1] > _MOST_COLUMNS:
        rows = TruncatedSVD(_MOST_COLUMNS, random_state=0).fit_transform(rows)
        return (rows - rows.mean(axis=0)) / (rows.std(axis=0).mean() or 1)
    return _standardised(rows.toarray(), [])


def _support(points: Array, classes: Array, voters: Array) -> Array:
    """Return the share of each row's nearest voters, itself aside, that have its class."""
    voters = voters[spread_sample(len(voters), _MOST_VOTERS)]
    points = points @ _discriminating_axes(points[voters], classes[voters])
    k = min(_N_NEIGHBORS, len(voters) - 1)
    index, own = NeighborIndex(points[voters], k + 1), np.full(len(points), -1)
    own[voters] = index.inverse
    ids = index.k_nearest(index.transform(points), k, None, leave_out=own >= 0).ids
    # The index holds equal rows once, and their labels may differ.
    tallies = sparse.csr_array(
        (np.ones(len(voters)), (index.inverse, classes[voters])),
        (len(index), classes.max() + 1),
    )
    is_own = ids == own[:, None]
    n_agreeing = tallies[ids.ravel(), classes.repeat(k)].reshape(ids.shape) - is_own
    votes = n_agreeing / np.maximum(index.counts[ids] - is_own, 1)
    return np.average(votes, axis=1, weights=np.arange(k, 0, -1))


def _discriminating_axes(points: Array, classes: Array) -> Array:
    """Return Fisher's axes, each stretched by how far it sets the classes apart."""
    n_rows, n_columns = points.shape
    means = pd.DataFrame(points).groupby(classes).transform("mean").to_numpy()
    within, between = (np.atleast_2d(np.cov(X.T)) for X in (points - means, means))
    within += (_SHRINKAGE + n_columns / n_rows) * np.eye(n_columns)
    ratios, axes = linalg.eigh(between, within)
    return axes * np.sqrt(ratios.clip(0) / max(ratios[-1], 1e-12) + _LEAST_WEIGHT)
