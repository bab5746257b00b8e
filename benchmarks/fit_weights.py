"""Fit the weights of AutoDetector's ranking, and cross-validate them by table.

A logistic regression learns to put an outlier above a normal row of the same table.
A collection counts by the root of its number of tables, and no table that is put aside is
used. The weights are printed for ``skoutlier/_detectors/auto/ranking.py``.
"""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks._harness import report
from benchmarks._labelled import COLLECTIONS, tasks
from skoutlier._detectors.auto.ranking import log_scores, spreads
from skoutlier._detectors.auto.scores import SCORES, RowScorer

N_FOLDS = 5
#: The pairs of an outlier and a normal row that are drawn from each table.
N_PAIRS = 500


def standard_scores(task):
    """Return the standardised scores of the rows that a task judges."""
    novelty = task.test is not None
    scorer = RowScorer.of(np.random.default_rng(0).permutation(task.train), novelty)
    training = log_scores(scorer, task.train)
    return (log_scores(scorer, task.test) if novelty else training) / spreads(training)


def leads(scores, is_outlier):
    """Return by how much outliers outscore normal rows, in random pairs."""
    rng = np.random.default_rng(0)
    outliers, normal = scores[is_outlier], scores[~is_outlier]
    return rng.choice(outliers, N_PAIRS) - rng.choice(normal, N_PAIRS)


def fit(pairs, collections):
    """Return weights that sum to 1. None is negative: no sign of an outlier excuses one."""
    _, inverse, sizes = np.unique(collections, return_inverse=True, return_counts=True)
    shares = np.repeat(sizes[inverse] ** -0.5, N_PAIRS)
    pairs, shares = np.vstack(pairs), shares / shares.sum()

    def loss(weights):
        margins = pairs @ weights
        return shares @ np.logaddexp(0, -margins), -shares * expit(-margins) @ pairs

    start, bounds = np.zeros(len(SCORES)), [(0, None)] * len(SCORES)
    weights = minimize(loss, start, jac=True, bounds=bounds).x
    return weights / weights.sum()


def cross_validate(novelty):
    """Return the weights, and each table's figures under weights fitted without it."""
    tables = [
        (collection, standard_scores(task), task.is_outlier)
        for collection in COLLECTIONS
        for task in tasks(collection, novelty)
    ]
    pairs = np.array([leads(scores, is_outlier) for _, scores, is_outlier in tables])
    collections = np.array([collection for collection, *_ in tables])
    folds = np.arange(len(tables)) % N_FOLDS
    weights = [
        fit(pairs[folds != fold], collections[folds != fold]) for fold in range(N_FOLDS)
    ]
    figures = [
        {
            "training rows": "clean" if novelty else "contaminated",
            "collection": collection,
            "ROC AUC": roc_auc_score(is_outlier, scores @ weights[fold]),
            "average precision": average_precision_score(
                is_outlier, scores @ weights[fold]
            ),
        }
        for (collection, scores, is_outlier), fold in zip(tables, folds, strict=True)
    ]
    return fit(pairs, collections), figures


if __name__ == "__main__":
    rows = []
    for novelty in False, True:
        weights, figures = cross_validate(novelty)
        rounded = zip(SCORES, weights.round(2).tolist(), strict=True)
        print(f"{novelty}: { ({name: weight for name, weight in rounded if weight}) },")
        rows += figures
    means = (
        pd.DataFrame(rows).groupby(["training rows", "collection"], sort=False).mean()
    )
    report("quality_cross_validated", means.reset_index().to_dict("records"))
