"""The parts of the search in clusters equal their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from skoutlier._neighbors.approximate import clusters
from skoutlier._neighbors.approximate.links import N_LINKS, link_rows, with_linked_rows
from skoutlier._neighbors.approximate.quantized import (
    Clusters,
    Quantizer,
    nearest_candidates,
)
from skoutlier._neighbors.approximate.search import ExactNeighbors
from skoutlier._neighbors.lists import from_table
from tests.common import cloud


def rounded(X):
    return Quantizer.around(X)(X, 1)


def as_sets(lists):
    return [set(ids) for ids in np.split(lists.ids, lists.starts[1:-1])]


@pytest.mark.parametrize("n_columns", [1, 7, 130])
def test_rounding_keeps_distances_beside_a_far_row(n_columns):
    X = 1e6 + cloud(n_columns, 300)
    X[0] = -1e30
    rows = rounded(X)
    found, true = (cdist(some[1:], some[1:]) for some in (rows, X))
    assert_allclose(found / found.max(), true / true.max(), atol=1e-3)
    assert cdist(rows[:1], rows[1:]).min() > found.max()


@pytest.mark.parametrize("k", [1, 20, 150])
def test_a_scan_finds_the_nearest_rows_of_the_probed_clusters(k):
    X = cloud(21, 400)
    X[:2] = [[1e9], [-1e9]]  # The greatest distance that rounded rows can have.
    rows, starts = rounded(X), np.array([0, 33, 33, 34, 98, 300, 400])
    labels = np.repeat(np.arange(6), np.diff(starts))
    probes = np.random.default_rng(0).random((37, 6)).argsort()[:, :3].astype(np.int32)
    found = Clusters.of(rows, starts).nearest(rows[:37], k, probes)
    for ids, probed, squares in zip(
        found, probes, cdist(rows[:37], rows, "sqeuclidean"), strict=True
    ):
        expected = np.sort(squares[np.isin(labels, probed)])[:k]
        assert np.isin(labels[ids[ids >= 0]], probed).all()
        assert_allclose(squares[ids[ids >= 0]], expected, rtol=1e-6, atol=4)


def test_the_nearest_candidates_come_with_their_ties():
    rows, own = rounded(cloud(3, 200).round()), np.arange(0, 200, 7)
    table = np.random.default_rng(0).random((len(own), 200)).argsort()[:, :90]
    squares = np.take_along_axis(cdist(rows[own], rows, "sqeuclidean"), table, axis=1)
    expected = [
        set(ids[some <= np.sort(some)[9]])
        for ids, some in zip(table, squares, strict=True)
    ]
    assert as_sets(nearest_candidates(rows, own, from_table(table), 10)) == expected


def test_lists_gain_the_rows_within_two_links_once():
    X = cloud(2, 200)
    table = cdist(X, X).argsort()[:, 1:5]
    graph = np.zeros((200, 200), bool)
    np.put_along_axis(graph, table, True, axis=1)
    assert graph.sum(axis=0).max() <= N_LINKS
    graph |= graph.T
    reached = (graph | graph @ graph) & ~np.eye(200, dtype=bool)
    lists = from_table(table)
    found = with_linked_rows(lists, np.arange(200), link_rows(lists))
    assert as_sets(found) == [set(np.flatnonzero(row)) for row in reached]
    assert_array_equal(np.diff(found.starts), reached.sum(axis=1))


@pytest.mark.parametrize("links_help", [True, False])
def test_clusters_keep_the_recall_whether_or_not_links_help(links_help, monkeypatch):
    if not links_help:
        monkeypatch.setattr(clusters, "with_linked_rows", lambda lists, *_: lists)
    X = cloud(9, 3000).astype(np.float32)
    search = clusters.ClusterSearch(X, 30, ExactNeighbors.of(X, 10, 1), 0.97, 2)
    assert search.n_components == 9
    X = X[search.order]
    true = cdist(X[::5], X).argsort()[:, 1:11]
    found = as_sets(search.query_rows(30, 2))[::5]
    n_found = [len(a & set(b)) for a, b in zip(found, true, strict=True)]
    assert np.mean(n_found) >= 9.5
