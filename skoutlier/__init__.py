"""Fast, exact and explainable outlier detection with scikit-learn's API."""

import gc
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that a program pays only for what it calls.
_DETECTOR_MODULES = {
    "ABODDetector": "_abod",
    "AutoDetector": "_auto",
    "CellDBOutlier": "_cell_db",
    "FPReducer": "_fp_reducer",
    "IsolationForest": "_iforest",
    "KNNDetector": "_knn",
    "LocalOutlierFactor": "_lof",
    "MahalanobisDetector": "_members",
    "PINNLOF": "_pinn",
    "ResidualDetector": "_members",
    "SODDetector": "_sod",
    "SampledKNNDetector": "_members",
    "TailDetector": "_members",
}
_SUBMODULES = ("datasets", "external", "metrics", "model_selection", "plotting")

__all__ = list(_DETECTOR_MODULES)

if TYPE_CHECKING:
    from skoutlier._abod import ABODDetector as ABODDetector
    from skoutlier._auto import AutoDetector as AutoDetector
    from skoutlier._cell_db import CellDBOutlier as CellDBOutlier
    from skoutlier._fp_reducer import FPReducer as FPReducer
    from skoutlier._iforest import IsolationForest as IsolationForest
    from skoutlier._knn import KNNDetector as KNNDetector
    from skoutlier._lof import LocalOutlierFactor as LocalOutlierFactor
    from skoutlier._members import MahalanobisDetector as MahalanobisDetector
    from skoutlier._members import ResidualDetector as ResidualDetector
    from skoutlier._members import SampledKNNDetector as SampledKNNDetector
    from skoutlier._members import TailDetector as TailDetector
    from skoutlier._pinn import PINNLOF as PINNLOF
    from skoutlier._sod import SODDetector as SODDetector


def _import(module: str) -> Any:
    """Import with the garbage collector paused, which saves a tenth of the start-up.

    It would search the many objects of scikit-learn and numba again and again, and
    find no garbage. A program that manages the collector itself is left alone.
    """
    module = f"{__name__}.{module}"
    if module in sys.modules or not gc.isenabled() or gc.get_freeze_count():
        return import_module(module)
    gc.disable()
    try:
        return import_module(module)
    finally:
        gc.freeze()  # With the next line, this files those objects as old ones.
        gc.unfreeze()
        gc.enable()


def __getattr__(name: str) -> Any:
    if name in _DETECTOR_MODULES:
        return getattr(_import(_DETECTOR_MODULES[name]), name)
    if name in _SUBMODULES:
        return _import(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
