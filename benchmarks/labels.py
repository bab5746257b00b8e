"""The default labels and the p-values of every detector."""

import os
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import matthews_corrcoef
from sklearn.preprocessing import StandardScaler

import skoutlier
from benchmarks._harness import DETECTORS, main, report
from benchmarks._shapes import BLATANT, CLEAN, blatant_table, clean_table


def _make(name, **optional):
    detector = getattr(skoutlier, name)()
    own = detector.get_params(deep=False)
    wanted = {"random_state": 0, **optional}
    return detector.set_params(**{k: v for k, v in wanted.items() if k in own})


def made_up():
    """The share flagged on 45 clean tables, and the blatant outliers that are found."""
    clean = [clean_table(kind, 2000, width) for kind in CLEAN for width in (1, 3, 20)]
    blatant = [blatant_table(kind) for kind in BLATANT]
    rows = []
    for name in DETECTORS:
        shares = [np.mean(_make(name).fit(X).labels_ == -1) for X in clean]
        found = [(_make(name).fit(X).labels_[:n] == -1).all() for X, n in blatant]
        rows.append(
            {
                "detector": name,
                "clean rows flagged, mean (%)": 100 * np.mean(shares),
                "worst table (%)": 100 * max(shares),
                f"blatant cases found, of {len(found)}": sum(found),
            }
        )
    report("labels_made_up", rows)


def _figures(name, train, test, truth):
    flagged = _make(name).fit(test).labels_ == -1
    p_values = _make(name, novelty=True).fit(train).p_values(test[~truth])
    return {
        "Matthews correlation": matthews_corrcoef(truth, flagged),
        "outliers flagged (%)": 100 * flagged[truth].mean(),
        "normal rows flagged (%)": 100 * flagged[~truth].mean(),
        "new normal rows with p ≤ 0.01 (%)": 100 * np.mean(p_values <= 0.01),
    }


def real():
    """Means over the third of OddBench's tables that informed no choice."""
    tables = []
    for path in sorted(Path(os.environ["SKOUTLIER_ODDBENCH"]).glob("*.npz"))[2::3]:
        table = np.load(path)
        scale = StandardScaler().fit(table["train"].astype(float)).transform
        train, test = (scale(table[part].astype(float)) for part in ("train", "test"))
        tables.append((train, test, table["test_labels"] == 1))
    rows = []
    for name in DETECTORS:
        figures = [_figures(name, *table) for table in tables]
        means = {key: np.mean([each[key] for each in figures]) for key in figures[0]}
        rows.append({"detector": name} | means)
    report("labels_real", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(made_up, real)
