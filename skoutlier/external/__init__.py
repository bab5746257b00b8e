"""Outliers in data that does not fit in memory."""

from skoutlier.external._find import find_db_outliers

__all__ = ["find_db_outliers"]
