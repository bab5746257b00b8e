"""One column's values, whatever its dtype."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._tables.old.dates import to_seconds
from skoutlier._tables.old.parsing import plain_value, split_amount


class Values:
    """A pandas Series as floats, or as its distinct values, each of which is read once."""

    def __init__(self, series: Any) -> None:
        self.series, self.name = series, series.name
        #: NumPy's letter for the dtype, also for nullable and Arrow dtypes.
        self.dtype_kind = series.dtype.kind
        if self.dtype_kind == "c":
            raise ValueError(f"Complex data not supported, in column {self.name!r}.")

    @property
    def zone(self) -> Any:
        """The time zone of the dtype, or None."""
        dtype = self.series.dtype
        return getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)

    def floats(self) -> Array:
        """Return a column with a dtype of numbers, or of dates or durations in seconds."""
        array = self.series.array
        if self.dtype_kind in "biuf":
            return array.to_numpy(float, na_value=np.nan)
        if isinstance(array, pd.arrays.ArrowExtensionArray):
            return to_seconds(array.__arrow_array__().to_numpy())
        return to_seconds(np.asarray(array, f"{self.dtype_kind}8[us]"))

    @cached_property
    def factorized(self) -> tuple[Array, Array]:
        """Each row's position among the distinct cells (-1 if null), and those cells."""
        # A Series would wrap the result in an Index, which takes longer than one row.
        is_numpy = (
            isinstance(self.series.dtype, np.dtype) and self.dtype_kind not in "mM"
        )
        array = self.series.to_numpy() if is_numpy else self.series.array
        try:
            codes, cells = pd.factorize(array)
        except (TypeError, NotImplementedError):  # Lists and records have no hash.
            texts = self.series.astype(object).map(str, na_action="ignore")
            codes, cells = pd.factorize(texts.to_numpy())
        return codes, np.asarray(cells.astype(object))

    @cached_property
    def distinct(self) -> tuple[Array, list[Any]]:
        """The same with plain values, and -1 also for a word that means missing."""
        codes, cells = self.factorized
        values = [plain_value(cell) for cell in cells.tolist()]
        if None in values:
            is_known = np.array([value is not None for value in values])
            codes = np.append(np.where(is_known, is_known.cumsum() - 1, -1), -1)[codes]
            values = [value for value in values if value is not None]
        return codes, values

    def map(self, read: Callable[[list[Any]], Any]) -> Array:
        """Return a float for each row, from a function of the list of distinct values."""
        codes, values = self.distinct
        return np.append(read(values) if values else [], np.nan)[codes]

    @cached_property
    def sample(self) -> list[Any]:
        """Some distinct plain values: those of up to 300 evenly spaced rows."""
        codes, cells = self.factorized
        some = pd.unique(codes[:: 1 + len(codes) // 300])
        values = [v for v in map(plain_value, cells[some[some >= 0]]) if v is not None]
        return values if len(values) >= 30 else self.distinct[1][:300]

    @cached_property
    def amounts(self) -> list[tuple[str, str]]:
        """The digits and the unit of each text in the sample that is an amount."""
        texts = [value for value in self.sample if isinstance(value, str)]
        return list(filter(None, map(split_amount, texts)))

    def label_counts(self) -> dict[str, int]:
        """Return each value as text, with its number of rows, commonest first."""
        codes, values = self.distinct
        counts: dict[str, int] = {}
        for value, count in zip(values, count_codes(codes).tolist(), strict=True):
            counts[str(value)] = counts.get(str(value), 0) + count
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def count_codes(codes: Array) -> Array:
    """Count the rows of each code from 0 up."""
    return np.bincount(codes + 1)[1:]
