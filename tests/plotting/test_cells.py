import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skoutlier import CellDBOutlier, KNNDetector
from skoutlier.plotting import CellGridDisplay

X = np.random.default_rng(0).normal(size=(5000, 3))
SHADES = {"white": 0, "pink": 1, "red": 2}


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def shades_at(display, points):
    edges = display.cells_.get_coordinates()
    x = np.searchsorted(edges[0, :, 0], points[:, 0]) - 1
    y = np.searchsorted(edges[:, 0, 1], points[:, 1]) - 1
    return display.cells_.get_array()[y, x].filled(-1)


def test_each_cell_has_its_colour_and_each_outlier_a_cross():
    rows = X[:, :2] * [1, 0.5]
    detector = CellDBOutlier(0.5).fit(rows)
    grid, display = detector.cells_, CellGridDisplay.from_estimator(detector, rows)
    drawn = shades_at(display, grid.corners + grid.side / 2)
    assert_array_equal(drawn, [SHADES[color] for color in grid.colors])
    assert display.cells_.get_array().count() == len(grid.colors)
    assert_array_equal(display.outliers_.get_offsets(), rows[detector.labels_ == -1])
    assert [text.get_text() for text in display.ax_.get_legend().get_texts()] == [
        f"red: {grid.n_red}",
        f"pink: {grid.n_pink}",
        f"white: {grid.n_white}",
        f"outliers: {len(detector.outlier_indices_)}",
    ]


def test_two_named_columns_behind_a_pipeline():
    frame = pd.DataFrame(X * 100, columns=[r"$\oops$", "b", "cost_$ in $^^"])
    model = make_pipeline(StandardScaler(), CellDBOutlier(1.5)).fit(frame)
    _, ax = plt.subplots()
    display = CellGridDisplay.from_estimator(
        model, frame, features=[2, r"$\oops$"], ax=ax
    )
    display.figure_.canvas.draw()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("cost_$ in $^^", r"$\oops$")
    outliers = model[0].transform(frame)[model[1].labels_ == -1]
    assert_allclose(display.outliers_.get_offsets(), outliers[:, [2, 0]])
    grid = model[1].cells_
    red = grid.corners[grid.colors == "red"][:, [2, 0]] + grid.side / 2
    assert len(red) and (shades_at(display, red) == 2).all()


@pytest.mark.parametrize(
    ("rows", "radius"),
    [(np.vstack([X[:, :2], [1e9, -1e9]]), 0.5), (np.ones((50, 2)), "auto")],
)
def test_any_extent_takes_few_squares(rows, radius):
    display = CellGridDisplay.from_estimator(CellDBOutlier(radius).fit(rows), rows)
    display.figure_.canvas.draw()
    assert max(display.cells_.get_array().shape) <= 301
    assert display.cells_.get_array().max() == 2


def test_what_cannot_be_drawn():
    with pytest.raises(TypeError, match="not KNNDetector"):
        CellGridDisplay.from_estimator(KNNDetector().fit(X), X)
    with pytest.raises(NotFittedError):
        CellGridDisplay.from_estimator(CellDBOutlier(), X)
    with pytest.raises(ValueError, match="two columns"):
        CellGridDisplay.from_estimator(CellDBOutlier().fit(X[:, :1]), X[:, :1])
    with pytest.raises(ValueError, match="no column 'z'"):
        CellGridDisplay.from_estimator(CellDBOutlier().fit(X), X, features=[0, "z"])
