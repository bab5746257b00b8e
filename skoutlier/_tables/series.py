"""Taking columns out of an array, a pandas DataFrame or a polars one."""

from typing import Any

import numpy as np

from skoutlier._core.types import Array, Table
from skoutlier._tables.frames import is_frame, plain_numbers


def numeric_block(X: Table) -> tuple[Array, Array]:
    """Return where the columns with a dtype of numbers are, and their values as floats.

    Taken one by one, thousands of columns would cost more than to score them.
    """
    if (numbers := plain_numbers(X)) is not None:
        return np.arange(X.shape[1]), np.ascontiguousarray(
            numbers, "f4" if numbers.dtype.char == "f" else "f8"
        )
    if not is_frame(X):
        is_numeric = [X.dtype.kind in "biuf"] * X.shape[1]
    elif hasattr(X, "iloc"):
        is_numeric = [dtype.kind in "biuf" for dtype in X.dtypes.to_numpy()]
    else:
        is_numeric = [dtype.to_python() in (float, int, bool) for dtype in X.dtypes]
    positions = np.flatnonzero(is_numeric)
    if not len(positions):
        return positions, np.empty((X.shape[0], 0))
    if not is_frame(X):
        return positions, np.array(X, float)
    if hasattr(X, "iloc"):
        return positions, X.take(positions, axis=1).to_numpy(float, na_value=np.nan)
    chosen = X if all(is_numeric) else type(X)([X.to_series(j) for j in positions])
    return positions, chosen.to_numpy().astype(float, copy=False)


def as_series(X: Table, position: int) -> Any:
    """Return one column as a pandas Series, which is named after it."""
    import pandas as pd

    if isinstance(X, pd.DataFrame):
        return X.iloc[:, position]
    if not is_frame(X):
        return _from_array(X[:, position], position)
    column = X.to_series(position)
    if column.dtype.is_nested() or (column.dtype.is_integer() and column.null_count()):
        # As floats, long ids would merge.
        return pd.Series(column.to_list(), name=column.name, dtype=object)
    series = _from_array(column.to_numpy(), column.name)
    if zone := getattr(column.dtype, "time_zone", None):
        return series.dt.tz_localize("UTC").dt.tz_convert(zone)
    is_category = str(column.dtype).startswith(("Categorical", "Enum"))
    return series.astype("category") if is_category else series


def _from_array(values: Array, name: Any) -> Any:
    import pandas as pd

    dtype = object if values.dtype == object else None
    return pd.Series(values, name=name, dtype=dtype, copy=False)
