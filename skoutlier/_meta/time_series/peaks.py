"""Scoring each signal against its own earlier peaks.

A signal's past is cut into 32 to 64 blocks, and each block's highest and lowest value
is kept. Such block maxima do not care that neighbouring rows are alike. When there are
64, neighbours merge; once blocks are at their largest, the oldest is forgotten.
"""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._meta.time_series.seasons import insert_sorted
from skoutlier._meta.time_series.signals import FLAT, N_SIGNALS, SPANS, VALUE
from skoutlier._numba.compiling import inlined, kernel

_N_BLOCKS, _FEWEST_BLOCKS, _LARGEST_BLOCK = 64, 8, 128
#: How many rows a series remembers.
MEMORY = _N_BLOCKS * _LARGEST_BLOCK
#: A score of 1 is this many times as far beyond the median peak as the highest peak...
_RECORD_MARGIN = 1.3
#: ...or as the upper quartile of the peaks, which a few faults do not move.
_GROSS_MARGIN = 5.0
#: Scores start after this many rows, and are halved at this many independent ones.
_WARM_UP = 24
#: However slowly a signal moves, one row in this many counts as independent.
_LONGEST_CORRELATION = 32
#: Where peaks tie, their spread is this share of their distance from the mean.
_LEAST_SPREAD = 0.2
_LEAST_RUN, _MOST_SCORE = 3.0, 1e12

#: The past of one signal. Side 0 holds the signal's peaks, and side 1 its negative's.
PEAKS = np.dtype(
    [
        ("n_values", "u8"),
        ("mean", "f8"),
        ("latest", "f8"),
        # The mean distances of a value from the mean, and from the value before it.
        ("mean_deviation", "f8"),
        ("mean_step", "f8"),
        ("open_block", "f8", 2),
        ("blocks", "f8", (2, _N_BLOCKS)),
    ]
)


@kernel
def score_signals(
    signals: Array, x: Array, pasts: Array, n_columns: int
) -> tuple[Array, Array]:
    """Score the signals of some rows, and add each row to the signals' pasts.

    Also returns each signal's usual range, between the upper quartiles of its peaks.
    A signal that cannot be scored yet has the score 0 and no range.
    """
    scores, usual = np.zeros(signals.shape), np.full((*signals.shape, 2), np.nan)
    # Among many columns, one goes further by chance alone.
    margin = max(1.0, n_columns / 3) ** 0.15
    ranked = np.zeros((N_SIGNALS, 2, _N_BLOCKS))
    counts = np.zeros(N_SIGNALS, np.int64)
    for s in range(N_SIGNALS):
        counts[s] = _rank(pasts[s], SPANS[s], ranked[s])
    for i in range(len(signals)):
        # Rounding errors, and a thousandth of the column's range, are no deviation.
        middle = counts[VALUE] // 2
        extent = abs(ranked[VALUE, 0, middle] + ranked[VALUE, 1, middle])
        precision = 1e-12 * abs(x[i]) + 1e-3 * extent + 1e-300
        for s in range(N_SIGNALS):
            signal, past, n = signals[i, s], pasts[s], counts[s]
            if np.isnan(signal):
                continue
            caution = margin * (1 + (_WARM_UP / _count_independent(past)) ** 2)
            is_ready = n >= _FEWEST_BLOCKS and past.n_values >= _WARM_UP
            for side in range(is_ready * (1 if s == FLAT else 2)):
                sign, typical = 1 - 2 * side, ranked[s, side, (n - 1) // 2]
                quartile, record = ranked[s, side, n - n // 4], ranked[s, side, n - 1]
                spread = _LEAST_SPREAD * abs(typical - sign * past.mean)
                spread += _LEAST_RUN if s == FLAT else precision
                excess = (sign * signal - typical) / caution
                ratio = excess / min(
                    _RECORD_MARGIN * (record - typical + spread),
                    _GROSS_MARGIN * (quartile - typical + spread),
                )
                score = min(ratio, _MOST_SCORE) if ratio > 1 else 1 / (2 - ratio)
                scores[i, s] = max(scores[i, s], score)
                usual[i, s, 1 - side] = sign * quartile
            if _learn(past, SPANS[s], signal):
                counts[s] = _rank_newest(past, SPANS[s], ranked, s, n)
    return scores, usual


@inlined
def _count_independent(past: np.record) -> float:
    """Return the effective sample size, from the ratio of von Neumann (1941)."""
    smoothness = past.mean_deviation / past.mean_step if past.mean_step else 0.0
    return past.n_values / min(max(2 * smoothness**2, 1.0), _LONGEST_CORRELATION)


@inlined
def _block_size(n_values: int, span: int) -> int:
    size = span
    while size < _LARGEST_BLOCK and n_values >= size * _N_BLOCKS:
        size *= 2
    return size


@inlined
def _learn(past: np.record, span: int, signal: float) -> bool:
    """Add a value to the past, and return whether it completes a block."""
    n_before = np.int64(past.n_values)
    size = _block_size(n_before, span)
    place = n_before & (size - 1)  # Sizes are powers of two.
    past.n_values = n_before + 1
    rate = 1 / min(n_before + 1, MEMORY)
    step = abs(signal - past.latest) if n_before else 0.0
    past.mean += rate * (signal - past.mean)
    past.mean_deviation += rate * (abs(signal - past.mean) - past.mean_deviation)
    past.mean_step += rate * (step - past.mean_step)
    past.latest = signal
    peaks = past.open_block
    peaks[0] = max(peaks[0], signal) if place else signal
    peaks[1] = max(peaks[1], -signal) if place else -signal
    if place < size - 1:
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
