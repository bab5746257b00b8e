"""The checks of numbers, in order. Lead moves them into ``CHECKS`` at the end."""

from skoutlier._checks.numbers.constant import Constant
from skoutlier._checks.numbers.extreme import Extreme
from skoutlier._checks.numbers.formula import Formula
from skoutlier._checks.numbers.group import Group
from skoutlier._checks.numbers.order import Order
from skoutlier._checks.numbers.placeholder import Placeholder
from skoutlier._checks.numbers.ruled_out import RuledOut
from skoutlier._checks.numbers.timing import Cycle, Lag
from skoutlier._checks.rule import Rule

EARLY: list[type[Rule]] = [Placeholder, Constant]
LATE: list[type[Rule]] = [Formula, Order, Extreme, Lag, Cycle, Group, RuledOut]
