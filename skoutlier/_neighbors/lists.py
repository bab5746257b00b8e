"""Neighbour lists: what every search returns, and how its kernels keep them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from skoutlier._core.types import TIE, Array
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.simd import (
    LANES,
    bits_below,
    if_below,
    load,
    shift_in,
    splat,
    store,
)
from skoutlier._numba.threads import map_chunks, map_threads

#: With its ties, a list holds at most this many times k rows.
MOST_TIES = 10
#: Searches keep whatever lies within this factor of the k-th key. It covers a tie in
#: the distance also where the key is the squared distance.
SLACK = 1 + 3 * TIE
#: Above every key, and below the infinity that marks an empty place.
FAR = 1e308
#: Keeps a bound above a k-th key of zero, so that zeros tie as well.
_TINY = 1e-320
#: In a long list, the place for a key is first sought in steps of this many entries.
_LONG_STEP = 16 * LANES


class Neighbors(NamedTuple):
    """For each query, its k nearest rows and all that tie with the last, nearest first.

    The list of query ``i`` is the range ``starts[i]:starts[i + 1]`` of the others.
    """

    starts: Array
    ids: Array
    distances: Array

    @property
    def n_queries(self) -> int:
        return len(self.starts) - 1

    def owners(self) -> Array:
        """Return the query that each entry belongs to."""
        return np.repeat(np.arange(self.n_queries), np.diff(self.starts))

    def distance_at(self, place: int) -> Array:
        """Return the distance at a place of each list, or infinity past its end."""
        at = self.starts[:-1] + place
        present = at < self.starts[1:]
        distances = np.full(self.n_queries, np.inf)
        distances[present] = self.distances[at[present]]
        return distances

    def trimmed(self) -> "Neighbors":
        """Return a copy without the room that no list uses."""
        end = self.starts[-1]
        return Neighbors(
            self.starts, self.ids[:end].copy(), self.distances[:end].copy()
        )

    def take(self, queries: Array) -> "Neighbors":
        """Return the lists of some queries."""
        sizes = np.diff(self.starts)[queries]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        entries = np.repeat(self.starts[queries] - starts[:-1], sizes)
        entries += np.arange(len(entries))
        return Neighbors(starts, self.ids[entries], self.distances[entries])

    def replace(self, queries: Array, lists: "Neighbors") -> "Neighbors":
        """Return these lists, with those of some queries exchanged."""
        source = np.arange(self.n_queries)
        source[queries] = self.n_queries + np.arange(len(queries))
        return concatenate([self, lists], 1).take(source)


def whole_vectors(size: int) -> int:
    """Round up to a multiple of the lanes."""
    return -(-size // LANES) * LANES


def list_width(k: int, n_rows: int) -> int:
    """The room for a query's own row, k others and their ties."""
    return whole_vectors(min(MOST_TIES * k, max(k, n_rows)) + 1)


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """Like ``np.empty``, but on a cache line, so that no vector straddles two."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def empty_lists(n_lists: int, width: int) -> tuple[Array, Array]:
    """Return the keys and ids of lists for ``insert``."""
    keys, ids = aligned((2, n_lists, width))
    keys.fill(np.inf)
    ids.fill(0)
    return keys, ids


@inlined
def clear(keys: Array) -> None:
    for at in range(0, keys.size, LANES):
        store(keys, at, splat(np.inf))


@inlined
def insert(
    keys: Array, ids: Array, row: int, key: float, new_id: float, bound: float
) -> None:
    """Put an entry into the sorted list ``keys[row]``, after those that equal it.

    Each vector moves up by a lane from the place of the key on, with no branch on
    where that is. Entries above ``bound`` may be lost. The ids are floats, so that
    they move in the same lanes.
    """
    width = keys.shape[1]
    first = 0
    step = _LONG_STEP if width > 2 * _LONG_STEP else width
    while first + step < width and keys[row, first + step - 1] <= key:
        first += step
    key_lanes, id_lanes = splat(key), splat(new_id)
    keys_before, ids_before = splat(-np.inf), id_lanes
    for at in range(row * width + first, (row + 1) * width, LANES):
        old_keys, old_ids = load(keys, at), load(ids, at)
        lower_keys = shift_in(keys_before, old_keys)
        moved_keys = if_below(key_lanes, lower_keys, lower_keys, key_lanes)
        moved_ids = if_below(
            key_lanes, lower_keys, shift_in(ids_before, old_ids), id_lanes
        )
        store(keys, at, if_below(key_lanes, old_keys, moved_keys, old_keys))
        store(ids, at, if_below(key_lanes, old_keys, moved_ids, old_ids))
        if bits_below(splat(bound), old_keys):
            break
        keys_before, ids_before = old_keys, old_ids


@inlined
def entry_bound(keys: Array, row: int, k: int) -> float:
    """Only a key below this belongs in a list of k entries and their ties."""
    return min(max(keys[row, k - 1] * SLACK, _TINY), min(keys[row, -1], FAR))


@inlined
def append_list(
    keys: Array, ids: Array, row: int, own: int, k: int, out: Neighbors, query: int
) -> None:
    """Write a sorted list out: k entries and their ties, less the query's own row."""
    start = at = out.starts[query]
    bound = FAR
    for place in range(keys.shape[1]):
        key = keys[row, place]
        if key > bound or at - start == MOST_TIES * k:
            break
        if ids[row, place] != own:
            out.ids[at] = ids[row, place]
            out.distances[at] = key
            at += 1
            if at - start == k:
                bound = key * SLACK
    out.starts[query + 1] = at


