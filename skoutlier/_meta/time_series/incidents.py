"""Turning the columns' scores into one alarm for each incident."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel

#: An incident is over after this many rows without a score near the threshold.
_QUIET_ROWS, _NEAR = 24, 0.85
#: A row that scores this many times the incident's peak is an incident of its own.
_ESCALATION = 2.5

#: A column's latest incident. The last entry of an array of them is the whole series'.
INCIDENT = np.dtype([("peak", "f8"), ("rows_since", "f8")])


@kernel
def report_once(
    own: Array, joint: Array, threshold: float, incidents: Array
) -> tuple[Array, Array]:
    """Return each row's outlier score and the column to blame, and move incidents on.

    ``own`` and ``joint`` hold each column's scores: on its own, and against the other
    columns. A fault in one column puts all the columns that it is related to at odds,
    so ``joint`` raises an alarm only while the whole series is quiet.
    """
    n_columns, n_rows = own.shape
    scores, blamed = np.zeros(n_rows), np.zeros(n_rows, np.int64)
    for i in range(n_rows):
        highest = most_blame = 0.0
        for j in range(n_columns):
            score = max(
                _reported(own[j, i] / threshold, incidents[j]),
                _reported(joint[j, i] / threshold, incidents[n_columns]),
            )
            # Two columns disagree equally. The one that is also odd alone is to blame.
            blame = score + min(own[j, i], joint[j, i]) * (score > 1)
            if blame > most_blame:
                most_blame, blamed[i] = blame, j
            scores[i] = max(scores[i], score * threshold)
            highest = max(highest, own[j, i], joint[j, i])
        for j in range(n_columns):
            _follow(incidents[j], max(own[j, i], joint[j, i]) / threshold)
        _follow(incidents[n_columns], highest / threshold)
    return scores, blamed


@inlined
def _reported(ratio: float, incident: np.record) -> float:
    """Put a score, given in thresholds, just under 1 if an open incident explains it."""
    if ratio <= 1 or ratio > _ESCALATION * incident.peak:
        return ratio
    return 1 - 0.1 / ratio


@inlined
def _follow(incident: np.record, ratio: float) -> None:
    incident.rows_since += 1
    if ratio > (_NEAR if incident.peak else 1):
        incident.peak, incident.rows_since = max(incident.peak, ratio), 0
    elif incident.rows_since >= _QUIET_ROWS:
        incident.peak = 0
