"""The base detectors that learn from a sample, and what each of them is given."""

import warnings
from typing import Any

import numpy as np

from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.types import Array
from skoutlier._detectors.auto.coordinates import Coordinates
from skoutlier._detectors.auto.groups import Distance, Floors, Gaps, Minorities
from skoutlier._detectors.auto.imputation import Imputer
from skoutlier._detectors.auto.marginals import ColumnDensity, LowValues, SharedPattern
from skoutlier._detectors.knn import KNNDetector
from skoutlier._detectors.sampled import (
    MahalanobisDetector,
    SampledKNNDetector,
)
from skoutlier._numba.compiling import read_only
from skoutlier._numba.threads import serial_blas


def row_detectors(novelty: bool, n_rows: int, **shared: Any) -> dict[str, Any]:
    """Return the detectors that judge whole rows, by name.

    A row is best compared with its nearest neighbours, if those are known to be normal.
    If not, outliers would vouch for each other, and a robust distance takes that part.
    """
    # Only its surest scores count, and a small sample is enough for those.
    local = SampledKNNDetector(relative=True, max_samples=512, **shared)
    if novelty:
        distance = KNNDetector(min(2, n_rows - 1), method="mean", **shared)
        return {"distance": distance, "local": local}
    distance = MahalanobisDetector(damped=True, max_samples=n_rows, **shared)
    return {"mahalanobis": distance, "local": local}


class SampleEnsemble:
    """Scores encoded rows as a whole, and by their single values.

    Parameters
    ----------
    sample : ndarray
        Encoded rows in random order.
    is_label : ndarray
        Marks the features that hold codes of labels.
    detectors : dict
        The :func:`row_detectors`. They are fitted here, unless they come from a file.
    n_rows : int
        The number of rows that the sample is drawn from.
    """

    def __init__(
        self, sample: Array, is_label: Array, detectors: dict[str, Any], n_rows: int
    ) -> None:
        self.sample, self.detectors, self.n_rows = read_only(sample), detectors, n_rows
        self._is_label, self._novelty = is_label, "distance" in detectors
        self._lookup = RowLookup.of(fingerprints(self.sample, 1))[0]
        self._coordinates = Coordinates(sample)
        # Codes rise as labels get rarer, so an unseen label comes after them all.
        self._unseen_codes = np.fmax.reduce(sample, initial=0) + 1
        z_scores, coordinates = self._transform(sample)
        with serial_blas():  # Threads would round differently on each machine.
            self._impute = Imputer(z_scores, is_label)
        for name, detector in detectors.items():
            if not hasattr(detector, "offset_"):
                # Its advice, such as to drop duplicates, is not for our users.
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    detector.fit(self._whole_rows(z_scores, coordinates)[name])
                detector.set_params(n_jobs=1)  # It scores on its caller's threads.
        self._density = ColumnDensity(coordinates)
        self._low = LowValues(coordinates, is_label)
        numbers = np.where(is_label, np.nan, z_scores)
        self._minorities = Minorities(sample, numbers, is_label)
        numbers = self._minorities.blank(sample, numbers)
        self._distance = Distance(numbers)
        if not self._novelty:
            scores = detectors["mahalanobis"].outlier_scores_
            self._pattern = SharedPattern(coordinates, scores)
            self._floors = Floors(numbers)
            self._gaps = Gaps(numbers, self._distance, n_rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """Keep a pickle small: the tables of densities and ranks are quick to rebuild."""
        return SampleEnsemble, (
            self.sample,
            self._is_label,
            self.detectors,
            self.n_rows,
        )

    def scores(self, X: Array, names: list[str]) -> Array:
        """Return a column of outlier scores, none negative, for each base detector."""
        z_scores, coordinates = self._transform(X)
        rows = self._whole_rows(z_scores, coordinates)
        scores = {
            name: -d.score_samples(rows[name]) for name, d in self.detectors.items()
        }
        scores["local"] = np.maximum(scores["local"], 1)
        scores["density"] = self._density(coordinates, self._in_sample(X)).max(axis=1)
        scores["low"] = np.sqrt(np.einsum("ij->i", self._low(coordinates)))
        numbers = self._minorities.blank(X, z_scores)
        terms = self._distance(numbers)
        scores["far"] = self._distance.standardise(np.einsum("ij->i", terms))
        scores["group"] = np.zeros(len(X))  # Among clean rows, a group is normal.
        if not self._novelty:
            scores["pattern"] = np.einsum("ij->i", self._pattern(coordinates))
            scores["floor"] = self._floors(numbers).max(axis=1)
            scores["group"] = np.einsum("ij->i", self._gaps(numbers, terms))
        return np.column_stack([scores[name] for name in names])

    def contributions(self, X: Array, name: str) -> Array:
        """Return each feature's contribution to one base detector's scores."""
        z_scores, coordinates = self._transform(X)
        if name == "density":  # Only the highest counts, so the others get little.
            return self._density(coordinates, self._in_sample(X)) ** 4
        if name == "low":
            return self._low(coordinates)
        if name == "pattern":
            return self._pattern(coordinates)
        numbers = self._minorities.blank(X, z_scores)
        if name == "floor":
            return self._floors(numbers)
        if name == "far":
            return self._distance(numbers)
        if name == "group":
            return self._gaps(numbers, self._distance(numbers))
        rows = self._whole_rows(z_scores, coordinates)[name]
        return np.where(np.isnan(z_scores), 0, self.detectors[name].explain(rows))

    def coordinates(self, X: Array) -> Array:
        """Return encoded rows on a common scale, with NaN for missing values."""
        return self._transform(X)[1]

    def _in_sample(self, X: Array) -> Array:
        return self._lookup.find(fingerprints(read_only(X), 1)) >= 0

    def _transform(self, X: Array) -> tuple[Array, Array]:
        if self._is_label.any():
            X = np.where(self._is_label & (X < 0), self._unseen_codes, X)
        z_scores = self._coordinates.z_scores(X)
        return z_scores, self._coordinates.transform(z_scores)

    def _whole_rows(self, z_scores: Array, coordinates: Array) -> dict[str, Array]:
        """Return the complete rows that each of ``detectors`` is given."""
        rows = self._impute(z_scores)
        # Every rare label would make its rows local outliers.
        numbers = rows * ~self._is_label if self._is_label.any() else rows
        if not self._novelty:
            return {"mahalanobis": rows, "local": numbers}
        if rows is not z_scores:
            coordinates = self._coordinates.transform(rows)
        return {"distance": coordinates, "local": numbers}
