"""What a pass over rows needs, wherever the rows are: chunks, and an accumulator."""

from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")


class Accumulator(Protocol[Result]):
    """The running state of one pass.

    One accumulator may get every chunk. In parallel, each partition has its own, and
    further ones merge their results, in the order of the rows. An accumulator copies
    what it keeps of a chunk, and never changes a result, since a task may run twice.
    """

    def add(self, chunk: Any) -> None: ...

    def merge(self, result: Result) -> None: ...

    def finish(self) -> Result: ...


def chunk_length(n_columns: int) -> int:
    """Return the number of rows in a chunk: 8 MB, which stay in cache between steps."""
    return max(64, 2**20 // n_columns)
