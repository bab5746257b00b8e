"""The angle-based outlier factor's formula.

For a point, let b be the offset to a neighbour, u = b / |b|^2 and w = 1 / |b|. The
factor is the variance of <u_i, u_j> over all pairs, weighted by w_i w_j. Pairs are
summed in groups, each as ``Spread``, and no step takes a difference of large sums:

* pairs that hold one of the nearest few neighbours, whose terms may dwarf all others,
  are summed one by one;
* the other pairs come from moments about the mean u, in O(k d^2), or from a table of
  squared distances, in O(k^2), whichever is quicker.

The table gives products by the law of cosines, 2 <b_i, b_j> = |b_i|^2 + |b_j|^2 -
|b_i - b_j|^2. It is made only when all training rows are scored. If those are few and
very wide, it also gives the pairs of the nearest neighbours.
"""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors import Blocks, squared_distance
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.simd import (
    LANES,
    add,
    add_product,
    lane_sum,
    load,
    multiply,
    splat,
    subtract,
)
from skoutlier._numba.threads import map_chunks, serial_blas

#: Some values' total weight, their mean, and their weighted squared deviations.
Spread = tuple[float, float, float]

#: The number of nearest neighbours whose pairs are always summed one by one.
_N_NEAREST = 8
#: A variance, in units of the neighbours' distance, below this is rounding.
_LEAST_VARIANCE = 1e-30
#: The most rows for which a table of distances (0.5 GB) is made.
_LARGEST_TABLE = 8000


def angle_scores(
    points: Array,
    own: Array,
    rows: Array,
    nearest: Array,
    sizes: Array,
    weighted: bool,
    n_jobs: int | None,
) -> Array:
    """Return minus the logarithm of each point's factor, for each of some rising sizes.

    A point's neighbours are its rows in ``nearest``, nearest first. If a size is
    larger, they are followed by all other rows but ``own``.
    """
    may_tabulate = own[0] >= 0 and len(rows) <= _LARGEST_TABLE
    *others, costs = (
        _costs(rows.shape, k, nearest.shape[1], may_tabulate) for k in sizes
    )
    way = min(costs, key=costs.__getitem__)
    if others:  # Only pair by pair can the sizes share their work.
        singly = costs[way] + sum(min(other.values()) for other in others)
        way = min(costs.keys() & {"pairs", "pairs from table"}, key=costs.__getitem__)
        if singly < costs[way]:
            given = points, own, rows, nearest
            return np.vstack(
                [angle_scores(*given, k, weighted, n_jobs) for k in sizes[:, None]]
            )
    n_direct = sizes[-1] if way.startswith("pairs") else _N_NEAREST
    table = np.empty((0, 0))
    if way.endswith("table"):
        table = Blocks(rows).own_distances(n_jobs)
        table[:, len(rows) :] = 0  # Whole vectors are read, and the rest weighs zero.

    scores = np.empty((len(points), len(sizes)))
    fixed = rows, table, sizes, weighted, n_direct
    with serial_blas():
        map_chunks(
            lambda a, b: _score(
                *fixed, points[a:b], own[a:b], nearest[a:b], scores[a:b]
            ),
            len(points),
            min(max(16, 2e6 / costs[way]), 2e8 / costs[way]),
            n_jobs,
        )
    return scores.T


def count_products(n_rows: int, n_columns: int, k: int, takes_all: bool) -> int:
    """Count the multiplications that score the training rows, to leading order."""
    if takes_all and n_rows <= _LARGEST_TABLE:
        return n_rows**2 * (n_rows + n_columns)
    return n_rows * k * n_columns * min(k, n_columns)


def _costs(
    shape: tuple[int, ...], k: int, n_listed: int, may_tabulate: bool
) -> dict[str, float]:
    """Count the steps for one point, by each way to sum its pairs.

    All ways give the same factor. A step of a matrix product counts as a fiftieth, and
    one in explicit vectors as a fifth.
    """
    n_rows, n_columns = shape
    offsets, table = 500 + k * n_columns, n_rows * n_columns / 50
    costs = {"pairs": offsets + k * k * (1 / 5 + n_columns / 50)}
    if may_tabulate and n_columns > 1000:
        costs["pairs from table"] = table + k * k
    if n_listed >= _N_NEAREST and k > 4 * _N_NEAREST:
        costs["moments"] = offsets + k * n_columns * (1 + n_columns / 50)
        if may_tabulate and k > n_listed:
            costs["rest from table"] = offsets + table + k * k / 5
    return costs


@kernel
def _score(
    rows: Array,
    table: Array,
    sizes: Array,
    weighted: bool,
    n_direct: int,
    points: Array,
    own: Array,
    nearest: Array,
    scores: Array,
) -> None:
    k = sizes[-1]
    ids, squares, weights = np.empty(k, np.int64), np.empty(k), np.empty(k)
    units = np.empty((k, rows.shape[1]))
    is_listed = np.zeros(len(rows) if k > nearest.shape[1] else 0, np.bool_)
    # Both are read in whole vectors, so they extend a vector past their last item.
    second_weights, products = np.zeros(k + LANES), np.zeros(n_direct * k + LANES)
    for point in range(len(points)):
        _list_neighbors(nearest[point], own[point], is_listed, ids)
        for i, row in enumerate(ids):
            if len(table):
                squares[i] = table[own[point], row]
            else:
                squares[i] = squared_distance(points, point, rows, row)
        # Lengths are in units of the second nearest distance, so nothing overflows.
        unit = np.sqrt(squares[min(1, k - 1)])
        for i in range(k):
            weights[i] = unit / np.sqrt(squares[i]) if weighted else 1.0
        if len(table) and n_direct == k:
            _table_products(table, ids, squares, unit, products)
        else:
            for i, row in enumerate(ids):
                factor = unit / squares[i]
                for column in range(rows.shape[1]):
                    offset = np.float64(rows[row, column]) - points[point, column]
                    units[i, column] = offset * factor
            np.dot(units[:n_direct], units.T, products[: n_direct * k].reshape(-1, k))

        spread, done = (0.0, 0.0, 0.0), np.int64(0)
        for place, size in enumerate(sizes):
            n_first = min(n_direct, size)
            added = _listed_pairs(
                products, weights, second_weights, n_first, done, size
            )
            spread, done = _merge(spread, added), size
            if n_direct < size:
                far = slice(n_direct, size)
                mean = np.dot(weights[far], units[far]) / weights[far].sum()
                if len(table):
                    added = _table_pairs(
                        table, ids[far], squares[far], weights[far], unit, mean
                    )
                else:
                    added = _moment_pairs(units[far], weights[far], mean)
                spread = _merge(spread, added)
            variance = spread[2] / spread[0]
            if not variance > _LEAST_VARIANCE:
                variance = _LEAST_VARIANCE
            scores[point, place] = 4 * np.log(unit) - np.log(min(variance, 1e300))


