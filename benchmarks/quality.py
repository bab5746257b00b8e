"""Detection quality without labels, and what AutoDetector costs."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn import ensemble, neighbors
from sklearn.datasets import fetch_kddcup99, get_data_home
from sklearn.metrics import average_precision_score, matthews_corrcoef, roc_auc_score
from sklearn.preprocessing import StandardScaler

import skoutlier
from benchmarks._harness import gaussian, in_new_process, main, report, timed
from benchmarks._labelled import adbench, tasks
from benchmarks._shapes import CLEAN, clean_table
from skoutlier.base import BaseDetector

N_SEEDS = 3
cached = Memory(get_data_home(), verbose=0).cache
# These measure distances in the columns' own units, so users scale first.
NEED_SCALING = {
    "ABODDetector",
    "CellDBOutlier",
    "KNNDetector",
    "LocalOutlierFactor",
    "PINNLOF",
    "SODDetector",
}


# These need labels, an order in time, or another detector.
WRAPPERS = {"FPReducer", "FeedbackDetector", "StreamingDetector", "TimeSeriesDetector"}
DETECTORS = [
    name
    for name in skoutlier.__all__
    if isinstance(Detector := getattr(skoutlier, name), type)
    and issubclass(Detector, BaseDetector)
    and name not in WRAPPERS
]


def labelled_tables():
    """Return each ADBench table, cut to at most 5,000 rows, with its labels."""
    return {task.name: (task.train, task.is_outlier) for task in adbench()}


def _auto(train, test):
    """Return outlier scores, flags, and for new rows p-values."""
    detector = skoutlier.AutoDetector(novelty=test is not None, random_state=0).fit(
        train
    )
    if test is None:
        return detector.outlier_scores_, detector.labels_ == -1, None
    scores = -detector.score_samples(test)
    return scores, scores > -detector.offset_, detector.p_values(test)


@cached
def _forest(train, test):
    forest = ensemble.IsolationForest(random_state=0).fit(train)
    margins = forest.decision_function(train if test is None else test)
    return -margins, margins < 0, None


@cached
def _neighbours(train, test):
    """Mean distance to five neighbours, with the top tenth in training flagged."""
    scale = StandardScaler().fit(train).transform
    search = neighbors.NearestNeighbors(n_neighbors=5).fit(scale(train))
    scores = training = search.kneighbors()[0].mean(axis=1)
    if test is not None:
        scores = search.kneighbors(scale(test))[0].mean(axis=1)
    return scores, scores > np.quantile(training, 0.9), None


def _figures(is_outlier, scores, flagged, p_values):
    return {
        "ROC AUC": roc_auc_score(is_outlier, scores),
        "average precision": average_precision_score(is_outlier, scores),
        "Matthews correlation": matthews_corrcoef(is_outlier, flagged),
        "normal rows flagged": flagged[~is_outlier].mean(),
        "normal rows at p <= 0.01": (
            np.nan if p_values is None else np.mean(p_values[~is_outlier] <= 0.01)
        ),
    }


def _compare(name, settings, methods):
    """Report means over tables. A setting is a collection, ``novelty`` and a sign."""
    runs = pd.DataFrame(
        {
            "training rows": ("clean" if novelty else "contaminated")
            + ", negated" * (sign < 0),
            "tables": "put aside" if put_aside else "tuning",
            "detector": detector,
            **_figures(
                is_outlier, *method(sign * train, sign * test if novelty else None)
            ),
        }
        for collection, novelty, sign in settings
        for put_aside in (True, False)
        for _, train, test, is_outlier in tasks(collection, novelty, put_aside)
        for detector, method in methods.items()
    )
    runs = pd.concat([runs, runs.assign(tables="all")])
    means = runs.groupby(["training rows", "tables", "detector"], sort=False).mean()
    report(name, means.reset_index().to_dict("records"))


_METHODS = {"AutoDetector": _auto, "scikit-learn IsolationForest": _forest}


def oddbench():
    """Rank and label its tables, with contaminated training rows and with clean ones."""
    settings = [("OddBench", novelty, 1) for novelty in (False, True)]
    _compare(
        "quality_oddbench", settings, _METHODS | {"5 nearest neighbours": _neighbours}
    )


def ovrbench():
    """Rank and label its tables as they are, and with every column negated."""
    settings = [("OvRBench", False, sign) for sign in (1, -1)]
    _compare("quality_ovrbench", settings, _METHODS)


def alarms():
    """The share of clean tables that AutoDetector flags, by what flags it."""
    rows = []
    for kind in CLEAN:
        shares = []
        for shape in (100, 3), (2000, 1), (2000, 5), (1000, 30), (20_000, 4):
            X = clean_table(kind, *shape)
            detector = skoutlier.AutoDetector(random_state=0).fit(X)
            is_above = detector.member_scores(X) > -detector.offset_
            shares.append(100 * is_above.assign(any=is_above.any(axis=1)).mean())
        shares = pd.DataFrame(shares)
        means = shares.mean().add_suffix(" (%)")
        rows.append({"columns": kind, **means, "worst table (%)": shares["any"].max()})
    report("auto_alarms", rows)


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


@cached
def _peer_scores(name, X):
    return _peers()[name](X)


def ranking():
    """Fit and score the same rows of each table, with every detector's defaults."""
    methods = {name: partial(_our_scores, name) for name in DETECTORS}
    methods |= {name: partial(_peer_scores, name) for name in _peers()}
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


def interfaces():
    """Time each of AutoDetector's methods, and fits of small and of wide tables."""
    X, small, wide = gaussian(20_000, 20), gaussian(100, 4), gaussian(2000, 2000)
    train, new = X[:10_000], X[10_000:]
    rows = []
    for novelty in False, True:
        make = partial(
            skoutlier.AutoDetector, novelty=novelty, random_state=0, n_jobs=2
        )
        detector = make().fit(train)
        calls = {
            "fit, 100 x 4": partial(make().fit, small),
            "fit, 10,000 x 20": partial(make().fit, train),
            "fit, 2,000 x 2,000": partial(make().fit, wide),
            "predict, one row": partial(detector.predict, new[:1]),
            "predict, 10,000 rows": partial(detector.predict, new),
            "explain, 10,000 rows": partial(detector.explain, new),
            "reasons, top 100 of 10,000": partial(detector.reasons, new, top=100),
        }
        rows += [
            {"call": name, "novelty": novelty, "ms": 1000 * timed(call, budget=0.5)[0]}
            for name, call in calls.items()
        ]
    report("auto_interfaces", rows)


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
    for name in sorted([*DETECTORS, "FPReducer"]):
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
    main(oddbench, ovrbench, alarms, ranking, cost, interfaces, raw_table, explain)
