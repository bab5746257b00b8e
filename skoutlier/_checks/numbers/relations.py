"""Predicting each number from the rest of its row.

A *relation* predicts the place of one number, its *target*, as a weighted sum of a few
others, its *terms*, plus the middle of the row's *cell*: the rows that share one or two
*keys*. A key is a column's labels, or its numbers cut into bins.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from skoutlier._checks.numbers.scales import (
    Warp,
    are_idle,
    finite,
    in_two_tails,
    measured,
    medians,
    n_known,
    two_tails,
)
from skoutlier._checks.numbers.scatter import are_scattered
from skoutlier._checks.numbers.search import (
    FAR,
    LEAST_ROWS,
    LEAST_WIDTH,
    cell_numbers,
    choose_relations,
)
from skoutlier._checks.rule import MOST_BROKEN, SUSPECT
from skoutlier._core.robust import sorted_columns
from skoutlier._core.types import Array
from skoutlier._tables.hashing import hash_floats
from skoutlier._tables.table import Table

#: So many keys are tried, labels first. With more numbers than this, only labels are.
_MOST_KEYS = 60
#: What is added to the loss of a key: a label, and a number, which explains less well.
_LABEL_COST, _NUMBER_COST = 0.03, 0.12
#: A label is never blamed in place of a number if there are more to choose from.
_MOST_LABELS = 300
#: A column with so many distinct values is a measurement, and no count or code.
_MANY_VALUES = 30
#: Relations are learnt from this many rows, or so many for each label of a key.
_ROWS, _ROWS_A_LABEL = 15_000, 50
#: The search scores about this many values, but at least this many rows.
_SEARCH_VALUES, _SEARCH_ROWS = 2_000_000, 1000
#: A cell's width leans on the typical one as if that came from this many more rows.
_PRIOR_ROWS = 3
#: The least width of a cell, as a share of the usual step between its target's values.
_STEP_SHARE = 0.33
#: The least scale of the deviations' tails, and how heavy a wide one is taken to be.
_LEAST_SCALE, _HEAVINESS = 0.28, 0.4


class Relations(NamedTuple):
    """Relations among some numeric ``columns``, to which targets and terms refer."""

    columns: list[int]
    #: The fields of their ``Warp``.
    warp: Array
    #: Marks the measurements that are often 0, which then counts as missing.
    is_idle: Array
    #: Each key's column in the table, and its labels or its number of bins. The first
    #: stands for no key.
    keys: list[Any]
    #: For each relation, in the last axis: its target, its two keys, its terms, and
    #: their weights.
    targets: Array
    pairs: Array
    terms: Array
    weights: Array
    #: The middle and the width of every cell, one relation after another, and then NaN.
    middles: Array = np.empty(0)
    widths: Array = np.empty(0)
    #: The ``two_tails`` of the deviations.
    tails: Array = np.empty(0)

    @classmethod
    def learn(cls, table: Table, columns: list[int], is_allowed: Array) -> Self:
        """Fit relations. ``is_allowed[target, j]`` says if column ``j`` may take part."""
        keys = _candidate_keys(table, columns)
        table = table.take(table.sample(max(_ROWS, _ROWS_A_LABEL * _sizes(keys).max())))
        X = finite(table, columns)
        n_distinct = (np.diff(sorted_columns(X)) > 0).sum(axis=1)
        is_idle = are_idle(X) & (n_distinct > _MANY_VALUES)
        X[(X == 0) & is_idle] = np.nan
        warp = Warp.of(X)
        places = warp.places(X)
        codes, sources = _codes(table, keys, columns, places), [j for j, _ in keys]
        costs = np.where(np.isin(sources, columns), _NUMBER_COST, _LABEL_COST)
        costs = np.where(is_allowed[:, sources], costs, np.inf).T
        costs[0] = 0
        n = max(_SEARCH_ROWS, _SEARCH_VALUES // (len(keys) + 10) // len(columns))
        share, may_add = min(n / len(table), 1), is_allowed[:, columns]
        targets, pairs, *line = choose_relations(
            places[:n].T, codes[:, :n], _sizes(keys), costs, may_add, share
        )
        used, pairs = np.unique(np.append(0, pairs), return_inverse=True)
        keys, pairs = [keys[k] for k in used], pairs[1:].reshape(2, -1)
        found = cls(columns, np.array(warp), is_idle, keys, targets, pairs, *line)
        return found._measured(table, places, found._cells(codes[used]))

    def locate(self, table: Table) -> tuple[Array, Array]:
        """Return each row's places, and its cell in each relation, or else -1."""
        X = finite(table, self.columns)
        X[(X == 0) & self.is_idle] = np.nan
        places = Warp(*self.warp).places(X)
        return places, self._cells(_codes(table, self.keys, self.columns, places))

    def deviations(self, places: Array, cells: Array) -> Array:
        """Return how many widths each row lies from each relation, or NaN."""
        return ((self._residuals(places) - self.middles[cells]) / self.widths[cells]).T

    def evidence(self, deviations: Array) -> Array:
        """Return the evidence that each row breaks each relation."""
        return in_two_tails(deviations, self.tails)

    def expected(self, places: Array, cells: Array) -> Array:
        """Return the value of its target that each relation expects in each row."""
        misses = (self._residuals(places) - self.middles[cells]).T
        return Warp(*self.warp[:, self.targets]).values(
            places[:, self.targets] - misses
        )

    def fit_some_label(self, places: Array, k: int) -> Array:
        """Mark the rows in which several numbers all fit one label of key ``k``."""
        is_own = (self.pairs == [[k], [0]]).all(axis=0) & ~self.weights.any(axis=0)
        n_cells, n_labels = self.n_cells(), len(self.keys[k][1])
        if np.count_nonzero(is_own) < 2 or n_labels > _MOST_LABELS:
            return np.zeros(len(places), bool)
        cells = (n_cells.cumsum() - n_cells)[is_own] + np.arange(n_labels)[:, None]
        misses = places[:, None, self.targets[is_own]] - self.middles[cells]
        deviations = (misses / self.widths[cells]).reshape(-1, cells.shape[1])
        evidence = in_two_tails(deviations, self.tails[:, :, is_own]).reshape(
            misses.shape
        )
        is_fit = (evidence < SUSPECT / 3).all(axis=2)
        return (is_fit & ~np.isnan(self.middles[cells]).all(axis=1)).any(axis=1)

    def involved(self, r: int) -> list[int]:
        """Return the table's columns in relation ``r``, its target first."""
        keys = [self.keys[k][0] for k in self.pairs[:, r] if k]
        terms = [self.columns[t] for t in self.terms[self.weights[:, r] != 0, r]]
        return list(dict.fromkeys([self.columns[self.targets[r]], *keys, *terms]))

    def is_plain(self, r: int) -> bool:
        """Whether relation ``r`` just compares rows that have the same labels."""
        has_bins = any(isinstance(self.keys[k][1], int) for k in self.pairs[:, r] if k)
        return not (has_bins or self.weights[:, r].any())

    def n_cells(self) -> Array:
        """Return each relation's number of cells."""
        return _sizes(self.keys)[self.pairs].prod(axis=0)

    def _cells(self, codes: Array) -> Array:
        return cell_numbers(codes, _sizes(self.keys), *self.pairs)

    def _residuals(self, places: Array) -> Array:
        """Return the targets less their terms, with a row for each relation."""
        residuals = places.T[self.targets]
        for terms, weights in zip(self.terms, self.weights, strict=True):
            used = np.flatnonzero(weights)
            residuals[used] -= weights[used, None] * places.T[terms[used]]
        return residuals

    def _measured(self, table: Table, places: Array, cells: Array) -> Self:
        """Measure the cells and the tails, without the rows that are plainly errors.

        A first look, by quartiles, finds those even if they are a fifth of the rows.
        """
        residuals = self._residuals(places)
        cells = np.where(residuals == residuals, cells, -1)

        def by_cell(figures: Array) -> Array:
            return np.append(np.repeat(figures, self.n_cells()), np.nan)

        def typical(distances: Array) -> Array:
            return by_cell(
                np.nansum(distances, axis=1) / np.maximum(n_known(distances.T), 1)
            )

        # A count or a flag is never predicted more finely than its own steps.
        gaps = np.diff(sorted_columns(places))
        steps = np.nan_to_num(medians(np.where(gaps > 0, gaps, np.nan).T))
        least = by_cell(LEAST_WIDTH + _STEP_SHARE * steps[self.targets])

        low, middles, high = _quartiles(residuals, cells, len(least))
        widths = 1.5 * np.minimum(high - middles, middles - low)
        widths = np.maximum(widths, 1.5 * typical(widths[cells])) + least
        rough = self._replace(middles=middles, widths=widths)
        deviations = rough.deviations(places, cells)
        rough = rough._replace(
            tails=two_tails(deviations, _LEAST_SCALE, _HEAVINESS, may_trim=True)
        )
        is_far = rough.evidence(deviations) >= SUSPECT
        is_scattered = are_scattered(
            table, is_far, [self.columns[t] for t in self.targets]
        )
        is_far &= is_scattered
        # In a small cell, two far rows are already too many to be accidents.
        sizes, n_far = (
            np.bincount(x + 1, None, len(least) + 1)
            for x in (cells.ravel(), cells[is_far.T])
        )
        is_far &= (n_far <= np.maximum((sizes - 5) / 2, 1))[cells + 1].T
        is_usual = (~is_far & (deviations == deviations)).T

        distances = np.where(is_usual, abs(residuals - middles[cells]), np.nan)
        totals = np.bincount(cells[is_usual], distances[is_usual], len(middles))
        n_free = np.maximum(np.bincount(cells[is_usual], None, len(middles)) - 1, 0)
        widths = (totals + _PRIOR_ROWS * typical(distances)) / (n_free + _PRIOR_ROWS)
        found = self._replace(middles=middles, widths=1.25 * widths + least)
        deviations = found.deviations(places, cells)
        kept = np.where(is_usual.T, deviations, np.nan)
        tails = two_tails(kept, _LEAST_SCALE, _HEAVINESS, is_scattered)
        is_far = in_two_tails(deviations, tails) >= SUSPECT
        if (has_two := _fill_cells(is_far, cells, sizes)).any():
            both = deviations[:, has_two]
            tails[..., has_two] = two_tails(both, _LEAST_SCALE, _HEAVINESS, False)
        return found._replace(tails=tails)


