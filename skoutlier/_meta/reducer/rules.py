"""The two rules that keep or withdraw an alarm, and the reasons that they give."""

from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array, Rows
from skoutlier._meta.reducer.evidence import FEWEST_NORMAL_ROWS, Evidence


class Rule(NamedTuple):
    """FPReducer's parameters of the same names."""

    name: str
    alpha: float
    ratio: float

    def shortage(self, n_normal: int, n_calibrating: int) -> str | None:
        """Say what is needed, if the normal rows are too few for a verdict."""
        if n_normal < FEWEST_NORMAL_ROWS:
            return f"a review needs {FEWEST_NORMAL_ROWS}"
        if self.name == "calibrated" and 1 / (n_calibrating + 1) > self.alpha:
            return f"alpha={self.alpha:g} needs about {1 / self.alpha:.0f}"
        return None

    def keeps(self, evidence: Evidence, alarms: Rows) -> Array:
        """Return True for each alarm that stands."""
        if alarms.shape[0] == 0:
            return np.ones(0, bool)
        if self.name == "calibrated":
            return evidence.p_values(alarms) <= self.alpha
        beyond_2, beyond_3 = evidence.columns_beyond(alarms).T
        return self.ratio * beyond_3 >= beyond_2

    def reason(self, alarm: Any) -> str:
        """Put a row of FPReducer's review into words."""
        verdict, than = ("kept", "at most") if alarm.kept else ("withdrawn", "above")
        if self.name == "calibrated":
            return (
                f"{verdict}: p = {alarm.p_value:.3g} is {than} alpha = {self.alpha:g}"
            )
        return (
            f"{verdict}: {100 * alarm.beyond_2_sigma:.3g}% beyond 2 sigma is {than} "
            f"{self.ratio:g} times the {100 * alarm.beyond_3_sigma:.3g}% beyond 3"
        )
