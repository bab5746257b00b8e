"""Each column on its own: its scale, its bins, and how surprising a value is there."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from skoutlier._core.types import Array
from skoutlier._detectors.old_conditional.spelling import find_misspelt
from skoutlier._detectors.old_conditional.tails import UNREADABLE, USUAL, fit_tail
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._tables.encoding import Feature

#: A column's values fall in this many bins, of which the last holds the missing ones.
N_BINS = 64
MISSING = N_BINS - 1
#: The least scale of a tail, in spreads, and of the lower tail of logarithms.
_LEAST_SCALE, _LEAST_LOG_SCALE = 0.18, 0.33
#: A value this many spreads beyond the middle 80% takes no part in the tails or bins.
_FENCE = 10
#: The most that a near miss of a common label adds to a rare label's surprise.
_MISSPELT = 16
#: Places this close share a bin.
_TIE = 1e-5
#: A missing value's surprise, a label's and a negative number's are these multiples of
#: minus the logarithm of their share of the rows.
_MISSING_WEIGHT, _LABEL_WEIGHT, _NEGATIVE_WEIGHT = 0.7, 1.5, 2.5
#: Places are clipped to this size, whose square is still finite.
_HUGE = 1e150
#: A column's scale is chosen by how well these quantiles match a normal distribution's.
_LEVELS = np.linspace(0.05, 0.95, 19)
_NORMAL = ndtri(_LEVELS) / np.linalg.norm(ndtri(_LEVELS))
#: The quantiles of fewer values than this are noisy.
_ENOUGH_VALUES = 100
#: The knees to try, in units of the median size. The last is nearly a logarithm.
_KNEES = np.array([1, 0.2, 0.03, 1e-3])[:, None]

#: A number's place is ``(arcsinh(x / knee) - center) / spread``, or on a linear scale if
#: ``knee`` is 0. ``low`` and ``high`` are the places' tails, each an origin, a scale
#: and a shape, and ``small`` is the exponential tail of minus the logarithms. ``common``
#: holds the lowest and highest value that is too frequent to be an outlier. The last
#: three fields are surprises.
MARGIN = np.dtype(
    [
        *((name, "f8") for name in ("knee", "center", "spread")),
        *((name, "f8", 3) for name in ("low", "high")),
        *((name, "f8", 2) for name in ("small", "common")),
        *((name, "f8", N_BINS) for name in ("edges", "intercepts", "slopes")),
        *((name, "i8") for name in ("n_labels", "first_label", "n_labelled")),
        *((name, "f8") for name in ("negative", "missing", "unreadable")),
    ]
)


class Margins(NamedTuple):
    """A record for each column, and an entry for each label, the unseen one first."""

    columns: Array
    label_counts: Array
    label_surprises: Array


def fit_margins(rows: Array, features: list[Feature], counts: list[Array]) -> Margins:
    """Describe the columns of ``rows``. ``counts`` are those of their labels."""
    columns = np.zeros(len(features), MARGIN)
    label_counts, surprises, n_labels = [np.empty(0)], [np.empty(0)], 0
    columns["common"] = np.nan
    ordered = np.array(rows.T, np.float64, order="C")
    ordered[np.isinf(ordered)] = np.nan
    ordered.sort()
    n_missing, n_unreadable = np.isnan(rows).sum(axis=0), np.isinf(rows).sum(axis=0)
    is_closed = [not feature.is_open for feature in features]
    rarity = np.log((len(rows) + 1) / (n_missing + 1))
    columns["missing"] = _MISSING_WEIGHT * rarity * is_closed
    # Where over a tenth of a column is infinite, that is how it records something.
    columns["unreadable"] = UNREADABLE * (n_unreadable <= max(5, len(rows) / 10))
    n_known = len(rows) - n_missing - n_unreadable
    for j, feature in enumerate(features):
        if feature.labels is None:
            _fit_numbers(columns[j], ordered[j, : n_known[j]])
            continue
        columns[j]["n_labels"], columns[j]["first_label"] = len(counts[j]), n_labels + 1
        columns[j]["n_labelled"] = counts[j].sum()
        label_counts.append(np.append(0, counts[j]))
        surprises.append(_label_surprises(feature.labels, counts[j]))
        n_labels += len(counts[j]) + 1
    return Margins(columns, np.concatenate(label_counts), np.concatenate(surprises))


def _label_surprises(labels: list[str], counts: Array) -> Array:
    """A label is surprising if it is rare, and few rows have one as rare (Good-Turing)."""
    ordered = np.sort(counts)
    # The rows whose label is at most as common. Entry 0 stands for an unseen label.
    n_as_rare = ordered.cumsum()[
        ordered.searchsorted(np.append(1, counts), "right") - 1
    ]
    n_as_rare[0] = np.count_nonzero(counts == 1) + 1
    surprises = _LABEL_WEIGHT * np.log(
        (counts.sum() + 1) / np.maximum(n_as_rare - 0.5, 0.5)
    )
    # A near miss or an unseen label gets a bonus, but only as far as rare labels are
    # surprising at all: among serial numbers, it is just another label.
    is_misspelt = find_misspelt(labels, counts) >= 0
    surprises[1:] += is_misspelt * (4 * surprises[1:] - 12).clip(0, _MISSPELT)
    surprises[0] += np.clip(3 * surprises[0] - 24, 0, _MISSPELT)
    # A label that recurs was probably meant. An unseen one counts as 0.05 rows.
    surprises -= _LABEL_WEIGHT * np.log(np.maximum(np.append(0, counts), 0.05))
    return np.maximum(surprises, 0)


def _fit_numbers(margin: np.void, ordered: Array) -> None:
    """Fill in a column's record from its finite values, in rising order."""
    n_values = len(ordered)
    if not n_values:
        margin["spread"] = 1
        margin["low"] = margin["high"] = 0, np.inf, 1
        margin["small"] = 0, np.inf
        return
    # Ties are thinned, or a column of mostly zeros would seem to have no spread.
    counts = np.diff(np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1], True]))
    most = max(20, min(n_values // 50, (n_values - counts.max()) // 15))
    values = np.repeat(ordered[counts.cumsum() - 1], np.minimum(counts, most))
    # Of a few values, an extreme must not choose a scale on which it looks usual.
    ranks, outer = (_LEVELS * (len(values) - 1)).round().astype(int), len(values) > 4
    knee = _choose_knee(values[ranks.clip(outer, len(values) - 1 - outer)], n_values)
    with np.errstate(over="ignore"):
        warped = values / 4  # So that no difference overflows.
        if knee:
            warped = np.arcsinh((values / knee).clip(-_HUGE, _HUGE))
        center, spread = _center_and_spread(warped, n_values)
        places = ((warped - center) / spread).clip(-_HUGE, _HUGE)
    margin["knee"], margin["center"], margin["spread"] = knee, center, spread

    low, high = _middle(places)
    inside = places[(places >= low - _FENCE) & (places <= high + _FENCE)]
    margin["low"], margin["high"] = _fit_side(-inside[::-1]), _fit_side(inside)
    # Only a column that is 95% non-negative can have values that are too near zero.
    is_positive = (values > 0) & (values[len(values) // 20] >= 0)
    margin["small"] = fit_tail(-np.log(values[is_positive][::-1]), _LEAST_LOG_SCALE)
    common = ordered[counts.cumsum()[counts > max(20, n_values // 100)] - 1]
    margin["common"] = common[[0, -1]] if len(common) else np.nan
    _fit_bins(margin, inside, most)

    # A negative sign is suspect only if far more values lie just above zero than below.
    # Otherwise the column merely trails off below zero.
    n_negative = ordered.searchsorted(0)
    mirrored = ordered.searchsorted(-ordered[n_negative // 2], "right") - n_negative
    if mirrored >= 20 * n_negative or not n_negative:
        margin["negative"] = _NEGATIVE_WEIGHT * math.log(
            (n_values + 1) / (n_negative + 1)
        )


def _fit_side(places: Array) -> tuple[float, float, float]:
    """Return the origin, scale and shape of the upper tail of places in rising order.

    Too few values lie far out to fit the shape. But the more the scale exceeds that of
    a normal distribution, 0.45, the heavier the tail is. Few values show little of that.
    """
    origin, scale = fit_tail(places, _LEAST_SCALE)
    shape = min(max(scale - 0.45, 0.03), 0.3)
    return origin, scale, shape if len(places) >= _ENOUGH_VALUES else 0.1


def _choose_knee(quantiles: Array, n_values: int) -> float:
    """Return the scale at which an arcsinh makes quantiles most normal; 0 for none."""
    sizes = np.sort(np.abs(quantiles[quantiles != 0]))
    if quantiles[0] == quantiles[-1] or sizes[-1] / 1e100 > sizes[len(sizes) // 2]:
        return 0.0
    size = sizes[len(sizes) // 2]
    warped = np.vstack([quantiles / size, np.arcsinh(quantiles / size / _KNEES)])
    warped -= warped.mean(axis=1, keepdims=True)
    fits = warped @ _NORMAL / (np.linalg.norm(warped, axis=1) + 1e-300)
    fits[[0, -1]] += 0.003, 0.002  # The plain scale and the logarithm win near ties.
    if quantiles[0] < 0 < quantiles[-1]:
        # A few values around zero often favour an arcsinh by chance, which would hide a
        # value hundreds of times their size.
        fits[0] += 2 * max(0, 1 / n_values - 1 / _ENOUGH_VALUES)
    return float(np.append(0, _KNEES * size)[fits.argmax()])


def _middle(ordered: Array) -> tuple[float, float]:
    """Return the 10th and 90th percentiles, rounded inward."""
    outer = min(math.ceil((len(ordered) - 1) / 10), (len(ordered) - 1) // 2)
    return ordered[outer], ordered[-1 - outer]


def _center_and_spread(ordered: Array, n_values: int) -> tuple[float, float]:
    """Return a median, and a spread that for normal values is the standard deviation."""
    center, (low, high) = ordered[len(ordered) // 2], _middle(ordered)
    # The middle 80% of a normal distribution spans 2.56 standard deviations.
    spread, rounding = (high - low) / 2.56, 1e-14 * abs(center)
    if spread <= rounding:
        # Nearly all values are equal. Choose the spread that makes a typical other
        # value about as surprising as a label of the same rarity.
        gaps = np.sort(np.abs(ordered - center))
        gaps = gaps[gaps > rounding]
        gap = gaps[(len(gaps) - 1) // 2] if len(gaps) else abs(center) / 100 or 0.01
        spread = gap / (2 * _LEAST_SCALE * math.log(2 + n_values / (len(gaps) + 1)))
    return center, max(spread, 1e-320)


def _fit_bins(margin: np.void, places: Array, many: int) -> None:
    """Cut a column into bins, and fit the line from place to target in each.

    The target is the mean of the place and the rank, both with a spread of about 1. The
    rank tells crowded values apart, and the place keeps far values far.
    """
    # Edges lie midway between values, so that a new value joins the nearer ones.
    gaps = np.flatnonzero(np.diff(places) > _TIE)
    edges = (places[gaps] + places[gaps + 1]) / 2
    if len(edges) > MISSING - 3:
        # A value that occurs ``many`` times gets a bin of its own. Of the other edges,
        # half are at quantiles and half evenly spaced, to reach the tails.
        tied = np.flatnonzero(np.diff(gaps) >= many)[:10]
        steps = np.linspace(0, 1, MISSING // 2 - len(tied))[1:-1]
        even = places.searchsorted(places[0] + steps * np.ptp(places), "right") - 1
        chosen = gaps.searchsorted(np.append(even, steps * len(places)))
        edges = edges[np.unique(np.r_[chosen, tied, tied + 1].clip(0, len(edges) - 1))]
    edges = np.r_[places[0] - _TIE, edges, places[-1] + _TIE]
    ranks = places.searchsorted(edges) * (math.sqrt(3) / len(places))
    slopes = np.concatenate([[0], np.diff(ranks) / np.diff(edges), [0]])
    n_bins = len(slopes)
    margin["edges"] = np.inf
    margin["edges"][: n_bins - 1] = edges
    margin["slopes"][:n_bins] = slopes + 1 / 2
    margin["intercepts"][:n_bins] = np.append(ranks[0], ranks - slopes[1:] * edges)


@inlined
def locate(margin: np.void, value: float) -> tuple[float, Any, float]:
    """Return a finite number's place, its bin and its target."""
    if margin["knee"]:
        ratio = min(abs(value) / margin["knee"], _HUGE)
        warped = math.copysign(math.log(ratio + math.sqrt(ratio * ratio + 1)), value)
    else:
        warped = value / 4
    place = min(max((warped - margin["center"]) / margin["spread"], -_HUGE), _HUGE)
    edges, at = margin["edges"], np.uintp(0)
    for shift in range(5, -1, -1):  # A binary search of the 64 edges, without branches.
        step = np.uintp(1 << shift)
        at += step * np.uintp(place > edges[at + step - np.uintp(1)])
    return place, at, margin["intercepts"][at] + margin["slopes"][at] * place


@inlined
def _in_tail(place: float, tail: Array) -> float:
    """Return a place's surprise in a tail, which far out is a generalised Pareto one."""
    surprise, shape = (place - tail[0]) / tail[1], tail[2]
    if surprise <= USUAL:
        return surprise
    return USUAL + math.log1p(shape * (surprise - USUAL)) / shape


@kernel
def judge_margins(X: Array, margins: Margins) -> tuple[Array, Array, Array]:
    """Return each value's target, bin and surprise, with a row for each column.

    A target is what the other columns are to predict: a label's code, a blend of a
    number's place and rank, or NaN.
    """
    targets, surprises = np.empty(X.shape[::-1]), np.empty(X.shape[::-1])
    bins = np.empty(X.shape[::-1], np.uint8)
    for j in range(X.shape[1]):
        margin = margins.columns[j]
        low, high, common = margin["low"], margin["high"], margin["common"]
        small = margin["small"]
        tiny = math.exp(-small[0] - small[1])
        for i in range(len(X)):
            value, target, at = X[i, j], np.nan, MISSING
            if not math.isfinite(value):
                surprise = (
                    margin["missing"] if math.isnan(value) else margin["unreadable"]
                )
            elif margin["n_labels"]:
                code = int(value) if 0 <= value < margin["n_labels"] else -1
                surprise = margins.label_surprises[margin["first_label"] + code]
                if code >= 0:
                    target, at = float(code), min(code, MISSING - 1)
            else:
                place, found, target = locate(margin, value)
                at = int(found)
                surprise = max(_in_tail(-place, low), _in_tail(place, high))
                if value < 0:
                    surprise = max(surprise, margin["negative"])
                elif 0 < value < tiny:
                    surprise = max(surprise, (-math.log(value) - small[0]) / small[1])
                if value == common[0] or value == common[1]:
                    surprise = 0.0
                # Trees must not take a far value for the nearest usual one.
                if surprise >= 2 * USUAL:
                    at = MISSING
            targets[j, i], bins[j, i], surprises[j, i] = target, at, surprise
    return targets, bins, surprises
