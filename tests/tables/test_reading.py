"""A column as people write it gives the floats of the clean one."""

import datetime
import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skoutlier._findings.words import show, write
from skoutlier._tables.number_parsing import read_number
from skoutlier._tables.table import Table

pytestmark = pytest.mark.filterwarnings("error")

N = 400
RNG = np.random.default_rng(0)
IS_MISSING = np.arange(N) % 7 == 3
PRICES = pd.Series(RNG.lognormal(6, 1, N).round(2)).mask(IS_MISSING)
MOMENTS = pd.Series((16 * 10**8 + RNG.integers(6e7, size=N)).astype("M8[s]")).mask(
    IS_MISSING
)
DAYS = MOMENTS.dt.floor("D")
DURATIONS = pd.Series((60 * RNG.integers(30, 900, N)).astype("m8[s]")).mask(IS_MISSING)
LABELS = pd.Series(RNG.choice(["a", "b", "ü"], N), dtype=object).mask(IS_MISSING, None)


def table(values):
    """A column ``x``, after one of noise."""
    noise = np.random.default_rng(1).normal(size=len(values))
    if isinstance(values, pl.Series):
        return pl.DataFrame({"noise": noise, "x": values})
    return pd.DataFrame({"noise": noise, "x": values})


def learn(X):
    learnt = Table.learn(X)
    return learnt.schema, learnt.features()


def schema_of(X):
    return Table.learn(X).schema


def read(schema, X):
    return Table(X, schema).features()


def as_text(values, form="{}", missing=None):
    write = form if callable(form) else form.format
    return pd.Series([missing if pd.isna(value) else write(value) for value in values])


def assert_read_alike(values, clean):
    """In training, later, a row at a time, and when the clean column arrives."""
    schema, rows = learn(table(values))
    expected = learn(table(clean))[1]
    assert_allclose(rows, expected, rtol=1e-12)
    assert_array_equal(read(schema, table(values)), rows)
    assert_allclose(read(schema, table(clean)), expected, rtol=1e-12)
    alone = [read(schema, table(values)[i : i + 1])[0] for i in range(5)]
    assert_array_equal(alone, rows[:5])


@pytest.mark.parametrize("word", ["", " ", "?", "-", "N/A", "nan", "NULL", "None"])
@pytest.mark.parametrize("clean", [PRICES, MOMENTS, DURATIONS, LABELS], ids="pmdl")
def test_the_words_for_a_missing_value(clean, word):
    assert_read_alike(as_text(clean, missing=word), clean)


def european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "form",
    [
        "{}",
        "${:,.2f}",
        "{}%",
        "{} kg",
        "USD {:.2f}",
        "Rs. {}",
        "{} m2",
        "{:,.2f}",
        "{:.8e}",
        " {} ",
        european,
    ]
    + [
        lambda x: f"{european(x)} €".replace(".", "\xa0"),
        lambda x: f"{x:,}".replace(",", "'"),
    ],
)
def test_numbers(form):
    assert_read_alike(as_text(PRICES, form), PRICES)


@pytest.mark.parametrize("form", ["-${}", "$-{}", "(${})", "−${}", "{}-"])
def test_negative_amounts(form):
    assert_read_alike(as_text(PRICES, form), -PRICES)


@settings(derandomize=True, deadline=None)
@given(st.integers(-(10**14), 10**14))
def test_an_amount_with_cents_has_one_reading(cents):
    for decimal in ".,":
        assert read_number(f"{cents / 100:,.2f}", decimal) == cents / 100
        assert read_number(european(cents / 100), decimal) == cents / 100


def test_points_between_thousands_are_read_and_named():
    whole = as_text(PRICES.round(), "{:,.0f}")
    assert_read_alike(whole, PRICES.round())
    with pytest.warns(
        UserWarning, match=r"'x' has values with two readings: '\d\.\d{3}'"
    ):
        assert_read_alike(whole.str.replace(",", "."), PRICES.round())


