"""Choosing a detector for a source, and fitting it."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import pandas as pd

import skoutlier
from skoutlier._audit.judge import model_columns
from skoutlier._audit.reading import Rows
from skoutlier._audit.verdicts import labelled_rows
from skoutlier._core.frames import name_columns
from skoutlier._detectors.raw_table_base import raw_table_detector


class Learning(NamedTuple):
    """The keywords that say how to learn."""

    column_kinds: dict[Any, str] | None = None
    novelty: bool = False
    labels: Any = None
    time: Hashable | None = None
    by: Hashable | None = None

    def check(self, model: Any = None) -> None:
        """Refuse keywords that would have no effect."""
        given = [
            name
            for name, value in self._asdict().items()
            if value is not None and value is not False
        ]
        if self.by is not None and self.time is None and model is None:
            raise ValueError("by= needs time=, the column that orders each series.")
        if given and model is not None:
            raise ValueError(f"{given[0]}= cannot be combined with model=.")
        if "time" in given and given[0] != "time":
            raise ValueError(f"{given[0]}= cannot be combined with time=.")

    def needed_columns(self, model: Any) -> list[Hashable]:
        """Return the columns to judge even if they are a key or an index."""
        named = [self.time, self.by, *(model_columns(model) or ())]
        return [name for name in named if name is not None]

    def fit(
        self,
        training: Rows,
        labelled: Rows,
        encoding: str | None,
        notes: list[str],
    ) -> Any:
        """Fit a detector to a sample of ``training``. Labels are of ``labelled``."""
        sample = training.sample[training.source.layout.columns]
        named = [self.time, self.by, *(self.column_kinds or ())]
        if unknown := [n for n in named if n is not None and n not in sample]:
            raise ValueError(
                f"The table has no {name_columns(unknown)} to judge. It has "
                f"{name_columns(sample.columns)}."
            )
        if self.time is not None:
            return skoutlier.TimeSeriesDetector(time=self.time, by=self.by).fit(sample)
        detector = skoutlier.AutoDetector(
            novelty=self.novelty, column_kinds=self.column_kinds, random_state=0
        )
        if self.labels is None:
            detector.fit(sample)
        else:
            rows, is_outlier = labelled_rows(labelled, self.labels, encoding)
            notes.append(
                f"Learnt from {sum(is_outlier):,} row(s) labelled as outliers and "
                f"{len(rows) - sum(is_outlier):,} as normal."
            )
            if labelled is training:  # A labelled row of the sample counts once.
                sample = sample.drop(rows.index, errors="ignore")
            detector = _fit_with_labels(detector, sample, rows, is_outlier)
        if not training.is_whole:
            raw_table_detector(detector)._stands_for(training.source.n_rows)
        return detector


def column_kinds(detector: Any) -> dict[Hashable, str]:
    """Return how a detector that ``Learning`` has fitted reads each column."""
    if checks := raw_table_detector(detector):
        return dict(zip(checks._schema.names, checks.column_kinds_, strict=True))
    by = detector.by if isinstance(detector.by, list) else [detector.by]
    kinds = dict.fromkeys(detector.periods_.columns, "number")
    kinds |= dict.fromkeys(by, "series") | {detector.time: "time"}
    return {name: kinds.get(name, "id") for name in model_columns(detector) or kinds}


def _fit_with_labels(
    detector: Any, sample: pd.DataFrame, rows: pd.DataFrame, is_outlier: list[bool]
) -> Any:
    y = pd.Series([None] * len(sample) + is_outlier, dtype=object)
    X = pd.concat([sample, rows.reindex(columns=sample.columns)])
    order = X.index.argsort(kind="stable")  # A counter shows in the rows' order.
    feedback = skoutlier.FeedbackDetector(detector, random_state=0)
    return feedback.fit(X.iloc[order], y.iloc[order].to_numpy())
