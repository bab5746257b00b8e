"""``skoutlier.audit``, and the fit that the command shares with it."""

import os
import weakref
from collections.abc import Hashable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

import skoutlier
from skoutlier._audit.learning import Learning
from skoutlier._audit.listing import Listing
from skoutlier._audit.reading import Reading, Rows
from skoutlier._audit.result import Audit
from skoutlier._audit.series import SeriesCheck
from skoutlier._audit.tables import TableCheck
from skoutlier._core.adapters import unwrap
from skoutlier._core.frames import name_columns
from skoutlier._core.validation import check_count, check_number
from skoutlier._findings.causes import BROKEN_LINE, ROWS, Cause
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.sources import BrokenLine

#: By default this many findings are kept, but no more than have this many cells in their
#: rows.
_MOST_FINDINGS, _MOST_CELLS = 1_000_000, 50_000_000


def audit(
    source: Any,
    *,
    reference: Any = None,
    model: Any = None,
    key: Hashable | None = None,
    column_kinds: dict[Any, str] | None = None,
    accept: Iterable[str] = (),
    ignore: Sequence[Hashable] = (),
    labels: Any = None,
    novelty: bool = False,
    fdr: float | None = None,
    time: Hashable | None = None,
    by: Hashable | None = None,
    top: int | None = None,
    max_findings: int | None = None,
    table: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
) -> Audit:
    """Find what is wrong or unusual in a table, a file or a database, by cause.

    It learns the table's rules with :class:`AutoDetector` and a fixed seed, so the same
    table gives the same answer. A large source is read twice, in bounded memory, and is
    never written to. See :doc:`/audit`.

    Parameters
    ----------
    source : table, path, URL, engine, Dask collection, list or function
        A DataFrame or array; a CSV, JSON, Excel or Parquet file; a SQLAlchemy URL or
        engine, with ``table``; a list of tables, or a function that yields them.
    reference : source, default=None
        Learn from these rows, and also check ``source`` against them as a batch.
    model : path or fitted detector, default=None
        Judge by a model from :func:`save` or ``skoutlier fit``, in place of learning.
    key : str, default=None
        The column that names a row. It is only checked for repeats.
    column_kinds : dict, default=None
        Maps columns to kinds, such as ``"category"``. See :doc:`/columns`.
    accept : list of str, default=()
        Causes to pass over, by their names in ``causes``.
    ignore : list, default=()
        Columns to leave out.
    labels : source, default=None
        Verdicts for :class:`FeedbackDetector`: a column ``label`` that says "outlier" or
        "normal", beside the key or ``row``, which counts from 1.
    novelty : bool, default=False
        Take the rows learnt from to be free of outliers.
    fdr : float, default=None
        Flag rows by this false discovery rate. It needs a clean reference or model.
    time, by : str, default=None
        The column that orders the rows, and the one that tells series apart. With them,
        :class:`TimeSeriesDetector` finds incidents, and the table is held in memory.
    top : int, default=None
        Let the report also show rows that are not flagged, up to this many rows in all.
    max_findings : int, default=None
        The most findings to keep, shared fairly among the causes, whose counts stay
        true. By default a million, or fewer for a long table of over 50 columns.
    table : str, default=None
        A database's table or view, also as ``"schema.table"``.
    sheet, encoding, separator : str, default=None
        How to read a file, where it does not tell. See :doc:`/sources`.

    Returns
    -------
    audit : Audit
        The causes and findings, the repaired table and the report.

    Examples
    --------
    >>> import pandas as pd
    >>> import skoutlier
    >>> shops = pd.DataFrame({"shop": range(400), "city": ["Berlin", "Madrid"] * 200})
    >>> shops.loc[[4, 18, 30], "city"] = "berlin"
    >>> skoutlier.audit(shops).causes[["cause", "level", "n_rows"]]
               cause  level  n_rows
    0  spelling:city  wrong       3
    """
    if isinstance(accept, str):
        raise TypeError(f"accept must be a list, such as [{accept!r}].")
    if reference is not None and model is not None:
        raise ValueError("reference= cannot be combined with model=.")
    if fdr is not None:
        check_number(fdr, "fdr", min_val=0, max_val=1, include_boundaries="neither")
    check_count(top or 0, "top", minimum=0)
    check_count(1 if max_findings is None else max_findings, "max_findings")
    learning = Learning(column_kinds, novelty, labels, time, by)
    learning.check(model)
    detector = None if model is None else _load(model)
    is_series = time is not None or hasattr(detector, "incidents")
    reading = Reading(table, sheet, encoding, separator, key, ignore)
    reading = reading._replace(keep=learning.needed_columns(detector))
    reading.check(source, reference, labels)

    with ExitStack() as stack:
        rows = Rows(source, stack.enter_context(reading.open(source)), is_series)
        _check_ignored(rows, ignore)
        notes = list(rows.source.notes)
        if reference is not None:
            with reading.open(reference) as opened:
                training = Rows(reference, opened, is_series)
                notes += [f"In the reference: {note}" for note in opened.notes]
                detector = learning.fit(training, rows, encoding, notes)
        elif detector is None:
            detector = learning.fit(rows, rows, encoding, notes)

        has_reference = reference is not None or model is not None
        check: Any = (
            SeriesCheck(rows, detector)
            if is_series
            else TableCheck(rows, detector, has_reference, notes)
        )
        most_rows = _MOST_CELLS // rows.sample.shape[1]
        size = (
            min(_MOST_FINDINGS, most_rows)
            if rows.n_rows > most_rows
            else _MOST_FINDINGS
        )
        listing = Listing(frozenset(accept), max_findings or max(size, top or 0))
        check.run(listing, fdr, top or 0)
        _add_broken_lines(listing, rows.source.broken_lines)
        listing.close(rows.at, check.columns)
        if fdr is not None and not (has_reference and listing.n_suspect):
            notes.append(_FDR_NOTES[has_reference])
        inputs = [source, reference, model, labels]
        result = Audit(rows, reading, check, listing, notes, top, inputs)
        if hasattr(rows.source, "write_copy"):  # A pipe's copy is needed for repairs.
            weakref.finalize(result, stack.pop_all().close)
    return result


