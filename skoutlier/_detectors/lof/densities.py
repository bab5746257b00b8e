"""The local outlier factor's formula, on unique rows weighted by their counts."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import TIE, Array
from skoutlier._detectors.k_distances import BLATANT, is_nearly_all
from skoutlier._neighbors import MOST_TIES, Neighbors
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.threads import map_chunks


class Densities(NamedTuple):
    """What the factor of a new row needs to know about the unique training rows."""

    k: int
    n_rows: int
    counts: Array
    #: The counts, but 1 for a much repeated row.
    weights: Array
    k_distances: Array
    #: The mean reachability distance, which is one over the local density.
    reachabilities: Array


def fit_factors(
    lists: Neighbors, counts: Array, k: int, n_jobs: int | None
) -> tuple[Densities, Array]:
    """Return the densities and the factor of each unique row."""
    # A much repeated row would shrink the k-distances around it, and so make the next
    # rows look sparse. It counts once.
    n, most_rows_repeat = len(counts), 2 * np.count_nonzero(counts == 1) < counts.sum()
    many = max(5, k / 2 if most_rows_repeat else k / 4)
    weights = np.where(counts > many, 1, counts)
    model = Densities(k, int(counts.sum()), counts, weights, np.empty(n), np.empty(n))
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
    model: Densities, lists: Neighbors, query: int, own_count: int, own_weight: int
) -> tuple[float, int]:
    """Return the k-distance, and where the entries within it end.

    It is the distance to the k-th row. Duplicates could make that zero, so it grows
    until the neighbourhood has a weight of k and holds k/2 unique rows. It stops early
    at half of all unique rows, or where only the k farthest rows are left and a blatant
    gap comes before them.
    """
    starts, ids, distances = lists
    start = end = starts[query]
    stop = min(starts[query + 1], start + MOST_TIES * model.k)
    k, half = model.k, (len(model.counts) - 1) // 2
    n_rows, weight = own_count - 1, own_weight - 1
    if start < stop and is_nearly_all(own_count, model.n_rows, k):
        # However the others vouch for each other, this leaves them a factor of about 2.
        return distances[start] / (model.n_rows - own_count + 1), end
    widest = np.inf
    while end < stop and (
        n_rows < k
        or (
            end - start < half
            and (weight < k or 2 * (end - start) < k)
            and distances[end] <= widest
        )
    ):
        n_rows += model.counts[ids[end]]
        weight += model.weights[ids[end]]
        widest = BLATANT * distances[end] if n_rows >= model.n_rows - 1 - k else np.inf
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
    return min(total / n_rows, 1e308) if n_rows else k_distance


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
        # If all training rows are equal, their reachability is zero. Half the distance
        # stands in, as it does between two unique rows.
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
            model.k_distances[i], ends[i] = _neighborhood(
                model, lists, i, model.counts[i], model.weights[i]
            )
        elif step == 1:
            model.reachabilities[i] = _reachability(
                model, lists, first, ends[i], n_duplicates, model.k_distances[i]
            )
        elif model.counts[i] > model.k:  # Its k nearest rows are its duplicates.
            factors[i] = 1.0
        else:
            factors[i] = _factor(
                model, lists, first, ends[i], n_duplicates, model.reachabilities[i]
            )


@kernel
def _score_new(
    model: Densities, lists: Neighbors, factors: Array, start: int, stop: int
) -> None:
    none, one = np.int64(0), np.int32(1)
    for i in range(start, stop):
        first = lists.starts[i]
        if lists.distances[first] == 0 and model.counts[lists.ids[first]] > model.k:
            factors[i] = 1.0
            continue
        k_distance, end = _neighborhood(model, lists, i, one, one)
        reachability = _reachability(model, lists, first, end, none, k_distance)
        factors[i] = _factor(model, lists, first, end, none, reachability)
