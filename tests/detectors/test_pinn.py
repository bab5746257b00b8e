import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from skoutlier import PINNLOF, LocalOutlierFactor
from skoutlier._neighbors.approximate.clusters import ClusterSearch
from skoutlier._neighbors.approximate.projection import effective_rank
from skoutlier.datasets import fetch_adbench
from tests.common import cloud, embeddings


def recall(detector, X, queries=None):
    exact = LocalOutlierFactor(detector.n_neighbors, metric=detector.metric).fit(X)
    found, true = (
        m.kneighbors(queries, return_distance=False) for m in (detector, exact)
    )
    return (found[:, :, None] == true[:, None]).any(axis=2).mean()


@pytest.mark.parametrize("projection", ["pca", "sparse"])
def test_definition(projection):
    X = cloud(60, 300)
    detector = PINNLOF(5, projection=projection, n_components=8, random_state=0).fit(X)
    images = detector._index.search._projection(X, 1)
    candidates = cdist(images, images).argsort(axis=1)[:, 1:16]
    true = np.take_along_axis(cdist(X, X), candidates, axis=1)
    nearest = np.take_along_axis(candidates, true.argsort(axis=1)[:, :5], axis=1)
    distances = np.sort(true, axis=1)[:, :5]
    densities = 1 / np.maximum(distances, distances[nearest, -1]).mean(axis=1)
    assert_allclose(
        detector.outlier_scores_, densities[nearest].mean(axis=1) / densities
    )
    assert detector.n_components_ == 8
    assert detector.recall_ == pytest.approx(recall(detector, X), abs=0.03)


def test_the_sparse_projection_has_the_papers_entries():
    detector = PINNLOF(projection="sparse", n_components=50, random_state=0).fit(
        cloud(400, 50)
    )
    entries, counts = np.unique(
        detector._index.search._projection._matrix, return_counts=True
    )
    assert_array_equal(entries, [-1, 0, 1])
    assert_allclose(counts / counts.sum(), [1 / 6, 2 / 3, 1 / 6], atol=0.01)


@pytest.mark.parametrize(
    ("projection", "n_components", "expected"),
    [("sparse", 20, 0.52), ("sparse", 128, 0.94), ("pca", 20, 0.99)],
)
def test_recall_on_image_embeddings(fetch_or_skip, projection, n_components, expected):
    X, _ = fetch_or_skip(fetch_adbench, "CIFAR10_0", return_X_y=True)
    detector = PINNLOF(
        projection=projection, n_components=n_components, random_state=0
    ).fit(X)
    assert recall(detector, X) == pytest.approx(expected, abs=0.06)
    assert detector.recall_ == pytest.approx(recall(detector, X), abs=0.03)


@pytest.fixture(scope="module")
def many_rows():
    X = embeddings(40_000, 256, rank=10).astype(np.float32)
    X[0] = 1e12
    return X, PINNLOF(novelty=True, random_state=0).fit(X)


@pytest.mark.slow
def test_defaults_project_many_rows_and_keep_the_recall(many_rows):
    X, detector = many_rows
    assert detector.n_components_ <= 32
    assert isinstance(detector._index.search.candidates, ClusterSearch)
    assert 0.95 <= detector.recall_ <= 1
    assert recall(detector, X, embeddings(300, 256, rank=10, seed=1)) >= 0.95
    assert detector.outlier_scores_.argmax() == 0


@pytest.mark.slow
def test_the_worst_rows_are_those_of_exact_lof():
    X = (cloud(512, 30_000) / np.arange(1, 513)).astype(np.float32)
    ours, exact = PINNLOF(random_state=0).fit(X), LocalOutlierFactor().fit(X)
    assert ours.recall_ < 1
    tops = (m.outlier_scores_.argsort()[-300:] for m in (ours, exact))
    assert np.isin(*tops).mean() >= 0.95


@pytest.mark.slow
def test_a_projected_search_keeps_the_contract(many_rows):
    X, detector = many_rows
    new = embeddings(20, 256, rank=10, seed=2)
    alone = [detector.score_samples(row[None])[0] for row in new]
    assert_allclose(alone, detector.score_samples(new))
    stored = pickle.dumps(detector)
    assert len(stored) < 2 * X.nbytes
    assert_allclose(pickle.loads(stored).score_samples(new), alone)
    again = PINNLOF(random_state=0, n_jobs=1).fit(X[::-1])
    assert_array_equal(again.outlier_scores_[::-1], detector.outlier_scores_)


@pytest.mark.parametrize("shape", [(500, 300), (8000, 256), (3000, 3)])
def test_where_projecting_cannot_pay_the_search_is_exact(shape):
    X = cloud(*shape[::-1])
    detector = PINNLOF(random_state=0).fit(X)
    assert (detector.n_components_, detector.recall_) == (shape[1], 1)
    assert_array_equal(
        detector.outlier_scores_, LocalOutlierFactor().fit(X).outlier_scores_
    )


@pytest.mark.parametrize("projection", ["pca", "sparse"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_input_stays_sparse(projection, metric):
    dense = embeddings(600, 40, rank=3)
    X = sparse.hstack(
        [sparse.csr_array(dense), sparse.csr_array((600, 5_000_000))], "csr"
    )
    detector = PINNLOF(
        projection=projection, n_components=20, metric=metric, random_state=0
    )
    assert sparse.issparse(detector.fit(X)._index.search.rows)
    assert recall(detector, X) > 0.95
    assert recall(detector, X, X[:20] * 1.1) > 0.95


def test_more_candidates_find_more_neighbors():
    X = cloud(50, 500)
    few, every = (
        PINNLOF(n_components=5, n_candidates=n, random_state=0).fit(X)
        for n in (20, 500)
    )
    assert few.recall_ < 0.5
    assert_allclose(every.outlier_scores_, LocalOutlierFactor().fit(X).outlier_scores_)


@pytest.mark.parametrize(
    "params",
    [{"projection": "dense"}, {"n_components": 0}, {"n_candidates": 19}],
    ids=str,
)
def test_bad_parameters_are_named(params):
    with pytest.raises((TypeError, ValueError), match=next(iter(params))):
        PINNLOF(**params).fit(cloud())


@pytest.mark.parametrize(("rank", "n_columns"), [(5, 300), (40, 300), (300, 300)])
def test_the_effective_rank_counts_axes_of_equal_variance(rank, n_columns):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(n_columns, rank)))[0]
    X = rng.normal(size=(1000, rank)) @ axes.T + 1e6
    X[::100] *= 1e50
    assert effective_rank(X) == pytest.approx(rank, rel=0.15)


@pytest.mark.slow
def test_tight_groups_far_apart_keep_their_neighbors():
    X = embeddings(20_000, 32, rank=3)
    X[::2] += 1e4 * X.std()
    assert recall(PINNLOF(n_components=8).fit(X), X) > 0.9
