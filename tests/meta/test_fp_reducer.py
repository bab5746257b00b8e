import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import covariance, ensemble, neighbors, svm
from sklearn.base import BaseEstimator, OutlierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skoutlier import (
    AutoDetector,
    FPReducer,
    IsolationForest,
    KNNDetector,
    LocalOutlierFactor,
    TimeSeriesDetector,
    load,
    save,
)
from skoutlier.datasets import fetch_microarray
from tests.common import cloud, cloud_and_planted, each_detector, make

X = cloud_and_planted(4, 400)
NEW = np.vstack([1.3 * cloud(4, 100, seed=1), 1.1 * X[:5]])
# The planted rows are unlabelled, like half of the others.
Y = np.where((np.arange(len(X)) >= 5) & (np.arange(len(X)) % 2 == 0), 0, np.nan)

each_rule = pytest.mark.parametrize("rule", ["calibrated", "ratio"])


def eager(**params):
    """A reducer with many alarms to review."""
    return FPReducer(LocalOutlierFactor(contamination=0.3), **params)


def flagging_all(**params):
    return FPReducer(KNNDetector(1, threshold=-1), **params)


def nearest_others(row, normal, q):
    others = normal[(normal != row).any(axis=1)]
    return others[np.linalg.norm(others - row, axis=1).argsort()[:q]]


def shares_beyond(row, near):
    z = abs(row - near.mean(axis=0)) / near.std(axis=0, ddof=1)
    return (z > 2).mean(), (z > 3).mean()


def local_distance(row, normal, train, q):
    near = nearest_others(row, normal, q)
    ends = np.quantile(train, [0.05, 0.95], axis=0, method="nearest")
    local, deviation = np.atleast_2d(np.cov(near.T)), row - near.mean(axis=0)
    overall = train.clip(*ends).var(axis=0)
    widening = 0.2 * np.diag(local) + 0.01 * overall + (deviation / 100) ** 2
    return deviation @ np.linalg.solve(local + np.diag(widening), deviation)


