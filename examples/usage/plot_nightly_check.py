"""
Is tonight's batch broken?
==========================

Real data changes from day to day, so a test of drift fails on most days. An audit learns
how much the reference varies, and calls a batch wrong only when it lies well beyond that.
"""

# %%
# A shop's orders
# ---------------
# Weekends are quiet, prices rise slowly, and new customers keep coming.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

rng = np.random.default_rng(0)


def orders_of(day):
    date = pd.Timestamp("2025-03-03") + pd.Timedelta(days=day)
    n_rows = rng.poisson(120 if date.weekday() > 4 else 300)
    return pd.DataFrame(
        {
            "order": [f"{date:%m%d}-{number:04}" for number in range(n_rows)],
            "date": date,
            "customer": [f"C{n}" for n in rng.integers(2000 + 50 * day, size=n_rows)],
            "city": rng.choice(["Berlin", "Madrid", "Oslo", "Vienna"], n_rows),
            "amount": rng.lognormal(4 + day / 300, 0.6, n_rows).round(2),
        }
    )


days = [orders_of(day) for day in range(56)]

# %%
# In the last two weeks, the export goes wrong four times.
days[44]["amount"] *= 100
days[47].loc[100:, "city"] = "unknown"
days[50] = pd.concat([days[50], days[50]], ignore_index=True)
days[53] = days[53][:25]

# %%
# Fit once, and check each night
# ------------------------------
import skoutlier

model = skoutlier.AutoDetector(random_state=0).fit(pd.concat(days[:42]))
alarms = {}
for day in range(42, 56):
    causes = skoutlier.audit(days[day], model=model).causes
    for cause in causes.query("scope == 'batch' and level == 'wrong'").itertuples():
        alarms[day] = cause.cause
        print(f"Day {day}: {cause.reason}")

# %%
# Each broken day has one cause. The quiet weekends, with fewer than half of the usual rows,
# have none.
_, ax = plt.subplots(figsize=(8, 3.5), layout="constrained")
colors = ["C3" if d in alarms else "C0" if d >= 42 else "0.75" for d in range(56)]
ax.bar(range(56), [len(batch) for batch in days], color=colors)
for day, name in alarms.items():
    ax.text(day, len(days[day]) + 15, name, rotation=90, ha="center", va="bottom")
ax.set(xlabel="Day (grey: the reference)", ylabel="Rows", ylim=(0, 950))
plt.show()
