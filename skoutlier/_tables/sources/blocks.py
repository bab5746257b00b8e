"""A block of a CSV file's lines as rows, none of which is lost."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from skoutlier._core.types import Array
from skoutlier._tables.sources import text
from skoutlier._tables.sources.dialect import Dialect
from skoutlier._tables.sources.lines import Problem

#: The most characters that a cell of several lines may have.
_LONGEST_CELL = 2**22


@dataclass(frozen=True)
class BlockParser:
    """pyarrow parses a block, and must give a row for each line.

    The lines that it refuses, or joins at a quote, are looked at one by one.
    """

    dialect: Dialect
    #: The most and the fewest cells of a sound line.
    width: int
    fewest_cells: int
    #: Takes a broken line's number, text and problem, and perhaps the counts of cells.
    report: Callable[..., None]

    def parse(
        self, block: bytes, line: int, is_last: bool
    ) -> tuple[pa.Table, Array, bytes]:
        """Return the rows, the positions of their lines and of the next, and the rest."""
        if self.dialect.is_padded:
            block = self.dialect.unpadded(block.decode("latin-1")).encode("latin-1")
        if text.is_utf8(block) and not self.dialect.is_open(text.last_line(block)):
            table, refused = self._read_csv(block)
            starts = np.arange(text.count_lines(block) + 1)
            if len(table) + len(refused) == len(starts) - 1:
                cells = {i: self._salvage(refused[i], line + i) for i in refused}
                return _with_rows(table, cells), starts, b""
        return self._parse_by_lines(block, line, is_last)

    def _parse_by_lines(
        self, block: bytes, line: int, is_last: bool
    ) -> tuple[pa.Table, Array, bytes]:
        """Parse a block with cells of several lines, stray quotes or wrong bytes."""
        lines, undecoded = text.decode_lines(block)
        starts, slips = self._find_rows(lines, is_last)
        end = starts[-1]
        is_sound = np.ones(end, bool)
        is_sound[slips] = False
        table, refused = self._read_csv("".join(compress(lines, is_sound)).encode())
        sound = np.flatnonzero(is_sound[starts[:-1]])
        cells = {
            sound[i]: self._salvage(record, line + int(starts[sound[i]]))
            for i, record in refused.items()
        }
        for i in slips:
            cells[starts.searchsorted(i)] = self._salvage(
                lines[i], line + i, is_slip=True
            )
        for i in undecoded:
            if i < end:
                start = starts[starts.searchsorted(i, "right") - 1]
                self.report(line + int(start), lines[i], "encoding")
        rest = block.splitlines(keepends=True)[end:] if end < len(lines) else []
        return _with_rows(table, cells), starts, b"".join(rest)

    def _find_rows(self, lines: list[str], is_last: bool) -> tuple[Array, list[int]]:
        """Return where rows begin and the last ends, and the lines with stray quotes."""
        is_start, slips = np.ones(len(lines) + 1, bool), []
        is_open = pc.match_substring_regex(pa.array(lines), self.dialect.open_line)
        for first in pc.indices_nonzero(is_open).to_pylist():
            if not is_start[first]:
                continue
            last = self.dialect.closing_line(lines, first, self.width)
            may_go_on = last is None and not is_last
            if may_go_on and sum(map(len, lines[first:])) < _LONGEST_CELL:
                is_start[first + 1 :] = False  # The next block may close it.
                break
            if last in (None, first):
                slips.append(first)
            else:
                is_start[first + 1 : last + 1] = False
        return np.flatnonzero(is_start), slips

    def _salvage(
        self, record: str, line: int, is_slip: bool = False
    ) -> list[str | None]:
        """Return the cells of a row that pyarrow cannot read, and say what is wrong."""
        cells, width = self.dialect.cells(record), self.width
        n_cells = len(cells)
        if not "".join(cells).strip():
            cells = []
        elif is_slip:
            self.report(line, record, "open quote", n_cells, width)
        elif not self.fewest_cells <= n_cells <= width:
            problem: Problem = "too many cells" if n_cells > width else "too few cells"
            self.report(line, record, problem, n_cells, width)
        if "".join(cells[width:]).strip():  # Any cell but the first may have moved.
            cells = cells[:1]
        return [cell or None for cell in cells[:width]] + [None] * (width - len(cells))

    def _read_csv(self, block: bytes) -> tuple[pa.Table, dict[int, str]]:
        """Return the rows that have the right length, and the others by position."""
        refused = {}

        def refuse(row: Any) -> str:
            refused[row.number - 1] = row.text
            return "skip"

        schema = pa.schema([(str(j), pa.string()) for j in range(self.width)])
        if not block:
            return schema.empty_table(), {}
        if block.startswith(codecs.BOM_UTF8):  # pyarrow would drop it from its cell.
            block = codecs.BOM_UTF8 + block
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(  # Only a single thread can number the rows.
                column_names=schema.names, use_threads=False, block_size=len(block) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.separator,
                quote_char=self.dialect.quote,
                escape_char=self.dialect.escape or False,
                ignore_empty_lines=False,
                invalid_row_handler=refuse,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=schema,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        return table, refused


def _with_rows(table: pa.Table, rows: dict[Any, list[str | None]]) -> pa.Table:
    """Insert rows, each so that it gets the position that is its key."""
    if not rows:
        return table
    order = np.full(len(table) + len(rows), -1)
    order[list(rows)] = len(table) + np.arange(len(rows))
    order[order < 0] = np.arange(len(table))
    more = pa.table(list(zip(*rows.values(), strict=True)), schema=table.schema)
    return pa.concat_tables([table, more]).take(order)
