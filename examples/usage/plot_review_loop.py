"""
Do my verdicts make the next alarms better?
===========================================

An analyst has time for ten payments a day. Most alarms are large but harmless. Does
:class:`~skoutlier.FeedbackDetector` learn from the verdicts which payments matter?
"""

# %%
# Payments, with a fraud that hardly stands out
# ---------------------------------------------
# Stolen cards are tried online, from new accounts, with amounts just under a limit of 100.
import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
n = 4000
payments = pd.DataFrame(
    {
        "amount": rng.lognormal(3.8, 0.9, n).round(2),
        "account age": rng.exponential(500, n).round(),
        "km from home": rng.lognormal(2, 1.3, n).round(1),
        "items": rng.geometric(0.4, n),
        "channel": rng.choice(["shop", "online", "phone"], n, p=[0.6, 0.3, 0.1]),
    }
)
is_fraud = np.arange(n) < 50
payments.loc[is_fraud, "amount"] = rng.uniform(70, 100, 50).round(2)
payments.loc[is_fraud, "account age"] = rng.integers(60, size=50)
payments.loc[is_fraud, "km from home"] = rng.lognormal(4, 1.5, 50).round(1)
payments.loc[is_fraud, "channel"] = "online"

# %%
# Five days of review
# -------------------
# A verdict is True for an outlier and False for a normal row. Here the truth stands in
# for the analyst.
from skoutlier import FeedbackDetector

detector = FeedbackDetector(random_state=0)
fixed_ranking = np.argsort(-detector.fit(payments).outlier_scores_)[:50]

verdicts, reviewed = pd.Series(pd.NA, payments.index, dtype="boolean"), []
for _ in range(5):
    rows = detector.fit(payments, verdicts).suggest(10)
    verdicts.iloc[rows] = is_fraud[rows]
    reviewed.extend(rows)

# %%
import matplotlib.pyplot as plt

figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
for name, order in ("with feedback", reviewed), ("fixed ranking", fixed_ranking):
    found = np.r_[0, is_fraud[order].cumsum()]
    ax.step(range(51), found, where="post", label=f"{name}: {found[-1]}")
ax.set(xlabel="Payments reviewed", ylabel="Frauds found")
ax.legend()
plt.show()

# %%
# What it has learnt
# ------------------
# The first ten rows are the detector's own. Once a fraud is among the verdicts, its kind
# moves to the top, and ``reasons`` says what the next suspects share with it.
rows = detector.fit(payments, verdicts).suggest(3)
for row, reason in detector.reasons(payments.iloc[rows], top=3)["reason"].items():
    print(f"{row}: {reason}")
