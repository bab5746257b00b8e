"""The detectors that learn from a sample, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import expon, spearmanr, zscore
from sklearn.covariance import MinCovDet
from sklearn.neighbors import LocalOutlierFactor

from skoutlier import (
    MahalanobisDetector,
    ResidualDetector,
    SampledKNNDetector,
    TailDetector,
)
from tests.common import cloud

each_sampled = pytest.mark.parametrize(
    "Detector",
    [
        MahalanobisDetector,
        ResidualDetector,
        SampledKNNDetector,
        TailDetector,
    ],
)
X = cloud(4, 600) @ np.triu(np.ones((4, 4))) * [1, 100, 0.01, 5]


def scores(Detector, rows, **parameters):
    return Detector(random_state=0, **parameters).fit(rows).outlier_scores_


def whitened(rows, support, shrinkage=0):
    n, d = support.shape
    covariance = np.cov(support.T, bias=True) + 1e-3 * np.eye(d)
    spreads = np.sqrt(covariance.diagonal())
    kept = (1 - shrinkage) * (1 - (d / (d + n)) ** 1.5)
    correlations = kept * covariance / np.outer(spreads, spreads)
    u, s, vt = np.linalg.svd(correlations + (1 - kept) * np.eye(d))
    return (rows - support.mean(axis=0)) / spreads @ (u / np.sqrt(s) @ vt)


def sorted_neighbors(rows, references, ranges):
    distances = cdist(rows / ranges, references / ranges)
    distances[distances < 1e-9] = np.inf
    return np.sort(distances), np.argsort(distances)


def inlier_support(rows):
    n, distances = len(rows), cdist(*[rows / np.ptp(rows, axis=0)] * 2)
    np.fill_diagonal(distances, np.inf)

    def near(among, k):
        return np.sort(distances[:, among])[:, :k].mean(axis=1)

    def lowest(values, share):
        return values <= np.sort(values)[int(share * n)]

    dense = lowest(near(lowest(near(slice(n), n // 4), 0.88), n // 8), 0.7)
    chosen = dense
    for _ in range(4):
        misfits = np.log1p(whitened(rows, rows[chosen]) ** 2 / 4).sum(axis=1)
        chosen = lowest(misfits, 0.7)
    return rows[lowest(np.maximum(zscore(misfits), zscore(near(dense, 3))), 0.65)]


@pytest.mark.parametrize("damped", [False, True])
def test_mahalanobis_follows_its_definition(damped):
    squares = whitened(zscore(X), inlier_support(zscore(X))) ** 2
    expected = (4 * np.log1p(squares / 4) if damped else squares).sum(axis=1)
    assert_allclose(scores(MahalanobisDetector, X, damped=damped), expected)


def test_mahalanobis_agrees_with_the_minimum_covariance_determinant():
    rows = np.vstack([X, X[:60] * 0.3 + [8, 0, 0, 0]])
    theirs = MinCovDet(random_state=0).fit(rows).dist_
    assert spearmanr(scores(MahalanobisDetector, rows), theirs)[0] > 0.95


@pytest.mark.parametrize("n_rows", [200, 800])
def test_a_broken_correlation_shows_among_many_columns(n_rows):
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(n_rows, 1))
    rows = factor + 0.2 * rng.normal(size=(n_rows, 300))
    rows[0] = 0.5 * rng.normal(size=300)
    assert scores(MahalanobisDetector, rows).argmax() == 0


def test_residuals_follow_their_definition():
    rows, support = zscore(X), inlier_support(zscore(X))

    def residuals(points):
        _, nearest = sorted_neighbors(points, support, np.ptp(rows, axis=0))
        return points - support[nearest[:, :5]].mean(axis=1)

    values = whitened(residuals(rows), residuals(support), shrinkage=0.2)
    costs = 4 * np.log1p(values**2 / 4)
    worst = np.argsort(costs.sum(axis=1))[-60:]
    expected = sum(
        costs * side @ np.sqrt((costs * side)[worst].mean(axis=0) + 0.25)
        for side in (values < 0, values > 0)
    )
    assert_allclose(scores(ResidualDetector, X), expected)


def test_sampled_distances_follow_their_definition():
    new = X[:50] * 1.5
    detector = SampledKNNDetector(random_state=0).fit(X)
    for rows in X, new:
        distances, _ = sorted_neighbors(rows, X, np.ptp(X, axis=0))
        assert_allclose(-detector.score_samples(rows), distances[:, :3].mean(axis=1))


def test_relative_distances_follow_their_definition_and_lof():
    distances, nearest = sorted_neighbors(X, X, np.ptp(X, axis=0))
    own = distances[:, :15].mean(axis=1)
    own += 0.02 * own.mean()
    ratios = scores(SampledKNNDetector, X, relative=True)
    assert_allclose(ratios, own * (1 / own[nearest[:, :15]]).mean(axis=1), rtol=1e-6)
    lof = LocalOutlierFactor(15).fit(X / np.ptp(X, axis=0))
    assert spearmanr(ratios, -lof.negative_outlier_factor_)[0] > 0.7


@pytest.mark.parametrize("sign", [1, -1])
def test_the_tail_score_is_minus_the_log_of_the_chance(sign):
    rows = sign * expon.ppf((np.arange(4500) + 0.5) / 4500)[:, None]
    far = np.array([[4.0], [8.0], [16.0]])
    detector = TailDetector(random_state=0).fit(rows)
    assert_allclose(-detector.score_samples(sign * far), far[:, 0], rtol=0.03)


def test_a_long_tail_excuses_what_a_short_one_does_not():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.lognormal(size=3000), rng.normal(size=3000)]
    six_sigma = rows.mean(axis=0) + 6 * np.diag(rows.std(axis=0))
    long, short = -TailDetector().fit(rows).score_samples(six_sigma)
    assert long < 7 and short > 10


@each_sampled
def test_units_do_not_matter(Detector):
    changed = X * [1e-8, 3, 1e12, 0.1] + [0, -40, 0, 1e6]
    assert_allclose(scores(Detector, changed), scores(Detector, X), atol=1e-5)


@each_sampled
def test_a_gross_value_does_not_hide_a_lesser_one(Detector):
    rows = cloud(3, 1000)
    rows[:2, 0] = 1e300, 12
    detector = Detector(random_state=0).fit(rows)
    assert detector.outlier_scores_.argmax() == 0
    assert (detector.outlier_scores_ > detector.outlier_scores_[1]).sum() <= 3
    assert_array_equal(detector.labels_[:2], -1)


@each_sampled
def test_rows_outside_the_sample_score_like_those_in_it(Detector):
    rows = cloud(3, 6000)
    rows[-1] = 8
    detector = Detector(max_samples=300, random_state=0).fit(rows)
    assert detector.outlier_scores_.argmax() == 5999
    assert (detector.labels_ == -1).mean() < 0.06


@each_sampled
@given(
    arrays(
        float,
        st.tuples(st.integers(2, 25), st.integers(1, 4)),
        elements=st.sampled_from([0, 1, -2.5, 0.3, 0.1 + 0.2, 1e300, -1e300, 1e-300]),
    )
)
def test_any_small_table_gets_finite_scores_and_shares(Detector, rows):
    detector = Detector(random_state=0).fit(rows)
    assert np.isfinite(detector.outlier_scores_).all()
    assert np.isfinite(detector.score_samples(rows + 1)).all()
    assert_array_equal(detector.score_samples(rows), -detector.outlier_scores_)
    assert_allclose(detector.explain(rows).sum(axis=1), 1)


@pytest.mark.parametrize(
    "detector",
    [
        TailDetector(max_samples=1),
        MahalanobisDetector(damped="yes"),
        SampledKNNDetector(relative=2),
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(detector):
    with pytest.raises((TypeError, ValueError), match="max_samples|damped|relative"):
        detector.fit(X)


@each_sampled
@pytest.mark.parametrize(("n_rows", "n_codes"), [(60, 1), (3000, 36), (3000, 500)])
def test_codes_for_missing_values_do_not_set_the_scale(Detector, n_rows, n_codes):
    rows = 50 + 5 * cloud(4, n_rows)
    rows[-n_codes:, 0] = -9999
    detector = Detector(random_state=0).fit(rows)
    assert detector.predict([[300, 50, 50, 50]]) == -1
    assert detector.explain([[300, 50, 50, 50]]).argmax() == 0


@each_sampled
@pytest.mark.parametrize("n_far", [1, 5, 25])
def test_a_gross_value_stands_out_among_many_columns(Detector, n_far):
    rows = np.random.default_rng(0).lognormal(size=(500, 300))
    rows[:n_far, 7] = -9999
    detector = Detector(random_state=0).fit(rows)
    assert (detector.labels_[:n_far] == -1).all()
    assert (
        detector.outlier_scores_[:n_far].min() > detector.outlier_scores_[n_far:].max()
    )
    assert detector.explain(rows[:1]).argmax() == 7


@each_sampled
def test_gross_values_are_rare_among_all_rows_though_most_are_idle(Detector):
    rng = np.random.default_rng(0)
    rows = rng.normal(50, 10, (600, 3)) * (rng.random((600, 3)) < 0.1)
    rows[:15, 0] = rng.normal(15_000, 0.05, 15)
    assert (Detector(random_state=0).fit_predict(rows)[:15] == -1).all()


def test_a_large_separate_group_hides_no_outlier_from_the_residuals():
    rows = cloud(2, 2000)
    rows[-400:] += 10
    rows[0] = [-8, 0]
    flagged = ResidualDetector(random_state=0).fit_predict(rows) == -1
    assert flagged[0] and flagged[-400:].mean() < 0.05


def test_a_clump_with_no_gross_value_does_not_vouch_for_itself():
    rows = cloud(5, 800)
    rows[:5] = 20 + 0.01 * rows[:5]
    assert (SampledKNNDetector(random_state=0).fit_predict(rows)[:5] == -1).all()


@pytest.mark.parametrize("share", [0.5, 0.7, 0.9])
def test_a_common_value_at_the_edge_is_no_surprise(share):
    rng = np.random.default_rng(0)
    rows = rng.normal(50, 10, (2000, 1)) * (rng.random((2000, 1)) > share)
    found = scores(TailDetector, rows)
    assert found[rows[:, 0] == 0].max() <= found[rows[:, 0] > 0].min()


@each_sampled
def test_p_values_hold_on_small_wide_tables(Detector):
    rng, p_values = np.random.default_rng(0), []
    for rows in rng.lognormal(size=(12, 400, 60)):
        p_values += [Detector(random_state=0).fit(rows[:99]).p_values(rows[99:])]
    for level, most in (0.01, 0.02), (0.1, 0.13), (0.5, 0.56):
        assert np.mean(np.concatenate(p_values) <= level) <= most


def test_too_large_a_sample_is_refused():
    with pytest.raises(ValueError, match="max_samples.*limit of 200,000"):
        TailDetector(max_samples=10**6).fit(np.zeros((300_000, 1)))


@each_sampled
def test_a_tenth_of_a_small_table_may_be_gross(Detector):
    rows = cloud(3, 30)
    rows[:3, 0] = 1e3, 1e6, 1e9
    assert (Detector(random_state=0).fit_predict(rows)[:3] == -1).all()


def test_residuals_of_mostly_zeros_raise_few_alarms():
    rng = np.random.default_rng(603)
    rows = rng.normal(50, 10, (600, 3)) * (rng.random((600, 3)) < 0.1)
    assert (ResidualDetector(random_state=0).fit_predict(rows) == -1).mean() <= 0.03


@pytest.mark.parametrize("odds", [range(1, 11), [2, 3, 10, 35, 50]], ids=str)
@pytest.mark.parametrize("n_columns", [3, 6])
def test_the_rarest_rating_is_no_tail_of_outliers(odds, n_columns):
    p = np.divide(odds, sum(odds))
    for seed in range(4):
        X = np.random.default_rng(seed).choice(len(p), (3000, n_columns), p=p)
        assert np.mean(TailDetector(random_state=0).fit_predict(X) == -1) <= 0.03


@pytest.mark.parametrize("Detector", [MahalanobisDetector, ResidualDetector])
@pytest.mark.parametrize("places", [[0, 10, 20], [0, 8, 30]], ids=str)
@pytest.mark.parametrize("n_columns", [1, 2, 20])
def test_the_smallest_of_three_groups_is_not_flagged_whole(Detector, places, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, n_columns))
    X += rng.choice(places, (2000, 1), p=[0.8, 0.12, 0.08])
    assert np.mean(Detector(random_state=0).fit_predict(X) == -1) <= 0.025
    X[:100, 0] = -9999
    assert (Detector(random_state=0).fit_predict(X)[:100] == -1).all()


@pytest.mark.parametrize("share", [0.1, 0.2, 0.3])
@pytest.mark.parametrize("shape", [(300, 2), (2000, 2), (2000, 3)], ids=str)
def test_rows_with_two_amounts_among_zeros_are_not_flagged_whole(share, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(50, 10, shape) * (rng.random(shape) < share)
    assert np.mean(ResidualDetector(random_state=0).fit_predict(X) == -1) <= 0.025
