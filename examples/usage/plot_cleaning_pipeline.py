"""
Does dropping outliers improve my regression?
=============================================

A few prices were typed with one zero too many. :class:`~skoutlier.OutlierRemover` drops
suspect rows from each training fold, and cross-validation tells whether that helps.

This example needs imbalanced-learn, whose Pipeline lets a step drop rows.
"""

# %%
# Flats, with 1% wrong prices
# ---------------------------
import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
n = 1500
flats = pd.DataFrame(
    {
        "area": rng.uniform(30, 150, n).round(),
        "age": rng.integers(80, size=n),
        "district": rng.choice(["centre", "harbour", "suburb"], n),
    }
)
premium = flats["district"].map({"centre": 120, "harbour": 60, "suburb": 0})
price = 100 + 3 * flats["area"] - flats["age"] + premium + rng.normal(0, 15, n)
price[::100] *= 10

# %%
# Three pipelines
# ---------------
# The remover comes first, since its default detector reads the raw table. It acts only
# while fitting, so every model is judged on the same rows, wrong prices included. The
# median error keeps those few from deciding the comparison.
from imblearn.pipeline import make_pipeline
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import OneHotEncoder

from skoutlier import OutlierRemover

encoder = make_column_transformer(
    (OneHotEncoder(), ["district"]), remainder="passthrough"
)
removers = {
    "no cleaning": "passthrough",
    "detector sees X": OutlierRemover(random_state=0),
    "detector sees X and y": OutlierRemover(use_target=True, random_state=0),
}
errors = {}
for name, remover in removers.items():
    model = make_pipeline(remover, encoder, LinearRegression())
    scores = cross_val_score(model, flats, price, scoring="neg_median_absolute_error")
    errors[name] = -scores.mean()

# %%
import matplotlib.pyplot as plt

figure, ax = plt.subplots(figsize=(7, 2.5), layout="constrained")
ax.bar_label(ax.barh(list(errors), list(errors.values())), fmt="%.1f", padding=3)
ax.set(xlabel="Median absolute error of the price, over five folds", xmargin=0.1)
ax.invert_yaxis()
plt.show()

# %%
# Which rows go, and why
# ----------------------
# Nothing is wrong with the flats themselves, so only a detector that sees the price can
# help. The error then falls to that of the noise, whose median is about 10.
remover = OutlierRemover(use_target=True, random_state=0).fit(
    flats, price.rename("price")
)
print(f"{n - len(remover.sample_indices_)} of {n} rows are dropped")
print(*remover.estimator_.reasons(flats.assign(price=price), top=3)["reason"], sep="\n")
