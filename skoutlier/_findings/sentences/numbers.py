"""Sentences about numbers and dates."""

from collections.abc import Sequence
from datetime import timedelta

from skoutlier._findings.finding import Condition, Finding, Sentences, Style
from skoutlier._findings.sentences.comparison import (
    comparable_rows,
    comparison,
    with_conditions,
)
from skoutlier._findings.words import ALL_DIGITS, format_number, show, show_apart, write

_UNITS = {1: "seconds", 60: "minutes", 3600: "hours", 86_400: "days", 604_800: "weeks"}


def write_sum(
    weights: Sequence[float], constant: float, gives_date: bool, are_dates: list[bool]
) -> str:
    """Write "2 × {0} + {1} - 1", "{0} + {1} days", or "{1} - {0} in days"."""
    text, unit = "", ""
    for k in sorted(
        range(len(weights)), key=lambda k: (weights[k] < 0, not are_dates[k])
    ):
        size, term = abs(weights[k]), f"{{{k}}}"
        if are_dates[k] and not gives_date and round(1 / size) in _UNITS:
            unit = f" in {_UNITS[round(1 / size)]}"
        elif gives_date and not are_dates[k] and round(size) in _UNITS:
            term += f" {_UNITS[round(size)]}"
        else:
            term = _scaled(term, size)
        text += f" {'-+'[bool(weights[k] > 0)]} {term}"
    text += unit
    if constant:
        amount = (
            _duration(abs(constant)) if gives_date else format_number(abs(constant), 6)
        )
        amount = f" {'-+'[bool(constant > 0)]} {amount}"
        text = amount + text if text.startswith(" -") else text + amount
    return text.removeprefix(" + ").strip()


def write_product(powers: Sequence[float], factor: float) -> str:
    """Write "100 × {0} / {1}^2"."""
    text = ""
    for k in sorted(range(len(powers)), key=lambda k: powers[k] < 0):
        power = "" if abs(powers[k]) == 1 else f"^{abs(powers[k]):g}"
        text += f" {'/×'[bool(powers[k] > 0)]} {{{k}}}{power}"
    if text.startswith(" /"):
        return format_number(factor, 6) + text
    return _scaled(text.removeprefix(" × "), factor)


def _scaled(term: str, factor: float) -> str:
    times, over = format_number(factor, 6), format_number(1 / factor, 6)
    if times == "1":
        return term
    return (
        f"{term} / {over}"
        if factor < 1 and len(over) + 2 < len(times)
        else f"{times} × {term}"
    )


def _duration(seconds: float) -> str:
    return write(timedelta(seconds=seconds), Style())


def _formula(finding: Finding) -> str:
    """Say "total is 5, but price × quantity is 15; the two agree in 99 of 100 rows"."""
    value, result = show_apart([finding.value, finding.expected], finding.style)
    formula = f"{finding.rule.format(*finding.others)} is {result}"
    return f"{finding.column} is {value}, but {formula}; the two agree in {_count(finding)}"


def _order(finding: Finding) -> str:
    """Say "max is 3, below min (5); the order is the other way in 99 of 100 rows"."""
    value, other = show_apart([finding.value, finding.details["other"]], finding.style)
    side = f"{finding.details['side']} {finding.others[0]} ({other})"
    usual = f"the order is the other way in {_count(finding)}"
    return f"{finding.column} is {value}, {side}; {usual}"


def _count(finding: Finding) -> str:
    rows = f"{finding.n_compared:,} rows{with_conditions(finding.conditions)}"
    is_all = finding.n_usual == finding.n_compared
    return f"all {rows}" if is_all else f"{finding.n_usual:,} of {rows}"


def _placeholder(finding: Finding) -> str:
    """Say "age is 999, a placeholder; 85 of the 100 rows have 18 to 84"."""
    value, *usual = show_apart([finding.value, *finding.usual], finding.style)
    others = f"; {comparable_rows(finding)} have {' to '.join(usual)}" * bool(usual)
    return f"{finding.column} is {value}, a placeholder{others}"


def _group(finding: Finding) -> str:
    """Give the group's range, or say "z is 9, which does not fit the row's x (4)"."""
    if finding.usual:
        return comparison(finding)
    value, expected = show_apart([finding.value, finding.expected], finding.style)
    *others, last = (
        f"{c.column} ({write(c.low, c.style, 8)})" for c in finding.conditions
    )
    context = f"{', '.join(others)} and {last}" if others else last
    text = f"{finding.column} is {value}, which does not fit the row's {context}"
    return (
        text if finding.expected is None else f"{text}; similar rows suggest {expected}"
    )


def _decimals(finding: Finding) -> str:
    """Say "years is 6.756; 99 of the 100 rows have a whole number", with every digit."""
    value = write(finding.value, finding.style, ALL_DIGITS)
    return (
        f"{finding.column} is {value}; {comparable_rows(finding)} have {finding.rule}"
    )


def _cycle(finding: Finding) -> str:
    """Say "placed is 2025-03-02, a Sunday; all 99 rows have another weekday"."""
    cycle, step = finding.details["cycle"], finding.details["step"]
    when = f"a {step}" if cycle == "weekday" else f"in the hour {step}"
    value, rows = show(finding.value, finding.style), comparable_rows(finding)
    return f"{finding.column} is {value}, {when}; {rows} have another {cycle}"


def _lag(finding: Finding) -> str:
    """Say "end is 2025-09-01, 200 days after start; all 99 rows have 1 day to 5 days"."""
    lag, *usual = finding.details["seconds"]
    when = (
        f"{_duration(abs(lag))} {'before' if lag < 0 else 'after'} {finding.others[0]}"
    )
    span = " to ".join(dict.fromkeys(map(_duration, usual)))
    value = show(finding.value, finding.style)
    return (
        f"{finding.column} is {value}, {when}; {comparable_rows(finding)} have {span}"
    )


def _ruled_out(finding: Finding) -> str:
    """Say "status is 'storm', but wind is 90; all 99 rows with status = storm have ..."."""
    label = Condition(finding.column, finding.value, finding.value, finding.style)
    number = comparison(finding.details["number"]._replace(conditions=(label,)))
    return f"{finding.column} is {show(finding.value, finding.style)}, but {number}"


SENTENCES: Sentences = {
    "cycle": _cycle,
    "decimals": _decimals,
    "formula": _formula,
    "group": _group,
    "lag": _lag,
    "order": _order,
    "placeholder": _placeholder,
    "ruled_out": _ruled_out,
}
