"""What was learnt about a table's columns, and the features that they give."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from skoutlier._core.types import Array
from skoutlier._tables.columns import PLAIN, Column
from skoutlier._tables.dates import CYCLES


@dataclass(frozen=True, slots=True)
class Feature:
    """One column of the floats that detectors of whole rows judge."""

    #: The position of the table's column that it comes from.
    column: int
    #: What a sentence calls it: "price", "the hour of placed", "shipped minus placed".
    name: str
    #: "value", or what is derived from a date: "hour", "weekday" or "lag".
    part: str
    #: What its floats stand for. An hour or weekday is a category, and a lag a duration.
    reading: Column

    @property
    def labels(self) -> list[str] | None:
        """The label of each code, commonest first; None for a number."""
        return self.reading.labels or None

    @property
    def counts(self) -> list[int] | None:
        """The number of training rows of each code; None for a number."""
        return self.reading.counts or None

    @property
    def is_open(self) -> bool:
        """Whether new values are expected, and become NaN: later dates, new customers."""
        reading = self.reading
        return reading.is_open or bool(reading.future or reading.calendar_parts)

    def decode(self, value: float) -> Any:
        """Return a float as the table would hold it; None if it is unknown."""
        if labels := self.labels:
            return labels[int(value)] if 0 <= value < len(labels) else None
        return self.reading.decode(value)


class Schema:
    """How to read each column of a table. ``Table.learn`` makes one."""

    def __init__(self, columns: list[Column], labels: list[Any] | None) -> None:
        self.columns = columns
        #: A DataFrame's column labels, or None for an array, whose names are x0, x1...
        self.labels = labels
        self.names = labels or [f"x{j}" for j in range(len(columns))]
        self.kinds = [column.kind for column in columns]
        self.is_date = np.array([kind == "date" for kind in self.kinds], bool)
        #: The positions of the columns that are one feature each, just as they are.
        self.plain = np.flatnonzero([column.is_plain for column in columns])

    @cached_property
    def features(self) -> list[Feature]:
        """What each column of ``Table.features`` holds. Ids and keys give none."""
        features = []
        for j, (column, label) in enumerate(zip(self.columns, self.names, strict=True)):
            if column.kind in ("id", "empty") or column.role == "key":
                continue
            features.append(Feature(j, str(label), "value", column))
            for cycle, counts in column.cycles.items():
                seen = sorted(np.flatnonzero(counts), key=lambda step: -counts[step])
                labels = [CYCLES[cycle][1][step] for step in seen]
                steps = Column(
                    "category", labels=labels, counts=[counts[i] for i in seen]
                )
                features.append(Feature(j, f"the {cycle} of {label}", cycle, steps))
            if column.kind == "date" and column.follows is not None:
                name = f"{label} minus {self.names[column.follows]}"
                features.append(Feature(j, name, "lag", Column(form="duration")))
        return features

    @cached_property
    def sources(self) -> Array:
        """The position of the column that each feature comes from."""
        return np.array([feature.column for feature in self.features], int)

    def by_column(self, contributions: Array) -> Array:
        """Add up the features' contributions for each column of the table."""
        if len(self.plain) == len(self.columns):
            return contributions
        used, starts = np.unique(self.sources, return_index=True)
        sums = np.zeros((len(contributions), len(self.columns)))
        sums[:, used] = np.add.reduceat(contributions, starts, axis=1)
        return sums

    def definition(self) -> dict[str, Any]:
        """Return the schema as plain values, for a model file.

        ``labels`` are a DataFrame's, or None. ``columns`` has, for each, the fields of
        its ``Column`` that are not the default.
        """
        defaults = asdict(PLAIN).items()
        columns = [
            {
                key: getattr(column, key)
                for key, v in defaults
                if getattr(column, key) != v
            }
            for column in self.columns
        ]
        return {"labels": self.labels, "columns": columns}

    @classmethod
    def from_definition(cls, definition: dict[str, Any]) -> Self:
        """Undo :meth:`definition`."""
        columns = [
            Column(**fields) if fields else PLAIN for fields in definition["columns"]
        ]
        return cls(columns, definition["labels"])
