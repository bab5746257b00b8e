"""The time from a file to an answer."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks._harness import main, report, timed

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


if __name__ == "__main__":
    main(command)
