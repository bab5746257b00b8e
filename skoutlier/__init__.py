"""Fast, exact and explainable outlier detection with scikit-learn's API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that a program pays only for what it calls.
_DETECTOR_MODULES = {
    "PINNLOF": "_pinn",
    "ABODDetector": "_abod",
    "SODDetector": "_sod",
    "CellDBOutlier": "_cell_db",
    "FPReducer": "_fp_reducer",
    "IsolationForest": "_iforest",
    "KNNDetector": "_knn",
    "LocalOutlierFactor": "_lof",
}
_SUBMODULES = ("datasets", "external", "metrics", "model_selection", "plotting")

__all__ = list(_DETECTOR_MODULES)

if TYPE_CHECKING:
    pass


def __getattr__(name: str) -> Any:
    if name in _DETECTOR_MODULES:
        return getattr(import_module(f"{__name__}.{_DETECTOR_MODULES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
