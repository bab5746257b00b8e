"""FPReducer's review of an alarm.

``_normal_rows`` finds a row's normal neighbours, ``_surroundings`` describes them,
``_z_scores`` measures the row against that, ``_evidence`` calibrates the measure, and
``_rules`` gives the verdict.
"""

from skoutlier._meta.reducer.evidence import FEWEST_NORMAL_ROWS, Evidence
from skoutlier._meta.reducer.rules import Rule

__all__ = ["FEWEST_NORMAL_ROWS", "Evidence", "Rule"]
