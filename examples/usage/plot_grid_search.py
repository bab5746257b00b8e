"""
Tuning k, the threshold and alpha with GridSearchCV
===================================================

With some labelled rows, scikit-learn's searches tune a detector like any classifier.
Labels may be 0 and 1, booleans, or -1 and 1, and LOF needs no ``novelty=True``.
:doc:`/tuning` lists the pitfalls.
"""

# %%
# The data
# --------
# Handwritten digits from 0 to 4 are normal, and a few of the others have slipped in. A
# third of the rows is set aside to judge the result.
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split

X, digit = load_digits(return_X_y=True)
kept = (digit < 5) | (np.random.default_rng(0).random(len(X)) < 0.08)
X, y = X[kept], digit[kept] >= 5
X_train, X_test, y_train, y_test = train_test_split(
    X, y, test_size=1 / 3, stratify=y, random_state=0
)
folds = StratifiedKFold(4, shuffle=True, random_state=0)
print(f"{len(X)} rows, {y.sum()} of them outliers")

# %%
# k and the threshold
# -------------------
# Without ``scoring``, the search uses the detector's ``score``: the Matthews
# correlation between its labels and the true ones.
import matplotlib.pyplot as plt

from skoutlier import LocalOutlierFactor

grid = {
    "n_neighbors": [5, 10, 20, 40, 80],
    "threshold": [1.05, 1.1, 1.2, 1.3, 1.4, 1.5],
}
lof_search = GridSearchCV(LocalOutlierFactor(), grid, cv=folds).fit(X_train, y_train)
print(lof_search.best_params_)

means = lof_search.cv_results_["mean_test_score"].reshape(5, 6)
figure, ax = plt.subplots(figsize=(6.4, 4.2), layout="constrained")
ax.imshow(means, cmap="Blues", vmin=0, vmax=1, aspect="auto")
for (row, column), mean in np.ndenumerate(means):
    colour = "white" if mean > 0.6 else "black"
    weight = "bold" if mean == means.max() else "normal"
    ax.text(
        column, row, f"{mean:.2f}", ha="center", va="center", c=colour, weight=weight
    )
ax.set_xticks(range(6), grid["threshold"])
ax.set_yticks(range(5), grid["n_neighbors"])
ax.set(xlabel="threshold", ylabel="n_neighbors", title="Matthews correlation")
plt.show()

# %%
# alpha
# -----
# :class:`~skoutlier.FPReducer` learns from the labels which rows are normal, and
# withdraws alarms that look like them. Behind it, a detector can afford a low
# threshold.
from skoutlier import FPReducer

reducer = FPReducer(LocalOutlierFactor())
grid = {
    "alpha": [0.005, 0.01, 0.02, 0.05, 0.1, 0.2],
    "estimator__threshold": [1.05, 1.2, 1.5],
}
reducer_search = GridSearchCV(reducer, grid, cv=folds).fit(X_train, y_train)
print(reducer_search.best_params_)

means = reducer_search.cv_results_["mean_test_score"].reshape(6, 3)
figure, ax = plt.subplots(figsize=(6.4, 4.2), layout="constrained")
styles = zip(["#0072B2", "#D55E00", "#009E73"], "os^", strict=True)
for threshold, curve, (colour, marker) in zip(
    grid["estimator__threshold"], means.T, styles, strict=True
):
    ax.semilogx(grid["alpha"], curve, color=colour, marker=marker, label=threshold)
ax.set_xticks(grid["alpha"], grid["alpha"])
ax.set(xlabel="alpha", ylabel="Matthews correlation")
ax.legend(title="LOF's threshold", loc="upper left", bbox_to_anchor=(1, 1))
plt.show()

# %%
# On the rows that were set aside
# -------------------------------
models = {
    "LOF with its defaults": LocalOutlierFactor().fit(X_train),
    "tuned LOF": lof_search,
    "tuned FPReducer": reducer_search,
}
for name, model in models.items():
    print(f"{name}: Matthews correlation {model.score(X_test, y_test):.2f}")

# %%
# What it shows
# -------------
# The best threshold depends on k, so search them together. In these 64 columns LOF's
# usual 1.5 is far too high, and either search more than doubles the correlation on
# unseen rows. With two dozen outliers to judge by, the two tuned models cannot be
# told apart.
