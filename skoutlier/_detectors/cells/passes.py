"""The passes that find DB(p, D) outliers, in their order."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.cells.grid import count_cells
from skoutlier._detectors.cells.nearest import Matches, NearestPass, Queries
from skoutlier._detectors.cells.probabilistic import RedShares
from skoutlier._detectors.cells.pruning import CellPruner, Suspects, prune_in_tree
from skoutlier._detectors.cells.rule import Rule, Settings
from skoutlier._detectors.cells.sampling import AUTO_SAMPLE, HashSampler, Sample
from skoutlier._detectors.cells.table import CellTable


class Outliers(NamedTuple):
    """What the passes found, worst first."""

    rule: Rule
    ids: Array
    scores: Array
    #: The suspects as the user has them, a frame for each chunk.
    frames: list[Any]
    red_shares: RedShares | None


def row_bytes(n_columns: int) -> int:
    """Return the memory that a pooled row takes at the peak: joined, and in a tree."""
    return 32 * n_columns + 48


class Passes:
    """One search for outliers in an ``ArraySource``, in about ``memory`` bytes.

    A subclass for rows outside memory overrides ``_count_cells`` and ``_prune``. Its
    source needs only ``n_rows``, ``n_columns`` and ``scan``.
    """

    def __init__(self, source: Any, settings: Settings, memory: float = 2**30) -> None:
        self._source, self._settings, self._memory = source, settings, memory
        self._n_columns, self._n_jobs = source.n_columns, settings.n_jobs

    def run(self) -> Outliers:
        rule, red_shares = self._resolve_rule(), None
        if self._settings.method == "probabilistic":
            red_shares = RedShares.of(self._count_cells(rule), rule, self._n_jobs)
        suspects = self._prune(rule, red_shares.cells if red_shares else None)
        matches, scores = self._score(suspects, rule, red_shares)
        ids = np.concatenate([np.empty(0, int)] + [match.ids for match in matches])
        outliers = np.flatnonzero(scores > rule.radius)
        outliers = outliers[np.lexsort([ids[outliers], -scores[outliers]])]
        frames = [match.frame for match in matches]
        return Outliers(rule, ids[outliers], scores[outliers], frames, red_shares)

    def _count_cells(self, rule: Rule) -> CellTable:
        return count_cells(self._source, rule.radius, self._n_jobs)

    def _prune(self, rule: Rule, fixed_cells: CellTable | None) -> Suspects:
        pruner = partial(CellPruner, rule, self._n_columns, fixed_cells)
        rows, _, red_cells = self._source.scan_in_parallel(pruner, self._n_jobs)
        return Suspects(*prune_in_tree(rows, rule, self._n_jobs), red_cells)

    def _max_count(self) -> int:
        return self._settings.count_for(self._source.n_rows)

    def _capacity(self, max_count: int) -> int:
        """Return the number of rows in a pool. It has to hold several neighbourhoods."""
        return max(int(self._memory / row_bytes(self._n_columns)), 16 * max_count, 64)

    def _resolve_rule(self) -> Rule:
        if not self._settings.is_auto:
            return Rule(float(self._settings.radius), self._max_count())
        sample, max_count = self._sample(AUTO_SAMPLE), self._max_count()
        scores = self._score_sample(sample, max_count, np.inf)
        return Rule(sample.radius(scores, self._source.n_rows), max_count)

    def _sample(self, size: int) -> Sample:
        seed = self._settings.seed()
        sampler = partial(HashSampler, size, seed, self._n_columns, self._n_jobs)
        return self._source.scan(sampler, "drawing a sample")

    def _score_sample(self, sample: Sample, max_count: int, bound: float) -> Array:
        no_cells, k = CellTable(0, self._n_columns), max_count + 1
        scores = np.empty(len(sample.rows))
        for batch in self._batches(sample.rows, k):
            queries = Queries(sample.rows[batch], bound, k, no_cells, self._n_jobs)
            scores[batch] = self._search(queries, "scoring the sample")[0][:, -1]
        return scores

    def _score(
        self, suspects: Suspects, rule: Rule, red_shares: RedShares | None
    ) -> tuple[list[Matches], Array]:
        """Find the suspects in the source, and return a score for each match."""
        # Where no row has M others, all scores are infinite, and need no neighbours.
        has_enough = rule.max_count < self._source.n_rows
        k = rule.max_count + 1 if has_enough else 1
        rows, bounds, red_cells = suspects
        matches, scores = [], [np.empty(0)]
        for batch in self._batches(rows, k):
            queries = Queries(
                rows[batch], bounds[batch], k, red_cells, self._n_jobs, bool(red_shares)
            )
            distances, found = self._search(queries, "scoring the suspects")
            by_query = distances[:, -1] if has_enough else np.full(len(batch), np.inf)
            if red_shares:
                by_query = red_shares.scores(queries.rows, distances, self._n_jobs)
            matches += found
            scores += [by_query[match.queries] for match in found]
            del queries, distances, by_query  # Keep one batch in memory at a time.
        return matches, rule.snap(np.concatenate(scores))

    def _batches(self, rows: Array, k: int) -> list[Array]:
        """Split the positions so that each batch fits, with equal rows together."""
        # A query takes k distances, its row in several tables, and a key.
        size = max(64, int(self._memory / (8 * k + 40 * self._n_columns + 100)))
        if len(rows) <= size:
            return [np.arange(len(rows))] if len(rows) else []
        numbers = CellTable(0, self._n_columns).add(rows, self._n_jobs) // size
        return [np.flatnonzero(numbers == n) for n in range(numbers.max() + 1)]

    def _search(self, queries: Queries, purpose: str) -> tuple[Array, list[Matches]]:
        capacity = self._capacity(queries.k) // 4
        nearest = partial(NearestPass, queries, capacity, self._n_jobs)
        return self._source.scan(nearest, purpose)
