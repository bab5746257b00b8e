"""The result of ``find``, on the terminal and in ``--output``."""

import io
import json
import re
import shutil
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skoutlier.cli.messages import printable

REASON_COLUMNS = ("outlier_score", "p_value", "column", "value", "expected", "reason")
FORMATS = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson")
#: What a spreadsheet would run as a formula. A negative number is none.
_FORMULA = re.compile(r"(?![-+][\d.,]+(e[-+]?\d+)?$)\s*[-=+@]|[\t\r]")


@dataclass
class Result:
    """What ``find`` found."""

    #: The name of the source, without a password.
    name: str
    key: str | None
    detector: Any
    is_series: bool
    #: The kind of each judged column.
    kinds: dict[str, str]
    #: The listed rows and their reasons, worst first and indexed by position.
    reasons: pd.DataFrame
    rows: pd.DataFrame
    n_rows: int
    #: The flagged rows among all, which are the first of the listed ones.
    n_flagged: int
    #: The source's rows, or a sample of them.
    sample: pd.DataFrame
    #: The rows that the detector learnt from, if they are not the source's.
    reference: pd.DataFrame | None

    @property
    def headline(self) -> str:
        """Such as "6 of 2,000 rows are suspect"."""
        verb = "is" if self.n_flagged <= 1 else "are"
        count = f"{self.n_flagged:,}" if self.n_flagged else "None"
        return f"{count} of {self.n_rows:,} rows {verb} suspect"


def key_heading(key: str | None) -> str | None:
    """Return the key's heading in the output, which must differ from the others."""
    return f"key_{key}" if key in ("row", *REASON_COLUMNS) else key


def cell_text(cell: Any) -> str:
    """Write a cell as a table would show it."""
    if np.ndim(cell) == 0 and pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return f"{cell:.7g}" if isinstance(cell, np.float32) else f"{cell:.15g}"
    return str(cell).removesuffix(" 00:00:00") if hasattr(cell, "date") else str(cell)


def show(result: Result, n_shown: int) -> None:
    """Print the worst rows with their reasons, and how each column was read."""
    lines = [f"{result.headline} in {result.name}.", ""]
    shown = result.reasons.iloc[:n_shown]
    cells = [["row", *(str(position + 1) for position in shown.index)]]
    if result.key is not None:
        cells.append(
            [result.key, *map(cell_text, result.rows[result.key].iloc[:n_shown])]
        )
    cells = [[printable(cell) for cell in column] for column in cells]
    widths = [max(map(len, column)) for column in cells]
    for i, reason in enumerate(["reason", *shown["reason"]] if len(shown) else []):
        if i == result.n_flagged + 1:
            lines.append("Not flagged, but next in line:")
        start = "".join(f"{c[i]:>{w}}  " for c, w in zip(cells, widths, strict=True))
        lines += _wrap(start, reason)
    if result.n_flagged > len(shown):
        more = result.n_flagged - len(shown)
        lines.append(f"and {more:,} more: see --top, --output or --report.")
    write_lines([*lines, *[""] * bool(len(shown)), *describe_kinds(result.kinds)])


def describe_kinds(kinds: dict[str, str]) -> list[str]:
    """Return lines that list the columns of each kind."""
    lines = ["Columns were read as:"] if kinds else []
    for kind in sorted(set(kinds.values())):
        names = [str(name) for name in kinds if kinds[name] == kind]
        text = ", ".join(names[:40]) + f" and {len(names) - 40:,} more" * (
            len(names) > 40
        )
        lines += _wrap(
            f"  {kind:9} ", text + " (not judged)" * (kind in ("id", "empty"))
        )
    return lines


def write_lines(lines: list[str]) -> None:
    """Print lines, with escapes for whatever the terminal's encoding lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An ASCII locale is nearly always an unset one, on a terminal that shows UTF-8.
        encoding = "utf-8" if sys.stdout.encoding == "ascii" else None
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    print("\n".join(map(printable, lines)))


def _wrap(start: str, text: str) -> list[str]:
    """Fold a line for a terminal. In a pipe it stays whole, for grep."""
    if not sys.stdout.isatty():
        return [start + text]
    width = max(shutil.get_terminal_size().columns, len(start) + 30)
    indent = " " * len(start)
    return textwrap.wrap(
        printable(text), width, initial_indent=start, subsequent_indent=indent
    )


def write_output(result: Result, path: Path) -> None:
    """Write the listed rows in the format that the path's ending names."""
    table = result.reasons.copy()
    if result.key is not None:
        table.insert(0, key_heading(result.key), result.rows[result.key])
    table.insert(0, "row", table.index + 1)
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        with path.open("w", encoding="utf-8") as file:
            for row in table.astype(object).to_numpy():
                record = dict(zip(table.columns, map(_for_json, row), strict=True))
                print(json.dumps(record), file=file)
    elif suffix == ".parquet":
        mixed = {
            "column",
            "value",
            "expected",
            "reason",
        }  # One type, whatever the rows.
        for name in mixed | set(table.columns[table.dtypes == "object"]):
            table[name] = pd.array(
                [cell_text(c) or None for c in table[name]], "string"
            )
        table.to_parquet(path, index=False)
    else:
        table = (
            table.astype(object).map(_for_spreadsheet).rename(columns=_for_spreadsheet)
        )
        separator = "\t" if suffix == ".tsv" else ","
        table.to_csv(path, sep=separator, index=False, errors="backslashreplace")


def _for_json(cell: Any) -> Any:
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    is_plain = isinstance(cell, int | str) or (
        isinstance(cell, float) and np.isfinite(cell)
    )
    return cell if is_plain else cell_text(cell) or None


def _for_spreadsheet(cell: Any) -> str:
    text = cell_text(cell)
    return "'" + text if _FORMULA.match(text) and not isinstance(cell, float) else text
