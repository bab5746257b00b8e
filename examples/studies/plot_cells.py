"""
How far do cells go? Ten million rows
=====================================

A DB(p, D) outlier has at most M rows within a distance D. Counting rows in a grid
clears most of them without measuring a distance. De Armas, Rossi and Kuna took that to
ten million rows, and added a probabilistic mode. This example repeats their study.
"""

# %%
# Red, pink and white
# -------------------
# A red cell has more than M rows. A pink cell touches a red one, so its rows have
# those within D. Only the white cells can hold outliers.
import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skoutlier import CellDBOutlier
from skoutlier.plotting import CellGridDisplay

rng = np.random.default_rng(0)
X = np.vstack(
    [
        rng.normal([0, 0], [1.0, 0.7], (4000, 2)),
        rng.normal([5, 2], 0.5, (1000, 2)),
        rng.uniform([-4, -3], [8, 5], (30, 2)),
    ]
)
detector = CellDBOutlier(radius=0.8, max_count=10).fit(X)
display = CellGridDisplay.from_estimator(detector, X)
display.ax_.set_title("Occupied cells for D = 0.8 and M = 10")
plt.show()

# %%
# Time against rows
# -----------------
# Six columns and p = 0.999995, as published: M is 50 at ten million rows. The rows
# here are Gaussian.


def timed_labels(X, **parameters):
    start = time.perf_counter()
    labels = CellDBOutlier(**parameters).fit_predict(X)
    return time.perf_counter() - start, labels


X = rng.standard_normal((10_000_000, 6))
timed_labels(X[:100_000], radius=1.2)  # The first call loads the compiled code.
sizes = np.array([1, 2, 5, 10])
seconds = [
    timed_labels(X[: millions * 10**6], radius=1.2, far_fraction=0.999995)[0]
    for millions in sizes
]

figure, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
ax.plot(sizes, seconds, "o-", label="measured")
ax.plot(
    [0, 10], [0, 10 * seconds[0]], "--", color="grey", label="linear from the first"
)
ax.set(xlabel="Millions of rows", ylabel="Seconds", title="Exact outliers in 6 columns")
ax.legend()
plt.show()

# %%
# Exact beside probabilistic
# --------------------------
# The probabilistic method never reads the rows of a red cell: it takes a share of them
# to be near. That matters where strays lie about D from a tight cluster.
clusters = rng.uniform(0, 50, (500, 2)).repeat(1000, axis=0)
clusters += rng.normal(0, 0.01, clusters.shape)
clusters[::200] = rng.uniform(0, 50, (2500, 2))
timed_labels(clusters[:20_000], radius=1.0, method="probabilistic")

results = {}
for name, rows, radius in [
    ("Gaussian, 2 columns", X[:1_000_000, :2].copy(), 0.1),
    ("Gaussian, 6 columns", X[:1_000_000], 1.2),
    ("Clusters and strays", clusters, 1.0),
]:
    exact_time, exact = timed_labels(rows, radius=radius)
    guess_time, guess = timed_labels(rows, radius=radius, method="probabilistic")
    results[name] = {
        "outliers": (exact == -1).sum(),
        "false alarms": (guess < exact).sum(),
        "misses": (guess > exact).sum(),
        "exact (s)": round(exact_time, 2),
        "probabilistic (s)": round(guess_time, 2),
    }
print(pd.DataFrame.from_dict(results, orient="index").to_string())

# %%
# What it shows
# -------------
# The outliers all lie in white cells, and ten million rows take seconds. Time grows
# somewhat faster than the rows, because M grows with them. That cells reach this size
# agrees with the publication, whose ten million rows took 337 s on four cores. Those
# were other rows, read from a database, so the seconds do not compare directly.
#
# The probabilistic results do not agree. The publication saved about 90% of the time,
# missed no outlier, and raised up to 80% false alarms. Here the exact method already
# measures few distances, so on Gaussian rows there is nothing to save. Beside tight
# clusters the estimate is quicker, but it misses outliers: it spreads a cell's rows
# over the whole cell, and so counts some that lie beyond D. Keep the exact method.
