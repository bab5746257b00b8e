"""The kinds of outlier that AutoDetector finds, and what it lets pass."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import fetch_kddcup99
from sklearn.metrics import roc_auc_score

from skoutlier import AutoDetector


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def on_a_sphere(rng, n_rows, n_columns):
    rows = rng.normal(size=(n_rows, n_columns))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def assert_found(outliers, usual, by):
    """The outliers are flagged, few others are, and the expected member speaks up."""
    X = np.vstack([outliers, usual])
    is_outlier = np.arange(len(X)) < len(outliers)
    detector = AutoDetector(random_state=0).fit(X)
    assert roc_auc_score(is_outlier, detector.outlier_scores_) > 0.99
    assert np.mean(detector.labels_[is_outlier] == -1) >= 0.9
    assert np.mean(detector.labels_[~is_outlier] == -1) < 0.03
    assert detector.member_scores(outliers)[by].median() > -detector.offset_
    return detector


@pytest.mark.parametrize("n_outliers", [10, 50, 90])
def test_clustered_outliers(rng, n_outliers):
    clump = 2.5 + 0.1 * rng.normal(size=(n_outliers, 8))
    assert_found(clump, rng.normal(size=(1000, 8)), by="residual")


@pytest.mark.parametrize("n_columns", [2, 5])
def test_local_outliers_beside_a_dense_cluster(rng, n_columns):
    dense, sparse = rng.normal(size=(2, 600, n_columns))
    usual = np.vstack([0.05 * dense, 1.5 * sparse + 10])
    assert_found(on_a_sphere(rng, 8, n_columns), usual, by="local")


@pytest.mark.parametrize("n_columns", [2, 20])
def test_a_broken_correlation(rng, n_columns):
    X = rng.normal(size=(2000, n_columns))
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    X[:10, :2] = np.outer(np.linspace(0.9, 1.3, 10) * (-1) ** np.arange(10), [1, -1])
    detector = assert_found(X[:10], X[10:], by="mahalanobis")
    assert (detector.explain(X[:10]).argmax(axis=1) < 2).all()


def test_one_extreme_column_among_many(rng):
    X = rng.normal(size=(2000, 100))
    X[range(10), range(10)] = 8
    detector = assert_found(X[:10], X[10:], by="tail")
    assert_array_equal(detector.explain(X[:10]).argmax(axis=1), range(10))


def test_rows_inside_a_ring(rng):
    angles = rng.uniform(0, 2 * np.pi, 1500)
    ring = np.c_[np.cos(angles), np.sin(angles)] + 0.03 * rng.normal(size=(1500, 2))
    assert_found(0.5 * on_a_sphere(rng, 5, 2), ring, by="distance")


def test_a_large_minority_and_common_flags_are_usual(rng):
    X = np.c_[rng.normal(size=(2000, 4)), rng.random((2000, 3)) < [0.1, 0.2, 0.5]]
    X[:450, :4] += 10
    assert np.mean(AutoDetector(random_state=0).fit_predict(X) == -1) < 0.04


def test_the_score_is_the_highest_members():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)))[::-1]
    detector = AutoDetector(random_state=0).fit(frame)
    said = detector.member_scores(frame)
    assert said.index.equals(frame.index)
    assert_array_equal(said.max(axis=1), detector.outlier_scores_)


@pytest.mark.parametrize("missing", [0.05, 0.4, 0.8])
def test_gaps_raise_no_alarms_and_hide_none(rng, missing):
    X = rng.normal(size=(2000, 6))
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]  # The median would break this correlation,
    X[:, 2] += 20 * (rng.random(2000) < 0.5)  # and the mean lies between two clusters.
    gaps = (rng.random(X.shape) < missing) & (np.arange(6) % 5 != 0)
    X[gaps] = np.nan
    X[0] = [0, np.nan, np.nan, 0, 0, 9]
    detector = AutoDetector(random_state=0).fit(X)
    assert detector.outlier_scores_.argmax() == 0
    for column in 1, 2:
        assert np.mean(detector.labels_[gaps[:, column]] == -1) < 0.05
        assert np.mean(detector.labels_[~gaps[:, column]] == -1) < 0.05
    shares = detector.explain(X)
    assert shares[0].argmax() == 5
    assert (shares[np.isnan(X)] == 0).all()


def test_a_gap_first_met_at_predict_raises_no_alarm(rng):
    X = rng.normal(size=(1500, 10))
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    detector = AutoDetector(random_state=0).fit(X[:1000])
    X[:, 1] = X[-1] = np.nan
    labels = detector.predict(X[1000:])
    assert np.mean(labels == -1) < 0.04
    assert labels[-1] == 1


def test_infinity_is_an_outlier(rng):
    X = rng.normal(size=(500, 3))
    X[0, 1], X[1, 2] = np.inf, -np.inf
    detector = AutoDetector(random_state=0).fit(X)
    assert set(np.argsort(detector.outlier_scores_)[-2:]) == {0, 1}
    assert_array_equal(detector.explain(X[:2]).argmax(axis=1), [1, 2])


def test_the_raw_kdd_cup_table(fetch_or_skip):
    kdd = fetch_or_skip(fetch_kddcup99, subset="SA", random_state=0)
    X = pd.DataFrame(kdd.data[::5], columns=kdd.feature_names)
    detector = AutoDetector(random_state=0).fit(X)
    assert detector.column_kinds_[:5] == ["number", *["category"] * 3, "number"]
    assert roc_auc_score(kdd.target[::5] != b"normal.", detector.outlier_scores_) > 0.85


def test_a_flag_does_not_make_a_long_tail_outrank_a_broken_correlation(rng):
    X = np.c_[
        rng.uniform(size=(3000, 2)),
        rng.lognormal(0, 0.3, 3000),
        np.arange(3000) % 10 == 1,
    ]
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    X[0, :2] = 0.9, 0.1
    assert AutoDetector(random_state=0).fit(X).outlier_scores_.argmax() == 0
