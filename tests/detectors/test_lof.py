import inspect

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors

from skoutlier import LocalOutlierFactor
from skoutlier.datasets import fetch_adbench, fetch_microarray
from tests import reference
from tests.common import cloud, small_integers


def test_published_values():
    scores = LocalOutlierFactor(2).fit(reference.SIX_ROWS).outlier_scores_
    assert_allclose(
        scores, [1.03547, 0.982873, 0.982873, 1.08662, 1.25142, 2.46937], rtol=1e-5
    )


def test_ties_are_all_neighbors():
    scores = LocalOutlierFactor(3).fit(np.arange(1, 8)[:, None]).outlier_scores_
    half = [1.067901, 1.067901, 1.013393]
    assert_allclose(scores, [*half, 0.873016, *half[::-1]], rtol=1e-6)


def test_published_microarray_scores(fetch_or_skip):
    X, y = fetch_or_skip(fetch_microarray, "chowdary", return_X_y=True)
    detector = LocalOutlierFactor(25, threshold=1.4).fit(X)
    flagged = np.sort(detector.outlier_scores_[detector.labels_ == -1])
    expected = [1.420, 1.488, 7.727, 7.831, 8.620, 8.949, 9.531, 10.376]
    assert_allclose(flagged, expected, atol=6e-4)


@pytest.mark.parametrize(
    "params",
    [{}, {"algorithm": "brute"}, {"metric": "cityblock"}, {"metric": "canberra"}],
    ids=str,
)
@given(X=small_integers(min_distinct=2), k=st.integers(4, 7))
def test_definition_with_ties_and_duplicates(params, X, k):
    metric = params.get("metric", "euclidean")
    detector = LocalOutlierFactor(k, novelty=True, **params).fit(X)
    assert_allclose(detector.outlier_scores_, reference.lof(X, k, metric=metric))
    new = np.vstack([X[:5], X[:5] + 0.5])
    assert_allclose(-detector.score_samples(new), reference.lof(X, k, new, metric))


@given(X=small_integers(min_distinct=2), k=st.integers(4, 7))
def test_a_precomputed_matrix_with_ties_and_duplicates(X, k):
    detector = LocalOutlierFactor(k, metric="precomputed").fit(cdist(X, X))
    assert_allclose(detector.outlier_scores_, reference.lof(X, k))


def test_a_neighborhood_holds_at_most_ten_times_k():
    X = np.vstack([np.eye(300), 5 * np.eye(300)[:1] + 1])
    scores = LocalOutlierFactor(3).fit(X).outlier_scores_
    assert_allclose(scores[:-1], 1)
    assert scores[-1] > 5


def test_parameters_are_scikit_learns_in_its_order():
    theirs = list(inspect.signature(neighbors.LocalOutlierFactor).parameters.values())
    ours = list(inspect.signature(LocalOutlierFactor).parameters.values())[
        : len(theirs)
    ]
    assert [(p.name, p.kind, p.default) for p in ours] == [
        (p.name, p.kind, p.default) for p in theirs
    ]


