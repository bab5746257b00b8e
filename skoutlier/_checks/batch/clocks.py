"""Columns such as the year or the month, which reach values that the reference lacks."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.values import is_new, known_values
from skoutlier._findings.finding import Finding


def moved_on(pair: Comparison) -> Iterator[Cause]:
    """Say so once, or each row would be unusual for its year."""
    for j in pair.clocks:
        marks = partial(is_new, known_values(pair.reference, j))
        rows = np.flatnonzero(marks(pair.batch, j))
        if len(rows) > len(pair.batch) / 20 and not pair.is_settled(j):
            [value] = pair.batch.take(rows).values(np.arange(1), j)
            name, style = pair.batch.names[j], pair.batch.columns[j].style
            finding = Finding("moved_on", name, value, style=style)
            n_rows = round(pair.n_rows * len(rows) / len(pair.batch))
            yield Cause(finding, n_rows, (j,), marks)
