"""The one rule for near-duplicates.

Two rows are near-duplicates if each column differs by rounding alone, and they lie
10,000 times closer than neighbours usually do. The second test keeps apart the values
of a column with a huge offset, such as timestamps.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.lists import Neighbors
from skoutlier._numba.threads import map_chunks

#: Near-duplicates lie within this share of the usual distance between neighbours.
CLOSENESS = 1e-4


class Tolerance(NamedTuple):
    """How far near-duplicates may differ, for one table."""

    #: The greatest distance between them.
    distance: float
    #: A column may differ by ``relative * (abs(value) + noise)``; None skips that test.
    relative: float | None = None
    #: A usual offset, so that values near zero may differ too.
    noise: float = 0.0

    @classmethod
    def of(
        cls, points: Rows, sample: Array, lists: Neighbors, precision: DTypeLike | None
    ) -> "Tolerance":
        """Learn it from the lists of a sample of the points.

        ``precision`` is None if the metric's rounding is unknown. Then the distance
        decides alone, and must be smaller.
        """
        ends = lists.starts[1:] - 1
        listed = ends >= lists.starts[:-1]
        if not listed.any():
            return cls(0.0)
        k_distances = lists.distances[ends[listed]]
        if precision is None:
            # The cap keeps a huge code for missing values from setting the scale.
            usual = min(k_distances.max(), max(_median(k_distances), 1))
            return cls(1e-3 * CLOSENESS * usual)

        relative = 2.0**-18 if precision == np.float32 else 2.0**-44
        some = points[sample[listed]].astype(np.float64)
        offsets = abs(some - points[lists.ids[ends[listed]]])
        # A list that holds only near-duplicates says nothing of usual distances.
        usable = np.flatnonzero(_row_max(offsets) > relative * _row_max(abs(some)))
        if len(usable):
            offsets = offsets[usable]
            values = offsets.data if sparse.issparse(offsets) else offsets
            noise = _median(values[values > 0])
            return cls(CLOSENESS * _median(k_distances[usable]), relative, noise)
        # No list is usable, so take the scale from rows that are not neighbours.
        spread = abs(some - some[::-1]).max()
        is_rounding = offsets.max() <= CLOSENESS / 100 * spread
        return cls(2.0 * k_distances.max() * is_rounding, relative, spread)

    def allows(
        self, a: Rows, a_ids: Array, b: Rows, b_ids: Array, n_jobs: int | None
    ) -> Array:
        """Whether pairs of points within ``distance`` differ by rounding alone."""
        if self.relative is None:
            return np.ones(len(a_ids), bool)

        def excess(start: int, stop: int) -> Array:
            some = a[a_ids[start:stop]].astype(np.float64)
            offsets = abs(some - b[b_ids[start:stop]])
            return _row_max(offsets - abs(some) * self.relative)

        n_pairs = 1e5 * b.shape[0] / max(b.size, 1)
        excesses = np.concatenate(map_chunks(excess, len(a_ids), n_pairs, n_jobs))
        return excesses <= self.relative * self.noise


def _row_max(values: Rows) -> Array:
    largest = values.max(axis=1)
    return largest.toarray().ravel() if sparse.issparse(largest) else largest


def _median(values: Array) -> float:
    """The lower one, since the mean of two huge values may overflow."""
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])
