"""Choosing the reader for a path."""

import re
import shutil
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from skoutlier._tables.sources.base import Source
from skoutlier._tables.sources.file import naming
from skoutlier._tables.sources.layout import Request

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON = {".json", ".jsonl", ".ndjson"}


def path_source(
    location: str,
    request: Request,
    stack: ExitStack,
    sheet: str | None,
    encoding: str | None,
    separator: str | None,
) -> Source:
    """Open a file or a folder, or standard input for "-". ``stack`` holds a pipe's copy."""
    path = Path(location).expanduser()
    name = "standard input" if location == "-" else path.name
    if location == "-" or path.is_fifo():  # A pipe can be read only once.
        pipe = (
            sys.stdin.buffer
            if location == "-"
            else stack.enter_context(path.open("rb"))
        )
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "input")
        with path.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
    if _is_parquet(path):
        from skoutlier._tables.sources.parquet import ParquetSource

        return ParquetSource(path, name, request)
    if path.suffix.lower() in _WORKBOOKS:
        from skoutlier._tables.sources.workbook import WorkbookSource

        return WorkbookSource(path, name, sheet, request)
    from skoutlier._tables.sources.text import TextFile

    with naming(name):
        file = TextFile(path, encoding)
        with closing(file.blocks(1000)) as blocks:
            is_json = re.match(rb'\s*(\[\s*)?\{\s*"', next(blocks, b""))
    if is_json or _JSON & {suffix.lower() for suffix in path.suffixes[-2:]}:
        from skoutlier._tables.sources.records import json_source

        return json_source(file, name, request)
    from skoutlier._tables.sources.delimited import DelimitedSource

    return DelimitedSource(file, name, separator, request)


def _is_parquet(path: Path) -> bool:
    if path.is_dir() or path.suffix.lower() in (".parquet", ".pq"):
        return True
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15"
