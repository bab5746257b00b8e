"""A Parquet file or folder as a source."""

from collections.abc import Generator
from typing import Any

import pyarrow.dataset as ds

from skoutlier._cells._source import chunk_length
from skoutlier.external._layout import Request
from skoutlier.external._stream import StreamSource

# Reading through a buffer bounds the memory, however large a row group is.
_BUFFERED = ds.ParquetFragmentScanOptions(
    use_buffered_stream=True, buffer_size=2**20, pre_buffer=False
)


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
        yield from dataset.to_batches(
            columns=layout.needed,
            batch_size=chunk_length(len(layout.columns)),
            batch_readahead=2,
            fragment_readahead=1,
            fragment_scan_options=_BUFFERED,
        )

    return StreamSource(read, layout, dataset.count_rows(), n_jobs)
