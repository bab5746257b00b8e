"""Finding the sums and products that most rows keep exactly."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skoutlier._checks.numbers.rates import as_factors, find_rates
from skoutlier._checks.numbers.scales import HUGE, float_noise, medians
from skoutlier._core.robust import Scale
from skoutlier._core.types import Array

#: Equations are looked for in this many rows.
SEARCH_ROWS = 500
#: The search looks at this many columns: those that the others predict best.
_MOST_COLUMNS = 40
#: An equation is worth a look if its typical error is below this share of the spread.
_LOOSEST = 0.05
#: The least share of rows that keep an equation, with or without a condition.
_LEAST_KEPT = 0.6
#: The share of the rows that rounding may carry over the tolerance.
_NEAR_MISSES = 0.01
#: Whole numbers are taken to be rounded if that accounts for this share of the rows.
_ROUNDED = 0.22
#: An error so many times below the tolerance is none.
_SHARP = 100
#: The share of rows that may keep a plain, sharp equation with another row's result.
_MOST_BY_CHANCE = 0.35
_LEAST_ROWS, _DIGITS = 15, (1, 2, 3, 4, 6)


class Equation(NamedTuple):
    """The first of some columns, the *result*, as a function of the others.

    A sum is ``constant + sum(weights * terms)``, a product ``constant *
    prod(terms ** weights)``.
    """

    weights: Array
    constant: float
    is_product: bool
    #: For each of the columns, the step whose rounding is allowed for.
    steps: Array
    #: For each of the columns, what ``find_rates`` gives if it enters as such a factor.
    rates: Array

    def solved(self, X: Array, place: int = 0) -> Array:
        """Return the value of one column at which the equation holds, given the others."""
        found, rate = self._solved(as_factors(X, self.rates), place), self.rates[place]
        return (found - 1) / rate if rate else found

    def _solved(self, X: Array, place: int) -> Array:
        weights = np.append(-1, self.weights)
        others = np.flatnonzero(np.arange(len(weights)) != place)
        with np.errstate(all="ignore"):
            if not self.is_product:
                total = self.constant + sum(weights[k] * X[:, k] for k in others)
                return total / -weights[place]
            total = self.constant
            for k in others:
                total = total * X[:, k] ** weights[k]
            return total ** (-1 / weights[place])

    def misses(self, X: Array) -> Array:
        """Return each row's error in units of the tolerance, or NaN if it has no result."""
        X = as_factors(X, self.rates)
        results, sizes = self._solved(X, 0), abs(X[:, 1:])
        with np.errstate(all="ignore"):
            slopes = abs(
                self.weights * (results[:, None] / sizes if self.is_product else 1)
            )
            slack = 0.75 * self.steps[1:] + float_noise(sizes)
            rounding = np.nansum(slopes * slack, axis=-1)
            misses = abs(X[:, 0] - results) / (0.75 * self.steps[0] + rounding + 1e-300)
        return np.where(np.isfinite(results), np.minimum(misses, HUGE), np.nan)


def find_equations(
    X: Array, steps: Array, names: list[Any]
) -> list[tuple[list[int], Equation]]:
    """Return equations among a sample's columns, none of which follows from the others."""
    plain = [*_equations(X, steps, False), *_equations(X, steps, True)]
    if not (rates := find_rates(names, X)).any():
        return plain
    rated = [
        (places, equation._replace(rates=rates[places]))
        for places, equation in _equations(
            as_factors(X, rates), steps * (rates == 0), True
        )
        if rates[places].any()
    ]
    # Without its discount, a product holds only where there is none.
    return rated + [
        one for one in plain if not any({*one[0]} < {*places} for places, _ in rated)
    ]


def _equations(
    X: Array, steps: Array, is_product: bool
) -> Iterator[tuple[list[int], Equation]]:
    with np.errstate(divide="ignore"):
        values = np.log(np.where(X == 0, np.nan, abs(X))) if is_product else X
    known = np.empty((0, X.shape[1]))
    for vector in sorted(_null_vectors(values), key=np.count_nonzero):
        used = np.flatnonzero(vector)
        unit = vector * Scale.of(values).spread
        unit = unit / np.linalg.norm(unit)
        rest = unit - known.T @ (known @ unit)
        if np.linalg.norm(rest) < 0.05:
            continue
        found = _written(X[:, used], vector[used], steps[used], is_product)
        # The sums have found a plain ratio already.
        if found and not (is_product and [*found[1].weights] == [1]):
            known = np.vstack([known, rest / np.linalg.norm(rest)])
            yield used[found[0]].tolist(), found[1]


