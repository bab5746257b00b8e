"""Tables in memory, and streams of them, as sources.

A *piece* is a table as the user gives it, of any kind and size. It is cut into *chunks*:
pandas DataFrames of a bounded size that hold the needed columns.
"""

from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.chunks import chunk_length
from skoutlier._core.frames import as_table, column_labels, is_frame, to_pandas
from skoutlier._tables.sources.base import StreamSource
from skoutlier._tables.sources.layout import Layout, Request, require


def pieces_source(
    function: Callable[[], Iterable[Any]], request: Request, n_rows: int | None = None
) -> StreamSource:
    """Read the pieces that a function gives. The first tells the columns."""

    def call() -> Iterator[Any]:
        pieces = function()
        return filter(len, map(as_piece, [pieces] if is_piece(pieces) else pieces))

    begun = call()
    first = next(begun, None)
    if first is None:
        raise ValueError("The source has no rows.")
    names, ids = names_of(first)
    layout = request.resolve(names, ids)
    unfinished = [chain([first], begun)]  # The first pass continues from here.

    def read() -> Generator[pd.DataFrame, None, None]:
        for piece in unfinished.pop() if unfinished else call():
            if request.columns is None and set(names_of(piece)[0]) != set(names):
                raise ValueError(
                    f"The first chunk has the columns {names}, but a later one has "
                    f"{names_of(piece)[0]}."
                )
            yield from chunks_of(piece, layout)

    return StreamSource(read, layout, n_rows)


def is_piece(value: Any) -> bool:
    """Whether this is one table, as opposed to several."""
    return hasattr(type(value), "shape") or is_frame(value) or _is_arrow(value)


def _is_arrow(piece: Any) -> bool:
    """Whether this is an Arrow table or record batch."""
    return hasattr(type(piece), "num_rows")


def as_piece(piece: Any) -> Any:
    """Return a frame as it is, and anything else as an array of rows."""
    piece = as_table(piece)
    if is_frame(piece) or _is_arrow(piece):
        return piece
    rows = np.asarray(piece)
    if rows.ndim != (1 if rows.dtype.names else 2):
        raise ValueError(
            "A table, or each chunk of one, must be a DataFrame, an Arrow table or a "
            f"dense array of shape (n_rows, n_columns), got {type(piece).__name__}"
            + (f" of shape {rows.shape}." if rows.ndim else ".")
        )
    return rows


def names_of(piece: Any) -> tuple[list[Hashable], list[Hashable]]:
    """Return the names of a piece's columns, and those of its pandas index."""
    if _is_arrow(piece):
        ids = stored_index(piece.schema)
        return [name for name in piece.schema.names if name not in ids], [*ids]
    names = column_labels(piece)
    if names is None:
        return list(piece.dtype.names or range(piece.shape[1])), []
    levels = piece.index.names if isinstance(piece, pd.DataFrame) else []
    return names, [name for name in levels if name is not None and name not in names]


def stored_index(schema: Any) -> list[str]:
    """Return the columns of an Arrow schema that were a pandas index."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in index if name in schema.names]


def chunks_of(piece: Any, layout: Layout) -> Iterator[pd.DataFrame]:
    """Cut a piece into new DataFrames of the needed columns, which may share its memory."""
    if not len(piece):  # An empty piece often lacks the columns too.
        return
    names, ids = names_of(piece)
    require(layout.needed, names + ids)
    length = chunk_length(len(layout.columns))
    for start in range(0, len(piece), length):
        rows = slice(start, start + length)
        if _is_arrow(piece):
            yield from_arrow(piece[rows], layout)
        elif isinstance(piece, pd.DataFrame):
            levels = [name for name in layout.needed if name in ids]
            yield piece.iloc[rows].reset_index(levels).loc[:, layout.needed]
        elif isinstance(piece, np.ndarray):
            yield _from_array(piece[rows], layout)
        else:
            yield to_pandas(piece[rows][layout.needed])


def from_arrow(piece: Any, layout: Layout) -> pd.DataFrame:
    """Convert the needed columns: decimals to floats, and the key without rounding."""
    import pyarrow as pa

    piece = piece.select(layout.needed)
    plain_types = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
    for position, field in enumerate(piece.schema):
        if pa.types.is_decimal(field.type) and field.name in layout.columns:
            # A direct cast misses the nearest float.
            floats = piece[position].cast(pa.string()).cast(pa.float64())
            piece = piece.set_column(position, field.name, floats)
        elif field.type in plain_types:  # Arrow cannot take rows of its views.
            plain = piece[position].cast(plain_types[field.type])
            piece = piece.set_column(position, field.name, plain)
    frame = piece.to_pandas(
        # As objects, lists would be NumPy arrays, which do not compare as one value.
        types_mapper=lambda kind: (
            pd.ArrowDtype(kind) if pa.types.is_nested(kind) else None
        ),
        ignore_metadata=True,
        use_threads=False,
        date_as_object=False,
    )
    if layout.key is not None and piece[layout.key].null_count:
        frame[layout.key] = piece[layout.key].to_pandas(integer_object_nulls=True)
    return frame


def _from_array(piece: Any, layout: Layout) -> pd.DataFrame:
    # pandas needs the machine's own byte order, and one value in each field.
    piece = piece.astype(piece.dtype.newbyteorder("="), copy=False)
    if piece.dtype.names:
        piece = piece[layout.needed]
    elif layout.needed != list(range(piece.shape[1])):  # Selecting would copy.
        piece = piece[:, layout.needed]
    return pd.DataFrame(piece, columns=layout.needed, copy=False)
