"""TimeSeriesDetector finds each kind of fault once, from earlier rows alone."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.time_series import nab_points
from skoutlier import TimeSeriesDetector, load, save
from skoutlier._series import peaks

N = 1500
HOURS = np.arange(N)
DAILY = 20 - 10 * np.cos(2 * np.pi * HOURS / 24)


def noise(seed=0, n=N):
    return np.random.default_rng(seed).normal(size=n)


def hourly(**columns):
    n_rows = len(next(iter(columns.values())))
    times = pd.date_range("2024-01-01", periods=n_rows, freq="h")
    return pd.DataFrame({"at": times, **columns})


def alarms(X, start=0, **params):
    found = np.flatnonzero(TimeSeriesDetector(**params).fit_predict(X) == -1)
    return found[found >= start].tolist()


def machines():
    """Two machines' rows by turns, with related columns, missing values and faults."""
    parts = []
    for seed, name in enumerate(["a", "b"]):
        heat = (DAILY + noise(seed))[:600]
        part = hourly(machine=[name] * 600, heat=heat, flow=2 * heat + noise(9, 600))
        part.loc[400:450, "heat"], part.loc[::17, "flow"] = 11.0, np.nan
        part.loc[[301, 302], "at"] = part["at"][300]
        parts.append(part)
    return pd.concat(parts).sort_values("at", kind="stable", ignore_index=True)


@pytest.mark.parametrize(
    ("rows", "change", "words"),
    [
        (slice(1000, 1001), lambda x: x + 12, "is usual"),
        (slice(1000, None), lambda x: x + 9, "too high"),
        (slice(1000, 1090), lambda x: x + 6 * noise(1, 90), "is usual"),
        (slice(1000, 1200), lambda x: x - 0.95 * noise()[1000:1200], "varies by"),
        (slice(1000, 1072), lambda x: x[0], "flat for 72 hours"),
    ],
    ids=["spike", "level shift", "more variance", "less variance", "stuck"],
)
@pytest.mark.parametrize("season", [0, 1], ids=["plain", "seasonal"])
def test_a_fault_is_reported_once(rows, change, words, season):
    x = season * DAILY + noise()
    x[rows] = change(x[rows])
    X = hourly(x=x)
    found = TimeSeriesDetector().fit(X).reasons(X).loc[lambda f: f.index >= 1000]
    assert len(found) == 1 and found.index[0] < 1150
    assert words in found["reason"].iloc[0]


def test_a_value_that_is_wrong_for_its_hour():
    """At noon it would be usual, and noon varies by more than it is off."""
    level = np.where((HOURS % 24 > 8) & (HOURS % 24 < 18), 100, 10)
    X = hourly(x=level * (1 + noise() / 10))
    X.loc[24 * 50 + 3, "x"] = 31
    found = TimeSeriesDetector().fit(X).reasons(X).loc[24 * 50 + 3]
    assert found["reason"].startswith("x is 31 at 03:00 on Tuesday 2024-02-20, where ")
    assert found["expected"] == pytest.approx(10, abs=2)


def test_a_value_that_is_wrong_for_its_weekday():
    is_weekend = HOURS // 24 % 7 > 4
    is_weekend[24 * 55 : 24 * 56] = False
    X = hourly(x=DAILY + noise() - 15 * is_weekend)
    detector = TimeSeriesDetector().fit(X)
    assert detector.periods_.iloc[0, 0] == 7 * 86_400
    assert alarms(X, 600) == [24 * 55]


@pytest.mark.parametrize("period", [7, 37.3, 150])
def test_a_season_is_found_without_dates(period):
    X = (10 * np.sin(2 * np.pi * HOURS / period) + noise())[:, None]
    cycles = TimeSeriesDetector().fit(X).periods_.iloc[0, 0] / period
    assert cycles == pytest.approx(1, abs=0.02)


def test_noise_has_no_season():
    X = np.c_[noise(), noise(1).cumsum()]
    assert TimeSeriesDetector().fit(X).periods_.isna().all(axis=None)


def test_columns_that_stop_agreeing():
    shared = 3 * noise()
    X = hourly(a=shared + noise(1) / 5, b=2 * shared + noise(2) / 5, c=noise(3))
    X.loc[1000:1060, "b"] = 6 * noise(4, 61)
    found = TimeSeriesDetector().fit(X).reasons(X).loc[lambda f: f.index >= 1000]
    found = found[found["column"] != "c"]
    assert len(found) == 1 and found.index[0] < 1005
    assert "the other columns suggest" in found["reason"].iloc[0]


