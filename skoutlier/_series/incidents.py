"""Turning the columns' scores into one alarm for each incident."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel

#: An incident opens with an alarm. It is over when so many rows have scored under
#: ``_CALM``, in thresholds.
_QUIET_ROWS, _CALM = 24, 0.8
#: A jump that scores this many times the incident's peak is an incident of its own...
_ESCALATION = 2.5
#: ...and so is any jump after a pause, in which only moving averages kept the incident
#: open. Without the pause, it may be the return to normal. The pause needed is this many
#: rows for each rough row so far: short after a spike, and long in lasting unrest.
_PAUSE = 4
#: After so many rough rows, a new level no longer hides jumps.
_LONG_INCIDENT = 100

#: A column's open incident. The last entry of an array of them is the whole series'.
INCIDENT = np.dtype(
    [("peak", "f8"), ("rough_rows", "f8"), ("quiet_rows", "f8"), ("smooth_rows", "f8")]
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
            pause = min(_PAUSE * max(incident.rough_rows, 2), _QUIET_ROWS)
            is_lone = jump > 1 and incident.smooth_rows >= pause
            if incident.peak and (is_lone or jump > _ESCALATION * incident.peak):
                score = max(score, jump)
            # Two columns disagree equally. The one that is also odd alone is to blame.
            blame = score + min(alone, together) * (score > 1)
            if blame > most_blame:
                most_blame, blamed[i] = blame, j
            scores[i] = max(scores[i], score * threshold)
            highest = max(highest, alone, together)
            is_old = incident.rough_rows > _LONG_INCIDENT
            is_smooth = (jump if is_old else sudden[j, i] / threshold) < _CALM
            incident.smooth_rows = (incident.smooth_rows + 1) * is_smooth
            _follow(incident, max(alone, together))
            incident.rough_rows += incident.peak > 0 and not is_smooth
        _follow(incidents[n_columns], highest)
    return scores, blamed


@inlined
def _reported(ratio: float, incident: np.record) -> float:
    """Put a score, given in thresholds, under ``_CALM`` if an open incident explains it."""
    return _CALM - 0.01 / ratio if incident.peak > 0 and ratio > _CALM else ratio


@inlined
def _follow(incident: np.record, ratio: float) -> None:
    incident.quiet_rows += 1
    if ratio > (_CALM if incident.peak else 1):
        incident.peak, incident.quiet_rows = max(incident.peak, ratio), 0
    elif incident.quiet_rows >= _QUIET_ROWS:
        incident.peak = incident.rough_rows = 0
