"""Tables in random dialects, with spoilt lines: each line must be accounted for."""

import csv
import io
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from skoutlier._tables.sources import delimited, open_source, text
from tests.sources.common import cells_of, make_table, passed_over, read

N_ROWS = 60
AWKWARD = ["a, b", "a;b", 'say "hi"', "it's", "two\nlines", "a\n\nb, c", "", "é|"]
SPOILS = ["too many cells", "too few cells", "open quote", "closing quote", "blank"]
QUOTINGS = [
    {},
    {"quoting": csv.QUOTE_ALL},
    {"quoting": csv.QUOTE_ALL, "doublequote": False, "escapechar": "\\"},
    {"quoting": csv.QUOTE_ALL, "quotechar": "'"},
]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 1000),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from(QUOTINGS),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    block_bytes=st.sampled_from([300, 2**20]),
    has_title=st.booleans(),
    has_total=st.booleans(),
    spoils=st.dictionaries(
        st.integers(0, N_ROWS - 1), st.sampled_from(SPOILS), max_size=8
    ),
)
def test_every_line_is_accounted_for(
    seed,
    separator,
    quoting,
    newline,
    encoding,
    block_bytes,
    has_title,
    has_total,
    spoils,
):
    rng = np.random.default_rng(seed)
    table = make_table(N_ROWS, seed).iloc[:, rng.permutation(5)]
    quote = quoting.get("quotechar", '"')
    parts, rows, broken, passed = [], [], [], {}

    def add(record, why=None):
        line = 1 + len(io.StringIO("".join(parts), newline="").readlines())
        parts.append(record + newline)
        if why:
            passed.setdefault(why, []).append(line)
        return line

    def written(cells):
        out = io.StringIO()
        csv.writer(out, delimiter=separator, **quoting).writerow(cells)
        return out.getvalue()[:-2]

    if has_title:
        add("Orders of 2024", "title")
    add(written(table.columns))
    for i, cells in enumerate(table.to_numpy().tolist()):
        spoil, j = spoils.get(i), rng.integers(5)
        if spoil == "blank":
            add("", "blank")
        if spoil is None and rng.random() < 0.2:
            cells[j] = str(rng.choice(AWKWARD))
        record = written(cells)
        if spoil in ("open quote", "closing quote"):
            cells[j] = quote + cells[j] if spoil == "open quote" else cells[j] + quote
            record = separator.join(cells)
        elif spoil == "too many cells":
            record, cells = written([*cells, "x"]), cells[:1] + [""] * 4
        elif spoil == "too few cells":
            record, cells = written(cells[:4]), [*cells[:4], ""]
        line = add(record)
        if spoil in SPOILS[:3]:
            broken.append((line, i, spoil, record))
        rows.append([cell or None for cell in cells])
    if has_total:
        add(written(["Total", "", "", "7", "8"]), "totals")

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(text, "BLOCK_BYTES", block_bytes),
        patch.object(delimited, "_FEWEST_BLOCK_ROWS", 0),
    ):
        path, copy = Path(folder, "table.csv"), Path(folder, "copy.csv")
        path.write_bytes("".join(parts).encode(encoding))
        found, source = read(path, encoding="cp1252")
        assert list(found) == list(table) and cells_of(found) == rows
        assert passed_over(source) == passed
        assert [
            (b.line, b.row, b.problem, b.text) for b in source.broken_lines
        ] == broken

        i = int(rng.choice(sorted(set(range(N_ROWS)) - set(spoils))))
        with open_source(path, encoding="cp1252") as source:
            source.write_copy(copy, {(i, "city"): "Rome"})
        rows[i][list(table).index("city")] = "Rome"
        assert cells_of(read(copy, encoding="cp1252")[0]) == rows
