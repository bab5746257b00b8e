"""Each method's definition, written out plainly, for the tests to compare with."""

import math
from functools import cmp_to_key
from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist

TIE = 1e-9

SIX_ROWS = np.array([[0, 0], [1, 0.1], [0, 2], [3, 1.2], [2, 4], [9, 1]])


def lof(X, k, new=None, metric="euclidean"):
    """The factors of the training rows, or of new rows if they are given."""
    D = cdist(X, X, metric)
    D[D < 1e-14] = 0
    locations = np.unique((D == 0).argmax(axis=1))
    if len(locations) == 1:
        return np.ones(len(X))
    floor_place = min(math.ceil(k / 2), (len(locations) - 1) // 2)

    def neighborhood(distances, own=None):
        others = np.arange(len(X)) != own
        to_locations = np.sort(distances[locations])[own is not None :]
        floor = to_locations[floor_place - 1] if floor_place else D.max() / 2
        if own is None and not floor_place:
            floor = 0
        k_distance = max(np.sort(distances[others])[k - 1], floor)
        return k_distance, others & (distances <= k_distance * (1 + TIE))

    def density(distances, near):
        return 1 / np.maximum(k_distances, distances)[near].mean()

    k_distances, nears = zip(
        *(neighborhood(d, i) for i, d in enumerate(D)), strict=True
    )
    densities = np.array([density(d, near) for d, near in zip(D, nears, strict=True)])
    if new is not None:
        D = cdist(new, X, metric)
        nears = [neighborhood(d)[1] for d in D]
    return np.array(
        [
            1.0 if (d == 0).sum() > k else densities[near].mean() / density(d, near)
            for d, near in zip(D, nears, strict=True)
        ]
    )


def knn(X, k, method, new=None, metric="euclidean"):
    D = np.sort(cdist(X if new is None else new, X, metric), axis=1)
    nearest = D[:, 1 : k + 1] if new is None else D[:, :k]
    return nearest[:, -1] if method == "largest" else nearest.mean(axis=1)


def nearest_first(point, locations):
    """The other locations, nearest first; of those that tie, the lower values first."""
    distances = np.linalg.norm(locations - point, axis=1)

    def compare(a, b):
        if abs(distances[a] - distances[b]) > TIE * distances[b]:
            return np.sign(distances[a] - distances[b])
        return -1 if tuple(locations[a]) < tuple(locations[b]) else 1

    return sorted(np.flatnonzero(distances > 0), key=cmp_to_key(compare))


def _for_rows(X, k, new, score):
    locations, of_row, counts = np.unique(
        X, axis=0, return_inverse=True, return_counts=True
    )
    if new is not None:
        return np.array([score(point, locations) for point in new])
    scores = np.array([score(point, locations) for point in locations])
    return np.where(counts > min(k, 20), scores.min(), scores)[of_row.ravel()]


def abod(X, k, weighted=True, new=None):
    """Minus the logarithm of the factor. k = len(X) takes all rows."""

    def score(point, locations):
        offsets = (
            locations[nearest_first(point, locations)[:k]].astype(np.longdouble) - point
        )
        b, c = offsets[np.array(list(combinations(range(len(offsets)), 2))).T]
        squares = (b * b).sum(axis=1) * (c * c).sum(axis=1)
        values = (b * c).sum(axis=1) / squares
        weights = squares**-0.5 if weighted else None
        mean = np.average(values, weights=weights)
        return -float(np.log(np.average((values - mean) ** 2, weights=weights)))

    return _for_rows(X, k, new, score)


def sod(X, k, n_reference, alpha, new=None):
    distinct = np.unique(X, axis=0)
    lists = [set(nearest_first(point, distinct)[:k]) for point in distinct]
    ordered, outer = np.sort(distinct, axis=0), len(distinct) // 20 * 2
    is_flat = ordered[outer] == ordered[-1 - outer]

    def score(point, locations):
        others = nearest_first(point, locations)
        own_list = set(others[:k])
        others.sort(key=lambda other: -len(own_list & lists[other]))
        usable = (np.ptp(X, axis=0) > 0) | (point != X[0])
        references = locations[others[:n_reference]]
        variances = references.var(axis=0)

        def narrow(usable):
            return usable & (variances < alpha * variances[usable].mean() * (1 - TIE))

        subspace = narrow(usable)
        is_idle = is_flat & (references == point).all(axis=0)
        if is_idle[subspace].all() and (usable & ~subspace).any():
            usable &= ~subspace
            subspace = narrow(usable)
        if not subspace.any():
            subspace = usable
        offsets = point - references.mean(axis=0)
        return np.linalg.norm(offsets[subspace]) / subspace.sum()

    return _for_rows(X, k, new, score)