def room_for_lists(n_queries: int, width: int) -> Neighbors:
    """Return lists for ``append_list`` to fill. Room that stays unused costs nothing."""
    return Neighbors(
        np.zeros(n_queries + 1, np.int64),
        np.empty(n_queries * width, np.int32),
        np.empty(n_queries * width),
    )


@kernel
def _select(
    candidates: Neighbors, own: Array, k: int, keys: Array, ids: Array, out: Neighbors
) -> None:
    for query in range(len(own)):
        clear(keys)
        bound = FAR
        for at in range(candidates.starts[query], candidates.starts[query + 1]):
            if candidates.distances[at] < bound and candidates.ids[at] != own[query]:
                insert(
                    keys, ids, 0, candidates.distances[at], candidates.ids[at], bound
                )
                bound = entry_bound(keys, 0, k)
        append_list(keys, ids, 0, own[query], k, out, query)


def select_nearest(candidates: Neighbors, own: Array, k: int) -> Neighbors:
    """Keep the k nearest and their ties, of candidates that come in any order."""
    width = list_width(k, np.diff(candidates.starts).max())
    out = room_for_lists(len(own), width)
    _select(candidates, own, k, *empty_lists(1, width), out)
    return out.trimmed()


def from_table(ids: Array, distances: Array) -> Neighbors:
    """Return lists of equal length, from tables with a row for each query."""
    return Neighbors(
        np.arange(len(ids) + 1) * ids.shape[1],
        np.asarray(ids, np.int32).ravel(),
        np.asarray(distances, np.float64).ravel(),
    )


def from_pairs(
    owners: Array, ids: Array, distances: Array | None, n_queries: int
) -> Neighbors:
    """Return lists in the order of their ids, from pairs that may repeat."""
    _, once = np.unique(owners.astype(np.int64) << 32 | ids, return_index=True)
    starts = owners[once].searchsorted(np.arange(n_queries + 1))
    known = np.empty(0) if distances is None else distances[once].astype(np.float64)
    return Neighbors(starts, ids[once].astype(np.int32), known)


def concatenate(parts: list[Neighbors], n_jobs: int | None) -> Neighbors:
    """Join the lists of consecutive chunks of queries."""
    if len(parts) == 1:
        return parts[0]
    ends = np.cumsum([0] + [len(part.ids) for part in parts])
    starts = [part.starts[1:] + end for part, end in zip(parts, ends, strict=False)]
    whole = Neighbors(
        np.concatenate([[0], *starts]), np.empty(ends[-1], np.int32), np.empty(ends[-1])
    )

    def copy(i: int) -> None:
        whole.ids[ends[i] : ends[i + 1]] = parts[i].ids
        whole.distances[ends[i] : ends[i + 1]] = parts[i].distances

    map_threads(copy, range(len(parts)), n_jobs if ends[-1] > 1e6 else 1)
    return whole


def in_chunks(
    search: Callable[[int, int], Neighbors],
    n_queries: int,
    size: float,
    n_jobs: int | None,
) -> Neighbors:
    """Run ``search(start, stop)`` over ranges of queries on threads, and join them."""
    return concatenate(map_chunks(search, n_queries, size, n_jobs), n_jobs)
