"""
Microarrays: projections, and fewer false alarms
================================================

Three cancer studies have under 200 patients each, and up to 22,283 columns. The smaller
class counts as the outliers. Does LOF survive a random projection to 20 columns, does
PINN, and can :class:`~skoutlier.FPReducer` withdraw the false alarms? The settings are
those of the thesis of Alonso Macías (2017).

This example needs the ``microarray`` extra, and downloads 8 MB on first use.
"""

# %%
# Three ways to find neighbours
# -----------------------------
# LOF on a projection takes both neighbours and distances from 20 random columns. PINN
# uses the same kind of projection only to find candidates, and measures them in full.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import SparseRandomProjection

from skoutlier import PINNLOF, LocalOutlierFactor
from skoutlier.datasets import fetch_microarray
from skoutlier.model_selection import neighbor_sweep
from skoutlier.plotting import AlarmRatesDisplay

# For each study, LOF's threshold and the number of normal neighbours in the review.
settings = {"chowdary": (1.4, 15), "gordon": (1.5, 12), "gravier": (1.5, 15)}
studies = {name: fetch_microarray(name, return_X_y=True) for name in settings}
detectors = {
    "LOF": LocalOutlierFactor(),
    "LOF on a projection": make_pipeline(
        SparseRandomProjection(20, density=1 / 3, random_state=0), LocalOutlierFactor()
    ),
    "PINN": PINNLOF(projection="sparse", n_components=20, random_state=0),
}
ks = [5, 10, 15, 20, 25]

figure, axes = plt.subplots(1, 3, figsize=(11, 4.8), layout="constrained")
for (study, (X, y)), ax in zip(studies.items(), axes, strict=True):
    threshold, _ = settings[study]
    flagged = {}
    for name, detector in detectors.items():
        # A search for each k, since PINN's number of candidates follows k.
        scores = [neighbor_sweep(detector, X, [k])[0] for k in ks]
        flagged[name] = np.array(scores) > threshold
        AlarmRatesDisplay.from_predictions(
            y, flagged[name], param_name="k", param_range=ks, name=name, ax=ax
        )
    ax.set_title(f"{study.title()}, threshold {threshold}")
    for name in "LOF on a projection", "PINN":
        changed = (flagged[name] != flagged["LOF"]).sum()
        print(f"{study}: {name} changes {changed} of LOF's labels, over the five k")
plt.show()

# %%
# Reviewing the alarms
# --------------------
# The reducer sees the labels of a random half of the patients and is judged on the
# other half; then the halves swap. So each alarm is judged once, by a reducer that has
# not seen its label. The counts are means over five such splits.
import pandas as pd
from sklearn.model_selection import RepeatedStratifiedKFold

from skoutlier import FPReducer

splits = RepeatedStratifiedKFold(n_splits=2, n_repeats=5, random_state=0)
counts = {}
for study, (X, y) in studies.items():
    threshold, q = settings[study]
    lof = LocalOutlierFactor(25, threshold=threshold)
    counts[study, "LOF alone"] = np.bincount(y[lof.fit_predict(X) == -1])
    for rule in "ratio", "calibrated":
        reducer = FPReducer(lof, n_neighbors=q, rule=rule)
        kept = np.zeros(2)
        for _, judged in splits.split(X, y):
            labels = y.astype(float)
            labels[judged] = np.nan
            alarms = judged[reducer.fit_predict(X, labels)[judged] == -1]
            kept += np.bincount(y[alarms], minlength=2)
        counts[study, f"{rule} rule"] = kept / 5
print(pd.DataFrame(counts, index=["false alarms", "true alarms"]).T)

# %%
# What it shows
# -------------
# On each set PINN stays closer to exact LOF than LOF on a projection does,
# though with 20 random columns neither is exact.
#
# The review does not agree with the thesis, whose ratio rule withdrew every false alarm
# in its samples. That result needs a flagged row to count as its own normal neighbour,
# which gives its label away. Judged on unseen labels, the ratio rule withdraws none.
# The calibrated rule withdraws some, but on Gravier it loses true alarms at nearly the
# same rate: there the review cannot tell the two kinds apart. See :doc:`/benchmarks`
# for tables on which it can.
