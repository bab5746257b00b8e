"""Where to cut scores into outliers and normal rows. A score above the cut is out."""

import numpy as np

from skoutlier._core.types import TIE, Array

#: A much repeated row weighs as this many in the fence, so that a machine's idle
#: reading does not pass for the whole spread of the data.
MOST_COPIES = 20


def contamination_threshold(scores: Array, contamination: float) -> float:
    """Cut off a share of scores by scikit-learn's percentile, keeping ties whole."""
    cut = _past_ties(scores, -np.percentile(-scores, 100 * contamination))
    if contamination > 0 and cut >= scores.max():
        below = scores[scores < cut - TIE * abs(cut)]
        if 2 * len(below) > len(scores):
            return float(below.max())
    return cut


def fence_cut(
    scores: Array,
    reach: float = 3.0,
    copies: Array | None = None,
    lattice_spread: float = 0.0,
) -> float:
    """Cut at Q3 + ``reach`` * IQR. ``copies`` counts the rows with each score.

    Where the lowest quarter of the scores tie, as inside a lattice of integers, the IQR
    is at least ``lattice_spread``.
    """
    typical = scores
    if copies is not None and copies.max() > 1:
        typical = np.repeat(scores, np.minimum(copies, MOST_COPIES))
        scores = np.repeat(scores, copies)
    least, low, high = _quantiles(typical, 0.05, 0.25, 0.75)
    floor = lattice_spread if low - least <= TIE * abs(low) else 0
    if high - low <= TIE * abs(high):
        # Most scores tie. Whatever more than one row in twenty shares is still usual.
        (top,) = _quantiles(scores, 0.95)
        low, high = min(low, top), max(high, top)
    return _past_ties(scores, high + reach * max(high - low, floor))


def automatic_threshold(scores: Array) -> float:
    """Return the threshold for out-of-sample scores in rising order."""
    return fence_cut(scores)


def conformal_p_values(reference: Array, scores: Array) -> Array:
    """Return each score's p-value among out-of-sample ones in rising order.

    It is the share of them, with the score itself, that are at least as high.
    """
    n_lower = reference.searchsorted(scores - TIE * np.abs(scores))
    return (len(reference) - n_lower + 1) / (len(reference) + 1)


def _quantiles(scores: Array, *shares: float) -> Array:
    """Like ``np.quantile``, which takes as long to start as a small fit takes in all."""
    places = np.multiply(shares, len(scores) - 1)
    ordered, below = np.sort(scores), places.astype(int)
    lower, upper = ordered[below], ordered[np.minimum(below + 1, len(scores) - 1)]
    return lower + (upper - lower) * (places - below)


def _past_ties(scores: Array, cut: float) -> float:
    return float(scores.max(where=scores <= cut + TIE * abs(cut), initial=cut))
