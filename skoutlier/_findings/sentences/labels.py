"""Sentences about text: spellings, formats and dependencies."""

from skoutlier._findings.finding import Finding, Sentences
from skoutlier._findings.sentences.comparison import comparable_rows
from skoutlier._findings.words import quote, show

_TYPES = {
    "date": "a date",
    "duration": "a time",
    "clock": "a time",
    "flag": "true or false",
}


def _unreadable(finding: Finding) -> str:
    column, value, style = finding.column, finding.value, finding.style
    if isinstance(value, float):
        return f"{column} is infinite"
    unit = style.unit.replace("{}", "").strip()
    what = _TYPES.get(finding.details["type"], "a number" + f" in {unit}" * bool(unit))
    return f"{column} is {show(value, style)}, which cannot be read as {what}"


def _spelling(finding: Finding) -> str:
    return f"{_occurrences(finding)}; did you mean {quote(finding.expected)}?"


def _rare_label(finding: Finding) -> str:
    return f"{_occurrences(finding)}; {comparable_rows(finding)} have {quote(finding.expected)}"


def _occurrences(finding: Finding) -> str:
    count = finding.details["count"]
    times = {0: "never occurs in training", 1: "occurs once", 2: "occurs twice"}
    occurs = times.get(count, f"occurs {count:,} times")
    return f"{finding.column} {quote(str(finding.value))} {occurs}"


def _nothing(finding: Finding) -> str:
    return "no value breaks a rule"


SENTENCES: Sentences = {
    "none": _nothing,
    "rare_label": _rare_label,
    "spelling": _spelling,
    "unreadable": _unreadable,
}
