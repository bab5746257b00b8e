"""Kernels that grow regression trees on binned columns, and find each row's leaves."""

from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.old_conditional.margins import MISSING, N_BINS
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.simd import lowest_bit
from skoutlier._numba.splitmix import mix

_MIN_LEAF, _MAX_DEPTH = 5, 14
#: A node tries this many columns, and as many again if none of them splits it.
_N_TRIES = 5
#: A split must lower the squared error by this many times the node's variance.
_SIGNIFICANCE = 8.0
#: Each label in a split costs this many rows' share of its gain: many labels fit noise.
_LABEL_COST = 1.5
#: A node sends missing values on only if more than one of this many rows had one.
_ROWS_PER_MISSING = 50
_ONE, _ALL = np.uint64(1), np.uint64(2**64 - 1)
#: A row moves to node ``left + (bit of mask at its bin of column)``. A leaf is its own
#: ``left`` and has no bit set, so a walk needs no branch. A missing value goes to
#: ``if_missing``. Where few training rows had one, that is the tree's node 0, which holds
#: no rows: the tree abstains. The root is node 1.
NODE = np.dtype(
    [("mask", "u8"), ("column", "u4"), ("left", "u4"), ("if_missing", "u4")]
)


class Forests(NamedTuple):
    """A forest for each of some columns, as flat arrays.

    Trees come in pairs, which share out the training rows by one bit of their hash. A
    row is judged by the tree of each pair that has not seen it.
    """

    nodes: Array
    #: The number of each node that is a leaf.
    leaves: Array
    #: Shaped (forest, pair, 2).
    roots: Array
    depths: Array


@kernel
def hash_rows(bins: Array, salts: Array) -> Array:
    """Hash each row's bins, so that a change of units leaves a row with its trees."""
    hashes = np.zeros(bins.shape[1], np.uint64)
    for j in range(len(bins)):
        for i in range(len(hashes)):
            hashes[i] += salts[j] * np.uint64(bins[j, i])
    for i in range(len(hashes)):
        hashes[i] = mix(hashes[i])
    return hashes


@inlined
def _split_numbers(
    sums: Array, counts: Array, filled: np.uint64, n_rows: int, random: np.uint64
) -> tuple[float, np.uint64]:
    """Return the fall in squared error of a histogram's best split, and its mask.

    The sums are of centred targets, and ``filled`` has a bit for each bin with rows.
    The histogram is left empty for the next column.
    """
    best, mask, total, n_left = 0.0, np.uint64(0), 0.0, 0
    n_missing = counts[MISSING]
    if _MIN_LEAF <= n_missing <= n_rows - _MIN_LEAF:
        best = sums[MISSING] ** 2 / (n_missing * (n_rows - n_missing))
        mask = _ONE << np.uint64(MISSING)
    while filled:
        at = np.uint64(lowest_bit(np.int64(filled)))
        filled &= filled - _ONE
        total += sums[at]
        n_left += counts[at]
        sums[at], counts[at] = 0, 0
        gain = total**2 / (n_left * (n_rows - n_left))
        if gain > best and _MIN_LEAF <= n_left <= n_rows - _MIN_LEAF:
            # The threshold falls at random between this bin and the next filled one.
            gap = np.uint64(lowest_bit(np.int64(filled))) - at
            top = at + ((random & np.uint64(255)) * gap >> np.uint64(8))
            best, mask = gain, ~(_ALL << top << _ONE)
    return best * n_rows, mask


@inlined
def _split_labels(
    sums: Array, counts: Array, filled: np.uint64, n_rows: int, random: np.uint64
) -> tuple[float, np.uint64]:
    """Like ``_split_numbers``, but part the labels by the sign of their mean target."""
    # Labels that the node lacks go either way, so that trees disagree about them.
    mask, total, n_right, n_labels = random & ~filled, 0.0, 0, 0
    while filled:
        at = np.uint64(lowest_bit(np.int64(filled)))
        filled &= filled - _ONE
        n_labels += 1
        if sums[at] > 0:
            total += sums[at]
            n_right += counts[at]
            mask |= _ONE << at
        sums[at], counts[at] = 0, 0
    if not _MIN_LEAF <= n_right <= n_rows - _MIN_LEAF:
        return 0.0, np.uint64(0)
    gain = total**2 / (n_right * (n_rows - n_right)) * n_rows
    return gain * (1 - min((n_labels - 1) / n_rows * _LABEL_COST, 1.0)), mask


