import multiprocessing
import subprocess
import sys
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from skoutlier import PINNLOF, KNNDetector
from tests.common import each_detector, embeddings, for_new_rows, make, takes

X = embeddings(2000, 40)

with_an_algorithm = each_detector(lambda name: takes(name, "algorithm"))


@pytest.fixture
def patchy_graphs(monkeypatch):
    """Stand in for pynndescent with exact graphs that are padded with -1 in places."""
    shapes = []

    def descend(data, n_neighbors, **options):
        shapes.append(data.shape)
        assert data.dtype == np.float32
        if sparse.issparse(data):
            assert data.indices.dtype == data.indptr.dtype == np.int32
            data = data.toarray()
        ids = cdist(data, data).argsort(axis=1)[:, :n_neighbors]
        ids[::3, 5:] = ids[1] = -1
        return types.SimpleNamespace(neighbor_graph=(ids, None))

    monkeypatch.setitem(
        sys.modules, "pynndescent", types.SimpleNamespace(NNDescent=descend)
    )
    return shapes


@with_an_algorithm
def test_rows_with_too_few_neighbors_are_searched_exactly(name, patchy_graphs):
    scores = make(name, algorithm="nndescent").fit(X).outlier_scores_
    assert patchy_graphs == [X.shape]
    assert_allclose(scores, make(name).fit(X).outlier_scores_)


@pytest.mark.parametrize("hazard", ["offset", "sentinel"])
def test_sparse_rows_keep_their_digits_in_float32(hazard, patchy_graphs):
    rng = np.random.default_rng(0)
    rows = rng.random((500, 100)) * (rng.random((500, 100)) < 0.1)
    if hazard == "offset":
        rows[:, 0] = 1.7e9 + rng.normal(0, 9, 500)
    else:
        rows[7, 0] = 1e60
    rows = sparse.csr_array(rows)
    rows.indices, rows.indptr = rows.indices.astype(int), rows.indptr.astype(int)
    scores = KNNDetector(algorithm="nndescent").fit(rows).outlier_scores_
    assert patchy_graphs == [rows.shape]
    assert_allclose(scores, KNNDetector().fit(rows).outlier_scores_)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks safely.")
@pytest.mark.parametrize(("layer", "n_graphs"), [("omp", 0), ("workqueue", 1)])
def test_a_fork_keeps_out_of_its_parents_openmp(
    layer, n_graphs, patchy_graphs, monkeypatch
):
    monkeypatch.setattr("numba.threading_layer", lambda: layer)
    expected = KNNDetector().fit(X).outlier_scores_

    def fit():
        scores = KNNDetector(algorithm="nndescent").fit(X).outlier_scores_
        assert_allclose(scores, expected)
        assert len(patchy_graphs) == n_graphs

    child = multiprocessing.get_context("fork").Process(target=fit)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_pinn_runs_it_in_the_projection_and_only_if_asked(patchy_graphs):
    PINNLOF(n_components=10, random_state=0).fit(X)
    assert patchy_graphs == []
    detector = PINNLOF(n_components=10, algorithm="nndescent", random_state=0).fit(X)
    assert detector.recall_ > 0.99
    assert patchy_graphs == [(2000, 10)]


def test_it_is_imported_only_when_used():
    program = (
        "import sys, skoutlier\n"
        "skoutlier.PINNLOF(2).fit([[0], [1], [3], [7]])\n"
        "assert 'pynndescent' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.slow
@with_an_algorithm
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_real_library(name, metric):
    rows = X + (1.7e9 if metric == "euclidean" else 0)
    params = {"metric": metric} | ({"n_components": 12} if name == "PINNLOF" else {})
    detector = for_new_rows(name, algorithm="nndescent", **params).fit(rows)
    exact = for_new_rows(name, metric=metric).fit(rows)
    assert (
        np.isclose(detector.outlier_scores_, exact.outlier_scores_, rtol=0.01).mean()
        > 0.98
    )
    assert_allclose(
        detector.score_samples(rows[:9] + 0.1),
        exact.score_samples(rows[:9] + 0.1),
        rtol=0.02,
    )
    again = for_new_rows(name, algorithm="nndescent", n_jobs=1, **params).fit(rows)
    assert_array_equal(again.outlier_scores_, detector.outlier_scores_)
