"""How many false alarms FPReducer withdraws, how many true ones it keeps, and its cost.

Each table is cut to about 3,000 rows and standardised. A random half of its normal rows is
labelled, and only the other rows are judged. Alarms come from LOF with
``contamination=0.1`` and from scikit-learn's forest with its defaults. A share is the
mean over tables, detectors and draws of the labelled half, wherever it is defined.

The design was chosen on two thirds of the OddBench tables, with a look at the ADBench and
other ones. The OddBench tables that are put aside had no say.
"""

from functools import cache

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler

from benchmarks._harness import main, report, standardised, timed
from benchmarks._labelled import oddbench
from skoutlier import (
    AutoDetector,
    FPReducer,
    IsolationForest,
    KNNDetector,
    LocalOutlierFactor,
)
from skoutlier._core.adapters import training_scores
from skoutlier.datasets import ADBENCH_TABLES, fetch_adbench, fetch_microarray

WITHDRAWN, KEPT = "false alarms withdrawn (%)", "true alarms kept (%)"
BY_THRESHOLD = "kept by a higher threshold (%)"


def thinned(X, is_outlier, share):
    """Keep the normal rows, and enough outliers to be this share of them."""
    outliers = np.random.default_rng(0).permutation(np.flatnonzero(is_outlier))
    keep = ~is_outlier
    keep[outliers[: int(share * keep.sum())]] = True
    return X[keep], is_outlier[keep].astype(int)


def other_tables():
    yield "CIFAR10_0", fetch_adbench("CIFAR10_0", return_X_y=True)
    X, y = datasets.fetch_kddcup99(return_X_y=True)
    X, y = thinned(X, y != b"normal.", 0.05)
    yield "KDD Cup 99", (np.delete(X, [1, 2, 3], axis=1).astype(float), y)
    X, y = datasets.load_breast_cancer(return_X_y=True)
    yield "breast cancer", thinned(X, y == 0, 0.1)
    X, y = datasets.load_digits(return_X_y=True)
    yield "digits", thinned(X, y >= 5, 0.05)
    X, y = datasets.load_iris(return_X_y=True)
    yield "iris", thinned(X, y == 2, 0.1)


def case(group, name, X, y):
    """Return a table's group, name, rows, labels and two detectors."""
    X = StandardScaler().fit_transform(X)
    forest = FrozenEstimator(ensemble.IsolationForest(random_state=0).fit(X))
    return group, name, X, y, (LocalOutlierFactor(contamination=0.1), forest)


@cache
def cases():
    adbench = [(name, fetch_adbench(name, return_X_y=True)) for name in ADBENCH_TABLES]
    found = []
    for group, tables in ("ADBench", adbench), ("other", other_tables()):
        for name, (X, y) in tables:
            if len(X) > 3000:
                chosen = np.random.default_rng(0).choice(len(X), 3000, replace=False)
                X, y = X[chosen], y[chosen]
            found.append(case(group, name, X, y))
    return found


def judge(reducer, X, y, seed, labelled=0.5):
    """Label a share of the normal rows, and count what happens to the others' alarms."""
    normal = np.random.default_rng(seed).permutation(np.flatnonzero(y == 0))
    labels = np.full(len(y), np.nan)
    labels[normal[: int(labelled * len(normal))]] = 0
    reducer.fit(X, labels)

    scores = training_scores(reducer.estimator_, X)
    alarms = np.flatnonzero((scores > -reducer.offset_) & np.isnan(labels))
    alarms = alarms[scores[alarms].argsort()]
    true, withdrawn = y[alarms] == 1, reducer.withdrawn_[alarms]
    return pd.Series(
        {
            "false": (~true).sum(),
            "true": true.sum(),
            "withdrawn": (withdrawn & ~true).sum(),
            "kept": (~withdrawn & true).sum(),
            # The threshold rises until as many alarms are gone.
            "above threshold": true[withdrawn.sum() :].sum(),
        }
    )


def as_shares(counts):
    return {
        WITHDRAWN: 100 * counts["withdrawn"] / (counts["false"] or np.nan),
        KEPT: 100 * counts["kept"] / (counts["true"] or np.nan),
        BY_THRESHOLD: 100 * counts["above threshold"] / (counts["true"] or np.nan),
    }


