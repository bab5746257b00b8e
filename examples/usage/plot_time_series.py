"""
Which of my machines misbehaved, and when?
==========================================

Three pumps report their temperature and their power every half hour. Both follow the
working day. We plant one fault in each pump, and ask ``TimeSeriesDetector`` for its alarms.
"""

# %%
# Six weeks of readings
# ---------------------
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
times = pd.date_range("2024-04-01", periods=2016, freq="30min")
load = 1 - np.cos(2 * np.pi * np.arange(2016) / 48)


def pump(name):
    demand = load + rng.normal(0, 0.1, 2016)
    heat = 40 + 10 * demand + rng.normal(0, 0.2, 2016)
    power = 5 + 3 * demand + rng.normal(0, 0.06, 2016)
    return pd.DataFrame({"at": times, "pump": name, "heat": heat, "power": power})


east, north, west = pump("east"), pump("north"), pump("west")
east.loc[1734, "heat"] = 58  # Usual at noon, but this is three at night.
north.loc[1700:1843, "heat"] = north.loc[1700, "heat"]  # A stuck sensor.
west.loc[1800:, "heat"] += 3  # A worn bearing: more heat for the same power.
readings = pd.concat([east, north, west], ignore_index=True)

# %%
# The alarms
# ----------
# The detector learns from the first five weeks, and then judges the sixth. It finds the
# daily cycle itself, and reports each incident once.
from skoutlier import TimeSeriesDetector

is_old = readings["at"] < "2024-05-06"
detector = TimeSeriesDetector(time="at", by="pump").fit(readings[is_old])
week = readings[~is_old]
print(*detector.partial_fit(week).reasons(week)["reason"], sep="\n")

# %%
# The picture
# -----------
# The band is the usual range of each value, given the rows before it. The faults
# hardly leave the range that the pumps have over a whole day.
from skoutlier.plotting import TimeSeriesDisplay

_, axes = plt.subplots(3, figsize=(8, 8), layout="constrained")
for name, ax in zip(["east", "north", "west"], axes, strict=True):
    TimeSeriesDisplay.from_estimator(detector, week, column="heat", series=name, ax=ax)
plt.show()
