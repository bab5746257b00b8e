"""
Angles or densities? ABOD beside LOF
====================================

Two hundred rows lie along two lines, and ten more are scattered around them. ABOD ranks
a row by the angles under which it sees the other rows, and LOF by its density beside
its neighbours'. Which ten rows does each put on top?
"""

# %%
# The top ten
# -----------
import matplotlib.pyplot as plt
import numpy as np

from skoutlier import ABODDetector, LocalOutlierFactor
from skoutlier.datasets import make_two_lines
from skoutlier.metrics import precision_at_n

detectors = {
    "ABOD, all pairs": ABODDetector(n_neighbors=None),
    "LOF, k = 20": LocalOutlierFactor(n_neighbors=20),
}
X, y = make_two_lines(random_state=0)

figure, axes = plt.subplots(1, 2, figsize=(9, 5), sharey=True, layout="constrained")
for (name, detector), ax in zip(detectors.items(), axes, strict=True):
    top = np.argsort(-detector.fit(X).outlier_scores_)[:10]
    ax.scatter(*X[y == 0].T, s=6, color="grey", label="on a line")
    ax.scatter(*X[y == 1].T, s=25, color="black", marker="x", label="scattered")
    ax.scatter(*X[top].T, s=170, fc="none", ec="#D55E00", lw=1.5, label="top ten")
    for rank, row in enumerate(top, start=1):
        # The rank goes on the side away from the nearest other circle.
        away = X[row] - X[top]
        lengths = np.linalg.norm(away, axis=1)
        nearest = lengths.argsort()[1]
        offset = 15 * away[nearest] / lengths[nearest]
        ax.annotate(
            rank, X[row], offset, textcoords="offset points", ha="center", va="center"
        )
    ax.set(title=f"{name}: {y[top].sum()} of 10 right", xlabel="x0", ylabel="x1")
    ax.margins(0.1)
    ax.label_outer()
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()

# %%
# Was that luck?
# --------------
# The same count, as a mean over a hundred other draws of the data:
draws = [make_two_lines(random_state=seed) for seed in range(1, 101)]
for name, detector in detectors.items():
    right = [10 * precision_at_n(y, detector.fit(X).outlier_scores_) for X, y in draws]
    print(f"{name}: {np.mean(right):.2f} of 10 right, at worst {min(right):.0f}")

# %%
# What it shows
# -------------
# In the picture both methods put the ten scattered rows on top, in different orders.
# Over many draws ABOD with all pairs nearly always does, while LOF with its default k
# gets about eight of the ten.
#
# This repeats the published design with rows of its own, so its counts cannot be
# compared with the published ones.
