import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skoutlier import IsolationForest
from tests.common import price_list


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def scores(X, **parameters):
    return IsolationForest(random_state=0, **parameters).fit(X).outlier_scores_


def c(n):
    return 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n if n > 2 else n - 1


def path_lengths(X, rng, depth, max_depth):
    """Each row's path length in one tree, grown straight from the definition."""
    varying = np.flatnonzero(np.ptp(X, axis=0))
    if depth == max_depth or len(varying) == 0:
        return np.full(len(X), depth + c(len(X)))
    values = X[:, rng.choice(varying)]
    left = values <= rng.uniform(values.min(), values.max())
    lengths = np.empty(len(X))
    for side in left, ~left:
        lengths[side] = path_lengths(X[side], rng, depth + 1, max_depth)
    return lengths


def test_scores_follow_the_definition(rng):
    X = np.c_[rng.lognormal(size=16), rng.integers(3, size=16), np.ones(16)]
    X[-3:] = X[0]
    mean = np.mean([path_lengths(X, rng, 0, 4) for _ in range(2000)], axis=0)
    assert_allclose(scores(X, n_estimators=20_000), 2 ** (-mean / c(16)), atol=0.01)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"max_samples": 0.1}, {"max_features": 1}, {"max_samples": 700}],
    ids=str,
)
def test_agrees_with_scikit_learn(rng, parameters):
    X, new = rng.standard_t(4, size=(700, 3)), rng.normal(scale=3, size=(50, 3))
    ours = IsolationForest(n_estimators=3000, random_state=0, **parameters).fit(X)
    theirs = ensemble.IsolationForest(n_estimators=400, random_state=0, **parameters)
    theirs.fit(X)
    assert ours.max_samples_ == theirs.max_samples_
    for rows in X, new:
        gap = ours.score_samples(rows) - theirs.score_samples(rows)
        assert np.abs(gap).mean() < 0.012  # 400 trees leave noise of about 0.006.


def test_bootstrap_leaves_rows_out():
    X = np.array([[0.0], [1.0], [2.0], [100.0]])
    assert scores(X, bootstrap=True)[-1] < scores(X)[-1] - 0.05


def test_the_seed_alone_decides_the_scores(rng):
    X = rng.normal(size=(6000, 4))
    assert_array_equal(scores(X, n_jobs=1), scores(X, n_jobs=3))
    other = IsolationForest(random_state=1).fit(X).outlier_scores_
    assert not np.array_equal(scores(X), other)


@given(
    arrays(
        float,
        st.tuples(st.integers(1, 40), st.integers(1, 5)),
        elements=st.sampled_from([0, 0, 0, 1, -2.5, np.nan, 1e308, -1e308, 5e-324]),
    ),
    st.booleans(),
)
def test_sparse_and_dense_tables_give_the_same_valid_scores(X, bootstrap):
    forest = IsolationForest(n_estimators=8, bootstrap=bootstrap, random_state=0)
    expected, shares = forest.fit(X).outlier_scores_, forest.explain(X)
    assert ((expected > 0) & (expected < 1)).all()
    assert_allclose(shares.sum(axis=1), 1)
    stored = sparse.csc_array(X)
    assert_array_equal(forest.score_samples(stored), -expected)
    assert_allclose(forest.explain(stored).toarray(), shares)
    assert_array_equal(forest.fit(stored).outlier_scores_, expected)


def test_a_very_wide_sparse_table_stays_sparse(rng):
    X = sparse.random_array(
        (2000, 1_000_000), density=1e-5, random_state=rng, format="csr"
    )
    busy = sparse.csr_array(X.sum(axis=0)[None] * 2)
    forest = IsolationForest(n_estimators=20, random_state=0).fit(X)
    assert forest.predict(busy) == -1
    assert forest.explain(busy).nnz <= 20 * 8


@pytest.mark.parametrize("missing", [0.1, 0.5, 0.9])
def test_common_gaps_make_neither_kind_of_row_an_outlier(rng, missing):
    X = rng.normal(size=(3000, 3))
    X[0] = [np.nan, 8, -8]
    gap = rng.random(len(X)) < missing
    X[gap, 0] = np.nan
    forest = IsolationForest(random_state=0).fit(X)
    assert forest.labels_[0] == -1
    for rows in gap, ~gap:
        assert np.mean(forest.labels_[rows] == -1) < 0.06


def test_a_gap_first_met_at_predict_counts_as_a_usual_value(rng):
    forest = IsolationForest(random_state=0).fit(rng.lognormal(size=(1000, 2)))
    assert_array_equal(forest.predict([[np.nan, 1], [np.nan, 50]]), [1, -1])


def test_constant_and_empty_columns_change_nothing(rng):
    X = rng.normal(size=(400, 3))
    padded = np.c_[np.full(400, 7.0), X, np.full(400, np.nan)]
    assert_array_equal(scores(padded, max_features=0.7), scores(X, max_features=0.7))


