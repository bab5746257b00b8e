"""Each method's definition, written out plainly, for the tests to compare with."""

import math
from functools import cmp_to_key
from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist

TIE = 1e-9

SIX_ROWS = np.array([[0, 0], [1, 0.1], [0, 2], [3, 1.2], [2, 4], [9, 1]])


def guarded_k(D, k):
    """Half the rows, if the median k-distance is over ten times that for half."""
    half = len(D) // 2
    medians = np.sort(np.sort(D, axis=1), axis=0)[half]
    return half if k > half and medians[k] / 10 > medians[half] else k


def lof(X, k, new=None, metric="euclidean"):
    """The factors of the training rows, or of new rows if they are given."""
    asked = cdist(X if new is None else new, X, metric)
    D = cdist(X, X, metric)
    D[D < 1e-14] = 0
    firsts, counts = (D == 0).argmax(axis=1), (D == 0).sum(axis=1)
    unique, k = np.unique(firsts), guarded_k(D, k)
    if len(unique) == 1:
        return np.ones(len(X))
    is_dense = ((D if new is None else asked) == 0).sum(axis=1) > k
    half = (len(unique) - 1) // 2
    # Of a much repeated row only the first occurrence is kept.
    many = max(5, k / 2 if (counts > 1).mean() > 0.5 else k / 4)
    kept = (counts <= many) | (firsts == np.arange(len(X)))

    def neighborhood(distances, own=None):
        def kth(among, k):
            among = among & (np.arange(len(X)) != own)
            return np.r_[0, np.sort(distances[among]), [np.inf] * k][k]

        is_unique = firsts == np.arange(len(X))
        widened = max(kth(kept, k), kth(is_unique, math.ceil(k / 2)))
        widened = min(widened, kth(is_unique, half))
        levels = np.sort(distances[np.arange(len(X)) != own])[
            max(k, len(X) - 1 - k) - 1 :
        ]
        before_gap = levels[:-1][(levels[1:] > 10 * levels[:-1]) & (levels[:-1] > 0)]
        k_distance = max(kth(True, k), before_gap.min(initial=widened))
        if half == 0 and own is not None:
            k_distance = max(k_distance, D.max() / 2)
        others = kept & (np.arange(len(X)) != own)
        n_unlike = np.count_nonzero(distances)
        if own is not None and counts[own] > k and n_unlike <= min(k, len(X) // 10):
            return distances[distances > 0].min() / (n_unlike + 1), others & (
                distances == 0
            )
        return k_distance, others & (distances <= k_distance * (1 + TIE))

    def density(distances, near, k_distance=None):
        if not near.any():
            return 1 / k_distance
        return 1 / np.maximum(k_distances, distances)[near].mean()

    k_distances, nears = zip(*map(neighborhood, D, firsts), strict=True)
    densities = np.array(list(map(density, D, nears, k_distances)))
    if new is not None:
        D, nears = asked, [neighborhood(d)[1] for d in asked]
    factors = [
        densities[near].mean() / density(d, near) if near.any() else 1
        for d, near in zip(D, nears, strict=True)
    ]
    return np.where(is_dense, 1.0, factors)


def knn(X, k, method, new=None, metric="euclidean"):
    k = guarded_k(cdist(X, X, metric), k)
    D = np.sort(cdist(X if new is None else new, X, metric), axis=1)
    nearest = D[:, 1 : k + 1] if new is None else D[:, :k]
    return nearest[:, -1] if method == "largest" else nearest.mean(axis=1)


def nearest_first(point, rows):
    """The other rows, nearest first; of those that tie, the lower values first."""
    distances = np.linalg.norm(rows - point, axis=1)

    def compare(a, b):
        if abs(distances[a] - distances[b]) > TIE * distances[b]:
            return np.sign(distances[a] - distances[b])
        return -1 if tuple(rows[a]) < tuple(rows[b]) else 1

    return sorted(np.flatnonzero(distances > 0), key=cmp_to_key(compare))


def _for_rows(X, k, new, published, score_of_distance):
    """Apply a formula on unique rows, with the guards that ABOD and SOD share."""
    rows, inverse, counts = np.unique(
        X, axis=0, return_inverse=True, return_counts=True
    )
    half = len(X) // 2
    guard_k = min(20 if k >= len(X) - 1 else k, k, half)

    def kth(point):
        """The k-th nearest other row, duplicates counted, and the distance to it."""
        own = np.flatnonzero((rows == point).all(axis=1))
        order = np.r_[own, nearest_first(point, rows)].astype(int)
        other = np.repeat(order, counts[order])[len(own) + guard_k - 1]
        return other, np.linalg.norm(point - rows[other])

    k_distances = np.array([kth(row)[1] for row in rows])
    usual = np.maximum(k_distances, np.sort(cdist(rows, rows))[:, 1])
    usual = np.maximum(usual, np.sort(usual.repeat(counts))[half])

    def guarded(point, score):
        other, distance = kth(point)
        is_isolated = distance / 10 > usual[other]
        return max(score, score_of_distance(distance)) if is_isolated else score

    points = rows if new is None else new
    unguarded = [published(point, rows) for point in points]
    scores = np.array(list(map(guarded, points, unguarded)))
    if new is not None:
        return scores
    return np.where(counts > min(k, 20, half), min(unguarded), scores)[inverse.ravel()]


def abod(X, k, weighted=True, new=None):
    """Minus the logarithm of the factor. k = len(X) takes all rows."""

    def score(point, rows):
        offsets = rows[nearest_first(point, rows)[:k]].astype(np.longdouble) - point
        b, c = offsets[np.array(list(combinations(range(len(offsets)), 2))).T]
        squares = (b * b).sum(axis=1) * (c * c).sum(axis=1)
        values = (b * c).sum(axis=1) / squares
        weights = squares**-0.5 if weighted else None
        mean = np.average(values, weights=weights)
        return -float(np.log(np.average((values - mean) ** 2, weights=weights)))

    return _for_rows(X, k, new, score, lambda distance: 4 * np.log(distance))


def sod(X, k, n_reference, alpha, new=None):
    unique = np.unique(X, axis=0)
    lists = [set(nearest_first(point, unique)[:k]) for point in unique]
    ordered, outer = np.sort(unique, axis=0), len(unique) // 20 * 2
    is_flat = ordered[outer] == ordered[-1 - outer]

    def score(point, rows):
        others = nearest_first(point, rows)
        own_list = set(others[:k])
        others.sort(key=lambda other: -len(own_list & lists[other]))
        usable = (np.ptp(X, axis=0) > 0) | (point != X[0])
        references = rows[others[:n_reference]]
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
        subspace |= usable & (offsets**2 > 400 * variances)
        return np.linalg.norm(offsets[subspace]) / subspace.sum()

    return _for_rows(X, k, new, score, lambda distance: distance / X.shape[1])
