"""Saying a cause once, with its count.

A kind that is not in ``_SUMMARIES`` is described by what its findings hold, so a new
check needs no line here.
"""

from collections.abc import Callable

from skoutlier._findings.causes import BROKEN_LINE, ROWS, UNUSUAL_ROW, Cause
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._findings.sentences import sentence
from skoutlier._findings.words import show


def reason(cause: Cause) -> str:
    """Say all that one sentence can: of a single finding, that is its own."""
    is_single = cause.n_rows == len(cause.examples) == 1 and cause.finding is None
    return sentence(cause.examples[0]) if is_single else summary(cause)


def summary(cause: Cause) -> str:
    """Say "age: 300 values are 999, a placeholder"."""
    if cause.finding is not None:
        return sentence(cause.finding)
    write = _incidents if cause.is_incident else _SUMMARIES.get(cause.kind, _any_kind)
    text = write(cause)
    return text if cause.column is None else f"{cause.column}: {text}"


def counted(n: int, noun: str, singular: str = "", plural: str = "") -> str:
    """Say "1 value is" or "1,200 values are"."""
    words = (noun, singular) if n == 1 else (f"{noun}s", plural or singular)
    return " ".join([f"{n:,}", *filter(None, words)])


def _any_kind(cause: Cause) -> str:
    n, first = cause.n_rows, cause.examples[0]
    if cause.scope == ROWS:
        return f"{counted(n, 'row')}, such as: {sentence(first)}"
    if shared := _shared_conditions(cause):
        what = f"unlike those of other rows with the same {shared}"
    elif first.others:
        what = f"at odds with {' and '.join(map(str, first.others))}"
    else:
        what = "wrong" if cause.level == WRONG else "unusual"
    return f"{counted(n, 'value', 'is', 'are')} {what}{_listed(cause)}"


def _incidents(cause: Cause) -> str:
    return f"{counted(cause.n_rows, 'incident')} ({cause.kind})"


def _placeholder(cause: Cause) -> str:
    start = counted(cause.n_rows, "value", "is", "are")
    if cause.n_values == 1:
        return f"{start} {_value(cause.examples[0])}, a placeholder"
    return f"{start} placeholders{_listed(cause)}"


def _spelling(cause: Cause) -> str:
    def pair(finding: Finding) -> str:
        return f"{_value(finding)} for {show(finding.expected, finding.style)}"

    start = counted(cause.n_rows, "value", "is", "are")
    return f"{start} spelt another way{_listed(cause, pair)}"


def _unreadable(cause: Cause) -> str:
    return f"{counted(cause.n_rows, 'value')} cannot be read{_listed(cause)}"


def _value(finding: Finding) -> str:
    return show(finding.value, finding.style)


def _listed(cause: Cause, write: Callable[[Finding], str] = _value) -> str:
    """Say " (such as 'a', 'b')", or name all values if they are few."""
    texts = ", ".join(dict.fromkeys(map(write, cause.examples)))
    return f" ({'such as ' * (cause.n_values != len(cause.examples))}{texts})"


def _shared_conditions(cause: Cause) -> str:
    """Name the columns that make rows comparable, if the examples agree on them."""
    columns = {tuple(c.column for c in f.conditions) for f in cause.examples}
    return " and ".join(map(str, columns.pop())) if len(columns) == 1 else ""


_SUMMARIES: dict[str, Callable[[Cause], str]] = {
    "placeholder": _placeholder,
    "spelling": _spelling,
    "unreadable": _unreadable,
    UNUSUAL_ROW: lambda cause: (
        f"{counted(cause.n_rows, 'row', 'is', 'are')} unlike the others"
    ),
    BROKEN_LINE: lambda cause: (
        f"{counted(cause.n_rows, 'line', 'does', 'do')} not fit the table"
    ),
}
