"""Linear maps to a few columns, which keep near rows near."""

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.brute.products import LARGEST, AffineTransform
from skoutlier._neighbors.brute.pruning import principal_axes
from skoutlier._neighbors.search import spread_sample
from skoutlier._numba.threads import map_chunks, serial_blas

PROJECTIONS = ("sparse", "pca")


def effective_rank(rows: Rows) -> float:
    """Estimate over how many axes the variance is spread, from a sample's angles.

    Between random directions in r dimensions, the mean squared cosine is 1 / r. No
    projection to w columns keeps more of the variance than the root of w / r.
    """
    sample = rows[spread_sample(rows.shape[0], 128)].astype(np.float64)
    # Differences between rows need no mean, which a far row would distort.
    half = sample.shape[0] // 2
    offsets = sample[:half] - sample[half : 2 * half]
    products = safe_sparse_dot(offsets, offsets.T, dense_output=True)
    lengths = np.sqrt(products.diagonal()) + 1e-300
    cosines = products / lengths / lengths[:, None]
    return 1 / max(np.mean(cosines[np.triu_indices(half, 1)] ** 2), 1e-9)


class Projection:
    """Maps dense or sparse rows to float32 rows of at most ``n_components`` columns."""

    @serial_blas()
    def __init__(self, rows: Rows, kind: str, n_components: int, seed: int) -> None:
        sample = rows[spread_sample(rows.shape[0], 1000 + 10 * n_components)]
        if sparse.issparse(rows):
            # The matrix needs a row only for the columns that it can learn from.
            self._columns = np.unique((sample if kind == "pca" else rows).indices)
            self._transform = AffineTransform(np.empty(0), 1 / np.abs(rows.data).max())
        else:
            self._transform = AffineTransform.around(rows)
        sample = self._centre(sample)
        if kind == "pca":
            self._matrix = principal_axes(sample, n_components)
        else:
            # Achlioptas's entries. Their common factor, the root of 3, changes no order.
            entries = np.array([1, 0, 0, 0, 0, -1], np.float32)
            shape = sample.shape[1], n_components
            self._matrix = np.random.RandomState(seed).choice(entries, shape)

    def narrow(self, n_components: int) -> None:
        """Keep only the first columns."""
        self._matrix = self._matrix[:, :n_components].copy()

    @serial_blas()
    def __call__(
        self, rows: Rows, n_jobs: int | None, sum_in: DTypeLike = np.float32
    ) -> Array:
        """Project rows. A sum in float32 depends on the other rows in its batch."""
        matrix = self._matrix.astype(sum_in, copy=False)
        images = np.empty((rows.shape[0], self._matrix.shape[1]), np.float32)

        def project_chunk(start: int, stop: int) -> None:
            images[start:stop] = self._centre(rows[start:stop]) @ matrix

        map_chunks(project_chunk, len(images), 512, n_jobs)
        return images

    def _centre(self, rows: Rows) -> Rows:
        if not sparse.issparse(rows):
            return self._transform(rows).values[: len(rows)]
        scaled = rows[:, self._columns] * self._transform.scale
        scaled.data = scaled.data.clip(-LARGEST, LARGEST)
        return scaled.astype(np.float32)
