"""Writing tables in the format that a file's ending names, and never over an input."""

import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

FORMATS = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson")
#: Where a spreadsheet would start a formula: at the start of a cell, or after whatever it
#: may take for a separator. A signed number is none.
_FORMULA = re.compile(
    r"(?:^|(?<=[;,|\t\r\n]))"
    r"(?![\s\"]*[-+][\d.,]*\d(?:e[-+]?\d+)?(?:$|[;,|\t\r\n]))"
    r"(?=[\s\"]*[-=+@])"
)
_SIGN = re.compile("[-=+@]")
#: So many rows are turned into text at a time.
_BLOCK = 20_000


def cell_text(cell: Any) -> str:
    """Write a cell as a table would show it."""
    if isinstance(cell, str):
        return cell
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, float | np.floating):
        return f"{cell:.7g}" if isinstance(cell, np.float32) else f"{cell:.15g}"
    return str(cell).removesuffix(" 00:00:00") if hasattr(cell, "date") else str(cell)


class TableWriter:
    """Writes chunks of rows, without their index, to a new file.

    Parquet is written at the end, since only all chunks tell a column's type.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._format = path, path.suffix.lower()
        self._held: list[pd.DataFrame] = []

    def add(self, chunk: pd.DataFrame) -> None:
        if self._format == ".parquet":
            self._held.append(chunk)
            return
        for start in range(0, max(len(chunk), 1), _BLOCK):
            self._append(chunk.iloc[start : start + _BLOCK])

    def _append(self, chunk: pd.DataFrame) -> None:
        is_new, cells = not self._path.exists(), chunk.astype(object)
        with self._path.open("a", 1 << 20, "utf-8", "backslashreplace", "") as file:
            if self._format in (".csv", ".tsv"):
                texts = cells.map(_for_spreadsheet).rename(columns=_for_spreadsheet)
                separator = "," if self._format == ".csv" else "\t"
                texts.to_csv(file, sep=separator, index=False, header=is_new)
                return
            names = [str(name) for name in chunk.columns]
            for row in cells.to_numpy():
                record = dict(zip(names, map(for_json, row), strict=True))
                print(json.dumps(record, default=cell_text), file=file)

    def finish(self) -> None:
        if self._held:
            table = pd.concat(self._held)
            for name, cells in table.items():
                if pd.api.types.infer_dtype(cells) in ("mixed", "mixed-integer"):
                    table[name] = as_text(cells)
            table.rename(columns=str).to_parquet(self._path, index=False)


def as_text(cells: Iterable[Any]) -> Any:
    """Return cells as an array of strings, in which missing ones stay missing."""
    return pd.array([cell_text(cell) or None for cell in cells], "string")


def for_json(cell: Any) -> Any:
    """Return a cell as a value that JSON has."""
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    is_plain = isinstance(cell, int | str | list | tuple | dict) or (
        isinstance(cell, float) and np.isfinite(cell)
    )
    return cell if is_plain else cell_text(cell) or None


def _for_spreadsheet(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else repr(float(cell)).removesuffix(".0")
    text = cell_text(cell)
    return _FORMULA.sub("'", text) if _SIGN.search(text) else text


def check_targets(targets: Iterable[Any], inputs: Iterable[Any]) -> None:
    """Refuse to write over an input, one file twice, or where no file can be."""
    paths = [Path(target).resolve() for target in targets if target]
    locations = [os.fspath(i) for i in inputs if isinstance(i, str | os.PathLike)]
    for path in paths:
        if paths.count(path) > 1:
            raise ValueError(f"Two results would go to the same file, {path.name}.")
        if not path.parent.is_dir():
            raise ValueError(
                f"Cannot write {path.name}: there is no folder {path.parent}."
            )
        if path.exists() and not path.is_file():
            raise ValueError(f"Cannot write {path}: it is not a regular file.")
        if any(_is_part_of(path, location) for location in locations):
            raise ValueError(f"Will not write {path}: it is part of the input.")


def _is_part_of(path: Path, location: str) -> bool:
    """Whether a path is an input file under any name, or a table in an input folder."""
    with suppress(OSError, ValueError):  # What does not exist cannot be overwritten.
        if location == "-":
            return os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
        # A database in a file is named like sqlite:///shop.db?mode=ro.
        name = location.split(":///", 1)[-1].removeprefix("file:")
        name = name.partition("?")[0] if "://" in location else name
        source = Path(name).expanduser()
        if source.is_dir():
            return path.suffix == ".parquet" and path.is_relative_to(source.resolve())
        return path.samefile(source)
    return False
