"""The passes that find DB(p, D) outliers, in their order, for every kind of source."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.cells.colours import Census, in_order
from skoutlier._detectors.cells.estimate import RedShares
from skoutlier._detectors.cells.nearest import (
    Found,
    Nearest,
    Sightings,
    Targets,
    target_bytes,
)
from skoutlier._detectors.cells.rule import Rule
from skoutlier._detectors.cells.settings import AUTO_SAMPLE, Settings, auto_radius
from skoutlier._detectors.cells.sieve import FewCleared, Sieve, Sieved, sieve_bytes
from skoutlier._detectors.cells.source import Source
from skoutlier._detectors.cells.survey import Sample, Survey
from skoutlier._detectors.cells.table import CellTable

#: The sample that tells whether most rows are outliers.
_PROBE_SAMPLE = 256
#: Up to this many outliers are returned even if they are most of the rows.
_FEW_OUTLIERS = 1000
#: A large M may claim this many bytes, however few the user allows.
_FREELY_TAKEN = 1e9


class Outliers(NamedTuple):
    """What the passes found, worst first."""

    rule: Rule
    positions: Array
    scores: Array
    #: The chunks' records of all suspects, and each outlier's place among them.
    records: list[Any]
    places: Array
    #: The cells that the probabilistic method leaves unread, if there are any.
    red_shares: RedShares | None


class Passes:
    """One search for outliers. ``memory`` is the number of bytes that it works in.

    A ``frugal`` one refuses what would bring most of the source into memory.
    """

    def __init__(
        self, source: Source, settings: Settings, memory: float, frugal: bool
    ) -> None:
        self._source, self._settings = source, settings
        self._memory, self._frugal = memory, frugal
        self._n_columns, self._n_jobs = source.n_columns, settings.n_jobs

    def run(self) -> Outliers:
        rule = self._resolve_rule()
        red_shares = self._red_shares(rule)
        fixed_cells = red_shares.cells if red_shares else None
        suspects, reach, red_cells = self._sieve(rule, fixed_cells)

        self._refuse_count(rule.max_count)  # Now the rows are counted in any case.
        # Where no row has M others, all scores are infinite, and need no neighbours.
        has_enough = rule.max_count < self._n_rows
        k = rule.max_count + 1 if has_enough else 1

        sightings: list[Sightings] = []
        scores = [np.empty(0)]
        for batch in self._batches(suspects, k) if rule.max_count else []:
            targets = Targets(
                suspects[batch],
                k,
                red_cells,
                self._n_jobs,
                reach[batch],
                skip_red=bool(red_shares),
            )
            found = self._measure(targets, "scoring the suspects")
            by_target = np.full(len(targets.rows), np.inf)
            if has_enough:
                by_target = rule.scores(
                    targets.rows, found.distances, red_shares, self._n_jobs
                )
            sightings += found.sightings
            scores += [by_target[seen.targets] for seen in found.sightings]
            del targets, found
        outliers = _ranked(rule, sightings, np.concatenate(scores), red_shares)
        self._refuse_share(rule, len(outliers.scores) / self._n_rows, 0.5)
        return outliers

    @property
    def _n_rows(self) -> int:
        assert self._source.n_rows is not None
        return self._source.n_rows

    def _room(self, max_count: int) -> int:
        """The number of rows in a pool. It has to hold several neighbourhoods."""
        return max(int(self._memory / sieve_bytes(self._n_columns)), 16 * max_count, 64)

    def _resolve_rule(self) -> Rule:
        settings = self._settings
        if settings.is_auto:
            sample = self._survey(AUTO_SAMPLE)
        elif settings.far_fraction is not None and self._source.n_rows is None:
            self._survey(1)
        n_rows = self._source.n_rows
        max_count = settings.count_for(n_rows) if n_rows else int(settings.max_count)
        self._refuse_count(max_count)
        if not settings.is_auto:
            return Rule(float(settings.radius), max_count)
        scores = self._sample_scores(sample, max_count, np.inf)
        return Rule(auto_radius(scores, sample.weights, self._n_rows), max_count)

    def _survey(self, size: int) -> Sample:
        seed = self._settings.seed()
        survey = partial(Survey, size, seed, self._n_columns, self._n_jobs)
        return self._source.scan(survey, "drawing a sample")

    def _sample_scores(self, sample: Sample, max_count: int, reach: float) -> Array:
        no_cells = CellTable(0, self._n_columns)
        scores = np.empty(len(sample.rows))
        for batch in self._batches(sample.rows, max_count + 1):
            rows = sample.rows[batch]
            targets = Targets(rows, max_count + 1, no_cells, self._n_jobs, reach)
            found = self._measure(targets, "scoring the sample")
            scores[batch] = found.distances[:, -1]
        return scores

    def _red_shares(self, rule: Rule) -> RedShares | None:
        if self._settings.method == "exact":
            return None
        room = self._room(rule.max_count)
        census = partial(Census, rule.radius, self._n_columns, room, self._n_jobs)
        cells = self._source.scan(census, "counting the cells")
        red_cells = in_order(cells, cells.is_red(rule.max_count))
        return (
            RedShares(red_cells, self._n_jobs)
            if red_cells.n_cells and cells.side
            else None
        )

    def _sieve(self, rule: Rule, fixed_cells: CellTable | None) -> Sieved:
        room = self._room(rule.max_count)
        sieve = partial(Sieve, rule, self._n_columns, room, self._n_jobs, fixed_cells)
        if self._frugal and not self._settings.is_auto:
            try:
                return self._source.scan(partial(sieve, wary=True), "clearing rows")
            except FewCleared:
                pass  # The rows to come may yet clear them. A sample will tell.
            sample = self._survey(_PROBE_SAMPLE)
            scores = self._sample_scores(sample, rule.max_count, rule.sure_radius)
            share = sample.weights[scores > rule.sure_radius].sum() / self._n_rows
            self._refuse_share(rule, share, 0.6)  # Clear of the sample's noise.
        return self._source.scan(sieve, "clearing rows")

    def _batches(self, rows: Array, k: int) -> list[Array]:
        """Part the positions so that each batch fits, with equal rows together."""
        size = max(64, self._memory // target_bytes(self._n_columns, k))
        if len(rows) <= size:
            return [np.arange(len(rows))] if len(rows) else []
        numbers = CellTable(0, self._n_columns).add(rows, self._n_jobs) // int(size)
        return [np.flatnonzero(numbers == n) for n in range(numbers.max() + 1)]

    def _measure(self, targets: Targets, purpose: str) -> Found:
        room = self._room(targets.k) // 4
        return self._source.scan(partial(Nearest, targets, room, self._n_jobs), purpose)

    def _refuse_count(self, max_count: int) -> None:
        """Refuse an M that no row can exceed, or whose neighbourhoods do not fit."""
        if not self._frugal:
            return
        n_rows = self._source.n_rows or math.inf
        if _FEW_OUTLIERS < n_rows <= max_count:
            raise ValueError(
                f"max_count ({max_count:,}) is not less than the number of rows "
                f"({n_rows:,}), so every row would be an outlier."
            )
        needed = min(self._room(max_count), n_rows) * sieve_bytes(self._n_columns)
        if needed > max(self._memory, _FREELY_TAKEN):
            raise ValueError(
                f"Counting up to M = {max_count:,} neighbours needs working_memory="
                f"{math.ceil(needed / 1e6)} or more. Allow that, or make M smaller "
                "with a lower max_count or a far_fraction nearer to 1."
            )

    def _refuse_share(self, rule: Rule, share: float, most: float) -> None:
        if self._frugal and share > max(most, _FEW_OUTLIERS / self._n_rows):
            raise ValueError(
                f"radius={rule.radius:g} is so small that most rows are outliers: about "
                f"{min(share, 1):.0%} of the {self._n_rows:,} rows have at most "
                f"{rule.max_count} rows within it. Use a larger radius, or radius='auto', "
                "and check that no column is an id or in much larger units than the others."
            )


def _ranked(
    rule: Rule, sightings: list[Sightings], scores: Array, red_shares: RedShares | None
) -> Outliers:
    positions = np.concatenate([np.empty(0, int)] + [s.positions for s in sightings])
    places = np.flatnonzero(scores > rule.radius)
    places = places[np.lexsort([positions[places], -scores[places]])]
    records = [seen.records for seen in sightings]
    return Outliers(
        rule, positions[places], scores[places], records, places, red_shares
    )
