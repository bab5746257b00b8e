"""The subspace outlier degree's formula: reference sets, subspaces and deviations."""

from typing import NamedTuple

import numpy as np

from skoutlier._neighbors import insert_by_value, squared_distance
from skoutlier._parallel import inlined, kernel, map_chunks
from skoutlier._types import TIE, Array


class SharedNeighbors(NamedTuple):
    """What the degree of any point needs to know about the training locations."""

    k: int
    n_reference: int
    alpha: float
    #: ``listers[starts[i]:starts[i + 1]]`` have location i among their k nearest.
    starts: Array
    listers: Array
    #: Whether a column varies over the training rows.
    varies: Array


class Degrees(NamedTuple):
    scores: Array
    subspaces: Array
    #: The squared deviation in each column of the subspace; no rows unless asked for.
    deviations: Array


def fit_shared(
    rows: Array, nearest: Array, k: int, n_reference: int, alpha: float
) -> SharedNeighbors:
    """Reverse the first k columns of the table of each location's nearest others."""
    starts = np.zeros(len(rows) + 2, np.int64)
    listers = np.empty(len(rows) * min(k, nearest.shape[1]), np.int32)
    _reverse(nearest, k, starts, listers)
    varies = (rows != rows[0]).any(axis=0)
    return SharedNeighbors(
        k, int(n_reference), float(alpha), starts[:-1], listers, varies
    )


def degrees(
    model: SharedNeighbors,
    rows: Array,
    points: Array,
    own: Array,
    nearest: Array,
    n_jobs: int | None,
    *,
    explain: bool = False,
) -> Degrees:
    """Score points. ``nearest`` lists for each its nearest locations other than ``own``."""
    n_points, n_columns = points.shape
    out = Degrees(
        np.zeros(n_points),
        np.zeros(points.shape, bool),
        np.zeros((n_points * explain, n_columns)),
    )
    map_chunks(
        lambda a, b: _score(
            model,
            rows,
            points[a:b],
            own[a:b],
            nearest[a:b],
            Degrees(*(x[a:b] for x in out)),
        ),
        n_points,
        3e6 / (500 + 3 * model.k**2 + model.n_reference * n_columns),
        n_jobs,
    )
    return out


@kernel
def _reverse(nearest: Array, k: int, starts: Array, listers: Array) -> None:
    k = min(k, nearest.shape[1])
    for lister in range(len(nearest)):
        for place in range(k):
            starts[nearest[lister, place] + 2] += 1
    for i in range(2, len(starts)):
        starts[i] += starts[i - 1]
    for lister in range(len(nearest)):
        for place in range(k):
            listed = nearest[lister, place] + 1
            listers[starts[listed]] = lister
            starts[listed] += 1


@kernel
def _score(
    model: SharedNeighbors,
    rows: Array,
    points: Array,
    own: Array,
    nearest: Array,
    out: Degrees,
) -> None:
    shared, similar = np.zeros(len(rows), np.int32), np.empty(len(rows) + 1, np.int32)
    at_level = np.empty(model.k + 1, np.int64)
    references = np.empty(min(model.n_reference, len(rows)), np.int32)
    distances = np.empty(len(references))
    means, variances = np.empty(rows.shape[1]), np.empty(rows.shape[1])
    for point in range(len(points)):
        n_similar = _count_shared(model, nearest, point, shared, similar)

        # Find the least similarity that a reference has.
        at_level[:] = 0
        for i in range(n_similar):
            at_level[shared[similar[i]]] += similar[i] != own[point]
        level, n_above = model.k, 0
        while level > 0 and n_above + at_level[level] < len(references):
            n_above += at_level[level]
            level -= 1

        # All above it are references; of those at it, the nearest fill the places left.
        n_taken, n_tied = 0, 0
        tied, tied_distances = references[n_above:], distances[n_above:]
        for i in range(n_similar + (nearest.shape[1] if level == 0 else 0)):
            other = similar[i] if i < n_similar else nearest[point, i - n_similar]
            if shared[other] < level or other == own[point]:
                continue
            if shared[other] == level:
                distance = np.sqrt(squared_distance(points, point, rows, other))
                insert_by_value(rows, tied, tied_distances, n_tied, other, distance)
                n_tied = min(n_tied + 1, len(tied))
            elif i < n_similar:
                references[n_taken] = other
                n_taken += 1
        for i in range(n_similar):
            shared[similar[i]] = 0

        if n_above + n_tied:
            _moments(rows, references[: n_above + n_tied], means, variances)
            _deviate(model, rows, references[0], points, point, means, variances, out)


@inlined
def _count_shared(
    model: SharedNeighbors, nearest: Array, point: int, shared: Array, similar: Array
) -> int:
    """Count the neighbours shared with each location, and list those that share any."""
    n_similar = np.uint64(
        0
    )  # Unsigned positions spare numba's check for negative ones.
    for place in range(min(model.k, nearest.shape[1])):
        listed = nearest[point, place]
        for at in range(
            np.uint64(model.starts[listed]), np.uint64(model.starts[listed + 1])
        ):
            other = np.uint32(model.listers[at])
            similar[n_similar] = other
            n_similar += np.uint64(shared[other] == 0)
            shared[other] += 1
    return np.int64(n_similar)


@inlined
def _moments(rows: Array, references: Array, means: Array, variances: Array) -> None:
    """The means are relative to the first reference, so a huge offset costs no digits."""
    first, share = references[0], 1 / len(references)
    means[:] = 0
    variances[:] = 0
    for row in references[1:]:
        for column in range(len(means)):
            offset = np.float64(rows[row, column]) - rows[first, column]
            means[column] += offset
            variances[column] += offset * offset
    for column in range(len(means)):
        means[column] *= share
        variances[column] = variances[column] * share - means[column] ** 2


@inlined
def _deviate(
    model: SharedNeighbors,
    rows: Array,
    first: int,
    points: Array,
    point: int,
    means: Array,
    variances: Array,
    out: Degrees,
) -> None:
    n_columns, subspaces = len(means), out.subspaces
    n_usable, total = 0, 0.0
    for column in range(n_columns):
        usable = model.varies[column] | (points[point, column] != rows[first, column])
        subspaces[point, column] = usable
        n_usable += usable
        total += variances[column]
    limit = model.alpha * total / n_usable * (1 - TIE)
    n_narrow = 0
    for column in range(n_columns):
        n_narrow += subspaces[point, column] & (variances[column] < limit)

    size, squares = 0, 0.0
    for column in range(n_columns):
        inside = subspaces[point, column] & (
            (variances[column] < limit) | (n_narrow == 0)
        )
        offset = np.float64(points[point, column]) - rows[first, column] - means[column]
        subspaces[point, column] = inside
        size += inside
        squares += inside * offset * offset
        if len(out.deviations):
            out.deviations[point, column] = inside * offset * offset
    out.scores[point] = np.sqrt(squares) / max(size, 1)
