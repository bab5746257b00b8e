"""Whether the many rows that miss an equation keep a habit of their own."""

import numpy as np

from skoutlier._checks.exceptions import Scope, in_scope
from skoutlier._checks.numbers.equations import Equation
from skoutlier._checks.numbers.scales import finite
from skoutlier._checks.numbers.scatter import is_scattered
from skoutlier._core.types import Array
from skoutlier._tables.table import Table

#: A share and a number of rows that are too small to be a habit.
_FEW, _FEW_ROWS = 0.02, 20
#: A habit accounts for this share of the misses.
_MOST = 0.8
_FEWEST_CAPPED = 3


def lacks_a_term(
    table: Table, columns: list[int], equation: Equation, scope: Scope | None
) -> bool:
    """Whether many rows miss in a regular way, or where another column says so.

    An age is the year less the year of birth, but only after the birthday.
    """
    table = table.take(np.flatnonzero(in_scope(scope, table)))
    X = finite(table, columns)
    misses = equation.misses(X)
    if (is_broken := misses > 1).sum() <= max(_FEW * len(table), _FEW_ROWS):
        return False
    is_date = table.columns[columns[0]].kind == "date"
    return bool(
        np.median(misses[is_broken]) < 2
        or _have_other_terms(X[is_broken], equation, is_date)
        or _pass_a_threshold(X[is_broken], X[misses <= 1], equation)
        or not is_scattered(table, is_broken, columns)
    )


def _have_other_terms(broken: Array, equation: Equation, is_date: bool) -> bool:
    """Whether the equation is a rate or a deadline, and the rows have one of two others.

    So it is with VAT, and with the days allowed for a payment.
    """
    if len(equation.weights) > 1 or (abs(equation.weights[0]) == 1 and not is_date):
        return False
    given, results = broken[:, 0], equation.solved(broken)
    with np.errstate(all="ignore"):
        terms = (given - results if is_date else given / results).round(1)
    return _are_mostly_of(2, terms)


def _are_mostly_of(n_kinds: int, values: Array) -> bool:
    counts = np.sort(np.unique(values, return_counts=True)[1])
    return bool(counts[-n_kinds:].sum() > _MOST * len(values))


def _pass_a_threshold(broken: Array, kept: Array, equation: Equation) -> bool:
    """Whether a term lies beyond all that keep the equation, as hours of overtime do.

    A term that is simply wrong may too, but its mended value is an ordinary one.
    """
    for t in range(1, broken.shape[1]):
        low, middle, high = np.quantile(kept[:, t], [0.005, 0.5, 0.995])
        given, mended = broken[:, t], equation.solved(broken, t)
        is_beyond = (given < low) | (given > high)
        if np.mean(is_beyond & (abs(mended - given) < abs(mended - middle))) > _MOST:
            return True
    return False


def is_default(X: Array, equation: Equation) -> bool:
    """Whether one column is the other's cap or usual choice, as a bill is for a payment.

    Then many rows differ, all to one side or among a few round values.
    """
    broken = X[equation.misses(X) > 1]
    if len(broken) <= max(_FEW * len(X), 2):
        return False
    offsets = broken[:, 0] - equation.solved(broken)
    if equation.constant and not _are_mostly_of(5, offsets):
        return False  # A deadline is a usual choice only beside a few other ones.
    share_higher = np.mean(offsets > 0)
    shares = np.unique(X[:, 0], return_counts=True)[1] / len(X)
    return not 0.2 < share_higher < 0.8 or bool(shares @ shares > _FEW)


def is_optional(X: Array, equation: Equation) -> bool:
    """Whether many rows go without a rate, as where a tax cannot be claimed back."""
    if not equation.rates.any():
        return False
    broken = X[equation.misses(X) > 1]
    if len(broken) <= max(_FEW * len(X), _FEW_ROWS):
        return False
    return bool(np.mean(equation.misses(broken * (equation.rates == 0)) <= 1) > 0.5)


def is_capped(X: Array, equation: Equation) -> bool:
    """Whether the rows that miss stop at a limit, as a fee does at its maximum."""
    misses = equation.misses(X)
    broken, kept = X[misses > 1], X[misses <= 1]
    if len(broken) < _FEWEST_CAPPED or not len(kept):
        return False
    for t, limit in enumerate(np.median(broken, axis=0)):
        outwards = np.sign(limit - np.median(kept[:, t]))
        would_pass = outwards * np.sign(equation.solved(broken, t) - limit) > 0
        is_limit = (outwards * (kept[:, t] - limit) <= 0).all()
        if is_limit and np.mean(would_pass & (broken[:, t] == limit)) > _MOST:
            return True
    return False
