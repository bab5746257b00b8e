import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skoutlier import SODDetector
from tests import reference
from tests.common import cloud, small_integers


def test_published_values():
    scores = SODDetector(3, n_reference=3).fit(reference.SIX_ROWS).outlier_scores_
    assert_allclose(
        scores, [2, 0.333333, 1.26667, 2.33333, 3.56667, 7.33333], rtol=1e-5
    )


@given(
    X=small_integers(min_distinct=3),
    k=st.integers(4, 7),
    n_reference=st.integers(1, 12),
    alpha=st.sampled_from([0.5, 0.8, 1, 1.2]),
)
def test_definition_with_ties_and_copies(X, k, n_reference, alpha):
    detector = SODDetector(k, n_reference=n_reference, alpha=alpha).fit(X)
    assert_allclose(
        detector.outlier_scores_, reference.sod(X, k, n_reference, alpha), atol=1e-12
    )
    new = X[:5] + 0.25
    expected = reference.sod(X, k, n_reference, alpha, new)
    assert_allclose(-detector.score_samples(new), expected, atol=1e-12)


@pytest.mark.parametrize(("n_columns", "k", "n_reference"), [(40, 20, 10), (2, 2, 15)])
def test_definition_without_ties(n_columns, k, n_reference):
    X = cloud(n_columns, 120)
    scores = SODDetector(k, n_reference=n_reference).fit(X).outlier_scores_
    assert_allclose(scores, reference.sod(X, k, n_reference, 0.8))


def test_the_subspace_is_where_the_references_agree():
    X = cloud(4, 300) * [1, 0.01, 1, 0.01]
    X[0, 1] = 0.5
    detector = SODDetector().fit(X)
    assert detector.subspaces_.shape == X.shape
    assert detector.subspaces_[:, [1, 3]].mean() > 0.95
    shares = detector.explain(X)
    assert shares[0].argmax() == 1
    assert_array_equal(shares > 0, detector.subspaces_)


def test_a_constant_column_counts_only_for_a_row_that_differs():
    X = np.insert(cloud(3, 300), 1, 5.0, axis=1)
    detector = SODDetector().fit(X)
    assert not detector.subspaces_[:, 1].any()
    assert_array_equal(detector.predict([[0, 5, 0, 0], [0, 25, 0, 0]]), [1, -1])
    assert detector.explain([[0, 25, 0, 0]]).argmax() == 1


@pytest.mark.parametrize(
    "params", [{"n_reference": 0}, {"alpha": 0}, {"alpha": "x"}], ids=str
)
def test_bad_parameters_are_named(params):
    with pytest.raises((TypeError, ValueError), match=next(iter(params))):
        SODDetector(**params).fit(cloud())
