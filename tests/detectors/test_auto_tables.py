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

# A table that is read as it should be causes no warning.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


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
    assert np.mean(detector.labels_ == -1) <= 0.02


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
    assert 0 in np.argsort(-fitted(frame).outlier_scores_)[:2]
    for model in fitted(frame), detector:  # In training, and first seen at predict.
        assert model.predict(frame[:1]) == -1
        shares = model.explain(frame[:1])
        assert shares.columns.equals(frame.columns)
        assert shares.iloc[0].idxmax() == column


@pytest.mark.parametrize(
    ("column", "value"), [("row", 10**12), ("reference", "new"), ("notes", "n/a")]
)
def test_ids_and_empty_columns_count_for_nothing(detector, column, value):
    frame = with_value(column, value)
    assert_array_equal(detector.score_samples(frame), -detector.outlier_scores_)
    assert (detector.explain(frame)[column] == 0).all()


def test_distinct_integers_that_are_measured_are_kept():
    sizes = np.random.default_rng(0).normal(1e9, 1e8, N).astype(int)
    sizes[0] = 1e10
    assert fitted(orders().assign(paid=np.sort(sizes)[::-1])).labels_[0] == -1
    assert fitted(pd.DataFrame({"alone": np.r_[1000, 1:100]})).labels_[0] == -1


def test_time_moving_on_raises_no_alarms(detector):
    later = orders()
    later["placed"] += pd.Timedelta(weeks=200)
    assert np.mean(detector.predict(later) == -1) <= 0.02


def test_many_equally_common_labels_raise_no_alarms():
    labels = np.random.default_rng(0).integers(30, size=N).astype(str)
    assert np.mean(fitted(orders().assign(town="t" + labels)).labels_ == -1) <= 0.02


def through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


