import datetime
import decimal
import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skoutlier import (
    AutoDetector,
    FPReducer,
    IsolationForest,
    KNNDetector,
    LocalOutlierFactor,
)
from skoutlier.plotting import (
    AlarmRatesDisplay,
    ExplanationDisplay,
    OutlierScatterDisplay,
    ScoreDistributionDisplay,
)
from tests.common import cloud, cloud_and_planted, each_detector, for_new_rows, make

X = cloud_and_planted(3, 200)
Y = np.arange(len(X)) < 5
# As a formula, each of the first two would fail to draw.
NAMES = [r"$\oops$", "cost_$ in $^^", "_hidden"]

each_row_display = pytest.mark.parametrize(
    "display", [OutlierScatterDisplay, ScoreDistributionDisplay, ExplanationDisplay]
)


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def rendered(display):
    """Draw the figure, and return it as SVG with its text as text."""
    file = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(file, format="svg")
    return file.getvalue()


def legend_of(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


@each_detector()
def test_every_detector_is_drawn_with_its_own_labels(name):
    detector = make(name).fit(X)
    flagged = detector.labels_ == -1
    _, axes = plt.subplots(3)
    scatter = OutlierScatterDisplay.from_estimator(
        detector, X, features=(2, 0), ax=axes[0]
    )
    assert_array_equal(
        np.unique(scatter.flagged_.get_offsets(), axis=0),
        np.unique(X[flagged][:, [2, 0]], axis=0),
    )
    histogram = ScoreDistributionDisplay.from_estimator(detector, ax=axes[1])
    counts = [bars.get_data().values.sum() for bars in histogram.histograms_]
    assert counts == [(~flagged).sum(), flagged.sum()]
    why = ExplanationDisplay.from_estimator(detector, X, ax=axes[2])
    worst = detector.outlier_scores_.argmax()
    assert_allclose(why.bars_.datavalues, np.sort(detector.explain(X)[worst])[::-1])
    assert why.ax_ is axes[2] and why.figure_ is scatter.figure_
    assert why.ax_.get_title().startswith(f"Row {worst} is flagged")


def test_circles_grow_with_the_score_and_survive_a_huge_one():
    scores = np.array([0, 1, 2, 2.5, 4, 1e12])
    display = OutlierScatterDisplay.from_scores(cloud(2, 6), scores, cut=2)
    sizes = [*display.flagged_.get_sizes(), *display.passed_.get_sizes()]
    assert (np.diff(sizes) < 0).all()
    assert min(sizes) >= 9 and max(sizes) <= 36**2


def test_the_projection_is_that_of_standardised_columns():
    rows = X * [1, 1000, 0.01] + 1e6
    display = OutlierScatterDisplay.from_scores(rows, np.zeros(len(X)), cut=1)
    expected = make_pipeline(StandardScaler(), PCA(2)).fit_transform(rows)
    assert_allclose(abs(display.points), abs(expected), atol=1e-5)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_names_are_drawn_as_they_are(frame):
    table = frame(dict(zip(NAMES, X.T, strict=True)))
    detector = KNNDetector().fit(table)
    scatter = OutlierScatterDisplay.from_estimator(detector, table, features=NAMES[:2])
    assert all(name in rendered(scatter) for name in NAMES[:2])
    why = ExplanationDisplay.from_estimator(detector, table)
    assert all(name in rendered(why) for name in NAMES)
    rates = AlarmRatesDisplay.from_predictions(
        Y, [Y], param_name=NAMES[0], param_range=[NAMES[1]], name=NAMES[2]
    )
    assert all(name in rendered(rates) for name in NAMES)


@each_row_display
@pytest.mark.parametrize(
    "rows",
    [
        X.tolist(),
        dict(zip("abc", X.T, strict=True)),
        pd.DataFrame(X, columns=list("abc")).to_dict("records"),
        X[:, :1],
        X.astype(np.float32),
        (10 * X).astype(np.int16),
        sparse.coo_matrix(X),
        np.where(cloud(3, len(X), seed=1) > 1.5, np.nan, X),
        np.ma.masked_greater(X, 2),
        np.ones((30, 4)),
        pd.DataFrame(X)
        .astype("Float64")
        .mask(X > 2)
        .assign(flag=Y)
        .rename(columns=str),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_tables_of_any_kind(display, rows):
    drawn = display.from_estimator(IsolationForest(random_state=0).fit(rows), rows)
    assert np.isfinite([drawn.ax_.get_xlim(), drawn.ax_.get_ylim()]).all()
    assert "nan" not in rendered(drawn).replace("dominant", "")


def test_text_columns_are_left_out_of_the_plane():
    frame = pd.DataFrame(
        {"id": "a", "u": X[:, 0], "day": pd.Timestamp(0), "v": X[:, 1]}
    )
    for features in None, (1, "v"):
        display = OutlierScatterDisplay.from_scores(
            frame, X[:, 2], cut=2, features=features
        )
        assert_array_equal(display.points, X[:, :2])
    with pytest.raises(ValueError, match="no numeric column 'day'"):
        OutlierScatterDisplay.from_scores(frame, X[:, 2], cut=2, features=("u", "day"))


@pytest.mark.parametrize("n_columns", [1, 2, 3])
@pytest.mark.parametrize("wild", [np.inf, -np.inf, 1e300, -np.finfo(float).max])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_wild_value_is_drawn_farthest_out(n_columns, wild):
    rows = cloud(n_columns, 200)
    rows[7, 0], rows[8, -1] = wild, np.nan
    detector = AutoDetector(random_state=0).fit(rows)
    scatter = OutlierScatterDisplay.from_estimator(detector, rows)
    assert np.isfinite(scatter.points).all() and "flagged" in rendered(scatter)
    assert 7 in abs(scatter.points - np.median(scatter.points, axis=0)).argmax(axis=0)
    assert "Row 7 is flagged" in rendered(
        ExplanationDisplay.from_estimator(detector, rows)
    )
    assert rows[7, 0] == wild and np.isnan(rows[8, -1])


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("table", [np.array, sparse.csr_array])
def test_the_projection_is_the_same_in_any_unit(table, unit):
    usual, other = (
        OutlierScatterDisplay.from_scores(table(rows), X[:, 0], cut=1).points
        for rows in (X, X * unit)
    )
    assert_allclose(other, usual, atol=1e-6)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.astype(str),
        lambda frame: frame.to_numpy().astype(str),
        lambda frame: frame.to_numpy().astype(bytes),
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: pl.DataFrame(frame.astype(str).to_dict("list")),
        lambda frame: frame.assign(x1=frame["x1"].map(decimal.Decimal)),
        lambda frame: frame.assign(row=range(len(frame)), at=datetime.time(9)),
    ],
    ids=["text", "strings", "bytes", "lists", "polars", "decimal", "id and time"],
)
def test_numbers_are_drawn_whatever_their_dtype(convert):
    table = convert(pd.DataFrame({"x0": X[:, 0], "x1": X[:, 1], "x2": "label"}))
    detector = AutoDetector(random_state=0).fit(table)
    scatter = OutlierScatterDisplay.from_estimator(detector, table)
    assert_array_equal(scatter.points, X[:, :2])
    assert scatter.axis_names == ["x0", "x1"]
    why = ExplanationDisplay.from_estimator(detector, table)
    assert why.medians[:3] == [*np.median(X[:, :2], axis=0), None]


def test_a_raw_table_is_explained_with_its_own_values():
    kinds = [NAMES[0], *["a", "b", None] * 68]
    frame = pd.DataFrame({"kind": kinds, "size": cloud(1, 205)[:, 0]})
    frame["day"] = pd.date_range("2020", periods=205)
    detector = AutoDetector(random_state=0).fit(frame)
    why = ExplanationDisplay.from_estimator(detector, frame, row=0)
    assert why.ax_.texts[0].get_text() == NAMES[0]
    assert "2020-01-01" in rendered(why)
    assert "size" in rendered(OutlierScatterDisplay.from_estimator(detector, frame))


def test_a_million_rows_make_a_small_figure():
    rows = cloud(3, 1_000_000)
    scores = np.linalg.norm(rows, axis=1)
    scatter = OutlierScatterDisplay.from_scores(rows, scores, cut=3)
    assert scatter.rows_.get_array().sum() == len(rows)
    assert f"({(scores > 3).sum():,}, top 300 circled)" in legend_of(scatter)[0]
    assert len(rendered(scatter)) < 500_000
    assert len(rendered(ScoreDistributionDisplay.from_scores(scores, cut=3))) < 100_000


def test_twenty_thousand_columns_get_ten_bars():
    rows = cloud(20_000, 30)
    rows[4, 12_345] = 500
    detector = KNNDetector(5).fit(rows)
    why = ExplanationDisplay.from_estimator(detector, rows)
    assert len(why.bars_) == 10
    assert why.ax_.get_yticklabels()[0].get_text() == "x12345"
    assert "other 19,990 columns" in why.ax_.get_xlabel()
    assert OutlierScatterDisplay.from_estimator(detector, rows).points.shape == (30, 2)


@pytest.mark.parametrize(
    ("scores", "cut", "scale"),
    [
        ([1, 1.2, 1.5, 1.5, 1.51], 1.5, "linear"),
        ([0, 0, 1, 1.5, 1e10], 1.5, "log"),
        ([-40, -3, 7], -3, "linear"),
        ([1, 1], 1, "linear"),
        ([0, 0], 0, "linear"),
        ([2, 3], 1, "linear"),
    ],
)
def test_no_bar_straddles_the_cut(scores, cut, scale):
    display = ScoreDistributionDisplay.from_scores(scores, cut=cut)
    (passed, edges, _), (flagged, _, _) = (h.get_data() for h in display.histograms_)
    assert passed[edges[1:] <= cut].sum() == sum(score <= cut for score in scores)
    assert flagged[edges[:-1] >= cut].sum() == sum(score > cut for score in scores)
    assert display.ax_.get_xscale() == scale


def test_true_labels_split_the_histogram():
    y = np.where(np.arange(len(X)) < 105, Y, np.nan)
    display = ScoreDistributionDisplay.from_estimator(LocalOutlierFactor().fit(X), y=y)
    assert legend_of(display) == [
        "normal (100)",
        "outliers (5)",
        "unknown (100)",
        "threshold 1.5",
    ]


@pytest.mark.parametrize("wrap", [lambda model: model, FPReducer])
def test_a_pipeline_is_explained_in_the_users_units_or_its_own_columns(wrap):
    frame = pd.DataFrame(cloud(3, 101), columns=list("abc")).add_prefix("r", axis=0)
    frame["b"] = np.append(np.arange(100), 12_345)
    scaled = wrap(make_pipeline(StandardScaler(), LocalOutlierFactor())).fit(frame)
    why = ExplanationDisplay.from_estimator(scaled, frame, row=-1)
    assert why.ax_.get_title().startswith("Row r100 is flagged")
    assert why.ax_.get_yticklabels()[0].get_text() == "b"
    assert why.ax_.texts[0].get_text() == "12,345 (median 50)"
    for n_components in 2, 3:
        projected = wrap(make_pipeline(PCA(n_components), KNNDetector())).fit(frame)
        why = ExplanationDisplay.from_estimator(projected, frame)
        assert why.ax_.get_yticklabels()[0].get_text() == "pca0"


@pytest.mark.parametrize(
    ("estimator", "name", "values"),
    [
        (LocalOutlierFactor(), "n_neighbors", [2, 5, 30]),
        (LocalOutlierFactor(threshold=1.2), "n_neighbors", [30, 2]),
        (KNNDetector(), "threshold", [1.0, 2.0, 50.0]),
        (neighbors.LocalOutlierFactor(), "n_neighbors", [2, 30]),
        (
            make_pipeline(PCA(2), KNNDetector()),
            "knndetector__contamination",
            [0.01, 0.2],
        ),
    ],
)
def test_rates_are_those_of_separate_fits(estimator, name, values):
    display = AlarmRatesDisplay.from_estimator(
        estimator, X, np.where(Y, -1, 1), param_name=name, param_range=values
    )
    flagged = [estimator.set_params(**{name: v}).fit_predict(X) == -1 for v in values]
    assert_allclose(display.line_.get_xdata(), [f[~Y].mean() for f in flagged])
    assert_allclose(display.line_.get_ydata(), [f[Y].mean() for f in flagged])


def test_curves_on_the_same_axes_differ_and_their_labels_do_not_overlap():
    options = {"param_name": "threshold", "param_range": np.linspace(1, 3, 200)}
    first = AlarmRatesDisplay.from_estimator(LocalOutlierFactor(), X, Y, **options)
    second = AlarmRatesDisplay.from_estimator(
        KNNDetector(), X, Y, ax=first.ax_, **options
    )
    assert first.line_.get_color() != second.line_.get_color()
    assert first.line_.get_marker() != second.line_.get_marker()
    assert len(legend_of(second)) == 2
    second.figure_.canvas.draw()
    boxes = [text.get_window_extent() for text in first.ax_.texts if text.get_visible()]
    assert len(boxes) > 3
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@each_detector()
def test_scikit_learns_boundary_display_serves(name):
    detector = for_new_rows(name).fit(X[:, :2])
    display = DecisionBoundaryDisplay.from_estimator(
        detector, X[:, :2], grid_resolution=9
    )
    assert display.response.min() < 0 < display.response[4, 4]


@each_row_display
def test_an_unfitted_detector_is_refused(display):
    with pytest.raises(NotFittedError):
        display.from_estimator(KNNDetector(), X)


def test_bad_input_is_named_and_opens_no_figure():
    ours, theirs = KNNDetector().fit(X), neighbors.LocalOutlierFactor().fit(X)
    with pytest.raises(ValueError, match="row == 205"):
        ExplanationDisplay.from_estimator(ours, X, row=205)
    with pytest.raises(ValueError, match="no explain"):
        ExplanationDisplay.from_estimator(theirs, X)
    with pytest.raises(ValueError, match="give X"):
        ScoreDistributionDisplay.from_estimator(theirs)
    with pytest.raises(ValueError, match="two columns"):
        OutlierScatterDisplay.from_estimator(ours, X, features=[0])
    with pytest.raises(ValueError, match="no column 7"):
        OutlierScatterDisplay.from_estimator(ours, X, features=[0, 7])
    with pytest.raises(ValueError, match="one score for each row"):
        OutlierScatterDisplay.from_scores(X, [1, 2], cut=1)
    with pytest.raises(ValueError, match="cut must be finite"):
        ScoreDistributionDisplay.from_scores([1, 2], cut=np.inf)
    with pytest.raises(ValueError, match="both outliers and normal rows"):
        AlarmRatesDisplay.from_estimator(
            ours, X, 0 * Y, param_name="p", param_range=[1]
        )
    assert not plt.get_fignums()
