"""Findings with one explanation form a cause: those of one kind in one column."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from skoutlier._findings.finding import WRONG, Finding

#: The scopes: what a cause is about.
VALUES, ROWS, BATCH = "values", "rows", "batch"
#: The kinds that no check gives: a flagged row with no suspect value, and a line of a
#: file that does not fit its table.
UNUSUAL_ROW, BROKEN_LINE = "unusual_row", "broken_line"


class Cause(NamedTuple):
    """One thing that is wrong or unusual, however many rows show it."""

    kind: str
    #: The label of the column that is to blame, or None if no column is.
    column: Any
    level: str
    scope: str
    #: Over the whole source, whether or not each of these rows is listed.
    n_rows: int
    #: A finding that speaks for all these rows, if a check of the batch gave one.
    finding: Finding | None = None
    #: A few of its findings, each with another value, the commonest first.
    examples: tuple[Finding, ...] = ()
    #: The number of different values, or 0 if some findings were not kept.
    n_values: int = 0
    #: Whether ``n_rows`` counts the incidents of a time series, each by its alarm.
    is_incident: bool = False

    @property
    def name(self) -> str:
        """Such as "placeholder:age". It is the same from run to run."""
        return self.kind if self.column is None else f"{self.kind}:{self.column}"


def by_importance(causes: Iterable[Cause], scores: Mapping[str, float]) -> list[Cause]:
    """Put the wrong before the unusual, and in each the batch, then the largest first.

    Of causes of one size, the highest of ``scores``, which go by name, comes first.
    Rows that are only unusual as a whole come last, since they name nothing to check.
    """
    return sorted(
        causes,
        key=lambda cause: (
            cause.level != WRONG,
            cause.scope != BATCH,
            cause.kind == UNUSUAL_ROW,
            -cause.n_rows,
            -scores.get(cause.name, 0),
            cause.name,
        ),
    )
