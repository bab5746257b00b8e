"""A CSV or TSV file as a source. Every cell stays the text that it is."""

import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skoutlier._core.types import Array
from skoutlier._tables.sources import text
from skoutlier._tables.sources.base import Changes
from skoutlier._tables.sources.blocks import BlockParser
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
    """The first lines tell the dialect and the header. The rest is read in blocks."""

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
        sound = [row for row in body if len(row) <= len(names)]
        used = {j for row in sound for j, cell in enumerate(row) if cell.strip()}
        self._names = column_names(names, used)
        fewest_cells = max(self._names, default=0) + 1
        n_short = sum(len(row) < fewest_cells for row in body)
        if n_short > max(_MOST_SHORT_ROWS * len(body), 10):
            fewest_cells = 0
            remark = "Many lines have too few cells: the last ones were read as empty."
        self._parser = BlockParser(self._dialect, len(names), fewest_cells, self._break)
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

    def _edit(self, new: dict[int, Any], record: str, more: Iterator[str]) -> str:
        dialect = self._dialect
        is_open = dialect.is_open(record)
        while is_open and (line := next(more, "")):
            record, is_open = record + line, dialect.is_open(dialect.quote + line)
        cells = dialect.raw_cells(record)
        cells += [("", "")] * (max(new) + 1 - len(cells))
        written = ["".join(cell) for cell in cells]
        for j, cell in new.items():
            value = "" if cell is None else str(cell)
            padding = " " * (dialect.is_padded and j > 0)
            written[j] = padding + dialect.write(value, is_quoted=bool(cells[j][0]))
        return dialect.separator.join(written) + record[len(record.rstrip("\r\n")) :]

    def _parse(self) -> Generator[pd.DataFrame, None, None]:
        size = max(text.BLOCK_BYTES, min(_FEWEST_BLOCK_ROWS * self._line_bytes, 2**28))
        line, rest = 1, b""
        with closing(self._file.blocks(size)) as blocks:
            for more in chain(blocks, [b""]):
                block = rest + more
                while line < self._first_line and (end := _LINE_END.search(block)):
                    block, line = block[end.end() :], line + 1
                if block and line >= self._first_line:
                    table, starts, rest = self._parser.parse(block, line, not more)
                    self._find_headers(table, line + starts[:-1])
                    yield self._as_frame(table, line + starts[:-1])
                    line += int(starts[-1])

    def _find_headers(self, table: pa.Table, lines: Array) -> None:
        """Mark the rows that repeat the header, as where two files were joined."""
        if len(self._header) != self._parser.width or len(self._names) < 3:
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
