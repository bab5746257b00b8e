"""Each metric of our own gives SciPy's distances and scikit-learn's factors."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.metrics.pairwise import haversine_distances

from skoutlier import KNNDetector, LocalOutlierFactor
from skoutlier._neighbors.brute.bits import RATIOS, BitSearch
from skoutlier._neighbors.sklearn_search import SklearnSearch
from tests.common import cloud

MIXING = cloud(5, 5, seed=3) + 2 * np.eye(5)
X, NEW = cloud(5, 400) @ MIXING, cloud(5, 30, seed=1) @ MIXING
WEIGHTS, PRECISION = np.array([0.1, 1, 7, 0, 2]), np.linalg.inv(np.cov(X.T))

METRICS = {
    "seuclidean": ("seuclidean", {"V": WEIGHTS + 1}),
    "mahalanobis": ("mahalanobis", {"VI": PRECISION}),
    "correlation": ("correlation", {}),
    **{f"p={p}": ("minkowski", {"p": p}) for p in (1.5, 3, 4, 16)},
    **{f"weighted p={p}": ("minkowski", {"p": p, "w": WEIGHTS}) for p in (1, 2, 3)},
}


def fit(rows, metric, params=None, k=10):
    return LocalOutlierFactor(k, metric=metric, metric_params=params, novelty=True).fit(
        rows
    )


def assert_nearest(detector, queries, table, rtol=1e-9):
    distances, ids = detector.kneighbors(queries)
    assert not isinstance(detector._index.search, SklearnSearch)
    assert_allclose(distances, np.sort(table)[:, : ids.shape[1]], rtol=rtol)
    assert_allclose(distances, np.take_along_axis(table, ids, axis=1), rtol=rtol)


@pytest.mark.filterwarnings("ignore:Parameter p is found")
@pytest.mark.parametrize("name", METRICS)
def test_scipys_distances_and_scikit_learns_factors(name):
    metric, params = METRICS[name]
    ours = fit(X, metric, params)
    assert_nearest(ours, NEW, cdist(NEW, X, metric, **params))
    theirs = neighbors.LocalOutlierFactor(
        10, metric=metric, metric_params=params, novelty=True
    ).fit(X)
    assert_allclose(ours.outlier_scores_, -theirs.negative_outlier_factor_, rtol=1e-7)
    alone = [ours.score_samples(row[None])[0] for row in NEW]
    assert_array_equal(alone, pickle.loads(pickle.dumps(ours)).score_samples(NEW))


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
def test_any_magnitude(name, unit):
    metric, params = METRICS[name]
    table = cdist(NEW, X, metric, **params) * (1 if metric == "correlation" else unit)
    assert_nearest(fit(X * unit, metric, params), NEW * unit, table)


@pytest.mark.parametrize("name", ["seuclidean", "mahalanobis", "weighted p=2"])
def test_an_offset_costs_no_digits(name):
    metric, params = METRICS[name]
    rows, new = X + 1.7e12, NEW + 1.7e12
    assert_nearest(fit(rows, metric, params), new, cdist(new, rows, metric, **params))


@pytest.mark.parametrize("name", ["seuclidean", "mahalanobis", "p=3", "p=1.5"])
def test_a_code_for_no_data_leaves_the_other_distances_alone(name):
    metric, params = METRICS[name]
    detector = fit(np.vstack([X, np.full(5, -1.7e308)]), metric, params)
    assert_nearest(detector, NEW, cdist(NEW, X, metric, **params))
    assert detector.outlier_scores_.argmax() == len(X)


def test_weights_under_an_infinite_power_only_drop_columns():
    table = cdist(NEW[:, WEIGHTS > 0], X[:, WEIGHTS > 0], "chebyshev")
    assert_nearest(fit(X, "minkowski", {"p": np.inf, "w": WEIGHTS}), NEW, table)


def test_a_power_below_one():
    table = (abs(NEW[:, None] - X) ** 0.5).sum(axis=2) ** 2
    assert_nearest(fit(X, "minkowski", {"p": 0.5}), NEW, table)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_the_training_rows_give_the_default_variances(metric):
    params = (
        {"V": X.var(axis=0, ddof=1)} if metric == "seuclidean" else {"VI": PRECISION}
    )
    table, units = cdist(NEW, X, metric, **params), 10.0 ** np.arange(-8, 12, 4)
    assert_nearest(fit(X * units, metric), NEW * units, table)
    padded = [np.c_[rows, np.ones(len(rows))] for rows in (X, NEW)]
    assert_nearest(fit(padded[0], metric), padded[1], table)


def test_mahalanobis_takes_the_covariance_too():
    table = cdist(NEW, X, "mahalanobis", VI=PRECISION)
    assert_nearest(fit(X, "mahalanobis", {"V": np.cov(X.T)}), NEW, table)


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("seuclidean", {"V": np.ones(4)}, "shape"),
        ("seuclidean", {"V": -np.ones(5)}, "negative"),
        ("minkowski", {"w": np.full(5, np.nan)}, "finite"),
        ("minkowski", {"p": 0}, "above 0"),
        ("mahalanobis", {"VI": 2 - np.eye(5)}, "semi-definite"),
        ("haversine", {}, "two columns"),
    ],
)
def test_bad_parameters_are_named(metric, params, message):
    with pytest.raises(ValueError, match=message):
        fit(X, metric, params)


def places(n_rows, seed):
    return np.random.default_rng(seed).uniform(-1, 1, (n_rows, 2)) * [np.pi / 2, np.pi]


@pytest.mark.parametrize("spread", [1, 1e-4])
def test_haversine(spread):
    rows, new = (places(n, n) * spread + [0.7 * (1 - spread), 3] for n in (500, 40))
    assert_nearest(fit(rows, "haversine"), new, haversine_distances(new, rows), 1e-8)


def test_haversine_explains_by_latitude_and_longitude():
    rows = np.vstack([[0.9, 1.0], [0.7, 1.3], places(200, 0) / 100 + [0.7, 1.0]])
    shares = KNNDetector(metric="haversine").fit(rows).explain(rows[:2])
    assert_allclose(shares, np.eye(2), atol=0.1)


@pytest.mark.parametrize("centre", [[48.8, 2.3], [1.3, 103.8]])
def test_degrees_are_refused(centre):
    degrees = places(50, 0) / 100 + centre
    with pytest.raises(ValueError, match="radians"):
        fit(degrees, "haversine")
    with pytest.raises(ValueError, match="radians"):
        fit(np.radians(degrees), "haversine").predict(degrees)


def test_the_poles_in_float32_are_accepted():
    rows = np.vstack([[np.pi / 2, 0], [-np.pi / 2, 0], places(50, 0)]).astype(
        np.float32
    )
    assert np.isfinite(fit(rows, "haversine").outlier_scores_).all()


@pytest.mark.parametrize("metric", RATIOS)
@given(data=st.data())
def test_flags(metric, data):
    shape = data.draw(st.tuples(st.integers(2, 40), st.integers(1, 150)))
    flags = data.draw(arrays(bool, shape))
    flags[:, 0] = True  # SciPy leaves some distances between empty rows undefined.
    table = cdist(flags, flags, metric.replace("sokalmichener", "rogerstanimoto"))
    found = BitSearch(flags * 1.0, metric, 1).distances(flags * 1.0)
    assert_allclose(found[:, : len(flags)], table)


@pytest.mark.parametrize("metric", ["jaccard", "hamming"])
def test_flags_and_categories_through_a_detector(metric):
    rng = np.random.default_rng(0)
    rows, new = rng.integers(3, size=(300, 70)), rng.integers(4, size=(30, 70))
    pair = (new, rows) if metric == "hamming" else (new != 0, rows != 0)
    assert_nearest(fit(rows, metric), new, cdist(*pair, metric))


def test_empty_rows_are_equal_under_jaccard():
    search = BitSearch(np.array([[0.0, 0], [0, 1]]), "jaccard", 1)
    assert_array_equal(search.distances(np.zeros((1, 2)))[0, :2], [0, 1])


def test_hamming_on_many_values_and_wide_sparse_rows_go_to_scikit_learn():
    wide = sparse.random(60, 200, density=0.05, format="csr", random_state=0)
    for rows, metric in (X, "hamming"), (wide, "manhattan"):
        detector = fit(rows, metric)
        dense = sparse.csr_array(rows).toarray()
        expected = np.sort(
            cdist(dense, dense, metric.replace("manhattan", "cityblock"))
        )
        assert isinstance(detector._index.search, SklearnSearch)
        assert_allclose(detector.kneighbors()[0], expected[:, 1:11])
