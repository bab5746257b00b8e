"""The one adapter for users' tables: pandas, polars, Arrow, arrays and sparse matrices.

Nothing else in the package asks what kind of table it has.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, TableLike


def as_table(X: Any, columns: list[Any] | None = None) -> TableLike:
    """Return a DataFrame for records or a dict of columns, and other tables unchanged.

    A dict of single values is one record. Records may list the expected ``columns`` in
    any order, and leave out missing values. Masked values become NaN. A lazy table is
    refused.
    """
    if type(X) is np.ndarray or sparse.issparse(X) or _is_pandas(X):
        return X
    if isinstance(X, np.ma.MaskedArray) and not X.dtype.names:
        return np.ma.filled(
            X.astype(float if X.dtype.kind in "biuf" else object), np.nan
        )
    if isinstance(X, Mapping) and all(
        np.isscalar(v) or not hasattr(v, "__len__") for v in X.values()
    ):
        X = [X]
    is_records = isinstance(X, list | tuple) and all(isinstance(x, Mapping) for x in X)
    if isinstance(X, Mapping) or (is_records and (X or columns)):
        frame = _pandas().DataFrame(list(X) if is_records else dict(X))
        found, expected = set(frame.columns), set(columns or ())
        fits = found <= expected if is_records else found == expected
        return frame.reindex(columns=columns) if fits else frame
    if isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError(
            f"X is a lazy table ({type(X).__name__}). Load it with its collect() or "
            "compute(), or pass a Dask one to skoutlier.external.find_outliers."
        )
    return X


def is_frame(X: TableLike) -> bool:
    """Whether ``X`` has named columns, as a pandas, polars or Arrow table does."""
    return type(X) is not np.ndarray and nw.dependencies.is_into_dataframe(X)


def column_labels(X: TableLike) -> list[Any] | None:
    """Return a frame's column labels, or None for a table that has none."""
    if _is_pandas(X):  # narwhals refuses labels that repeat.
        return X.columns.tolist()
    return nw.from_native(X).columns if is_frame(X) else None


def column_names(X: TableLike) -> list[Any]:
    """Return a frame's column labels, or else ``x0``, ``x1`` and so on."""
    if (labels := column_labels(X)) is not None:
        return labels
    shape = np.shape(X)  # A list of texts, for a Pipeline, has no columns.
    return [f"x{j}" for j in range(shape[1] if len(shape) > 1 else 0)]


def name_columns(columns: Iterable[Any]) -> str:
    """List column names or numbers for a message: the first few, if there are many."""
    names = [repr(c.item() if isinstance(c, np.generic) else c) for c in columns]
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return f"column{'s' * (len(names) > 1)} {', '.join(names[:8])}{more}"


def count_rows(X: TableLike) -> int:
    """Return the number of rows."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(np.asarray(X, object))


def row_index(X: TableLike) -> Any:
    """Return a pandas DataFrame's index, or else the rows' positions as an index."""
    return X.index if _is_pandas(X) else _pandas().RangeIndex(count_rows(X))


def select_rows(X: TableLike, positions: Array) -> TableLike:
    """Return some rows of a table or of one column, as the same kind of thing."""
    if sparse.issparse(X):
        return X.tocsr()[positions]
    if nw.dependencies.is_pandas_series(X):
        return takeable(X).take(positions)
    if _is_pandas(X):
        odd = [j for j, dtype in enumerate(X.dtypes) if _is_encoded(dtype)]
        X = X.copy(deep=False) if odd else X
        for j in odd:
            X.isetitem(j, takeable(X.iloc[:, j]))
        return X.take(positions)
    if nw.dependencies.is_pyarrow_table(X):
        for j, field in enumerate(X.schema):
            if "_view" in str(field.type):
                X = X.set_column(j, field.name, _decoded(X[j]))
    wrapped = nw.from_native(X, allow_series=True, pass_through=True)
    if wrapped is not X:
        return wrapped[positions].to_native()
    if isinstance(X, list):  # As an array, mixed values would all turn into text.
        return [X[position] for position in positions]
    return np.asanyarray(X).take(positions, axis=0)


def takeable(series: Any) -> Any:
    """Return a pandas Series with Arrow's views or dictionary decoded."""
    if not _is_encoded(series.dtype):
        return series
    array = type(series.array)(_decoded(series.array.__arrow_array__()))
    return type(series)(array, series.index, name=series.name)


