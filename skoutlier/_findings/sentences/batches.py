"""Sentences about a whole batch, and rows that repeat."""

from skoutlier._findings.finding import Finding, Sentences, Style
from skoutlier._findings.words import format_number, show, write


def _percent(share: float) -> str:
    """Write a share as a number of percent, which is 0 or 100 only if it is exactly."""
    percent = 100 * share
    if 0 < percent < 1:
        return f"{percent:.1g}"
    return f"{min(percent, 99.9):.1f}" if 99 < percent < 100 else f"{percent:.0f}"


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _rows(finding: Finding) -> str:
    """Say "60% of the rows", or that the figure is of a sample."""
    size = finding.details.get("sample")
    rows = f"a sample of {size:,} rows" if size else "the rows"
    return f"{_percent(finding.value)}% of {rows}"


def _usual(finding: Finding) -> str:
    """Say "the reference has 0 to 2%"."""
    return f"the reference has {_span(*map(_percent, finding.usual))}%"


def _count(finding: Finding, one: str, many: str) -> str:
    n_rows = finding.details["n_rows"]
    return f"1 row {one}" if n_rows == 1 else f"{n_rows:,} rows {many}"


def _missing_column(finding: Finding) -> str:
    new = [str(name) for name in finding.details["new"]]
    if not new:
        return f"the column {finding.column} is missing"
    names = ", ".join(new[:3]) + f" and {len(new) - 3:,} more" * (len(new) > 3)
    verb = "is" if len(new) == 1 else "are"
    return f"the column {finding.column} is missing, and {names} {verb} new"


def _share_of_label(finding: Finding) -> str:
    label = finding.details.get("label")
    shown = "blank" if label is None else show(label, finding.style)
    return f"{finding.column} is {shown} in {_rows(finding)}; {_usual(finding)}"


def _letter_case(finding: Finding) -> str:
    case, label = finding.details["case"], show(finding.details["label"], Style())
    return f"{finding.column} has changed to {case} in {_rows(finding)}, as in {label}"


def _date_order(finding: Finding) -> str:
    if finding.details:
        order, usual = finding.details["order"], finding.details["usual"]
        return f"{finding.column} is written as {order}; the reference has {usual}"
    return (
        f"{finding.column} seems to have day and month exchanged: "
        "only then does it follow on from the reference"
    )


def _other_unit(finding: Finding) -> str:
    if side := finding.details.get("side"):
        return (
            f"{finding.column} is far {side} than any of the reference in "
            f"{_rows(finding)}, as if in another unit"
        )
    factor = finding.value / finding.expected
    times = f"{float(f'{max(factor, 1 / factor):.2g}'):,.10g} times"
    usual = _span(*(format_number(x, 3) for x in finding.usual))
    return (
        f"{finding.column} is about {times} {'larger' if factor > 1 else 'smaller'} than "
        f"usual, as if in another unit: its geometric mean is "
        f"{format_number(finding.value, 3)}; the reference has {usual}"
    )


def _stale_dates(finding: Finding) -> str:
    last, end = (write(date, Style()) for date in (finding.value, finding.expected))
    return (
        f"{finding.column} is stale: its dates run to {last}, "
        f"and those of the reference to {end}"
    )


def _few_rows(finding: Finding) -> str:
    if not finding.usual:
        return "the batch has no rows with values"
    period = _span(*(write(date, Style()) for date in finding.details["period"]))
    usual = _span(*(f"{count:,}" for count in finding.usual))
    usual = "about " * bool(finding.n_sampled) + usual
    like = "in such a period" if finding.kind == "few_rows" else "in a whole day"
    rows = f"{finding.value:,} row{'s' * (finding.value > 1)}"
    return (
        f"the batch has only {rows} with {finding.column} {period}; "
        f"the reference has {usual} {like}"
    )


