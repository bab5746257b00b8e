"""Every detector through every interface beside its fastest peer, on awkward shapes.

The results are checked in the other benchmarks and in the tests; this one looks for
the slowest corner.
"""

import contextlib
import pickle
import signal
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import ensemble, neighbors
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils import get_tags

import skoutlier
from benchmarks._harness import gaussian, in_new_process, main, report, timed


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
    ("2,000,000 × 2", partial(_blobs, 2_000_000, 2), {}),
]
#: PyOD's ABOD and SOD get no more rows than this, in place of hours.
_PYOD_ROWS = 400


class _Search(neighbors.NearestNeighbors):
    """scikit-learn's bare search, which every peer's distance-based detector runs."""

    def fit(self, X, y=None):
        self.distances_ = super().fit(X).kneighbors()[0][:, -1]
        return self

    def score_samples(self, X):
        return -self.kneighbors(X)[0][:, -1]


class _Forest(ensemble.IsolationForest):
    """scikit-learn's forest, made to label its training rows as our detectors do."""

    def fit(self, X, y=None):
        self.labels_ = super().fit(X).predict(X)
        return self


def _peer(name, params):
    from pyod.models.abod import ABOD
    from pyod.models.sod import SOD

    search = {"n_neighbors": 20, **params}
    k = max(search["n_neighbors"], 3)
    return {
        "LocalOutlierFactor": neighbors.LocalOutlierFactor(novelty=True, **search),
        "PINNLOF": neighbors.LocalOutlierFactor(novelty=True, **search),
        "FPReducer": neighbors.LocalOutlierFactor(novelty=True),
        "KNNDetector": _Search(**search),
        "CellDBOutlier": _Search(n_neighbors=10),
        "ABODDetector": ABOD(n_neighbors=min(k, 20)),
        "SODDetector": SOD(n_neighbors=k, ref_set=min(10, k - 1)),
    }.get(name, _Forest())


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
        **params, **({"novelty": True} if "novelty" in own else {})
    )


def _new_rows(X, n_rows):
    """Rows like the training rows, yet none of them."""
    picked = getattr(X, "iloc", X)[_rng().integers(X.shape[0], size=n_rows)]
    if sparse.issparse(X):
        picked.data = picked.data * _rng().uniform(0.5, 1.5, picked.nnz)
        return picked
    return picked + _rng().normal(0, 0.3, picked.shape).astype(np.float32)


def _times(model, X, many, budget):
    score = getattr(model, "score_samples", None) or model.decision_function
    one = getattr(many, "iloc", many)[:1]
    calls = {
        "fit": lambda: model.fit(X),
        "one row": lambda: score(one),
        "many rows": lambda: score(many),
    }
    if (
        type(model).__name__ == "SOD"
    ):  # PyOD's cannot score rows against the training set.
        calls = {"fit": calls["fit"]}
    times = {}
    for call, run in calls.items():
        if call == "one row":
            run()  # CellDBOutlier builds its index for the first new row.
        times[call] = timed(run, budget)[0]
    stored = pickle.dumps(model)
    return times | {"unpickling": timed(lambda: pickle.loads(stored), budget / 4)[0]}


def shapes():
    rows = []
    for shape, load, params in SHAPES:
        X, peer_times = load(), {}
        for name in sorted(skoutlier.__all__):
            if (ours := _ours(name, X, params)) is None:
                continue
            peer, some = _peer(name, params), X
            n_new = min(X.shape[0] // 2, 100_000)
            if type(peer).__module__.startswith("pyod"):
                if X.shape[0] > 100_000:
                    continue
                some, n_new = np.asarray(X, float)[:_PYOD_ROWS], 20
            many = _new_rows(some, n_new)
            if X.shape[0] < 100_000:
                _times(ours, some, many, 0)  # Compiles what this shape needs.
            mine = _times(ours, some, many, 0.05)
            if repr(peer) not in peer_times:
                peer_times[repr(peer)] = _times(peer, some, many, 0.05)
            ratios = {
                call: t / mine[call] for call, t in peer_times[repr(peer)].items()
            }
            ours.explain(many[:2])
            explain = timed(lambda m=ours, many=many: m.explain(many), 0.05)[0]
            rows.append(
                {"data": shape, "detector": name, "fit (ms)": 1000 * mine["fit"]}
                | {f"{call}: speed-up": ratio for call, ratio in ratios.items()}
                | {
                    "unpickling (ms)": 1000 * mine["unpickling"],
                    "explain / scoring": explain / mine["many rows"],
                }
            )
    report("suite", rows)


def grid_search():
    """Four settings on three folds, with one scorer for all."""

    def scorer(model, X, y=None):
        return (getattr(model, "score_samples", None) or model.decision_function)(
            X
        ).mean()

    rows = []
    for name in sorted(skoutlier.__all__):
        ours, peer = _ours(name, np.zeros((1, 1)), {}), _peer(name, {})
        X = _blobs(
            _PYOD_ROWS if type(peer).__module__.startswith("pyod") else 20_000, 7
        )
        times = []
        for model in (ours, peer):
            own = model.get_params(deep=False)
            knob = next(
                p
                for p in ("n_neighbors", "max_count", "n_estimators", "random_state")
                if p in own
            )
            values = [70, 90, 110, 130] if knob == "n_estimators" else [12, 15, 20, 25]
            search = GridSearchCV(
                model, {knob: values}, scoring=scorer, cv=KFold(3), error_score="raise"
            )
            scorer(clone(model).fit(X), X[:50] + 0.1)
            times.append(timed(lambda s=search, X=X: s.fit(X), 0)[0])
        rows.append(
            {
                "detector": name,
                "rows": len(X),
                "search (s)": times[0],
                "speed-up": times[1] / times[0],
            }
        )
    report("suite_grid_search", rows)


def interrupt():
    """The longest wait for Ctrl-C: the longest gap between runs of a signal handler."""
    rows = []
    tables = {
        "5,000,000 × 3": _blobs(5_000_000, 3),
        "30,000 × 512": gaussian(30_000, 512),
    }
    for name in sorted(skoutlier.__all__):
        row = {"detector": name}
        for shape, X in tables.items():
            detector = getattr(skoutlier, name)().fit(X[:3000])
            beats = [time.perf_counter()]

            def beat(*_, beats=beats):
                beats.append(time.perf_counter())
                if beats[-1] - beats[0] > 8:
                    signal.setitimer(signal.ITIMER_REAL, 0)
                    raise KeyboardInterrupt

            signal.signal(signal.SIGALRM, beat)
            signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
            with contextlib.suppress(KeyboardInterrupt):
                detector.fit(X)
            signal.setitimer(signal.ITIMER_REAL, 0)
            row[f"{shape} (s)"] = np.diff([*beats, time.perf_counter()]).max()
        rows.append(row)
    report("suite_interrupt", rows)


def _fit_blobs(name, n_rows):
    X, detector = _blobs(n_rows, 5), getattr(skoutlier, name)()
    detector.fit(X[:5000])
    return timed(lambda: detector.fit(X), 0.5)[0]


def growth():
    rows = []
    for name in sorted(skoutlier.__all__):
        (small_memory, small), (memory, large) = (
            in_new_process(_fit_blobs, name, n) for n in (200_000, 2_000_000)
        )
        rows.append(
            {
                "detector": name,
                "200,000 × 5 (s)": small,
                "2,000,000 × 5 (s)": large,
                "growth": large / small,
                "peak memory, small (GB)": small_memory,
                "peak memory, large (GB)": memory,
            }
        )
    report("suite_growth", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The peers warn of repeated rows.
    main(shapes, grid_search, interrupt, growth)
