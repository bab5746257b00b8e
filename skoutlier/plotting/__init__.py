"""Pictures of detectors at work, as Display classes in scikit-learn's manner."""

from skoutlier.plotting._alarm_rates import AlarmRatesDisplay
from skoutlier.plotting._cells import CellGridDisplay
from skoutlier.plotting._explanation import ExplanationDisplay
from skoutlier.plotting._scatter import OutlierScatterDisplay
from skoutlier.plotting._scores import ScoreDistributionDisplay
from skoutlier.plotting._series import TimeSeriesDisplay

__all__ = [
    "AlarmRatesDisplay",
    "CellGridDisplay",
    "ExplanationDisplay",
    "OutlierScatterDisplay",
    "ScoreDistributionDisplay",
    "TimeSeriesDisplay",
]
