"""StreamingDetector against river's HalfSpaceTrees and AWS's Random Cut Forest."""

import time

import joblib
import numpy as np
from sklearn.datasets import get_data_home
from sklearn.metrics import roc_auc_score

from benchmarks._harness import gaussian, in_new_process, main, report, timed
from skoutlier import IsolationForest, StreamingDetector
from skoutlier.datasets import fetch_adbench

LONG_TABLES = (
    "ALOI",
    "campaign",
    "cover",
    "mammography",
    "mnist",
    "satellite",
    "shuttle",
)
MOST_ROWS = 20_000
#: Every method is still learning over the first rows, which therefore do not count.
N_UNCOUNTED = 500


def ours(X, estimator=None, batch=1000):
    detector = StreamingDetector(estimator)
    return np.concatenate(
        [
            detector.partial_fit(X[start : start + batch]).outlier_scores_
            for start in range(0, len(X), batch)
        ]
    )


def forest(X, batch=1000):
    return ours(X, IsolationForest(), batch)


def unit_cube(X):
    """Scale to the unit cube that river's trees need. It tells them the future ranges."""
    return (X - X.min(axis=0)) / np.maximum(np.ptp(X, axis=0), 1e-12)


def half_space_trees(X):
    from river.anomaly import HalfSpaceTrees

    model, scores = HalfSpaceTrees(seed=0), []
    for row in X.tolist():
        record = dict(enumerate(row))
        scores.append(model.score_one(record))
        model.learn_one(record)
    return np.array(scores)


def random_cut_forest(X):
    from krcf import RandomCutForest

    options = {"dimensions": X.shape[1], "shingle_size": 1, "random_seed": 0}
    model, scores = RandomCutForest(options), []
    for row in X.tolist():
        scores.append(model.score(row))
        model.update(row)
    return np.array(scores)


def as_stream(name, drift):
    """Shuffle and standardise a table, and move its columns by up to 3 deviations."""
    X, y = fetch_adbench(name, return_X_y=True)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(X))[:MOST_ROWS]
    X, y = X[order].astype(float), y[order]
    X = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-12)
    progress = np.linspace(0, 1, len(X))[:, None]
    moved = {"none": 0, "gradual": progress, "sudden": progress > 0.5}[drift]
    return X + moved * rng.uniform(-3, 3, X.shape[1]), y == 1


def quality():
    cached = joblib.Memory(get_data_home(), verbose=0).cache  # The peers are slow.
    methods = {
        "default": ours,
        "forest": forest,
        "river": lambda X: cached(half_space_trees)(unit_cube(X)),
        "krcf": cached(random_cut_forest),
    }
    by_table, means = [], []
    for drift in "none", "gradual", "sudden":
        for name in LONG_TABLES:
            X, is_outlier = as_stream(name, drift)
            row, counted = {"table": name, "drift": drift}, slice(N_UNCOUNTED, None)
            for method, run in methods.items():
                scores = run(X)[counted]
                row[method] = roc_auc_score(is_outlier[counted], scores)
                if method == "default":
                    alarms = 100 * (scores[~is_outlier[counted]] > 1).mean()
            by_table.append(row | {"normal rows flagged by the default, %": alarms})
        latest = by_table[-len(LONG_TABLES) :]
        figures = list(latest[0])[2:]
        means.append(
            {"drift": drift} | {k: np.mean([row[k] for row in latest]) for k in figures}
        )
    report("streams_quality_by_table", by_table)
    report("streams_quality", means)


def speed(n_rows=200_000, n_single=20_000):
    X = gaussian(n_rows, 10)
    unit = unit_cube(X[:n_single])
    # As fast as in the quality benchmark: up to 3 deviations in 20,000 rows.
    drifting = X + np.outer(np.arange(n_rows) / MOST_ROWS, np.linspace(-3, 3, 10))
    ours(X[:2000]), forest(X[:2000]), half_space_trees(unit[:10])
    ours(X[:500], batch=1), forest(X[:500], 1)
    rivers = n_single / timed(lambda: half_space_trees(unit))[0]
    rows = []
    for label, n, call in (
        ("forest, batches of 1,000", n_rows, lambda: forest(X)),
        ("default, batches of 1,000", n_rows, lambda: ours(X)),
        ("forest, batches, steady drift", n_rows, lambda: forest(drifting)),
        ("default, batches, steady drift", n_rows, lambda: ours(drifting)),
        ("forest, row by row", n_single, lambda: forest(X[:n_single], 1)),
        ("default, row by row", n_single, lambda: ours(X[:n_single], batch=1)),
    ):
        rate = n / timed(call)[0]
        rows.append(
            {"stream": label, "rows/s": rate, "river's": rivers, "ratio": rate / rivers}
        )
    report("streams_speed", rows)


def _run_long_stream(n_rows):
    detector = StreamingDetector(IsolationForest())
    rng, start = np.random.default_rng(0), time.perf_counter()
    for _ in range(n_rows // 100_000):
        detector.partial_fit(rng.random((100_000, 4)))
    return time.perf_counter() - start


def memory(lengths=(10**6, 10**7, 10**8)):
    rows = []
    for n_rows in lengths:
        peak, seconds = in_new_process(_run_long_stream, n_rows)
        rows.append({"rows": f"{n_rows:,}", "seconds": seconds, "peak GB": peak})
    report("streams_memory", rows)


if __name__ == "__main__":
    main(quality, speed, memory)
