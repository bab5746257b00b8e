"""A CSV or TSV file as a source. Every cell stays the text that it is."""

import codecs
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from skoutlier._core.types import Array
from skoutlier._tables.sources import text
from skoutlier._tables.sources.base import Changes
from skoutlier._tables.sources.dialect import find_dialect
from skoutlier._tables.sources.file import FileSource, naming
from skoutlier._tables.sources.header import (
    HEAD_CELLS,
    HEAD_ROWS,
    column_names,
    find_header,
)
from skoutlier._tables.sources.layout import Request

#: If more than this share of the first rows are short, the writer omits empty last cells.
_MOST_SHORT_ROWS = 0.25
#: A block of a wide table has about this many rows, since each column of it has a cost.
_FEWEST_BLOCK_ROWS = 500
#: What a line has if the file escapes its quotes, or quotes with apostrophes.
_RARE_QUOTING = r"""\\["']|(^|[,;|\t]) ?'"""
_LINE_END = re.compile(rb"\r\n?|\n")


class DelimitedSource(FileSource):
    """pyarrow parses a block of lines at a time, and must give a row for each line.

    The lines that it refuses, or joins at a quote, are looked at one by one.
    """

    def __init__(
        self, file: text.TextFile, name: str, separator: str | None, request: Request
    ) -> None:
        self._file = file
        with naming(name):
            head, oddly_quoted = _first_lines(file)
            self._dialect, note = find_dialect(head + oddly_quoted, separator)
            records = dict(self._dialect.records(head))
            rows = [self._dialect.cells(record) for record in records.values()]
            header = find_header(rows, request.names)
        lines = [i + 1 for i in (*records, len(head))]
        self._first_line = lines[header.start]
        self._line_bytes = len("".join(head)) // len(head)
        body = [row for row in rows[header.start :] if "".join(row).strip()]
        self._header = [] if header.row is None else rows[header.row]
        names, remark = _widened(self._header, body)
        self._width = len(names)
        sound = [row for row in body if len(row) <= len(names)]
        used = {j for row in sound for j, cell in enumerate(row) if cell.strip()}
        self._names = column_names(names, used)
        self._fewest_cells = max(self._names, default=0) + 1
        n_short = sum(len(row) < self._fewest_cells for row in body)
        if n_short > max(_MOST_SHORT_ROWS * len(body), 10):
            self._fewest_cells = 0
            remark = (
                "Many lines have too few cells: their last ones were read as empty."
            )
        layout = request.resolve(self._names.values())
        super().__init__(name, layout, [*file.notes, note, remark])
        self._pass_over_head(header, rows, lines)

    def write_copy(self, path: str | Path, changes: Changes) -> None:
        """Write the file again, byte for byte but for some cells of unbroken lines."""
        positions = {name: j for j, name in self._names.items()}
        edits = {
            line: partial(self._edit, {positions[name]: new[name] for name in new})
            for line, new in self._by_line(changes).items()
        }
        self._file.write_copy(path, edits)

    def _edit(
        self, new: dict[int, str | None], record: str, more: Iterator[str]
    ) -> str:
        dialect = self._dialect
        is_open = dialect.is_open(record)
        while is_open and (line := next(more, "")):
            record, is_open = record + line, dialect.is_open(dialect.quote + line)
        cells = dialect.raw_cells(record)
        cells += [("", "")] * (max(new) + 1 - len(cells))
        written = ["".join(cell) for cell in cells]
        for j, cell in new.items():
            padding = " " * (dialect.is_padded and j > 0)
            written[j] = padding + dialect.write(cell or "", bool(cells[j][0]))
        return dialect.separator.join(written) + record[len(record.rstrip("\r\n")) :]

    def _parse(self) -> Generator[pd.DataFrame, None, None]:
        size = max(text.BLOCK_BYTES, min(_FEWEST_BLOCK_ROWS * self._line_bytes, 2**28))
        line, rest = 1, b""
        with closing(self._file.blocks(size)) as blocks:
            for more in chain(blocks, [b""]):
                block = rest + more
                start = 0
                while line < self._first_line and (
                    end := _LINE_END.search(block, start)
                ):
                    line, start = line + 1, end.end()
                if line < self._first_line or not (block := block[start:]):
                    continue
                table, starts, rest = self._parse_block(block, line, not more)
                self._find_headers(table, line + starts[:-1])
                yield self._as_frame(table, line + starts[:-1])
                line += int(starts[-1])

    def _parse_block(
        self, block: bytes, line: int, is_last: bool
    ) -> tuple[pa.Table, Array, bytes]:
        """Return the rows, the positions of their lines and of the next, and the rest."""
        if self._dialect.is_padded:
            block = self._dialect.unpadded(block.decode("latin-1")).encode("latin-1")
        if text.is_utf8(block) and not self._dialect.is_open(text.last_line(block)):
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
                self._break(line + int(start), lines[i], "encoding")
        rest = block.splitlines(keepends=True)[end:] if end < len(lines) else []
        return _with_rows(table, cells), starts, b"".join(rest)

    def _find_rows(self, lines: list[str], is_last: bool) -> tuple[Array, list[int]]:
        """Return where rows begin and the last ends, and the lines with stray quotes."""
        is_start, slips = np.ones(len(lines) + 1, bool), []
        is_open = pc.match_substring_regex(pa.array(lines), self._dialect.open_line)
        for first in pc.indices_nonzero(is_open).to_pylist():
            if not is_start[first]:
                continue
            last = self._dialect.closing_line(lines, first, self._width)
            may_go_on = last is None and not is_last
            if may_go_on and sum(map(len, lines[first:])) < text.LONGEST_CELL:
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
        cells, width = self._dialect.cells(record), self._width
        n_cells = len(cells)
        if not "".join(cells).strip():
            cells = []
        elif is_slip:
            self._break(line, record, "open quote", n_cells, width)
        elif not self._fewest_cells <= n_cells <= width:
            problem: Any = "too many cells" if n_cells > width else "too few cells"
            self._break(line, record, problem, n_cells, width)
        if "".join(cells[width:]).strip():  # Any cell but the first may have moved.
            cells = cells[:1]
        return [cell or None for cell in cells[:width]] + [None] * (width - len(cells))

    def _read_csv(self, block: bytes) -> tuple[pa.Table, dict[int, str]]:
        """Return the rows that have the right length, and the others by position."""
        refused = {}

        def refuse(row: Any) -> str:
            refused[row.number - 1] = row.text
            return "skip"

        schema = pa.schema([(str(j), pa.string()) for j in range(self._width)])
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
                delimiter=self._dialect.separator,
                quote_char=self._dialect.quote,
                escape_char=self._dialect.escape or False,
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

    def _find_headers(self, table: pa.Table, lines: Array) -> None:
        """Mark the rows that repeat the header, as where two files were joined."""
        if len(self._header) != self._width or len(self._names) < 3:
            return
        rows = np.arange(len(table))
        for j in list(self._names)[1:]:  # The first may follow a byte order mark.
            cells = table[j] if len(rows) == len(table) else table[j].take(rows)
            is_name = pc.equal(cells, self._header[j]).combine_chunks()
            if not len(rows := rows[pc.indices_nonzero(is_name).to_numpy()]):
                return
        for line in lines[rows].tolist():
            self._break(line, self._dialect.separator.join(self._header), "header")

    def _as_frame(self, table: pa.Table, lines: Array) -> pd.DataFrame:
        columns = table.columns
        if self._dialect.is_padded:
            columns = [pc.utf8_ltrim(column, " ") for column in columns]
            columns = [pc.if_else(pc.equal(c, ""), None, c) for c in columns]
        self._note_late_columns(
            [
                f"column {j + 1}"
                for j, column in enumerate(columns)
                if j not in self._names and column.null_count < len(column)
            ]
        )
        arrays = {
            name: pd.arrays.ArrowExtensionArray(columns[j])
            for j, name in self._names.items()
        }
        return pd.DataFrame(arrays, index=lines, copy=False)