@inlined
def _list_neighbors(nearest: Array, own: int, is_listed: Array, ids: Array) -> None:
    n_listed = min(len(nearest), len(ids))
    for i in range(n_listed):
        ids[i] = nearest[i]
        if len(is_listed):
            is_listed[nearest[i]] = True
    for row in range(len(is_listed)):
        if not is_listed[row] and row != own:
            ids[n_listed] = row
            n_listed += 1
        is_listed[row] = False


@inlined
def _about(weight: float, centre: float, first: float, second: float) -> Spread:
    """From the weighted sums of the deviations from a centre, and of their squares."""
    return weight, centre + first / weight, second - first * first / weight


@inlined
def _merge(a: Spread, b: Spread) -> Spread:
    if not b[0] > 0:
        return a
    weight, deviation = a[0] + b[0], b[1] - a[1]
    between = deviation * deviation * (a[0] / weight) * b[0]
    return weight, a[1] + deviation * (b[0] / weight), a[2] + b[2] + between


@inlined
def _listed_pairs(
    products: Array,
    weights: Array,
    second_weights: Array,
    n_first: int,
    start: int,
    stop: int,
) -> Spread:
    """Over the pairs i < j, with i < n_first and j from start to stop."""
    for j in range(start, stop + LANES):
        second_weights[j] = weights[j] if j < stop else 0.0
    spread = 0.0, 0.0, 0.0
    for _ in range(2):  # The first pass finds the mean.
        total = first = second = splat(0)
        for i in range(n_first):
            for j in range(max(i + 1, start), stop, LANES):
                weight = multiply(splat(weights[i]), load(second_weights, j))
                deviation = subtract(
                    load(products, i * len(weights) + j), splat(spread[1])
                )
                total = add(total, weight)
                first = add_product(first, weight, deviation)
                second = add_product(second, multiply(weight, deviation), deviation)
        spread = _about(lane_sum(total), spread[1], lane_sum(first), lane_sum(second))
    return spread


@inlined
def _moment_pairs(units: Array, weights: Array, mean: Array) -> Spread:
    """With u = mean + e and a = <mean, e>, a pair gives |mean|^2 + a_i + a_j + <e_i, e_j>.

    The weighted e sum to zero, so over all i and j only the squares of these terms
    remain. The terms with i = j are then taken out. This overwrites ``units``.
    """
    for i in range(len(units)):
        root = np.sqrt(weights[i])
        for column in range(len(mean)):
            units[i, column] = root * (units[i, column] - mean[column])
    along, moments = np.dot(units, mean), np.dot(units.T, units).ravel()
    zero, total = np.zeros((1, len(mean))), weights.sum()
    first, second = 0.0, 2 * total * np.dot(along, along) + np.dot(moments, moments)
    for i in range(len(units)):
        same = 2 * np.sqrt(weights[i]) * along[i] + squared_distance(units, i, zero, 0)
        first -= weights[i] * same
        second -= same * same
    weight = total * total - np.dot(weights, weights)
    return _about(weight / 2, np.dot(mean, mean), first / 2, second / 2)


@inlined
def _table_products(
    table: Array, ids: Array, squares: Array, unit: float, products: Array
) -> None:
    for i, a in enumerate(ids):
        for j in range(i + 1, len(ids)):
            twice = squares[i] + squares[j] - table[a, ids[j]]
            products[i * len(ids) + j] = (
                twice * (unit / squares[i]) * (unit / squares[j]) / 2
            )


@inlined
def _table_pairs(
    table: Array, ids: Array, squares: Array, weights: Array, unit: float, mean: Array
) -> Spread:
    width = table.shape[1]
    by_row = np.zeros((3, width + LANES))
    square_of, inverse_of, weight_of = by_row[0], by_row[1], by_row[2]
    for i, row in enumerate(ids):
        square_of[row], inverse_of[row] = squares[i], unit / squares[i]
        weight_of[row] = weights[i]
    centre = np.dot(mean, mean)
    total = first = second = splat(0)
    for i in ids:
        for j in range(i + 1, len(table), LANES):
            twice = subtract(
                add(splat(square_of[i]), load(square_of, j)), load(table, i * width + j)
            )
            factor = multiply(splat(inverse_of[i] / 2), load(inverse_of, j))
            deviation = add_product(splat(-centre), twice, factor)
            weight = multiply(splat(weight_of[i]), load(weight_of, j))
            total = add(total, weight)
            first = add_product(first, weight, deviation)
            second = add_product(second, multiply(weight, deviation), deviation)
    return _about(lane_sum(total), centre, lane_sum(first), lane_sum(second))
