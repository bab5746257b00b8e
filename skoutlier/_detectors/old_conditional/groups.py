"""Judging a value against a group of rows: a leaf, or the rows that share a key."""

import math
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.old_conditional.margins import Margins
from skoutlier._detectors.old_conditional.tails import last_up_to
from skoutlier._numba.compiling import inlined, kernel

#: A group's spread is at least this share of its column's.
_LEAST_SPREAD = 0.015
#: No value adds more than this distance to its group's spread.
_FARTHEST = 3.0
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
                group["total"] += min(abs(target - group["center"]), _FARTHEST)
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
def _position(values: Array, start: int, size: int, value: float) -> int:
    """Return where a value is in a sorted run, or -1."""
    at = last_up_to(values, start, size, value)
    return at if at >= start and values[at] == value else -1


@kernel
def find_groups(X: Array, keys: Keys) -> Array:
    """Return each row's group under each key, or -1, shaped (key, 1, row)."""
    found, values = np.empty((len(keys.columns), 1, len(X)), np.int32), keys.values
    for k, column in enumerate(keys.columns):
        start, size = keys.starts[k], keys.starts[k + 1] - keys.starts[k]
        for i in range(len(X)):
            found[k, 0, i] = _position(values, start, size, X[i, column])
    return found


@kernel
def judge_groups(
    found: Array,
    comparison: Comparison,
    margins: Margins,
    targets: Array,
    is_member: Array,
) -> Array:
    """Return how far each value lies from its groups, and the value expected there.

    ``found`` is shaped (predictor, group, row), with -1 for no group. ``is_member`` marks
    the rows that are in their own groups, from which they are left out. The tightest
    group says what to expect.
    """
    judged = np.empty((2, len(found), found.shape[2]))
    for p, j in enumerate(comparison.columns):
        margin, prior = margins.columns[j], comparison.priors[p]
        rows = found[p], targets[j], is_member, judged[0, p], judged[1, p]
        if margin["n_labels"]:
            counts = margins.label_counts[margin["first_label"] :]
            _judge_labels(rows, comparison, prior, counts, margin["n_labelled"])
        else:
            _judge_numbers(rows, comparison.groups, prior)
    return judged


@inlined
def _judge_numbers(rows: tuple[Array, ...], groups: Array, prior: float) -> None:
    """A deviation is ``log(1 + distance / the group's mean distance)``.

    The mean over groups is harmonic, so that one tree that is right outweighs the others.
    """
    found, targets, is_member, deviations, expected = rows
    for i in range(len(targets)):
        n_groups, closeness, tightest, own = 0, 0.0, 0.0, is_member[i]
        usual = np.nan
        for k in range(len(found)):
            if found[k, i] >= 0:
                group = groups[np.uintp(found[k, i])]
                size, distance = group["size"] - own, abs(targets[i] - group["center"])
                total = group["total"] - own * min(distance, _FARTHEST) + prior
                tightness = size / (total + _LEAST_SPREAD * size)
                if size > 0:
                    n_groups += 1
                    closeness += 1 / (1 + distance * tightness)
                    candidate = group["usual"]  # Loaded first, to avoid a branch.
                    usual = candidate if tightness > tightest else usual
                    tightest = max(tightest, tightness)
        is_judged = n_groups > 0 and not np.isnan(targets[i])
        deviations[i] = math.log(n_groups / closeness) if is_judged else np.nan
        expected[i] = usual


@inlined
def _judge_labels(
    rows: tuple[Array, ...],
    comparison: Comparison,
    prior: float,
    overall: Array,
    n_labelled: int,
) -> None:
    """A deviation is the logarithm of how much rarer a label is here than overall."""
    found, targets, is_member, deviations, expected = rows
    groups, codes, counts = comparison.groups, comparison.codes, comparison.counts
    for i in range(len(targets)):
        deviations[i] = expected[i] = np.nan
        if np.isnan(targets[i]):
            continue
        n_groups, lifts, tightest, own = 0, 0.0, 0.0, is_member[i]
        n_overall = overall[np.uintp(targets[i])]
        for k in range(len(found)):
            if found[k, i] < 0 or groups[found[k, i]]["size"] <= own:
                continue
            group = groups[np.uintp(found[k, i])]
            size, count = group["size"] - own, group["total"]
            if count / (size + 2) > tightest:
                tightest, expected[i] = count / (size + 2), group["usual"]
            if targets[i] != group["usual"]:
                at = _position(codes, group["first"], group["n_labels"], targets[i])
                count = counts[at] if at >= 0 else own
            # The more labels a group has, the likelier is one more.
            extra = prior * max(group["n_labels"] - (own and count == 1), 1)
            lifts += ((count - own) * n_labelled / n_overall + extra) / (size + extra)
            n_groups += 1
        if n_groups:
            # Too little is known of a rare label to say where it does not belong.
            deviations[i] = math.log(min(max(n_groups / lifts, 1), n_overall))
