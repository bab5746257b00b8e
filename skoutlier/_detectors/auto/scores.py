"""The scores of whole rows. None prefers a sign, and none counts a missing value."""

from typing import NamedTuple, Self

import numpy as np

from skoutlier._core.lookup import (
    RowLookup,
    uncompiled_fingerprints,
    without_surplus_duplicates,
)
from skoutlier._core.types import Array
from skoutlier._detectors.auto.coordinates import (
    KNOWN,
    POSITION,
    UNIT,
    Coordinates,
    squared_lengths,
)
from skoutlier._detectors.auto.correlations import Correlations
from skoutlier._detectors.auto.neighbors import References
from skoutlier._numba.threads import serial_blas

#: All are distances: from the medians; from the mean coordinates; given the correlations;
#: to many references; to the nearest; and to near ones, in units of their own distances.
SCORES = ["far", "extremes", "mahalanobis", "neighbors", "nearest", "local"]

#: The references for ``neighbors``, and their groups. On OddBench, 1,024 rank no better.
_N_REFERENCES, _N_GROUPS = 128, 32
#: Those for ``local``. With fewer, the hole of a ring is missed.
_N_LOCAL_REFERENCES, _N_LOCAL_GROUPS = 256, 4
#: The least unit of ``local``, in standard deviations. Duplicates would make it 0.
_LEAST_RADIUS = 0.05
#: Correlations are measured on this share of the rows, so that outliers do not mask each
#: other: first on those nearest to the medians, and then on those that fit best.
_INNER_SHARE = 0.75


class RowScorer(NamedTuple):
    """Gives the ``SCORES`` of rows. A sampled row is scored as if it had been left out."""

    coordinates: Coordinates
    references: References
    surroundings: References
    correlations: Correlations
    #: The fingerprints of the sampled rows in rising order, and where each row first
    #: occurs in the sample.
    prints: Array
    places: Array
    #: Which of the sampled rows gave the correlations.
    is_inner: Array

    @classmethod
    def of(cls, sample: Array, novelty: bool) -> Self:
        """Learn from rows in random order. Only clean rows are all kept as references."""
        prints = uncompiled_fingerprints(sample)
        kept = without_surplus_duplicates(prints)
        coordinates = Coordinates.of(sample[kept])
        z_scores = coordinates.z_scores(sample[kept])
        points = coordinates(z_scores, np.ones(len(kept), bool))
        references = References.of(
            points[: None if novelty else _N_REFERENCES], _N_GROUPS
        )
        positions = _positions(points[:_N_LOCAL_REFERENCES])
        surroundings = References.of(positions, _N_LOCAL_GROUPS)
        surroundings = surroundings.relative(positions, _LEAST_RADIUS)
        with serial_blas():  # Threads would round differently on each machine.
            is_inner = _inner_rows(_far_terms(z_scores))
            first = Correlations.of(points[is_inner])
            is_inner = _inner_rows(first.terms(points, is_inner))
            correlations = Correlations.of(points[is_inner])
        prints, places = np.unique(prints[kept], return_index=True)
        parts = coordinates, references, surroundings, correlations
        return cls(*parts, prints, places, is_inner)

    def __call__(self, X: Array) -> Array:
        """Return the scores, of shape (n_rows, n_scores)."""
        own, points, *terms = self._measure(X)
        far, mahalanobis = (np.sqrt(np.einsum("ij->i", t), dtype=float) for t in terms)
        extremes = np.sqrt(squared_lengths(points)) / UNIT
        distances = self.references.distances(points, own)
        neighbors, nearest = distances.mean(axis=0, dtype=float), distances.min(axis=0)
        local = self.surroundings.distances(_positions(points), own).mean(
            0, dtype=float
        )
        return np.column_stack([far, extremes, mahalanobis, neighbors, nearest, local])

    def terms(self, X: Array) -> Array:
        """Return how much each value adds to its row's scores."""
        own, points, far, mahalanobis = self._measure(X)
        extremes = np.square(points[:, :, :KNOWN] / UNIT).sum(axis=2)
        local = self.surroundings.terms(_positions(points), own)
        return 4 * far + mahalanobis + extremes + local

    def _measure(self, X: Array) -> tuple[Array, Array, Array, Array]:
        """Return places in the sample, coordinates, and the terms of two scores."""
        own = RowLookup(self.prints, self.places).find(uncompiled_fingerprints(X))
        z_scores = self.coordinates.z_scores(X)
        points = self.coordinates(z_scores, own >= 0)
        terms = self.correlations.terms(points, (own >= 0) & self.is_inner[own])
        return own, points, _far_terms(z_scores), terms


def _inner_rows(terms: Array) -> Array:
    totals = np.einsum("ij->i", terms)
    return totals <= np.quantile(totals, _INNER_SHARE, method="higher")


def _far_terms(z_scores: Array) -> Array:
    """Damp the squares as under Student's t, so that a long tail adds little."""
    return np.fmax(np.log(1 + z_scores**2 / 4), 0)


def _positions(points: Array) -> Array:
    return np.stack([points[:, :, POSITION], points[:, :, KNOWN]], axis=2)