def to_pandas(X: TableLike) -> Any:
    """Return any dense table as a pandas DataFrame. It may share memory with ``X``."""
    pd = _pandas()
    if _is_pandas(X):
        return X
    if not is_frame(X):
        values = X if isinstance(X, np.ndarray) else np.array(X, object)
        return pd.DataFrame(values, columns=column_names(values), copy=False)
    columns = nw.from_native(X).iter_columns()
    return pd.DataFrame({column.name: _to_series(column) for column in columns})


def like(X: TableLike, values: Array, columns: list[Any] | None = None) -> TableLike:
    """Wrap a result with a row for each of ``X``'s as the same kind of table."""
    if _is_pandas(X):
        labels = X.columns if columns is None else columns
        return _pandas().DataFrame(values, index=X.index, columns=labels)
    if not is_frame(X):
        return values
    frame = nw.from_native(X)
    names = [str(name) for name in columns or frame.columns]
    return nw.from_numpy(values, names, backend=frame.implementation).to_native()


def plain_numbers(X: TableLike) -> Array | None:
    """Return a table whose dtypes are all numbers as an array; else None.

    ``check_array`` takes longer over such a table than it takes to score a row.
    """
    if _is_pandas(X):
        dtypes = set(X.dtypes.to_numpy())
        if not all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes):
            return None
        X = X.to_numpy(np.result_type(*dtypes) if dtypes else float)
    elif is_frame(X):
        frame = nw.from_native(X)
        dtypes = set(frame.schema.values())
        if not all(dtype.is_numeric() or dtype == nw.Boolean for dtype in dtypes):
            return None
        X = frame.select(
            nw.all().cast(nw.Float32 if dtypes == {nw.Float32} else nw.Float64)
        ).to_numpy()
    is_plain = type(X) is np.ndarray and X.dtype.kind in "biuf" and X.ndim == 2
    return X if is_plain and X.size else None


def _is_pandas(X: TableLike) -> bool:
    return type(X) is not np.ndarray and nw.dependencies.is_pandas_dataframe(X)


def _is_encoded(dtype: Any) -> bool:
    """Arrow cannot take rows of a view, and those of a dictionary keep all its values."""
    name = str(getattr(dtype, "pyarrow_dtype", ""))
    return "_view" in name or name.startswith("dictionary")


def _decoded(array: Any) -> Any:
    import pyarrow

    return pyarrow.array(array.to_pylist())


def _to_series(column: Any) -> Any:
    """Convert a narwhals Series. Text stays in Arrow, which makes no Python strings."""
    pd, dtype = _pandas(), column.dtype
    # Arrow's dictionaries only save space, and do not declare a category.
    if dtype == nw.String or (
        dtype == nw.Categorical and column.implementation.is_pyarrow()
    ):
        return pd.Series(pd.arrays.ArrowExtensionArray(column.to_arrow()))
    is_wide = dtype in (nw.Int128, nw.UInt128)
    if dtype.is_nested() or is_wide or (dtype.is_integer() and column.null_count()):
        return pd.Series(column.to_list(), dtype=object)  # As floats, long ids merge.
    if zone := getattr(dtype, "time_zone", None):
        moments = pd.Series(
            column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        )
        return moments.dt.tz_localize("UTC").dt.tz_convert(zone)
    if dtype in (nw.Categorical, nw.Enum):
        return pd.Series(column.cast(nw.String).to_numpy(), dtype="category")
    values = column.to_numpy()
    return pd.Series(values, dtype=object if values.dtype == object else None)


def _pandas() -> Any:
    """Import pandas on first use: a program that passes arrays does not wait for it."""
    import pandas

    return pandas
