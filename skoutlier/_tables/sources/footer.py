"""Finding where totals or remarks begin, among a table's last rows."""

import re

import numpy as np
import pandas as pd

#: Remarks are looked for in this many last rows, and totals in the last few above them.
FOOTER_ROWS, _TOTAL_ROWS = 50, 5
_TOTAL = re.compile(r"\s*((grand )?totals?|sum|summe|gesamt):?\s*", re.I)
#: Unlike the first cell of a row that was cut off: "Source: ...", "(9 rows)", a sentence.
_REMARK = re.compile(r"\s*([*#(©].*\w|[^\W\d].*:( |$)|\S+ \S+ \S+ \S)")


def footer_start(rows: pd.DataFrame, is_whole: bool) -> int:
    """Return the number of rows above the footer. They are indexed by their lines.

    Only of a table that ``is_whole`` can a row be known as the sums of the others.
    """
    end, has_one_column = len(rows), rows.shape[1] == 1
    is_filled = rows.iloc[-FOOTER_ROWS:].notna().to_numpy()
    usual = np.median(rows.iloc[:1000].notna().sum(axis=1))
    gaps = np.flatnonzero(np.diff(rows.index) > 1) + 1
    for i in range(len(rows) - 1, max(1, len(rows) - FOOTER_ROWS), -1):
        filled = np.flatnonzero(is_filled[i - len(rows)])
        if not len(filled) or len(filled) > max(1, usual / 2):
            break
        first = rows.iat[i, filled[0]]
        is_set_off = gaps[:1].tolist() == [i] and any(map(str.isalpha, str(first)))
        is_remark = len(filled) == 1 and filled[0] == 0 and _REMARK.match(str(first))
        n_signs = is_set_off + bool(is_remark)  # In one column, any row is that sparse.
        if n_signs > has_one_column and _is_new(rows, i, filled[0]):
            end = i
    for i in range(max(2, end - _TOTAL_ROWS), end):
        is_total = _says_total(rows, i) or (is_whole and _holds_sums(rows, i))
        if is_total and not has_one_column:
            return i
    return end


def _is_new(rows: pd.DataFrame, i: int, j: int) -> bool:
    return rows.iat[i, j] not in rows.iloc[max(0, i - 10_000) : i, j].dropna().tolist()


def _says_total(rows: pd.DataFrame, i: int) -> bool:
    """Whether a row's only word is "Total". Beside other words, that may be a name."""
    words = [
        (j, cell)
        for j, cell in enumerate(rows.iloc[i].tolist())
        if isinstance(cell, str) and re.match(r"\s*[^\W\d]{3}\D*$", cell)
    ]
    return (
        len(words) == 1
        and bool(_TOTAL.fullmatch(words[0][1]))
        and _is_new(rows, i, words[0][0])
    )


def _holds_sums(rows: pd.DataFrame, i: int) -> bool:
    """Whether half of a row's numbers are the sums of the columns above them."""
    row, before = (_numbers(rows.iloc[k]) for k in (i, i - 1))
    # A sum is larger than one of its terms, so most columns need not be parsed.
    n_needed = max(1, np.isfinite(row).sum() / 2)
    candidates = np.flatnonzero(np.abs(row) > 2 * np.abs(np.nan_to_num(before)))
    if len(candidates) < n_needed:
        return False
    n_sums = 0
    for j in candidates:
        above = np.nan_to_num(_numbers(rows.iloc[:i, j]))
        is_sum = np.isclose(above.sum(), row[j], rtol=1e-9, atol=0)
        # A few numbers may add up by chance.
        n_sums += bool(is_sum and np.count_nonzero(above) >= 10)
    return bool(n_sums >= n_needed)


def _numbers(cells: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(cells.astype(object).map(str), errors="coerce")
    return numbers.where(np.abs(numbers) < 1e100).to_numpy(float)
