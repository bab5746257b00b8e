import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from skoutlier import IsolationForest, KNNDetector, MahalanobisDetector
from skoutlier._findings.words import format_number, format_numbers
from tests.common import cloud, each_detector, make

COLUMNS = ["outlier_score", "p_value", "column", "value", "expected", "reason"]


@pytest.fixture
def table():
    rows = pd.DataFrame(
        cloud(n_rows=600) + [100, 20, 5], columns=["flow", "heat", "hum"]
    )
    rows.index = [f"row {i}" for i in range(600)]
    rows.loc["row 207", "heat"], rows.loc["row 300", "flow"] = 90, 70
    return rows


def figures(sentence):
    return [float(x.replace(",", "")) for x in re.findall(r"-?[\d,]*\.?\d+", sentence)]


@each_detector()
def test_the_flagged_rows_are_listed_worst_first(name, table):
    detector = make(name).fit(table)
    found = detector.reasons(table)
    assert found.columns.tolist() == COLUMNS
    assert set(found.index) == set(table.index[detector.labels_ == -1])
    assert found["outlier_score"].is_monotonic_decreasing
    p_values = pd.Series(detector.p_values(table), table.index)
    assert_array_equal(found["p_value"], p_values[found.index])
    worst = found.loc["row 207"]
    assert (worst["column"], worst["value"]) == ("heat", 90)
    assert worst["expected"] == pytest.approx(20, abs=2)
    assert "heat" in worst["reason"] and "90" in worst["reason"]


@each_detector()
def test_top_lists_rows_whether_flagged_or_not(name, table):
    detector = make(name).fit(table)
    assert len(detector.reasons(table, top=100)) == 100
    assert len(detector.reasons(table[:3], top=100)) == 3
    assert detector.reasons(table, top=0).columns.tolist() == COLUMNS
    with pytest.raises(ValueError, match="top"):
        detector.reasons(table, top=-1)


def test_every_figure_is_true_of_the_training_rows(table):
    detector = KNNDetector().fit(table)
    normal = table[detector.labels_ == 1]
    for row in detector.reasons(table, top=60).itertuples():
        values = normal[row.column].to_numpy()
        assert row.value == table.loc[row.Index, row.column]
        assert row.expected in values
        if re.search(r"\d normal rows have", row.reason):
            value, *counts, low, high = figures(row.reason)
            assert not low <= value <= high
            assert len(values) == counts[-1]
            n_inside = ((values > low - 0.06) & (values < high + 0.06)).sum()
            assert counts[0] <= n_inside <= counts[0] + 5  # The bounds are rounded.
        elif "normal rows have" in row.reason:
            expected = [row.value, values.min(), values.max()]
            assert figures(row.reason) == pytest.approx(expected, rel=6e-4)
        elif "similar rows have" in row.reason:
            value, count, low, high = figures(row.reason)
            assert not low <= value <= high
            assert ((values > low - 0.06) & (values < high + 0.06)).sum() >= count
            assert abs(values - low).min() < 0.06 and abs(values - high).min() < 0.06


def test_a_broken_correlation_is_set_beside_similar_rows():
    X = cloud(2, 800)
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    X[0] = 1, -1
    worst = MahalanobisDetector(random_state=0).fit(X).reasons(X).iloc[0]
    assert worst.name == 0 and "20 similar rows have" in worst["reason"]
    assert worst["expected"] == pytest.approx(-worst["value"], abs=0.2)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pl.DataFrame])
def test_other_tables_are_indexed_by_position(convert):
    X = cloud(40, 400) * (cloud(40, 400, seed=1) > 1)
    X[9, 2] = 500
    worst = IsolationForest(random_state=0).fit(convert(X)).reasons(convert(X)).iloc[0]
    assert (worst.name, worst["value"]) == (9, 500) and worst["column"].endswith("2")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (2454.0, "2,454"),
        (0.12345, "0.1235"),
        (-1.5, "-1.5"),
        (1e20, "1e+20"),
        (-0.0, "0"),
    ],
)
def test_numbers_are_written_plainly(value, text):
    assert format_number(value) == text


def test_a_short_value_is_written_in_full():
    assert format_numbers(1328.49, 1 / 3) == ["1,328.49", "0.3333"]


def test_a_year_has_no_separator():
    table = pd.DataFrame({"built": np.r_[1873, 1990 + np.arange(99) % 30]})
    table["size"] = np.random.default_rng(0).normal(size=100)
    reason = MahalanobisDetector().fit(table).reasons(table, top=1)["reason"].item()
    assert reason == "built is 1873; normal rows have 1990 to 2019"


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=3, unique=True))
def test_different_numbers_are_written_differently(values):
    assert len(set(format_numbers(*values))) == len(values)
