"""Kernels that grow isolation trees and walk rows down them."""

from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.magnitude import differ
from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.splitmix import STEP, mix

# Rows walk a tree side by side, as many as stay in the first-level cache with it.
_BLOCK_BYTES = 24_000
# c(n) - c(n / 2): how much an even split shortens the expected path.
_EVEN_SPLIT = 2 * np.log(2)
# After this many random columns were constant in a node, the others are searched.
_MOST_DRAWS = 64
_FLOAT32_ROUNDING = 2.0**-23


class Nodes(NamedTuple):
    """Trees as flat arrays, with an entry for each node.

    A row moves to node ``left + (value > split)``. A leaf is its own ``left`` and
    has an infinite ``split``, so every walk takes the same number of steps and needs
    no branch.
    """

    column: Array
    split: Array
    left: Array
    #: Whether a missing value goes right.
    missing_right: Array
    #: The path length of a row that ends here.
    length: Array
    #: How much more than even splits the splits above this node shortened its path.
    surprise: Array


def empty_nodes(count: int) -> Nodes:
    """Return room for ``count`` nodes."""
    kinds = (np.uint32, np.float64, np.uint32, np.bool_, np.float64, np.float32)
    return Nodes(*(np.empty(count, kind) for kind in kinds))


def check_trees(nodes: Nodes, roots: Array, n_columns: int) -> None:
    """Refuse trees from a file if a walk down them could leave the arrays."""
    n_nodes = len(nodes.left)
    for field, expected in zip(nodes, empty_nodes(0), strict=True):
        if field.shape != (n_nodes,) or field.dtype != expected.dtype:
            raise ValueError("The trees' arrays have the wrong shape or type.")
    can_go_right = (nodes.split != np.inf) | nodes.missing_right
    reachable = np.concatenate([roots, nodes.left.astype(np.int64) + can_go_right])
    if roots.min() < 0 or reachable.max() >= n_nodes or nodes.column.max() >= n_columns:
        raise ValueError("The trees refer to nodes or columns that do not exist.")


def depth_limit(sample_size: int) -> int:
    """Return the depth at which a tree stops growing: that of a balanced one."""
    return max(1, (sample_size - 1).bit_length())


def mean_path_lengths(most_rows: int) -> Array:
    """Return c(n), the mean depth of a row in a full tree of n, up to ``most_rows``."""
    n = np.arange(3, most_rows + 1)
    beyond_two = 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n
    return np.concatenate([[0, 0, 1], beyond_two])[: most_rows + 1]


@inlined
def _uniform(state: Array) -> float:
    """Draw from [0, 1) by SplitMix64. Each tree has a ``state`` of its own."""
    bits = mix(state[0])
    state[0] += STEP
    return (bits >> np.uint64(11)) * 2.0**-53


@inlined
def _draw(drawn: Array, taken: Array, replace: bool, state: Array) -> None:
    """Fill ``drawn`` with positions in ``taken``, by Floyd's method.

    ``taken`` is all False before and after.
    """
    for i in range(len(drawn)):
        last = len(taken) - (1 if replace else len(drawn) - i)
        position = int(_uniform(state) * (last + 1))
        drawn[i] = last if taken[position] else position
        taken[drawn[i]] = not replace
    for position in drawn:
        taken[position] = False


# The next kernels take a ``table``: the ``data, indices, indptr, n_columns`` of a CSR
# array, or of a dense array with None for the two in the middle. ``data`` has two axes
# either way. numba compiles only the branch that applies, if None is an argument.


@inlined
def _read_column(
    data: Array, indices: Any, indptr: Any, rows: Array, column: int, values: Array
) -> tuple[float, float]:
    """Copy a column's ``rows`` to ``values``; return their extremes, NaN aside."""
    low, high = np.inf, -np.inf
    for i in range(len(rows)):
        if indices is None:
            value = data[np.uintp(rows[i]), np.uintp(column)]
        else:
            at, end = indptr[rows[i]], indptr[rows[i] + 1]
            at += np.searchsorted(indices[at:end], column)
            value = data[at, 0] if at < end and indices[at] == column else 0.0
        values[i] = value
        low = value if value < low else low
        high = value if value > high else high
    return low, high


@inlined
def _mark_nonzero(
    data: Array, indices: Any, indptr: Any, rows: Array, nonzero: Array
) -> None:
    for row in rows:
        if indices is None:
            for column in range(data.shape[1]):
                nonzero[column] |= data[row, column] != 0
        else:
            for at in range(indptr[row], indptr[row + 1]):
                nonzero[indices[at]] |= data[at, 0] != 0


@inlined
def _choose_column(
    table: Any, rows: Array, columns: Array, values: Array, state: Array
) -> tuple[int, float, float]:
    """Draw one of ``columns`` that varies in ``rows``, or -1, and read its values."""
    data, indices, indptr, _ = table
    for _draws in range(min(len(columns), _MOST_DRAWS)):
        column = columns[int(_uniform(state) * len(columns))]
        low, high = _read_column(data, indices, indptr, rows, column, values)
        if low < high and differ(low, high):
            return column, low, high
    return _search_columns(table, rows, columns, values, state)


