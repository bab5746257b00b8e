"""Labelled data sets. In every target, 1 marks an outlier and 0 a normal row."""

from skoutlier.datasets._adbench import ADBENCH_TABLES, fetch_adbench
from skoutlier.datasets._generators import make_planted_outlier, make_two_lines
from skoutlier.datasets._microarray import MICROARRAYS, fetch_microarray

__all__ = [
    "ADBENCH_TABLES",
    "MICROARRAYS",
    "fetch_adbench",
    "fetch_microarray",
    "make_planted_outlier",
    "make_two_lines",
]
