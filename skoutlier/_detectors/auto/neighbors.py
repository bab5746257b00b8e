"""Distances to sampled rows, over the values that a row has."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.auto.coordinates import KNOWN, UNIT

#: The references fall in this many groups, each of this many rows at least.
_N_GROUPS, _SMALLEST_GROUP = 32, 4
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

    @classmethod
    def of(cls, points: Array) -> Self:
        """Keep some coordinates, which come in random order."""
        factors = -2 * points
        factors[:, :, KNOWN] = np.square(points[:, :, :KNOWN]).sum(axis=2)
        n_kept = len(points) - len(points) % _count_groups(len(points))
        largest = float(factors[:, :, KNOWN].sum(axis=1).max())
        return cls(factors.reshape(len(points), -1)[:n_kept], largest)

    def distances(
        self, points: Array, squares: Array, own: Array
    ) -> tuple[Array, Array]:
        """Return the distance to the nearest reference, and its mean over the groups.

        ``squares`` are the rows' squared lengths, and ``own`` their places in the sample,
        or -1. A row is not its own neighbour.
        """
        n_groups = _count_groups(len(self.factors))
        nearest = np.empty((n_groups, len(points)), np.float32)
        for rows, products in self._products(points, squares, own):
            groups = products.reshape(-1, n_groups, products.shape[1])
            nearest[:, rows] = groups.min(axis=0) + squares[rows].astype(groups.dtype)
        np.sqrt(nearest, out=nearest)
        return nearest.min(axis=0) / UNIT, nearest.mean(axis=0, dtype=float) / UNIT

    def terms(self, points: Array, squares: Array, own: Array) -> Array:
        """Return each value's part in the squared distance to the nearest reference."""
        tiles = self._products(points, squares, own)
        nearest = np.concatenate([products.argmin(axis=0) for _, products in tiles])
        offsets = points + self.factors[nearest].reshape(points.shape) / 2
        return np.square(offsets[:, :, :KNOWN] / UNIT).sum(axis=2) * points[:, :, KNOWN]

    def _products(
        self, points: Array, squares: Array, own: Array
    ) -> Iterator[tuple[slice, Array]]:
        flat, size = (
            points.reshape(len(points), -1),
            max(_TILE // len(self.factors), 64),
        )
        for start in range(0, len(points), size):
            rows = slice(start, start + size)
            # Single precision holds whole numbers exactly up to 2**24.
            is_exact = 2 * (squares[rows].max() + self.largest) < 2**24
            tile = flat[rows] if is_exact else flat[rows].astype(float)
            products, places = self.factors @ tile.T, own[rows]
            at = np.flatnonzero((places >= 0) & (places < len(products)))
            products[places[at], at] = np.inf
            yield rows, products


def _count_groups(n_references: int) -> int:
    return min(max(n_references // _SMALLEST_GROUP, 1), _N_GROUPS)
