import datetime as dt
import decimal
import json
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz
from pandas.testing import assert_frame_equal

from skoutlier._model_file.plain_values import decode, encode


def round_trip(value):
    encoded, arrays = encode(value, describe=None)
    text = json.dumps(encoded, allow_nan=False)
    assert not any(array.dtype.hasobject for array in arrays)
    return decode(json.loads(text), arrays.__getitem__, rebuild=None)


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, 0.1, -np.inf, "é\ud800", b"\x00"],
        {"array": 1, 3: (4, "a"), ("b", 1): {}},
        [decimal.Decimal("1.10"), uuid.UUID(int=5), pd.Interval(0, 2.5)],
        [dt.date(2024, 2, 29), dt.time(3, 4), dt.timedelta(-1, 5, 7)],
        [dt.datetime(2024, 1, 1, 3), pd.Timestamp(5), np.datetime64("2024-01-03")],
        pd.Timestamp("2024-10-27 00:30", tz="UTC").tz_convert("Europe/Berlin"),
        [pd.Timestamp("2024-01-01 00:00+05:30"), pd.Period("2024Q1")],
    ],
    ids=range(7),
)
def test_values_come_back(value):
    assert round_trip(value) == value


@pytest.mark.parametrize("index", [[5, 5, 1], [["a", "a", "b"], [1, 2, 1]]], ids=str)
def test_a_frame_comes_back_with_its_dtypes(index):
    days = pd.date_range("2024-03-30", periods=3, unit="ms")
    columns = {
        "float": np.float32([1, np.nan, 3]),
        "nullable": pd.array([1, None, 2**62 + 1], "Int64"),
        "text": ["a", None, "c"],
        "mixed": np.array(["a", 1, None], object),
        "category": pd.Categorical(["x", None, "y"], ["y", "x"], ordered=True),
        "day": days,
        "zoned": days.tz_localize("Europe/Berlin"),
        "month": days.to_period("M"),
        7: days - days[0],
        "string": pd.array(["a", None, "a"], "string"),
        "decimal": pd.array([1, None, 3], pd.ArrowDtype(pa.decimal128(10, 2))),
        "lists": pd.array([[1], None, []], pd.ArrowDtype(pa.list_(pa.int8()))),
    }
    frame = pd.DataFrame(columns).set_axis(index)
    assert_frame_equal(round_trip(frame), frame)


@pytest.mark.parametrize(
    "zone",
    [
        tz.tzutc(),
        tz.tzoffset(None, 3600),
        tz.gettz("Europe/Berlin"),
        dt.timezone(dt.timedelta(hours=1), "CET"),  # Without CET's summer time.
    ],
    ids=["utc", "offset", "file", "named offset"],
)
def test_any_librarys_time_zone_keeps_its_local_times(zone):
    frame = pd.DataFrame({"at": pd.date_range("2024", periods=4, freq="QS", tz=zone)})
    expected = [moment.isoformat() for moment in frame["at"]]
    for moments in round_trip(frame)["at"], round_trip(list(frame["at"])):
        assert [moment.isoformat() for moment in moments] == expected


def test_a_time_zone_without_a_name_is_refused_when_saving():
    with pytest.raises(TypeError, match="time zone"):
        round_trip(dt.datetime(2024, 1, 1, tzinfo=tz.tzstr("AAA3BBB")))


def test_a_wide_frame_of_numbers_is_one_array():
    frame = pd.DataFrame(np.arange(600.0).reshape(2, 300)).add_prefix("x")
    assert len(encode(frame, describe=None)[1]) < 5
    assert_frame_equal(round_trip(frame), frame)


def test_a_dtype_that_pandas_cannot_find_by_name_gives_objects():
    saved = {"extension_array": [[{"decimal": ["1.10"]}], "decimal128(9, 2)[pyarrow]"]}
    assert list(decode(saved, None, None)) == [decimal.Decimal("1.10")]


def test_code_is_refused():
    with pytest.raises(TypeError, match="only data"):
        round_trip({"metric": abs})