def with_other_dtypes(frame):
    return frame.assign(
        price=[decimal.Decimal(str(price)) for price in frame["price"]],
        country=frame["country"].map(str.encode, na_action="ignore"),
        placed=frame["placed"].dt.tz_localize("UTC"),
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
    assert model.labels_[0] == -1
    assert model.explain(frame[:1]).iloc[0].idxmax() == "extra"


def test_a_list_of_mixed_rows():
    rows = [[i % 7 + 0.5, "ab"[i % 2]] for i in range(300)] + [[np.nan, "z"]]
    assert fitted(rows).outlier_scores_.argmax() == 300


def test_a_row_scores_the_same_alone_even_when_its_dtypes_differ(detector):
    frame = orders()
    incomplete = np.flatnonzero(
        frame[["weight", "country", "placed"]].isna().any(axis=1)
    )
    for i in incomplete[:15]:
        row = pd.DataFrame([frame.iloc[i].to_dict()])
        assert detector.score_samples(row) == -detector.outlier_scores_[i]


def test_the_table_is_not_changed_and_the_model_pickles(detector):
    frame = orders()
    restored = pickle.loads(pickle.dumps(fitted(frame)))
    pd.testing.assert_frame_equal(frame, orders())
    assert_array_equal(restored.score_samples(frame), -detector.outlier_scores_)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (orders()[:0], "at least a row"),
        (orders()[:1], "single row"),
        (orders().assign(z=1j), "Complex.*'z'"),
        (sparse.eye_array(5), "[Ss]parse"),
    ],
)
def test_what_cannot_be_used_is_refused(table, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fitted(table)


def test_a_table_of_ids_is_judged_by_their_form():
    table = pd.DataFrame(
        {"reference": [f"ref-{i:04}" for i in range(N)], "notes": None}
    )
    table.loc[5, "reference"] = "??"
    assert_array_equal(np.flatnonzero(fitted(table).labels_ == -1), [5])


def table_with(values, name="x", seed=0):
    """Three columns of noise, usual in the first row, and one more."""
    noise = np.random.default_rng(seed).normal(size=(len(values), 3))
    noise[0] = 0
    frame = pd.DataFrame(noise, columns=list("abc"))
    if isinstance(values, pl.Series):
        return pl.DataFrame(frame.to_dict("list")).with_columns(values.alias(name))
    return frame.assign(**{name: values})


def share_flagged(model, table):
    return np.mean(model.predict(table) == -1)


def columns_with_an_odd_first_value():
    rng = np.random.default_rng(1)
    seconds = np.r_[1.6e8, 1.6e9 + rng.integers(6e7, size=N - 1)].astype("i8")
    columns = [
        np.r_[5000, rng.normal(50, 5, N - 1).round(2)],
        seconds.astype("datetime64[s]"),
        np.r_[9000, rng.integers(600, 900, N - 1)].astype("timedelta64[s]"),
        np.r_[["z"], rng.choice(["a", "b"], N - 1)].astype(object),
    ]
    return [pd.Series(column).mask(np.arange(N) % 4 == 1) for column in columns]


PRICES, MOMENTS, DURATIONS, LABELS = columns_with_an_odd_first_value()
DAYS = MOMENTS.dt.floor("D")


def test_large_measurements_are_not_taken_for_dates():
    hertz = np.random.default_rng(0).normal(1.42e9, 1000, N)
    assert fitted(table_with(hertz)).predict(table_with([1.421e9])) == -1


def test_an_array_of_days():
    assert fitted(DAYS.to_numpy("datetime64[D]")[:, None]).outlier_scores_.argmax() == 0


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("order_id", lambda i: i // 8),
        ("session", lambda i: [f"s{k}" for k in i // 8]),
        ("comment", lambda i: [f"text {k}" if k % 3 == 0 else "fine" for k in i]),
        ("x", lambda i: 1_700_000_000 + 60 * i),
        ("x", lambda i: 7 * i + i % 3),
        ("x", lambda i: (18000 + i // 8).astype("M8[D]")),
    ],
)
def test_what_moves_on_raises_no_alarms(name, values):
    table = table_with(values(np.arange(N)), name)
    model = fitted(table)
    later = table_with(values(np.arange(3 * N, 4 * N)), name, seed=1)
    assert share_flagged(model, later) < 0.04


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (np.cumsum(np.random.default_rng(0).integers(1, 10, N)), 10**9),
        (50_000 + 5 * np.arange(N), 5_000),
        (1_700_000_000 + 60 * np.arange(N), 0),
    ],
)
def test_an_error_in_a_rising_number_is_found(usual, odd):
    table = table_with(np.r_[odd, usual[1:]])
    assert fitted(table).outlier_scores_.argmax() == 0
    assert fitted(table_with(usual)).predict(table[:1]) == -1


def test_a_date_ahead_of_its_time_is_flagged_and_the_days_before_it_are_not():
    days = pd.Series(pd.date_range("2020", periods=N, freq="6h"))
    model = fitted(table_with(days.mask(days.index == 0, pd.Timestamp("2024-06-01"))))
    assert model.labels_[0] == -1
    assert share_flagged(model, table_with(days + pd.Timedelta(weeks=100))) < 0.04


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_summer_time_raises_no_alarms(convert):
    def office_hours(start):
        days = pd.date_range(start, periods=N // 10).repeat(10)
        local = days + pd.to_timedelta(9 + np.arange(N) % 2, "h")
        return table_with(local.tz_localize("Europe/Berlin"))

    model = fitted(convert(office_hours("2020-11-01")))
    summer = office_hours("2021-05-01")
    assert share_flagged(model, convert(summer)) < 0.04


@pytest.mark.parametrize(
    "cells", [["007", "12", "A1"], [True, False, None], [True, 1, "yes"], [0.5, "?", 2]]
)
def test_a_row_scores_the_same_after_a_csv_file_of_its_own(cells):
    table = table_with(cells * (N // 3)).round(6)
    model = fitted(table)
    alone = [-model.score_samples(through_csv(table[i : i + 1]))[0] for i in range(3)]
    assert_allclose(alone, model.outlier_scores_[:3])


@pytest.mark.parametrize("convert", [pd.DataFrame, np.array])
@pytest.mark.parametrize(("n_rows", "n_known"), [(300, 15), (2000, 100), (20_000, 12)])
def test_a_nearly_empty_column_flags_its_odd_values_only(convert, n_rows, n_known):
    rng = np.random.default_rng(0)
    values = np.r_[1000, -20, rng.normal(size=n_known), [np.nan] * (n_rows - n_known)]
    table = convert(table_with(values))
    model = fitted(table)
    assert (model.labels_[:2] == -1).all()
    assert share_flagged(model, convert(table_with(rng.normal(size=N), seed=1))) < 0.05
    shares = np.asarray(model.explain(table))[:, -1]
    assert shares[0] > 0.5 and not shares[np.isnan(values)].any()


@pytest.mark.parametrize("values", [MOMENTS, LABELS], ids=["dates", "labels"])
def test_other_nearly_empty_columns_raise_no_alarms(values):
    model = fitted(table_with(values.mask(values.index > 40)))
    # One new label among thirty is no surprise.
    assert (model.labels_[0] == -1) == (values is MOMENTS)
    assert share_flagged(model, table_with(values, seed=1)) < 0.04


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pd.DataFrame.convert_dtypes]
)
def test_a_table_of_numbers_scores_as_its_array(convert):
    rng = np.random.default_rng(0)
    table = table_with(PRICES).assign(n=rng.poisson(3, N), on=rng.random(N) < 0.3)
    expected = fitted(table.to_numpy(float)).outlier_scores_
    assert_array_equal(fitted(convert(table)).outlier_scores_, expected)
    table.insert(2, "id", range(N))
    assert_array_equal(fitted(convert(table)).outlier_scores_, expected)


@pytest.mark.parametrize(
    ("name", "draw", "odd"),
    [
        ("frequency_hz", lambda rng: rng.uniform(2.40e9, 2.48e9, N), 2.6e9),
        ("consolidated", lambda rng: rng.normal(1e9, 1e7, N), 1.15e9),
        ("revenue_to_date", lambda rng: rng.normal(1.6e9, 1e7, N), 1.75e9),
        ("packet_num", lambda rng: rng.integers(1, 200, N), 5000),
        ("pipe ID", lambda rng: rng.normal(500, 50, N).round(), 5000),
        ("events_per_id", lambda rng: rng.poisson(5, N), 500),
    ],
)
def test_a_measurement_that_looks_like_a_code_still_raises_alarms(name, draw, odd):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"other": rng.normal(size=N), name: draw(rng)})
    assert fitted(table).predict(pd.DataFrame({"other": [0], name: [odd]})) == -1
