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
    with warnings.catch_warnings(action="ignore"):  # Mixed rows are bound to look odd.
        if hasattr(estimator, "_probe_rows"):
            rows = estimator._probe_rows()
        else:
            rows = _telling_rows(estimator, definition.get("sample"))
        if rows is None:
            return None
        return {"rows": rows, "scores": estimator._outlier_scores(rows)}


def passes_probe(estimator: Any, probe: dict[str, Any]) -> bool:
    """Whether an estimator gives the probe's rows their saved scores."""
    scores = estimator._outlier_scores(probe["rows"])
    return np.allclose(scores, probe["scores"], _TOLERANCE, _TOLERANCE)


def _telling_rows(estimator: Any, sample: TableLike | None) -> TableLike | None:
    """Return rows from the worst to the most usual, and as many mixtures of two of them.

    Those break the ties between columns, so that more rules have a part in a score.
    """
    if sample is None or sparse.issparse(sample):
        return None
    has_names = is_frame(sample) and estimator._column_labels
    frame, scores = to_pandas(sample), estimator.outlier_scores_
    if len(scores) != len(frame):
        scores = estimator._outlier_scores(frame if has_names else frame.to_numpy())
    some = np.argsort(-scores)[np.geomspace(1, len(frame), _N_ROWS).astype(int) - 1]
    even = frame.iloc[np.r_[some, some], ::2].reset_index(drop=True)
    odd = frame.iloc[np.r_[some, some[::-1]], 1::2].reset_index(drop=True)
    positions = np.arange(frame.shape[1])
    order = np.argsort(np.r_[positions[::2], positions[1::2]])
    rows = pd.concat([even, odd], axis=1).iloc[:, order]
    return rows if has_names else rows.to_numpy()
