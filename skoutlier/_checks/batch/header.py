"""Columns that are missing, renamed or new."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from skoutlier._checks.batch.cause import Cause
from skoutlier._findings.finding import WRONG, Finding


class Header(NamedTuple):
    """How a batch's column names differ from those of the reference."""

    #: From a name in the batch to the reference's, where only the spelling differs.
    renamed: dict[Any, Any]
    missing: list[Any]
    new: list[Any]

    @classmethod
    def match(cls, names: Sequence[Any], reference_names: Sequence[Any]) -> Self:
        """Pair the names. A column under a wholly new name may hold something else."""
        present, known = set(names), set(reference_names)
        absent = [name for name in reference_names if name not in present]
        unknown = [name for name in names if name not in known]
        by_stem = {_stem(name): name for name in absent}
        renamed = {n: by_stem.pop(_stem(n)) for n in unknown if _stem(n) in by_stem}
        missing = [name for name in absent if name not in renamed.values()]
        return cls(renamed, missing, [name for name in unknown if name not in renamed])

    def causes(self, n_rows: int) -> Iterator[Cause]:
        """Name each change. New columns go with missing ones, which they may replace."""
        for name in self.missing:
            finding = Finding("missing_column", name, level=WRONG)
            yield Cause(finding._replace(details={"new": self.new}), n_rows)
        for name, old in self.renamed.items():
            yield Cause(Finding("renamed_column", old, name, old, WRONG), n_rows)
        for name in [] if self.missing else self.new:
            yield Cause(Finding("new_column", name), n_rows)


def _stem(name: Any) -> str:
    """Give "Unit prices" and "unit_price" the same form."""
    return re.sub(r"[\W_]", "", str(name).casefold()).removesuffix("s")
