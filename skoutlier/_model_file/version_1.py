"""Reading the files of skoutlier 0.2, which kept raw tables as encoded floats.

Its detectors of numbers are saved as today's are. The others are learnt again, so their
rows are decoded into a table that reads like the user's own.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._model_file.estimators import SavedEstimator

#: The formats of dates that were written as a count since 1970, and its steps a second.
_EPOCHS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
#: Stands for a cell that could not be read, whose text was not kept.
_UNREADABLE = "#VALUE!"


def migrated(saved: SavedEstimator) -> SavedEstimator:
    """Return an estimator as the current format has it. Inner ones are migrated first."""
    if (old := saved.definition) is None:
        return saved
    match saved.name:
        case "ConditionalDetector":
            encoder = old["encoder"]
            names = encoder["labels"] or range(len(encoder["columns"]))
            pairs = zip(names, encoder["columns"], strict=True)
            definition = {
                "sample": _table(encoder, old["rows"]),
                "n_rows": len(saved.common["outlier_scores"]),
                "is_reference": False,  # It has no ids, and repeated rows only once.
                "unstored_ids": [name for name, c in pairs if c.get("kind") == "id"],
            }
        case "AutoDetector":  # Its own sample was smaller than that of this part.
            definition = old["conditional"].definition
        case "FeedbackDetector" | "FPReducer":
            if (encoder := old["features"]) is None:
                return replace(saved, definition=old | {"sample": old["rows"]})
            table = _table(encoder, old["rows"])
            definition = old | {
                "sample": table if encoder["labels"] else table.to_numpy()
            }
        case "TimeSeriesDetector":
            definition = old
        case _:
            return saved
    return replace(saved, definition=definition, is_outdated=True)


def _table(encoder: dict[str, Any], rows: Array) -> pd.DataFrame:
    """Decode rows. Ids and empty columns had no features, and come back blank."""
    columns, feature = {}, 0
    for j, column in enumerate(encoder["columns"]):
        kind = column.get("kind", "number")
        if kind in ("id", "empty"):
            columns[j] = pd.Series(np.nan, range(len(rows)))
            continue
        columns[j] = _cells(column, rows[:, feature])
        # A date was followed by its hour, its weekday and its lag after another date.
        has_lag = kind == "date" and "follows" in column
        feature += 1 + len(column.get("cycles", ())) + has_lag
    table = pd.DataFrame(columns)
    return table.set_axis(encoder["labels"] or table.columns, axis=1)


def _cells(column: dict[str, Any], floats: Array) -> pd.Series:
    if column.get("kind") == "category":
        codes = np.nan_to_num(floats, nan=-1).astype(int)
        return pd.Series(pd.Categorical.from_codes(codes, column["labels"]))
    known = pd.Series(floats)[np.isfinite(floats)]
    write = _dates if column.get("kind") == "date" else _numbers
    cells = write(column, known).reindex(range(len(floats)))
    words = column.get("placeholders")
    if words or np.isinf(floats).any():
        cells = cells.astype(object)
        cells[np.isinf(floats)] = _UNREADABLE
    if words:  # Such as "pending". They counted as missing, and must stay familiar.
        cells[np.isnan(floats)] = np.resize(words, np.isnan(floats).sum())
    return cells


def _dates(column: dict[str, Any], seconds: pd.Series) -> pd.Series:
    form = column.get("form", "")
    if form in _EPOCHS:
        return (seconds * _EPOCHS[form]).round(3 if form == "s" else 0)
    if form == "serial":  # Spreadsheets count days, and reach 25,569 in 1970.
        return seconds / 86_400 + 25_569
    moments = _microseconds(seconds).astype("M8[us]")
    if zone := column.get("zone"):
        return moments.dt.tz_localize("UTC").dt.tz_convert(zone)
    if form in ("", "ISO8601"):
        return moments
    return moments.dt.tz_localize("UTC").dt.strftime(form)


def _numbers(column: dict[str, Any], numbers: pd.Series) -> pd.Series:
    unit, decimal = column.get("unit", "{}"), column.get("decimal", ".")
    match column.get("form"):
        case "flag":
            return numbers.astype(bool)
        case "duration":
            return _microseconds(numbers).astype("m8[us]")
        case "clock":
            return numbers.map(_clock)
    if (unit, decimal) == ("{}", "."):
        return numbers
    digits = numbers.map(lambda number: np.format_float_positional(number, trim="0"))
    return digits.map(lambda text: unit.replace("{}", text.replace(".", decimal)))


def _microseconds(seconds: pd.Series) -> pd.Series:
    return (seconds * 1e6).round().astype(np.int64)


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(seconds, 60)
    text = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return text.rstrip("0").rstrip(".").removesuffix(":00")
