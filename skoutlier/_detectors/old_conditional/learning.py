"""Fitting the predictors that compare one column with groups: a forest, and groupings."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.old_conditional.dependence import Dependence
from skoutlier._detectors.old_conditional.groups import Groups, join_groups, summarise
from skoutlier._detectors.old_conditional.margins import MISSING, N_BINS
from skoutlier._detectors.old_conditional.trees import grow_tree

#: A row is judged by this many trees, one of each pair.
N_PAIRS = 4
#: A label is a regular minority in a column if this many of its rows, and at least half
#: of them, lie far out there.
_MINORITY = 5
#: A forest needs a predictor whose strength is this many standard errors.
_LEAST_EVIDENCE = 4
#: The prior of a leaf of labels: see ``Comparison``.
_LEAF_PRIOR = 0.3
#: A key needs this strength, and counts for less if under this share of its rows tie.
_LEAST_KEY_STRENGTH, _ENOUGH_TIES = 0.25, 0.25
#: A column is grouped by its best key, and by at most this many more.
_MORE_KEYS = 4
#: Two labels exclude each other if chance would pair them this many times as often.
_EXCLUSION = 20


class Training(NamedTuple):
    """The training rows in random order, with a row of each array for each column."""

    values: Array
    targets: Array
    #: The targets, with NaN for the numbers that are wrong on their own.
    plausible: Array
    #: Marks the numbers that lie far out in their column.
    is_far: Array
    bins: Array
    is_label: Array
    #: For each row, a bit for each pair of trees, which names the one that leaves it out.
    halves: Array


class Tree(NamedTuple):
    """One tree, whose nodes and leaves are numbered from 0."""

    nodes: Array
    leaves: Array
    depth: int


class Forest(NamedTuple):
    """A column's trees, and what their leaves hold."""

    column: int
    trees: list[Tree]
    groups: Groups
    prior: float


class Grouping(NamedTuple):
    """A column's values, grouped by those of a key column."""

    column: int
    key: int
    key_values: Array
    #: Marks the groups that are regular minorities.
    is_minority: Array
    groups: Groups
    prior: float


def grow_forest(
    table: Training,
    j: int,
    dependence: Dependence,
    n_rows: int,
    seed: list[int],
) -> list[Forest]:
    """Return a forest with about ``n_rows`` rows to a tree, or none if nothing predicts."""
    if dependence.strengths.max() < _LEAST_EVIDENCE * dependence.noise:
        return []
    rng = np.random.default_rng(seed)
    # Splits draw from this list, in which a column has 3 to 20 entries by its strength.
    weights = np.sqrt(dependence.strengths.clip(0) + 0.02)
    predictors = np.repeat(dependence.columns, np.rint(20 * weights).astype(int))
    targets, has_classes = table.plausible[j], bool(table.is_label[j])
    known = np.flatnonzero(~np.isnan(targets[: 4 * N_PAIRS * n_rows])).astype(np.uint32)
    trees, parts = [], []
    for pair in range(N_PAIRS):
        some = np.roll(known, -2 * n_rows * pair)[: 2 * n_rows]
        some = some[targets[some].argsort()]
        bits = table.halves[some] & np.uint64(1 << pair) > 0
        for rows in some[bits], some[~bits]:
            state = rng.integers(2**63, dtype=np.uint64)
            nodes, leaves, starts, depth = grow_tree(
                table.bins,
                table.is_label,
                targets,
                has_classes,
                rows,
                predictors,
                state,
            )
            trees.append(Tree(nodes.copy(), leaves, depth))
            parts.append(_summarise(table, j, rows, starts))
    groups = join_groups(parts)
    prior = _LEAF_PRIOR if has_classes else _mean_distance(groups)
    return [Forest(j, trees, groups, prior)]


def group_by_keys(table: Training, j: int, dependence: Dependence) -> list[Grouping]:
    """Group column ``j`` by the key that says most about it. All rows count here.

    Other labels are keys too if they rule out one of its labels, or explain a minority.
    """
    coverage = np.minimum(1, dependence.tied_shares / _ENOUGH_TIES)
    merits = dependence.tied_strengths * coverage
    best = [int(merits.argmax())] if merits.max() > _LEAST_KEY_STRENGTH else []
    is_telling = _has_exclusion if table.is_label[j] else _has_minority
    labels = np.flatnonzero(table.is_label[dependence.columns]).tolist()
    more = (
        k
        for k in labels
        if k not in best and is_telling(table, j, dependence.columns[k])
    )
    return [
        _group_by(table, j, dependence.columns[k], dependence.tied_strengths[k])
        for k in [*best, *islice(more, _MORE_KEYS)]
    ]


def _group_by(table: Training, j: int, key: int, strength: float) -> Grouping:
    rows = np.flatnonzero(np.isfinite(table.values[key]) & ~np.isnan(table.targets[j]))
    rows = rows[table.targets[j, rows].argsort()].astype(np.uint32)
    key_values, codes, sizes = np.unique(
        table.values[key, rows], return_inverse=True, return_counts=True
    )
    is_minority = table.is_label[key] & _are_minorities(codes, table.is_far[j, rows])
    order = codes.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")
    groups = _summarise(table, j, rows[order], np.append(0, sizes.cumsum()))
    if table.is_label[j]:  # The purer the groups, the less the overall shares count.
        prior = float(np.clip(1 / max(strength, 0.01) - 1, 0.01, 2))
    else:
        prior = _mean_distance(groups)
    return Grouping(j, key, key_values, is_minority, groups, prior)


def _summarise(table: Training, j: int, rows: Array, starts: Array) -> Groups:
    has_classes = bool(table.is_label[j])
    return Groups(
        *summarise(rows, starts, table.targets[j], table.values[j], has_classes)
    )


def _mean_distance(groups: Groups) -> float:
    """Return how far a number usually lies from the median of its group.

    Small and distinctive groups count for more, as they are the ones that need a prior.
    """
    sizes, centers = groups.groups["size"], groups.groups["center"]
    n_free = np.maximum(sizes - 1.0, 0)
    if not n_free.any():
        return 1.0
    distinctness = np.minimum(abs(centers - np.median(np.repeat(centers, sizes))), 2)
    weights = np.sqrt(n_free) * (distinctness + 0.01)
    return np.average(groups.groups["total"] / np.maximum(n_free, 1), weights=weights)


def _are_minorities(codes: Array, is_far: Array) -> Array:
    """Mark the groups whose rows mostly lie far out. ``codes`` has each row's group."""
    return np.bincount(codes, is_far) >= np.maximum(_MINORITY, np.bincount(codes) / 2)


def _has_minority(table: Training, j: int, key: int) -> bool:
    """Whether some label of ``key`` is a regular minority in column ``j``."""
    if np.count_nonzero(table.is_far[j]) < _MINORITY:
        return False
    is_known = ~np.isnan(table.targets[key])
    codes = table.targets[key, is_known].astype(np.intp)
    return bool(_are_minorities(codes, table.is_far[j, is_known]).any())


def _has_exclusion(table: Training, j: int, key: int) -> bool:
    """Whether two labels are together far less often than their shares suggest."""
    pairs = np.bincount(
        table.bins[j].astype(np.intp) * N_BINS + table.bins[key], None, N_BINS**2
    )
    pairs = pairs.reshape(N_BINS, N_BINS)[:MISSING, :MISSING]
    by_chance = np.outer(pairs.sum(axis=1), pairs.sum(axis=0)) / max(pairs.sum(), 1)
    return bool((by_chance > _EXCLUSION * (pairs + 1)).any())
