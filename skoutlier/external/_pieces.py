"""Turning the pieces of a user's table into chunks of checked rows."""

from collections.abc import Hashable, Iterator
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._detectors.cells.source import Chunk, chunk_length
from skoutlier._tables.frames import name_columns
from skoutlier.external._layout import Layout, require

_NUMBERS = (Real, Decimal, np.bool_)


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
    """Return the names of a piece's columns, and those of its pandas index."""
    if _is_arrow(piece):
        ids = stored_index(piece.schema)
        return [name for name in piece.schema.names if name not in ids], [*ids]
    if isinstance(piece, pd.DataFrame):
        levels = [name for name in piece.index.names if name is not None]
        return list(piece), [name for name in levels if name not in piece]
    return list(piece.dtype.names or range(piece.shape[1])), []


def stored_index(schema: Any) -> list[str]:
    """Return the columns of an Arrow schema that were a pandas index."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in index if name in schema.names]


def chunks_of(piece: Any, layout: Layout, first_row: int = 0) -> Iterator[Chunk]:
    """Cut a piece of any size into chunks, refusing whatever is no finite number."""
    if not len(piece):  # An empty piece often lacks the columns too.
        return
    names, ids = names_of(piece)
    require(layout.needed, names + ids)
    length = chunk_length(len(layout.columns))
    for start in range(0, len(piece), length):
        yield _chunk(
            _slice(piece, slice(start, start + length)), layout, first_row + start
        )


def join_records(records: list[Any], places: Array, layout: Layout) -> pd.DataFrame:
    """Return the rows at some places among those that ``Chunk.records`` gave."""
    if not records:
        return _records(pd.DataFrame(columns=layout.needed, dtype=float), layout)
    frame = pd.concat(records).take(places)
    if any(part.index.dtype == object for part in records):
        # pandas would turn integers beside a null into floats, and round large ones.
        keys = np.concatenate([part.index.to_numpy(object) for part in records])
        index = pd.Index(keys[places], dtype=object, name=layout.key)
        frame.index = index if pd.isna(keys[places]).any() else index.infer_objects()
    return frame


def _is_arrow(piece: Any) -> bool:
    return hasattr(piece, "num_rows")


def _slice(piece: Any, rows: slice | Array) -> Any:
    if not _is_arrow(piece) or isinstance(rows, slice):
        return getattr(piece, "iloc", piece)[rows]
    import pyarrow as pa

    # pyarrow cannot take rows from these views.
    whole = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    fields = [
        field.with_type(whole.get(field.type, field.type)) for field in piece.schema
    ]
    return piece.cast(pa.schema(fields)).take(rows)


def _as_frame(piece: Any, layout: Layout) -> pd.DataFrame:
    """Return the measured columns, indexed by the key if there is one."""
    if _is_arrow(piece):  # As floats, large keys beside a null would be rounded.
        frame = piece.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    elif isinstance(piece, pd.DataFrame):
        levels = [name for name in layout.needed if name not in piece]
        frame = piece.reset_index(levels) if levels else piece
    else:  # pandas needs the machine's own byte order, and one value in each field.
        piece = piece.astype(piece.dtype.newbyteorder("="), copy=False)
        frame = pd.DataFrame(piece[layout.needed] if piece.dtype.names else piece)
    if layout.key is None:
        return frame[layout.columns].reset_index(drop=True)
    keys = frame[layout.key]
    return frame[layout.columns].set_axis(pd.Index(keys, keys.dtype, name=layout.key))


def _chunk(piece: Any, layout: Layout, first_row: int) -> Chunk:
    if _is_arrow(piece):
        piece = piece.select(layout.needed)
    rows = _plain_numbers(piece, layout.columns)
    if rows is None or not np.isfinite(rows).all():
        rows = _checked_numbers(_as_frame(piece, layout), layout, first_row)
    return Chunk(rows, lambda seen: _records(_slice(piece, seen), layout))


def _plain_numbers(piece: Any, columns: list[Any]) -> Array | None:
    """Convert at once where all columns are of plain number types."""
    if _is_arrow(piece):
        return _arrow_numbers(piece.select(columns))
    if isinstance(piece, pd.DataFrame) or piece.dtype.kind not in "biuf":
        return None
    if columns != list(range(piece.shape[1])):
        piece = piece[:, columns]
    return np.ascontiguousarray(piece, np.float64)


def _arrow_numbers(piece: Any) -> Array | None:
    import pyarrow as pa

    by_column = []
    for column in piece.columns:
        if pa.types.is_decimal(column.type):  # A direct cast misses the nearest float.
            column = column.cast(pa.string()).cast(pa.float64())
        elif pa.types.is_boolean(column.type):
            column = column.cast(pa.int8())
        if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
            return None
        by_column.append(column.to_numpy(zero_copy_only=False))
    return np.stack(by_column, axis=1, dtype=np.float64)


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

    rows = np.empty(frame.shape)
    is_plain = np.array(
        [isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in frame.dtypes]
    )
    rows[:, is_plain] = frame.iloc[:, is_plain].to_numpy(np.float64)
    for position in np.flatnonzero(~is_plain).tolist():
        name = layout.columns[position]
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


def _records(piece: Any, layout: Layout) -> pd.DataFrame:
    frame = _as_frame(piece, layout)
    boxed = [name for name, kind in frame.dtypes.items() if kind.kind == "O"]
    return frame.astype(dict.fromkeys(boxed, float)) if boxed else frame
