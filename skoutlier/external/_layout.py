"""Turning the pieces of a user's table into chunks of checked rows."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skoutlier._cells._source import Chunk, chunk_length
from skoutlier._types import Array
from skoutlier._validation import name_columns

SCORE = "outlier_score"
_NUMBERS = (Real, Decimal, np.bool_)


class Layout(NamedTuple):
    """The columns that span the space, and the one that names a row."""

    columns: list[Hashable]
    key: Hashable | None

    @property
    def needed(self) -> list[Hashable]:
        """Every column to read, once."""
        if self.key is None or self.key in self.columns:
            return self.columns
        return [*self.columns, self.key]


class Request(NamedTuple):
    """The user's ``columns`` and ``key``."""

    columns: Sequence[Hashable] | None
    key: Hashable | None

    def resolve(
        self, names: Iterable[Hashable], ids: Iterable[Hashable] = ()
    ) -> Layout:
        """Match a source's columns. ``ids`` name rows, so they are no default."""
        ids = list(ids)
        names = [name for name in names if name not in ids]
        if self.columns is None:
            layout = Layout([name for name in names if name != self.key], self.key)
        else:
            layout = Layout(list(self.columns), self.key)
        _require(layout.needed, names + ids)
        if not layout.columns:
            raise ValueError("There is no column to measure distances in.")
        if len(set(layout.columns)) < len(layout.columns):
            raise ValueError(f"A column is named twice in {layout.columns}.")
        if SCORE in layout.columns:
            raise ValueError(
                f"The column {SCORE!r} would clash with the result's own: leave it "
                "out with columns=, or rename it."
            )
        return layout


def _require(needed: list[Hashable], names: list[Hashable]) -> None:
    if missing := [name for name in needed if name not in names]:
        raise ValueError(
            f"The source has no {name_columns(missing)}. It has {name_columns(names)}."
        )
    if repeated := [name for name in needed if names.count(name) > 1]:
        raise ValueError(f"The source has more than one {name_columns(repeated)}.")


def as_piece(piece: Any) -> Any:
    """Return a piece of a table as an array, a pandas DataFrame or Arrow data."""
    if isinstance(piece, pd.DataFrame) or _is_arrow(piece):
        return piece
    if hasattr(piece, "to_arrow"):
        return piece.to_arrow()
    if isinstance(piece, np.ma.MaskedArray):
        piece = np.ma.filled(piece.astype(float), np.nan)
    piece = np.asarray(piece)
    if piece.ndim != (1 if piece.dtype.names else 2):
        raise ValueError(
            "Rows must come as a DataFrame, an Arrow table, or an array of shape "
            f"(n_rows, n_columns), but an array has the shape {piece.shape}."
        )
    return piece


def names_of(piece: Any) -> tuple[list[Hashable], list[Hashable]]:
    """Return the names of a piece's columns, and that of its index if it has one."""
    if _is_arrow(piece):
        return piece.schema.names, []
    if isinstance(piece, pd.DataFrame):
        name = piece.index.name
        return list(piece), [] if name is None or name in piece else [name]
    return list(piece.dtype.names or range(piece.shape[1])), []


def chunks_of(piece: Any, layout: Layout, first_row: int = 0) -> Iterator[Chunk]:
    """Cut a piece of any size into chunks, refusing whatever is no finite number."""
    names, ids = names_of(piece)
    _require(layout.needed, names + ids)
    length = chunk_length(len(layout.columns))
    for start in range(0, len(piece), length):
        yield _chunk(
            _slice(piece, slice(start, start + length)), layout, first_row + start
        )


def empty_records(layout: Layout) -> pd.DataFrame:
    """Return what ``Chunk.records`` would give for no rows."""
    return _records(pd.DataFrame(columns=layout.needed, dtype=float), layout)


def _is_arrow(piece: Any) -> bool:
    return hasattr(piece, "num_rows")


def _slice(piece: Any, rows: slice | Array) -> Any:
    if _is_arrow(piece) and not isinstance(rows, slice):
        return piece.take(rows)
    return getattr(piece, "iloc", piece)[rows]


def _as_frame(piece: Any) -> pd.DataFrame:
    if _is_arrow(piece):
        return piece.to_pandas(ignore_metadata=True)
    return pd.DataFrame(piece)


def _chunk(piece: Any, layout: Layout, first_row: int) -> Chunk:
    rows = _plain_numbers(piece, layout.columns)
    if rows is None or not np.isfinite(rows).all():
        rows = _checked_numbers(_keyed(_as_frame(piece), layout), layout, first_row)
    return Chunk(rows, lambda seen: _records(_as_frame(_slice(piece, seen)), layout))


def _plain_numbers(piece: Any, columns: list[Any]) -> Array | None:
    """Convert at once where all columns are of plain number types."""
    if _is_arrow(piece):
        import pyarrow as pa

        piece = piece.select(columns)
        plain = (pa.types.is_floating, pa.types.is_integer)
        if not all(any(test(kind) for test in plain) for kind in piece.schema.types):
            return None
        by_column = [column.to_numpy(zero_copy_only=False) for column in piece.columns]
        return np.stack(by_column, axis=1, dtype=np.float64)
    if isinstance(piece, pd.DataFrame) or piece.dtype.kind not in "biuf":
        return None
    if columns != list(range(piece.shape[1])):
        piece = piece[:, columns]
    return np.ascontiguousarray(piece, np.float64)


def _keyed(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    if layout.key is None or layout.key not in frame:
        return frame
    return frame.set_axis(pd.Index(frame[layout.key], name=layout.key))


def _checked_numbers(frame: pd.DataFrame, layout: Layout, first_row: int) -> Array:
    def refuse(column: Hashable, bad: Array, what: str, advice: str) -> ValueError:
        row = int(np.argmax(bad))
        where = f"row {first_row + row}"
        if layout.key is not None:
            where = f"the row whose {layout.key!r} is {frame.index.tolist()[row]!r}"
        what = what.format(frame[column].tolist()[row])
        return ValueError(
            f"The {name_columns([column])} holds {what} in {where}. {advice}"
        )

    rows = np.empty((len(frame), len(layout.columns)))
    for position, name in enumerate(layout.columns):
        column = frame[name]
        if (bad := _non_numbers(column)).any():
            advice = "Distances need numbers: choose the columns that hold them with"
            raise refuse(
                name, bad, "{!r:.60}, which is no number,", f"{advice} columns=."
            )
        rows[:, position] = column.to_numpy(np.float64, na_value=np.nan)
    if not np.isfinite(rows).all():
        position = int(np.argmin(np.isfinite(rows).all(axis=0)))
        name, values = layout.columns[position], rows[:, position]
        advice = "Fill or filter out such rows first, or leave the column out."
        if np.isnan(values).any():
            raise refuse(
                name, np.isnan(values), "a missing value (NULL or NaN)", advice
            )
        raise refuse(name, np.isinf(values), "infinity", advice)
    return rows


def _non_numbers(column: pd.Series) -> Array:
    if column.dtype.kind in "biuf":
        return np.zeros(1, bool)
    values = column.tolist()
    if all(issubclass(kind, _NUMBERS) for kind in set(map(type, values))):
        return np.zeros(1, bool)
    is_number = np.array([isinstance(value, _NUMBERS) for value in values])
    return ~is_number & column.notna().to_numpy()


def _records(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    frame = _keyed(frame, layout)[layout.columns]
    boxed = [name for name, kind in frame.dtypes.items() if kind.kind == "O"]
    return frame.astype(dict.fromkeys(boxed, float)) if boxed else frame
