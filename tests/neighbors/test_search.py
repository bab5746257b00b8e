"""Every exact search equals brute force, on data where shortcuts go wrong."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from skoutlier._neighbors import MOST_TIES
from skoutlier._neighbors.brute import pruning
from skoutlier._neighbors.brute.direct import DirectSearch
from skoutlier._neighbors.brute.products import AffineTransform
from skoutlier._neighbors.brute.sparse import SparseSearch
from skoutlier._neighbors.brute.table import TableSearch
from skoutlier._neighbors.brute.tiles import TileSearch
from skoutlier._neighbors.exact import exact_search
from skoutlier._neighbors.kdtree.search import TreeSearch
from tests.common import cloud, embeddings


def in_groups(X, p, k):
    search = TreeSearch(X, p, k, 2)
    search._group_size = 50
    return search


class CdistSearch(TableSearch):
    def __init__(self, rows):
        self.rows = rows

    def distances(self, queries):
        return cdist(queries, self.rows, "sqeuclidean")


SEARCHES = {
    "groups": (lambda X, k: in_groups(X, 2, k), "sqeuclidean"),
    "manhattan groups": (lambda X, k: in_groups(X, 1, k), "cityblock"),
    "tree": (lambda X, k: TreeSearch(X, 2, k, 2), "sqeuclidean"),
    "manhattan": (lambda X, k: TreeSearch(X, 1, k, 2), "cityblock"),
    "chebyshev": (lambda X, k: TreeSearch(X, np.inf, k, 2), "chebyshev"),
    "cubes": (lambda X, k: TreeSearch(X, 3, k, 2), 3),
    "fractional groups": (lambda X, k: in_groups(X, 1.3, k), 1.3),
    "table": (lambda X, k: CdistSearch(X), "sqeuclidean"),
    "direct": (DirectSearch, "sqeuclidean"),
    "tiles": (TileSearch, "sqeuclidean"),
    "sparse": (
        lambda X, k: SparseSearch(sparse.csr_array(X, dtype=float), k),
        "sqeuclidean",
    ),
}

HARD = {
    "plain": lambda X, rng: X,
    "float32": lambda X, rng: X.astype(np.float32),
    "huge offset": lambda X, rng: X + 1e12,
    "one far row": lambda X, rng: np.vstack([np.full(X.shape[1], 1e12), X]),
    "one farther row": lambda X, rng: np.vstack([X, np.full(X.shape[1], 1e100)]),
    "far clusters": lambda X, rng: X + 1e9 * rng.integers(3, size=(len(X), 1)),
    "tight cluster": lambda X, rng: X * rng.choice([1, 1e-25], size=(len(X), 1)),
    "heavy tails": lambda X, rng: X / rng.normal(size=X.shape) ** 3,
    "all magnitudes": lambda X, rng: X * 10 ** rng.uniform(-60, 60, (len(X), 1)),
    "mixed scales": lambda X, rng: X * 10 ** rng.uniform(-8, 8, X.shape[1]),
    "integers": lambda X, rng: X.round(),
    "mostly zeros": lambda X, rng: (X > 1.8) * 1.0,
}


def assert_exact(lists, table, k):
    """``table`` holds the true reduced distance from each query to each row."""
    for query, true in enumerate(table):
        entries = slice(lists.starts[query], lists.starts[query + 1])
        ids, found = lists.ids[entries], lists.distances[entries]
        expected = np.sort(true[np.isfinite(true)])
        kth = expected[min(k, len(expected)) - 1]
        n_tied = min((expected <= kth * (1 + 2e-9)).sum(), MOST_TIES * k)
        assert n_tied <= len(set(ids)) == len(ids) <= MOST_TIES * k
        assert found[-1] <= kth * (1 + 4e-9)
        assert np.allclose(found, expected[: len(found)], rtol=1e-11, atol=0)
        assert np.allclose(found, true[ids], rtol=1e-11, atol=0)


def reduced_distances(A, B, metric):
    if isinstance(metric, str):
        return cdist(A, B, metric)
    return np.array([(abs(a.astype(float) - B) ** metric).sum(axis=1) for a in A])


def check_search(kind, X, new, k):
    build, metric = SEARCHES[kind]
    search = build(X, k)
    rows = X if search.order is None else X[search.order]
    table = reduced_distances(rows, rows, metric)
    np.fill_diagonal(table, np.inf)
    assert_exact(search.query_rows(k, 2), table, k)
    queries = sparse.csr_array(new, dtype=float) if kind == "sparse" else new
    lists = search.query(queries, np.full(len(new), -1), k, 2)
    assert_exact(lists, reduced_distances(new, rows, metric), k)


@pytest.mark.parametrize("kind", SEARCHES)
@pytest.mark.parametrize("data", HARD)
@pytest.mark.parametrize(("n_columns", "k"), [(2, 5), (37, 20)])
def test_hard_data(kind, data, n_columns, k):
    X = HARD[data](cloud(n_columns, 700), np.random.default_rng(1))
    if not isinstance(SEARCHES[kind][1], str):  # Their brute force is slow.
        X = X[400:]
    check_search(kind, X[:-99], X[-110:], k)


@pytest.mark.parametrize("kind", ["tree", "groups", "direct", "tiles", "sparse"])
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "k"),
    [(2, 1, 1), (9, 3, 8), (1700, 5, 1), (900, 4, 300), (70, 5000, 10)],
)
def test_shapes(kind, n_rows, n_columns, k):
    check_search(kind, cloud(n_columns, n_rows), cloud(n_columns, 7, seed=1), k)


def test_many_queries_keep_their_order():
    X, new = cloud(8, 40_000), cloud(8, 1500, seed=1)
    search = TreeSearch(X, 2, 3, 2)
    lists = search.query(new, np.full(len(new), -1), 3, 2)
    some = np.arange(0, len(new), 30)
    assert_exact(lists.take(some), cdist(new[some], search.rows, "sqeuclidean"), 3)


@pytest.mark.parametrize("n_values", [5, 300, 10**9])
def test_queries_in_a_group_get_the_lists_that_they_get_alone(n_values):
    rng = np.random.default_rng(0)
    X, new = (rng.integers(n_values, size=(n, 9)) * 1.0 for n in (20_000, 1500))
    search, nobody = TreeSearch(X, 2, 20, 2), np.full(len(new), -1)
    assert search._group_size
    together = search.query(new, nobody, 20, 2)
    for some in np.array_split(np.arange(len(new)), 3):
        alone = search.query(new[some], nobody[some], 20, 2)
        assert all(map(np.array_equal, together.take(some), alone))


@pytest.mark.parametrize("kind", SEARCHES)
@given(data=st.data())
@pytest.mark.slow
def test_hostile_values(kind, data):
    values = st.one_of(
        st.sampled_from(
            [0.0, -0.0, 1.0, 1 + 2e-16, -1.0, 1e-40, 1e40, 1.7e9, 1.7e9 + 1]
        ),
        st.floats(-1e6, 1e6).map(lambda value: round(value, 9)),
    )
    shape = data.draw(st.tuples(st.integers(2, 150), st.integers(1, 20)))
    X = data.draw(arrays(float, shape, elements=values))
    check_search(kind, X, X[:3] * 1.5, data.draw(st.integers(1, min(len(X), 12))))


def test_the_choice_follows_the_data_and_not_the_columns():
    assert isinstance(exact_search(cloud(24, 8000), 2, 20), TileSearch)
    flat = np.hstack([cloud(2, 8000), 1e-3 * cloud(60, 8000, seed=1)])
    assert isinstance(exact_search(flat, 2, 20), TreeSearch)


def test_dense_rows_of_mostly_zeros_are_searched_as_sparse():
    X = sparse.random(600, 900, density=0.004, random_state=0).toarray().round()
    search = exact_search(X, 2, 5)
    assert isinstance(search, SparseSearch)
    lists = search.query(X[:99] * 2, np.full(99, -1), 5, 2)
    assert_exact(lists, cdist(X[:99] * 2, X, "sqeuclidean"), 5)


def test_heavy_tails_keep_the_tree_shallow():
    X = np.exp(np.random.default_rng(0).uniform(-300, 300, (20_000, 1)))
    assert TreeSearch(X, 2, 5, 1).tree.depth < 40


def test_tiles_and_tree_agree_on_many_rows():
    X = embeddings(5000, 40)
    tree = TreeSearch(X, 2, 10, 2)
    tiles = TileSearch(tree.rows, 10)
    assert_allclose(tiles.query_rows(10, 2).distances, tree.query_rows(10, 2).distances)


@pytest.mark.parametrize("data", HARD)
def test_summaries_bound_every_distance_from_below(data):
    X = HARD[data](embeddings(200, 160, rank=6), np.random.default_rng(1))
    transform = AffineTransform.around(X)
    centred = transform(X)
    axes = pruning.principal_axes(centred.values[:100], 20)
    values, norms = pruning.summarise(centred, axes, 1).part(slice(len(X)))
    bounds = norms[:, None] + norms - 2.0 * (values @ values.T)
    squares = cdist(X, X, "sqeuclidean") * transform.scale**2
    assert (bounds <= squares).all()
    if data == "plain":
        assert np.median(bounds[squares > 0] / squares[squares > 0]) > 0.9


@pytest.mark.parametrize("data", ["float32", "one far row", "integers", "huge offset"])
def test_pruned_tiles_are_exact(data, monkeypatch):
    pruned, complete = [], pruning.complete

    def spy(*args):
        pairs = complete(*args)
        pruned.append(pairs is not None)
        return pairs

    monkeypatch.setattr(pruning, "complete", spy)
    X = HARD[data](embeddings(5100, 128, rank=8), np.random.default_rng(1))
    rows, new, some = X[:3050], X[3050:], np.arange(0, 2000, 20)
    search = TileSearch(rows, 10)
    table = cdist(rows[some], rows, "sqeuclidean")
    table[np.arange(len(some)), some] = np.inf
    assert_exact(search.query_rows(10, 2).take(some), table, 10)
    assert np.mean(pruned) > 0.5
    pruned.clear()
    lists = search.query(new, np.full(len(new), -1), 10, 2)
    assert_exact(lists.take(some), cdist(new[some], rows, "sqeuclidean"), 10)
    assert np.mean(pruned) > 0.5


def test_rows_without_structure_are_not_summarised():
    X = cloud(128, 3000)
    assert pruning.pruning_axes(AffineTransform.around(X)(X), len(X), 20) is None
