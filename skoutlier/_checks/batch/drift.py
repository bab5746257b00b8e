"""A column whose distribution has changed more than it does within the reference."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison, is_blank
from skoutlier._checks.batch.filled import commonest, holds, label_cause
from skoutlier._checks.batch.unit import find_scaling
from skoutlier._findings.finding import UNUSUAL, Finding

#: A change is worth a word if it moves this share of the rows, or multiplies numbers
#: by this factor.
_LEAST_DISTANCE, _LEAST_FACTOR = 0.15, 1.5


def drift(pair: Comparison) -> Iterator[Cause]:
    """Compare distributions, and describe a change by the figure that shows it best."""
    for j in pair.columns("number", "category", "empty"):
        bins, is_numeric = pair.bins(j), pair.reference.columns[j].is_numeric
        distance = bins.distance(pair.batch)
        least = max(_LEAST_DISTANCE, bins.noise(len(pair.batch)))
        if distance > least and distance > bins.usual().bounds(1)[1] + least:
            if cause := _describe_share(pair, j, distance / 2):
                yield cause._replace(finding=cause.finding._replace(level=UNUSUAL))
            elif is_numeric:
                yield _describe_numbers(pair, j)
        elif is_numeric and find_scaling(pair, j, _LEAST_FACTOR):
            yield _describe_numbers(pair, j)


def _describe_share(pair: Comparison, j: int, least: float) -> Cause | None:
    """Name a value whose share has risen or fallen by so much, or else the blanks."""
    old, new = pair.reference, pair.batch
    values = [value for table in (new, old) for value, _ in commonest(table, j, 12)]
    rises = [holds(v, new, j).mean() - holds(v, old, j).mean() for v in values]
    share = is_blank(new, j).mean()
    if abs(share - is_blank(old, j).mean()) > least:
        usual = pair.usual(is_blank(old, j))
        cause = pair.share_cause("drift", j, share, usual, measure="share of blanks")
        return cause._replace(explains=())
    if max(map(abs, rises), default=0) <= least:
        return None
    has_risen = max(rises) > least
    value = values[np.argmax(rises) if has_risen else np.argmin(rises)]
    share, usual = holds(value, new, j).mean(), pair.usual(holds(value, old, j))
    cause = label_cause(pair, "drift", j, value, share, usual)
    return cause if has_risen else cause._replace(explains=())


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
