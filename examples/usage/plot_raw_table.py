"""
What is wrong in this raw table?
================================

An export of orders has ids, text, dates and missing values.
:class:`~skoutlier.AutoDetector` takes it as it is. Does it find five different mistakes,
and say where each one lies?
"""

# %%
# Orders, with five mistakes
# --------------------------
import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
n = 3000
items = rng.integers(1, 21, n)
day = pd.to_timedelta(rng.integers(700, size=n), "D")
office_hours = pd.to_timedelta(rng.integers(8 * 60, 18 * 60, n), "min")
orders = pd.DataFrame(
    {
        "order": [f"A-{number}" for number in range(1000, 1000 + n)],
        "placed": pd.Timestamp("2023-01-01") + day + office_hours,
        "country": rng.choice(["DE", "FR", "IT", "ES"], n, p=[0.4, 0.3, 0.2, 0.1]),
        "express": rng.random(n) < 0.3,
        "items": items,
        "kg": (0.4 * items + rng.uniform(0.1, 0.6, n)).round(1),
        "item price": rng.lognormal(2.5, 0.3, n).round(2),
    }
)
orders.loc[rng.random(n) < 0.1, "kg"] = np.nan
orders.loc[rng.random(n) < 0.05, "country"] = None

orders.loc[0, "item price"] *= 100
orders.loc[1, "country"] = "Germany"
orders.loc[2, "placed"] = pd.Timestamp("1970-01-01 12:00")
orders.loc[3, "placed"] = pd.Timestamp("2023-06-14 03:12")
orders.loc[4, ["items", "kg"]] = 18, 1.2
mistakes = pd.Series(
    [
        "price in cents",
        "country spelled out",
        "date lost",
        "placed at 3 a.m.",
        "too light for 18 items",
    ]
)
print(orders.head(7).to_string())

# %%
# One call
# --------
from skoutlier import AutoDetector

detector = AutoDetector(random_state=0).fit(orders)
print(pd.Series(detector.column_kinds_, orders.columns).to_string())

# %%
# The worst rows, and why
# -----------------------
# ``reasons`` lists the flagged rows, worst first, each with a sentence.
for row, reason in detector.reasons(orders, top=8)["reason"].items():
    print(f"row {row}: {reason}")

# %%
# ``explain`` shares each score out among the columns, and ``member_scores`` tells which
# base detector was the most alarmed.
scores = pd.Series(detector.outlier_scores_, orders.index).nlargest(8)
worst = orders.loc[scores.index]
shares = detector.explain(worst)
summary = pd.DataFrame(
    {
        "score": scores.round(1),
        "column": shares.idxmax(axis=1),
        "base detector": detector.member_scores(worst).idxmax(axis=1),
        "mistake": mistakes.reindex(scores.index, fill_value="no mistake"),
    }
)
print(summary.to_string())
print(f"{np.sum(detector.labels_ == -1)} of {n} rows lie above the automatic threshold")

# %%
import matplotlib.pyplot as plt

fig, (left, right) = plt.subplots(
    1, 2, figsize=(10, 4), sharey=True, width_ratios=[3, 5], layout="constrained"
)
places = range(len(worst))
left.barh(places, scores, color="#0072B2")
left.axvline(
    -detector.offset_, color="black", linestyle="--", label="automatic threshold"
)
left.set_yticks(places, worst["order"] + ": " + summary["mistake"])
left.set(xscale="log", xlim=(1, None), xlabel="outlier score (log scale)")
left.set_title("The eight worst orders")
left.xaxis.set_major_formatter("{x:g}")
left.legend(loc="lower right")

right.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
right.set_xticks(range(shares.shape[1]), shares.columns)
right.set_title("Each column's share of the score")
for (row, column), share in np.ndenumerate(shares):
    if share >= 0.1:
        color = "white" if share > 0.6 else "black"
        right.text(column, row, f"{share:.0%}", ha="center", va="center", color=color)
plt.show()

# %%
# What it shows
# -------------
# The five mistakes come first, and each reason names the columns involved. The light parcel
# has no unusual value at all: its ``items`` and ``kg`` do not fit each other, and nothing
# says which of the two is wrong. The order numbers and the missing values raise no alarm.
#
# The automatic threshold also flags a few clean rows that are unusual. They score below
# every mistake, so here a higher ``threshold`` would leave only the mistakes.