def _fill_cells(is_far: Array, cells: Array, sizes: Array) -> Array:
    """Mark the relations whose far rows are a second rule, as where there are two rates.

    A fifth of them then lie in cells of which they are over a third, beyond chance.
    """
    n_far = np.bincount(cells[is_far.T] + 1, None, len(sizes))
    is_filled = n_far > MOST_BROKEN * sizes + np.sqrt(sizes) / 2
    n_in_filled = (is_far & is_filled[cells + 1].T).sum(axis=0)
    return 5 * n_in_filled > is_far.sum(axis=0)


def without_copies(table: Table, columns: list[int]) -> Table:
    """Drop the copies of rows, which predict each other, unless they arise by chance."""
    # Copies may differ in the last bits of a float32.
    fractions, powers = np.frexp(finite(table, columns[:_MOST_KEYS]))
    parts = [
        table.hashes(j) for j in measured(table, ("category", "date"))[:_MOST_KEYS]
    ]
    hashes = np.column_stack([hash_floats(fractions.round(5) + 2 * powers), *parts])
    factors = pd.util.hash_array(np.arange(hashes.shape[1])) | np.uint64(1)
    firsts = np.unique(hashes @ factors, return_index=True)[1]
    if len(firsts) > 0.9 * len(table) or len(firsts) < len(table) / 20:
        return table
    n_distinct = max(len(table.labels(j).distinct) for j in columns[:_MOST_KEYS])
    return table.take(firsts) if n_distinct >= max(len(firsts) / 2, 50) else table


