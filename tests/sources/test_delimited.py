"""CSV and TSV files as people save them: every cell is read, and every line is counted."""

import csv
import gzip
import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skoutlier._tables.sources import open_source
from tests.sources.common import (
    assert_same_cells,
    broken,
    cells_of,
    lines_of,
    passed_over,
    read,
    write,
)

ESCAPED = {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL}


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "options", [{}, {"quoting": csv.QUOTE_ALL}, ESCAPED, {"quotechar": "'"}]
)
@pytest.mark.parametrize("column", ["order", "city", "items"])
def test_dialects(table, separator, options, column):
    awkward = [f'pipe 12"{separator} steel', "two\nlines", "O'Neil, Bob", " NA "]
    table.loc[::7, column] = np.resize(awkward, len(table[::7]))
    table.to_csv("table.csv", index=False, sep=separator, **options)
    rows, source = read("table.csv")
    assert_same_cells(rows, table)
    assert not source.notes and not source.broken_lines


@pytest.mark.parametrize("options", [ESCAPED, {"quotechar": "'"}])
def test_quoting_that_first_shows_late(table, options):
    table = pd.concat([table] * 4, ignore_index=True)
    table.loc[1100, "city"] = 'Lyon, "FR"'
    table.to_csv("table.csv", index=False, **options)
    assert_same_cells(read("table.csv")[0], table)


def test_cells_keep_their_text_in_arrow_columns():
    rows, _ = read(write(["a,b,c", "007,1.10,NA", "+1, 2 ,null", "1e3,,-"]))
    assert cells_of(rows) == [
        ["007", "1.10", "NA"],
        ["+1", " 2 ", "null"],
        ["1e3", None, "-"],
    ]
    assert all(isinstance(dtype, pd.ArrowDtype) for dtype in rows.dtypes)


def test_spaces_after_the_separators(table):
    table.loc[::9, "city"] = "Lyon, FR"
    table.loc[5, "price"] = ""
    lines = [
        ", ".join(f'"{cell}"' if "," in cell else cell for cell in row)
        for row in [list(table), *table.to_numpy().tolist()]
    ]
    assert_same_cells(read(write(lines))[0], table)


@pytest.mark.parametrize("names", [["a", "b"], ["Preis, EUR", "Gewicht, kg"], False])
def test_decimal_commas_are_no_separators(table, names):
    prices = table["price"].str.replace(".", ",")
    table = pd.DataFrame({"a": prices, "b": prices[::-1].to_numpy()})
    lines = lines_of(table, sep=";", header=names)
    lines[40] += ";"
    lines[50] += ";"
    rows, source = read(write(lines))
    assert cells_of(rows) == cells_of(table) and len(source.broken_lines) == 2


@pytest.mark.parametrize("tags", ["a|b", "a;b;c;d", "1|2|3"])
def test_lists_inside_cells_are_no_columns(table, tags):
    table = table[["order"]].assign(tags=tags)
    assert_same_cells(read(write(lines_of(table)))[0], table)


def test_files_that_were_joined(table):
    parts = [table[i : i + 50].to_csv(index=False) for i in range(0, 300, 50)]
    Path("table.csv").write_bytes(b"".join(part.encode("utf-8-sig") for part in parts))
    rows, source = read("table.csv")
    assert broken(source) == [(51 * i + 1, 51 * i - 1, "header") for i in range(1, 6)]
    assert_same_cells(rows.drop([line.row for line in source.broken_lines]), table)


def test_one_column_with_decimal_commas(table):
    prices = table["price"].str.replace(".", ",").tolist()
    rows, source = read(write(["price", *prices]))
    assert rows["price"].tolist() == prices and "separator=" in source.notes[0]
    rows, source = read(write(prices))
    assert rows.shape == (300, 2) and "separator=" in source.notes[0]
    assert read("table.csv", separator=";")[0].iloc[:, 0].tolist() == prices


def test_one_column_of_text_with_a_few_commas(table):
    table.loc[::10, "city"] = "Lyon, FR"
    assert_same_cells(read(write(["city", *table["city"]]))[0], table[["city"]])


def test_a_named_separator(table):
    assert "separator=" in read(write(lines_of(table, sep=" ")))[1].notes[0]
    assert_same_cells(read("table.csv", separator=" ")[0], table)
    assert_same_cells(read(write(lines_of(table, sep="\t")), separator=r"\t")[0], table)
    with pytest.raises(ValueError, match="one sign"):
        read("table.csv", separator="::")


