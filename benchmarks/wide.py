"""ABOD and SOD beside PyOD's, PINNLOF beside exact LOF, and the sweep over k."""

import numpy as np
from scipy.stats import spearmanr
from sklearn import neighbors
from sklearn.datasets import fetch_kddcup99
from sklearn.preprocessing import StandardScaler

import skoutlier
from benchmarks._harness import (
    gaussian,
    in_new_process,
    main,
    report,
    standardised,
    timed,
)
from skoutlier import PINNLOF, ABODDetector, LocalOutlierFactor, SODDetector
from skoutlier.datasets import fetch_adbench, fetch_microarray
from skoutlier.model_selection import neighbor_sweep


def _fit_time(detector, X, budget=1.0):
    detector.fit(X[:300])
    return timed(lambda: detector.fit(X), budget)[0]


def pyod():
    from pyod.models.abod import ABOD
    from pyod.models.sod import SOD

    X, rows = standardised("satellite"), []
    # The formulas differ in details, so the check is of the ranking.
    for name, ours, theirs, n_rows, least_agreement in (
        (
            "ABOD, k = 20",
            ABODDetector(weighted=False),
            ABOD(n_neighbors=20),
            len(X),
            0.95,
        ),
        ("SOD", SODDetector(), SOD(), len(X), 0.5),
        (
            "ABOD, all pairs",
            ABODDetector(None, weighted=False),
            ABOD(method="default"),
            200,
            0.999,
        ),
    ):
        theirs.fit(X[:30])
        our_time = _fit_time(ours, X[:n_rows])
        their_time, _ = timed(lambda m=theirs, n=n_rows: m.fit(X[:n]), 0)
        agreement = spearmanr(ours.outlier_scores_, np.ravel(theirs.decision_scores_))[
            0
        ]
        assert agreement > least_agreement, (name, agreement)
        rows.append(
            {
                "method": name,
                "rows": n_rows,
                "skoutlier (s)": our_time,
                "PyOD (s)": their_time,
                "speed-up": their_time / our_time,
                "rank correlation": agreement,
            }
        )
    seconds = _fit_time(ABODDetector(None), gaussian(10_000, 36), 0)
    rows.append(
        {
            "method": "ABOD, all pairs (Gaussian)",
            "rows": 10_000,
            "skoutlier (s)": seconds,
        }
    )
    report("abod_sod", rows)


def _kdd():
    """All rows, with the text columns as codes, standardised."""
    frame = fetch_kddcup99(as_frame=True).data
    for column in frame.columns[1:4]:
        frame[column] = frame[column].factorize(sort=True)[0]
    return StandardScaler().fit_transform(frame.to_numpy(float))


def _time_by_name(name, X):
    return _fit_time(getattr(skoutlier, name)(), X)


def large():
    tables = {
        "KDD Cup 99": _kdd(),
        "Chowdary": fetch_microarray("chowdary", return_X_y=True)[0],
    }
    rows = []
    for data, X in tables.items():
        names = "LocalOutlierFactor", "ABODDetector", "SODDetector"
        runs = [in_new_process(_time_by_name, name, X) for name in names]
        for name, (memory, seconds) in zip(names, runs, strict=True):
            rows.append(
                {
                    "data": "{} {:,} × {:,}".format(data, *X.shape),
                    "detector": name,
                    "fit (s)": seconds,
                    "times LOF": seconds / runs[0][1],
                    "peak memory (GB)": memory,
                }
            )
    report("abod_sod_large", rows)


def mixtures(n_rows, n_columns, flatten=False):
    """Random mixtures of three image embeddings each, with a little noise.

    ``flatten`` spreads their variance over more axes, which makes projecting harder.
    """
    images = fetch_adbench("CIFAR10_0", return_X_y=True)[0][:, :n_columns].astype(
        np.float32
    )
    if flatten:
        left, sizes, right = np.linalg.svd(images - images.mean(axis=0), False)
        images = left * sizes**0.8 @ right
    rng = np.random.default_rng(0)
    X = 0.05 * images.std() * rng.standard_normal((n_rows, n_columns), np.float32)
    for shares in rng.dirichlet(np.ones(3), n_rows).T.astype(np.float32):
        X += shares[:, None] * images[rng.integers(len(images), size=n_rows)]
    return X


def pinn():
    rows = []
    PINNLOF(n_components=16).fit(mixtures(25_000, 64))
    for name, X in (
        ("mixtures", mixtures(40_000, 512)),
        ("flatter mixtures", mixtures(40_000, 512, flatten=True)),
        ("Gaussian", gaussian(20_000, 512)),
    ):
        ours, exact = PINNLOF(random_state=0), LocalOutlierFactor()
        seconds, exact_seconds = _fit_time(ours, X, 2), _fit_time(exact, X, 0)
        theirs = neighbors.LocalOutlierFactor(n_jobs=-1)
        their_seconds, _ = timed(lambda m=theirs, X=X: m.fit(X), 0)
        np.testing.assert_allclose(
            exact.outlier_scores_, -theirs.negative_outlier_factor_, rtol=0.01
        )
        # Each training row is its own nearest, and is left out.
        found, true = (m.kneighbors(X[::50], 21, False)[:, 1:] for m in (ours, exact))
        tops = [m.outlier_scores_.argsort()[-len(X) // 100 :] for m in (ours, exact)]
        rows.append(
            {
                "data": "{} {:,} × {}".format(name, *X.shape),
                "PINNLOF (s)": seconds,
                "exact LOF (s)": exact_seconds,
                "scikit-learn (s)": their_seconds,
                "speed-up": their_seconds / seconds,
                "columns searched": ours.n_components_,
                "recall": (found[:, :, None] == true[:, None]).any(axis=2).mean(),
                "top 1% found": np.isin(*tops).mean(),
            }
        )
    report("pinn", rows)


def pinn_growth():
    rows = []
    for n_rows in (100_000, 1_000_000):
        detector = PINNLOF(random_state=0)
        seconds = _fit_time(detector, mixtures(n_rows, 128), 4)
        rows.append(
            {
                "mixtures": f"{n_rows:,} × 128",
                "fit (s)": seconds,
                "growth": seconds / rows[0]["fit (s)"] if rows else 1,
                "columns searched": detector.n_components_,
                "estimated recall": detector.recall_,
            }
        )
    report("pinn_growth", rows)


def sweep():
    rows = []
    for name in (
        "LocalOutlierFactor",
        "PINNLOF",
        "KNNDetector",
        "ABODDetector",
        "SODDetector",
    ):
        row = {"detector": name}
        for data, ks in (("satellite", range(10, 101, 10)), ("cover", range(5, 51, 5))):
            X, detector = standardised(data), getattr(skoutlier, name)(ks[-1])
            fit = _fit_time(detector, X, 0.5)
            seconds, scores = timed(
                lambda d=detector, X=X, ks=ks: neighbor_sweep(d, X, ks), 0.5
            )
            np.testing.assert_allclose(scores[-1], detector.outlier_scores_, atol=1e-9)
            row[f"{data}, k ≤ {ks[-1]} (s)"] = seconds
            row[f"{data}: times one fit"] = seconds / fit
        rows.append(row)
    report("sweep", rows)


if __name__ == "__main__":
    main(pyod, large, pinn, pinn_growth, sweep)