def column_statistics(rows, reference, others):
    """Return each row's rarity in each column, and the excess of the other rows."""
    quantiles = np.quantile(
        np.vstack([reference, others]), np.linspace(0, 1, 512), axis=0, method="nearest"
    )
    median, z = quantiles[256], np.sinh(np.linspace(-6, 6, 511))[:, None]
    edges = np.vstack([quantiles, median + z * abs(quantiles - median).mean(axis=0)])
    d = rows.shape[1]

    def bins(X):
        own = ((edges < X[:, None]).sum(1) + (edges <= X[:, None]).sum(1)) // 2
        beside = np.roll(own, -1, axis=1)
        diagonals = [(own + beside) // 2, (own + 1023 - beside) // 2] if d > 1 else []
        return np.hstack([own, *diagonals])

    def counts(group, radius):
        is_other_row = (rows[:, None] != group).any(axis=2, keepdims=True)
        is_near = abs(bins(rows)[:, None] - bins(group)) <= radius
        return (is_other_row & is_near).sum(1)

    ratio, density, excess = max(len(others), 1) / len(reference), 0.04 / 1024, 0
    for radius in 0, 3, 15, 63, 255:
        a, b = counts(reference, radius), counts(others, radius)
        density = density + a / (2 * radius + 1)
        surplus = np.maximum(b - ratio * a, 0)
        z_scores = surplus / np.sqrt(ratio * (a + b + 2))
        excess = excess + z_scores * surplus / (b + 2 * ratio)
    return -np.log(density[:, :d]), excess[:, :d].sum(1) + excess[:, d:].sum(1) / 2


def brute_p_values(rows, scores, threshold, is_normal, is_reference, is_other, q):
    """The masks cover the training rows, which come first."""
    train = rows[: len(is_normal)]
    reference = np.flatnonzero(is_reference)
    rarity, excess = column_statistics(rows, train[reference], train[is_other])
    distances = [local_distance(row, train[is_normal], train, q) for row in rows]
    statistics = np.array([distances, rarity.max(axis=1), excess, scores])

    def evidence(i, among):
        value = statistics[:, [i]]
        tails = (1 + (statistics[:, among] >= value - 1e-9 * abs(value)).sum(1)) / (
            1 + len(among)
        )
        highest = scores[reference].max()
        beyond = (scores[i] > threshold) * (1 + np.sign(scores[i] - highest))
        tails[3] = min(tails[3] / 0.005, 1)
        return -np.log(tails) @ [1, 0.4, 2.5, 3] + 1000 * beyond

    usual = np.array([evidence(i, reference[reference != i]) for i in reference])
    found = np.array([evidence(i, reference) for i in range(len(rows))])
    return (1 + (usual >= (1 - 1e-9) * found[:, None]).sum(1)) / (1 + len(usual))


@given(st.integers(0, 999), st.integers(1, 12), st.integers(2, 9), st.booleans())
def test_p_values_follow_their_definition(seed, n_columns, q, labelled):
    """No unlabelled row raises an alarm here, so alarms get no bonus."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_t(3, (50, n_columns)) @ rng.normal(size=(n_columns, n_columns))
    train, detector = rows[:40], KNNDetector(contamination=0.3).fit(rows[:40])
    passed = detector.labels_ == 1
    is_other = labelled & passed & (np.arange(40) < 15)
    y = np.where(is_other, np.nan, 0) if labelled else None
    reducer = FPReducer(detector, n_neighbors=q).fit(train, y)
    scores, threshold = -detector.score_samples(rows), -detector.offset_
    is_normal = ~is_other if labelled else passed
    expected = brute_p_values(
        rows, scores, threshold, is_normal, ~is_other, is_other, q
    )
    assert_allclose(reducer.p_values(rows), expected)
    assert_array_equal(reducer.labels_ == -1, ~passed & (expected[:40] <= 0.1))


def test_a_group_that_only_unlabelled_rows_share_is_kept():
    """Its rows are no farther from the normal ones than the false alarms are."""
    rows = cloud(4, 3000)
    rows[:90, 0] = 2.3 + 0.01 * rows[:90, 0]
    y = np.where(np.arange(3000) >= 1500, 0, np.nan)
    detector = FrozenEstimator(
        KNNDetector(contamination=0.3).fit(cloud(4, 500, seed=1))
    )
    reducer = FPReducer(detector).fit(rows, y)
    alarms = reducer.review(rows[:1500])
    assert (alarms.index < 90).sum() > 60 and alarms.loc[:89, "kept"].mean() > 0.9
    assert alarms.loc[90:, "kept"].mean() < 0.25
    assert_array_equal(alarms["kept"], alarms["p_value"] <= 0.1)


def test_the_review_is_stricter_the_more_the_outliers_stand_out():
    y = np.where(np.arange(4000) >= 2000, 0, np.nan)
    detector = KNNDetector(contamination=0.1).fit(cloud(4, 500, seed=1))
    withdrawn = []
    for factor in 1, 6:
        rows = cloud(4, 4000)
        rows[:200] *= factor
        alarms = FPReducer(FrozenEstimator(detector)).fit(rows, y).review(rows[:2000])
        withdrawn.append(1 - alarms.loc[200:, "kept"].mean())
    assert withdrawn[0] < 0.5 and withdrawn[1] > 0.75
    assert alarms.loc[:199, "kept"].mean() > 0.95


def test_one_false_alarm_among_the_labels_withdraws_no_group_of_outliers():
    rows = cloud(10, 200)
    rows[:, 0] = rows[:, 0].clip(max=1.9)
    rows[:30] += 3
    rows[:30, 0], rows[-1, 0] = 2.5, 4  # The last row alone is a false alarm.
    reducer = FPReducer(FirstColumn()).fit(rows, [np.nan] * 110 + [0] * 90)
    assert (reducer.labels_[:30] == -1).all()


@each_rule
def test_known_outliers_are_never_withdrawn(rule):
    rows = cloud(60, 300)
    y = np.where(np.arange(300) < 100, 1, 0)
    reducer = flagging_all(rule=rule, alpha=0.02).fit(rows, y)
    assert reducer.withdrawn_[100:].sum() > 100 and not reducer.withdrawn_[:100].any()
    assert (reducer.predict(rows[:100]) == -1).all()
    assert (
        reducer.review(rows[:100])["reason"]
        .str.startswith("kept: it is labelled")
        .all()
    )


class FirstColumn(OutlierMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.offset_ = -2
        return self

    def score_samples(self, X):
        return -X[:, 0]


def test_a_score_beyond_every_normal_rows_is_kept():
    """The detector looks at one column; the row is as usual as can be in the rest."""
    rows = cloud(40, 600)
    reducer = FPReducer(FirstColumn(), alpha=0.002).fit(rows, np.zeros(600))
    new = np.zeros((1, 40))
    new[0, 0] = rows[:, 0].max() + 0.01
    assert reducer.predict(new) == -1
    assert "higher than every normal row" in reducer.review(new).loc[0, "reason"]


def test_a_clock_that_moves_on_changes_no_verdict():
    frame = pd.DataFrame(cloud(3, 3000) + 10).add_prefix("x")
    frame["time"] = pd.date_range("2024", periods=3000, freq="37min")
    frame.loc[2980:, "x1"] *= 60
    detector = AutoDetector(contamination=0.1, random_state=0)
    alarms = FPReducer(detector, alpha=0.005).fit(frame[:2000]).review(frame[2000:])
    assert alarms.loc[2980:, "kept"].sum() == 20 and alarms["kept"].sum() < 35
    assert (alarms.loc[2980:, "column"] == "x1").all()


@pytest.mark.parametrize("ratio", [1.5, 4])
def test_the_ratio_rule_follows_its_definition(ratio):
    rows = cloud(60, 150)
    train = rows[:120]
    y = np.repeat([0, np.nan], [80, 40])
    reducer = flagging_all(rule="ratio", ratio=ratio).fit(train, y)
    shares = np.array(
        [shares_beyond(r, nearest_others(r, train[:80], 15)) for r in rows]
    )
    withdrawn = ratio * shares[:, 1] < shares[:, 0]
    assert 0 < withdrawn.sum() < len(rows)
    assert_array_equal(reducer.predict(rows) == 1, withdrawn)
    assert_allclose(reducer.review(rows)[["beyond_2_sigma", "beyond_3_sigma"]], shares)


@pytest.mark.parametrize(
    ("beyond_2", "beyond_3", "kept"),
    [(45, 10, False), (10, 0.6, False), (48, 9, False), (31, 7, False)]
    + [(86, 81, True), (29, 15, True), (24, 11, True), (35, 18, True)],
)
def test_the_published_verdicts(beyond_2, beyond_3, kept):
    normal = cloud(1000, 15)
    z = np.zeros(1000)
    z[: round(10 * beyond_2)] = 2.5
    z[: round(10 * beyond_3)] = -3.5
    row = normal.mean(axis=0) + z * normal.std(axis=0, ddof=1)
    rows = np.vstack([row, normal, normal[0] + 1000])
    reducer = flagging_all(rule="ratio").fit(rows, [np.nan] + [0] * 16)
    alarm = reducer.review(rows).loc[0]
    assert alarm["kept"] == kept == (reducer.labels_[0] == -1)
    assert f"{beyond_2}% beyond 2" in alarm["reason"]
    assert f"{beyond_3}% beyond 3" in alarm["reason"]


def test_the_published_microarray_results_need_the_leak(fetch_or_skip):
    studies = {
        "chowdary": (1.4, 15, 6, 2, [1.420, 1.488]),
        "gordon": (1.5, 12, 12, 2, [2.632, 3.488]),
        "gravier": (1.5, 15, 24, 15, None),
    }
    withdrawn = withdrawn_with_leak = 0
    for name, (threshold, q, n_true, n_false, false_scores) in studies.items():
        rows, y = fetch_or_skip(fetch_microarray, name, return_X_y=True)
        lof = LocalOutlierFactor(25, threshold=threshold)
        alarms = FPReducer(lof, n_neighbors=q, rule="ratio").fit(rows, y).review(rows)
        false = alarms[y[alarms.index] == 0]
        assert (len(alarms) - len(false), len(false)) == (n_true, n_false)
        if false_scores:
            assert_allclose(sorted(false["detector_score"]), false_scores, atol=1e-3)
        withdrawn += (~false["kept"]).sum()
        for row in rows[false.index]:
            near = np.vstack([row, nearest_others(row, rows[y == 0], q - 1)])
            with np.errstate(invalid="ignore"):
                beyond_2, beyond_3 = shares_beyond(row, near)
            withdrawn_with_leak += 4 * beyond_3 < beyond_2
    assert (withdrawn, withdrawn_with_leak) == (0, 16)


@each_rule
@pytest.mark.parametrize("reduce", [None, PCA(30, svd_solver="randomized")])
def test_a_row_is_never_its_own_neighbour(rule, reduce):
    """So calling a row normal does not change its own evidence."""
    rows = cloud(200, 80)
    rows[0] *= 3
    detector = make_pipeline(reduce, KNNDetector(5, contamination=0.1))
    if reduce:
        detector.set_params(pca__random_state=0)
    evidence = []
    for label in 0, np.nan:
        reducer = FPReducer(detector, rule=rule).fit(rows, [label] + [0] * 79)
        for batch in rows, rows[:1], np.nextafter(rows[:1], 9):
            alarm = reducer.review(batch).loc[0]
            evidence.append(alarm[["beyond_2_sigma", "beyond_3_sigma", "z_score"]])
            assert alarm["kept"]
    assert_allclose(np.array(evidence, float), [list(evidence[-1])] * 6, rtol=1e-9)


NORMAL_ROWS = {
    "gaussian": lambda rng, n: rng.normal(size=(n, 5)),
    "heavy tails": lambda rng, n: rng.standard_t(1.5, (n, 3)),
    "wide": lambda rng, n: rng.normal(size=(n, 300)),
    "rare ones": lambda rng, n: 1.0 * (rng.random((n, 400)) < 0.01),
    "pairs of copies": lambda rng, n: cloud(30, 100)[rng.integers(100, size=n)],
}


@pytest.mark.parametrize("kind", NORMAL_ROWS)
@pytest.mark.parametrize("labelled", [True, False])
def test_fresh_normal_rows_raise_at_most_alpha_alarms(kind, labelled):
    """The bound holds on average over training sets, so it has a standard error."""
    rng = np.random.default_rng(0)
    rates = []
    for _ in range(25):
        train, fresh = NORMAL_ROWS[kind](rng, 200), NORMAL_ROWS[kind](rng, 200)
        reducer = eager().fit(train, np.zeros(200) if labelled else None)
        p_values = reducer.p_values(fresh)
        assert (p_values[reducer.predict(fresh) == -1] <= 0.1).all()
        rates.append([(p_values <= alpha).mean() for alpha in (0.02, 0.1, 0.3)])
    error = np.std(rates, axis=0) / np.sqrt(len(rates))
    assert (np.mean(rates, axis=0) <= [0.02, 0.1, 0.3] + 2.5 * error).all()


@pytest.mark.parametrize("alpha", [0.01, 0.1])
def test_the_alarm_rate_of_an_eager_detector_falls_to_alpha(alpha):
    reducer = eager(alpha=alpha).fit(cloud(5, 3000), np.zeros(3000))
    assert alpha / 2 < (reducer.predict(cloud(5, 10_000, seed=1)) == -1).mean() <= alpha


def test_a_sample_calibrates_large_tables_whatever_their_order(monkeypatch):
    rows = cloud(3, 4000)
    rows = rows[np.linalg.norm(rows, axis=1).argsort()]
    in_full = eager().fit(rows).p_values(NEW[:, :3])
    monkeypatch.setattr("skoutlier._meta.reducer.evidence._CALIBRATING_ROWS", 1000)
    sampled = eager().fit(rows).p_values(NEW[:, :3])
    assert sampled.min() == 1 / 1001
    assert_allclose(sampled, in_full, atol=0.05)
    assert_array_equal(eager().fit(rows[::-1]).p_values(NEW[:, :3]), sampled)


def test_batches_do_not_matter():
    reducer, rows = eager().fit(X, Y), 1.3 * cloud(4, 9000, seed=3)
    assert_array_equal(reducer.p_values(rows)[::90], reducer.p_values(rows[::90]))


def test_tied_neighbours_are_chosen_by_value():
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 4, (300, 40)) * (rng.random((300, 40)) < 0.1)
    y = np.where(np.arange(300) % 3, 0, np.nan)
    order = rng.permutation(300)
    expected = eager().fit(rows, y).p_values(rows)
    assert_array_equal(eager().fit(rows[order], y[order]).p_values(rows), expected)
    for same in sparse.csr_array(rows), rows.astype(np.float32):
        assert_array_equal(eager().fit(same, y).p_values(same), expected)


def test_wide_sparse_rows_are_reviewed_like_dense_ones():
    rows = sparse.csr_array(cloud(600, 150) * (cloud(600, 150, seed=1) > 2))
    y = np.where(np.arange(150) % 3, 0, np.nan)
    thin, full = (eager().fit(r, y).review(r) for r in (rows, rows.toarray()))
    evidence = ["kept", "p_value", "beyond_2_sigma", "beyond_3_sigma"]
    pd.testing.assert_frame_equal(thin[evidence], full[evidence])

    forest = ensemble.IsolationForest(
        n_estimators=20, contamination=0.2, random_state=0
    )
    thin, full = (FPReducer(forest).fit(r) for r in (rows, rows.toarray()))
    pd.testing.assert_frame_equal(thin.review(rows), full.review(rows.toarray()))
    assert_allclose(thin.explain(rows).toarray(), full.explain(rows.toarray()))


@pytest.mark.parametrize("change", [lambda A: A * 1e-170, lambda A: A * 1e170])
def test_units_do_not_matter(change):
    expected = eager().fit(X, Y).p_values(NEW)
    assert_allclose(eager().fit(change(X), Y).p_values(change(NEW)), expected)


def check_only_withdraws(reducer, labels, scores):
    flagged = labels == -1
    assert_array_equal(reducer.withdrawn_, flagged & (reducer.labels_ == 1))
    assert (reducer.labels_[~flagged] == 1).all()
    expected = np.where(reducer.withdrawn_, -reducer.offset_, scores)
    assert_allclose(reducer.outlier_scores_, expected)
    assert_array_equal(reducer.predict(X), reducer.labels_)
    assert flagged[:5].sum() >= 4 and not reducer.withdrawn_[:5].any()
    assert (reducer.predict(NEW)[-5:] == -1).sum() >= 4
    assert_allclose(reducer.explain(NEW).sum(axis=1), 1)


def test_it_wraps_a_series_detector():
    rows = cloud(1, 600)
    rows[400] = 15
    reducer = FPReducer(TimeSeriesDetector()).fit(rows, [0] * 300 + [np.nan] * 300)
    flagged = TimeSeriesDetector().fit(rows).labels_ == -1
    assert reducer.labels_[400] == -1
    assert_array_equal((reducer.labels_ == -1) | reducer.withdrawn_, flagged)
    assert_array_equal(reducer.predict(rows), reducer.labels_)


@each_detector(lambda name: name != "TimeSeriesDetector")  # X is not a series.
def test_it_wraps_our_detectors(name):
    detector = make(name)
    reducer = FPReducer(detector).fit(X, Y)
    detector.fit(X, Y)
    check_only_withdraws(reducer, detector.labels_, detector.outlier_scores_)


@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize(
    "detector",
    [
        LocalOutlierFactor(contamination=0.2),
        LocalOutlierFactor(contamination=0.2, novelty=True),
        neighbors.LocalOutlierFactor(contamination=0.2),
        neighbors.LocalOutlierFactor(contamination=0.2, novelty=True),
        ensemble.IsolationForest(n_estimators=30, contamination=0.2, random_state=0),
        covariance.EllipticEnvelope(contamination=0.2, random_state=0),
        svm.OneClassSVM(nu=0.2),
    ],
    ids=repr,
)
def test_it_wraps_either_lof_and_scikit_learns_detectors(detector, in_pipeline):
    given = make_pipeline(PCA(whiten=True), detector) if in_pipeline else detector
    reducer = FPReducer(given).fit(X, Y)
    assert not hasattr(detector, "offset_")

    rows = PCA(whiten=True).fit_transform(X) if in_pipeline else X
    alone = clone(detector).fit(rows)
    scores = -getattr(alone, "negative_outlier_factor_", 0)
    scores = scores if np.ndim(scores) else -alone.score_samples(rows)
    check_only_withdraws(reducer, np.where(scores > -alone.offset_, -1, 1), scores)
    assert reducer.withdrawn_.sum() > 20
    assert_allclose(
        reducer.p_values(X), FPReducer(detector).fit(rows, Y).p_values(rows)
    )


def test_a_frozen_detector_is_calibrated_on_other_rows():
    detector = KNNDetector(contamination=0.3).fit(cloud(4, 100, seed=2))
    before = detector.outlier_scores_.copy()
    reducer = FPReducer(FrozenEstimator(detector)).fit(X, Y)
    assert_array_equal(detector.outlier_scores_, before)
    check_only_withdraws(reducer, detector.predict(X), -detector.score_samples(X))


@pytest.mark.filterwarnings("ignore::UserWarning")  # The checks fit on very few rows.
@parametrize_with_checks(
    [FPReducer(IsolationForest(contamination=0.1, random_state=0), rule="ratio")]
)
def test_scikit_learn_checks_with_other_parameters(estimator, check):
    check(estimator)


def test_fit_predict_passes_y_on_in_any_coding():
    known = np.where(np.arange(len(X)) < 5, 1, Y)
    labels = eager().fit_predict(X, known)
    assert (labels != eager().fit_predict(X)).any()
    assert_array_equal(eager().fit_predict(X, 1 - 2 * known), labels)
    assert_array_equal(make_pipeline(None, eager()).fit_predict(X, Y), labels)


def test_review_says_why():
    frame = pd.DataFrame(cloud(3, 300), columns=["a", "$b$", "c"]).add_prefix(
        "r", axis=0
    )
    frame.loc["r7", "$b$"] = -12
    reducer = eager().fit(frame)
    alarms = reducer.review(frame)
    assert alarms.index.equals(frame.index[reducer.estimator_.labels_ == -1])
    assert_array_equal(alarms["kept"], reducer.predict(frame.loc[alarms.index]) == -1)
    assert_array_equal(alarms["kept"], alarms["p_value"] <= 0.1)
    assert_array_equal(alarms["kept"], alarms["reason"].str.startswith("kept: "))
    assert reducer.reasons(frame).loc["r7", "reason"] in alarms.loc["r7", "reason"]
    assert "$b$ is -12; normal rows have" in alarms.loc["r7", "reason"]
    assert alarms.loc["r7", "column"] == "$b$"
    assert alarms.loc["r7", "z_score"] < -10
    none = reducer.review(frame[reducer.estimator_.labels_ == 1])
    assert none.empty and none.columns.equals(alarms.columns)


@pytest.mark.parametrize("lof", [LocalOutlierFactor, neighbors.LocalOutlierFactor])
def test_a_pipelines_columns_are_named(lof):
    frame = pd.DataFrame(cloud(2, 200), columns=["a", "b"]).assign(
        kind=["x", "y"] * 100
    )
    frame.loc[0, "b"] = 30
    encoder = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder="passthrough"
    )
    reducer = FPReducer(make_pipeline(encoder, lof())).fit(frame)
    assert reducer.review(frame).loc[0, "column"] == "remainder__b"
    assert reducer.explain(frame).loc[0].idxmax() == "remainder__b"

    numbers = frame[["a", "b"]].set_axis([7, 5], axis=1)
    steps = FunctionTransformer(np.arcsinh), StandardScaler(), lof()
    shares = FPReducer(make_pipeline(*steps)).fit(numbers).explain(numbers)
    assert shares.columns.equals(numbers.columns) and shares.loc[0].idxmax() == 5


def test_it_reviews_a_raw_table_behind_the_automatic_detector():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": [f"A-{i}" for i in range(400)],
            "day": pd.Timestamp("2020") + pd.to_timedelta(rng.random(400) * 300, "D"),
            "country": rng.choice(["DE", "FR", None], 400),
            "price": np.where(rng.random(400) < 0.1, np.nan, rng.normal(40, 5, 400)),
        }
    )
    frame.loc[3, "price"], frame.loc[7, "country"] = 400, "AQ"
    detector = AutoDetector(contamination=0.2, random_state=0)
    reducer = FPReducer(detector).fit(frame)
    alarms = reducer.review(frame)
    assert alarms.loc[[3, 7], "kept"].all() and reducer.withdrawn_.sum() > 30
    assert alarms.loc[[3, 7], "column"].tolist() == ["price", "country"]
    assert_array_equal(reducer.predict(frame[::-1]), reducer.labels_[::-1])
    assert reducer.predict(frame[:1].assign(price=-300))[0] == -1
    pd.testing.assert_frame_equal(
        reducer.explain(frame), detector.fit(frame).explain(frame)
    )


def test_a_pipeline_may_start_from_texts():
    words = np.random.default_rng(0).choice(["up", "down", "left", "right"], (80, 9))
    texts = ["spam spam", *map(" ".join, words)]
    detector = make_pipeline(TfidfVectorizer(), KNNDetector())
    alarm = FPReducer(detector).fit(texts).review(texts).loc[0]
    assert alarm["kept"] and alarm["column"] == "spam"


@pytest.mark.parametrize("table", [np.asarray, sparse.csr_array])
def test_a_gap_counts_only_where_normal_rows_have_none(table):
    rows = cloud(3, 300)
    rows[::5, 0] = np.nan
    reducer = FPReducer(IsolationForest(random_state=0)).fit(table(rows), np.zeros(300))
    usual, unusual = reducer.p_values(table([[np.nan, 0, 0], [0, np.nan, 0]]))
    assert usual > 0.5
    assert unusual <= 2 / 301  # Only the normal row with the top score ranks higher.


@pytest.mark.parametrize(
    ("params", "n_normal"),
    [({}, 0), ({}, 8), ({"alpha": 0.01}, 98), ({"rule": "ratio"}, 3)],
)
def test_with_too_few_normal_rows_every_alarm_is_kept(params, n_normal):
    y = np.full(len(X), np.nan)
    y[5 : 5 + n_normal] = 0
    with pytest.warns(UserWarning, match="Too few rows.*Every alarm is kept"):
        reducer = eager(**params).fit(X, y)
    assert_array_equal(reducer.labels_, reducer.estimator_.labels_)
    assert reducer.review(NEW)["reason"].str.startswith("kept: too few").all()
    assert reducer.p_values(NEW).min() > reducer.alpha


@pytest.mark.parametrize(("n_rows", "y"), [(10, None), (10, [1] + [0] * 9)])
@pytest.mark.filterwarnings("ignore:Too few rows")
def test_with_just_enough_rows_the_worst_alarm_is_kept(n_rows, y):
    reducer = FPReducer(KNNDetector(2, contamination=0.1))
    with pytest.warns(UserWarning, match=r"n_neighbors \(15\) is too many"):
        assert reducer.fit_predict(X[4 : 4 + n_rows], y)[0] == -1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"alpha": 0}, "alpha"),
        ({"alpha": 1.5}, "alpha"),
        ({"ratio": 0}, "ratio"),
        ({"rule": "thesis"}, "rule"),
        ({"n_neighbors": 1}, "n_neighbors"),
        ({"estimator": "lof"}, "must be an outlier detector"),
        ({"estimator": LocalOutlierFactor}, "estimator"),
        ({"estimator": make_pipeline(StandardScaler())}, "must be an outlier detector"),
        ({"estimator": LocalOutlierFactor(metric="precomputed")}, "precomputed"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        FPReducer(**params).fit(X)


def test_a_review_without_alarms_still_has_columns_of_text():
    alarms = FPReducer(LocalOutlierFactor(threshold=99)).fit(X).review(X)
    assert len(alarms["reason"].str.upper()) == len(alarms["column"].str.upper()) == 0


@pytest.mark.parametrize("n_codes", [1, 30])
def test_a_code_among_the_normal_rows_excuses_no_outlier(n_codes):
    rows = cloud(6)
    rows[:10, 2], rows[100 : 100 + n_codes, 2] = np.arange(10, 20), -9999
    assert (FPReducer().fit_predict(rows, np.arange(1000) < 10)[:10] == -1).all()


@pytest.mark.parametrize("table", [np.asarray, sparse.csr_array])
def test_a_reducer_with_labels_and_a_scaler_is_saved(table, tmp_path):
    detector = make_pipeline(
        StandardScaler(with_mean=False), KNNDetector(contamination=0.3)
    )
    reducer = FPReducer(detector).fit(table(X), np.where(np.arange(len(X)) < 20, 1, Y))
    save(reducer, tmp_path / "model")
    rows = table(np.vstack([NEW, X]))
    pd.testing.assert_frame_equal(
        load(tmp_path / "model").review(rows), reducer.review(rows)
    )
