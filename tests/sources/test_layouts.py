"""The table is found below titles and above totals, alike in a CSV file and in a sheet."""

import csv

import numpy as np
import openpyxl
import pytest

from tests.sources.common import assert_same_cells, cells_of, passed_over, read

NAMES = ["order", "day", "city", "price", "items"]


@pytest.fixture(params=["csv", "xlsx"])
def read_grid(request):
    def write_and_read(rows, **options):
        if request.param == "csv":
            with open("table.csv", "w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(rows)
        else:
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append([cell or None for cell in row])
            book.save("table.xlsx")
        return read(f"table.{request.param}", **options)

    return write_and_read


@pytest.mark.parametrize(
    "above",
    [
        [["Orders"]],
        [["sep=,"]],
        [["Orders", " 2024"], ["", "", "", "", ""], []],
        [["Order", "", "", "Amounts", ""]],
        [
            ["Order", "Order", "Order", "Amounts", "Amounts"],
            ["", "", "Place", "Net", "N"],
        ],
        [["Exported:", "2024-01-05", "By:", "Ann", "7"]],
        [["Report", "Sales", "Region", "EU", "Final"], []],
        [["Back"], ["Key", "K1", "K2", "K3", "K4"]],
        [["# made by a tool, version 2"], ['# 27" wide']] * 30,
    ],
)
def test_rows_above_the_header(read_grid, table, above):
    rows, source = read_grid([*above, NAMES, *table.to_numpy().tolist()])
    assert_same_cells(rows, table)
    titles = [i + 1 for i, row in enumerate(above) if any(row)]
    assert passed_over(source)["title"] == titles
    assert "above the header" in source.notes[0] and not source.broken_lines


@pytest.mark.parametrize(
    "above",
    [
        [["To the index", "Series 1: gas"], ["Key", "GASD"]],
        [["Latitude", "45.10"], ["Longitude", "13.25"], ["Height", "120"]],
    ],
)
def test_full_rows_above_two_columns(read_grid, table, above):
    table = table[["day", "price"]]
    rows, _ = read_grid([*above, list(table), *table.to_numpy().tolist()])
    assert_same_cells(rows, table)


def test_the_users_names_choose_the_header(read_grid, table):
    table = table[["city", "price"]]
    grid = [["Key", "GASD"], list(table), *table.to_numpy().tolist()]
    assert_same_cells(read_grid(grid, keep=["city"])[0], table)


@pytest.mark.parametrize(
    "below",
    [
        [["", "", "", "EUR", "pieces"]],
        [["(id)", "(date)", "(name)", "(EUR)", "(1000)"]],
        [
            ["Number", "When?", "city", "How much?", "How many?"],
            [f'{{"ImportId":"f{i}"}}' for i in range(5)],
        ],
    ],
)
def test_rows_below_the_header(read_grid, table, below):
    rows, source = read_grid([NAMES, *below, *table.to_numpy().tolist()])
    assert_same_cells(rows, table)
    assert passed_over(source) == {"units": list(range(2, 2 + len(below)))}


@pytest.mark.parametrize(
    "first",
    [
        ["A999", "unknown", "Lyon", "ERR", "many"],
        ["x", "NA", "Rome", "NA", "NA"],
        ["x", "", "Rome", "", ""],
        ["x", "soon", "Rome", "123456", "many"],
    ],
)
def test_a_dirty_first_row_is_data(read_grid, table, first):
    table.loc[0] = first
    rows, source = read_grid([NAMES, *table.to_numpy().tolist()])
    assert_same_cells(rows, table)
    assert not source.passed_over


@pytest.mark.parametrize("columns", [NAMES, ["city", "items"], ["price"], ["city"]])
def test_no_header(read_grid, table, columns):
    rows, source = read_grid(table[columns].to_numpy().tolist())
    assert cells_of(rows) == cells_of(table[columns]) and "no header" in source.notes[0]
    assert rows.columns[0] == "column 1"


@pytest.mark.parametrize(
    "grid",
    [
        [["138", "143"], ["93", "104"], ["61", "69"], ["179", "260"], ["48", "75"]],
        [["metres", str(n)] for n in range(8, 20)],
    ],
)
def test_no_header_above_a_few_rows(read_grid, grid):
    assert cells_of(read_grid(grid)[0]) == grid


@pytest.mark.parametrize(
    "names",
    [
        ["0", "1", "2", "3"],
        ["", "2019", "2020", "2021"],
        ["1990", "2000", "2010", "2015"],
        [f"{400 + i**1.1:.1f}" for i in range(12)],
    ],
)
def test_numbers_as_names(read_grid, names):
    top = 10 ** len(names[1].split(".")[0])
    values = np.random.default_rng(0).uniform(0, top - 1, (50, len(names)))
    cells = values.round(1) if "." in names[1] else values.astype(int)
    rows, source = read_grid([names, *cells.astype(str).tolist()])
    assert list(rows)[1:] == names[1:] and len(rows) == 50 and not source.notes


def test_names_are_made_distinct(read_grid, table):
    rows, _ = read_grid([["", "a", "a", "a (2)", " b\n c"], *table.to_numpy().tolist()])
    assert list(rows) == ["column 1", "a", "a (2)", "a (2) (2)", "b c"]


@pytest.mark.parametrize("n_rows", [1, 2, 3])
def test_tiny_tables(read_grid, table, n_rows):
    rows, source = read_grid([NAMES, *table[:n_rows].to_numpy().tolist()])
    assert_same_cells(rows, table[:n_rows])
    assert not source.notes


@pytest.mark.parametrize(
    "below",
    [
        [["Total", "", "", "380000.5", "1800"]],
        [["", "Total", "", "380000.5", ""], ["", "Mean", "", "950", ""]],
        "sums",
        [[], ["Source: the tills"]],
        [["(300 rows)"]],
        [
            ["Total", "", "", "9", "9"],
            [],
            *[[f"Note {i}: mind this"] for i in range(12)],
        ],
        [[], ["Prepared by", "Ann"]],
    ],
)
def test_footers(read_grid, table, below):
    if below == "sums":
        sums = table[["price", "items"]].astype(float).sum()
        below = [["", "", "", f"{sums['price']:.2f}", f"{sums['items']:.0f}"]]
    rows, source = read_grid([NAMES, *table.to_numpy().tolist(), *below])
    assert_same_cells(rows, table)
    lines = [302 + i for i, row in enumerate(below) if row]
    assert passed_over(source)["totals"] == lines and not source.broken_lines


@pytest.mark.parametrize(
    "last",
    [
        ["Total", "2024-01-01", "Lyon", "50.00", "3"],
        ["A1300", "", "", "", ""],
        ["Bob Smith", "", "", "", ""],
        ["A1300", "2024-01-01", "Lyon", "99999.00", "9999"],
    ],
)
def test_a_dirty_last_row_is_data(read_grid, table, last):
    table.loc[300] = last
    assert_same_cells(read_grid([NAMES, *table.to_numpy().tolist()])[0], table)