@kernel
def _search_columns(
    table: Any, rows: Array, columns: Array, values: Array, state: Array
) -> tuple[int, float, float]:
    """Try in random order every column that is not all zeros in ``rows``."""
    data, indices, indptr, n_columns = table
    nonzero = np.zeros(n_columns, np.bool_)
    _mark_nonzero(data, indices, indptr, rows, nonzero)
    untried = np.empty(len(columns), np.intp)
    n_untried = 0
    for column in columns:
        untried[n_untried] = column
        n_untried += nonzero[column]
    for last in range(n_untried - 1, -1, -1):
        position = int(_uniform(state) * (last + 1))
        column, untried[position] = untried[position], untried[last]
        low, high = _read_column(data, indices, indptr, rows, column, values)
        if low < high and differ(low, high):
            return column, low, high
    return -1, 0.0, 0.0


@inlined
def _partition(
    rows: Array, values: Array, split: float, state: Array
) -> tuple[int, bool]:
    """Move the rows that go left to the front; return their count and the side for NaN.

    A missing value goes right as often as the known values do, so that it isolates
    neither its own row nor the others.
    """
    n_known = n_right = 0
    for i in range(len(rows)):
        n_known += values[i] == values[i]
        n_right += values[i] > split
    right_share = n_right / n_known
    n_left = 0
    for i in range(len(rows)):
        goes_left = values[i] <= split
        if np.isnan(values[i]):
            goes_left = _uniform(state) >= right_share
        rows[i], rows[np.uintp(n_left)] = rows[np.uintp(n_left)], rows[i]
        n_left += goes_left
    return n_left, _uniform(state) < right_share


@inlined
def _set_split(
    nodes: Nodes, node: int, column: int, split: float, left: int, missing_right: bool
) -> None:
    nodes.column[node] = column
    nodes.split[node] = split
    nodes.left[node] = left
    nodes.missing_right[node] = missing_right


@inlined
def _enclose_duplicates(
    nodes: Nodes,
    node: int,
    free: int,
    column: int,
    value: float,
    margin: float,
    above: bool,
) -> tuple[int, int]:
    """Split a leaf of equal rows just above or below them, with room for float32's copies.

    Return the new leaf that holds them, and the one for all other rows.
    """
    margin += _FLOAT32_ROUNDING * abs(value)
    split = value + margin if above else np.nextafter(value - margin, -np.inf)
    _set_split(nodes, node, column, split, free, not above)
    for leaf in range(free, free + 2):
        _set_split(nodes, leaf, column, np.inf, leaf, False)
    return (free, free + 1) if above else (free + 1, free)


