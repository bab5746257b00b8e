"""A table as a matrix of floats, for detectors of whole rows."""

from typing import TYPE_CHECKING

import numpy as np

from skoutlier._core.types import Array
from skoutlier._tables import dates
from skoutlier._tables.schema import Feature

if TYPE_CHECKING:
    from skoutlier._tables.table import Table

#: The code of a label that training did not see.
UNSEEN = -1.0


def feature_matrix(table: "Table") -> Array:
    """Return a column for each of the schema's features."""
    schema = table.schema
    matrix = np.empty((len(table), len(schema.features)))
    is_plain = np.zeros(len(schema.features), bool)
    is_plain[np.searchsorted(schema.sources, schema.plain)] = True
    matrix[:, is_plain] = table.block(schema.plain)
    for place in np.flatnonzero(~is_plain).tolist():
        matrix[:, place] = _floats(table, schema.features[place])
    return matrix


def _floats(table: "Table", feature: Feature) -> Array:
    j, column = feature.column, table.columns[feature.column]
    if feature.part in dates.CYCLES:
        local = dates.local_seconds(table.numbers(j), column.zone)
        codes = _codes(feature, dates.CYCLES[feature.part][1])
        return np.append(codes, np.nan)[dates.cycle_steps(local, feature.part)]
    if column.kind == "category":
        labels = table.labels(j)
        floats = labels.spread(_codes(feature, labels.distinct), np.nan)
    else:
        floats = table.numbers(j)
    if feature.part == "lag" and column.follows is not None:
        earlier = table.numbers(column.follows)
        is_known = np.isfinite(floats) & np.isfinite(earlier)
        return np.subtract(floats, earlier, np.full(len(table), np.nan), where=is_known)
    if column.calendar_parts and column.follows is not None:
        floats = np.where(
            _has_moved_with_date(table, j, column.follows), np.nan, floats
        )
    return (
        np.where(column.has_moved_on(floats), np.nan, floats)
        if column.future
        else floats
    )


def _codes(feature: Feature, labels: Array | list[str]) -> Array:
    code_of, unseen = (
        feature.reading.code_of,
        np.nan if feature.reading.is_open else UNSEEN,
    )
    return np.array([code_of.get(label, unseen) for label in labels], float)


def _has_moved_with_date(table: "Table", j: int, date: int) -> Array:
    """Mark the rows in which a month or the like belongs to a date that has moved on."""
    seconds, column = table.numbers(date), table.columns[j]
    later = table.columns[date].has_moved_on(seconds)
    if not later.any():
        return later
    if column.kind == "category":
        labels = table.labels(j)
        numbers = labels.spread(dates.calendar_numbers(labels.distinct), np.nan)
    else:
        numbers = table.numbers(j)
    agree = [dates.is_calendar_part(numbers, seconds, p) for p in column.calendar_parts]
    return later & np.any(agree, axis=0)
