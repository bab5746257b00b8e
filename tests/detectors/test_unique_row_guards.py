"""The guards that ABOD and SOD share."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skoutlier import ABODDetector, LocalOutlierFactor, SODDetector
from tests import reference
from tests.common import cloud

both = pytest.mark.parametrize("Detector", [ABODDetector, SODDetector])


@both
@pytest.mark.parametrize("n_far", [2, 5, 15])
@pytest.mark.parametrize(
    "normal", [cloud(5, 600), cloud(1, 600) > 1], ids=["cloud", "flag"]
)
def test_a_far_clump_is_flagged_and_explained(Detector, n_far, normal):
    X = normal.astype(float)
    X[:n_far] = 0.05 * cloud(X.shape[1], n_far)
    X[:n_far, -1] += 1000
    detector = Detector().fit(X)
    assert (detector.labels_[:n_far] == -1).all()
    assert detector.predict(X[:1] + 0.01) == -1
    assert (detector.explain(X[:n_far]).argmax(axis=1) == X.shape[1] - 1).all()


def test_guarded_scores_follow_their_definition():
    X = np.vstack([[100, 0, 0] + 0.05 * cloud(3, 4), cloud(3, 60, seed=1)])
    X = np.vstack([X, X[:1], X[10:15]])
    abod, sod = ABODDetector(8).fit(X), SODDetector(8, n_reference=3).fit(X)
    assert_allclose(abod.outlier_scores_, reference.abod(X, 8))
    assert_allclose(sod.outlier_scores_, reference.sod(X, 8, 3, 0.8))
    assert abod.outlier_scores_[0] > 4 * np.log(95) and sod.outlier_scores_[0] > 95 / 3


def test_a_wild_value_joins_the_subspace():
    X = cloud(100, 500) * np.r_[2, np.ones(99)]
    X[0, 0] = 100
    detector = SODDetector().fit(X)
    assert detector.subspaces_[0, 0] and detector.subspaces_[1:, 0].mean() < 0.1
    assert detector.labels_[0] == -1


@both
@pytest.mark.filterwarnings("ignore:n_neighbors")
def test_one_far_row_among_a_few_equal_ones(Detector):
    assert Detector().fit_predict([[0]] * 5 + [[1e6]]).tolist() == [1] * 5 + [-1]


@pytest.mark.parametrize("kind", [ABODDetector, LocalOutlierFactor, SODDetector])
@pytest.mark.parametrize("n_far", [1, 2, 3, 10, 20])
@pytest.mark.parametrize("spread", [0, 1])
def test_a_small_far_group_is_flagged_where_all_other_rows_are_equal(
    kind, n_far, spread
):
    X = np.zeros((1000, 3))
    X[:n_far] = 100 + spread * np.random.default_rng(0).normal(size=(n_far, 3))
    assert np.flatnonzero(kind().fit_predict(X) == -1).tolist() == list(range(n_far))
