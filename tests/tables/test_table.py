"""The views of a Table agree with each other, and with the cells one by one."""

import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from skoutlier._core.frames import select_rows
from skoutlier._tables.table import Table, read_table
from skoutlier._tables.texts import Labels
from tests.tables.test_kinds import N, Reader, orders
from tests.tables.test_reading import DAYS, MOMENTS, PRICES, as_text, european, table

pytestmark = pytest.mark.filterwarnings("error")

REFERENCE, PRICE, COUNTRY, PLACED = 1, 2, 3, 5


def as_file(frame):
    """Text in several Arrow chunks, as a CSV file arrives."""
    texts = pa.Table.from_pandas(frame.astype(str).astype(object))
    chunks = pa.concat_tables([texts[:500], texts[500:]])
    return chunks.to_pandas(types_mapper=pd.ArrowDtype)


def spelt(labels):
    return [None if code < 0 else labels.distinct[code] for code in labels.codes]


@pytest.fixture(params=[pd.DataFrame, as_file], ids=["typed", "text"])
def whole(request):
    return Table.learn(request.param(orders()))


@pytest.mark.parametrize("size", [0, 1, 30, 700])
def test_rows_are_the_same_taken_or_read_alone(whole, size):
    rows = np.random.default_rng(0).integers(N, size=size)
    unparsed = Table(whole.frame, whole.schema).take(rows)
    expected = whole.features()[rows]
    for some in whole.take(rows), unparsed, unparsed.detached():
        assert_array_equal(some.features(), expected)
        for j in range(len(whole.columns)):
            texts = [spelt(whole.texts(j))[row] for row in rows[:30]]
            assert (
                spelt(some.texts(j))[:30] == some.strings(j).to_pylist()[:30] == texts
            )
            assert_array_equal(some.hashes(j), whole.hashes(j)[rows])


def test_spellings_of_one_label_are_merged():
    cells = [" ü", "u\u0308 ", "N/A", None, "ｂ", *map(str, range(60))]
    learnt = Table.learn(table(cells), {"x": "category"})
    assert spelt(learnt.labels(1))[:5] == ["ü", "ü", None, None, "b"]
    assert learnt.strings(1).to_pylist() == spelt(learnt.labels(1))
    assert learnt.labels(1).counts().tolist() == [2] + [1] * 61


@pytest.mark.parametrize("size", [0, 5, 300])
@pytest.mark.parametrize("j", [REFERENCE, PRICE, COUNTRY])
def test_positions_among_known_values(j, size):
    schema = Table.learn(orders()).schema
    known = Table(orders()[3:], schema).labels(j).distinct[::2].tolist()
    labels = Table(orders()[:size], schema).labels(j)
    expected = [known.index(value) if value in known else -1 for value in spelt(labels)]
    assert labels.positions_in(pd.Index(known)).tolist() == expected


def test_corrections_show_in_all_but_the_cells(whole):
    rows, before = np.array([4, 2]), whole.features().copy()
    fixed = whole.corrected(rows, PRICE, np.array([1.5, 2.5])).corrected(rows, PLACED)
    fixed = fixed.corrected(rows, COUNTRY, np.array(["XX", "FR"])).take(rows)
    assert_array_equal(fixed.features()[:, :2], [[1.5, -1], [2.5, 1]])
    assert np.isnan(fixed.features()[:, [3, 4, 5, 8]]).all()
    assert spelt(fixed.labels(PRICE)) == [1.5, 2.5]
    assert fixed.values([0, 1], PRICE) == orders()["price"][rows].tolist()
    assert_array_equal(fixed.original.features(), before[rows])
    assert_array_equal(whole.features(), before)


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
def test_a_wide_table_is_corrected_and_the_users_is_not(convert):
    X = np.random.default_rng(0).normal(size=(100, 60))
    expected, user = X.copy(), convert(X.copy())
    expected[3, 7] = np.nan
    fixed = Table.learn(user).corrected(np.array([3]), 7)
    assert_array_equal(fixed.features(), expected)
    assert_array_equal(fixed.take(np.arange(5)).block([7, 2]), expected[:5, [7, 2]])
    assert_array_equal(user, X)


def test_a_value_is_parsed_where_it_can_be():
    learnt = Table.learn(table(["238.53", "ERR", *as_text(PRICES)]))
    assert learnt.values(np.array([0, 1]), 1) == [238.53, "ERR"]
    assert learnt.cells(np.array([0]), 1) == ["238.53"]


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("n_rows", [3, 300])
def test_a_date_after_the_year_9999_is_unreadable(zone, n_rows):
    moments = pa.array(
        [6 * 10**11, *range(10**9, 10**9 + n_rows)], pa.timestamp("s", zone)
    )
    learnt = Table.learn(pa.table({"x": moments}))
    assert np.flatnonzero(np.isinf(learnt.numbers(0))).tolist() == [0]
    assert str(learnt.values([0], 0)[0]).startswith("20983") and learnt.hashes(0).all()


@pytest.mark.parametrize("as_pandas", [False, True])
def test_rows_of_arrows_views_can_be_selected(as_pandas):
    X = pa.table({"x": pa.array(["a", None, "c"] * 20, pa.string_view())})
    X = X.to_pandas(types_mapper=pd.ArrowDtype) if as_pandas else X
    learnt, rows = Table.learn(X), np.array([2, 1])
    for some in (
        Table(select_rows(X, rows), learnt.schema),
        learnt.take(rows).detached(),
    ):
        assert spelt(some.labels(0)) == ["c", None]


