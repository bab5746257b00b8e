"""The parts of AutoDetector's ranking, against their definitions and their promises."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import ks_2samp, rankdata, spearmanr
from sklearn.covariance import EmpiricalCovariance

from skoutlier._core.lookup import uncompiled_fingerprints
from skoutlier._detectors.auto.coordinates import (
    EDGE,
    KNOWN,
    POSITION,
    RARITY,
    UNIT,
    Coordinates,
)
from skoutlier._detectors.auto.correlations import Correlations
from skoutlier._detectors.auto.neighbors import References
from skoutlier._detectors.auto.scores import SCORES, RowScorer


def messy(n_rows, n_columns, seed=0, missing=0.1):
    """Skewed columns, of which every third is rounded, with missing values."""
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(n_rows, n_columns))
    X[:, ::3] = X[:, ::3].round()
    return np.where(rng.random(X.shape) < missing, np.nan, X)


def locate(sample, X=None):
    """Return the coordinates of new rows, or else of the sample's own."""
    coordinates, rows = Coordinates.of(sample), sample if X is None else np.array(X)
    return coordinates(coordinates.z_scores(rows), np.full(len(rows), X is None))


def test_coordinates_are_centred_and_a_missing_value_has_none():
    X = messy(2000, 3)
    points = locate(X)
    assert_array_equal(points[:, :, KNOWN], ~np.isnan(X))
    assert not points[np.isnan(X)].any()
    assert_allclose(points[:, :, :KNOWN].mean(axis=0) / UNIT, 0, atol=0.02)
    assert_allclose(points[:, :, POSITION].std(axis=0) / UNIT, 1, atol=0.25)


def test_position_follows_the_value_and_edge_its_rank():
    values = np.random.default_rng(0).lognormal(size=1000)
    points, ranks = locate(values[:, None])[:, 0], rankdata(values)
    assert (np.diff(points[values.argsort(), POSITION]) >= 0).all()
    surprises = -np.log(np.minimum(ranks, 1001 - ranks))
    assert np.corrcoef(points[:, EDGE], surprises)[0, 1] > 0.99


def test_rarity_sees_point_masses_holes_and_tails():
    rng = np.random.default_rng(0)
    sample = np.r_[np.zeros(500), rng.uniform(1, 4, 500), rng.uniform(6, 9, 500)]
    rarities = locate(sample[:, None], [[0], [2.5], [5], [100]])[:, 0, RARITY]
    assert (np.diff(rarities) > 0).all()


@pytest.mark.parametrize("axis", [RARITY, EDGE])
def test_a_sampled_value_does_not_count_for_itself(axis):
    sample = np.random.default_rng(0).normal(size=(501, 1))
    top = sample.argmax()
    left_out = locate(np.delete(sample, top, axis=0), sample[[top]])[0, 0, axis]
    assert locate(sample)[top, 0, axis] == pytest.approx(left_out, rel=0.05)
    assert locate(sample, sample[[top]])[0, 0, axis] < 0.9 * left_out


@pytest.mark.parametrize("n_columns", [3, 4000])  # The second needs double precision.
def test_distances_to_groups_of_references(n_columns):
    points = locate(messy(60, n_columns))
    values = points[:, :, :KNOWN].astype(float) / UNIT
    squares = [
        (((row - values[:40]) ** 2).sum(axis=2) * is_known).sum(axis=1)
        for row, is_known in zip(values, points[:, :, KNOWN], strict=True)
    ]
    expected = np.sqrt(squares)
    np.fill_diagonal(expected, np.inf)
    found = References.of(points[:40], 5).distances(points, np.arange(60))
    assert_allclose(found.T, expected.reshape(60, 8, 5).min(axis=1), rtol=1e-5)


def test_relative_distances_are_in_units_of_each_references_own():
    points = locate(messy(50, 2, missing=0))
    values = points[:, :, :KNOWN].reshape(50, -1) / UNIT
    table = cdist(values, values) + np.diag(np.full(50, np.inf))
    expected = (table / (table.min(axis=1) + 0.3)).min(axis=1)
    references = References.of(points, 1).relative(points, 0.3)
    assert_allclose(references.distances(points, np.arange(50))[0], expected, rtol=1e-5)


def correlated_points():
    rng = np.random.default_rng(0)
    return locate(rng.normal(size=(3000, 4)) @ (np.eye(4) + 0.7))


def test_the_mahalanobis_distance_agrees_with_scikit_learn():
    points = correlated_points()
    terms = Correlations.of(points).terms(points, np.zeros(len(points), bool))
    positions = points[:, :, POSITION]
    expected = EmpiricalCovariance().fit(positions).mahalanobis(positions)
    assert spearmanr(np.expm1(terms / 4).sum(axis=1), expected)[0] > 0.999


def test_a_missing_value_breaks_no_correlation():
    points = correlated_points()
    correlations, is_measured = Correlations.of(points), np.zeros(len(points), bool)
    before = correlations.terms(points, is_measured)
    points[:, 0] = 0
    after = correlations.terms(points, is_measured)
    assert not after[:, 0].any()
    assert after.sum() < before.sum() and after.max() < before.max() + 2


@pytest.mark.parametrize("novelty", [False, True])
@pytest.mark.parametrize("shape", [(1500, 3), (400, 40)], ids=str)
def test_sampled_rows_score_as_new_ones_do(shape, novelty):
    sample, new = messy(*shape), messy(*shape, seed=1)
    scorer = RowScorer.of(sample, novelty)
    p_values = ks_2samp(scorer(sample), scorer(new)).pvalue
    assert p_values.min() > 0.001, SCORES[p_values.argmin()]


tables = st.builds(messy, st.integers(2, 300), st.integers(1, 12), st.integers(0, 99))


@settings(max_examples=25)
@given(tables, st.booleans())
def test_a_row_gets_the_very_same_scores_alone(X, novelty):
    scorer = RowScorer.of(X, novelty)
    rows = np.vstack([X[:4], X[:4] * 1.1, X[:1] * 1e9])
    assert_array_equal([scorer(row[None])[0] for row in rows], scorer(rows))


@settings(max_examples=25)
@given(tables, st.integers(0, 99))
def test_the_signs_of_the_columns_do_not_matter(X, seed):
    flipped = X * np.random.default_rng(seed).choice([-1, 1], X.shape[1])
    scores = RowScorer.of(X, False)(X)
    assert_allclose(RowScorer.of(flipped, False)(flipped), scores, rtol=1e-6)


def test_equal_rows_and_no_others_share_a_fingerprint():
    X = np.array([[0.0, np.nan], [-0.0, -np.nan], [1, 2], [2, 1], [-1, -2], [1, -2]])
    prints = uncompiled_fingerprints(X)
    assert prints[0] == prints[1] and len(set(prints)) == 5
    assert_array_equal(uncompiled_fingerprints(np.asfortranarray(X, "f4")), prints)
