"""Keeping the k nearest rows and their ties, as candidates arrive in any order."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import TIE, Array
from skoutlier._neighbors.lists import MOST_TIES, Neighbors
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.memory import aligned, whole_vectors
from skoutlier._numba.simd import (
    LANES,
    bits_below,
    if_below,
    load,
    shift_in,
    splat,
    store,
)

#: Searches keep whatever lies within this factor of the k-th reduced distance. It is
#: wide enough for a tie between distances that have been squared.
SLACK = 1 + 3 * TIE
#: Above every distance, and below the infinity that marks an empty place.
FAR = 1e308
#: Keeps a bound above a k-th distance of zero, so that zeros tie as well.
_TINY = 1e-320
#: In a long list, the place for an entry is first sought in steps of this length.
_LONG_STEP = 16 * LANES


class Best(NamedTuple):
    """A kernel's working lists: in each row, one query's nearest rows so far, sorted."""

    distances: Array
    #: Floats, so that they move in the same vector lanes as the distances.
    ids: Array

    @classmethod
    def empty(cls, n_lists: int, k: int, n_rows: int) -> "Best":
        """Make room for a query's own row, k others and their ties."""
        width = whole_vectors(min(MOST_TIES * k, max(k, n_rows)) + 1)
        distances, ids = aligned((2, n_lists, width))
        distances.fill(np.inf)
        ids.fill(0)
        return cls(distances, ids)

    def output(self, n_queries: int) -> Neighbors:
        """Return lists for ``append_list`` to fill. Unused room is never touched."""
        room = n_queries * self.ids.shape[1]
        starts = np.zeros(n_queries + 1, np.int64)
        return Neighbors(starts, np.empty(room, np.int32), np.empty(room))


@inlined
def clear(best: Best) -> None:
    for at in range(0, best.distances.size, LANES):
        store(best.distances, at, splat(np.inf))


@inlined
def insert(best: Best, i: int, distance: float, row: float, bound: float) -> None:
    """Put a row into list i, after those that are equally far.

    Each vector moves up by a lane from the new entry's place on, with no branch on
    where that is. Entries above ``bound`` may be lost.
    """
    distances, ids = best
    width = distances.shape[1]
    first = 0
    step = _LONG_STEP if width > 2 * _LONG_STEP else width
    while first + step < width and distances[i, first + step - 1] <= distance:
        first += step
    new, new_ids = splat(distance), splat(row)
    before, ids_before = splat(-np.inf), new_ids
    for at in range(i * width + first, (i + 1) * width, LANES):
        old, old_ids = load(distances, at), load(ids, at)
        lower = shift_in(before, old)
        moved = if_below(new, lower, lower, new)
        moved_ids = if_below(new, lower, shift_in(ids_before, old_ids), new_ids)
        store(distances, at, if_below(new, old, moved, old))
        store(ids, at, if_below(new, old, moved_ids, old_ids))
        if bits_below(splat(bound), old):
            break
        before, ids_before = old, old_ids


@inlined
def entry_bound(best: Best, i: int, k: int) -> float:
    """Only a distance below this belongs in a list of k rows and their ties."""
    kth, last = best.distances[i, k - 1], best.distances[i, -1]
    return min(max(kth * SLACK, _TINY), min(last, FAR))


@inlined
def append_list(
    best: Best, i: int, own: int, k: int, out: Neighbors, query: int
) -> None:
    """Write list i out: k rows and their ties, without the query's own row."""
    (distances, ids), (starts, out_ids, out_distances) = best, out
    start = at = starts[query]
    bound = FAR
    for place in range(ids.shape[1]):
        distance = distances[i, place]
        if (distance > bound) | (at - start == MOST_TIES * k):
            break
        if ids[i, place] != own:
            out_ids[at], out_distances[at] = ids[i, place], distance
            at += 1
            if at - start == k:
                bound = distance * SLACK
    starts[query + 1] = at


def select_nearest(candidates: Neighbors, own: Array, k: int) -> Neighbors:
    """Keep the k nearest and their ties, of candidates that come in any order."""
    best = Best.empty(1, k, np.diff(candidates.starts).max())
    out = best.output(len(own))
    _select(candidates, own, k, best, out)
    return out.trimmed()


@kernel
def _select(
    candidates: Neighbors, own: Array, k: int, best: Best, out: Neighbors
) -> None:
    starts, ids, distances = candidates
    for query in range(len(own)):
        clear(best)
        bound = FAR
        for at in range(starts[query], starts[query + 1]):
            if distances[at] < bound and ids[at] != own[query]:
                insert(best, 0, distances[at], ids[at], bound)
                bound = entry_bound(best, 0, k)
        append_list(best, 0, own[query], k, out, query)
