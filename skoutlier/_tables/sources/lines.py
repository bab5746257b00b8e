"""The lines of a file that are no ordinary rows. Lines count from 1, rows from 0."""

from typing import Literal, NamedTuple

Problem = Literal[
    "too many cells",
    "too few cells",
    "open quote",
    "encoding",
    "cell encoding",
    "no object",
    "header",
]
Why = Literal["title", "units", "totals", "blank"]


class BrokenLine(NamedTuple):
    """A line that does not fit its table. It is still a row, so others keep their place.

    Cells whose column is in doubt are missing in that row.
    """

    line: int
    row: int
    text: str
    problem: Problem
    n_cells: int = 0
    n_expected: int = 0

    @property
    def reason(self) -> str:
        """What is wrong, as a sentence."""
        counts = (
            f"has {self.n_cells} cell(s), but the table has {self.n_expected} columns"
        )
        what = {
            "open quote": "opens a quote that it does not close",
            "encoding": "holds bytes that are not UTF-8 (encoding= names another encoding)",
            "header": "repeats the header",
            "no object": "is not one JSON object",
        }.get(self.problem, counts)
        shown = self.text if len(self.text) <= 80 else self.text[:77] + "..."
        if self.problem == "cell encoding":  # Of a database, which has no lines.
            return f"{shown!r} holds bytes that are not UTF-8"
        return f"line {self.line:,} {what}: {shown!r}"


class PassedOver(NamedTuple):
    """All the lines that are no rows for one reason, and the text of the first."""

    why: Why
    lines: list[int]
    text: str

    @property
    def note(self) -> str:
        """What was passed over, as a sentence."""
        what = {
            "title": "line(s) above the header",
            "units": "line(s) of units or descriptions below the header",
            "totals": "line(s) of totals or remarks at the end",
            "blank": "blank line(s)",
        }[self.why]
        start = f" ({self.text[:30]!r})" if self.text else ""
        n_lines, first = len(self.lines), self.lines[0]
        return f"Passed over {n_lines:,} {what}, from line {first:,}{start}."
