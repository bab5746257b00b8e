"""Tables that are read in chunks, with one reader for each format.

A reader finds the rows and their cells. What a cell means is for the Table to say.
"""

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from skoutlier._core.frames import as_table
from skoutlier._tables.sources.base import Source
from skoutlier._tables.sources.layout import Request
from skoutlier._tables.sources.lines import BrokenLine, PassedOver
from skoutlier._tables.sources.paths import path_source
from skoutlier._tables.sources.pieces import as_piece, is_piece, pieces_source
from skoutlier._tables.sources.sampling import sample_rows

__all__ = ["BrokenLine", "PassedOver", "Source", "open_source", "sample_rows"]


@contextmanager
def open_source(
    source: Any,
    *,
    table: str | None = None,
    schema: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    columns: Sequence[Hashable] | None = None,
    ignore: Sequence[Hashable] = (),
    key: Hashable | None = None,
    keep: Sequence[Hashable] = (),
    one_pass: bool = False,
) -> Iterator[Source]:
    """Open what a user passes. Each kind's library loads only when it is needed.

    Without ``columns``, all are judged but the key, a primary key and a stored index,
    unless ``keep`` names them. A source need not have the columns in ``ignore`` and
    ``keep``. An iterator is accepted only where the caller promises ``one_pass``.
    A source that is open already stays as it is.
    """
    for name, value in {"columns": columns, "ignore": ignore}.items():
        if isinstance(value, str):
            raise TypeError(f"{name} must be a list, such as [{value!r}].")
    if schema is not None and table is None:
        raise ValueError("schema= belongs to a database's table: give table= as well.")
    request, is_text = Request(columns, key, ignore, keep), isinstance(source, str)
    opened: Source
    with ExitStack() as stack:
        if isinstance(source, Source):
            opened = source
        elif table is not None:
            from skoutlier._tables.sources.sql import sql_source

            opened = stack.enter_context(sql_source(source, table, schema, request))
        elif type(source).__module__.startswith("sqlalchemy") or (
            is_text and "://" in source
        ):
            raise ValueError(
                "A database needs table=, the name of the table to read. "
                "Files are read from local paths; for remote ones pass "
                "dask.dataframe.read_parquet(url)."
            )
        elif is_text or isinstance(source, os.PathLike):
            opened = path_source(
                os.fspath(source), request, stack, sheet, encoding, separator
            )
        else:
            opened = _open_object(source, request, one_pass)
        yield opened


def _open_object(source: Any, request: Request, one_pass: bool) -> Source:
    if hasattr(type(source), "to_delayed"):
        from skoutlier._tables.sources.dask import DaskSource

        return DaskSource(source, request)
    if callable(source):
        return pieces_source(source, request)
    if is_piece(piece := as_table(source)):
        piece = as_piece(piece)
        return pieces_source(lambda: piece, request, len(piece))
    if isinstance(source, Iterable) and (one_pass or not isinstance(source, Iterator)):
        return pieces_source(lambda: source, request)
    raise TypeError(
        "The source must be a file's path, a database with table=, a Dask collection, "
        "a table, a list of chunks or a function that yields chunks, got "
        f"{type(source).__name__}. It is read more than once, so in place of a "
        "generator pass the function that makes it."
    )
