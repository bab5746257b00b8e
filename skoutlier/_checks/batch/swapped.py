"""Two columns that hold each other's values."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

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
    batch, n_rows = pair.batch, min(len(pair.batch), _ROWS)
    distances = {j: pair.distance(j) for j in pair.columns()}
    changed = [j for j in distances if distances[j] > pair.bins(j).noise(n_rows)]
    changed = sorted(changed, key=lambda j: -distances[j])[:_COLUMNS]
    usual = {j: pair.bins(j).usual().mean() for j in changed}
    gains = {}
    for a, b in combinations(sorted(changed), 2):
        before = np.array([distances[a], distances[b]])
        least = max(_LEAST_GAIN, usual[a], usual[b])
        if before.sum() > least:
            other = _swapped(thinned(batch, n_rows), a, b)
            gain = before - [pair.bins(j).distance(other) for j in (a, b)]
            if gain.sum() > least and (gain > before / 3).all():
                gains[a, b] = gain.sum()
    for a, b in sorted(gains, key=lambda columns: -gains[columns]):
        if not (pair.is_settled(a) or pair.is_settled(b)):
            finding = Finding("swapped_columns", batch.names[a], level=WRONG)
            yield Cause(finding._replace(others=(batch.names[b],)), pair.n_rows, (a, b))


def _swapped(table: Table, a: int, b: int) -> Table:
    order = np.arange(len(table.columns))
    order[[a, b]] = b, a
    frame = table.frame
    return Table(frame.iloc[:, order].set_axis(frame.columns, axis=1), table.schema)
