"""Any detector over a source that is read in chunks."""

import warnings
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_random_state, get_tags

import skoutlier
from skoutlier._core.calibration import highest_significant
from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_count, check_number
from skoutlier._detectors.raw_table_base import raw_table_detector
from skoutlier._tables.sources import Source, open_source, sample_rows
from skoutlier._tables.sources.file import FileSource
from skoutlier._tables.sources.sampling import LowestRows, row_names
from skoutlier.external._files import TextNumbers, give_notes, is_broken

#: Without ``top``, at most this many flagged rows are listed.
_MOST_LISTED = 10_000


def find_outliers(
    source: Any,
    detector: Any = None,
    *,
    table: str | None = None,
    columns: Sequence[Hashable] | None = None,
    key: Hashable | None = None,
    schema: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    top: int | None = None,
    fdr: float | None = None,
    sample_size: int = 100_000,
    random_state: Any = None,
) -> pd.DataFrame:
    """List the worst rows of a table of any size, each with its reason.

    One pass draws a sample to fit the detector, unless it is fitted. Another scores
    all rows and keeps the worst. On a terminal, each pass shows its progress. See
    :doc:`/beyond_memory`.

    Parameters
    ----------
    source : path, URL, engine, Dask collection, table, list or function
        Any of the :doc:`/sources`: a CSV, JSON, Excel or Parquet file; a SQLAlchemy
        URL or engine, with ``table``; a Dask DataFrame or array; a memory map, array
        or DataFrame; a list of such tables; or a function without arguments that
        yields them afresh at each call. With a fitted detector, a generator will do.
    detector : skoutlier detector, default=None
        A fitted one is used as it is. Of any other, a clone is fitted on the sample.
        None means :class:`~skoutlier.AutoDetector`, which takes text and dates.
    table : str, default=None
        The name of a database's table or view.
    columns : list, default=None
        The columns to judge: names, or positions for an array. By default they are a
        fitted detector's, or else all but the key, a one-column primary key and a
        pandas index.
    key : str or int, default=None
        The column that names a row, of any type.
    schema : str, default=None
        The database schema that holds ``table``.
    sheet : str, default=None
        A workbook's sheet. By default it is the visible one with the most cells.
    encoding : str, default=None
        The encoding of a text file that is not in Unicode or Windows-1252.
    separator : str, default=None
        The character between a text file's cells. By default it is found.
    top : int, default=None
        List this many of the worst rows, flagged or not. By default the flagged rows
        are listed, or with a warning the worst 10,000 of them.
    fdr : float, default=None
        Flag by this false discovery rate over all rows (Benjamini and Hochberg), in
        place of the detector's threshold. It needs a detector that was fitted on
        normal rows: outliers in the sample make it flag too few.
    sample_size : int, default=100_000
        The number of rows that the detector is fitted on.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample and the default detector. None is a fixed seed.

    Returns
    -------
    outliers : DataFrame
        The detector's ``reasons``, worst first. The index is the key, or else the
        row's position in the source. ``outliers.attrs`` holds ``n_rows`` and
        ``n_flagged``, both over the whole source. A file's broken lines come first,
        with an infinite score.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from skoutlier.external import find_outliers
    >>> def chunks():
    ...     for seed in range(10):
    ...         price = np.random.default_rng(seed).uniform(5, 9, 1000).round(2)
    ...         yield pd.DataFrame({"shop": ["north", "south"] * 500, "price": price})
    ...     yield pd.DataFrame({"shop": ["north"], "price": [725.0]})
    >>> find_outliers(chunks, top=1, sample_size=2000)["column"].to_dict()
    {10000: 'price'}
    """
    check_count(sample_size, "sample_size")
    if top is not None:
        check_count(top, "top", minimum=0)
    if fdr is not None:
        check_number(fdr, "fdr", min_val=0, max_val=1, include_boundaries="neither")
    seed = int(check_random_state(random_state or 0).randint(2**31 - 1))
    detector = _check_detector(detector, seed)
    is_fitted = hasattr(detector, "offset_")
    if columns is None:
        columns = getattr(detector, "feature_names_in_", None)

    with open_source(
        source,
        table=table,
        schema=schema,
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        columns=columns,
        key=key,
        one_pass=is_fitted,
    ) as rows:
        if not is_fitted:
            sample = sample_rows(rows, sample_size, seed)
            is_cells = isinstance(detector, skoutlier.CellDBOutlier)
            if is_cells and detector.radius != "auto" and len(sample) != rows.n_rows:
                raise ValueError(
                    "A sample has fewer rows within a given radius than the source "
                    "has. Use find_db_outliers, which counts them all."
                )
            detector.fit(_Reader(rows, detector).read(sample)[0])
            if checks := raw_table_detector(detector):  # So that its counts are true.
                checks._stands_for(rows.n_rows)
        limit = _MOST_LISTED if top is None else top
        found = judge(rows, detector, limit, only_flagged=top is None, fdr=fdr)
    give_notes(rows)
    if top is None and found.n_flagged > limit:
        warnings.warn(
            f"{found.n_flagged:,} rows are flagged, and the worst {limit:,} are listed. "
            "Ask for more with top=.",
            stacklevel=2,
        )
    outliers = found.reasons.set_axis(row_names(found.rows, key))
    outliers.attrs = {"n_rows": found.n_rows, "n_flagged": found.n_flagged}
    return outliers


