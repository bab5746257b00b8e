"""Reading the columns and the remembered rows of a detector that release 0.2.0 saved."""

from dataclasses import fields
from typing import Any

from skoutlier._series.layout import Layout
from skoutlier._series.readings import Readings
from skoutlier._tables.columns import Column
from skoutlier._tables.table import Schema

_RENAMED = {"placeholders": "states"}


def is_version_1(definition: dict[str, Any]) -> bool:
    """Whether a definition has the layout of that release."""
    return "value_columns" in definition["layout"]


def read_layout(saved: dict[str, Any], names: list[Any], time: Any, by: Any) -> Layout:
    """Return the layout, given the table's labels and the parameters that name levels."""
    at_time, at_keys = saved["time_position"], saved["key_positions"]
    columns = dict(zip(saved["value_positions"], saved["value_columns"], strict=True))
    columns |= {j: {"kind": "category", "role": "series"} for j in at_keys}
    labels = dict(zip(at_keys, by if isinstance(by, list) else [by], strict=False))
    if at_time is not None:
        columns[at_time], labels[at_time] = (
            saved["time_column"] | {"role": "time"},
            time,
        )
    levels = range(len(names), max(columns) + 1)
    known = {field.name for field in fields(Column)}
    read = []
    for j in range(len(names) + len(levels)):
        column = {
            _RENAMED.get(k, k): v for k, v in columns.get(j, {"kind": "id"}).items()
        }
        read.append(Column(**{k: v for k, v in column.items() if k in known}))
    schema = Schema(read, [*names, *(f"index level {j - len(names)}" for j in levels)])
    all_names = [*names, *map(labels.get, levels)]
    return Layout(at_time, at_keys, saved["value_positions"], all_names, schema)


def read_rows(series: dict[str, Any]) -> list[Readings]:
    """Return a series' rows from before its latest batch, if there are any, and that batch.

    Later versions hold these under the same keys.
    """
    earlier = [series["before"]["history"]] if series["before"] else []
    return [Readings(**rows) for rows in (*earlier, series["batch"])]
