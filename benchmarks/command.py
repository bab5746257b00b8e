"""The time from a file to an answer: whole runs in a new process, imports included."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks._harness import main, report, timed

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "examples"))
from make_orders import add_errors, make_orders  # noqa: E402


def seconds(arguments, folder, budget, **variables):
    """Return the least time that Python takes with these arguments."""
    line = [sys.executable, *arguments]
    env = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    run = partial(subprocess.run, line, cwd=folder, env=env, capture_output=True)
    return timed(partial(run, check=True), budget)[0]


def compared(name, n_rows, time, peer, peer_time):
    figures = {"seconds": time, "beside": peer, "its seconds": peer_time}
    return {"run": name, "rows": n_rows, **figures, "ratio": time / peer_time}


def start():
    """A small file. The first run has empty caches, as after an install."""
    find = ["-m", "skoutlier", "find", str(ROOT / "examples" / "orders.csv")]
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(["NUMBA_CACHE_DIR", "MPLCONFIGDIR"], folder)
        time = partial(seconds, folder=folder, budget=3, **caches)
        imported = time(["-c", "import sklearn"])
        first, later = time(find, budget=0), time(find)
        reported = time([*find, "--report", "report.html"])
    rows = [
        compared("first find", 2000, first, "a later find", later),
        compared("a later find", 2000, later, "import sklearn", imported),
        compared("find --report", 2000, reported, "import sklearn", imported),
    ]
    report("command_start", rows)


def large(n_rows=2_000_000):
    """Eleven mixed columns, beside DuckDB's summary of the same file."""
    # DuckDB would stop at the one date that does not exist.
    frame = add_errors(make_orders(n_rows)).replace({"shipped": {"2025-02-30": None}})
    orders = pa.Table.from_pandas(frame, preserve_index=False)
    plain, rows = pa.csv.WriteOptions(quoting_style="none"), []
    with tempfile.TemporaryDirectory() as folder:
        pa.csv.write_csv(orders, Path(folder, "orders.csv"), plain)
        pa.parquet.write_table(orders, Path(folder, "orders.parquet"))
        for name in "orders.csv", "orders.parquet":
            query = f"import duckdb; duckdb.sql(\"SUMMARIZE FROM '{name}'\").fetchall()"
            peer = seconds(["-c", query], folder, budget=3)
            time = seconds(["-m", "skoutlier", "find", name], folder, budget=8)
            rows.append(compared(f"find {name}", n_rows, time, "SUMMARIZE", peer))
    report("command", rows)


if __name__ == "__main__":
    main(start, large)
