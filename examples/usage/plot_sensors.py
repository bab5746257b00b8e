"""
Which of twelve sensors went wrong, and is it over?
===================================================

Twelve sensors on one machine all follow its load. We plant three faults: a bearing that
heats three sensors, a sensor that stops following the load, and a logger that goes silent.
"""

# %%
import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
times = pd.date_range("2024-05-01", periods=3000, freq="10min")
load = 5 * rng.normal(size=(3000, 1))
readings = pd.DataFrame(50 + load + rng.normal(size=(3000, 12)), times).add_prefix(
    "sensor "
)

readings.iloc[2200:2240, [2, 3, 4]] += 35
readings.iloc[2500:2560, 7] = 50 - 1.5 * load[2500:2560, 0]
readings.iloc[2950:, 9] = np.nan

# %%
# The detector learns the first two weeks, and then judges the third. The three hot sensors
# are one incident. Sensor 7 keeps to its usual values, and only the others give it away.
from skoutlier import TimeSeriesDetector

week = readings[2000:]
detector = TimeSeriesDetector().fit(readings[:2000]).partial_fit(week)
incidents = detector.incidents(week)
incidents[["start", "end", "is_open", "columns", "kind"]]

# %%
print(*incidents["reason"], sep="\n")

# %%
# The plots shade each incident. The silent logger's is still open, and needs a visit.
import matplotlib.pyplot as plt

from skoutlier.plotting import TimeSeriesDisplay

fig, axes = plt.subplots(3, figsize=(8, 7), sharex=True, layout="constrained")
for name, ax in zip(["sensor 3", "sensor 7", "sensor 9"], axes, strict=True):
    TimeSeriesDisplay.from_estimator(detector, week, column=name, ax=ax)
plt.show()
