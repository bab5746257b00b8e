"""The local outlier factor's formula, on unique rows weighted by their counts."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import TIE, Array
from skoutlier._neighbors import MOST_TIES, Neighbors
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.threads import map_chunks


class Densities(NamedTuple):
    """What the factor of a new row needs to know about the unique training rows."""

    #: The k, less if too few rows are left once the much repeated ones count as one.
    k: int
    #: A k-distance spans at least this many other unique rows, so it is never zero.
    min_unique: int
    weights: Array
    #: Marks those with more than k rows, which are dense wherever they lie.
    is_dense: Array
    k_distances: Array
    #: The mean reachability distance, which is one over the local density.
    reachabilities: Array


def fit_factors(
    lists: Neighbors, counts: Array, k: int, n_jobs: int | None
) -> tuple[Densities, Array]:
    """Return the densities and the factor of each unique row."""
    n, is_dense = len(counts), counts > k
    min_unique = min(-(-k // 2), (n - 1) // 2)
    # A much repeated row would shrink the k-distances around it, and so make the next
    # rows look sparse. It counts once.
    weights = counts
    if (is_repeated := counts > max(5, k // 4)).any():
        weights = np.where(is_repeated, 1, counts)
        k = min(k, max(1, int(weights.sum() - 1) // 2))
    model = Densities(k, min_unique, weights, is_dense, np.empty(n), np.empty(n))
    ends, factors = np.empty(n, np.int64), np.empty(n)
    for step in range(3):  # Each reads what the one before has written for other rows.
        work = partial(_fit_step, step, model, lists, ends, factors)
        map_chunks(work, n, 3e5 / k, n_jobs)
    return model, factors


def new_factors(model: Densities, lists: Neighbors, n_jobs: int | None) -> Array:
    """Return the factor of each new row."""
    factors = np.empty(lists.n_queries)
    work = partial(_score_new, model, lists, factors)
    map_chunks(work, len(factors), 1e5 / model.k, n_jobs)
    return factors


@inlined
def _neighborhood(
    model: Densities, lists: Neighbors, query: int, n_duplicates: int
) -> tuple[float, int]:
    """Return the k-distance, and where the entries within it end."""
    starts, ids, distances = lists
    start = end = starts[query]
    stop = min(starts[query + 1], start + MOST_TIES * model.k)
    n_rows = n_duplicates
    while end < stop and (n_rows < model.k or end - start < model.min_unique):
        n_rows += model.weights[ids[end]]
        end += 1
    if end == start:  # There are only two unique rows, or one.
        return (distances[start] / 2 if start < stop else 0.0), end
    k_distance = distances[end - 1]
    while end < stop and distances[end] <= k_distance * (1 + TIE):
        end += 1
    return k_distance, end


@inlined
def _reachability(
    model: Densities,
    lists: Neighbors,
    start: int,
    end: int,
    n_duplicates: int,
    k_distance: float,
) -> float:
    n_rows, total = n_duplicates, n_duplicates * k_distance
    for at in range(start, end):
        other = np.uint32(lists.ids[at])
        count = model.weights[other]
        n_rows += count
        total += count * max(model.k_distances[other], lists.distances[at])
    return min(total / n_rows, 1e308)


@inlined
def _factor(
    model: Densities,
    lists: Neighbors,
    start: int,
    end: int,
    n_duplicates: int,
    reachability: float,
) -> float:
    n_rows, total = n_duplicates, float(n_duplicates)
    for at in range(start, end):
        other = np.uint32(lists.ids[at])
        # The only unique row has no reachability of its own. It takes the one that it
        # would have with this row as the only other: half their distance.
        theirs = model.reachabilities[other] or lists.distances[at] / 2
        n_rows += model.weights[other]
        total += model.weights[other] * (reachability / theirs if theirs else 1.0)
    return total / n_rows


@kernel
def _fit_step(
    step: int,
    model: Densities,
    lists: Neighbors,
    ends: Array,
    factors: Array,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        first, n_duplicates = lists.starts[i], model.weights[i] - 1
        if step == 0:
            model.k_distances[i], ends[i] = _neighborhood(model, lists, i, n_duplicates)
        elif step == 1:
            model.reachabilities[i] = _reachability(
                model, lists, first, ends[i], n_duplicates, model.k_distances[i]
            )
        elif model.is_dense[i]:
            factors[i] = 1.0
        else:
            factors[i] = _factor(
                model, lists, first, ends[i], n_duplicates, model.reachabilities[i]
            )


@kernel
def _score_new(
    model: Densities, lists: Neighbors, factors: Array, start: int, stop: int
) -> None:
    none = np.int64(0)
    for i in range(start, stop):
        first = lists.starts[i]
        if lists.distances[first] == 0 and model.is_dense[lists.ids[first]]:
            factors[i] = 1.0
            continue
        k_distance, end = _neighborhood(model, lists, i, none)
        reachability = _reachability(model, lists, first, end, none, k_distance)
        factors[i] = _factor(model, lists, first, end, none, reachability)
