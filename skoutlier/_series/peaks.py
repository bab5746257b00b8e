"""Scoring each signal against its own earlier peaks.

A signal's past is cut into 32 to 64 blocks, and each block's highest and lowest value
is kept. Such block maxima do not care that neighbouring rows are alike. When there are
64, neighbours merge; once blocks are at their largest, the oldest is forgotten.
"""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel

N_BLOCKS, FEWEST_BLOCKS, LARGEST_BLOCK = 64, 8, 128
# NAB and the incident suites of benchmarks.time_series chose the next four.
#: A ratio of 1 is this many times as far beyond the median peak as the highest peak...
_RECORD = 1.4
#: ...but faults must not hide later ones. So it is at most this many times as far as a
#: peak with so wide a gap above it, and this many times as far as the upper quartile.
_GAP, _QUARTILES = 1.8, 7.0
#: Peaks may tie, so they count as spread over this share of the signal's usual range, or
#: of its resolution.
_LEAST_SPREAD, _TIE = 0.08, 0.6
#: Ratios are halved while a signal has had only this many independent values.
_WARM_UP = 26
#: However slowly a signal moves, one row in this many plus its span is independent.
_LONGEST_CORRELATION = 32
#: A row with a ratio from ``GROSS`` is not learnt, unless this share of the rows is like
#: that: then the column has a second state, such as busy beside idle.
GROSS, _SECOND_STATE, _SHARE_SPAN = 2.0, 0.02, 1024
_HIGHEST_RATIO = 1e6

#: The past of one signal. Side 0 holds the signal's peaks, and side 1 its negative's.
PEAKS = np.dtype(
    [
        ("n_values", "u8"),
        # The latest value, and how often the signal has crossed its range's middle.
        ("latest", "f8"),
        ("n_crossings", "f8"),
        ("caution", "f8"),
        ("open_block", "f8", 2),
        ("blocks", "f8", (2, N_BLOCKS)),
        # For the first signal of a group: what tells the rows that are not learnt.
        ("n_rows", "f8"),
        ("gross_share", "f8"),
        ("gross_value", "f8"),
    ]
)
#: How to judge one signal.
RULE = np.dtype(
    [
        # The rows that it averages over, and 2 if low values count as well as high ones.
        ("span", "i8"),
        ("n_sides", "i8"),
        # What its limit is multiplied by. A relative one is a multiple of the median peak.
        ("margin", "f8"),
        ("is_relative", "?"),
        ("learns_runs", "?"),
        # The steps in which it changes, and a size that never matters.
        ("resolution", "f8"),
        ("negligible", "f8"),
    ]
)


def size_rule(span: int, margin: float, is_relative: bool, negligible: float) -> Array:
    """Return the rule for a signal such as a distance, of which only high values count."""
    return np.array([[(span, 1, margin, is_relative, True, 0, negligible)]], RULE)


@kernel
def score_signals(
    signals: Array, values: Array, runs: Array, rules: Array, pasts: Array, usual: Array
) -> Array:
    """Return how far each signal goes, as a ratio to its limit, and learn it.

    Signals have the shape (n_groups, n_signals, n_rows), where a group is a column with
    its ``values`` and the ``runs`` of equal ones. What cannot be judged yet gets -inf.
    Unless ``usual`` is empty, it is filled with each signal's usual low and high.
    """
    ratios = np.full(signals.shape, -np.inf)
    ranked, limits = np.zeros((2, N_BLOCKS)), np.zeros((3, 2))
    for j in range(len(signals)):
        is_skipped = np.zeros(signals.shape[2], np.bool_)
        for s in range(signals.shape[1]):
            past, rule, signal = pasts[j, s], rules[j, s], signals[j, s]
            size, n_blocks = _rank(past, rule, ranked)
            is_ready = _set_limits(past, rule, ranked, n_blocks, limits)
            for i in range(len(signal)):
                if np.isnan(signal[i]):
                    continue
                ratio = -np.inf
                if is_ready:
                    for side in range(rule.n_sides):
                        excess = signal[i] * (1 - 2 * side) - limits[0, side]
                        ratio = max(ratio, excess * limits[1, side])
                    ratios[j, s, i] = min(ratio, _HIGHEST_RATIO)
                    if usual.size:
                        usual[0, j, s, i] = -limits[2, 1]
                        usual[1, j, s, i] = limits[2, 0]
                if s == 0:
                    is_skipped[i] = _is_fault(past, ratio > GROSS, values[j, i])
                if is_skipped[i]:
                    continue
                middle = (limits[2, 0] - limits[2, 1]) / 2
                past.n_crossings += (signal[i] > middle) != (past.latest > middle)
                past.latest = signal[i]
                run = 0.0 if rule.learns_runs else runs[j, i]
                if _learn(past, size, signal[i], run):
                    _close_block(past, size, ranked, n_blocks)
                    n_blocks = min(n_blocks + 1, N_BLOCKS)
                    if _block_size(past, rule) > size:
                        size, n_blocks = _rank(past, rule, ranked)
                    past.caution = _caution(past, rule.span)
                    is_ready = _set_limits(past, rule, ranked, n_blocks, limits)
    return ratios


