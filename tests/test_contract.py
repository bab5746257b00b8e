"""What holds for every detector."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import OutlierMixin
from sklearn.exceptions import InconsistentVersionWarning, NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

import skoutlier
from tests.common import (
    DETECTORS,
    RANDOMISED,
    cloud,
    cloud_and_planted,
    each_detector,
    each_unordered,
    for_new_rows,
    is_lof,
    make,
    takes,
)

X = cloud_and_planted(n_rows=400)
NEW = 2 * cloud(n_rows=60, seed=1)

with_a_threshold = each_detector(lambda name: takes(name, "contamination"))
without_novelty = each_unordered(lambda name: not is_lof(name))


def checks_that_do_not_apply(estimator):
    if type(estimator).__name__ != "TimeSeriesDetector":
        return {}
    checks = "check_methods_sample_order_invariance", "check_methods_subset_invariance"
    return dict.fromkeys(checks, "A row is judged by the rows before it.")


@pytest.mark.filterwarnings("ignore::UserWarning")  # The checks fit on very few rows.
@parametrize_with_checks(
    [make(name) for name in DETECTORS]
    + [make(name, novelty=True) for name in DETECTORS if takes(name, "novelty")],
    expected_failed_checks=checks_that_do_not_apply,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each_detector()
def test_signs(name):
    detector = for_new_rows(name).fit(X[::-1])
    assert isinstance(detector, OutlierMixin)
    assert_array_equal(
        detector.labels_ == -1, detector.outlier_scores_ > -detector.offset_
    )
    assert detector.outlier_scores_[-5:].mean() > detector.outlier_scores_[:-5].mean()
    margins = detector.decision_function(NEW)
    assert_allclose(margins, detector.score_samples(NEW) - detector.offset_)
    assert_array_equal(detector.predict(NEW), np.where(margins < 0, -1, 1))


@without_novelty
def test_a_training_row_gets_its_training_score(name):
    rows = np.vstack([X, X[3:40], np.tile(X[50], (30, 1))])
    detector = make(name).fit(rows)
    assert_array_equal(detector.score_samples(rows), -detector.outlier_scores_)
    assert_array_equal(detector.predict(rows), make(name).fit_predict(rows))
    mixed = detector.score_samples(np.vstack([NEW, rows[::7]]))
    assert_array_equal(mixed[len(NEW) :], -detector.outlier_scores_[::7])


@each_unordered()
def test_a_row_scores_the_same_alone_and_in_a_batch(name):
    detector = for_new_rows(name).fit(X)
    alone = [detector.score_samples(row[None])[0] for row in NEW]
    assert_allclose(alone, detector.score_samples(NEW), rtol=1e-12)


@each_unordered(lambda name: name not in RANDOMISED)
def test_the_order_of_the_rows_does_not_matter(name):
    order = np.random.default_rng(0).permutation(len(X))
    first, second = for_new_rows(name).fit(X), for_new_rows(name).fit(X[order])
    assert_allclose(first.outlier_scores_[order], second.outlier_scores_, rtol=1e-9)
    assert_array_equal(first.labels_[order], second.labels_)
    assert_allclose(first.score_samples(NEW), second.score_samples(NEW), rtol=1e-9)


@each_detector(lambda name: takes(name, "n_jobs"))
@pytest.mark.parametrize("shape", [(6000, 3), (1600, 40)])
def test_the_number_of_threads_does_not_matter(name, shape):
    rows, new = cloud(shape[1], shape[0]).round(1), cloud(shape[1], 1200, seed=1)
    one = for_new_rows(name, n_jobs=1).fit(rows)
    for n_jobs in (2, 16):
        many = for_new_rows(name, n_jobs=n_jobs).fit(rows)
        assert_array_equal(many.outlier_scores_, one.outlier_scores_)
        assert_array_equal(many.score_samples(new), one.score_samples(new))


@with_a_threshold
def test_a_given_threshold_is_used(name):
    threshold = np.sort(make(name).fit(X).outlier_scores_)[-31]
    detector = make(name, threshold=threshold).fit(X)
    assert detector.offset_ == -threshold
    assert (detector.labels_ == -1).sum() == 30


@with_a_threshold
@pytest.mark.parametrize("contamination", [0.01, 0.1, 0.5])
def test_contamination_sets_the_threshold_at_the_percentile(name, contamination):
    detector = make(name, contamination=contamination).fit(X)
    expected = np.percentile(-detector.outlier_scores_, 100 * contamination)
    assert detector.offset_ == pytest.approx(expected, rel=1e-8)


@with_a_threshold
@pytest.mark.parametrize(
    "params",
    [
        {"contamination": 0.1, "threshold": 2.0},
        {"contamination": 0.6},
        {"contamination": -0.1},
        {"contamination": np.nan},
        {"contamination": "most"},
        {"contamination": None},
        {"threshold": np.nan},
        {"threshold": "high"},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_bad_parameters_are_named(name, params):
    with pytest.raises((ValueError, TypeError), match=next(iter(params))):
        make(name, **params).fit(X)


@each_detector()
def test_a_failed_fit_changes_nothing(name, monkeypatch):
    def interrupted(self, *args):
        real_fit(self, *args)
        raise KeyboardInterrupt

    fresh, fitted = for_new_rows(name), for_new_rows(name).fit(X)
    before = fitted.score_samples(NEW)
    real_fit = type(fresh)._fit
    monkeypatch.setattr(type(fresh), "_fit", interrupted)
    for detector in (fresh, fitted):
        with pytest.raises(KeyboardInterrupt):
            detector.fit(cloud(5, 100))
    with pytest.raises(NotFittedError):
        check_is_fitted(fresh)
    assert_array_equal(fitted.score_samples(NEW), before)


@each_detector()
def test_a_pickled_detector_scores_the_same(name):
    detector = for_new_rows(name).fit(X)
    restored = pickle.loads(pickle.dumps(detector))
    assert_array_equal(restored.score_samples(NEW), detector.score_samples(NEW))


@each_detector()
def test_a_pickle_of_another_version_says_so(name, monkeypatch):
    stored = pickle.dumps(make(name).fit(X))
    monkeypatch.setattr(skoutlier, "__version__", "9.9")
    with pytest.warns(InconsistentVersionWarning, match="pickled by skoutlier.*9.9"):
        pickle.loads(stored)


@each_detector()
def test_set_params_changes_nothing_until_the_next_fit(name):
    detector = for_new_rows(name).fit(X)
    before = detector.decision_function(NEW), detector.explain(NEW)
    scoring = detector.get_params(deep=False).keys() - {"n_jobs", "novelty"}
    detector.set_params(**dict.fromkeys(scoring, "unusable"))
    assert_array_equal(detector.decision_function(NEW), before[0])
    assert_array_equal(detector.explain(NEW), before[1])


@each_detector()
@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.table,
        lambda f: f.to_dict("list"),
        lambda f: f.to_dict("records"),
    ],
    ids=["polars", "Arrow", "dict", "records"],
)
def test_any_kind_of_table_gives_what_pandas_gives(name, convert):
    frame, new = (pd.DataFrame(rows, columns=list("abc")) for rows in (X, NEW))
    expected, found = (
        for_new_rows(name).fit(frame),
        for_new_rows(name).fit(convert(frame)),
    )
    assert found.feature_names_in_.tolist() == list("abc")
    assert_array_equal(found.score_samples(convert(new)), expected.score_samples(new))
    assert found.reasons(convert(new)).equals(expected.reasons(new))
    reordered = convert(new[list("cba")])
    if isinstance(reordered, dict | list):  # Keys have no order.
        assert_array_equal(found.predict(reordered), expected.predict(new))
    else:
        with pytest.raises(ValueError, match="order"):
            found.predict(reordered)


@each_unordered()
def test_explain_gives_shares(name):
    detector = make(name).fit(X)
    for rows in (X, NEW):
        shares = detector.explain(rows)
        assert shares.shape == rows.shape
        assert (shares >= 0).all()
        assert_allclose(shares.sum(axis=1), 1)
    assert_allclose(detector.explain(NEW[7:8])[0], shares[7], rtol=1e-9, atol=1e-12)


@each_detector()
def test_explain_keeps_a_frames_index_and_columns(name):
    columns = ["a b", "$c", 'd"']
    frame = pd.DataFrame(X, columns=columns, index=np.arange(len(X))[::-1])
    shares = make(name).fit(frame).explain(frame)
    assert shares.index.equals(frame.index) and shares.columns.equals(frame.columns)
    polars_frame = pl.DataFrame(X, schema=columns, orient="row")
    polars_shares = make(name).fit(polars_frame).explain(polars_frame)
    assert polars_shares.columns == columns
    assert_allclose(polars_shares.to_numpy(), shares, atol=1e-12)


@each_unordered()
def test_explain_puts_a_planted_column_first(name):
    rng = np.random.default_rng(0)
    rows = cloud(20, 3000)
    is_planted = np.zeros((40, 20), bool)
    for i, columns in enumerate(is_planted):
        columns[rng.choice(20, 1 + i % 3, replace=False)] = True
    rows[:40] += is_planted * rng.choice([-9, 9], (40, 20))
    detector = make(
        name, **({"contamination": 0.02} if takes(name, "threshold") else {})
    )
    flagged = np.flatnonzero(detector.fit_predict(rows)[:40] == -1)
    assert len(flagged) >= 10
    first = detector.explain(rows[flagged]).argmax(axis=1)
    assert is_planted[flagged, first].mean() >= 0.9
