"""Finding a number that is a weighted sum of others, or a product of their powers."""

import math
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.old_conditional.margins import Margins, locate
from skoutlier._numba.compiling import kernel

_MOST_TERMS = 16
#: A formula is kept if its typical error is at most this share of its column's spread.
_LOOSEST = 0.25
#: A column takes part if more than this share of its values are usable.
_LEAST_KNOWN = 0.7
#: Of the rows that have a column's dominant value, one in this many is used.
_THINNING = 32
#: Terms are added until the squared error is within this factor of that with all terms.
_SLACK = 1.2

#: ``column = constant + sum(weights * terms)``, of the logarithms if ``is_product``.
#: Its errors are measured in units of ``scale``.
FORMULA = np.dtype(
    [
        *((name, "i8") for name in ("column", "is_product", "n_terms")),
        ("terms", "i8", _MOST_TERMS),
        ("weights", "f8", _MOST_TERMS),
        ("constant", "f8"),
        ("scale", "f8"),
    ]
)


class Standardised(NamedTuple):
    """Numbers or their logarithms, a row for each column. NaN marks an unusable one."""

    values: Array
    means: Array
    scales: Array
    is_usable: Array


def standardise(values: Array) -> list[Standardised]:
    """Prepare a sample of each column for sums, and for products."""
    prepared = []
    with np.errstate(all="ignore"):
        for block in values, np.log(values):
            is_known = np.isfinite(block)
            n_known = is_known.sum(axis=1, keepdims=True)
            means = block.sum(axis=1, keepdims=True, where=is_known) / n_known
            block = np.where(is_known, block - means, np.nan)
            scales = np.abs(block).sum(axis=1, keepdims=True, where=is_known) / n_known
            is_usable = (
                (n_known > _LEAST_KNOWN * block.shape[1])
                & (scales > 0)
                & (scales < np.inf)
            )
            prepared.append(
                Standardised(block / scales, means[:, 0], scales[:, 0], is_usable[:, 0])
            )
    return prepared


def find_formulas(
    samples: list[Standardised], column: int, others: Array
) -> list[np.void]:
    """Return the sum and the product of ``others`` that fit a column closely, if any."""
    formulas = []
    for is_product, sample in enumerate(samples):
        terms = others[sample.is_usable[others]][: sample.values.shape[1] // 10]
        if not (sample.is_usable[column] and len(terms)):
            continue
        design = np.vstack(
            [np.ones(sample.values.shape[1]), sample.values[[*terms, column]]]
        )
        # Two columns that are nearly always 0 agree, but by no formula. So the value at
        # the 35th percentile, which is the dominant one if there is one, is thinned.
        dominant = np.sort(design[-1])[len(design[-1]) * 7 // 20]
        is_used = ~np.isnan(design.sum(axis=0)) & (
            (design[-1] != dominant) | (np.arange(design.shape[1]) % _THINNING == 0)
        )
        if (gram := _trimmed_gram(design[:, is_used])) is None:
            continue
        chosen = _select_terms(gram)
        if len(chosen) < 2:
            continue
        weights = _solve(gram[np.ix_([*chosen, -1], [*chosen, -1])])
        terms, formula = terms[np.array(chosen[1:]) - 1], np.zeros(1, FORMULA)[0]
        formula["column"], formula["is_product"] = column, is_product
        formula["n_terms"] = len(terms)
        with np.errstate(all="ignore"):
            slopes = weights[1:] * (sample.scales[column] / sample.scales[terms])
            formula["terms"][: len(terms)] = terms
            formula["weights"][: len(terms)] = slopes
            constant = sample.means[column] + weights[0] * sample.scales[column]
            formula["constant"] = constant - slopes @ sample.means[terms]
        formulas.append(formula)
    return formulas


def _solve(gram: Array) -> Array:
    """Regress the last variable on the others."""
    ridge = 1e-11 * gram[0, 0] * np.eye(len(gram) - 1)
    return np.linalg.solve(gram[:-1, :-1] + ridge, gram[:-1, -1])


def _trimmed_gram(design: Array) -> Array | None:
    """Return the Gram matrix of the rows that a robust fit keeps; None if it is loose.

    Each round drops the rows with over twice the 90th percentile of the errors.
    """
    n_rows, kept = design.shape[1], design
    if n_rows < max(30, 5 * len(design)):
        return None
    high_at = n_rows * 9 // 10
    spread = np.partition(np.abs(design[-1] - np.median(design[-1])), high_at)[high_at]
    for loosest in 2 * _LOOSEST, 1.5 * _LOOSEST, _LOOSEST, _LOOSEST:
        gram = kept @ kept.T
        errors = np.abs(design[-1] - _solve(gram) @ design[:-1])
        high = np.partition(errors, high_at)[high_at]
        if high >= loosest * spread:
            return None
        kept = design.compress(errors <= 2 * high + 1e-7, axis=1)
    return gram


def _select_terms(gram: Array) -> list[int]:
    """Choose terms greedily until they fit about as well as all; then drop idle ones."""

    def error(terms: list[int]) -> float:
        part = gram[np.ix_([*terms, -1], [*terms, -1])]
        return part[-1, -1] - _solve(part) @ part[:-1, -1]

    enough = _SLACK * error(list(range(len(gram) - 1))) + 1e-8 * gram[0, 0]
    chosen, rest = [0], gram
    while len(chosen) <= _MOST_TERMS:
        # Take the last term out of all others, and see which explains most of the rest.
        pivot = rest[chosen[-1]]
        rest = rest - np.outer(pivot, pivot) / pivot[chosen[-1]]
        spreads = rest.diagonal()[:-1]
        gains = rest[-1, :-1] ** 2 / np.where(
            spreads > 1e-9 * gram[0, 0], spreads, np.inf
        )
        if rest[-1, -1] <= enough or not gains.any():
            break
        chosen.append(int(gains.argmax()))
    for term in chosen[1:-1]:
        if error(fewer := [t for t in chosen if t != term]) <= enough:
            chosen = fewer
    return chosen


@kernel
def judge_formulas(
    X: Array, formulas: Array, margins: Margins, targets: Array
) -> Array:
    """Return how far each row's target lies from each formula, and what that gives."""
    judged = np.full((2, len(formulas), len(X)), np.nan)
    deviations, expected = judged[0], judged[1]
    for p in range(len(formulas)):
        formula = formulas[p]
        margin = margins.columns[formula["column"]]
        for i in range(len(X)):
            total = formula["constant"]
            for k in range(formula["n_terms"]):
                value = np.float64(X[i, formula["terms"][k]])
                total += formula["weights"][k] * (
                    math.log(value) if formula["is_product"] else value
                )
            if math.isfinite(total):
                expected[p, i] = (
                    math.exp(min(total, 700)) if formula["is_product"] else total
                )
                error = (
                    targets[formula["column"], i] - locate(margin, expected[p, i])[2]
                )
                deviations[p, i] = math.log(1 + abs(error) / formula["scale"])
    return judged
