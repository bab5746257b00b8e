import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import config_context, ensemble, metrics, neighbors, svm
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError, UndefinedMetricWarning
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skoutlier import CellDBOutlier, KNNDetector, LocalOutlierFactor
from skoutlier.metrics import (
    average_precision_scorer,
    f1_scorer,
    mcc_scorer,
    outlier_report,
    precision_at_n,
    roc_auc_scorer,
)
from tests.common import cloud, each_detector, make

SCORERS = [roc_auc_scorer, average_precision_scorer, f1_scorer, mcc_scorer]
each_scorer = pytest.mark.parametrize("scorer", SCORERS)

TRAIN = cloud(n_rows=200)
Y = np.arange(120) % 4 == 0
TEST = cloud(n_rows=120, seed=1) * np.where(Y, 2.5, 1)[:, None]


def expected(y, scores, labels):
    """What each of SCORERS should give, from scikit-learn's metrics."""
    return [
        metrics.roc_auc_score(y, scores),
        metrics.average_precision_score(y, scores),
        metrics.f1_score(y, labels == -1),
        metrics.matthews_corrcoef(y, labels == -1),
    ]


def scored(estimator, X, y):
    return pytest.approx([scorer(estimator, X, y) for scorer in SCORERS])


@pytest.mark.parametrize("y", [Y, Y.astype(int), np.where(Y, -1, 1), 3.0 * Y])
@pytest.mark.parametrize(
    "detector",
    [
        KNNDetector(),
        ensemble.IsolationForest(n_estimators=10, random_state=0),
        svm.OneClassSVM(),
    ],
)
def test_scorers_agree_with_scikit_learn_in_every_coding(detector, y):
    detector.fit(TRAIN)
    right = expected(Y, -detector.score_samples(TEST), detector.predict(TEST))
    assert scored(detector, TEST, y) == right
    assert right[0] > 0.7


@pytest.mark.parametrize("lof", [LocalOutlierFactor(), neighbors.LocalOutlierFactor()])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda lof: lof,
        lambda lof: make_pipeline(lof),
        lambda lof: make_pipeline(StandardScaler(), "passthrough", lof),
        lambda lof: make_pipeline(StandardScaler(), make_pipeline(None, lof)),
    ],
)
def test_lof_without_novelty_scores_held_out_rows_as_new(lof, wrap):
    closed = wrap(clone(lof)).fit(TRAIN)
    opened = wrap(clone(lof).set_params(novelty=True)).fit(TRAIN)
    right = expected(Y, -opened.score_samples(TEST), opened.predict(TEST))
    assert scored(closed, TEST, Y) == right
    assert scored(FrozenEstimator(closed), TEST, Y) == right
    assert not hasattr(closed, "predict")


@pytest.mark.parametrize("lof", [LocalOutlierFactor, neighbors.LocalOutlierFactor])
def test_lof_without_novelty_gives_training_rows_their_training_scores(lof):
    detector = lof(n_neighbors=3)
    labels = detector.fit_predict(TEST)
    right = expected(Y, -detector.negative_outlier_factor_, labels)
    assert scored(detector, TEST, Y) == right
    # As many rows as it was fitted to, but others.
    opened = lof(n_neighbors=3, novelty=True).fit(TRAIN[:120])
    right = expected(Y, -opened.score_samples(TEST), opened.predict(TEST))
    assert scored(detector.fit(TRAIN[:120]), TEST, Y) == right


def test_a_search_is_scored_by_its_best_model():
    search = GridSearchCV(LocalOutlierFactor(), {"n_neighbors": [10]}, cv=2).fit(
        TEST, Y
    )
    best = search.best_estimator_
    assert roc_auc_scorer(search, 2 * TEST, Y) == roc_auc_scorer(best, 2 * TEST, Y)


@each_scorer
def test_unknown_labels_are_left_out(scorer):
    detector = KNNDetector().fit(TRAIN)
    y = pd.Series(Y, dtype=float).mask(np.arange(120) >= 70)
    assert scorer(detector, TEST, y) == scorer(detector, TEST[:70], Y[:70])


