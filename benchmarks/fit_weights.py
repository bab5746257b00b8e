"""Fit AutoDetector's weights over many tables, and print them for its source.

Each table's base scores are computed once. A coordinate search then moves the weights
to gain on whichever figure is furthest from its goal. No table that is put aside is used.
"""

from itertools import product

import numpy as np

from benchmarks import planted_errors
from benchmarks._labelled import Task, adbench, oddbench
from skoutlier import AutoDetector
from skoutlier._detectors.auto.combination import WEIGHTS, Combination

#: For each collection, the goals for ROC AUC and average precision on these tables.
GOALS = {
    False: {"OddBench": (0.72, 0.24), "ADBench": (0.812, 0.455), "errors": (0, 0.9)},
    True: {"OddBench": (0.8, 0.39), "errors": (0, 0.9)},
}


def _planted():
    for name in planted_errors.TUNING:
        table, errors = planted_errors.plant(name)
        yield Task(name, table, None, table.index.isin(errors.index))


def base_scores(task, novelty, seed=0):
    """Return the base scores of sampled rows and of the rows to judge, with labels."""
    detector = AutoDetector(novelty=novelty, random_state=seed).fit(task.train)
    sample = detector._base_scores(detector._ensemble.sample)
    rows = detector._encoder.transform(task.train if task.test is None else task.test)
    test = detector._base_scores(rows)
    return sample, test, (len(task.train), rows.shape[1]), task.is_outlier


def collections(novelty):
    """Return the base scores of every table. ADBench has few, so it gets three seeds."""
    tasks = {"OddBench": oddbench(novelty), "ADBench": adbench(), "errors": _planted()}
    return {
        name: [
            base_scores(task, novelty, seed)
            for task in tasks[name]
            for seed in range(3 if name == "ADBench" else 1)
        ]
        for name in GOALS[novelty]
    }


def _ranking(scores, is_outlier):
    """Return ROC AUC and average precision, far faster than scikit-learn's checks allow."""
    outliers, normal = np.sort(scores[is_outlier]), np.sort(scores[~is_outlier])
    below = normal.searchsorted(outliers), normal.searchsorted(outliers, "right")
    n_found = len(outliers) - outliers.searchsorted(outliers)
    precisions = n_found / (n_found + len(normal) - below[0])
    return np.mean(below) / len(normal), precisions.mean()


def figures(tables, weights):
    """Return the mean ROC AUC and average precision of some tables."""
    return np.mean(
        [
            _ranking(
                Combination.of(train, shape, weights).member_scores(test).max(axis=1), y
            )
            for train, test, shape, y in tables
        ],
        axis=0,
    )


def fit(scored, goals, start):
    """Return better weights than ``start``, if the search finds some."""

    def merit(weights):
        # Average precision varies twice as much from table to table as ROC AUC.
        leads = [(figures(scored[n], weights) - goals[n]) * [1, 0.5] for n in goals]
        return -np.exp(-np.concatenate(leads) / 0.005).sum()

    best, highest = start, merit(start)
    for step in 0.1, 0.1, 0.05, 0.05:
        for name, side, change in product(start, (0, 1), (step, -step)):
            pair = list(best[name])
            pair[side] = round(max(pair[side] + change, 0), 2)
            weights = best | {name: tuple(pair)}
            if (value := merit(weights)) > highest:
                best, highest = weights, value
    return best


if __name__ == "__main__":
    for novelty, goals in GOALS.items():
        scored = collections(novelty)
        weights = fit(scored, goals, WEIGHTS[novelty])
        print(f"novelty={novelty}: {weights}")
        for name, tables in scored.items():
            print(f"  {name}: {figures(tables, weights).round(3)}")
