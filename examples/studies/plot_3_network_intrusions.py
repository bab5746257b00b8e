"""
Network intrusions: KDD Cup 99
==============================

Do LOF and SOD find the attacks among 494,021 network connections? The thesis of Alonso
Macías (2017) had time for 10,000 rows with LOF and 1,000 with SOD. This example uses
all of them. It downloads 2 MB on first use.
"""

# %%
# The data
# --------
# The three text columns are left out. The others range from rates to byte counts, so
# they are put on a logarithmic scale and standardised.
from urllib.error import URLError

import numpy as np
from sklearn.datasets import fetch_kddcup99
from sklearn.preprocessing import StandardScaler

try:
    connections, kinds = fetch_kddcup99(return_X_y=True, n_retries=1)
except (URLError, TimeoutError) as error:
    raise ConnectionError(
        "This example needs a network connection once, to download KDD Cup 99."
    ) from error

numbers = np.delete(connections, [1, 2, 3], axis=1).astype(float)
X = StandardScaler().fit_transform(np.log1p(numbers))
is_attack = kinds != b"normal."
floods = (kinds == b"smurf.") | (kinds == b"neptune.")
print(f"{len(X):,} rows, {is_attack.mean():.0%} of them attacks")
print(f"{floods.sum() / is_attack.sum():.0%} of the attacks belong to two floods")

# %%
# Attacks are the majority
# ------------------------
# A detector looks for rare rows, and here attacks are the commonest ones. Fitted to the
# raw file, both methods rank them *below* normal traffic:
from sklearn.metrics import roc_auc_score

from skoutlier import LocalOutlierFactor, SODDetector

detectors = {"LOF": LocalOutlierFactor(), "SOD": SODDetector()}
for name, detector in detectors.items():
    area = roc_auc_score(is_attack, detector.fit(X).outlier_scores_)
    print(f"{name} on the raw file: ROC AUC {area:.2f}")

# %%
# Learn from normal traffic instead
# ---------------------------------
# So the detectors are fitted to a random half of the normal connections, and score all
# the other rows as new ones. Most rows repeat, and each distinct one is scored once.
import pandas as pd

is_training = ~is_attack & (np.random.default_rng(0).random(len(X)) < 0.5)
y = is_attack[~is_training]
hashes = pd.util.hash_pandas_object(pd.DataFrame(X[~is_training]), index=False)
_, firsts, copy_of = np.unique(hashes, return_index=True, return_inverse=True)
distinct = X[~is_training][firsts]

ks = [10, 20, 100]
detectors["LOF"].set_params(novelty=True)
scores = {}
for name, detector in detectors.items():
    for k in ks:
        detector.set_params(n_neighbors=k).fit(X[is_training])
        scores[name, k] = -detector.score_samples(distinct)[copy_of]
    print(f"{name}, k = 100: ROC AUC {roc_auc_score(y, scores[name, 100]):.3f}")

# %%
# Over k, and over the threshold
# ------------------------------
import matplotlib.pyplot as plt

from skoutlier.plotting import AlarmRatesDisplay

thresholds = {
    "LOF": [1.2, 1.5, 2, 3, 5, 10, 20],
    "SOD": [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.5],
}
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 5), layout="constrained")
for name in detectors:
    AlarmRatesDisplay.from_predictions(
        y,
        [scores[name, k] > 1.5 for k in ks],
        param_name="k",
        param_range=ks,
        name=name,
        ax=left,
    )
    AlarmRatesDisplay.from_predictions(
        y,
        [scores[name, 100] > threshold for threshold in thresholds[name]],
        param_name="threshold",
        param_range=thresholds[name],
        name=name,
        ax=right,
    )
left.set_title("Threshold 1.5")
right.set_title("k = 100")
plt.show()

# %%
# The floods decide those curves. The smurf flood is 280,000 nearly equal rows,
# so the true positive rate jumps when their score crosses the threshold. Without the
# floods, LOF still finds most attacks.
from skoutlier.metrics import outlier_report

is_smurf = kinds[~is_training] == b"smurf."
for k in ks:
    median = np.median(scores["LOF", k][is_smurf])
    print(f"k = {k}: the median LOF of the smurf flood is {median:.2f}")

rare = ~floods[~is_training]
print("\nLOF with k = 100 and threshold 1.5, without the floods:")
print(outlier_report(y[rare], scores["LOF", 100][rare] > 1.5))

# %%
# What it shows
# -------------
# On the raw file both methods do worse than chance, because a flood is the densest
# thing in it. Fitted to normal traffic, both rank the attacks well, and LOF with k =
# 100 and a threshold of 2 catches over 99% of them, for about 3% of the normal
# connections.
#
# The thesis's threshold of 1.5 suits LOF, which is a ratio. SOD is a distance, in the
# units of the columns: on standardised ones 1.5 flags almost nothing, and the useful
# thresholds are near 0.01. The thesis drew its curves from small samples, so its points
# cannot be compared with these one by one.
