"""The forests, groupings and formulas of all columns, packed for the kernels."""

from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.types import Array
from skoutlier._detectors.old_conditional.dependence import screen
from skoutlier._detectors.old_conditional.formulas import (
    FORMULA,
    find_formulas,
    judge_formulas,
    standardise,
)
from skoutlier._detectors.old_conditional.groups import (
    Comparison,
    Keys,
    find_groups,
    join_groups,
    judge_groups,
)
from skoutlier._detectors.old_conditional.learning import (
    N_PAIRS,
    Forest,
    Grouping,
    Training,
    group_by_keys,
    grow_forest,
)
from skoutlier._detectors.old_conditional.margins import Margins, judge_margins
from skoutlier._detectors.old_conditional.trees import (
    NODE,
    Forests,
    find_leaves,
    hash_rows,
)
from skoutlier._numba.compiling import read_only
from skoutlier._numba.threads import map_threads, serial_blas

#: Formulas are fitted on this many rows.
_FORMULA_ROWS = 1000
#: A tree has the budget's share of rows for one column, within these bounds.
_ROW_BUDGET, _FEWEST_ROWS, _MOST_ROWS = 200_000, 256, 2048
#: Threads do not pay for fewer rows than this.
_THREADED_ROWS = 2000
#: A formula's errors are measured in its median error plus this, in units of the target.
_LEAST_ERROR = 0.005
#: A row keeps a formula if it deviates by less than this.
KEPT = 0.1


class Verdicts(NamedTuple):
    """What a model makes of a block of rows. The last axis of each array is the row."""

    #: For each column, the surprise of the value on its own, and its bin.
    alone: Array
    bins: Array
    #: For each predictor, the value's deviation and the value expected, or NaN.
    deviations: Array
    expected: Array


