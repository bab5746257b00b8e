"""The local outlier factor's formula, on locations that are weighted by their rows."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import TIE, Array
from skoutlier._neighbors import MOST_TIES, Neighbors
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.threads import map_chunks


class Densities(NamedTuple):
    """What the factor of a new row needs to know about the training locations."""

    k: int
    #: A k-distance reaches at least this many other locations. Without that floor it
    #: would be zero among copies, and their neighbours' factors would be infinite.
    floor_place: int
    counts: Array
    k_distances: Array
    #: The mean reachability distance, which is one over the local density.
    reaches: Array


def fit_factors(
    neighbors: Neighbors, counts: Array, k: int, n_jobs: int | None
) -> tuple[Densities, Array]:
    """Return the densities and the factor of each location."""
    n = len(counts)
    floor_place = min(-(-k // 2), (n - 1) // 2)
    model = Densities(k, floor_place, counts, np.empty(n), np.empty(n))
    ends, factors = np.empty(n, np.int64), np.empty(n)
    # Each step reads what the one before has written for other locations.
    for step in range(3):
        map_chunks(
            lambda a, b, step=step: _fit_step(
                step, model, neighbors, a, b, ends, factors
            ),  # type: ignore[misc]
            n,
            3e5 / k,
            n_jobs,
        )
    return model, factors


def new_factors(model: Densities, neighbors: Neighbors, n_jobs: int | None) -> Array:
    """Return the factor of each new row."""
    factors = np.empty(neighbors.n_queries)
    map_chunks(
        lambda a, b: _score_new(model, neighbors, a, b, factors),
        len(factors),
        1e5 / model.k,
        n_jobs,
    )
    return factors


@inlined
def _neighborhood(
    model: Densities, neighbors: Neighbors, query: int, copies: int
) -> tuple[float, int]:
    """Return the k-distance, and where the entries within it end."""
    starts, ids, distances = neighbors
    start = end = starts[query]
    stop = min(starts[query + 1], start + MOST_TIES * model.k)
    n_rows = copies
    while end < stop and (n_rows < model.k or end - start < model.floor_place):
        n_rows += model.counts[ids[end]]
        end += 1
    if end == start:  # Copies suffice, among no more than two locations.
        return (distances[start] / 2 if start < stop else 0.0), end
    k_distance = distances[end - 1]
    while end < stop and distances[end] <= k_distance * (1 + TIE):
        end += 1
    return k_distance, end


@inlined
def _mean_reach(
    model: Densities,
    neighbors: Neighbors,
    start: int,
    end: int,
    copies: int,
    k_distance: float,
) -> float:
    n_rows, total = copies, copies * k_distance
    for at in range(start, end):
        other = np.uint32(neighbors.ids[at])
        n_rows += model.counts[other]
        total += model.counts[other] * max(
            model.k_distances[other], neighbors.distances[at]
        )
    return min(total / n_rows, 1e308)


@inlined
def _factor(
    model: Densities,
    neighbors: Neighbors,
    start: int,
    end: int,
    copies: int,
    reach: float,
) -> float:
    n_rows, total = copies, float(copies)
    for at in range(start, end):
        other = np.uint32(neighbors.ids[at])
        # A location with no other in sight has no reach of its own. It takes the one
        # that it would have with this row as the only other: half their distance.
        other_reach = model.reaches[other] or neighbors.distances[at] / 2
        n_rows += model.counts[other]
        total += model.counts[other] * (reach / other_reach if other_reach else 1.0)
    return total / n_rows


@kernel
def _fit_step(
    step: int,
    model: Densities,
    neighbors: Neighbors,
    start: int,
    stop: int,
    ends: Array,
    factors: Array,
) -> None:
    for i in range(start, stop):
        first, copies = neighbors.starts[i], model.counts[i] - 1
        if step == 0:
            model.k_distances[i], ends[i] = _neighborhood(model, neighbors, i, copies)
        elif step == 1:
            model.reaches[i] = _mean_reach(
                model, neighbors, first, ends[i], copies, model.k_distances[i]
            )
        elif copies >= model.k:
            factors[i] = 1.0
        else:
            factors[i] = _factor(
                model, neighbors, first, ends[i], copies, model.reaches[i]
            )


@kernel
def _score_new(
    model: Densities, neighbors: Neighbors, start: int, stop: int, factors: Array
) -> None:
    copies = np.int64(0)
    for i in range(start, stop):
        first = neighbors.starts[i]
        if (
            neighbors.distances[first] == 0
            and model.counts[neighbors.ids[first]] > model.k
        ):
            factors[i] = 1.0
            continue
        k_distance, end = _neighborhood(model, neighbors, i, copies)
        reach = _mean_reach(model, neighbors, first, end, copies, k_distance)
        factors[i] = _factor(model, neighbors, first, end, copies, reach)
