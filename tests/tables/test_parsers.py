"""Any text gives a float, and the same one alone as among many, where Arrow reads it."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skoutlier._tables.columns import Column
from skoutlier._tables.date_parsing import ISO
from skoutlier._tables.table import Table
from skoutlier._tables.texts import as_text, as_texts

pytestmark = pytest.mark.filterwarnings("error")

COLUMNS = {
    "numbers": [
        Column(),
        Column(form="qualified"),
        Column(form="flag"),
        Column(decimal=",", unit="{} €"),
        Column(unit="Rs. {}"),
        Column(unit="{} m2"),
    ],
    "durations": [Column(form="duration")],
    "dates": [
        Column("date", form=ISO),
        Column("date", form="ms"),
        Column("date", form="serial"),
        Column("date", form="%d/%m/%Y", dayfirst=True),
        Column("date", form="%m/%d/%y %I:%M %p", dayfirst=False, last_year=2030),
        Column("date", form="%d %b %Y"),
        Column("date", form="%d/%b/%Y:%H:%M:%S %z"),
    ],
}
ALL = [column for columns in COLUMNS.values() for column in columns]
#: One value of each spelling, for hypothesis and atheris to change.
SEEDS = [
    *(
        "1,234.5",
        "1.234,5 €",
        "Rs. 5",
        "(5 m2)",
        "<0.5",
        "1e5",
        "true",
        "1h 5m",
        "PT5S",
    ),
    *("9:30 p.m.", "2024-02-29 10:00:00.5+02:00", "2024-01-31", "31/01/2024", "45322"),
    *("1/31/24 9:30 PM", "31 Jan 2024", "31/Jan/2024:09:30:00 +0100", "1700000000000"),
]


def assert_read_alike(columns, texts):
    cells = pa.array(texts, pa.string())
    assert as_texts(cells).to_pylist() == [*map(as_text, texts)]
    for column in columns:
        floats = [*map(column.read, texts)]
        assert_array_equal(column.read_all(pa.chunked_array([cells])), floats)
        usual = column.read_usual(cells)
        assert not cells.filter((usual != floats) & ~np.isnan(usual)).to_pylist(), (
            column
        )
        for value in floats:
            column.decode(value)


def assert_learnt(texts):
    frame = pd.DataFrame({"x": texts * 3, "n": 1.5})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Column 'x'")
        learnt = Table.learn(frame)
    assert_array_equal(
        Table(frame[:1], learnt.schema).features(), learnt.features()[:1]
    )


@st.composite
def mistyped(draw):
    text = draw(st.sampled_from(SEEDS))
    for _ in range(draw(st.integers(0, 3))):
        at, length = draw(st.integers(0, len(text))), draw(st.integers(0, 2))
        slip = draw(st.text("0123456789.,:+-/ \xa0TZe€", max_size=2))
        text = text[:at] + slip + text[at + length :]
    return text


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(mistyped(), min_size=1, max_size=20))
def test_mistyped_values(texts):
    assert_read_alike(ALL, texts)
    assert_learnt(texts)


FOUND = ["9" * 5000, "1," * 50_000, "30/02/2024", "1/2/24", "0000-01-01"]
FOUND += ["31/Jan/2024:09:30:60 +0100"]


@pytest.mark.parametrize("text", FOUND, ids=range(len(FOUND)))
def test_what_fuzzing_found(text):
    assert_read_alike(ALL, [text])
    assert_learnt([text])


@pytest.mark.parametrize(
    ("zone", "hours"),
    [("GMT+2", 2), ("UTC-5", -5), ("UTC+05:30", 5.5), ("GMT+0100 (CET)", 1)],
)
@pytest.mark.parametrize("form", ["%d %b %Y %H:%M", "%Y-%m-%d %H:%M:%S"])
def test_an_offset_after_gmt_counts_eastwards(form, zone, hours):
    clock = pd.date_range("2024-01-13 10:00", periods=60, freq="5h", unit="s")
    table = Table.learn(pd.DataFrame({"at": clock.strftime(f"{form} {zone}")}))
    assert_array_equal(table.numbers(0), clock.astype("int64") - 3600 * hours)
    assert_array_equal(table.offsets(0), 3600 * hours)
