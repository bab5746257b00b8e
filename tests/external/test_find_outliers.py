import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import chisquare, false_discovery_control
from sklearn.ensemble import IsolationForest as SklearnForest

from skoutlier import (
    AutoDetector,
    CellDBOutlier,
    IsolationForest,
    KNNDetector,
    LocalOutlierFactor,
    TimeSeriesDetector,
)
from skoutlier._tables.sources import open_source, sample_rows
from skoutlier.external import find_outliers
from tests.common import cloud, cloud_and_planted, each_detector, for_new_rows, make


def in_chunks(table, size):
    return [table[start : start + size] for start in range(0, len(table), size)]


@pytest.fixture(scope="module")
def sales():
    rng, n_rows = np.random.default_rng(0), 6000
    frame = pd.DataFrame(
        {
            "shop": rng.choice(["north", "south", "east"], n_rows),
            "day": pd.Timestamp("2024")
            + pd.to_timedelta(rng.integers(0, 99, n_rows), "D"),
            "price": rng.normal(20, 2, n_rows).round(2),
            "order": [f"order {i}" for i in range(n_rows)],
        }
    )
    frame.loc[[17, 4000], "price"] = 2150, np.nan
    frame.loc[5500, "shop"] = "nroth"
    return frame


@each_detector(lambda name: name != "TimeSeriesDetector")
def test_a_small_source_gives_the_detectors_own_reasons(name):
    X = cloud_and_planted(n_rows=300)
    detector = make(name)
    found = find_outliers(in_chunks(X, 70), detector, top=8)
    fresh = make(name) if hasattr(detector, "predict") else for_new_rows(name)
    assert_frame_equal(found, fresh.fit(X).reasons(X, top=8))
    assert not hasattr(detector, "offset_")


@settings(max_examples=25)
@given(
    size=st.sampled_from([90, 700, 5000]),
    top=st.sampled_from([None, 0, 1, 25, 1600]),
    fdr=st.sampled_from([None, 0.001, 0.2]),
    decimals=st.sampled_from([0, 6]),
)
def test_any_chunks_give_the_rows_of_one_call(size, top, fdr, decimals):
    detector = KNNDetector().fit(cloud(2, 2000).round(decimals))
    X = cloud(2, 1500, seed=1)
    X[::40] *= 6
    X = X.round(decimals)
    flagged = detector.predict(X) == -1
    if fdr:
        flagged = false_discovery_control(detector.p_values(X)) <= fdr
    top = top if top != 1600 or size == 90 else 60
    found = find_outliers(iter(in_chunks(X, size)), detector, top=top, fdr=fdr)
    assert found.attrs == {"n_rows": 1500, "n_flagged": flagged.sum()}
    worst = np.argsort(detector.score_samples(X), kind="stable")
    assert_array_equal(found.index, worst[: flagged.sum() if top is None else top])


@pytest.mark.parametrize("form", ["parquet", "pandas", "polars", "arrow"])
def test_text_and_dates(sales, tmp_path, form):
    sales.to_parquet(tmp_path / "sales.parquet", row_group_size=1000)
    source = {
        "parquet": tmp_path / "sales.parquet",
        "pandas": lambda: in_chunks(sales, 1000),
        "polars": pl.from_pandas(sales),
        "arrow": pa.Table.from_pandas(sales).to_batches(1000),
    }[form]
    found = find_outliers(source, key="order", sample_size=2000)
    assert found.loc[["order 17", "order 5500"], "column"].tolist() == ["price", "shop"]
    assert found.attrs == {"n_rows": 6000, "n_flagged": len(found)}
    assert len(found) < 100


def test_a_fitted_detector_names_the_columns(sales):
    detector = AutoDetector(random_state=0).fit(sales.loc[100:2000, ["price", "shop"]])
    expected = detector.reasons(sales[["price", "shop"]], top=5)
    assert_frame_equal(find_outliers(in_chunks(sales, 999), detector, top=5), expected)


