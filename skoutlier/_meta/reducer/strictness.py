"""Choosing how strict the review is, from how far the outliers stand out in this table.

The rows that are not known to be normal are a mixture of normal rows and outliers. On a
scale where the normal rows' evidence is standard normal, the outliers' is taken to be the
same, but shifted (the binormal model of ROC analysis). A large shift lets the review
withdraw most false alarms at little loss, and a small one calls for caution.
"""

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri, softmax

from skoutlier._core.types import Array

#: The possible shifts, and the logarithm of their prior, which is normal.
_SHIFTS = np.linspace(0, 5, 21)[:, None]
_LOG_PRIOR = -0.5 * ((_SHIFTS[:, 0] - 1.5) / 1.2) ** 2
#: The possible shares of outliers in a mixture, all equally likely.
_SHARES = np.geomspace(0.003, 0.9, 20)[:, None, None]
#: Rows are counted between these tail probabilities.
_TAILS = np.array([0, 0.003, 0.01, 0.03, 0.06, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1])
#: What keeping all false alarms costs, where losing all true ones costs 1.
_FALSE_ALARM_COST = 0.52
#: The cut trusts this share of the shift, since some outliers stand out less than most.
_TRUSTED = 0.8


def least_evidence(normal: Array, others: Array, false: Array, alarms: Array) -> float:
    """Return the evidence from which keeping an alarm has the lower expected cost.

    The arguments hold the evidence of normal rows, of the other rows, and of the alarms
    among each. Both pairs tell the shift: outliers that the detector passed count too.
    """
    false = np.sort(false)
    posterior = softmax(
        _LOG_PRIOR
        + _log_likelihoods(np.sort(normal), others)
        + _log_likelihoods(false, alarms)
    )
    levels = np.union1d(false, alarms)
    # Few false alarms fix a level's tail probability only roughly, so it counts as a
    # range, which gives the alarm the benefit of the doubt.
    n_above = len(false) - false.searchsorted(levels, "right")
    n_at_least = len(false) - false.searchsorted(levels)
    ends = np.array([np.maximum(n_above - 1, 0), n_at_least + 1]) / (len(false) + 1)
    low, high = posterior @ ndtr(ndtri(ends[:, None]) + _TRUSTED * _SHIFTS)
    return levels[high - low > _FALSE_ALARM_COST * (ends[1] - ends[0])].min()


def _log_likelihoods(normal: Array, mixture: Array) -> Array:
    """For each shift, return how well it explains which sample each row belongs to."""
    n_normal = len(normal) + 1
    edges = np.unique(np.round(_TAILS * n_normal)) / n_normal
    widths = np.diff(edges)
    ranks = (normal.searchsorted(mixture) + normal.searchsorted(mixture, "right")) / 2
    counts = np.histogram(1 - (ranks + 0.5) / n_normal, edges)[0]
    of_outliers = np.diff(ndtr(ndtri(edges) + _SHIFTS))
    odds = len(mixture) / n_normal * (1 - _SHARES + _SHARES * of_outliers / widths)
    terms = counts * np.log(odds) - (counts + n_normal * widths) * np.log1p(odds)
    return logsumexp(terms.sum(axis=2), axis=0)
