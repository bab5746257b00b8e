"""The forests, groupings and formulas of all columns, packed for the kernels."""

from collections import Counter

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.conditional.dependence import screen
from skoutlier._detectors.conditional.formulas import (
    FORMULA,
    find_formulas,
    judge_formulas,
    standardise,
)
from skoutlier._detectors.conditional.groups import (
    Comparison,
    Keys,
    find_groups,
    join_groups,
    judge_groups,
)
from skoutlier._detectors.conditional.learning import (
    N_PAIRS,
    Forest,
    Grouping,
    Training,
    group_by_keys,
    grow_forest,
)
from skoutlier._detectors.conditional.margins import Margins
from skoutlier._detectors.conditional.trees import NODE, Forests, find_leaves, hash_rows
from skoutlier._numba.compiling import read_only
from skoutlier._numba.threads import map_threads

#: Formulas are fitted on this many rows.
_FORMULA_ROWS = 1000


class Predictors:
    """Everything that predicts one column from others.

    Predictors are numbered: first the forests, then the groupings, then the formulas.
    ``columns`` says which column each one predicts.
    """

    def __init__(
        self, table: Training, margins: Margins, seed: int, n_jobs: int | None
    ) -> None:
        dependences = screen(table.targets, table.is_label)
        is_usable = (
            ~np.isnan(table.targets[:, :_FORMULA_ROWS]) & ~table.is_label[:, None]
        )
        sample = np.where(is_usable, table.values[:, :_FORMULA_ROWS], np.nan)
        standardised = standardise(sample)
        # The trees of a wide table are smaller.
        tree_rows = max(256, min(2048, 200_000 // max(len(dependences), 1)))

        def fit_column(
            job: tuple[int, int],
        ) -> tuple[list[Forest], list[Grouping], list[np.void]]:
            number, j = job
            dependence, rng = dependences[j], np.random.default_rng([seed, number])
            best_first = dependence.columns[np.argsort(-dependence.strengths)]
            return (
                grow_forest(table, j, dependence, tree_rows, rng),
                group_by_keys(table, j, dependence),
                find_formulas(standardised, j, best_first),
            )

        n_jobs = n_jobs if table.values.shape[1] > 2000 else 1
        fitted = map_threads(fit_column, list(enumerate(dependences)), n_jobs)
        forests = [forest for found in fitted for forest in found[0]]
        groupings = [grouping for found in fitted for grouping in found[1]]
        self.formulas = np.array([f for found in fitted for f in found[2]], FORMULA)
        self._margins, self._forests = margins, _join_forests(forests)
        self._leaves = _comparison(forests)
        self._groups = _comparison(groupings)
        self._keys = Keys(
            np.array([grouping.key for grouping in groupings], np.intp),
            np.cumsum([0] + [len(grouping.key_values) for grouping in groupings]),
            np.concatenate([[], *(grouping.key_values for grouping in groupings)]),
        )
        self.first_formula = len(forests) + len(groupings)
        self.columns = np.concatenate(
            [self._leaves.columns, self._groups.columns, self.formulas["column"]]
        )
        if len(self.formulas):
            self._scale_formulas(
                read_only(sample.T.copy()), table.targets[:, :_FORMULA_ROWS].copy()
            )

    def _scale_formulas(self, rows: Array, targets: Array) -> None:
        """Measure each formula's errors in its median one, or at least in a small unit."""
        self.formulas["scale"] = 1
        deviations, expected = np.empty((2, len(self.formulas), len(rows)))
        judge_formulas(
            rows, self.formulas, self._margins, targets, deviations, expected
        )
        medians = np.ma.median(np.ma.masked_invalid(deviations), axis=1).filled(1)
        self.formulas["scale"] = 0.005 + np.expm1(medians)

    @property
    def results(self) -> Array:
        """The predictors that are all but exact sums or products of several terms."""
        formulas = self.formulas
        n_added = (formulas["weights"] > 0.1).sum(axis=1)
        is_result = (
            (n_added == formulas["n_terms"])
            & (n_added > 1)
            & (formulas["scale"] < 0.01)
        )
        return self.first_formula + np.flatnonzero(is_result)

    @property
    def has_groupings(self) -> bool:
        """Whether ``judge`` needs to know which values it was fitted to."""
        return len(self._keys.columns) > 0

    def judge(
        self, X: Array, targets: Array, bins: Array, salts: Array, is_member: Array
    ) -> Array:
        """Return each predictor's deviation and expected value for each row, or NaN."""
        deviations, expected = judged = np.empty((2, len(self.columns), len(X)))
        a, b, margins = len(self._leaves.columns), self.first_formula, self._margins
        if a:
            found = find_leaves(bins, hash_rows(bins, salts), self._forests)
            none = np.zeros_like(is_member)
            judge_groups(
                found,
                self._leaves,
                margins,
                targets,
                none,
                deviations[:a],
                expected[:a],
            )
        if b > a:
            found = find_groups(X, self._keys)
            judge_groups(
                found,
                self._groups,
                margins,
                targets,
                is_member,
                deviations[a:b],
                expected[a:b],
            )
        if len(self.formulas):
            judge_formulas(
                X, self.formulas, margins, targets, deviations[b:], expected[b:]
            )
        return judged

    def most_used(self, column: int, bins: Array) -> list[int]:
        """Return the columns that the predictions of one row's ``column`` rest on most."""
        keys = self._keys.columns[self._groups.columns == column].tolist()
        uses: Counter[int] = Counter()
        for node in self._forests.roots[self._leaves.columns == column].ravel():
            weight = 12
            while (split := self._forests.nodes[node].item())[0]:
                mask, predictor, left, _ = split
                node, weight = left + (mask >> int(bins[predictor]) & 1), weight - 1
                uses[predictor] += max(weight, 1)
        ranked = [j for j, _ in uses.most_common()]
        labels = [j for j in ranked if self._margins.columns[j]["n_labels"]]
        return list(dict.fromkeys(keys + ranked[:5] + labels[:2]))


def _comparison(parts: list[Forest] | list[Grouping]) -> Comparison:
    columns = np.array([part.column for part in parts], np.intp)
    priors = np.array([part.prior for part in parts], np.float64)
    return Comparison(columns, priors, *join_groups([part.groups for part in parts]))


def _join_forests(forests: list[Forest]) -> Forests:
    trees = [tree for forest in forests for tree in forest.trees]
    n_nodes = [len(tree.nodes) for tree in trees]
    firsts = np.cumsum([0, *n_nodes])[:-1]
    nodes = np.concatenate([np.empty(0, NODE), *(tree.nodes for tree in trees)])
    for link in "left", "if_missing":
        nodes[link] += np.repeat(firsts, n_nodes).astype(np.uint32)
    leaves = np.concatenate([np.empty(0, np.int32), *(tree.leaves for tree in trees)])
    leaves += np.repeat(firsts // 2, n_nodes)  # Half of a tree's nodes are leaves.
    leaves[firsts], roots = -1, firsts + 1
    depths = np.array([tree.depth for tree in trees], np.intp).reshape(-1, N_PAIRS, 2)
    return Forests(nodes, leaves, roots.reshape(-1, N_PAIRS, 2), depths.max(axis=2))
