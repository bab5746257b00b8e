"""Sentences for rows in which the conditional detector finds no wrong value."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.auto.ensemble import SampleEnsemble
from skoutlier._detectors.old_conditional.peers import round_outward
from skoutlier._findings.words import quote
from skoutlier._tables.encoding import Feature

#: So many of a row's highest contributions are described.
_N_SUSPECTS = 2
_N_SIMILAR = 20
#: A value is unusual if at most this share of the rows has it, or one further out.
_UNUSUAL = 0.05


class Describer:
    """Compares a row's values with the sampled training rows."""

    def __init__(self, ensemble: SampleEnsemble, features: list[Feature]) -> None:
        self._ensemble, self._features = ensemble, features
        self._sample = ensemble.sample
        self._coordinates = ensemble.coordinates(self._sample)
        self._rows = "rows" if len(self._sample) == ensemble.n_rows else "sampled rows"

    def describe(self, row: Array, contributions: Array) -> tuple[int, float, str]:
        """Return the feature to blame, the value that similar rows have, and a sentence."""
        suspects = np.argsort(-contributions, kind="stable")[:_N_SUSPECTS]
        suspects = suspects[contributions[suspects] >= contributions.max() / 2]
        offsets = (self._coordinates - self._ensemble.coordinates(row[None])) ** 2
        offsets = np.nan_to_num(offsets, nan=1.0)
        distances = offsets.sum(axis=1)
        # The row itself is no evidence, but its duplicates are.
        distances[np.flatnonzero(distances == 0)[:1]] = np.inf
        clauses, expected = {}, {}
        for j in suspects:
            nearest = np.argsort(distances - offsets[:, j], kind="stable")
            similar = _known(self._sample[nearest, j])[:_N_SIMILAR]
            expected[j] = self._typical(j, similar)
            if clause := self._clause(j, float(row[j]), similar):
                clauses[j] = clause
        if clauses:
            first = next(iter(clauses))
            return first, expected[first], ". ".join(clauses.values())
        listed = " and ".join(self._statement(j, row[j]) for j in suspects)
        reason = f"no single value is unusual; what counts most is that {listed}"
        return int(suspects[0]), expected[suspects[0]], reason

    def _typical(self, j: int, values: Array) -> float:
        if not len(values):
            return np.nan
        if self._features[j].labels:
            return float(np.bincount(values.astype(int)).argmax())
        return np.sort(values)[len(values) // 2]

    def _statement(self, j: int, value: float) -> str:
        feature = self._features[j]
        text = feature.texts(value)[0]
        is_word = feature.labels and feature.part == "value" and value >= 0
        return f"{feature.name} is {quote(text) if is_word else text}"

    def _clause(self, j: int, value: float, similar: Array) -> str | None:
        """Say how a value is unusual, if it is."""
        feature, known = self._features[j], np.sort(_known(self._sample[:, j]))
        if not (len(known) and np.isfinite(value)):
            return None
        statement, among = self._statement(j, value), f"{len(known):,} {self._rows}"
        n_equal = np.count_nonzero(known == value)
        count = f"{n_equal:,}" if n_equal else "none"
        rare = (
            f"{statement}; {count} of {among} {'have' if n_equal > 1 else 'has'} that"
        )
        if feature.labels:
            if n_equal <= _UNUSUAL * min(len(known), 4 * np.sum(known == 0)):
                return rare
            if value not in similar:
                return f"{statement}; none of {len(similar)} similar rows has that"
            return None

        if span := _span_without(value, known):
            n_inside = np.count_nonzero((known >= span[0]) & (known <= span[1]))
            return feature.outside(value, f"{n_inside:,} of {among}", *span)
        low, high = round_outward(float(similar.min()), float(similar.max()))
        if not low <= value <= high:
            return feature.outside(value, f"{len(similar)} similar rows", low, high)
        # It is rare if most rows have a value that is far more common.
        counts = np.unique(known, return_counts=True)[1]
        if max(int(n_equal), 1) <= _UNUSUAL * np.median(counts.repeat(counts)):
            return rare
        return None


def _span_without(value: float, known: Array) -> tuple[float, float] | None:
    """Return a range of nine tenths or more of sorted values that leaves a value out.

    It is the widest one that the value lies well outside of, or else just the widest.
    """
    is_low, n_far = value < known[len(known) // 2], int(0.001 * len(known))
    spans = []
    for share in 0.001, 0.005, 0.02, 0.05, 0.1:
        n_near = int(share * len(known))
        first, last = (n_near, n_far) if is_low else (n_far, n_near)
        low, high = round_outward(float(known[first]), float(known[-1 - last]))
        if max(low - value, value - high) > (high - low) / 2:
            return low, high
        if not low <= value <= high:
            spans.append((low, high))
    return spans[0] if spans else None


def _known(values: Array) -> Array:
    return values[np.isfinite(values)]
