"""An audit as plain text, for a terminal."""

from collections.abc import Hashable, Mapping
from operator import itemgetter
from typing import TYPE_CHECKING

import pandas as pd

from skoutlier._audit.files import cell_text
from skoutlier._audit.printing import printable
from skoutlier._findings.finding import UNUSUAL, WRONG, Finding, Style
from skoutlier._findings.sentences import sentence
from skoutlier._findings.sentences.causes import counted, summary
from skoutlier._findings.words import write

if TYPE_CHECKING:
    from skoutlier._audit.result import Audit

#: The start of a line, and the text that may be folded below itself.
Line = tuple[str, str]
BLANK: Line = ("", "")
#: So many causes of each level are shown, and so many findings shared among them.
_CAUSES, _FINDINGS = 25, 20


def describe(audit: "Audit") -> list[Line]:
    """Return the causes with a few rows each, and how the columns were read."""
    listing, top = audit._listing, audit._top
    text = [("", f"{audit._headline} in {audit._rows.source.name}."), BLANK]
    levels = {
        level: [cause for cause in listing.causes if cause.level == level]
        for level in (WRONG, UNUSUAL)
    }
    names = [cause.name for causes in levels.values() for cause in causes[:_CAUSES]]
    shown = listing.some_of_each(_FINDINGS, names).head(0 if top is not None else None)
    rows = pd.Series(_examples(audit, shown), shown["cause"], dtype=object)
    for level, causes in levels.items():
        text += [("", f"{level.capitalize()}:")] * bool(causes)
        for cause in causes[:_CAUSES]:
            # Of the rows with one reason, the first will do.
            own = rows[rows.index == cause.name]
            own = own[~own.map(itemgetter(1)).duplicated().to_numpy()].tolist()
            if cause.n_rows == len(own) == 1:  # Its row says it all.
                text.append((own[0][0][2:], f"{own[0][1]}  [{cause.name}]"))
            else:
                text += [("  ", f"{summary(cause)}  [{cause.name}]"), *own]
        if more := causes[_CAUSES:]:
            text.append(("  ", f"and {counted(len(more), 'more cause')}"))
        text += [BLANK] * bool(causes)
    if top:
        text += [*_worst_rows(audit, top), BLANK]
    text += describe_kinds(audit.column_kinds)
    return text + [("", line) for line in audit._left_out]


def describe_kinds(kinds: Mapping[Hashable, str]) -> list[Line]:
    """Return lines that list the columns of each kind."""
    lines = [("", "Columns were read as:")] if kinds else []
    for kind in sorted(set(kinds.values())):
        names = [str(name) for name in kinds if kinds[name] == kind]
        more = f" and {len(names) - 40:,} more" * (len(names) > 40)
        lines.append((f"  {kind:9} ", ", ".join(names[:40]) + more))
    return lines


def period(finding: Finding) -> str:
    """Say from when to when an incident lasted, if it is open or more than a moment."""
    if "incident" not in finding.details:
        return ""
    *ends, is_open = finding.details["incident"]
    start, end = (write(time, Style(is_code=True)) for time in ends)
    if is_open:
        return f"open since {start}"
    return f"{start} to {end}" * (start != end)


def _worst_rows(audit: "Audit", top: int) -> list[Line]:
    """Return a table of rows, below a heading."""
    lines = audit._listing.worst_rows(top)
    columns = [_aligned([name, *cells]) for name, cells in _row_names(audit, lines)]
    starts = ["  ".join([*cells, ""]) for cells in zip(*columns, strict=True)]
    text = list(zip(starts, ["reason", *_reasons(audit, lines)], strict=True))
    if audit.n_suspect < len(lines):
        text.insert(1 + audit.n_suspect, ("", "Not flagged, but next in line:"))
    return text


def _examples(audit: "Audit", lines: pd.DataFrame) -> list[Line]:
    """Return lines such as "row 12  order 1077  age is 999"."""
    columns = [
        [f"{name} {cell}" for cell in _aligned(cells)]
        for name, cells in _row_names(audit, lines)
    ]
    starts = ["  ".join(["  ", *cells, ""]) for cells in zip(*columns, strict=True)]
    return list(zip(starts, _reasons(audit, lines), strict=True))


def _row_names(audit: "Audit", lines: pd.DataFrame) -> list[tuple[str, list[str]]]:
    names = [("row", [*map(str, audit._rows.numbers(lines["row"]))])]
    if (key := audit._rows.source.layout.key) is not None:
        keys = audit._listing.rows[key].loc[lines["row"]]
        names.append((str(key), [*map(cell_text, keys)]))
    return names


def _reasons(audit: "Audit", lines: pd.DataFrame) -> list[str]:
    findings = audit._listing.findings(lines)
    return [sentence(f) + f" ({period(f)})" * bool(period(f)) for f in findings]


def _aligned(cells: list[str]) -> list[str]:
    cells = [*map(printable, cells)]
    width = max(map(len, cells), default=0)
    return [cell.rjust(width) for cell in cells]