def test_a_column_with_two_readings_takes_the_tables_decimal_mark():
    frame = pd.DataFrame({"price": ["5,20", "7,5"] * 9, "x": ["10.001", "12.500"] * 9})
    with pytest.warns(UserWarning, match="'10.001' is taken for 10001"):
        assert learn(frame)[1][:2, 1].tolist() == [10_001, 12_500]


def test_a_unit_in_the_singular():
    months = np.arange(N) % 13
    assert_read_alike([f"{n} month{'s' * int(n != 1)}" for n in months], months)


def test_three_decimals_are_no_thousands():
    assert_read_alike(
        as_text(PRICES / 1000, "{:.3f}"), as_text(PRICES / 1000, "{:.3f}").astype(float)
    )


@pytest.mark.parametrize(
    "form",
    [
        lambda d: f"{d.seconds // 3600}h {d.seconds // 60 % 60}m",
        lambda d: f"{d.seconds // 3600}:{d.seconds // 60 % 60:02}",
        lambda d: f"{pd.Timestamp(0) + d:%I:%M %p}",
        lambda d: f"{d.seconds // 60}m" if d.seconds < 50_000 else f"{d.seconds}s",
        lambda d: f"{d.seconds // 3600} hrs {d.seconds // 60 % 60} mins",
        lambda d: f"PT{d.seconds}S",
        lambda d: (pd.Timestamp(0) + d).time(),
        pd.Timedelta.isoformat,
        pd.Timedelta.to_pytimedelta,
    ],
)
def test_durations_and_times_of_day(form):
    assert_read_alike(as_text(DURATIONS, form), DURATIONS)


@pytest.mark.parametrize(
    ("form", "clean"),
    [
        *((form, DAYS) for form in ("{:%m/%d/%Y}", "{:%d/%m/%Y}", "{:%d.%m.%y}")),
        *((form, DAYS) for form in ("{:%d %B %Y}", "{:%b %d, %Y}", "{:%d-%b-%y}")),
        *((form, DAYS) for form in ("{:%Y%m%d}", " {:%Y-%m-%d} ", "{:%Y/%m/%d}")),
        (lambda day: int(f"{day:%Y%m%d}"), DAYS),
        (lambda day: day.to_period("D"), DAYS),
        (pd.Timestamp.date, DAYS),
        ("{:%Y %b}", DAYS.dt.to_period("M").dt.start_time),
        ("{:%Y-%m}", DAYS.dt.to_period("M").dt.start_time),
        ("{:%b %Y}", DAYS.dt.to_period("M").dt.start_time),
        ("{:%d/%b/%Y:%H:%M:%S} +0000", MOMENTS),
        ("{:%d.%m.%Y %H:%M:%S}", MOMENTS),
        ("{:%m/%d/%Y %I:%M:%S %p}", MOMENTS),
        ("{:%Y-%m-%d %H:%M:%S} UTC", MOMENTS),
        (
            lambda t: t.tz_localize("UTC").tz_convert("Europe/Paris").isoformat(),
            MOMENTS,
        ),
        (pd.Timestamp.timestamp, MOMENTS),
        (lambda moment: 1000 * int(moment.timestamp()), MOMENTS),
    ],
)
def test_dates(form, clean):
    assert_read_alike(as_text(clean, form), clean)


@pytest.mark.parametrize(
    "forms",
    [
        ["%d/%m/%Y", "%d/%m/%Y 00:00"],
        ["%m/%d/%Y", "%m/%d/%y", "%B %d, %Y"],
        ["%Y-%m-%d"] * 8 + ["%d.%m.%Y"],
    ],
)
def test_mixed_spellings_of_dates(forms):
    texts = [as_text(DAYS, f"{{:{form}}}") for form in forms]
    assert_read_alike([texts[i % len(forms)][i] for i in range(N)], DAYS)


def test_years_of_birth_in_two_digits():
    born = pd.Series(
        np.random.default_rng(0).integers(-9000, 12_000, N).astype("M8[D]")
    )
    assert born.min().year < 1950 and born.max().year > 2000
    assert_read_alike(as_text(born, "{:%d/%m/%y}"), born)


