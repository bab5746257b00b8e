"""JSON Lines or an array of objects as a source. ``{"a": {"b": 1}}`` is column a.b."""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.json
from pandas.api.types import infer_dtype

from skoutlier._core.types import Array
from skoutlier._tables.sources.base import Changes
from skoutlier._tables.sources.file import FileSource, naming
from skoutlier._tables.sources.layout import Request
from skoutlier._tables.sources.lines import Problem
from skoutlier._tables.sources.objects import typed
from skoutlier._tables.sources.text import (
    HEAD_BYTES,
    TextFile,
    count_lines,
    decode_lines,
)

_QUOTED_NUMBER = re.compile(r'"-?(0|[1-9]\d*)(\.\d+)?"')
#: A member's name, up to its value. It follows the object's brace, or the member before.
_NAME = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_SURROGATE = re.compile("[\ud800-\udfff]")


def json_source(file: TextFile, name: str, request: Request) -> FileSource:
    """Read one object a line if some of the first lines are objects, or else one array."""
    with naming(name), closing(file.blocks(HEAD_BYTES)) as blocks:
        lines, _ = decode_lines(next(blocks, b""))
    first = list(islice(filter(str.strip, lines), 10))
    n_objects = sum(_object_in(line) is not None for line in first)
    is_array = "".join(first[:1]).lstrip().startswith("[")
    is_document = is_array or 2 * n_objects < len(first) or len(first) == 1
    return (JsonSource if is_document else JsonLinesSource)(file, name, request)


class _Block(NamedTuple):
    """Some lines as columns, which leave out the blank lines."""

    columns: dict[str, Any]
    is_row: Array
    #: The text and the problem of each broken line, by its position.
    broken: dict[int, tuple[str, Problem]]


class JsonSource(FileSource):
    """An array of objects, or an object that holds one. Each item counts as a line."""

    is_grid = False

    def __init__(self, file: TextFile, name: str, request: Request) -> None:
        self._file = file
        with naming(name), closing(self._blocks()) as blocks:
            columns = next((block.columns for block in blocks if block.columns), None)
            if not columns:
                raise ValueError("It has no rows of data.")
        self._names = list(columns)
        self._texts = {n for n in columns if infer_dtype(columns[n]) == "string"}
        super().__init__(name, request.resolve(self._names), file.notes)

    def _blocks(self) -> Generator[_Block, None, None]:
        yield self._whole

    @cached_property
    def _whole(self) -> _Block:
        items = json.loads(
            b"".join(self._file.blocks()).decode(errors="replace") or "[]"
        )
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
        broken: dict[int, tuple[str, Problem]] = {}
        for i, item in enumerate(items):
            if not isinstance(item, dict):
                items[i], broken[i] = {}, (json.dumps(item), "no object")
        return _Block(_columns(items), np.ones(len(items), bool), broken)

    def _parse(self) -> Generator[pd.DataFrame, None, None]:
        first_line = 1
        for columns, is_row, broken in self._blocks():
            for i, (text, problem) in broken.items():
                self._break(first_line + i, text, problem)
            lines = first_line + np.arange(len(is_row))
            first_line += len(is_row)
            self._pass_over("blank", lines[~is_row].tolist())
            late = [name for name in columns if name not in self._names]
            self._note_late_columns([n for n in late if pd.notna(columns[n]).any()])
            blanks = np.full(is_row.sum(), None)
            rows = {
                name: typed(columns.get(name, blanks), name == self.layout.key)
                for name in self._names
            }
            yield pd.DataFrame(rows).set_axis(lines[is_row])


class JsonLinesSource(JsonSource):
    """One object a line. The columns are those of the first block of lines."""

    #: The types in the first block, if each field has one. pyarrow reads blocks that fit.
    _schema: pa.Schema | None = None

    def _blocks(self) -> Generator[_Block, None, None]:
        for block in self._file.blocks():
            yield self._by_pyarrow(block) or self._by_lines(block)

    def _by_pyarrow(self, block: bytes) -> _Block | None:
        n_lines = count_lines(block)
        n_objects = block.startswith(b"{") + block.count(b"\n{")
        if self._schema is None or n_objects != n_lines:
            return None
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(block),
                parse_options=pyarrow.json.ParseOptions(
                    self._schema, unexpected_field_behavior="error"
                ),
            )
            table.validate(full=True)
        except pa.ArrowException:
            return None
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        if len(table) != n_lines or any(map(pa.types.is_list, table.schema.types)):
            return None
        frame = table.to_pandas(integer_object_nulls=True)
        return _Block(dict(frame.items()), np.ones(n_lines, bool), {})

    def _by_lines(self, block: bytes) -> _Block:
        lines, undecoded = decode_lines(block)
        broken: dict[int, tuple[str, Problem]] = {
            i: (lines[i], "encoding") for i in undecoded
        }
        is_row, records = np.array([not line.isspace() for line in lines], bool), []
        for i in np.flatnonzero(is_row).tolist():
            if (record := _object_in(lines[i])) is None:
                broken[i] = lines[i], "no object"
            records.append(record or {})
        if self._schema is None and records:
            with suppress(pa.ArrowException, OverflowError, UnicodeError):
                self._schema = pa.schema(pa.array(records).type)
        return _Block(_columns(records), is_row, broken)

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