def test_earlier_faults_do_not_hide_later_ones():
    x, spikes = DAILY + noise(), [350, 450, 600, 900, 1100, 1400]
    x[spikes] += 15
    x[200] = 1e9
    x[700:] += 40
    assert set(spikes) <= set(alarms(hourly(x=x)))


def test_a_fault_in_one_column_hides_none_in_another():
    X = hourly(a=noise(), b=noise(1))
    X.loc[1000:1100, "a"], X.loc[1050, "b"] = 0.5, 12
    assert TimeSeriesDetector().fit(X).reasons(X).loc[1050, "column"] == "b"


@pytest.mark.parametrize(
    "x",
    [DAILY + noise(), DAILY + noise() + HOURS / 20, noise().cumsum(), HOURS, DAILY],
    ids=["seasonal", "trend", "random walk", "counter", "exact"],
)
def test_a_clean_series_raises_few_alarms(x):
    assert len(alarms(hourly(x=x))) <= 3


@pytest.mark.parametrize(
    "x", [DAILY + noise() + HOURS, (DAILY + noise()).cumsum()], ids=["trend", "meter"]
)
def test_a_steep_trend_is_no_fault_and_hides_none(x):
    X = hourly(x=x + 15 * (HOURS == 1000))
    assert alarms(X, 300) == [1000]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.poisson(0.3, N),
        lambda rng: rng.poisson(0.02, N),
        lambda rng: (rng.random(N) < 0.03) * rng.uniform(0, 5, N),
        lambda rng: (rng.random(N) < 0.03).cumsum() % 2,
    ],
    ids=["counts", "rare counts", "rare amounts", "on and off"],
)
def test_a_column_that_seldom_changes_is_judged_by_its_changes(draw):
    x = draw(np.random.default_rng(0)) + 40 * (HOURS == 1400)
    assert alarms(hourly(x=x), 600) == [1400]


def test_spikes_that_are_close_together_are_each_reported():
    x, spikes = DAILY + noise(), [1000, 1010, 1030]
    x[spikes] += 15
    assert alarms(hourly(x=x), 900) == spikes


def test_a_spike_in_monthly_data_with_a_peak_each_december():
    months = np.arange(120)
    x = months / 2 + 30 * (months % 12 == 11) + 30 * (months == 112) + noise(n=120)
    X = pd.Series(x, pd.date_range("2010", periods=120, freq="MS"))
    assert alarms(X, 100) == [112]


def test_a_counter_that_slows_down():
    counts = np.random.default_rng(0).poisson(np.where(HOURS < 1200, 50, 35))
    (found,) = alarms(hourly(x=counts.cumsum()), 600)
    assert 1200 <= found < 1250


def test_a_usual_range_holds_possible_values():
    X = hourly(x=np.random.default_rng(0).poisson(0.5, N) + 20 * (HOURS == 1000))
    reason = TimeSeriesDetector().fit(X).reasons(X)["reason"][1000]
    assert re.search(r"where 0 to \d is usual", reason)


@pytest.mark.parametrize("n_first", [1, 5000])
def test_columns_that_restate_the_time_raise_no_alarm(n_first):
    """They are in local time, with summer time, and the times in UTC, with a gap."""
    at = pd.date_range("2023-11-20", periods=5100, freq="h", tz="UTC")
    at = at.delete(slice(2000, 2100))
    local = at.tz_convert("America/New_York")
    parts = "year", "quarter", "month", "day", "hour", "day_of_week", "day_of_year"
    X = pd.DataFrame({name: getattr(local, name) for name in parts}, at)
    X["week"], X["row"] = local.isocalendar().week.array, np.arange(5000)
    detector = TimeSeriesDetector()
    for batch in X[:n_first], X[n_first:]:
        assert not detector.partial_fit(batch).outlier_scores_.any()


def test_a_column_that_fitted_the_calendar_by_chance_is_judged():
    x = np.ones(600)  # In January.
    x[500] = 9
    assert alarms(hourly(x=x)) == [500]


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        lambda x: x.to_period("h"),
        lambda x: x.set_axis(x.index.astype(str)),
        lambda x: x.set_axis(x.index - x.index[0]),
    ],
    ids=["dates", "periods", "text", "durations"],
)
def test_a_series_is_ordered_by_its_index(convert):
    x = hourly(x=DAILY + noise() + 15 * (HOURS == 1000)).set_index("at")["x"]
    x = convert(x.rename(None))
    shuffled = x.sample(frac=1, random_state=0)
    detector = TimeSeriesDetector().fit(shuffled)
    found = detector.reasons(shuffled, top=1)
    assert found.index[0] == x.index[1000] and found["column"].item() == "value"
    assert detector.explain(x).index.equals(x.index)
    assert detector.expected(x)["flagged"].iloc[1000]


