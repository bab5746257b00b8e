"""Discounts and taxes, which enter a product as 1 - rate or 1 + rate."""

import re
from typing import Any

import numpy as np

from skoutlier._core.robust import quantiles, sorted_columns
from skoutlier._core.types import Array

_LOWERS = re.compile("disc|rebate|reduction")
_RAISES = re.compile("tax|(?<![a-z])(vat|gst)|markup|surcharge")


def find_rates(names: list[Any], X: Array) -> Array:
    """Return what each column is multiplied by before 1 is added, or 0 if it is no rate."""
    texts = [str(name).lower() for name in names]
    signs = [-1 if _LOWERS.search(t) else bool(_RAISES.search(t)) for t in texts]
    if not any(signs):
        return np.zeros(len(names))
    high = quantiles(sorted_columns(X), 0.95)[0]
    return np.select([high <= 0, high < 1, high < 100], [0, 1, 0.01], 0) * signs


def as_factors(X: Array, rates: Array) -> Array:
    """Return the columns with each rate as the factor that it stands for."""
    return np.where(rates != 0, 1 + rates * X, X) if rates.any() else X


def with_rates(product: str, rates: Array, own: float) -> str:
    """Put rates into a written product of "{0}" and so on, which gives one of ``own``."""
    for k in np.flatnonzero(rates).tolist():
        term = f"{{{k}}}" + " / 100" * bool(abs(rates[k]) < 1)
        product = product.replace(f"{{{k}}}", f"(1 {'+-'[bool(rates[k] < 0)]} {term})")
    if not own:
        return product
    rate = f"1 - {product}" if own < 0 else f"{product} - 1"
    return f"100 × ({rate})" if abs(own) < 1 else rate
