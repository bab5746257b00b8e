"""A few rows with their scores, which show whether a loaded model is the saved one."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skoutlier._core.frames import is_frame, to_pandas
from skoutlier._core.types import TableLike

_N_ROWS = 16
#: Scores may differ by this much between processors, as some sums are in float32.
_TOLERANCE = 1e-4


def take_probe(estimator: Any, definition: dict[str, Any]) -> dict[str, Any] | None:
    """Return some ``rows`` and their ``scores``, or None if the model keeps no table."""
    if hasattr(estimator, "_probe_rows"):
        rows = estimator._probe_rows()
    elif (sample := definition.get("sample")) is None or sparse.issparse(sample):
        rows = None
    else:
        rows = _usual_and_mixed_rows(to_pandas(sample))
        rows = (
            rows if is_frame(sample) and estimator._column_labels else rows.to_numpy()
        )
    if rows is None:
        return None
    with warnings.catch_warnings(action="ignore"):  # Mixed rows are bound to look odd.
        return {"rows": rows, "scores": estimator._outlier_scores(rows)}


def passes_probe(estimator: Any, probe: dict[str, Any]) -> bool:
    """Whether an estimator gives the probe's rows their saved scores."""
    scores = estimator._outlier_scores(probe["rows"])
    return np.allclose(scores, probe["scores"], _TOLERANCE, _TOLERANCE)


def _usual_and_mixed_rows(frame: TableLike) -> TableLike:
    """Return evenly spread rows, and as many again that break the ties between columns.

    Those take every other value from another row, so that rules have a part in a score.
    """
    usual = np.linspace(0, len(frame) - 1, _N_ROWS).astype(int)
    even = frame.iloc[np.r_[usual, usual], ::2].reset_index(drop=True)
    odd = frame.iloc[np.r_[usual, usual[::-1]], 1::2].reset_index(drop=True)
    positions = np.arange(frame.shape[1])
    order = np.argsort(np.r_[positions[::2], positions[1::2]])
    return pd.concat([even, odd], axis=1).iloc[:, order]
