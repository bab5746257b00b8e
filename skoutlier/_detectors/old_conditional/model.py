"""The model of an encoded table, and the surprise that it gives each value."""

import numpy as np

from skoutlier._core.lookup import RowLookup, count_copies, fingerprints
from skoutlier._core.types import Array
from skoutlier._detectors.old_conditional.learning import Training
from skoutlier._detectors.old_conditional.margins import (
    N_BINS,
    fit_margins,
    judge_margins,
)
from skoutlier._detectors.old_conditional.predictors import Predictors, Verdicts
from skoutlier._detectors.old_conditional.tails import (
    GROSS,
    UNREADABLE,
    USUAL,
    Precedents,
    fit_tail,
    temper,
)
from skoutlier._detectors.old_conditional.trees import hash_rows
from skoutlier._numba.compiling import kernel, read_only
from skoutlier._numba.threads import map_chunks
from skoutlier._tables.encoding import Feature

#: The least scale of a predictor's tail, for numbers and for labels.
_LEAST_SCALES = 0.2, 0.28
#: A block of rows has about this many intermediate results, so that they stay in cache.
_BLOCK_VALUES = 60_000


class Model:
    """Each column's own distribution, its predictors, and their calibration.

    ``counts`` has the label counts of each feature. The same rows, counts and seed always
    give the same model, in whatever order the rows come.
    """

    def __init__(
        self,
        rows: Array,
        features: list[Feature],
        counts: list[Array],
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self.rows = rows = read_only(np.ascontiguousarray(rows, np.float64))
        self.counts, self.seed = counts, seed
        self.margins = fit_margins(rows, features, counts)
        self.is_label = self.margins.columns["n_labels"] > 0
        n_empty = np.count_nonzero(np.isnan(rows).all(axis=1))
        # An empty row is an error, unless they are common or any new row may look so.
        is_expected = n_empty > max(5, len(rows) / 100) or all(
            feature.is_open for feature in features
        )
        self._empty_surprise = 0.0 if is_expected else UNREADABLE

        rng, varies = np.random.default_rng(seed), (rows != rows[0]).any(axis=0)
        # A constant column takes no part in the hash, so it changes no tree.
        self._salts = np.zeros(len(features), np.uint64)
        self._salts[varies] = rng.integers(2**63, size=varies.sum(), dtype=np.uint64)
        prints = fingerprints(rows, n_jobs)
        self._lookup = RowLookup.of(prints)[0]
        self.predictors = Predictors(
            self._shuffled(prints, rng), self.margins, seed, n_jobs
        )
        n_results = len(features) + len(self.predictors.columns)
        #: The number of rows to judge at once.
        self.block_size = max(64, min(1024, _BLOCK_VALUES // n_results))

        blocks = map_chunks(
            lambda a, b: self.judge(rows[a:b]), len(rows), self.block_size, n_jobs
        )
        verdicts = Verdicts(*map(np.hstack, zip(*blocks, strict=True)))
        del blocks
        self._calibrate(verdicts)
        surprises = self._highest(verdicts)
        self._precedents = Precedents.of(np.where(np.isinf(rows.T), 0, surprises))
        temper(surprises, rows, self._precedents)
        #: The outlier score of each of ``rows``.
        self.scores = _row_scores(rows, surprises, self._empty_surprise)

    def _shuffled(self, prints: Array, rng: np.random.Generator) -> Training:
        """Put the rows in a random order, which their given order does not affect."""
        targets, bins, alone = judge_margins(self.rows, self.margins)
        plausible = np.where(self._is_gross(alone), np.nan, targets)
        is_far = (alone > USUAL) & ~self.is_label[:, None] & ~np.isnan(targets)
        hashes = hash_rows(bins, self._salts)
        order = prints.argsort()
        order = order[hashes[order].argsort(kind="stable")]
        halves = hashes[order]
        # Rows with equal bins alternate between the trees of a pair. Otherwise the tree
        # that judges a common row would never have seen one like it.
        is_second = count_copies(halves)[0] % 2 == 1
        halves[is_second] = ~halves[is_second]
        shuffle = rng.permutation(len(order))
        arrays = self.rows.T, targets, plausible, is_far, bins
        by_column = [array.take(order[shuffle], axis=1) for array in arrays]
        return Training._make([*by_column, self.is_label, halves[shuffle]])

    def _is_gross(self, alone: Array) -> Array:
        """Mark the numbers that are wrong on their own."""
        return (alone >= GROSS) & ~self.is_label[:, None]

    def _calibrate(self, verdicts: Verdicts) -> None:
        """Fit each predictor's tail to the training rows' out-of-sample deviations."""
        (alone, bins, deviations, expected), columns = verdicts, self.predictors.columns
        self._origins = np.empty((len(columns), N_BINS))
        self._scales = np.empty(len(columns))
        is_known = ~np.isnan(deviations) & ~self._is_gross(alone)[columns]
        for p, column in enumerate(columns):
            known = deviations[p, is_known[p]]
            least = _LEAST_SCALES[int(self.is_label[column])]
            origin, self._scales[p] = fit_tail(np.sort(known), least, is_bounded=True)
            # A value that is mispredicted wherever it occurs belongs to a regular
            # minority, so each bin's origin moves by its mean excess over 3 scales.
            # Five more rows in the mean keep a lone error from excusing itself.
            at = bins[column, is_known[p]]
            excess = np.maximum(known - origin - 3 * self._scales[p], 0)
            sizes = np.bincount(at, None, N_BINS)
            self._origins[p] = origin + np.bincount(at, excess, N_BINS) / (sizes + 5)
        # A label's weaker predictor is often wrong where the better one is right, so
        # its scale widens with its error rate.
        for column in np.flatnonzero(self.is_label):
            own = np.flatnonzero(columns == column)
            errors = 0.01 + (expected[own] != self.rows[:, column]).mean(axis=1)
            self._scales[own] *= np.cbrt(errors / errors.min(initial=2))

    def judge(self, X: Array) -> Verdicts:
        """Apply each predictor to a block of rows."""
        X = read_only(X.astype(np.float64, copy=False))
        return self.predictors.judge(X, self._salts, self._lookup)

    def by_predictor(self, verdicts: Verdicts) -> Array:
        """Return the surprise of each predictor at each row; 0 where it has no opinion."""
        origins = np.take_along_axis(
            self._origins, verdicts.bins[self.predictors.columns], axis=1
        )
        return np.fmax((verdicts.deviations - origins) / self._scales[:, None], 0)

    def surprises(self, X: Array) -> Array:
        """Return the surprise of each value of a block, with a row for each column."""
        X = read_only(X.astype(np.float64, copy=False))
        surprises = self._highest(self.judge(X))
        temper(surprises, X, self._precedents)
        return surprises

    def _highest(self, verdicts: Verdicts) -> Array:
        """Return each value's highest surprise, overwriting ``verdicts.alone``."""
        columns = self.predictors.columns
        alone, bins, deviations, _ = verdicts
        return _raise_to_highest(
            alone, bins, deviations, columns, self._origins, self._scales
        )

    def score(self, X: Array, n_jobs: int | None) -> Array:
        """Return the outlier score of each row."""

        def score_block(start: int, stop: int) -> Array:
            block = read_only(X[start:stop].astype(np.float64, copy=False))
            return _row_scores(block, self.surprises(block), self._empty_surprise)

        return np.concatenate(map_chunks(score_block, len(X), self.block_size, n_jobs))


@kernel
def _raise_to_highest(
    alone: Array,
    bins: Array,
    deviations: Array,
    columns: Array,
    origins: Array,
    scales: Array,
) -> Array:
    """Raise each value's surprise, in place, to the highest that a predictor gives it."""
    for p, j in enumerate(columns):
        for i in range(alone.shape[1]):
            surprise = (deviations[p, i] - origins[p, bins[j, i]]) / scales[p]
            alone[j, i] = surprise if surprise > alone[j, i] else alone[j, i]
    return alone


@kernel
def _row_scores(X: Array, surprises: Array, empty_surprise: float) -> Array:
    """Return each row's highest surprise, plus half of its second highest."""
    scores = np.empty(len(X))
    for i in range(len(X)):
        first, second, is_empty = 0.0, 0.0, True
        for j in range(len(surprises)):
            second = max(second, min(first, surprises[j, i]))
            first = max(first, surprises[j, i])
            is_empty &= np.isnan(X[i, j])
        scores[i] = max(first + second / 2, empty_surprise * is_empty)
    return scores