def score_sizes(
    sizes: Array, rules: Array, pasts: Array, usual: Array | None = None
) -> Array:
    """Score signals that each stand alone, of shape (n_signals, n_rows)."""
    blank = np.full(sizes.shape, np.nan)
    signals = np.ascontiguousarray(sizes[:, None])
    usual = np.empty((0,) * 4) if usual is None else usual
    return score_signals(signals, blank, blank, rules, pasts, usual)[:, 0]


@inlined
def _is_fault(past: np.record, is_gross: bool, value: float) -> bool:
    """Say whether a row is to be kept from the past, and count it."""
    past.n_rows = min(past.n_rows + 1, _SHARE_SPAN)
    past.gross_share += (is_gross - past.gross_share) / past.n_rows
    if not is_gross:
        return False
    # The very same gross value again is a code, such as -999, however common it is.
    is_code, past.gross_value = value == past.gross_value, value
    return is_code or past.gross_share < _SECOND_STATE


@kernel
def _set_limits(
    past: np.record, rule: np.record, ranked: Array, n: int, limits: Array
) -> bool:
    """Note the median peaks, 1 over what may exceed them, and their upper quartiles.

    Return whether there are enough blocks to judge by.
    """
    upper = 3 * n // 4
    extent = max(ranked[0, upper] + ranked[1, upper], 0.0)
    least = max(_LEAST_SPREAD * extent, _TIE * min(rule.resolution, extent))
    least = max(least, rule.negligible, 1e-11 * abs(ranked[0, upper]), 1e-300)
    for side in range(2):
        median, quartile = ranked[side, (n - 1) // 2], ranked[side, upper]
        allowed = min(
            _RECORD * (ranked[side, n - 1] - median + least),
            _QUARTILES * max(quartile - median, least),
        )
        for k in range(upper, n - 1):
            below = _GAP * (ranked[side, k] - median + least)
            if ranked[side, k + 1] - median > below:
                allowed = min(allowed, below)
        limits[0, side], limits[2, side] = median, quartile if n else 0.0
        limits[1, side] = 1 / (allowed * past.caution * rule.margin)
    if rule.is_relative:
        limit = rule.margin * np.hypot(max(limits[0, 0], 0.0), rule.negligible)
        limits[1, 0] = 1 / (limit - limits[0, 0])
    return n >= FEWEST_BLOCKS


@inlined
def _caution(past: np.record, span: int) -> float:
    """Return a factor that falls to 1 as the signal gathers independent values.

    Their number comes from the autocorrelation that the crossings imply.
    """
    n_values = np.float64(past.n_values)
    decorrelation = 0.5 * (np.pi * past.n_crossings / n_values) ** 2
    share = min(max(decorrelation, 1 / (_LONGEST_CORRELATION + span)), 1.0)
    return 1 + (_WARM_UP / (n_values * share)) ** 2


@inlined
def _block_size(past: np.record, rule: np.record) -> int:
    size = 1
    while size < LARGEST_BLOCK and (
        size < rule.span or past.n_values >= size * N_BLOCKS
    ):
        size *= 2
    return size


@inlined
def _learn(past: np.record, size: int, signal: float, run: float) -> bool:
    """Add a value to the past, and return whether it completes a block.

    A block within a ``run`` of equal values is dropped. Dry hours do not tell how large
    a shower may be, and would make each one look like a fault.
    """
    n_before = np.int64(past.n_values)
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
    return True


@kernel
def _close_block(past: np.record, size: int, ranked: Array, n: int) -> None:
    slot = (np.int64(past.n_values) // size - 1) % N_BLOCKS
    for side in range(2):
        blocks, ordered, n_kept = past.blocks[side], ranked[side], min(n, N_BLOCKS - 1)
        if n == N_BLOCKS:
            for k in range(np.searchsorted(ordered, blocks[slot]), n_kept):
                ordered[k] = ordered[k + 1]
        blocks[slot] = past.open_block[side]
        _insert(ordered, n_kept, blocks[slot])
        if size < LARGEST_BLOCK and slot == N_BLOCKS - 1:
            for k in range(N_BLOCKS // 2):
                blocks[k] = max(blocks[2 * k], blocks[2 * k + 1])


@kernel
def _rank(past: np.record, rule: np.record, ranked: Array) -> tuple[int, int]:
    """Sort the complete blocks' peaks into ``ranked``. Return their size and number."""
    size = _block_size(past, rule)
    n = min(np.int64(past.n_values) // size, N_BLOCKS)
    for side in range(2):
        for k in range(n):
            _insert(ranked[side], k, past.blocks[side, k])
    return size, n


@inlined
def _insert(ordered: Array, n: int, value: float) -> None:
    while n and ordered[n - 1] > value:
        ordered[n] = ordered[n - 1]
        n -= 1
    ordered[n] = value
