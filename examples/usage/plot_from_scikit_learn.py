"""
Moving from scikit-learn's LOF
==============================

Change one import. What stays the same, and what changes when rows repeat?
"""

# %%
# The same numbers, sooner
# ------------------------
import time

import numpy as np
from sklearn.neighbors import LocalOutlierFactor as ScikitLearnLOF

from skoutlier import LocalOutlierFactor

rng = np.random.default_rng(0)
X = rng.normal(size=(100_000, 4))
LocalOutlierFactor().fit(X)  # The first fit after installing compiles the search.

libraries = {"scikit-learn": ScikitLearnLOF, "skoutlier": LocalOutlierFactor}
factors = {}
for name, LOF in libraries.items():
    start = time.perf_counter()
    factors[name] = -LOF(n_jobs=-1).fit(X).negative_outlier_factor_
    print(f"{name}: {time.perf_counter() - start:.2f} s")
gap = abs(factors["skoutlier"] / factors["scikit-learn"] - 1).max()
print(f"largest relative difference: {gap:.0e}")

# %%
# Repeated rows
# -------------
# A sensor sticks, and reports one ordinary reading 30 times. Five other readings are
# real outliers. We ask each library for the worst 1% of the rows.
import matplotlib.pyplot as plt

from skoutlier.plotting import OutlierScatterDisplay

outliers = [[6, 1], [-5, 4], [1, -6], [-5, -4], [3, 6]]
X = np.vstack([outliers, rng.normal(size=(465, 2)), np.tile([0.5, 0.5], (30, 1))])

figure, axes = plt.subplots(1, 2, figsize=(10, 5.2), sharey=True, layout="constrained")
for (name, LOF), ax in zip(libraries.items(), axes, strict=True):
    lof = LOF(contamination=0.01)
    found = (lof.fit_predict(X)[:5] == -1).sum()
    OutlierScatterDisplay.from_estimator(lof, X, max_circles=30, ax=ax)
    ax.set_title(f"{name} finds {found} of the 5 outliers")
    ax.label_outer()
    print(f"{name}: the highest factor is {-lof.negative_outlier_factor_.min():.3g}")
plt.show()

# %%
# What it shows
# -------------
# Without repeated rows the two libraries give the same factors. With more duplicates of a
# row than there are neighbours, scikit-learn takes their density to be nearly infinite.
# The ordinary rows around them then score about a billion, and push the real outliers
# off the list. skoutlier makes each neighbourhood reach some distinct rows, so its
# factors stay finite and the five outliers come first.
