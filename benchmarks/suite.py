"""Every detector through every interface beside its fastest peer, on awkward shapes.

The results are checked in the other benchmarks and in the tests; this one looks for
the slowest corner. Names of estimators on the command line restrict a part to those,
and the stored table keeps its other rows::

    python -m benchmarks.suite interfaces AutoDetector IsolationForest
"""

import pickle
import sys
import tempfile
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from numba.core.event import install_recorder
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils import get_tags

import skoutlier
from benchmarks._harness import (
    DETECTORS,
    RESULTS,
    gaussian,
    in_new_process,
    main,
    report,
    timed,
)
from benchmarks._interrupt import longest_wait
from benchmarks._peers import peers

ESTIMATORS = [*DETECTORS, "OutlierRemover", "StreamingDetector", "TimeSeriesDetector"]
_NAMED = set(sys.argv) & set(ESTIMATORS)


def _chosen(names):
    """Return those estimators that the command line names, or all if it names none."""
    return [name for name in names if name in _NAMED or not _NAMED]


def _report(name, rows, keys):
    """Report rows in place of the stored ones that have the same ``keys``."""
    stored = []
    if _NAMED and (path := RESULTS / f"{name}.csv").exists():
        stored = pd.read_csv(path, dtype=str, keep_default_na=False).to_dict("records")
    merged = {tuple(row[key] for key in keys): row for row in stored + rows}
    report(name, list(merged.values()))


def _rng():
    return np.random.default_rng(1)


def _blobs(n_rows, n_columns):
    return (
        gaussian(n_rows, n_columns)
        + 4 * gaussian(12, n_columns)[_rng().integers(12, size=n_rows)]
    )


def _words(n_rows, n_columns, per_row):
    columns = (n_columns * _rng().random(n_rows * per_row) ** 3).astype(np.int32)
    starts = np.arange(n_rows + 1) * per_row
    X = sparse.csr_matrix(
        (_rng().exponential(size=len(columns)), columns, starts), (n_rows, n_columns)
    )
    X.sum_duplicates()
    return X


#: A name, the rows, and the parameters for those detectors that take them.
SHAPES = [
    ("200 × 1", partial(_blobs, 200, 1), {}),
    ("200 × 20,000", partial(_blobs, 200, 20_000), {}),
    ("700 × 150, k = 1", partial(_blobs, 700, 150), {"n_neighbors": 1}),
    ("4,000 × 17, k = 200", partial(_blobs, 4000, 17), {"n_neighbors": 200}),
    ("6,000 × 300 float32", lambda: _blobs(6000, 300).astype(np.float32), {}),
    (
        "20,000 × 7 DataFrame",
        lambda: pd.DataFrame(_blobs(20_000, 7)).add_prefix("c"),
        {},
    ),
    ("5,000 × 20,000 sparse", partial(_words, 5000, 20_000, 40), {}),
    (
        "5,000 × 20,000 sparse, cosine",
        partial(_words, 5000, 20_000, 40),
        {"metric": "cosine"},
    ),
    ("6,000 × 96, cosine", partial(_blobs, 6000, 96), {"metric": "cosine"}),
    ("4,000 × 30, Manhattan", partial(_blobs, 4000, 30), {"metric": "manhattan"}),
    (
        "30,000 × 6, 99% repeats",
        lambda: _blobs(300, 6)[_rng().integers(300, size=30_000)],
        {},
    ),
    ("10,000 × 12 small integers", lambda: _rng().integers(4, size=(10_000, 12)), {}),
    ("5,000 × 200 rare flags", lambda: _rng().random((5000, 200)) < 0.02, {}),
    ("10,000 × 25 heavy tails", lambda: _rng().standard_cauchy((10_000, 25)), {}),
    ("300,000 × 2", partial(_blobs, 300_000, 2), {}),
]
#: Some peers get no more rows than this, to fit and to score, in place of hours. Ours
#: are then timed on the same rows.
_MOST_ROWS = {
    "ABODDetector": (400, 200),
    "SODDetector": (400, 200),
    "ResidualDetector": (20_000, 5000),
    "SampledKNNDetector": (20_000, 5000),
    "MahalanobisDetector": (20_000, 20_000),
    "ConditionalDetector": (20_000, 10_000),
}


