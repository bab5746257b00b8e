"""Turning the evidence of many columns into one alarm for each incident."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._series.forecast import NEW_LEVEL

#: A column's incident is over once its ratio has been under ``_CALM`` for so many rows,
#: or under 1 for twice as many.
_CALM, _QUIET = 0.75, 24
#: A jump of this many times the incident's peak is an incident of its own, unless it comes
#: in its first rows...
_ESCALATION, _ONSET = 2.5, 8
#: ...and so is one after a pause of this many rows for each jump so far. But it may be the
#: return to normal, which is waited for during ``_LONG_INCIDENT`` rows.
_PAUSE, _LONG_INCIDENT = 4, 100
#: Rows that raise no alarm score from this share of the threshold if they might have.
_MUTED = 0.9

#: A channel is a column, or, for the last one, the evidence from neighbours.
CHANNEL = np.dtype(
    [
        # Its open incident, by the number of the row that raised the alarm, from 1.
        ("incident", "i8"),
        ("start", "f8"),
        ("score", "f8"),
        ("peak", "f8"),
        ("n_rows", "f8"),
        ("n_rough", "f8"),
        ("n_quiet", "f8"),
        ("n_smooth", "f8"),
    ]
)


@kernel
def report_once(
    ratios: Array,
    jumps: Array,
    deviations: Array,
    times: Array,
    n_before: int,
    channels: Array,
) -> tuple[Array, Array]:
    """Return each row's alarm or 0, and the incident of each channel that is over 1.

    ``ratios`` has each channel's highest, and the others the columns' ratios of two
    signals. A channel that goes over 1 joins the incident that another has just
    entered. The last channel joins any, since it sees the same faults as the columns.
    """
    n_channels, n_rows = ratios.shape
    alarms, incidents = np.zeros(n_rows), np.zeros(ratios.shape, np.int64)
    for i in range(n_rows):
        newest = -1
        for j in range(n_channels):
            if channels[j].incident and (
                newest < 0 or channels[j].n_rows < channels[newest].n_rows
            ):
                newest = j
        for j in range(n_channels):
            channel, ratio = channels[j], ratios[j, i]
            is_open = channel.incident > 0
            if not is_open and ratio <= 1:
                continue
            is_column = j < n_channels - 1
            jump, deviation = (
                (jumps[j, i], deviations[j, i]) if is_column else (0.0, 0.0)
            )
            pause = min(_PAUSE * max(channel.n_rough, 2), _QUIET)
            is_apart = channel.n_smooth >= pause and (
                (deviation > 1 and channel.n_rows < NEW_LEVEL)
                or channel.n_rows > _LONG_INCIDENT
            )
            is_worse = jump > _ESCALATION * channel.peak and channel.n_rows >= _ONSET
            is_again = jump > 1 and (is_apart or is_worse)
            if is_again or not is_open:
                host = channels[max(newest, 0)]
                joins = host.incident and (
                    host.incident == n_before + i + 1
                    or (host.incident != channel.incident and host.n_rows < _QUIET)
                    or not is_column
                )
                if joins:
                    _enter(channel, host.incident, host.start, host.score)
                else:
                    _enter(channel, n_before + i + 1, times[i], ratio)
                newest = j
                if channel.incident == n_before + i + 1:
                    alarms[i] = max(alarms[i], ratio)
            incidents[j, i] = channel.incident * (ratio > 1)
            _follow(channel, ratio, jump)
    return alarms, incidents


@inlined
def _enter(channel: np.record, incident: int, start: float, score: float) -> None:
    channel.incident, channel.start, channel.score = incident, start, score
    channel.peak = channel.n_rows = channel.n_rough = 0


@inlined
def _follow(channel: np.record, ratio: float, jump: float) -> None:
    channel.n_rows += 1
    channel.peak = max(channel.peak, ratio)
    channel.n_smooth = channel.n_smooth + 1 if jump < _CALM else 0
    # A ratio that hovers near 1, as with a trend, must not hide later faults for ever.
    channel.n_quiet = (
        channel.n_quiet + (1 if ratio < _CALM else 0.5) if ratio <= 1 else 0
    )
    channel.n_rough += jump >= _CALM
    if channel.n_quiet >= _QUIET:
        channel.incident = 0


def muted(ratios: Array) -> Array:
    """Return scores from 0 to just under 1, in the order of the ratios."""
    low = 1 / (1 / _MUTED + np.maximum(1 - ratios, 0))
    return np.where(ratios > 1, 1 - (1 - _MUTED) / np.maximum(ratios, 1), low)
