"""The time that it takes to learn and parse a table's columns."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks._harness import gaussian, main, report, timed
from skoutlier._tables.table import Table

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from make_orders import make_orders


def as_exported(orders):
    """The same orders as an accounting program writes them, with a few errors."""
    rng = np.random.default_rng(0)
    seconds = pd.to_timedelta(rng.integers(86_400, size=len(orders)), "s")
    moments = pa.array((pd.to_datetime(orders["ordered"]) + seconds).dt.as_unit("s"))
    return orders.assign(
        order="A-" + orders["order"].astype(str),
        ordered=pc.strftime(moments, "%m/%d/%Y %H:%M:%S").to_pandas(),
        total=orders["total"].map("${:,.2f}".format),
        weight_kg=orders["weight_kg"].astype(str).mask(orders.index % 99 == 0, "ERR"),
    )


def features(X, schema):
    return Table(X, schema).features()


def columns():
    """Learning the kinds and making the features of a table, and then of one row."""
    wide = pd.DataFrame(gaussian(5000, 1999)).add_prefix("x")
    orders = make_orders(1_000_000)
    tables = {
        "1,000,000 x 11, mixed": orders,
        "1,000,000 x 11, exported as text": as_exported(orders).astype(str),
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
    main(columns)
