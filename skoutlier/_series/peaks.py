"""Scoring each signal against its own earlier peaks.

A signal's past is cut into 32 to 64 blocks, and each block's highest and lowest value
is kept. Such block maxima do not care that neighbouring rows are alike. When there are
64, neighbours merge; once blocks are at their largest, the oldest is forgotten.
"""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._series.seasons import insert_sorted
from skoutlier._series.signals import (
    FLAT,
    JUMP,
    N_SIGNALS,
    SPANS,
    SPREAD,
    VALUE,
)

_N_BLOCKS, _FEWEST_BLOCKS, _LARGEST_BLOCK = 64, 8, 128
#: How many rows a series remembers.
MEMORY = _N_BLOCKS * _LARGEST_BLOCK
#: A score of 1 is this many times as far beyond the median peak as the highest peak. The
#: value itself is the plainest evidence, and needs less than what is derived from it.
_RECORD_MARGINS = np.where(np.arange(N_SIGNALS) == VALUE, 1.2, 1.4)
#: Earlier peaks must not hide a fault. So a signal also scores 1 at this many times a
#: peak with so wide a gap above it, and at this many times the peaks' upper quartile.
_GAP_MARGIN = 2.0
_GROSS_MARGINS = np.where(np.arange(N_SIGNALS) == JUMP, 6.0, 9.0)
#: Scores are halved while a signal has had only this many independent values.
_WARM_UP = 26
#: However slowly a signal moves, one row in this many plus its span counts as independent.
_LONGEST_CORRELATION = 32
#: Peaks may tie, so they count as spread over this share of the signal's usual range, of
#: the column's resolution, or over this many rows of a run.
_LEAST_SPREAD, _TIE, _LEAST_RUN = 0.08, 0.6, 2.0
#: The most that a signal scores by those two rules, or if it has had no spread at all.
_MOST_FOR_REPEAT = 3.0
_MOST_SCORE = 1e6
_MEDIAN, _QUARTILE, _RECORD, _REPEAT = range(4)

#: The past of one signal. Side 0 holds the signal's peaks, and side 1 its negative's.
PEAKS = np.dtype(
    [
        ("n_values", "u8"),
        # The latest value, and how often the signal has crossed its range's middle.
        ("latest", "f8"),
        ("n_crossings", "f8"),
        ("open_block", "f8", 2),
        ("blocks", "f8", (2, _N_BLOCKS)),
    ]
)