def test_days_and_months_that_could_swap_are_named():
    with pytest.warns(UserWarning, match="'x' has dates with two readings: '01/"):
        assert schema_of(table(as_text(DAYS, "{:01/%m/%Y}"))).kinds[1] == "date"


@pytest.mark.parametrize(
    "wrap", [pd.arrays.ArrowExtensionArray, pl.Series, pa.Array.to_pandas]
)
@pytest.mark.parametrize(
    ("cells", "clean"),
    [
        (pa.array(PRICES).cast(pa.decimal128(9, 2)), PRICES),
        (pa.array(PRICES).dictionary_encode(), PRICES),
        (pa.array(DAYS).cast(pa.date32()), DAYS),
        (pa.array(MOMENTS), MOMENTS),
        (pa.array(MOMENTS.dt.tz_localize("UTC")), MOMENTS),
        (pa.array(DURATIONS), DURATIONS),
        (pa.array(DURATIONS + pd.Timestamp(0)).cast(pa.time64("us")), DURATIONS),
        (pa.array(LABELS).cast(pa.binary()), LABELS),
        (pa.array(LABELS, pa.string_view()), LABELS),
        (pa.array(LABELS).dictionary_encode(), LABELS),
        (
            pa.array(PRICES > 400, mask=IS_MISSING),
            (PRICES > 400).mask(IS_MISSING).astype(float),
        ),
        (pa.nulls(N), np.full(N, np.nan)),
    ],
    ids=lambda cells: str(getattr(cells, "type", "")),
)
def test_arrow_and_polars_dtypes(wrap, cells, clean):
    assert_read_alike(wrap(cells), clean)


def test_a_letter_is_the_same_however_it_is_stored():
    assert_read_alike(LABELS.replace({"ü": "u\u0308", "b": "ｂ"}), LABELS)
    assert_read_alike(LABELS + "\xa0b", LABELS + " b")


@pytest.mark.parametrize("wrap", [pd.arrays.ArrowExtensionArray, pl.Series])
def test_records_and_lists_are_labels(wrap):
    for cells in [{"kind": "a"}, {"kind": "b"}], [["a"], ["a", "b"]]:
        assert schema_of(table(wrap(pa.array(cells * 50)))).features[1].counts == [
            50,
            50,
        ]


@pytest.mark.parametrize(
    "cells", [["007", "12", "A1"], [True, False, None], [True, 1, "yes"], [0.5, "?", 2]]
)
def test_a_row_is_the_same_after_a_csv_file_of_its_own(cells):
    schema, rows = learn(table(cells * 50))
    for i in range(3):
        alone = pd.read_csv(io.StringIO(table(cells)[i : i + 1].to_csv(index=False)))
        assert_allclose(read(schema, alone)[0], rows[i])


@pytest.mark.parametrize(
    ("usual", "cell", "meaning"),
    [
        (as_text(PRICES), "1,000,000.00", 1e6),
        (as_text(PRICES), "5,2", 5.2),
        (as_text(PRICES), "５．２\0", 5.2),
        (as_text(PRICES, european), "1.132", 1132),
        (as_text(PRICES, european), 1.132, 1.132),
        (as_text(PRICES, "${}"), "7", 7),
        (as_text(DAYS), "31 January 2021", pd.Timestamp("2021-01-31").timestamp()),
        (
            as_text(DAYS, "{:%d/%m/%Y}"),
            "2021-01-02",
            pd.Timestamp("2021-01-02").timestamp(),
        ),
        (
            as_text(DAYS),
            "2021-01-31 - 2021-02-05",
            pd.Timestamp("2021-01-31").timestamp(),
        ),
        (["9:47", "0:38"] * 9, "00:02.5", 150),
        (as_text(DAYS), datetime.date(1900, 1, 1), pd.Timestamp("1900").timestamp()),
    ],
)
def test_another_spelling_with_one_meaning_is_read(usual, cell, meaning):
    dirty = table([cell, *usual[1:]])
    for training in dirty, table(usual):
        assert read(schema_of(training), dirty)[0, 1] == meaning


