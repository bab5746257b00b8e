"""The detector for streams."""

import warnings
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from skoutlier._core.frames import as_table, select_rows
from skoutlier._core.types import Array, Rows, TableLike
from skoutlier._core.validation import check_count
from skoutlier._findings.finding import Finding
from skoutlier._meta.base import DetectorWrapper, seeded_clone
from skoutlier._meta.streaming.batches import are_equal, cut, join, own_copy
from skoutlier._meta.streaming.memory import FEWEST_ROWS, Block, Memory, Usual
from skoutlier._meta.streaming.model import WindowModel
from skoutlier._meta.streaming.trend import Trend, carry_forward

#: So many of the fits that a batch replaces are kept, to give its rows' reasons.
_MOST_REPLACED = 8


class StreamingDetector(DetectorWrapper):
    """Score each batch of a stream against the rows before it, and then learn it.

    It fits a detector to a window of the latest rows, again and again. So it follows
    drift, in bounded memory. A burst of outliers is not learnt unless it fills a
    twentieth of the window. Read more in :doc:`/monitoring`.

    Parameters
    ----------
    estimator : outlier detector or Pipeline, default=None
        The detector to fit: by default :class:`AutoDetector`. A ``random_state`` that
        it leaves open is fixed, so that the same stream gets the same scores.
    window : int, default=5000
        How many of the latest rows are remembered: at least 50.
    n_jobs : int, default=None
        The threads of the default detector.

    Attributes
    ----------
    estimator_ : outlier detector
        The latest fit. If columns drift, it is given rows less their drift since then.
    outlier_scores_ : ndarray of shape (n_samples,)
        The scores of the latest batch. Whatever the detector, a typical row scores about
        0 and the threshold is 1. The first 50 rows of a stream score 0.
    labels_ : ndarray of shape (n_samples,)
        -1 for that batch's outliers, +1 for its other rows.
    offset_ : float
        Minus the threshold: -1.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if these are all strings.

    See Also
    --------
    TimeSeriesDetector : For rows that are judged by their time and by the rows just before.

    Examples
    --------
    >>> import numpy as np
    >>> from skoutlier import StreamingDetector
    >>> rng = np.random.default_rng(0)
    >>> detector = StreamingDetector(window=1000)
    >>> for day in range(30):  # The mean drifts from 0 to 6.
    ...     detector = detector.partial_fit(rng.normal(day / 5, 1, size=(200, 2)))
    >>> detector.predict([[6, 6], [0, 0]])
    array([ 1, -1])
    """

    _template: Any
    _model: WindowModel
    _usual: Usual
    _memory: Memory
    #: The rows since the last complete block, and their scores, in parts as they came.
    _waiting: tuple[tuple[TableLike, Array], ...]
    _n_missing: int = 0
    _latest_batch: TableLike
    #: The fits that it replaced, each with the row up to which it scored that batch.
    _replaced: tuple[tuple[int, WindowModel], ...]

    def __init__(
        self, estimator: Any = None, window: int = 5000, *, n_jobs: int | None = None
    ) -> None:
        self.estimator = estimator
        self.window = window
        self.n_jobs = n_jobs

    def partial_fit(self, X: TableLike, y: Any = None) -> Self:
        """Score a batch against the rows before it, and then learn it.

        Scores do not depend on how the stream is cut into batches. A call that fails
        changes nothing. :meth:`fit` starts a stream too: it is an ordinary fit to the
        last ``window`` rows, which scores all rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The next rows, in their order.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The detector, whose ``outlier_scores_`` and ``labels_`` describe ``X``.
        """
        if self._is_few_plain_rows(X):
            # The general path takes twice as long as a forest takes to score one row.
            scores = self._model.score(X)
            self._latest_batch, self._replaced = X.copy(), ()
            self._report(self._wait(self._latest_batch, scores))
            return self
        with self._all_or_nothing():
            is_first = not hasattr(self, "offset_")
            if is_first:
                self._check_parameters()
                self._fitted_params = SimpleNamespace(**self.get_params(deep=False))
                self._start()
            X = self._check_rows(as_table(X, self._column_labels), reset=is_first)
            self._latest_batch, self._replaced = own_copy(X, self._column_labels), ()
            self._report(self._stream(self._latest_batch))
        return self

    def _is_few_plain_rows(self, X: TableLike) -> bool:
        """Whether ``X`` is an array that needs no checks here, and completes no block."""
        return (
            type(X) is np.ndarray
            and X.ndim == 2
            and 0 < len(X) < self._n_missing
            and X.shape[1] == self.n_features_in_
            and self._memory.n_rows > 0
            and self._column_labels is None
        )

    def _report(self, scores: Array) -> None:
        self.outlier_scores_, self.labels_ = scores, self._label(scores)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count(self.window, "window", FEWEST_ROWS)

    def _start(self) -> None:
        self.offset_, self._latest_batch, self._replaced = -1.0, None, ()
        self._template = seeded_clone(self._given_estimator(), 0)
        self._memory = Memory(self.window)
        self._waiting, self._n_missing = (), self._memory.block_size

    def _fit(self, X: TableLike, y: Any) -> None:
        self._start()
        X = own_copy(X, self._column_labels)
        n_older = max(0, X.shape[0] - self.window)
        self._fit_model(join([cut(X, n_older, None)]) if n_older else X)
        self._memory = self._memory.starting_with(self._model.rows).after_fit()
        self._n_missing = self._memory.block_size
        older = [self._model.score(cut(X, 0, n_older))] if n_older else []
        self._report(np.concatenate([*older, self._model.training_scores]))

    def _fit_model(self, rows: TableLike, trend: Trend | None = None) -> None:
        estimator = seeded_clone(self._template, 0).fit(rows)
        self._use_model(WindowModel.of(estimator, rows, trend))

    def _use_model(self, model: WindowModel) -> None:
        self._model = model
        self.estimator_, self._explainer = model.estimator, model.explainer
        self._usual = Usual.of(model.training_scores, model.trend is not None)
        self._calibration_scores = np.sort(model.training_scores)

    def _stream(self, rows: TableLike) -> Array:
        n_rows, start = rows.shape[0], 0
        parts, ahead = [np.empty(0)], np.empty(0)
        while start < n_rows:
            stop = min(start + self._n_missing, n_rows)
            if not self._memory.n_rows:
                ahead = np.zeros(stop - start)
            elif len(ahead) < stop - start:
                # One call scores many blocks, though a refit would waste the later ones.
                n_ahead = self._memory.window
                if self._model.trend:
                    n_ahead = self._memory.n_blocks_to_stride * self._memory.block_size
                more = cut(rows, start + len(ahead), stop + n_ahead)
                ahead = np.concatenate([ahead, self._model.score(more)])
            parts.append(self._wait(cut(rows, start, stop), ahead[: stop - start]))
            ahead, start = ahead[stop - start :], stop
            if self._n_missing:
                continue
            scored_by = ((stop, self._model),) if self._memory.n_rows else ()
            self._end_block()
            if self._update_model():
                self._replaced = (self._replaced + scored_by)[-_MOST_REPLACED:]
                ahead = np.empty(0)
        if not self._memory.n_rows:
            self._check_early(rows)
        return np.concatenate(parts)

    def _update_model(self) -> bool:
        """Fit again, or follow the trend, if it is time. Return whether it was."""
        memory = self._memory
        if memory.needs_fit:
            rows, trend = memory.training_rows(), None
            if not memory.n_bridging:  # Else the rows span a change, which is no trend.
                rows, trend = carry_forward(rows, memory.stride)
            self._fit_model(rows, trend)
            self._memory = memory.after_fit()
        elif (trend := self._model.trend) and memory.ends_stride:
            trend = trend.after(memory.latest_rows(memory.stride), memory.stride)
            self._model = self._model._replace(trend=trend)
        else:
            return False
        return True

    def _wait(self, rows: TableLike, scores: Array) -> Array:
        """Add rows to the open block, and return their scores corrected for drift."""
        self._waiting += ((rows, scores.copy()),)
        self._n_missing -= len(scores)
        return scores - drift if (drift := self._memory.drift) else scores

    def _end_block(self) -> None:
        """Move the open block into the window."""
        rows = join([part for part, _ in self._waiting])
        scores = np.concatenate([scores for _, scores in self._waiting])
        if self._memory.n_rows:
            self._memory = self._memory.after_block(rows, scores, self._usual)
        else:
            self._memory = self._memory.starting_with(rows)
        self._waiting, self._n_missing = (), self._memory.block_size

    def _check_early(self, batch: TableLike) -> None:
        """Let a stand-in fit refuse bad rows now, before they spoil the first fit."""
        with warnings.catch_warnings(action="ignore"):
            if hasattr(self, "_model"):
                # The last stand-in may refuse a batch only for a label that is new to it.
                with suppress(ValueError):
                    self._model.score(batch)
                    return
            rows = join([part for part, _ in self._waiting] or [batch])
            n_rows = rows.shape[0]
            repeated = np.resize(np.arange(n_rows), FEWEST_ROWS if n_rows else 0)
            self._fit_model(select_rows(rows, repeated))

    def _score_rows(self, X: TableLike) -> Array:
        X = own_copy(X, self._column_labels)
        if are_equal(X, self._latest_batch):
            return self.outlier_scores_.copy()  # The model may have moved on since.
        scores = self._model.score(X) - self._memory.drift
        return scores if self._memory.n_rows else np.zeros(len(scores))

    def _explain_rows(self, X: TableLike) -> Rows:
        X = self._model.without_drift(own_copy(X, self._column_labels))
        return super()._explain_rows(X)

    def _findings_at(self, X: TableLike, positions: Array) -> list[Finding]:
        """Ask the fit that scored each row: a later one may have learnt that row."""
        X = own_copy(self._check_rows(X, reset=False), self._column_labels)
        replaced = self._replaced if are_equal(X, self._latest_batch) else ()
        models = [*(model for _, model in replaced), self._model]
        scored_by = np.searchsorted([stop for stop, _ in replaced], positions, "right")
        found: dict[int, Finding] = {}
        for k in np.unique(scored_by):
            rows = positions[scored_by == k]
            found.update(
                zip(rows, models[k].findings(select_rows(X, rows)), strict=True)
            )
        return [found[row] for row in positions]

    def _definition(self) -> dict[str, Any]:
        """Return the stream's state for the model file.

        ``model`` has an ``estimator``, the ``rows`` that it was fitted to, and the
        ``trend`` along which they were moved, or None. ``memory`` holds the window as
        ``blocks`` of rows, each with a mask of those held back, and the counts that plan
        the refits. ``waiting`` lists the later rows with their scores. ``latest_batch``
        is what ``outlier_scores_`` describes, and ``replaced`` lists the earlier models
        that scored it, each after the position at which it stopped.
        """
        blocks = [block._asdict() for block in self._memory.blocks]
        return {
            "model": self._model.definition(),
            "replaced": [(stop, model.definition()) for stop, model in self._replaced],
            "memory": self._memory._asdict() | {"blocks": blocks},
            "waiting": self._waiting,
            "latest_batch": self._latest_batch,
        }

    def _restore(self, definition: dict[str, Any]) -> None:
        self._start()
        self._use_model(WindowModel.from_definition(definition["model"]))
        self._replaced = tuple(
            (stop, WindowModel.from_definition(model))
            for stop, model in definition["replaced"]
        )
        blocks = tuple(Block(**block) for block in definition["memory"]["blocks"])
        self._memory = Memory(**definition["memory"] | {"blocks": blocks})
        self._n_missing = self._memory.block_size
        self._latest_batch = definition["latest_batch"]
        for rows, scores in definition["waiting"]:
            self._wait(rows, scores)
