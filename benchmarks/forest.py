"""The isolation forest beside scikit-learn's and coniferest's: time and ROC AUC."""

from functools import partial

import numpy as np
from coniferest.isoforest import IsolationForest as ConiferestForest
from sklearn.ensemble import IsolationForest as ScikitLearnForest
from sklearn.metrics import roc_auc_score

from benchmarks._harness import (
    gaussian,
    geometric_mean,
    main,
    report,
    standardised,
    timed,
)
from benchmarks.quality import labelled_tables
from skoutlier import IsolationForest

FORESTS = {
    "skoutlier": lambda seed: IsolationForest(random_state=seed, n_jobs=2),
    "scikit-learn": lambda seed: ScikitLearnForest(random_state=seed, n_jobs=2),
    "coniferest": lambda seed: ConiferestForest(100, random_seed=seed, n_jobs=2),
}


def fit_and_score(library, X, seed=0):
    forest = FORESTS[library](seed)
    forest.fit(X)
    if library == "skoutlier":  # Its fit has scored the rows.
        return forest.outlier_scores_
    return -forest.score_samples(X)


def _compare(workload, calls):
    """Time one call for each library, and check that their scores agree."""
    row, scores = {"workload": workload}, {}
    for library, call in calls.items():
        row[f"{library} (ms)"], scores[library] = timed(call, budget=0.5)
        row[f"{library} (ms)"] *= 1e3
        gap = np.abs(scores[library] - scores["skoutlier"]).mean()
        assert gap < 0.04, f"{library} differs by {gap} on {workload}"
    for peer in list(calls)[1:]:
        row[f"speed-up over {peer}"] = row[f"{peer} (ms)"] / row["skoutlier (ms)"]
    return row


def speed():
    """Fit 100 trees and score the training rows; then score one row."""
    tables = {
        "cover": standardised("cover"),
        "mnist": standardised("mnist"),
        "Gaussian": gaussian(1_000_000, 10),
    }
    small = gaussian(200, 5)
    forests = {library: make(0).fit(small) for library, make in FORESTS.items()}

    def fits(name, X):
        calls = {library: partial(fit_and_score, library, X) for library in FORESTS}
        return _compare(f"{name}, {len(X):,} × {X.shape[1]}", calls)

    rows = [fits(name, X) for name, X in tables.items()]
    means = {
        key: geometric_mean(row[key] for row in rows)
        for key in rows[0]
        if key.startswith("speed-up")
    }
    one_row = {
        library: partial(forest.score_samples, small[:1])
        for library, forest in forests.items()
    }
    rows += [
        {"workload": "geometric mean of the above", **means},
        fits("Gaussian", small),
        _compare("scoring one row", one_row),
    ]
    report("forest_speed", rows)


def auc():
    """Mean ROC AUC over the ADBench tables: the mean and spread of 10 seeds."""
    tables = labelled_tables().values()
    rows = []
    for library in FORESTS:
        by_seed = [
            np.mean([roc_auc_score(y, fit_and_score(library, X, s)) for X, y in tables])
            for s in range(10)
        ]
        rows.append(
            {
                "forest": library,
                "mean ROC AUC": f"{np.mean(by_seed):.4f}",
                "standard deviation over seeds": np.std(by_seed, ddof=1),
            }
        )
    report("forest_auc", rows)


if __name__ == "__main__":
    main(speed, auc)
