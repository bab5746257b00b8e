"""LOF beside scikit-learn's, and beside the bare exact searches of other libraries."""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec

import numpy as np
from scipy.spatial import cKDTree
from sklearn import neighbors

from benchmarks._harness import (
    gaussian,
    geometric_mean,
    in_new_process,
    main,
    report,
    standardised,
    timed,
)
from skoutlier import LocalOutlierFactor
from skoutlier._numba.threads import thread_count

K = 20
WORKLOADS = {
    "Gaussian 3": lambda: gaussian(1_000_000, 3),
    "shuttle": lambda: standardised("shuttle"),
    "cover": lambda: standardised("cover"),
    "ALOI": lambda: standardised("ALOI"),
    "campaign": lambda: standardised("campaign"),
    "Gaussian 512": lambda: gaussian(20_000, 512),
}


# Each builds its index, and returns a function that gives the queries' distances.
def _ckdtree(X):
    tree = cKDTree(X, balanced_tree=False)
    return lambda queries: tree.query(queries, K + 1, workers=thread_count(None))[0]


def _pykdtree(X):
    from pykdtree.kdtree import KDTree

    tree = KDTree(X)
    return lambda queries: tree.query(queries, K + 1)[0]


def _faiss(X):
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X.astype(np.float32))
    return lambda queries: np.sqrt(index.search(queries.astype(np.float32), K + 1)[0])


def _intelex(X):
    from sklearnex.neighbors import NearestNeighbors

    model = NearestNeighbors(n_neighbors=K + 1).fit(X)
    return lambda queries: model.kneighbors(queries)[0]


def _try_search(build, X):
    query, trial = build(X), X[: 128 if build is _ckdtree else 1024]
    return timed(lambda: query(trial), 0.1)[0] / len(trial)


def _time_search(build, X, budget):
    build(X[:1000])(X[:1000])
    return timed(lambda: build(X)(X)[:, -1], budget)


def fastest_search(X, kth_distances, only=None, budget=4):
    """Time in full each peer that a trial on a few queries leaves in the running.

    Each has a process to itself, since their thread pools slow each other down.
    """
    peers = {"cKDTree": _ckdtree, "faiss": _faiss}
    if X.shape[1] < 128:  # pykdtree's limit.
        peers["pykdtree"] = _pykdtree
    if find_spec("sklearnex"):  # It exists for x86 only.
        peers["scikit-learn-intelex"] = _intelex
    peers = {name: peers[name] for name in only or peers if name in peers}
    estimates = {name: in_new_process(_try_search, peers[name], X)[1] for name in peers}
    times = {}
    for name, estimate in estimates.items():
        if estimate <= 2.5 * min(estimates.values()):
            times[name], distances = in_new_process(
                _time_search, peers[name], X, budget
            )[1]
            # A peer may miss a neighbour and stay in the race, but none may find one
            # that we missed. The margin is for those that work in float32.
            assert (kth_distances <= 1.01 * distances + 0.01).all(), name
    return min(times.items(), key=lambda item: item[1])


def _check_against_scikit_learn(ours, theirs):
    """Compare the rows whose factor no tie or duplicate can reach; return their share."""
    distances, ids = ours.kneighbors(n_neighbors=K + 1)
    # scikit-learn takes wide distances from products, which blurs the shortest.
    plain = (distances[:, K] > distances[:, K - 1] * (1 + 1e-6)) & (
        distances[:, 0] > 1e-6
    )
    for _ in range(2):
        plain = plain & plain[ids[:, :K]].all(axis=1)
    np.testing.assert_allclose(
        ours.negative_outlier_factor_[plain],
        theirs.negative_outlier_factor_[plain],
        rtol=1e-6,
    )
    return plain.mean(), distances[:, K - 1]


