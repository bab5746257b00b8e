"""A Parquet file or folder as a source."""

from collections.abc import Generator, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from skoutlier._cells._source import chunk_length
from skoutlier.external._layout import Layout, Request
from skoutlier.external._stream import StreamSource


def parquet_source(path: str, request: Request, n_jobs: int | None) -> StreamSource:
    """Read the files in the order of their paths."""
    dataset = ds.dataset(path, format="parquet", partitioning="hive")
    if not dataset.files:
        raise FileNotFoundError(f"The folder {path!r} holds no Parquet file.")
    index = (dataset.schema.pandas_metadata or {}).get("index_columns", [])
    layout = request.resolve(
        dataset.schema.names, [name for name in index if isinstance(name, str)]
    )

    def read() -> Generator[Any, None, None]:
        for file in dataset.get_fragments():
            yield from _batches(file, layout)

    return StreamSource(read, layout, dataset.count_rows(), n_jobs)


def _batches(file: Any, layout: Layout) -> Iterator[Any]:
    """Read through a buffer, which bounds the memory however large a row group is.

    The dataset's own scanner reads ahead of a slow consumer, by hundreds of megabytes.
    """
    from_path = ds.get_partition_keys(file.partition_expression)
    with pq.ParquetFile(file.path, buffer_size=2**20, pre_buffer=False) as parquet:
        for batch in parquet.iter_batches(
            chunk_length(len(layout.columns)),
            columns=[name for name in layout.needed if name not in from_path],
        ):
            for name in from_path.keys() & layout.needed:
                batch = batch.append_column(
                    name, pa.repeat(from_path[name], len(batch))
                )
            yield batch
