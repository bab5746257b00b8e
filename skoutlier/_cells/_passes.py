"""The passes that find DB(p, D) outliers, in their order, for every kind of source."""

import math
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from skoutlier._cells._colours import Census, in_order
from skoutlier._cells._estimate import RedShares
from skoutlier._cells._nearest import Found, Nearest, Sightings, Targets, target_bytes
from skoutlier._cells._rule import Rule
from skoutlier._cells._sieve import FewCleared, Sieve, Sieved, sieve_bytes
from skoutlier._cells._source import Source
from skoutlier._cells._survey import Sample, Survey
from skoutlier._cells._table import CellTable
from skoutlier._types import Array
from skoutlier._validation import check_choice, check_count, check_n_jobs, check_number

#: The share of rows that ``radius="auto"`` flags, and the sample that it is fitted to.
_AUTO_SHARE, AUTO_SAMPLE = 0.01, 2048
#: The sample that tells whether most rows are outliers.
_PROBE_SAMPLE = 256
#: Up to this many outliers are returned even if they are most of the rows.
_FEW_OUTLIERS = 1000


class Settings(NamedTuple):
    """The parameters that ``CellDBOutlier`` and ``find_db_outliers`` share."""

    radius: float | str
    far_fraction: float | None
    max_count: int
    method: str
    random_state: Any
    n_jobs: int | None

    def check(self) -> None:
        if isinstance(self.radius, str):
            check_choice(self.radius, "radius, unless it is a number,", ["auto"])
        else:
            check_number(self.radius, "radius", min_val=0, include_boundaries="neither")
        if self.far_fraction is not None:
            bounds = {"min_val": 0, "max_val": 1, "include_boundaries": "neither"}
            check_number(self.far_fraction, "far_fraction", **bounds)
        check_count(self.max_count, "max_count")
        check_choice(self.method, "method", ("exact", "probabilistic"))
        check_random_state(self.random_state)
        check_n_jobs(self.n_jobs)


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
    """One search for outliers. ``memory`` is the number of bytes that it works in."""

    def __init__(
        self, source: Source, settings: Settings, memory: float, refuse_most: bool
    ) -> None:
        self._source, self._settings = source, settings
        self._memory, self._refuse_most = memory, refuse_most
        self._n_columns, self._n_jobs = source.n_columns, settings.n_jobs

    def run(self) -> Outliers:
        rule = self._resolve_rule()
        red_shares = self._red_shares(rule)
        fixed_cells = red_shares.cells if red_shares else None
        suspects, reach, red_cells = self._sieve(rule, fixed_cells)

        sightings: list[Sightings] = []
        scores = [np.empty(0)]
        for batch in self._batches(suspects, rule.max_count) if rule.max_count else []:
            targets = Targets(
                suspects[batch],
                rule.max_count + 1,
                red_cells,
                self._n_jobs,
                reach[batch],
                skip_red=bool(red_shares),
            )
            found = self._measure(targets, "scoring the suspects")
            by_target = rule.scores(
                targets.rows, found.distances, red_shares, self._n_jobs
            )
            sightings += found.sightings
            scores += [by_target[seen.targets] for seen in found.sightings]
            del targets, found
        outliers = _ranked(rule, sightings, np.concatenate(scores), red_shares)
        if self._refuse_most and len(outliers.scores) > max(
            _FEW_OUTLIERS, self._n_rows / 2
        ):
            raise self._too_many(rule, len(outliers.scores) / self._n_rows)
        return outliers

    @property
    def _n_rows(self) -> int:
        assert self._source.n_rows is not None
        return self._source.n_rows

    def _room(self, max_count: int) -> int:
        """The number of rows in a pool. It has to hold several neighbourhoods."""
        return max(int(self._memory / sieve_bytes(self._n_columns)), 16 * max_count, 64)

    def _resolve_rule(self) -> Rule:
        radius, far_fraction, max_count = self._settings[:3]
        if isinstance(radius, str):
            sample = self._survey(AUTO_SAMPLE)
            max_count = auto_max_count(self._settings, self._n_rows)
            scores = self._sample_scores(sample, max_count, np.inf)
            return Rule(auto_radius(scores, sample.weights, self._n_rows), max_count)
        if far_fraction is not None:
            if self._source.n_rows is None:
                self._survey(1)
            max_count = _max_count(far_fraction, self._n_rows)
        return Rule(float(radius), int(max_count))

    def _survey(self, size: int) -> Sample:
        seed = 0
        if self._settings.random_state is not None:
            seed = int(
                check_random_state(self._settings.random_state).randint(2**31 - 1)
            )
        survey = partial(Survey, size, seed, self._n_columns, self._n_jobs)
        return self._source.scan(survey, "drawing a sample")

    def _sample_scores(self, sample: Sample, max_count: int, reach: float) -> Array:
        no_cells = CellTable(0, self._n_columns)
        scores = np.empty(len(sample.rows))
        for batch in self._batches(sample.rows, max_count):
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
        if self._refuse_most and not isinstance(self._settings.radius, str):
            try:
                return self._source.scan(partial(sieve, wary=True), "clearing rows")
            except FewCleared:
                pass  # The rows to come may yet clear them. A sample will tell.
            sample = self._survey(_PROBE_SAMPLE)
            scores = self._sample_scores(sample, rule.max_count, rule.sure_radius)
            share = sample.weights[scores > rule.sure_radius].sum() / self._n_rows
            if share > 0.6 and share * self._n_rows > _FEW_OUTLIERS:  # Clear of noise.
                raise self._too_many(rule, share)
        return self._source.scan(sieve, "clearing rows")

    def _batches(self, rows: Array, max_count: int) -> list[Array]:
        """Part the positions so that each batch fits, with equal rows together."""
        size = max(64, self._memory // target_bytes(self._n_columns, max_count + 1))
        if len(rows) <= size:
            return [np.arange(len(rows))] if len(rows) else []
        numbers = CellTable(0, self._n_columns).add(rows, self._n_jobs) // int(size)
        return [np.flatnonzero(numbers == n) for n in range(numbers.max() + 1)]

    def _measure(self, targets: Targets, purpose: str) -> Found:
        room = self._room(targets.k) // 4
        return self._source.scan(partial(Nearest, targets, room, self._n_jobs), purpose)

    def _too_many(self, rule: Rule, share: float) -> ValueError:
        return ValueError(
            f"radius={rule.radius:g} is so small that most rows are outliers: about "
            f"{min(share, 1):.0%} of the {self._n_rows:,} rows have at most "
            f"{rule.max_count} rows within it. Use a larger radius, or radius='auto', "
            "and check that no column is an id or in much larger units than the others."
        )


def auto_max_count(settings: Settings, n_rows: int) -> int:
    """Return M for ``radius="auto"``, which needs more rows than that."""
    max_count = int(settings.max_count)
    if settings.far_fraction is not None:
        max_count = _max_count(settings.far_fraction, n_rows)
    if n_rows == 1:
        raise ValueError("radius='auto' needs two rows or more, got n_samples = 1.")
    if max_count >= n_rows:
        warnings.warn(
            f"max_count ({max_count}) is not less than the number of rows "
            f"({n_rows}), so it is set to {n_rows - 1}.",
            stacklevel=2,
        )
    return min(max_count, n_rows - 1)


def auto_radius(scores: Array, weights: Array, n_rows: int) -> float:
    """Return D for ``radius="auto"``, from scores that each stand for some rows."""
    order = np.argsort(-scores)
    spared = scores[order][weights[order].cumsum() > math.ceil(_AUTO_SHARE * n_rows)]
    return float(spared[0]) if len(spared) else 0.0


def _max_count(far_fraction: float, n_rows: int) -> int:
    """Return floor(N * (1 - p)) for the p that was meant, rather than its float."""
    if isinstance(far_fraction, np.floating):
        far_fraction = float(str(far_fraction))
    max_count = min(math.floor(n_rows * (1 - far_fraction + 4e-16)), n_rows - 1)
    if max_count == 0:
        warnings.warn(
            f"With far_fraction={far_fraction} and {n_rows} rows, an outlier would "
            "have no row within the radius, not even itself. So there are no outliers: "
            "lower far_fraction, or use max_count.",
            stacklevel=2,
        )
    return max_count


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