def _more_errors(finding: Finding) -> str:
    if finding.column is None:
        return f"{_rows(finding)} have a wrong value; {_usual(finding)}"
    label = show(finding.details["label"], Style())
    return (
        f"{finding.column} is wrong in {_rows(finding)}, such as {label}; "
        f"{_usual(finding)}"
    )


def _drift(finding: Finding) -> str:
    if "new" in finding.details:
        label = show(finding.details["new"], Style())
        return (
            f"{finding.column} has a new label, such as {label}, in {_rows(finding)}; "
            f"{_usual(finding)}"
        )
    if "quartiles" not in finding.details:
        return _share_of_label(finding)
    ends = [write(x, finding.style) for x in finding.details["quartiles"]]
    size = finding.details["sample"]
    return (
        f"{finding.column} has shifted: the middle half of "
        f"{f'a sample of {size:,}' if size else 'its'} values is {_span(*ends[:2])}; "
        f"the reference has {_span(*ends[2:])}"
    )


def _moved_on(finding: Finding) -> str:
    return (
        f"{finding.column} has moved on to {show(finding.value, finding.style)}; "
        "its values that the reference lacks are not judged"
    )


def _time_zone(finding: Finding) -> str:
    return (
        f"{finding.column} has no time zone, and is read as UTC; "
        f"the reference has {finding.expected}"
    )


def _loaded_twice(finding: Finding) -> str:
    return (
        f"the batch seems to be loaded twice: {_percent(finding.value)}% of its distinct "
        f"rows repeat, in {finding.details['n_rows']:,} extra rows; {_usual(finding)}"
    )


def _repeated_row(finding: Finding) -> str:
    if "first" in finding.details:
        return f"the row repeats row {finding.details['first']}"
    return f"{_count(finding, 'repeats', 'repeat')} an earlier row in full"


def _possible_repeat(finding: Finding) -> str:
    if "first" in finding.details:
        return f"the row has the same values as row {finding.details['first']}"
    return (
        f"{_count(finding, 'repeats', 'repeat')} the values of an earlier row, "
        "which chance does not explain"
    )


def _repeated_key(finding: Finding) -> str:
    if "first" in finding.details:
        value = show(finding.value, Style(is_code=True))
        return (
            f"{finding.column} is {value}, a repeat from row {finding.details['first']}"
        )
    return (
        f"{finding.column} should be unique, but repeats in "
        f"{finding.details['n_rows']:,} rows that differ"
    )


def _shared_key(finding: Finding) -> str:
    return (
        f"{finding.column} names groups of rows, not single ones: "
        f"it repeats in {finding.details['n_rows']:,} rows"
    )


def _empty_row(finding: Finding) -> str:
    if "first" in finding.details:
        return "the row is empty"
    return _count(finding, "is empty", "are empty")


SENTENCES: Sentences = {
    "missing_column": _missing_column,
    "renamed_column": lambda f: f"the column {f.column} is now named {f.value}",
    "new_column": lambda f: f"the column {f.column} is new, and is not judged",
    "swapped_columns": lambda f: (
        f"{f.column} and {f.others[0]} hold each other's values"
    ),
    "blank": _share_of_label,
    "filled": _share_of_label,
    "letter_case": _letter_case,
    "date_order": _date_order,
    "other_unit": _other_unit,
    "old_rows": lambda f: f"{_rows(f)} repeat rows of the reference",
    "loaded_twice": _loaded_twice,
    "same_time": lambda f: (
        f"{f.column} has the time {f.details['label']} in {_rows(f)}; {_usual(f)}"
    ),
    "stale_dates": _stale_dates,
    "few_rows": _few_rows,
    "short_batch": _few_rows,
    "more_errors": _more_errors,
    "drift": _drift,
    "replaced": _drift,
    "moved_on": _moved_on,
    "time_zone": _time_zone,
    "repeated_row": _repeated_row,
    "possible_repeat": _possible_repeat,
    "repeated_key": _repeated_key,
    "shared_key": _shared_key,
    "empty_row": _empty_row,
}
