"""The kinds of columns, and what becomes of new rows."""

import json
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator

from skoutlier._tables.columns import Column
from skoutlier._tables.table import Schema, Table, read_table
from tests.tables.test_reading import learn, read, schema_of, table

pytestmark = pytest.mark.filterwarnings("error")

N = 1200
ROWS = np.arange(N)


def rng():
    return np.random.default_rng(0)


def orders(start="2022-01-01", n_days=700):
    draw = rng()
    placed = pd.Timestamp(start) + pd.to_timedelta(draw.integers(n_days, size=N), "D")
    placed += pd.to_timedelta(draw.integers(9 * 60, 17 * 60, N), "min")
    return pd.DataFrame(
        {
            "row": draw.permutation(N) + 5000,
            "reference": [f"ref-{i:x}" for i in ROWS],
            "price": draw.lognormal(3, 0.4, N).round(2),
            "country": draw.choice(["FR", "DE", None], N, p=[0.3, 0.6, 0.1]),
            "gift": draw.random(N) < 0.25,
            "placed": placed,
            "shipped": placed.normalize()
            + pd.to_timedelta(draw.integers(1, 5, N), "D"),
            "notes": None,
        }
    )


class Reader(BaseEstimator):
    """As much of a detector as ``read_table`` needs."""

    def __init__(self, column_kinds=None):
        self.column_kinds = column_kinds

    def fit(self, X):
        self.rows_ = read_table(self, X, reset=True).features()
        return self

    def read(self, X):
        return read_table(self, X, reset=False).features()


def test_kinds_and_features():
    schema, rows = learn(orders())
    assert schema.kinds == "id id number category number date date empty".split()  # noqa: SIM905
    assert [feature.name for feature in schema.features] == [
        *("price", "country", "gift", "placed", "the hour of placed"),
        *("the weekday of placed", "shipped", "the weekday of shipped"),
        "shipped minus placed",
    ]
    assert rows.flags.c_contiguous and not rows.flags.writeable
    assert_array_equal(rows[:, 1], orders()["country"].map({"DE": 0, "FR": 1}))
    weekdays = [schema.features[5].decode(code) for code in rows[:, 5]]
    assert weekdays == orders()["placed"].dt.day_name().tolist()
    lags = orders()["shipped"] - orders()["placed"]
    assert_array_equal(rows[:, 8], lags.dt.total_seconds())
    assert schema.by_column(np.ones((1, 9))).tolist() == [[0, 0, 1, 1, 1, 3, 3, 0]]


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype(str),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
    ],
)
def test_every_kind_of_table_gives_the_same(convert):
    schema, rows = learn(orders())
    assert_array_equal(learn(convert(orders()))[1], rows)
    assert_array_equal(read(schema, convert(orders())), rows)


def test_the_definition_is_plain_and_whole():
    frame = orders().assign(month=orders()["placed"].dt.month)
    schema, later = (
        schema_of(frame),
        frame.assign(placed=orders("2025")["placed"]),
    )
    definition = json.loads(json.dumps(schema.definition(), default=np.ndarray.tolist))
    restored = Schema.from_definition(definition)
    assert restored.features == schema.features
    assert_array_equal(read(restored, later), read(schema, later))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_array_of_numbers_is_not_copied(dtype):
    X = np.column_stack([ROWS, rng().normal(size=N)]).astype(dtype)
    reader = Reader().fit(X)
    assert reader.column_kinds_ == ["number", "number"]
    assert np.shares_memory(reader.rows_, X) and np.shares_memory(reader.read(X), X)


