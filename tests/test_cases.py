"""Inputs that other libraries get wrong, over every detector that they apply to."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.utils import get_tags

from tests.common import (
    RANDOMISED,
    accepts,
    cloud,
    cloud_and_planted,
    each_detector,
    each_unordered,
    for_new_rows,
    is_lof,
    make,
    takes,
)

X = cloud_and_planted()
NEW = 2 * cloud(n_rows=50, seed=1)

numbers_only = each_detector(lambda name: not accepts(name).string)
with_a_metric = each_detector(lambda name: takes(name, "metric"))
by_distance = each_detector(
    lambda name: takes(name, "n_neighbors") and name != "FPReducer"
)


def peak_memory(detector, rows):
    detector.fit(rows)  # Compiling takes memory too.
    tracemalloc.start()
    detector.fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def assert_planted_on_top(detector):
    scores = detector.outlier_scores_
    assert np.isfinite(scores).all()
    assert (detector.labels_[:5] == -1).all()
    assert scores[:5].min() > scores[5:].max()


def assert_same_ranking(name, changed, original):
    if name in RANDOMISED:  # Other input may lead to other draws.
        assert spearmanr(changed.outlier_scores_, original.outlier_scores_)[0] > 0.9
    else:
        assert spearmanr(changed.outlier_scores_, original.outlier_scores_)[0] > 0.9999
        assert_array_equal(changed.labels_, original.labels_)


@each_unordered()
@pytest.mark.parametrize("n_duplicates", [25, 500])
@pytest.mark.parametrize("n_columns", [2, 5])
def test_duplicates_of_a_row(name, n_duplicates, n_columns):
    rows = cloud_and_planted(n_columns)
    detector = make(name).fit(np.vstack([rows, np.tile(rows[9], (n_duplicates, 1))]))
    assert_planted_on_top(detector)


@each_unordered()
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n_duplicates", [25, 500])
def test_duplicates_that_differ_in_the_last_bit(name, dtype, n_duplicates):
    rows = cloud_and_planted(5).astype(dtype)
    duplicates = np.tile(rows[9], (n_duplicates, 1))
    towards = duplicates + np.random.default_rng(0).integers(
        -1, 2, duplicates.shape
    ).astype(dtype)
    near = make(name).fit(np.vstack([rows, np.nextafter(duplicates, towards)]))
    assert_planted_on_top(near)
    if name not in RANDOMISED:
        exact = make(name).fit(np.vstack([rows, duplicates]))
        assert_allclose(
            near.outlier_scores_, exact.outlier_scores_, rtol=1e-4, atol=1e-4
        )


@with_a_metric
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_proportional_rows_are_duplicates_under_cosine(name, container):
    rows = np.hstack([cloud(4) + 3, np.zeros((1000, 60))])
    factors = np.random.default_rng(0).uniform(0.1, 10, (500, 1))
    exact, proportional = (
        make(name, metric="cosine").fit(container(np.vstack([rows, rows[9] * f])))
        for f in (np.ones_like(factors), factors)
    )
    assert_allclose(proportional.outlier_scores_, exact.outlier_scores_, rtol=1e-6)


@with_a_metric
def test_a_table_of_nothing_but_proportional_rows(name):
    rng = np.random.default_rng(0)
    recipes = rng.random((50, 8))[rng.integers(50, size=3000)]
    batches = recipes * rng.uniform(0.1, 10, (3000, 1))
    with pytest.warns(UserWarning, match="none can stand out"):
        assert (make(name, metric="cosine").fit_predict(batches) == 1).all()


@by_distance
def test_values_at_the_limit_of_their_precision_are_not_duplicates(name):
    steps = np.random.default_rng(0).integers(1, 5, 20_000)
    steps[-1] = 1000
    nanoseconds = 1.7e18 + 256.0 * steps.cumsum()[:, None]
    assert make(name).fit(nanoseconds).outlier_scores_.argmax() == 19_999


def test_wide_duplicates_that_differ_in_the_last_bit_take_little_memory():
    duplicates = np.tile(cloud(100, 1), (4000, 1))
    towards = duplicates + np.random.default_rng(0).integers(-1, 2, duplicates.shape)
    rows = np.vstack([cloud(100, 200, seed=1), np.nextafter(duplicates, towards)])
    assert peak_memory(make("LocalOutlierFactor", n_jobs=2), rows) < 20 * rows.nbytes


@by_distance
@pytest.mark.parametrize("no_data", [1e300, -np.finfo(float).max])
def test_a_huge_stand_in_for_no_data_hides_no_other_outlier(name, no_data):
    rows = X.copy()
    rows[500, 0] = no_data
    detector = make(name).fit(rows)
    assert detector.outlier_scores_.argmax() == 500
    assert (detector.labels_[:5] == -1).all()
    assert (detector.labels_ == -1).mean() < 0.05


@by_distance
@pytest.mark.parametrize("no_data", [1e20, -np.finfo(float).max])
@pytest.mark.parametrize("layout", ["scattered", "most of a column"])
def test_many_stand_ins_for_no_data_do_not_merge_the_other_rows(name, no_data, layout):
    rows = cloud(50, 1000)
    rows[0] *= 4
    columns = np.arange(300) % 50 if layout == "scattered" else 7
    rows[
        np.arange(700, 1000) if layout == "scattered" else slice(400, None), columns
    ] = no_data
    scores = make(name).fit(rows).outlier_scores_[:400]
    assert scores.argmax() == 0 and len(set(scores)) > 390


def test_stand_ins_for_no_data_under_a_rare_metric():
    rows = cloud(50, 500)
    rows[np.arange(400, 500), np.arange(100) % 50] = 1e20
    assert make("KNNDetector", p=3).fit(rows).outlier_scores_.min() > 1


@each_detector()
def test_equal_rows_of_many_columns(name):
    assert (make(name).fit_predict(np.ones((100, 201))) == 1).all()


@each_detector()
def test_explain_beside_a_huge_value(name):
    rows = cloud(6)
    rows[0, 4], rows[10, 2] = 12, -np.finfo(float).max
    assert make(name).fit(rows).explain(rows[:1]).argmax() == 4


@by_distance
def test_one_usual_value_among_tiny_ones(name):
    rows = X * 1e-170
    rows[700, 0] = 1
    labels = make(name).fit_predict(rows)
    assert (labels[[0, 1, 2, 3, 4, 700]] == -1).all()


@each_unordered()
def test_mostly_idle_rows_hide_no_outlier(name):
    rows = np.vstack([cloud_and_planted(5) + 20, np.zeros((9000, 5))])
    order = np.random.default_rng(0).permutation(len(rows))
    labels = make(name).fit_predict(rows[order])[order.argsort()]
    assert (labels[:5] == -1).all() and (labels[1005:] == 1).all()
    assert (labels[5:1005] == -1).mean() < 0.11


@each_detector()
@pytest.mark.filterwarnings("ignore:Every row has at least")
@pytest.mark.parametrize("shape", [(2000, 1), (2500, 3), (2000, 5)], ids=str)
def test_clean_ratings_are_mostly_passed(name, shape):
    rows = np.random.default_rng(0).integers(1, 6, shape)
    assert (make(name).fit_predict(rows) == -1).mean() <= 0.05


@each_unordered()
@pytest.mark.parametrize(
    "column",
    [np.arange(1005) == 500, np.where(np.arange(1005) % 90 == 7, 0.1 + 0.2, 0.3)],
    ids=["rare flag", "last bit"],
)
def test_an_all_but_constant_column_hides_nothing(name, column):
    assert (make(name).fit_predict(np.c_[cloud_and_planted(2), column])[:5] == -1).all()


@each_unordered(lambda name: not is_lof(name))
def test_a_rounded_outlier_does_not_vouch_for_itself(name):
    assert (make(name).fit(X).predict(X[:5].round(6)) == -1).all()


@each_unordered()
def test_idle_rows_are_not_flagged(name):
    labels = make(name).fit_predict(np.vstack([cloud() + 20, np.zeros((500, 3))]))
    assert (labels[1000:] == 1).all()
    assert (labels[:1000] == -1).mean() < 0.1


@each_detector()
def test_a_constant_column_changes_nothing(name):
    detector = make(name).fit(np.insert(X, 1, 7.3, axis=1))
    assert_same_ranking(name, detector, make(name).fit(X))


@each_unordered()
@pytest.mark.parametrize(
    ("usual", "odd"),
    [(np.arange(1000) % 5 + 1, 99), (np.zeros(1000), 5)],
    ids=["ratings", "zeros"],
)
def test_one_odd_value_among_few(name, usual, odd):
    detector = make(name).fit(np.r_[odd, usual][:, None])
    assert detector.outlier_scores_[0] > detector.outlier_scores_[1:].max()
    assert detector.outlier_scores_[0] < 1e6
    assert_array_equal(np.flatnonzero(detector.labels_ == -1), [0])


@each_detector()
def test_all_rows_equal(name):
    detector = for_new_rows(name).fit(np.full((100, 3), 4.0))
    assert (detector.labels_ == 1).all()
    assert np.isfinite(detector.score_samples([[4, 4, 4], [4, 5, 4]])).all()
    assert_array_equal(detector.predict([[4, 4, 4], [4, 5, 4]]), [1, -1])


@each_unordered(lambda name: name not in RANDOMISED)
@pytest.mark.parametrize(("n_columns", "n_values"), [(2, 12), (4, 5), (30, 2)])
def test_small_integers_in_any_order(name, n_columns, n_values):
    rng = np.random.default_rng(0)
    rows = rng.integers(n_values, size=(700, n_columns))
    order = rng.permutation(len(rows))
    first, second = make(name).fit(rows), make(name).fit(rows[order])
    assert_allclose(first.outlier_scores_[order], second.outlier_scores_, rtol=1e-9)
    assert_array_equal(first.labels_[order], second.labels_)


@each_detector(lambda name: takes(name, "contamination"))
def test_equal_outliers_get_equal_labels(name):
    rows = np.vstack([np.full((13, 3), 10.0), cloud(n_rows=37)])
    detector = make(name, contamination=0.2).fit(rows)
    scores, labels = detector.outlier_scores_, detector.labels_
    assert len(set(scores[:13])) == len(set(labels[:13])) == 1
    assert (labels == -1).any()
    assert labels[scores.argmax()] == -1


@each_detector()
@pytest.mark.parametrize("n_columns", [2, 5, 50])
@pytest.mark.parametrize("distribution", ["normal", "uniform"])
def test_clean_data_is_mostly_passed(name, n_columns, distribution):
    rows = getattr(np.random.default_rng(0), distribution)(size=(1000, n_columns))
    assert (make(name).fit_predict(rows) == -1).mean() <= 0.05


@each_detector(lambda name: takes(name, "contamination"))
def test_no_contamination(name):
    detector = for_new_rows(name, contamination=0).fit(cloud())
    assert (detector.labels_ == 1).all()
    assert detector.predict([[50, -50, 50]]) == -1


@each_detector()
@pytest.mark.parametrize(
    "changed",
    [X + [0, 1.7e9, 0], X * 1e-9, X * 1e9, X * 1e-170, X * 1e170, X.astype(np.float32)],
    ids=["timestamp", "1e-9", "1e9", "1e-170", "1e170", "float32"],
)
def test_offsets_scales_and_float32_keep_the_ranking(name, changed):
    assert_same_ranking(name, make(name).fit(changed), make(name).fit(X))


@each_detector(lambda name: takes(name, "n_neighbors"))
def test_fewer_rows_than_neighbors(name):
    with pytest.warns(UserWarning, match="n_neighbors"):
        detector = for_new_rows(name).fit(cloud(n_rows=8))
    assert np.isfinite(detector.outlier_scores_).all()
    assert np.isfinite(detector.score_samples(NEW)).all()


@each_detector()
@pytest.mark.parametrize(
    "columns", [["age", "height", "weight"], [10, 20, 30]], ids=str
)
def test_columns_in_another_order_are_named(name, columns):
    frame = pd.DataFrame(X, columns=columns)
    detector = for_new_rows(name).fit(frame)
    with pytest.raises(ValueError, match=f"{columns[1]!r}, {columns[2]!r}"):
        detector.predict(frame.iloc[:, [0, 2, 1]])


@each_detector()
def test_numbered_columns_that_have_shifted_are_named(name):
    detector = for_new_rows(name).fit(pd.DataFrame(X, columns=[1, 2, 3]))
    with pytest.raises(ValueError, match="columns 2, 3"):
        detector.predict(pd.DataFrame(X, columns=[2, 3, 4]))


@each_detector()
def test_a_lazy_table_is_told_apart(name):
    with pytest.raises(TypeError, match="LazyFrame.*collect"):
        make(name).fit(pl.LazyFrame(X))


@each_detector(lambda name: accepts(name).sparse)
@pytest.mark.parametrize(
    "container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array]
)
def test_sparse_input_scores_like_dense(name, container):
    rows = sparse.random(400, 80, density=0.1, random_state=0).toarray()
    dense, thin = for_new_rows(name).fit(rows), for_new_rows(name).fit(container(rows))
    assert_allclose(thin.outlier_scores_, dense.outlier_scores_, rtol=1e-9)
    new = rows[:20] * 1.5
    assert_allclose(
        thin.score_samples(new), dense.score_samples(container(new)), rtol=1e-9
    )
    assert_allclose(
        thin.explain(container(new)).toarray(), dense.explain(new), atol=1e-9
    )


@with_a_metric
def test_memory_under_cosine_is_not_quadratic(name):
    assert peak_memory(make(name, metric="cosine", n_jobs=2), cloud(20, 8000)) < 40e6


@each_detector(lambda name: not accepts(name).allow_nan)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_missing_value_is_named(name, value):
    frame = pd.DataFrame(X.copy(), columns=["age", "height", "weight"])
    detector = for_new_rows(name).fit(frame)
    frame.loc[3, "height"] = value
    for call in (make(name).fit, detector.predict):
        with pytest.raises(ValueError, match="column 'height'.*IsolationForest"):
            call(frame)
    with pytest.raises(ValueError, match="column 1"):
        make(name).fit(frame.to_numpy())


@numbers_only
@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["a", "b"] * 25),
        pd.Series(["a", "b"] * 25, dtype="category"),
        pd.Series(pd.date_range("2020", periods=50)),
    ],
    ids=["text", "category", "date"],
)
@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"]
)
def test_a_column_that_is_not_numbers_is_named(name, column, convert):
    frame = convert(pd.DataFrame({"size": NEW[:, 0], "odd one": column}))
    with pytest.raises(ValueError, match="column 'odd one'.*AutoDetector"):
        make(name).fit(frame)


@numbers_only
def test_other_dtypes_give_the_same_scores(name):
    rows = np.c_[(10 * X).round(), X[:, 0] > 0]
    frame = pd.DataFrame(rows).astype({0: "int16", 1: "Int64", 2: object, 3: bool})
    assert_array_equal(
        make(name).fit(frame).outlier_scores_, make(name).fit(rows).outlier_scores_
    )


@each_detector()
@pytest.mark.parametrize("n_columns", [10, 100])
def test_a_pickle_is_small(name, n_columns):
    rows = cloud(n_columns, 20_000 // (n_columns // 10))
    detector = for_new_rows(name).fit(rows)
    detector.predict(rows[:5] + 1)
    n_copies = 3 + takes(name, "estimator")  # A wrapper may keep the rows too.
    assert len(pickle.dumps(detector)) <= n_copies * rows.nbytes + 64 * len(rows) + 1e6


@each_detector()
def test_any_memory_layout_gives_the_same_scores(name, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    read_only = X.copy()
    read_only.flags.writeable = False
    expected = make(name).fit(X).outlier_scores_
    for rows in (
        read_only,
        np.load(tmp_path / "rows.npy", mmap_mode="r"),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X.astype(">f8"),
        X.tolist(),
    ):
        assert_array_equal(make(name).fit(rows).outlier_scores_, expected)


@each_detector()
def test_the_input_is_neither_written_nor_kept(name):
    rows = X.copy()
    detector, untouched = for_new_rows(name).fit(rows), for_new_rows(name).fit(X)
    assert_array_equal(rows, X)
    assert rows.flags.writeable
    rows[:] = 0
    assert_array_equal(detector.outlier_scores_, untouched.outlier_scores_)
    assert_array_equal(detector.score_samples(NEW), untouched.score_samples(NEW))


@each_detector()
def test_a_masked_value_is_a_missing_one(name):
    masked = np.ma.masked_greater(X, X.max() - 1e-9)
    filled = masked.filled(np.nan)
    if not get_tags(make(name)).input_tags.allow_nan:
        with pytest.raises(ValueError, match="NaN|missing"):
            make(name).fit(masked)
        return
    detector = make(name).fit(masked)
    assert_array_equal(detector.outlier_scores_, make(name).fit(filled).outlier_scores_)
    assert_array_equal(detector.score_samples(masked), detector.score_samples(filled))
