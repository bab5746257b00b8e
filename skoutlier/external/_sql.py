"""A table or view of a database as a source. It is only read, in one transaction."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pandas as pd
import sqlalchemy as sa

from skoutlier.external._layout import Layout, Request
from skoutlier.external._stream import StreamSource

#: The number of values fetched at a time. Each is a Python object for a while.
_FETCH = 2**17


@contextmanager
def sql_source(
    database: Any, table: str, schema: str | None, request: Request, n_jobs: int | None
) -> Iterator[StreamSource]:
    """Read through an engine; one that is made from a URL is closed afterwards."""
    if not isinstance(database, str | sa.URL | sa.Engine):
        raise TypeError(
            "With table=, the source must be a SQLAlchemy URL or engine, got "
            f"{type(database).__name__}."
        )
    engine = database if isinstance(database, sa.Engine) else _connect(database)
    try:
        _require_sqlite_file(engine.url)
        with _snapshot(engine) as connection:
            reflected = _reflect(connection, table, schema)
            yield _table_source(connection, reflected, request, n_jobs)
    finally:
        if engine is not database:
            engine.dispose()


def _connect(text: str | sa.URL) -> sa.Engine:
    url = None
    with suppress(sa.exc.ArgumentError, ValueError):  # These quote a password.
        url = sa.make_url(text)
    if url is None or "@" in (url.host or ""):  # So would a failure to find this host.
        raise ValueError(
            "With table=, the source must be a database URL, such as "
            "'sqlite:///readings.db' or 'postgresql+psycopg://user@host/database'. "
            "Write an @ in a password as %40."
        )
    return sa.create_engine(url)


def _require_sqlite_file(url: sa.URL) -> None:
    """Connecting to a missing SQLite file would create it."""
    if url.get_backend_name() != "sqlite" or url.query.get("mode") == "memory":
        return
    path = url.database or ":memory:"
    if "uri" in url.query and path.startswith("file:"):
        path = url2pathname(urlsplit(path).path)
    if path != ":memory:":
        Path(path).resolve(strict=True)


@contextmanager
def _snapshot(engine: sa.Engine) -> Iterator[sa.Connection]:
    """Begin a transaction in which all passes see the same rows, whoever writes."""
    with engine.connect() as connection:
        if engine.name == "postgresql":
            # This also lifts autocommit, as a cursor needs.
            connection.execution_options(
                isolation_level="REPEATABLE READ", postgresql_readonly=True
            )
        # Python's driver for SQLite begins no transaction to read. A savepoint does.
        with connection.begin_nested() if engine.name == "sqlite" else nullcontext():
            yield connection


def _reflect(connection: sa.Connection, name: str, schema: str | None) -> sa.Table:
    try:
        return sa.Table(
            name,
            sa.MetaData(),
            schema=schema,
            autoload_with=connection,
            resolve_fks=False,
        )
    except sa.exc.NoSuchTableError:
        inspector = sa.inspect(connection)
        names = inspector.get_table_names(schema) + inspector.get_view_names(schema)
        raise ValueError(
            f"The database has no table {name!r}"
            f"{f' in the schema {schema!r}' if schema else ''}. Among its tables and "
            f"views are {sorted(names)[:20]}."
        ) from None


def _ids(table: sa.Table) -> list[str]:
    """Return the columns that only name rows: a primary key, and pandas' own index."""
    ids = {c for index in table.indexes for c in index.columns if c.name == "index"}
    if len(table.primary_key) == 1:
        ids |= {c for c in table.primary_key if not isinstance(c.type, sa.Float)}
    return [str(column.name) for column in table.columns if column in ids]


def _in_fixed_order(connection: sa.Connection, table: sa.Table, query: Any) -> Any:
    """Order by the primary key, or else as stored, whatever index holds the columns."""
    if len(table.primary_key):
        return query.order_by(*table.primary_key)
    if connection.dialect.name == "postgresql":
        # A scan would also start where another one of the table is, or has stopped.
        for setting in "enable_indexonlyscan", "synchronize_seqscans":
            connection.execute(sa.select(sa.func.set_config(setting, "off", True)))
    elif connection.dialect.name == "sqlite":
        views = sa.inspect(connection).get_view_names(table.schema)
        views += sa.inspect(connection).get_temp_view_names()
        if table.name.lower() not in map(str.lower, views):
            return query.order_by(sa.literal_column("_rowid_"))
    return query


def _table_source(
    connection: sa.Connection, table: sa.Table, request: Request, n_jobs: int | None
) -> StreamSource:
    columns: dict[Any, Any] = {str(column.name): column for column in table.columns}
    layout = request.resolve(columns, _ids(table))
    # Untyped, values come as the driver gives them. SQLAlchemy would round a NUMERIC of
    # SQLite, and fail on whatever a column there holds against its declared type.
    query = sa.select(
        *(sa.type_coerce(columns[name], sa.types.NullType()) for name in layout.needed)
    )
    if layout.key is None:  # Row positions mean something only in a fixed order.
        query = _in_fixed_order(connection, table, query)
    return StreamSource(
        lambda: _frames(connection, query, layout), layout, None, n_jobs
    )


def _frames(
    connection: sa.Connection, query: Any, layout: Layout
) -> Generator[pd.DataFrame, None, None]:
    n_columns = len(layout.needed)
    n_rows = max(1, _FETCH // n_columns)
    with connection.execute(query.execution_options(yield_per=n_rows)) as result:
        # Flat values, unlike a list of rows, give the garbage collector no work.
        values = chain.from_iterable(result)
        while len(flat := np.fromiter(islice(values, n_rows * n_columns), object)):
            frame = pd.DataFrame(
                flat.reshape(-1, n_columns), columns=layout.needed, dtype=object
            )
            numbers = frame[layout.columns].infer_objects()
            if layout.needed != layout.columns:  # The key stays as it came, unrounded.
                numbers[layout.key] = frame[layout.key]
            yield numbers
