"""
How do I keep a detector up to date?
====================================

A detector that is fitted once goes stale: as the data drift, it flags more and more normal
rows. ``StreamingDetector`` goes on learning, but does not take a burst for the new normal.
"""

# %%
# A hundred days of rows
# ----------------------
# The rows drift slowly. On day 40 there is a burst of outliers, and on day 70 the process
# changes for good.
import matplotlib.pyplot as plt
import numpy as np

rng = np.random.default_rng(0)
days = [rng.normal(day / 20, 1, size=(200, 4)) for day in range(100)]
days[40][:150] += [7, -7, 0, 0]
for batch in days[70:]:
    batch += [0, 0, 8, -8]

# %%
# Fitted once, or streaming
# -------------------------
from skoutlier import KNNDetector, StreamingDetector

fixed = KNNDetector().fit(np.vstack(days[:10]))
streaming = StreamingDetector(KNNDetector()).fit(np.vstack(days[:10]))
alarms = {"fitted once": [], "streaming": []}
for batch in days[10:]:
    alarms["fitted once"].append(100 * np.mean(fixed.predict(batch) == -1))
    alarms["streaming"].append(
        100 * np.mean(streaming.partial_fit(batch).labels_ == -1)
    )

# %%
# The fixed detector ends up flagging every row. The streaming one flags the burst, and
# flags the change until it has lasted for a twentieth of its window.
_, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
for (label, shares), style in zip(alarms.items(), ["--", "-"], strict=True):
    ax.plot(range(10, 100), shares, style, label=label)
ax.set(xlabel="Day", ylabel="Rows flagged, %")
ax.legend()
plt.show()
