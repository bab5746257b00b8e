"""DB(p, D) outliers of a source that is read in chunks."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from skoutlier._core.validation import check_number
from skoutlier._detectors.cells.rule import Settings
from skoutlier._tables.sources import open_source
from skoutlier._tables.sources.sampling import row_names
from skoutlier.external._bounded import BoundedPasses
from skoutlier.external._files import give_notes
from skoutlier.external._numbers import NumberSource

_SCORE = "outlier_score"


def find_db_outliers(
    source: Any,
    *,
    table: str | None = None,
    columns: Sequence[Hashable] | None = None,
    key: Hashable | None = None,
    schema: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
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
    source, table, key, schema, sheet, encoding, separator
        As in :func:`find_outliers`.
    columns : list, default=None
        The columns to measure distances in: names, or positions for an array. By
        default all but the key, a one-column primary key and a pandas index.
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
        ``radius``, ``max_count``, ``n_rows`` and ``n_passes``. A file's broken lines
        are left out, with a warning.

    Raises
    ------
    ValueError
        If a table or column is missing, a value is no finite number, most rows (and
        over 1,000) are outliers, or M is too large for ``working_memory``.
    FileNotFoundError
        If a file is missing, also a SQLite or DuckDB one.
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
    settings = Settings(radius, far_fraction, max_count, method, random_state, n_jobs)
    settings.check()
    check_number(
        working_memory, "working_memory", min_val=0, include_boundaries="neither"
    )
    with open_source(
        source,
        table=table,
        schema=schema,
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        columns=columns,
        key=key,
    ) as rows:
        layout = rows.layout
        if _SCORE in layout.columns:
            raise ValueError(
                f"The column {_SCORE!r} would clash with the result's own: leave it "
                "out with columns=, or rename it."
            )
        numbers = NumberSource(rows, n_jobs)
        found = BoundedPasses(numbers, settings, working_memory * 1e6).run()

    give_notes(rows)
    if rows.broken_lines:
        warnings.warn(
            f"{len(rows.broken_lines):,} broken line(s) were not judged. The first: "
            f"{rows.broken_lines[0].reason}",
            stacklevel=2,
        )
    frames = found.frames or [pd.DataFrame(columns=layout.needed, dtype=float)]
    records = pd.concat(frames).loc[found.ids].set_axis(rows.positions(found.ids))
    outliers = records.loc[:, layout.columns].set_axis(row_names(records, key))
    if objects := [name for name, kind in outliers.dtypes.items() if kind.kind == "O"]:
        outliers[objects] = outliers[objects].astype(float)  # Such as Decimal.
    outliers[_SCORE] = found.scores
    outliers.attrs = {
        **found.rule._asdict(),
        "n_rows": rows.n_rows,
        "n_passes": rows.n_passes,
    }
    return outliers
