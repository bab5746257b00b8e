"""The user's parameters, and how they become a radius D and a count M."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from skoutlier._core.types import Array
from skoutlier._core.validation import (
    check_choice,
    check_count,
    check_n_jobs,
    check_number,
)

#: The share of rows that ``radius="auto"`` flags, and the sample that it is fitted to.
_AUTO_SHARE, AUTO_SAMPLE = 0.01, 2048


class Settings(NamedTuple):
    """The parameters that ``CellDBOutlier`` and ``find_db_outliers`` share."""

    radius: float | str
    far_fraction: float | None
    max_count: int
    method: str
    random_state: Any
    n_jobs: int | None

    @property
    def is_auto(self) -> bool:
        return isinstance(self.radius, str)

    def check(self) -> None:
        if self.is_auto:
            check_choice(self.radius, "radius, unless it is a number,", ["auto"])
        else:
            check_number(self.radius, "radius", min_val=0, include_boundaries="neither")
        if self.far_fraction is not None:
            bounds = {"min_val": 0, "max_val": 1, "include_boundaries": "neither"}
            check_number(self.far_fraction, "far_fraction", **bounds)
        check_count(self.max_count, "max_count")
        check_choice(self.method, "method", ("exact", "probabilistic"))
        check_random_state(self.random_state)
        check_n_jobs(self.n_jobs)

    def seed(self) -> int:
        """Draw the seed of a sample."""
        if self.random_state is None:
            return 0
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def count_for(self, n_rows: int) -> int:
        """Return M. ``radius="auto"`` needs more rows than that, so there it shrinks."""
        max_count = int(self.max_count)
        if self.far_fraction is not None:
            max_count = _count_from(self.far_fraction, n_rows)
        if self.is_auto and n_rows == 1:
            raise ValueError("radius='auto' needs two rows or more, got n_samples = 1.")
        if not self.is_auto or max_count < n_rows:
            return max_count
        warnings.warn(
            f"max_count ({max_count}) is not less than the number of rows "
            f"({n_rows}), so it is set to {n_rows - 1}.",
            stacklevel=2,
        )
        return n_rows - 1


def auto_radius(scores: Array, weights: Array, n_rows: int) -> float:
    """Return D for ``radius="auto"``, from scores that each stand for some rows."""
    order = np.argsort(-scores)
    spared = scores[order][weights[order].cumsum() > math.ceil(_AUTO_SHARE * n_rows)]
    return float(spared[0]) if len(spared) else 0.0


def _count_from(far_fraction: float, n_rows: int) -> int:
    """Return floor(N * (1 - p)) for the p that was meant, rather than its float."""
    if isinstance(far_fraction, np.floating):
        far_fraction = float(str(far_fraction))
    max_count = min(math.floor(n_rows * (1 - far_fraction + 4e-16)), n_rows - 1)
    if max_count == 0:
        warnings.warn(
            f"With far_fraction={far_fraction} and {n_rows} rows, an outlier would "
            "have no row within the radius, not even itself. So there are no outliers: "
            "lower far_fraction, or use max_count.",
            stacklevel=2,
        )
    return max_count
