"""Fast, exact and explainable outlier detection with scikit-learn's API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names load on first use, so that a program pays only for what it calls.
_MODULES = {
    "ABODDetector": "_detectors.abod.detector",
    "AutoDetector": "_detectors.auto.detector",
    "CellDBOutlier": "_detectors.cells.detector",
    "ConditionalDetector": "_detectors.conditional",
    "FPReducer": "_meta.reducer.estimator",
    "FeedbackDetector": "_meta.feedback.estimator",
    "IsolationForest": "_detectors.iforest.detector",
    "KNNDetector": "_detectors.knn",
    "LocalOutlierFactor": "_detectors.lof.detector",
    "MahalanobisDetector": "_detectors.sampled",
    "OutlierRemover": "_meta.remover",
    "PINNLOF": "_detectors.pinn",
    "ResidualDetector": "_detectors.sampled",
    "SODDetector": "_detectors.sod.detector",
    "SampledKNNDetector": "_detectors.sampled",
    "StreamingDetector": "_meta.streaming.estimator",
    "TailDetector": "_detectors.sampled",
    "TimeSeriesDetector": "_series.estimator",
    "load": "_model_file.archive",
    "save": "_model_file.archive",
}
_SUBMODULES = (
    "base",
    "datasets",
    "export",
    "external",
    "metrics",
    "model_selection",
    "plotting",
)

__all__ = list(_MODULES)

if TYPE_CHECKING:
    from skoutlier._detectors.abod.detector import ABODDetector as ABODDetector
    from skoutlier._detectors.auto.detector import AutoDetector as AutoDetector
    from skoutlier._detectors.cells.detector import CellDBOutlier as CellDBOutlier
    from skoutlier._detectors.conditional import (
        ConditionalDetector as ConditionalDetector,
    )
    from skoutlier._detectors.iforest.detector import IsolationForest as IsolationForest
    from skoutlier._detectors.knn import KNNDetector as KNNDetector
    from skoutlier._detectors.lof.detector import (
        LocalOutlierFactor as LocalOutlierFactor,
    )
    from skoutlier._detectors.pinn import PINNLOF as PINNLOF
    from skoutlier._detectors.sampled import MahalanobisDetector as MahalanobisDetector
    from skoutlier._detectors.sampled import ResidualDetector as ResidualDetector
    from skoutlier._detectors.sampled import SampledKNNDetector as SampledKNNDetector
    from skoutlier._detectors.sampled import TailDetector as TailDetector
    from skoutlier._detectors.sod.detector import SODDetector as SODDetector
    from skoutlier._meta.feedback.estimator import FeedbackDetector as FeedbackDetector
    from skoutlier._meta.reducer.estimator import FPReducer as FPReducer
    from skoutlier._meta.remover import OutlierRemover as OutlierRemover
    from skoutlier._meta.streaming.estimator import (
        StreamingDetector as StreamingDetector,
    )
    from skoutlier._model_file.archive import load as load
    from skoutlier._model_file.archive import save as save
    from skoutlier._series.estimator import (
        TimeSeriesDetector as TimeSeriesDetector,
    )


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
