import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skoutlier import ABODDetector
from tests import reference
from tests.common import cloud, small_integers


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        (
            {"n_neighbors": None},
            [0.00892244, 0.0449928, 0.0111911, 0.00467805, 0.000782326, 1.0151e-05],
        ),
        (
            {"n_neighbors": None, "weighted": False},
            [0.00636273, 0.0224197, 0.00678016, 0.00457376, 0.00101495, 9.68492e-06],
        ),
        (
            {"n_neighbors": 3},
            [0.013031, 0.0690688, 0.0217451, 0.00296685, 0.000118487, 7.81455e-06],
        ),
    ],
)
def test_published_values(params, expected):
    assert_allclose(
        ABODDetector(**params).fit(reference.SIX_ROWS).abof_, expected, rtol=1e-5
    )


@pytest.mark.parametrize("weighted", [True, False])
@given(X=small_integers(min_distinct=6), k=st.integers(5, 7))
def test_definition_with_ties_and_duplicates(weighted, X, k):
    detector = ABODDetector(k, weighted=weighted).fit(X)
    if k < len(X) - 1:
        new = X[:5] + 0.5 * X.max()
        new = new[~(np.abs(new[:, None] - X).max(axis=2) < 1e-9).any(axis=1)]
        new = np.vstack([new, X.max(axis=0) + 1])
        assert_allclose(
            -detector.score_samples(new), reference.abod(X, k, weighted, new), atol=1e-9
        )
    assert_allclose(detector.outlier_scores_, reference.abod(X, k, weighted), atol=1e-9)


# The shapes lead to each way of summing: pair by pair, by moments, and from a table.
@pytest.mark.parametrize(
    ("n_columns", "k"), [(3, 20), (3, 60), (3, None), (60, None), (60, 40)]
)
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("twist", ["none", "very near", "very far", "offset"])
def test_no_cancellation(n_columns, k, weighted, twist):
    X, new = cloud(n_columns, 70), cloud(n_columns, 3, seed=1)
    if twist == "very near":
        X[:3] = X[3] + X[:3] * [[1e-10], [1e-7], [1e-4]]
    X[0] *= 1e6 if twist == "very far" else 1
    X, new = (rows + (1e9 if twist == "offset" else 0) for rows in (X, new))
    detector = ABODDetector(k, weighted=weighted).fit(X)
    assert_allclose(
        detector.outlier_scores_, reference.abod(X, k or 70, weighted), atol=1e-6
    )
    assert_allclose(
        -detector.score_samples(new),
        reference.abod(X, k or 70, weighted, new),
        atol=1e-6,
    )


@pytest.mark.parametrize("k", [20, None])
def test_few_very_wide_rows(k):
    X = cloud(3000, 40)
    X[0], X[1] = X[2] + 1e-6 * X[0], 1e4 * X[1]
    assert_allclose(
        ABODDetector(k).fit(X).outlier_scores_, reference.abod(X, k or 40), atol=1e-6
    )


def test_a_share_of_the_rows():
    X = cloud(4, 200)
    detector = ABODDetector(0.1).fit(X)
    assert detector.n_neighbors_ == 20
    assert_allclose(detector.outlier_scores_, ABODDetector(20).fit(X).outlier_scores_)


@pytest.mark.parametrize(
    ("n_neighbors", "limit"), [(None, "50,000"), (0.1, "200,000,000")]
)
def test_too_many_pairs_are_refused(n_neighbors, limit):
    with pytest.raises(ValueError, match=f"{limit}.*Set n_neighbors"):
        ABODDetector(n_neighbors).fit(cloud(2, 1_000_000))


@pytest.mark.parametrize("n_neighbors", [1, 0.0, 1.5, "all"])
def test_bad_n_neighbors_is_named(n_neighbors):
    with pytest.raises((TypeError, ValueError), match="n_neighbors"):
        ABODDetector(n_neighbors).fit(cloud())


def test_unweighted_equals_pyod():
    pyod = pytest.importorskip("pyod.models.abod", reason="PyOD is in the peers extra")
    X = cloud(5, 40)
    expected = -pyod.ABOD(method="default").fit(X).decision_scores_
    assert_allclose(ABODDetector(None, weighted=False).fit(X).abof_, np.ravel(expected))


def test_all_pairs_in_many_columns_are_refused():
    with pytest.raises(ValueError, match="multiplications, and the limit is 2e"):
        ABODDetector(None).fit(np.random.default_rng(0).random((20_000, 800), "f4"))


def test_three_unique_rows_are_judged_by_distance():
    X = np.repeat([[4.0], [5.0], [1e6]], [20, 30, 1], axis=0)
    assert ABODDetector().fit_predict(X).tolist() == [1] * 50 + [-1]
    X[-1] = 6
    assert ABODDetector().fit(X).predict([[5.5], [1000]]).tolist() == [1, -1]


def test_a_far_clump_is_flagged_beside_a_heavy_tail():
    X = np.random.default_rng(130).pareto(2, (100, 30))
    X[:5] = X[0] + 0.05 * cloud(30, 5) + 2000 * np.eye(30)[0]
    assert (ABODDetector().fit_predict(X)[:5] == -1).all()
