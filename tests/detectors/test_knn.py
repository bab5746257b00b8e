import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.neighbors import NearestNeighbors

from skoutlier import KNNDetector
from tests import reference
from tests.common import cloud, small_integers


def test_published_values():
    scores = KNNDetector(2).fit(reference.SIX_ROWS).outlier_scores_
    assert_allclose(scores, [2, 2.14709, 2.14709, 2.97321, 2.97321, 7.61577], rtol=1e-5)


@pytest.mark.parametrize("method", ["largest", "mean"])
@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "canberra"])
@given(X=small_integers(), k=st.integers(1, 7))
def test_definition_with_ties_and_copies(method, metric, X, k):
    detector = KNNDetector(k, method=method, metric=metric).fit(X)
    assert_allclose(
        detector.outlier_scores_, reference.knn(X, k, method, metric=metric)
    )
    new = X[:5] + 0.25
    assert_allclose(
        -detector.score_samples(new), reference.knn(X, k, method, new, metric)
    )


def test_equals_scikit_learns_neighbors():
    X = cloud(30, 2000)
    distances, _ = NearestNeighbors(n_neighbors=20).fit(X).kneighbors()
    assert_allclose(
        KNNDetector(method="mean").fit(X).outlier_scores_, distances.mean(axis=1)
    )


@pytest.mark.parametrize("scale", [1e-300, 1e-100, 1e150, 1e300])
def test_distances_keep_the_datas_units(scale):
    X, new = cloud(3, 100), cloud(3, 5, seed=1)
    plain, scaled = KNNDetector().fit(X), KNNDetector().fit(X * scale)
    assert_allclose(scaled.outlier_scores_, plain.outlier_scores_ * scale)
    assert_allclose(scaled.score_samples(new * scale), plain.score_samples(new) * scale)


def test_a_huge_offset_does_not_make_copies():
    for X in (cloud(2) + 1e13, (cloud(2) + 1e5).astype(np.float32)):
        assert_allclose(
            KNNDetector().fit(X).outlier_scores_, reference.knn(X, 20, "largest")
        )


def test_a_timestamps_rounding_does_not_blur_other_columns():
    times = 1.7e12 + 1e4 * (np.arange(600) // 2)
    X = np.column_stack([times, 0.01 * cloud(1, 600)])
    assert_allclose(
        KNNDetector(1).fit(X).outlier_scores_, reference.knn(X, 1, "largest")
    )
    assert_allclose(
        KNNDetector(3, method="mean").fit(X).outlier_scores_,
        reference.knn(X, 3, "mean"),
        rtol=1e-12,
    )


def test_noise_around_zero_is_rounding():
    X = np.vstack([cloud(), [[1, 2, 0]] * 30])
    noisy = X + np.vstack([0 * cloud(), 1e-17 * cloud(3, 30)])
    assert (KNNDetector().fit(noisy).outlier_scores_[-30:] == 0).all()


def test_explain_splits_the_squared_distances():
    X = np.array([[0, 0], [3, 4], [3, 4], [90, 90]])
    assert_allclose(KNNDetector(2).fit(X).explain(X[:1]), [[9 / 25, 16 / 25]])


def test_an_unknown_method_is_named():
    with pytest.raises(ValueError, match="method must be one of"):
        KNNDetector(method="median").fit(cloud())
