"""A table or view of a database as a source. It is only read, in one transaction."""

import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import chain, islice, takewhile
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql

from skoutlier._tables.sources.base import StreamSource
from skoutlier._tables.sources.connection import MYSQL, Undecoded, snapshot
from skoutlier._tables.sources.layout import Request
from skoutlier._tables.sources.lines import BrokenLine
from skoutlier._tables.sources.objects import typed

#: The number of values fetched at a time. Each is a Python object for a while.
_FETCH = 2**17


@contextmanager
def sql_source(
    database: Any, name: str, schema: str | None, request: Request
) -> Iterator[StreamSource]:
    """Read a table or view through a SQLAlchemy URL or engine."""
    with snapshot(database) as connection:
        yield _SqlSource(connection, name, schema, request)


class _SqlSource(StreamSource):
    def __init__(
        self, connection: sa.Connection, name: str, schema: str | None, request: Request
    ) -> None:
        table, is_view = _describe(connection, name, schema)
        columns: dict[Any, Any] = {str(c.name): c for c in table.columns}
        layout = request.resolve(columns, _ids(table))
        if is_view and request.columns is None and request.key is None:
            layout = layout._replace(may_hold_ids=True)
        super().__init__(self._chunks, layout)
        self.name, self._connection = name, connection
        values = [_stored_value(columns[name]) for name in layout.needed]
        # A driver fails on a date that Python has no object for, so that comes as text.
        self._dates = [
            j
            for j, name in enumerate(layout.needed)
            if connection.dialect.name == "postgresql"
            and isinstance(columns[name].type, sa.Date | sa.DateTime)
        ]
        for j in self._dates:
            first, after = sa.text("'0001-01-01'"), sa.text("'10000-01-01'")
            is_usual = (values[j] >= first) & (values[j] < after)
            values.append(sa.case((~is_usual, sa.cast(values[j], sa.Text))))
            values[j] = sa.case((is_usual, values[j]))
        query = sa.select(*values)
        self._query = query if is_view else _in_fixed_order(connection, table, query)

    def _chunks(self) -> Generator[pd.DataFrame, None, None]:
        names = self.layout.needed
        width = len(names) + len(self._dates)
        n_rows, first_row = max(1, _FETCH // width), 0
        query = self._query.execution_options(yield_per=n_rows)
        with self._connection.execute(query) as result:
            values = chain.from_iterable(result)
            while len(flat := np.fromiter(islice(values, n_rows * width), object)):
                cells = flat.reshape(-1, width).T
                for j, texts in zip(self._dates, cells[len(names) :], strict=True):
                    cells[j] = np.where(pd.isna(texts), cells[j], texts)
                if self.n_passes == 1:
                    for i, text in _undecoded(flat, width).items():
                        row = first_row + i
                        line = BrokenLine(row + 1, row, text, "cell encoding")
                        self.broken_lines.append(line)
                yield pd.DataFrame(
                    {
                        name: typed(column, name == self.layout.key)
                        for name, column in zip(names, cells, strict=False)
                    }
                )
                first_row += cells.shape[1]


def _describe(
    connection: sa.Connection, name: str, schema: str | None
) -> tuple[sa.Table, bool]:
    """Return a table with its columns, key and indexes, and whether it is a view."""
    inspector = sa.inspect(connection)
    if schema is None and "." in name and not inspector.has_table(name):
        schema, _, name = name.rpartition(".")
    views = inspector.get_view_names(schema)
    if not inspector.has_table(name, schema):
        raise ValueError(
            f"The database has no table {name!r}"
            f"{f' in the schema {schema!r}' if schema else ''}. Among its tables and "
            f"views are {sorted(inspector.get_table_names(schema) + views)[:20]}."
        )
    table = sa.Table(name, sa.MetaData(), schema=schema)
    if connection.dialect.name == "duckdb":
        _reflect_duckdb(connection, table)
    else:
        inspector.reflect_table(table, None, resolve_fks=False)
    if connection.dialect.name == "postgresql":
        views += inspector.get_materialized_view_names(schema)
    elif connection.dialect.name == "sqlite":
        views += inspector.get_temp_view_names()
    return table, name.lower() in map(str.lower, views)


def _reflect_duckdb(connection: sa.Connection, table: sa.Table) -> None:
    """Ask DuckDB itself: its dialect reflects by PostgreSQL's queries, which fail."""
    quoted = connection.dialect.identifier_preparer.format_table(table)
    for name, kind, _, key, *_ in connection.exec_driver_sql(
        f"DESCRIBE {quoted}"
    ).all():
        type_ = sa.Float if kind in ("FLOAT", "DOUBLE") else sa.types.NullType
        table.append_column(sa.Column(name, type_, primary_key=key == "PRI"))
    indexes = sa.text(
        "SELECT index_name FROM duckdb_indexes() WHERE table_name = :name"
    )
    for name in connection.scalars(indexes, {"name": table.name}):
        table.append_constraint(sa.Index(name))


def _ids(table: sa.Table) -> list[str]:
    """Return the columns that only name rows: a primary key, or a stored pandas index.

    ``to_sql`` puts an index first, and names the database's index ``ix_table_level``
    for each level or ``ix_table_level_level`` for all. Floats are never taken for ids.
    """

    def is_indexed(suffix: str) -> bool:
        pattern = f"ix_.+_{re.escape(suffix)}"
        return any(re.fullmatch(pattern, str(index.name)) for index in table.indexes)

    if len(table.primary_key):
        ids = list(table.primary_key) if len(table.primary_key) == 1 else []
    else:
        names = [column.name for column in table.columns]
        n_levels = len(list(takewhile(is_indexed, names)))
        for n in range(n_levels + 1, len(names) + 1):
            if is_indexed("_".join(names[:n])):
                n_levels = n
        ids = list(table.columns)[:n_levels]
    return [str(c.name) for c in ids if not isinstance(c.type, sa.Float)]


def _stored_value(column: sa.Column[Any]) -> Any:
    """Select a column so that its value arrives exactly, and a single bit as 0 or 1."""
    kind = column.type
    # Untyped, values come as the driver gives them. SQLAlchemy would round a NUMERIC of
    # SQLite, and fail on whatever a column there holds against its declared type.
    value = sa.type_coerce(column, sa.types.NullType())
    if isinstance(kind, mysql.FLOAT):  # Sent with six digits, unless it is a DOUBLE.
        return value.op("+")(sa.literal_column("0e0"))
    if isinstance(kind, mysql.BIT):
        return value.op("+")(sa.literal_column("0"))
    if isinstance(kind, postgresql.BIT) and kind.length == 1 and not kind.varying:
        return sa.cast(column, sa.Integer)
    return value


def _in_fixed_order(connection: sa.Connection, table: sa.Table, query: Any) -> Any:
    """Order by the primary key, or else as stored, whatever index holds the columns.

    Positions and samples mean something only in a fixed order.
    """
    dialect = connection.dialect.name
    if dialect == "duckdb":  # It scans in stored order, and has to sort for any other.
        return query
    if len(table.primary_key):
        return query.order_by(*table.primary_key)
    if dialect == "sqlite":
        return query.order_by(sa.literal_column("_rowid_"))
    if dialect in MYSQL:
        return query.with_hint(table, "USE INDEX ()")
    if dialect == "postgresql":
        # A scan would also start where another one of the table is, or has stopped.
        for setting in "enable_indexonlyscan", "synchronize_seqscans":
            connection.execute(sa.select(sa.func.set_config(setting, "off", True)))
    return query


def _undecoded(values: Any, width: int) -> dict[int, str]:
    """Return a cell that is not UTF-8 for each row that has one."""
    if Undecoded not in map(type, values):
        return {}
    return {i // width: str(v) for i, v in enumerate(values) if type(v) is Undecoded}
