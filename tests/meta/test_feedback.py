import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import rankdata
from sklearn import ensemble, neighbors
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skoutlier import (
    AutoDetector,
    FeedbackDetector,
    IsolationForest,
    KNNDetector,
    LocalOutlierFactor,
    SampledKNNDetector,
    load,
    save,
)
from skoutlier._core.adapters import flagged_rows, outlier_scores
from skoutlier._meta.feedback.forest import SimilarityForest
from skoutlier.metrics import average_precision_scorer
from tests.common import cloud


def with_faults(seed=0):
    """The first 60 rows are faults, which no column and no distance gives away."""
    rows = cloud(5, 2000, seed)
    rows[:60, :2] = [1.6, -1.6] + 0.15 * rows[:60, :2]
    return rows


X, IS_FAULT = with_faults(), np.arange(2000) < 60
TEN_KNOWN = np.where(np.arange(2000) < 10, -1, np.nan)

each_estimator = pytest.mark.parametrize(
    "estimator",
    [
        AutoDetector(random_state=0),
        LocalOutlierFactor(),
        neighbors.LocalOutlierFactor(),
        ensemble.IsolationForest(n_estimators=20, contamination=0.01, random_state=0),
        make_pipeline(StandardScaler(), KNNDetector()),
    ],
    ids=["auto", "lof", "sklearn-lof", "sklearn-forest", "pipeline"],
)


def quick(**params):
    return FeedbackDetector(KNNDetector(**params), random_state=0)


@each_estimator
def test_without_labels_it_ranks_and_flags_as_its_detector(estimator):
    detector = FeedbackDetector(estimator).fit(X[:500])
    for rows in X[:500], 1.5 * X[500:700]:
        expected = outlier_scores(detector.estimator_, rows)
        assert_array_equal(rankdata(-detector.score_samples(rows)), rankdata(expected))
        assert_array_equal(
            detector.predict(rows) == -1, flagged_rows(detector.estimator_, rows)
        )


@each_estimator
def test_ten_known_outliers_find_their_kind(estimator):
    detector, new = FeedbackDetector(estimator, 0).fit(X, TEN_KNOWN), with_faults(1)
    assert (
        average_precision_score(IS_FAULT, outlier_scores(detector.estimator_, new))
        < 0.3
    )
    assert average_precision_score(IS_FAULT, -detector.score_samples(new)) > 0.7
    assert (detector.labels_[10:60] == -1).mean() > 0.6
    assert (detector.labels_[60:] == -1).mean() < 0.04
    assert detector.explain(new[:60])[:, :2].sum(axis=1).mean() > 0.7


@settings(max_examples=15)
@given(st.integers(0, 999), st.floats(0, 1), st.floats(0, 1))
def test_labelled_rows_keep_their_labels(seed, share_known, share_outliers):
    rng = np.random.default_rng(seed)
    rows = np.vstack([X[:60], [[1e6, 0, 0, 0, 0]]])
    y = (rng.random(61) < share_outliers).astype(object)
    y[rng.random(61) > share_known] = np.nan
    known, detector = ~pd.isna(y), quick().fit(rows, y)
    assert_array_equal(detector.labels_[known] == -1, y[known].astype(bool))
    assert_array_equal(detector.predict(rows), detector.labels_)
    assert sorted(detector.suggest(100)) == np.flatnonzero(~known).tolist()


def test_duplicates_share_a_verdict_unless_they_have_their_own():
    rows = np.vstack([X[:100], X[[70, 71, 71]]])
    y = np.full(103, np.nan)
    y[[70, 71, 101]] = 1, 1, 0
    assert_array_equal(
        quick().fit(rows, y).labels_[[70, 100, 71, 101]], [-1, -1, -1, 1]
    )


@pytest.mark.parametrize("estimator", [None, KNNDetector(), IsolationForest()])
def test_a_blatant_outlier_of_another_kind_is_flagged(estimator):
    rows, y = X.copy(), np.where(np.arange(2000) < 10, 1, np.nan)
    rows[100:110, 3], y[100:110] = 1e7 + np.arange(10) * 1e6, 0  # Known to be harmless.
    rows[200, 4] = 1e6
    detector = FeedbackDetector(estimator, 0).fit(rows, y)
    assert detector.labels_[200] == -1
    assert detector.predict([[0, 0, -1e6, 0, 0]]) == -1
    assert detector.reasons(rows).loc[200, "column"] == "x4"


def test_false_alarms_lower_their_kind():
    rows = X.copy()
    rows[60:100, 4], rows[100:110, 3] = np.linspace(8, 30, 40), np.linspace(7, 9, 10)
    y = np.full(2000, np.nan)
    y[60:100:4] = 0
    before, after = (
        quick(n_neighbors=40).fit(rows, labels).suggest(10) for labels in (None, y)
    )
    assert (before < 100).all()
    assert (after >= 100).sum() >= 7