@pytest.mark.parametrize("odd", [5, -5])
def test_a_row_unlike_many_copies_is_flagged_though_few_trees_sample_it(odd):
    X = np.zeros((20_000, 3))
    X[0, 1] = odd
    forest = IsolationForest(random_state=0).fit(X)
    assert_array_equal(np.flatnonzero(forest.labels_ == -1), [0])
    assert_array_equal(forest.explain(X[:1]), [[0, 1, 0]])


def test_a_copy_that_differs_by_rounding_is_still_a_copy():
    X = np.full((1000, 2), 0.3)
    X[0, 0], X[1, 1] = 0.1 + 0.2, np.nextafter(0.3, 0)
    assert_allclose(scores(X), 0.5)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("dtypes", [("f8", "f4"), ("f4", "f8")], ids=str)
def test_another_precision_keeps_the_scores_of_a_price_list(dtypes, scaled):
    steps = [StandardScaler()] * scaled + [IsolationForest(random_state=0)]
    model = make_pipeline(*steps).fit(price_list(2000).astype(dtypes[0]))
    same, other = (price_list(300, seed=1).astype(dtype) for dtype in dtypes)
    assert_allclose(model.score_samples(other), model.score_samples(same), atol=1e-3)


def test_a_cent_is_more_than_rounding():
    forest = IsolationForest(random_state=0).fit(np.tile([[4.99], [9.99]], (500, 1)))
    assert_array_equal(forest.predict(np.float32([[9.99], [9.98]])), [1, -1])


@pytest.mark.parametrize("n_planted_columns", [1, 2, 3])
def test_explain_names_a_planted_column(rng, n_planted_columns):
    X = rng.normal(size=(3000, 20))
    planted = np.argsort(rng.random((100, 20)), axis=1) < n_planted_columns
    X[:100][planted] = rng.choice([-6, 6], planted.sum())
    forest = IsolationForest(contamination=0.05, random_state=0).fit(X)
    flagged = np.flatnonzero(forest.labels_[:100] == -1)
    assert len(flagged) >= 10
    assert planted[flagged, forest.explain(X[flagged]).argmax(axis=1)].mean() >= 0.9


def test_the_model_does_not_grow_with_the_rows(rng):
    def size(n_rows):
        forest = IsolationForest(random_state=0).fit(rng.normal(size=(n_rows, 10)))
        return len(pickle.dumps(forest)) - 3 * 8 * n_rows  # Labels, and scores twice.

    assert size(50_000) < 1.2 * size(2000)


def test_a_far_value_follows_the_guards_definition(rng):
    X = rng.normal(size=(1000, 30))
    forest = IsolationForest(random_state=0).fit(X)
    median = np.sort(X[:, 4])[500]
    b, a = np.sort(abs(X[:, 4] - median))[::-1][[9, 99]]
    limit = b * max((b / a) ** 2, 2.5)
    new = np.zeros((3, 30))
    new[:, 4] = median + limit * np.array([0.99, 2, 50])
    within, *beyond = -forest.score_samples(new)
    assert_allclose(beyond, 1 - (1 - within) / np.array([2, 50]) ** 2)
    assert_array_equal(forest.explain(new[1:]).argmax(axis=1), 4)


def test_a_huge_value_in_a_constant_column_is_flagged(rng):
    forest = IsolationForest(random_state=0).fit(
        np.c_[rng.normal(size=(500, 9)), [0] * 500]
    )
    assert_array_equal(forest.predict([[0] * 9 + [1e6], [0] * 9 + [1]]), [-1, 1])


def test_too_many_samples_shrink_with_a_warning(rng):
    with pytest.warns(UserWarning, match="more than the 30 rows"):
        forest = IsolationForest(max_samples=99).fit(rng.normal(size=(30, 2)))
    assert forest.max_samples_ == 30


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0),
        ("max_samples", "all"),
        ("max_samples", 1.5),
        ("max_samples", 0),
        ("max_features", 0.0),
        ("max_features", 3),
        ("bootstrap", "yes"),
    ],
)
def test_a_bad_parameter_is_named(rng, name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        IsolationForest(**{name: value}).fit(rng.normal(size=(30, 2)))


def test_a_row_that_meets_no_surprise_is_not_spread_over_all_columns():
    words = sparse.eye_array(300, 2**20)
    X = sparse.vstack([words, sparse.csr_array((100, 2**20))])
    shares = IsolationForest(random_state=0).fit(X).explain(X)
    assert_allclose(shares.sum(axis=1), 1)
    assert np.diff(shares.indptr).max() <= 800


@pytest.mark.parametrize("n_rows", range(5, 8))
def test_a_huge_value_is_flagged_in_a_tiny_table(n_rows):
    for seed in range(5):
        X = np.random.default_rng(seed).normal(size=(n_rows, 3))
        X[0, 1] = 1e6
        assert IsolationForest(random_state=0).fit_predict(X)[0] == -1
