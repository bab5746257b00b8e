"""
A forest on a table with missing values: Pima diabetes
======================================================

In these records of 768 women, a zero for glucose, blood pressure, skin thickness,
insulin or body mass index stands for a measurement that was not taken. An isolation
forest of 500 trees with a threshold of 0.6 looks for unusual patients. Does it matter
how the zeros are read, and are the unusual patients the diabetic ones?

This example downloads 11 kB on first use.
"""

# %%
# Zeros that mean missing
# -----------------------
import numpy as np
import pandas as pd

from skoutlier.datasets import fetch_adbench

values, is_diabetic = fetch_adbench("Pima", return_X_y=True)
measured = ["glucose", "blood pressure", "skin thickness", "insulin", "BMI"]
with_zeros = pd.DataFrame(values, columns=["pregnancies", *measured, "pedigree", "age"])
with_nan = with_zeros.replace(dict.fromkeys(measured, 0), np.nan)
print(with_nan[measured].isna().sum().to_string())

# %%
# The forest takes NaN as it is
# -----------------------------
import matplotlib.pyplot as plt
from sklearn.metrics import ConfusionMatrixDisplay, roc_auc_score

from skoutlier import IsolationForest
from skoutlier.metrics import outlier_report
from skoutlier.plotting import ScoreDistributionDisplay

forest = IsolationForest(n_estimators=500, threshold=0.6, random_state=0)
for reading, X in ("zeros as numbers", with_zeros), ("zeros as NaN", with_nan):
    flagged = forest.fit_predict(X) == -1
    print(
        f"{reading}: {flagged.sum()} flagged, {is_diabetic[flagged].sum()} of them "
        f"diabetic; ROC AUC {roc_auc_score(is_diabetic, forest.outlier_scores_):.2f}"
    )

report = outlier_report(is_diabetic, forest.labels_)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
ScoreDistributionDisplay.from_estimator(forest, y=is_diabetic, bins=40, ax=left)
left.set_title("Scores, with diabetics as the outliers")
ConfusionMatrixDisplay(report.confusion_matrix).plot(
    ax=right, cmap="Blues", colorbar=False
)
right.set(
    title="Confusion matrix",
    xticklabels=["passed", "flagged"],
    yticklabels=["not diabetic", "diabetic"],
    xlabel="The forest's verdict",
    ylabel="Diagnosis",
)
plt.show()

# %%
# The most unusual patient
# ------------------------
from skoutlier.plotting import ExplanationDisplay

figure, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
ExplanationDisplay.from_estimator(forest, with_nan, ax=ax)
plt.show()

# %%
# What it shows
# -------------
# At 0.6 the forest flags a handful of patients, however the zeros are read, and misses
# nearly all 268 diabetics. Diabetics score only a little higher than the others. That
# is no fault of the threshold: a third of the patients are diabetic, and a common
# diagnosis is not an outlier. What the forest does find is a record worth checking,
# such as the one explained above.
#
# The number of trees and the threshold are those of the published study. Its own
# confusion matrix is not reproduced here, so the two are not compared cell by cell.
