"""The definition of a DB(p, D) outlier, and the parameters that it is made from."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from skoutlier._core.types import TIE, Array
from skoutlier._core.validation import (
    check_choice,
    check_count,
    check_n_jobs,
    check_number,
)


class Rule(NamedTuple):
    """An outlier has at most ``max_count`` rows within ``radius``, itself included."""

    radius: float
    max_count: int

    @property
    def padded_radius(self) -> float:
        """A distance up to this ties with the radius, however it is rounded."""
        return self.radius * (1 + TIE / 2)

    def snap(self, scores: Array) -> Array:
        """Set scores that tie with the radius to it, so that 0.4 is within 0.3 of 0.1."""
        ties = (scores > self.radius) & (scores <= self.radius * (1 + TIE))
        return np.where(ties, self.radius, scores)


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
        """Return M. For ``radius="auto"`` it shrinks if there are too few rows."""
        max_count = int(self.max_count)
        if self.far_fraction is not None:
            max_count = _count_from(self.far_fraction, n_rows)
        if self.is_auto and n_rows == 1:
            raise ValueError("radius='auto' needs two rows or more, got n_samples = 1.")
        # If a row's M nearest include the outliers, all scores are large and none stands
        # out. So M leaves out ten rows, or half of them in a tiny table.
        limit = max(n_rows - 11, (n_rows - 1) // 2, 1)
        if not self.is_auto or max_count <= limit:
            return max_count
        warnings.warn(
            f"max_count ({max_count}) is too large for {n_rows} rows, so it is set to "
            f"{limit}.",
            stacklevel=2,
        )
        return limit


def _count_from(far_fraction: float, n_rows: int) -> int:
    """Return floor(N * (1 - p)) for the decimal p: 1000 * (1 - 0.9) is 100, not 99."""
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
