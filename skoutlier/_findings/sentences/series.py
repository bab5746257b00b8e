"""Sentences about time series.

The ``details`` of a finding give its ``series`` (the key) and ``when`` it was: a local
time, a date, or None. Some kinds add ``n_rows``, a ``length`` in seconds, an ``offset``
from the usual level, or the ``size`` of the changes.
"""

import datetime
import math
from collections.abc import Callable

from skoutlier._findings.finding import Finding, Sentences
from skoutlier._findings.words import format_number, write


def _spike(finding: Finding) -> str:
    low, high = _written(finding, *finding.usual)[1:]
    usual = low if low == high else f"{low} to {high}"
    return f"{_stated(finding, *finding.usual)}, where {usual} is usual"


def _shift(finding: Finding) -> str:
    offset = finding.details["offset"]
    size = write(abs(offset), finding.style, 2)
    if finding.usual:
        side = "high" if offset > 0 else "low"
        return f"{_spike(finding)}, and then stays about {size} too {side}"
    side = "above" if offset > 0 else "below"
    lately = f"{_lately(finding)} it has been {size} {side} its usual level"
    return f"{_stated(finding)}; {lately}"


def _variance(finding: Finding) -> str:
    if finding.usual:
        return f"{_spike(finding)}, and then keeps swinging"
    size = write(finding.details["size"], finding.style, 2)
    usual = [write(end, finding.style, 2) for end in finding.details.get("usual", ())]
    norm = (
        f"where {' to '.join(usual)} is usual" if usual else "which is more than usual"
    )
    return f"{_stated(finding)}; {_lately(finding)} it varies by {size} a row, {norm}"


def _stuck(finding: Finding) -> str:
    return f"{finding.column} is {_written(finding)[0]}, flat for {_stretch(finding)}"


def _reversal(finding: Finding) -> str:
    before = _written(finding, finding.expected)[1]
    stated = _stated(finding, finding.expected)
    if n_rows := finding.details["n_rows"]:
        return f"{stated}, after it had been {before} for {n_rows:,} rows"
    return f"{stated}, down from {before}, though it normally only rises"


def _disagreement(finding: Finding) -> str:
    suggested = _written(finding, finding.expected)[1]
    stated = _stated(finding, finding.expected)
    return f"{stated}, where the other columns suggest about {suggested}"


def _shape(finding: Finding) -> str:
    rows = (
        f"{finding.details['n_rows']} rows{_when(finding).replace(' at ', ' to ', 1)}"
    )
    return f"{finding.column} has a shape unlike any earlier one in its last {rows}"


def _gap(finding: Finding) -> str:
    n_others = len(finding.others)
    who = f"{finding.column} has"
    if n_others:
        others = finding.others[0] if n_others == 1 else f"{n_others:,} other columns"
        who = f"{finding.column} and {others} have"
    had, still = (
        (" had", ", and still none") if finding.details["is_open"] else ("", "")
    )
    return f"{who}{had} no values for {_stretch(finding)}{still}"


def _not_judged(finding: Finding) -> str:
    if math.isnan(finding.value):
        return f"{finding.column} is missing{_when(finding)}"
    return f"{_stated(finding)}, too early in its series to be judged"


def _bad_value(finding: Finding) -> str:
    return f"{finding.column} is {finding.value}, which is no finite number"


def _bad_time(finding: Finding) -> str:
    what = "years from all other times" if finding.details["is_stray"] else "no time"
    return f"{finding.column} is {finding.value}, which is {what}"


def _stated(finding: Finding, *others: float) -> str:
    return f"{finding.column} is {_written(finding, *others)[0]}{_when(finding)}"


def _written(finding: Finding, *others: float) -> list[str]:
    """Write the value and some others, with enough digits to tell them apart."""
    values = [finding.value, *others]
    spread, size = max(values) - min(values), max(map(abs, values))
    digits = 3 + int(math.log10(size / spread) + 0.5) if spread else 6
    return [write(value, finding.style, digits) for value in values]


def _when(finding: Finding) -> str:
    when = finding.details["when"]
    if when is None:
        return ""
    if not isinstance(when, datetime.datetime):
        return f" on {when:%A} {when}"
    return (
        f" at {when.time().isoformat().removesuffix(':00')} on {when:%A} {when.date()}"
    )


def _lately(finding: Finding) -> str:
    return f"over about {finding.details['n_rows']} rows"


def _stretch(finding: Finding) -> str:
    """Say "6 hours, starting at 12:00 on Sunday 2024-04-07", or "72 rows"."""
    if finding.details["when"] is None:
        return f"{finding.details['n_rows']:,} rows"
    seconds = finding.details["length"]
    length = f"{format_number(seconds, 3)} seconds"
    for unit, size, fewest in (
        ("minutes", 60, 2),
        ("hours", 3600, 2),
        ("days", 86_400, 5),
    ):
        if seconds >= fewest * size or (unit == "days" and _is_daily(finding)):
            length = f"{seconds / size:,.0f} {unit}"
    return f"{length}, starting{_when(finding)}"


def _is_daily(finding: Finding) -> bool:
    return not isinstance(finding.details["when"], datetime.datetime)


def _in_series(describe: Callable[[Finding], str]) -> Callable[[Finding], str]:
    def with_key(finding: Finding) -> str:
        key = finding.details["series"]
        return f"{', '.join(map(str, key))}: " * bool(key) + describe(finding)

    return with_key


SENTENCES: Sentences = {
    "spike": _in_series(_spike),
    "shift": _in_series(_shift),
    "variance": _in_series(_variance),
    "stuck": _in_series(_stuck),
    "reversal": _in_series(_reversal),
    "disagreement": _in_series(_disagreement),
    "shape": _in_series(_shape),
    "gap": _in_series(_gap),
    "not_judged": _in_series(_not_judged),
    "bad_value": _bad_value,
    "bad_time": _bad_time,
}
