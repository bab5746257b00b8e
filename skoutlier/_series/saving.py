"""A series as plain values and arrays, for the model file."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from skoutlier._series.neighbors import Reference
from skoutlier._series.readings import Readings
from skoutlier._series.series import Series
from skoutlier._series.state import State


def series_definition(series: Series) -> dict[str, Any]:
    """Return the latest ``batch``, and the states ``before`` (or None) and ``after`` it.

    A state has the fields of ``State``. Records are stored as an array for each field.
    """
    return {name: _plain(part) for name, part in series._asdict().items()}


def restore_series(definition: dict[str, Any], blank: State) -> Series:
    """Undo :func:`series_definition`, and check all that the kernels rely on."""
    before = definition["before"] and _state(definition["before"], blank)
    batch = _like(blank.history, definition["batch"])
    return Series(before, batch, _state(definition["after"], blank))


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in fields(value)}
    if isinstance(value, Readings):
        return value._asdict()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    names = isinstance(value, np.ndarray) and value.dtype.names
    return {name: value[name] for name in names} if names else value


def _state(saved: dict[str, Any], blank: State) -> State:
    n_rows, n_columns = len(saved["history"]["times"]), len(blank.allowances)
    columns = replace(blank.columns, errors=np.empty((2, n_columns, n_rows)))
    state = _like(
        replace(blank, columns=columns, is_usual=np.empty(n_rows, bool)), saved
    )
    if not 0 < n_rows <= state.n_rows < state.next_review >= blank.next_review:
        raise ValueError("A series has an impossible count of rows.")
    if not (state.step > 0 and (state.columns.periods >= 0).all()):
        raise ValueError("A series has an impossible step or season.")
    return state


def _like(template: Any, saved: Any) -> Any:
    """Undo ``_plain``. Arrays get the template's shape and type."""
    if isinstance(template, Readings):
        n_rows = len(saved["times"])
        empty = (np.empty((*array.shape[:-1], n_rows)) for array in template)
        return Readings(*map(_like, empty, (saved[key] for key in Readings._fields)))
    if is_dataclass(template):
        parts = vars(template).items()
        kind: Any = type(template)
        return kind(**{name: _like(like, saved[name]) for name, like in parts})
    if isinstance(template, list):
        return [
            one and Reference(**one) for one, _ in zip(saved, template, strict=True)
        ]
    if not isinstance(template, np.ndarray):
        return type(template)(saved)
    array = np.empty_like(template)
    for name in template.dtype.names or [...]:
        array[name] = saved[name] if template.dtype.names else saved
    return array
