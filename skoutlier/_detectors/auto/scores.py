"""The scores of whole rows. None prefers a sign, and none counts a missing value."""

from typing import Any, NamedTuple, Self

import numpy as np

from skoutlier._core.lookup import (
    RowLookup,
    uncompiled_fingerprints,
    without_surplus_duplicates,
)
from skoutlier._core.types import Array
from skoutlier._detectors.auto.coordinates import KNOWN, UNIT, Coordinates, center_terms
from skoutlier._detectors.auto.correlations import Correlations
from skoutlier._detectors.auto.neighbors import References
from skoutlier._numba.threads import serial_blas

#: All are lengths: of a row's positions, of all its coordinates, and of its whitened
#: positions; to many references, and to the nearest.
SCORES = ["center", "extremes", "mahalanobis", "neighbors", "nearest"]
#: The references of a table that may hold outliers. More cost time, and rank no better.
_N_REFERENCES = 256


class RowScorer(NamedTuple):
    """Gives the ``SCORES`` of rows. A sampled row is scored as if it had been left out."""

    coordinates: Coordinates
    references: References
    correlations: Correlations
    #: The fingerprints of the sampled rows in rising order, and where each row first
    #: occurs in the sample.
    prints: Array
    places: Array

    @classmethod
    def of(cls, sample: Array, novelty: bool) -> Self:
        """Learn from rows in random order. Only clean rows are all kept as references."""
        prints = uncompiled_fingerprints(sample)
        kept = without_surplus_duplicates(prints)
        coordinates = Coordinates.of(sample[kept])
        points = coordinates(sample[kept], np.ones(len(kept), bool))
        references = References.of(points if novelty else points[:_N_REFERENCES])
        with serial_blas():  # Threads would round differently on each machine.
            correlations = Correlations.of(points)
        lookup = np.unique(prints[kept], return_index=True)
        return cls(coordinates, references, correlations, *lookup)

    def __call__(self, X: Array) -> Array:
        """Return the scores, of shape (n_rows, n_scores)."""
        points, own = self._locate(X)
        squares = np.einsum("ijk,ijk->i", points, points, dtype=float)
        squares -= np.einsum("ij->i", points[:, :, KNOWN])
        nearest, neighbors = self.references.distances(points, squares, own)
        center = np.einsum("ij->i", center_terms(points))
        mahalanobis = np.einsum("ij->i", self.correlations.terms(points, own >= 0))
        lengths = np.sqrt([center, squares / UNIT**2, mahalanobis])
        return np.column_stack([*lengths, neighbors, nearest])

    def terms(self, X: Array) -> Array:
        """Return how much each value adds to its row's scores."""
        points, own = self._locate(X)
        rarities = np.square(np.maximum(points[:, :, 1:KNOWN], 0) / UNIT).sum(axis=2)
        squares = np.einsum("ijk,ijk->i", points, points, dtype=float)
        terms = (
            center_terms(points)
            + rarities
            + self.references.terms(points, squares, own)
        )
        return terms + 4 * self.correlations.terms(points, own >= 0)

    def definition(self) -> dict[str, Any]:
        """Return the fields, and those of each part, by name."""
        return {
            name: part._asdict() if isinstance(part, tuple) else part
            for name, part in self._asdict().items()
        }

    @classmethod
    def from_definition(cls, definition: dict[str, Any]) -> Self:
        """Undo :meth:`definition`."""
        return cls(
            Coordinates(**definition["coordinates"]),
            References(**definition["references"]),
            Correlations(**definition["correlations"]),
            definition["prints"],
            definition["places"],
        )

    def _locate(self, X: Array) -> tuple[Array, Array]:
        own = RowLookup(self.prints, self.places).find(uncompiled_fingerprints(X))
        return self.coordinates(X, own >= 0), own
