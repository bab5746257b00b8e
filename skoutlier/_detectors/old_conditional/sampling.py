"""Choosing the rows that the model learns from."""

import numpy as np

from skoutlier._core.lookup import count_copies, fingerprints
from skoutlier._core.types import Array
from skoutlier._numba.compiling import read_only
from skoutlier._tables.encoding import Feature

#: Copies do no harm unless this share of the distinct rows have some.
_HARMFUL_SHARE = 0.1
#: Fewer distinct rows than this are a list of states, whose frequencies matter.
_FEWEST_DISTINCT = 50
#: Columns identify rows if they tell this share of the distinct ones apart.
_IDENTIFIED = 0.8
#: A row that is this many times as frequent as the median one is a state, such as idling.
_STATE = 10
#: Whether repeated rows are copies is decided on at most this many distinct rows.
_MOST_COMPARED = 20_000


def without_copies(X: Array, features: list[Feature], n_jobs: int | None) -> Array:
    """Return the positions of the rows, with one of each if the table holds many copies.

    A row's copies predict it perfectly, which would make every new row look wrong. Rows
    that are equal for another reason are evidence, and all stay.
    """
    prints = fingerprints(X, n_jobs)
    counts = np.unique(prints, return_counts=True)[1]
    if len(counts) >= _FEWEST_DISTINCT and (counts > 1).mean() >= _HARMFUL_SHARE:
        earlier, total = count_copies(prints)
        distinct = np.flatnonzero(earlier == 0)
        compared = distinct[prints[distinct].argsort()[:_MOST_COMPARED]]
        if _are_records(X[compared], features):
            usual = int(np.median(counts))
            n_kept = np.where(total > _STATE * usual, total // usual, 1)
            return np.flatnonzero(earlier < n_kept)
    return np.arange(len(X))


def _are_records(distinct: Array, features: list[Feature]) -> bool:
    """Whether rows are so detailed that two can be equal only if one is a copy.

    Where rows coincide by chance, many more differ in just one column. And where a
    label identifies the row, as a town does its state, each repeat confirms that rule.
    """
    enough = _IDENTIFIED * len(distinct)
    # A row's key is a sum with a term for each column, so that one is easily left out.
    terms = [fingerprints(read_only(distinct[:, [j]]), 1) for j in range(len(features))]
    terms = [term * np.uint64(2 * j + 1) for j, term in enumerate(terms)]
    keys = np.sum(terms, axis=0)
    for feature, term in zip(features, terms, strict=True):
        if feature.labels and len(np.unique(term)) >= enough:
            return False
        if len(np.unique(keys - term)) < enough:
            return False
    return True


def count_labels(X: Array, features: list[Feature]) -> list[Array]:
    """Return for each feature the count of each label; none for a number."""
    return [
        np.bincount(_codes(X[:, j]) + 1, minlength=len(feature.labels) + 1)[1:]
        if feature.labels
        else np.empty(0, int)
        for j, feature in enumerate(features)
    ]


def draw(X: Array, rows: Array, counts: list[Array], size: int, seed: int) -> Array:
    """Draw at most ``size`` of ``rows``, about half of them evenly among the labels."""
    if len(rows) <= size:
        return rows
    weights = np.full(len(rows), 1 / len(X))
    labelled = [j for j, known in enumerate(counts) if len(known)]
    for j in labelled:
        shares = 1 / (len(labelled) * len(counts[j]) * np.maximum(counts[j], 1))
        weights += np.append(shares, 0)[_codes(X[rows, j])]
    priorities = np.random.default_rng(seed).random(len(rows)) / weights
    return rows[np.sort(priorities.argpartition(size)[:size])]


def _codes(column: Array) -> Array:
    """Return a column's label codes, with -1 for a missing or unseen label."""
    return np.where(np.isfinite(column), column, -1).astype(np.intp)
