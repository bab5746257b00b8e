import pickle
from collections import Counter
from itertools import product

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.utils import estimator_html_repr

from skoutlier import CellDBOutlier, KNNDetector, load, save
from skoutlier._neighbors import NeighborIndex

SIX_ROWS = [[0, 0], [1, 0.1], [0, 2], [3, 1.2], [2, 4], [9, 1]]


def brute_labels(X, radius, max_count):
    return np.where((cdist(X, X) <= radius).sum(axis=1) <= max_count, -1, 1)


def table(kind, n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    shape = n_rows, n_columns
    if kind == "heavy tails":
        return rng.standard_cauchy(shape)
    if kind == "integers":
        return rng.normal(0, 3, shape).round()
    if kind == "clusters":
        X = (
            rng.normal(0, 0.05, shape)
            + rng.normal(0, 5, (6, n_columns))[np.arange(n_rows) % 6]
        )
        X[::50] += rng.normal(size=X[::50].shape)
        return X
    X = rng.normal(size=shape)
    return X[X[:, 0].argsort()] if kind == "sorted" else X


@pytest.mark.parametrize("max_count", [1, 2, 3, 4])
def test_published_counts(max_count):
    within = np.array([3, 4, 3, 2, 1, 1])
    labels = CellDBOutlier(2.5, max_count=max_count).fit_predict(SIX_ROWS)
    assert_array_equal(labels == -1, within <= max_count)


@given(
    X=arrays(
        float,
        st.tuples(st.integers(9, 80), st.integers(1, 5)),
        elements=st.integers(-4, 4),
    ),
    squared_radius=st.integers(1, 12),
    max_count=st.integers(1, 8),
    exponent=st.sampled_from([0, -900, -30, 30, 900]),
)
def test_on_the_radius_and_at_the_count(X, squared_radius, max_count, exponent):
    """On a lattice, many distances equal the radius and many counts equal M."""
    radius, unit = np.sqrt(squared_radius), 2.0**exponent
    detector = CellDBOutlier(radius * unit, max_count=max_count).fit(X * unit)
    assert_array_equal(detector.labels_, brute_labels(X, radius, max_count))
    assert_allclose(detector.outlier_scores_ / unit, np.sort(cdist(X, X))[:, max_count])


@given(
    kind=st.sampled_from(["gaussian", "heavy tails", "integers", "clusters"]),
    n_columns=st.sampled_from([1, 2, 3, 5, 9, 40]),
    max_count=st.sampled_from([1, 3, 10, 60]),
    quantile=st.floats(0.05, 0.999),
    seed=st.integers(0, 99),
)
def test_agrees_with_brute_force(kind, n_columns, max_count, quantile, seed):
    X = table(kind, 600, n_columns, seed)
    scores = np.sort(cdist(X, X))[:, max_count]
    radius = np.quantile(scores, quantile, method="lower") or 0.5
    detector = CellDBOutlier(radius, max_count=max_count).fit(X)
    assert_array_equal(detector.labels_, brute_labels(X, radius, max_count))
    assert_allclose(detector.outlier_scores_, scores)


@pytest.mark.parametrize(
    "kind", ["gaussian", "sorted", "heavy tails", "integers", "clusters"]
)
def test_many_chunks_agree_with_scipy(kind, monkeypatch):
    monkeypatch.setattr(
        "skoutlier._detectors.cells.source.chunk_length", lambda _: 5000
    )
    X = table(kind, 60_000, 3)
    scores = KDTree(X).query(X, [11])[0][:, 0]
    radius = np.quantile(scores, 0.995, method="lower")
    detector = CellDBOutlier(radius).fit(X)
    assert_array_equal(detector.labels_ == -1, scores > radius)
    assert_array_equal(detector.predict(X), detector.labels_)
    assert_allclose(
        scores[detector.outlier_indices_], -np.sort(-scores[scores > radius])
    )


def test_a_decimal_distance_on_the_radius_is_within_it():
    assert 0.4 - 0.1 > 0.3
    detector = CellDBOutlier(0.3, max_count=1).fit([[0.1], [0.4], [0.7000001]])
    assert_array_equal(detector.labels_, [1, 1, -1])
    assert_array_equal(detector.decision_function([[0.1], [0.4]]), 0)


@pytest.mark.parametrize("method", ["exact", "probabilistic"])
@pytest.mark.parametrize("far", [1e15, 1e200, 1.7e308])
def test_sentinels_leave_the_other_rows_alone(far, method):
    X = table("gaussian", 3000, 2)
    # Twelve rows share the sentinel, and are close in the other column.
    extra = [[-far, 0], [far / 2, 5], *([far, y / 100] for y in range(12))]
    plain = CellDBOutlier(0.4, method=method).fit(X)
    detector = CellDBOutlier(0.4, method=method).fit(np.vstack([X, extra]))
    assert_array_equal(detector.labels_, [*plain.labels_, -1, -1] + [1] * 12)
    assert_allclose(detector.outlier_scores_[:3000], plain.outlier_scores_)
    assert detector.outlier_scores_[3002] == pytest.approx(0.1)
    if far < 1e250:  # The metric clips larger values.
        assert_allclose(detector.outlier_scores_[3000:3002], [far, far / 2])
    assert sum(detector.cells_.counts) == 3014


def test_rounding_never_packs_far_rows_into_one_cell():
    X = 2.0**62 + 1024 * np.arange(300.0).repeat(2)[:, None]
    assert (CellDBOutlier(700, max_count=2).fit_predict(X) == -1).all()


@pytest.mark.parametrize(
    ("far_fraction", "n_rows", "max_count"),
    [
        (0.9, 1000, 100),
        (np.float32(0.99), 1000, 10),
        (1 - 7 / 300, 300, 7),
        (0.9, 999, 99),
    ],
)
def test_far_fraction(far_fraction, n_rows, max_count):
    X = table("gaussian", n_rows, 2)
    detector = CellDBOutlier(1, far_fraction=far_fraction).fit(X)
    assert detector.max_count_ == max_count
    assert_array_equal(detector.labels_, brute_labels(X, 1, max_count))


def test_counts_that_leave_no_choice():
    with pytest.warns(UserWarning, match="no outliers"):
        detector = CellDBOutlier(1, far_fraction=0.99).fit(SIX_ROWS)
    assert (detector.labels_ == 1).all() and detector.predict([[99, 99]]) == 1
    assert_allclose(detector.explain(SIX_ROWS).sum(axis=1), 1)
    with pytest.warns(UserWarning, match="every row is an outlier"):
        detector = CellDBOutlier(100, max_count=6).fit(SIX_ROWS)
    assert (detector.labels_ == -1).all() and np.isinf(detector.outlier_scores_).all()
    assert detector.predict([[1, 1]]) == 1


def test_a_count_far_above_the_rows_takes_no_memory():
    X = table("gaussian", 300, 2)
    with pytest.warns(UserWarning, match="every row is an outlier"):
        detector = CellDBOutlier(1, max_count=10**12).fit(X)
    assert (detector.labels_ == -1).all() and np.isinf(detector.outlier_scores_).all()
    assert (detector.predict(table("gaussian", 3000, 2, seed=1)) == -1).all()
    assert_allclose(detector.explain(X[:5]).sum(axis=1), 1)


@pytest.mark.parametrize("kind", ["gaussian", "integers", "clusters"])
@pytest.mark.parametrize("n_rows", [700, 2500])
def test_a_large_count_agrees_with_brute_force(kind, n_rows):
    X, new = np.split(table(kind, n_rows + 20, 3), [n_rows])
    detector = CellDBOutlier(max_count=600).fit(X)
    assert_allclose(detector.outlier_scores_, np.sort(cdist(X, X))[:, 600])
    radius = detector.radius_ * (1 + 1e-9)
    assert_array_equal(detector.labels_, brute_labels(X, radius, 600))
    given = CellDBOutlier(detector.radius_, max_count=600)
    assert_array_equal(given.fit_predict(X), detector.labels_)
    if kind != "integers":  # There, new rows repeat training rows.
        assert_allclose(-detector.score_samples(new), np.sort(cdist(new, X))[:, 599])
        nearest = X[cdist(new, X).argsort()[:, :600]]
        sums = ((nearest - new[:, None]) ** 2).sum(axis=1)
        assert_allclose(detector.explain(new), sums / sums.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("radius", ["auto", 25])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [150, 2300])
def test_wide_rows(radius, dtype, n_rows):
    X = table("gaussian", n_rows, 300).astype(dtype)
    X[:12] = X[12]
    detector = CellDBOutlier(radius).fit(X)
    assert_allclose(detector.outlier_scores_[:99], np.sort(cdist(X[:99], X))[:, 10])
    assert_array_equal(-detector.score_samples(X), detector.outlier_scores_)
    assert_array_equal(detector.predict(X), detector.labels_)


@pytest.mark.parametrize("n_new", [50, 5000])
def test_a_new_row_counts_itself(n_new):
    X, new = table("gaussian", 1000, 3), table("gaussian", n_new, 3, seed=1)
    detector = CellDBOutlier(0.7).fit(X)
    distances = np.sort(cdist(new, X))
    assert_allclose(-detector.score_samples(new), distances[:, 9])
    assert_array_equal(
        detector.predict(new) == -1, 1 + (distances <= 0.7).sum(axis=1) <= 10
    )


@pytest.mark.parametrize("idle_share", [0, 0.9])
@pytest.mark.parametrize("kind", ["gaussian", "heavy tails", "clusters"])
def test_auto_radius_flags_few_rows_in_any_order(kind, idle_share):
    X = table(kind, 50_000, 3)
    X[: int(idle_share * len(X))] = 0
    detector = CellDBOutlier().fit(X)
    assert 0 < np.mean(detector.labels_ == -1) < 0.03
    assert CellDBOutlier().fit(X[::-1]).radius_ == detector.radius_


@pytest.mark.parametrize("idle_share", [0, 0.8])
@pytest.mark.parametrize("n_rows", [1000, 50_000])
def test_auto_radius_flags_all_of_many_far_rows(n_rows, idle_share):
    X, n_far = table("gaussian", n_rows, 3), 3 * n_rows // 100
    X[:n_far] = np.random.default_rng(1).uniform(-1e4, 1e4, (n_far, 3))
    X[len(X) - int(idle_share * n_rows) :] = 0
    flagged = CellDBOutlier().fit_predict(X) == -1
    assert flagged[:n_far].all() and flagged[n_far:].mean() < 0.02


@pytest.mark.parametrize("n_rows", [11, 12, 15, 21])
def test_auto_radius_flags_two_far_rows_among_few(n_rows, recwarn):
    X = table("gaussian", n_rows, 2)
    X[:2] = [[1e6, 0], [0, -1e6]]
    assert set(CellDBOutlier().fit(X).outlier_indices_) == {0, 1}
    assert len(recwarn) == (n_rows < 21)


def test_auto_radius_is_exact_on_few_rows_and_seeded_on_many():
    X = table("gaussian", 2000, 3)
    assert CellDBOutlier().fit(X).offset_ == pytest.approx(
        KNNDetector(10).fit(X).offset_
    )
    X = table("gaussian", 20_000, 2)
    first, again, other = (
        CellDBOutlier(random_state=s).fit(X).radius_ for s in (1, 1, 2)
    )
    assert first == again != other


def test_a_fit_and_the_first_new_rows_index_few_rows(monkeypatch):
    sizes, build = [], NeighborIndex.__init__
    monkeypatch.setattr(
        NeighborIndex,
        "__init__",
        lambda self, X, *args: sizes.append(len(X)) or build(self, X, *args),
    )
    X, new = table("gaussian", 100_000, 2), table("heavy tails", 6, 2, seed=1)
    new[:2] = X[0], [1e3, 0]
    detector = CellDBOutlier(0.5).fit(X)
    assert "CellDBOutlier" in estimator_html_repr(detector)
    scores, shares = detector.score_samples(new), detector.explain(new)
    assert max(sizes) < len(X) / 4
    assert len(detector.outlier_scores_) == max(sizes) == len(X)
    assert_array_equal(scores, detector.score_samples(new))
    assert_allclose(shares, detector.explain(new))
    assert_allclose(-scores[2:], np.sort(cdist(new[2:], X))[:, 9])
    assert CellDBOutlier(0.5).fit(X).predict([[1e308, 0]]) == -1


@pytest.mark.parametrize("kind", ["gaussian", "integers"])
def test_p_values_compare_with_each_training_row_held_out(kind):
    X, new = np.split(table(kind, 250, 2), [150])
    held_out = np.array(
        [
            -CellDBOutlier(1).fit(np.delete(X, i, 0)).score_samples(X[[i]])[0]
            for i in range(len(X))
        ]
    )
    detector = CellDBOutlier(1).fit(X)
    n_higher = (held_out >= -detector.score_samples(new)[:, None]).sum(axis=1)
    assert_allclose(detector.p_values(new), (n_higher + 1) / 151)


@pytest.mark.parametrize("method", ["exact", "probabilistic"])
def test_large_fits_run_through_joblib(method, monkeypatch):
    monkeypatch.setattr("skoutlier._detectors.cells.source._LEAST_PARTITION", 5000)
    used, call = [], joblib.Parallel.__call__
    monkeypatch.setattr(
        joblib.Parallel,
        "__call__",
        lambda self, tasks: used.append(self.n_jobs) or call(self, tasks),
    )
    X = table("clusters", 20_000, 2)
    CellDBOutlier(0.3, method=method).fit(X[:4000])
    assert not used
    found = []
    for config in {"backend": "sequential"}, {"n_jobs": 1}, {"n_jobs": 3}:
        with joblib.parallel_config(**config):
            found.append(CellDBOutlier(0.3, method=method).fit(X).outlier_indices_)
        assert used.pop() == config.get("n_jobs", 1)
        assert_array_equal(found[-1], found[0])
    assert len(found[0]) > 10


@pytest.mark.parametrize("method", ["exact", "probabilistic"])
def test_a_saved_model_scores_the_same(method, tmp_path):
    X, new = np.split(table("clusters", 3100, 2), [3000])
    detector = CellDBOutlier(0.3, method=method).fit(X)
    save(detector, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.score_samples(new), detector.score_samples(new))
    assert_array_equal(loaded.outlier_scores_, detector.outlier_scores_)
    assert_array_equal(loaded.outlier_indices_, detector.outlier_indices_)


def test_refit_and_pickle_keep_the_late_attributes_right():
    X = table("gaussian", 5000, 2)
    detector = CellDBOutlier(0.5).fit(X[:100])
    assert len(detector.outlier_scores_) == sum(detector.cells_.counts) == 100
    scores = detector.fit(X).outlier_scores_
    detector.predict(X)
    saved = pickle.dumps(detector)
    assert len(saved) < 3 * X.nbytes + 24 * len(X)
    assert_array_equal(-pickle.loads(saved).score_samples(X), scores)
    assert not hasattr(CellDBOutlier(), "outlier_scores_")


def brute_cells(X, radius, max_count):
    side = radius / (2 * np.sqrt(X.shape[1]))
    counts = Counter(map(tuple, np.floor(X / side)))
    return side, counts, {cell for cell, count in counts.items() if count > max_count}


@pytest.mark.parametrize("n_columns", [1, 2, 3])
def test_cell_colours(n_columns):
    X = table("heavy tails", 4000, n_columns)
    detector = CellDBOutlier(1.5, max_count=5).fit(X)
    side, counts, red = brute_cells(X, 1.5, 5)
    steps = list(product([-1, 0, 1], repeat=n_columns))
    touched = {tuple(np.add(cell, step)) for cell in red for step in steps}
    colors = {
        c: "red" if c in red else "pink" if c in touched else "white" for c in counts
    }

    grid, cells = detector.cells_, sorted(counts)
    assert_allclose(grid.corners, np.array(cells) * side)
    assert_array_equal(grid.counts, [counts[cell] for cell in cells])
    assert_array_equal(grid.colors, [colors[cell] for cell in cells])
    totals = {"red": grid.n_red, "pink": grid.n_pink, "white": grid.n_white}
    assert totals == Counter(colors.values())
    flagged = np.floor(X[detector.outlier_indices_] / side)
    assert {colors[tuple(cell)] for cell in flagged} == {"white"}


@pytest.mark.parametrize("n_columns", [1, 2, 3])
def test_probabilistic_follows_its_definition(n_columns):
    X, new = np.split(table("clusters", 3500, n_columns), [3000])
    side, counts, red = brute_cells(X, 0.6, 10)
    loose = X[[tuple(cell) not in red for cell in np.floor(X / side)]]
    centres, sizes = (np.array(list(red)) + 0.5) * side, [counts[cell] for cell in red]

    def estimated_counts(rows, radii):
        offsets = np.abs(rows[:, None] - centres)
        least = np.linalg.norm(np.maximum(offsets - side / 2, 0), axis=2)
        most = np.linalg.norm(offsets + side / 2, axis=2)
        shares = np.clip((radii - least) / (most - least), 0, 1)
        return shares @ sizes + (cdist(rows, loose) <= radii).sum(axis=1)

    detector = CellDBOutlier(0.6, method="probabilistic").fit(X)
    assert_array_equal(detector.labels_ == -1, estimated_counts(X, 0.6) <= 10)
    assert_array_equal(detector.predict(X), detector.labels_)
    scores = detector.outlier_scores_[:, None]
    assert (estimated_counts(X, scores * (1 - 1e-6)) <= 10).all()
    assert (estimated_counts(X, scores * (1 + 1e-6)) > 10).all()
    assert_array_equal(
        detector.predict(new) == -1, 1 + estimated_counts(new, 0.6) <= 10
    )


def test_probabilistic_with_red_cells_only():
    detector = CellDBOutlier(1, method="probabilistic").fit(np.ones((50, 2)))
    assert (detector.labels_ == 1).all()
    assert_array_equal(detector.predict([[1.2, 1], [3, 1], [1e300, 1]]), [1, -1, -1])


def test_explain_is_the_offsets_to_the_nearest_rows():
    X, new = table("gaussian", 500, 4), table("gaussian", 20, 4, seed=1)
    rows = np.vstack([X[:20], new])
    expected = KNNDetector(n_neighbors=10).fit(X).explain(rows)
    assert_allclose(CellDBOutlier().fit(X).explain(rows), expected)


def test_explain_puts_a_planted_column_first():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 20))
    planted = [rng.choice(20, 1 + row % 3, replace=False) for row in range(45)]
    for row, columns in enumerate(planted):
        X[row, columns] = rng.choice([-6, 6], len(columns))
    detector = CellDBOutlier().fit(X)
    flagged = np.flatnonzero(detector.labels_[:45] == -1)
    first = detector.explain(X[flagged]).argmax(axis=1)
    assert len(flagged) > 25
    assert (
        np.mean([c in planted[row] for row, c in zip(flagged, first, strict=True)])
        >= 0.9
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("radius", value) for value in (0, -1, np.nan, np.inf, "large", None)),
        *(("far_fraction", value) for value in (0, 1, 1.5, np.nan, "most")),
        *(("max_count", value) for value in (0, 2.5)),
        ("method", "quick"),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        CellDBOutlier(**{name: value}).fit(SIX_ROWS)


def test_one_tiny_value_among_large_ones():
    X = np.random.default_rng(0).normal(size=(5000, 12)) * 300
    X[0, 0] = 1e-200
    expected = np.sort(cdist(X[:300], X))[:, 10]
    assert_allclose(CellDBOutlier().fit(X).outlier_scores_[:300], expected)
