"""Opening what the user names as a source of rows."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any
from warnings import warn

import pandas as pd

from skoutlier._core.frames import name_columns
from skoutlier._tables.sources import header as sheets

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
#: A text file is read this many cells at a time.
_CHUNK_CELLS = 2_000_000


def read_chunks(
    path: Path, name: str, sheet: str | None, encoding: str | None, key: Any
) -> Iterator[pd.DataFrame]:
    """Yield the rows of a workbook or a text file. Errors name the file."""
    try:
        if path.suffix.lower() in _WORKBOOKS:
            chunks = _read_sheet(path, sheet)
        else:
            chunks = _read_text(path, encoding)
        chunk = None
        for chunk in filter(len, chunks):
            yield sheets.with_numbers(chunk, key)
        if chunk is None:
            raise ValueError("It has no rows of data.")
    except UnicodeError as error:
        raise ValueError(
            f"Cannot read {name}: {error}. Name its encoding with --encoding."
        ) from error
    except Exception as error:  # Each format's library has its own kinds of error.
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"Cannot read {name}: {cause}") from error


def _read_sheet(path: Path, name: str | None) -> Iterator[pd.DataFrame]:
    # pandas' own reader would turn errors, such as #DIV/0!, into missing values.
    from python_calamine import CalamineWorkbook, CellError

    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        if name not in (None, *book.sheet_names):
            raise ValueError(f"It has no sheet {name!r}, only {book.sheet_names}.")
        grids = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                preserve_errors=True
            )
            for title in ([name] if name else book.sheet_names)
        }
    name = max(grids, key=lambda n: sum(len(row) - row.count("") for row in grids[n]))
    if len(grids) > 1:
        warn(f"Read the sheet {name!r}. --sheet chooses another.")

    def convert(cell: Any) -> Any:
        if isinstance(cell, float):
            return int(cell) if cell.is_integer() else cell
        if isinstance(cell, datetime.date):
            return pd.Timestamp(cell)
        return cell.value if isinstance(cell, CellError) else cell

    rows = [list(map(convert, row)) for row in grids[name]]
    names, start = sheets.find_header(rows[:200])
    grid = pd.DataFrame(rows[start:], columns=range(len(rows[0])), dtype=object)
    yield sheets.without_footer(
        sheets.named(grid.mask(grid == ""), names)
    ).infer_objects()


def _read_text(path: Path, encoding: str | None) -> Iterator[pd.DataFrame]:
    with _open_bytes(path) as file:
        encoding = encoding or _encoding_of(file.read(2**24))
        file.seek(0)
        text = io.TextIOWrapper(file, encoding)
        lines = list(islice(text, 200))
        text.seek(0)
        start = "".join(lines[:5]).lstrip()[:20]
        is_json = {".jsonl", ".ndjson", ".json"} & {s.lower() for s in path.suffixes}
        if is_json or "".join(start.split()).startswith(('{"', '[{"')):
            yield from _read_json(text, is_array=start.startswith("["))
        else:
            yield from _read_csv(text, [line.replace("\0", "") for line in lines])


@contextmanager
def _open_bytes(path: Path) -> Iterator[Any]:
    if path.suffix.lower() == ".zip":
        with (
            zipfile.ZipFile(path) as archive,
            archive.open(max(archive.infolist(), key=lambda i: i.file_size)) as file,
        ):
            yield file
        return
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
    with openers.get(path.suffix.lower(), open)(path, "rb") as file:
        yield file


def _encoding_of(head: bytes) -> str:
    if head.isascii() and b"\0" not in head:  # Most files need not wait for chardet.
        return "utf-8"
    import chardet

    # A few accents among digits are too little to tell other code pages apart.
    choices = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    found = chardet.detect(
        head, max_bytes=2**24, include_encodings=choices, no_match_encoding="cp1252"
    )["encoding"]
    if found is None:
        raise ValueError(
            "It is not text. Excel, Parquet and compressed files are known by their "
            "endings, such as .xlsx, .parquet and .gz."
        )
    if "1252" in found:
        warn("Read the text as Windows-1252. If letters look wrong, use --encoding.")
    return found


def _read_csv(text: IO[str], lines: list[str]) -> Iterator[pd.DataFrame]:
    import clevercsv

    sample = "".join(lines[:40])[:50_000]
    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|"))
    # In a file of one column, no character separates anything.
    separator = (dialect and dialect.delimiter) or "\x1f"
    csv.field_size_limit(2**30)
    head = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    names, start = sheets.find_header(head)
    width = max(map(len, head))
    chunks = pd.read_csv(
        text,
        sep=separator,
        names=range(width),
        skiprows=start,
        skipinitialspace=True,
        dtype=str,
        keep_default_na=False,
        na_values=[""],
        chunksize=(length := 1000 + _CHUNK_CELLS // width),
    )
    with chunks:
        for chunk in chunks:
            table = sheets.named(chunk, names)
            yield sheets.without_footer(table) if len(chunk) < length else table


def _read_json(text: IO[str], is_array: bool) -> Iterator[pd.DataFrame]:
    if is_array:
        records = iter(json.load(text))
    else:
        records = (_record(line, n) for n, line in enumerate(text, 1) if line.strip())
    columns = None
    while batch := list(islice(records, 100_000)):
        is_nested = any(isinstance(value, dict) for value in batch[0].values())
        chunk = pd.json_normalize(batch) if is_nested else pd.DataFrame(batch)
        columns = chunk.columns if columns is None else columns
        if len(late := chunk.columns.difference(columns)):
            warn(f"The first records lack {name_columns(late)}: not judged.")
        yield chunk.reindex(columns=columns)


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        if isinstance(record := json.loads(line), dict):
            return record
    except json.JSONDecodeError:
        pass
    raise ValueError(f"Line {number} is not one JSON object: {line.strip()[:40]!r}.")
