"""With its defaults, every detector passes clean tables and flags blatant outliers."""

import numpy as np
import pytest
from scipy.stats import false_discovery_control
from sklearn.neighbors import LocalOutlierFactor

from benchmarks._shapes import BLATANT, CLEAN, blatant_table, clean_table
from tests.common import cloud, each_detector, each_unordered, for_new_rows, make, takes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BUILT_ON_LOF = "LocalOutlierFactor", "PINNLOF", "FPReducer"
#: "It flags at most 2.5% of the training rows", in doc/alarms.rst.
MANUALS_CAP = 0.025


def most_alarms(name, X):
    """The share of a clean table that may be flagged; None if scikit-learn sets it."""
    if name not in ("LocalOutlierFactor", "PINNLOF"):
        return 0.01 if name == "AutoDetector" else MANUALS_CAP
    has_ties = all(len(np.unique(column)) < len(X) for column in X.T)
    return 0.05 if has_ties else None


@each_detector()
@pytest.mark.parametrize("kind", CLEAN)
def test_a_clean_table_raises_few_alarms(name, kind):
    for n_columns in 1, 2, 5:
        X = clean_table(kind, 2000, n_columns)
        flagged = make(name).fit(X).labels_ == -1
        if (most := most_alarms(name, X)) is not None:
            assert flagged.mean() <= most, f"{n_columns} columns"
            continue
        assert (flagged == (LocalOutlierFactor().fit_predict(X) == -1)).all()


@each_detector()
@pytest.mark.parametrize("kind", BLATANT)
def test_blatant_outliers_are_flagged(name, kind):
    X, n_outliers = blatant_table(kind)
    detector = make(name).fit(X[::-1])  # They come last, for a time series.
    scores, flagged = (
        detector.outlier_scores_[::-1],
        detector.labels_[-n_outliers:] == -1,
    )
    if (name in BUILT_ON_LOF and n_outliers > 20) or name == "TimeSeriesDetector":
        # By LOF's definition, more than k far rows are each other's usual surroundings.
        # In a time series they are one incident.
        assert flagged.any()
        return
    assert flagged.all()
    if "code" not in kind and n_outliers <= 20:
        assert scores[:n_outliers].min() > scores[n_outliers:].max()


@each_unordered()
@pytest.mark.parametrize("n_rows", [10, 15])
def test_a_huge_value_among_a_few_rows_is_flagged(name, n_rows):
    for seed in range(4):
        X = cloud(2, n_rows, seed)
        X[0, 0] = 1e6
        assert make(name).fit(X).labels_[0] == -1


@each_detector()
@pytest.mark.parametrize("kind", ["normal", "ratings", "flags", "Pareto"])
def test_a_blatant_new_row_is_flagged(name, kind):
    X = clean_table(kind, 1000, 10)
    new = X[:1].copy()
    new[0, 3] = 1e6
    assert for_new_rows(name).fit(X).predict(new) == -1


@each_detector()
@pytest.mark.parametrize("share", [0.7, 0.9])
def test_the_commonest_value_is_no_outlier(name, share):
    rng = np.random.default_rng(0)
    X = rng.normal(50, 10, (2000, 1)) * (rng.random((2000, 1)) > share)
    assert (make(name).fit(X).labels_[X[:, 0] == 0] == 1).all()


@each_detector(lambda name: takes(name, "random_state") and not takes(name, "metric"))
def test_most_alarms_recur_with_another_seed(name):
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(size=(20_000, 3)), rng.normal(size=(20_000, 3))]
    X[:20] = 1 + rng.uniform(6, 9, (20, 6)) * [8, 8, 8, 1, 1, 1]
    runs = [make(name).set_params(random_state=seed).fit(X) for seed in range(4)]
    flagged = np.array([run.labels_ == -1 for run in runs])
    assert flagged.all(axis=0).sum() > flagged.any(axis=0).sum() / 2


@each_detector()
@pytest.mark.parametrize(
    ("kind", "shape"),
    [("normal", (1500, 4)), ("lognormal", (200, 60)), ("counts", (1500, 4))],
    ids=str,
)
def test_p_values_hold_the_false_alarm_rate(name, kind, shape):
    p = np.concatenate(
        [
            for_new_rows(name)
            .fit(clean_table(kind, *shape, seed))
            .p_values(clean_table(kind, 1000, shape[1], seed + 100))
            for seed in range(4)
        ]
    )
    assert ((p > 0) & (p <= 1)).all()
    for level in 0.01, 0.05:
        error = np.sqrt(level / 4 * (1 / shape[0] + 1 / 1000))
        assert (p <= level).mean() <= level + 3 * error
    if kind == "normal":  # They are not safe merely by being large.
        assert (p <= 0.05).mean() > 0.025


@each_unordered()
def test_p_values_hold_the_false_discovery_rate(name):
    detector, false_shares, n_found = for_new_rows(name).fit(cloud(4, 4000)), [], 0
    for seed in range(1, 21):
        new = cloud(4, 300, seed)
        new[:30] *= 8 / np.linalg.norm(new[:30], axis=1, keepdims=True)
        found = false_discovery_control(detector.p_values(new)) <= 0.1
        false_shares.append(found[30:].sum() / max(found.sum(), 1))
        n_found += found[:30].sum()
    assert np.mean(false_shares) <= 0.13
    assert n_found >= 0.9 * 600
