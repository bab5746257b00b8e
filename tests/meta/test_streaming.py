"""StreamingDetector follows drift in bounded memory, however the stream is cut."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skoutlier import (
    IsolationForest,
    KNNDetector,
    LocalOutlierFactor,
    StreamingDetector,
    load,
    save,
)
from skoutlier._meta.streaming.trend import carry_forward
from tests.common import cloud


def stream(detector, X, size=100):
    batches = (X[start : start + size] for start in range(0, X.shape[0], size))
    return np.concatenate([detector.partial_fit(b).outlier_scores_ for b in batches])


def eventful():
    """Slow drift, a burst, and then a lasting change."""
    X = cloud(2, 2000) + np.linspace(0, 3, 2000)[:, None]
    X[700:760] += 10
    X[1300:] -= 15
    return X


def orders(n_rows=900):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "placed": pd.date_range("2024", periods=n_rows, freq="37min"),
            "shop": pd.Categorical(rng.choice(["north", "south"], n_rows)),
            "price": [f"${x:.2f}" for x in rng.normal(50, 5, n_rows)],
        }
    )


@settings(max_examples=10)
@given(st.lists(st.integers(1, 1999), min_size=1, max_size=8))
def test_scores_do_not_depend_on_the_batches(cuts):
    X, detector = (
        eventful(),
        StreamingDetector(IsolationForest(n_estimators=20), window=500),
    )
    whole = stream(
        StreamingDetector(IsolationForest(n_estimators=20), window=500), X, len(X)
    )
    parts = [detector.partial_fit(b).outlier_scores_ for b in np.split(X, sorted(cuts))]
    assert_array_equal(np.concatenate(parts), whole)


def test_a_batch_is_scored_by_a_fit_to_the_window_before_it():
    X = cloud(2, 720)
    detector = StreamingDetector(KNNDetector(), window=500).fit(X[:700])
    plain = KNNDetector().fit(X[200:700])
    median = np.median(plain.outlier_scores_)
    expected = (-plain.score_samples(X[700:]) - median) / (-plain.offset_ - median)
    assert_allclose(stream(detector, X[700:], 1), expected)


@pytest.mark.parametrize("estimator", [None, IsolationForest(), KNNDetector()], ids=str)
def test_drift_raises_few_alarms_and_hides_no_outlier(estimator):
    X = cloud(3, 4000) + np.linspace(0, 6, 4000)[:, None]
    planted = np.arange(1500, 4000, 250)
    X[planted] += [9, -9, 9]
    flagged = stream(StreamingDetector(estimator, window=1000), X) > 1
    assert flagged[planted].all()
    assert flagged[1000:].mean() < 0.05


def test_a_trend_is_carried_forward_in_measurements_only():
    steady = orders().assign(size=cloud(1, 900)[:, 0], count=np.arange(900.0))
    for X in steady, steady.assign(constant=0.1), orders():
        moved, trend = carry_forward(X, 100)
        assert moved.equals(X) and trend is None
    rising = steady.assign(size=steady["size"] + np.linspace(0, 5, 900))
    moved, _ = carry_forward(rising, 180)
    assert moved["size"].mean() == pytest.approx(5.5, abs=0.3)
    pd.testing.assert_frame_equal(
        moved.drop(columns="size"), steady.drop(columns="size")
    )


@pytest.mark.parametrize("turns", [0, 1], ids=["steady", "turning"])
def test_drift_is_followed_with_few_fits(turns):
    steps = np.arange(20_000)
    drift = 8 * np.sin(steps * np.pi / 10_000) if turns else steps / 500
    X, detector = cloud(3, 20_000) + drift[:, None], StreamingDetector(KNNDetector())
    fits, n_alarms = [], 0
    for batch in np.split(X, 40):
        n_alarms += (detector.partial_fit(batch).labels_ == -1).sum()
        fits.append(detector.estimator_)
    assert len(set(map(id, fits[10:]))) <= 4 and n_alarms < 0.02 * len(X)


def test_reasons_under_drift_quote_the_rows_as_they_are():
    X = pd.DataFrame(
        cloud(2, 4000) + np.arange(4000)[:, None] / 200, columns=["a", "b"]
    )
    detector = StreamingDetector(window=1000).partial_fit(X)
    new = pd.DataFrame({"a": [20.0, "ERR", 20.0], "b": [5.0, 20.0, 20.0]})
    found = detector.reasons(new).sort_index()
    assert found["value"].tolist() == [5, "ERR"]
    assert found["expected"][0] == pytest.approx(20, abs=2)
    assert detector.explain(new)["b"][0] > 0.8


def test_reasons_say_when_their_figures_were_never_seen():
    for drift in 0, 6:
        X = cloud(2, 3000) + np.linspace(0, drift, 3000)[:, None]
        detector = StreamingDetector(KNNDetector(), window=1000).partial_fit(X)
        reason = detector.reasons([[30, 3]])["reason"].item()
        assert ("expectations" in reason) == bool(drift)


def test_reasons_come_from_the_fit_that_flagged_the_row(tmp_path):
    X = cloud(2, 2000)
    X[1000:, 1] += 20
    detector = StreamingDetector(KNNDetector(), window=1000).fit(X[:1000])
    before = detector.reasons(X[1000:1150])["reason"]
    save(detector.partial_fit(X[1000:]), tmp_path / "model")
    assert len(before) == 150 and detector.predict([[0, 20]]) == 1
    for model in detector, load(tmp_path / "model"):
        assert model.reasons(X[1000:])["reason"][before.index].equals(before)


def test_a_burst_does_not_become_normal():
    X = cloud(2, 3000)
    for start in 600, 1450, 2500:  # The second spans a refit.
        X[start : start + 120] = 8 + X[start : start + 120] / 10
    detector = StreamingDetector(KNNDetector(), window=1000).fit(X[:500])
    flagged, is_burst = stream(detector, X[500:]) > 1, X[500:, 0] > 6
    assert flagged[is_burst].all() and flagged[~is_burst].mean() < 0.04


def test_a_lasting_change_becomes_normal_and_the_past_is_forgotten():
    X = cloud(2, 3000)
    X[1500:] += 10
    detector = StreamingDetector(KNNDetector(), window=1000)
    flagged = stream(detector, X) > 1
    assert flagged[1500:1700].all() and flagged[1800:].mean() < 0.04
    assert detector.predict([[0, 0], [10, 10]]).tolist() == [-1, 1]


def test_the_return_from_a_long_burst_raises_few_alarms():
    X = cloud(2, 2500)
    X[1500:1850] += 10
    flagged = stream(StreamingDetector(KNNDetector(), window=1000), X) > 1
    assert flagged[1850:].mean() < 0.04


def test_memory_is_bounded():
    detector, sizes = (
        StreamingDetector(IsolationForest(n_estimators=10), window=200),
        [],
    )
    for seed in range(40):
        sizes.append(len(pickle.dumps(detector.partial_fit(cloud(3, 500, seed)))))
    assert max(sizes[20:]) < 1.2 * max(sizes[:5])


@pytest.mark.parametrize("n_before", [0, 10, 420])
@pytest.mark.parametrize("n_rows", [2, 2000])
def test_scoring_and_bad_batches_change_nothing(n_before, n_rows):
    X, bad = eventful(), cloud(2, n_rows)
    bad[-1, 0] = np.nan
    detector = StreamingDetector(KNNDetector(), window=500)
    if n_before:
        detector.partial_fit(X[:n_before]).reasons(X[:900])
    with pytest.raises(ValueError, match="NaN"):
        detector.partial_fit(bad)
    expected = stream(StreamingDetector(KNNDetector(), window=500), X)
    assert_array_equal(stream(detector, X[n_before:]), expected[n_before:])


def test_the_latest_batch_keeps_its_scores_and_is_not_referred_to():
    X, detector = eventful(), StreamingDetector(KNNDetector(), window=500)
    batch = X[:1500].copy()
    found = detector.partial_fit(batch).reasons(batch)
    assert sorted(found.index) == np.flatnonzero(detector.labels_ == -1).tolist()
    batch[:] = 0
    expected = stream(StreamingDetector(KNNDetector(), window=500), X)
    assert_array_equal(stream(detector, X[1500:]), expected[1500:])


@pytest.mark.parametrize("n_before", [20, 730, 1420])
@pytest.mark.parametrize("scaled", [False, True])
def test_a_saved_stream_resumes_exactly(n_before, scaled, tmp_path):
    X = eventful()
    estimator = (
        make_pipeline(StandardScaler(), KNNDetector()) if scaled else IsolationForest()
    )
    detector = StreamingDetector(estimator, window=500).partial_fit(X[:n_before])
    save(detector, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(stream(loaded, X[n_before:]), stream(detector, X[n_before:]))


def test_a_raw_table_streams_in_any_form(tmp_path):
    X = orders()
    X.loc[800, "price"] = "$5000.00"
    expected = stream(StreamingDetector(window=300), X, len(X))
    assert expected.argmax() == 800 and (expected > 1).mean() < 0.05
    detector = StreamingDetector(window=300).partial_fit(X[:760])
    save(detector, tmp_path / "model")
    detector = load(tmp_path / "model")
    assert detector.reasons(X[760:], top=1).loc[800, "column"] == "price"
    batches = pl.from_pandas(X[760:790]), X[790:791].to_dict("records"), X[791:]
    scores = [detector.partial_fit(batch).outlier_scores_ for batch in batches]
    assert_allclose(np.concatenate(scores), expected[760:])


@pytest.mark.parametrize(
    ("estimator", "convert"),
    [
        (LocalOutlierFactor(), np.asarray),
        (neighbors.LocalOutlierFactor(), np.asarray),
        (KNNDetector(), sparse.csr_array),
    ],
    ids=["LOF", "scikit-learn's", "sparse"],
)
def test_other_detectors_and_sparse_rows(estimator, convert):
    X = cloud(3, 800)
    X[700, 1] = 20
    detector = StreamingDetector(estimator, window=300)
    assert stream(detector, convert(X)).argmax() == 700
    assert detector.reasons(convert(X[690:710]), top=1)["column"].tolist() == ["x1"]


def test_a_small_window_is_refused():
    with pytest.raises(ValueError, match="window"):
        StreamingDetector(window=10).partial_fit(cloud())


@pytest.mark.parametrize("n_sharing", [4, 8])
def test_ids_that_a_few_rows_share_do_not_flood_a_new_stream(n_sharing):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "session": [f"s{row // n_sharing}" for row in range(800)],
            "page": rng.choice(["home", "cart", "help"], 800),
            "seconds": rng.gamma(4, 10, 800).round(1),
        }
    )
    detector = StreamingDetector()
    labels = [detector.partial_fit(X[k : k + 100]).labels_ for k in range(0, 800, 100)]
    assert (np.hstack(labels) == -1).mean() <= 0.02
