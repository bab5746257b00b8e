"""Model files that earlier releases wrote, and the rows that they are asked to score.

Run this module to add a file for each estimator that has none in the current format.
Files of a released format are never written again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import skoutlier
from tests.common import DETECTORS, accepts, for_new_rows, takes

FOLDER = Path(__file__).parent / "models"


def table(name, rows):
    """Return made-up rows, by arithmetic alone so that every NumPy makes the same."""
    i = np.asarray(rows)
    X = pd.DataFrame(
        {"a": i * 37 % 101 / 7, "b": i * 53 % 89 / 3, "c": i * 11 % 47 / 5}
    )
    X.loc[i % 59 == 58, "b"] += 300
    if name in DETECTORS and accepts(name).string and name != "TimeSeriesDetector":
        X["shop"] = np.array(["north", "south", "east"])[i % 3]
    return X


def results(estimator):
    """Return what a loaded estimator must give again."""
    name = type(estimator).__name__
    detector = estimator.estimator_ if name == "OutlierRemover" else estimator
    new = table(name, range(110, 130))
    return {
        "scores": detector.score_samples(new).tolist(),
        "labels": detector.predict(new).tolist(),
    }


def _fitted(name):
    X = table(name, range(100))
    if name == "OutlierRemover":
        remover = skoutlier.OutlierRemover(skoutlier.KNNDetector())
        remover.fit_resample(X, X["a"])
        return remover
    y = np.r_[np.zeros(30), np.full(28, np.nan), 1, np.full(41, np.nan)]
    small = {"n_estimators": 5} if takes(name, "n_estimators") else {}
    return for_new_rows(name, **small).fit(X, y)


if __name__ == "__main__":
    from skoutlier._model_file.archive import FORMAT_VERSION

    for name in [*DETECTORS, "OutlierRemover"]:
        path = FOLDER / f"v{FORMAT_VERSION}" / f"{name}.sko"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            skoutlier.save(estimator := _fitted(name), path)
            path.with_suffix(".json").write_text(json.dumps(results(estimator)) + "\n")
