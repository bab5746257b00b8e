"""Finding the table in a grid of cells, as people lay it out in a CSV file or a sheet."""

import re
import warnings
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

_NUMBER = re.compile(r"\W?[\d.,]*\d\W?")
_FRACTION = re.compile(r"-?\d*[.,]\d+")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.I)
_NO_NUMBER = ["NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "?", "-"]


def find_header(rows: list[list[str]]) -> tuple[dict[int, str], int]:
    """Return the columns' names by position, and the number of rows above the data.

    ``rows`` are the first of the grid, as stripped text. A title, a row of group names
    and a row of units are passed over.
    """
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        raise ValueError("It is empty.")
    width = max(map(len, rows))
    grid = np.array([row + [""] * (width - len(row)) for row in rows], object)
    is_used = (grid[filled] != "").any(axis=0)
    n_cells = (grid != "").sum(axis=1)
    filled = [i for i in filled if 2 * n_cells[i] > np.median(n_cells[filled])]

    def n_names(i: int) -> int:  # The first column is often an index, with no name.
        return len(set(grid[i, is_used.argmax() + 1 :]) - {""})

    def has_number(i: int) -> bool:
        return any(map(_NUMBER.fullmatch, grid[i]))

    while (
        filled[1:]
        and n_names(filled[1]) > n_names(filled[0])
        and not has_number(filled[1])
    ):
        filled.pop(0)
    header = filled[0]
    body = [i for i in range(header + 1, len(rows)) if n_cells[i]]
    if n_above := np.count_nonzero(n_cells[:header]):
        warnings.warn(f"Passed over {n_above} row(s) above the header.", stacklevel=2)
    names, start = grid[header], header + 1
    if body and _is_data(names, grid[body]):
        warnings.warn("The table has no header: columns are numbered.", stacklevel=2)
        names, start = np.full(width, ""), header
    elif len(body) > 5 and _holds_units(grid[body[0]], grid[body[1:]]):
        warnings.warn("Passed over a row of units below the header.", stacklevel=2)
        start = body[0] + 1
    columns, seen = {}, Counter[str]()
    for j in np.flatnonzero(is_used).tolist():
        name = " ".join(names[j].split()) or f"column {j + 1}"
        seen[name] += 1
        columns[j] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return columns, start


def _is_data(row: Any, below: Any) -> bool:
    """Whether a first row holds values like those below it, and so no names."""
    is_number = np.array([bool(_NUMBER.fullmatch(cell)) for cell in row])
    steps = np.diff(pd.to_numeric(row[is_number], errors="coerce"))
    # Columns may be named by their positions, by years, or by many wavelengths.
    if len(steps) and ((steps == 1).all() or (len(steps) > 8 and (steps > 0).all())):
        return False
    is_usual = is_number.any() and (is_number | (below == row).any(axis=0)).all()
    return bool(is_usual) or any(map(_FRACTION.fullmatch, row))


def _holds_units(row: Any, below: Any) -> bool:
    """Whether a row has only words that never recur, some of them above numbers."""
    is_word = row != ""
    if (
        any(re.match(r"\W?\d", cell) for cell in row)
        or (below == row)[:, is_word].any()
    ):
        return False
    return any(
        all(map(_NUMBER.fullmatch, filter(None, cells))) for cells in below.T[is_word]
    )


def without_footer(table: pd.DataFrame) -> pd.DataFrame:
    """Drop a last row of totals, and remarks that fill only the first of many columns."""
    while len(table) > 2 and table.shape[1] > 1:
        first = table.iloc[-1, 0]
        is_remark = table.shape[1] > 2 and table.iloc[-1, 1:].isna().all()
        if not isinstance(first, str) or (table.iloc[:-1, 0] == first).any():
            break
        if not (
            _TOTAL.fullmatch(first.strip()) or (is_remark and not first[-1].isdigit())
        ):
            break
        warnings.warn(
            f"Passed over a last row that begins {first[:30]!r}.", stacklevel=2
        )
        table = table.iloc[:-1]
    return table


def without_empty_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows with no cell filled. They are not counted as rows."""
    return table.dropna(how="all") if table.iloc[:, 0].hasnans else table


def with_numbers(table: pd.DataFrame, key: str | None) -> pd.DataFrame:
    """Convert the text columns that plainly hold numbers, which is quick.

    Other spellings, leading zeros and the two readings of 1.132 are left to the
    detector, which sees a whole column.
    """
    columns = {}
    for name, column in table.items():
        columns[name] = column
        if name == key or pd.api.types.infer_dtype(column) != "string":
            continue
        texts = column.mask(column.isin(_NO_NUMBER))
        try:
            texts.iloc[:50].astype(float)  # Text fails here at once.
            numbers = texts.astype(float)
        except ValueError:
            continue
        if (numbers.abs() >= 2**53).any() or texts.str.match(r"0\d").any():
            continue
        is_whole = (numbers.dropna() % 1 == 0).all()
        if texts.str.fullmatch(r"-?\d{1,3}(\.\d{3})?", na=True).all() and not is_whole:
            continue
        columns[name] = (
            numbers.astype(int) if is_whole and not numbers.hasnans else numbers
        )
    return pd.DataFrame(columns, copy=False)