def test_the_sample_is_fair_and_ignores_the_chunks():
    X = np.arange(50_000.0)[:, None]

    def draw(source, seed):
        with open_source(source) as rows:
            return sample_rows(rows, 1000, seed)

    sample = draw(X, 0)
    assert sample.index.is_unique and len(sample) == 1000
    assert_array_equal(sample.index, sample[0])
    assert_frame_equal(draw(in_chunks(X, 777), 0), sample)
    drawn = np.concatenate([draw(in_chunks(X, 5000), seed).index for seed in range(10)])
    assert chisquare(np.bincount(drawn // 1000)).pvalue > 0.01


def test_categories_that_differ_by_chunk_stay_categories():
    chunks = [pd.DataFrame({"code": pd.Categorical([i, i])}) for i in range(3)]
    with open_source(chunks) as rows:
        assert sample_rows(rows, 9)["code"].cat.categories.tolist() == [0, 1, 2]


def test_memory_does_not_grow_with_the_rows():
    def peak(n_chunks):
        tracemalloc.start()
        find_outliers(
            lambda: (cloud(8, 4000, seed) for seed in range(n_chunks)),
            IsolationForest(n_estimators=10),
            top=3,
            sample_size=1000,
        )
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    peak(1)  # Compiling takes memory too.
    assert peak(60) < 1.5 * peak(6)


def test_a_long_list_is_cut_with_a_warning(monkeypatch):
    monkeypatch.setattr("skoutlier.external._any._MOST_LISTED", 7)
    with pytest.warns(UserWarning, match="100 rows are flagged, and the worst 7"):
        found = find_outliers(cloud(), KNNDetector(contamination=0.1))
    assert len(found) == 7


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"detector": SklearnForest()}, TypeError, "one of skoutlier's"),
        ({"detector": KNNDetector}, TypeError, "one of skoutlier's"),
        ({"detector": TimeSeriesDetector()}, TypeError, "partial_fit"),
        ({"fdr": 5}, ValueError, "fdr"),
        ({"top": -1}, ValueError, "top"),
        ({"sample_size": 0}, ValueError, "sample_size"),
        ({"key": "id"}, ValueError, "no column 'id'"),
    ],
)
def test_bad_requests(options, error, words):
    with pytest.raises(error, match=words):
        find_outliers(cloud(), **options)


def test_what_cannot_be_read_twice_or_score_new_rows():
    with pytest.raises(TypeError, match="pass the function"):
        find_outliers(iter([cloud()]))
    with pytest.raises(ValueError, match="novelty=True"):
        find_outliers(cloud(), LocalOutlierFactor().fit(cloud()))
    chunks = iter([cloud()])
    with pytest.raises(RuntimeError, match="changed between passes"):
        find_outliers(lambda: chunks, KNNDetector())


def test_a_function_may_return_one_whole_table():
    X = pd.DataFrame({"a": [*range(50), 1000]})
    assert find_outliers(lambda: X, KNNDetector(), top=1).index == [50]


@pytest.mark.parametrize(
    ("source", "named"),
    [(pd.Series([1.0, 2.0]), r"Series of shape \(2,\)"), (["a.parquet"], "got str")],
)
def test_what_is_no_table_is_named(source, named):
    with pytest.raises(ValueError, match=named):
        find_outliers(source)


def test_a_given_radius_is_not_applied_to_a_sample():
    X, detector = np.c_[[*range(500), 1000]], CellDBOutlier(radius=10)
    assert find_outliers(X, detector).index == [500]
    with pytest.raises(ValueError, match="find_db_outliers"):
        find_outliers(X, detector, sample_size=100)


def test_a_count_in_a_reason_says_that_it_is_of_the_sample():
    table = pd.DataFrame(
        {"city": ["Rome", "Paris", "Berlin"] * 2000, "n": np.arange(6000) % 7}
    )
    table.loc[::500, "city"] = "Berlni"
    found = find_outliers(table, sample_size=1000, top=12)
    assert found.reason.str.endswith("(in a sample of 1,000 training rows)").all()
