"""One file for each kind of problem. :doc:`/contributing` shows how to add one."""

from skoutlier._checks.combinations import Combinations
from skoutlier._checks.dependency import Dependency
from skoutlier._checks.fillers import Fillers
from skoutlier._checks.formats import Format
from skoutlier._checks.garbled import Garbled
from skoutlier._checks.header_rows import HeaderRows
from skoutlier._checks.no_values import NoValues
from skoutlier._checks.numbers.constant import Constant
from skoutlier._checks.numbers.decimals import Decimals
from skoutlier._checks.numbers.extreme import Extreme
from skoutlier._checks.numbers.formula import Formula
from skoutlier._checks.numbers.group import Group
from skoutlier._checks.numbers.order import Order
from skoutlier._checks.numbers.placeholder import Placeholder
from skoutlier._checks.numbers.ruled_out import RuledOut
from skoutlier._checks.numbers.timing import CalendarPart, Cycle, Lag
from skoutlier._checks.rare_labels import RareLabels
from skoutlier._checks.rule import Rule
from skoutlier._checks.typos import Typos
from skoutlier._checks.unreadable import Unreadable
from skoutlier._checks.variants import Variants

#: The checks of values, from the plainest explanation to the vaguest. Each sees the
#: table without the values that earlier ones found, so that an error is named once, and
#: makes nothing else in its row look wrong.
CHECKS: list[type[Rule]] = [
    HeaderRows,
    NoValues,
    Unreadable,
    Placeholder,
    Fillers,
    Garbled,
    CalendarPart,
    Constant,
    Variants,
    Typos,
    Dependency,
    Format,
    RareLabels,
    Combinations,
    Formula,
    Order,
    Extreme,
    Lag,
    Cycle,
    Group,
    RuledOut,
    Decimals,
]
