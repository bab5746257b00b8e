"""Setting a value beside those of comparable rows."""

from skoutlier._findings.finding import Condition, Finding
from skoutlier._findings.words import ALL_DIGITS, show, show_apart, write


def comparison(finding: Finding) -> str:
    """Say "distance is 187; 98 of the 99 rows with dest = LAX have 2,454 to 2,475"."""
    value, *bounds = show_apart([finding.value, *finding.usual], finding.style)
    usual = finding.rule or " to ".join(dict.fromkeys(bounds))
    usual = usual or show(finding.expected, finding.style)
    verb = "has" if finding.n_usual == 1 else "have"
    return f"{finding.column} is {value}; {comparable_rows(finding)} {verb} {usual}"


def comparable_rows(finding: Finding) -> str:
    """Say "98 of the 99 rows with dest = LAX", or "all 99 rows"."""
    rows = "rows" + with_conditions(finding.conditions)
    if not finding.n_compared:
        return f"normal {rows}"
    if finding.n_usual == finding.n_compared > 1:
        return f"all {finding.n_usual:,} {rows}"
    return f"{finding.n_usual:,} of the {finding.n_compared:,} {rows}"


def with_conditions(conditions: tuple[Condition, ...]) -> str:
    """Say " with dest = LAX and month from 1 to 3", or nothing."""
    return " with " * bool(conditions) + " and ".join(map(_condition, conditions))


def _condition(condition: Condition) -> str:
    column, *bounds, style, more = condition
    low, high = (write(bound, style, ALL_DIGITS) for bound in bounds)
    if len(more) > 2:
        return f"{column} = {low} or one of {len(more):,} others"
    if low != high:
        return f"{column} from {low} to {high}"
    return f"{column} = " + " or ".join([low, *(write(v, style) for v in more)])
