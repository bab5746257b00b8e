"""What every check of values is: rules that are learnt from a table, and judge one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Self

from skoutlier._core.types import Array
from skoutlier._findings.finding import Finding
from skoutlier._tables.table import Table

#: Evidence from which a value is suspect. One correct value in a million reaches it. It
#: is fixed, so that errors never raise the bar for each other.
SUSPECT = 14.0
#: From about this much, ``AutoDetector`` takes a row for unusual.
NEARLY_SUSPECT = 12.0
#: Evidence against a value that breaks a rule which the table plainly keeps.
BROKEN = 30.0
#: The largest share of its values that can break a rule. With more, there is no rule.
MOST_BROKEN = 1 / 3


@dataclass(frozen=True)
class Rule(ABC):
    """Something that the values of some columns keep to.

    The fields are the fitted state, and go into the model file: numbers, text, lists,
    arrays and pandas indexes. A row is judged by them and by its own cells alone.
    """

    #: The name of the check in a model file.
    check: ClassVar[str]
    #: Whether its columns count as judged. One that seeks a rare mishap says too little.
    is_thorough: ClassVar[bool] = True
    #: The positions of the columns whose values it can blame.
    columns: list[int]
    #: The number of training values that it found in each, if any. The rulebook sets it.
    n_found: Array | None = field(default=None, kw_only=True)

    @classmethod
    @abstractmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield the rules that the table shows, in whatever order its rows come."""

    @abstractmethod
    def judge(self, table: Table) -> Array:
        """Return the evidence against each value, of shape (n_rows, len(columns)).

        Evidence is minus the logarithm of the chance that a *correct* value would look
        like this. It is 0 for a missing value. One error gets ``SUSPECT`` or more in one
        column only: the one to blame. Negative evidence vouches for a value, such as a
        total that its formula gives, so that no other rule holds anything against it.
        """

    @abstractmethod
    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """Say what is wrong with some values of column ``j``, all as one kind."""

    def repairs(self, table: Table, rows: Array, j: int) -> Array | None:
        """Return the values that later checks see in place of suspect ones, or None."""
        return None