def test_absent_columns_are_missing(whole):
    batch = whole.frame.drop(columns=["price", "country", "shipped"]).assign(new=1)
    found = Table.matching(batch.iloc[:, ::-1], whole.schema).features()
    assert np.isnan(found[:, [0, 1, 6, 7, 8]]).all()
    assert_array_equal(found[:, 2:6], whole.features()[:, 2:6])


@pytest.mark.parametrize(
    "dtype",
    [
        object,
        "category",
        pd.ArrowDtype(pa.string()),
        pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string())),
    ],
    ids=str,
)
def test_a_sample_keeps_nothing_of_the_other_rows(dtype):
    frame = table(pd.Series([f"secret {i}" for i in range(20_000)]).astype(dtype))
    some = Table.learn(frame).take(np.arange(10))
    for kept in some, some.detached(), some.frame:
        assert b"secret 19999" not in pickle.dumps(kept)
    assert not np.shares_memory(some.frame["noise"], frame["noise"])
    assert spelt(pickle.loads(pickle.dumps(some)).texts(1)) == spelt(some.texts(1))


def test_a_sample_is_the_same_in_any_order_and_is_fair():
    frame = pd.concat([orders(), orders()[:1].iloc[[0] * N]], ignore_index=True)
    one, other = Table.learn(frame), Table.learn(frame.sample(frac=1, random_state=0))
    some = one.take(one.sample(200))
    assert_array_equal(some.features(), other.take(other.sample(200)).features())
    assert abs(np.count_nonzero(some.frame["reference"] == "ref-0") - 100) <= 1
    assert sorted(one.sample(10**6)) == list(range(2 * N))


def test_hashes_follow_the_values_and_not_the_dtype():
    typed = Table.learn(orders())
    text = Table(as_file(orders()), typed.schema)
    for j, (_, cells) in enumerate(orders().items()):
        assert_array_equal(typed.hashes(j), text.hashes(j))
        assert_array_equal(typed.hashes(j) == 0, cells.isna())
        assert len(set(typed.hashes(j)) - {0}) == cells.nunique()
    close = Table.learn(table([2**60, 2**60 + 1, "x", "y", 0]), {"x": "number"})
    assert len(set(close.hashes(1)) - {0}) == 5


@pytest.mark.parametrize("convert", [pd.Series, lambda moments: moments.astype(str)])
def test_offsets_of_a_zone_or_as_written(convert):
    moments = pd.date_range("2021-03-27 12:00", periods=50, freq="D", tz="Europe/Paris")
    assert Table.learn(table(convert(moments))).offsets(1)[:2].tolist() == [3600, 7200]


@pytest.mark.parametrize(
    ("cells", "first"),
    [([20240301], "2024-03-01"), ([1_709_251_200_000], "2024-03-01"), ([5, 6], 5)],
)
def test_numbers_in_the_role_of_time(cells, first):
    learnt = Table.learn(table(cells), roles={"x": "time"})
    assert learnt.values([0], 1) == [pd.Timestamp(first) if first != 5 else 5]


NOON = pd.Timestamp("2021-03-04 12:00")


@pytest.mark.parametrize(
    ("cells", "value", "text"),
    [
        (as_text(PRICES), 1234.5, "1234.5"),
        (as_text(PRICES.round(), "{:.0f}"), 120_000.0, "120000"),
        (as_text(PRICES, "${:,.2f}"), -1234.5, "-$1,234.50"),
        (as_text(PRICES, "{}kg"), 0.125, "0.125kg"),
        (as_text(PRICES, european), 1234.5, "1.234,50"),
        (as_text(PRICES, european), 1.125, "1,125"),
        (as_text(DAYS, "{:%Y-%m-%d}"), NOON.normalize(), "2021-03-04"),
        (as_text(DAYS, "{:%Y-%m-%d}"), NOON, "2021-03-04 12:00:00"),
        (as_text(DAYS, "{:%d.%m.%y}"), pd.Timestamp("2031-03-04"), "04.03.31"),
        (as_text(DAYS, "{:%Y%m%d}"), pd.Timestamp("2031-03-04"), "20310304"),
        (as_text(MOMENTS, "{:%Y-%m-%dT%H:%M:%SZ}"), NOON, "2021-03-04T12:00:00Z"),
        (as_text(MOMENTS, lambda t: f"{t.timestamp():.0f}"), NOON, "1614859200"),
        (["7:10 a.m.", "9:05 p.m."] * 9, datetime.time(21, 5), "9:05 p.m."),
    ],
)
def test_a_value_is_spelt_like_its_column(cells, value, text):
    assert Table.learn(table(cells)).spell(1, value) == text


def test_a_table_passes_through_a_detector():
    learnt, reader = Table.learn(orders()), Reader()
    assert read_table(reader, learnt, reset=True) is learnt
    assert read_table(reader, learnt, reset=False) is learnt
    assert list(reader.feature_names_in_) == list(orders())
    other = Table.learn(orders(), {"price": "id"})
    assert read_table(reader, other, reset=False).schema is learnt.schema


def test_threads_can_share_an_index_that_was_never_used():
    values = np.arange(300_000.0)
    labels = Labels(np.arange(100), values[-100:])
    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            for places in pool.map(labels.lookup, [pd.Index(values)] * 2):
                assert_array_equal(places, labels.distinct)
