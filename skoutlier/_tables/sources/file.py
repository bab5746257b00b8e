"""What the readers of text files and workbooks share: the account of every line."""

from abc import abstractmethod
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.frames import name_columns
from skoutlier._tables.sources.base import Changes, StreamSource, read_ahead
from skoutlier._tables.sources.footer import FOOTER_ROWS, footer_start
from skoutlier._tables.sources.header import Header
from skoutlier._tables.sources.layout import Layout
from skoutlier._tables.sources.lines import BrokenLine, PassedOver, Problem, Why


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Let an error in reading say which file it is about."""
    try:
        yield
    except (FileNotFoundError, MemoryError):
        raise
    except Exception as error:  # Each format's library has its own kinds of error.
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"Cannot read {name}: {cause}") from error


class FileSource(StreamSource):
    """A file in which each line is part of a row, or is listed as passed over."""

    #: People lay it out, so that it may have empty rows and a footer.
    is_grid = True

    def __init__(self, name: str, layout: Layout, notes: Sequence[str]) -> None:
        super().__init__(lambda: read_ahead(self._chunks()), layout)
        self.name, self.notes = name, [note for note in notes if note]
        self._broken: dict[int, BrokenLine] = {}
        self._passed: dict[Why, PassedOver] = {}
        self._is_accounted = False

    @abstractmethod
    def _parse(self) -> Generator[pd.DataFrame, None, None]:
        """Yield the rows below the header, indexed by the line on which each begins."""

    def _break(
        self, line: int, text: str, problem: Problem, n_cells: int = 0, width: int = 0
    ) -> None:
        text = text.rstrip("\r\n")
        self._broken[line] = BrokenLine(line, -1, text, problem, n_cells, width)

    def _pass_over(self, why: Why, lines: list[int], text: str = "") -> None:
        if lines and not self._is_accounted:
            self._passed.setdefault(why, PassedOver(why, [], text)).lines.extend(lines)

    def _pass_over_head(
        self, header: Header, rows: Sequence[Sequence[str]], lines: Sequence[int]
    ) -> None:
        if header.row is None:
            self._note("The table has no header: columns are numbered.")
        for i in range(header.start):
            if not (text := _as_text(rows[i])):
                self._pass_over("blank", [lines[i]])
            elif i != header.row:
                is_above = header.row is None or i < header.row
                self._pass_over("title" if is_above else "units", [lines[i]], text)

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _note_late_columns(self, names: Sequence[Hashable]) -> None:
        if names:
            self._note(f"The first rows lack {name_columns(names)}: not judged.")

    def _chunks(self) -> Generator[pd.DataFrame, None, None]:
        for rows in self._rows():
            needed = self.layout.needed
            yield rows.copy(deep=False) if needed == list(rows) else rows.loc[:, needed]

    def _rows(self) -> Iterator[pd.DataFrame]:
        """Yield the table's own rows, and at the end publish what else the file holds."""
        n_rows, first_line, last_line = 0, 0, 0
        with naming(self.name), closing(self._parse()) as parsed:
            for rows in self._trimmed(parsed) if self.is_grid else filter(len, parsed):
                first_line, last_line = first_line or rows.index[0], rows.index[-1]
                self._list_broken(rows.index, n_rows)
                n_rows += len(rows)
                yield rows
            if not n_rows:
                raise ValueError("It has no rows of data.")
        self._is_accounted = True
        self.passed_over = [
            passed._replace(lines=sorted(set(passed.lines)))
            for passed in self._passed.values()
        ]
        for passed in self.passed_over:
            # Blank lines around the table move no row's number.
            if passed.why != "blank" or any(
                first_line < line < last_line for line in passed.lines
            ):
                self._note(passed.note)

    def _list_broken(self, lines: pd.Index, first_row: int) -> None:
        """Give the broken lines of a chunk their rows, and list those that are new."""
        broken = sorted(line for line in self._broken if line <= lines[-1])
        last_listed = self.broken_lines[-1].line if self.broken_lines else 0
        for line, i in zip(broken, lines.searchsorted(broken).tolist(), strict=True):
            found = self._broken.pop(line)._replace(row=first_row + i)
            if line > last_listed:
                self.broken_lines.append(found)

    def _trimmed(self, parsed: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Leave out empty rows and the footer. A chunk waits until more rows follow."""
        held, is_whole = None, True
        for rows in filter(len, map(self._without_blanks, parsed)):
            if held is not None and len(rows) <= 2 * FOOTER_ROWS:
                rows = pd.concat([held, rows])
            elif held is not None:
                is_whole = False
                yield held
            held = rows
        if held is not None:
            end = footer_start(held, is_whole)
            if end < len(held):
                text = _as_text(held.iloc[end].dropna().tolist())
                self._pass_over("totals", held.index[end:].tolist(), text)
            yield held.iloc[:end]

    def _without_blanks(self, rows: pd.DataFrame) -> pd.DataFrame:
        if not all(column.hasnans for _, column in rows.items()):
            return rows
        is_blank = rows.isna().all(axis=1).to_numpy() & ~rows.index.isin(self._broken)
        self._pass_over("blank", rows.index[is_blank].tolist())
        return rows[~is_blank] if is_blank.any() else rows

    def _by_line(self, changes: Changes) -> dict[int, dict[Any, Any]]:
        """Group changes by the line on which their row begins. Broken lines get none."""
        positions = np.array(sorted({position for position, _ in changes}), int)
        lines: dict[int, int] = {}
        n_rows = 0
        for rows in self._rows() if changes else ():
            here = positions[(positions >= n_rows) & (positions < n_rows + len(rows))]
            lines.update(zip(here.tolist(), rows.index[here - n_rows], strict=True))
            n_rows += len(rows)
        broken = {line.row for line in self.broken_lines}
        by_line: dict[int, dict[Any, Any]] = {}
        for (position, name), text in changes.items():
            if position not in broken:
                by_line.setdefault(int(lines[position]), {})[name] = text
        return by_line


def _as_text(cells: Sequence[Any]) -> str:
    return " ".join(" ".join(map(str, cells)).split())
