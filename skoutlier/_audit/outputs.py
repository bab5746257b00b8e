"""The tables and the JSON that the command writes of an audit."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from skoutlier._audit.files import TableWriter, as_text, for_json
from skoutlier._audit.result import Audit
from skoutlier._audit.verdicts import (
    ROW_COLUMNS,
    added_lines,
    key_heading,
    with_additions,
)

#: Without ``top``, the output has at most this many rows.
MOST_ROWS = 100_000


def write_rows(audit: Audit, path: Path, earlier: Path) -> None:
    """Write a line for each suspect row, the worst first, as ``reasons`` does."""
    lines = audit._listing.worst_rows(MOST_ROWS if audit._top is None else audit._top)
    table = audit._finding_table(lines)
    rated = audit._check.rate(audit._listing.rows.loc[table.index])
    table["outlier_score"], table["p_value"] = rated
    _write(audit, table[ROW_COLUMNS], path, earlier, [])


def write_findings(audit: Audit, path: Path, earlier: Path, repairs: bool) -> None:
    """Write ``findings``, and with ``repairs`` which of them the copy has repaired."""
    lines = audit._listing.by_row()
    table = audit._finding_table(lines)
    if repairs:
        table["repaired"] = lines.index.isin(audit._repairs.lines)
    _write(audit, table, path, earlier, ["cause"])


def write_json(audit: Audit, path: Path) -> None:
    """Write the counts and the causes."""
    summary = {
        "source": audit._rows.source.name,
        "n_rows": audit.n_rows,
        "n_suspect": audit.n_suspect,
        "n_findings": audit._listing.n_findings,
        "causes": _records(audit.causes),
        "accepted": [
            {"cause": cause.name, "n_rows": cause.n_rows}
            for cause in audit._listing.accepted
        ],
        "not_judged": audit.not_judged,
        "column_kinds": {str(name): kind for name, kind in audit.column_kinds.items()},
        "notes": audit.notes,
    }
    if audit.incidents is not None:
        incidents = audit._check.incidents
        summary["incidents"] = _records(incidents.assign(row=incidents.index + 1))
    path.write_text(json.dumps(summary, indent=2, default=for_json) + "\n", "utf-8")


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    records = table.to_dict("records")
    return [{str(name): for_json(cell) for name, cell in r.items()} for r in records]


def _write(
    audit: Audit,
    table: pd.DataFrame,
    path: Path,
    earlier: Path,
    identity: list[Any],
) -> None:
    """Put the row and its key first, and keep what was added to the ``earlier`` file."""
    if (key := audit._rows.source.layout.key) is not None:
        keys = audit._listing.rows[key].loc[table.index]
        table.insert(0, key_heading(key), keys.array)
    table.insert(0, "row", table.index + 1)
    table = with_additions(
        table,
        added_lines(earlier, key, audit._reading.encoding),
        ["row", key_heading(key), *identity],
    )
    if path.suffix.lower() == ".parquet":  # One type, whatever the rows.
        for name in table.columns[table.dtypes == "object"].union(ROW_COLUMNS[2:]):
            table[name] = as_text(table[name])
    writer = TableWriter(path)
    writer.add(table)
    writer.finish()
