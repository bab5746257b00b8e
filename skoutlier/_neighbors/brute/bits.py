"""Exact neighbours under Hamming's distance and the metrics for flags, on packed bits."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.brute.table import TableSearch
from skoutlier._neighbors.kdtree.tree import BLOCK
from skoutlier._numba.compiling import kernel
from skoutlier._numba.simd import count_bits
from skoutlier._numba.threads import map_rows

#: Each metric is a ratio of weighted counts of the columns in which two rows differ,
#: both have a flag, and neither has. These weigh its numerator and denominator.
RATIOS = {
    "jaccard": ((1, 0, 0), (1, 1, 0)),
    "dice": ((1, 0, 0), (1, 2, 0)),
    "rogerstanimoto": ((2, 0, 0), (2, 1, 1)),
    "sokalmichener": ((2, 0, 0), (2, 1, 1)),
    "sokalsneath": ((2, 0, 0), (2, 1, 0)),
    "russellrao": ((1, 0, 1), (1, 1, 1)),
    # With a flag for each value of a column, the rows share one wherever they agree.
    "hamming": ((1, 0, 1), (1, 1, 1)),
}


class BitSearch(TableSearch):
    """Counts the flags that two rows share, 64 columns at a time."""

    def __init__(self, rows: Array, metric: str, n_jobs: int | None) -> None:
        self.rows, self._weights = rows, np.array(RATIOS[metric], np.float64)
        #: Under Hamming's distance, the column and the value that each bit stands for.
        self._categories = _categories(rows) if metric == "hamming" else None
        # One word of all rows lies together, so that the counting vectorises.
        self._words = map_rows(self._pack, rows, n_jobs).T.copy()
        self._sizes = np.bitwise_count(self._words).sum(axis=0, dtype=np.float64)

    @staticmethod
    def suits(rows: Array, metric: str) -> bool:
        """Whether it knows the metric, and the bits take no more room than the values."""
        if metric != "hamming":
            return metric in RATIOS
        return len(_categories(rows)[0]) <= 64 * rows.shape[1]

    def distances(self, queries: Array) -> Array:
        table = np.empty((len(queries), -(-len(self.rows) // BLOCK) * BLOCK))
        table[:, len(self.rows) :] = np.inf
        known = self._words, self._sizes, self._weights, queries.shape[1]
        _measure(self._pack(queries), *known, table)
        return table

    def _pack(self, rows: Array) -> Array:
        if self._categories is None:
            flags = rows != 0
        else:
            flags = rows.take(self._categories[0], axis=1) == self._categories[1]
        words = np.zeros((len(rows), -(-flags.shape[1] // 64)), np.uint64)
        packed = np.packbits(flags, axis=1)
        words.view(np.uint8)[:, : packed.shape[1]] = packed
        return words


def _categories(rows: Array) -> tuple[Array, Array]:
    columns = rows.T.copy()
    columns.sort()
    is_first = np.ones(columns.shape, bool)
    is_first[:, 1:] = columns[:, 1:] != columns[:, :-1]
    at = np.flatnonzero(is_first)
    return at // len(rows), columns.take(at)


@kernel
def _measure(
    queries: Array,
    words: Array,
    sizes: Array,
    weights: Array,
    n_columns: int,
    table: Array,
) -> None:
    (a, b, c), (d, e, f) = weights
    shared = np.empty(len(sizes), np.int32)
    for i in range(len(queries)):
        size = 0
        shared.fill(0)
        for word in range(len(words)):
            bits = queries[i, word]
            size += count_bits(bits)
            for row in range(len(sizes) if bits else 0):
                shared[row] += count_bits(bits & words[word, row])
        for row in range(len(sizes)):
            both = shared[row]
            differ = size + sizes[row] - 2 * both
            neither = n_columns - differ - both
            # The divisor is zero only between two empty rows, which are then equal.
            divisor = max(d * differ + e * both + f * neither, 1.0)
            table[i, row] = (a * differ + b * both + c * neither) / divisor
