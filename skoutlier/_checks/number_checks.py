"""The checks of numbers, in order. Lead moves them into ``CHECKS`` at the end."""

from skoutlier._checks.rule import Rule

EARLY: list[type[Rule]] = []
LATE: list[type[Rule]] = []
