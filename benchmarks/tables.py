"""The time that it takes to type a table's columns, beside pyarrow's read of its file."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from benchmarks._harness import gaussian, main, report, timed
from skoutlier._tables.table import Table

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from make_orders import make_orders

CHUNK = 100_000


def parse_all(X, schema):
    table = Table(X, schema)
    for j, column in enumerate(table.columns):
        if column.is_numeric or column.is_code:
            table.numbers(j)
        elif column.kind == "category":
            table.labels(j)
        else:
            table.strings(j)


def as_exported(orders):
    """The same orders as an accounting program writes them, with a few errors."""
    rng = np.random.default_rng(0)
    seconds = pd.to_timedelta(rng.integers(86_400, size=len(orders)), "s")
    moments = pa.array((pd.to_datetime(orders["ordered"]) + seconds).dt.as_unit("s"))
    return orders.assign(
        order="A-" + orders["order"].astype(str),
        ordered=pa.compute.strftime(moments, "%m/%d/%Y %H:%M:%S").to_pandas(),
        total=orders["total"].map("${:,.2f}".format),
        weight_kg=orders["weight_kg"].astype(str).mask(orders.index % 99 == 0, "ERR"),
    )


def read_text(path, names):
    options = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    return csv.read_csv(path, convert_options=options).to_pandas(
        types_mapper=pd.ArrowDtype
    )


def read_and_type(path, schema):
    frame = read_text(path, schema.names)
    for start in range(0, len(frame), CHUNK):
        parse_all(frame[start : start + CHUNK], schema)


def typing_csv(n_rows=2_000_000):
    """One pass: the file is read as text, and each chunk is typed."""
    orders, rows = make_orders(n_rows), []
    for name, frame in ("plain", orders), ("exported", as_exported(orders)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "orders.csv")
            plain = csv.WriteOptions(quoting_style="needed")
            csv.write_csv(
                pa.Table.from_pandas(frame, preserve_index=False), path, plain
            )
            sample = read_text(path, frame.columns)[:: n_rows // CHUNK]
            learning, table = timed(partial(Table.learn, sample), budget=0.5)
            theirs = timed(partial(csv.read_csv, path))[0]
            ours = timed(partial(read_and_type, path, table.schema))[0]
        rows.append(
            {"file": name, "rows": n_rows, "learn (s)": learning, "pyarrow (s)": theirs}
            | {"read and type (s)": ours, "ratio": ours / theirs}
        )
    report("typing_csv", rows)


def features(X, schema):
    return Table(X, schema).features()


def columns():
    """Learning the kinds and making the features of a table, and then of one row."""
    wide = pd.DataFrame(gaussian(5000, 1999)).add_prefix("x")
    tables = {
        "1,000,000 x 11, mixed": make_orders(1_000_000),
        "1,000,000 x 20, array": gaussian(1_000_000, 20),
        "200 x 20,000, array": gaussian(200, 20_000),
        "5,000 x 2,000, one of text": wide.assign(text=np.resize(["a", "b"], 5000)),
    }
    rows = []
    for name, X in tables.items():
        seconds = timed(lambda X=X: Table.learn(X).features(), budget=1)[0]
        one_row = timed(partial(features, X[:1], Table.learn(X).schema), budget=0.3)[0]
        rows.append({"table": name, "fit (s)": seconds, "one row (ms)": 1000 * one_row})
    report("columns", rows)


if __name__ == "__main__":
    main(typing_csv, columns)