@pytest.mark.parametrize(
    ("usual", "cell"),
    [
        *((PRICES, cell) for cell in ("ERR", np.inf, "1,23,4", "2_019", "true", "<5")),
        (PRICES.round() % 5, "x"),
        (as_text(PRICES, "{} kg"), "5 lb"),
        (as_text(DURATIONS), "soon"),
        *((as_text(DAYS), cell) for cell in ("2024-02-30", "2021-13-01", "today")),
        *((as_text(DAYS), cell) for cell in ("01/02/2021", "0000-01-01", "2021")),
        (as_text(DAYS, "{:%d/%m/%Y}"), "30/02/2021"),
        (as_text(DAYS, "{:%Y%m%d}").astype(float), 99999999),
    ],
)
def test_what_cannot_be_read_marks_its_row_alone(usual, cell):
    dirty = table([cell, *usual[1:]])
    for training in dirty, table(usual):
        schema = schema_of(training)
        assert np.argwhere(np.isinf(read(schema, dirty))).tolist() == [[0, 1]]
        assert np.isinf(read(schema, dirty[:1])[0, 1])


@pytest.mark.parametrize("share", [0.01, 0.1, 0.2, 1 / 3])
@pytest.mark.parametrize("junk", ["ERR", "#DIV/0!", "oops", "x{}y", "***"])
@pytest.mark.parametrize("clean", [PRICES, PRICES.round() % 60, DAYS], ids="pid")
def test_junk_is_unreadable_however_often_it_recurs(clean, junk, share):
    texts = as_text(clean.dropna())
    is_junk = np.arange(len(texts)) < share * len(texts)
    texts[is_junk] = [junk.format(chr(97 + i % 26)) for i in range(is_junk.sum())]
    assert_array_equal(np.isinf(Table.learn(table(texts)).numbers(1)), is_junk)


@pytest.mark.parametrize("word", ["ERR", "#DIV/0!", "oops"])
def test_errors_among_few_numbers_make_no_category(word):
    texts = as_text(PRICES.round() % 5, missing=word)
    assert_array_equal(np.isinf(Table.learn(table(texts)).numbers(1)), IS_MISSING)


@pytest.mark.parametrize("word", ["pending", "Not applicable", "Suppressed"])
@pytest.mark.parametrize("clean", [PRICES, DAYS], ids="pd")
def test_a_state_is_missing(clean, word):
    assert_read_alike(as_text(clean, missing=word), clean)


def test_any_word_that_is_too_common_for_an_error_is_a_state():
    half = PRICES.where(PRICES.index % 2 == 0)
    assert_read_alike(as_text(half, missing="free"), half)


@pytest.mark.parametrize("form", ["{:.0f}a", "{:.0f}-4321", "<{:.0f}", "{:.0f}+"])
def test_a_recurring_qualifier_is_part_of_the_column(form):
    whole = PRICES.round()
    texts = as_text(whole, "{:.0f}").mask(whole.index % 20 == 0, as_text(whole, form))
    assert_read_alike(texts, whole)
    assert np.isinf(read(schema_of(table(texts)), table(["1x5"]))[0, 1])


def test_slips_of_all_forms_are_no_qualifiers():
    texts = ["b1", "2c", "d4", "5a", "x7", "8e", *map(str, range(60))] * 2
    learnt = Table.learn(table(texts))
    assert np.isinf(learnt.numbers(1)).sum() == 12


def test_a_letter_that_few_numbers_have_is_not_taken_for_their_unit():
    texts = [f"{n / 1000}k" if n >= 1000 else str(n) for n in range(100, 1100, 5)]
    assert np.isinf(Table.learn(table(texts)).numbers(1)).sum() == 20


def test_a_column_of_years_gives_two_digits_their_century():
    days = pd.Series(
        np.random.default_rng(0).integers(-25_000, 17_000, N).astype("M8[D]")
    )
    frame = pd.DataFrame({"day": days.dt.strftime("%d-%b-%y"), "year": days.dt.year})
    assert np.ptp(frame["year"]) > 110
    assert Table.learn(frame).values(np.arange(N), 0) == days.tolist()


