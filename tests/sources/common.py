"""A small table, and ways to write it to a file and to read a file."""

from pathlib import Path

import numpy as np
import pandas as pd

from skoutlier._tables.sources import open_source, sample_rows


def make_table(n_rows=300, seed=0):
    """Return orders as the text that a file holds."""
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        rng.integers(0, 300, n_rows), "D"
    )
    return pd.DataFrame(
        {
            "order": [f"A{1000 + i}" for i in range(n_rows)],
            "day": days.strftime("%Y-%m-%d"),
            "city": rng.choice(["Lyon", "Köln", "Nice"], n_rows),
            "price": [f"{price:.2f}" for price in rng.normal(50, 5, n_rows)],
            "items": rng.integers(1, 9, n_rows).astype(str),
        }
    )


def lines_of(table, **options):
    return table.to_csv(**{"index": False} | options).splitlines()


def write(lines, name="table.csv", encoding="utf-8", newline="\n"):
    Path(name).write_bytes("".join(line + newline for line in lines).encode(encoding))
    return name


def read(location, **options):
    """Return all the rows of a source, and the source."""
    with open_source(location, **options) as source:
        return sample_rows(source, 10**9), source


def cells_of(table):
    return [
        [None if pd.isna(cell) or cell == "" else cell for cell in row]
        for row in table.to_numpy(object).tolist()
    ]


def assert_same_cells(found, expected):
    assert list(found) == list(expected)
    assert cells_of(found) == cells_of(expected)


def passed_over(source):
    return {passed.why: passed.lines for passed in source.passed_over}


def broken(source):
    return [(line.line, line.row, line.problem) for line in source.broken_lines]
