"""Fitting the predictors of one column: a forest, groups of rows, and formulas."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.conditional.dependence import Dependence
from skoutlier._detectors.conditional.groups import Groups, join_groups, summarise
from skoutlier._detectors.conditional.margins import MISSING, N_BINS
from skoutlier._detectors.conditional.trees import grow_tree

#: A row is judged by this many trees, one of each pair.
N_PAIRS = 4


class Training(NamedTuple):
    """The training rows in random order, with a row of each array for each column."""

    values: Array
    #: NaN also where a value is wrong on its own, so that nothing is learnt from it.
    targets: Array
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
    groups: Groups
    prior: float


def grow_forest(
    table: Training,
    column: int,
    dependence: Dependence,
    n_rows: int,
    rng: np.random.Generator,
) -> list[Forest]:
    """Return a forest with about ``n_rows`` rows to a tree, or none if nothing predicts."""
    if dependence.strengths.max() < 4 * dependence.noise:
        return []
    weights = np.sqrt(dependence.strengths.clip(0) + 0.02)
    predictors = np.repeat(dependence.columns, np.rint(20 * weights).astype(int))
    targets, has_classes = table.targets[column], bool(table.is_label[column])
    known = np.flatnonzero(~np.isnan(targets[: 4 * N_PAIRS * n_rows])).astype(np.uint32)
    trees, leaf_groups = [], []
    for pair in range(N_PAIRS):
        some = np.roll(known, -2 * n_rows * pair)[: 2 * n_rows]
        some = some[targets[some].argsort()]
        bits = table.halves[some] & np.uint64(1 << pair) > 0
        for rows in some[bits], some[~bits]:
            seed = rng.integers(2**63, dtype=np.uint64)
            nodes, leaves, starts, depth = grow_tree(
                table.bins, table.is_label, targets, has_classes, rows, predictors, seed
            )
            trees.append(Tree(nodes.copy(), leaves, depth))
            leaf_groups.append(
                Groups(
                    *summarise(rows, starts, targets, table.values[column], has_classes)
                )
            )
    groups = join_groups(leaf_groups)
    return [
        Forest(column, trees, groups, 0.3 if has_classes else _mean_distance(groups))
    ]


def group_by_keys(
    table: Training, column: int, dependence: Dependence
) -> list[Grouping]:
    """Group a column by the keys that say most about it. All rows count here."""
    strengths, has_classes = dependence.tied_strengths, bool(table.is_label[column])
    merits = strengths * np.minimum(1, 4 * dependence.tied_shares)
    chosen = [k for k in np.argsort(-merits)[:1] if merits[k] > 0.25]
    if has_classes:
        chosen += [
            k
            for k, key in enumerate(dependence.columns)
            if k not in chosen
            and table.is_label[key]
            and _has_holes(table.bins[[column, key]])
        ][:4]
    if not chosen:
        return []
    targets, groupings = table.targets[column], []
    by_target = targets.argsort()[: np.count_nonzero(~np.isnan(targets))].astype(
        np.uint32
    )
    for k in chosen:
        keys = table.values[dependence.columns[k], by_target]
        rows, keys = by_target[np.isfinite(keys)], keys[np.isfinite(keys)]
        key_values, codes, sizes = np.unique(
            keys, return_inverse=True, return_counts=True
        )
        rows = rows[codes.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")]
        starts = np.append(0, sizes.cumsum())
        groups = Groups(
            *summarise(rows, starts, targets, table.values[column], has_classes)
        )
        # The purer the groups, the less the labels' overall shares count.
        prior = (
            np.clip(1 / max(strengths[k], 0.01) - 1, 0.01, 2)
            if has_classes
            else _mean_distance(groups)
        )
        groupings.append(
            Grouping(column, dependence.columns[k], key_values, groups, prior)
        )
    return groupings


def _mean_distance(groups: Groups) -> float:
    """Return how far a number usually lies from the median of its group.

    Small and distinctive groups count for more, as they are the ones that need a prior.
    """
    sizes, centers, totals = (
        groups.groups[name] for name in ("size", "center", "total")
    )
    n_free = np.maximum(sizes - 1.0, 0)
    weights = np.sqrt(n_free) * (
        abs(centers - centers @ sizes / max(sizes.sum(), 1)) + 0.01
    )
    return (
        weights @ (totals / np.maximum(n_free, 1)) / weights.sum()
        if n_free.any()
        else 1.0
    )


def _has_holes(bins: Array) -> bool:
    """Whether two labels are together far less often than their shares suggest."""
    pairs = np.bincount(bins[0].astype(np.intp) * N_BINS + bins[1], minlength=N_BINS**2)
    pairs = pairs.reshape(N_BINS, N_BINS)[:MISSING, :MISSING]
    by_chance = np.outer(pairs.sum(axis=1), pairs.sum(axis=0)) / max(pairs.sum(), 1)
    return bool((by_chance > 20 * (pairs + 1)).any())
