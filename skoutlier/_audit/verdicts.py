"""A person's verdicts in a file of results: learning from them, and keeping them."""

from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._audit.files import FORMATS, cell_text
from skoutlier._audit.reading import Rows
from skoutlier._core.frames import name_columns
from skoutlier._tables.sources import open_source, sample_rows

#: The columns that the command writes, besides ``row`` and the key.
ROW_COLUMNS = ["outlier_score", "p_value", "column", "value", "expected", "reason"]
FINDING_COLUMNS = ["cause", "kind", "level", "column", "value", "expected", "reason"]
_OURS = {"row", "repaired", *ROW_COLUMNS, *FINDING_COLUMNS}
_HEADINGS = ("label", "verdict", "outlier", "is_outlier")
_WORDS = dict.fromkeys(["outlier", "wrong", "error", "bad", "yes", "y", "true"], True)
_WORDS |= dict.fromkeys(["normal", "inlier", "ok", "fine", "good", "no", "n"], False)
_WORDS |= {"false": False}


def key_heading(key: Hashable) -> Hashable:
    """Return the key's heading in a file of results, which must differ from the others."""
    return f"key_{key}" if key in _OURS or key in _HEADINGS else key


def labelled_rows(
    source: Rows, labels: Any, encoding: str | None
) -> tuple[pd.DataFrame, list[bool]]:
    """Return the rows that have a verdict, by position, and whether each is an outlier.

    A verdict finds its row by the key, and by ``row`` where no key singles one out.
    """
    table, name = _read(labels, encoding)
    key = source.source.layout.key
    has_key = key is not None and key_heading(key) in table
    if not has_key and "row" not in table:
        raise ValueError(f"{name} needs the column 'row', or that of key=.")
    verdicts = _verdicts(table.drop(columns=[key_heading(key)] * has_key), name)
    table = table.loc[verdicts.index]
    blank = [""] * len(table)
    numbers = _names(table["row"]) if "row" in table else blank
    keys = _names(table[key_heading(key)]) if has_key else blank
    wanted_numbers, wanted_keys = {*numbers}, {*keys} - {""}

    def is_wanted(chunk: pd.DataFrame) -> Any:
        is_numbered = (chunk.index + 1).astype(str).isin(wanted_numbers)
        return is_numbered | (
            has_key and pd.Index(_names(chunk[key])).isin(wanted_keys)
        )

    rows = source.pick(is_wanted)
    by_key = rows.index.groupby(_names(rows[key])) if has_key else {}
    by_number = {str(position + 1): position for position in rows.index}
    found = {}
    for number, row_key, verdict in zip(numbers, keys, verdicts, strict=True):
        matches = list(by_key.get(row_key, [])) if row_key else [*by_number.values()]
        if row_key and len(matches) == 1:
            found[matches[0]] = verdict
        elif by_number.get(number) in matches:
            found[by_number[number]] = verdict
        elif row_key and matches:
            raise ValueError(
                f"{name} labels the {key} {row_key}, which {len(matches):,} rows share, "
                "and no column 'row' says which of them is meant."
            )
        else:
            what = f"{key} {row_key}" if row_key else f"row {number}"
            raise ValueError(f"{name} labels the {what}, which is not in the table.")
    return rows.loc[list(found)], list(found.values())


def added_lines(path: Path, key: Hashable, encoding: str | None) -> pd.DataFrame:
    """Return the lines of an earlier file of results to which someone has added.

    A file that may hold such lines, but cannot be read in full, is an error.
    """
    if not (path.suffix.lower() in FORMATS and path.is_file() and _has_rows(path)):
        return pd.DataFrame()
    try:
        with open_source(path, encoding=encoding) as source:
            names = source.layout.columns
            is_result = "reason" in names or any(map(_is_heading, names))
            if not (is_result and {"row", key_heading(key)} & {*names}):
                return pd.DataFrame()
            table = sample_rows(source, 10**12)
        for line in source.broken_lines:
            raise ValueError(f"Its {line.reason}.")
    except ValueError as error:
        raise ValueError(
            f"Will not write {path}, which may hold verdicts. {error}"
        ) from error
    # The column after "row" is the key of that run, whatever the key is now.
    old_key = names[1:2] if names[0] == "row" and {*names[2:3]} & _OURS else []
    added = [
        name
        for name in names
        if _is_heading(name) or name not in {*_OURS, *old_key, key_heading(key)}
    ]
    return table[table[added].notna().any(axis=1)]


def with_additions(
    table: pd.DataFrame, added: pd.DataFrame, identity: list[Hashable]
) -> pd.DataFrame:
    """Carry what was added to lines over to the same lines of a new file.

    The columns of ``identity`` tell a line. Those that are no longer listed go last.
    """
    if added.empty:
        return table
    identity = [name for name in identity if name in added and name in table]
    new, old = (
        pd.MultiIndex.from_arrays([_names(lines[name]) for name in identity])
        for lines in (table, added)
    )
    is_carried = old.isin(new) & ~old.duplicated(keep="last")
    extra = added.columns.difference([*table.columns, *_OURS], sort=False)
    carried = added.loc[is_carried, extra].set_axis(old[is_carried]).reindex(new)
    table = table.reset_index(drop=True).join(carried.reset_index(drop=True))
    left = added[~is_carried].reindex(columns=table.columns).astype(object)
    for name in table.select_dtypes("number"):  # They were read back as text.
        numbers = pd.to_numeric(left[name], errors="coerce")
        left[name] = numbers.where(numbers.notna(), left[name]).infer_objects()
    return pd.concat([table.astype(object), left.astype(object)]).infer_objects()


def _read(labels: Any, encoding: str | None) -> tuple[pd.DataFrame, str]:
    with open_source(labels, encoding=encoding) as source:
        return sample_rows(source, 10**12), source.name


def _has_rows(path: Path) -> bool:
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet

        return bool(
            path.stat().st_size and pyarrow.parquet.read_metadata(path).num_rows
        )
    with path.open("rb") as file:
        lines = file.read(2**20).strip().splitlines()
    return len(lines) > (path.suffix.lower() in (".csv", ".tsv"))


def _is_heading(name: Hashable) -> bool:
    return str(name).lower() in _HEADINGS


def _verdicts(table: pd.DataFrame, file: str) -> pd.Series:
    """Return whether each line that has a verdict calls its row an outlier."""
    added = [name for name in table if name not in _OURS]
    named = [*filter(_is_heading, added)] or added
    if len(named) != 1:
        raise ValueError(
            f"{file} needs one column 'label' that says 'outlier' or 'normal', but it has "
            f"{name_columns(table.columns)}."
        )
    words = pd.Series(_names(table[named[0]]), table.index).str.lower()
    words = words[~words.isin(["", "none"])]
    if words.empty:
        raise ValueError(f"{file} has no label in its column {named[0]!r}.")
    # As in scikit-learn, beside -1 a 1 is a normal row.
    numbers = {"-1": True, "1": False} if "-1" in {*words} else {"1": True, "0": False}
    verdicts = words.map(_WORDS | numbers)
    if verdicts.hasnans:
        raise ValueError(
            f"{file} has the label {words[verdicts.isna()].iloc[0]!r}. Write 'outlier' or "
            "'normal' (or 1 or 0), and leave the other rows blank."
        )
    return verdicts


def _names(cells: Iterable[Any]) -> Any:
    """Write cells alike, whether they passed through a spreadsheet or not."""
    texts = pd.Series([*map(cell_text, cells)], dtype=object).str.strip()
    texts = texts.str.replace(r"(^|[;,|\t\r\n])'", r"\1", regex=True)
    return np.array(texts.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True), object)