@kernel
def grow_tree(
    bins: Array,
    is_label: Array,
    targets: Array,
    has_classes: bool,
    rows: Array,
    predictors: Array,
    seed: np.uint64,
) -> tuple[Array, Array, Array, int]:
    """Grow a tree on ``rows``, and regroup them by leaf, keeping their order in each.

    Returns the nodes, their leaf numbers, where each leaf's rows start, and the depth.
    Splits try columns from ``predictors``, in which the better ones repeat.
    """
    n_most = 2 * (len(rows) // _MIN_LEAF) + 2
    nodes, leaves = np.zeros(n_most, NODE), np.zeros(n_most, np.int32)
    starts = np.zeros(n_most + 1, np.intp)
    # The nodes still to visit: each one's number, its depth and the end of its rows.
    waiting = np.zeros((_MAX_DEPTH + 2, 3), np.intp)
    waiting[0, 0], waiting[0, 2] = 1, len(rows)
    sums, counts = np.zeros(N_BINS), np.zeros(N_BINS, np.int32)
    y, spare = np.empty(len(rows)), np.empty(len(rows), np.uint32)
    tried = np.zeros(len(bins), np.intp)  # The last attempt that tried each column.
    n_waiting, n_nodes, n_leaves, deepest, attempt = 1, 2, 0, 0, 0
    while n_waiting:
        n_waiting -= 1
        node, depth, stop = waiting[n_waiting]
        own = rows[starts[n_leaves] : stop]
        size, best, best_mask, best_column = len(own), 0.0, np.uint64(0), 0
        # The rows come sorted by target, so the two ends show whether a node is pure.
        can_split = size >= 2 * _MIN_LEAF and depth < _MAX_DEPTH
        can_split = can_split and targets[own[0]] != targets[own[size - 1]]
        for _ in range(2 if can_split else 0):
            mean = squares = 0.0
            seed = mix(seed)
            for i in range(size):
                y[i] = targets[own[i]]
                if has_classes:  # Each class takes a random value, anew in each node.
                    y[i] = np.int64(mix(seed + np.uint64(y[i])) >> np.uint64(44))
                mean += y[i]
            for i in range(size):
                y[i] -= mean / size
                squares += y[i] ** 2
            best = squares / size * min(_SIGNIFICANCE, size / 3)
            attempt += 1
            for _ in range(_N_TRIES):
                seed = mix(seed)
                draw = (seed >> np.uint64(32)) * np.uint64(len(predictors))
                column = predictors[draw >> np.uint64(32)]
                if tried[column] == attempt:
                    continue
                tried[column], filled, values = attempt, np.uint64(0), bins[column]
                for i in range(size):
                    at = values[own[i]]
                    sums[at] += y[i]
                    counts[at] += 1
                    filled |= _ONE << np.uint64(at)
                if is_label[column]:
                    gain, mask = _split_labels(sums, counts, filled, size, mix(seed))
                else:
                    gain, mask = _split_numbers(sums, counts, filled, size, mix(seed))
                if gain > best:
                    best, best_mask, best_column = gain, mask, column
            if best_mask:
                break
        nodes[node]["mask"], nodes[node]["column"] = best_mask, best_column
        if not best_mask:
            nodes[node]["left"] = nodes[node]["if_missing"] = node
            leaves[node] = n_leaves
            n_leaves += 1
            starts[n_leaves], deepest = stop, max(deepest, depth)
            continue
        n_left = n_right = n_missing = 0
        values = bins[best_column]
        for i in range(size):
            row = own[i]
            goes_right: Any = np.intp(best_mask >> np.uint64(values[row]) & _ONE)
            own[np.uintp(n_left)] = spare[np.uintp(n_right)] = row
            n_left += 1 - goes_right
            n_right += goes_right
            n_missing += values[row] == MISSING
        for i in range(n_right):
            own[n_left + i] = spare[i]
        nodes[node]["left"] = n_nodes
        if n_missing > size / _ROWS_PER_MISSING:
            side = np.intp(best_mask >> np.uint64(MISSING))
            nodes[node]["if_missing"] = n_nodes + side
        for child, end in (n_nodes + 1, stop), (n_nodes, stop - n_right):
            entry = waiting[n_waiting]
            entry[0], entry[1], entry[2] = child, depth + 1, end
            n_waiting += 1
        n_nodes += 2
    return nodes[:n_nodes], leaves[:n_nodes], starts[: n_leaves + 1], deepest


@kernel
def find_leaves(bins: Array, hashes: Array, forests: Forests) -> Array:
    """Return each row's leaves, or -1, shaped (forest, pair, row)."""
    nodes, roots = forests.nodes, forests.roots
    found = np.empty((len(roots), roots.shape[1], len(hashes)), np.int32)
    reached = np.empty(len(hashes), np.uint32)
    for forest in range(len(roots)):
        for pair in range(roots.shape[1]):
            for i in range(len(hashes)):
                reached[i] = roots[forest, pair, hashes[i] >> np.uint64(pair) & _ONE]
            for _ in range(forests.depths[forest, pair]):
                for i in range(len(hashes)):
                    node = nodes[reached[i]]
                    at = np.uint64(bins[node["column"], np.uintp(i)])
                    at &= np.uint64(
                        N_BINS - 1
                    )  # Shows the compiler that the shift fits.
                    child = np.uint32(node["left"] + (node["mask"] >> at & _ONE))
                    other = node["if_missing"]
                    reached[i] = other if at == MISSING else child
            for i in range(len(hashes)):
                found[forest, pair, i] = forests.leaves[reached[i]]
    return found
