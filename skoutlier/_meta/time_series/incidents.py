"""Turning the columns' scores into one alarm for each incident."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel

#: An incident opens with a score near the threshold, and raises its alarm with the first
#: above it. It is over after this many rows with neither.
_QUIET_ROWS, _NEAR = 24, 0.85
#: A jump that scores this many times the incident's peak is an incident of its own...
_ESCALATION = 2.5
#: ...and so is a lone jump, if only moving averages keep the incident open, or if it has
#: lasted this many rows. Before that, a jump may be the return to normal.
_LONG_INCIDENT = 100
_SMOOTH = 0.75

#: A column's open incident. The last entry of an array of them is the whole series'.
INCIDENT = np.dtype(
    [("peak", "f8"), ("n_rows", "f8"), ("quiet_rows", "f8"), ("smooth_rows", "f8")]
)


@kernel
def report_once(
    evidence: Array, threshold: float, incidents: Array
) -> tuple[Array, Array]:
    """Return each row's outlier score and the column to blame, and move incidents on.

    ``evidence`` holds four scores for each column and row: on its own, against the other
    columns, of its jump, and of the signals that are no averages. A fault in one column
    puts all related ones at odds, so that raises an alarm only if the series is quiet.
    """
    own, joint, jumps, sudden = evidence[0], evidence[1], evidence[2], evidence[3]
    n_columns, n_rows = own.shape
    scores, blamed = np.zeros(n_rows), np.zeros(n_rows, np.int64)
    for i in range(n_rows):
        highest = most_blame = 0.0
        for j in range(n_columns):
            alone, together = own[j, i] / threshold, joint[j, i] / threshold
            incident, jump = incidents[j], jumps[j, i] / threshold
            score = max(
                _reported(alone, incident), _reported(together, incidents[n_columns])
            )
            is_lone = incident.smooth_rows > _QUIET_ROWS
            if incident.peak > 1 and (is_lone or jump > _ESCALATION * incident.peak):
                score = max(score, jump)
            # Two columns disagree equally. The one that is also odd alone is to blame.
            blame = score + min(alone, together) * (score > 1)
            if blame > most_blame:
                most_blame, blamed[i] = blame, j
            scores[i] = max(scores[i], score * threshold)
            highest = max(highest, alone, together)
            unrest = (
                jump if incident.n_rows > _LONG_INCIDENT else sudden[j, i] / threshold
            )
            incident.smooth_rows = (incident.smooth_rows + 1) * (unrest < _SMOOTH)
            _follow(incident, max(alone, together))
        _follow(incidents[n_columns], highest)
    return scores, blamed


@inlined
def _reported(ratio: float, incident: np.record) -> float:
    """Put a score, given in thresholds, under ``_NEAR`` if an open incident explains it."""
    is_new = incident.peak == 0 or incident.peak <= 1 < ratio
    return ratio if is_new or ratio <= _NEAR else _NEAR - 0.01 / ratio


@inlined
def _follow(incident: np.record, ratio: float) -> None:
    incident.quiet_rows += 1
    if ratio > _NEAR:
        incident.peak, incident.quiet_rows = max(incident.peak, ratio), 0
    elif incident.quiet_rows >= _QUIET_ROWS:
        incident.peak = 0
    incident.n_rows = incident.n_rows + 1 if incident.peak > 1 else 0