@each_scorer
@pytest.mark.parametrize(
    ("label", "lacking"),
    [(0, "outliers"), (1, "outliers"), (-1, "normal rows"), (True, "normal rows")],
)
def test_labels_of_one_kind_get_a_message(scorer, label, lacking):
    with pytest.warns(UndefinedMetricWarning, match=f"has no {lacking}.*Stratified"):
        score = scorer(KNNDetector().fit(TRAIN), TEST, np.full(120, label))
    assert score == (0.5 if scorer is roc_auc_scorer else 0)


@each_detector()
def test_score_is_the_matthews_correlation(name):
    detector = make(name)
    labels = detector.fit_predict(TEST)
    assert detector.score(TEST, Y) == pytest.approx(
        metrics.matthews_corrcoef(Y, labels == -1)
    )
    with pytest.warns(UndefinedMetricWarning, match="has no outliers"):
        detector.score(TEST, np.zeros(120))


def test_score_takes_weights_and_works_with_metadata_routing():
    model = make_pipeline(StandardScaler(), KNNDetector()).fit(TRAIN)
    counts = np.arange(120) % 3
    repeated = model.score(TEST.repeat(counts, axis=0), Y.repeat(counts))
    assert model.score(TEST, Y, sample_weight=counts) == pytest.approx(repeated)
    with config_context(enable_metadata_routing=True):
        assert model.score(TEST, Y) == mcc_scorer(model, TEST, Y)


@each_scorer
@pytest.mark.parametrize("lof", [LocalOutlierFactor, neighbors.LocalOutlierFactor])
def test_an_unfitted_detector_is_refused(scorer, lof):
    with pytest.raises(NotFittedError):
        scorer(lof(), TEST, Y)


@each_scorer
def test_a_detector_with_the_opposite_signs_is_refused(scorer):
    class OneMeansOutlier(BaseEstimator):
        def decision_function(self, X):
            return np.linalg.norm(X, axis=1)

        def predict(self, X):
            return (self.decision_function(X) > 3).astype(int)

    with pytest.raises(ValueError, match="-1 for an outlier"):
        scorer(OneMeansOutlier(), TEST, Y)


@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 2)), min_size=1, max_size=6),
    st.integers(1, 6),
)
def test_precision_at_n_is_the_mean_over_all_orders_of_tied_rows(rows, n):
    n = min(n, len(rows))
    tops = [
        sorted(order, key=lambda row: -row[1])[:n]
        for order in itertools.permutations(rows)
    ]
    y, scores = zip(*rows, strict=True)
    assert precision_at_n(y, scores, n) == pytest.approx(np.array(tops)[..., 0].mean())


def test_precision_at_n_defaults_to_the_number_of_outliers():
    assert precision_at_n([1, -1, np.nan, -1, 1], [0, 5, 9, 1, 2]) == 0.5
    with pytest.raises(ValueError, match="no outliers"):
        precision_at_n([0, 0], [1, 2])
    with pytest.raises(ValueError, match="n == 3, must be <= 2"):
        precision_at_n([0, 1], [1, 2], n=3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=30))
def test_the_report_agrees_with_scikit_learn(rows):
    truth, flagged = np.array(rows).T
    report = outlier_report(truth, np.where(flagged, -1, 1))
    assert_array_equal(
        report.confusion_matrix, metrics.confusion_matrix(truth, flagged, labels=[0, 1])
    )
    assert report.precision == pytest.approx(metrics.precision_score(truth, flagged))
    assert report.recall == pytest.approx(metrics.recall_score(truth, flagged))
    assert report.f1 == pytest.approx(metrics.f1_score(truth, flagged))
    assert report.mcc == pytest.approx(metrics.matthews_corrcoef(truth, flagged))
    assert report == outlier_report(np.where(truth, -1, 1), flagged)


def test_the_correlation_does_not_overflow():
    truth = np.arange(400_000) % 2
    assert outlier_report(truth, truth).mcc == 1


def test_infinite_scores_tie():
    rows, y = np.arange(20.0)[:, None], np.arange(20) < 5
    with pytest.warns(UserWarning, match="infinite"):
        detector = CellDBOutlier(1.0, max_count=50).fit(rows)
    assert roc_auc_scorer(detector, rows, y) == 0.5
