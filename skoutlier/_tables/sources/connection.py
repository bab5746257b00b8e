"""Connecting to a database so that nothing is created, written or disclosed."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import sqlalchemy as sa

MYSQL = ("mysql", "mariadb")


@contextmanager
def snapshot(database: Any) -> Iterator[sa.Connection]:
    """Begin a transaction in which all passes see the same rows, whoever writes.

    An engine that is made from a URL is closed afterwards.
    """
    if not isinstance(database, str | sa.URL | sa.Engine):
        raise TypeError(
            "With table=, the source must be a SQLAlchemy URL or engine, got "
            f"{type(database).__name__}."
        )
    with ExitStack() as stack:
        if isinstance(database, sa.Engine):
            engine = database
        else:
            url = _parse(database)
            engine = sa.create_engine(url)
            stack.callback(engine.dispose)
        if (
            _require_file(engine.url)
            and engine.name == "duckdb"
            and engine is not database
        ):
            sa.event.listen(engine, "do_connect", _connect_read_only)
        connection = stack.enter_context(engine.connect())
        # Setting an isolation level also lifts autocommit, until the connection closes.
        if engine.name == "postgresql":
            connection.execution_options(
                isolation_level="REPEATABLE READ", postgresql_readonly=True
            )
        elif engine.name in MYSQL:
            connection.execution_options(isolation_level="REPEATABLE READ")
            connection.exec_driver_sql("START TRANSACTION READ ONLY")
        elif engine.name == "sqlite":  # Its driver begins no transaction for a SELECT.
            stack.enter_context(connection.begin_nested())
            driver: Any = connection.connection.driver_connection
            stack.callback(setattr, driver, "text_factory", driver.text_factory)
            driver.text_factory = _decode
        yield connection


class Undecoded(str):
    """A cell that is not UTF-8, with a replacement character for each wrong byte."""


def _decode(cell: bytes) -> str:
    """SQLite stores any bytes as text, and its driver would fail on the first."""
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return Undecoded(cell.decode(errors="replace"))


def _connect_read_only(dialect: Any, _: Any, args: Any, options: Any) -> Any:
    """Open a DuckDB file so that it does not change, and other readers do not block us."""
    import duckdb

    try:
        return dialect.connect(*args, **copy.deepcopy(options) | {"read_only": True})
    except duckdb.ConnectionException:
        # This process has it open for writing: share that.
        return None


def _parse(text: str | sa.URL) -> sa.URL:
    """Parse a URL. SQLAlchemy's own errors would quote the password."""
    with suppress(sa.exc.ArgumentError, ValueError):
        url = sa.make_url(text)
        if url is text or not url.password:
            return url
        # With a second @, the rest of the password would be taken for the host.
        if str(text).split(":", 2)[2].count("@") == 1:
            return url
    raise ValueError(
        "With table=, the source must be a database URL, such as "
        "'sqlite:///readings.db' or 'postgresql+psycopg://user@host/database'. "
        "Write an @ in a password as %40."
    )


def _require_file(url: sa.URL) -> bool:
    """Whether this is a SQLite or DuckDB file. Connecting would create a missing one."""
    path = url.database or ":memory:"
    if "uri" in url.query and path.startswith("file:"):
        path = url2pathname(urlsplit(path).path)
    is_file = url.query.get("mode") != "memory" and not path.startswith(
        (":memory:", "md:", "motherduck:")
    )
    is_file &= url.get_backend_name() in ("sqlite", "duckdb")
    if is_file:
        Path(path).expanduser().resolve(strict=True)
    return is_file
