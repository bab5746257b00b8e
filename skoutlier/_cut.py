"""Where to cut scores into outliers and normal rows. A score above the cut is out."""

import numpy as np

from skoutlier._types import TIE, Array

# A much repeated row weighs as this many in the fence, so that a machine's idle
# reading does not pass for the whole spread of the data.
_MOST_COPIES = 20


def contamination_cut(scores: Array, contamination: float) -> float:
    """Cut off a share of scores by scikit-learn's percentile, keeping ties whole."""
    cut = _past_ties(scores, -np.percentile(-scores, 100 * contamination))
    if contamination > 0 and cut >= scores.max():
        below = scores[scores < cut - TIE * abs(cut)]
        if 2 * len(below) > len(scores):
            return float(below.max())
    return cut


def fence_cut(scores: Array, reach: float = 3.0, copies: Array | None = None) -> float:
    """Cut at Q3 + ``reach`` * IQR. ``copies`` counts the rows with each score."""
    typical = scores
    if copies is not None and copies.max() > 1:
        typical = np.repeat(scores, np.minimum(copies, _MOST_COPIES))
        scores = np.repeat(scores, copies)
    low, high = np.percentile(typical, [25, 75])
    if high - low <= TIE * abs(high):
        # Most scores tie. Whatever more than one row in twenty shares is still usual.
        top = np.percentile(scores, 95)
        low, high = min(low, top), max(high, top)
    return _past_ties(scores, high + reach * (high - low))


def _past_ties(scores: Array, cut: float) -> float:
    return float(scores.max(where=scores <= cut + TIE * abs(cut), initial=cut))
