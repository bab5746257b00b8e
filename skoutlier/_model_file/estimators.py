"""Describing a fitted estimator in plain values, and building it from them."""

import operator
from dataclasses import dataclass, field
from importlib import import_module
from inspect import signature
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

import skoutlier
from skoutlier._findings.inliers import InlierSample
from skoutlier._model_file.probe import passes_probe, take_probe

#: What all detectors learn: the key in the file, and the attribute.
_COMMON = {
    "n_features": "n_features_in_",
    "feature_names": "feature_names_in_",
    "column_labels": "_column_labels",
    "offset": "offset_",
    "labels": "labels_",
    "outlier_scores": "outlier_scores_",
    "calibration_scores": "_calibration_scores",
}
#: Other packages' classes that parameters and public attributes define in full: the name
#: in the file, and the module.
_FOREIGN = {
    "FrozenEstimator": "sklearn.frozen",
    "Pipeline": "sklearn.pipeline",
    "MaxAbsScaler": "sklearn.preprocessing",
    "MinMaxScaler": "sklearn.preprocessing",
    "RobustScaler": "sklearn.preprocessing",
    "StandardScaler": "sklearn.preprocessing",
    "imblearn.Pipeline": "imblearn.pipeline",
}


@dataclass
class SavedEstimator:
    """An estimator as the file describes it. :doc:`/saving` explains the fields."""

    name: str
    params: dict[str, Any]
    common: dict[str, Any] = field(default_factory=dict)
    definition: dict[str, Any] | None = None
    probe: dict[str, Any] | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    output: str | None = None
    #: Whether it was scored by a method that is gone, so that only its rows are of use.
    is_outdated: bool = False


def describe(estimator: BaseEstimator) -> dict[str, Any]:
    """Return an estimator's ``class``, and the other fields of a ``SavedEstimator``."""
    name, state = _name_of(type(estimator)), vars(estimator)
    params = estimator.get_params(deep=False)
    if name in _FOREIGN:
        learnt = {k: v for k, v in state.items() if _is_learnt(k)}
        # What set_output chose decides whether the next step sees column names.
        output = state.get("_sklearn_output_config", {}).get("transform")
        return {"class": name, "params": params, "attributes": learnt, "output": output}
    if "_fitted_params" not in state:
        return {"class": name, "params": params}
    params = {
        key: clone(value) if isinstance(value, BaseEstimator) else value
        for key, value in vars(state["_fitted_params"]).items()
    }
    common = {key: state[name] for key, name in _COMMON.items() if name in state}
    if (inliers := state.get("_inliers")) is not None:
        common["inliers"] = inliers._asdict()
    definition = estimator._definition()
    return {
        "class": name,
        "params": params,
        "common": common,
        "definition": definition,
        "probe": take_probe(estimator, definition),
    }


class Builder:
    """Builds saved estimators, and learns again those whose scores it cannot give."""

    def __init__(self) -> None:
        #: The names of those, inner ones first.
        self.learnt_again: list[str] = []

    def build(self, value: Any) -> Any:
        """Return a value with an estimator in place of each saved one."""
        if isinstance(value, SavedEstimator):
            return self._build_estimator(value)
        if isinstance(value, dict):
            return {key: self.build(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.build, value))
        return value

    def _build_estimator(self, saved: SavedEstimator) -> BaseEstimator:
        params, n_before = self.build(saved.params), len(self.learnt_again)
        estimator, definition = _prepared(saved, params), self.build(saved.definition)
        if definition is None:
            return estimator
        if not (hasattr(estimator, "_learn_again") or "sample" in definition):
            _restore(estimator, saved, definition)
            return estimator
        has_changed = saved.is_outdated or len(self.learnt_again) > n_before
        if not has_changed and _restores(estimator, saved, definition):
            return estimator
        estimator = _prepared(saved, params)
        _learn_again(estimator, definition)
        self.learnt_again.append(saved.name)
        return estimator


def _prepared(saved: SavedEstimator, params: dict[str, Any]) -> Any:
    """Return the estimator with all that the file holds, except for its definition."""
    if (kind := _class_named(saved.name)) is None:
        raise ValueError(f"{saved.name!r} is no estimator that can be loaded.")
    # A later scikit-learn has more options. Those that are off change nothing.
    known = signature(kind).parameters
    estimator = kind(**{k: v for k, v in params.items() if k in known or v})
    vars(estimator).update({k: v for k, v in saved.attributes.items() if _is_learnt(k)})
    if saved.output:
        estimator.set_output(transform=saved.output)
    if saved.definition is not None:
        estimator._check_parameters()
        estimator._fitted_params = SimpleNamespace(**estimator.get_params(deep=False))
        _check_common(common := saved.common)
        vars(estimator).update({_COMMON[k]: common[k] for k in _COMMON if k in common})
    return estimator


def _check_common(common: dict[str, Any]) -> None:
    """Refuse now what would otherwise fail only when the model is used."""
    if unknown := common.keys() - {*_COMMON, "inliers"}:
        raise ValueError(f"It has the unknown key {unknown.pop()!r}.")
    n_columns = operator.index(common.get("n_features", 0))
    names = [common.get(key) for key in ("feature_names", "column_labels")]
    if any(labels is not None and len(labels) != n_columns for labels in names):
        raise ValueError("The columns do not match their names.")
    if not isinstance(offset := common.get("offset", 0.0), float) or np.isnan(offset):
        raise ValueError("The threshold is no number.")
    for key in common.keys() & {"labels", "outlier_scores", "calibration_scores"}:
        if common[key].ndim != 1 or common[key].dtype.kind not in "if":
            raise ValueError(f"The {key} are no list of numbers.")


def _restore(estimator: Any, saved: SavedEstimator, definition: dict[str, Any]) -> None:
    if "inliers" in saved.common:
        estimator._inliers = InlierSample(**saved.common["inliers"])
    estimator._restore(definition)


def _restores(
    estimator: Any, saved: SavedEstimator, definition: dict[str, Any]
) -> bool:
    """Restore an estimator, and return whether that gave it the saved scores."""
    try:
        _restore(estimator, saved, definition)
        return saved.probe is None or passes_probe(estimator, saved.probe)
    except Exception:  # The checksums were right, so another release wrote this state.
        return False


def _learn_again(estimator: Any, definition: dict[str, Any]) -> None:
    if hasattr(estimator, "_learn_again"):
        estimator._learn_again(definition)
        return
    sample, chosen = definition["sample"], estimator.column_kinds
    if unstored := definition.get("unstored_ids"):
        estimator.column_kinds = (chosen or {}) | dict.fromkeys(unstored, "id")
    estimator.fit(sample if estimator._column_labels else sample.to_numpy())
    estimator.column_kinds = estimator._fitted_params.column_kinds = chosen
    estimator._keeps_reference = definition["is_reference"]
    estimator._stands_for(definition["n_rows"])


def _is_learnt(attribute: str) -> bool:
    return attribute.endswith("_") and not attribute.startswith("_")


def _name_of(kind: type) -> str:
    name = "imblearn." * kind.__module__.startswith("imblearn.") + kind.__name__
    if _class_named(name) is not kind:
        raise TypeError(
            f"{kind.__name__} cannot be saved: a model file holds skoutlier's "
            f"estimators, and {', '.join(_FOREIGN)}."
        )
    return name


def _class_named(name: str) -> Any:
    if name in _FOREIGN:
        return getattr(import_module(_FOREIGN[name]), name.rpartition(".")[2])
    kind = getattr(skoutlier, name, None) if name[:1].isupper() else None
    return kind if isinstance(kind, type) and issubclass(kind, BaseEstimator) else None