class Predictors:
    """Everything that predicts one column from others.

    Predictors are numbered: first the forests, then the groupings, then the formulas.
    ``columns`` says which column each one predicts.
    """

    def __init__(
        self, table: Training, margins: Margins, seed: int, n_jobs: int | None
    ) -> None:
        dependences = screen(table.plausible, table.is_label)
        targets = table.plausible[:, :_FORMULA_ROWS].copy()
        is_unusable = np.isnan(targets) | table.is_label[:, None]
        sample = np.where(is_unusable, np.nan, table.values[:, :_FORMULA_ROWS])
        standardised = standardise(sample)
        n_rows = _ROW_BUDGET // max(len(dependences), 1)
        n_rows = max(_FEWEST_ROWS, min(_MOST_ROWS, n_rows))

        def fit_column(job: tuple[int, int]) -> tuple[list[Any], ...]:
            number, j = job  # Seeds go by number, so a constant column changes none.
            dependence = dependences[j]
            best_first = dependence.columns[np.argsort(-dependence.strengths)]
            return (
                grow_forest(table, j, dependence, n_rows, [seed, number]),
                group_by_keys(table, j, dependence),
                find_formulas(standardised, j, best_first),
            )

        n_jobs = n_jobs if table.values.shape[1] > _THREADED_ROWS else 1
        with serial_blas():  # Its threads only slow products as small as these.
            fitted = map_threads(fit_column, list(enumerate(dependences)), n_jobs)
        forests, groupings, formulas = (
            [p for found in fitted for p in found[k]] for k in range(3)
        )
        self._margins, self._forests = margins, _join_forests(forests)
        self._leaves, self._groups = _comparison(forests), _comparison(groupings)
        # The last entry is for the rows that have no group.
        self._is_minority = np.concatenate(
            [*(g.is_minority for g in groupings), [False]]
        )
        self.formulas = np.array(formulas, FORMULA)
        self._keys = Keys(
            np.array([grouping.key for grouping in groupings], np.intp),
            np.cumsum([0] + [len(grouping.key_values) for grouping in groupings]),
            np.concatenate([[], *(grouping.key_values for grouping in groupings)]),
        )
        self.first_formula = len(forests) + len(groupings)
        self.columns = np.concatenate(
            [self._leaves.columns, self._groups.columns, self.formulas["column"]]
        )
        if formulas:
            self.formulas["scale"] = 1
            rows = read_only(sample.T.copy())
            errors = np.expm1(judge_formulas(rows, self.formulas, margins, targets)[0])
            errors = np.ma.median(np.ma.masked_invalid(errors), axis=1).filled(1)
            self.formulas["scale"] = _LEAST_ERROR + errors

    @cached_property
    def results(self) -> Array:
        """The formulas that are nearly exact, and add or multiply several terms."""
        n_added = (self.formulas["weights"] > 0.1).sum(axis=1)
        is_plain = (n_added == self.formulas["n_terms"]) & (n_added > 1)
        is_exact = self.formulas["scale"] < 2 * _LEAST_ERROR
        return self.first_formula + np.flatnonzero(is_plain & is_exact)

    def judge(self, X: Array, salts: Array, lookup: RowLookup) -> Verdicts:
        """Apply each predictor to a block of rows. ``lookup`` knows the training rows."""
        margins, parts = self._margins, [np.empty((2, 0, len(X)))]
        targets, bins, alone = judge_margins(X, margins)
        is_member, minorities = np.zeros(len(X), bool), np.empty((0, 2), int)
        if len(self._leaves.columns):
            found = find_leaves(bins, hash_rows(bins, salts), self._forests)
            parts.append(judge_groups(found, self._leaves, margins, targets, is_member))
        if len(self._groups.columns):
            found = find_groups(X, self._keys)
            is_member = lookup.find(fingerprints(X, 1)) >= 0
            parts.append(judge_groups(found, self._groups, margins, targets, is_member))
            minorities = np.argwhere(self._is_minority[found[:, 0]])
        if len(self.formulas):
            parts.append(judge_formulas(X, self.formulas, margins, targets))
        deviations, expected = np.concatenate(parts, axis=1)
        # A number in a regular minority is compared with that minority alone.
        for k in np.unique(minorities[:, 0]):
            rows = minorities[minorities[:, 0] == k, 1]
            p = len(self._leaves.columns) + k
            rows = rows[~np.isnan(deviations[p, rows])]
            is_overruled = self.columns == self.columns[p]
            is_overruled[p] = False
            deviations[np.ix_(is_overruled, rows)] = np.nan
            alone[self.columns[p], rows] = 0
        # A result that its terms give is not wrong, however odd they make it look.
        for p in self.results:
            is_kept = deviations[p] < KEPT
            own = np.flatnonzero(self.columns[: self.first_formula] == self.columns[p])
            deviations[np.ix_(own, is_kept)] = np.nan
        return Verdicts(alone, bins, deviations, expected)

    def keys_of(self, column: int) -> dict[int, int]:
        """Map each column that ``column`` is grouped by to that predictor's number."""
        own = np.flatnonzero(self._groups.columns == column).tolist()
        return {int(self._keys.columns[k]): len(self._leaves.columns) + k for k in own}

    def most_used(self, column: int, bins: Array) -> list[int]:
        """Return the columns that the predictions of one row's ``column`` rest on most.

        These are its keys, then the columns that its trees split on early and often.
        """
        uses: Counter[int] = Counter()
        for node in self._forests.roots[self._leaves.columns == column].ravel():
            weight = 12
            while (split := self._forests.nodes[node].item())[0]:
                mask, predictor, left, _ = split
                node, weight = left + (mask >> int(bins[predictor]) & 1), weight - 1
                uses[predictor] += max(weight, 1)
        ranked = [j for j, _ in uses.most_common()]
        labels = [j for j in ranked if self._margins.columns[j]["n_labels"]]
        return list(dict.fromkeys([*self.keys_of(column), *ranked[:5], *labels[:2]]))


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
    leaves[firsts] = -1  # At its node 0, a tree abstains.
    roots = firsts + 1
    depths = np.array([tree.depth for tree in trees], np.intp).reshape(-1, N_PAIRS, 2)
    return Forests(nodes, leaves, roots.reshape(-1, N_PAIRS, 2), depths.max(axis=2))
