"""All the predictors of a table, and the surprise that they give each value."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.types import Array
from skoutlier._detectors.conditional.dependence import screen
from skoutlier._detectors.conditional.formulas import (
    FORMULA,
    find_formulas,
    judge_formulas,
    standardise,
)
from skoutlier._detectors.conditional.groups import (
    Keys,
    find_groups,
    join_groups,
    judge_groups,
)
from skoutlier._detectors.conditional.learning import (
    Grouping,
    Training,
    Tree,
    group_by_keys,
    grow_forest,
    mean_distance,
)
from skoutlier._detectors.conditional.margins import CERTAIN, fit_margins, judge_margins
from skoutlier._detectors.conditional.tails import fit_tail
from skoutlier._detectors.conditional.trees import NODE, Forests, find_leaves, hash_rows
from skoutlier._detectors.conditional.tune import P
from skoutlier._numba.compiling import kernel, read_only
from skoutlier._numba.threads import map_chunks, map_threads
from skoutlier._tables.encoding import Feature


class Verdicts(NamedTuple):
    """What the model makes of some rows. Each array has an entry for each in its rows."""

    #: For each column, the surprise of the value on its own.
    alone: Array
    #: For each predictor, the value's deviation and the value expected.
    deviations: Array
    expected: Array


class Model:
    """Forests, groupings and formulas, fitted to the rows of an encoded table.

    These predictors are numbered in that order, and ``columns`` says which column each
    predicts. The same rows, label counts and seed always give the same model.
    """

    def __init__(self, rows: Array, features: list[Feature], counts: list[Array], seed: int, n_jobs: int | None) -> None:
        rng = np.random.default_rng(seed)
        self.counts, self.margins = counts, fit_margins(rows, features, counts)
        self.is_label = self.margins.columns["n_labels"] > 0
        self._is_closed = np.array([not feature.is_open for feature in features])
        n_empty = np.count_nonzero(np.isnan(rows).all(axis=1))
        self._empty_surprise = CERTAIN * (n_empty <= max(5, len(rows) / 100) and self._is_closed.any())
        # A constant column takes no part in the hash, and leaves the others' alone.
        varies = (rows != rows[0]).any(axis=0)
        self._salts = np.zeros(len(features), np.uint64)
        self._salts[varies] = rng.integers(2**63, size=varies.sum(), dtype=np.uint64)
        prints = fingerprints(rows, n_jobs)
        self._lookup = RowLookup.of(prints)[0]
        self._fit_predictors(self._shuffled(rows, prints, rng), seed, n_jobs)

        self._scales = np.zeros(len(self.formulas))
        blocks = map_chunks(lambda a, b: self._deviate(rows[a:b])[:2], len(rows), self.block_size, n_jobs)
        alone, deviations = (np.hstack(arrays) for arrays in zip(*blocks, strict=True))
        self._fit_tails(alone, deviations)
        #: The outlier score of each of ``rows``.
        self.scores = self._row_scores(rows, self._combine(alone, deviations))

    def _shuffled(self, rows: Array, prints: Array, rng: np.random.Generator) -> Training:
        """Put the rows in a random order that their given order does not affect."""
        targets, bins, surprises = judge_margins(rows, self.margins)
        targets[(surprises >= CERTAIN) & ~self.is_label[:, None]] = np.nan
        hashes = hash_rows(bins, self._salts)
        order = np.lexsort((prints, hashes))
        halves = hashes[order]
        # Equal rows take turns, or a tree would lack a common row altogether.
        is_second = (np.arange(len(rows)) - halves.searchsorted(halves)) % 2 == 1
        halves[is_second] = ~halves[is_second]
        shuffle = rng.permutation(len(rows))
        order = order[shuffle]
        values = np.array(rows[order].T, np.float64, order="C")
        return Training(values, targets.take(order, axis=1), bins.take(order, axis=1), self.is_label, halves[shuffle])

    def _fit_predictors(self, table: Training, seed: int, n_jobs: int | None) -> None:
        dependences = screen(table.targets, self.is_label)
        is_usable = ~np.isnan(table.targets[:, :1000]) & ~self.is_label[:, None]
        samples = standardise(np.where(is_usable, table.values[:, :1000], np.nan))
        tree_rows = max(256, min(P.rows, 200_000 // max(len(dependences), 1)))

        def fit_column(job: tuple[int, int]) -> tuple[list[Tree], list[Grouping], list[np.void]]:
            number, j = job
            dependence, rng = dependences[j], np.random.default_rng([seed, number])
            best_first = dependence.columns[np.argsort(-dependence.strengths)]
            return (
                grow_forest(table, j, dependence, tree_rows, rng),
                group_by_keys(table, j, dependence),
                find_formulas(samples, j, best_first),
            )

        is_small = table.values.size < 20_000
        fitted = map_threads(fit_column, list(enumerate(dependences)), 1 if is_small else n_jobs)
        forests = {j: found[0] for j, found in zip(dependences, fitted, strict=True) if found[0]}
        groupings = [grouping for found in fitted for grouping in found[1]]
        self.formulas = np.array([f for found in fitted for f in found[2]], FORMULA)
        self.columns = np.array([*forests, *(g.column for g in groupings), *self.formulas["column"]], np.intp)
        self._priors = np.array(
            [P.alpha if self.is_label[j] else mean_distance(trees[0].groups) for j, trees in forests.items()]
            + [grouping.prior for grouping in groupings]
        )
        trees = [tree for trees in forests.values() for tree in trees]
        self.forests, self._leaves = _join_trees(trees), join_groups([tree.groups for tree in trees])
        self._groups = join_groups([grouping.groups for grouping in groupings])
        self.keys = Keys(
            np.array([grouping.key for grouping in groupings], np.intp),
            np.cumsum([0] + [len(grouping.key_values) for grouping in groupings]),
            np.concatenate([[], *(grouping.key_values for grouping in groupings)]),
        )
        self.first_grouping, self.first_formula = len(forests), len(forests) + len(groupings)
        #: So many rows are judged at once, with their intermediate results in the cache.
        self.block_size = max(32, min(2048, 100_000 // (len(self.is_label) + len(self.columns))))

    def _fit_tails(self, alone: Array, deviations: Array) -> None:
        """Calibrate each predictor on the training rows' out-of-sample deviations."""
        distances = deviations[self.first_formula :]
        for p, row in enumerate(distances):
            known = row[~np.isnan(row)]
            self._scales[p] = P.ffloor + (np.median(known) if len(known) else 1)
        distances[:] = np.log1p(distances / self._scales[:, None])
        tails = []
        for column, row in zip(self.columns, deviations, strict=True):
            known = np.sort(row[~np.isnan(row) & (alone[column] < CERTAIN)])
            tails.append(fit_tail(known, P.bl if self.is_label[column] else P.b))
        self._tails = np.array(tails).reshape(-1, 2)

    def _deviate(self, X: Array) -> Verdicts:
        """Like ``judge``, but a formula's deviation is a plain distance."""
        targets, bins, alone = judge_margins(X, self.margins)
        deviations, expected = np.empty((2, len(self.columns), len(X)))
        a, b = self.first_grouping, self.first_formula
        if a:
            found = find_leaves(bins, hash_rows(bins, self._salts), self.forests)
            judge_groups(found, self._leaves, self.columns[:a], self._priors[:a], self.margins, targets, np.zeros(alone.shape, bool), deviations[:a], expected[:a], P.floor, P.mode, P.cap)
        if b > a:
            is_member = (self._lookup.find(fingerprints(X, 1)) >= 0) & ((alone < CERTAIN) | self.is_label[:, None])
            judge_groups(find_groups(X, self.keys), self._groups, self.columns[a:b], self._priors[a:b], self.margins, targets, is_member, deviations[a:b], expected[a:b], P.gfloor, 0, P.cap)
        if len(self.formulas):
            judge_formulas(X, self.formulas, self.margins, targets, deviations[b:], expected[b:])
        return Verdicts(alone, deviations, expected)

    def judge(self, X: Array) -> Verdicts:
        """Apply each predictor to a block of rows."""
        verdicts = self._deviate(read_only(X.astype(np.float64, copy=False)))
        distances = verdicts.deviations[self.first_formula :]
        distances[:] = np.log1p(distances / self._scales[:, None])
        return verdicts

    def calibrate(self, deviations: Array) -> Array:
        """Return the surprises of the predictors' deviations; 0 where one has none."""
        return np.fmax((deviations - self._tails[:, :1]) / self._tails[:, 1:], 0)

    def surprises(self, X: Array) -> Array:
        """Return the surprise of each value of a block, with a row for each column."""
        return self._combine(*self.judge(X)[:2])

    def _combine(self, alone: Array, deviations: Array) -> Array:
        return _highest(alone, deviations, self.columns, self._tails)

    def score(self, X: Array, n_jobs: int | None) -> Array:
        """Return the outlier score of each row."""
        blocks = map_chunks(lambda a, b: self._row_scores(X[a:b], self.surprises(X[a:b])), len(X), self.block_size, n_jobs)
        return np.concatenate(blocks)

    def predictors_of(self, column: int, row: Array) -> list[int]:
        """Return the columns that a row's predictions of ``column`` rest on most."""
        a, b = self.first_grouping, self.first_formula
        uses = Counter(dict.fromkeys(self.keys.columns[self.columns[a:b] == column].tolist(), 100.0))
        bins = judge_margins(row, self.margins)[1][:, 0].tolist()
        for node in self.forests.roots[self.columns[:a] == column][..., 0].ravel():
            depth = 0
            while (split := self.forests.nodes[node].item())[0]:
                mask, predictor, left = split
                node, depth = left + (mask >> bins[predictor] & 1), depth + 1
                uses[predictor] += 1 / depth
        return [predictor for predictor, _ in uses.most_common(6)]

    def _row_scores(self, X: Array, surprises: Array) -> Array:
        return _row_scores(np.isnan(X).all(axis=1), surprises, self._empty_surprise, P.second)


