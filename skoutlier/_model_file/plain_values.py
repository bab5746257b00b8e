"""Writing values as JSON and arrays, and reading them back without running any code.

A value that JSON lacks becomes an object with one key, which names its type.
"""

import datetime
import decimal
import math
import re
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from skoutlier._core.types import Array


def _column(values: Any) -> Any:
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _columns(frame: pd.DataFrame) -> Any:
    """Return a list of the columns, or one array of them if all are numbers of a type."""
    dtype, *others = set(frame.dtypes) or [None]
    if not others and isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return frame.to_numpy().T
    return [_column(column) for _, column in frame.items()]


def _frame(values: Any, columns: Any, index: Any) -> Any:
    if isinstance(values, np.ndarray):
        return pd.DataFrame(values.T, index, columns)
    series = {j: pd.Series(v, index, v.dtype) for j, v in enumerate(values)}
    return pd.DataFrame(series, index).set_axis(columns, axis=1)


def _cells(objects: Any) -> list[Any]:
    """Any object in a table, such as a path, is read as its text. So that is enough."""
    plain = (str, int, type(None), np.generic, list, *(t[0] for t in _TYPES.values()))
    return [cell if isinstance(cell, plain) else str(cell) for cell in objects]


def _extension_array(items: list[Any], dtype: str) -> Any:
    if dtype == "str":  # pandas 3's text. Before it, objects stood for that.
        return pd.Series(items, dtype=object).infer_objects().array
    try:
        return pd.array(items, dtype=dtype)
    except (TypeError, ValueError, NotImplementedError):
        # A name that pandas only writes.
        return pd.array(items, dtype=object)


def _text(distinct: list[str], dtype: str, codes: Array) -> Any:
    return _extension_array(distinct, dtype).take(codes, allow_fill=True)


def _text_parts(text: Any) -> list[Any]:
    codes, distinct = text.factorize()
    return [list(distinct), str(text.dtype), codes.astype(np.int32)]


def _arrow_bytes(array: Any) -> list[Array]:
    import pyarrow as pa

    table, sink = pa.table([array.__arrow_array__()], [""]), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return [np.frombuffer(sink.getvalue(), np.uint8)]


def _arrow_array(stream: Array) -> Any:
    import pyarrow as pa

    column = pa.ipc.open_stream(stream.tobytes()).read_all().column(0)
    column.validate(full=True)
    return pd.arrays.ArrowExtensionArray(column)


def _csr(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> Any:
    matrix = sparse.csr_array((data, indices, indptr), shape)
    matrix.check_format(full_check=True)
    return matrix


def _random_state(state: Any) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


def _zone_name(zone: datetime.tzinfo) -> str:
    """Return a name by which pandas finds a time zone, whichever library made it."""
    if (offset := zone.utcoffset(None)) is not None:
        return str(datetime.timezone(offset))
    name = re.sub(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", r"\1", str(zone))  # dateutil's
    try:
        pd.Timestamp(0, tz=name)
    except (KeyError, ValueError) as error:
        raise TypeError(f"A model file cannot name the time zone {zone!r}.") from error
    return name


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
        lambda x: [x.isoformat(), x.tzinfo and _zone_name(x.tzinfo)],
        lambda text, zone: pd.Timestamp(text, tz=zone),
    ),
    "date": (datetime.date, lambda x: [x.isoformat()], datetime.date.fromisoformat),
    "time": (datetime.time, lambda x: [x.isoformat()], datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda x: [str(pd.Timedelta(x))], pd.Timedelta),
    "period": (pd.Period, lambda x: [str(x), x.freqstr], pd.Period),
    "interval": (pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "tuple": (tuple, list, lambda *items: items),
    "dict": (dict, lambda x: [list(item) for item in x.items()], lambda *x: dict(x)),
    "random_state": (np.random.RandomState, lambda x: [x.get_state()], _random_state),
    "csr": (
        sparse.csr_array | sparse.csr_matrix,
        lambda x: [x.data, x.indices, x.indptr, x.shape],
        _csr,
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
        lambda x: [_columns(x), x.columns, x.index],
        _frame,
    ),
    "zoned_moments": (
        pd.arrays.DatetimeArray,
        lambda x: [np.asarray(x.tz_convert(None)), _zone_name(x.tz)],
        lambda utc, zone: pd.array(utc).tz_localize("UTC").tz_convert(zone),
    ),
    "text": (pd.arrays.StringArray | pd.arrays.ArrowStringArray, _text_parts, _text),
    "arrow": (pd.arrays.ArrowExtensionArray, _arrow_bytes, _arrow_array),
    "extension_array": (
        pd.api.extensions.ExtensionArray,
        lambda x: [_cells(x), str(x.dtype)],
        _extension_array,
    ),
    "objects": (
        np.ndarray,
        lambda x: [_cells(x.ravel()), x.shape],
        lambda items, shape: np.fromiter(items, object, len(items)).reshape(shape),
    ),
}


def encode(
    value: Any, describe: Callable[[BaseEstimator], dict[str, Any]]
) -> tuple[Any, list[Array]]:
    """Return a value as JSON, and the arrays that this refers to by number."""
    arrays: list[Array] = []

    def visit(value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind not in "mM":
            value = value.item()
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, list):
            return [visit(item) for item in value]
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            arrays.append(np.asarray(value))
            return {"array": len(arrays) - 1}
        if isinstance(value, BaseEstimator):
            return {"estimator": {k: visit(v) for k, v in describe(value).items()}}
        for name, (kind, take_apart, _) in _TYPES.items():
            if isinstance(value, kind):
                return {name: visit(take_apart(value))}
        raise TypeError(f"A model file holds only data, and cannot hold {value!r}.")

    return visit(value), arrays


def decode(
    value: Any,
    read_array: Callable[[int], Array],
    rebuild: Callable[[dict[str, Any]], Any],
) -> Any:
    """Undo :func:`encode`."""
    if isinstance(value, list):
        return [decode(item, read_array, rebuild) for item in value]
    if not isinstance(value, dict):
        return value
    ((name, parts),) = value.items()
    if name == "array":
        return read_array(parts)[()]
    if name == "estimator":
        return rebuild({k: decode(v, read_array, rebuild) for k, v in parts.items()})
    _, _, put_together = _TYPES[name]
    return put_together(*decode(parts, read_array, rebuild))