@pytest.mark.parametrize(
    ("n_columns", "params"),
    [
        (3, {}),
        (60, {}),
        (3, {"n_neighbors": 1}),
        (3, {"n_neighbors": 100, "contamination": 0.1}),
        (4, {"algorithm": "brute"}),
        (40, {"algorithm": "kd_tree"}),
        (4, {"algorithm": "ball_tree", "leaf_size": 5}),
        (4, {"metric": "cosine"}),
        (60, {"metric": "cosine"}),
        (4, {"p": 1}),
        (4, {"p": 3}),
        (4, {"metric": "chebyshev", "n_neighbors": 1}),
        (4, {"metric": "sqeuclidean"}),
        (6, {"metric": "correlation"}),
        (2, {"metric": "haversine"}),
        (2, {"metric_params": {"w": np.array([1.0, 5.0])}}),
        (2, {"metric": "mahalanobis", "metric_params": {"VI": np.diag([1.0, 5.0])}}),
        (2, {"metric": lambda a, b: np.abs(a - b).sum(), "n_neighbors": 5}),
    ],
)
def test_equals_scikit_learn_without_ties(n_columns, params):
    X, new = cloud(n_columns, 300) / 3, cloud(n_columns, 30, seed=1) / 3
    ours = LocalOutlierFactor(novelty=True, **params).fit(X)
    theirs = neighbors.LocalOutlierFactor(novelty=True, **params).fit(X)
    assert_allclose(
        ours.negative_outlier_factor_, theirs.negative_outlier_factor_, rtol=1e-6
    )
    assert_allclose(ours.offset_, theirs.offset_, rtol=1e-6)
    for rows in (new, X[:30]):
        assert_allclose(ours.score_samples(rows), theirs.score_samples(rows), rtol=1e-6)
    for rows in (None, new):
        for mine, expected in zip(
            ours.kneighbors(rows), theirs.kneighbors(rows), strict=True
        ):
            assert_allclose(mine, expected, rtol=1e-6)
        for mode in ("connectivity", "distance"):
            graphs = [
                m.kneighbors_graph(rows, 4, mode).toarray() for m in (ours, theirs)
            ]
            assert_allclose(*graphs, rtol=1e-6)
    for name in (
        "effective_metric_",
        "effective_metric_params_",
        "n_samples_fit_",
        "n_neighbors_",
    ):
        np.testing.assert_equal(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_equals_scikit_learn_on_sparse_rows(metric):
    X = sparse.random(400, 200, density=0.1, format="csr", random_state=0)
    ours = LocalOutlierFactor(metric=metric).fit(X)
    theirs = neighbors.LocalOutlierFactor(metric=metric).fit(X)
    assert_allclose(
        ours.negative_outlier_factor_, theirs.negative_outlier_factor_, rtol=1e-6
    )


def test_equals_scikit_learn_on_real_data(fetch_or_skip):
    X, _ = fetch_or_skip(fetch_adbench, "Wilt", return_X_y=True)
    expected = neighbors.LocalOutlierFactor().fit(X).negative_outlier_factor_
    assert_allclose(
        LocalOutlierFactor().fit(X).negative_outlier_factor_, expected, rtol=1e-6
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_row_of_zeros_is_at_one_from_all_under_cosine(container):
    X = np.hstack([np.abs(cloud(5, 50)), np.zeros((50, 50))])
    detector = LocalOutlierFactor(5, metric="cosine").fit(container(X))
    assert_allclose(detector.kneighbors(container(0 * X[:1]))[0], 1)


def test_a_precomputed_graph():
    X, new = cloud(3, 300), cloud(3, 20, seed=1)
    graphs = neighbors.KNeighborsTransformer(n_neighbors=20)
    ours = LocalOutlierFactor(metric="precomputed", novelty=True).fit(
        graphs.fit_transform(X)
    )
    direct = LocalOutlierFactor(novelty=True).fit(X)
    assert_allclose(ours.outlier_scores_, direct.outlier_scores_)
    assert_allclose(
        ours.score_samples(graphs.transform(new)), direct.score_samples(new)
    )
    with pytest.raises(ValueError, match="30 neighbors per sample are required"):
        LocalOutlierFactor(30, metric="precomputed").fit(graphs.transform(X))


def test_a_precomputed_graph_with_duplicates_stays_tame():
    X = cloud(3, 300)
    X = np.vstack([[[9, 9, 9]], X, np.tile(X[0], (100, 1))])
    graph = neighbors.KNeighborsTransformer(n_neighbors=20).fit_transform(X)
    assert (
        LocalOutlierFactor(metric="precomputed").fit(graph).outlier_scores_.argmax()
        == 0
    )


@given(X=small_integers(), k=st.integers(1, 7))
def test_kneighbors_lists_rows_with_their_duplicates(X, k):
    detector = LocalOutlierFactor(3).fit(X)
    true = cdist(X, X)
    for queries, first in ((None, 1), (X, 0)):
        distances, indices = detector.kneighbors(queries, k)
        assert_allclose(distances, np.sort(true, axis=1)[:, first : first + k])
        assert_allclose(distances, np.take_along_axis(true, indices, axis=1))
        assert all(len(set(row)) == k for row in indices)
    assert (detector.kneighbors(None, k)[1] != np.arange(len(X))[:, None]).all()


def test_float32_in_float32_out():
    X = cloud().astype(np.float32)
    detector = LocalOutlierFactor(novelty=True, contamination=0.1).fit(X)
    assert detector.negative_outlier_factor_.dtype == np.float32
    assert detector.decision_function(X).dtype == np.float32
    assert_array_equal(
        detector.predict() == -1, detector.negative_outlier_factor_ < detector.offset_
    )


def test_explain_says_when_there_are_no_columns():
    X = cdist(*[cloud(2, 30)] * 2)
    with pytest.raises(ValueError, match="made of columns"):
        LocalOutlierFactor(5, metric="precomputed").fit(X).explain(X)


@pytest.mark.parametrize(
    "params",
    [
        {"metric": lambda a, b: abs(a - b).sum()},
        {"metric": "cosine"},
        {"metric": "correlation"},
        {"metric": "canberra"},
        {"metric": "nan_euclidean"},
        {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 7)}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(6) + 0.1}},
        {"p": 3},
    ],
    ids=lambda params: getattr(params.get("metric"), "__name__", str(params)),
)
def test_every_metric_with_columns_blames_the_wrong_one(params):
    X = cloud(6, 100) / 10 + np.arange(1, 7)
    X[0, 2] = 6
    detector = LocalOutlierFactor(**params).fit(X)
    assert detector.explain(X)[0].argmax() == 2
    assert detector.reasons(X, top=1)["column"].tolist() in ([2], ["x2"])


