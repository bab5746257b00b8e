"""Reading users' labels, in every coding that the package accepts, and their scores."""

from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array

_CODINGS = (
    "Code outliers as -1 and normal rows as 1, or outliers as 1 (or True) and normal "
    "rows as 0 (or False); NaN marks a row whose label is unknown."
)


class Labels(NamedTuple):
    """Two masks over the rows; a row in neither has an unknown label."""

    outlier: Array
    normal: Array

    @property
    def known(self) -> Array:
        return self.outlier | self.normal


def read_labels(y: Any, n_rows: int) -> Labels:
    """Tell the outliers, the normal rows and the unknown ones in ``y`` apart."""
    import pandas as pd

    if y is None:
        raise ValueError(f"Labels are needed here, but y is None. {_CODINGS}")
    if isinstance(y, np.ma.MaskedArray):
        y = np.ma.filled(y.astype(object), np.nan)
    given = np.asarray(y)
    if given.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"y must hold one label for each of the {n_rows} rows, but its shape is "
            f"{given.shape}."
        )
    given = given.ravel()
    known = ~pd.isna(given)
    if given.dtype.kind not in "biuf":
        for label in given[known]:
            if isinstance(label, str | bytes):
                raise ValueError(f"y holds text, such as {str(label)!r}. {_CODINGS}")
            if isinstance(label, complex | np.complexfloating):
                raise ValueError(f"Complex data not supported, in y. {_CODINGS}")
    values = np.full(n_rows, np.nan)
    values[known] = given[known]

    found = set(np.unique(values[known]).tolist())
    if found == {1} and all(isinstance(v, bool | np.bool_) for v in given[known]):
        return Labels(outlier=known, normal=np.zeros(n_rows, bool))
    if found == {1} and not known.all():
        raise ValueError(
            "y holds only ones and NaN, so 1 could mean normal or outlier. Mark known "
            "outliers with -1 or True, or known normal rows with 0. If y is one fold of "
            "the labels, that fold has no outliers or no normal rows: shuffle the rows."
        )
    if found <= {-1, 1}:
        return Labels(outlier=values == -1, normal=values == 1)
    if min(found) < 0:
        raise ValueError(f"y mixes the labels {sorted(found)[:5]}. {_CODINGS}")
    return Labels(outlier=values > 0, normal=values == 0)


def read_scores(scores: Any, n_rows: int | None = None) -> Array:
    """Return outlier scores as finite floats, one for each row."""
    values = np.asarray(scores, dtype=float)
    if values.ndim != 1 or not len(values) or n_rows not in (None, len(values)):
        raise ValueError(
            f"Expected one score for each row, but the scores' shape is {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError("The scores hold NaN or infinity.")
    return values
