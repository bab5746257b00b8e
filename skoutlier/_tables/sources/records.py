"""JSON Lines or an array of objects as a source. ``{"a": {"b": 1}}`` is column a.b."""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._tables.sources.base import Changes
from skoutlier._tables.sources.file import FileSource, naming
from skoutlier._tables.sources.layout import Request
from skoutlier._tables.sources.objects import typed
from skoutlier._tables.sources.text import TextFile, decode_lines

_QUOTED_NUMBER = re.compile(r'"-?(0|[1-9]\d*)(\.\d+)?"')
#: A member's name, up to its value. It follows the object's brace, or the member before.
_NAME = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_SURROGATE = re.compile("[\ud800-\udfff]")


def json_source(file: TextFile, name: str, request: Request) -> FileSource:
    """Read one object a line if some of the first lines are objects, or else one array."""
    with naming(name), closing(file.blocks()) as blocks:
        lines, _ = decode_lines(next(blocks, b""))
    first = list(islice(filter(str.strip, lines), 10))
    n_objects = sum(_object_in(line) is not None for line in first)
    is_array = "".join(first[:1]).lstrip().startswith("[")
    is_document = is_array or 2 * n_objects < len(first) or len(first) == 1
    return (JsonSource if is_document else JsonLinesSource)(file, name, request)


class JsonSource(FileSource):
    """An array of objects, or an object that holds one. Each item counts as a line.

    The columns are those of the first block of lines.
    """

    is_grid = False

    def __init__(self, file: TextFile, name: str, request: Request) -> None:
        self._file = file
        with naming(name), closing(self._blocks()) as blocks:
            records = next(blocks, ([], {}))[0]
            columns = _columns([record for record in records if record])
            if not columns:
                raise ValueError("It has no rows of data.")
        self._names = list(columns)
        self._texts = {
            name
            for name in columns
            if pd.api.types.infer_dtype(columns[name]) == "string"
        }
        super().__init__(name, request.resolve(self._names), file.notes)

    def _blocks(self) -> Generator[tuple[list[Any], dict[int, Any]], None, None]:
        """Yield the object of each line (None if blank), and what is wrong with some."""
        items = json.loads(b"".join(self._file.blocks()).decode(errors="replace"))
        if isinstance(items, dict):
            arrays = list(filter(_holds_objects, items.values()))
            if len(arrays) == 1:
                items = arrays[0]
            elif not arrays and not all(
                type(v) in (dict, list) for v in items.values()
            ):
                items = [items]
        if not isinstance(items, list):
            raise ValueError("It is not one array of objects, nor an object a line.")
        wrong = {
            i: (json.dumps(item), "no object")
            for i, item in enumerate(items)
            if not isinstance(item, dict)
        }
        yield [{} if i in wrong else item for i, item in enumerate(items)], wrong

    def _parse(self) -> Generator[pd.DataFrame, None, None]:
        first_line = 1
        for records, wrong in self._blocks():
            for i, (text, problem) in wrong.items():
                self._break(first_line + i, text, problem)
            lines = first_line + np.arange(len(records))
            first_line += len(records)
            is_row = np.array([record is not None for record in records], bool)
            self._pass_over("blank", lines[~is_row].tolist())
            columns = _columns([record for record in records if record is not None])
            blanks = np.full(is_row.sum(), None)
            rows = {
                name: typed(columns.pop(name, blanks), name == self.layout.key)
                for name in self._names
            }
            self._note_late_columns([n for n in columns if pd.notna(columns[n]).any()])
            yield pd.DataFrame(rows).set_axis(lines[is_row])


class JsonLinesSource(JsonSource):
    """One object a line, read a block at a time."""

    def _blocks(self) -> Generator[tuple[list[Any], dict[int, Any]], None, None]:
        for block in self._file.blocks():
            lines, undecoded = decode_lines(block)
            records = list(map(_object_in, lines))
            wrong = {i: (lines[i], "encoding") for i in undecoded}
            for i, record in enumerate(records):
                if record is None and lines[i].strip():
                    records[i], wrong[i] = {}, (lines[i], "no object")
            yield records, wrong

    def write_copy(self, path: str | Path, changes: Changes) -> None:
        """Write the file again, byte for byte but for some values of unbroken lines."""
        by_line = self._by_line(changes)
        self._file.write_copy(
            path, {line: partial(self._edit, new) for line, new in by_line.items()}
        )

    def _edit(self, new: dict[str, Any], line: str, _: Iterator[str]) -> str:
        for name, cell in new.items():
            cell = cell.item() if isinstance(cell, np.generic) else cell
            value = json.dumps(
                None if cell == "" else cell, ensure_ascii=line.isascii()
            )
            if name not in self._texts and _QUOTED_NUMBER.fullmatch(value):
                value = value[1:-1]  # "12,5" among numbers becomes 12.5.
            if span := _span_of(name, line, 0):
                line = f"{line[: span[0]]}{value}{line[span[1] :]}"
            else:
                end = line.rindex("}")
                comma = ", " * bool(json.loads(line))
                line = f"{line[:end]}{comma}{json.dumps(name)}: {value}{line[end:]}"
        return line


def _object_in(line: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            return record
    return None


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _columns(records: list[dict[str, Any]], prefix: str = "") -> dict[str, Any]:
    """Return each field as an array of objects. An array becomes its JSON text."""
    columns = {}
    for name in dict.fromkeys(
        name for names in dict.fromkeys(map(tuple, records)) for name in names
    ):
        values = [record.get(name) for record in records]
        kinds = set(map(type, values))
        if dict in kinds:
            inner = [value if type(value) is dict else {} for value in values]
            columns.update(_columns(inner, f"{prefix}{name}."))
            values = [None if type(value) is dict else value for value in values]
            if kinds <= {dict, type(None)}:
                continue
        if list in kinds:
            values = [json.dumps(v) if type(v) is list else v for v in values]
        if str in kinds and _SURROGATE.search(
            "".join(v for v in values if type(v) is str)
        ):
            values = [
                _SURROGATE.sub("\ufffd", v) if type(v) is str else v for v in values
            ]
        columns[_SURROGATE.sub("\ufffd", prefix + name)] = np.array(values, object)
    return columns


def _span_of(path: str, line: str, start: int) -> tuple[int, int] | None:
    """Return where a column's value lies, in the object that begins at ``start``."""
    while member := _NAME.match(line, start):
        name = json.loads(member[1])
        value, start = json.JSONDecoder().raw_decode(line, member.end())
        if name == path:
            return member.end(), start
        is_parent = isinstance(value, dict) and path.startswith(f"{name}.")
        if is_parent and (span := _span_of(path[len(name) + 1 :], line, member.end())):
            return span
    return None
