"""The base detectors that learn from a sample, and what each of them is given."""

from typing import Any

import numpy as np

from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.types import Array
from skoutlier._detectors.auto.coordinates import Coordinates
from skoutlier._detectors.auto.imputation import Imputer
from skoutlier._detectors.auto.marginals import ColumnDensity, LowValues
from skoutlier._detectors.knn import KNNDetector
from skoutlier._detectors.sampled import MahalanobisDetector, ResidualDetector
from skoutlier._numba.compiling import read_only


class SampleEnsemble:
    """Scores encoded rows by their single values, and as whole rows.

    Clean training rows are compared with a new row's nearest neighbours. Among
    contaminated ones outliers would be each other's neighbours, so two detectors that
    learn from the typical rows take that part.

    Parameters
    ----------
    sample : ndarray
        Encoded rows in random order.
    is_label : ndarray
        Marks the features that hold codes of labels.
    novelty : bool
        Whether the sample is clean.
    """

    #: The fitted detectors of whole rows, by name.
    detectors: dict[str, Any]

    def __init__(self, sample: Array, is_label: Array, novelty: bool) -> None:
        self.sample, self._is_label, self._novelty = sample, is_label, novelty
        self._lookup = RowLookup.of(fingerprints(sample, 1))[0]
        self._coordinates = Coordinates(sample)
        # Codes rise as labels get rarer, so an unseen label comes after them all.
        self._unseen_codes = np.fmax.reduce(sample, initial=0) + 1
        z_scores, coordinates = self._transform(sample)
        self._density = ColumnDensity(coordinates)
        self._low = LowValues(coordinates, is_label)
        self._impute = Imputer(coordinates if novelty else z_scores, is_label)

    @property
    def names(self) -> list[str]:
        """The base detectors, in the order of their scores."""
        return [*self.detectors, "density", "low"]

    def fit_detectors(self, seed: int, n_jobs: int | None) -> None:
        """Fit the detectors of whole rows. They will score on their caller's threads."""
        rows = self._whole_rows(*self._transform(self.sample))
        shared: dict[str, Any] = {"random_state": seed, "n_jobs": n_jobs}
        if self._novelty:
            k = min(2, len(rows) - 1)
            self.detectors = {"distance": KNNDetector(k, method="mean", **shared)}
        else:
            shared["max_samples"] = len(rows)
            self.detectors = {
                "mahalanobis": MahalanobisDetector(damped=True, **shared),
                "residual": ResidualDetector(**shared),
            }
        for detector in self.detectors.values():
            detector.fit(rows).set_params(n_jobs=1)

    def scores(self, X: Array) -> Array:
        """Return a column of scores for each base detector, in its own units."""
        z_scores, coordinates = self._transform(X)
        rows = self._whole_rows(z_scores, coordinates)
        scores = [-detector.score_samples(rows) for detector in self.detectors.values()]
        density = self._density(coordinates, self.in_sample(X)).max(axis=1)
        low = np.sqrt(np.einsum("ij->i", self._low(coordinates)))
        return np.column_stack([*scores, density, low])

    def contributions(self, X: Array, name: str) -> Array:
        """Return each feature's contribution to one base detector's scores."""
        z_scores, coordinates = self._transform(X)
        if name == "density":  # Only the highest counts, so the others get little.
            return self._density(coordinates, self.in_sample(X)) ** 4
        if name == "low":
            return self._low(coordinates)
        shares = self.detectors[name].explain(self._whole_rows(z_scores, coordinates))
        return np.where(np.isnan(z_scores), 0, shares)

    def coordinates(self, X: Array) -> Array:
        """Return encoded rows on a common scale, with NaN for missing values."""
        return self._transform(X)[1]

    def in_sample(self, X: Array) -> Array:
        """Mark the rows that equal one of the sample's."""
        return self._lookup.find(fingerprints(read_only(X), 1)) >= 0

    def _transform(self, X: Array) -> tuple[Array, Array]:
        if self._is_label.any():
            X = np.where(self._is_label & (X < 0), self._unseen_codes, X)
        z_scores = self._coordinates.z_scores(X)
        return z_scores, self._coordinates.transform(z_scores)

    def _whole_rows(self, z_scores: Array, coordinates: Array) -> Array:
        return self._impute(coordinates if self._novelty else z_scores)