def test_a_wide_table_with_one_column_of_text():
    X = rng().normal(size=(100, 60))
    frame = pd.DataFrame(X).assign(text=["a", "b"] * 50)
    frame.columns = frame.columns.astype(str)
    assert_array_equal(Reader().fit(frame).read(frame)[:, :60], X)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("id", np.r_[np.nan, 1:N]),
        ("id", np.r_[1:N, 7]),
        ("id", 10**9 + ROWS),
        ("id", [f"free text {i // 3}" for i in ROWS]),
        ("id", [f"A-{i + 1500}" if i % 3 else "?" for i in ROWS]),
        ("id", [f"10.{i % 7}.{i % 250}.{i // 250}" for i in ROWS]),
        ("id", [uuid.UUID(int=i**11) for i in range(N)]),
        ("id", [f"555-123-{i:04}" for i in ROWS]),
        ("id", [f"0{i}" for i in rng().integers(10**9, 2 * 10**9, N)]),
        ("id", [f"+49{i}" for i in rng().integers(10**9, 2 * 10**9, N)]),
        ("counter", np.r_[10**9, 1:N]),
        ("counter", rng().permutation(rng().integers(1, 10, N).cumsum())),
        ("counter", ROWS // 8),
        ("counter", np.sort(rng().integers(1, 60, N))),
        ("category", ["1", "2", "3", "4"] * 30 + ["1OT"] * 7),
        ("category", [f"shop {i}" for i in rng().integers(60, size=N)]),
        ("category", [f"shop {i}" for i in rng().integers(2000, size=12_000)]),
        ("category", [f"{i:05}" for i in 700 * rng().integers(60, size=N)]),
        ("category", pd.Categorical(rng().integers(60, size=N))),
        ("category", ["1", "2", "3", "more"] * 50),
        ("category", [*map(str, range(1, 11)), "J", "Q", "K"] * 8),
        ("category", ["35001C", "35025C"] * 50 + [f"3500{i}1C" for i in range(12)]),
        ("category", ["4G", "5G"] * 50),
        ("category", ["main"] * N),
        ("number", ["5 kg", "7 kg", "6 kg", "90 kg"]),
        ("number", rng().integers(1, 90, N)),
        ("number", np.sort(rng().normal(1e9, 1e6, N).round())),
        ("number", rng().uniform(2.40e9, 2.48e9, N)),
        ("number", rng().normal(2e7, 1e5, N).round()),
        ("number", rng().integers(10**6, size=N)),
        ("number", np.r_[rng().normal(size=12), np.full(20_000, np.nan)]),
        ("date", 1.7e9 + 60.5 * ROWS),
        ("number", rng().normal(44_000, 1000, N).round()),
        ("id", [f"PC {i}" if i % 3 == 0 else str(7 * i**2) for i in ROWS]),
        ("id", [f"{'GB' * int(i % 9 == 0)}{10**8 + 7 * i**2}" for i in ROWS]),
        ("date", ["11/23/2022"] * 90 + ["1/123/2022", "11/23/222"] * 5),
        ("empty", ["n/a"] * N),
    ],
)
def test_values_decide_the_kind_and_names_do_not(kind, values):
    for name in "x", "user_id", "page_num", "bytes_updated":
        assert schema_of(table(values).rename(columns={"x": name})).kinds[1] == kind


@pytest.mark.parametrize("n_rows", [200, 1200, 30_000])
@pytest.mark.parametrize("by", ["city", "salary", "age", "day"])
def test_sorting_the_rows_changes_nothing(by, n_rows):
    draw, cities = rng(), [a + b for a in "ABCDEFGH" for b in "abcdefgh"]
    frame = pd.DataFrame(
        {
            "city": draw.choice(cities, n_rows),
            "salary": draw.integers(30_000, 90_000, n_rows),
            "age": draw.integers(20, 65, n_rows),
            "day": draw.integers(18_000, 19_000, n_rows).astype("M8[D]").astype(str),
        }
    )
    assert schema_of(frame.sort_values(by)).columns == schema_of(frame).columns


def test_numbers_that_rise_with_a_date_count_in_any_order():
    total = rng().exponential(10**4, N).astype(int).cumsum()
    frame = pd.DataFrame({"day": ROWS.astype("M8[D]"), "total": total})
    assert schema_of(frame.sample(frac=1, random_state=0)).kinds == ["date", "counter"]


@pytest.mark.parametrize("n_lines", [4, 8])
@pytest.mark.parametrize("n_rows", [30, 50, 100])
def test_sessions_show_in_the_first_rows(n_lines, n_rows):
    assert (
        schema_of(table([f"s{i // n_lines}" for i in range(n_rows)])).columns[1].is_open
    )


def test_arrows_dictionary_declares_no_category():
    prices = pa.array(rng().integers(20, size=N) + 0.5).dictionary_encode()
    assert schema_of(pa.table({"x": prices})).kinds == ["number"]


@pytest.mark.parametrize("dtype", [int, str])
def test_a_spreadsheets_days_need_a_name_that_says_so(dtype):
    numbers = table(rng().integers(40_000, 49_000, N).astype(dtype))
    for name in "salary", "candidates":
        assert schema_of(numbers.rename(columns={"x": name})).kinds[1] == "number"
    for name in "TRANS DATE", "order_date", "shipDate":
        learnt = Table.learn(numbers.rename(columns={"x": name}))
        days = pd.to_datetime(numbers["x"].astype(int), unit="D", origin="1899-12-30")
        assert learnt.values(ROWS, 1) == days.tolist()


def test_digests_are_ids_with_no_spelling():
    digests = [uuid.UUID(int=(i + 9) ** 11).bytes for i in range(N)]
    assert schema_of(table(digests)).columns[1] == Column("id", form="binary")
    assert schema_of(table([b"caf\xe9", *[b"tea"] * 50])).columns[1].form == ""


def test_roles():
    roles = {"price": "key", "gift": "series", "placed": "time"}
    schema = Table.learn(orders(), roles=roles).schema
    assert [c.role for c in schema.columns[2:6]] == ["key", "", "series", "time"]
    assert schema.kinds[2:6] == ["id", "category", "category", "date"]
    assert "price" not in [feature.name for feature in schema.features]


def test_a_table_of_ids_has_no_features():
    assert Reader().fit(orders()[["reference", "notes"]]).rows_.shape == (N, 0)


def test_numbers_that_stand_alone_are_measurements():
    assert schema_of(pd.DataFrame({"alone": ROWS})).kinds == ["number"]


