"""
The worst rows of a real table
==============================

Which of 569 breast tumours are least like the others, and why? The table ships with
scikit-learn (Wolberg, Street and Mangasarian, Wisconsin Diagnostic Breast Cancer). The
detector never sees the diagnosis.
"""

# %%
# The rows, and the columns that made them so
# -------------------------------------------
from sklearn.datasets import load_breast_cancer

from skoutlier import AutoDetector

tumours = load_breast_cancer(as_frame=True)
X, diagnoses = tumours.data, tumours.target_names[tumours.target]

detector = AutoDetector(random_state=0).fit(X)
flagged = detector.labels_ == -1
print(f"{flagged.sum()} of {len(X)} rows are outliers:")

worst = detector.reasons(X)
for row, reason in worst["reason"].items():
    print(f"row {row} ({diagnoses[row]}): {reason}")

# %%
# The picture
# -----------
import matplotlib.pyplot as plt

from skoutlier.plotting import ExplanationDisplay, OutlierScatterDisplay

features = ["worst concavity", "worst compactness"]
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
OutlierScatterDisplay.from_estimator(
    detector, X, features=features, max_circles=40, ax=left
)
ExplanationDisplay.from_estimator(
    detector, X, row=worst.index[0], max_features=6, ax=right
)
figure.savefig("outliers.png", dpi=100)
print("Saved outliers.png")

# %%
# What it shows
# -------------
# With no scaling and no parameters, each alarm comes with the value behind it, and what
# other rows have there. An outlier is a rare row, which need not be a malignant one.
