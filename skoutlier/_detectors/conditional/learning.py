"""Fitting the predictors of one column: a forest, groups of rows, and formulas."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.conditional.dependence import Dependence
from skoutlier._detectors.conditional.groups import Groups, summarise
from skoutlier._detectors.conditional.margins import MISSING, N_BINS
from skoutlier._detectors.conditional.trees import grow_tree
from skoutlier._detectors.conditional.tune import P


class Training(NamedTuple):
    """The training rows in random order, with a row of each array for each column."""

    values: Array
    #: NaN also where a value is wrong on its own, so that nothing is learnt from it.
    targets: Array
    bins: Array
    is_label: Array
    #: For each training row, a bit for each pair of trees: the tree that leaves it out.
    halves: Array


class Tree(NamedTuple):
    """One tree, numbered from 0."""

    nodes: Array
    leaves: Array
    depth: int
    groups: Groups


class Grouping(NamedTuple):
    """A column's values, grouped by those of a key column."""

    column: int
    key: int
    key_values: Array
    groups: Groups
    prior: float


def grow_forest(
    table: Training, column: int, dependence: Dependence, n_rows: int, rng: np.random.Generator
) -> list[Tree]:
    """Grow pairs of trees, each on at most ``n_rows`` rows; none if nothing predicts."""
    if dependence.strengths.max() < 4 * dependence.noise:
        return []
    weights = np.sqrt(dependence.strengths.clip(0) + 0.02)
    predictors = np.repeat(dependence.columns, np.rint(20 * weights).astype(int))
    targets, has_classes = table.targets[column], bool(table.is_label[column])
    known = np.flatnonzero(~np.isnan(targets)).astype(np.uint32)
    trees = []
    for pair in range(P.pairs):
        if pair == 0 or len(known) > 3 * n_rows:
            some = known.take(np.arange(2 * n_rows) + pair * 2 * n_rows, mode="wrap") if len(known) > 3 * n_rows else known
            some = some[targets[some].argsort()]
            halves = table.halves[some]
        bits = halves & np.uint64(1 << pair) > 0
        for rows in some[bits], some[~bits]:
            seed = rng.integers(2**63, dtype=np.uint64)
            nodes, leaves, starts, depth = grow_tree(
                table.bins, table.is_label, targets, has_classes, rows, predictors, seed,
                P.leaf, P.tries, P.sig, P.depth,
            )
            groups = summarise(rows, starts, targets, table.values[column], has_classes)
            trees.append(Tree(nodes, leaves, depth, Groups(*groups)))
    return trees


def group_by_keys(table: Training, column: int, dependence: Dependence) -> list[Grouping]:
    """Group a column by the keys that say most about it. All rows count here."""
    strengths, has_classes = dependence.tied_strengths, bool(table.is_label[column])
    merits = strengths * np.minimum(1, 4 * dependence.tied_shares)
    chosen = [k for k in np.argsort(-merits)[:2] if merits[k] > 0.25]
    if has_classes:
        chosen += [
            k
            for k, key in enumerate(dependence.columns)
            if k not in chosen and table.is_label[key] and _has_holes(table.bins[[column, key]])
        ][:4]
    if not chosen:
        return []
    targets, groupings = table.targets[column], []
    by_target = targets.argsort()[: np.count_nonzero(~np.isnan(targets))].astype(np.uint32)
    for k in chosen:
        keys = table.values[dependence.columns[k], by_target]
        rows, keys = by_target[np.isfinite(keys)], keys[np.isfinite(keys)]
        key_values, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        rows = rows[codes.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")]
        starts = np.append(0, sizes.cumsum())
        groups = Groups(*summarise(rows, starts, targets, table.values[column], has_classes))
        # The purer the groups, the less the labels' overall shares count.
        prior = np.clip(1 / max(strengths[k], 0.01) - 1, 0.01, 2) if has_classes else mean_distance(groups)
        groupings.append(Grouping(column, dependence.columns[k], key_values, groups, prior))
    return groupings


def mean_distance(groups: Groups) -> float:
    """Return how far a number usually lies from the median of its group."""
    n_free = groups.groups["size"].sum() - len(groups.groups)
    return groups.groups["total"].sum() / max(n_free, 1)


def _has_holes(bins: Array) -> bool:
    """Whether two labels are together far less often than their shares suggest."""
    pairs = np.bincount(bins[0].astype(np.intp) * N_BINS + bins[1], minlength=N_BINS**2)
    pairs = pairs.reshape(N_BINS, N_BINS)[:MISSING, :MISSING]
    by_chance = np.outer(pairs.sum(axis=1), pairs.sum(axis=0)) / max(pairs.sum(), 1)
    return bool((by_chance > 20 * (pairs + 1)).any())
