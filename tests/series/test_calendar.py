"""What recurs: seasons and special days are learnt, and faults are not."""

import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter

import skoutlier
from skoutlier import TimeSeriesDetector
from tests.series.test_detector import DAILY, HOURS, N, alarms, hourly, noise

DAYS = pd.date_range("2020-01-01", "2024-12-31")
WEEKLY = np.where(DAYS.day_of_week < 5, 5000.0, 1500.0)


def flagged_days(level, since, seed=0, **columns):
    sales = level * (1 + noise(seed, len(DAYS)) / 25)
    labels = TimeSeriesDetector().fit_predict(
        pd.DataFrame({"n": sales, **columns}, DAYS)
    )
    return DAYS[(labels == -1) & (since <= DAYS)]


@pytest.mark.parametrize("every", [500, 100, 60])
@pytest.mark.parametrize(
    "fault",
    [lambda x: -999, lambda x: x + 60, lambda x: x + 16],
    ids=["code", "peak", "lower peak"],
)
def test_a_fault_is_never_learnt_because_it_recurs(every, fault):
    hours, rng = np.arange(6000), np.random.default_rng(0)
    x = 20 - 10 * np.cos(np.pi * hours / 12) + noise(n=6000)
    rows = np.arange(200, 5900, every)
    rows += rng.integers(0, every // 2, len(rows))
    x[rows] = fault(x[rows])
    X = hourly(x=x)
    detector = TimeSeriesDetector().fit(X)
    assert (detector.labels_[rows] == -1).all()
    bands = detector.expected(X)[1000:]
    assert bands["low"].median() > 0 and (bands["high"] - bands["low"]).median() < 10


@pytest.mark.parametrize(
    "is_holiday",
    [
        DAYS.strftime("%m-%d").isin(["01-01", "05-01", "07-14", "12-25"]),
        (DAYS.month == 11) & (DAYS.day_of_week == 3) & ((DAYS.day - 1) // 7 == 3),
        (DAYS.month == 5) & (DAYS.day_of_week == 0) & (DAYS.day > 24),
        (DAYS - pd.Timedelta(days=1)).isin(
            pd.to_datetime([*map(easter, range(2020, 2025))])
        ),
    ],
    ids=["dates", "fourth Thursday", "last Monday", "Easter Monday"],
)
def test_yearly_holidays_are_learnt_and_hide_no_fault(is_holiday):
    found = flagged_days(
        np.where(is_holiday | (DAYS == "2024-10-09"), 1500, WEEKLY), "2023"
    )
    assert "2024-10-09" in found and not found.isin(DAYS[is_holiday]).any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "texts",
    [(0, 1), (False, True), (None, "Carnival"), ("0", "a"), ("Workday", "Feast")],
)
def test_a_column_marks_holidays_that_move(texts):
    is_holiday = noise(7, len(DAYS)) > 2
    is_holiday[DAYS == "2024-10-09"] = False
    level = np.where(is_holiday | (DAYS == "2024-10-09"), 1500, WEEKLY)
    found = flagged_days(level, "2021", holiday=np.take(texts, 1 * is_holiday))
    assert "2024-10-09" in found and not found.isin(DAYS[is_holiday]).any()


def test_a_holiday_s_name_may_first_come_in_a_later_batch(tmp_path):
    X = hourly(x=DAILY + noise()).assign(holiday=None)
    X.iloc[-24 - N % 24 : N - N % 24, -1] = "Easter"
    skoutlier.save(TimeSeriesDetector().fit(X[:-100]), tmp_path / "model")
    assert skoutlier.load(tmp_path / "model").incidents(X[-100:]).empty


@pytest.mark.parametrize("peak", [lambda x: x + 6000, lambda x: 3 * x], ids=["+", "x"])
@pytest.mark.parametrize(
    ("is_due", "missed"),
    [
        (DAYS.day == 1, "2024-08-01"),
        (DAYS.day == 15, "2024-08-15"),
        (DAYS.is_month_end, "2024-07-31"),
    ],
    ids=["first", "middle", "last"],
)
def test_a_monthly_peak_is_learnt_and_missed_if_it_fails_to_come(peak, is_due, missed):
    level = np.where(is_due & (missed != DAYS), peak(WEEKLY), WEEKLY)
    found = flagged_days(np.where(DAYS == "2024-10-09", peak(WEEKLY), level), "2021")
    assert {missed, "2024-10-09"} <= set(found.astype(str))
    assert found.isin(DAYS[is_due]).sum() <= 2


@pytest.mark.parametrize("swing", [0, 8], ids=["flat", "daily"])
@pytest.mark.parametrize(
    ("step", "n_rows", "every"),
    [("min", 12_000, 60), ("5min", 8000, 288), ("h", 3000, 168)],
)
def test_a_scheduled_job_is_learnt_and_noticed_if_it_fails(step, n_rows, every, swing):
    times = pd.date_range("2023-05-01", periods=n_rows, freq=step)
    runs, stray = np.arange(24, n_rows, every), n_rows * 4 // 5 + 13
    x = 20 + swing * np.sin((times.hour + times.minute / 60) * np.pi / 12).to_numpy()
    x[[*runs[:-1], stray]] += 60
    labels = TimeSeriesDetector().fit_predict(pd.Series(x + noise(n=n_rows), times))
    assert labels[stray] == labels[runs[-1]] == -1
    assert (labels[runs[len(runs) // 2 : -1]] == 1).all()


@pytest.mark.parametrize("seed", range(5))
def test_the_week_counts_beside_the_year(seed):
    level = np.where(DAYS == "2024-10-09", 1500, WEEKLY)
    yearly = 1 + np.sin(2 * np.pi * DAYS.day_of_year / 365) / 4
    assert "2024-10-09" in flagged_days(level * yearly, "2024", seed)


def test_two_seasons_that_do_not_divide_each_other():
    hours = np.arange(4000)
    x = 10 * np.sin(np.pi * hours / 12) + 5 * np.sin(2 * np.pi * hours / 37)
    X = hourly(x=x + noise(n=4000) / 2 + 7 * (hours == 3500))
    assert 3500 in alarms(X, 2000) and len(alarms(X, 2000)) <= 3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "start", ["2024-02-05", "2024-09-02"], ids=["spring", "autumn"]
)
@pytest.mark.parametrize("is_smooth", [False, True], ids=["steps", "smooth"])
def test_a_local_cycle_in_utc_times_gives_one_incident_at_most(start, seed, is_smooth):
    times = pd.date_range(start, periods=4000, freq="30min", tz="UTC")
    local = times.tz_convert("Europe/Berlin")
    hours = np.array(local.hour + local.minute / 60)
    load = (hours >= 8) & (hours < 18)
    if is_smooth:
        load = np.maximum(np.sin((hours - 6) * np.pi / 16), 0)
    x = 100 + 900 * load * np.where(local.day_of_week < 5, 1, 0.3)
    x = x * (1 + noise(seed, 4000) / 25)
    x[3475:3479] /= 2
    found = np.array(alarms(pd.Series(x, times), 2640))
    assert (found < 2640 + 14 * 48).sum() <= 1 and 3475 in found


def test_a_peak_on_the_last_working_day_is_learnt():
    is_due = DAYS.isin(pd.date_range(DAYS[0], DAYS[-1], freq="BME"))
    found = flagged_days(
        WEEKLY * np.where(is_due | (DAYS == "2024-10-09"), 3, 1), "2021"
    )
    assert "2024-10-09" in found and not found.isin(DAYS[is_due]).any()


def test_a_meter_that_falls_once():
    steps = np.random.default_rng(0).gamma(2, 15, N)
    steps[1200] = -5
    X = hourly(x=steps.cumsum())
    reason = TimeSeriesDetector().fit(X).reasons(X)["reason"][1200]
    assert reason.endswith("though it normally only rises")


def test_a_closed_sunday_is_not_said_to_stay_low():
    X = pd.Series((100 + 5 * noise(n=700)) * (DAYS[:700].day_of_week != 6), DAYS[:700])
    reasons = TimeSeriesDetector().fit(X).reasons(X)["reason"]
    assert not reasons.str.contains("stays").any() and len(reasons) <= 4


def test_a_spike_after_an_outage_has_no_echo():
    x = DAILY + noise()
    x[801:1000], x[1000] = np.nan, 500
    assert alarms(hourly(x=x), 700) == [1000]


def shops(n_days):
    sizes = np.repeat(np.geomspace(10, 1000, 100), n_days)
    sales = sizes * (1 + noise(n=len(sizes)) / 20)
    at = np.tile(DAYS[:n_days], 100)
    return pd.DataFrame(
        {"at": at, "shop": np.repeat(np.arange(100), n_days), "n": sales}
    )


def test_short_series_lend_each_other_a_scale():
    X = shops(7)
    X.loc[X["at"] == "2020-01-05", "n"] = 0  # All are closed.
    X.loc[13, "n"] = 1e6
    detector = TimeSeriesDetector(by="shop").fit(X)
    assert detector.incidents(X).index.tolist() == [13]
    has_lenders = X["at"] > "2020-01-02"
    assert (detector._is_judged(X) == has_lenders).all()


def test_a_new_series_is_judged_by_older_ones_whatever_the_batches():
    X = shops(20).sort_values("at", kind="stable")
    X = X[(X["shop"] < 99) | (X["at"] > "2020-01-16")]
    X.loc[1999, "n"] *= 2
    detector = TimeSeriesDetector(by="shop")
    parts = [
        detector.partial_fit(X[k : k + 650]).outlier_scores_
        for k in range(0, 2000, 650)
    ]
    whole = TimeSeriesDetector(by="shop").fit(X).outlier_scores_
    assert whole[-1] > 1 and np.array_equal(np.hstack(parts), whole)


def test_a_key_is_the_same_as_text_and_as_a_number():
    X = pd.concat(
        [hourly(x=noise(n=300), m=m) for m in ("101", "A7")], ignore_index=True
    )
    new = pd.DataFrame({"at": [pd.Timestamp("2024-01-13 12:00")], "x": 9.0, "m": 101})
    assert TimeSeriesDetector(by="m").fit(X).predict(new) == -1


def test_stray_dates_are_flagged_and_not_learnt():
    X = hourly(x=DAILY + noise())
    spoilt = X.assign(at=X["at"].mask(HOURS == 500, pd.Timestamp("1970")))
    spoilt.loc[900, "at"] = pd.Timestamp("2042")
    detector = TimeSeriesDetector().fit(spoilt[:900]).partial_fit(spoilt[900:901])
    assert (
        "years from all other times" in detector.reasons(spoilt[900:901])["reason"][900]
    )
    clean = TimeSeriesDetector().fit(X.drop([500, 900])).outlier_scores_
    assert np.array_equal(detector.partial_fit(X[901:]).outlier_scores_, clean[899:])
    assert {500, 900} <= set(alarms(spoilt))


def late_alarms(x):
    """Return the flagged rows of the second half of some readings, five minutes apart."""
    times = pd.date_range("2023-05-01", periods=len(x), freq="5min")
    rows = np.flatnonzero(TimeSeriesDetector().fit_predict(pd.Series(x, times)) == -1)
    return rows[rows > len(x) / 2]


@pytest.mark.parametrize("length", [3, 180], ids=["job", "shift"])
def test_what_starts_a_little_early_or_late_is_on_time_but_not_hours_late(length):
    starts = 72 + np.random.default_rng(0).integers(-2, 3, (42, 1))
    starts[38] += 30
    is_on = (np.arange(288) >= starts) & (np.arange(288) < starts + length)
    days = late_alarms(50 * is_on.ravel() + noise(n=is_on.size)) // 288
    assert 38 in days and np.sum(days != 38) <= 2


def test_a_meter_may_be_reset_every_night_but_not_at_noon():
    meter = np.random.default_rng(0).poisson(5, (42, 288)).cumsum(axis=1)
    meter[38, 144:] -= meter[38, 144]
    rows = late_alarms(meter.ravel())
    assert 38 * 288 + 144 in rows and np.sum(rows // 288 < 38) <= 1


def office_traffic(step, n_weeks, seed):
    times = pd.date_range(
        "2024", pd.Timestamp("2024") + pd.Timedelta(weeks=n_weeks), freq=step
    )
    peak = np.exp(-(((times.hour + times.minute / 60 - 13) / 3.5) ** 2)).to_numpy()
    level = 20 + peak * np.where(times.day_of_week < 5, 100, 15)
    return pd.Series(level + np.sqrt(level) / 2 * noise(seed, len(times)), times)


@pytest.mark.parametrize("step", ["5min", "15min", "h"])
def test_weekends_and_daily_highs_are_usual_from_the_third_week_on(step):
    n_alarms = 0
    for seed in range(4):
        x = office_traffic(step, 6, seed)
        n_alarms += (
            TimeSeriesDetector().fit_predict(x)[x.index > "2024-01-18"] < 0
        ).sum()
    assert n_alarms <= 6


def test_stray_dropouts_do_not_pass_for_a_schedule():
    x = office_traffic("min", 4, 0)
    rows = np.random.default_rng(0).integers(100, len(x), len(x) // 100)
    x.iloc[rows] = -999
    scores = TimeSeriesDetector().fit(x).outlier_scores_
    assert np.mean(scores[rows] > 0.9) > 0.995
