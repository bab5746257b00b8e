"""The detector for time series."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from skoutlier._core.frames import as_table, is_frame, to_pandas
from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_columns, check_number
from skoutlier._findings.finding import Finding, worded
from skoutlier._series import state
from skoutlier._series.layout import Layout, Observations, column_at
from skoutlier._series.sentences import describe
from skoutlier._series.series import Series
from skoutlier._series.state import State
from skoutlier.base import BaseDetector

_N_CALIBRATION_SCORES = 10_000
#: The score, in thresholds, of a row with a value or a time that cannot be read.
_UNREADABLE_SCORE = 10.0


class _Judged(NamedTuple):
    """One series of a table, after its rows there."""

    key: tuple[Any, ...]
    series: Series
    #: The rows' positions in the table, and in the series' latest batch.
    rows: Array
    positions: Array
    #: These run over that batch.
    scores: Array
    blamed: Array
    details: Array


class TimeSeriesDetector(BaseDetector):
    """Score each row against the earlier rows of its own series.

    It finds spikes, level shifts, changes of variance, stuck sensors, values that are
    wrong for the hour or weekday, and columns that stop agreeing. It finds the seasons
    itself, and flags one row for each incident. Read more in :doc:`/monitoring`.

    Parameters
    ----------
    time : column name or position, default=None
        The column or index level of dates or numbers that orders the rows. By default
        it is the index, if that holds times, or else the one column of dates. If there
        is none, the rows are in order and evenly spaced.
    by : column name or position, or a list of them, default=None
        What tells the series apart, such as a machine's name. Every other column of
        numbers is judged, unless it only restates the time, as ``month`` does.
    threshold : float, default=1.0
        A row that scores above this is flagged. At 2, a deviation must be about twice
        as large.

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        The scores of the latest batch, in its order. Higher is more outlying. The rest
        of an incident scores just under the threshold.
    labels_ : ndarray of shape (n_samples,)
        -1 for the rows of that batch that open an incident, +1 otherwise.
    offset_ : float
        Minus the threshold.
    periods_ : pandas.DataFrame
        The season found for each series and column, in seconds if the times are dates.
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
    ['load is 27 at 03:00 on Tuesday 2024-03-19, where 11.6 to 13.9 is usual']
    """

    _layout: Layout
    _series: dict[tuple[Any, ...], Series]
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
        X = self._observe(X)
        layout, (times, _, values) = self._layout, X.readings
        band = np.full((3, *values.shape), np.nan)
        flagged = X.is_unreadable.copy()
        for _, _, rows, at, scores, blamed, details in self._judge(X, detailed=True):
            fields = [state.FORECAST, state.BAND_LOW, state.BAND_HIGH]
            band[..., rows] = details[fields][..., at]
            flagged[blamed[at], rows] |= scores[at] > -self.offset_
        if layout.is_dated:
            times = pd.to_datetime(np.round(times * 1e6), unit="us")
            if zone := layout.time_column.zone:
                times = times.tz_localize("UTC").tz_convert(zone)
        common = {"series": self._key_index(X.keys)[X.series], "time": times}
        parts = [
            common
            | {"column": [name] * len(times), "value": values[j]}
            | dict(zip(("expected", "low", "high"), band[:, j], strict=True))
            | {"flagged": flagged[j]}
            for j, name in enumerate(X.frame.columns[layout.value_positions])
        ]
        return pd.concat([pd.DataFrame(part, X.frame.index) for part in parts])

    def incidents(self, X: TableLike) -> Any:
        """List the incidents, worst first.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Learnt rows or new ones.

        Returns
        -------
        incidents : pandas.DataFrame
            The ``by`` columns, ``start``, ``end``, ``is_open``, ``columns``, ``kind``,
            ``outlier_score`` and ``reason``, indexed by the row that raised the alarm.
        """
        X = _as_column(X)
        found, observed = self.reasons(X), self._observe(X)
        rows = np.argsort(-self._outlier_scores(X), kind="stable")[: len(found)]
        times = self.expected(X)["time"].array[rows]
        keys = (column_at(observed.frame, j) for j in self._layout.key_positions)
        table = {key.name: key.series.array[rows] for key in keys}
        table |= {"start": times, "end": times, "is_open": False}
        table |= {"columns": [(name,) for name in found["column"]], "kind": "spike"}
        table |= {name: found[name].array for name in ("outlier_score", "reason")}
        return pd.DataFrame(table, found.index)

    def _is_judged(self, X: TableLike) -> Array:
        """Mark the rows in which some value was compared with earlier ones."""
        is_known = self.expected(X)["low"].notna().to_numpy()
        return is_known.reshape(len(self._layout.value_positions), -1).any(axis=0)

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
        names = self._column_labels or [f"x{j}" for j in range(self.n_features_in_)]
        return pd.DataFrame(
            [series.after.periods for series in self._series.values()],
            self._key_index(list(self._series)),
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
        X = _as_column(X)
        if sparse.issparse(X) or not is_frame(X):
            X = check_array(
                X,
                dtype=None,
                ensure_all_finite=False,
                ensure_min_samples=int(reset),
                estimator=self,
            )
        elif reset and not X.shape[0]:
            raise ValueError("X has no rows.")
        check_columns(self, X, reset=reset)
        frame = to_pandas(X)
        if reset:
            self._layout = Layout.of(frame, self.time, self.by)
        return self._layout.read(frame)

    def _observe(self, X: TableLike) -> Observations:
        check_is_fitted(self)
        return self._check_rows(as_table(X, self._column_labels), reset=False)

    def _fit(self, X: Observations, y: Any) -> None:
        self.offset_ = -float(self.threshold)
        self._series, self._recent_scores = {}, np.empty(0)
        if self.by is None and 2 * len(pd.unique(X.readings.times)) <= len(X.frame):
            warnings.warn(
                "Most rows share their time with another. If they come from several "
                "series, give the column or index level that tells them apart as by.",
                stacklevel=3,
            )
        self._learn(X)

    def _learn(self, X: Observations) -> None:
        judged = list(self._judge(X, learning=True))
        self._series = self._series | {one.key: one.series for one in judged}
        self.outlier_scores_ = self._gather_scores(X, judged)
        self.labels_ = self._label(self.outlier_scores_)
        recent = np.concatenate([self._recent_scores, self.outlier_scores_])
        self._recent_scores = recent[-2 * _N_CALIBRATION_SCORES :].copy()
        # Early rows were judged by fewer rows, and score higher than new ones will.
        later_half = self._recent_scores[len(self._recent_scores) // 2 :]
        self._calibration_scores = np.sort(later_half)

    def _blank_state(self) -> State:
        layout = self._layout
        return State.new(len(layout.value_positions), -self.offset_, layout.is_dated)

    def _judge(
        self, X: Observations, *, learning: bool = False, detailed: bool = False
    ) -> Iterator[_Judged]:
        blank = self._blank_state()
        for key, rows in X.each_series():
            series = self._series.get(key) or Series(None, blank.history, blank)
            readings, parts = X.readings.take(rows), []  # type: ignore[var-annotated]
            if self._layout.time_position is None:
                readings = series.numbered(readings, learning=learning)
            series, scores, blamed, positions = series.receive(
                readings, learning=learning, details=parts if detailed else None
            )
            details = np.concatenate(parts, axis=-1) if parts else np.empty(0)
            yield _Judged(key, series, rows, positions, scores, blamed, details)

    def _gather_scores(self, X: Observations, judged: Any) -> Array:
        scores = np.zeros(len(X.frame))
        for one in judged:
            scores[one.rows] = one.scores[one.positions]
        is_unreadable = X.is_unreadable.any(axis=0) | np.isnan(X.readings.times)
        return np.maximum(scores, is_unreadable * _UNREADABLE_SCORE * -self.offset_)

    def _score_rows(self, X: Observations) -> Array:
        return self._gather_scores(X, self._judge(X))

    def _explain_rows(self, X: Observations) -> Array:
        layout = self._layout
        parts = np.zeros(X.readings.values.shape)
        for one in self._judge(X, detailed=True):
            own, joint = one.details[[state.OWN, state.JOINT]][..., one.positions]
            parts[:, one.rows] = own**2 + joint**2
        parts = np.where(X.is_unreadable.any(axis=0), X.is_unreadable, parts + 1e-12)
        contributions = np.zeros(X.frame.shape)
        contributions[:, layout.value_positions] = parts.T
        return contributions

    def _findings_at(self, X: TableLike, positions: Array) -> list[Finding]:
        X, layout = self._observe(X), self._layout
        found: dict[int, Finding] = {}
        is_wanted = np.isin(np.arange(len(X.frame)), positions)
        for one in self._judge(X, detailed=True):
            whose = f"{', '.join(map(str, one.key))}: " * bool(one.key)
            for i in np.flatnonzero(is_wanted[one.rows]):
                at, j = one.positions[i], one.blamed[one.positions[i]]
                name = X.frame.columns[layout.value_positions[j]]
                expected, reason = describe(name, one.series, one.details[:, j], j, at)
                value = one.series.batch.values[j, at]
                found[one.rows[i]] = worded(name, value, expected, whose + reason)
        return [self._unreadable(X, row) or found[row] for row in positions]

    def _unreadable(self, X: Observations, row: int) -> Finding | None:
        layout = self._layout
        if layout.time_position is not None and np.isnan(X.readings.times[row]):
            position, what = layout.time_position, "time"
        elif X.is_unreadable[:, row].any():
            position = layout.value_positions[X.is_unreadable[:, row].argmax()]
            what = "finite number"
        else:
            return None
        cells = column_at(X.frame, position)
        value = cells.series.iloc[row]
        reason = f"{cells.name} is {value}, which is no {what}"
        return worded(cells.name, value, np.nan, reason)

    def _sample_inliers(self, X: Observations) -> None:
        return None

    def _key_index(self, keys: list[tuple[Any, ...]]) -> Any:
        labels = [key if len(key) > 1 else key[0] if key else None for key in keys]
        return pd.Index(labels, dtype=object, tupleize_cols=False)

    def _definition(self) -> dict[str, Any]:
        """Return the model for its file.

        ``layout`` says where the time, key and value columns are, and how each is read.
        ``keys`` and ``series`` list the series. Each has its latest ``batch`` of rows,
        and the state ``before`` that batch, or None. ``recent_scores`` give the p-values.
        """
        return {
            "layout": self._layout.definition(),
            "keys": list(self._series),
            "series": [series.definition() for series in self._series.values()],
            "recent_scores": self._recent_scores,
        }

    def _restore(self, definition: dict[str, Any]) -> None:
        self._layout = Layout.from_definition(definition["layout"])
        self._recent_scores, blank = definition["recent_scores"], self._blank_state()
        self._series = {
            key: Series.from_definition(series, blank)
            for key, series in zip(
                definition["keys"], definition["series"], strict=True
            )
        }


def _as_column(X: TableLike) -> TableLike:
    """Return a pandas or polars Series as a table of one column, and a table as it is."""
    if is_frame(X) or not hasattr(X, "to_frame"):
        return X
    return X.to_frame("value") if X.name in (None, "") else X.to_frame()
