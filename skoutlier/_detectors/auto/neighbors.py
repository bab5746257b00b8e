"""Distances to sampled rows, over the values that a row has."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.auto.coordinates import KNOWN, UNIT, squared_lengths

#: A group has this many references at least.
_SMALLEST_GROUP = 4
#: So many distances are computed at a time, to stay in the cache.
_TILE = 2**17


class References(NamedTuple):
    """Sampled rows that others are compared with.

    The nearest is sought in each of several random groups. That is far quicker than
    finding k neighbours, and the mean over the groups serves as well.
    """

    #: Its product with coordinates gives squared distances, less the row's own square.
    factors: Array
    #: The greatest square of a reference.
    largest: float
    n_groups: int
    #: A factor for the squared distances to each reference, or None.
    densities: Array | None = None

    @classmethod
    def of(cls, points: Array, n_groups: int) -> Self:
        """Keep the first points of a sample."""
        n_groups = min(max(len(points) // _SMALLEST_GROUP, 1), n_groups)
        points = points[: len(points) - len(points) % n_groups]
        factors = -2 * points
        # A reference's square counts where a row has a value, whose own square has a 1.
        factors[:, :, KNOWN] = np.square(points[:, :, :KNOWN]).sum(axis=2) - 1
        largest = float(squared_lengths(points).max())
        return cls(factors.reshape(len(points), -1), largest, n_groups)

    def relative(self, points: Array, least: float) -> Self:
        """Measure distances in units of each reference's own, plus ``least``."""
        own = np.arange(len(self.factors))
        radii = self.distances(points[own], own).mean(axis=0) + least
        return self._replace(densities=(radii**-2).astype(np.float32)[:, None])

    def distances(self, points: Array, own: Array) -> Array:
        """Return the distance to each group, of shape (n_groups, n_rows).

        ``own`` is each row's place in the sample, or -1. It is not its own neighbour.
        """
        nearest = [
            squares.reshape(-1, self.n_groups, squares.shape[1]).min(axis=0)
            for squares in self._squared_distances(points, own)
        ]
        return np.sqrt(np.hstack(nearest, dtype=np.float32).clip(0)) / UNIT

    def terms(self, points: Array, own: Array) -> Array:
        """Return each value's part in the squared distance to the nearest reference."""
        tiles = self._squared_distances(points, own)
        nearest = np.concatenate([squares.argmin(axis=0) for squares in tiles])
        offsets = points + self.factors[nearest].reshape(points.shape) / 2
        return np.square(offsets[:, :, :KNOWN] / UNIT).sum(axis=2) * points[:, :, KNOWN]

    def _squared_distances(self, points: Array, own: Array) -> Iterator[Array]:
        """Yield them for a few rows at a time, with a row for each reference."""
        flat, own_squares = points.reshape(len(points), -1), squared_lengths(points)
        is_reference = (own >= 0) & (own < len(self.factors))
        size = max(_TILE // len(self.factors), 64)
        for start in range(0, len(points), size):
            rows = slice(start, start + size)
            # Single precision holds whole numbers exactly up to 2**24.
            is_small = 2 * (own_squares[rows].max() + self.largest) < 2**24
            dtype = np.float32 if is_small else np.float64
            squares = self.factors @ flat[rows].astype(dtype, copy=False).T
            squares += own_squares[rows]
            if self.densities is not None:
                squares *= self.densities
            at = np.flatnonzero(is_reference[rows])
            squares[own[rows][at], at] = np.inf
            yield squares