def _ours(name, X, params):
    """The detector for this shape, or None if the shape is not for it."""
    detector = getattr(skoutlier, name)()
    own = detector.get_params(deep=False)
    if sparse.issparse(X) and not get_tags(detector).input_tags.sparse:
        return None
    if set(params) - set(own) or (params and name == "FPReducer"):
        return None
    if name == "ABODDetector" and params.get("n_neighbors") == 1:
        params = {"n_neighbors": 3}
    return detector.set_params(
        **params, **({"novelty": True} if {"novelty", "metric"} <= set(own) else {})
    )


def _new_rows(X, n_rows):
    """Rows like the training rows, yet none of them."""
    picked = getattr(X, "iloc", X)[_rng().integers(X.shape[0], size=n_rows)]
    if sparse.issparse(X):
        picked.data = picked.data * _rng().uniform(0.5, 1.5, picked.nnz)
        return picked
    return picked + _rng().normal(0, 0.3, picked.shape).astype(np.float32)


def _steady(call):
    """Time a call: the least of three runs or more, unless it is slow.

    A run in which a kernel is compiled does not count.
    """
    with install_recorder("numba:compile") as compiled:
        first = timed(call, 0)[0]
    if compiled.buffer:
        first = timed(call, 0)[0]
    return first if first > 0.7 else min(first, timed(call, max(0.03, 1.5 * first))[0])


def _times(model, X, many, scores_new_rows=True):
    one = getattr(many, "iloc", many)[:1]
    time.sleep(0.1)  # The threads of the last library keep spinning for a while.
    times = {"fit": _steady(lambda: clone(model).fit(X))}
    model.fit(X)
    if scores_new_rows:
        stored = pickle.dumps(model)
        times["one row"] = _steady(lambda: model.score_samples(one))
        times["many rows"] = _steady(lambda: model.score_samples(many))
        # A model may put work off until it is used, so that is timed too.
        times["unpickle and score"] = _steady(
            lambda: pickle.loads(stored).score_samples(one)
        )
    return times


