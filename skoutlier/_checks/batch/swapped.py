"""Two columns that hold each other's values."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from skoutlier._checks.batch.bins import Bins
from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.values import thinned
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.table import Table

#: So many of the most changed columns are tried in each other's place, on so many rows.
_COLUMNS, _ROWS = 8, 1000
#: Changing them back must bring the two together this much nearer to the reference.
_LEAST_GAIN = 0.5


def swapped_columns(pair: Comparison) -> Iterator[Cause]:
    """Find the changed columns that look as usual once they are changed back."""
    batch = thinned(pair.batch, _ROWS)
    bins = {j: pair.bins(j) for j in pair.columns()}
    distances = {j: bins[j].distance(batch) for j in bins}
    changed = [j for j in bins if distances[j] > bins[j].noise(len(batch))]
    changed = sorted(changed, key=lambda j: -distances[j])[:_COLUMNS]
    gains = {}
    for a, b in combinations(sorted(changed), 2):
        order = np.arange(len(batch.columns))
        order[[a, b]] = b, a
        frame = batch.frame.iloc[:, order].set_axis(batch.frame.columns, axis=1)
        other = Table(frame, batch.schema)
        gain = [distances[j] - bins[j].distance(other) for j in (a, b)]
        is_better = all(g > distances[j] / 4 for g, j in zip(gain, (a, b), strict=True))
        if is_better and sum(gain) > max(_LEAST_GAIN, _usual(bins[a]), _usual(bins[b])):
            gains[a, b] = sum(gain)
    for a, b in sorted(gains, key=lambda columns: -gains[columns]):
        if {a, b} <= set(pair.columns()):
            name, other_name = batch.names[a], batch.names[b]
            finding = Finding(
                "swapped_columns", name, level=WRONG, others=(other_name,)
            )
            yield Cause(finding, pair.n_rows, (a, b))


def _usual(bins: Bins) -> float:
    return bins.usual().mean()