def test_a_header_that_is_one_name_short(table):
    lines = lines_of(table.set_index("order"), index=True, index_label=False)
    rows, source = read(write(lines))
    assert_same_cells(rows, table.rename(columns={"order": "column 1"}))
    assert "one name short" in source.notes[0]


@pytest.mark.parametrize(
    ("header_end", "row_end"), [(",", ","), ("", ","), (",,", ""), (",", ",,")]
)
def test_separators_at_the_ends_of_lines(table, header_end, row_end):
    header, *lines = lines_of(table)
    rows, source = read(
        write([header + header_end, *(line + row_end for line in lines)])
    )
    assert_same_cells(rows, table)
    assert not source.broken_lines


def test_a_writer_that_leaves_out_empty_last_cells(table):
    table.loc[table.index % 3 > 0, "items"] = ""
    rows, source = read(write([line.rstrip(",") for line in lines_of(table)]))
    assert_same_cells(rows, table)
    assert not source.broken_lines and "too few cells" in source.notes[0]


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("later", ["Nice", 'Nice 27"', '"Nice', '"Nice, FR"'])
@pytest.mark.parametrize("distance", [1, 200])
def test_a_stray_quote_swallows_no_row(table, separator, later, distance):
    table.loc[[40, 40 + distance], "city"] = '"Best', later
    lines = [separator.join(row) for row in [list(table), *table.to_numpy().tolist()]]
    rows, source = read(write(lines))
    assert_same_cells(rows, table.replace('"Nice, FR"', "Nice, FR"))
    expected = [40, 40 + distance] if later == '"Nice' else [40]
    assert broken(source) == [(row + 2, row, "open quote") for row in expected]
    assert source.broken_lines[0].text == lines[41]


def test_stray_quotes_among_rows_that_begin_differently():
    lines = ["1.5\twater only"] * 30
    lines[5], lines[25] = '1.5\t"1% sugar', '1.5\twater only"'
    rows, source = read(write(["weight\tfood", *lines]))
    assert len(rows) == 30 and broken(source) == [(7, 5, "open quote")]


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize(
    "text", ["12 High St\nLondon, NW1, UK, Europe, Earth", "a\n\nb\r\nc", 'say\n"hi"\n']
)
@pytest.mark.parametrize("column", ["order", "items"])
def test_cells_of_several_lines_are_no_stray_quotes(table, text, column):
    table[column] = text
    table.to_csv("table.csv", index=False)
    rows, source = read("table.csv")
    assert_same_cells(rows, table)
    assert not source.broken_lines


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("row", [0, 100, 299])
def test_a_ragged_line_is_a_row_wherever_it_is(table, row):
    lines = lines_of(table)
    lines[row + 1] = "A7,2024-01-01,Lyon, FR,50.00,3"
    lines[151] = "A8,2024-01-01,Ly"
    rows, source = read(write(lines))
    table.loc[row] = ["A7", "", "", "", ""]
    table.loc[150] = ["A8", "2024-01-01", "Ly", "", ""]
    assert_same_cells(rows, table)
    assert sorted(broken(source), key=lambda line: line[2]) == [
        (152, 150, "too few cells"),
        (row + 2, row, "too many cells"),
    ]
    reasons = " ".join(line.reason for line in source.broken_lines)
    assert f"line {row + 2} has 6 cell(s), but the table has 5 columns" in reasons


@pytest.mark.parametrize("end", ["A1", 'A1,2024-01-01,Lyon,50.00,"3'])
def test_a_file_that_was_cut_off(table, end):
    Path("table.csv").write_text(table.to_csv(index=False) + end, "utf-8")
    rows, source = read("table.csv")
    assert len(rows) == 301 and [line.row for line in source.broken_lines] == [300]


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_blank_lines_are_counted(table, newline):
    lines = lines_of(table)
    lines[100:100] = ["", "  ", ",,,,"]
    rows, source = read(write([*lines, ""], newline=newline))
    assert_same_cells(rows, table)
    assert passed_over(source) == {"blank": [101, 102, 103, 305]}
    assert "4 blank line(s), from line 101" in source.notes[0]