def shapes():
    rows = []
    for shape, load, params in SHAPES:
        table, known = load(), {}
        for name in _chosen(DETECTORS):
            if (ours := _ours(name, table, params)) is None:
                continue
            n_fit, n_new = _MOST_ROWS.get(name, (None, 20_000))
            X = getattr(table, "iloc", table)[:n_fit]
            many = _new_rows(X, min(n_new, 5 * 10**6 * X.shape[0] // X.size))
            mine = _times(ours, X, many)
            # The first large result waits for fresh memory.
            explain = min(_steady(partial(ours.explain, many)) for _ in range(2))

            rivals = peers(name, X, params)
            for label, peer in rivals.items():
                if (label, X.shape) not in known:
                    # PyOD's SOD cannot score rows against the training set.
                    known[label, X.shape] = _times(peer, X, many, label != "PyOD SOD")
            theirs = pd.DataFrame(known[label, X.shape] for label in rivals).min()
            rows.append(
                {"data": shape, "detector": name, "peer": " or ".join(rivals)}
                | {"fit (ms)": 1000 * mine["fit"], "rows scored": many.shape[0]}
                | {f"{call}: speed-up": t / mine[call] for call, t in theirs.items()}
                | {"explain / scoring": explain / mine["many rows"]}
            )
    _report("suite", rows, ["data", "detector"])


def _calls(estimator, X, new, path):
    """Return the public calls of any estimator."""
    if not hasattr(estimator, "predict"):
        return {"fit": lambda: estimator.fit_resample(X, X[:, 0])}
    estimator.fit(X)
    return {
        "fit": lambda: clone(estimator).fit(X),  # A refit may reuse earlier work.
        "predict one": lambda: estimator.predict(new[:1]),
        "predict": lambda: estimator.predict(new),
        "p_values": lambda: estimator.p_values(new),
        "explain": lambda: estimator.explain(new),
        "reasons, top 20": lambda: estimator.reasons(new, top=20),
        "save": lambda: skoutlier.save(estimator, path),
        "load": lambda: skoutlier.load(path),
    }


def interfaces():
    """Milliseconds for each call of each estimator, with as many new rows as old."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in 1000, 50_000:
            X = _blobs(n_rows, 8)
            new = _new_rows(X, n_rows)
            for name in _chosen(ESTIMATORS):
                calls = _calls(_ours(name, X, {}), X, new, f"{folder}/model.sko")
                times = {call: 1000 * _steady(run) for call, run in calls.items()}
                rows.append({"estimator": name, "rows": f"{n_rows:,} × 8"} | times)
    _report("suite_interfaces", rows, ["estimator", "rows"])


def _search_time(model, X):
    """Four settings on three folds, with one scorer for all."""

    def scorer(model, X, y=None):
        return model.score_samples(X).mean()

    own = model.get_params(deep=False)
    knobs = "n_neighbors", "max_count", "n_estimators", "random_state"
    knob = next(name for name in knobs if name in own)
    values = [70, 90, 110, 130] if knob == "n_estimators" else [12, 15, 20, 25]
    search = GridSearchCV(
        model, {knob: values}, scoring=scorer, cv=KFold(3), error_score="raise"
    )
    return _steady(lambda: search.fit(X))


def grid_search():
    rows = []
    for name in _chosen(DETECTORS):
        row = {"detector": name}
        for n_rows, n_columns in (500, 30), (20_000, 7), (2000, 300):
            X = _blobs(n_rows, n_columns)[: _MOST_ROWS.get(name, [None])[0]]
            theirs = min(_search_time(peer, X) for peer in peers(name, X, {}).values())
            ours = _search_time(_ours(name, X, {}), X)
            row[f"{n_rows:,} × {n_columns}: speed-up"] = theirs / ours
        rows.append(row)
    _report("suite_grid_search", rows, ["detector"])


def interrupt():
    """The longest wait for Ctrl-C in the first seconds of a large fit."""
    rows = []
    tables = {
        "5,000,000 × 3": _blobs(5_000_000, 3),
        "30,000 × 512": gaussian(30_000, 512),
    }
    for name in _chosen(DETECTORS):
        row = {"detector": name}
        for shape, X in tables.items():
            detector = getattr(skoutlier, name)().fit(X[:3000])
            row[f"{shape} (s)"] = longest_wait(partial(detector.fit, X), stop_after=3)
        rows.append(row)
    _report("suite_interrupt", rows, ["detector"])


def _fit_blobs(name, n_rows):
    X, detector = _blobs(n_rows, 5), getattr(skoutlier, name)()
    method = "fit_resample" if name == "OutlierRemover" else "fit"
    getattr(detector, method)(X[:9000], None)
    return timed(lambda: getattr(clone(detector), method)(X, None), 0.5)[0]


def growth():
    rows = []
    for name in _chosen(ESTIMATORS):
        (small_memory, small), (memory, large) = (
            in_new_process(_fit_blobs, name, n) for n in (100_000, 1_000_000)
        )
        rows.append(
            {
                "detector": name,
                "100,000 × 5 (s)": small,
                "1,000,000 × 5 (s)": large,
                "growth": large / small,
                "peak memory, small (GB)": small_memory,
                "peak memory, large (GB)": memory,
            }
        )
    _report("suite_growth", rows, ["detector"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The peers warn of repeated rows.
    sys.argv = [word for word in sys.argv if word not in _NAMED]
    main(shapes, interfaces, grid_search, interrupt, growth)