def _check_detector(detector: Any, seed: int) -> Any:
    """Return a fitted detector as it is, and otherwise a new one to fit."""
    if detector is None:
        return skoutlier.AutoDetector(random_state=seed)
    if isinstance(detector, type) or not hasattr(detector, "reasons"):
        raise TypeError(
            "detector must be one of skoutlier's, such as IsolationForest(), got "
            f"{detector!r:.80}."
        )
    if isinstance(detector, skoutlier.TimeSeriesDetector):
        raise TypeError(
            "A TimeSeriesDetector needs the rows in their order: pass the chunks to its "
            "partial_fit."
        )
    if not hasattr(detector, "offset_"):
        detector = clone(detector)
        if not hasattr(detector, "decision_function"):
            detector.set_params(novelty=True)
    if not hasattr(detector, "decision_function"):
        raise ValueError("To score new rows, fit this detector with novelty=True.")
    return detector


class Judged(NamedTuple):
    """The listed rows and their reasons, both worst first and indexed by position."""

    reasons: pd.DataFrame
    rows: pd.DataFrame
    n_rows: int
    n_flagged: int


def judge(
    source: Source,
    detector: Any,
    limit: int,
    only_flagged: bool = True,
    fdr: float | None = None,
) -> Judged:
    """Score all rows with a fitted detector in one pass, and list up to ``limit``."""
    reader = _Reader(source, detector)
    scorer = partial(_Scorer, detector, reader, max(limit, 1), fdr is not None)
    (rows, _), n_flagged, p_counts = source.scan(scorer, "scoring the rows")
    assert source.n_rows is not None
    if fdr is not None:
        is_flagged = p_counts.index <= highest_significant(p_counts, fdr)
        n_flagged = int(p_counts[is_flagged].sum())
    top = min(limit, n_flagged) if only_flagged else limit
    features, is_sound = reader.read(rows)
    faults = reader.faults(rows, np.flatnonzero(~is_sound)[:top])
    reasons = faults
    if is_sound.any():
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            # A detector may warn that most of a batch is flagged, which is intended here.
            reasons = detector.reasons(features, top - len(faults))
        reasons.index = pd.Index(np.flatnonzero(is_sound)[reasons.index])
        if len(faults):
            reasons = pd.concat([faults, reasons.astype(object)])
    rows, reasons = rows.take(reasons.index), reasons.infer_objects()
    rows.index = reasons.index = pd.Index(source.positions(rows.index.to_numpy()))
    return Judged(reasons, rows, source.n_rows, n_flagged)