def fit(
    source: Any, reading: Reading, learning: Learning, notes: list[str]
) -> tuple[Any, Rows]:
    """Return the detector that ``audit`` would learn from a reference, and its rows."""
    learning.check()
    reading = reading._replace(keep=learning.needed_columns(None))
    reading.check(source, learning.labels)
    with reading.open(source) as opened:
        rows = Rows(source, opened, learning.time is not None)
        _check_ignored(rows, reading.ignore)
        notes += opened.notes
        return learning.fit(rows, rows, reading.encoding, notes), rows


_FDR_NOTES = {
    False: "fdr= needs clean rows to compare with, from reference= or model=. Compared "
    "with themselves, hardly any rows are flagged.",
    True: "fdr= passes a few wrong rows among many, unless the clean rows are many more. "
    "Without it, each row is judged alone.",
}


def _load(model: Any) -> Any:
    if isinstance(model, str | os.PathLike):
        return skoutlier.load(model)
    if not hasattr(unwrap(model)[1], "_findings_at") or isinstance(model, type):
        raise TypeError(
            "model must be a model file or one of skoutlier's detectors, fitted, got "
            f"{model!r:.80}."
        )
    check_is_fitted(model)
    return model


def _check_ignored(rows: Rows, ignore: Sequence[Hashable]) -> None:
    layout = rows.source.layout
    if unknown := [name for name in ignore if name not in layout.ignored]:
        raise ValueError(
            f"ignore= names {name_columns(unknown)}, but the table has "
            f"{name_columns(layout.columns)}."
        )


def _add_broken_lines(listing: Listing, lines: list[BrokenLine]) -> None:
    by_row = {line.row: line for line in lines}

    def describe(rows: Any, _: Any) -> list[Finding]:
        return [
            Finding(BROKEN_LINE, None, line.text, None, WRONG, details={"line": line})
            for line in map(by_row.__getitem__, rows.tolist())
        ]

    if by_row:
        cause = Cause(BROKEN_LINE, None, WRONG, ROWS, len(by_row))
        listing.add_rows(cause, np.array([*by_row]), np.inf, describe)
