"""The radius queries of the tree, against a table of all distances."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from skoutlier._neighbors.kdtree.tree import build_tree
from skoutlier._neighbors.kdtree.within import Balls, RadiusCounter, list_within
from tests.common import cloud

X, NEW = cloud(3, 3000), 1.5 * cloud(3, 300, seed=1)
TABLE = cdist(NEW, X)


def test_counts():
    counter = RadiusCounter(X, 0.4, 6, 1)
    assert_array_equal(counter.has_enough(NEW, 1), (TABLE <= 0.4).sum(axis=1) > 6)
    isolated = np.flatnonzero((cdist(X, X) <= 0.4).sum(axis=1) <= 6)
    assert_array_equal(np.sort(counter.undecided_rows(1)), isolated)


@pytest.mark.parametrize("largest", [0.3, np.inf])
def test_balls(largest):
    radii = np.random.default_rng(0).uniform(0, 0.3, len(X))
    radii[5] = largest
    balls, inside = Balls(X, 1), (radii >= TABLE).any(axis=1)
    assert_array_equal(balls.cover(NEW, balls.limits(radii), 10**6, 1), inside)
    assert balls.cover(NEW, balls.limits(radii), 1, 1)[inside].all()


def test_listing():
    (tree, order), out = build_tree(X, 1), np.empty(len(X), np.int64)
    for i in range(40):
        found = order[out[: list_within(tree, NEW, i, 0.7, out)]]
        assert_array_equal(np.sort(found), np.flatnonzero(TABLE[i] < 0.7))
