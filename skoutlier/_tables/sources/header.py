"""Finding the header among a file's first rows, below titles and above units."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from itertools import compress, takewhile
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._tables.texts import as_text

#: The header is looked for in this many rows, or in fewer if they have many cells.
HEAD_ROWS, HEAD_CELLS = 400, 50_000
#: A shape is usual in a column if this many cells have it. Two header rows may agree.
_USUAL_COUNT = 3
_NUMBER = re.compile(r"[^\w(\[]?\d+([.,]\d+)*\W?")
_FRACTION = re.compile(r"-?\d*[.,]\d+")
_DATE = re.compile(r"\d+[-/]\w+[-/]\d")
_TIME_WORD = re.compile("date|time|day|week|month|year|period", re.I)
_DIGITS_AS_NINES = str.maketrans("012345678", "9" * 9)


class Header(NamedTuple):
    """Where the names are and where the data starts, as positions among the rows."""

    #: None if the data has no names above it.
    row: int | None
    start: int


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[Hashable]) -> Header:
    """Find the first row that looks like those below it, and the best names above that.

    ``wanted`` are the names that the user gave for columns.
    """
    cells = _as_grid(rows)
    is_filled = cells != ""
    n_filled = is_filled.sum(axis=1)
    is_full = 2 * n_filled > np.median(n_filled[n_filled > 0])
    is_full |= is_filled[:, 1:].all(axis=1) & (n_filled > 0)  # An index has no name.
    full = np.flatnonzero(is_full).tolist()
    is_usual, is_telling = _usual_cells(cells)
    n_usual = is_usual[:, is_telling].sum(axis=1)
    is_data = 2 * n_usual > is_filled[:, is_telling].sum(axis=1)

    for i, below in zip(full[:10], full[1:], strict=False):
        are_numbered = _is_numbering(cells[i]) and not _is_numbering(cells[below])
        if are_numbered or (wanted and set(wanted) <= set(cells[i])):
            is_data[i] = is_usual[i] = False
            break
        is_data[i] |= _holds_values(cells[i, is_filled[i]], is_usual[i, is_filled[i]])
        if is_data[i] and is_data[below]:
            break
    if not is_telling.any() or not is_data[full].any():  # A tiny table, or free text.
        if is_data[full[0]] or any(map(_FRACTION.fullmatch, cells[full[0]])):
            return Header(None, full[0])
        return Header(full[0], full[0] + 1)
    above = list(takewhile(lambda i: not is_data[i], full))
    if not above:
        return Header(None, int(is_data.argmax()))

    example = cells[np.flatnonzero(is_data)[n_usual[is_data].argmax()]]
    holds_dates = np.array([bool(_DATE.match(cell)) for cell in example])
    holds_numbers = is_telling & [bool(re.match(r"\W?\d", cell)) for cell in example]

    def merit(i: int) -> tuple[int, ...]:
        return (
            len(set(wanted) & set(cells[i])),
            len(set(filter(_is_name, cells[i, 1:][~is_usual[i, 1:]]))),
            any(map(_TIME_WORD.search, cells[i, holds_dates])),
            bool(n_filled[i : above[-1]].all()),  # No blank row sets it off as a title.
        )

    header = last = max(above, key=merit)
    for i in (np.flatnonzero(n_filled[header + 1 :]) + header + 1).tolist():
        if is_usual[i].any() or not _are_words(cells[i, holds_numbers]):
            break
        last = i
    return Header(header, last + 1)


def _as_grid(rows: Sequence[Sequence[str]]) -> Array:
    """Return the stripped cells, without the columns that are empty."""
    cells = np.full((len(rows), max(map(len, rows), default=0)), "", object)
    for i, row in enumerate(rows):
        cells[i, : len(row)] = [cell.strip() for cell in row]
    if not (is_used := (cells != "").any(axis=0)).any():
        raise ValueError("It is empty.")
    return cells[:, is_used]


def _usual_cells(cells: Array) -> tuple[Array, Array]:
    """Return which cells have a shape that recurs in their column, and in which columns
    most cells do. The shape of "Room 12" is "Room 99", and that of -1.25 is "9.9".
    """
    # Joined files repeat their header. So if most rows have numbers, only those count.
    counts_in = np.array([any(map(_NUMBER.fullmatch, row)) for row in cells.tolist()])
    if counts_in.mean() <= 0.5:
        counts_in[:] = True
    is_usual = np.zeros(cells.shape, bool)
    for j, column in enumerate(cells.T.tolist()):
        shapes = [
            "9.9" if _FRACTION.fullmatch(cell) else cell.translate(_DIGITS_AS_NINES)
            for cell in column
        ]
        counts = Counter(filter(None, compress(shapes, counts_in)))
        is_usual[:, j] = [counts[shape] >= _USUAL_COUNT for shape in shapes]
    return is_usual, 2 * is_usual.sum(axis=0) > (cells != "").sum(axis=0)


def _is_numbering(row: Array) -> bool:
    """Whether a row names columns by their positions, by years or by many wavelengths."""
    numbers = [float(cell) for cell in row if re.fullmatch(r"\d{1,9}(\.\d+)?", cell)]
    steps = np.diff(numbers)
    if not len(steps) or 2 * len(numbers) < len(row):
        return False
    are_years = min(numbers) >= 1800 and max(numbers) <= 2100
    if are_years or len(steps) > 8:
        return bool((steps > 0).all() or (steps < 0).all())
    return bool(
        (steps == steps[0]).all() and steps[0] > 0 and (steps[0] == 1 or len(steps) > 1)
    )


def _holds_values(cells: Array, is_usual: Array) -> bool:
    """Whether all cells are numbers or usual, or most are and one is a fraction."""
    is_value = is_usual | [bool(_NUMBER.fullmatch(cell)) for cell in cells]
    has_fraction = any(map(_FRACTION.fullmatch, cells))
    return bool(is_value.all() or (has_fraction and is_value.mean() > 0.5))


def _is_name(cell: str) -> bool:
    """Whether a cell could name a column, unlike "Exported:", "(kg)" and "{...}"."""
    return bool(cell) and cell[0] not in "([{" and cell[-1] != ":"


def _are_words(cells: Array) -> bool:
    """Whether cells above numbers hold words, as units do, and not only blanks or "NA"."""
    known = [cell for cell in cells if cell and as_text(cell) is not None]
    return bool(known) and not any(map(_NUMBER.fullmatch, known))


def column_names(names: Sequence[str], used: Collection[int]) -> dict[int, str]:
    """Return a distinct name for each position that has a name, or is ``used`` by cells."""
    columns: dict[str, int] = {}
    counts = Counter[str]()
    for j, name in enumerate(names):
        if not name.strip() and j not in used:
            continue
        name = base = " ".join(name.split()) or f"column {j + 1}"
        while name in columns:
            counts[base] += 1
            name = f"{base} ({counts[base] + 1})"
        columns[name] = j
    return {j: name for name, j in columns.items()}
