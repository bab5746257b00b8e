"""
How strong must an outlier be?
==============================

One row among 500 Gaussian rows in 30 columns gets noise of mean μ and standard
deviation σ added in r of its columns. How does its score respond to each of the three,
and when does it cross the automatic cut? The experiment and the detectors' settings are
those of the thesis of Alonso Macías (2017).
"""

# %%
# Three detectors, three sweeps
# -----------------------------
# A seed fixes the 500 rows and the direction of the noise, so along a sweep only the
# planted row moves. Each sweep is repeated with ten seeds.
import time

import numpy as np
import pandas as pd

from skoutlier import ABODDetector, LocalOutlierFactor, SODDetector
from skoutlier.datasets import make_planted_outlier

detectors = {
    "ABOD": ABODDetector(n_neighbors=0.1),
    "SOD": SODDetector(n_neighbors=40, n_reference=10, alpha=0.8),
    "LOF": LocalOutlierFactor(n_neighbors=15),
}
usual = {"noise_mean": 5, "noise_std": 1, "n_noisy_features": 5}
sweeps = {
    "μ, with σ = 1 and r = 5": ("noise_mean", range(0, 21, 2)),
    "σ, with μ = 5 and r = 5": ("noise_std", range(0, 21, 2)),
    "r, with μ = 5 and σ = 1": ("n_noisy_features", range(0, 31, 3)),
}

start = time.perf_counter()
runs = []
for sweep, (parameter, values) in sweeps.items():
    for value in values:
        for seed in range(10):
            X, _ = make_planted_outlier(**usual | {parameter: value}, random_state=seed)
            for name, detector in detectors.items():
                detector.fit(X)
                score, cut = detector.outlier_scores_[-1], -detector.offset_
                runs.append((name, sweep, value, score, cut))
runs = pd.DataFrame(runs, columns=["detector", "sweep", "value", "score", "cut"])
print(f"{len(runs)} fits took {time.perf_counter() - start:.1f} s")

# %%
# The planted row's score
# -----------------------
import matplotlib.pyplot as plt

figure, axes = plt.subplots(
    3, 3, figsize=(9, 7), sharex="col", sharey="row", layout="constrained"
)
for name, row_of_axes in zip(detectors, axes, strict=True):
    for sweep, ax in zip(sweeps, row_of_axes, strict=True):
        chosen = runs[(runs["detector"] == name) & (runs["sweep"] == sweep)]
        scores = chosen.groupby("value")["score"].agg(["min", "median", "max"])
        ax.plot(scores["median"], "o-", color="#0072B2", ms=4, label="median score")
        ax.fill_between(
            scores.index,
            scores["min"],
            scores["max"],
            color="#0072B2",
            alpha=0.2,
            linewidth=0,
            label="range over ten seeds",
        )
        ax.axhline(chosen["cut"].median(), color="black", ls="--", label="median cut")
        ax.set(xlabel=sweep, ylabel=f"{name} score")
        ax.label_outer()
figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
plt.show()

# %%
# The first value of each sweep at which the row is flagged with most seeds:
runs["flagged"] = runs["score"] > runs["cut"]
shares = runs.groupby(["sweep", "detector", "value"])["flagged"].mean().reset_index()
mostly = shares[shares["flagged"] > 0.5]
print(mostly.pivot_table("value", "sweep", "detector", aggfunc=np.min))

# %%
# What it shows
# -------------
# All three scores rise with the size of the noise, its spread and the number of columns
# that it touches. LOF and ABOD rise at every step. SOD rises less evenly and varies
# most from seed to seed, since it sees only the noise that falls in the row's subspace.
# With the automatic cuts, ABOD flags the weakest outliers.
#
# That agrees with the thesis, which saw LOF and SOD rise steadily, though SOD's curves
# dip in places here. The thesis needed over two hours for ABOD; these sweeps take
# seconds.
