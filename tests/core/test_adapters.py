import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, neighbors
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skoutlier import (
    FeedbackDetector,
    FPReducer,
    KNNDetector,
    LocalOutlierFactor,
    OutlierRemover,
    StreamingDetector,
)
from skoutlier._core import adapters
from skoutlier._findings.explainer import Explainer
from skoutlier._findings.sentences import sentence
from tests.common import cloud

FRAME = pd.DataFrame(100 + cloud(3, 200), columns=list("abc"), index=[7] * 200)
FRAME.iloc[1, 1], FRAME.iloc[2, 2] = 120, 150


@pytest.mark.parametrize("lof", [LocalOutlierFactor, neighbors.LocalOutlierFactor])
@pytest.mark.parametrize("wrap", [lambda model: model, FrozenEstimator, make_pipeline])
def test_lof_is_scored_although_novelty_is_off(lof, wrap):
    rows, new = cloud(3, 200), 2 * cloud(3, 50, seed=1)
    detector = lof().fit(rows)
    factors = -detector.negative_outlier_factor_
    assert_allclose(adapters.outlier_scores(wrap(detector), rows), factors)
    assert_allclose(adapters.training_scores(wrap(detector), rows), factors)
    assert_array_equal(adapters.flagged_rows(wrap(detector), rows), factors > 1.5)
    assert_allclose(
        adapters.outlier_scores(wrap(detector), new),
        -lof(novelty=True).fit(rows).score_samples(new),
    )
    assert adapters.score_threshold(wrap(detector)) == 1.5
    assert not detector.novelty


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("detector", [KNNDetector, neighbors.LocalOutlierFactor])
def test_findings_keep_the_rows_order_and_the_users_units(detector, scaled):
    model = make_pipeline(StandardScaler(), detector()) if scaled else detector()
    explainer = Explainer(model.fit(FRAME), FRAME, np.arange(200) > 2)
    first, second = explainer.findings(FRAME[1:3])
    assert (first[1:3], second[1:3]) == (("b", 120), ("c", 150))
    assert sentence(first).startswith("b is 120; normal rows have 9")
    assert_array_equal(explainer.contributions(FRAME[1:3]).argmax(axis=1), [1, 2])


@pytest.mark.parametrize("detector", [KNNDetector, neighbors.LocalOutlierFactor])
def test_a_pipelines_new_columns_are_named(detector):
    frame = FRAME.assign(kind=["x", "y"] * 100)
    encoder = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, detector()).fit(frame)
    (found,) = Explainer(model, frame, np.arange(200) > 2).findings(frame[1:2])
    assert found.column == "remainder__b"
    assert sentence(found).startswith("remainder__b is 120")


@pytest.mark.parametrize("floor", [-0.5, 1], ids=["few zeros", "mostly zeros"])
def test_sparse_rows_are_explained_like_dense_ones(floor):
    rows = cloud(700, 100).clip(floor, None) - floor
    forest = ensemble.IsolationForest(n_estimators=2).fit(rows)
    thin, full = (
        Explainer(forest, X, np.arange(100) > 9).contributions(X[:10])
        for X in (sparse.csr_array(rows), rows)
    )
    assert_allclose(thin.toarray(), full)


@pytest.mark.parametrize("wrapper", [FeedbackDetector, FPReducer, StreamingDetector])
def test_a_pipeline_that_drops_rows_while_fitting_can_be_wrapped(wrapper):
    imblearn = pytest.importorskip("imblearn.pipeline")
    remover = OutlierRemover(KNNDetector())
    model = imblearn.make_pipeline(StandardScaler(), remover, KNNDetector())
    detector = wrapper(model).fit(FRAME)
    assert len(detector.labels_) == len(FRAME) and (detector.labels_[1:3] == -1).all()
    assert_array_equal(detector.predict(FRAME[:50]), detector.labels_[:50])
    assert detector.reasons(FRAME[:50], top=2)["column"].tolist() == ["c", "b"]


@pytest.mark.parametrize("wrapper", [FeedbackDetector, FPReducer, OutlierRemover])
def test_a_frozen_detector_can_be_wrapped(wrapper):
    frozen = FrozenEstimator(KNNDetector().fit(FRAME[100:]))
    assert wrapper(frozen).fit(FRAME).estimator_.n_samples_fit_ == 100