@pytest.mark.parametrize("named", [None, "utf-8", "cp1251"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_unicode_is_read_whatever_encoding_is_named(table, encoding, named):
    rows, source = read(write(lines_of(table), encoding=encoding), encoding=named)
    assert_same_cells(rows, table)
    assert not source.notes


def test_other_encodings(table):
    rows, source = read(write(lines_of(table), encoding="cp1252"))
    assert_same_cells(rows, table)
    assert "Windows-1252" in source.notes[0]
    table = table.replace("Köln", "Омск")
    write(lines_of(table), encoding="cp1251")
    assert_same_cells(read("table.csv", encoding="cp1251")[0], table)


def test_a_wrong_byte_breaks_only_its_line(table):
    text = table.to_csv(index=False).encode().replace(b"A1200", b"A\xf6")
    Path("table.csv").write_bytes(text)
    rows, source = read("table.csv", encoding="utf-8")
    assert_same_cells(rows, table.replace("A1200", "A\ufffd"))
    assert broken(source) == [(202, 200, "encoding")]


def test_a_mark_that_begins_a_block_is_text():
    Path("table.csv").write_text("a,b\n\ufeff", "utf-8")
    assert broken(read("table.csv")[1]) == [(2, 0, "too few cells")]


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip"])
def test_compressed(table, ending):
    table.to_csv(f"table.csv.{ending}", index=False)
    assert_same_cells(read(f"table.csv.{ending}")[0], table)
    with open_source(f"table.csv.{ending}") as source:
        source.write_copy(f"copy.csv.{ending}", {(3, "city"): "Rome"})
    table.loc[3, "city"] = "Rome"
    assert_same_cells(pd.read_csv(f"copy.csv.{ending}", dtype=str), table)


def test_a_zip_of_several_files_lists_them(table):
    with zipfile.ZipFile("months.zip", "w") as archive:
        archive.writestr("2024/jan.csv", table.to_csv(index=False))
        archive.writestr("__MACOSX/2024/._jan.csv", "\0")
    assert_same_cells(read("months.zip")[0], table)
    with zipfile.ZipFile("months.zip", "a") as archive:
        archive.writestr("2024/feb.csv", table.to_csv(index=False))
    with pytest.raises(ValueError, match=r"months.zip.*jan.csv.*feb.csv"):
        read("months.zip")


def test_standard_input(table, monkeypatch):
    text = table.to_csv(index=False).encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    rows, source = read("-")
    assert_same_cells(rows, table)
    assert source.name == "standard input"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "It is empty"),
        ("a.csv", b"\n,,\n", "It is empty"),
        ("a.csv", b"a,b\n", "no rows"),
        ("a.csv", b"a,b", "no rows"),
        ("a.csv", bytes(range(256)) * 9, "not text"),
        ("a.csv.gz", b"a,b\n", "gzip"),
        ("a.csv.gz", gzip.compress(b"a,b\n1,2\n")[:-9], "ended before"),
        ("a.xlsx", b"a,b\n", "Cannot read a.xlsx"),
        ("a.parquet", b"a,b\n", "a.parquet"),
    ],
)
def test_a_file_that_cannot_be_read(name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read(name)


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_copy_changes_only_the_given_cells(table, encoding):
    def file(name, *rows):
        header, *lines = lines_of(table, sep=";")
        lines = ["Orders", "", header, *lines[:9], *rows, "", *lines[9:], "Total;;;9;9"]
        return Path(write(lines, name, encoding, "\r\n"))

    slips = ['B1;2024-01-01;"Best;1.0;1', "B2;x;y;z;1;2"]
    old = file("old.csv", *slips, '"B3";"two\nlines";"Lyom";01.50;3', "B4;;Nise;1;2")
    new = file("new.csv", *slips, '"B3";"two\nlines";"Lyon";01.50;', 'B4;;"a;""b";1;2')
    changes = {(11, "city"): "Lyon", (11, "items"): None, (12, "city"): 'a;"b'}
    with open_source(old, ignore=["day"]) as source:
        source.write_copy("copy.csv", changes | {(9, "city"): "Best"})
        assert Path("copy.csv").read_bytes() == new.read_bytes()
        source.write_copy("copy.csv", {})
        assert Path("copy.csv").read_bytes() == old.read_bytes()
        with pytest.raises(ValueError, match="overwrite"):
            source.write_copy(old, changes)
