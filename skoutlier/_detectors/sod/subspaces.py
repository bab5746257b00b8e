"""The subspace outlier degree's formula: reference sets, subspaces and deviations."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.magnitude import differ, middle_spans, varying_columns
from skoutlier._core.types import TIE, Array
from skoutlier._detectors.k_distances import BLATANT
from skoutlier._neighbors import insert_by_value, spread_sample, squared_distance
from skoutlier._numba.compiling import inlined, kernel, read_only
from skoutlier._numba.threads import map_chunks

# A column counts as flat if its spread is below this share of the other columns'.
_NEGLIGIBLE = 1e-10


class SharedNeighbors(NamedTuple):
    """What the degree of any point needs to know about the unique training rows."""

    #: The rising lengths of the neighbour lists. Each is a stage, which adds its new
    #: shared neighbours to the counts of the one before.
    ks: Array
    n_reference: int
    alpha: float
    #: With at = i * len(ks) + stage, ``reverse[starts[at]:starts[at + 1]]`` are the
    #: reverse neighbours of row i: the rows whose lists take it in at that stage.
    starts: Array
    reverse: Array
    #: Whether a column varies over the training rows.
    varies: Array
    #: Whether nearly all of them agree in it, as in a rare flag.
    is_flat: Array


class Degrees(NamedTuple):
    #: For each point and stage. The others are for the last stage.
    scores: Array
    subspaces: Array
    #: The squared deviation in each column of the subspace; no rows unless asked for.
    deviations: Array


def fit_shared(
    rows: Array, nearest: Array, ks: list[int], n_reference: int, alpha: float
) -> SharedNeighbors:
    """Reverse the table of each row's nearest others."""
    stages = np.searchsorted(ks, np.arange(min(ks[-1], nearest.shape[1])), side="right")
    starts = np.zeros(len(rows) * len(ks) + 2, np.int64)
    reverse = np.empty(len(rows) * len(stages), np.int32)
    for count_only in (True, False):
        for first in range(0, len(rows), 100_000):  # In pieces, for Ctrl-C.
            some = nearest[first : first + 100_000]
            _reverse(some, first, stages, len(ks), count_only, starts, reverse)
        if count_only:
            starts.cumsum(out=starts)
    columns = varying_columns(read_only(rows)), _flat_columns(rows)
    return SharedNeighbors(
        np.array(ks), int(n_reference), float(alpha), starts[:-1], reverse, *columns
    )


