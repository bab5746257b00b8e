import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from skoutlier import AutoDetector, KNNDetector, OutlierRemover, load, save
from tests.common import cloud, cloud_and_planted

X = cloud_and_planted(3, 300)


@pytest.fixture
def houses():
    """Every 125th price is another house's: usual in itself, but not for its row."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"area": rng.uniform(40, 200, 1000), "town": rng.choice(["Ash", "Elm"], 1000)},
        index=np.arange(1000) // 2,
    )
    price = 3 * table["area"] + 100 * (table["town"] == "Elm") + rng.normal(0, 5, 1000)
    price.iloc[::125] += np.where(price.iloc[::125] > 400, -200, 200)
    return table, price.rename("price")


@pytest.mark.filterwarnings("ignore::UserWarning")  # The checks fit on very few rows.
@parametrize_with_checks([OutlierRemover(random_state=0)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("detector", [KNNDetector(), neighbors.LocalOutlierFactor()])
@pytest.mark.parametrize("table", [np.asarray, sparse.csr_array, pl.DataFrame])
def test_it_drops_the_flagged_rows_from_both(detector, table):
    y = np.array([f"class {i}" for i in range(len(X))])
    kept = np.flatnonzero(detector.fit_predict(X) == 1)
    X_kept, y_kept = OutlierRemover(detector).fit_resample(table(X), y)
    assert kept[0] >= 5 and type(X_kept) is type(table(X))
    assert_array_equal(X_kept.toarray() if sparse.issparse(X_kept) else X_kept, X[kept])
    assert_array_equal(y_kept, y[kept])


def test_it_finds_wrong_targets_and_keeps_frames(houses):
    table, price = houses
    before = table.copy()
    assert len(OutlierRemover(random_state=0).fit_resample(table, price)[0]) >= 990
    remover = OutlierRemover(use_target=True, random_state=0)
    X_kept, y_kept = remover.fit_resample(table, price)
    kept = remover.sample_indices_
    assert (kept % 125 == 0).sum() == 0 and len(kept) > 970
    pd.testing.assert_frame_equal(X_kept, table.iloc[kept])
    pd.testing.assert_series_equal(y_kept, price.iloc[kept])
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize(
    "table",
    [np.asarray, sparse.csr_array, pl.DataFrame, pd.DataFrame]
    + [lambda X: pd.DataFrame(X, columns=["target", "a", "b"])],
)
@pytest.mark.parametrize("target", [list, pd.Series, pl.Series, lambda y: np.c_[y, y]])
def test_the_target_joins_any_table(table, target):
    y = cloud(1, len(X), seed=1)[:, 0]
    y[99] = 50
    remover = OutlierRemover(KNNDetector(), use_target=True)
    _, y_kept = remover.fit_resample(table(X), target(y))
    assert not {0, 99} & set(remover.sample_indices_)
    assert len(y_kept) == len(remover.sample_indices_) > 290


def dropped(table, y, detector=None):
    """Return what the neighbours drop: this detector flags nothing."""
    remover = OutlierRemover(detector or AutoDetector(threshold=1e9), use_target=True)
    return np.setdiff1d(np.arange(len(y)), remover.fit(table, y).sample_indices_)


@pytest.fixture
def kinds():
    """Three classes that differ in two of twelve columns. Every 25th label is wrong."""
    rows, classes = cloud(12, 600), np.arange(600) // 200
    rows[:, :2] += 8 * np.eye(3, 2)[classes]
    classes[::25] = (classes[::25] + 1) % 3
    return rows * np.logspace(-3, 3, 12), classes


@pytest.mark.parametrize(
    "coded",
    [np.array, np.float64, pd.Categorical, lambda y: np.array(["a", "b", "c"])[y]],
    ids=range(4),
)
def test_it_finds_wrong_class_labels(kinds, coded):
    rows, classes = kinds
    assert_array_equal(dropped(rows, pd.Series(coded(classes))), np.arange(0, 600, 25))


def test_wrong_classes_in_sparse_wide_and_raw_tables(kinds):
    rows, classes = kinds
    truth, wrong = np.arange(600) // 200, np.arange(0, 600, 25)
    words = (cloud(900, 600) > 2) | (
        (np.arange(900) // 9 == truth[:, None]) & (cloud(900, 600, 1) > -1)
    )
    found = dropped(sparse.csr_array(words * 1.0), classes, KNNDetector(threshold=1e9))
    assert set(found) <= set(wrong) and len(found) >= 0.8 * len(wrong)
    table = pd.DataFrame(
        {"code": np.array(["x", "y", None])[truth], "size": rows[:, 5]}
    )
    table.loc[::7, "size"] = np.nan
    assert_array_equal(dropped(table, classes), wrong)


def test_equal_rows_vote_with_their_own_labels():
    rows = np.repeat([[0.0, 1], [1, 0]], 100, axis=0)
    classes = np.repeat(["a", "b"], 100).astype(object)
    classes[[3, 150, 151]] = "b", "a", None
    assert_array_equal(dropped(rows, classes), [3, 150])


def test_a_rare_class_is_kept_whether_or_not_it_lies_apart(kinds):
    rows, classes = kinds[0], np.arange(600) // 200
    rows[:8, 1] -= 20 * rows[:200, 1].std()
    classes[:8], classes[50::100] = 3, 4
    assert len(dropped(rows, classes)) == 0


def test_measurements_and_unrelated_labels_are_left_alone(kinds):
    rows, classes = kinds
    assert len(dropped(rows, classes + 0.5 * cloud(1, 600)[:, 0])) == 0
    assert len(dropped(rows, np.random.default_rng(0).permutation(classes))) <= 3


def test_most_rows_dropped_from_flipped_digits_are_the_flipped_ones():
    rows, digits = load_digits(return_X_y=True)
    digits[::20] = (digits[::20] + np.arange(90) % 9 + 1) % 10
    kept = (
        OutlierRemover(use_target=True, random_state=0)
        .fit(rows, digits)
        .sample_indices_
    )
    n_found = 90 - np.count_nonzero(kept % 20 == 0)
    assert n_found >= 85 and n_found / (len(rows) - len(kept)) >= 0.75


def test_a_pipeline_drops_training_rows_only():
    pipeline = pytest.importorskip("imblearn.pipeline")
    rows = cloud(2, 600)
    y = rows @ [1.0, 2.0] + 0.1 * cloud(1, 600, seed=1)[:, 0]
    y[::60] += 500
    model = pipeline.make_pipeline(OutlierRemover(random_state=0), LinearRegression())
    grid = {"outlierremover__use_target": [False, True]}
    search = GridSearchCV(model, grid, scoring="neg_median_absolute_error", cv=2)
    assert search.fit(rows, y).best_params_ == {"outlierremover__use_target": True}
    assert search.best_estimator_[-1].coef_ == pytest.approx([1, 2], abs=0.03)
    assert len(search.predict(np.vstack([rows, [[1e6, 1e6]]]))) == 601


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"use_target": True}, None, "y is None"),
        ({"use_target": "yes"}, None, "use_target"),
        ({"estimator": LinearRegression()}, None, "must be an outlier detector"),
        ({}, [1, 2], "inconsistent numbers of samples"),
    ],
)
def test_bad_input_is_named(params, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        OutlierRemover(**params).fit_resample(X, y)


def test_it_is_saved(tmp_path):
    remover = OutlierRemover(KNNDetector()).fit(X)
    save(remover, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.sample_indices_, remover.sample_indices_)
    assert_array_equal(loaded.estimator_.predict(X), remover.estimator_.labels_)
