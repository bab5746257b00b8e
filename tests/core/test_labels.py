import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from skoutlier._core.labels import read_labels, read_scores


@pytest.mark.parametrize(
    "y",
    [
        [1, -1, 1, -1],
        [0, 1, 0, 1],
        [0, 1, 0, 2],
        [0.0, 0.5, 0.0, 7.0],
        [False, True, False, True],
        np.array([0, 1, 0, 1], dtype=np.uint8),
        np.array([[0], [1], [0], [1]]),
        pd.Series([1, -1, 1, -1], index=[9, 3, 5, 0], dtype="category"),
        pd.DataFrame({"fraud": [0, 1, 0, 1]}),
        pl.Series([False, True, False, True]),
    ],
)
def test_every_coding_means_the_same(y):
    labels = read_labels(y, 4)
    assert_array_equal(labels.outlier, [False, True, False, True])
    assert_array_equal(labels.normal, [True, False, True, False])


@pytest.mark.parametrize(
    "y",
    [
        [1, -1, np.nan],
        [0, 1, None],
        pd.Series([0, 1, None], dtype="Int64"),
        pd.Series([False, True, None], dtype="boolean"),
        pl.Series([False, True, None]),
        np.ma.array([0, 1, 0], mask=[False, False, True]),
    ],
)
def test_a_gap_is_unknown(y):
    labels = read_labels(y, 3)
    assert_array_equal(labels.outlier, [False, True, False])
    assert_array_equal(labels.known, [True, True, False])


@pytest.mark.parametrize("y", [[1, 1], [0, 0], [False, False]])
def test_all_normal(y):
    assert read_labels(y, 2).normal.all()


@pytest.mark.parametrize("y", [[True, True], [True, None]])
def test_true_is_always_an_outlier(y):
    assert_array_equal(read_labels(y, 2).outlier, [label is True for label in y])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, np.nan, 1], "only ones and NaN.*with 0.*fold has no outliers"),
        (["normal", "attack", "normal"], "text, such as 'normal'.*Code outliers"),
        (pd.Series([None, "ok", "bad"]), "text, such as 'ok'"),
        (np.array([b"a", b"b", b"a"]), "text"),
        ([1j, 0, 1], "Complex.*Code outliers"),
        (np.array([None, 0, 1j]), "Complex"),
        ([-1, 0, 1], "mixes the labels.*Code outliers"),
        ([0, 1], "each of the 3 rows"),
        (None, "y is None"),
    ],
)
def test_unclear_labels_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        read_labels(y, 3)


@pytest.mark.parametrize("scores", [[], [1, 2, 3], [[1, 2]], [1, np.nan], [1, np.inf]])
def test_bad_scores_are_refused(scores):
    with pytest.raises(ValueError, match="score"):
        read_scores(scores, 2)
