"""A small table with two wrong values, and a way to run the command on it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from skoutlier.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


def make_sales(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    shop = rng.choice(["Zürich", "Lyon", "Porto"], n_rows)
    usual = pd.Series(shop).map({"Zürich": 1500, "Lyon": 900, "Porto": 400})
    days = np.datetime64("2024-01-01") + rng.integers(300, size=n_rows)
    return pd.DataFrame(
        {
            "sale": [f"{i:05}" for i in range(7, 7 + n_rows)],
            "day": days.astype(str),
            "shop": shop,
            "price": (usual * rng.uniform(0.9, 1.1, n_rows)).round(2),
            "items": rng.integers(1, 9, n_rows),
        }
    )


@pytest.fixture
def sales(tmp_path, monkeypatch):
    """The table, also as sales.csv in the working folder. Rows 11 and 31 are wrong."""
    monkeypatch.chdir(tmp_path)
    table = make_sales()
    table.loc[10, "price"], table.loc[30, "shop"] = 98765.5, "Lyom"
    table.to_csv("sales.csv", index=False)
    return table


@pytest.fixture
def run(sales, capsys):
    def run(line, *more):
        status = main([*line.split(), *more])
        return Run(status, *capsys.readouterr())

    return run
