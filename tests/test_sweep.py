import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skoutlier import ABODDetector, IsolationForest, KNNDetector
from skoutlier.model_selection import neighbor_sweep
from tests.common import cloud, make

NAMES = ["LocalOutlierFactor", "PINNLOF", "KNNDetector", "ABODDetector", "SODDetector"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "X",
    [cloud(4, 400), (2 * cloud(3, 400)).round(), cloud(1, 400).round()],
    ids=["plain", "ties", "few"],
)
def test_a_sweep_equals_single_fits(name, X):
    ks = [10, 3, 70, 25, 10]
    detector = make(name)
    expected = [make(name, n_neighbors=k).fit(X).outlier_scores_ for k in ks]
    assert_allclose(
        neighbor_sweep(detector, X, np.array(ks)), expected, rtol=1e-9, atol=1e-9
    )
    assert not hasattr(detector, "n_features_in_")


def test_abod_takes_shares_and_all_rows():
    X, ks = cloud(4, 200), [None, 0.3, 5]
    expected = [ABODDetector(k).fit(X).outlier_scores_ for k in ks]
    assert_allclose(neighbor_sweep(ABODDetector(), X, ks), expected)


def test_a_pipeline_sweeps_its_last_step():
    X = cloud(3, 200) * [1, 10, 100]
    pipeline = make_pipeline(StandardScaler(), KNNDetector(7))
    assert_allclose(
        neighbor_sweep(pipeline, X, [7])[0], pipeline.fit(X)[-1].outlier_scores_
    )


@pytest.mark.parametrize("ks", [[], 5, [5, 0], [2.5]], ids=str)
def test_bad_values_are_named(ks):
    with pytest.raises((TypeError, ValueError), match="n_neighbors"):
        neighbor_sweep(KNNDetector(), cloud(), ks)


def test_a_detector_without_neighbors_is_refused():
    with pytest.raises(TypeError, match="IsolationForest"):
        neighbor_sweep(IsolationForest(), cloud(), [5])
