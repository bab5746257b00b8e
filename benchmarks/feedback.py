"""What FeedbackDetector gains from a few labels, and what a round of feedback costs.

The tables are OddBench's, of which a third was put aside while the design was chosen.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, matthews_corrcoef, roc_auc_score

from benchmarks._harness import gaussian, main, report, timed
from benchmarks._labelled import oddbench
from skoutlier import FeedbackDetector


def tables():
    """Yield each table's group, its rows and its outliers."""
    for group, put_aside in ("design", False), ("put aside", True):
        for task in oddbench(novelty=False, put_aside=put_aside):
            yield group, task.train, task.is_outlier


def report_means(name, runs, by):
    groups = pd.DataFrame(runs).groupby(by)
    means = groups.mean().assign(count=groups.size())
    report(name, means.reset_index().to_dict("records"))


def known_outliers():
    """Ten outliers are labelled, in tables with 30 or more; the other rows are judged."""
    runs = []
    for seed, (group, X, truth) in enumerate(tables()):
        if truth.sum() < 30:
            continue
        y = np.full(len(X), np.nan)
        y[np.random.default_rng(seed).choice(np.flatnonzero(truth), 10, False)] = -1
        detector, judged = FeedbackDetector(random_state=0), np.isnan(y)
        for n_labels, labels in (0, None), (10, y):
            scores = detector.fit(X, labels).outlier_scores_[judged]
            flagged, true = detector.labels_[judged] == -1, truth[judged]
            runs.append(
                {
                    "tables": group,
                    "known outliers": n_labels,
                    "ROC AUC": roc_auc_score(true, scores),
                    "average precision": average_precision_score(true, scores),
                    "Matthews correlation": matthews_corrcoef(true, flagged),
                    "normal rows flagged (%)": 100 * flagged[~true].mean(),
                }
            )
    report_means("feedback_known_outliers", runs, ["tables", "known outliers"])


def review(pick_ten, truth):
    """Count the outliers among five rounds of ten verdicts."""
    y = np.full(len(truth), np.nan, object)
    for _ in range(5):
        picked = pick_ten(y)
        y[picked] = truth[picked].tolist()
    return truth[~pd.isna(y)].sum()


def with_feedback(X):
    detector = FeedbackDetector(random_state=0)
    return lambda y: detector.fit(X, y).suggest(10)


def with_pine_forest(X):
    from coniferest.label import Label
    from coniferest.pineforest import PineForest

    forest, X = PineForest(random_seed=0, n_jobs=1), np.ascontiguousarray(X, float)

    def pick_ten(y):
        known = ~pd.isna(y)
        labels = np.where(y[known].astype(bool), Label.ANOMALY, Label.REGULAR)
        scores = forest.fit_known(X, X[known], labels).score_samples(X)
        return np.argsort(np.where(known, np.inf, scores))[:10]

    return pick_ten


def rounds():
    runs = []
    for group, X, truth in tables():
        unaided = FeedbackDetector(random_state=0).fit(X)
        runs.append(
            {
                "tables": group,
                "fixed ranking": truth[np.argsort(-unaided.outlier_scores_)[:50]].sum(),
                "PineForest": review(with_pine_forest(X), truth),
                "FeedbackDetector": review(with_feedback(X), truth),
            }
        )
    report_means("feedback_rounds", runs, "tables")


def cost(n_rows=100_000):
    """Time the rounds after the first, on 20 columns with a group of 0.1% shifted rows."""
    X, truth = gaussian(n_rows, 20), np.arange(n_rows) % 1000 == 0
    X[truth, :4] += 3
    rows = []
    for name, start in (
        ("FeedbackDetector", with_feedback),
        ("PineForest", with_pine_forest),
    ):
        review(start(X[:2000]), truth[:2000])
        pick_ten, seconds = start(X), []

        def timed_pick(y, pick_ten=pick_ten, seconds=seconds):
            spent, picked = timed(lambda: pick_ten(y), 0)
            seconds.append(spent)
            return picked

        review(timed_pick, truth)
        rows.append(
            {
                "method": name,
                "first fit (s)": seconds[0],
                "slowest round (s)": max(seconds[1:]),
            }
        )
    report("feedback_cost", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    main(known_outliers, rounds, cost)
