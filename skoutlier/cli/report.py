"""The HTML report: one page with no script, which loads nothing else."""

from collections import Counter
from typing import Any

import jinja2
import pandas as pd

import skoutlier
from skoutlier._findings.words import format_number
from skoutlier._tables.values import Values
from skoutlier.cli.charts import Charts, series_chart
from skoutlier.cli.messages import printable
from skoutlier.cli.output import Result, cell_text

#: This many rows get a card with a plot, and this many at least a line in a table.
_CARDS, _LINES = 24, 500
#: A card shows this many of its row's cells.
_CELLS = 24
_UNREADABLE = "cannot be read"


def render(result: Result, notes: list[str]) -> str:
    """Return the page. The template escapes all text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("skoutlier.cli", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["count"] = "{:,}".format
    findings = _findings(result)
    # A series is drawn by matplotlib, which takes far longer for each plot.
    cards = _choose_cards(findings, _CARDS // 4 if result.is_series else _CARDS)
    _fill_cards(cards, result)
    return environment.get_template("report.html").render(
        result=result,
        version=skoutlier.__version__,
        notes=notes,
        causes=_causes(findings[: result.n_flagged]),
        cards=cards,
        lines=[finding for finding in findings if "cells" not in finding][:_LINES],
        columns=_columns(result),
    )


def _findings(result: Result) -> list[dict[str, Any]]:
    keys = None if result.key is None else result.rows[result.key].tolist()
    findings = []
    for place, found in enumerate(result.reasons.itertuples()):
        value, expected = cell_text(found.value), cell_text(found.expected)
        if isinstance(found.expected, float) and expected:  # As exact as the value.
            digits = len(value.replace(".", "").strip("-0"))
            expected = format_number(found.expected, max(digits, 4)).replace(",", "")
        fault = _fault(found.value, found.expected, found.reason)
        findings.append(
            {
                "place": place,
                "row": found.Index + 1,
                "key": keys and cell_text(keys[place]),
                "is_flagged": place < result.n_flagged,
                "column": found.column,
                "value": value,
                "expected": "" if fault == _UNREADABLE else expected,
                "reason": found.reason,
                "cause": (found.column, fault),
            }
        )
    return findings


def _fault(value: Any, expected: Any, reason: str) -> str:
    """Say in a few words what is wrong with a value."""
    if _UNREADABLE in reason:
        return _UNREADABLE
    if not cell_text(value):
        return "is missing"
    if isinstance(value, str | bool) or not cell_text(expected):
        return "is unexpected"
    low, high = (
        ("early", "late") if isinstance(value, pd.Timestamp) else ("low", "high")
    )
    try:
        return f"is too {high}" if value > expected else f"is too {low}"
    except TypeError:
        return "is unexpected"


def _causes(findings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Group the flagged rows by column and fault, the largest group first."""
    groups: dict[Any, list[dict[str, Any]]] = {}
    for finding in findings:
        groups.setdefault(finding["cause"], []).append(finding)
    return [
        {"column": column, "fault": fault, "findings": members}
        for (column, fault), members in sorted(groups.items(), key=lambda g: -len(g[1]))
    ]


def _choose_cards(findings: list[dict[str, Any]], size: int) -> list[dict[str, Any]]:
    """Take the worst rows, but only a few of one cause, so that the others show too."""
    seen, cards = Counter[Any](), []
    for finding in findings:
        seen[finding["cause"]] += 1
        if seen[finding["cause"]] <= size // 6 or len(findings) <= size:
            cards.append(finding)
    return cards[:size]


def _fill_cards(cards: list[dict[str, Any]], result: Result) -> None:
    """Give each card its row's cells and its plot."""
    if not cards:
        return
    rows = result.rows.iloc[[card["place"] for card in cards]]
    for place, card in enumerate(cards):
        # Of a wide table, the columns that the reason names must be among those shown.
        shown = set(
            sorted(result.kinds, key=lambda n: str(n) not in card["reason"])[:_CELLS]
        )
        names = [name for name in result.kinds if name in shown]
        card["cells"] = [(name, cell_text(rows[name].iloc[place])) for name in names]
    if result.is_series:
        bands = result.detector.expected(result.sample)
        for card in cards:
            card["chart"] = series_chart(bands, card["row"] - 1, card["column"])
        return
    usual, blamed = result.sample, result.reasons["column"]
    if result.reference is not None:
        usual, blamed = result.reference, blamed.iloc[:0]
    blamed = blamed.reindex(usual.index).to_numpy(object)
    charts = Charts(usual, blamed, rows, result.kinds)
    for place, card in enumerate(cards):
        card["chart"] = charts.chart(
            place, card["column"], card["expected"], card["reason"]
        )


def _columns(result: Result) -> list[dict[str, Any]]:
    """Describe each column: its kind, its missing values and its suspect rows."""
    blamed = Counter(result.reasons["column"].iloc[: result.n_flagged])
    columns = []
    for name, kind in result.kinds.items():
        values = Values(result.sample[name])
        is_missing = (
            values.distinct[0] < 0
            if values.dtype_kind in "OUS"
            else values.series.isna()
        )
        columns.append(
            {
                "name": name,
                "kind": kind,
                "missing": int(is_missing.sum()),
                "suspect": blamed[name],
            }
        )
    return columns
