"""Incidents: their spans and kinds, many columns, shapes, and gaps."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from benchmarks._incidents import Labelled, measure
from skoutlier import TimeSeriesDetector, load, save
from skoutlier._series import neighbors
from tests.series.test_detector import DAILY, HOURS, N, alarms, hourly, noise


def incidents(X, start=600, **params):
    found = TimeSeriesDetector(**params).fit(X).incidents(X)
    return found[found.index >= start]


def sensors(n_columns, n_rows=N, seed=0):
    """Columns that follow one of three common loads."""
    rng = np.random.default_rng(seed)
    loads = rng.normal(size=(n_rows, 3))[:, np.arange(n_columns) % 3]
    values = loads + rng.normal(0, 0.3, loads.shape)
    return hourly(**{f"s{j}": x for j, x in enumerate(values.T)})


def pulse(n_rows=6000):
    """Beats that come every 38 to 52 rows, so that no season forecasts them."""
    lengths = np.random.default_rng(0).integers(38, 53, n_rows // 38)
    beats = np.concatenate([np.arange(n) for n in lengths])[:n_rows]
    x = 10 * np.exp(-((beats - 10.0) ** 2) / 18) + 4 * np.exp(
        -((beats - 25.0) ** 2) / 32
    )
    return x + noise(n=n_rows) / 20, beats


@pytest.mark.parametrize(
    ("rows", "change", "kind"),
    [
        (slice(1000, 1001), lambda x: x + 15, "spike"),
        (slice(1000, 1030), lambda x: x + 15, "shift"),
        (slice(1000, 1072), lambda x: x[0], "stuck"),
        (slice(1000, 1006), lambda x: np.nan, "gap"),
    ],
)
def test_an_incident_has_its_span_and_kind(rows, change, kind):
    x = DAILY + noise()
    x[rows] = change(x[rows])
    X = hourly(x=x)
    (found,) = incidents(X, 900).itertuples()
    assert (found.kind, found.columns, found.is_open) == (kind, ("x",), False)
    assert (found.start, found.end) == (X["at"][rows.start], X["at"][rows.stop - 1])


def test_no_incidents_give_the_same_columns():
    X = hourly(x=DAILY[:5], machine="a")
    names = "start", "end", "is_open", "columns", "kind", "outlier_score", "reason"
    assert list(incidents(X, by="machine")) == ["machine", *names]


def test_an_incident_stays_open_across_batches():
    X = hourly(x=DAILY + noise() + 15 * ((HOURS >= 1000) & (HOURS < 1040)))
    detector = TimeSeriesDetector().fit(X[:1010])
    for batch, is_open in (X[1010:1020], True), (X[1020:1100], False):
        (found,) = detector.partial_fit(batch).incidents(batch).itertuples()
        assert (found.start, found.is_open) == (X["at"][1000], is_open)
        assert (detector.labels_ == 1).all()


def test_scores_order_the_rows_of_an_incident():
    x = DAILY + noise()
    x[1000:1020] += np.linspace(8, 20, 20)
    scores = TimeSeriesDetector().fit(hourly(x=x)).outlier_scores_
    assert scores[1000] > 1 > scores[1019] > scores[1005] > scores[700:1000].max()


def test_a_fault_in_several_sensors_is_one_incident():
    X = sensors(30)
    for delay, name in enumerate(["s3", "s4", "s20"]):
        X.loc[1000 + 2 * delay : 1030, name] += 12
    (found,) = incidents(X, 900).itertuples()
    assert found.Index == 1000 and set(found.columns) == {"s3", "s4", "s20"}


@pytest.mark.parametrize("n_columns", [3, 30, 150])
@pytest.mark.parametrize("tails", [np.inf, 4])
def test_false_alarms_do_not_grow_with_the_columns(n_columns, tails):
    rng, shape = np.random.default_rng(0), (3000, n_columns)
    X = rng.normal(size=shape) if np.isinf(tails) else rng.standard_t(tails, shape)
    X[2500, 1] = 12 if np.isinf(tails) else 100
    found = alarms(X, 500)
    assert 2500 in found and len(found) <= (2 if np.isinf(tails) else 10)


def test_an_unusual_shape_is_found():
    x, beats = pulse()
    first = 5000 + np.argmax(beats[5000:] == 0)
    x[first : first + 36] = x[first : first + 36][::-1]  # The same values, backwards.
    found, *others = incidents(x[:, None], 2000).itertuples()
    assert len(others) <= 1 and first <= found.Index < first + 36
    assert found.kind == "shape" and "shape unlike any earlier" in found.reason


def test_a_spike_in_a_clean_wave_is_flagged_at_its_row():
    x = 10 * np.sin(HOURS / 6) + noise() / 4 + 4 * (HOURS == 1201)
    assert alarms(x[:, None], 900) == [1201]


def test_distances_are_those_of_their_definitions():
    values = sensors(5, 400).iloc[:, 1:].to_numpy().T.copy()
    old, new, is_usual = values[:, :300], values[:, 300:], np.ones(300, bool)
    old_z, new_z = (
        (part.T - old.mean(axis=1)) / old.std(axis=1) for part in (old, new)
    )
    precision = np.linalg.inv(np.cov(old_z.T) + 0.1 * np.eye(5))
    expected = np.sort(cdist(new_z, old_z, "mahalanobis", VI=precision))[:, 4]
    rows = neighbors.learn_rows(old, np.arange(5), is_usual)
    assert_allclose(neighbors.row_distances(rows, new), expected)

    windows = np.lib.stride_tricks.sliding_window_view(values[0], 16)
    windows = windows - windows.mean(axis=1, keepdims=True)
    shapes = neighbors.learn_shapes(old[0], 0, 1, is_usual)
    found = neighbors.shape_distances(shapes, values[0], np.arange(300, 400), 1)
    assert_allclose(found, cdist(windows[285:], windows[1:285]).min(axis=1))


@settings(max_examples=5)
@given(st.lists(st.integers(1, N - 1), min_size=1, max_size=5))
def test_neighbours_and_special_days_do_not_depend_on_the_batches(cuts):
    days = pd.date_range("2020", periods=N)
    X = sensors(4).assign(at=days, beat=pulse(N)[0], holiday=(noise(5) > 2) * 1)
    X["s0"] += 20 * (days.day == 1) - 20 * X["holiday"]
    X.loc[::19, "s1"] = np.nan
    detector, bounds = TimeSeriesDetector(), sorted({0, *cuts, N})
    scores = [
        detector.partial_fit(X[start:stop]).outlier_scores_
        for start, stop in zip(bounds, bounds[1:], strict=False)
    ]
    assert_array_equal(np.hstack(scores), TimeSeriesDetector().fit(X).outlier_scores_)


def test_a_saved_detector_keeps_its_neighbours_and_open_incidents(tmp_path):
    X = sensors(4).assign(beat=pulse(N)[0])
    X.loc[990:1020, "s1"] += 12
    detector = TimeSeriesDetector().fit(X[:900]).partial_fit(X[900:1000])
    save(detector, tmp_path / "model")
    loaded, new = load(tmp_path / "model"), X[1000:]
    assert_array_equal(loaded.score_samples(new), detector.score_samples(new))
    pd.testing.assert_frame_equal(loaded.incidents(new), detector.incidents(new))


@pytest.mark.parametrize("blank", [False, True], ids=["absent", "blank"])
def test_a_gap_is_an_incident_though_no_row_is_flagged(blank):
    X, rows = hourly(x=DAILY + noise(), y=noise(1)), np.arange(1000, 1006)
    X.loc[rows, ["x", "y"]] = np.nan
    X = X if blank else X.drop(rows)
    found = incidents(X).query("kind == 'gap'")
    assert found["reason"].item() == (
        "x and y have no values for 6 hours, starting at 16:00 on Sunday 2024-02-11"
    )
    assert (TimeSeriesDetector().fit_predict(X)[990:1030] == 1).all()


def test_nights_and_weekends_are_no_gaps():
    times = pd.date_range("2024-01-01", periods=12_000, freq="5min")
    X = pd.DataFrame({"at": times, "x": noise(n=12_000)})
    X = X[(times.hour > 7) & (times.hour < 20) & (times.day_of_week < 5)]
    X = X[~X["at"].between("2024-01-24 10:00", "2024-01-24 12:00")]
    found = incidents(X, 0).query("kind == 'gap'")
    assert found["start"].tolist() == [pd.Timestamp("2024-01-24 10:00")]


@pytest.mark.parametrize("first", ["2024-06-03", "2024-06-04", "2024-06-07"])
def test_three_working_days_are_a_gap_and_a_long_weekend_is_none(first):
    days = pd.bdate_range("2024-01-01", periods=300)
    easter = pd.to_datetime(["2024-03-29", "2024-04-01"])
    days = days.difference(easter).difference(pd.bdate_range(first, periods=3))
    X = pd.DataFrame({"at": days, "x": noise(n=len(days))})
    (gap,) = incidents(X, 0).query("kind == 'gap'").itertuples()
    assert gap.start <= pd.Timestamp(first) < gap.end


def test_blank_rows_at_irregular_times_are_a_gap():
    seconds = np.random.default_rng(0).exponential(600, 3000).cumsum().round()
    X = pd.DataFrame({"at": pd.to_datetime(1.7e9 + seconds, unit="s")})
    X["x"] = noise(n=3000)
    assert incidents(X, 0).query("kind == 'gap'").empty
    X.loc[2000:2007, "x"] = np.nan
    (gap,) = incidents(X, 0).query("kind == 'gap'").itertuples()
    assert X["at"][1999] < gap.start < gap.end < X["at"][2008]


def test_a_series_that_stops_has_an_open_gap():
    X = pd.concat([hourly(x=noise(m, 300), m=m) for m in range(3)], ignore_index=True)
    X = X[(X["m"] > 0) | (X["at"] < X["at"][200])]
    old, new = (X[(X["at"] >= "2024-01-11") == is_new] for is_new in (False, True))
    detector = TimeSeriesDetector(by="m").fit(old)
    for rows in old, new:
        (found,) = detector.incidents(rows).query("kind == 'gap'").itertuples()
        assert (found.m, found.start, found.is_open) == (0, X["at"][300 + 200], True)


def test_the_benchmark_counts_incidents_and_false_alarms():
    labels, flagged = np.zeros((2, 1000), bool)
    labels[[5, 200, 208, 500]] = True
    flagged[[20, 215, *range(700, 800, 10), 900]] = True
    found = measure(Labelled("wsd", "", None, labels, 100), labels * 1.0, flagged)
    assert [found[key] for key in ("incidents", "found", "false")] == [2, 1, 3]
    assert found["precision"] == 1


def test_a_setting_that_has_only_stepped_up_hides_no_later_fault():
    x = np.minimum(HOURS, 20.0) + (HOURS > 40) + (HOURS > 300)
    x[1000] = 40
    assert 1000 in alarms(hourly(x=x))


def test_a_fault_that_grows_for_a_few_rows_is_flagged_once():
    x = DAILY + noise()
    x[1000:1003] += [15, 150, 1500]
    assert alarms(hourly(x=x), 600) == [1000]


def test_a_stuck_column_is_found_among_wild_ones():
    X = sensors(12)
    X[["s0", "s1", "s2"]] = np.random.default_rng(0).standard_cauchy((N, 3))
    X.loc[1000:1100, "s7"] = X.loc[1000, "s7"]
    found = incidents(X)
    assert any(
        "s7" in names for names in found.loc[found["kind"] == "stuck", "columns"]
    )


@pytest.mark.parametrize("n_columns", [5, 38])
def test_a_faulty_sensor_hides_neither_its_own_faults_nor_the_others(n_columns):
    columns = {f"x{j}": DAILY + noise(j) for j in range(n_columns)}
    rows = np.arange(260, 1300, 60) + np.random.default_rng(0).integers(25, size=18)
    columns["x0"][rows] += 25
    columns["x1"][1400] += 12
    assert {*rows, 1400} <= set(alarms(hourly(**columns)))
