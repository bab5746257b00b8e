"""The evidence on an alarm: how the row compares with normal rows near it."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.magnitude import largest_size
from skoutlier._core.types import TIE, Array, Rows, Table
from skoutlier._core.validation import check_rows
from skoutlier._meta.reducer.normal_rows import NormalRows
from skoutlier._meta.reducer.surroundings import Surroundings
from skoutlier._meta.reducer.z_scores import (
    columns_beyond,
    squared_distances,
    widened_z_scores,
)
from skoutlier._numba.threads import take_rows

#: With fewer normal rows, one that is left out may not have two neighbours.
FEWEST_NORMAL_ROWS = 4


class Evidence(BaseEstimator):
    """Measures rows against the normal ones. It sees rows as the detector does."""

    COLUMNS = "p_value", "beyond_2_sigma", "beyond_3_sigma", "column", "z_score"

    def __init__(self, n_neighbors: int, n_jobs: int | None) -> None:
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def check(self, X: Table, *, reset: bool) -> Rows:
        """Return ``X`` in the form that the other methods take."""
        return check_rows(self, X, reset=reset)

    def fit(self, rows: Rows, is_normal: Array, calibrating: Array) -> Self:
        """Learn the normal rows, and the distances of those at ``calibrating``."""
        normal = take_rows(rows, np.flatnonzero(is_normal), self.n_jobs)
        self._fillers = _fillers(normal)
        self.normal_ = NormalRows(self._filled(normal), self.n_neighbors, self.n_jobs)
        sample = take_rows(rows, calibrating, self.n_jobs)
        self._calibrating, _ = RowLookup.of(fingerprints(sample, self.n_jobs))
        self.calibration_ = np.sort(self._distances(sample, is_normal[calibrating]))
        return self

    def p_values(self, rows: Rows) -> Array:
        """Return the share of the calibrating rows that are at least as far off.

        The row itself is counted once, whether or not it is one of them.
        """
        n_nearer = self.calibration_.searchsorted(self._distances(rows) * (1 - TIE))
        is_new = self._calibrating.find(fingerprints(rows, self.n_jobs)) < 0
        n_rows = len(self.calibration_) + is_new
        return np.maximum(n_rows - n_nearer, 1) / n_rows

    def columns_beyond(self, rows: Rows) -> Array:
        """Count each row's columns with |z| above 2, and those with |z| above 3."""
        return np.concatenate(self._compare(rows, columns_beyond))

    def z_scores(self, rows: Rows) -> Rows:
        """Return each row's z-score in each column; sparse rows give sparse ones."""

        def in_all_columns(around: Surroundings) -> Rows:
            z = widened_z_scores(around)
            if not len(around.columns):
                return sparse.csr_array(z) if sparse.issparse(rows) else z
            owners, places = z.nonzero()
            at = owners, around.columns[owners, places]
            z = sparse.csr_array((z[owners, places], at), (len(z), rows.shape[1]))
            return z if sparse.issparse(rows) else z.toarray()

        stack = sparse.vstack if sparse.issparse(rows) else np.vstack
        return stack(self._compare(rows, in_all_columns))

    def table(self, rows: Rows, names: list[Any]) -> dict[str, Any]:
        """Return the columns of FPReducer's review that hold the evidence on rows."""
        shares = self.columns_beyond(rows) / rows.shape[1]
        z = self.z_scores(rows)
        worst = abs(z).argmax(axis=1)
        columns = [names[column] for column in worst]
        values = (
            self.p_values(rows),
            *shares.T,
            columns,
            z[np.arange(len(worst)), worst],
        )
        return dict(zip(self.COLUMNS, values, strict=True))

    def _distances(self, rows: Rows, held_out: Array | None = None) -> Array:
        return np.concatenate(self._compare(rows, squared_distances, held_out))

    def _compare(
        self, rows: Rows, summarise: Any, held_out: Array | None = None
    ) -> list[Any]:
        rows = self._filled(rows)
        return self.normal_.compare(rows, summarise, self.n_jobs, held_out)

    def _filled(self, rows: Rows) -> Rows:
        if not np.isnan(largest_size(rows)):
            return rows
        if not sparse.issparse(rows):
            return np.where(np.isnan(rows), self._fillers, rows)
        rows = rows.astype(rows.dtype)
        gaps = np.isnan(rows.data)
        rows.data[gaps] = self._fillers[rows.indices[gaps]]
        return rows


def _fillers(normal: Rows) -> Array:
    """Return what stands for a missing value in each column.

    Where normal rows have gaps too, it is their median. Elsewhere a gap is unusual
    in itself, and it is a value far beyond all of theirs.
    """
    is_sparse = sparse.issparse(normal)
    cells = normal.data if is_sparse else normal.ravel()
    gaps = np.empty(0, int)
    if np.isnan(largest := largest_size(cells)):
        gaps = np.flatnonzero(np.isnan(cells))
        largest = largest_size(np.nan_to_num(cells))
    far = min(10 * (largest or 1), float(np.finfo(normal.dtype).max))
    fillers = np.full(normal.shape[1], far, normal.dtype)
    for column in np.unique(normal.indices[gaps] if is_sparse else gaps % len(fillers)):
        values = normal[:, [column]]
        values = values.toarray() if is_sparse else values
        present = values[~np.isnan(values)]
        fillers[column] = np.median(present) if len(present) else 0
    return fillers
