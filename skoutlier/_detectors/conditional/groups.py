"""Judging a value against a group of training rows: a leaf, or the rows that share a key."""

import math
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.conditional.margins import Margins
from skoutlier._detectors.conditional.tails import count_up_to
from skoutlier._numba.compiling import inlined, kernel

#: A group's spread is at least this share of its column's.
_LEAST_SPREAD = 0.015
#: What a group holds in one column. ``usual`` is its median or its commonest label.
#: For numbers, ``center`` is that median's target and ``total`` the sum of distances
#: from it. For labels, ``total`` counts the commonest, and all are listed from ``first``.
GROUP = np.dtype(
    [
        *((name, "f8") for name in ("usual", "center", "total")),
        ("size", "i4"),
        ("n_labels", "i4"),
        ("first", "i8"),
    ]
)


class Groups(NamedTuple):
    """Groups, and for those of labels each one's codes in rising order, with counts."""

    groups: Array
    codes: Array
    counts: Array


class Comparison(NamedTuple):
    """Predictors that compare a column with groups, followed by the fields of ``Groups``.

    A prior makes up for a small group. For numbers it is one more row's distance from
    the median; for labels, a number of rows that have them in their overall shares.
    """

    columns: Array
    priors: Array
    groups: Array
    codes: Array
    counts: Array


class Keys(NamedTuple):
    """Columns to group by, each with a run of its values in rising order."""

    columns: Array
    starts: Array
    values: Array


@kernel
def summarise(
    rows: Array, starts: Array, targets: Array, values: Array, has_classes: bool
) -> tuple[Array, Array, Array]:
    """Return the fields of ``Groups`` for runs of ``rows``, each sorted by target."""
    groups, n_codes = np.zeros(len(starts) - 1, GROUP), 0
    codes, counts = np.zeros((2, len(rows) if has_classes else 0), np.int32)
    for g in range(len(groups)):
        group, own = groups[g], rows[starts[g] : starts[g + 1]]
        group["size"], group["first"] = len(own), n_codes
        if not len(own):
            continue
        middle = own[len(own) // 2]
        group["usual"], group["center"] = values[middle], targets[middle]
        for i in range(len(own)):
            target = targets[own[i]]
            if not has_classes:
                group["total"] += abs(target - group["center"])
                continue
            if i == 0 or target != codes[n_codes - 1]:
                codes[n_codes] = target
                n_codes += 1
            counts[n_codes - 1] += 1
            if counts[n_codes - 1] > group["total"]:
                group["usual"], group["total"] = target, counts[n_codes - 1]
        group["n_labels"] = n_codes - group["first"]
    return groups, codes[:n_codes], counts[:n_codes]


def join_groups(parts: list[Groups]) -> Groups:
    """Number the groups of several parts consecutively."""
    empty = Groups(np.empty(0, GROUP), np.empty(0, np.int32), np.empty(0, np.int32))
    joined = Groups(
        *(np.concatenate(arrays) for arrays in zip(empty, *parts, strict=True))
    )
    offsets = np.cumsum([0] + [len(part.codes) for part in parts])[:-1]
    joined.groups["first"] += np.repeat(offsets, [len(part.groups) for part in parts])
    return joined


@inlined
def _position(ordered: Array, value: float) -> int:
    """Return where a value is in a sorted array, or -1."""
    at = count_up_to(ordered, value) - 1
    return at if at >= 0 and ordered[at] == value else -1


@kernel
def find_groups(X: Array, keys: Keys) -> Array:
    """Return each row's group under each key, or -1, shaped (key, 1, row)."""
    found = np.empty((len(keys.columns), 1, len(X)), np.int32)
    for k, column in enumerate(keys.columns):
        start = keys.starts[k]
        values = keys.values[start : keys.starts[k + 1]]
        for i in range(len(X)):
            at = _position(values, X[i, column])
            found[k, 0, i] = start + at if at >= 0 else -1
    return found


@kernel
def judge_groups(
    found: Array,
    comparison: Comparison,
    margins: Margins,
    targets: Array,
    is_member: Array,
    deviations: Array,
    expected: Array,
) -> None:
    """Fill in how far each value lies from its groups, and the value expected there.

    ``found`` is shaped (predictor, group, row). ``is_member`` marks the values that are
    in their own groups, from which they are left out. A number's deviation is the mean
    of ``log(1 + distance / the group's mean distance)``. A label's is the logarithm of
    how much rarer it is in its groups than overall. The tightest group says what to expect.
    """
    groups = comparison.groups
    for p, column in enumerate(comparison.columns):
        margin, prior = margins.columns[column], comparison.priors[p]
        label_counts = margins.label_counts[margin["first_label"] :]
        for i in range(found.shape[2]):
            target, own = targets[column, i], is_member[column, i]
            deviations[p, i] = expected[p, i] = np.nan
            if target != target:
                continue
            n_groups, lifts, product, best, usual = 0, 0.0, 1.0, 0.0, np.nan
            for k in range(found.shape[1]):
                if found[p, k, i] < 0:
                    continue
                group = groups[np.uintp(found[p, k, i])]
                size, total = group["size"] - own, group["total"]
                if size < 1:
                    continue
                n_groups += 1
                if margin["n_labels"]:
                    count, tightness = total, total / (size + 2)
                    if target != group["usual"]:
                        first = group["first"]
                        at = _position(
                            comparison.codes[first : first + group["n_labels"]], target
                        )
                        count = comparison.counts[first + at] if at >= 0 else own
                    share = label_counts[np.uintp(target)] / margin["n_labelled"]
                    # The more labels a group has, the likelier is one more.
                    extra = prior * max(group["n_labels"] - (own and count == 1), 1)
                    lifts += ((count - own) / share + extra) / (size + extra)
                else:
                    distance = abs(target - group["center"])
                    tightness = size / (
                        total - own * distance + prior + _LEAST_SPREAD * size
                    )
                    product *= 1 + min(distance * tightness, 1e20)
                usual, best = (
                    group["usual"] if tightness > best else usual,
                    max(best, tightness),
                )
            if not n_groups:
                continue
            expected[p, i] = usual
            if not margin["n_labels"]:
                deviations[p, i] = math.log(product) / n_groups
            elif lifts < n_groups:
                # Too little is known of a rare label to say where it does not belong.
                deviations[p, i] = math.log(
                    min(n_groups / lifts, label_counts[np.uintp(target)])
                )
            else:
                deviations[p, i] = 0
