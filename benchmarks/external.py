"""find_db_outliers on Parquet, SQLite and Dask, beside the same rows in memory.

``parquet`` needs 3.3 GB of temporary disk space, and 8 GB of memory for the comparison.
The files are read from the operating system's cache.
"""

import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._harness import gaussian, in_new_process, main, report, timed
from skoutlier import CellDBOutlier
from skoutlier.external import find_db_outliers

RADIUS = 0.5


def _write_parquet(X, path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([(name, pa.float64()) for name in "abcd"])
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, len(X), 2**20):  # The default size of a row group.
            writer.write_table(
                pa.table(list(X[start : start + 2**20].T), schema=schema)
            )


def _find(source, options):
    find_db_outliers(gaussian(300_000, 4), radius=RADIUS)  # Loads the compiled code.
    return timed(partial(find_db_outliers, source, **options), budget=5)


def _beside_memory(name, X, source, radius, **options):
    peak, (seconds, found) = in_new_process(
        _find, source, {"radius": radius, **options}
    )
    # Gigabytes of fresh memory are slow to get, so a tenth of the rows is timed too.
    tenth = X[::10].copy()
    in_tenth, _ = timed(lambda: CellDBOutlier(radius).fit(tenth), budget=4)
    in_memory, worst = timed(lambda: CellDBOutlier(radius).fit(X).outlier_indices_)
    assert np.array_equal(np.sort(found.index), np.sort(worst))
    return {
        "source": f"{name}, {len(X):,} × {X.shape[1]}",
        "radius": radius,
        "outliers": len(found),
        "passes": found.attrs["n_passes"],
        "peak memory (GB)": peak,
        "time (s)": seconds,
        "per row (ns)": seconds / len(X) * 1e9,
        "in memory, per row (ns)": in_memory / len(X) * 1e9,
        "a tenth in memory, per row (ns)": in_tenth / len(tenth) * 1e9,
    }


def _parquet_rows(radius, orders):
    X = gaussian(100_000_000, 4)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        for order in orders:
            if order == "sorted":
                X[:, 0] = np.sort(X[:, 0])  # The columns are independent.
            _write_parquet(X, path)
            yield _beside_memory(f"Parquet, {order}", X, path, radius)


def parquet():
    """A hundred million rows, shuffled and sorted by a column."""
    report("external_parquet", list(_parquet_rows(RADIUS, ["shuffled", "sorted"])))


def parquet_auto():
    """The same with the default radius, which flags a million rows."""
    report("external_parquet_auto", list(_parquet_rows("auto", ["shuffled"])))


def database():
    """SQLite, where the time goes into fetching rows as Python objects."""
    X = gaussian(2_000_000, 4)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.db")
        with closing(sqlite3.connect(path)) as connection:
            pd.DataFrame(X, columns=list("abcd")).to_sql(
                "rows", connection, index=False
            )
            fetch, _ = timed(
                lambda: sum(1 for _ in connection.execute("SELECT * FROM rows"))
            )
        row = _beside_memory("SQLite", X, f"sqlite:///{path}", RADIUS, table="rows")
    report("external_database", [{**row, "one bare SELECT (s)": fetch}])


def _bytes_moved(client):
    sent = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
    return sum(sent.values())


def dask():
    """One worker process and two, of one thread each, on a Parquet folder."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    X = gaussian(32_000_000, 4)
    expected = CellDBOutlier(RADIUS).fit(X).outlier_indices_
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for number, part in enumerate(np.split(X, 16)):
            _write_parquet(part, Path(folder, f"{number:02}.parquet"))
        for n_workers in 1, 2:
            with (
                LocalCluster(
                    n_workers=n_workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                ) as cluster,
                Client(cluster) as client,
            ):
                frame = dd.read_parquet(folder)
                find_db_outliers(frame.partitions[:4], radius=RADIUS)
                before = _bytes_moved(client)
                seconds, found = timed(
                    partial(find_db_outliers, frame, radius=RADIUS), 0.1
                )
                moved = _bytes_moved(client) - before
            assert np.array_equal(found.index, expected)
            rows.append(
                {
                    "workers": n_workers,
                    "data (MB)": X.nbytes / 1e6,
                    "sent by workers (MB)": moved / 1e6,
                    "time (s)": seconds,
                    "speed-up": rows[0]["time (s)"] / seconds if rows else 1.0,
                }
            )
    report("external_dask", rows)


if __name__ == "__main__":
    main(parquet, parquet_auto, database, dask)
