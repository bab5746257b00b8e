import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from skoutlier._neighbors import NeighborIndex
from tests.common import cloud, small_integers


@given(X=small_integers())
def test_unique_rows_and_their_counts(X):
    index = NeighborIndex(X, 3)
    assert_array_equal(index.rows[index.inverse], X)
    assert_array_equal(X[index.positions], index.rows)
    assert sorted(index.counts) == sorted(np.unique(X, axis=0, return_counts=True)[1])
    assert_array_equal(index.find(X, 1), index.inverse)
    assert (index.find(X + 0.01, 1) == -1).all()


@given(X=small_integers(), k=st.integers(1, 7), leave_out=st.integers(0, 2))
def test_k_nearest_counts_duplicates_and_breaks_ties_by_value(X, k, leave_out):
    index, queries = NeighborIndex(X, k), np.vstack([X[:4], X[:4] + 0.25])
    table = index.k_nearest(index.transform(queries), k, 1, leave_out)
    for query, ids, distances in zip(queries, *table, strict=True):
        true = cdist([query], X)[0]
        order = np.lexsort([*X.T[::-1], true.round(9)])
        order = order[min(leave_out, (true == 0).sum()) :][:k]
        assert_allclose(distances[: len(order)], true[order])
        assert np.isinf(distances[len(order) :]).all()
        if len(np.unique(X, axis=0)) <= 10 * k:  # Or else a list cannot hold all ties.
            assert_array_equal(index.points[ids[: len(order)]], X[order])


def test_sparse_rows_break_ties_in_the_order_of_dense_ones():
    rng = np.random.default_rng(0)
    X = rng.choice([-2.5, -1, 1, 3], (500, 60)) * (rng.random((500, 60)) < 0.03)
    index = NeighborIndex(sparse.csr_array(X), 3)
    ordered = index.rows[index.tie_keys[:, 0].argsort()]
    assert_array_equal(ordered.toarray(), np.unique(X, axis=0))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_near_duplicates_are_merged_and_matched(container, dtype):
    X = np.hstack([cloud(3, 100), np.zeros((100, 60))]).astype(dtype)
    rounded = X[:10] * (1 + np.finfo(dtype).eps)
    index, _ = NeighborIndex.with_lists(container(np.vstack([X, rounded])), 5)
    assert len(index) == 100
    assert_array_equal(index.inverse[:10], index.inverse[100:])

    index = NeighborIndex(container(X), 5)
    queries = index.transform(container(np.vstack([rounded, 1.01 * X[:10]])))
    table = index.k_nearest(queries, 2, 1, leave_out=1)
    matches = index.match(queries, index.query(queries, 2, 1), 1)
    assert_array_equal(matches, np.r_[index.inverse[:10], [-1] * 10])
    assert (table.ids[:10, 0] != index.inverse[:10]).all()


def test_close_values_of_one_column_are_not_near_duplicates():
    assert len(NeighborIndex.with_lists(cloud(1, 50_000), 20)[0]) == 50_000
