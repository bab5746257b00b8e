"""A Parquet file or folder as a source."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skoutlier._core.chunks import chunk_length
from skoutlier._core.files import atomic_path
from skoutlier._tables.sources.base import Changes, StreamSource, read_ahead
from skoutlier._tables.sources.layout import Request, require
from skoutlier._tables.sources.pieces import from_arrow, stored_index


class _File(NamedTuple):
    path: str
    n_rows: int
    #: The columns that it stores, and those of them that are a pandas index.
    names: list[str]
    ids: list[str]
    #: Columns that it does not store: a range for a pandas index, or else one value.
    implied: dict[str, Any]


class ParquetSource(StreamSource):
    """Reads the files in the order of their paths. Each must have every needed column."""

    def __init__(self, path: Path, name: str, request: Request) -> None:
        root = path.resolve(strict=True)
        paths = [str(root)]
        if root.is_dir():
            import pyarrow.dataset

            paths = pyarrow.dataset.dataset(root, pa.schema([]), "parquet").files
        if not paths:
            raise FileNotFoundError(f"The folder {str(path)!r} holds no Parquet file.")
        files = [f for f in map(_describe, paths, _partitions(root, paths)) if f.n_rows]
        if not files:
            raise ValueError("The source has no rows.")
        layout = request.resolve(
            dict.fromkeys(
                name for file in files for name in (*file.names, *file.implied)
            ),
            dict.fromkeys(name for file in files for name in file.ids),
        )
        for file in files:
            owner = f"The file {file.path!r}"
            require(layout.needed, [*file.names, *file.implied], owner)
        super().__init__(
            lambda: read_ahead(self._chunks()),
            layout,
            sum(file.n_rows for file in files),
        )
        self.name, self._files = name, files

    def _chunks(self) -> Generator[Any, None, None]:
        for file in self._files:
            for batch in _batches(file, self.layout.needed):
                yield from_arrow(batch, self.layout)

    def write_parquet(self, path: str | Path, changes: Changes) -> None:
        """Write all columns to one file, with their types, and with some cells changed."""
        if Path(path).resolve() in [Path(file.path) for file in self._files]:
            raise ValueError(f"The copy would overwrite its source, {path}.")
        cells, names = sorted(changes, key=lambda cell: cell[0]), [*self.layout.names]
        batches = (batch for file in self._files for batch in _batches(file, names))
        start, writer = 0, None
        with atomic_path(path) as draft, ExitStack() as stack:
            for batch in batches:
                table = pa.Table.from_batches([batch]).select(names)
                first, last = (
                    bisect_left(cells, (i,)) for i in (start, start + len(batch))
                )
                new = defaultdict[Any, dict[int, Any]](dict)
                for position, name in cells[first:last]:
                    new[name][position - start] = changes[position, name]
                for name in new:
                    column = _with_values(batch[name], new[name])
                    table = table.set_column(
                        names.index(name), table.field(name), column
                    )
                writer = writer or stack.enter_context(
                    pq.ParquetWriter(draft, table.schema)
                )
                writer.write_table(table.cast(writer.schema))
                start += len(batch)


def _with_values(column: pa.Array, new: dict[int, Any]) -> pa.Array:
    kind = (
        column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    )
    # A decimal is made from its digits, not from the nearest float.
    spell = str if pa.types.is_decimal(kind) else lambda value: value
    values = [
        pa.scalar(None if value in (None, "") else spell(value)).cast(kind)
        for value in new.values()
    ]
    order = np.arange(len(column))
    order[list(new)] = len(column) + np.arange(len(new))
    changed = pa.concat_arrays([column.cast(kind), pa.array(values, kind)]).take(order)
    return changed.cast(column.type)


def _partitions(root: Path, paths: list[str]) -> list[dict[str, Any]]:
    """Return the values that folders such as ``day=3`` give to each file.

    pyarrow's own parser takes 0.5 and true for text, reads the folders above a single
    file, and fails where the files store the column too.
    """
    found: list[dict[str, Any]] = []
    for path in paths:
        folders = Path(path).relative_to(root).parent.parts
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
        found.append({unquote(name): unquote(text) for name, text in pairs})
    for name in {name for values in found for name in values}:
        holders = [values for values in found if name in values]
        column = _typed([values[name] for values in holders])
        for values, value in zip(holders, column, strict=True):
            values[name] = value
    return found


def _typed(texts: list[str]) -> Any:
    column = pa.array([None if t == "__HIVE_DEFAULT_PARTITION__" else t for t in texts])
    if any(re.match(r"0\d\d", text) for text in texts):  # A code, unlike month=03.
        return column
    for kind in pa.int64(), pa.float64(), pa.bool_():
        with suppress(pa.ArrowInvalid):
            return column.cast(kind)
    return column


def _describe(path: str, partition: dict[str, Any]) -> _File:
    try:
        with _open(path) as parquet:
            schema, n_rows = parquet.schema_arrow, parquet.metadata.num_rows
    except pa.ArrowInvalid as error:
        raise ValueError(f"Cannot read {path!r} as Parquet: {error}") from error
    ids, implied = stored_index(schema), dict(partition)
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *schema.names):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == n_rows:  # A part of a frame keeps the range of the whole.
                ids.append(index["name"])
                implied[index["name"]] = values
    implied = {name: v for name, v in implied.items() if name not in schema.names}
    return _File(path, n_rows, schema.names, ids, implied)


def _open(path: str) -> pq.ParquetFile:
    """Read through a buffer, which bounds the memory however large a row group is.

    The dataset's own scanner reads ahead of a slow consumer, by hundreds of megabytes.
    """
    # In nanoseconds, Spark's 9999-12-31 would wrap round to 1816.
    return pq.ParquetFile(
        path, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )


def _batches(file: _File, names: list[Any]) -> Iterator[pa.RecordBatch]:
    stored = [name for name in names if name not in file.implied]
    start = 0
    with _open(file.path) as parquet:
        for batch in parquet.iter_batches(chunk_length(len(names)), columns=stored):
            for name in file.implied.keys() & names:
                batch = batch.append_column(
                    name, _implied_column(file.implied[name], start, len(batch))
                )
            start += len(batch)
            yield batch


def _implied_column(implied: Any, start: int, length: int) -> Any:
    if isinstance(implied, range):
        return pa.array(implied[start] + implied.step * np.arange(length))
    return pa.repeat(implied, length)
