"""JSON, workbooks and Parquet, and that all formats give the same outliers."""

import datetime
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skoutlier import IsolationForest, KNNDetector, audit
from skoutlier._tables.sources import open_source
from skoutlier.external import find_db_outliers, find_outliers
from tests.sources.common import (
    assert_same_cells,
    broken,
    cells_of,
    lines_of,
    passed_over,
    read,
    write,
)


@pytest.fixture
def orders(table):
    """The table with numbers, of which one is wrong."""
    table = table.astype({"price": float, "items": int})
    table.loc[200, "price"] = 5000.5
    return table


def json_lines(records):
    return write(map(json.dumps, records), "table.jsonl")


def workbook(table):
    book = openpyxl.Workbook()
    book.active.title = "Orders"
    for row in [list(table), *table.to_numpy().tolist()]:
        book.active.append(row)
    return book


WRITERS = {
    "table.csv": lambda table, name: table.to_csv(name, index=False),
    "european.txt": lambda t, name: t.to_csv(name, index=False, sep=";", decimal=","),
    "table.jsonl.gz": lambda t, name: t.to_json(name, orient="records", lines=True),
    "array.txt": lambda table, name: table.to_json(name, orient="records", indent=2),
    "wrapped.json": lambda table, name: Path(name).write_text(
        json.dumps({"count": 300, "data": table.to_dict("records")})
    ),
    "table.xlsx": lambda table, name: table.to_excel(name, index=False),
    "parquet_without_an_ending": lambda table, name: table.to_parquet(name),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_outliers_of_the_frame(orders, name):
    WRITERS[name](orders, name)
    numbers = {"columns": ["price", "items"], "key": "order"}
    for find in (
        lambda source: find_outliers(source, key="order", top=3),
        lambda source: find_outliers(source, KNNDetector(), top=3, **numbers),
        lambda source: find_db_outliers(source, radius=4, **numbers),
    ):
        found, expected = find(name), find(orders)
        assert found.index.tolist() == expected.index.tolist()
        assert found.index[0] == "A1200" and found.attrs == expected.attrs
        np.testing.assert_allclose(found["outlier_score"], expected["outlier_score"])


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("detector", [None, IsolationForest(random_state=0)])
@pytest.mark.parametrize("fdr", [None, 0.1])
def test_find_outliers_lists_broken_lines_first(orders, detector, fdr):
    lines = ["Orders", *lines_of(orders[["order", "price", "items"]])]
    lines[52] += ",x"
    with pytest.warns(UserWarning, match="above the header"):
        found = find_outliers(write(lines), detector, key="order", top=2, fdr=fdr)
    assert found.index.tolist() == ["A1050", "A1200"] and found.attrs["n_flagged"] >= 1
    assert found["reason"].iloc[0].startswith("line 53 has 4 cell(s)")
    assert list(found) == list(find_outliers(orders, top=1))


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_findings_of_the_frame(orders, name):
    orders.loc[7, "city"] = "Lyom"
    WRITERS[name](orders, name)
    found, expected = (audit(source).findings["cause"] for source in (name, orders))
    assert found.to_dict() == expected.to_dict() and {7, 200} <= set(found.index)


def test_a_detector_of_numbers_lists_a_cell_that_is_none(orders):
    lines = lines_of(orders)
    lines[11] = "A1010,2024-01-01,Lyon,ERR,3"
    found = find_outliers(
        write(lines), KNNDetector(), columns=["price", "items"], top=2
    )
    assert found.index.tolist() == [10, 200]
    assert found["reason"].iloc[0] == "price is 'ERR', which is no finite number"
    with pytest.raises(ValueError, match="column 'city' holds text"):
        find_outliers("table.csv", KNNDetector(), columns=["city", "price"])
    with pytest.raises(ValueError, match="'ERR', which is no number, in row 10"):
        find_db_outliers("table.csv", columns=["price", "items"])


@pytest.mark.parametrize("radius", [100, "auto"])
def test_find_db_outliers_names_broken_lines(orders, radius):
    lines = lines_of(orders[["price", "items"]])
    lines[1] += ",x"
    lines[51] = "50.0"
    with pytest.warns(UserWarning, match="2 broken line.*line 2 has"):
        found = find_db_outliers(write(lines), radius=radius)
    expected = find_db_outliers(orders[["price", "items"]].drop([0, 50]), radius=radius)
    assert found.index[0] == 200 and cells_of(found) == cells_of(expected)


@pytest.mark.usefixtures("any_blocks")
def test_json_nulls_change_no_column_and_round_no_key():
    records = [
        {"id": 2**63 + i, "pay": {"price": i / 2, "by": {"card": "visa"}}, "tags": [i]}
        for i in range(50)
    ]
    records[0] = {"id": None, "pay": None}
    for key in "id", None:
        rows, source = read(json_lines(records), key=key)
        rows = rows[["id", "pay.price", "pay.by.card", "tags"]]
        assert cells_of(rows[:2]) == [[None] * 4, [2**63 + 1, 0.5, "visa", "[1]"]]
        assert len(source.layout.names) == 4 and not source.notes


@pytest.mark.usefixtures("any_blocks")
def test_a_broken_json_line_is_a_row(orders):
    lines = list(map(json.dumps, orders.to_dict("records")))
    lines[0], lines[100], lines[299] = lines[0][1:], "[1]", lines[299][:20]
    lines[50:50] = [""]
    rows, source = read(write(lines, "table.jsonl"))
    kept = ~orders.index.isin([0, 100, 299])
    assert_same_cells(rows[kept], orders[kept])
    assert broken(source) == [
        (n, row, "no object") for n, row in [(1, 0), (102, 100), (301, 299)]
    ]
    assert passed_over(source) == {"blank": [51]}


@pytest.mark.usefixtures("any_blocks")
def test_json_values_whose_type_changes_are_kept():
    records = [
        {"id": 2**60 + i, "at": "2024-01-01", "pay": {"n": i}} for i in range(200)
    ]
    records[50]["id"], records[100]["at"] = None, "\udc00"
    records[150]["pay"]["n"], records[199]["pay"] = "ERR", None
    rows, source = read(json_lines(records))
    records[100]["at"] = "\ufffd"
    assert cells_of(rows) == [
        [record["id"], record["at"], (record["pay"] or {}).get("n")]
        for record in records
    ]
    assert not source.notes and not source.broken_lines


def test_a_json_field_that_first_comes_late_is_named(orders, monkeypatch):
    monkeypatch.setattr("skoutlier._tables.sources.text.BLOCK_BYTES", 1000)
    _, source = read(json_lines([*orders.to_dict("records"), {"tax": 1}]))
    assert source.notes == ["The first rows lack column 'tax': not judged."]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": {"0": 1}, "b": {"0": 2}}', "not one array of objects"),
        ('[{"a": 1},\n{"a": 2,}]', "line 2"),
        ("[]", "no rows"),
        ("7", "not one array of objects"),
    ],
)
def test_json_that_is_no_table(text, cause):
    with pytest.raises(ValueError, match=cause):
        read(write([text], "table.json"))