@pytest.mark.parametrize(
    "values",
    [
        lambda i: i // 8,
        lambda i: i // 200,
        lambda i: 7 * i + i % 3,
        lambda i: [f"s{k}" for k in i // 8],
        lambda i: [f"text {k}" if k % 3 == 0 else "fine" for k in i],
        lambda i: 1_700_000_000 + 60 * i,
        lambda i: (18_000 + i // 8).astype("M8[D]").astype(str),
    ],
)
def test_what_moves_on_is_no_news(values):
    reader = Reader().fit(table(values(ROWS)))
    later = reader.read(table(values(ROWS + 3 * N)))[:, 1]
    assert reader._schema.features[1].is_open and np.isnan(later).any()
    assert np.isin(later[~np.isnan(later)], reader.rows_[:, 1]).all()


def test_an_unseen_label_in_a_closed_list():
    schema = schema_of(table([f"s{i}" for i in rng().integers(60, size=N)]))
    assert read(schema, table(["typo"]))[0, 1] == -1


def test_values_too_far_ahead_or_behind_stay():
    schema = schema_of(table(50_000 + 5 * ROWS))
    assert read(schema, table([5000, 10**9]))[:, 1].tolist() == [5000, 10**9]


def test_a_training_date_ahead_of_its_time_stays_and_the_days_before_it_pass():
    days = pd.Series(pd.date_range("2020", periods=N, freq="6h"))
    days[0] = early = pd.Timestamp("2024-06-01")
    schema, rows = learn(table(days))
    assert rows[0, 1] == early.timestamp()
    assert np.isnan(read(schema, table([pd.Timestamp("2023-01-01")]))[0, 1])


def test_shipping_before_the_order_shows_in_later_rows_too():
    row = orders("2025")[:1].assign(
        shipped=lambda frame: frame["placed"] - pd.Timedelta(days=9)
    )
    assert read(schema_of(orders()), row)[0, -1] == -9 * 86_400


def test_a_lag_is_from_the_earlier_date_in_any_order_of_columns():
    names = [feature.name for feature in schema_of(orders().iloc[:, ::-1]).features]
    assert "shipped minus placed" in names


def test_calendar_parts_move_on_with_their_date():
    def month_of(start):
        placed = orders(start, 28)["placed"]
        parts = {"year": placed.dt.year, "month": placed.dt.month, "engines": 4}
        parts |= {"name": placed.dt.month_name(), "week": placed.dt.isocalendar().week}
        return pd.DataFrame(parts | {"placed": placed})

    reader, later = Reader().fit(month_of("2023-04-01")), month_of("2024-05-01")
    later.loc[0, "month"] = 11
    rows = reader.read(later)
    assert np.isnan(rows[1:, [0, 1, 3, 4]]).all() and np.nanmean(rows[:, 2]) == 4
    assert rows[0, 1] == 11


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_hours_are_local_across_summer_time(convert):
    def office_hours(start):
        days = pd.date_range(start, periods=N // 10).repeat(10)
        return table(
            (days + pd.to_timedelta(9 + ROWS % 2, "h")).tz_localize("Europe/Berlin")
        )

    reader, summer = (
        Reader().fit(convert(office_hours("2020-11-01"))),
        office_hours("2021-05-01"),
    )
    assert_array_equal(reader.read(convert(summer))[:, 2], ROWS % 2)


@pytest.mark.parametrize(
    "kind", ["number", "counter", "date", "category", "id", "empty"]
)
def test_column_kinds_overrule(kind):
    frame = table(ROWS + 1_600_000)
    assert Reader({"x": kind}).fit(frame).column_kinds_ == ["number", kind]
    assert Reader({1: kind}).fit(frame.to_numpy()).column_kinds_ == ["number", kind]


def test_a_forced_number_reads_leading_zeros():
    assert Reader({"x": "number"}).fit(table(["007", "010"] * 9)).rows_[0, 1] == 7


@pytest.mark.parametrize(
    ("X", "column_kinds", "message"),
    [
        (orders(), {"prize": "number"}, "names 'prize', but X has only columns 'row'"),
        (np.eye(3), {3: "id"}, "names 3, but X has only columns 0, 1, 2"),
        (orders(), {"price": "float"}, "the kind 'float'"),
        (orders(), ["price"], "must be a dict"),
        (orders(), {"country": "date"}, "'country' a date, but .* '(DE|FR)'"),
        (orders(), {"placed": "number"}, "'placed' a number"),
        (orders()[:0], None, "at least a row"),
        (orders().assign(z=1j), None, "Complex.*'z'"),
        (sparse.eye_array(5), None, "[Ss]parse"),
    ],
)
def test_what_cannot_be_used_is_refused(X, column_kinds, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Reader(column_kinds).fit(X)


@pytest.mark.parametrize(
    "batch", [[], pd.DataFrame(), orders()[:0], pl.from_pandas(orders()[:0])]
)
def test_an_empty_batch(batch):
    assert Reader().fit(orders()).read(batch).shape == (0, 9)
