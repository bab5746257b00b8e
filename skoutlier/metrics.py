"""Judging detectors against labels, in whichever way the labels are coded.

With -1 and 1, -1 is the outlier. Otherwise 0 or False is normal, and True or a positive
number is an outlier. Rows labelled NaN are left out.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from skoutlier._core.adapters import flagged_rows, outlier_scores
from skoutlier._core.confusion import has_both_kinds, labelled, matthews_score
from skoutlier._core.labels import read_labels, read_scores
from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_count, check_number

__all__ = [
    "OutlierReport",
    "average_precision_scorer",
    "f1_scorer",
    "mcc_scorer",
    "outlier_report",
    "precision_at_n",
    "roc_auc_scorer",
]


def roc_auc_scorer(estimator: Any, X: TableLike, y: Any) -> float:
    """Return the area under the ROC curve of a detector's scores, for ``scoring=``.

    It judges the ranking, so it cannot choose a ``threshold`` or a ``contamination``.

    Parameters
    ----------
    estimator : fitted detector or Pipeline
        From this package or scikit-learn. LOF may have either ``novelty``.
    X : array-like of shape (n_samples, n_features)
        The rows to score.
    y : array-like of shape (n_samples,)
        Their true labels.

    Returns
    -------
    area : float
        The chance that an outlier scores above a normal row. If ``y`` lacks either
        kind it is 0.5, with a warning, so that a search's other folds decide.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV, StratifiedKFold
    >>> from skoutlier import LocalOutlierFactor
    >>> from skoutlier.datasets import make_two_lines
    >>> from skoutlier.metrics import roc_auc_scorer
    >>> X, y = make_two_lines(random_state=0)
    >>> search = GridSearchCV(
    ...     LocalOutlierFactor(),
    ...     {"n_neighbors": [150, 10]},
    ...     scoring=roc_auc_scorer,
    ...     cv=StratifiedKFold(),
    ... )
    >>> search.fit(X, y).best_params_
    {'n_neighbors': 10}
    """
    truth, scores = labelled(y, _finite_scores(estimator, X))
    return float(roc_auc_score(truth, scores)) if has_both_kinds(truth) else 0.5


def average_precision_scorer(estimator: Any, X: TableLike, y: Any) -> float:
    """Return the average precision of a detector's scores, for ``scoring=``.

    It judges the ranking, and its top most of all.

    Parameters
    ----------
    estimator : fitted detector or Pipeline
        From this package or scikit-learn. LOF may have either ``novelty``.
    X : array-like of shape (n_samples, n_features)
        The rows to score.
    y : array-like of shape (n_samples,)
        Their true labels.

    Returns
    -------
    precision : float
        1 if every outlier scores above every normal row. If ``y`` lacks either kind
        it is 0, with a warning.
    """
    truth, scores = labelled(y, _finite_scores(estimator, X))
    if not has_both_kinds(truth):
        return 0.0
    return float(average_precision_score(truth, scores))


def f1_scorer(estimator: Any, X: TableLike, y: Any) -> float:
    """Return the F1 score of a detector's alarms, for ``scoring=``.

    Parameters
    ----------
    estimator : fitted detector or Pipeline
        From this package or scikit-learn. LOF may have either ``novelty``.
    X : array-like of shape (n_samples, n_features)
        The rows to label.
    y : array-like of shape (n_samples,)
        Their true labels.

    Returns
    -------
    f1 : float
        The harmonic mean of precision and recall. If ``y`` lacks outliers or normal
        rows it is 0, with a warning.
    """
    truth, flagged = labelled(y, flagged_rows(estimator, X))
    return float(f1_score(truth, flagged)) if has_both_kinds(truth) else 0.0


def mcc_scorer(
    estimator: Any, X: TableLike, y: Any, sample_weight: Any = None
) -> float:
    """Return the Matthews correlation of a detector's labels, for ``scoring=``.

    This is what ``score`` returns for the detectors of this package.

    Parameters
    ----------
    estimator : fitted detector or Pipeline
        From this package or scikit-learn. LOF may have either ``novelty``.
    X : array-like of shape (n_samples, n_features)
        The rows to label.
    y : array-like of shape (n_samples,)
        Their true labels.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row counts.

    Returns
    -------
    correlation : float
        1 for perfect labels, about 0 for chance. If ``y`` lacks outliers or normal
        rows it is 0, with a warning.
    """
    return matthews_score(y, flagged_rows(estimator, X), sample_weight)


def precision_at_n(y_true: Any, outlier_scores: Any, n: int | None = None) -> float:
    """Return the share of outliers among the ``n`` labelled rows that score highest.

    Rows that tie for the last places share them, so the rows' order does not matter.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    outlier_scores : array-like of shape (n_samples,)
        Higher is more outlying: ``outlier_scores_``, or minus ``score_samples``.
    n : int, default=None
        By default, the number of true outliers.

    Returns
    -------
    precision : float
        From 0 to 1.

    Examples
    --------
    >>> from skoutlier.metrics import precision_at_n
    >>> precision_at_n([0, 0, 1, 0, 1], [1.0, 1.1, 4.0, 2.5, 2.0])
    0.5
    """
    truth, scores = labelled(y_true, read_scores(outlier_scores))
    if n is None:
        if not truth.any():
            raise ValueError("y_true has no outliers, so n has no default: give it.")
        n = int(truth.sum())
    check_count(n, "n")
    check_number(n, "n", max_val=len(scores))
    last = np.partition(scores, -n)[-n]
    above = scores > last
    shared = (n - above.sum()) * truth[scores == last].mean()
    return float((truth[above].sum() + shared) / n)


@dataclass(frozen=True)
class OutlierReport:
    """The counts and rates that :func:`outlier_report` returns; print it for a table.

    A rate whose denominator is zero is 0.

    Attributes
    ----------
    true_alarms : int
        Outliers that were flagged.
    false_alarms : int
        Normal rows that were flagged.
    missed : int
        Outliers that were passed.
    true_normals : int
        Normal rows that were passed.
    """

    true_alarms: int
    false_alarms: int
    missed: int
    true_normals: int

    @property
    def confusion_matrix(self) -> Array:
        """The counts, with the truth in rows and normal before outlier."""
        return np.array(
            [[self.true_normals, self.false_alarms], [self.missed, self.true_alarms]]
        )

    @property
    def precision(self) -> float:
        """The share of the alarms that are true."""
        return self.true_alarms / max(1, self.true_alarms + self.false_alarms)

    @property
    def recall(self) -> float:
        """The share of the outliers that are flagged: the true positive rate."""
        return self.true_alarms / max(1, self.true_alarms + self.missed)

    @property
    def false_positive_rate(self) -> float:
        """The share of the normal rows that are flagged."""
        return self.false_alarms / max(1, self.false_alarms + self.true_normals)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        errors = self.false_alarms + self.missed
        return 2 * self.true_alarms / max(1, 2 * self.true_alarms + errors)

    @property
    def mcc(self) -> float:
        """The Matthews correlation between the labels and the truth."""
        counts = self.confusion_matrix.astype(float)
        margins = counts.sum(axis=0).prod() * counts.sum(axis=1).prod()
        agreement = (
            self.true_alarms * self.true_normals - self.false_alarms * self.missed
        )
        return agreement / math.sqrt(margins or 1)

    def __str__(self) -> str:
        return (
            f"{'':20}{'passed':>10}{'flagged':>10}\n"
            f"{'normal rows':20}{self.true_normals:10}{self.false_alarms:10}\n"
            f"{'outliers':20}{self.missed:10}{self.true_alarms:10}\n"
            f"{'-' * 40}\n"
            f"{'precision':30}{self.precision:10.3f}\n"
            f"{'recall':30}{self.recall:10.3f}\n"
            f"{'false positive rate':30}{self.false_positive_rate:10.3f}\n"
            f"{'F1':30}{self.f1:10.3f}\n"
            f"{'Matthews correlation':30}{self.mcc:10.3f}"
        )


def outlier_report(y_true: Any, y_pred: Any) -> OutlierReport:
    """Count true and false alarms, and give the confusion matrix and its rates.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        A detector's labels, which may be coded in another way than ``y_true``.

    Returns
    -------
    report : OutlierReport
        The counts and rates over the rows whose true label is known.

    Examples
    --------
    >>> from skoutlier.metrics import outlier_report
    >>> report = outlier_report([0, 0, 0, 1, 1], [1, 1, -1, -1, -1])
    >>> report.false_alarms
    1
    >>> print(report)
                            passed   flagged
    normal rows                  2         1
    outliers                     0         2
    ----------------------------------------
    precision                          0.667
    recall                             1.000
    false positive rate                0.333
    F1                                 0.800
    Matthews correlation               0.667
    """
    predicted = read_labels(y_pred, len(y_pred))
    if not predicted.known.all():
        raise ValueError("y_pred holds NaN, but must label every row.")
    truth, flagged = labelled(y_true, predicted.outlier)
    return OutlierReport(
        true_alarms=int(np.sum(truth & flagged)),
        false_alarms=int(np.sum(~truth & flagged)),
        missed=int(np.sum(truth & ~flagged)),
        true_normals=int(np.sum(~truth & ~flagged)),
    )


def _finite_scores(estimator: Any, X: TableLike) -> Array:
    """Clip scores so that neither they nor their differences are infinite."""
    return outlier_scores(estimator, X).astype(float).clip(-8e307, 8e307)