@pytest.mark.parametrize("kind", [pd.Series, pl.Series])
def test_a_series_with_no_times_is_one_column(kind):
    x = DAILY + noise() + 15 * (HOURS == 1000)
    assert alarms(kind(x)) == alarms(x[:, None])


def test_a_lost_index_of_times_is_named():
    X = hourly(x=DAILY).set_index("at")
    with pytest.raises(ValueError, match="index"):
        TimeSeriesDetector().fit(X).predict(X.reset_index(drop=True))


def test_series_that_are_not_told_apart_get_a_warning():
    with pytest.warns(UserWarning, match="several series"):
        TimeSeriesDetector().fit(machines().set_index(["machine", "at"]))


def test_irregular_steps_and_missing_stretches():
    hours = np.random.default_rng(0).exponential(0.5, 3000).cumsum()
    hours[2000:] += 207
    x = 10 * np.sin(2 * np.pi * hours / 24) + noise(n=3000) / 2
    x[2500] += 12
    X = pd.DataFrame({"at": pd.to_datetime(hours, unit="h"), "x": x})
    found = alarms(X, 1000)
    assert 2500 in found and len(found) <= 2 and 2000 not in found


@pytest.mark.parametrize("clock", ["local", "UTC"])
@pytest.mark.parametrize("written", [False, True], ids=["zone", "text"])
def test_a_change_of_clock_raises_no_alarm(clock, written):
    times = pd.date_range("2024-02-15", periods=N, freq="h", tz="Europe/Paris")
    hour = (times if clock == "local" else times.tz_convert("UTC")).hour
    x = 50 * ((hour > 8) & (hour < 18)) + noise()
    X = pd.DataFrame({"at": times.astype(str) if written else times, "x": x})
    assert not set(alarms(X)) & set(range(1070, 1250))


@settings(max_examples=15)
@given(st.lists(st.integers(1, 1199), min_size=1, max_size=6), st.booleans())
def test_scores_depend_neither_on_later_rows_nor_on_the_batches(cuts, has_times):
    X = machines() if has_times else machines().drop(columns="at")
    whole = TimeSeriesDetector(by="machine").fit(X)
    detector, bounds = TimeSeriesDetector(by="machine"), sorted({0, *cuts, len(X)})
    for start, stop in zip(bounds, bounds[1:], strict=False):
        batch, expected = X[start:stop], whole.outlier_scores_[start:stop]
        assert_array_equal(detector.partial_fit(batch).outlier_scores_, expected)


def test_scoring_gives_the_same_before_and_after_learning_and_changes_nothing():
    X = machines()
    detector = TimeSeriesDetector("at", "machine").fit(X[:700])
    before = pickle.dumps(detector)
    scores = -detector.score_samples(X[700:])
    assert pickle.dumps(detector) == before
    assert_array_equal(detector.partial_fit(X[700:]).outlier_scores_, scores)
    assert_array_equal(-detector.score_samples(X[700:]), scores)
    assert_array_equal(-detector.score_samples(X)[700:], scores)
    assert_array_equal(-detector.score_samples(X[900::7]), scores[200::7])


def test_series_are_judged_apart_and_in_order_of_time():
    X = machines().drop_duplicates(["at", "machine"])
    shuffled = X.sample(frac=1, random_state=0)
    scores = TimeSeriesDetector("at", "machine").fit(shuffled).outlier_scores_
    alone = X[X["machine"] == "b"].drop(columns="machine")
    assert_array_equal(
        pd.Series(scores, shuffled.index)[alone.index],
        TimeSeriesDetector().fit(alone).outlier_scores_,
    )


def test_late_and_resent_rows_take_their_place_in_time():
    X = hourly(x=DAILY + noise())
    expected = TimeSeriesDetector().fit(X).outlier_scores_
    detector = TimeSeriesDetector().fit(X[:800].drop([500, 501]))
    assert_array_equal(
        detector.partial_fit(X[500:502]).outlier_scores_, expected[500:502]
    )
    assert_array_equal(detector.partial_fit(X[790:]).outlier_scores_, expected[790:])


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda X: X.set_index(["machine", "at"]),
        lambda X: X.astype({"at": str, "heat": str, "machine": "category"}),
        lambda X: X.assign(at=X["at"].astype("M8[ms]").astype(int)),
    ],
    ids=["polars", "index", "text", "epoch"],
)
def test_other_forms_of_a_table_give_the_same_scores(convert):
    expected = TimeSeriesDetector("at", "machine").fit(machines()).outlier_scores_
    detector = TimeSeriesDetector("at", "machine").fit(convert(machines()))
    assert_allclose(detector.outlier_scores_, expected)


