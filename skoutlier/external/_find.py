"""DB(p, D) outliers of a source that is read piece by piece."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.validation import check_number
from skoutlier._detectors.cells.passes import Outliers, Passes
from skoutlier._detectors.cells.settings import Settings
from skoutlier._tables.frames import is_frame
from skoutlier.external._layout import SCORE, Layout, Request
from skoutlier.external._pieces import join_records
from skoutlier.external._stream import ExternalSource, function_source, table_source


def find_db_outliers(
    source: Any,
    *,
    table: str | None = None,
    columns: Sequence[Hashable] | None = None,
    key: Hashable | None = None,
    schema: str | None = None,
    radius: float | str = "auto",
    far_fraction: float | None = None,
    max_count: int = 10,
    method: str = "exact",
    random_state: Any = None,
    n_jobs: int | None = None,
    working_memory: float = 300,
) -> pd.DataFrame:
    """Find the rows with almost no neighbours, in data that does not fit in memory.

    The outliers and scores are those of :class:`~skoutlier.CellDBOutlier`. The source
    is only read: twice with a given radius, and four times with "auto".
    :doc:`/beyond_memory` lists the cases that take more. On a terminal, each pass
    shows its progress.

    Parameters
    ----------
    source : path, URL, engine, Dask collection, memory map or function
        A Parquet file or folder; a SQLAlchemy URL or engine, with ``table``; a Dask
        DataFrame or array; a memory map, array or DataFrame; or a function without
        arguments that yields the rows afresh at each call, in DataFrames, Arrow tables
        or 2-D arrays.
    table : str, default=None
        The name of a database's table or view.
    columns : list, default=None
        The columns to measure distances in: names, or positions for an array. By
        default all but the key, a one-column primary key and a pandas index.
    key : str or int, default=None
        The column that names a row, of any type.
    schema : str, default=None
        The database schema that holds ``table``.
    radius, far_fraction, max_count, method, random_state
        As in :class:`~skoutlier.CellDBOutlier`.
    n_jobs : int, default=None
        The number of threads. ``None`` uses all cores that the process may use, or on
        Dask one thread for each task.
    working_memory : float, default=300
        About how many megabytes a pass may fill with rows (on Dask, each task). It
        affects the time, never the result.

    Returns
    -------
    outliers : DataFrame
        The outliers, worst first, with their columns and ``outlier_score``. The index
        is the key, or else the row's position in the source. ``outliers.attrs`` holds
        ``radius``, ``max_count``, ``n_rows`` and ``n_passes``.

    Raises
    ------
    ValueError
        If a table or column is missing, a value is no finite number, most rows (and
        over 1,000) are outliers, or M is too large for ``working_memory``.
    FileNotFoundError
        If a Parquet or SQLite file is missing.
    RuntimeError
        If the source changes between passes.

    Examples
    --------
    >>> import numpy as np
    >>> from skoutlier.external import find_db_outliers
    >>> def chunks():
    ...     for seed in range(10):
    ...         yield np.random.default_rng(seed).uniform(size=(1000, 2))
    ...     yield np.array([[0.5, 3.0]])
    >>> find_db_outliers(chunks, radius=0.1).round(1)
             0    1  outlier_score
    10000  0.5  3.0            2.0
    """
    is_dask = hasattr(source, "to_delayed")
    n_jobs = 1 if is_dask and n_jobs is None else n_jobs
    settings = Settings(radius, far_fraction, max_count, method, random_state, n_jobs)
    settings.check()
    check_number(
        working_memory, "working_memory", min_val=0, include_boundaries="neither"
    )
    if isinstance(columns, str):
        raise TypeError(f"columns must be a list, such as [{columns!r}].")
    if schema is not None and table is None:
        raise ValueError("schema= belongs to a database's table: give table= as well.")

    with _opened(source, table, schema, Request(columns, key), n_jobs) as rows:
        found = Passes(rows, settings, working_memory * 1e6, frugal=True).run()
    outliers = _as_frame(found, rows.layout)
    outliers.attrs = {
        **found.rule._asdict(),
        "n_rows": rows.n_rows,
        "n_passes": rows.n_passes,
    }
    return outliers


@contextmanager
def _opened(
    source: Any,
    table: str | None,
    schema: str | None,
    request: Request,
    n_jobs: int | None,
) -> Iterator[ExternalSource]:
    """Tell the kind of source. Each kind's library loads only when it is needed."""
    is_text = isinstance(source, str)
    if table is not None:
        from skoutlier.external._sql import sql_source

        with sql_source(source, table, schema, request, n_jobs) as opened:
            yield opened
    elif type(source).__module__.startswith("sqlalchemy") or (
        is_text and "://" in source
    ):
        raise ValueError(
            "A database needs table=, the name of the table to read. Parquet is read "
            "from local paths; for remote files pass dask.dataframe.read_parquet(url)."
        )
    elif is_text or isinstance(source, os.PathLike):
        from skoutlier.external._parquet import parquet_source

        yield parquet_source(os.fspath(source), request, n_jobs)
    elif hasattr(source, "to_delayed"):
        from skoutlier.external._dask import DaskSource

        yield DaskSource(source, request, n_jobs)
    elif callable(source):
        yield function_source(source, request, n_jobs)
    elif (
        isinstance(source, np.ndarray)
        or is_frame(source)
        or hasattr(source, "num_rows")
    ):
        yield table_source(source, request, n_jobs)
    else:
        raise TypeError(
            "The source must be a Parquet path, a database with table=, a Dask "
            "collection, a memory map or a function that yields chunks, got "
            f"{type(source).__name__}. It is read more than once, so in place of a "
            "generator pass the function that makes it."
        )


def _as_frame(found: Outliers, layout: Layout) -> pd.DataFrame:
    frame = join_records(found.records, found.places, layout)
    if layout.key is None:
        frame.index = pd.Index(found.positions)
    return frame.assign(**{SCORE: found.scores})
