"""scikit-learn's searches pick the better model, for every detector."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import neighbors
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import average_precision_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    RandomizedSearchCV,
    cross_validate,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skoutlier import FPReducer, LocalOutlierFactor, metrics
from tests.common import cloud, each_detector, each_unordered, for_new_rows, make, takes

# Four clusters of 90 rows, with every tenth row scattered between and around them.
IS_OUTLIER = np.arange(400) % 10 == 0
CENTRES = 10 * np.eye(5)[np.arange(400) % 4]
X = np.where(IS_OUTLIER[:, None], 2.5 + 6 * cloud(5, 400, 1), CENTRES + cloud(5, 400))
CODINGS = {
    "signs": np.where(IS_OUTLIER, -1, 1),
    "zero-one": IS_OUTLIER.astype(int),
    "boolean": pd.Series(IS_OUTLIER),
}
SCORERS = {
    "auc": metrics.roc_auc_scorer,
    "ap": metrics.average_precision_scorer,
    "f1": metrics.f1_scorer,
    "mcc": metrics.mcc_scorer,
}

each_form = pytest.mark.parametrize("in_pipeline", [False, True])


def formed(detector, in_pipeline):
    if not in_pipeline:
        return detector, ""
    return Pipeline([("scale", StandardScaler()), ("find", detector)]), "find__"


def check_wins(detector, in_pipeline, name, values, best, scoring=None):
    """Both searches pick ``best``, which is not first, in each label coding."""
    assert values[0] != best
    model, prefix = formed(detector, in_pipeline)
    grid = {prefix + name: values}
    searches = [
        GridSearchCV(model, grid, n_jobs=2),
        RandomizedSearchCV(model, grid, n_iter=len(values), random_state=0, n_jobs=2),
        GridSearchCV(model, grid),
    ]
    means = []
    for search, y in zip(searches, CODINGS.values(), strict=True):
        search.set_params(scoring=scoring, cv=2, error_score="raise").fit(X, y)
        assert search.best_params_ == {prefix + name: best}
        means.append(np.sort(search.cv_results_["mean_test_score"]))
    assert means[0][-1] > max(0.5, means[0][-2])
    assert_allclose(means, [means[0]] * 3)


@each_form
@each_detector()
@pytest.mark.slow
def test_cross_validation_with_the_defaults(name, in_pipeline):
    model, _ = formed(make(name), in_pipeline)
    options = {"cv": 2, "n_jobs": 2, "error_score": "raise"}
    runs = [
        cross_validate(model, X, y, scoring=SCORERS, **options)
        for y in CODINGS.values()
    ]
    assert runs[0]["test_auc"].min() > 0.85
    for run in runs[1:]:
        for key in SCORERS:
            assert_allclose(run[f"test_{key}"], runs[0][f"test_{key}"])
    by_default = cross_validate(model, X, IS_OUTLIER, **options)["test_score"]
    assert_allclose(by_default, runs[0]["test_mcc"])


@each_form
@each_unordered(lambda name: takes(name, "threshold"))
@pytest.mark.slow
def test_threshold_needs_no_scoring(name, in_pipeline):
    detector = make(name)
    formed(detector, in_pipeline)[0].fit(X[:200])
    low, right = np.quantile(detector.outlier_scores_, [0.2, 0.9])
    check_wins(make(name), in_pipeline, "threshold", [low, right, 1e9], right)


def worst_first(name, in_pipeline, parameter, values):
    """Order values by their average precision on two folds, worked out by hand."""

    def precision(value, train, test):
        model, _ = formed(for_new_rows(name, **{parameter: value}), in_pipeline)
        scores = -model.fit(X[train]).score_samples(X[test])
        return average_precision_score(IS_OUTLIER[test], scores)

    folds = list(KFold(2).split(X))
    return sorted(values, key=lambda v: sum(precision(v, *fold) for fold in folds))


@each_form
@each_detector(lambda name: takes(name, "n_neighbors") and name != "FPReducer")
def test_n_neighbors(name, in_pipeline):
    values = worst_first(name, in_pipeline, "n_neighbors", [25, 190])
    scorer = metrics.average_precision_scorer
    check_wins(make(name), in_pipeline, "n_neighbors", values, values[-1], scorer)


@each_form
def test_n_neighbors_of_scikit_learns_lof(in_pipeline):
    lof = neighbors.LocalOutlierFactor()
    check_wins(lof, in_pipeline, "n_neighbors", [190, 25], 25, metrics.f1_scorer)


@each_form
def test_the_reducers_alpha_and_its_detectors_parameters(in_pipeline):
    reducer = FPReducer(LocalOutlierFactor(contamination=0.5))
    check_wins(reducer, in_pipeline, "alpha", [0.9, 0.02], 0.02)
    check_wins(reducer, in_pipeline, "estimator__contamination", [0.01, 0.1], 0.1)


@each_form
def test_the_alpha_of_sod(in_pipeline):
    scorer = metrics.roc_auc_scorer
    check_wins(make("SODDetector"), in_pipeline, "alpha", [0.5, 3.0], 3.0, scorer)


@each_form
@each_detector(lambda name: takes(name, "radius"))
def test_radius(name, in_pipeline):
    right = 0.8 if in_pipeline else 3.5
    check_wins(
        make(name), in_pipeline, "radius", [right / 10, right, 10 * right], right
    )


@pytest.mark.parametrize("scoring", [None, *SCORERS.values()])
@pytest.mark.parametrize("coding", CODINGS)
def test_rows_sorted_by_label_get_a_message_and_the_best_model(coding, scoring):
    order = IS_OUTLIER.argsort(kind="stable")
    y = np.asarray(CODINGS[coding])[order]
    grid = {"n_neighbors": [250, 25]}
    search = GridSearchCV(LocalOutlierFactor(), grid, scoring=scoring, cv=KFold(3))
    with pytest.warns(UndefinedMetricWarning, match="fold.*has no outliers"):
        search.fit(X[order], y)
    assert search.best_params_ == {"n_neighbors": 25}
