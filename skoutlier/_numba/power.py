"""Any power of eight values at once. The C library's takes them one at a time."""

import math
from typing import Any

import numpy as np

from skoutlier._numba.compiling import inlined
from skoutlier._numba.simd import (
    add,
    add_product,
    divide,
    exponent_of,
    if_below,
    maximum,
    minimum,
    multiply,
    power_of_two,
    splat,
    subtract,
)

#: Series, highest power first, of log2((1 + s) / (1 - s)) / s in s squared, and of 2**x.
#: They reach float64's precision for |s| < 0.18 and |x| <= 0.5.
_LOG = np.array([2 / math.log(2) / (2 * i + 1) for i in range(9, -1, -1)])
_EXP = np.array([math.log(2) ** i / math.factorial(i) for i in range(12, -1, -1)])
#: Adding this and taking it away again rounds to a whole number.
_ROUNDER = 1.5 * 2.0**52


@inlined
def _polynomial(coefficients: Any, x: Any) -> Any:
    total = splat(coefficients[0])
    for i in range(1, len(coefficients)):
        total = add_product(splat(coefficients[i]), total, x)
    return total


@inlined
def power(x: Any, p: float) -> Any:
    """``x ** p`` for x from zero to infinity, with a relative error below 1e-12."""
    one = splat(1)
    exponent = exponent_of(multiply(x, splat(math.sqrt(2))))
    mantissa = multiply(x, power_of_two(subtract(splat(0), exponent)))
    s = divide(subtract(mantissa, one), add(mantissa, one))
    log = add_product(exponent, s, _polynomial(_LOG, multiply(s, s)))
    log = minimum(maximum(multiply(log, splat(p)), splat(-1021)), splat(1023))
    whole = subtract(add(log, splat(_ROUNDER)), splat(_ROUNDER))
    result = multiply(_polynomial(_EXP, subtract(log, whole)), power_of_two(whole))
    return if_below(splat(0), x, if_below(x, splat(1e307), result, x), x)
