"""The repaired copy has the sure repairs, and all else as it was."""

import datetime
import decimal
import io
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import skoutlier
from skoutlier._audit.repairs import _like, _with_cells
from skoutlier.cli import main
from tests.audit.tables import LOWER_CASE, clean


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Its cities can be repaired, and its date cannot."""
    monkeypatch.chdir(tmp_path)
    table = clean()
    table.loc[LOWER_CASE, "city"] = table["city"].str.lower()
    table.loc[333, "joined"] = "2024-02-30"
    return table


def mended(table):
    return table.assign(city=clean()["city"].to_numpy())


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_dataframe_keeps_its_types_its_index_and_its_other_columns(table, dtype):
    table = table.astype({"city": dtype}).set_axis([*range(500)] * 2)
    before = table.copy()
    repaired = skoutlier.audit(table, key="customer", ignore=["spent"]).repaired()
    assert_frame_equal(table, before)
    assert_frame_equal(repaired, mended(table).astype({"city": table["city"].dtype}))


@pytest.mark.parametrize("library", ["polars", "pyarrow", "dask.dataframe"])
def test_other_tables_keep_their_type(table, library):
    module = pytest.importorskip(library)
    if library == "dask.dataframe":
        given = module.from_pandas(table, npartitions=3)
    else:
        given = getattr(module, "from_dict", pa.table)(table.to_dict("list"))
    repaired = skoutlier.audit(given).repaired()
    assert type(repaired) is type(given)
    frame = repaired.compute() if library == "dask.dataframe" else repaired.to_pandas()
    assert frame.to_dict("list") == mended(table).to_dict("list")


def test_an_accepted_cause_is_not_repaired(table):
    assert_frame_equal(
        skoutlier.audit(table, accept=["spelling:city"]).repaired(), table
    )


def test_a_table_that_has_changed_is_not_repaired(table):
    audit = skoutlier.audit(table)
    table["city"] = table["city"].to_numpy()[::-1]
    with pytest.raises(ValueError, match="has changed"):
        audit.repaired()


def as_people_write(table):
    text = table.assign(spent=table["spent"].map("{:.3f}".format)).to_csv(
        index=False, sep=";", lineterminator="\r\n", quoting=1
    )
    return f"Customers, Köln\r\n\r\n{text}".encode("cp1252")


@pytest.mark.parametrize("source", ["dirty.csv", "-"])
def test_a_text_file_keeps_every_other_byte(table, source, monkeypatch, capsys):
    Path("dirty.csv").write_bytes(written := as_people_write(table))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(written)))
    assert (
        main(["find", source, "--repair", "clean.csv", "--findings", "found.csv"]) == 0
    )
    assert Path("clean.csv").read_bytes() == as_people_write(mended(table))
    assert Path("dirty.csv").read_bytes() == written
    found = pd.read_csv("found.csv").query("repaired")
    assert found["row"].tolist() == list(LOWER_CASE + 1)
    assert found["expected"].tolist() == clean()["city"][LOWER_CASE].tolist()
    assert "40 values repaired" in capsys.readouterr().out


def test_parquet_keeps_its_types(table):
    exact = [decimal.Decimal(f"{x:.2f}") for x in table["spent"]]
    table = table.assign(spent=exact, age=table["age"].astype("Int8").shift())
    table.to_parquet("dirty.parquet")
    mended(table).to_parquet("expected.parquet")
    assert main(["find", "dirty.parquet", "--repair", "clean.parquet"]) == 0
    assert pq.read_table("clean.parquet").equals(pq.read_table("expected.parquet"))


@pytest.mark.parametrize("ending", ["csv", "tsv", "jsonl", "parquet"])
def test_a_database_is_copied_to_a_file_with_its_key(table, ending):
    with closing(sqlite3.connect("shop.db")) as database:
        table.to_sql(
            "customers", database, index=False, dtype={"customer": "PRIMARY KEY"}
        )
    before = Path("shop.db").read_bytes()
    line = f"find sqlite:///shop.db --table customers --repair clean.{ending}"
    assert main(line.split()) == 0 and Path("shop.db").read_bytes() == before
    if ending == "jsonl":
        copy = pd.read_json("clean.jsonl", lines=True, precise_float=True)
    elif ending == "parquet":
        copy = pd.read_parquet("clean.parquet")
    else:
        copy = pd.read_csv(f"clean.{ending}", sep="," if ending == "csv" else "\t")
    assert copy.to_dict("list") == mended(table).to_dict("list")


def test_the_copy_has_the_format_of_its_ending(table, capsys):
    table.to_csv("dirty.csv", index=False)
    assert main(["find", "dirty.csv", "--repair", "clean.parquet"]) == 0
    assert pd.read_parquet("clean.parquet")["city"].tolist() == clean()["city"].tolist()
    assert (
        main(["find", "dirty.csv", "--repair", "clean.xlsx", "--json", "a.json"]) == 2
    )
    assert "must end in" in capsys.readouterr().err and not Path("a.json").exists()


@pytest.mark.parametrize(
    ("cells", "dtype", "value", "expected", "new_dtype"),
    [
        ([1, 2], "int16", 7.0, 7, "int16"),
        ([1, 2], "int16", "7", 7, "int16"),
        ([b"a", b"b"], object, "c", b"b", object),
        ([1, 2], "int16", None, None, "Int16"),
        ([1, 2], "int16", 7.5, 7.5, "float64"),
        ([1.5, 2], "float32", 7.5, 7.5, "float32"),
        (["$1", "$2"], "string", 7.0, "$7", "string"),
        (["a", "b"], "category", "c", "$c", "category"),
        (
            ["2024", "2025"],
            "M8[s]",
            pd.Timestamp("2020"),
            pd.Timestamp("2020"),
            "M8[s]",
        ),
        (
            [datetime.date.min] * 2,
            object,
            pd.Timestamp("2020"),
            datetime.date(2020, 1, 1),
            object,
        ),
    ],
)
def test_a_repair_takes_the_type_of_its_column(
    cells, dtype, value, expected, new_dtype
):
    column = pd.Series(cells, dtype=dtype)
    new = _like(lambda x: f"${x}".removesuffix(".0"), column.tolist()[1], value)
    repaired = _with_cells(column, np.array([1]), pd.Series([new], dtype=object))
    assert repaired.dtype == new_dtype and repaired[0] == column[0]
    assert pd.isna(repaired[1]) if expected is None else repaired[1] == expected
