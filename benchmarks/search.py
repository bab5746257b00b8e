"""LOF under other metrics and on real wide rows, and our searches beside pynndescent."""

import os
from unittest import mock

import numpy as np
from sklearn import neighbors
from sklearn.datasets import load_digits

from benchmarks._harness import gaussian, in_new_process, main, report, timed
from benchmarks.lof import K, fastest_search
from benchmarks.wide import mixtures
from skoutlier import PINNLOF, LocalOutlierFactor
from skoutlier._numba.threads import thread_count
from skoutlier.datasets import fetch_adbench

#: Makes numba and OpenBLAS use no newer instructions than AVX2. MKL is not held back.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "OPENBLAS_CORETYPE": "Haswell",
}


def _metric_workloads():
    rng = np.random.default_rng(0)
    cities = rng.uniform([-1, -3], [1, 3], (300, 2))
    places = cities[rng.integers(300, size=100_000)] + 0.02 * gaussian(100_000, 2)
    table = gaussian(10_000, 8) @ rng.normal(size=(8, 8))
    flags = rng.random((5000, 200)) < 0.2
    precision = np.linalg.inv(np.cov(table.T))
    return {
        "haversine": (places, {"metric": "haversine"}),
        "euclidean": (table, {}),
        "seuclidean": (
            table,
            {"metric": "seuclidean", "metric_params": {"V": table.var(axis=0)}},
        ),
        "mahalanobis": (
            table,
            {"metric": "mahalanobis", "metric_params": {"VI": precision}},
        ),
        "correlation": (gaussian(10_000, 50), {"metric": "correlation"}),
        "jaccard": (flags, {"metric": "jaccard"}),
        "hamming": (flags, {"metric": "hamming"}),
        "minkowski, p = 3": (table, {"p": 3}),
        "minkowski, p = 1.5": (table, {"p": 1.5}),
    }


def metrics():
    rows = []
    for name, (X, params) in _metric_workloads().items():
        ours = LocalOutlierFactor(**params).fit(X)
        theirs = neighbors.LocalOutlierFactor(n_jobs=-1, **params)
        our_time, _ = timed(lambda m=ours, X=X: m.fit(X), 0.5)
        their_time, _ = timed(lambda m=theirs, X=X: m.fit(X), 1)
        theirs.n_jobs = 1  # Its Mahalanobis metric is not thread-safe.
        # Ties change the factors, so it is the distances that are compared.
        found, expected = (m.kneighbors(X[:200])[0][:, 1:] for m in (ours, theirs))
        np.testing.assert_allclose(found, expected, rtol=1e-6)
        rows.append(
            {
                "metric": name,
                "shape": "{:,} × {}".format(*X.shape),
                "skoutlier (s)": our_time,
                "scikit-learn (s)": their_time,
                "speed-up": their_time / our_time,
            }
        )
    report("lof_metrics", rows)


def _digits():
    """scikit-learn's images of digits, also moved right and down by a pixel."""
    images = load_digits().images
    moved = [np.roll(images, shift, (1, 2)) for shift in ((0, 0), (0, 1), (1, 0))]
    return np.vstack(moved).reshape(-1, 64)[:5000]


def _time_lof(X):
    detector = LocalOutlierFactor().fit(X)
    return timed(lambda: detector.fit(X), 1)[0], detector.kneighbors()[0][:, K - 1]


def wide():
    embeddings = fetch_adbench("CIFAR10_0", return_X_y=True)[0][:5000]
    rows = []
    for instructions, variables in ("all", {}), ("AVX2", AVX2):
        for name, X in ("digits", _digits()), ("embeddings", embeddings):
            with mock.patch.dict(os.environ, variables):
                seconds, kth_distances = in_new_process(_time_lof, X)[1]
                peers = "faiss", "scikit-learn-intelex"
                peer, peer_time = fastest_search(X, kth_distances, peers, 1)
            rows.append(
                {
                    "data": "{} {:,} × {}".format(name, *X.shape),
                    "instructions": instructions,
                    "skoutlier (s)": seconds,
                    "fastest search": peer,
                    "its time (s)": peer_time,
                    "speed-up on it": peer_time / seconds,
                }
            )
    report("lof_wide", rows)


def nndescent():
    """Our whole fits beside pynndescent's graph alone, on all threads, once compiled."""
    from pynndescent import NNDescent

    def graph(X):
        index = NNDescent(X, n_neighbors=30, n_jobs=thread_count(None), random_state=0)
        return index.neighbor_graph[0]

    graph(mixtures(5000, 32))
    PINNLOF(n_components=16).fit(mixtures(25_000, 64))
    rows = []
    for shape in (40_000, 512), (150_000, 128):
        X, exact, ours = mixtures(*shape), LocalOutlierFactor(), PINNLOF(random_state=0)
        row = {"mixtures": "{:,} × {}".format(*shape)}
        row["exact LOF (s)"], _ = timed(lambda m=exact, X=X: m.fit(X), 0)
        row["PINNLOF (s)"], _ = timed(lambda m=ours, X=X: m.fit(X), 2)
        row["PINNLOF's recall"] = ours.recall_
        graph(X[:10_000])  # Another width may compile more code.
        row["pynndescent (s)"], ids = timed(lambda X=X: graph(X), 0)
        true = exact.kneighbors(X[::200], K + 1, return_distance=False)[:, 1:]
        row["its recall"] = (ids[::200, :, None] == true[:, None]).any(axis=1).mean()
        rows.append(row)
    report("nndescent", rows)


if __name__ == "__main__":
    main(metrics, wide, nndescent)
