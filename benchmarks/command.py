"""The time from a file to an answer, and the part of it that reads the columns."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._harness import gaussian, main, report, timed
from skoutlier._tables.encoding import TableEncoder

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from make_orders import make_orders


def command():
    """Whole runs in a new process, with imports, after a first one has compiled."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for n_rows, name, flags in [
            (10_000, "orders.csv", ""),
            (10_000, "orders.csv", "--report report.html"),
            (10_000, "orders.xlsx", ""),
            (1_000_000, "orders.csv", ""),
            (1_000_000, "orders.parquet", ""),
        ]:
            ending = Path(name).suffix[1:].replace("xlsx", "excel")
            getattr(make_orders(n_rows), f"to_{ending}")(
                Path(folder, name), index=False
            )
            line = [sys.executable, "-m", "skoutlier", "find", name, *flags.split()]
            run = partial(
                subprocess.run, line, cwd=folder, check=True, capture_output=True
            )
            if not rows:
                run()
            seconds = timed(run, budget=4)[0]
            rows.append(
                {"command": " ".join(line[3:]), "rows": n_rows, "seconds": seconds}
            )
    report("command", rows)


def columns():
    """Learning the kinds and encoding a table, and then encoding one row."""
    orders = make_orders(1_000_000)
    tables = {
        "1,000,000 x 20, mixed": orders.join(
            pd.DataFrame(gaussian(len(orders), 9)).add_prefix("x")
        ),
        "1,000,000 x 20, array": gaussian(1_000_000, 20),
        "5,000 x 2,000, one of text": pd.DataFrame(gaussian(5000, 1999))
        .add_prefix("x")
        .assign(text=np.resize(["a", "b"], 5000)),
    }
    rows = []
    for name, X in tables.items():
        seconds, (encoder, _) = timed(partial(TableEncoder.fit_transform, X))
        one_row = timed(partial(encoder.transform, X[:1]), budget=0.3)[0]
        rows.append({"table": name, "fit (s)": seconds, "one row (ms)": 1000 * one_row})
    report("columns", rows)


if __name__ == "__main__":
    main(command, columns)