def test_a_json_copy_changes_only_the_given_values():
    same = '{"x":1.50, "pay": {"x": 2.0}, "zip":"0150"}'
    old = [same, '{"x":1.50,  "pay": {"x": "2,5"}, "zip":"O1"}', "", "{", '{"x": -99}']
    new = [same, '{"x":1.50,  "pay": {"x": 2.5}, "zip":"10"}', "", "{"]
    new.append('{"x": null, "zip": "2"}')
    changes = {(1, "pay.x"): "2.5", (1, "zip"): "10", (3, "x"): None, (3, "zip"): "2"}
    with open_source(write(old, "old.jsonl", newline="\r\n")) as source:
        source.write_copy("copy.jsonl", changes)
    expected = Path(write(new, newline="\r\n"))
    assert Path("copy.jsonl").read_bytes() == expected.read_bytes()


def test_the_largest_visible_sheet_is_read(orders):
    book = workbook(orders)
    book.create_sheet("Notes", 0).append(["Read me"])
    hidden = book.create_sheet("Rates")
    hidden.sheet_state = "veryHidden"
    for i in range(1000):
        hidden.append([f"c{i}", i])
    book.save("table.xlsx")
    rows, source = read("table.xlsx")
    assert_same_cells(rows, orders)
    assert source.notes == ["Read the sheet 'Orders'. sheet= chooses another."]
    assert len(read("table.xlsx", sheet="Rates")[0]) == 1000
    with pytest.raises(ValueError, match=r"no sheet 'X', only \['Notes', 'Orders'"):
        read("table.xlsx", sheet="X")


