"""Writing values as JSON and arrays, and reading them back without running any code.

A value that JSON lacks becomes an object with one key, which names its type.
"""

import datetime
import decimal
import math
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from skoutlier._core.types import Array

#: Values that are stored as their parts: the type, how to take a value apart,
#: and how to put it together. A subclass comes before its base.
_TYPES: dict[str, tuple[Any, Callable[..., Any], Callable[..., Any]]] = {
    "NA": (type(pd.NA), lambda _: [], lambda: pd.NA),
    "NaT": (type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "float": (float, lambda x: [str(x)], float),
    "bytes": (bytes, lambda x: [x.hex()], bytes.fromhex),
    "decimal": (decimal.Decimal, lambda x: [str(x)], decimal.Decimal),
    "uuid": (uuid.UUID, lambda x: [str(x)], uuid.UUID),
    "timestamp": (
        datetime.datetime,
        lambda x: [x.isoformat(), x.tzinfo and str(x.tzinfo)],
        lambda text, zone: pd.Timestamp(text, tz=zone),
    ),
    "date": (datetime.date, lambda x: [x.isoformat()], datetime.date.fromisoformat),
    "time": (datetime.time, lambda x: [x.isoformat()], datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda x: [str(pd.Timedelta(x))], pd.Timedelta),
    "period": (pd.Period, lambda x: [str(x), x.freqstr], pd.Period),
    "interval": (pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "tuple": (tuple, list, lambda *items: items),
    "dict": (dict, lambda x: [list(item) for item in x.items()], lambda *x: dict(x)),
    "random_state": (
        np.random.RandomState,
        lambda x: [x.get_state()],
        lambda state: _random_state(state),
    ),
    "csr": (
        sparse.csr_array | sparse.csr_matrix,
        lambda x: [x.data, x.indices, x.indptr, x.shape],
        lambda *parts: _csr(*parts),
    ),
    "categorical": (
        pd.Categorical,
        lambda x: [x.codes, x.categories, bool(x.ordered)],
        pd.Categorical.from_codes,
    ),
    "multi_index": (
        pd.MultiIndex,
        lambda x: [x.get_level_values(level) for level in range(x.nlevels)],
        lambda *levels: pd.MultiIndex.from_arrays(levels),
    ),
    "index": (
        pd.Index,
        lambda x: [_column(x), x.name],
        lambda values, name: pd.Index(values, values.dtype, name=name),
    ),
    "frame": (
        pd.DataFrame,
        lambda x: [[_column(c) for _, c in x.items()], x.columns, x.index],
        lambda *parts: _frame(*parts),
    ),
    "zoned_moments": (
        pd.arrays.DatetimeArray,
        lambda x: [np.asarray(x.tz_convert(None)), str(x.tz)],
        lambda utc, zone: pd.array(utc).tz_localize("UTC").tz_convert(zone),
    ),
    "extension_array": (
        pd.api.extensions.ExtensionArray,
        lambda x: [list(x), str(x.dtype)],
        lambda items, dtype: pd.array(items, dtype=dtype),
    ),
    "objects": (
        np.ndarray,
        lambda x: [x.ravel().tolist(), x.shape],
        lambda items, shape: np.fromiter(items, object, len(items)).reshape(shape),
    ),
}


class Encoder:
    """Turns a value into JSON, and gathers its arrays in ``arrays``."""

    def __init__(self, describe: Callable[[BaseEstimator], dict[str, Any]]) -> None:
        self.arrays: list[Array] = []
        self._describe = describe

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind not in "mM":
            value = value.item()
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            self.arrays.append(np.asarray(value))
            return {"array": len(self.arrays) - 1}
        if isinstance(value, BaseEstimator):
            parts = self._describe(value)
            return {
                "estimator": {key: self.encode(part) for key, part in parts.items()}
            }
        for name, (kind, take_apart, _) in _TYPES.items():
            if isinstance(value, kind):
                return {name: self.encode(take_apart(value))}
        raise TypeError(f"A model file holds only data, and cannot hold {value!r}.")


class Decoder:
    """Undoes :class:`Encoder`."""

    def __init__(
        self,
        read_array: Callable[[int], Array],
        rebuild: Callable[[dict[str, Any]], BaseEstimator],
    ) -> None:
        self._read_array, self._rebuild = read_array, rebuild

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((name, parts),) = value.items()
        if name == "array":
            return self._read_array(parts)[()]
        if name == "estimator":
            return self._rebuild(
                {key: self.decode(part) for key, part in parts.items()}
            )
        return _TYPES[name][2](*self.decode(parts))


def _column(values: Any) -> Any:
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _frame(values: list[Any], columns: Any, index: Any) -> Any:
    series = {j: pd.Series(v, index, v.dtype) for j, v in enumerate(values)}
    return pd.DataFrame(series, index).set_axis(columns, axis=1)


def _csr(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> Any:
    matrix = sparse.csr_array((data, indices, indptr), shape)
    matrix.check_format(full_check=True)
    return matrix


def _random_state(state: Any) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator
