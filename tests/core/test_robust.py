"""The robust scale, gross values and the Pareto tail."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from skoutlier._core.robust import (
    ParetoTail,
    Scale,
    range_without_gross,
    sorted_columns,
)


def test_scale_agrees_with_scipy_and_passes_over_unknown_values():
    X = np.random.default_rng(0).normal([3, -50], [2, 0.1], (2001, 2))
    dirty = np.vstack([X, np.full((300, 2), np.nan), np.full((300, 2), np.inf)])
    center, spread = Scale.of(dirty)
    assert_allclose(center, np.median(X, axis=0))
    assert_allclose(spread, stats.median_abs_deviation(X, scale="normal"), rtol=0.01)


def test_scale_of_tied_constant_and_empty_columns():
    X = np.zeros((100, 3))
    X[:5, 0], X[:, 1], X[:, 2] = [10, 20, 30, 40, 1e9], 7, np.nan
    scale = Scale.of(X)
    assert_allclose(scale.spread, [30 / stats.norm.ppf(0.75), 0, 0], rtol=1e-4)
    z_scores = scale.z_scores(np.array([[0, 7, 1], [np.nan, 7.1, 1]]))
    assert_allclose(z_scores.clip(-99, 99), [[0, 0, np.nan], [np.nan, 99, np.nan]])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([-9999, *range(50), 1e300], (0, 49)),
        ([*range(50), 200, 1000], (0, 1000)),
        ([0] * 90 + [1, 2, 3, 4, 1e6, np.nan], (0, 4)),
        ([0] * 90 + [1], (0, 1)),
        ([-1.7e308, 1.7e308], (-1.7e308, 1.7e308)),
        ([np.nan], (np.nan, np.nan)),
    ],
)
def test_gross_values_lie_beyond_wide_gaps(values, expected):
    columns = sorted_columns(np.array(values, float)[:, None])
    assert_allclose(np.ravel(range_without_gross(columns)), expected)


@pytest.mark.parametrize("shape", [0.05, 0.3, 0.7])
def test_tail_recovers_a_pareto_distribution(shape):
    law = stats.genpareto(shape)
    tail = ParetoTail.of(law.ppf(np.linspace(0, 0.99999, 100_000))[:, None])
    values = law.isf([[1e-2], [1e-4], [1e-6]])
    assert_allclose(tail.surprises(values), -law.logsf(values), rtol=0.01)
    assert_allclose(tail.surprises(tail.value_at(14)), 14)
    assert tail.surprises(np.array([np.nan])) == 0


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.floats(), min_size=1, max_size=30))
def test_any_floats_get_a_scale_and_a_range(values):
    X = np.array(values)[:, None]
    center, spread = Scale.of(X)
    low, high = range_without_gross(sorted_columns(X))
    assert 0 <= spread < np.inf
    assert low <= center <= high or not np.isfinite(X).any()
