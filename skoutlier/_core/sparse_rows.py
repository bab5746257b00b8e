"""Sparse rows in the forms that kernels take and make."""

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows

#: A CSR array as kernels take it: ``indptr``, ``indices``, ``data``.
Csr = tuple[Array, Array, Array]


def csr_parts(matrix: Rows, start: int = 0, stop: int | None = None) -> Csr:
    """Return the arrays of a range of rows, with no copy."""
    return (
        matrix.indptr[start : None if stop is None else stop + 1],
        matrix.indices,
        matrix.data,
    )


def as_csr(rows: Rows) -> Rows:
    """Return sparse rows as they are, and dense ones as a CSR array of float64."""
    if sparse.issparse(rows):
        return rows
    at = np.flatnonzero(rows != 0)  # Several times as quick as SciPy's conversion.
    starts = at.searchsorted(np.arange(len(rows) + 1) * rows.shape[1])
    values = rows.ravel()[at].astype(np.float64)
    return sparse.csr_array((values, at % rows.shape[1], starts), shape=rows.shape)
