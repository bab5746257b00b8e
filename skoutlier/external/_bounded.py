"""The cells' passes in bounded memory. They refuse what would load most of the source."""

import math
from functools import partial

import numpy as np

from skoutlier._detectors.cells.grid import count_cells
from skoutlier._detectors.cells.passes import Outliers, Passes, row_bytes
from skoutlier._detectors.cells.pruning import CellPruner, Suspects, prune_in_tree
from skoutlier._detectors.cells.rule import Rule
from skoutlier._detectors.cells.source import Chunk
from skoutlier._detectors.cells.table import CellTable
from skoutlier._neighbors.kdtree.within import RadiusCounter
from skoutlier.external._spill import Spill

#: The size of the sample that tells whether most rows are outliers.
_PROBE_SAMPLE = 256
#: Up to this many outliers are returned even if they are most of the rows.
_FEW_OUTLIERS = 1000
#: A large M may take this many bytes, however few the user allows.
_ALWAYS_ALLOWED = 1e9


class _MostlySuspects(Exception):
    """The pool is full, and most rows so far are suspects."""


class BoundedPasses(Passes):
    """One search for outliers in a ``NumberSource``."""

    def run(self) -> Outliers:
        outliers = super().run()
        self._refuse_too_many(outliers.rule, len(outliers.ids), 0.5)
        return outliers

    def _max_count(self) -> int:
        if self._settings.far_fraction is not None and self._source.n_rows is None:
            self._sample(1)  # This counts the rows.
        max_count = int(self._settings.max_count)
        if self._source.n_rows is not None:
            max_count = super()._max_count()
        self._refuse_count(max_count)
        return max_count

    def _count_cells(self, rule: Rule) -> CellTable:
        capacity = self._capacity(rule.max_count)
        return count_cells(self._source, rule.radius, self._n_jobs, capacity)

    def _prune(self, rule: Rule, fixed_cells: CellTable | None) -> Suspects:
        def prune(may_give_up: bool) -> Suspects:
            pruner = partial(
                _BoundedPruner,
                rule,
                self._n_columns,
                fixed_cells,
                self._n_jobs,
                self._capacity(rule.max_count),
                may_give_up,
            )
            return self._source.scan(pruner, "clearing rows")

        try:
            suspects = prune(may_give_up=not self._settings.is_auto)
        except _MostlySuspects:  # Later rows may yet clear them. A sample will tell.
            sample = self._sample(_PROBE_SAMPLE)
            scores = self._score_sample(sample, rule.max_count, rule.padded_radius)
            n_outliers = sample.counts[scores > rule.padded_radius].sum() / sample.share
            self._refuse_too_many(rule, n_outliers, 0.6)  # A half, and sampling error.
            suspects = prune(may_give_up=False)
        self._refuse_count(rule.max_count)  # Again, now that the rows are counted.
        return suspects

    def _refuse_count(self, max_count: int) -> None:
        """Refuse an M that no row can exceed, or whose neighbourhoods do not fit."""
        n_rows = self._source.n_rows or math.inf
        if _FEW_OUTLIERS < n_rows <= max_count:
            raise ValueError(
                f"max_count ({max_count:,}) is not less than the number of rows "
                f"({n_rows:,}), so every row would be an outlier."
            )
        needed = min(self._capacity(max_count), n_rows) * row_bytes(self._n_columns)
        if needed > max(self._memory, _ALWAYS_ALLOWED):
            raise ValueError(
                f"Counting up to M = {max_count:,} neighbours needs working_memory="
                f"{math.ceil(needed / 1e6)} or more. Allow that, or make M smaller "
                "with a lower max_count or a far_fraction nearer to 1."
            )

    def _refuse_too_many(self, rule: Rule, n_outliers: float, max_share: float) -> None:
        n_rows = self._source.n_rows
        if n_outliers > max(max_share * n_rows, _FEW_OUTLIERS):
            raise ValueError(
                f"radius={rule.radius:g} is so small that most rows are outliers: about "
                f"{min(n_outliers / n_rows, 1):.0%} of the {n_rows:,} rows have at most "
                f"{rule.max_count} rows within it. Use a larger radius, or radius='auto', "
                "and check that no column is an id or in much larger units than the others."
            )


class _BoundedPruner(CellPruner):
    """Prunes the pool in a tree whenever it holds ``capacity`` rows.

    If that leaves many suspects, the pool holds too few of each row's neighbours. From
    then on the rows go to a file, which is pruned at the end, region by region. One
    that ``may_give_up`` raises ``_MostlySuspects`` before it writes most rows there.
    """

    def __init__(
        self,
        rule: Rule,
        n_columns: int,
        fixed_cells: CellTable | None,
        n_jobs: int | None,
        capacity: int,
        may_give_up: bool,
    ) -> None:
        super().__init__(rule, n_columns, fixed_cells, n_jobs)
        self._capacity, self._may_give_up = capacity, may_give_up
        self._n_seen = 0
        self._spill: Spill | None = None

    def add(self, chunk: Chunk) -> None:
        step = self._capacity // 4
        for start in range(0, len(chunk.rows), step):
            rows = chunk.rows[start : start + step]
            super().add(Chunk(rows))
            self._n_seen += len(rows)
            if self._cells.n_cells > self._capacity // 2:
                self._keep_red_cells(step)
            if self._spill:
                self._spill.write(self._pool.pop())
            elif sum(map(len, self._pool)) > self._capacity:
                self._shrink_pool()

    def merge(self, result: Suspects) -> None:
        super().merge(result)
        self.add(Chunk(self._pool.pop()))  # Pooled in steps, like any other rows.

    def finish(self) -> Suspects:
        rows = self._drain()
        self._keep_red_cells(self._capacity // 4)
        found = [prune_in_tree(rows, self._rule, self._n_jobs)]
        if self._spill:
            for region, rows in self._spill.regions(self._rule.radius):
                rows = self._outside_red(rows)
                rows, bounds = prune_in_tree(rows, self._rule, self._n_jobs)
                owned = region.owns(rows)
                found.append((rows[owned], bounds[owned]))
        rows, bounds = map(np.concatenate, zip(*found, strict=True))
        return Suspects(rows, bounds, self._cells)

    def _shrink_pool(self) -> None:
        rows, rule = self._drain(), self._rule
        if len(rows) > self._capacity // 2:
            counter = RadiusCounter(
                rows, rule.padded_radius, rule.max_count, self._n_jobs
            )
            left = counter.undecided_rows(self._n_jobs)
            if self._may_give_up and len(left) > self._n_seen // 2:
                raise _MostlySuspects
            if len(left) > self._capacity // 8:
                self._spill = Spill(self._n_columns, self._capacity)
                self._spill.write(rows)
                return
            rows = rows[left]
        self._pool = [rows]
