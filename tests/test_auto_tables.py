"""AutoDetector on tables as users have them."""

import datetime
import decimal
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skoutlier import AutoDetector

N = 1200


def orders():
    rng = np.random.default_rng(0)
    days = pd.to_timedelta(rng.integers(700, size=N), "D")
    frame = pd.DataFrame(
        {
            "row": rng.permutation(N) + 5000,
            "reference": [f"ref-{i:x}" for i in range(N)],
            "price": rng.lognormal(3, 0.4, N).round(2),
            "weight": rng.normal(5000, 700, N).round(),
            "country": rng.choice(["DE", "FR", "IT"], N, p=[0.6, 0.3, 0.1]),
            "size": pd.Categorical(rng.choice(["S", "M", "L"], N)),
            "gift": rng.random(N) < 0.25,
            "placed": pd.Timestamp("2022-01-01")
            + days
            + pd.to_timedelta(rng.integers(9 * 60, 17 * 60, N), "min"),
            "shop": "main",
            "notes": None,
        }
    )
    for column in "weight", "country", "placed":
        frame.loc[rng.choice(np.arange(10, N), 100), column] = None
    return frame.set_axis(range(N, 0, -1))


def fitted(table):
    return AutoDetector(random_state=0).fit(table)


@pytest.fixture(scope="module")
def detector():
    return fitted(orders())


def with_value(column, value):
    """The table, with another value in its first row."""
    frame = orders()
    values = [value, *frame[column].iloc[1:]]
    is_category = isinstance(frame[column].dtype, pd.CategoricalDtype)
    return frame.assign(**{column: pd.Categorical(values) if is_category else values})


def test_each_column_is_recognised(detector):
    assert detector.column_kinds_ == [
        *("id", "id", "number", "number", "category"),
        *("category", "number", "date", "category", "empty"),
    ]
    assert np.mean(detector.labels_ == -1) < 0.03


def test_each_feature_is_named_after_its_column():
    model = fitted(orders()[["reference", "price", "country"]])
    assert model._encoding.feature_names(["a", "b", "c"]) == ["b", *"cccc"]
    assert fitted(np.eye(9, 2))._encoding.feature_names(["a", "b"]) == ["a", "b"]


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("price", 2000.0),
        ("weight", 5.0),
        ("country", "AQ"),
        ("size", "XXL"),
        ("shop", "other"),
        ("placed", pd.Timestamp("1970-01-01 12:00")),
        ("placed", pd.Timestamp("2099-01-01 12:00")),
        ("placed", pd.Timestamp("2022-06-01 03:00")),
    ],
)
def test_an_odd_value_is_flagged_and_named(detector, column, value):
    frame = with_value(column, value)
    assert fitted(frame).outlier_scores_.argmax() == 0
    for model in fitted(frame), detector:  # In training, and first seen at predict.
        assert model.predict(frame[:1]) == -1
        shares = model.explain(frame[:1])
        assert shares.columns.equals(frame.columns)
        assert shares.iloc[0].idxmax() == column


@pytest.mark.parametrize(
    ("column", "value"), [("row", 10**12), ("reference", "?"), ("notes", "urgent")]
)
def test_ids_and_empty_columns_count_for_nothing(detector, column, value):
    frame = with_value(column, value)
    assert_array_equal(detector.score_samples(frame), -detector.outlier_scores_)
    assert (detector.explain(frame)[column] == 0).all()


