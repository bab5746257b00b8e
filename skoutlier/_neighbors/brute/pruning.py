"""Skipping most of the products between wide rows, by their leading principal axes.

A row's summary is its coordinates along a few orthonormal axes, and the length of the
rest. By the Cauchy-Schwarz inequality, the product of two summaries is at least that of
the rows, so it gives a lower bound on their distance. Any axes keep the search exact.
The principal ones make the bound tight for rows such as embeddings.
"""

from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.brute.products import (
    Centred,
    Shortlists,
    Tile,
    bound_at,
    find_hits,
    offer,
    shortlist,
)
from skoutlier._neighbors.search import spread_sample
from skoutlier._neighbors.selection import FAR
from skoutlier._numba.compiling import kernel
from skoutlier._numba.simd import dot, lowest_bit
from skoutlier._numba.threads import map_chunks

#: Summaries pay if they leave at most this share of the pairs to multiply one by one.
_MOST_LEFT = 1 / 8


def principal_axes(sample: Rows, n_axes: int) -> Array:
    """Return orthonormal columns near a float32 sample's principal axes, in order.

    They come from one power iteration, which starts from some of the rows. That finds
    neighbours as well as an SVD's axes do, at a fraction of the cost.
    """
    # Far rows are scaled down, or a single outlier would take an axis.
    sizes = np.sqrt((sample * sample).sum(axis=1, dtype=np.float64))
    usual = np.quantile(sizes, 0.9) or sizes.max() or 1.0
    sample = sample * (1 / np.maximum(sizes, usual)).astype(np.float32)[:, None]
    sample = sample.tocsr() if sparse.issparse(sample) else sample - sample.mean(axis=0)
    start = sample[spread_sample(sample.shape[0], n_axes)].T
    start = start.toarray() if sparse.issparse(start) else start
    axes = np.linalg.qr((sample.T @ (sample @ start)).astype(np.float64))[0]
    images = sample @ axes.astype(np.float32)
    rotation = np.linalg.eigh((images.T @ images).astype(np.float64))[1]
    return (axes @ rotation[:, ::-1]).astype(np.float32)


def pruning_axes(rows: Centred, n_rows: int, k: int) -> Array | None:
    """Return axes for summaries, if a sample shows that those rule out most pairs."""
    n_columns = rows.values.shape[1]
    if n_rows < 3000 or n_columns < 64:
        return None
    sample = rows.part(spread_sample(n_rows, 800))
    n_axes = min(n_columns * 3 // 8, int(4 * n_columns**0.5), 256)
    axes = principal_axes(sample.values[32:], n_axes)
    summaries = summarise(sample, axes, 1)
    squares, bounds = (
        some.norms - 2 * some.values[:32] @ some.values.T
        for some in (sample, summaries)
    )
    kth = np.sort(squares)[:, 1 + k * len(sample.norms) // n_rows, None]
    return axes if np.mean(bounds <= kth) < _MOST_LEFT else None


def summarise(rows: Centred, axes: Array, n_jobs: int | None) -> Centred:
    """Return the rows' summaries, with the norms of the rows themselves."""
    # The coordinates err by at most this share of the row's length. Lengthening the
    # rest covers that in both rows of a product, and in the rest itself.
    error = (len(axes) + 2) * 2.0**-24 * axes.shape[1] ** 0.5
    summaries = np.empty((len(rows.values), axes.shape[1] + 1), np.float32)

    def summarise_chunk(start: int, stop: int) -> None:
        values, out = rows.values[start:stop], summaries[start:stop]
        leading = np.matmul(values, axes, out=out[:, :-1])
        rest = np.vecdot(values, values) * (1 + 8 * error) - np.vecdot(leading, leading)
        out[:, -1] = np.sqrt(rest)

    map_chunks(summarise_chunk, len(summaries), 5e5 / len(axes), n_jobs)
    return Centred(summaries, rows.norms)


class Side(NamedTuple):
    """The rows on one side of a tile, and their summaries if those are used."""

    rows: Centred
    summaries: Centred | None

    @classmethod
    def of(cls, rows: Centred, axes: Array | None, n_jobs: int | None) -> "Side":
        return cls(rows, None if axes is None else summarise(rows, axes, n_jobs))

    def part(self, which: slice | Array) -> "Side":
        return Side(
            self.rows.part(which), self.summaries and self.summaries.part(which)
        )

    def compare(
        self,
        right: "Side",
        left_ids: Array,
        right_start: int,
        lists: Shortlists,
        right_limits: Array | None,
        lock: AbstractContextManager,
    ) -> None:
        """Multiply with other rows, and ``offer`` the bounds while holding the lock."""
        given, limits = (
            (left_ids, right_start, lists, right_limits),
            lists.limits[left_ids],
        )
        if self.summaries and right.summaries and limits[0] < FAR:
            tile = self.summaries.times(right.summaries)
            rows = self.rows.values, right.rows.values
            if (pairs := complete(tile, *rows, limits, right_limits)) is not None:
                with lock:
                    _offer_pairs(pairs, tile, *given)
                return
        tile = self.rows.times(right.rows)
        with lock:
            offer(tile, *given)


@kernel
def complete(
    tile: Tile,
    left: Array,
    right: Array,
    left_limits: Array,
    right_limits: Array | None,
) -> Array | None:
    """In a tile of summaries, put the rows' own product wherever a bound is below a limit.

    Returns the places whose bound still is, or None if multiplying all is cheaper.
    """
    most = int(_MOST_LEFT * tile.products.size)
    pairs, n_pairs = np.empty((most + 64, 2), np.uint32), 0
    for start in range(0, len(right), 64):  # These right rows then stay in the cache.
        for i in range(len(left)):
            hits, right_hits = find_hits(tile, i, start, left_limits[i], right_limits)
            hits |= right_hits
            while hits:
                pairs[n_pairs, 0], pairs[n_pairs, 1] = i, start + lowest_bit(hits)
                n_pairs += 1
                hits &= hits - 1
            if n_pairs > most:
                return None
    n_kept = 0
    for pair in range(n_pairs):
        i, j = pairs[pair, 0], pairs[pair, 1]
        tile.products[i, j] = dot(left, i, right, j)
        limit = left_limits[i]
        if right_limits is not None:
            limit = max(limit, right_limits[j])
        pairs[n_kept, 0], pairs[n_kept, 1] = i, j
        n_kept += bound_at(tile, i, j) < limit
    return pairs[:n_kept]


@kernel
def _offer_pairs(
    pairs: Array,
    tile: Tile,
    left_ids: Array,
    right_start: int,
    lists: Shortlists,
    right_limits: Array | None,
) -> None:
    """Like ``offer``, for the places that ``complete`` has left."""
    for pair in range(len(pairs)):
        i, j = np.int64(pairs[pair, 0]), np.int64(pairs[pair, 1])
        shortlist(lists, left_ids[i], right_start + j, bound_at(tile, i, j))
        if right_limits is not None:
            shortlist(lists, right_start + j, left_ids[i], bound_at(tile, i, j))
