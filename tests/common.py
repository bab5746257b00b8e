"""Data and detectors that several test files use."""

import numpy as np
import pytest
from hypothesis import assume
from hypothesis import strategies as st
from sklearn.utils import get_tags

import skoutlier

NOT_DETECTORS = "Audit", "OutlierRemover", "audit", "load", "save"
DETECTORS = [name for name in skoutlier.__all__ if name not in NOT_DETECTORS]
#: Their scores depend on which rows a seed happens to draw.
RANDOMISED = {
    "IsolationForest",
    "AutoDetector",
    "FeedbackDetector",
    "StreamingDetector",
}


def make(name, **params):
    """Return a detector with its defaults, seeded if it draws random numbers."""
    detector = getattr(skoutlier, name)(**params)
    if "random_state" in detector.get_params(deep=False):
        detector.set_params(random_state=0)
    return detector


def for_new_rows(name, **params):
    """Like ``make``, but with LOF's switch set so that ``predict`` exists."""
    return make(name, **params, **({"novelty": True} if is_lof(name) else {}))


def is_lof(name):
    return issubclass(getattr(skoutlier, name), skoutlier.LocalOutlierFactor)


def takes(name, parameter):
    return parameter in make(name).get_params(deep=False)


def accepts(name):
    return get_tags(make(name)).input_tags


def each_detector(where=lambda name: True):
    """Run a test for every public detector, so that a new one joins by its export."""
    return pytest.mark.parametrize("name", [n for n in DETECTORS if where(n)])


def each_unordered(where=lambda name: True):
    """The same, for a test that assumes that the order of the rows means nothing.

    In a time series the first rows have nothing to be judged by, and a run of equal
    rows is a stuck sensor. ``series/test_detector.py`` has the counterparts.
    """
    return each_detector(lambda name: name != "TimeSeriesDetector" and where(name))


def cloud(n_columns=3, n_rows=1000, seed=0):
    return np.random.default_rng(seed).standard_normal((n_rows, n_columns))


def planted(n_columns=3):
    """Five rows at 10 from the centre, each in its own direction, off every axis."""
    angles = 0.45 + np.arange(5) * 2 * np.pi / 5
    rows = np.cos(
        angles[:, None] * (1 + np.arange(n_columns) // 2)
        - np.arange(n_columns) % 2 * np.pi / 2
    )
    return 10 * rows / np.linalg.norm(rows, axis=1, keepdims=True)


def cloud_and_planted(n_columns=3, n_rows=1000):
    """The planted rows come first."""
    return np.vstack([planted(n_columns), cloud(n_columns, n_rows)])


def price_list(n_rows, seed=0):
    """Rows that recur, with decimals that float32 cannot hold."""
    rng = np.random.default_rng(seed)
    levels = [4.99, 9.99, 14.99, 19.99, 49.9], [0.05, 0.1, 0.15], [2019, 2020, 2021]
    return np.column_stack([rng.choice(values, n_rows) for values in levels])


@st.composite
def small_integers(draw, min_distinct=1):
    """Tables full of ties and copies, in units that make the ties inexact."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    shape = draw(st.integers(8, 40)), draw(st.integers(1, 4))
    rows = rng.integers(draw(st.integers(2, 9)), size=shape) * draw(
        st.sampled_from([1, 0.1])
    )
    assume(len(np.unique(rows, axis=0)) >= min_distinct)
    return rows.astype(float)


def embeddings(n_rows, n_columns, rank=8, seed=0):
    """Wide rows that lie near a space of few dimensions."""
    rng = np.random.default_rng(seed)
    basis = np.random.default_rng(0).normal(size=(rank, n_columns))
    return rng.normal(size=(n_rows, rank)) @ basis + 0.05 * rng.normal(
        size=(n_rows, n_columns)
    )
