import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import covariance, ensemble, neighbors, svm
from sklearn.base import clone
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


def brute_p_values(rows, normal, calibrating, q):
    def distance(row):
        near = nearest_others(row, normal, q)
        overall = np.unique(np.vstack([normal, row]), axis=0).var(axis=0)
        local = np.atleast_2d(np.cov(near.T))
        widened = local + np.diag(0.2 * np.diag(local) + 0.01 * overall)
        deviation = row - near.mean(axis=0)
        return deviation @ np.linalg.solve(widened, deviation)

    usual = np.array([distance(row) for row in calibrating])
    others = [usual[(calibrating != row).any(axis=1)] for row in rows]
    return np.array(
        [
            (1 + (rest >= distance(row)).sum()) / (1 + len(rest))
            for row, rest in zip(rows, others, strict=True)
        ]
    )


@given(st.integers(0, 999), st.integers(1, 12), st.integers(2, 9), st.booleans())
def test_p_values_follow_their_definition(seed, n_columns, q, labelled):
    rng = np.random.default_rng(seed)
    rows = rng.standard_t(3, (50, n_columns)) @ rng.normal(size=(n_columns, n_columns))
    train = rows[:40]
    y = np.repeat([0, 1, np.nan], [25, 3, 12]) if labelled else None
    reducer = eager(n_neighbors=q).fit(train, y)
    normal = train[:25] if labelled else train[reducer.estimator_.labels_ == 1]
    expected = brute_p_values(rows, normal, normal if labelled else train, q)
    assert_allclose(reducer.p_values(rows), expected)
    kept = (reducer.estimator_.labels_ == -1) & (expected[:40] <= 0.1)
    assert_array_equal(reducer.labels_ == -1, kept)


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
    monkeypatch.setattr("skoutlier._meta.reducer.estimator._CALIBRATING_ROWS", 1000)
    sampled = eager().fit(rows).p_values(NEW[:, :3])
    assert sampled.min() == 1 / 1001
    assert_allclose(sampled, in_full, atol=0.05)
    assert_array_equal(eager().fit(rows[::-1]).p_values(NEW[:, :3]), sampled)


def test_batches_do_not_matter(monkeypatch):
    expected = eager().fit(X).p_values(NEW)
    monkeypatch.setattr("skoutlier._meta.reducer.normal_rows._BATCH_ENTRIES", 500)
    assert_array_equal(eager().fit(X).p_values(NEW), expected)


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


@each_detector()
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
    assert_allclose(reducer.p_values(X), eager().fit(rows, Y).p_values(rows))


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
    assert_array_equal(alarms["kept"], alarms["reason"].str.startswith("kept: p = "))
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
    assert unusual == 1 / 301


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