@pytest.mark.parametrize("n_duplicates", [6, 15, 60, 500])
def test_duplicates_change_no_other_factor(n_duplicates):
    X = cloud(1, 300)
    with_duplicates = np.vstack([X, np.tile(X[abs(X).argmin()], (n_duplicates, 1))])
    scores = LocalOutlierFactor().fit(with_duplicates).outlier_scores_[:300]
    expected = neighbors.LocalOutlierFactor().fit(X).negative_outlier_factor_
    others = np.arange(300) != abs(X).argmin()
    assert_allclose(scores[others], -expected[others], rtol=1e-6)


def test_a_far_clump_among_few_unique_rows():
    X = np.r_[1000 + cloud(1, 5), np.arange(1000)[:, None] % 5]
    assert_array_equal(
        np.flatnonzero(LocalOutlierFactor().fit_predict(X) < 0), range(5)
    )


def test_the_threshold_rises_only_on_data_with_ties():
    X = np.random.default_rng(0).standard_cauchy((1000, 3))
    detector = LocalOutlierFactor().fit(X)
    assert detector.offset_ == -1.5 and (detector.labels_ == -1).mean() > 0.1
    assert 0.03 < (LocalOutlierFactor().fit_predict(X.round()) == -1).mean() <= 0.05
    assert LocalOutlierFactor().fit(cloud().round(1)).offset_ == -1.5
    assert LocalOutlierFactor().fit(np.vstack([X, X[0]])).offset_ == -1.5
    rng = np.random.default_rng(0)
    zeros = rng.lognormal(size=(300, 30)) * (rng.random((300, 30)) < 0.2)
    assert (LocalOutlierFactor().fit_predict(zeros) == -1).mean() <= 0.05


@pytest.mark.filterwarnings("ignore:n_neighbors")
@pytest.mark.parametrize(("n_rows", "n_far"), [(5, 1), (21, 1), (24, 4), (30, 10)])
def test_far_rows_do_not_hide_in_a_small_table(n_rows, n_far):
    X = cloud(2, n_rows)
    X[:n_far, 0] += 1e6
    detector = LocalOutlierFactor().fit(X)
    assert detector.n_neighbors_ == n_rows // 2
    assert (detector.labels_[:n_far] == -1).all()


def test_explain_follows_the_metrics_weights():
    X = np.vstack([[[9.0, 9.0]], cloud(2, 100)])
    detector = LocalOutlierFactor(metric_params={"w": np.array([1.0, 50.0])}).fit(X)
    assert detector.explain(X[:1])[0, 1] > 0.9


@pytest.mark.parametrize(
    "params",
    [
        {"n_neighbors": 0},
        {"n_neighbors": 2.5},
        {"algorithm": "fast"},
        {"leaf_size": 0},
        {"metric": "near"},
        {"p": 0},
        {"metric_params": 3},
        {"novelty": "yes"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(params):
    with pytest.raises((TypeError, ValueError), match=next(iter(params))):
        LocalOutlierFactor(**params).fit(cloud(2, 30))


def test_an_undefined_distance_is_named():
    X = np.vstack([np.ones(4), cloud(4, 30)])
    with pytest.raises(ValueError, match="'correlation' is not finite"):
        LocalOutlierFactor(metric="correlation").fit(X)


@pytest.mark.filterwarnings("error")
def test_booleans_under_a_boolean_metric_draw_no_warning():
    rows = np.random.default_rng(0).random((200, 40)) < 0.4
    ours = LocalOutlierFactor(metric="jaccard").fit(rows)
    nearest = np.sort(cdist(rows, rows, "jaccard"))[:, 1:21]
    assert_allclose(ours.kneighbors()[0], nearest)


def test_a_changed_offset_relabels_the_training_rows():
    detector = LocalOutlierFactor(novelty=True).fit(cloud())
    detector.offset_ = -1.1
    assert_array_equal(detector.predict() == -1, detector.outlier_scores_ > 1.1)


@pytest.mark.parametrize(("n_values", "n_far"), [(2, 5), (5, 15)])
def test_a_far_clump_that_outnumbers_the_other_unique_rows(n_values, n_far):
    X = (np.arange(600.0) % n_values)[:, None]
    X[:n_far] = 1000 + 0.05 * cloud(1, n_far)
    detector = LocalOutlierFactor().fit(X)
    assert_array_equal(np.flatnonzero(detector.labels_ == -1), range(n_far))
    assert_allclose(detector.outlier_scores_, reference.lof(X, 20))


def test_ties_never_excuse_a_blatant_factor():
    labels = LocalOutlierFactor().fit_predict([[0]] * 36 + [[1]] * 2 + [[1e6]] * 2)
    assert labels.tolist() == [1] * 38 + [-1] * 2