def resolution(x: Array) -> float:
    """Return the step in which a column changes: 1 for counts, about 0 for measurements."""
    changes = np.unique(np.diff(x[~np.isnan(x)]))
    gaps = np.diff(changes)
    gaps = np.sort(gaps[gaps > 1e-6 * np.abs(changes[1:])])  # Not rounding errors.
    return float(gaps[len(gaps) // 2]) if len(gaps) else 0.0


@kernel
def score_signals(
    signals: Array, pasts: Array, resolution: float, margin: float
) -> tuple[Array, Array]:
    """Score the signals of some rows, and add each row to the signals' pasts.

    Also returns each signal's usual range, between the upper quartiles of its peaks.
    A signal that cannot be scored yet has the score 0 and no range.
    """
    scores, usual = np.zeros(signals.shape), np.full((*signals.shape, 2), np.nan)
    ranked = np.zeros((N_SIGNALS, 2, _N_BLOCKS))
    limits = np.zeros((N_SIGNALS, 2, 4))
    counts = np.zeros(N_SIGNALS, np.int64)
    for s in range(N_SIGNALS):
        counts[s] = _rank(pasts[s], SPANS[s], ranked[s])
        _set_limits(limits, ranked, s, counts[s], resolution)
    for i in range(len(signals)):
        # Rounding errors are no deviation.
        extent = limits[VALUE, 0, _QUARTILE] + limits[VALUE, 1, _QUARTILE]
        precision = 1e-12 * abs(signals[i, VALUE]) + 1e-6 * max(extent, 0) + 1e-300
        run = signals[i, FLAT] if signals[i, FLAT] > 0 else np.inf
        for s in range(N_SIGNALS):
            signal, past = signals[i, s], pasts[s]
            if np.isnan(signal):
                continue
            low, high = -limits[s, 1, _QUARTILE], limits[s, 0, _QUARTILE]
            if counts[s] >= _FEWEST_BLOCKS:
                usual[i, s, 0], usual[i, s, 1] = low, high
                caution = margin * (
                    1 + (_WARM_UP / _count_independent(past, SPANS[s])) ** 2
                )
                ratio = -np.inf
                for side in range(1 if s == FLAT else 2):
                    excess = signal * (1 - 2 * side) - limits[s, side, _MEDIAN]
                    least = _in_units_of(s, precision)
                    repeat = excess / max(limits[s, side, _REPEAT], least) / caution
                    ratio = max(ratio, min(repeat, _MOST_FOR_REPEAT))
                    if limits[s, side, _RECORD] > least:
                        ratio = max(ratio, excess / limits[s, side, _RECORD] / caution)
                scores[i, s] = min(ratio, _MOST_SCORE) if ratio > 1 else 1 / (2 - ratio)
            middle = (low + high) / 2
            if counts[s] > 1:
                past.n_crossings += (signal > middle) != (past.latest > middle)
            past.latest = signal
            # A constant column needs some blocks too, to judge its first change by.
            is_kept = s == FLAT or (s == VALUE and counts[s] < _FEWEST_BLOCKS)
            if _learn(past, SPANS[s], signal, 1.0 if is_kept else run):
                counts[s] = _rank_newest(past, SPANS[s], ranked, s, counts[s])
                _set_limits(limits, ranked, s, counts[s], resolution)
    return scores, usual


@inlined
def _in_units_of(s: int, size: float) -> float:
    """Convert a size in the column's units to those of a signal. A run has none."""
    return 0.0 if s == FLAT else np.sqrt(size) if s == SPREAD else size


@inlined
def _set_limits(
    limits: Array, ranked: Array, s: int, n: int, resolution: float
) -> None:
    """Note the median and upper quartile of a signal's peaks, and what may exceed them."""
    upper = 3 * n // 4
    extent = max(ranked[s, 0, upper] + ranked[s, 1, upper], 0)
    step = _in_units_of(s, resolution) / SPANS[s]
    tie = _LEAST_RUN if s == FLAT else _TIE * min(step, extent)
    least = max(_LEAST_SPREAD * extent, tie)
    for side in range(2 if n else 0):
        median, quartile = ranked[s, side, (n - 1) // 2], ranked[s, side, upper]
        record = _RECORD_MARGINS[s] * (ranked[s, side, n - 1] - median + least)
        allowed = min(record, _GROSS_MARGINS[s] * max(quartile - median, least))
        for k in range(upper, n - 1):
            below = _GAP_MARGIN * (ranked[s, side, k] - median + least)
            if ranked[s, side, k + 1] - median > below:
                allowed = min(allowed, below)
        limits[s, side, _MEDIAN], limits[s, side, _QUARTILE] = median, quartile
        limits[s, side, _RECORD], limits[s, side, _REPEAT] = record, allowed


@inlined
def _count_independent(past: np.record, span: int) -> float:
    """Return the effective sample size, from the autocorrelation that crossings imply."""
    n_values = np.float64(past.n_values)
    decorrelation = 0.5 * (np.pi * past.n_crossings / n_values) ** 2
    return n_values * min(max(decorrelation, 1 / (_LONGEST_CORRELATION + span)), 1.0)


@inlined
def _block_size(n_values: int, span: int) -> int:
    size = span
    while size < _LARGEST_BLOCK and n_values >= size * _N_BLOCKS:
        size *= 2
    return size


@inlined
def _learn(past: np.record, span: int, signal: float, run: float) -> bool:
    """Add a value to the past, and return whether it completes a block.

    A block within a ``run`` of equal values is dropped. Dry hours do not tell how large
    a shower may be, and would make each one look like a fault.
    """
    n_before = np.int64(past.n_values)
    size = _block_size(n_before, span)
    place = n_before & (size - 1)  # Sizes are powers of two.
    past.n_values = n_before + 1
    peaks = past.open_block
    peaks[0] = max(peaks[0], signal) if place else signal
    peaks[1] = max(peaks[1], -signal) if place else -signal
    if place < size - 1:
        return False
    if run > size:
        past.n_values = n_before - place
        return False
    blocks = past.blocks
    for side in range(2):
        blocks[side, n_before // size % _N_BLOCKS] = peaks[side]
        if _block_size(n_before + 1, span) > size:
            for k in range(_N_BLOCKS // 2):
                blocks[side, k] = max(blocks[side, 2 * k], blocks[side, 2 * k + 1])
    return True


@inlined
def _count_blocks(past: np.record, span: int) -> int:
    n_values = np.int64(past.n_values)
    return max(0, min(n_values // _block_size(n_values, span), _N_BLOCKS))


@kernel
def _rank(past: np.record, span: int, ranked: Array) -> int:
    """Sort the peaks of the complete blocks into ``ranked``, and return their number."""
    n = _count_blocks(past, span)
    for side in range(2):
        ordered = ranked[side]
        for k in range(n):
            insert_sorted(ordered, k, past.blocks[side, k])
    return n


@inlined
def _rank_newest(past: np.record, span: int, ranked: Array, s: int, n: int) -> int:
    if _count_blocks(past, span) != n + 1:  # Blocks have merged, or one is forgotten.
        return _rank(past, span, ranked[s])
    for side in range(2):
        insert_sorted(ranked[s, side], n, past.open_block[side])
    return n + 1
