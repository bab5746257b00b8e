"""The command reads through the same sources."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from skoutlier.cli import main
from tests.sources.common import lines_of, write


def find(line):
    """Return the table of suspect rows."""
    assert main(["find", *line.split(), "--output", "found.csv"]) == 0
    return pd.read_csv("found.csv")


@pytest.mark.parametrize("source", ["t.parquet", "sqlite:///t.db --table t"])
def test_the_time_may_be_a_primary_key_or_a_stored_index(source):
    times = pd.date_range("2024", periods=300, freq="h", name="time")
    readings = pd.DataFrame(np.random.default_rng(0).normal(size=300), times, ["v"])
    readings.iloc[250] = 40
    readings.to_parquet("t.parquet")
    with closing(sqlite3.connect("t.db")) as database:
        readings.to_sql("t", database, dtype={"time": "TEXT PRIMARY KEY"})
    assert find(f"{source} --time time")["row"][0] == 251


@pytest.mark.parametrize("source", ["t.parquet", "sqlite:///t.db --table t"])
def test_binary_columns(table, source):
    table["digest"] = [b"\xff%d" % i for i in range(300)]
    table.loc[200, "price"] = "5000.50"
    table.to_parquet("t.parquet")
    with closing(sqlite3.connect("t.db")) as database:
        table.to_sql("t", database, index=False)
    assert find(f"{source} --report page.html")["row"][0] == 201


def test_our_own_labels_are_read_under_another_encoding(table):
    table["order"] = table["order"].str.replace("A", "Ж")
    table.loc[200, "price"] = "5000.50"
    write(lines_of(table.replace("Köln", "Омск")), encoding="cp1251")
    line = "table.csv --encoding cp1251 --key order"
    find(f"{line} --top 1").assign(label="outlier").to_csv("labels.csv", index=False)
    assert find(f"{line} --labels labels.csv")["order"][0] == "Ж1200"


def test_a_note_names_the_flag_that_settles_it(table, capsys):
    write(["price", *table["price"].str.replace(".", ",")])
    find("table.csv")
    assert "--separator" in capsys.readouterr().err
    find("table.csv --separator ;")
    assert "--separator" not in capsys.readouterr().err
