"""One file for each kind of problem. :doc:`/contributing` shows how to add one."""

from skoutlier._checks.number_checks import EARLY, LATE
from skoutlier._checks.dependency import Dependency
from skoutlier._checks.formats import Format, Pattern
from skoutlier._checks.rule import Rule
from skoutlier._checks.spelling import Spelling
from skoutlier._checks.unreadable import Unreadable

#: The checks of values, from the plainest explanation to the vaguest. Each sees the
#: table without the values that earlier ones found, so that an error is named once, and
#: makes nothing else in its row look wrong.
CHECKS: list[type[Rule]] = [Unreadable, *EARLY, Spelling, Pattern, Dependency, Format, *LATE]
