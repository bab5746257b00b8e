"""Extremely randomised trees that measure how much a row resembles a few examples.

Each tree sees most of the examples and a small sample of the other rows, and splits
only the nodes that hold an example. So the trees are tiny, and most rows leave them
after two or three steps. scikit-learn's trees cannot draw the classes at different
rates, which the out-of-bag values need.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._meta.features import dense_columns, fullest_columns
from skoutlier._numba.compiling import inlined, kernel, read_only
from skoutlier._numba.threads import map_chunks

_N_TREES = 100
#: A tree sees at most this many examples, and at least this many background rows.
_MAX_EXAMPLES, _MIN_BACKGROUND = 256, 128
#: A node with this few other rows is a leaf. Smaller leaves generalise worse.
_LEAF_SIZE = 3
#: Rows go through the trees in blocks of this size, which stay in the cache.
_BLOCK = 512


class SimilarityForest(NamedTuple):
    """The trees' nodes, in flat arrays. A row goes left if it is at most the threshold."""

    #: The columns of the table that ``features`` counts among.
    columns: Array
    roots: Array
    features: Array
    thresholds: Array
    #: The left child, which the right one follows; 0 in a leaf.
    children: Array
    #: The examples' share of the node's weight. At the root it is about a half.
    values: Array

    @classmethod
    def fit(
        cls,
        rows: Rows,
        examples: Array,
        counterexamples: Array,
        background: Array,
        seed: int,
        n_jobs: int | None,
    ) -> tuple[Self | None, Array]:
        """Return a forest, and each row's similarity by the trees that did not see it.

        The three groups are positions in ``rows``. Counterexamples are rows known to be
        of the other class. With nothing to tell apart, there is no forest.
        """
        if not (len(examples) and len(background)):
            return None, np.zeros(rows.shape[0])
        rng = np.random.default_rng(seed)
        bags, weights, n_examples = _draw_bags(
            rng, examples, counterexamples, background
        )
        columns = np.arange(rows.shape[1])
        if sparse.issparse(rows):
            columns = fullest_columns(rows[examples])
        n_tries = max(2, int(2 * np.sqrt(len(columns))))

        trees, own_values, n_seen_by = [], *np.zeros((2, rows.shape[0]))
        for bag in bags:
            values = np.nan_to_num(
                dense_columns(rows[bag], columns), nan=np.finfo(float).max
            )
            *tree, leaves = _grow(
                values, weights, n_examples, n_tries, rng.integers(2**32)
            )
            trees.append(tree)
            own_values[bag] += tree[-1][leaves]
            n_seen_by[bag] += 1
        sizes = [len(tree[0]) for tree in trees]
        roots = np.cumsum(sizes) - sizes
        features, thresholds, children, values = map(
            np.concatenate, zip(*trees, strict=True)
        )
        children += (children > 0) * roots.repeat(sizes)
        forest = cls(columns, roots, features, thresholds, children, values)

        in_bag = forest.similarity(rows, n_jobs)
        # Every tree sees a lone example, which therefore keeps its in-bag value.
        seen = np.flatnonzero((n_seen_by > 0) & (n_seen_by < _N_TREES))
        others = in_bag[seen] * _N_TREES - own_values[seen]
        in_bag[seen] = np.maximum(others, 0) / (_N_TREES - n_seen_by[seen])
        return forest, in_bag

    def similarity(self, rows: Rows, n_jobs: int | None) -> Array:
        """Return the mean value of each row's leaves, from 0 to 1."""

        def walk(start: int, stop: int) -> Array:
            return _walk(self, read_only(dense_columns(rows[start:stop], self.columns)))

        return np.concatenate(map_chunks(walk, rows.shape[0], 16 * _BLOCK, n_jobs))

    def contributions(self, rows: Rows) -> Array:
        """Return how much the splits on each of ``columns`` raise each row's value."""
        return _contributions(self, read_only(dense_columns(rows, self.columns))).clip(
            0
        )

    def checked(self, n_columns: int) -> Self:
        """Refuse arrays from a file that would lead a walk astray."""
        n_nodes = len(self.values)
        is_leaf = self.children == 0
        ranges = (
            (self.columns, n_columns),
            (self.roots, n_nodes),
            (self.features, len(self.columns)),
        )
        if not (
            self.features.shape
            == self.thresholds.shape
            == self.children.shape
            == (n_nodes,)
            and all(((ids >= 0) & (ids < stop)).all() for ids, stop in ranges)
            and (is_leaf | (self.children > np.arange(n_nodes))).all()
            and self.children.max() < n_nodes - 1 + is_leaf.all()
        ):
            raise ValueError("The trees are inconsistent.")
        return self


