"""Sentences about rows that resemble known outliers."""

from skoutlier._findings.finding import Finding, Sentences
from skoutlier._findings.words import show_apart


def _resemblance(finding: Finding) -> str:
    """``details`` has the ``further`` values in which the row resembles them."""
    clauses = map(_shared_value, (finding, *finding.details["further"]))
    if finding.n_usual:
        return "it resembles the known outliers: " + "; and ".join(clauses)
    return (
        "it resembles the known outliers, though in no single value; what counts most "
        f"is that {' and '.join(clauses)}"
    )


def _shared_value(finding: Finding) -> str:
    """Say "hour is 3; 7 of 8 known outliers have 2 to 4, against 1% of the other rows"."""
    details = finding.details
    value, low, high = show_apart([details["value"], *finding.usual], finding.style)
    text = f"{details['name']} is {value}"
    if not finding.n_usual:
        return text
    span = "the same" if low == high else f"{low} to {high}"
    return (
        f"{text}; {finding.n_usual} of {finding.n_compared} known outliers have {span}, "
        f"against {100 * details['share_of_others']:.3g}% of the other rows"
    )


SENTENCES: Sentences = {"resemblance": _resemblance}
