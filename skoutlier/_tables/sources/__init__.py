"""Tables that are read in chunks: Parquet, databases, Dask, and streams of frames."""

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from skoutlier._core.frames import as_table
from skoutlier._tables.sources.base import Source
from skoutlier._tables.sources.layout import Request
from skoutlier._tables.sources.pieces import as_piece, is_piece, pieces_source
from skoutlier._tables.sources.sampling import sample_rows

__all__ = ["Source", "open_source", "sample_rows"]


@contextmanager
def open_source(
    source: Any,
    *,
    table: str | None = None,
    schema: str | None = None,
    columns: Sequence[Hashable] | None = None,
    key: Hashable | None = None,
    one_pass: bool = False,
) -> Iterator[Source]:
    """Open what a user passes. Each kind's library loads only when it is needed.

    An iterator is accepted only where the caller promises ``one_pass``.
    """
    if isinstance(columns, str):
        raise TypeError(f"columns must be a list, such as [{columns!r}].")
    if schema is not None and table is None:
        raise ValueError("schema= belongs to a database's table: give table= as well.")
    request, is_text = Request(columns, key), isinstance(source, str)
    if table is not None:
        from skoutlier._tables.sources.sql import sql_source

        with sql_source(source, table, schema, request) as opened:
            yield opened
    elif type(source).__module__.startswith("sqlalchemy") or (
        is_text and "://" in source
    ):
        raise ValueError(
            "A database needs table=, the name of the table to read. Parquet is read "
            "from local paths; for remote files pass dask.dataframe.read_parquet(url)."
        )
    elif is_text or isinstance(source, os.PathLike):
        from skoutlier._tables.sources.parquet import parquet_source

        yield parquet_source(os.fspath(source), request)
    elif hasattr(type(source), "to_delayed"):
        from skoutlier._tables.sources.dask import DaskSource

        yield DaskSource(source, request)
    elif callable(source):
        yield pieces_source(source, request)
    elif is_piece(piece := as_table(source)):
        piece = as_piece(piece)
        yield pieces_source(lambda: piece, request, len(piece))
    elif isinstance(source, Iterable) and (
        one_pass or not isinstance(source, Iterator)
    ):
        yield pieces_source(lambda: source, request)
    else:
        raise TypeError(
            "The source must be a Parquet path, a database with table=, a Dask "
            "collection, a table, a list of chunks or a function that yields chunks, "
            f"got {type(source).__name__}. It is read more than once, so in place of a "
            "generator pass the function that makes it."
        )
