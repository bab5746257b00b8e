"""AutoDetector's own base detectors against their definitions, and its own sentences."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import rankdata

from skoutlier import AutoDetector, ConditionalDetector
from skoutlier._detectors.auto.coordinates import Coordinates
from skoutlier._detectors.auto.groups import Distance, Floors
from skoutlier._detectors.auto.marginals import ColumnDensity


def coordinates(sample, X):
    scale = Coordinates(sample)
    return scale.transform(scale.z_scores(X))


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    spiked = rng.lognormal(size=1001) * (rng.random(1001) < 0.4)
    return np.c_[rng.normal(50, 5, 1001), rng.poisson(3, 1001), spiked]


def test_coordinates_are_ranks_and_robust_z_scores(X):
    deviations = X - np.median(X, axis=0)
    scales = np.nanmedian(np.where(deviations == 0, np.nan, abs(deviations)), axis=0)
    ranks = (rankdata(X, axis=0) / len(X) - 0.5) * np.sqrt(12)
    expected = (ranks + np.arcsinh(deviations / (1.48 * scales))) / 2
    assert_allclose(coordinates(X, X), expected, atol=0.02)


@given(st.integers(0, 1000), st.integers(2, 400), st.integers(0, 3))
def test_coordinates_keep_the_order_of_values(seed, n_rows, digits):
    rng = np.random.default_rng(seed)
    sample = rng.standard_t(2, (n_rows, 1)).round(digits)
    values = np.sort(np.r_[sample, 5 * rng.normal(size=(100, 1))], axis=0)
    assert (np.diff(coordinates(sample, values), axis=0) >= 0).all()


def test_the_column_density_is_a_leave_one_out_mixture_of_cauchy_kernels(X):
    rows = np.round(coordinates(X, X) * 2048 / 12) * 12 / 2048  # On the grid.
    squares = (rows[:, None] - rows) ** 2
    kernels = sum(width / (width**2 + squares) for width in np.geomspace(0.002, 2, 7))
    kernels[np.diag_indices(len(X))] = 0
    surprises = -np.log(kernels.sum(axis=1))
    others = [np.delete(surprises, i, axis=0) for i in range(len(X))]
    expected = (surprises - np.mean(others, axis=1)) / (np.std(others, axis=1) + 0.1)
    found = ColumnDensity(rows)(rows, np.ones(len(X), bool))
    assert_allclose(found, np.maximum(expected, 0), rtol=2e-3, atol=1e-4)


def orders(n_rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.lognormal(5, 1, (n_rows, 2)).round(), columns=["a", "b"])
    table["c"] = (table["a"] + 30 * rng.normal(size=n_rows)).round()
    table["shop"] = rng.choice(list("xyz"), n_rows, p=[0.7, 0.28, 0.02])
    return table.mask(rng.random(table.shape) < 0.02)


@pytest.mark.parametrize("novelty", [False, True])
def test_every_count_in_a_reason_is_true_of_the_training_rows(novelty):
    table = orders(2000)
    reasons = (
        AutoDetector(novelty=novelty, random_state=0).fit(table).reasons(table, 300)
    )
    span = r"(\w+) is (\S+); (\d+) of (\d+) rows have (\S+) to (\S+?)\.?(?: |$)"
    label = r"shop is '(\w)'; (\d+) of (\d+) rows ha\w+ that"
    n_spans = n_labels = 0
    for row, reason in reasons["reason"].str.replace(",", "").items():
        for column, *figures in re.findall(span, reason):
            value, n_inside, n_known, low, high = map(float, figures)
            assert value == table.at[row, column] and not low <= value <= high
            assert n_inside == table[column].between(low, high).sum()
            assert n_known == table[column].count()
            n_spans += 1
        for shop, n_equal, n_known in re.findall(label, reason):
            assert shop == table.at[row, "shop"]
            assert int(n_equal) == (table["shop"] == shop).sum()
            assert int(n_known) == table["shop"].count()
            n_labels += 1
    assert n_spans > 50 and n_labels > 0


def test_counts_from_a_sample_say_so():
    table = orders(2000)
    detector = AutoDetector(max_samples=500, random_state=0).fit(table)
    reasons = detector.reasons(table, 100)["reason"]
    assert reasons.str.contains(r"of 4\d\d sampled rows").any()
    assert not reasons.str.contains(r"of 4\d\d rows").any()


def test_a_wrong_value_gets_the_conditional_detectors_sentence():
    flights = pd.DataFrame({"dest": ["BOS", "LAX"] * 200}, index=np.arange(400) // 2)
    flights["distance"] = np.tile([187, 2475, 200, 2454], 100)
    flights.iloc[[1, 7], 1] = 187, 99_999
    ours, theirs = (
        Detector(random_state=0).fit(flights).reasons(flights, 2).sort_index()
        for Detector in (AutoDetector, ConditionalDetector)
    )
    columns = ["column", "value", "expected", "reason"]
    pd.testing.assert_frame_equal(ours[columns], theirs[columns])


def test_floors_are_the_rarity_of_a_pile_at_the_lowest_value():
    X = np.c_[
        np.r_[np.zeros(19), np.arange(1, 81)], np.arange(99) // 11, np.full(99, np.nan)
    ]
    expected = np.zeros(X.shape)
    expected[:19, 0] = np.log(100 / 20)
    assert_allclose(Floors(X)(X), expected)


@given(st.integers(0, 1000))
def test_the_distance_is_damped_and_skips_columns_of_few_values(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.standard_t(3, (101, 2)), rng.integers(5, size=101)]
    sums = np.log(1 + X[:, 0] ** 2 / 4) + np.log(1 + X[:, 1] ** 2 / 4)
    median, high = np.sort(sums)[[50, 90]]
    distance = Distance(X)
    found = distance.standardise(distance(X).sum(axis=1))
    assert_allclose(
        found, np.maximum(sums - median, 0) / max(high - median, 0.55), atol=1e-12
    )


def test_a_groups_reason_quotes_the_range_of_the_other_rows():
    X = np.random.default_rng(0).uniform(40, 60, (1000, 1)).round(1)
    X[:40] += 200
    reasons = AutoDetector(random_state=0).fit(X).reasons(X[:40])["reason"]
    highs = reasons.str.extract(r"to ([\d.]+)$")[0].astype(float)
    assert len(highs) == 40 and (highs <= 60).all()