def test_the_review_loop_beats_the_fixed_ranking():
    rows, detector, y = X.copy(), quick(), np.full(2000, np.nan, object)
    rows[:2, 4] += [6, -7]  # Two of the faults stand out.
    for _ in range(5):
        picked = detector.fit(rows, y).suggest(10)
        y[picked] = IS_FAULT[picked].tolist()
    assert IS_FAULT[quick().fit(rows).suggest(50)].sum() < 10
    assert IS_FAULT[~pd.isna(y)].sum() > 20


def test_suggestions_skip_near_duplicates():
    rows = X.copy()
    rows[:30] = 50 + 0.02 * cloud(5, 30)
    rows[30:40] = -40
    detector = quick(n_neighbors=50)
    picked = detector.fit(rows).suggest(10)
    assert ((picked < 30).sum(), (picked < 40).sum()) == (1, 2)
    y = np.full(2000, np.nan)
    y[picked[:2]] = -1
    assert (detector.fit(rows, y).suggest(10) >= 40).all()
    with pytest.raises(ValueError, match="n == -1"):
        detector.suggest(-1)


def test_after_false_alarms_only_the_suggestions_spread():
    rows = X.copy()
    rows[:30, 0] += 30
    rows[30, 1] = -40
    y = np.where(np.arange(2000) == 30, 0, np.nan)
    before, after = (quick(n_neighbors=50).fit(rows, v).suggest(10) for v in (None, y))
    assert (before < 30).sum() == 9 and 1 <= (after < 30).sum() <= 5


def test_p_values_hold_with_labels():
    """The labels are those of a review, which favours rows with high scores."""
    p = []
    for seed in range(6):
        rows, y = cloud(5, 600, seed), np.full(600, np.nan)
        rows[:5, 0] += 4
        y[np.argsort(-np.linalg.norm(rows, axis=1))[:30]], y[:5] = 0, 1
        p.append(quick().fit(rows, y).p_values(cloud(5, 2000, seed + 50)))
    for level in 0.01, 0.05, 0.2:
        assert (
            level / 2
            < (np.array(p) <= level).mean()
            < level + 3 * np.sqrt(level / 3600)
        )


def test_p_values_hold_over_a_detector_that_favours_its_training_rows():
    p = [
        FeedbackDetector(SampledKNNDetector(), 0)
        .fit(np.exp(cloud(60, 200, seed)))
        .p_values(np.exp(cloud(60, 500, seed + 9)))
        for seed in range(4)
    ]
    assert (np.array(p) <= 0.05).mean() < 0.07


def test_labels_without_a_pattern_raise_few_alarms():
    shares = [
        (quick().fit(cloud(5, 2000, seed), TEN_KNOWN).labels_ == -1).mean()
        for seed in range(8)
    ]
    assert np.mean(shares) < 0.03


@pytest.mark.parametrize("n_verdicts", [1, 2, 3, 5, 10])
def test_confirming_alarms_adds_no_alarms(orders, n_verdicts):
    table, y = orders[0], np.full(1500, np.nan)
    table.iloc[:10, 3] *= np.geomspace(10, 1000, 10)
    detector = FeedbackDetector(random_state=0)
    before = detector.fit_predict(table)
    assert (before[:10] == -1).all()
    y[:n_verdicts] = -1
    assert_array_equal(detector.fit_predict(table, y), before)
    new = table.assign(weight=table["weight"].to_numpy()[::-1])
    assert_array_equal(detector.predict(new), detector.estimator_.predict(new))


@pytest.mark.parametrize("n_verdicts", [1, 2, 3, 5])
def test_a_chance_resemblance_is_neither_an_alarm_nor_a_reason(orders, n_verdicts):
    table, detector = orders[0], FeedbackDetector(random_state=0)
    before, n_misled = detector.fit_predict(table), 0
    for seed in range(10):
        y = np.where(
            np.random.default_rng(seed).permutation(1500) < n_verdicts, -1, np.nan
        )
        added = (detector.fit_predict(table, y) < before) & np.isnan(y)
        reviewed = table.iloc[[*np.flatnonzero(y == -1), *detector.suggest(3)]]
        reasons = detector.reasons(reviewed, top=len(reviewed))["reason"]
        n_misled += added.any() or reasons.str.contains("resembles").any()
    assert n_misled <= 2  # Each of the two tests errs one time in twenty.


def test_an_alarm_that_no_single_value_explains_says_so():
    rows = np.random.default_rng(0).integers(0, 2, (2000, 12)).astype(float)
    rows[:40] = rows[0]
    rows += 0.01 * cloud(12, 2000) * (np.arange(12) == 11)
    detector = quick().fit(rows, np.where(np.arange(2000) < 5, -1, np.nan))
    reasons = detector.reasons(rows[5:40])["reason"]
    assert len(reasons) > 25
    assert reasons.str.contains("resembles the known outliers, though in no").all()


def test_the_trees_follow_their_definition():
    rows = X[:300].copy()
    rows[::7, 0] = np.nan
    groups = np.arange(10), np.arange(100, 105), np.arange(10, 300)
    forest, out_of_bag = SimilarityForest.fit(rows, *groups, seed=0, n_jobs=1)

    def leaf(row, node):
        while left := forest.children[node]:
            node = left + (not row[forest.features[node]] <= forest.thresholds[node])
        return forest.values[node]

    expected = [np.mean([leaf(row, root) for root in forest.roots]) for row in rows]
    assert_allclose(forest.similarity(rows, 1), expected)
    assert_allclose(forest.values[forest.roots], 1 / (2 + 5 / 15))
    assert out_of_bag[:10].mean() < np.mean(expected[:10])
    assert out_of_bag[60:].mean() > np.mean(expected[60:])


