"""Sentences about text: spellings, formats and dependencies."""

from skoutlier._findings.finding import Finding, Sentences
from skoutlier._findings.sentences.comparison import comparable_rows, comparison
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


def _garbled(finding: Finding) -> str:
    value, meant = quote(str(finding.value)), quote(finding.expected)
    return f"{finding.column} is {value}, a garbled form of {meant}"


def _rare_label(finding: Finding) -> str:
    usual = f"{comparable_rows(finding)} have {quote(finding.expected)}"
    return f"{_occurrences(finding)}; {usual}"


def _occurrences(finding: Finding) -> str:
    count = finding.details["count"]
    times = {0: "never occurs in training", 1: "occurs once", 2: "occurs twice"}
    occurs = times.get(count, f"occurs {count:,} times")
    return f"{finding.column} {quote(str(finding.value))} {occurs}"


def _combination(finding: Finding) -> str:
    value, usual = (show(x, finding.style) for x in (finding.value, finding.expected))
    n_same = finding.details["count"]
    same = {0: "none has", 1: "1 has"}.get(n_same, f"{n_same:,} have")
    rows = comparable_rows(finding)
    return f"{finding.column} is {value}; {rows} have {usual}, and {same} {value}"


def _dependency(finding: Finding) -> str:
    """If the key is the wrong one, its sentence goes on with the value that shows it."""
    if "conflict" not in finding.details:
        return comparison(finding)
    value = show(finding.value, finding.style)
    return f"{finding.column} is {value}, but {comparison(finding.details['conflict'])}"


SENTENCES: Sentences = {
    "combination": _combination,
    "dependency": _dependency,
    "garbled": _garbled,
    "header_row": lambda _: "the row repeats the header",
    "no_values": lambda _: "the row has no values",
    "none": lambda _: "no value breaks a rule",
    "rare_label": _rare_label,
    "spelling": _spelling,
    "unreadable": _unreadable,
}
