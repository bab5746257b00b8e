"""Reading ``--labels``: which rows a person found wrong, and which fine."""

from argparse import Namespace
from functools import partial

import numpy as np
import pandas as pd

from skoutlier._core.frames import name_columns
from skoutlier._tables.parsing import plain_value
from skoutlier._tables.sources import Source, open_source, sample_rows
from skoutlier.cli.messages import warn
from skoutlier.cli.output import REASON_COLUMNS, key_heading

_HEADINGS = ("label", "verdict", "outlier", "is_outlier")
_WORDS = dict.fromkeys(["outlier", "wrong", "error", "bad", "yes", "y", "true"], 1.0)
_WORDS |= dict.fromkeys(
    ["normal", "inlier", "ok", "fine", "good", "no", "n", "false"], 0.0
)


def labelled_rows(rows: Source, args: Namespace) -> tuple[pd.DataFrame, list[bool]]:
    """Return the rows that have a verdict, and whether each is an outlier."""
    with open_source(args.labels, encoding=args.encoding) as file:
        table = sample_rows(file, 10**9)
    key = key_heading(args.key) if key_heading(args.key) in table else None
    if key is None and "row" not in table:
        raise ValueError(f"{args.labels} needs the column 'row', or that of --key.")
    verdicts = _verdicts(table.drop(columns=key or "row"), args.labels)
    verdicts.index = _as_names(table[key or "row"])
    verdicts = verdicts.dropna()
    verdicts = verdicts[~verdicts.index.duplicated(keep="last")]

    start = partial(_Picker, verdicts.index, args.key if key else None)
    picked, names = rows.scan(start, "finding the labelled rows")
    if len(unknown := verdicts.index.difference(names)):
        raise ValueError(
            f"{args.labels} labels the {key or 'row'} {unknown[0]}, "
            "which is not in the table."
        )
    y = (verdicts[names] == 1).tolist()
    warn(
        f"Learnt from {y.count(True):,} row(s) labelled as outliers and "
        f"{y.count(False):,} as normal."
    )
    return picked, y


def _verdicts(table: pd.DataFrame, file: str) -> pd.Series:
    added = [name for name in table if name not in ("row", *REASON_COLUMNS)]
    named = [name for name in added if str(name).lower() in _HEADINGS] or added
    if len(named) != 1:
        raise ValueError(
            f"{file} needs one column 'label' that says 'outlier' or 'normal', but it has "
            f"{name_columns(table.columns)}."
        )
    words = [str(plain_value(cell)).lower() for cell in table[named[0]].dropna()]
    # As in scikit-learn, beside -1 a 1 is a normal row.
    numbers = {"-1": 1.0, "1": 0.0} if "-1" in words else {"1": 1.0, "0": 0.0}
    codes = _WORDS | numbers | {"none": np.nan}
    if strange := [word for word in words if word not in codes]:
        raise ValueError(
            f"{file} has the label {strange[0]!r}. Write 'outlier' or 'normal' (or 1 or "
            "0), and leave the other rows blank."
        )
    if set(words) <= {"none"}:
        raise ValueError(f"{file} has no label in its column {named[0]!r}.")
    verdicts = pd.Series(np.nan, table.index)
    verdicts[table[named[0]].notna()] = [codes[word] for word in words]
    return verdicts


def _as_names(cells: pd.Series) -> pd.Index:
    """Write keys alike, whether they passed through a spreadsheet or not."""
    return pd.Index([str(plain_value(cell)).removeprefix("'") for cell in cells])


class _Picker:
    """Keeps the rows with certain keys or row numbers, in one pass."""

    def __init__(self, wanted: pd.Index, key: str | None) -> None:
        self._wanted, self._key = wanted, key
        self._rows: list[pd.DataFrame] = []
        self._names: list[str] = []

    def add(self, chunk: pd.DataFrame) -> None:
        names = (
            _as_names(chunk[self._key]) if self._key else (chunk.index + 1).astype(str)
        )
        is_wanted = names.isin(self._wanted)
        self.merge((chunk[is_wanted], list(names[is_wanted])))

    def merge(self, result: tuple[pd.DataFrame, list[str]]) -> None:
        self._rows.append(result[0])
        self._names += result[1]

    def finish(self) -> tuple[pd.DataFrame, list[str]]:
        return pd.concat(self._rows), self._names
