"""Detection quality without labels, and what AutoDetector costs."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn import ensemble, neighbors
from sklearn.datasets import fetch_kddcup99
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

import skoutlier
from benchmarks._harness import gaussian, in_new_process, main, report, timed
from skoutlier.datasets import ADBENCH_TABLES, fetch_adbench

N_SEEDS = 5
# These measure distances in the columns' own units, so users scale first.
NEED_SCALING = {
    "ABODDetector",
    "CellDBOutlier",
    "KNNDetector",
    "LocalOutlierFactor",
    "PINNLOF",
    "SODDetector",
}


def labelled_tables():
    """Return each ADBench table, cut to at most 5,000 rows, with its labels."""
    tables = {}
    for name in ADBENCH_TABLES:
        X, y = fetch_adbench(name, return_X_y=True)
        if len(X) > 5000:
            kept = np.random.default_rng(0).choice(len(X), 5000, replace=False)
            X, y = X[kept], y[kept]
        tables[name] = X.astype(float), y
    return tables


def _our_scores(name, X):
    """Return a detector's scores: for each seed, if it samples."""
    Detector = getattr(skoutlier, name)
    if name not in NEED_SCALING:
        return [Detector(random_state=s).fit(X).outlier_scores_ for s in range(N_SEEDS)]
    detector = Detector()
    if "random_state" in detector.get_params():
        detector.set_params(random_state=0)
    return [detector.fit(StandardScaler().fit_transform(X)).outlier_scores_]


def _peers():
    from pyod.models.ecod import ECOD
    from pyod.utils.ad_engine import ADEngine

    return {
        "PyOD ADEngine": lambda X: [ADEngine().detect(X)["scores_train"]],
        "PyOD ECOD": lambda X: [ECOD().fit(X).decision_scores_],
        "scikit-learn IsolationForest": lambda X: [
            -ensemble.IsolationForest(random_state=seed).fit(X).score_samples(X)
            for seed in range(N_SEEDS)
        ],
        "scikit-learn LocalOutlierFactor": lambda X: [
            -neighbors.LocalOutlierFactor().fit(X).negative_outlier_factor_
        ],
    }


def ranking():
    """Fit and score the same rows of each table, with every detector's defaults."""
    ours = [
        name for name in skoutlier.__all__ if name != "FPReducer"
    ]  # It needs labels.
    methods = {name: partial(_our_scores, name) for name in ours} | _peers()
    with warnings.catch_warnings(action="ignore"):  # The peers warn of repeated rows.
        runs = pd.DataFrame(
            {
                "table": table,
                "detector": name,
                "ROC AUC": roc_auc_score(y, scores),
                "average precision": average_precision_score(y, scores),
            }
            for table, (X, y) in labelled_tables().items()
            for name, method in methods.items()
            for scores in method(X)
        )
    by_table = runs.groupby(["table", "detector"]).mean()
    means = by_table.groupby("detector").mean().sort_values("ROC AUC", ascending=False)
    means["columns"] = np.where(means.index.isin(NEED_SCALING), "standardised", "raw")
    report("quality", means.reset_index().to_dict("records"))
    shown = by_table["ROC AUC"].unstack()[["AutoDetector", *_peers()]]
    report("quality_by_table", shown.reset_index().to_dict("records"))


def _label_gaussian(make, n_rows):
    X = gaussian(n_rows, 20)
    X[:100] *= 4
    make().fit_predict(X[:2000])
    seconds, labels = timed(lambda: make().fit_predict(X), budget=1)
    assert np.mean(labels[:100] == -1) > 0.95
    return seconds


def cost():
    """Time ``fit_predict`` on 20 Gaussian columns, each in a process of its own."""
    rows = []
    for n_rows in 10_000, 100_000, 1_000_000:
        ours = partial(skoutlier.AutoDetector, random_state=0, n_jobs=2)
        theirs = partial(ensemble.IsolationForest, random_state=0, n_jobs=2)
        memory, seconds = in_new_process(_label_gaussian, ours, n_rows)
        peer_seconds = _label_gaussian(theirs, n_rows)
        rows.append(
            {
                "rows": n_rows,
                "AutoDetector (s)": seconds,
                "scikit-learn IsolationForest (s)": peer_seconds,
                "speed-up": peer_seconds / seconds,
                "AutoDetector's peak memory (GB)": memory,
            }
        )
    report("auto_cost", rows)


def raw_table():
    """Rank KDD Cup 99 as it comes, text columns included, with 3% attacks and 80%."""
    rows = []
    for name, subset in ("subset SA", "SA"), ("all rows", None):
        kdd = fetch_kddcup99(subset=subset, random_state=0)
        X = pd.DataFrame(kdd.data, columns=kdd.feature_names)
        attack = kdd.target != b"normal."
        skoutlier.AutoDetector().fit(X[:500])
        detector = skoutlier.AutoDetector(random_state=0, n_jobs=2)
        seconds, _ = timed(partial(detector.fit, X), budget=0)
        rows.append(
            {
                "KDD Cup 99": name,
                "rows": len(X),
                "share of attacks": attack.mean(),
                "fit (s)": seconds,
                "ROC AUC": roc_auc_score(attack, detector.outlier_scores_),
            }
        )
    report("auto_raw_table", rows)


def explain():
    """Plant outliers in one to three of 20 columns, and ask each detector why."""
    rng = np.random.default_rng(0)
    X = gaussian(20_000, 20)
    ranks = np.argsort(rng.random((300, 20)), axis=1)
    planted = ranks <= np.arange(300)[:, None] % 3
    X[:300][planted] = (
        rng.choice([-1, 1], ranks.shape) * rng.uniform(5, 9, ranks.shape)
    )[planted]
    rows = []
    new = (
        X + 0.01 * gaussian(20_001, 20)[1:]
    )  # Training rows' scores are only looked up.
    for name in sorted(skoutlier.__all__):
        detector = getattr(skoutlier, name)()
        wanted = {"contamination": 0.02, "random_state": 0, "novelty": True}
        own = detector.get_params(deep=False)
        detector.set_params(**{key: wanted[key] for key in wanted if key in own}).fit(X)
        flagged = np.flatnonzero(detector.labels_[:300] == -1)
        first = detector.explain(X[flagged]).argmax(axis=1)
        scoring, _ = timed(partial(detector.score_samples, new), budget=0.2)
        explaining, _ = timed(partial(detector.explain, new), budget=0.2)
        rows.append(
            {
                "detector": name,
                "planted rows flagged, of 300": len(flagged),
                "share with a planted column first": planted[flagged, first].mean(),
                "time to explain / time to score": explaining / scoring,
            }
        )
    report("explain", rows)


if __name__ == "__main__":
    main(ranking, cost, raw_table, explain)
