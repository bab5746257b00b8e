"""A column of Python objects, as a database, a workbook or JSON gives it, with a dtype."""

import numpy as np
import pandas as pd

from skoutlier._core.types import Array

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


def typed(values: Array | pd.Series, is_key: bool = False) -> pd.Series:
    """Give the dtype that all values share, if any. None is missing.

    Only a key's numbers, and whole numbers that a float would round, never become floats.
    """
    if values.dtype != object:
        return pd.Series(values)
    column = pd.Series(values, dtype=object, copy=False)
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind not in _NUMBERS:
        return column.infer_objects()
    if kind == "integer" and not column.hasnans:
        return column.infer_objects()
    if is_key and kind != "floating":
        return column
    try:
        floats = column.astype(float)
    except OverflowError:
        return column
    return column if kind == "integer" and np.abs(floats).max() >= 2**53 else floats