def _join_trees(trees: list[Tree]) -> Forests:
    n_nodes = [len(tree.nodes) for tree in trees]
    roots = np.cumsum([0, *n_nodes])[:-1]
    first_leaves = np.cumsum([0] + [len(tree.groups.groups) for tree in trees])[:-1]
    nodes = np.concatenate([np.empty(0, NODE), *(tree.nodes for tree in trees)])
    nodes["left"] += np.repeat(roots, n_nodes).astype(np.uint32)
    leaves = np.concatenate([np.empty(0, np.int32), *(tree.leaves for tree in trees)])
    leaves += np.repeat(first_leaves, n_nodes)
    depths = np.array([tree.depth for tree in trees], np.intp).reshape(-1, P.pairs, 2)
    return Forests(nodes, leaves, roots.reshape(-1, P.pairs, 2), depths.max(axis=2))


@kernel
def _highest(alone: Array, deviations: Array, columns: Array, tails: Array) -> Array:
    """Return each value's highest surprise, which beyond certainty grows slowly."""
    surprises = alone.copy()
    for p, column in enumerate(columns):
        for i in range(alone.shape[1]):
            surprise = (deviations[p, i] - tails[p, 0]) / tails[p, 1]
            surprises[column, i] = surprise if surprise > surprises[column, i] else surprises[column, i]
    for j in range(len(alone)):
        for i in range(alone.shape[1]):
            if surprises[j, i] > CERTAIN:
                surprises[j, i] = CERTAIN + 5 * np.log1p((surprises[j, i] - CERTAIN) / 5)
    return surprises


@kernel
def _row_scores(is_empty: Array, surprises: Array, empty_surprise: float, weight: float) -> Array:
    """Return each row's highest surprise, plus a share of its second highest."""
    scores = np.empty(len(is_empty))
    for i in range(len(scores)):
        first = second = 0.0
        for j in range(len(surprises)):
            second = max(second, min(first, surprises[j, i]))
            first = max(first, surprises[j, i])
        scores[i] = max(first + weight * second, empty_surprise * is_empty[i])
    return scores
