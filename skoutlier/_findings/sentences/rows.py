"""Sentences about unusual whole rows.

Their ``details`` may have ``among``, which is "normal" or "similar"; ``values``, those of
the ``others``; and ``names``, for parts of columns such as "the hour of placed".
"""

from skoutlier._findings.finding import Finding, Sentences, Style
from skoutlier._findings.words import show, show_apart


def _row(finding: Finding) -> str:
    name, *others = finding.details.get("names", [finding.column, *finding.others])
    value = finding.details.get("part", finding.value)
    shown, *bounds = show_apart([value, *finding.usual], finding.style)
    statement = f"{name} is {shown}"
    if "among" not in finding.details:
        for other, value in zip(others, finding.details["values"], strict=True):
            statement += f" and {other} is {show(value, Style())}"
        return f"no single value is unusual; what counts most is that {statement}"
    rows, n_usual = f"{finding.details['among']} rows", finding.n_usual
    if finding.n_compared:
        rows = f"{finding.n_compared:,} {rows}"
    if n_usual < finding.n_compared:
        rows = f"{n_usual:,} of {rows}" if n_usual else f"none of {rows}"
    verb = "has" if n_usual <= 1 <= finding.n_compared else "have"
    return f"{statement}; {rows} {verb} {' to '.join(dict.fromkeys(bounds)) or 'that'}"


SENTENCES: Sentences = {"row": _row}