def _null_vectors(values: Array) -> list[Array]:
    """Return sparse weights under which the columns of most rows add up to a constant."""
    scale = Scale.of(values)
    Z = np.nan_to_num(scale.z_scores(values))
    columns = _most_predictable(
        Z, np.flatnonzero(np.count_nonzero(Z, axis=0) >= _LEAST_ROWS)
    )
    if len(columns) < 2:
        return []
    # Rows are scaled alike, so that a wild value has no leverage. An equation survives it.
    A = np.column_stack([Z[:, columns], np.ones(len(Z))])
    A /= np.sqrt(1 + (A**2).mean(axis=1, keepdims=True))
    n, size = A.shape
    squares, each = (A[:, :, None] * A[:, None]).reshape(n, -1), np.arange(size - 1)
    # Columns that are mostly at their median agree there, but by no formula.
    counts = (A[:, :-1] != 0).T
    trust = counts.astype(np.float64)
    for _ in range(12):
        grams = (trust @ squares).reshape(-1, size, size)
        ridge = 1e-10 * trust.sum(axis=1)[:, None, None] * np.eye(size)
        vectors = np.linalg.solve(grams + ridge, np.eye(size)[:-1, :, None])[:, :, 0]
        errors = abs(vectors @ A.T) / vectors[each, each, None]
        typical = medians(np.where(counts, errors, np.nan).T) + 1e-7
        trust = counts / (1 + (errors / (2 * typical[:, None])) ** 2) ** 2
    found = {}
    for target in np.flatnonzero(typical < _LOOSEST).tolist():
        kept = A[counts[target] & (errors[target] < 5 * typical[target])]
        terms, weights = _fewest_terms(kept.T @ kept, target)
        if len(terms) > 1 and len(kept) >= 5 * len(terms):
            vector = np.zeros(values.shape[1])
            vector[columns[terms]] = weights / scale.spread[columns[terms]]
            found[frozenset(terms)] = vector
    return list(found.values())


