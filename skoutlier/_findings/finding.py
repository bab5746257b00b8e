"""A finding is data. ``sentences`` writes it out, and nothing reads that back."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

#: The levels. A value is wrong if the data shows a rule and the value breaks it, and
#: unusual if it is only rare or changed.
WRONG, UNUSUAL = "wrong", "unusual"


class Style(NamedTuple):
    """How a column's numbers are written."""

    #: What surrounds a number, such as "${}" or "{} kg".
    unit: str = "{}"
    #: Whether they are years, postcodes or the like, whose digits are not grouped.
    is_code: bool = False


class Condition(NamedTuple):
    """The rows whose ``column`` is from ``low`` to ``high``, which may be one label."""

    column: Any
    low: Any
    high: Any
    style: Style = Style()
    #: Further labels that meet the condition. None stands for a missing value.
    more: tuple[Any, ...] = ()


class Finding(NamedTuple):
    """One suspect value, row or batch, in the table's own labels, units and types."""

    #: What was found, such as "spelling" or "formula". It chooses the sentence.
    kind: str
    #: The label of the column that is to blame, or None if no column is.
    column: Any = None
    #: The cell as the user's table holds it.
    value: Any = None
    #: The value that comparable rows have, or None.
    expected: Any = None
    level: str = UNUSUAL
    #: Whether ``expected`` is sure enough to be written in place of the value.
    is_sure: bool = False
    #: What usual rows have, in a few words: "the form AA-0000". In a formula such as
    #: "{0} × {1}", the fields stand for the columns of ``others``.
    rule: str = ""
    #: The labels of the other columns that take part.
    others: tuple[Any, ...] = ()
    #: The lowest and highest value of the comparable rows, or nothing.
    usual: tuple[Any, ...] = ()
    #: What makes rows comparable. Without conditions, all training rows are.
    conditions: tuple[Condition, ...] = ()
    #: How many training rows are comparable, and how many of them keep the rule.
    n_compared: int = 0
    n_usual: int = 0
    #: The size of the sample that these figures are of, or 0 if they are of all rows.
    n_sampled: int = 0
    style: Style = Style()
    #: Further plain values, which only the sentence of this kind needs.
    details: Mapping[str, Any] = MappingProxyType({})
    #: The names of what wrappers add to the sentence, such as "labelled".
    remarks: tuple[str, ...] = ()

    def renamed(self, name_of: Mapping[Any, Any]) -> "Finding":
        """Give the columns other labels."""
        conditions = tuple(
            c._replace(column=name_of.get(c.column, c.column)) for c in self.conditions
        )
        return self._replace(
            column=name_of.get(self.column, self.column),
            conditions=conditions,
            others=tuple(name_of.get(other, other) for other in self.others),
        )


#: From a kind to the function that writes its sentence.
Sentences = dict[str, Callable[[Finding], str]]
