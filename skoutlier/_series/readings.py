"""Rows of a series, and how they were judged."""

from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array


class Readings(NamedTuple):
    """Rows of a series. The last axis of each array runs over the rows."""

    times: Array
    utc_offsets: Array
    values: Array

    def take(self, rows: Any) -> "Readings":
        """Return some rows."""
        return Readings(*(np.ascontiguousarray(array[..., rows]) for array in self))

    def join(self, later: "Readings") -> "Readings":
        """Return these rows followed by others."""
        return Readings(*(np.hstack(pair) for pair in zip(self, later, strict=True)))


class Details(NamedTuple):
    """How each value was judged. The shapes are (n_columns, n_rows)."""

    #: Its highest ratio, in thresholds, and the incident that it is part of, or 0.
    ratio: Array
    incident: Array
    #: The signal that gives the reason, its size, what it expected, and its usual range.
    signal: Array
    size: Array
    centre: Array
    low: Array
    high: Array
    #: The value less the seasonal forecast.
    error: Array
    #: The best forecast, and its usual range.
    forecast: Array
    band_low: Array
    band_high: Array
