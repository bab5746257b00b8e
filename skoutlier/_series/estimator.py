"""The detector for time series."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skoutlier._core.frames import as_table, is_frame, to_pandas
from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_columns, check_number, two_dimensional
from skoutlier._findings.finding import Finding
from skoutlier._findings.sentences import sentence
from skoutlier._series import version_1
from skoutlier._series.findings import blamed_column, broken_finding, row_finding
from skoutlier._series.gaps import mark_strays
from skoutlier._series.layout import Key, Layout, Observations
from skoutlier._series.listing import list_incidents
from skoutlier._series.saving import restore_series, series_definition
from skoutlier._series.series import Series
from skoutlier._series.state import State
from skoutlier._series.verdict import Verdict
from skoutlier.base import BaseDetector

_N_CALIBRATION_SCORES = 10_000


class TimeSeriesDetector(BaseDetector):
    """Score each row against the earlier rows of its own series.

    It finds spikes, level shifts, changes of variance, stuck sensors, unusual shapes,
    columns that stop agreeing, and gaps. It learns the seasons and the calendar itself,
    and flags one row for each incident. Read more in :doc:`/monitoring`.

    Parameters
    ----------
    time : column name or position, default=None
        The column or index level of dates or numbers that orders the rows. By default
        it is the index, if that holds times, or else the one column of dates. If there
        is none, the rows are in order and evenly spaced.
    by : column name or position, or a list of them, default=None
        What tells the series apart, such as a machine's name. Every other column of
        numbers is judged, unless it only restates the time, as ``month`` does, or marks
        days such as holidays with 0 and 1. A column with "holiday" in its name may also
        hold their names.
    threshold : float, default=1.0
        A row that scores above this is flagged. At 2, a deviation must be about twice
        as large.

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        The scores of the latest batch, in its order. Higher is more outlying. The rest
        of an incident scores under the threshold, in the order of its size.
    labels_ : ndarray of shape (n_samples,)
        -1 for the rows of that batch that open an incident, +1 otherwise.
    offset_ : float
        Minus the threshold.
    periods_ : pandas.DataFrame
        The main season of each series and column, in seconds if the times are dates.
        NaN stands for none.
    n_features_in_ : int
        The number of columns, with those of ``time`` and ``by``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if these are all strings.

    See Also
    --------
    StreamingDetector : For rows that keep arriving, but are independent of each other.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from skoutlier import TimeSeriesDetector
    >>> hours = np.arange(500)
    >>> noise = np.random.default_rng(0).normal(0, 0.5, 500)
    >>> X = pd.DataFrame({
    ...     "at": pd.date_range("2024-03-01", periods=500, freq="h"),
    ...     "load": 20 - 10 * np.cos(2 * np.pi * hours / 24) + noise,
    ... })
    >>> X.loc[435, "load"] = 27
    >>> TimeSeriesDetector(time="at").fit(X).reasons(X, top=1)["reason"].tolist()
    ['load is 27 at 03:00 on Tuesday 2024-03-19, where ... to ... is usual']
    """

    _layout: Layout
    _series: dict[Key, Series]
    #: Each key as the table held it, and the dates by which stray ones are told.
    _key_cells: dict[Key, tuple[Any, ...]]
    _known_times: Array
    #: The latest scores, in order of arrival.
    _recent_scores: Array

    def __init__(self, time: Any = None, by: Any = None, *, threshold: float = 1.0):
        self.time = time
        self.by = by
        self.threshold = threshold

    def partial_fit(self, X: TableLike, y: Any = None) -> Self:
        """Score more rows against those before them, and learn them.

        Scores do not depend on how rows in order of time are cut into batches. A row
        that comes late is judged by the rows before its time, and replaces one that had
        the same time. A call that fails changes nothing.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The next rows, of any series and in any order.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The detector, whose ``outlier_scores_`` and ``labels_`` describe ``X``.
        """
        if not hasattr(self, "offset_"):
            return self.fit(X)
        with self._all_or_nothing():
            self._learn(self._observe(X))
        return self

    def expected(self, X: TableLike) -> Any:
        """Return each value beside its forecast and its usual range.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Learnt rows or new ones.

        Returns
        -------
        table : pandas.DataFrame
            A row for each judged value, column after column, indexed like ``X``. It has
            the ``series`` (its key), the ``time``, the ``column``, the ``value``, the
            ``expected`` value, the ``low`` and ``high`` ends of the usual range, and
            ``flagged``, which marks the value that raises a row's alarm.
        """
        verdict = self._judge(self._observe(X), detailed=True)
        X, layout = verdict.X, self._layout
        flagged = X.is_unreadable.copy()
        for part in verdict.parts:
            for k in np.flatnonzero(part.scores[part.positions] > -self.offset_):
                flagged[blamed_column(part, part.positions[k]), part.rows[k]] = True
        n_columns, rows = len(flagged), np.tile(np.arange(len(X.frame)), len(flagged))
        names = X.frame.columns[layout.value_positions]
        times = np.where(verdict.has_time, X.readings.times, np.nan)
        table = {
            "series": _key_index(X.key_cells)[X.series[rows]],
            "time": layout.as_times(np.tile(times, n_columns)),
            "column": names.repeat(len(X.frame)),
            "value": X.readings.values.ravel(),
            "expected": verdict.gather("forecast").ravel(),
            "low": verdict.gather("band_low").ravel(),
            "high": verdict.gather("band_high").ravel(),
            "flagged": flagged.ravel(),
        }
        return pd.DataFrame(table, X.frame.index[rows])

    def incidents(self, X: TableLike) -> Any:
        """List the faults and the gaps that some rows take part in, worst first.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Learnt rows or new ones.

        Returns
        -------
        incidents : pandas.DataFrame
            The ``by`` columns; the ``start`` and ``end``; ``is_open``, if it may still
            be going on; the ``columns``, as a tuple; the ``kind``; the alarm's
            ``outlier_score``; and the ``reason``. The index is that of the row of ``X``
            that raised the alarm, or else of one in or next to the incident.
        """
        return self._incidents(X)[0]

    def _incidents(self, X: TableLike) -> tuple[Any, list[Finding]]:
        """Return :meth:`incidents`, and the finding of each."""
        verdict, layout = self._judge(self._observe(X), detailed=True), self._layout
        found, X = list_incidents(verdict), verdict.X
        cells = self._key_cells | dict(zip(X.keys, X.key_cells, strict=True))
        keys = pd.DataFrame(
            [cells[one.key] for one in found],
            columns=[layout.names[j] for j in layout.key_positions],
        )
        table = {
            "start": layout.as_times(np.array([one.start for one in found], float)),
            "end": layout.as_times(np.array([one.end for one in found], float)),
            "is_open": np.array([one.is_open for one in found], bool),
            "columns": pd.Series([one.columns for one in found], dtype=object),
            "kind": pd.Series([one.finding.kind for one in found], dtype=str),
            "outlier_score": np.array([one.score for one in found], float),
            "reason": pd.Series([sentence(one.finding) for one in found], dtype=str),
        }
        index = X.frame.index[[one.row for one in found]]
        table = pd.concat([keys, pd.DataFrame(table)], axis=1).set_axis(index)
        return table, [one.finding for one in found]

    def _is_judged(self, X: TableLike) -> Array:
        """Mark the rows that are flagged, or have a value that was held against a limit."""
        verdict = self._judge(self._observe(X), detailed=True)
        return np.isfinite(verdict.gather("ratio")).any(axis=0) | verdict.is_broken

    def explain(self, X: TableLike) -> TableLike:
        return super().explain(_as_column(X))

    def reasons(self, X: TableLike, top: int | None = None) -> Any:
        return super().reasons(_as_column(X), top)

    explain.__doc__, reasons.__doc__ = (
        BaseDetector.explain.__doc__,
        BaseDetector.reasons.__doc__,
    )

    @property
    def periods_(self) -> Any:
        check_is_fitted(self)
        names = self._layout.names
        return pd.DataFrame(
            [series.after.columns.periods[0] for series in self._series.values()],
            _key_index([self._key_cells[key] for key in self._series]),
            [names[j] for j in self._layout.value_positions],
        ).replace(0, np.nan)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _check_parameters(self) -> None:
        check_number(
            self.threshold, "threshold", min_val=0.5, include_boundaries="neither"
        )

    def _check_rows(self, X: TableLike, *, reset: bool) -> Observations:
        X = two_dimensional(_as_column(X), self, min_rows=int(reset))
        check_columns(self, X, reset=reset)
        if not reset:
            return self._layout.read(to_pandas(X))
        self._layout, observed = Layout.learn(to_pandas(X), self.time, self.by)
        return observed

    def _observe(self, X: TableLike) -> Observations:
        check_is_fitted(self)
        return self._check_rows(as_table(X, self._column_labels), reset=False)

    def _judge(self, X: Observations, **options: bool) -> Verdict:
        return Verdict(
            X, self._layout, self._series, self._known_times, -self.offset_, **options
        )

    def _fit(self, X: Observations, y: Any) -> None:
        self.offset_ = -float(self.threshold)
        self._series, self._key_cells = {}, {}
        self._recent_scores = self._known_times = np.empty(0)
        if self.by is None and 2 * len(pd.unique(X.readings.times)) <= len(X.frame):
            warnings.warn(
                "Most rows share their time with another. If they come from several "
                "series, give the column or index level that tells them apart as by.",
                stacklevel=3,
            )
        self._learn(X)

    def _learn(self, X: Observations) -> None:
        verdict = self._judge(X, learning=True)
        self._series, self._known_times = verdict.series, verdict.known_times
        self._key_cells = self._key_cells | dict(zip(X.keys, X.key_cells, strict=True))
        self.outlier_scores_, self.labels_ = verdict.scores, self._label(verdict.scores)
        self._calibrate(np.concatenate([self._recent_scores, verdict.scores]))

    def _calibrate(self, scores: Array) -> None:
        self._recent_scores = scores[-3 * _N_CALIBRATION_SCORES :].copy()
        # Early rows were judged by fewer rows, and score otherwise than new ones will.
        last_third = self._recent_scores[2 * len(self._recent_scores) // 3 :]
        self._calibration_scores = np.sort(last_third)

    def _score_rows(self, X: Observations) -> Array:
        return self._judge(X).scores

    def _explain_rows(self, X: Observations) -> Array:
        ratios = np.nan_to_num(
            self._judge(X, detailed=True).gather("ratio"), neginf=-1e9
        )
        parts = np.where(ratios > 1, ratios, 1 / (2 - ratios.clip(max=1))) ** 2
        parts = np.where(X.is_unreadable.any(axis=0), X.is_unreadable, parts)
        contributions = np.zeros(X.frame.shape)
        contributions[:, self._layout.value_positions] = parts.T
        return contributions

    def _findings_at(self, X: TableLike, positions: Array) -> list[Finding]:
        verdict = self._judge(self._observe(X), detailed=True)
        is_wanted = np.zeros(len(verdict.scores), bool)
        is_wanted[positions] = True
        broken = np.flatnonzero(is_wanted & verdict.is_broken)
        found = {row: broken_finding(verdict, row) for row in broken.tolist()}
        is_wanted[broken] = False
        for part in verdict.parts:
            for k in np.flatnonzero(is_wanted[part.rows]):
                found[part.rows[k]] = row_finding(verdict, part, part.positions[k])
        return [found[row] for row in positions]

    def _sample_inliers(self, X: Observations) -> None:
        return None

    def _blank_state(self) -> State:
        layout = self._layout
        return State.new(len(layout.value_positions), -self.offset_, layout.is_dated)

    def _definition(self) -> dict[str, Any]:
        """Return the model for its file.

        ``layout`` says where the time, key and value columns are, and how each is read.
        ``keys`` and ``series`` list the series. Each has its latest ``batch`` of rows,
        and its states ``before`` and ``after`` that. ``known_times`` tell stray dates,
        and ``recent_scores`` give the p-values.
        """
        return {
            "layout": self._layout.definition(),
            "keys": [self._key_cells[key] for key in self._series],
            "series": [series_definition(series) for series in self._series.values()],
            "known_times": self._known_times,
            "recent_scores": self._recent_scores,
        }

    def _restore(self, definition: dict[str, Any]) -> None:
        self._layout = Layout.from_definition(definition["layout"])
        self._known_times, blank = definition["known_times"], self._blank_state()
        self._recent_scores = definition["recent_scores"]
        series = [restore_series(saved, blank) for saved in definition["series"]]
        self._name_series(definition["keys"], series)

    def _learn_again(self, definition: dict[str, Any]) -> None:
        """Go through the remembered rows again, where a file's states are of no use."""
        if version_1.is_version_1(definition):
            names = self._column_labels or [f"x{j}" for j in range(self.n_features_in_)]
            self._layout = version_1.read_layout(
                definition["layout"], names, self.time, self.by
            )
        else:
            self._layout = Layout.from_definition(definition["layout"])
        blank, learnt = self._blank_state(), []
        times, scores = [np.empty(0)], [np.empty(0)]
        for saved in definition["series"]:
            series = Series(None, blank.history, blank)
            for rows in version_1.read_rows(saved):
                if self._layout.time_position is None:
                    rows = series.numbered(rows, learning=True)
                series, own_scores, _ = series.receive(rows, learning=True)
                times.append(rows.times)
                scores.append(own_scores)
            learnt.append(series)
        self._name_series(definition["keys"], learnt)
        all_times = np.concatenate(times)
        self._known_times = mark_strays(all_times, np.empty(0))[1]
        self._calibrate(np.concatenate(scores)[all_times.argsort(kind="stable")])

    def _name_series(self, cells: list[tuple[Any, ...]], series: list[Series]) -> None:
        keys = [self._layout.key_of(one) for one in cells]
        self._key_cells = dict(zip(keys, cells, strict=True))
        self._series = dict(zip(keys, series, strict=True))


def _key_index(keys: list[tuple[Any, ...]]) -> Any:
    labels = [key if len(key) > 1 else key[0] if key else None for key in keys]
    return pd.Index(labels, dtype=object, tupleize_cols=False)


def _as_column(X: TableLike) -> TableLike:
    """Return a pandas or polars Series as a table of one column, and a table as it is."""
    if is_frame(X) or not hasattr(X, "to_frame"):
        return X
    return X.to_frame("value") if X.name in (None, "") else X.to_frame()
