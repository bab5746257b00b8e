"""Recognising equal rows by a 64-bit hash of their values.

Equal values give equal fingerprints, whatever the dtype, the sign of a zero or the
sparse format. Among a million distinct rows, two share one with odds of 3e-8.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.splitmix import STEP, mix
from skoutlier._numba.threads import map_chunks

#: A row that occurs more often than this counts as much repeated.
MANY_DUPLICATES = 20


def fingerprints(X: Rows, n_jobs: int | None) -> Array:
    """Return one uint64 for each row."""
    out = np.empty(X.shape[0], np.uint64)
    if sparse.issparse(X):
        _hash_sparse(X.indptr, X.indices, X.data, out)
    else:
        map_chunks(
            lambda a, b: _hash_dense(X[a:b], out[a:b]), len(X), 1e6 / X.shape[1], n_jobs
        )
    return out


def uncompiled_fingerprints(X: Array) -> Array:
    """Return another uint64 for each dense row. Raw tables must not wait for a compiler."""
    values = np.fmin(X, np.inf, dtype=np.float64, order="C")  # NaN has many spellings.
    values += 0.0  # So has zero.
    factors = np.full(2 * X.shape[1], STEP).cumprod()
    return np.einsum("ij,j->i", values.view(np.uint32), factors)


def count_copies(hashes: Array) -> tuple[Array, Array]:
    """Count for each row the equal ones before it, and all equal ones, itself included."""
    order = hashes.argsort(kind="stable")
    ordered = hashes[order]
    firsts = ordered.searchsorted(ordered)
    earlier, total = np.empty((2, len(order)), int)
    earlier[order] = np.arange(len(order)) - firsts
    total[order] = np.bincount(firsts)[firsts]
    return earlier, total


def without_surplus_duplicates(hashes: Array) -> Array:
    """Return the positions of the rows to learn from, with much repeated ones thinned.

    Otherwise one value, such as a machine's idle reading, could fill a whole sample. But
    if the other rows are few, they are the outliers, and all rows stay.
    """
    earlier, total = count_copies(hashes)
    n_others = np.count_nonzero(total <= MANY_DUPLICATES)
    if n_others < max(100, len(total) / 20):
        return np.arange(len(total))
    return np.flatnonzero(earlier < n_others // 2)


class RowLookup:
    """Finds the training row that a row equals.

    Attributes
    ----------
    rows : ndarray
        One training row for each distinct one, in an order set by their values alone.
    """

    def __init__(self, hashes: Array, rows: Array) -> None:
        self._hashes, self.rows = hashes, rows

    @classmethod
    def of(cls, hashes: Array) -> tuple["RowLookup", Array]:
        """Return a lookup, and for each fingerprint its place in the lookup's rows."""
        order = hashes.argsort()  # np.unique would use a stable sort, which is slower.
        hashes = hashes[order]
        is_first = np.ones(len(hashes), bool)
        is_first[1:] = hashes[1:] != hashes[:-1]
        places = np.empty(len(hashes), np.int32)
        places[order] = is_first.cumsum() - 1
        return cls(hashes[is_first], order[is_first].astype(np.int32)), places

    def find(self, hashes: Array) -> Array:
        """Return for each fingerprint an equal training row's position, or -1."""
        at = np.minimum(self._hashes.searchsorted(hashes), len(self._hashes) - 1)
        return np.where(self._hashes[at] == hashes, self.rows[at], -1)


def recall_or_score(
    X: Rows,
    lookup: RowLookup,
    training_scores: Array,
    score_new: Callable[[Array], Array],
    n_jobs: int | None,
) -> Array:
    """Give a row that equals a training row that row's score, and score the others.

    A detector needs this if it scores its training rows out of sample. ``score_new``
    gets the positions in ``X`` of the other rows.
    """
    found = lookup.find(fingerprints(X, n_jobs))
    scores = training_scores[found].astype(np.float64)
    if len(new := np.flatnonzero(found < 0)):
        scores[new] = score_new(new)
    return scores


@inlined
def _hash_value(column: int, value: float) -> np.uint64:
    """Mix the value's bits with its column. Zeros add nothing."""
    bits = np.float64(value).view(np.uint64) + np.uint64(column) * STEP
    return mix(bits) * np.uint64(value != 0)


@kernel
def _hash_dense(X: Array, out: Array) -> None:
    for row in range(len(X)):
        total = np.uint64(0)
        for column in range(X.shape[1]):
            total += _hash_value(column, X[row, column])
        out[row] = total


@kernel
def _hash_sparse(starts: Array, columns: Array, values: Array, out: Array) -> None:
    for row in range(len(out)):
        total = np.uint64(0)
        for at in range(starts[row], starts[row + 1]):
            total += _hash_value(columns[at], values[at])
        out[row] = total