@inlined
def _grow_tree(
    table: Any,
    sample: Array,
    columns: Array,
    margins: Array,
    lengths: Array,
    max_depth: int,
    state: Array,
    nodes: Nodes,
    root: int,
) -> int:
    """Grow a tree on the rows in ``sample``; return the first node left free."""
    values = np.empty(len(sample))
    # The nodes still to visit: each one's number, its depth and its part of the sample.
    waiting = np.zeros((max_depth + 1, 4), np.intp)
    waiting[0, 0], waiting[0, 3] = root, len(sample)
    n_waiting, free = 1, root + 1
    nodes.surprise[root] = 0
    while n_waiting:
        n_waiting -= 1
        node, depth = waiting[n_waiting, 0], waiting[n_waiting, 1]
        start, stop = waiting[n_waiting, 2], waiting[n_waiting, 3]
        rows = sample[start:stop]
        _set_split(nodes, node, columns[0], np.inf, node, False)
        nodes.length[node] = depth + lengths[len(rows)]
        if len(rows) == 1 or depth == max_depth:
            continue

        column, low, high = _choose_column(table, rows, columns, values, state)
        if column >= 0:
            share = _uniform(state)
            split = low * (1 - share) + high * share
            split = split if low <= split < high else low
            n_left, missing_right = _partition(rows, values, split, state)
            _set_split(nodes, node, column, split, free, missing_right)
            for first, last in (start, start + n_left), (start + n_left, stop):
                saved = lengths[len(rows)] - lengths[last - first] - _EVEN_SPLIT
                nodes.surprise[free] = nodes.surprise[node] + max(saved, 0)
                waiting[n_waiting, 0], waiting[n_waiting, 1] = free, depth + 1
                waiting[n_waiting, 2], waiting[n_waiting, 3] = first, last
                n_waiting += 1
                free += 1
            continue

        # The rows are all equal, and any other row should be isolated from them at once.
        # So the remaining levels bound them from above and below, a column at a time.
        position = int(_uniform(state) * len(columns))
        for level in range(min(max_depth - depth, 2 * len(columns), len(rows) - 2)):
            column = columns[(position + level // 2) % len(columns)]
            value, _ = _read_column(table[0], table[1], table[2], rows, column, values)
            if np.isfinite(value):
                inside, outside = _enclose_duplicates(
                    nodes, node, free, column, value, margins[column], level % 2 == 0
                )
                nodes.length[inside] = nodes.length[node]
                nodes.length[outside] = depth + 1
                nodes.surprise[inside] = nodes.surprise[node]
                nodes.surprise[outside] = nodes.surprise[node] + lengths[len(rows)]
                node, free = inside, free + 2
    return free


@kernel
def grow_trees(
    table: Any,
    n_rows: int,
    columns: Array,
    n_tree_columns: int,
    bootstrap: bool,
    margins: Array,
    lengths: Array,
    max_depth: int,
    seeds: Array,
    nodes: Nodes,
) -> Array:
    """Grow a tree for each seed; return where each starts in ``nodes``, and the end.

    A tree samples ``len(lengths) - 1`` rows, and needs room for twice as many nodes. A
    new row within each column's margin of some duplicates counts as one of them.
    """
    starts = np.zeros(len(seeds) + 1, np.intp)
    sample, row_taken = np.empty(len(lengths) - 1, np.intp), np.zeros(n_rows, np.bool_)
    some_columns = np.empty(n_tree_columns, np.intp)
    column_taken = np.zeros(len(columns), np.bool_)
    for tree in range(len(seeds)):
        state = seeds[tree : tree + 1].copy()
        _draw(sample, row_taken, bootstrap, state)
        allowed = columns
        if n_tree_columns < len(columns):
            _draw(some_columns, column_taken, np.bool_(False), state)
            allowed = columns[some_columns]
        starts[tree + 1] = _grow_tree(
            table,
            sample,
            allowed,
            margins,
            lengths,
            max_depth,
            state,
            nodes,
            starts[tree],
        )
    return starts


@inlined
def _step(nodes: Nodes, node: int, value: float, has_nan: Any) -> int:
    right = value > nodes.split[node]
    if has_nan is not None:
        right |= np.isnan(value) & nodes.missing_right[node]
    return nodes.left[node] + np.uint32(right)


@inlined
def _walk_one_row(
    X: Array, nodes: Nodes, roots: Array, n_steps: int, has_nan: Any
) -> float:
    """With no other rows to keep the processor busy, the trees walk side by side."""
    reached = np.empty(len(roots), np.uint32)
    for i in range(len(roots)):
        reached[i] = roots[i]
    for _ in range(n_steps):
        for i, node in enumerate(reached):
            reached[i] = _step(nodes, node, X[0, nodes.column[node]], has_nan)
    total = 0.0
    for node in reached:
        total += nodes.length[node]
    return total


@inlined
def _walk_many_rows(
    X: Array,
    nodes: Nodes,
    roots: Array,
    n_steps: int,
    has_nan: Any,
    contributions: Any,
    totals: Array,
) -> None:
    """Blocks of rows walk side by side. Unsigned indices skip numba's sign checks."""
    column, length, surprise = nodes.column, nodes.length, nodes.surprise
    totals[:] = 0
    n_side_by_side = min(max(_BLOCK_BYTES // X[0].nbytes, 24), 64)
    reached = np.empty(n_side_by_side, np.uint32)
    for start in range(0, len(X), n_side_by_side):
        block = X[start : start + n_side_by_side]
        for root in roots:
            for i in range(len(block)):
                reached[i] = root
            for _ in range(n_steps):
                for i in range(len(block)):
                    node = reached[i]
                    reached[i] = _step(nodes, node, block[i, column[node]], has_nan)
                    if contributions is not None:
                        gain = surprise[reached[i]] - surprise[node]
                        contributions[np.uintp(start + i), column[node]] += gain
            for i in range(len(block)):
                totals[np.uintp(start + i)] += length[reached[i]]


@kernel
def walk_trees(
    X: Array,
    nodes: Nodes,
    roots: Array,
    n_steps: int,
    usual_total: float,
    has_nan: Any,
    contributions: Any,
    scores: Array,
) -> None:
    """Score each row by its path lengths, summed over the trees.

    ``has_nan`` is None if ``X`` has no NaN. Unless ``contributions`` is None, each split's
    surprise is added to it, at the row and the split's column. numba compiles a loop
    for each case.
    """
    if len(X) == 1 and contributions is None:
        scores[0] = _walk_one_row(X, nodes, roots, n_steps, has_nan)
    else:
        _walk_many_rows(X, nodes, roots, n_steps, has_nan, contributions, scores)
    for i, total in enumerate(scores):
        # Trees of one row tell nothing.
        scores[i] = np.exp2(-total / usual_total) if usual_total else 0.5
    if contributions is None:
        return
    # A row without any contribution gets the columns of the roots, rather than all.
    for i in range(len(X)):
        if not contributions[i].any():
            for root in roots:
                contributions[i, nodes.column[root]] += 1
