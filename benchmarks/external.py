"""find_outliers and find_db_outliers on files and Dask, beside the same rows in memory.

The files take 1 GB of temporary space, and are read from the operating system's cache.
"""

import os
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._harness import gaussian, in_new_process, main, report, timed
from skoutlier import AutoDetector, CellDBOutlier, IsolationForest
from skoutlier.external import find_db_outliers, find_outliers

MILLION = 1_000_000
RADIUS = 0.5


def _frame(n_rows, n_columns):
    return pd.DataFrame(gaussian(n_rows, n_columns)).add_prefix("x")


def _time_source(warm_up, find, source):
    warm_up()  # Loads the compiled code.
    return timed(partial(find, source), budget=1)


def any_detector():
    """find_outliers with its sample and fit, beside a fitted detector's ``reasons``.

    The folder holds one file under many names, which costs the same to read.
    """
    frame, rows = _frame(2 * MILLION, 10), []
    for detector, n_files in (IsolationForest(), 50), (AutoDetector(), 5):
        with tempfile.TemporaryDirectory() as folder:
            frame.to_parquet(first := Path(folder, "0.parquet"))
            for number in range(1, n_files):
                os.link(first, Path(folder, f"{number}.parquet"))
            find = partial(find_outliers, detector=detector, top=100)
            peak, (seconds, found) = in_new_process(
                _time_source, partial(find, frame[:5000]), find, folder
            )
        detector.fit(frame[:100_000]).reasons(frame[:100], top=1)
        in_memory, _ = timed(partial(detector.reasons, frame[:MILLION], top=100))
        per_row = seconds / found.attrs["n_rows"]
        rows.append(
            {
                "detector": type(detector).__name__,
                "Parquet rows × 10": found.attrs["n_rows"],
                "peak memory (GB)": peak,
                "time (s)": seconds,
                "per row (ns)": per_row * 1e9,
                "in memory, per row (ns)": in_memory / MILLION * 1e9,
                "ratio": per_row / (in_memory / MILLION),
            }
        )
    report("external_any", rows)


def db_outliers():
    """find_db_outliers on Parquet and SQLite, beside CellDBOutlier."""
    frame, rows = _frame(20 * MILLION, 4), []
    warm_up = partial(find_db_outliers, gaussian(300_000, 4))
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(parquet := f"{folder}/rows.parquet")
        with closing(sqlite3.connect(f"{folder}/rows.db")) as connection:
            frame[:MILLION].to_sql("rows", connection, index=False)
        for name, source, table, radius in [
            ("Parquet", parquet, None, RADIUS),
            ("Parquet", parquet, None, "auto"),
            ("SQLite", f"sqlite:///{folder}/rows.db", "rows", RADIUS),
        ]:
            find = partial(find_db_outliers, table=table, radius=radius)
            peak, (seconds, found) = in_new_process(_time_source, warm_up, find, source)
            X = np.ascontiguousarray(frame[: found.attrs["n_rows"]])
            CellDBOutlier(radius).fit(X[:300_000])
            in_memory, detector = timed(partial(CellDBOutlier(radius).fit, X), budget=1)
            assert np.array_equal(
                np.sort(found.index), np.sort(detector.outlier_indices_)
            )
            rows.append(
                {
                    "source": f"{name}, {len(X):,} × 4",
                    "radius": radius,
                    "outliers": len(found),
                    "passes": found.attrs["n_passes"],
                    "peak memory (GB)": peak,
                    "time (s)": seconds,
                    "in memory (s)": in_memory,
                }
            )
    report("external_db", rows)


def dask():
    """One worker process and two, of one thread each, on a Parquet folder."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    frame = _frame(16 * MILLION, 4)
    calls = {
        "find_outliers": partial(find_outliers, detector=IsolationForest(), top=100),
        "find_db_outliers": partial(find_db_outliers, radius=RADIUS),
    }
    rows = {name: {"function": name, "rows × 4": len(frame)} for name in calls}
    with tempfile.TemporaryDirectory() as folder:
        for number in range(8):
            part = frame[number * 2 * MILLION : (number + 1) * 2 * MILLION]
            part.to_parquet(f"{folder}/{number}.parquet", index=False)
        for n_workers, column in (1, "one worker (s)"), (2, "two workers (s)"):
            with (
                LocalCluster(
                    n_workers=n_workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                ) as cluster,
                Client(cluster),
            ):
                lazy = dd.read_parquet(folder)
                for name, find in calls.items():
                    find(lazy.partitions[:4].sample(frac=0.1, random_state=0))
                    rows[name][column], _ = timed(partial(find, lazy), budget=0)
    for row in rows.values():
        row["speed-up"] = row["one worker (s)"] / row["two workers (s)"]
    report("external_dask", list(rows.values()))


if __name__ == "__main__":
    main(any_detector, db_outliers, dask)
