"""
What does k do? LOF on the irises
=================================

The 150 irises have no labelled outliers, and form two clear groups. Each flower is
drawn with a circle that grows with its LOF, for three numbers of neighbours and a
threshold of 2.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris

from skoutlier import LocalOutlierFactor
from skoutlier.plotting import OutlierScatterDisplay

X = load_iris(as_frame=True).data

figure, axes = plt.subplots(1, 3, figsize=(11, 4.6), sharey=True, layout="constrained")
for k, ax in zip([2, 5, 15], axes, strict=True):
    lof = LocalOutlierFactor(n_neighbors=k, threshold=2).fit(X)
    OutlierScatterDisplay.from_estimator(lof, X, ax=ax)
    ax.set_title(f"k = {k}")
    ax.label_outer()
    flagged, scores = np.flatnonzero(lof.labels_ == -1), lof.outlier_scores_
    print(
        f"k = {k}: rows {flagged.tolist()} are flagged; "
        f"row {scores.argmax()} scores highest, {scores.max():.2f}"
    )
plt.show()

# %%
# Why does the top row stand out?
# -------------------------------
from skoutlier.plotting import ExplanationDisplay

figure, ax = plt.subplots(figsize=(7, 2.6), layout="constrained")
ExplanationDisplay.from_estimator(lof.set_params(n_neighbors=5).fit(X), X, ax=ax)
plt.show()

# %%
# What it shows
# -------------
# With two neighbours, any small gap makes an outlier, and five flowers pass the
# threshold. With five neighbours two do, and with fifteen none. So k and the threshold
# must be chosen together. The same flower scores highest at every k: row 41, whose
# sepal is much narrower than its neighbours'.
#
# The values of k and the threshold are those of the published study. The irises have no
# labelled outliers, so there is no count of right answers to compare with it.
