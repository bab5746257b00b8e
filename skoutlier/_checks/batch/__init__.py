"""The checks that look at other rows of the same batch. They belong to ``audit`` alone.

One pass sums up the batch (``summary``). Some checks need nothing more. The others set
it beside the reference (``comparison``), and are listed in ``checks``.
"""

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.checks import BatchChecks
from skoutlier._checks.batch.header import Header
from skoutlier._checks.batch.summary import Summary

__all__ = ["BatchChecks", "Cause", "Header", "Summary"]