def _flat_columns(rows: Array) -> Array:
    """Mark the columns in which a sample agrees, but for its tenth at each end."""
    sample = rows[spread_sample(len(rows), 40)]
    spans = middle_spans(sample, len(sample) // 20 * 2)
    return spans <= _NEGLIGIBLE * spans.max()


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
    """Score points. ``nearest`` lists for each its nearest rows other than ``own``."""
    n_points, n_columns = points.shape
    out = Degrees(
        np.zeros((n_points, len(model.ks))),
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
        3e6 / (500 + 3 * model.ks[-1] ** 2 + model.n_reference * n_columns),
        n_jobs,
    )
    return out


@kernel
def _reverse(
    nearest: Array,
    first: int,
    stages: Array,
    n_stages: int,
    count_only: bool,
    starts: Array,
    reverse: Array,
) -> None:
    """A counting sort.

    A list's count is stored at ``starts[list + 2]``. After the cumulative sum,
    ``starts[list + 1]`` is its start, and filling it in advances that to its end.
    """
    for i in range(len(nearest)):
        for place, stage in enumerate(stages):
            at = nearest[i, place] * n_stages + stage + 1 + count_only
            if not count_only:
                reverse[starts[at]] = first + i
            starts[at] += 1


@kernel
def _score(
    model: SharedNeighbors,
    rows: Array,
    points: Array,
    own: Array,
    nearest: Array,
    out: Degrees,
) -> None:
    shared, similar = np.zeros(len(rows), np.int32), np.empty(len(rows) + 1, np.uint32)
    contenders, at_level = np.empty_like(similar), np.empty(model.ks[-1] + 1, np.int64)
    references = np.empty(min(model.n_reference, len(rows)), np.int32)
    distances = np.empty(len(references))
    means, variances = np.empty(rows.shape[1]), np.empty(rows.shape[1])
    for point in range(len(points)):
        n_similar = level = np.int64(0)
        for stage in range(len(model.ks)):
            n_similar = _count_shared(
                model, stage, nearest[point], shared, similar, n_similar
            )
            # Counts only grow, so the last stage's level rules out most rows.
            n_contenders = 0
            for other in similar[:n_similar]:
                contenders[n_contenders] = other
                n_contenders += (shared[other] >= level) & (other != own[point])
            level, n_above = _find_level(
                shared, contenders[:n_contenders], at_level, len(references)
            )

            # All above the level are references, and then the nearest of those at it.
            n_taken = n_tied = 0
            tied, tied_distances = references[n_above:], distances[n_above:]
            for i in range(n_contenders + (nearest.shape[1] if level == 0 else 0)):
                other = (
                    np.int32(contenders[i])
                    if i < n_contenders
                    else nearest[point, i - n_contenders]
                )
                if shared[other] == level:
                    distance = np.sqrt(squared_distance(points, point, rows, other))
                    insert_by_value(rows, tied, tied_distances, n_tied, other, distance)
                    n_tied = min(n_tied + 1, len(tied))
                elif shared[other] > level and i < n_contenders:
                    references[n_taken] = other
                    n_taken += 1
            if n_above + n_tied:
                _moments(rows, references[: n_above + n_tied], means, variances)
                out.scores[point, stage] = _deviate(
                    model, rows, references[0], points, point, means, variances, out
                )
        for other in similar[:n_similar]:
            shared[other] = 0


@inlined
def _count_shared(
    model: SharedNeighbors,
    stage: int,
    nearest: Array,
    shared: Array,
    similar: Array,
    n_before: int,
) -> int:
    """Count a stage's shared neighbours, and list each row at its first one."""
    n_similar = np.uint64(n_before)  # Unsigned, to spare the checks for negative ones.
    n_old = model.ks[stage - 1] if stage else 0
    for place in range(min(model.ks[stage], len(nearest))):
        first = nearest[place] * len(model.ks)
        start = model.starts[first + stage if place < n_old else first]
        for at in range(np.uint64(start), np.uint64(model.starts[first + stage + 1])):
            other = np.uint32(model.reverse[at])
            similar[n_similar] = other
            n_similar += np.uint64(shared[other] == 0)
            shared[other] += 1
    return np.int64(n_similar)  # type: ignore[return-value]


@inlined
def _find_level(
    shared: Array, contenders: Array, at_level: Array, n_wanted: int
) -> tuple[int, int]:
    """Return the fewest shared neighbours of any reference, and how many have more."""
    at_level[:] = 0
    for other in contenders:
        at_level[shared[other]] += 1
    level, n_above = len(at_level) - 1, 0
    while level > 0 and n_above + at_level[level] < n_wanted:
        n_above += at_level[level]
        level -= 1
    return level, n_above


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
) -> float:
    """Write the point's subspace, and return its degree. This overwrites ``means``."""
    n_columns, usable, total = len(means), out.subspaces[point], 0.0
    for column in range(n_columns):
        value = points[point, column]
        usable[column] = model.varies[column] | differ(value, rows[first, column])
        means[column] = np.float64(value) - rows[first, column] - means[column]
        total += variances[column]
    offsets, negligible = means, _NEGLIGIBLE**2 * total
    for _ in range(2):
        limit = model.alpha * total / usable.sum() * (1 - TIE)
        n_narrow = n_flat = 0
        for column in range(n_columns):
            is_narrow = usable[column] & (variances[column] < limit)
            is_zero = variances[column] + offsets[column] ** 2 <= negligible
            n_narrow += is_narrow
            n_flat += is_narrow & is_zero & model.is_flat[column]
        if not 0 < n_flat == n_narrow < usable.sum():
            break
        # A subspace of flat columns alone would score zero, so choose again without.
        for column in range(n_columns):
            usable[column] &= variances[column] >= limit

    size, squares = 0, 0.0
    for column in range(n_columns):
        offset, variance = offsets[column], variances[column]
        # A blatant value counts even where the references vary much.
        is_blatant = offset * offset > (2 * BLATANT) ** 2 * variance
        inside = usable[column] & ((variance < limit) | (n_narrow == 0) | is_blatant)
        usable[column] = inside
        size += inside
        squares += inside * offset * offset
        if len(out.deviations):
            out.deviations[point, column] = inside * offset * offset
    return np.sqrt(squares) / max(size, 1)
