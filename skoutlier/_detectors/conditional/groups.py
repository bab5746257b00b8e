"""Judging a value against a group of training rows: a leaf, or the rows that share a key."""

import math
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.conditional.margins import Margins
from skoutlier._numba.compiling import inlined, kernel

#: What a group holds in one column. ``usual`` is its median or its commonest label.
#: For numbers, ``center`` is that median's target and ``total`` the sum of distances
#: from it. For labels, ``total`` counts the commonest, and all are listed from ``first``.
GROUP = np.dtype(
    [*((name, "f8") for name in ("usual", "center", "total")), ("size", "i4"), ("n_labels", "i4"), ("first", "i8")]
)


class Groups(NamedTuple):
    """Groups, and for those of labels each one's codes in rising order, with counts."""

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
    joined = Groups(*(np.concatenate(arrays) for arrays in zip(empty, *parts, strict=True)))
    offsets = np.cumsum([0] + [len(part.codes) for part in parts])[:-1]
    joined.groups["first"] += np.repeat(offsets, [len(part.groups) for part in parts])
    return joined


@inlined
def _search(values: Array, start: int, size: int, value: float) -> int:
    """Return where a value is in a sorted run, or -1."""
    while size > 1:
        half = size >> 1
        start += half * (values[np.uintp(start + half)] <= value)
        size -= half
    return start if size and values[np.uintp(start)] == value else -1


@kernel
def find_groups(X: Array, keys: Keys) -> Array:
    """Return each row's group under each key, or -1, shaped (key, 1, row)."""
    found = np.empty((len(keys.columns), 1, len(X)), np.int32)
    for k, column in enumerate(keys.columns):
        start, size = keys.starts[k], keys.starts[k + 1] - keys.starts[k]
        for i in range(len(X)):
            found[k, 0, i] = _search(keys.values, start, size, X[i, column])
    return found


@kernel
def judge_groups(
    found: Array,
    groups: Groups,
    columns: Array,
    priors: Array,
    margins: Margins,
    targets: Array,
    is_member: Array,
    deviations: Array,
    expected: Array,
    floor: float, mode: int, cap: float,
) -> None:
    """Fill in how far each value lies from its groups, and the value expected there.

    ``found`` is shaped (predictor, group, row), and predictor ``p`` is of
    ``columns[p]``. ``is_member`` marks the values that are in their own groups, from
    which they are left out. The prior is one more row's distance from the median, or
    for labels a number of rows that have them in their overall shares.
    """
    for p, column in enumerate(columns):
        margin, prior = margins.columns[column], priors[p]
        label_counts = margins.label_counts[margin["first_label"] :][: margin["n_labels"]]
        n_rows = 0.0
        for count in label_counts:
            n_rows += count
        for i in range(found.shape[2]):
            target, own = targets[column, i], is_member[column, i]
            deviations[p, i] = expected[p, i] = np.nan
            if target != target or found[p, 0, i] < 0:
                continue
            total = weights = squares = product = most = 0.0
            product = 1.0
            usual = np.nan
            for k in range(found.shape[1]):
                group = groups.groups[np.uintp(found[p, k, i])]
                size = group["size"] - own
                if margin["n_labels"]:
                    count, weight = group["total"], group["total"] / (size + 2)
                    if target != group["usual"]:
                        at = _search(groups.codes, group["first"], group["n_labels"], target)
                        count = groups.counts[at] if at >= 0 else own
                    share = label_counts[int(target)] / n_rows
                    lift = (count - own + prior * share) / ((size + prior) * share)
                    total += lift
                    product *= lift
                else:
                    distance = abs(target - group["center"])
                    weight = 1 / ((group["total"] - own * distance + prior) / max(size, 1) + floor)
                    z = min(distance * weight, 1e20)
                    total += 1 / (1 + z)
                    product *= 1 + z
                    weights += weight
                    squares += weight * (target - group["center"])
                usual = group["usual"] if weight > most else usual
                most = max(most, weight)
            n = found.shape[1]
            if size < 1:
                continue
            expected[p, i] = usual
            if margin["n_labels"]:
                d = -math.log(total / n) if mode < 10 else -math.log(product) / n
                deviations[p, i] = min(max(d, 0), cap * math.log(label_counts[int(target)]))
            elif mode % 10 == 0:
                deviations[p, i] = math.log(product) / n
            elif mode % 10 == 1:
                deviations[p, i] = -math.log(total / n)
            else:
                deviations[p, i] = math.log1p(abs(squares) / n)