def _with_rows(table: pa.Table, rows: dict[Any, list[str | None]]) -> pa.Table:
    """Insert rows, each so that it gets the position that is its key."""
    if not rows:
        return table
    order = np.full(len(table) + len(rows), -1)
    order[list(rows)] = len(table) + np.arange(len(rows))
    order[order < 0] = np.arange(len(table))
    more = pa.table(list(zip(*rows.values(), strict=True)), schema=table.schema)
    return pa.concat_tables([table, more]).take(order)


def _first_lines(file: text.TextFile) -> tuple[list[str], list[str]]:
    """Return the lines that may hold the header, and later ones that show the quoting."""
    with closing(file.blocks(text.HEAD_BYTES)) as blocks:
        lines, _ = text.decode_lines(next(blocks, b""))
    lengths = np.cumsum([len(line) for line in lines[:HEAD_ROWS]])
    n_lines = max(10, int(np.count_nonzero(lengths < 5 * HEAD_CELLS)))
    later = pa.array(lines[n_lines:], pa.string())
    telling = later.filter(pc.match_substring_regex(later, _RARE_QUOTING))
    return lines[:n_lines], telling[: n_lines // 10].to_pylist()


def _widened(names: list[str], body: list[list[str]]) -> tuple[list[str], str]:
    """Return as many names as a sound line has cells, and a note or ""."""
    lengths = Counter(map(len, body))
    usual = max(
        lengths, key=lambda n: (lengths[n], n == len(names)), default=len(names)
    )
    if names and lengths[usual] < 2:  # One line is no evidence against the header.
        return names, ""
    rows = [row for row in body if len(row) == usual]
    if (
        names
        and usual == len(names) + 1
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    ):
        return ["", *names], (
            "The header is one name short, as R writes it: the first column was read as "
            "row names. If the last name is the missing one, add it to the file."
        )
    while len(names) > usual and not names[-1].strip():
        names = names[:-1]
    return names + [""] * (usual - len(names)), ""