def test_a_refit_reuses_the_detector_only_if_nothing_changed():
    rows, detector = X[:300].copy(), FeedbackDetector(IsolationForest())
    first = detector.fit(rows).estimator_
    assert detector.fit(rows.copy(), TEN_KNOWN[:300]).estimator_ is first
    assert FeedbackDetector(IsolationForest()).fit(rows).estimator_ is not first
    rows[5, 2] = 99
    assert detector.fit(rows).outlier_scores_.argmax() == 5
    assert (
        detector.set_params(estimator__n_estimators=7).fit(rows).estimator_.n_estimators
        == 7
    )


def test_a_function_is_not_mistaken_for_another_of_its_name():
    models = [
        FeedbackDetector(
            make_pipeline(FunctionTransformer(lambda X, j=j: X[:, [j]]), KNNDetector()),
            0,
        ).fit(X[:99])
        for j in (2, 3)
    ]
    assert not np.allclose(models[0].outlier_scores_, models[1].outlier_scores_)


@pytest.fixture
def orders():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "order": [f"A-{i}" for i in range(1500)],
            "shop": rng.choice(["north", "south", "east", "west", None], 1500),
            "price": [f"${price:.2f}" for price in rng.uniform(10, 100, 1500)],
            "weight": rng.normal(5, 1, 1500),
        },
        index=np.arange(1500)[::-1],
    )
    is_fraud = (
        (table["shop"] == "east") & table["price"].str.startswith("$9")
    ).to_numpy(bool)
    y = np.full(1500, np.nan)
    y[np.flatnonzero(is_fraud)[:10]] = -1
    return table, is_fraud, y


def test_a_raw_table_gets_reasons_whose_figures_are_true(orders):
    table, is_fraud, y = orders
    detector = FeedbackDetector(random_state=0).fit(table, y)
    assert is_fraud[detector.suggest(10)].sum() >= 8
    assert (detector.explain(table[is_fraud])["order"] < 0.05).all()
    reasons = detector.reasons(table)["reason"]
    assert reasons[table.index[y == -1]].str.startswith("labelled as an outlier").all()
    reason = reasons[table.index[detector.suggest(1)[0]]]
    east = (table["shop"] == "east")[np.isnan(y)].mean()
    assert (
        f"'east'; 10 of 10 known outliers have the same, against {100 * east:.3g}%"
        in reason
    )
    pattern = (
        r"(\d+) of 10 known outliers have \$([\d.]+) to \$([\d.]+), against ([\d.]+)%"
    )
    count, low, high, share = map(float, re.search(pattern, reason).groups())
    within = table["price"].str[1:].astype(float).between(low, high)
    assert within[y == -1].sum() == count
    assert 100 * within[np.isnan(y)].mean() == pytest.approx(share, rel=0.01)


def test_a_model_with_labels_is_saved(orders, tmp_path):
    table, is_fraud, y = orders
    y[np.flatnonzero(~is_fraud)[:10]] = 1
    detector = FeedbackDetector().fit(table[:1200], y[:1200])
    save(detector, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.score_samples(table), detector.score_samples(table))
    assert_array_equal(loaded.suggest(), detector.suggest())
    pd.testing.assert_frame_equal(loaded.reasons(table), detector.reasons(table))


@pytest.mark.parametrize("field", ["columns", "roots", "features", "children"])
def test_damaged_trees_are_refused(field):
    forest = quick().fit(X[:200], TEN_KNOWN[:200])._outlier_forest
    with pytest.raises(ValueError, match="inconsistent"):
        forest._replace(**{field: getattr(forest, field) + 10**6}).checked(5)


def test_it_learns_from_texts_and_sparse_rows():
    words = np.random.default_rng(0).choice([f"w{i}" for i in range(400)], (300, 6))
    words[:30, 0] = "void"
    texts = [*map(" ".join, words)]
    pipeline = make_pipeline(TfidfVectorizer(), KNNDetector())
    detector = FeedbackDetector(pipeline, 0).fit(texts, TEN_KNOWN[:300])
    assert (detector.suggest(20) < 30).all()
    assert detector.reasons(texts).loc[20, "column"] == "void"
    assert sparse.issparse(detector.explain(texts[:3]))


def test_a_grid_search_tunes_its_detector():
    rows = cloud(3, 600)
    rows[::30] *= 6
    y = np.where(np.arange(600) % 30 == 0, 1, np.where(np.arange(600) % 2, 0, np.nan))
    grid = {"estimator__threshold": [0.0, 1.5]}
    search = GridSearchCV(quick(), grid, cv=KFold(2)).fit(rows, y)
    assert search.best_params_ == {"estimator__threshold": 1.5}
    assert average_precision_scorer(search, rows, y) == pytest.approx(1)