def test_what_cannot_be_read_is_flagged():
    X = hourly(x=DAILY + noise()).astype(object)
    X.loc[700, "x"], X.loc[900, "at"] = "ERR", None
    found = TimeSeriesDetector("at").fit(X).reasons(X)["reason"]
    assert found[700] == "x is ERR, which is no finite number"
    assert found[900] == "at is None, which is no time"


@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({"time": "when"}, hourly(x=DAILY), "time='when' names no column"),
        ({"by": ["x", "y"]}, hourly(x=DAILY), "by='y' names no column"),
        ({"time": "machine"}, machines(), "dates or numbers"),
        ({"by": "x"}, hourly(x=DAILY), "no column of numbers"),
        ({}, hourly(x=DAILY).assign(end=lambda X: X["at"]), "'at', 'end'"),
        ({"threshold": 0}, hourly(x=DAILY), "threshold"),
    ],
)
def test_bad_input_is_named(params, X, message):
    with pytest.raises(ValueError, match=message):
        TimeSeriesDetector(**params).fit(X)


def test_a_bad_batch_changes_nothing():
    detector = TimeSeriesDetector("at", "machine").fit(machines()[:700])
    before = pickle.dumps(detector)
    with pytest.raises(ValueError, match="flow"):
        detector.partial_fit(machines()[700:].drop(columns="flow"))
    assert pickle.dumps(detector) == before
    assert len(detector.partial_fit(machines()[:0]).labels_) == 0


def test_a_saved_detector_resumes_exactly(tmp_path):
    X = machines()
    detector = TimeSeriesDetector("at", "machine").fit(X[:500]).partial_fit(X[500:840])
    save(detector, tmp_path / "model")
    loaded = load(tmp_path / "model")
    pd.testing.assert_frame_equal(
        loaded.reasons(X[500:840]), detector.reasons(X[500:840])
    )
    for batch in X[840:900], X[900:]:
        expected = detector.partial_fit(batch).outlier_scores_
        assert_array_equal(loaded.partial_fit(batch).outlier_scores_, expected)
        assert_array_equal(loaded.p_values(batch), detector.p_values(batch))


def test_memory_is_bounded():
    detector, sizes = TimeSeriesDetector(), []
    for seed in range(56):
        detector.partial_fit(noise(seed, 1024)[:, None])
        sizes.append(len(pickle.dumps(detector)))
    assert max(sizes[-8:]) < 1.02 * max(sizes[32:40])


def test_the_usual_range_holds_most_values():
    X = hourly(x=DAILY + noise(), y=noise(1))
    X.loc[1000, "y"] = 20
    table = TimeSeriesDetector().fit(X).expected(X)
    assert table.query("column == 'y' and flagged").index.max() == 1000
    later = table.query("column == 'x'")[500:]
    assert later["value"].between(later["low"], later["high"]).mean() > 0.95
    assert (later["high"] - later["low"]).max() < 8
    assert (later["expected"] - DAILY[500:]).abs().mean() < 0.7


@settings(max_examples=10)
@given(st.integers(8, 20_000), st.integers(0, 99))
def test_the_usual_range_is_the_upper_quartile_of_block_maxima(n_rows, seed):
    x, usual = noise(seed, n_rows + 1), np.zeros((2, 1, 1, n_rows + 1))
    rule = peaks.size_rule(1, 100.0, False, 0)
    peaks.score_sizes(x[None], rule, np.zeros((1, 1), peaks.PEAKS), usual)
    size = min(128, 2 ** (n_rows // 64).bit_length())
    blocks = x[: n_rows // size * size].reshape(-1, size)[-64:]
    upper = 3 * len(blocks) // 4
    expected = -np.sort(-blocks.min(axis=1))[upper], np.sort(blocks.max(axis=1))[upper]
    assert_array_equal(usual[:, 0, 0, -1], expected)


def test_nab_points():
    scores = np.zeros(1000)
    scores[[10, 300, 500, 520]] = 9, 2, 3, 9
    points = nab_points(scores, [(500, 599), (800, 899)], np.array([1, 2.5, 10]))
    assert_allclose(points, [2 - 0.11, 2, 0])
