"""Outliers in data that does not fit in memory."""

from skoutlier.external._any import find_outliers
from skoutlier.external._db import find_db_outliers

__all__ = ["find_db_outliers", "find_outliers"]
