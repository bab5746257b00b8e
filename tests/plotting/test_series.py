"""The display of a time series."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from skoutlier import TimeSeriesDetector
from skoutlier.plotting import TimeSeriesDisplay


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    times = pd.date_range("2024", periods=400, freq="h", tz="Asia/Tokyo")
    X = pd.DataFrame(rng.uniform(size=(800, 2)), columns=["flow", "$x^{$"])
    X = X.assign(at=times.repeat(2), machine=["a", "$b^{$"] * 400)
    X.loc[[501, 601, 701], "$x^{$"] = 30
    yield TimeSeriesDetector("at", "machine").fit(X), X
    plt.close("all")


def test_the_series_and_column_with_most_alarms_are_drawn(fitted):
    display = TimeSeriesDisplay.from_estimator(*fitted)
    display.figure_.canvas.draw()
    assert (display.ax_.get_title(), display.ax_.get_ylabel()) == ("$b^{$", "$x^{$")
    assert display.alarms_.get_offsets()[:, 1].tolist() == [30, 30, 30]
    assert display.line_.get_xdata()[0] == np.datetime64("2024-01-01")


def test_a_series_and_a_column_can_be_chosen(fitted):
    display = TimeSeriesDisplay.from_estimator(*fitted, column="flow", series="a")
    assert display.line_.get_ydata().tolist() == fitted[1]["flow"][::2].tolist()
    with pytest.raises(ValueError, match="series='c' is not among"):
        TimeSeriesDisplay.from_estimator(*fitted, series="c")


def test_a_long_series_is_thinned_and_keeps_its_extremes():
    X = np.random.default_rng(0).normal(size=(30_001, 1))
    display = TimeSeriesDisplay.from_estimator(TimeSeriesDetector().fit(X), X)
    drawn = display.line_.get_ydata()
    assert len(drawn) <= 8000 and (drawn.min(), drawn.max()) == (X.min(), X.max())
    plt.close(display.figure_)


def test_incidents_are_shaded():
    x = np.random.default_rng(0).normal(size=600)
    x[300:320] += 15
    x[500:510] = np.nan
    display = TimeSeriesDisplay.from_estimator(
        TimeSeriesDetector().fit(x[:, None]), x[:, None]
    )
    spans = display.incidents.query("outlier_score > 2")[["start", "end"]]
    assert sorted(spans.to_numpy().tolist()) == [[300, 319], [500, 509]]
    assert len(display.spans_) == len(display.incidents)
