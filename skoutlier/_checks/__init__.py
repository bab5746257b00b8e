"""One file for each kind of problem. :doc:`/contributing` shows how to add one."""

from skoutlier._checks.number_checks import EARLY, LATE
from skoutlier._checks.rule import Rule

#: The checks of values, from the plainest explanation to the vaguest. Each sees the
#: table without the values that earlier ones found, so that an error is named once, and
#: makes nothing else in its row look wrong.
CHECKS: list[type[Rule]] = [*EARLY, *LATE]
