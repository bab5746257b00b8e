"""A file as people save it gives the clean file's result, or a message with the cause."""

import io
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from skoutlier._tables.sources import files as reading
from skoutlier.cli import commands
from tests.cli.conftest import make_sales


def assert_same_result(run, source):
    results = []
    for name in "sales.csv", source:
        done = run(f"find {name} --top 5 --key sale --output found.csv")
        assert done.status == 0, done.err
        results.append(pd.read_csv("found.csv", dtype={"sale": str}))
    pd.testing.assert_frame_equal(
        *(r.drop(columns=["value", "expected"]) for r in results)
    )
    return done.err


def with_lines(above=(), below_header=(), below=(), **options):
    def write(table):
        header, *rows = table.to_csv(index=False, **options).splitlines()
        return "\n".join([*above, header, *below_header, *rows, *below]).encode()

    return write


def with_sums(table):
    sums = f",,,{table['price'].sum():.2f},{table['items'].sum()}"
    return with_lines(below=[sums])(table)


def european(table):
    prices = [f"{p:,.2f}".translate(str.maketrans(",.", ".,")) for p in table["price"]]
    table = table.assign(
        price=prices, day=pd.to_datetime(table["day"]).dt.strftime("%d.%m.%Y")
    )
    return table.to_csv(sep=";", index=False, lineterminator="\r\n").encode("cp1252")


@pytest.mark.parametrize(
    ("write", "note"),
    [
        (european, "Windows-1252"),
        (with_lines(sep="\t"), ""),
        (with_lines(sep="|", quoting=1), ""),
        (with_lines(sep=";", decimal=",", above=["sep=;"]), "above the header"),
        (with_lines(above=["Sales, 2024", ",,,,", ""]), "above the header"),
        (with_lines(above=["Sale,,,Amounts,"]), "above the header"),
        (with_lines(below_header=[",,,EUR,pieces"]), "units"),
        (with_lines(below_header=["", "  ", ",,,,"], below=[",,,,", ""]), ""),
        (with_lines(below=["Total,,,380000.5,1800"]), "'Total'"),
        (with_lines(below=[",Total,,380000.5,", ",Mean,,950,"]), "'Total'"),
        (with_sums, "totals"),
        (with_lines(below=["", "Source: the tills"]), "'Source"),
        (lambda table: with_lines()(table).replace(b",", b", "), ""),
        (lambda table: with_lines()(table).replace(b"\n", b",\r") + b",", ""),
        (lambda table: table.to_csv(index=False).encode("utf-8-sig"), ""),
        (lambda table: table.to_csv(index=False, sep="\t").encode("utf-16"), ""),
        (lambda table: table.to_json(orient="records", lines=True).encode(), ""),
        (lambda table: table.to_json(orient="records", indent=2).encode(), ""),
    ],
)
def test_text_as_people_save_it(run, sales, write, note):
    Path("other.txt").write_bytes(write(sales))
    notes = assert_same_result(run, "other.txt")
    assert note in notes and bool(notes) == bool(note)


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip"])
def test_compressed(run, sales, ending):
    sales.to_csv(f"sales.csv.{ending}", index=False)
    assert_same_result(run, f"sales.csv.{ending}")


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO(Path("sales.csv").read_bytes()))
    )
    assert_same_result(run, "-")


def test_parquet_and_a_database(run, sales):
    sales.to_parquet("sales.parquet")
    assert_same_result(run, "sales.parquet")
    with closing(sqlite3.connect("shop.db")) as database:
        sales.to_sql("sales", database, index=False)
    assert_same_result(run, "sqlite:///shop.db --table sales")
    assert (
        "part of the input"
        in run("find sqlite:///shop.db --table sales --report shop.db").err
    )


def test_a_workbook(run, sales):
    with pd.ExcelWriter("sales.xlsx") as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="Notes")
        dated = sales.assign(day=pd.to_datetime(sales["day"]))
        dated.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["B1"] = "Sales of 2024"
    assert "Read the sheet 'Data'" in assert_same_result(run, "sales.xlsx")
    assert "Read the sheet" not in assert_same_result(run, "sales.xlsx --sheet Data")
    assert (
        "no sheet 'X', only ['Notes', 'Data']" in run("find sales.xlsx --sheet X").err
    )