@pytest.mark.parametrize("convert", [list, lambda texts: np.array(texts, "M8[s]")])
def test_the_last_day_of_9999(convert):
    learnt = Table.learn(table(convert(["9999-12-31", *as_text(DAYS.dropna())])))
    assert learnt.values([0], 1) == [datetime.datetime(9999, 12, 31)]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (
            [f"{price} {'kg' if i % 2 else 'lb'}" for i, price in enumerate(PRICES)],
            "one unit",
        ),
        ([[price, 1.5] for price in PRICES.fillna(1)], "one number"),
        (np.r_[1.5, np.full(N - 1, np.nan)], "too few values"),
    ],
)
def test_measurements_that_are_not_judged_are_named(values, cause):
    with pytest.warns(UserWarning, match=f"Column 'x' is not judged.*{cause}"):
        schema_of(table(values))


@pytest.mark.parametrize(
    ("values", "text", "decoded"),
    [
        (
            as_text(PRICES.mask(PRICES.index == 0, -1234.5), "{}").radd("$"),
            "-$1,234",
            -1234.5,
        ),
        (["12.5%", *as_text(PRICES, "{}%")], "12.5%", 12.5),
        (["3h 20m", *as_text(DURATIONS)], "3h 20m", pd.Timedelta(minutes=200)),
        (["9:30", "10:15", "23:59"] * 9, "09:30", datetime.time(9, 30)),
        (
            ["59:10", "10:15", "3:59"] * 9,
            "2d 11h 10m",
            pd.Timedelta(hours=59, minutes=10),
        ),
        (pd.to_timedelta([309, 2] * 9, "D"), "309 days", pd.Timedelta(days=309)),
        (["$42.90", "$7.25"] * 9, "$42.90", 42.9),
        (["2021-01-31", *as_text(DAYS)], "2021-01-31", pd.Timestamp("2021-01-31")),
        (
            pd.date_range("2021-07-01 09:00", periods=9, tz="Europe/Paris"),
            "2021-07-01 09:00",
            pd.Timestamp("2021-07-01 07:00", tz="UTC"),
        ),
        ([True, False] * 9, "True", True),
        (["UA", "AA", "AA"] * 9, "UA", "UA"),
    ],
)
def test_the_way_back_to_the_tables_own_values(values, text, decoded):
    schema, rows = learn(table(values))
    found = schema.features[1].decode(rows[0, 1])
    assert write(found, schema.columns[1].style) == text
    assert found == decoded


@pytest.mark.parametrize(
    ("name", "values", "text"),
    [
        ("built", [1973, 1990, 2004], "1973"),
        ("area", [98101, 98215, 98004], "98101"),
        ("dst_port", [8080, 80, 443], "8080"),
        ("customerId", [12045, 7, 310], "12045"),
        ("support", [2454, 187, 940], "2,454"),
        ("price", [1973.25, 1990, 2004], "1,973.25"),
    ],
)
def test_codes_are_written_without_separators(name, values, text):
    schema = schema_of(table(values * 20).rename(columns={"x": name}))
    assert show(values[0], schema.columns[1].style) == text


CELLS = st.one_of(
    st.none(),
    st.floats(),
    st.integers(),
    st.booleans(),
    st.datetimes(),
    st.text("0123456789.,:-/ $%ehmPT²٣", max_size=12),
)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(CELLS, min_size=1, max_size=12))
def test_no_cell_fails_a_call_or_changes_another_row(cells):
    for usual in PRICES, MOMENTS, DURATIONS, LABELS, []:
        dirty = table(pd.Series([*usual[:40], *cells], dtype=object))
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            schema, rows = learn(dirty)
        assert_array_equal(read(schema, dirty[-1:]), rows[-1:])
        for feature, value in zip(schema.features, rows[-1], strict=True):
            assert write(feature.decode(value), feature.reading.style)