def test_a_cell_that_is_merged_down_holds_for_its_rows(orders):
    orders["city"] = np.repeat(["Lyon", "Nice", "Rome"], 100)
    book = workbook(orders)
    for top in 2, 102, 202:
        book.active.merge_cells(f"C{top}:C{top + 99}")
    book.save("table.xlsx")
    assert_same_cells(read("table.xlsx")[0], orders)


@pytest.mark.filterwarnings("ignore:Passed over")
def test_a_workbooks_cells_keep_their_types_and_errors(orders):
    orders = orders.assign(day=pd.to_datetime(orders["day"])).astype({"price": object})
    orders.loc[[4, 5], "price"] = "#DIV/0!", "#N/A"  # openpyxl stores them as errors.
    book = workbook(orders)
    book.active.append(["Total", None, None, None, "n/a"])
    book.save("table.xlsx")
    rows, _ = read("table.xlsx")
    assert_same_cells(rows, orders)
    assert [rows[name].dtype.kind for name in ("day", "items")] == ["M", "i"]
    assert sorted(find_outliers("table.xlsx", top=2).index) == [4, 200]


def test_sparks_timestamps_do_not_wrap_round():
    days = [datetime.datetime(year, 12, 31) for year in (2024, 9999, 1)]
    pq.write_table(
        pa.table({"day": days}), "t.parquet", use_deprecated_int96_timestamps=True
    )
    assert read("t.parquet")[0]["day"].tolist() == days


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["a", None, "b"], pa.string_view()),
        ([b"\xff", None, b"a"], pa.binary_view()),
        ([b"\xff", None, b"a"], pa.binary()),
        ([b"\xff" * 16, None, b"a" * 16], pa.binary(16)),
        ([[1.5, 2], None, []], pa.list_(pa.float64())),
        ([19_000, 19_001, 19_002, None], pa.date32()),
    ],
)
def test_arrows_types(orders, values, kind):
    column = pa.array(np.resize(np.array(values, object), 300).tolist(), kind)
    table = pa.table({"price": orders["price"], "other": column})
    stored = pa.binary() if "view" in str(kind) else kind  # Old Parquet has no views.
    assert find_outliers(table, top=1).index.tolist() == [200]
    pq.write_table(
        table.cast(table.schema.set(1, pa.field("other", stored))), "t.parquet"
    )
    assert 200 in audit("t.parquet").findings.index


def test_folders_keep_the_zeros_of_a_code(orders):
    orders.assign(zip="02134", month="03").to_parquet(
        "t", partition_cols=["zip", "month"]
    )
    assert read("t")[0].loc[0, ["zip", "month"]].tolist() == ["02134", 3]


def test_a_stored_index_is_judged_on_request(orders):
    orders.set_index("day").to_parquet("t.parquet")
    assert "day" not in read("t.parquet")[0]
    assert read("t.parquet", keep=["day"])[0]["day"].tolist() == orders["day"].tolist()
    assert read("t.parquet", keep=["day"], key="day")[1].layout.columns[-1] == "day"


def test_a_parquet_copy_keeps_the_types(monkeypatch):
    monkeypatch.setattr("skoutlier._tables.sources.parquet.chunk_length", lambda _: 2)

    def table(amount, count, city):
        return pa.table(
            {
                "amount": pa.array(
                    [Decimal("1.10"), None, amount], pa.decimal128(9, 2)
                ),
                "count": pa.array([count, None, 2**60 + 1]),
                "city": pa.array(["Lyon", "Lyon", city]).dictionary_encode(),
            }
        )

    pq.write_table(table(Decimal(7), -99, "Lyom"), "old.parquet")
    changes = {(2, "amount"): 0.07, (0, "count"): None, (2, "city"): "Lyon"}
    with open_source("old.parquet", ignore=["count"]) as source:
        source.write_parquet("copy.parquet", changes)
    found, expected = (
        pq.read_table("copy.parquet"),
        table(Decimal("0.07"), None, "Lyon"),
    )
    assert found.schema == expected.schema and found.to_pylist() == expected.to_pylist()
