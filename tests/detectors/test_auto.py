"""The kinds of outlier that AutoDetector finds, and what it lets pass."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi
from sklearn.datasets import fetch_kddcup99
from sklearn.metrics import roc_auc_score

from benchmarks._shapes import CLEAN, clean_table
from skoutlier import AutoDetector, ConditionalDetector
from skoutlier._checks.rule import SUSPECT

either_way = pytest.mark.parametrize("novelty", [False, True])


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def fitted(X, **params):
    return AutoDetector(random_state=0, **params).fit(X)


def on_a_sphere(rng, n_rows, n_columns):
    rows = rng.normal(size=(n_rows, n_columns))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def assert_found(outliers, usual):
    """The outliers are flagged, in training and as new rows, and few others are."""
    X = np.vstack([outliers, usual])
    is_outlier = np.arange(len(X)) < len(outliers)
    detector = fitted(X)
    assert roc_auc_score(is_outlier, detector.outlier_scores_) > 0.99
    assert np.mean(detector.labels_[is_outlier] == -1) >= 0.9
    assert np.mean(detector.labels_[~is_outlier] == -1) <= 0.01
    assert np.mean(fitted(usual, novelty=True).predict(outliers) == -1) >= 0.9
    return detector


@pytest.mark.parametrize("n_outliers", [10, 50, 90])
def test_a_group_of_outliers(rng, n_outliers):
    group = 2.5 + 0.1 * rng.normal(size=(n_outliers, 8))
    assert_found(group, rng.normal(size=(1000, 8)))


@pytest.mark.parametrize(("n_rows", "n_outliers"), [(500, 30), (20_000, 100)])
@pytest.mark.parametrize("place", [[10, 10], [-10, 10, 0], [-7, -7, -7, -7]], ids=str)
def test_a_group_in_few_columns(n_rows, n_outliers, place):
    X = np.random.default_rng(0).normal(size=(n_rows, len(place)))
    assert_found(place + 0.3 * X[:n_outliers], X[n_outliers:])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("n_columns", [2, 5, 10])
def test_a_clump_just_beyond_the_normal_rows(sign, n_columns):
    X = np.random.default_rng(0).normal(size=(2000, n_columns))
    radius = chi(n_columns).ppf(0.999) + 1.5
    assert_found(0.3 * X[:20] + sign * radius / n_columns**0.5, X[20:])


@pytest.mark.parametrize("n_columns", [1, 4, 40])
@pytest.mark.parametrize(
    ("n_rows", "n_outliers"), [(300, 15), (3000, 60), (20_000, 800)]
)
def test_a_group_that_differs_in_one_column(n_rows, n_outliers, n_columns):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(60, 5, n_rows), rng.lognormal(size=(n_rows, n_columns - 1))]
    X[:n_outliers, 0] = 0
    detector = fitted(X)
    assert (detector.labels_[:n_outliers] == -1).all()
    assert np.mean(detector.labels_[n_outliers:] == -1) <= 0.01
    reasons = detector.reasons(X[:n_outliers])["reason"]
    assert reasons.str.match(r"[^;]*0 is 0[;,]").all()


@pytest.mark.parametrize(
    ("n_rows", "share"), [(1000, 0.05), (3000, 0.02), (30_000, 0.04)]
)
def test_a_minority_that_a_label_explains_is_usual(rng, n_rows, share):
    is_truck = np.arange(n_rows) < share * n_rows
    kg = np.where(is_truck, 12_000, 1400) * rng.normal(1, 0.1, n_rows)
    kg[-1] = 12_000
    table = pd.DataFrame({"kind": np.where(is_truck, "truck", "car"), "kg": kg})
    labels = fitted(table.assign(age=rng.uniform(0, 20, n_rows))).labels_
    assert labels[-1] == -1 and np.mean(labels == -1) <= 0.01


def test_scattered_rows_off_a_line_rank_first(rng):
    X = rng.normal(size=(315, 2)) * [2, 0.15]
    X[:15, 1] = rng.uniform(2.5, 5, 15) * rng.choice([-1, 1], 15)
    scores = fitted(X @ [[1, 1], [1, -1]]).outlier_scores_
    assert roc_auc_score(np.arange(315) < 15, scores) > 0.98


def test_columns_of_codes_and_clusters_make_no_rows_unusual(rng):
    X = rng.normal(size=(3000, 12))
    X[:270, 0] += 30
    for j in range(1, 8):
        X[100 * j + 200 : 100 * j + 300, j] += 30
    detector = fitted(X)
    is_unusual = (detector.labels_ == -1) & (detector.outlier_scores_ < SUSPECT)
    assert is_unusual.mean() <= 0.01


def test_rows_that_pile_up_at_a_columns_lowest_value_rank_high(rng):
    X = rng.uniform(0, 100, (2000, 4))
    X[:60, 2] = 0
    detector = fitted(X)
    assert roc_auc_score(np.arange(2000) < 60, detector.outlier_scores_) > 0.95
    assert (detector.explain(X[:60]).argmax(axis=1) == 2).all()


@pytest.mark.parametrize("Detector", [AutoDetector, ConditionalDetector])
def test_many_unreadable_values_are_all_flagged_and_hide_no_other_error(rng, Detector):
    table = pd.DataFrame(rng.normal(50, 5, (2000, 3)).round(2)).astype(str)
    table.iloc[:80, 0], table.iloc[80:85, 1] = "ERR", "95"
    assert (Detector(random_state=0).fit(table).labels_[:85] == -1).all()


@pytest.mark.parametrize("n_columns", [2, 5])
def test_local_outliers_beside_a_dense_cluster(rng, n_columns):
    dense, sparse = rng.normal(size=(2, 600, n_columns))
    usual = np.vstack([0.05 * dense, 1.5 * sparse + 10])
    assert_found(on_a_sphere(rng, 8, n_columns), usual)


@pytest.mark.parametrize("n_columns", [2, 20])
def test_a_broken_correlation(rng, n_columns):
    X = rng.normal(size=(2000, n_columns))
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    X[:10, :2] = np.outer(np.linspace(0.9, 1.3, 10) * (-1) ** np.arange(10), [1, -1])
    detector = assert_found(X[:10], X[10:])
    assert (detector.explain(X[:10]).argmax(axis=1) < 2).all()


def test_one_extreme_column_among_many(rng):
    X = rng.normal(size=(2000, 100))
    X[range(10), range(10)] = 8
    detector = assert_found(X[:10], X[10:])
    assert_array_equal(detector.explain(X[:10]).argmax(axis=1), range(10))


def test_rows_inside_a_ring(rng):
    angles = rng.uniform(0, 2 * np.pi, 1500)
    ring = np.c_[np.cos(angles), np.sin(angles)] + 0.03 * rng.normal(size=(1500, 2))
    assert_found(0.5 * on_a_sphere(rng, 5, 2), ring)


@pytest.mark.parametrize("offsets", [[[0.18, 0], [0, 0.3], [-0.13, -0.2]], [0.18, 0]])
def test_three_of_thirty_coordinates_are_20_km_off(rng, offsets):
    X = [52.5, 13.4] + 5e-5 * rng.normal(size=(30, 2))
    X[:3] += offsets
    assert_array_equal(np.flatnonzero(fitted(X).labels_ == -1), [0, 1, 2])


@pytest.mark.parametrize("n_shops", [2, 21, 2000])
def test_a_value_that_is_wrong_for_its_group(n_shops):
    shop = np.repeat(np.arange(n_shops), 200 if n_shops < 100 else 20)
    noise = np.random.default_rng(0).normal(1, 0.05, len(shop))
    sales = np.geomspace(400, 2000, n_shops)[shop] * noise
    sales[-1] *= 0.2
    detector = fitted(pd.DataFrame({"shop": [f"s{i}" for i in shop], "sales": sales}))
    assert detector.labels_[-1] == -1
    assert detector.outlier_scores_.argmax() == len(shop) - 1


def test_clean_rows_show_a_hole_among_a_columns_values(rng):
    X = np.c_[5 * rng.integers(1, 40, 2000), rng.normal(size=(2000, 3))]
    detector = fitted(X, novelty=True)
    usual, in_a_hole = -detector.score_samples([[100, 0, 0, 0], [102, 0, 0, 0]])
    assert in_a_hole > usual + 1


def test_a_small_group_of_clean_rows_is_normal(rng):
    X = rng.normal(size=(2000, 4))
    X[:100] += 10
    new = 10 + rng.normal(size=(200, 4))
    assert np.mean(fitted(X).predict(new) == -1) > 0.9
    assert np.mean(fitted(X, novelty=True).predict(new) == -1) < 0.2


@either_way
@pytest.mark.parametrize("kind", CLEAN)
def test_clean_tables_raise_few_alarms(kind, novelty):
    for shape in (300, 2), (1000, 12):
        labels = fitted(clean_table(kind, *shape), novelty=novelty).labels_
        assert np.mean(labels == -1) <= 0.01


@pytest.mark.parametrize(
    ("n_rows", "n_minority", "shift"), [(2000, 450, 10), (30_000, 1000, 4)]
)
def test_a_regular_minority_and_common_flags_are_usual(n_rows, n_minority, shift):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(n_rows, 4)), rng.random((n_rows, 3)) < [0.1, 0.2, 0.5]]
    X[:n_minority, :4] += shift
    assert np.mean(fitted(X).labels_ == -1) <= 0.01


@either_way
def test_the_score_is_the_highest_base_detectors(novelty):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)))[::-1]
    detector = fitted(frame, novelty=novelty)
    said = detector.member_scores(frame)
    assert said.index.equals(frame.index)
    assert_array_equal(said.max(axis=1), detector.outlier_scores_)
    assert_array_equal(detector.predict(frame), detector.labels_)
    assert detector.member_scores(frame[:0]).shape == (0, said.shape[1])


@either_way
@pytest.mark.parametrize("shape", [(1500, 4), (200, 60)], ids=str)
def test_p_values_hold(novelty, shape):
    p_values = [
        fitted(clean_table("lognormal", *shape, seed), novelty=novelty).p_values(
            clean_table("lognormal", 1000, shape[1], seed + 100)
        )
        for seed in range(6)
    ]
    error = np.sqrt(0.05 / 6 * (1 / shape[0] + 1 / 1000))
    assert 0.02 < np.mean(np.less_equal(p_values, 0.05)) < 0.05 + 3 * error


@either_way
@pytest.mark.parametrize("share", [0.05, 0.4, 0.8])
def test_missing_values_raise_no_alarms_and_hide_none(rng, share, novelty):
    X = rng.normal(size=(2000, 6))
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]  # The median would break this correlation,
    X[:, 2] += 20 * (rng.random(2000) < 0.5)  # and the mean lies between two clusters.
    is_missing = (rng.random(X.shape) < share) & (np.arange(6) % 5 != 0)
    X[is_missing] = np.nan
    X[0] = [0, np.nan, np.nan, 0, 0, 9]
    detector = fitted(X, novelty=novelty)
    assert detector.outlier_scores_.argmax() == 0
    for column in 1, 2:
        assert np.mean(detector.labels_[is_missing[:, column]] == -1) < 0.03
        assert np.mean(detector.labels_[~is_missing[:, column]] == -1) < 0.03
    shares = detector.explain(X)
    assert shares[0].argmax() == 5
    assert (shares[np.isnan(X)] == 0).all()


@either_way
def test_a_new_missing_value_raises_no_alarm_but_an_empty_row_does(rng, novelty):
    X = rng.normal(size=(1500, 10))
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    detector = fitted(X[:1000], novelty=novelty)
    X[:, 1] = X[-1] = np.nan
    labels = detector.predict(X[1000:])
    assert np.mean(labels == -1) < 0.03
    assert labels[-1] == -1


def test_infinity_is_an_outlier(rng):
    X = rng.normal(size=(500, 3))
    X[0, 1], X[1, 2] = np.inf, -np.inf
    detector = fitted(X)
    assert set(np.argsort(detector.outlier_scores_)[-2:]) == {0, 1}
    assert_array_equal(detector.explain(X[:2]).argmax(axis=1), [1, 2])


def test_two_thousand_columns():
    X = np.random.default_rng(0).normal(size=(300, 2000))
    X[0, 7] = 30
    detector = fitted(X)
    assert detector.outlier_scores_.argmax() == 0
    assert detector.labels_[0] == -1 and np.mean(detector.labels_ == -1) <= 0.01
    assert detector.explain(X[:1]).argmax() == 7


@pytest.mark.slow
def test_attacks_rank_high_in_the_raw_kdd_cup_table(fetch_or_skip):
    kdd = fetch_or_skip(fetch_kddcup99)
    table = pd.DataFrame(kdd.data, columns=kdd.feature_names).infer_objects()
    is_attack = kdd.target != b"normal."
    attacks = table[is_attack].drop_duplicates().sample(200, random_state=0)
    X = pd.concat([attacks, table[~is_attack].sample(20_000, random_state=0)])
    detector = fitted(X)
    assert detector.column_kinds_[:5] == ["number", *["category"] * 3, "number"]
    assert roc_auc_score(np.arange(len(X)) < 200, detector.outlier_scores_) > 0.9


def test_a_flag_does_not_make_a_long_tail_outrank_a_broken_correlation(rng):
    flags = np.arange(3000) % 10 == 1
    X = np.c_[rng.uniform(size=(3000, 2)), rng.lognormal(0, 0.3, 3000), flags]
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    X[0, :2] = 0.9, 0.1
    assert fitted(X).outlier_scores_.argmax() == 0


@either_way
@pytest.mark.filterwarnings("error")
def test_a_table_of_duplicates_causes_no_warning(novelty):
    assert (fitted(np.tile(np.eye(3), (50, 1)), novelty=novelty).labels_ == 1).all()


def test_rows_whose_formula_holds_are_not_unusual_by_its_values():
    rng = np.random.default_rng(0)
    signs = np.where(rng.random(3000) < 0.03, -1, 1)
    net = (rng.lognormal(3, 1, 3000) * signs).round(2)
    tax = (net * rng.choice([0, 0.07, 0.19], 3000)).round(2)
    table = pd.DataFrame({"net": net, "tax": tax, "gross": (net + tax).round(2)})
    table[list("abcdefgh")] = rng.normal(size=(3000, 8))
    table.loc[:4, list("abcdefgh")] = 3.2 * rng.choice([-1, 1], (5, 8))
    detector = fitted(table)
    is_unusual = (detector.labels_ == -1) & (detector.outlier_scores_ < SUSPECT)
    assert (detector.labels_[:5] == -1).all() and not is_unusual[5:].any()


def test_the_example_has_six_errors_and_nothing_else():
    orders = pd.read_csv(Path(__file__).parents[2] / "examples" / "orders.csv")
    detector = fitted(orders)
    assert (detector.labels_ == -1).sum() == 6
    assert (detector.outlier_scores_[detector.labels_ == -1] >= SUSPECT).all()


@pytest.mark.parametrize("n_errors", [1, 50, 400])
def test_errors_rank_above_an_unusual_row_and_do_not_hide_it(n_errors):
    X = np.random.default_rng(0).normal(size=(2000, 8))
    X[-1] = 2.8
    table = pd.DataFrame(X.round(3)).astype(str)
    table.iloc[:n_errors, 0] = "ERR"
    detector = fitted(table)
    assert detector.labels_[-1] == -1
    assert detector.outlier_scores_[:n_errors].min() > detector.outlier_scores_[-1]


def test_large_and_small_values_rank_alike(rng):
    X = rng.lognormal(size=(1000, 4))
    assert_allclose(
        fitted(-X).member_scores(-X)["distance"],
        fitted(X).member_scores(X)["distance"],
        rtol=0.05,
    )


def test_new_labels_among_many_make_no_row_unusual(rng):
    def purchases(first):
        customers = rng.integers(first, first + 300, 3000).astype(str)
        return pd.DataFrame(
            {"customer": "c" + customers, "paid": rng.normal(50, 5, 3000)}
        )

    scores = fitted(purchases(100)).member_scores(purchases(200))
    assert np.mean(scores[["distance", "far", "local"]].max(axis=1) > 7) < 0.01


def test_an_unusual_row_is_described_in_the_tables_own_terms(rng):
    table = pd.DataFrame(rng.normal(50, 5, (800, 6)).round(1), columns=list("abcdef"))
    table["a"] = table["a"].map("{} kg".format)
    table.iloc[0] = "67.5 kg", 36, 64, 36, 64, 36
    worst = fitted(table).reasons(table).loc[0]
    assert (worst["column"], worst["value"]) == ("a", 67.5)
    assert re.fullmatch(
        r"a is 67.5 kg; .* normal rows have [\d.]+ kg to [\d.]+ kg", worst["reason"]
    )


def test_nothing_is_compiled():
    code = (
        "import numba, numpy as np, skoutlier\n"
        "numba.core.dispatcher.Dispatcher.compile = None\n"
        "X = np.random.default_rng(0).lognormal(size=(500, 4))\n"
        "detector = skoutlier.AutoDetector().fit(X)\n"
        "detector.explain(X), detector.reasons(X, top=20)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_code_that_clean_rows_have_is_normal(rng):
    X = rng.normal(50, 5, (2000, 3))
    X[:100, 0] = -999
    new = [[-999, 50, 50], [50, 500, 50]]
    assert_array_equal(fitted(X).predict(new), [-1, -1])
    assert_array_equal(fitted(X, novelty=True).predict(new), [1, -1])