def headline():
    rows = []
    for name, load in WORKLOADS.items():
        X = load()
        ours, theirs = LocalOutlierFactor(), neighbors.LocalOutlierFactor(n_jobs=-1)
        ours.fit(X)
        our_time, _ = timed(lambda m=ours, X=X: m.fit_predict(X), 3)
        their_time, _ = timed(lambda m=theirs, X=X: m.fit_predict(X), 4)
        compared, kth_distances = _check_against_scikit_learn(ours, theirs)
        peer, peer_time = fastest_search(X, kth_distances)
        rows.append(
            {
                "data": name,
                "shape": "{:,} × {}".format(*X.shape),
                "skoutlier (s)": our_time,
                "scikit-learn (s)": their_time,
                "speed-up": their_time / our_time,
                "fastest search": peer,
                "its time (s)": peer_time,
                "speed-up on it": peer_time / our_time,
                "share compared": compared,
            }
        )
    ratios = ("speed-up", "speed-up on it")
    means = {ratio: geometric_mean(row[ratio] for row in rows) for ratio in ratios}
    report("lof", [*rows, {"data": "geometric mean", **means}])


def small():
    rows = []
    for n_rows in (100, 1000, 5000):
        for n_columns in (3, 50):
            X, row = gaussian(n_rows, n_columns), gaussian(1, n_columns) + 0.1
            result = {"shape": f"{n_rows:,} × {n_columns}"}
            for k in (5, 20, 100):
                call = "predict one row" if k == 20 else f"fit, k = {k}"
                times = []
                for Model in (LocalOutlierFactor, neighbors.LocalOutlierFactor):
                    model = Model(min(k, n_rows - 1), novelty=True).fit(X)
                    run = (model.predict, row) if k == 20 else (model.fit, X)
                    times.append(timed(lambda run=run: run[0](run[1]), 0.2)[0])
                result[f"{call} (ms)"] = 1000 * times[0]
                result[f"{call}: speed-up"] = times[1] / times[0]
            rows.append(result)
    report("lof_small", rows)


def _fit_gaussian(n_rows, n_columns):
    X = gaussian(n_rows, n_columns)
    LocalOutlierFactor().fit(X[:2000])
    return timed(lambda: LocalOutlierFactor().fit(X), 0)[0]


def growth():
    rows = []
    for shape in ((1_000_000, 3), (10_000_000, 3), (100_000, 10), (1_000_000, 10)):
        memory, seconds = in_new_process(_fit_gaussian, *shape)
        rows.append(
            {
                "Gaussian rows": "{:,} × {}".format(*shape),
                "fit (s)": seconds,
                "peak memory (GB)": memory,
            }
        )
    report("lof_growth", rows)


def start_up():
    def new_process(module, budget, **variables):
        program = (
            f"import numpy as np; from {module} import LocalOutlierFactor as L\n"
            "L().fit_predict(np.random.default_rng(0).normal(size=(1000, 10)))"
        )
        command, env = [sys.executable, "-c", program], os.environ | variables
        return timed(lambda: subprocess.run(command, env=env, check=True), budget)[0]

    with tempfile.TemporaryDirectory() as cache:
        first = new_process("skoutlier", 0, NUMBA_CACHE_DIR=cache)
        turns = [
            [
                new_process(module, 0, NUMBA_CACHE_DIR=cache)
                for module in ("skoutlier", "sklearn.neighbors")
            ]
            for _ in range(7)
        ]
    later, theirs = np.min(turns, axis=0)
    report(
        "lof_start_up",
        [
            {
                "first ever (s)": first,
                "later (s)": later,
                "scikit-learn (s)": theirs,
                "later / scikit-learn": later / theirs,
            }
        ],
    )


def product():
    """How much of the wide case is the matrix product itself."""
    X = gaussian(20_000, 512)
    LocalOutlierFactor().fit(X)
    fit = timed(lambda: LocalOutlierFactor().fit(X))[0]
    rows, out = X.astype(np.float32), np.empty((2000, 2000), np.float32)
    tile = timed(lambda: np.matmul(rows[:2000], rows[2000:4000].T, out=out))[0]
    alone = tile * (len(X) / 2000) ** 2 / 2
    report(
        "lof_product",
        [{"fit (s)": fit, "products alone (s)": alone, "ratio": fit / alone}],
    )


if __name__ == "__main__":
    main(headline, small, growth, start_up, product)