def _most_predictable(Z: Array, columns: Array) -> Array:
    most = min(_MOST_COLUMNS, len(Z) // 4)
    if len(columns) <= most:
        return columns
    merits = []
    for run in np.array_split(columns, -(-len(columns) // (len(Z) // 2))):
        some = Z[:, run].clip(-10, 10)
        gram = np.atleast_2d(np.corrcoef(some.T)) + 1e-6 * np.eye(len(run))
        merits.append(np.linalg.inv(gram).diagonal())
    return np.sort(columns[np.argsort(-np.concatenate(merits), kind="stable")[:most]])


def _fewest_terms(gram: Array, target: int) -> tuple[list[int], Array]:
    """Add terms until they fit about as well as all, then drop the idle ones.

    The last column is the constant. Return the columns, target first, and their weights.
    """
    constant = len(gram) - 1

    def fit(terms: list[int]) -> tuple[float, Array]:
        terms = [*terms, constant]
        ridge = 1e-12 * gram[constant, constant] * np.eye(len(terms))
        weights = np.linalg.solve(gram[terms][:, terms] + ridge, gram[terms, target])
        return gram[target, target] - weights @ gram[terms, target], weights[:-1]

    others = [k for k in range(constant) if k != target]
    enough = 2 * fit(others)[0] + 1e-9 * gram[target, target]
    chosen, last, rest = list[int](), constant, gram
    while len(chosen) < len(others):
        rest = rest - np.outer(rest[last], rest[last]) / rest[last, last]
        is_open = rest.diagonal() > 1e-10 * gram.diagonal()
        is_open[target] = False
        if rest[target, target] <= enough or not is_open.any():
            break
        last = int(
            (rest[target] ** 2 / np.where(is_open, rest.diagonal(), np.inf)).argmax()
        )
        chosen.append(last)
    for term in chosen[:-1]:
        if fit(fewer := [k for k in chosen if k != term])[0] <= enough:
            chosen = fewer
    return [target, *chosen], np.append(-1, fit(chosen)[1])


def _written(
    X: Array, vector: Array, steps: Array, is_product: bool
) -> tuple[list[int], Equation] | None:
    """Choose the result and round the weights. Return the columns' order and the equation.

    The result is the column whose own rounding accounts for the errors, and then the one
    that gives the plainest equation, and then the last.
    """
    options = []
    for result in range(len(vector)):
        order = [result, *(k for k in range(len(vector)) if k != result)]
        weights, own = -vector[order[1:]] / vector[result], X[:, order]
        is_unit = abs(abs(weights) - 1) < 0.02
        if (
            is_product
            and not (
                is_unit | (abs(abs(weights) - 2) < 0.04) & (len(vector) <= 3)
            ).all()
        ):
            continue
        if len(vector) > 5 and not is_unit.all():
            continue
        equation = _rounded(own, weights, steps[order], is_product)
        equation, is_loose = _with_tolerance(equation, own)
        complexity = 2 * np.count_nonzero(~is_unit) + np.count_nonzero(weights < 0)
        complexity += equation.constant != is_product
        # With rounded terms and free weights, any smooth relation would pass for a sum.
        is_free = not (
            is_product or len(vector) == 2 or {*abs(equation.weights)} == {1}
        )
        if not (is_loose and is_free) and _is_exact(equation, own):
            options.append(
                (
                    _share(equation.misses(own)),
                    (is_loose, complexity, -result),
                    order,
                    equation,
                )
            )
    best = max((option[0] for option in options), default=0)
    good = [option[1:] for option in options if option[0] >= best - _ROUNDED]
    return min(good, key=lambda option: option[0])[1:] if good else None


def _rounded(X: Array, weights: Array, steps: Array, is_product: bool) -> Equation:
    """Return the equation with the fewest digits that fits about as well as any."""
    if is_product:
        trials = [np.rint(weights)]
    else:  # A twelfth is plain too.
        trials = [_significant(weights**p, d) ** p for d in _DIGITS for p in (1, -1)]
    equations = []
    for plain in trials:
        bare = Equation(
            plain, float(is_product), is_product, steps * _is_result(steps), 0 * steps
        )
        with np.errstate(all="ignore"):
            gaps = X[:, 0] / bare.solved(X) if is_product else X[:, 0] - bare.solved(X)
        gap = np.nan_to_num(medians(gaps[X[:, 0] != 0, None]))
        constants = [bare.constant, *(_significant(gap, d)[0] for d in _DIGITS), gap[0]]
        equations += [bare._replace(constant=c) for c in dict.fromkeys(constants)]
    misses = [equation.misses(X) for equation in equations]
    shares = np.array([_share(some * _SHARP) for some in misses])
    if shares.max() < _LEAST_KEPT:
        shares = np.array([_share(some) for some in misses])
    return equations[np.argmax(shares >= shares.max() - _NEAR_MISSES)]._replace(
        steps=steps
    )


def _with_tolerance(equation: Equation, X: Array) -> tuple[Equation, bool]:
    """Allow for the rounding that shows. Say whether that of the terms does.

    A whole term is mostly a count, and exact.
    """
    steps, is_result = equation.steps, _is_result(equation.steps)
    tight = equation._replace(steps=steps * is_result)
    usual = equation._replace(steps=steps * (is_result | (steps < 1)))
    if _share(equation.misses(X)) > _share(usual.misses(X)) + _ROUNDED:
        usual = equation
    misses = usual.misses(X)
    lost = _share(misses) - _share(tight.misses(X))
    if lost <= _NEAR_MISSES and _is_sharp(tight.misses(X)):
        return tight, False
    if _share(misses / 4) > _share(misses):
        usual = usual._replace(steps=4 * usual.steps)
    return usual, lost > 0


def _is_exact(equation: Equation, X: Array) -> bool:
    """Whether rows keep an equation but for rounding, and would not do so by chance."""
    misses = equation.misses(X)
    is_telling = (misses == misses) & (X[:, 0] != medians(X[:, :1]))
    if np.sum(is_telling) < _LEAST_ROWS or _share(misses[is_telling]) < _LEAST_KEPT:
        return False
    # A term that is mostly 0 fits any equality. It must also fit where it is not.
    if any(_share(misses[rows]) < _LEAST_KEPT / 2 for rows in (medians(X) != X).T):
        return False
    shuffled = X[is_telling]
    shuffled[:, 0] = np.roll(shuffled[:, 0], len(shuffled) // 2)  # Equal rows adjoin.
    by_chance = _share(equation.misses(shuffled))
    if _is_sharp(misses) and (equation.weights % 1 == 0).all():
        return by_chance < _MOST_BY_CHANCE
    n_near = _share(misses / 4) - _share(misses)
    return by_chance < _MOST_BY_CHANCE / 10 and n_near <= _NEAR_MISSES


def _is_result(steps: Array) -> Array:
    return np.arange(len(steps)) == 0


def _is_sharp(misses: Array) -> bool:
    """Whether the rows that keep an equation need no rounding for it."""
    return _share(_SHARP * misses) > 0.9 * _share(misses)


def _share(misses: Array) -> float:
    return int(np.sum(misses <= 1)) / max(int(np.sum(misses == misses)), 1)


def _significant(values: Array, digits: int) -> Array:
    return np.array([float(f"{value:.{digits}g}") for value in values])
