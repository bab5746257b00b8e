"""Finding the table in a grid of cells, as people lay it out in a CSV file or a sheet."""

import re
from collections import Counter
from typing import Any
from warnings import warn

import numpy as np
import pandas as pd

from skoutlier._core.types import Array

_NUMBER = re.compile(r"\W?[\d.,]*\d\W?")
_FRACTION = re.compile(r"-?\d*[.,]\d+")
_TOTAL = re.compile(r"\s*((grand )?totals?|sum|summe|gesamt):?\s*", re.I)
_NO_NUMBER = ["NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "?", "-"]


def find_header(rows: list[list[Any]]) -> tuple[dict[int, str], int]:
    """Return the columns' names by position, and the number of rows above the data.

    ``rows`` are the first of the grid. A title, a row of group names and a row
    of units are passed over.
    """
    cells = [[str(cell).strip() for cell in row] for row in rows]
    grid = pd.DataFrame(cells, dtype=object).to_numpy(na_value="")
    is_used, n_cells = (grid != "").any(axis=0), (grid != "").sum(axis=1)
    if not is_used.any():
        raise ValueError("It is empty.")
    filled = np.flatnonzero(2 * n_cells > np.median(n_cells[n_cells > 0])).tolist()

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
        warn(f"Passed over {n_above} row(s) above the header.")
    names, start = grid[header], header + 1
    if body and _is_data(names, grid[body]):
        warn("The table has no header: columns are numbered.")
        names, start = np.full(len(names), ""), header
    elif len(body) > 5 and _holds_units(grid[body[0]], grid[body[1:]]):
        warn("Passed over a row of units below the header.")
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


def named(grid: pd.DataFrame, names: dict[int, str]) -> pd.DataFrame:
    """Return a grid's named columns. Rows with no cell filled are not counted as rows."""
    table = grid[list(names)].set_axis(list(names.values()), axis=1)
    return table.dropna(how="all") if table.iloc[:, 0].hasnans else table


def without_footer(table: pd.DataFrame) -> pd.DataFrame:
    """Cut a table off where totals or remarks begin, among its last few rows."""
    if table.shape[1] == 1:
        return table
    numbers = with_numbers(table.infer_objects(), None).select_dtypes("number")
    for end in range(max(2, len(table) - 5), len(table)):
        if _begins_footer(table, end) or _holds_sums(numbers.to_numpy(float), end):
            start = str(table.iloc[end].dropna().iloc[0])[:30]
            warn(f"Passed over totals or remarks at the end, from {start!r} on.")
            return table.iloc[:end]
    return table


def _begins_footer(table: pd.DataFrame, i: int) -> bool:
    """Whether a row says "Total", or only the first of many columns goes on from it."""
    are_remarks = table.shape[1] > 2 and table.iloc[i:, 1:].isna().all(axis=None)
    return any(
        (_TOTAL.fullmatch(cell) or (are_remarks and not cell[-1].isdigit()))
        and not table[name].iloc[:i].eq(cell).any()
        for name, cell in table.iloc[i].items()
        if isinstance(cell, str)
    )


def _holds_sums(numbers: Array, i: int) -> bool:
    """Whether half of a row's numbers are the sums of the columns above them."""
    row, above = numbers[i], np.nan_to_num(numbers[:i])
    is_sum = np.isclose(above.sum(axis=0), row, rtol=1e-9, atol=0) & (row != 0)
    is_sum &= np.count_nonzero(above, axis=0) >= 10  # A few add up by chance.
    return bool(is_sum.any() and 2 * is_sum.sum() >= np.isfinite(row).sum())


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
        if (numbers.abs() >= 2**53).any() or texts.str.match(r"0\d|\+\d{9}").any():
            continue
        is_whole = (numbers.dropna() % 1 == 0).all()
        if texts.str.fullmatch(r"-?\d{1,3}(\.\d{3})?", na=True).all() and not is_whole:
            continue
        columns[name] = (
            numbers.astype(int) if is_whole and not numbers.hasnans else numbers
        )
    return pd.DataFrame(columns, copy=False)