def _quartiles(values: Array, cells: Array, n_cells: int) -> Array:
    """Return the three quartiles of each cell, or NaN if it has too few rows."""
    values, cells = values[cells >= 0], cells[cells >= 0]
    # One sort orders the cells, and the values within each.
    ordered = np.sort(cells + np.arctan(values) / 4)
    sizes = np.bincount(cells, minlength=n_cells)
    full = np.flatnonzero(sizes >= LEAST_ROWS)
    first, last = (sizes.cumsum() - sizes)[full], sizes[full] - 1
    steps = np.array(
        [(last + 2) // 4, last // 2, (last + 1) // 2, last - (last + 2) // 4]
    )
    low, left, right, high = np.tan(4 * (ordered[first + steps] - full))
    quartiles = np.full((3, n_cells), np.nan)
    quartiles[:, full] = low, (left + right) / 2, high
    return quartiles


def _candidate_keys(table: Table, columns: list[int]) -> list[Any]:
    """List the columns whose values recur as labels, and then the numbers as bins."""
    numbers = columns if len(columns) <= _MOST_KEYS else []
    others = [j for j, column in enumerate(table.columns) if column.kind != "number"]
    n_bins = int(np.clip(2 * len(table) ** (1 / 3), 8, 40))
    keys: list[Any] = [(0, 1)]
    binned = []
    for j in others[:_MOST_KEYS] + [j for j in numbers if j not in others]:
        if j in numbers:
            x = table.numbers(j)
            distinct, counts = np.unique(x[np.isfinite(x)], return_counts=True)
            # Many prices recur by chance, and name no group.
            counts *= (
                len(counts) <= _MANY_VALUES or (distinct == distinct.round()).all()
            )
        else:
            distinct, counts = table.labels(j).distinct, table.labels(j).counts()
        recurring = pd.Index(distinct[counts >= LEAST_ROWS]).sort_values()
        if len(recurring) > 1 and 2 * counts[counts >= LEAST_ROWS].sum() > counts.sum():
            keys.append((j, recurring))
        if j in numbers and len(counts) > n_bins:
            binned.append((j, n_bins))
    return (keys + binned)[:_MOST_KEYS]


def _sizes(keys: list[Any]) -> Array:
    return np.array([key if isinstance(key, int) else len(key) for _, key in keys])


def _codes(table: Table, keys: list[Any], columns: list[int], places: Array) -> Array:
    """Return each row's label or bin under each key, or -1."""
    codes = np.zeros((len(keys), len(table)), np.intp)
    for code, (j, key) in zip(codes[1:], keys[1:], strict=True):
        if isinstance(key, int):
            bins = (places[:, columns.index(j)] + FAR) * (key / (2 * FAR))
            code[:] = np.where((bins >= 0) & (bins < key), bins, -1)
        else:
            code[:] = table.labels(j).positions_in(key)
    return codes