def test_a_workbooks_errors_are_flagged(run, sales):
    sales = sales.astype({"price": object})
    sales.loc[[4, 5], "price"] = "#DIV/0!", "#N/A"  # openpyxl stores them as errors.
    sales.to_excel("sales.xlsx", index=False)
    out = run("find sales.xlsx").out
    assert " 5  price is '#DIV/0!', which cannot be read" in out and "#N/A" not in out


def test_a_named_encoding(run, sales):
    sales.replace({"Lyon": "Лион", "Lyom": "Лиом", "Zürich": "Цюрих"}).to_csv(
        "russian.csv", index=False, encoding="cp1251"
    )
    assert "--encoding" in run("find russian.csv").err
    assert "Лиом" in run("find russian.csv --encoding cp1251").out


def test_a_file_with_no_header_or_one_column(run, sales):
    sales.to_csv("bare.csv", index=False, header=False)
    done = run("find bare.csv --top 2")
    assert "no header" in done.err and " 11  column 4 is 98,76" in done.out
    sales[["shop", "items"]].to_csv("bare.csv", index=False, header=False)
    assert "no header" in run("find bare.csv").err
    sales.set_axis(range(5), axis=1).to_csv("numbered.csv", index=False)
    assert not run("find numbered.csv").err
    sales[["price"]].to_csv("one.csv", index=False)
    assert " 11  price is 98,76" in run("find one.csv --top 1").out


def test_points_between_thousands_are_not_read_silently(run, sales):
    prices = sales["price"].map("{:,.0f}".format).str.replace(",", ".")
    sales.assign(price=prices).to_csv("points.csv", index=False, sep=";")
    done = run("find points.csv --top 2")
    assert "'price' has values with two readings" in done.err and "98,766" in done.out


def test_a_spreadsheets_serial_dates(run, sales):
    serials = (pd.to_datetime(sales["day"]) - pd.Timestamp("1899-12-30")).dt.days
    sales.assign(day=serials).to_csv("serial.csv", index=False)
    assert "--kind day=number" in assert_same_result(run, "serial.csv")
    assert not assert_same_result(run, "serial.csv --kind day=date")
    done = run("find serial.csv --kind day=number")
    assert not done.err and "number    day, price" in done.out


def test_a_large_file_is_sampled_and_every_row_is_scored(run, monkeypatch):
    monkeypatch.setattr(commands, "_SAMPLE_ROWS", 1000)
    monkeypatch.setattr(reading, "_CHUNK_CELLS", 0)
    large = make_sales(3582).astype({"items": object})
    large.loc[3500, "items"] = "ERR"  # Only the last chunk holds text.
    large.to_csv("large.csv", index=False)
    done = run("find large.csv --ignore sale --top 1 --report page.html")
    assert "of 3,582 rows" in done.out and "3501  items is 'ERR'" in done.out
    assert "a sample of 1,000 rows" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "It is empty"),
        ("a.csv", b"a,b\n", "no rows"),
        ("a.csv", b"a,b\n" + b"1,2\n" * 300 + b"1,2,3\n", "line 302"),
        ("a.csv", b'a,b\n1,2\n"3,4\n', "inside string"),
        ("a.csv", bytes(range(256)) * 9, "not text"),
        ("a.csv.gz", b"a,b\n", "gzip"),
        ("a.jsonl", b'{"a": 1}\n{"a": 2,}\n', "Line 2"),
        ("a.xlsx", b"a,b\n", "Cannot read a.xlsx"),
        ("a.parquet", b"a,b\n", "a.parquet"),
    ],
)
def test_a_file_that_cannot_be_read(run, name, content, cause):
    Path(name).write_bytes(content)
    done = run(f"find {name}")
    assert done.status == 2 and not done.out
    assert done.err.count("\n") == 1 and cause in done.err
