"""Tables that are read in chunks, with one reader for each format.

A reader finds the rows and their cells. What a cell means is for the Table to say.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from skoutlier._core.frames import as_table
from skoutlier._tables.sources.base import Source
from skoutlier._tables.sources.layout import Request
from skoutlier._tables.sources.lines import BrokenLine, PassedOver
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
    """
    for name, value in {"columns": columns, "ignore": ignore}.items():
        if isinstance(value, str):
            raise TypeError(f"{name} must be a list, such as [{value!r}].")
    if schema is not None and table is None:
        raise ValueError("schema= belongs to a database's table: give table= as well.")
    request, is_text = Request(columns, key, ignore, keep), isinstance(source, str)
    opened: Source
    with ExitStack() as stack:
        if table is not None:
            from skoutlier._tables.sources.sql import sql_source

            opened = stack.enter_context(sql_source(source, table, schema, request))
            opened.name = table
        elif type(source).__module__.startswith("sqlalchemy") or (
            is_text and "://" in source
        ):
            raise ValueError(
                "A database needs table= (--table), the name of the table to read. "
                "Files are read from local paths; for remote ones pass "
                "dask.dataframe.read_parquet(url)."
            )
        elif is_text or isinstance(source, os.PathLike):
            path = _lasting_path(os.fspath(source), stack)
            name = "standard input" if source == "-" else Path(source).name
            if path.is_dir() or path.suffix.lower() in (".parquet", ".pq"):
                from skoutlier._tables.sources.parquet import parquet_source

                opened = parquet_source(str(path), request)
            else:
                from skoutlier._tables.sources.files import read_chunks

                read = partial(read_chunks, path, name, sheet, encoding, key)
                opened = pieces_source(read, request)
            opened.name = name
        else:
            opened = _open_object(source, request, one_pass)
        yield opened


def _lasting_path(location: str, stack: ExitStack) -> Path:
    """Return a path that can be read again and again. A pipe is copied to a file."""
    path = Path(location).expanduser()
    if location != "-" and not path.is_fifo():
        return path
    pipe = sys.stdin.buffer if location == "-" else stack.enter_context(path.open("rb"))
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "input")
    with path.open("wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return path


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
