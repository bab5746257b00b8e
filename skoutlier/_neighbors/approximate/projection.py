"""Linear maps to a few columns, which keep near rows near."""

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.brute.products import Centred, Frame
from skoutlier._neighbors.search import spread_sample
from skoutlier._numba.threads import map_chunks, serial_blas

PROJECTIONS = ("sparse", "pca")


class Projection:
    """Maps dense or sparse rows to float32 rows of at most ``n_components`` columns."""

    def __init__(
        self, rows: Rows, kind: str, n_components: int, rng: np.random.RandomState
    ) -> None:
        sample = rows[spread_sample(rows.shape[0], 1000 + 10 * n_components)]
        if sparse.issparse(rows):
            # The matrix needs a row only for the columns that it can learn from.
            self._columns = np.unique((sample if kind == "pca" else rows).indices)
            self._frame = Frame(np.empty(0), 1 / np.abs(rows.data).max())
        else:
            self._frame = Frame.around(rows)
        sample = self._centre(sample)
        if kind == "pca":
            self._matrix = _principal_axes(sample, n_components, rng)
        else:
            # Achlioptas's entries. Their common factor, the root of 3, changes no order.
            entries = np.array([1, 0, 0, 0, 0, -1], np.float32)
            self._matrix = rng.choice(entries, (sample.shape[1], n_components))

    @property
    def n_components(self) -> int:
        return self._matrix.shape[1]

    def __call__(self, rows: Rows, n_jobs: int | None) -> Array:
        images = np.empty((rows.shape[0], self.n_components), np.float32)

        def project_chunk(start: int, stop: int) -> None:
            images[start:stop] = self._centre(rows[start:stop]) @ self._matrix

        with serial_blas():
            map_chunks(project_chunk, len(images), 512, n_jobs)
        return images

    def _centre(self, rows: Rows) -> Rows:
        if not sparse.issparse(rows):
            return Centred.of(rows, self._frame).values[: len(rows)]
        scaled = rows[:, self._columns] * self._frame.scale
        scaled.data = scaled.data.clip(-1e14, 1e14)
        return scaled.astype(np.float32)


def _principal_axes(
    sample: Rows, n_components: int, rng: np.random.RandomState
) -> Array:
    # Far rows are drawn in, or a single outlier would take an axis, and the digits.
    sizes = np.sqrt((sample * sample).sum(axis=1, dtype=np.float64))
    usual = np.quantile(sizes, 0.9) or sizes.max() or 1.0
    sample = sample * (1 / np.maximum(sizes, usual)).astype(np.float32)[:, None]
    sample = sample.tocsr() if sparse.issparse(sample) else sample - sample.mean(axis=0)
    with serial_blas():
        axes = randomized_svd(sample, n_components, n_iter=2, random_state=rng)[2]
    return np.ascontiguousarray(axes.T)
