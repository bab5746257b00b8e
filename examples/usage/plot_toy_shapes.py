"""
Nine detectors on five shapes
=============================

What does each detector take for normal? Each is fitted with its defaults to 300 rows in
some shape and 15 more that are scattered at random. The shaded area is where it would
pass a new row, and the crosses are the training rows that it flags.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.inspection import DecisionBoundaryDisplay

import skoutlier

rng = np.random.default_rng(0)
centres = [[-2.5, -2], [2, 2]]
shapes = {
    "one cloud": rng.normal(size=(300, 2)),
    "two densities": make_blobs(
        300, centers=centres, cluster_std=[0.25, 1.1], random_state=0
    )[0],
    "a line": rng.normal(size=(300, 2)) @ [[1.6, 1.4], [0.12, -0.12]],
    "moons": 3 * make_moons(300, noise=0.05, random_state=0)[0] - [1.5, 0.75],
    "rings": 4.5 * make_circles(300, noise=0.03, factor=0.35, random_state=0)[0],
}
scattered = rng.uniform(-6, 6, size=(15, 2))
detectors = {
    "AutoDetector": skoutlier.AutoDetector(random_state=0),
    "LocalOutlierFactor": skoutlier.LocalOutlierFactor(novelty=True),
    "PINNLOF": skoutlier.PINNLOF(novelty=True),
    "FPReducer": skoutlier.FPReducer(),
    "KNNDetector": skoutlier.KNNDetector(),
    "ABODDetector": skoutlier.ABODDetector(),
    "SODDetector": skoutlier.SODDetector(),
    "IsolationForest": skoutlier.IsolationForest(random_state=0),
    "CellDBOutlier": skoutlier.CellDBOutlier(random_state=0),
}

figure, axes = plt.subplots(
    len(detectors), len(shapes), figsize=(9, 15.5), layout="constrained"
)
for (name, detector), row_of_axes in zip(detectors.items(), axes, strict=True):
    for rows, ax in zip(shapes.values(), row_of_axes, strict=True):
        X = np.vstack([rows, scattered])
        flagged = detector.fit(X).labels_ == -1
        DecisionBoundaryDisplay.from_estimator(
            detector, X, levels=[0, np.inf], colors="#BFE1F5", ax=ax
        )
        ax.scatter(*X[~flagged].T, s=3, color="#222222", linewidths=0)
        ax.scatter(*X[flagged].T, s=22, color="#D55E00", marker="x")
        ax.set(xlim=(-6.5, 6.5), ylim=(-6.5, 6.5), xticks=[], yticks=[])
    row_of_axes[0].set_ylabel(name)
for shape, ax in zip(shapes, axes[0], strict=True):
    ax.set_title(shape)
plt.show()

# %%
# What it shows
# -------------
# - LOF follows each shape, and draws a tight border around the dense cluster and a wide
#   one around the sparse. With two columns PINNLOF has nothing to project, and is LOF.
#   FPReducer withdraws LOF's alarms near the shapes, and so draws wider borders.
# - The kNN distance and CellDBOutlier use one scale for the whole table, so they pass
#   rows that lie well away from the dense cluster.
# - ABOD follows the moons and rings, but passes a new row beside any training row, even a
#   scattered one.
# - SOD judges a row by some of its columns only, which in two columns leaves blind
#   stripes: it is made for many more.
# - The forest fills in hollows, and passes rows beside the slanted line.
# - AutoDetector flags one row in a hundred at most, unless it is sure of more. Here one
#   in twenty is scattered, so its border is loose: ``contamination=0.05`` tightens it.
#
# No detector is best on every shape, and two columns say little about fifty.
# :doc:`/benchmarks` compares them on real tables.