class _Scorer:
    """Keeps the worst rows. Counts the flagged ones, or the rows with each p-value.

    Conformal p-values take no more distinct values than there are training rows.
    """

    def __init__(
        self, detector: Any, reader: "_Reader", size: int, count_p_values: bool
    ) -> None:
        self._detector, self._reader, self._size = detector, reader, size
        self._count_p_values = count_p_values
        self._worst, self._n_flagged = LowestRows(size), 0
        self._p_counts = pd.Series(index=pd.Index([], float), dtype=float)

    def add(self, chunk: pd.DataFrame) -> None:
        if self._count_p_values:
            p_values = self._ask(self._detector.p_values, chunk, 0)
            self._count(pd.Series(p_values).value_counts(sort=False))
            # Only the rows with the lowest p-values so far are scored a second time.
            ranks = self._p_counts.cumsum()
            highest = ranks.index[min(ranks.searchsorted(self._size), len(ranks) - 1)]
            chunk = chunk.take(np.flatnonzero(p_values <= highest))
        if len(chunk):
            margins = self._ask(self._detector.decision_function, chunk, -np.inf)
            self._n_flagged += int(np.count_nonzero(margins < 0))
            self._worst.merge((chunk, margins))

    def merge(self, result: tuple[Any, int, pd.Series]) -> None:
        worst, n_flagged, p_counts = result
        self._worst.merge(worst)
        self._n_flagged += n_flagged
        self._count(p_counts)

    def finish(self) -> tuple[Any, int, pd.Series]:
        return self._worst.finish(), self._n_flagged, self._p_counts

    def _ask(self, method: Any, chunk: pd.DataFrame, if_unsound: float) -> Array:
        features, is_sound = self._reader.read(chunk)
        answers = np.full(len(chunk), if_unsound, float)
        if is_sound.any():
            answers[is_sound] = method(features)
        return answers

    def _count(self, p_counts: pd.Series) -> None:
        self._p_counts = self._p_counts.add(p_counts.sort_index(), fill_value=0)


class _Reader:
    """Gives a detector the rows that it can judge, and says what is wrong with the rest."""

    def __init__(self, source: Source, detector: Any) -> None:
        self._columns, self._broken = source.layout.columns, source.broken_lines
        needs_numbers = not get_tags(detector).input_tags.string
        is_file = isinstance(source, FileSource)
        self._as_numbers = TextNumbers() if is_file and needs_numbers else None

    def read(self, rows: pd.DataFrame) -> tuple[TableLike, Array]:
        """Return the sound rows, counted from 0, and which of ``rows`` they are."""
        features = rows.loc[:, self._columns]
        is_sound = ~is_broken(rows, self._broken)
        if self._as_numbers:
            features = self._as_numbers(features)
            is_sound &= ~features.isin([np.inf, -np.inf]).any(axis=1).to_numpy()
        features = features if is_sound.all() else features[is_sound]
        is_array = self._columns == list(range(len(self._columns)))
        if is_array and features.dtypes.nunique() == 1:
            return features.to_numpy(), is_sound
        return features.set_axis(pd.RangeIndex(len(features))), is_sound

    def faults(self, rows: pd.DataFrame, places: Array) -> pd.DataFrame:
        """Return the reasons of some rows that are not sound, indexed by their places."""
        cells = rows.iloc[places].loc[:, self._columns]
        numbers = self._as_numbers(cells) if self._as_numbers else cells
        broken = {line.row: line for line in self._broken}
        faults = []
        for position in cells.index:
            if position in broken:
                faults.append((None, broken[position].text, broken[position].reason))
                continue
            name = numbers.loc[position].isin([np.inf, -np.inf]).idxmax()
            cell = cells.at[position, name]
            faults.append(
                (name, cell, f"{name} is {cell!r}, which is no finite number")
            )
        table = pd.DataFrame(
            faults, places, ["column", "value", "reason"], dtype=object
        )
        table.insert(2, "expected", None)
        table.insert(0, "p_value", 0.0)
        table.insert(0, "outlier_score", np.inf)
        return table.astype(object)
