"""What a file brings besides rows: broken lines, notes, and numbers written as text."""

import warnings
from bisect import bisect_left
from contextlib import suppress
from operator import attrgetter

import numpy as np
import pandas as pd

from skoutlier._core.frames import name_columns
from skoutlier._core.types import Array
from skoutlier._tables.schema import Schema
from skoutlier._tables.sources import BrokenLine, Source
from skoutlier._tables.table import Table


def is_broken(rows: pd.DataFrame, broken_lines: list[BrokenLine]) -> Array:
    """Return which rows, indexed by their positions, come from broken lines."""
    if not broken_lines or not len(rows):
        return np.zeros(len(rows), bool)
    first, end = (
        bisect_left(broken_lines, row, key=attrgetter("row"))
        for row in (rows.index.min(), rows.index.max() + 1)
    )
    return rows.index.isin([line.row for line in broken_lines[first:end]])


def give_notes(source: Source) -> None:
    """Tell the caller of a public function how the source was read."""
    for note in source.notes:
        warnings.warn(note, stacklevel=3)


class TextNumbers:
    """Reads a file's columns of text as numbers, spelt as in the first rows it is given."""

    def __init__(self) -> None:
        self._schemas: dict[object, Schema] = {}

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows with floats for text: infinite where that is no number."""
        rows = rows.copy(deep=False)
        for j, (name, column) in enumerate(list(rows.items())):
            if column.dtype.kind not in "OU" or not len(rows):
                continue
            frame = column.to_frame("cells")
            if name not in self._schemas:
                self._schemas[name] = _number_schema(frame, name)
            rows.isetitem(j, Table(frame, self._schemas[name]).numbers(0))
        return rows


def _number_schema(frame: pd.DataFrame, name: object) -> Schema:
    with suppress(ValueError):
        table = Table.learn(frame, {"cells": "number"})
        if np.isinf(table.numbers(0)).mean() <= 0.5:
            return table.schema
    raise ValueError(
        f"The {name_columns([name])} holds text, but numbers are needed here. Choose "
        "the columns that hold them with columns=."
    )
