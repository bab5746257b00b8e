"""A column whose distribution has changed more than it does within the reference."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.filled import label_cause
from skoutlier._checks.batch.unit import find_scaling
from skoutlier._checks.batch.usual import could_be_high
from skoutlier._checks.batch.values import (
    commonest,
    holds,
    is_blank,
    is_new,
    known_values,
)
from skoutlier._core.types import Array
from skoutlier._findings.finding import UNUSUAL, WRONG, Finding
from skoutlier._tables.table import Table

#: A change is worth a word if it moves this share of the rows, or multiplies numbers
#: by this factor.
_LEAST_DISTANCE, _LEAST_FACTOR = 0.15, 1.5
#: A column holds something else if this share of at least so many values is unheard of,
#: though no part of the reference is further than the last figure from the others.
_REPLACED, _FEWEST_VALUES, _STEADY = 0.95, 20, 0.3


def drift(pair: Comparison) -> Iterator[Cause]:
    """Compare distributions, and describe a change by the figure that shows it best."""
    for j in pair.columns("number", "category", "empty"):
        bins, column = pair.bins(j), pair.reference.columns[j]
        distance = pair.distance(j)
        least = max(_LEAST_DISTANCE, bins.noise(len(pair.batch)))
        has_moved = distance > least and distance > bins.usual().bounds(1)[1] + least
        cause = _describe_share(pair, j, distance / 2) if has_moved else None
        if column.kind == "category":
            cause = _find_new_labels(pair, j) or _find_lost_label(pair, j) or cause
        elif column.is_numeric and not cause:
            has_moved = has_moved or _share_outside(pair, j) > _LEAST_DISTANCE + least
            has_moved = has_moved or bool(find_scaling(pair, j, _LEAST_FACTOR))
            cause = _describe_numbers(pair, j) if has_moved else None
        if cause:
            kind, level = (
                ("replaced", WRONG) if _is_replaced(pair, j) else ("drift", UNUSUAL)
            )
            yield cause._replace(finding=cause.finding._replace(kind=kind, level=level))


def _is_replaced(pair: Comparison, j: int) -> bool:
    """Whether a steady column has lost all its values to others: inches, or new codes."""
    is_known, known = ~is_blank(pair.batch, j), known_values(pair.reference, j)
    if is_known.sum() < _FEWEST_VALUES or len(known) < 2:
        return False
    if pair.reference.columns[j].is_numeric:
        share = _share_outside(pair, j)
    else:
        share = float(is_new(known, pair.batch, j).mean())
    is_steady = pair.bins(j).usual().bounds(1)[1] < _STEADY
    return bool(share > _REPLACED * is_known.mean() and is_steady)


def _find_lost_label(pair: Comparison, j: int) -> Cause | None:
    """Find a label that all parts of the reference have, and the batch lacks."""
    for label, _ in commonest(pair.reference, j, 12):
        if not holds(label, pair.batch, j).any():
            usual = pair.usual(holds(label, pair.reference, j))
            others = usual._replace(parts=1 - usual.parts)
            if usual.parts.all() and others.is_passed_by(1, len(pair.batch)):
                cause = label_cause(pair, "drift", j, label, 0, usual)
                return cause._replace(n_rows=pair.n_rows, explains=())
    return None


def _find_new_labels(pair: Comparison, j: int) -> Cause | None:
    """Find far more new labels than a part of the reference has beside the others."""
    old, new = pair.reference.labels(j), pair.batch.labels(j)
    marks = partial(is_new, known_values(pair.reference, j))
    rows = np.flatnonzero(marks(pair.batch, j))
    share = len(rows) / len(pair.batch)
    if not could_be_high(share, len(pair.batch)):
        return None
    usual = pair.usual((old.codes >= 0) & ~pair.is_in_other_parts(old.codes))
    if not usual.is_passed_by(share, len(pair.batch)):
        return None
    label = new.distinct[np.bincount(new.codes[rows]).argmax()]
    details = {"new": label, "measure": "share of new labels"}
    cause = pair.share_cause("drift", j, share, usual, details)
    return cause._replace(marks=marks)


def _describe_share(pair: Comparison, j: int, least: float) -> Cause | None:
    """Name the blanks, or else a value, if their share has changed by so much."""
    old, new = pair.reference, pair.batch
    values = [value for table in (new, old) for value, _ in commonest(table, j, 12)]
    rises = [holds(v, new, j).mean() - holds(v, old, j).mean() for v in values]
    if abs(is_blank(new, j).mean() - is_blank(old, j).mean()) > least:
        share, usual = is_blank(new, j).mean(), pair.usual(is_blank(old, j))
        cause = pair.share_cause(
            "drift", j, share, usual, {"measure": "share of blanks"}
        )
        return cause._replace(n_rows=pair.n_rows, explains=())
    if max(map(abs, rises), default=0) <= least:
        return None
    # Of two labels that trade rows, the one that has risen says more.
    has_risen = max(rises) > least
    value = values[np.argmax(rises) if has_risen else np.argmin(rises)]
    share, usual = holds(value, new, j).mean(), pair.usual(holds(value, old, j))
    cause = label_cause(pair, "drift", j, value, share, usual)
    return cause if has_risen else cause._replace(n_rows=pair.n_rows, explains=())


def _describe_numbers(pair: Comparison, j: int) -> Cause | None:
    """Give the quartiles of the batch and of the reference."""
    old, new = pair.reference.numbers(j), pair.batch.numbers(j)
    is_known, new = np.isfinite(old), new[np.isfinite(new)]
    if not len(new):
        return None
    parts = pd.Series(old[is_known]).groupby(pair.parts[is_known]).median()
    decode = partial(pair.batch.decode, j)
    details = {
        "parts": parts.tolist(),
        "measure": "median",
        "quartiles": [
            decode(x)
            for numbers in (new, old[is_known])
            for x in np.quantile(numbers, [0.25, 0.75], method="nearest")
        ],
        "sample": pair.n_sampled,
    }
    finding = Finding(
        "drift",
        pair.reference.names[j],
        float(np.median(new)),
        usual=(float(parts.min()), float(parts.max())),
        style=pair.reference.columns[j].style,
        details=details,
    )
    if _share_outside(pair, j) < 0.1:
        return Cause(finding, pair.n_known(j))
    # Many values would be listed for this alone. One far from the others still is.
    low, high = np.quantile(new, [0.1, 0.9], method="nearest").tolist()
    marks = partial(_is_between, 2 * low - high, 2 * high - low)
    return Cause(finding, pair.n_known(j), (j,), marks)


def _share_outside(pair: Comparison, j: int) -> float:
    """Return the share of the batch's rows that have left the reference's range."""
    old, new = pair.reference.numbers(j), pair.batch.numbers(j)
    old = old[np.isfinite(old)]
    is_inside = _is_between(
        old.min(initial=np.inf), old.max(initial=-np.inf), pair.batch, j
    )
    return float(np.mean(np.isfinite(new) & ~is_inside))


def _is_between(low: float, high: float, table: Table, j: int) -> Array:
    return (table.numbers(j) >= low) & (table.numbers(j) <= high)