@pytest.mark.parametrize(
    "ids",
    [
        {"n": np.r_[10**9, 1:N]},
        {"n": np.r_[np.nan, 1:N]},
        {"n": np.r_[1:N, 7]},
        {"customer_id": np.r_[10**15, np.arange(1, N) // 2 * 10**6]},
        {"userId": np.arange(N) ** 3},
        {"text": [f"free text {i // 3}" for i in range(N)]},
    ],
    ids=["one wild", "one gap", "one twice", "named", "camel case", "text"],
)
def test_an_id_column_changes_no_score(detector, ids):
    assert_array_equal(
        fitted(orders().assign(**ids)).outlier_scores_, detector.outlier_scores_
    )


def test_distinct_integers_that_are_measured_are_kept():
    sizes = np.random.default_rng(0).normal(1e9, 1e8, N).astype(int)
    sizes[0] = 1e10
    assert fitted(orders().assign(paid=np.sort(sizes)[::-1])).labels_[0] == -1
    assert fitted(pd.DataFrame({"alone": np.r_[1000, 1:100]})).labels_[0] == -1


def test_time_moving_on_raises_no_alarms(detector):
    later = orders()
    later["placed"] += pd.Timedelta(weeks=200)
    assert np.mean(detector.predict(later) == -1) < 0.03


def test_many_equally_common_labels_raise_no_alarms():
    labels = np.random.default_rng(0).integers(30, size=N).astype(str)
    assert np.mean(fitted(orders().assign(town="t" + labels)).labels_ == -1) < 0.03


def through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


def with_other_dtypes(frame):
    return frame.assign(
        price=[decimal.Decimal(str(price)) for price in frame["price"]],
        country=frame["country"].map(str.encode, na_action="ignore"),
        placed=frame["placed"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    )


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        through_csv,
        with_other_dtypes,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"price": str, "country": "category"}),
    ],
    ids=["polars", "csv", "other", "nullable", "arrow", "object", "text"],
)
def test_other_dtypes_give_the_same_scores(detector, convert):
    table = convert(orders())
    assert_allclose(fitted(table).outlier_scores_, detector.outlier_scores_, atol=1e-6)
    assert_allclose(-detector.score_samples(table), detector.outlier_scores_, atol=1e-6)


def test_polars_gets_polars_shares(detector):
    shares = detector.explain(pl.from_pandas(orders()))
    assert_allclose(shares.to_numpy(), detector.explain(orders()))
    assert shares.columns == list(orders())


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (pd.to_timedelta(np.arange(N) % 50, "min"), pd.Timedelta(days=3)),
        (pd.period_range("2020-01", periods=N, freq="D"), pd.Period("1900", "D")),
        (
            [datetime.date(2020, 1, 1 + i % 28) for i in range(N)],
            datetime.date(1, 1, 1),
        ),
        ([datetime.time(9 + i % 3) for i in range(N)], datetime.time(23)),
        ([["a"], ["a", "b"]] * (N // 2), ["z"]),
        (["1.5", "2.5", "3"] * (N // 3 - 1) + ["n/a"] * 3, "900"),
        (["a", 1] * (N // 2), 2.5),
    ],
    ids=["duration", "period", "date", "time", "list", "numbers as text", "mixed"],
)
def test_less_usual_kinds_of_column(usual, odd):
    frame = orders().assign(extra=[odd, *usual[1:]])
    model = fitted(frame)
    assert model.outlier_scores_.argmax() == 0
    assert model.explain(frame[:1]).iloc[0].idxmax() == "extra"


def test_a_list_of_mixed_rows():
    rows = [[i % 7 + 0.5, "ab"[i % 2]] for i in range(300)] + [[np.nan, "z"]]
    assert fitted(rows).outlier_scores_.argmax() == 300


def test_a_row_scores_the_same_alone_even_when_its_dtypes_differ(detector):
    frame = orders()
    gappy = np.flatnonzero(frame[["weight", "country", "placed"]].isna().any(axis=1))
    for i in gappy[:15]:
        row = pd.DataFrame([frame.iloc[i].to_dict()])
        assert detector.score_samples(row) == -detector.outlier_scores_[i]


def test_the_table_is_not_changed_and_the_model_pickles(detector):
    frame = orders()
    restored = pickle.loads(pickle.dumps(fitted(frame)))
    pd.testing.assert_frame_equal(frame, orders())
    assert_array_equal(restored.score_samples(frame), -detector.outlier_scores_)


@pytest.mark.parametrize("column", ["price", "placed"])
def test_text_in_a_column_that_had_none_is_named(detector, column):
    with pytest.raises(ValueError, match=f"'{column}' held .* 'soon'"):
        detector.predict(with_value(column, "soon"))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (orders()[["reference", "notes"]], "nothing to judge"),
        (orders()[:0], "at least a row"),
        (orders()[:1], "single row"),
        (orders().assign(z=1j), "Complex.*'z'"),
        (sparse.eye_array(5), "[Ss]parse"),
    ],
)
def test_what_cannot_be_used_is_refused(table, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fitted(table)
