"""Writing a fitted formula so that a reader can check it."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._findings.words import format_number
from skoutlier._tables.encoding import Feature

#: A longer formula convinces nobody.
_MOST_TERMS = 6
#: A weight within this share of a whole number is written as that number.
_NEARLY_WHOLE = 0.005


class Equation(NamedTuple):
    """What a formula gives for one row, in a sentence."""

    result: float
    reason: str
    #: Whether it looks like a rule, such as a plain sum, and not like a fit.
    is_rule: bool


def state_formula(
    formula: np.void, row: Array, rows: Array, features: list[Feature]
) -> Equation | None:
    """Round a formula, and count the ``rows`` that keep it. None if ``row`` does too."""
    columns = [formula["column"], *formula["terms"][: formula["n_terms"]]]
    feature, *terms = (features[j] for j in columns)
    if any(about.kind == "date" for about in (feature, *terms)):
        return None
    is_product = bool(formula["is_product"])
    weights = np.array([float(f"{w:.3g}") for w in formula["weights"][: len(terms)]])
    is_whole = np.abs(weights - weights.round()) < _NEARLY_WHOLE * np.abs(weights)
    weights = np.where(is_whole, weights.round(), weights)
    table = np.vstack([row[:, columns], rows[:, columns]])
    with np.errstate(all="ignore"):
        values, parts = table[:, 0], table[:, 1:]
        results = (parts**weights).prod(axis=1) if is_product else parts @ weights
        is_known = np.isfinite(values + results)
        if not is_known[0]:  # Large powers can overflow, though their logarithms fit.
            return None
        values, results = values[is_known], results[is_known]
        constant = np.nanmedian(values / results if is_product else values - results)
        constant = float(f"{constant:.4g}")
        rounding = 1e-9 * np.abs(values).mean()
        noise = np.median(np.abs(values - results - constant)) + rounding
        if not is_product and abs(constant) <= noise:
            constant = 0.0
        results = results * constant if is_product else results + constant
        errors = np.abs(values - results)
        # The margin that the sentence quotes holds for a little over 95% of the rows.
        tolerance = max(float(f"{1.1 * np.quantile(errors, 0.95):.2g}"), rounding)
    is_rule = bool(tolerance == rounding or (is_whole.all() and len(terms) > 1))
    if not (errors[0] > tolerance and (is_rule or len(terms) <= _MOST_TERMS)):
        return None
    text = _write([term.name for term in terms], weights, constant, is_product)
    value, result = feature.texts(values[0], results[0])
    margin = f"differ by at most {feature.text(tolerance)}"
    reason = (
        f"{feature.name} is {value}, but {text} is {result}; the two "
        f"{'are equal' if tolerance == rounding else margin} in "
        f"{np.count_nonzero(errors[1:] <= tolerance):,} of {len(errors) - 1:,} rows"
    )
    return Equation(results[0], reason, is_rule)


def _write(names: list[str], weights: Array, constant: float, is_product: bool) -> str:
    """Write "2 × a + b - 1", or "2 × a × b^2 / c"."""
    text = format_number(constant) if is_product else ""
    for k in np.argsort(weights < 0, kind="stable"):
        size, is_positive = format_number(abs(weights[k])), weights[k] > 0
        if is_product:
            power = "" if size == "1" else f"^{size}"
            text += f" {'×' if is_positive else '/'} {names[k]}{power}"
        else:
            factor = "" if size == "1" else f"{size} × "
            text += f" {'+' if is_positive else '-'} {factor}{names[k]}"
    if constant and not is_product:
        text += f" {'+' if constant > 0 else '-'} {format_number(abs(constant))}"
    return text.removeprefix("1 × " if is_product else " + ").strip()
