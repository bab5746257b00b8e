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
#: Further examples are left out beyond this many characters.
_LISTED_LENGTH = 60


def reason(cause: Cause) -> str:
    """Say all that one sentence can: of a single finding, that is its own."""
    is_single = cause.n_rows == len(cause.examples) == 1 and cause.finding is None
    return sentence(cause.examples[0]) if is_single else summary(cause)


def summary(cause: Cause) -> str:
    """Say "age: 300 values are 999, a placeholder"."""
    if cause.finding is not None:
        return sentence(cause.finding)
    if cause.is_incident:
        text = f"{counted(cause.n_rows, 'incident')} ({cause.kind.replace('_', ' ')})"
    else:
        values, phrase = _PHRASES.get(cause.kind, _any_kind)(cause)
        verb, rest = phrase.split(" ", 1)
        verb = _SINGULAR.get(verb, verb) if cause.n_rows == 1 else verb
        noun = "row" if cause.scope == ROWS else "value"
        text = f"{counted(cause.n_rows, noun)}{values} {verb} {rest}"
    return text if cause.column is None else f"{cause.column}: {text}"


def counted(n: int, noun: str) -> str:
    """Say "1 value" or "1,200 values"."""
    return f"{n:,} {noun}{'s' * (n != 1)}"


def _any_kind(cause: Cause) -> tuple[str, str]:
    findings = cause.examples
    if rule := _shared(cause, _rule):
        if findings[0].others:
            return "", f"differ from {rule}"
        return _listed(cause), f"do not have {rule}"
    others = [name for finding in findings for name in finding.others]
    others += [
        f.details["conflict"].column for f in findings if "conflict" in f.details
    ]
    others += [condition.column for f in findings for condition in f.conditions]
    if names := [str(name) for name in dict.fromkeys(others) if name != cause.column]:
        named = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        context = f"the row's {named}" if len(names) <= 3 else "the rest of the row"
        verb = "do not fit" if cause.level == WRONG else "are unusual for"
        return _listed(cause), f"{verb} {context}"
    return _listed(cause), f"are {cause.level}"


def _placeholder(cause: Cause) -> tuple[str, str]:
    if cause.n_values == 1:
        return "", f"are {_value(cause.examples[0])}, a placeholder"
    return _listed(cause), "are placeholders"


def _constant(cause: Cause) -> tuple[str, str]:
    usual = _shared(cause, _expected)
    return (
        (_listed(cause), f"differ from the usual {usual}")
        if usual
        else _any_kind(cause)
    )


def _order(cause: Cause) -> tuple[str, str]:
    side = _shared(cause, lambda f: f"{f.details['side']} {f.others[0]}")
    return ("", f"are {side}") if side else _any_kind(cause)


def _rule(finding: Finding) -> str:
    return finding.rule.format(*finding.others) if finding.others else finding.rule


def _value(finding: Finding) -> str:
    return show(finding.value, finding.style)


def _expected(finding: Finding) -> str:
    return show(finding.expected, finding.style)


def _pair(finding: Finding) -> str:
    return f"{_value(finding)} for {_expected(finding)}"


def _shared(cause: Cause, write: Callable[[Finding], str]) -> str:
    """Return what all examples say alike, or nothing if they differ."""
    texts = {*map(write, cause.examples)}
    return texts.pop() if len(texts) == 1 else ""


def _listed(cause: Cause, write: Callable[[Finding], str] = _value) -> str:
    """Say " (such as 'a', 'b')", or name all values if they are few."""
    texts = [*dict.fromkeys(map(write, cause.examples))]
    while texts[1:] and sum(map(len, texts)) > _LISTED_LENGTH:
        texts.pop()
    return f" ({'such as ' * (cause.n_values != len(texts))}{', '.join(texts)})"


#: From a kind to what follows "300 values": some of the values, and what is said of them.
_PHRASES: dict[str, Callable[[Cause], tuple[str, str]]] = {
    "constant": _constant,
    "extreme": lambda cause: (_listed(cause), "are far from the others"),
    "garbled": lambda cause: ("", f"are garbled{_listed(cause, _pair)}"),
    "header_row": lambda _: ("", "are in a row that repeats the header"),
    "no_values": lambda _: ("", "are missing, like all others in the row"),
    "order": _order,
    "placeholder": _placeholder,
    "rare_label": lambda cause: (_listed(cause), "are rare"),
    "spelling": lambda cause: ("", f"are spelt another way{_listed(cause, _pair)}"),
    "unreadable": lambda cause: (_listed(cause), "cannot be read"),
    UNUSUAL_ROW: lambda _: ("", "are unlike the others"),
    BROKEN_LINE: lambda _: ("", "do not fit the table's layout"),
}
