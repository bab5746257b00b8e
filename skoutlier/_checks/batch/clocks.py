"""Columns such as the year or the month, which reach values that the reference lacks."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.values import is_new, known_values, thinned
from skoutlier._checks.rule import SUSPECT
from skoutlier._core.types import Array
from skoutlier._findings.finding import Finding


def moved_on(pair: Comparison) -> Iterator[Cause]:
    """Say so once, or each row would be unusual for its year."""
    for j in pair.clocks:
        marks = partial(is_new, known_values(pair.reference, j))
        rows = np.flatnonzero(marks(pair.batch, j))
        is_common = len(rows) > len(pair.batch) / 20
        if is_common and not pair.is_settled(j) and _would_be_listed(pair, j, rows):
            [value] = pair.batch.take(rows).values(np.arange(1), j)
            name, style = pair.batch.names[j], pair.batch.columns[j].style
            finding = Finding("moved_on", name, value, style=style)
            n_rows = round(pair.n_rows * len(rows) / len(pair.batch))
            yield Cause(finding, n_rows, (j,), marks)


def _would_be_listed(pair: Comparison, j: int, rows: Array) -> bool:
    """A part of a date is not ranked, so it needs a word only if some rule blames it."""
    if not pair.batch.columns[j].calendar_parts:
        return True
    evidence = pair.rulebook.judge(thinned(pair.batch.take(rows), 200)).evidence
    return bool(np.mean(evidence[:, j] >= SUSPECT) > 0.05)
