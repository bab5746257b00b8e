"""Neighbour lists: what every search returns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.threads import map_chunks, map_threads

#: With its ties, a list holds at most this many times k rows.
MOST_TIES = 10


class Neighbors(NamedTuple):
    """For each query, its k nearest rows and all that tie with the last, nearest first.

    The list of query ``i`` is the range ``starts[i]:starts[i + 1]`` of ``ids`` and
    ``distances``. Lists of candidates that are yet to be measured have no distances.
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
        sizes = self.starts[queries + 1] - self.starts[queries]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        entries = np.repeat(self.starts[queries] - starts[:-1], sizes)
        entries += np.arange(len(entries))
        distances = self.distances[entries] if len(self.distances) else self.distances
        return Neighbors(starts, self.ids[entries], distances)

    def part(self, start: int, stop: int) -> "Neighbors":
        """Return the lists of a range of queries, as views."""
        starts = self.starts[start : stop + 1]
        entries = slice(starts[0], starts[-1])
        return Neighbors(starts - starts[0], self.ids[entries], self.distances[entries])

    def replace(self, queries: Array, lists: "Neighbors") -> "Neighbors":
        """Return these lists, with those of some queries exchanged."""
        source = np.arange(self.n_queries)
        source[queries] = self.n_queries + np.arange(len(queries))
        return concatenate([self, lists], 1).take(source)


def from_table(ids: Array, distances: Array | None = None) -> Neighbors:
    """Return lists of equal length, from tables with a row for each query."""
    return Neighbors(
        np.arange(len(ids) + 1) * ids.shape[1],
        np.asarray(ids, np.int32).ravel(),
        np.asarray([] if distances is None else distances, np.float64).ravel(),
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
    n_distances = sum(len(part.distances) for part in parts)
    whole = Neighbors(
        np.concatenate([[0], *starts]),
        np.empty(ends[-1], np.int32),
        np.empty(n_distances),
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
