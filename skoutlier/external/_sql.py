"""A table or view of a database as a source. Only SELECT is ever sent."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from skoutlier.external._layout import Request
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
        yield _table_source(engine, _reflect(engine, table, schema), request, n_jobs)
    finally:
        if engine is not database:
            engine.dispose()


def _connect(url: str | sa.URL) -> sa.Engine:
    try:
        url = sa.make_url(url)
    except sa.exc.ArgumentError:  # The text may hold a password, so it is not shown.
        raise ValueError(
            "With table=, the source must be a database URL, such as "
            "'sqlite:///readings.db' or 'postgresql+psycopg://user@host/database'."
        ) from None
    return sa.create_engine(url)


def _require_sqlite_file(url: sa.URL) -> None:
    """Connecting to a missing SQLite file would create it."""
    is_file = url.database not in (None, "", ":memory:") and "uri" not in url.query
    if url.get_backend_name() == "sqlite" and is_file:
        Path(str(url.database)).resolve(strict=True)


def _reflect(engine: sa.Engine, name: str, schema: str | None) -> sa.Table:
    try:
        return sa.Table(
            name, sa.MetaData(), schema=schema, autoload_with=engine, resolve_fks=False
        )
    except sa.exc.NoSuchTableError:
        inspector = sa.inspect(engine)
        names = inspector.get_table_names(schema) + inspector.get_view_names(schema)
        raise ValueError(
            f"The database has no table {name!r}"
            f"{f' in the schema {schema!r}' if schema else ''}. Among its tables and "
            f"views are {sorted(names)[:20]}."
        ) from None


def _table_source(
    engine: sa.Engine, table: sa.Table, request: Request, n_jobs: int | None
) -> StreamSource:
    columns: dict[Any, Any] = {str(column.name): column for column in table.columns}
    primary = list(table.primary_key)
    is_counter = len(primary) == 1 and isinstance(primary[0].type, sa.Integer)
    layout = request.resolve(columns, [str(primary[0].name)] if is_counter else [])

    # Untyped, the numbers come as the driver gives them: SQLAlchemy would round a
    # NUMERIC of SQLite, and fail on text in it without naming the row.
    def selected(name: Any) -> Any:
        if name not in layout.columns:
            return columns[name]
        return sa.type_coerce(columns[name], sa.types.NullType())

    query = sa.select(*map(selected, layout.needed))
    if layout.key is None:  # Row positions mean something only in a fixed order.
        query = query.order_by(*primary)

    def read() -> Generator[pd.DataFrame, None, None]:
        n_columns = len(layout.needed)
        n_rows = max(1, _FETCH // n_columns)
        with (
            engine.connect() as connection,
            connection.execution_options(yield_per=n_rows).execute(query) as result,
        ):
            # Flat values, unlike a list of rows, give the garbage collector no work.
            values = chain.from_iterable(result)
            while len(flat := np.fromiter(islice(values, n_rows * n_columns), object)):
                frame = pd.DataFrame(flat.reshape(-1, n_columns), columns=layout.needed)
                yield frame.infer_objects()

    return StreamSource(read, layout, None, n_jobs)