def by_table(cases, n_draws=None, labelled=0.5, **params):
    runs = [
        {"tables": group, "table": name}
        | as_shares(judge(FPReducer(detector, **params), X, y, seed, labelled))
        for group, name, X, y, detectors in cases
        for detector in detectors
        # A small table has few alarms, so it takes more draws to steady its shares.
        for seed in range(n_draws or (3 if len(X) > 1000 else 20))
    ]
    return pd.DataFrame(runs).groupby(["tables", "table"], sort=False).mean()


def by_group(shares, **labels):
    means = shares.groupby("tables").mean().reset_index()
    return [labels | row for row in means.to_dict("records")]


def rules():
    calibrated, ratio = by_table(cases()), by_table(cases(), rule="ratio")
    report("false_alarms_by_table", calibrated.reset_index().to_dict("records"))
    report(
        "false_alarms",
        by_group(calibrated, rule="calibrated") + by_group(ratio, rule="ratio"),
    )


def oddbench_cases(group):
    for task in oddbench(novelty=False, put_aside=group == "put aside"):
        yield case(group, task.name, task.train, task.is_outlier.astype(int))


def oddbench_tables():
    tables = [*oddbench_cases("design"), *oddbench_cases("put aside")]
    report("false_alarms_oddbench", by_group(by_table(tables, n_draws=1)))


def variations():
    """Other detectors and shares of labelled rows, on the design tables."""
    tables, rows = list(oddbench_cases("design")), []
    for name, detector, labelled in (
        ("LOF", LocalOutlierFactor(contamination=0.1), 0.25),
        ("LOF", LocalOutlierFactor(contamination=0.1), 0.5),
        ("LOF", LocalOutlierFactor(contamination=0.1), 0.75),
        ("kNN", KNNDetector(contamination=0.1), 0.5),
        ("AutoDetector", AutoDetector(contamination=0.1, random_state=0), 0.5),
    ):
        shares = by_table([(*table[:-1], [detector]) for table in tables], 1, labelled)
        rows.append({"detector": name, "labelled": labelled} | dict(shares.mean()))
    report("false_alarms_variations", rows)


def microarrays():
    """The published settings, on unscaled rows; counts are means over ten draws."""
    rows = []
    for name, threshold, q in (
        ("chowdary", 1.4, 15),
        ("gordon", 1.5, 12),
        ("gravier", 1.5, 15),
    ):
        X, y = fetch_microarray(name, return_X_y=True)
        for rule in "calibrated", "ratio":
            lof = LocalOutlierFactor(25, threshold=threshold)
            reducer = FPReducer(lof, n_neighbors=q, rule=rule)
            counts = sum(judge(reducer, X, y, seed) for seed in range(10)) / 10
            alarms = {"false alarms": counts["false"], "true alarms": counts["true"]}
            rows.append({"set": name, "rule": rule} | alarms | as_shares(counts))
    report("false_alarms_microarrays", rows)


def cost():
    X, y = standardised("cover"), fetch_adbench("cover").target
    half = np.where(
        (y == 0) & (np.random.default_rng(0).random(len(y)) < 0.5), 0, np.nan
    )
    detectors = {
        "LOF": LocalOutlierFactor(),
        "LOF, contamination 0.1": LocalOutlierFactor(contamination=0.1),
        "isolation forest": IsolationForest(random_state=0),
    }
    rows = []
    for name, detector in detectors.items():
        reducer = FPReducer(detector).fit(X[:5000])
        alone, _ = timed(lambda detector=detector: detector.fit(X), 1)
        for labelled, labels in ("none", None), ("half", half):
            seconds, _ = timed(lambda r=reducer, labels=labels: r.fit(X, labels), 1)
            alarms = (reducer.labels_ == -1) | reducer.withdrawn_
            assert np.array_equal(alarms, detector.labels_ == -1)
            rows.append(
                {
                    "detector on cover": name,
                    "rows labelled": labelled,
                    "alarms": alarms.sum(),
                    "detector (s)": alone,
                    "FPReducer (s)": seconds,
                    "ratio": seconds / alone,
                }
            )
    report("false_alarms_cost", rows)


if __name__ == "__main__":
    main(rules, oddbench_tables, variations, microarrays, cost)
