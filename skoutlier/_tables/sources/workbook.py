"""A sheet of a workbook as a source. It is held in memory, and its rows are its lines."""

import datetime
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from skoutlier._core.types import Array
from skoutlier._tables.sources.file import FileSource, naming
from skoutlier._tables.sources.header import (
    HEAD_CELLS,
    HEAD_ROWS,
    column_names,
    find_header,
)
from skoutlier._tables.sources.layout import Request
from skoutlier._tables.sources.objects import typed


class WorkbookSource(FileSource):
    """The named sheet, or else the visible one with the most cells."""

    def __init__(
        self, path: Path, name: str, sheet: str | None, request: Request
    ) -> None:
        with naming(name):
            grid, merged, note = _read_sheet(path, sheet)
            head = grid[: min(HEAD_ROWS, 10 + HEAD_CELLS // max(1, grid.shape[1]))]
            rows = [["" if cell is None else str(cell) for cell in row] for row in head]
            header = find_header(rows, request.names)
        for (top, left), (bottom, _) in merged:
            if header.start <= top < len(grid) and left < grid.shape[1]:
                grid[top : bottom + 1, left] = grid[top, left]
        self._body, self._first_line = grid[header.start :], header.start + 1
        names = [""] * grid.shape[1] if header.row is None else rows[header.row]
        is_used = pd.notna(self._body).any(axis=0)
        self._names = column_names(names, set(np.flatnonzero(is_used)))
        super().__init__(name, request.resolve(self._names.values()), [note])
        self._pass_over_head(header, rows, range(1, len(rows) + 1))

    def _parse(self) -> Generator[pd.DataFrame, None, None]:
        rows = pd.DataFrame(self._body, dtype=object).loc[:, list(self._names)]
        rows.index += self._first_line
        yield rows.rename(columns=self._names)

    def _chunks(self) -> Generator[pd.DataFrame, None, None]:
        for (
            rows
        ) in super()._chunks():  # Without the footer, more columns have one type.
            yield pd.DataFrame(
                {
                    name: typed(column.to_numpy(), name == self.layout.key)
                    for name, column in rows.items()
                }
            )


def _read_sheet(path: Path, name: str | None) -> tuple[Array, list[Any], str]:
    """Return a sheet's cells, its merged ranges, and a note or ""."""
    # pandas' own reader would turn errors, such as #DIV/0!, into missing values.
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        if name not in (None, *book.sheet_names):
            raise ValueError(f"It has no sheet {name!r}, only {book.sheet_names}.")
        titles = [
            about.name
            for about in book.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet
            and about.visible == SheetVisibleEnum.Visible
        ]
        sheets = [
            book.get_sheet_by_name(
                title, load_merged_cells=path.suffix.lower() != ".ods"
            )
            for title in ([name] if name else titles)
        ]
        grids = [
            sheet.to_python(skip_empty_area=False, preserve_errors=True)
            for sheet in sheets
        ]
        sizes = [sum(len(row) - row.count("") for row in grid) for grid in grids]
        if not any(sizes):
            raise ValueError("It is empty.")
        sheet, grid = sheets[np.argmax(sizes)], grids[np.argmax(sizes)]
        note = f"Read the sheet {sheet.name!r}. sheet= chooses another."
        return (
            np.array([list(map(_plain, row)) for row in grid], object),
            sheet.merged_cell_ranges or [],
            note if np.count_nonzero(sizes) > 1 else "",
        )


def _plain(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell or None
    if isinstance(cell, float):  # A workbook stores every number as a float.
        return int(cell) if cell.is_integer() and abs(cell) < 2**63 else cell
    if type(cell) is datetime.date:
        return datetime.datetime(cell.year, cell.month, cell.day)
    return cell.value if isinstance(cell, CellError) else cell
