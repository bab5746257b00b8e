"""LOF in use: a grid search beside the same with scikit-learn's, and ``explain``."""

from functools import partial

import numpy as np
from sklearn import neighbors
from sklearn.metrics import make_scorer, matthews_corrcoef
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from benchmarks._harness import geometric_mean, main, report, standardised, timed
from skoutlier import LocalOutlierFactor
from skoutlier.datasets import fetch_adbench

GRID = {"n_neighbors": [10, 30], "threshold": [1.3, 1.5]}


class PeerLOF(neighbors.LocalOutlierFactor):
    """scikit-learn's LOF, given the threshold that it lacks."""

    def __init__(self, n_neighbors=20, threshold=1.5, n_jobs=None):
        super().__init__(n_neighbors, novelty=True, n_jobs=n_jobs)
        self.threshold = threshold

    def fit(self, X, y=None):
        super().fit(X)
        self.offset_ = -self.threshold
        return self


def compare(name):
    X, y = standardised(name), 1 - 2 * fetch_adbench(name).target
    # The two libraries treat repeated rows differently, and the results must agree.
    X, unique = np.unique(X, axis=0, return_index=True)
    y = y[unique]
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    ours = GridSearchCV(LocalOutlierFactor(), GRID, cv=folds)
    peer = GridSearchCV(
        PeerLOF(), GRID, cv=folds, scoring=make_scorer(matthews_corrcoef)
    )
    ours.fit(X, y)
    seconds, _ = timed(lambda: ours.fit(X, y), 1)
    # On small tables, scikit-learn's threads can cost more than they save.
    peer_seconds = min(
        timed(lambda n=n_jobs: peer.set_params(estimator__n_jobs=n).fit(X, y), 1)[0]
        for n_jobs in ([-1, None] if len(X) < 10_000 else [-1])
    )
    means = [search.cv_results_["mean_test_score"] for search in (ours, peer)]
    np.testing.assert_allclose(*means, atol=0.005)
    return {
        "table": f"{name} {X.shape[0]:,} × {X.shape[1]}",
        "skoutlier (s)": seconds,
        "scikit-learn (s)": peer_seconds,
        "speed-up": peer_seconds / seconds,
    }


def grid_search():
    """Three of the LOF benchmark's tables. On cover the peer takes minutes."""
    rows = [compare(name) for name in ("shuttle", "ALOI", "campaign")]
    mean = geometric_mean(row["speed-up"] for row in rows)
    report("tuning", [*rows, {"table": "geometric mean", "speed-up": mean}])


def small_tables():
    report(
        "tuning_small", [compare(n) for n in ("thyroid", "satellite", "mammography")]
    )


def explain_flags():
    """Explaining the training rows, where nearly all distances tie."""
    rows = []
    for share in 0.1, 0.5:
        X = (np.random.default_rng(0).random((100_000, 30)) < share).astype(float)
        detector = LocalOutlierFactor().fit(X[:5000])
        detector.explain(X[:5000])
        fit, _ = timed(partial(detector.fit, X), 1)
        explain, _ = timed(partial(detector.explain, X), 1)
        rows.append(
            {
                "table": f"100,000 × 30 flags, {share:.0%} set",
                "fit (s)": fit,
                "explain (s)": explain,
                "explain / fit": explain / fit,
            }
        )
    report("explain_flags", rows)


if __name__ == "__main__":
    main(grid_search, small_tables, explain_flags)