def _draw_bags(
    rng: np.random.Generator, examples: Array, counterexamples: Array, background: Array
) -> tuple[Array, Array, int]:
    """Return each tree's rows, examples first; their weights; and the examples' number."""
    n_examples, n_counter = (
        min(max(4 * len(group) // 5, min(len(group), 1)), _MAX_EXAMPLES)
        for group in (examples, counterexamples)
    )
    n_background = min(max(_MIN_BACKGROUND, 4 * n_examples), (len(background) + 1) // 2)
    groups, sizes = (
        (examples, counterexamples, background),
        (n_examples, n_counter, n_background),
    )
    bags = [
        np.concatenate(
            [
                rng.choice(*pair, replace=False)
                for pair in zip(groups, sizes, strict=True)
            ]
        )
        for _ in range(_N_TREES)
    ]
    counter_share = len(counterexamples) / (len(counterexamples) + len(examples))
    totals = np.array([1, counter_share, 1])
    return np.array(bags), np.repeat(totals / np.maximum(sizes, 1), sizes), n_examples


@kernel
def _grow(
    X: Array, weights: Array, n_examples: int, n_tries: int, seed: int
) -> tuple[Array, Array, Array, Array, Array]:
    """Grow a tree on ``X``, whose first rows are examples; also give each row's leaf."""
    np.random.seed(seed)  # noqa: NPY002 (numba's own generator, private to the thread)
    size = 2 * len(X)
    features, children = np.zeros(size, np.int64), np.zeros(size, np.int64)
    thresholds, values = np.zeros(size), np.zeros(size)
    leaves, members = np.zeros(len(X), np.int64), np.empty(len(X), np.int64)
    node, n_nodes = 0, 1
    while node < n_nodes:
        n_members = n_own = 0
        own = total = 0.0
        for row in range(len(X)):
            if leaves[row] == node:
                members[n_members] = row
                n_members += 1
                total += weights[row]
                if row < n_examples:
                    n_own, own = n_members, total
        values[node] = own / total
        if n_own and n_members - n_own > _LEAF_SIZE:
            feature, threshold = _best_split(
                X, weights, members[:n_members], n_own, n_tries
            )
            if feature >= 0:
                features[node], thresholds[node], children[node] = (
                    feature,
                    threshold,
                    n_nodes,
                )
                for row in members[:n_members]:
                    leaves[row] = n_nodes + (X[row, feature] > threshold)
                n_nodes += 2
        node += 1
    return features[:node], thresholds[:node], children[:node], values[:node], leaves


@inlined
def _best_split(
    X: Array, weights: Array, members: Array, n_own: int, n_tries: int
) -> tuple[int, float]:
    """Return the random split with the least Gini impurity; feature -1 if none is found.

    A threshold is drawn between an example and another row, so it follows the column's
    distribution whatever its scale or tails.
    """
    best, best_feature, best_threshold = -1.0, -1, 0.0
    for _ in range(4 * n_tries + X.shape[1]):
        feature = int(_random() * X.shape[1])
        a = X[members[int(_random() * n_own)], feature]
        b = X[members[n_own + int(_random() * (len(members) - n_own))], feature]
        if a == b:
            continue
        share = _random()
        threshold = (1 - share) * a + share * b
        if not min(a, b) <= threshold < max(a, b):  # By rounding.
            threshold = min(a, b)
        own_left = own_right = left = right = 0.0
        for place, row in enumerate(members):
            goes_left = X[row, feature] <= threshold
            left += weights[row] * goes_left
            right += weights[row] * (not goes_left)
            if place < n_own:
                own_left, own_right = left, right
        purity = own_left**2 / left + own_right**2 / right
        if purity > best:
            best, best_feature, best_threshold = purity, feature, threshold
        n_tries -= 1
        if n_tries == 0:
            break
    return best_feature, best_threshold


@inlined
def _random() -> float:
    return np.random.random()  # noqa: NPY002


@kernel
def _walk(forest: SimilarityForest, X: Array) -> Array:
    """Rows descend level by level, without branches, which would be mispredicted."""
    totals = np.zeros(len(X))
    active, nodes = np.empty(_BLOCK, np.uint64), np.empty(_BLOCK, np.uint64)
    for start in range(0, len(X), _BLOCK):
        block = X[start : start + _BLOCK]
        for root in forest.roots:
            for row in range(len(block)):
                active[row], nodes[row] = row, root
            n_active = len(block) if forest.children[root] else 0
            while n_active:
                n_left = 0
                for place in range(n_active):
                    at = active[place]
                    nodes[at] = node = _child(forest, nodes[at], block[at])
                    active[np.uint64(n_left)] = at
                    n_left += forest.children[node] != 0
                n_active = n_left
            for row in range(len(block)):
                totals[start + row] += forest.values[nodes[row]]
    return totals / len(forest.roots)


@kernel
def _contributions(forest: SimilarityForest, X: Array) -> Array:
    sums = np.zeros(X.shape)
    for row in range(len(X)):
        for root in forest.roots:
            node = np.uint64(root)
            while forest.children[node]:
                child = _child(forest, node, X[row])
                sums[row, forest.features[node]] += (
                    forest.values[child] - forest.values[node]
                )
                node = child
    return sums / len(forest.roots)


@inlined
def _child(forest: SimilarityForest, node: np.uint64, row: Array) -> np.uint64:
    """A missing value goes right, as the highest value does."""
    goes_left = row[np.uint64(forest.features[node])] <= forest.thresholds[node]
    return np.uint64(forest.children[node] + 1 - goes_left)
