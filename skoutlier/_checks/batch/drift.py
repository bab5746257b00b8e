"""A column whose distribution has changed more than it does within the reference."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison, is_blank
from skoutlier._checks.batch.filled import holds
from skoutlier._findings.finding import UNUSUAL, Finding

#: A change that moves less than this share of the rows is not worth a word.
_LEAST_DISTANCE = 0.15


def drift(pair: Comparison) -> Iterator[Cause]:
    """Compare distributions, and describe a change by the figure that shows it best."""
    for j in pair.columns("number", "category", "empty"):
        if pair.reference.columns[j].calendar_parts:
            continue
        bins = pair.bins(j)
        distance = bins.distance(pair.batch)
        least = max(_LEAST_DISTANCE, bins.noise(len(pair.batch)))
        if distance > least and distance > bins.usual().bounds(1)[1] + least / 2:
            yield _describe(pair, j, distance)


def _describe(pair: Comparison, j: int, distance: float) -> Cause:
    old, new, column = pair.reference, pair.batch, pair.reference.columns[j]
    label, marks, measure = None, is_blank, "share of blanks"
    change = abs(is_blank(new, j).mean() - is_blank(old, j).mean())
    for value in (
        {*_commonest(old, j), *_commonest(new, j)} if change < distance / 2 else ()
    ):
        rise = holds(value, new, j).mean() - holds(value, old, j).mean()
        # Of two labels that trade rows, the one that has risen says more.
        if max(rise, -rise / 2) > change:
            label, change = value, max(rise, -rise / 2)
            marks, measure = partial(holds, value), f"share of {new.decode(j, value)}"
    if column.is_numeric and change < distance / 2:
        return _describe_numbers(pair, j)
    share, usual = marks(new, j).mean(), pair.usual(marks(old, j))
    label = None if label is None else new.decode(j, label)
    cause = pair.share_cause("drift", j, share, usual, label=label, measure=measure)
    finding = cause.finding._replace(level=UNUSUAL, style=column.style)
    # A label that is common now is not listed row by row.
    is_risen = label is not None and bool(share > usual.mean())
    return cause._replace(finding=finding, explains=(j,) * is_risen, marks=marks)


def _commonest(table, j):
    labels = table.labels(j)
    return labels.distinct[np.argsort(-labels.counts(), kind="stable")[:12]].tolist()


def _describe_numbers(pair: Comparison, j: int) -> Cause:
    """Give the quartiles of the batch and of the reference."""
    old, new = pair.reference.numbers(j), pair.batch.numbers(j)
    is_known, new = np.isfinite(old), new[np.isfinite(new)]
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
        "sample": len(pair.batch) * (len(pair.batch) < pair.n_rows),
    }
    finding = Finding(
        "drift",
        pair.reference.names[j],
        float(np.median(new)),
        usual=(float(parts.min()), float(parts.max())),
        style=pair.reference.columns[j].style,
        details=details,
    )
    # Where many values have left the old range, each would be listed for this alone.
    has_left = (new < old[is_known].min()) | (new > old[is_known].max())
    return Cause(finding, pair.n_known(j), (j,) * bool(has_left.mean() > 0.1))
