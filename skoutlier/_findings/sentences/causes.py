"""Saying a cause once, with its count.

A kind that is not in ``_PHRASES`` is described by what its findings hold, so a new check
needs no line here.
"""

from collections.abc import Callable

from skoutlier._findings.causes import BROKEN_LINE, ROWS, UNUSUAL_ROW, Cause
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._findings.sentences import sentence
from skoutlier._findings.words import show

#: The verbs that begin a phrase, for one value or row.
_SINGULAR = {"are": "is", "differ": "differs", "do": "does"}


def reason(cause: Cause) -> str:
    """Say all that one sentence can: of a single finding, that is its own."""
    is_single = cause.n_rows == len(cause.examples) == 1 and cause.finding is None
    return sentence(cause.examples[0]) if is_single else summary(cause)


def summary(cause: Cause) -> str:
    """Say "age: 300 values are 999, a placeholder"."""
    if cause.finding is not None:
        return sentence(cause.finding)
    if cause.is_incident:
        text = f"{counted(cause.n_rows, 'incident')} ({cause.kind})"
    else:
        verb, rest = _PHRASES.get(cause.kind, _any_kind)(cause).split(" ", 1)
        verb = _SINGULAR.get(verb, verb) if cause.n_rows == 1 else verb
        noun = "row" if cause.scope == ROWS else "value"
        text = f"{counted(cause.n_rows, noun)} {verb} {rest}"
    return text if cause.column is None else f"{cause.column}: {text}"


def counted(n: int, noun: str) -> str:
    """Say "1 value" or "1,200 values"."""
    return f"{n:,} {noun}{'s' * (n != 1)}"


def _any_kind(cause: Cause) -> str:
    findings = cause.examples
    if rule := _shared(cause, _rule):
        is_formula = bool(findings[0].others)
        return (
            f"differ from {rule}"
            if is_formula
            else f"do not have {rule}{_listed(cause)}"
        )
    others = [*(n for f in findings for n in f.others)]
    others += [condition.column for f in findings for condition in f.conditions]
    if names := [str(n) for n in dict.fromkeys(others) if n != cause.column][:3]:
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        verb = "do not fit" if cause.level == WRONG else "are unusual for"
        return f"{verb} the row's {listed}{_listed(cause)}"
    return f"are {cause.level}{_listed(cause)}"


def _placeholder(cause: Cause) -> str:
    if cause.n_values == 1:
        return f"are {_value(cause.examples[0])}, a placeholder"
    return f"are placeholders{_listed(cause)}"


def _spelling(cause: Cause) -> str:
    def pair(finding: Finding) -> str:
        return f"{_value(finding)} for {show(finding.expected, finding.style)}"

    return f"are spelt another way{_listed(cause, pair)}"


def _order(cause: Cause) -> str:
    side = _shared(cause, lambda f: f"{f.details['side']} {f.others[0]}")
    return f"are {side}" if side else _any_kind(cause)


def _rule(finding: Finding) -> str:
    return finding.rule.format(*finding.others) if finding.others else finding.rule


def _value(finding: Finding) -> str:
    return show(finding.value, finding.style)


def _shared(cause: Cause, write: Callable[[Finding], str]) -> str:
    """Return what all examples say alike, or nothing if they differ."""
    texts = {*map(write, cause.examples)}
    return texts.pop() if len(texts) == 1 else ""


def _listed(cause: Cause, write: Callable[[Finding], str] = _value) -> str:
    """Say " (such as 'a', 'b')", or name all values if they are few."""
    texts = ", ".join(dict.fromkeys(map(write, cause.examples)))
    return f" ({'such as ' * (cause.n_values != len(cause.examples))}{texts})"


#: From a kind to what follows "300 values".
_PHRASES: dict[str, Callable[[Cause], str]] = {
    "extreme": lambda cause: f"are far from the others{_listed(cause)}",
    "order": _order,
    "placeholder": _placeholder,
    "rare_label": lambda cause: f"are rare{_listed(cause)}",
    "spelling": _spelling,
    "unreadable": lambda cause: f"cannot be read{_listed(cause)}",
    UNUSUAL_ROW: lambda _: "are unlike the others",
    BROKEN_LINE: lambda _: "do not fit the table's layout",
}
